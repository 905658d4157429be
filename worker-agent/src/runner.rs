//! The agent's side of running a command: start, recover, wait and stop.
//!
//! Nothing else in the agent knows about processes, so another way to run a job belongs here.

use std::collections::{BTreeMap, HashSet};
use std::ffi::OsString;
use std::fs::File;
use std::io::{self, ErrorKind};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::{Duration, Instant};

use anyhow::{Context, ensure};
use godwit_events::spec::{JobSpec, Run};
use godwit_events::{Exit, ExitStatus};
use rustix::fs::{CWD, Mode};
use rustix::process::Signal;
use tokio::net::unix::pipe;
use uuid::Uuid;

use crate::data_dir::{self, DataDir};
use crate::folder::Folder;
use crate::supervisor::limits::Controllers;
use crate::supervisor::protocol::{Fate, Launch, Order, TAG_VARIABLE, bare_exit};
use crate::supervisor::{self, RANK_VARIABLES, cgroup, processes};
use crate::walls::{Pass, Walls};
use crate::{Config, records};

/// Between looks at processes that have been killed and are not our children.
const LOOK_AGAIN: Duration = Duration::from_millis(10);
/// How long [`stop_jobs`] waits for killed processes.
const KILL_PATIENCE: Duration = Duration::from_secs(30);

pub(crate) struct Runner {
    pub(crate) walls: Walls,
    controllers: Controllers,
    boot: Uuid,
}

/// What a command runs in.
pub(crate) struct Surroundings {
    pub(crate) pass: Pass,
    /// From [`prepare`].
    pub(crate) inherited: BTreeMap<OsString, OsString>,
    pub(crate) env: BTreeMap<String, String>,
    pub(crate) closed_devices: Vec<PathBuf>,
}

/// Gives the job its folders, and returns the environment that it inherits. This blocks.
pub(crate) fn prepare(folder: &Folder, pass: &Pass) -> io::Result<BTreeMap<OsString, OsString>> {
    if let Some(account) = &pass.account {
        account.take_over(folder)?;
        return account.environment(folder);
    }
    let is_ours = |name: &OsString| {
        // The agent's settings may hold credentials.
        name.as_encoded_bytes().starts_with(b"GODWIT_") || RANK_VARIABLES.iter().any(|v| name == v)
    };
    Ok(std::env::vars_os().filter(|(name, _)| !is_ours(name)).collect())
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
        Ok(Self { walls, controllers, boot: data.incarnation().boot })
    }

    pub(crate) fn start(
        &self,
        folder: &Folder,
        spec: &JobSpec,
        surroundings: Surroundings,
    ) -> io::Result<Running> {
        let Surroundings { pass, inherited, env, closed_devices } = surroundings;
        let tag = cgroup::tag();
        let name = cgroup::name(&tag);
        let launch = Launch {
            args: match &spec.run {
                Run::Shell(script) => in_shell(script, &inherited),
                Run::Args(args) => args.clone(),
            },
            env,
            user: pass.user(),
            saves: spec.checkpoint.is_some(),
            signal: spec.checkpoint.as_ref().and_then(|checkpoint| checkpoint.signal),
            cgroup: self.controllers.unified.as_ref().map(|home| home.join(&name)),
            limits: self.controllers.limits(&name, spec, &closed_devices),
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

fn in_shell(script: &str, env: &BTreeMap<OsString, OsString>) -> Vec<String> {
    let search = env.get(&OsString::from("PATH")).and_then(|path| path.to_str()).unwrap_or("");
    let folders = search.split(':').filter(|folder| folder.starts_with('/')).chain(["/bin"]);
    let bash = folders.map(|folder| format!("{folder}/bash")).find(|p| Path::new(p).is_file());
    // Some builds of bash read ~/.bashrc whenever they descend from an ssh session.
    let mut args = bash.map_or(vec!["/bin/sh".into()], |bash| vec![bash, "--norc".into()]);
    args.extend(["-c", "--", script].map(String::from));
    args
}

/// Opened at both ends, so that it neither waits for an agent nor breaks without one.
fn make_fifo(path: &Path) -> io::Result<File> {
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
        Fate::read(&self.folder.fate()).main.is_some()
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
    let exit = fault("its supervisor was killed");
    let tag = format!("{TAG_VARIABLE}={tag}");
    // A dying process loses its environment before it lets go of its GPU, so keep the ids.
    let mut doomed: HashSet<_> = fate.main.into_iter().collect();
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
            if let Some(supervisor) = Fate::read(&folder.fate()).main.and_then(|id| id.parent()) {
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
