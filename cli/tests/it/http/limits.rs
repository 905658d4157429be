//! Past a limit, a request is refused, and other callers are still served.

use std::io::{Read, Write};
use std::net::TcpStream;

use super::curl::Web;
use crate::cluster::{Cluster, Outcome, PATIENCE, watch};

fn restart_with(cluster: &mut Cluster, flags: &str) -> Web {
    cluster.kill("coordinator-1");
    let mut coordinator = cluster.command_of("coordinator-1");
    coordinator.args(flags.split(' '));
    cluster.spawn("coordinator-1", coordinator);
    cluster.leader();
    let url = std::fs::read_to_string(cluster.dir().join("coordinators/coordinator-1/http.url"));
    let web = Web { url: url.unwrap().trim().into(), ..Web::of(cluster) };
    watch("it serves", || web.send("GET /v1/whoami", &[]).status, |status| *status == 200);
    web
}

/// A connection that has been sent just this.
fn begin(web: &Web, text: &str) -> TcpStream {
    let mut socket = TcpStream::connect(web.url.trim_start_matches("http://")).unwrap();
    socket.set_read_timeout(Some(PATIENCE)).unwrap();
    socket.write_all(text.as_bytes()).unwrap();
    socket
}

fn rest_of(mut socket: TcpStream) -> String {
    let mut answer = String::new();
    socket.read_to_string(&mut answer).unwrap();
    answer
}

#[test]
fn what_is_too_large_too_slow_or_too_many_is_refused() {
    let mut cluster = Cluster::start("--nodes 0");
    let other = cluster.ok(&["token", "add", "other"]);
    let web = Web::of(&cluster);
    let promise = |bytes: u64| {
        let head = format!("Authorization: Bearer {}\r\nContent-Length: {bytes}", web.token);
        begin(&web, &format!("POST /v1/jobs HTTP/1.1\r\nHost: a\r\n{head}\r\n\r\nrun: x"))
    };
    let (half_a_body, half_a_head) = (promise(100), begin(&web, "GET /v1/jo"));
    assert!(rest_of(promise(1 << 40)).starts_with("HTTP/1.1 413"));
    cluster.write("large", vec![b'#'; 2 << 20]);
    let unannounced = ["--data-binary", "@large", "-H", "Transfer-Encoding: chunked"];
    web.send("POST /v1/jobs", &unannounced).refuses(413, None, "262144 bytes");
    assert!(rest_of(half_a_body).starts_with("HTTP/1.1 408"));
    assert_eq!(rest_of(half_a_head), "");
    assert_eq!(web.get("/v1/cluster")["jobs"]["pending"], 0);

    let web = restart_with(&mut cluster, "--http-max-connections 4");
    let stream = web.follow("/v1/events", None);
    web.send("GET /v1/nodes", &[]).refuses(429, None, "streams open");
    web.bearing(&other).get("/v1/nodes");
    drop(stream);
    let nodes = || web.send("GET /v1/nodes", &[]);
    watch("its place is free", nodes, |answer| answer.status == 200);
    let mut idle = Vec::new();
    let crowd = || {
        idle.push(begin(&web, ""));
        nodes()
    };
    watch("it is full", crowd, |answer| answer.status == 503).refuses(503, None, "connections");
    drop(idle);
    watch("there is room", nodes, |answer| answer.status == 200);

    let web = restart_with(&mut cluster, "--http-rate 1");
    let asking = format!("GET /v1/whoami HTTP/1.1\r\nAuthorization: Bearer {}\r\n", web.token);
    let burst = format!("{asking}\r\n").repeat(50) + &asking + "Connection: close\r\n\r\n";
    let answers = rest_of(begin(&web, &burst));
    assert!(answers.contains("HTTP/1.1 429") && answers.contains("retry-after: 1"), "{answers}");
    web.bearing(&other).get("/v1/nodes");
    watch("it may ask again", || web.send("GET /v1/nodes", &[]), |answer| answer.status == 200);

    for (flags, words) in [
        (["--http-listen", "0.0.0.0:0"], "unencrypted"),
        (["--http-listen", ":7700"], "PORT for loopback"),
        (["--http-cert", "absent.pem"], "neither PEM text nor a file"),
    ] {
        Outcome::of(cluster.command_of("coordinator-1").args(flags)).assert_error(2, &[words]);
    }
}
