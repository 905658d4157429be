//! The agent's side of running a command: start, recover, wait and stop.
//!
//! Nothing else in the agent knows about processes, so another way to run a job belongs here.

use std::collections::{BTreeMap, HashSet};
use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, ensure};
use godwit_events::spec::JobSpec;
use godwit_events::{Exit, ExitStatus};
use rustix::fs::{CWD, Mode};
use rustix::process::Signal;
use tokio::net::unix::pipe;
use uuid::Uuid;

use crate::containers::{Blueprint, Containers};
use crate::data_dir::{self, DataDir};
use crate::folder::Folder;
use crate::supervisor::lease::Term;
use crate::supervisor::limits::Controllers;
use crate::supervisor::protocol::{Fate, Launch, Order, TAG_VARIABLE, bare_exit};
use crate::supervisor::{self, RANK_VARIABLES, cgroup, container, processes};
use crate::walls::{Pass, Walls};
use crate::{Config, Post, StandIn, records};

/// Between looks at processes that have been killed and are not our children.
const LOOK_AGAIN: Duration = Duration::from_millis(10);
/// How long [`stop_jobs`] waits for killed processes.
const KILL_PATIENCE: Duration = Duration::from_secs(30);
pub(crate) const SUPERVISOR_KILLED: &str = "its supervisor was killed";

pub(crate) struct Runner {
    pub(crate) walls: Walls,
    pub(crate) containers: Containers,
    controllers: Controllers,
    boot: Uuid,
    stand_in: Option<Arc<dyn StandIn>>,
}

/// What a command runs in.
pub(crate) struct Surroundings {
    pub(crate) pass: Pass,
    /// From [`prepare`].
    pub(crate) inherited: BTreeMap<OsString, OsString>,
    pub(crate) env: BTreeMap<String, String>,
    pub(crate) closed_devices: Vec<PathBuf>,
    pub(crate) container: Option<Blueprint>,
    pub(crate) lease: Option<Term>,
}

/// Gives the job its folders, and returns the environment of its supervisor. Without a container
/// the job inherits that, and with one only the engine's client does. This blocks.
pub(crate) fn prepare(
    folder: &Folder,
    pass: &Pass,
    spec: &JobSpec,
) -> io::Result<BTreeMap<OsString, OsString>> {
    match (&pass.account, &spec.image) {
        (Some(account), None) => {
            account.take_over(folder)?;
            return account.environment(folder);
        }
        (Some(account), Some(_)) => account.take_over(folder)?,
        (None, Some(_)) => folder.of_the_job().iter().try_for_each(fs::create_dir_all)?,
        (None, None) => {}
    }
    let is_ours = |name: &OsString| {
        // The agent's settings may hold credentials.
        name.as_encoded_bytes().starts_with(b"GODWIT_")
            || name.to_str().is_some_and(godwit_artifacts::is_store_variable)
            // These hold the collector's credentials, and the agent's own place in a trace.
            || name.as_encoded_bytes().starts_with(b"OTEL_")
            || name == "TRACEPARENT"
            || RANK_VARIABLES.iter().any(|v| name == v)
    };
    Ok(std::env::vars_os().filter(|(name, _)| !is_ours(name)).collect())
}

/// An image knows nothing of the job's user, and its own home is seldom that user's to write.
pub(crate) fn add_identity(
    env: &mut BTreeMap<String, String>,
    folder: &Folder,
    pass: Option<&Pass>,
) {
    let own = || std::env::var("USER").unwrap_or_else(|_| "godwit".into());
    let name = pass
        .and_then(|pass| pass.account.as_ref())
        .map_or_else(own, |account| account.name().display().to_string());
    let [home, tmp] = [folder.home(), folder.tmp()].map(|path| path.display().to_string());
    for (variable, value) in
        [("HOME", home), ("TMPDIR", tmp), ("USER", name.clone()), ("LOGNAME", name)]
    {
        env.entry(variable.into()).or_insert(value);
    }
}

impl Runner {
    pub(crate) fn new(config: &Config, data: &DataDir) -> anyhow::Result<Self> {
        let walls = Walls::new(config, data)?;
        let controllers = if config.cgroups { Controllers::find() } else { Controllers::default() };
        let missing = controllers.missing().join(", ");
        if !missing.is_empty() {
            let why = if config.cgroups { "the agent may not set them" } else { "cgroups is off" };
            tracing::warn!("jobs have no {missing} limits on this node: {why}");
        }
        let containers = Containers::new(config)?;
        let (boot, stand_in) = (data.incarnation().boot, config.stand_in.clone());
        Ok(Self { walls, containers, controllers, boot, stand_in })
    }

    pub(crate) fn has_engine(&self) -> bool {
        self.containers.has_engine()
    }

    pub(crate) fn start(
        &self,
        folder: &Folder,
        spec: &JobSpec,
        surroundings: Surroundings,
    ) -> io::Result<Running> {
        let Surroundings { pass, inherited, mut env, closed_devices, container, lease } =
            surroundings;
        let tag = cgroup::tag();
        let name = cgroup::name(&tag);
        let none = Controllers::default();
        let controllers = if container.is_some() { &none } else { &self.controllers };
        container.iter().for_each(|_| add_identity(&mut env, folder, Some(&pass)));
        let launch = Launch {
            setup: spec.setup.clone().filter(|script| !script.trim().is_empty()),
            run: spec.run.clone(),
            container,
            env,
            user: pass.user(),
            saves: spec.checkpoint.is_some(),
            signal: spec.checkpoint.as_ref().and_then(|checkpoint| checkpoint.signal),
            cgroup: controllers.unified.as_ref().map(|home| home.join(&name)),
            limits: controllers.limits(&name, spec, &closed_devices),
            lease,
            tag,
            boot: self.boot,
        };
        Fate::default().write(&folder.fate())?;
        let (orders, news) = (make_fifo(&folder.orders())?, make_fifo(&folder.news())?);
        let running = Running::attach(folder)?;
        records::write(&folder.launch(), &launch)?;
        // Only now, when no agent will ever set this folder up again.
        if launch.user.is_some() {
            folder.open_to_the_job()?;
        }
        if let Some(stand_in) = &self.stand_in {
            stand_in.supervise(Post::new(folder.clone(), launch, orders, news));
            return Ok(running);
        }

        // This path names the running binary even after an upgrade has replaced its file.
        let mut command = tokio::process::Command::new("/proc/self/exe");
        command.arg0("godwit").arg(supervisor::FLAG).arg(&folder.0);
        command.stdin(orders).stdout(news).stderr(Stdio::null());
        command.env_clear().envs(inherited).envs(pass.secrets.wrapped());
        let mut child = command.spawn()?;
        tokio::spawn(async move { child.wait().await });
        Ok(running)
    }

    /// The command that an earlier agent started in this folder, if it started one.
    pub(crate) fn recover(&self, folder: &Folder) -> io::Result<Option<Running>> {
        folder.launch().exists().then(|| Running::attach(folder)).transpose()
    }
}

/// Opened at both ends, so that it neither waits for an agent nor breaks without one.
pub(crate) fn make_fifo(path: &Path) -> io::Result<File> {
    match rustix::fs::mkfifoat(CWD, path, Mode::RUSR | Mode::WUSR) {
        Ok(()) | Err(rustix::io::Errno::EXIST) => {}
        Err(error) => return Err(error.into()),
    }
    File::options().read(true).write(true).custom_flags(libc::O_NONBLOCK).open(path)
}

fn open_news(folder: &Folder) -> io::Result<File> {
    File::options().read(true).custom_flags(libc::O_NONBLOCK).open(folder.news())
}

/// Empties the news FIFO, and says whether a supervisor still holds its other end.
fn has_supervisor(news: impl std::os::fd::AsFd) -> bool {
    loop {
        match rustix::io::read(&news, &mut [0; 4096]) {
            Ok(0) => return false,
            Ok(_) => {}
            Err(_) => return true,
        }
    }
}

/// A command under its supervisor. Dropping this leaves both running.
pub(crate) struct Running {
    folder: Folder,
    /// `None` once the supervisor is gone.
    news: Option<pipe::Receiver>,
}

impl Running {
    fn attach(folder: &Folder) -> io::Result<Self> {
        let news = Some(open_news(folder)?).filter(|news| has_supervisor(news));
        Ok(Self { folder: folder.clone(), news: news.map(pipe::Receiver::from_file).transpose()? })
    }

    pub(crate) fn has_started(&self) -> bool {
        Fate::read(&self.folder.fate()).started
    }

    /// Waits until the command starts or prints; false once it has ended. Safe to cancel.
    pub(crate) async fn next_news(&mut self) -> bool {
        while let Some(news) = &self.news {
            match news.readable().await.and_then(|()| news.try_read(&mut [0; 4096])) {
                Ok(1..) => return true,
                Err(error) if error.kind() == ErrorKind::WouldBlock => {}
                Ok(0) | Err(_) => self.news = None,
            }
        }
        false
    }

    /// How the command ended, once there is no more news. By then all its processes are gone.
    pub(crate) async fn exit(self) -> io::Result<Exit> {
        match Fate::read(&self.folder.fate()).exit {
            Some(exit) => Ok(exit),
            None => Ok(tokio::task::spawn_blocking(move || sweep(&self.folder, None)).await?),
        }
    }

    /// An order that finds no supervisor is of no account: the end of news follows.
    pub(crate) fn order(&self, order: &Order) {
        if let Err(error) = order.send(&self.folder) {
            tracing::debug!("the supervisor in {:?} took no order: {error}", self.folder.0);
        }
    }
}

/// Does what a supervisor that died left undone: kills the job and records its end.
fn sweep(folder: &Folder, give_up: Option<Instant>) -> Exit {
    let mut fate = Fate::read(&folder.fate());
    let launch = records::read::<Launch>(&folder.launch()).ok().flatten();
    let launch = launch.filter(|launch| data_dir::boot_id().is_ok_and(|boot| boot == launch.boot));
    let fault = |why: &str| bare_exit(ExitStatus::NodeFault(why.into()));
    // This is left unrecorded, because the end of the output may have gone with the power.
    let Some(launch) = launch else { return fault("the node restarted") };
    let Launch { tag, cgroup, .. } = &launch;
    let exit = fault(SUPERVISOR_KILLED);
    let tag = format!("{TAG_VARIABLE}={tag}");
    // A dying process loses its environment before it lets go of its GPU, so keep the ids.
    let mut doomed: HashSet<_> = fate.main.into_iter().chain(fate.holder).collect();
    loop {
        let family = processes::family(|process| {
            doomed.contains(&process.id) || process.id.has_variable(|v| v == tag.as_bytes())
        });
        if family.is_empty() && !cgroup.as_deref().is_some_and(cgroup::is_populated) {
            break;
        }
        if give_up.is_some_and(|at| at < Instant::now()) {
            return exit;
        }
        cgroup.as_deref().inspect(|path| cgroup::kill(path));
        for process in family {
            process.id.signal(Signal::KILL);
            doomed.insert(process.id);
        }
        std::thread::sleep(LOOK_AGAIN);
    }
    launch.container.iter().for_each(|blueprint| container::remove(blueprint, &launch.tag));
    launch.remove_cgroups();
    fate.exit = Some(exit.clone());
    if let Err(error) = fate.write(&folder.fate()) {
        tracing::warn!("cannot record the exit in {:?}: {error}", folder.0);
    }
    exit
}

/// Ends every job under an agent's data folder as a host shutdown would, and waits until all
/// their processes are gone. Each is asked to save or gets TERM, and gets KILL after `grace`; to
/// the cluster that is an interruption. The agent must not be running.
pub fn stop_jobs(data_dir: &Path, grace: Duration) -> anyhow::Result<()> {
    let mut folders = Folder::all(&data_dir::attempts_in(data_dir))
        .with_context(|| format!("cannot read {}", data_dir.display()))?;
    folders.retain(|folder| folder.launch().exists());
    for folder in &folders {
        // This fails where the supervisor is already gone.
        if (Order::Shutdown { within: grace.into() }).send(folder).is_ok() {
            // One that was frozen along with its agent would never read the order.
            if let Some(supervisor) = Fate::read(&folder.fate()).supervisor {
                supervisor.signal(Signal::CONT);
            }
        }
    }
    let give_up = Instant::now() + grace + KILL_PATIENCE;
    for folder in &folders {
        let is_supervised = || open_news(folder).is_ok_and(has_supervisor);
        let has_exited = || Fate::read(&folder.fate()).exit.is_some();
        while is_supervised() && Instant::now() < give_up {
            std::thread::sleep(LOOK_AGAIN);
        }
        if !has_exited() {
            sweep(folder, Some(give_up));
        }
        let in_time = has_exited() || Instant::now() < give_up;
        ensure!(in_time, "the job in {} has processes that will not die", folder.0.display());
    }
    Ok(())
}
