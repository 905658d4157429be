//! The listener, on real sockets.

use std::fs;
use std::net::{SocketAddr, TcpListener};
use std::path::Path;
use std::time::Duration;

use godwit_telemetry::{Settings, Telemetry};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::time::{sleep, timeout};

const PATIENCE: Duration = Duration::from_secs(60);

async fn get(address: SocketAddr, path: &str) -> String {
    let (mut stream, mut answer) = (TcpStream::connect(address).await.unwrap(), String::new());
    stream.write_all(format!("GET {path} HTTP/1.0\r\n\r\n").as_bytes()).await.unwrap();
    timeout(PATIENCE, stream.read_to_string(&mut answer)).await.unwrap().unwrap();
    answer
}

#[tokio::test]
async fn a_port_that_is_taken_is_waited_for_and_idle_callers_shut_nobody_out() {
    // Other tests take their free ports on 127.0.0.1.
    let squatter = TcpListener::bind("127.0.0.47:0").unwrap();
    let address = squatter.local_addr().unwrap();
    let file = Path::new(env!("CARGO_TARGET_TMPDIR")).join("targets/a.json");
    let _ = fs::remove_file(&file);
    let settings =
        Settings { listen: Some(address), target_file: Some(file.clone()), traces: None };
    let telemetry = Telemetry::start(&settings, "agent", "a").unwrap();
    assert!(!file.exists());
    drop(squatter);
    let written = async {
        while !file.exists() {
            sleep(Duration::from_millis(20)).await;
        }
    };
    timeout(PATIENCE, written).await.unwrap();
    assert!(fs::read_to_string(&file).unwrap().contains(&address.to_string()));

    let mut idle = Vec::new();
    for _ in 0..100 {
        idle.push(TcpStream::connect(address).await.unwrap());
    }
    assert!(get(address, "/healthz").await.ends_with("ok\n"));
    assert_eq!(timeout(PATIENCE, idle[0].read(&mut [0])).await.unwrap().unwrap(), 0);

    let histogram = telemetry.metrics.histogram("h", "Help.", &[1., 10.]);
    [0.5, 1., 7., 99.].into_iter().for_each(|value| histogram.record(value, &[]));
    let expected = "# TYPE h histogram\nh_bucket{le=\"1\"} 2\nh_bucket{le=\"10\"} 3\n\
                    h_bucket{le=\"+Inf\"} 4\nh_sum 107.5\nh_count 4\n";
    let scraped = get(address, "/metrics").await;
    assert!(scraped.contains(expected) && scraped.contains("\ngodwit_ready 0\n"), "{scraped}");
}
