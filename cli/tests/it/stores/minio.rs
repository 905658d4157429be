//! A real S3 server, behind a relay that can hold large uploads up midway.

use std::io::{self, Read, Write};
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::time::Duration;
use std::{fs, thread};

use crate::cluster::{Cluster, is_alive, isolated, until, watch};

pub(super) const URL: &str = "s3://bucket/some/prefix";
pub(super) const SECRET: &str = "hunter2-hunter2";
/// Half a piece.
const PASSES_WHEN_HELD: usize = 4 << 20;

#[derive(Default)]
struct Relay {
    server: Mutex<Option<SocketAddr>>,
    is_holding: AtomicBool,
    held: AtomicUsize,
}

pub(super) struct Minio {
    relay: Arc<Relay>,
    pub(super) endpoint: String,
    data: PathBuf,
}

impl Minio {
    /// Starts it as one of the cluster's processes.
    pub(super) fn start(cluster: &mut Cluster) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let endpoint = format!("http://{}", listener.local_addr().unwrap());
        let minio =
            Self { relay: Arc::default(), endpoint, data: cluster.dir().with_file_name("s3") };
        let relay = Arc::clone(&minio.relay);
        thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let relay = Arc::clone(&relay);
                thread::spawn(move || relay.carry(&client));
            }
        });
        fs::create_dir_all(minio.data.join("bucket")).unwrap();
        cluster.write("login", format!("AWS_ACCESS_KEY_ID=tester\nAWS_SECRET_ACCESS_KEY={SECRET}"));
        minio.revive(cluster);
        minio
    }

    /// The flags that make it the store of `godwit dev`.
    pub(super) fn flags(&self, cluster: &Cluster) -> String {
        let (endpoint, login) = (&self.endpoint, cluster.scratch().join("login"));
        format!("--store {URL} --store-endpoint {endpoint} --store-credentials {}", login.display())
    }

    /// It keeps each object as a folder, under its key.
    pub(super) fn root(&self) -> PathBuf {
        self.data.join(URL.trim_start_matches("s3://"))
    }

    pub(super) fn hold_uploads(&self) {
        self.relay.held.store(0, SeqCst);
        self.relay.is_holding.store(true, SeqCst);
    }

    /// Kills it once it has half of a piece.
    pub(super) fn kill_mid_upload(&self, cluster: &mut Cluster) {
        watch("an upload is held", || self.relay.held.load(SeqCst), |held| *held > 0);
        *self.relay.server.lock().unwrap() = None;
        cluster.kill("minio");
        self.relay.is_holding.store(false, SeqCst);
    }

    pub(super) fn revive(&self, cluster: &mut Cluster) {
        let mut address = self.launch(cluster);
        until("minio is ready", || {
            // Another process may have taken the port first.
            if !is_alive(cluster.pid("minio")) {
                cluster.kill("minio");
                address = self.launch(cluster);
            }
            let (mut stream, mut answer) = (TcpStream::connect(address)?, String::new());
            stream.set_read_timeout(Some(Duration::from_secs(5)))?;
            write!(stream, "GET /minio/health/cluster HTTP/1.0\r\nHost: {address}\r\n\r\n")?;
            stream.read_to_string(&mut answer)?;
            answer.starts_with("HTTP/1.0 200").then_some(()).ok_or(io::Error::other(answer))
        });
        *self.relay.server.lock().unwrap() = Some(address);
    }

    fn launch(&self, cluster: &mut Cluster) -> SocketAddr {
        let tools = std::env::var_os("GODWIT_TOOLS").map(PathBuf::from);
        let tools =
            tools.unwrap_or_else(|| Path::new(env!("CARGO_MANIFEST_DIR")).join("../.tools"));
        assert!(tools.join("bin/minio").exists(), "run scripts/install-env.sh s3, or ./x test");
        let address = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
        let mut command = isolated(tools.join("bin/minio"), &cluster.scratch());
        command.args(["server", "--quiet", "--address", &address.to_string()]).arg(&self.data);
        command
            .envs(["MINIO_UPDATE", "MINIO_BROWSER", "MINIO_CALLHOME_ENABLE"].map(|k| (k, "off")));
        command.env("MINIO_ROOT_USER", "tester").env("MINIO_ROOT_PASSWORD", SECRET);
        command.env("HOME", cluster.scratch());
        cluster.spawn("minio", command);
        address
    }
}

impl Relay {
    fn carry(&self, mut client: &TcpStream) -> io::Result<()> {
        let address = *self.server.lock().unwrap();
        let mut server = &TcpStream::connect(address.ok_or(io::ErrorKind::NotConnected)?)?;
        thread::scope(|scope| {
            scope.spawn(move || {
                let _ = io::copy(&mut server, &mut client);
                client.shutdown(Shutdown::Both)
            });
            let (mut bytes, mut passed) = (vec![0; 1 << 16], 0);
            while let Ok(count @ 1..) = client.read(&mut bytes) {
                passed += if self.is_holding.load(SeqCst) { count } else { 0 };
                if passed > PASSES_WHEN_HELD {
                    // The connection now lasts until the server dies.
                    self.held.fetch_add(1, SeqCst);
                    return Ok(());
                }
                server.write_all(&bytes[..count])?;
            }
            server.shutdown(Shutdown::Both)
        })
    }
}
