//! A cluster that is started by following the steps that `godwit init` prints.

use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use async_nats::{ConnectError, ConnectOptions, Event};
use godwit_events::api::NodeState;
use serde_json::Value;
use tokio::net::TcpSocket;
use tokio::sync::mpsc::{UnboundedReceiver, unbounded_channel};
use tokio::time::timeout;

use crate::cluster::{Cluster, Outcome, PATIENCE, isolated, url_in, watch};

pub(super) struct Site {
    /// Its commands are those of the admin `ops`.
    pub(super) cluster: Cluster,
    pub(super) ports: Vec<u16>,
    _reserved: Vec<TcpSocket>,
}

/// No other program is given the port, but nats-server can still listen on it.
pub(super) fn reserve(port: u16) -> Option<TcpSocket> {
    let socket = TcpSocket::new_v4().unwrap();
    socket.set_reuseaddr(true).unwrap();
    socket.bind(SocketAddr::from(([127, 0, 0, 1], port))).ok().map(|()| socket)
}

impl Site {
    fn unwritten(servers: usize) -> Self {
        let (cluster, mut ports, mut reserved) = (Cluster::unstarted(), Vec::new(), Vec::new());
        while ports.len() < servers {
            let socket = reserve(0).unwrap();
            let port = socket.local_addr().unwrap().port();
            if let Some(routes) = port.checked_add(2000).and_then(reserve) {
                ports.push(port);
                reserved.extend([socket, routes]);
            }
        }
        Self { cluster, ports, _reserved: reserved }
    }

    /// Only the files: a server, coordinator and store in each region, and `n1` in the first.
    pub(super) fn in_regions(regions: [&str; 3]) -> Self {
        let site = Self::unwritten(3);
        let path = |name| site.cluster.dir().join(name).display().to_string();
        let hosts = [0, 1, 2].map(|at| format!("{}=127.0.0.1:{}", regions[at], site.ports[at]));
        let stores = regions.map(|region| format!("{region}={}", path(region)));
        let (hosts, stores, data) = (hosts.join(","), stores.join(","), path("nodes"));
        let places = ["init", FOLDER, "--nats", &hosts, "--store", &stores, "--data-dir", &data];
        site.cluster.ok(&[&places[..], &["--nodes", &format!("{}=n1", regions[0])]].concat());
        fs::copy(site.file("admins/admin.toml"), site.cluster.dir().join("client.toml")).unwrap();
        site
    }

    /// Only the files: one coordinator, the tenants `red` and `blue`, and the nodes `n1` and `n2`.
    pub(super) fn written(servers: usize, flags: &[&str]) -> Self {
        let site = Self::unwritten(servers);
        let Self { cluster, ports, .. } = &site;
        let hosts: Vec<_> = ports.iter().map(|port| format!("127.0.0.1:{port}")).collect();
        let path = |name| cluster.dir().join(name).display().to_string();
        let (hosts, store, data) = (hosts.join(","), path("store"), path("nodes"));
        let places = ["init", FOLDER, "--nats", &hosts, "--store", &store, "--data-dir", &data];
        let names = ["--coordinators=a", "--nodes=n1,n2", "--tenants=red,blue", "--admins=ops"];
        cluster.ok(&[&places[..], &names, flags].concat());
        fs::copy(site.file("admins/ops.toml"), site.cluster.dir().join("client.toml")).unwrap();
        site
    }

    /// One NATS server and the coordinator.
    pub(super) fn start() -> Self {
        let mut site = Self::written(1, &[]);
        site.start_nats("nats");
        site.start_coordinator();
        site
    }

    pub(super) fn start_nats(&mut self, name: &str) {
        self.launch_nats(name);
        watch("NATS is ready", || self.cluster.log(name), |log| log.contains("Server is ready"));
    }

    pub(super) fn launch_nats(&mut self, name: &str) {
        let mut server = self.nats_server();
        server.arg("--config").arg(self.file(&format!("nats/{name}.conf")));
        self.cluster.spawn(name, server);
    }

    fn nats_server(&self) -> Command {
        let pinned = Path::new(env!("CARGO_MANIFEST_DIR")).join("../.tools/bin");
        let path = env::var_os("PATH").unwrap_or_default();
        let places = env::split_paths(&path).chain([pinned]);
        let program = places.map(|dir| dir.join("nats-server")).find(|file| file.is_file());
        isolated(program.expect("`./x test` installs nats-server"), &self.cluster.dir())
    }

    pub(super) fn start_coordinator(&mut self) {
        let mut coordinator = self.cluster.command(&["coordinator", "--config"]);
        coordinator.arg(self.copy_of("coordinators/a.toml"));
        self.cluster.spawn("a", coordinator);
        self.cluster.leader();
    }

    pub(super) fn start_agent(&mut self, name: &str) {
        let flags = ["agent", "--simulate-gpus", "1", "--jobs-as-agent", "--config"];
        let mut agent = self.cluster.command(&flags);
        agent.arg(self.copy_of(&format!("agents/{name}.toml")));
        self.cluster.spawn(name, agent);
        self.cluster.node_becomes(name, NodeState::Ready);
    }

    pub(super) fn file(&self, name: &str) -> PathBuf {
        self.cluster.scratch().join(FOLDER).join(name)
    }

    /// The file alone, as on its holder's machine.
    pub(super) fn copy_of(&self, name: &str) -> PathBuf {
        let copy = self.cluster.dir().join(name.replace('/', "-"));
        fs::copy(self.file(name), &copy).unwrap();
        copy
    }

    pub(super) fn access(&self, args: &[&str]) -> Outcome {
        self.cluster.run(&[&["access"], args, &["--dir", FOLDER]].concat())
    }

    pub(super) fn run_as(&self, tenant: &str, args: &[&str]) -> Outcome {
        let file = self.copy_of(&format!("tenants/{tenant}.toml"));
        let mut command = self.cluster.command(args);
        // The file is all that a tenant needs, even where the system's authorities are broken.
        Outcome::of(command.env("GODWIT_CONFIG", file).env("SSL_CERT_FILE", "absent.pem"))
    }

    #[track_caller]
    pub(super) fn ok_as(&self, tenant: &str, args: &[&str]) -> String {
        let outcome = self.run_as(tenant, args);
        assert_eq!(outcome.code, Some(0), "{tenant}: godwit {args:?}: {outcome:#?}");
        outcome.stdout
    }

    /// A client that does whatever it is told, with the login in this file.
    pub(super) async fn connect(&self, file: &str) -> Raw {
        let url = url_in(&self.file(file));
        let login = url.trim_start_matches("tls://").split('@').next().unwrap();
        self.try_connect(login.split_once(':')).await.unwrap()
    }

    pub(super) async fn try_connect(
        &self,
        login: Option<(&str, &str)>,
    ) -> Result<Raw, ConnectError> {
        let (sender, events) = unbounded_channel();
        let options = login.map_or_else(ConnectOptions::new, |(user, password)| {
            ConnectOptions::with_user_and_password(user.into(), password.into())
        });
        let options = (options.add_root_certificates(self.file("nats/ca.pem")))
            .connection_timeout(PATIENCE)
            .event_callback(move |event| {
                let _ = sender.send(event);
                async {}
            });
        let nats = options.connect(format!("tls://127.0.0.1:{}", self.ports[0])).await?;
        Ok(Raw { nats, events })
    }
}

/// Its name tries the quoting in the server's settings and in the printed commands.
pub(super) const FOLDER: &str = "it's a \"$site\" \\ é";

pub(super) struct Raw {
    pub(super) nats: async_nats::Client,
    events: UnboundedReceiver<Event>,
}

impl Raw {
    pub(super) async fn may_publish(&mut self, subject: &str) -> bool {
        self.nats.publish(subject.to_owned(), "".into()).await.unwrap();
        self.all_was_allowed().await
    }

    pub(super) async fn may_subscribe(&mut self, subject: &str) -> bool {
        let _subscription = self.nats.subscribe(subject.to_owned()).await.unwrap();
        self.all_was_allowed().await
    }

    /// The server refuses in order, so one refusal that is certain shows that no other is coming.
    pub(super) async fn all_was_allowed(&mut self) -> bool {
        self.nats.publish("for.nobody", "".into()).await.unwrap();
        let mut allowed = true;
        while !self.next_event("Permissions Violation").await.contains("for.nobody") {
            allowed = false;
        }
        allowed
    }

    pub(super) async fn next_event(&mut self, with: &str) -> String {
        loop {
            let event = timeout(PATIENCE, self.events.recv()).await.expect(with).unwrap();
            if event.to_string().contains(with) {
                return event.to_string();
            }
        }
    }

    /// The JSON answer to a request, heard under `inbox`.
    pub(super) async fn ask(&self, subject: &str, inbox: &str, request: Value) -> Value {
        let request = async_nats::Request::new().payload(request.to_string().into());
        let inbox = format!("{inbox}.{}", uuid::Uuid::new_v4());
        let answer = self
            .nats
            .send_request(subject.to_owned(), request.inbox(inbox).timeout(Some(PATIENCE)));
        serde_json::from_slice(&answer.await.unwrap().payload).unwrap()
    }
}
