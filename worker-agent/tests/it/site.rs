//! One node and a leader that does only what a test tells it.

use std::fs::{self, File};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command as Process, ExitCode};
use std::time::{Duration, Instant};

use godwit_artifacts::{ClusterStore, Store};
use godwit_bus::{Bus, Incoming, Listener};
use godwit_events::agent::*;
use godwit_events::api::{ApiError, LogChunk, Reply};
use godwit_events::output::{FrameReader, Stream};
use godwit_events::spec::JobSpec;
use godwit_events::units::Span;
use godwit_events::*;
use godwit_worker_agent::{Config, ContainerSettings, NoticeSettings, Simulated};
use rustix::process::{Pid, Signal, kill_process};
use tempfile::TempDir;
use uuid::Uuid;

use crate::nats::Nats;

const PATIENCE: Duration = Duration::from_secs(60);
/// Decades from the node's clock, which must not matter.
const LEADER_TIME: Timestamp = Timestamp(1_000_000);

pub(crate) fn block_on<T>(work: impl Future<Output = T>) -> T {
    tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(work)
}

pub(crate) fn be_agent_if_asked() -> Option<ExitCode> {
    let setting = |name| std::env::var(format!("GODWIT_TEST_{name}")).ok();
    let config = Config {
        simulate: Some(Simulated { gpus: 2, model: "H100".into() }),
        containers: ContainerSettings { engine: Some("none".into()), mounts: Vec::new() },
        notices: NoticeSettings { file: setting("NOTICE").map(Into::into), ..Default::default() },
        cgroups: setting("CGROUPS")? == "true",
        jobs_as_agent: setting("WALLS")? != "true",
        private_files: setting("PRIVATE").into_iter().map(PathBuf::from).collect(),
        ..Config::new(node(), setting("NATS")?.parse().unwrap(), setting("DATA")?)
    };
    let config = crate::gpus::configure(config);
    let error = block_on(godwit_worker_agent::run(config, std::future::pending())).unwrap_err();
    eprintln!("{error:#}");
    Some(ExitCode::FAILURE)
}

/// The folder of a process's cgroup v2.
pub(crate) fn cgroup_of(pid: impl std::fmt::Display) -> Option<PathBuf> {
    let memberships = fs::read_to_string(format!("/proc/{pid}/cgroup")).ok()?;
    let path = memberships.lines().find_map(|line| line.strip_prefix("0::/"))?;
    let mounts = ["/sys/fs/cgroup/unified", "/sys/fs/cgroup"].map(Path::new);
    Some(mounts.iter().find(|mount| mount.join("cgroup.controllers").exists())?.join(path))
}

pub(crate) fn may_create_cgroups() -> bool {
    cgroup_of("self").is_some_and(|own| tempfile::tempdir_in(own).is_ok())
}

pub(crate) fn is_alive(pid: i32) -> bool {
    fs::read_to_string(format!("/proc/{pid}/stat")).is_ok_and(|stat| !stat.contains(") Z "))
}

pub(crate) fn signal(pid: i32, signal: Signal) {
    kill_process(Pid::from_raw(pid).unwrap(), signal).unwrap();
}

pub(crate) async fn eventually<T>(what: &str, mut look: impl AsyncFnMut() -> Option<T>) -> T {
    let give_up = Instant::now() + PATIENCE;
    loop {
        if let Some(found) = look().await {
            return found;
        }
        assert!(Instant::now() < give_up, "gave up waiting for {what}");
        tokio::time::sleep(Duration::from_millis(5)).await;
    }
}

pub(crate) fn stop(manner: StopManner, within: Span) -> Option<StopOrder> {
    let reason = StopReason::Interrupted(Interruption::Notice { node: node() });
    Some(StopOrder { reason, manner, deadline: LEADER_TIME + within })
}

pub(crate) fn node() -> NodeName {
    "node-1".parse().unwrap()
}

pub(crate) fn attempt(job: u64) -> AttemptId {
    AttemptId { job: JobId(job), number: 1 }
}

/// Killed on drop.
pub(crate) struct Owned(Child);

impl Owned {
    pub(crate) fn spawn(command: &mut Process) -> Self {
        Self(command.spawn().unwrap())
    }

    pub(crate) fn status(&mut self) -> Option<std::process::ExitStatus> {
        self.0.try_wait().unwrap()
    }

    pub(crate) fn pid(&self) -> i32 {
        self.0.id().cast_signed()
    }
}

impl Drop for Owned {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

pub(crate) struct Site {
    pub(crate) cgroups: bool,
    /// Jobs run as their tenants' users, and not as the agent.
    walls: bool,
    /// Added to the environment of the next agent.
    pub(crate) agent_env: Vec<(String, String)>,
    pub(crate) set: AssignmentSet,
    pub(crate) store: ClusterStore,
    pub(crate) agent: Option<Owned>,
    pub(crate) bus: Bus,
    inbox: Listener,
    nats: Nats,
    folder: TempDir,
}

impl Site {
    pub(crate) async fn new(cgroups: bool) -> Self {
        Self::with_walls(cgroups, false).await
    }

    pub(crate) async fn with_walls(cgroups: bool, walls: bool) -> Self {
        let folder = tempfile::tempdir().unwrap();
        if walls {
            fs::set_permissions(folder.path(), fs::Permissions::from_mode(0o1777)).unwrap();
        }
        let nats = Nats::start("").await;
        let bus = Bus::connect(&nats.url.parse().unwrap(), "leader").await.unwrap();
        let inbox = bus.listen(subjects::all_from_nodes(), usize::MAX).await.unwrap();
        let stamp = Stamp { cluster: ClusterId(Uuid::new_v4()), epoch: 1, seq: 1 };
        let store = Store::open(folder.path().join("store").to_str().unwrap()).unwrap();
        let store = store.cluster(stamp.cluster);
        store.mark().await.unwrap();
        let incarnation = Incarnation { disk: Uuid::nil(), boot: Uuid::nil() };
        let set = AssignmentSet {
            stamp,
            incarnation,
            sent_at: LEADER_TIME,
            assignments: vec![],
            quarantined: Vec::new(),
        };
        let mut site = Self {
            cgroups,
            walls,
            agent_env: Vec::new(),
            set,
            store,
            agent: None,
            bus,
            inbox,
            nats,
            folder,
        };
        site.restart_agent().await;
        site
    }

    /// Jobs know this folder as `$SITE`.
    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    /// The agent inherits an open file and ignored signals, which its jobs must not.
    pub(crate) fn spawn_agent(&self) -> Owned {
        let mut agent = Process::new("sh");
        agent.args(["-c", r#"trap '' HUP USR1; exec "$0" 9</dev/null"#]);
        agent.arg(std::env::current_exe().unwrap()).env("SITE", self.folder.path());
        agent.env("GODWIT_TEST_NATS", &self.nats.url).env("GODWIT_TEST_DATA", self.path("data"));
        agent.env("GODWIT_TEST_WALLS", self.walls.to_string());
        agent.env("GODWIT_TEST_CGROUPS", self.cgroups.to_string()).envs(self.agent_env.clone());
        Owned(agent.stderr(File::create(self.path("errors")).unwrap()).spawn().unwrap())
    }

    pub(crate) async fn restart_agent(&mut self) {
        self.agent = None;
        self.agent = Some(self.spawn_agent());
        self.welcome().await;
    }

    /// What an agent said as it exited.
    pub(crate) async fn last_words(&self, mut agent: Owned) -> String {
        let status = eventually("the agent's exit", async || agent.0.try_wait().unwrap()).await;
        assert!(!status.success());
        fs::read_to_string(self.path("errors")).unwrap()
    }

    async fn next(&mut self, kind: &str, give_up: Instant) -> Incoming {
        loop {
            let next = tokio::time::timeout_at(give_up.into(), self.inbox.next()).await;
            let errors = || fs::read_to_string(self.folder.path().join("errors"));
            let message =
                next.unwrap_or_else(|_| panic!("no such {kind}; {:?}", errors())).unwrap();
            if message.subject.ends_with(kind) {
                return message;
            }
        }
    }

    pub(crate) async fn answer_join(&mut self, refusal: Option<ApiError>) -> Join {
        let request = self.next(subjects::JOIN, Instant::now() + PATIENCE).await;
        let join: Join = codec::from_json(&request.payload.unwrap()).unwrap();
        self.set.incarnation = join.incarnation;
        let store = self.path("store").to_str().unwrap().into();
        let welcome =
            Welcome { store, heartbeat: Span::from_secs(1), assignments: self.set.clone() };
        let reply = codec::to_json(&refusal.map_or(Reply::Ok(welcome), Reply::Error));
        self.bus.publish(request.reply.unwrap(), reply.into()).await.unwrap();
        join
    }

    pub(crate) async fn welcome(&mut self) -> Join {
        self.answer_join(None).await
    }

    pub(crate) fn nats_url(&self) -> &str {
        &self.nats.url
    }

    /// Names this folder under `$SITE` as the store.
    pub(crate) async fn answer_probe(&mut self, store: &str) {
        let request = self.next(subjects::PROBE, Instant::now() + PATIENCE).await;
        let (leader, store) = ("a".parse().unwrap(), self.path(store).to_str().unwrap().into());
        let probed = Probed { cluster: self.set.stamp.cluster, leader, store, now: LEADER_TIME };
        let reply = codec::to_json(&Reply::Ok(probed));
        self.bus.publish(request.reply.unwrap(), reply.into()).await.unwrap();
    }

    /// Sends the set again, as a leader does, once a report shows that it has been missed.
    pub(crate) async fn answer_stale_report(&mut self) {
        let give_up = Instant::now() + PATIENCE;
        loop {
            let payload = self.next(subjects::REPORT, give_up).await.payload.unwrap();
            let report: Report = codec::from_json(&payload).unwrap();
            if report.applied != self.set.stamp && report.members.is_empty() {
                return self.command(&Command::Assign(self.set.clone())).await;
            }
        }
    }

    pub(crate) async fn command(&self, command: &Command) {
        self.bus
            .publish(subjects::commands(&node()), codec::to_json(command).into())
            .await
            .unwrap();
    }

    /// Sends the set under a new stamp.
    pub(crate) async fn send(&mut self) {
        self.set.stamp.seq += 1;
        self.command(&Command::Assign(self.set.clone())).await;
    }

    /// Adds an attempt to the set. `more` is YAML for the rest of the job file.
    pub(crate) fn add(&mut self, job: u64, script: &str, more: &str) -> &mut Assignment {
        let file = format!("run: {}\n{more}", serde_json::Value::from(script));
        let mut spec = JobSpec::parse(file.as_bytes()).unwrap();
        if self.walls {
            spec.env.insert("SITE".into(), self.folder.path().to_str().unwrap().into());
        }
        self.set.assignments.push(Assignment {
            attempt: attempt(job),
            tenant: TenantName::default(),
            spec: spec.into(),
            task: None,
            workdir: None,
            rank: 0,
            gpus: vec!["GPU-a".into()],
            gang: vec![Peer {
                node: node(),
                address: "127.0.0.1".into(),
                gpus: 1,
                has_left: false,
            }],
            port: 29_500,
            resume: None,
            stores: Vec::new(),
            save_requests: 0,
            upload: None,
            saves_started: 0,
            kept_entries: Vec::new(),
            stop: None,
            exited: false,
            started: false,
            traceparent: None,
            portion: None,
            user: None,
            generation: 0,
        });
        self.set.assignments.last_mut().unwrap()
    }

    pub(crate) async fn start(&mut self, script: &str, more: &str) {
        self.add(1, script, more);
        self.send().await;
    }

    /// Changes the newest assignment, and sends the set.
    pub(crate) async fn amend(&mut self, change: impl FnOnce(&mut Assignment)) {
        change(self.set.assignments.last_mut().unwrap());
        self.send().await;
    }

    /// Waits for a report of the current set in which `pick` finds something.
    pub(crate) async fn report<T>(&mut self, pick: impl Fn(Report) -> Option<T>) -> T {
        let give_up = Instant::now() + PATIENCE;
        loop {
            let payload = self.next(subjects::REPORT, give_up).await.payload.unwrap();
            let report: Report = codec::from_json(&payload).unwrap();
            if let Some(found) =
                Some(report).filter(|r| r.applied == self.set.stamp).and_then(&pick)
            {
                return found;
            }
        }
    }

    /// The same, for the newest assignment.
    pub(crate) async fn member<T>(&mut self, pick: impl Fn(MemberReport) -> Option<T>) -> T {
        let attempt = self.set.assignments.last().unwrap().attempt;
        self.report(|all| pick(all.members.into_iter().find(|m| m.attempt == attempt)?)).await
    }

    pub(crate) async fn exit(&mut self) -> Exit {
        self.member(|member| member.exit).await
    }

    /// The lines of a file under `$SITE`, once there are this many.
    pub(crate) async fn lines(&self, name: &str, count: usize) -> Vec<String> {
        let text = eventually(name, async || {
            fs::read_to_string(self.path(name)).ok().filter(|t| t.matches('\n').count() >= count)
        });
        text.await.lines().map(str::to_owned).collect()
    }

    pub(crate) async fn pids(&self, name: &str, count: usize) -> Vec<i32> {
        self.lines(name, count).await.iter().map(|line| line.parse().unwrap()).collect()
    }

    /// Stores a folder under `$SITE` for the default tenant.
    pub(crate) async fn upload_workdir(&self, name: &str) -> Digest {
        let packed = godwit_artifacts::pack(&self.path(name)).unwrap();
        for digest in packed.digests() {
            let blob = packed.blob(digest).unwrap();
            self.store.workdirs().put_blob(&TenantName::default(), blob).await.unwrap();
        }
        packed.id()
    }

    pub(crate) fn touch(&self, name: &str) {
        File::create(self.path(name)).unwrap();
    }

    /// The text that the store holds for the newest assignment, and whether that is all of it.
    pub(crate) async fn stored_output(&self) -> (String, bool) {
        let Assignment { tenant, attempt, rank, .. } = self.set.assignments.last().unwrap();
        let stored = self.store.logs().read(tenant, *attempt, *rank, 0).await.unwrap();
        (text_of(&stored.data), stored.ended)
    }

    /// Of that, the standard output. The two streams come in no particular order.
    pub(crate) async fn stored_stdout(&self) -> String {
        let Assignment { tenant, attempt, rank, .. } = self.set.assignments.last().unwrap();
        let stored = self.store.logs().read(tenant, *attempt, *rank, 0).await.unwrap();
        let frames = FrameReader::default().push(&stored.data).unwrap().into_iter();
        let printed = frames.filter(|frame| frame.stream == Stream::Stdout);
        String::from_utf8(printed.flat_map(|frame| frame.data).collect()).unwrap()
    }

    pub(crate) async fn read_output(&self, job: u64, offset: usize) -> Result<LogChunk, ApiError> {
        let (offset, wait) = (offset as u64, Span::from_secs(2));
        let request = codec::to_json(&ReadOutput { attempt: attempt(job), rank: 0, offset, wait });
        let answer = self.bus.request(subjects::output(&node()), request.into(), PATIENCE).await;
        codec::from_json::<Reply<LogChunk>>(&answer.unwrap()).unwrap().into()
    }
}

impl Drop for Site {
    fn drop(&mut self) {
        self.agent = None;
        godwit_worker_agent::stop_jobs(&self.path("data"), Duration::ZERO).unwrap();
    }
}

pub(crate) fn text_of(frames: &[u8]) -> String {
    let frames = FrameReader::default().push(frames).unwrap();
    String::from_utf8(frames.into_iter().flat_map(|frame| frame.data).collect()).unwrap()
}
