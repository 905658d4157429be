//! `godwit init` itself.

use std::fs;

use super::logins::open_to_others;
use super::site::{FOLDER, Site};
use crate::cluster::{Cluster, Outcome, url_in, watch};

#[test]
fn it_writes_private_files_and_never_overwrites() {
    let site = Site::written(1, &[]);
    assert_eq!(open_to_others(&site.file("")), [site.file(".gitignore")]);
    let before = fs::read(site.file("access.toml")).unwrap();
    let again = site.cluster.run(&["init", FOLDER, "--nats", "127.0.0.1", "--store", "/s"]);
    again.assert_error(2, &["not empty", "godwit access"]);
    let mut dev = site.cluster.command(&["dev", "--dir", site.file("").to_str().unwrap()]);
    Outcome::of(dev.current_dir(env!("CARGO_MANIFEST_DIR"))).assert_error(2, &["godwit init"]);
    assert_eq!(fs::read(site.file("access.toml")).unwrap(), before);

    site.access(&["revoke", "tenant", "red"]).assert_error(0, &["NOT yet in force", "reload"]);
    let users = fs::read_to_string(site.file("nats/users.conf")).unwrap();
    assert!(users.contains("tenant.blue") && !users.contains("tenant.red"));
}

#[test]
fn bad_input_is_refused_before_anything_is_written() {
    let folder = Cluster::unstarted();
    folder.write("text", "no certificate");
    for (flags, words) in [
        ("--nats 0.0.0.0", "other machines"),
        ("--nats a\"}", "host name"),
        ("--nats 127.0.0.1:0", "port"),
        ("--nats localhost,LOCALHOST:4222", "twice"),
        ("--nats localhost:4222,localhost:6222", "taken"),
        ("--nats localhost:1,localhost:65000", "too high"),
        ("--nats localhost --coordinators a,b", "1, 3 or 5"),
        ("--nats localhost --coordinators a,b,a", "twice"),
        ("--nats localhost --tenants a,*", "not a valid tenant name"),
        ("--nats localhost --nodes ../a", "not a valid node name"),
        ("--nats localhost --data-dir here", "from /"),
        ("--nats localhost --tls-cert text", "--tls-key"),
        ("--nats localhost --tls-cert text --tls-key text", "--tls-cert: text: is not PEM"),
    ] {
        let args: Vec<_> = "init new --store /s".split(' ').chain(flags.split(' ')).collect();
        folder.run(&args).assert_error(2, &[words]);
        assert!(!folder.scratch().join("new").exists(), "{flags}");
    }
    folder.run(&["access", "ls"]).assert_error(2, &["--dir", "access.toml"]);
    folder.run(&["access", "add", "tenant", ">"]).assert_error(2, &["not a valid tenant name"]);
}

#[test]
fn an_operator_may_bring_a_certificate() {
    let source = Site::written(1, &[]);
    let path = |name| source.file(name).display().to_string();
    let (cert, key, ca) = (path("nats/cert.pem"), path("nats/key.pem"), path("nats/ca.pem"));
    let mut site = Site::written(1, &["--tls-cert", &cert, "--tls-key", &key, "--tls-ca", &ca]);
    assert_eq!(fs::read(site.file("nats/cert.pem")).unwrap(), fs::read(&cert).unwrap());
    site.start_nats("nats");
    site.start_coordinator();
    site.ok_as("red", &["ls"]);

    let both = [&ca, &key].map(|file| fs::read_to_string(file).unwrap()).concat();
    site.cluster.write("both.pem", both);
    let flags = ["--tls-cert", &cert, "--tls-key", &key, "--tls-ca", "both.pem"];
    let init = [&["init", "new", "--nats", "localhost", "--store", "/s"][..], &flags].concat();
    site.cluster.run(&init).assert_error(2, &["--tls-ca", "private key"]);
}

#[test]
fn three_nats_servers_share_their_users_and_outlive_one_of_them() {
    let mut site = Site::written(3, &[]);
    let servers = ["nats-1", "nats-2", "nats-3"];
    servers.into_iter().for_each(|name| site.start_nats(name));
    site.start_coordinator();
    site.start_agent("n1");
    let added = site.access(&["add", "tenant", "green"]);
    assert_eq!(added.stderr.matches("is in force at").count(), 3, "{added:#?}");

    // The coordinator is on one of them, so the other two reach it by a route.
    let url = url_in(&site.file("tenants/green.toml"));
    for port in &site.ports {
        let mut ls = site.cluster.command(&["ls"]);
        ls.env("GODWIT_NATS", format!("{}@127.0.0.1:{port}", url.split('@').next().unwrap()));
        Outcome::of(&mut ls).assert_error(0, &[]);
    }

    for name in servers {
        site.cluster.kill(name);
        assert_eq!(site.ok_as("green", &["run", "--no-workdir", "echo", name]).trim(), name);
        fs::remove_file(site.cluster.dir().join(format!("logs/{name}.log"))).unwrap();
        site.start_nats(name);
        watch(
            "it has routes",
            || site.cluster.log(name),
            |log| log.contains("Route connection created"),
        );
    }
}
