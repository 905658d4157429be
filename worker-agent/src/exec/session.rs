//! A session's process. It has one thread, and answers steps on a socket in the agent's folder.

use std::fs;
use std::io;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use godwit_events::agent::exec::{Party, Phase, Program, Start, Step};
use godwit_events::api::{ApiError, ErrorCode};
use rustix::process::Signal;
use tokio::time::{sleep, timeout};
use uuid::Uuid;

use super::command::{self, Handle};
use super::socket::{self, Answered};
use super::streams::Streams;
use super::{holder, launcher};
use crate::folder::{Folder, make_private};
use crate::records;
use crate::supervisor::protocol::{Launch, TAG_VARIABLE};

/// The first argument of a session. Its attempt's folder and its name follow.
pub(super) const FLAG: &str = "--exec-session";
/// The status of a command whose caller has gone, as a shell would report a hang-up.
pub(super) const HUNG_UP: u8 = 129;
/// How long a new session waits to be told its command.
const FIRST_LEASE: Duration = Duration::from_secs(30);
/// Between HUP and KILL.
const GRACE: Duration = Duration::from_secs(2);

/// Where a session listens.
pub(super) struct Address(String);

impl Address {
    pub(super) fn new(party: Party, session: Uuid) -> Self {
        Self(format!("{}/{}", folder_name(party), session.simple()))
    }

    pub(super) fn name(&self) -> String {
        self.0.clone()
    }

    pub(super) fn socket(&self, folder: &Folder) -> PathBuf {
        folder.agent().join(&self.0)
    }

    /// This stays, so that a start which is repeated late does not run the command again.
    fn mark(&self, folder: &Folder) -> PathBuf {
        folder.agent().join("sessions").join(self.0.replace('/', "-"))
    }

    /// Whether its process listens, or ever did.
    pub(super) fn is_taken(&self, folder: &Folder) -> bool {
        self.mark(folder).exists()
    }

    pub(super) fn prepare(&self, folder: &Folder) -> io::Result<()> {
        let paths = [self.socket(folder), self.mark(folder)];
        paths.iter().filter_map(|path| path.parent()).try_for_each(make_private)
    }
}

fn folder_name(party: Party) -> &'static str {
    match party {
        Party::Client => "clients",
        Party::Launcher => "workers",
    }
}

/// The sockets of one party's sessions.
pub(super) fn all(folder: &Folder, party: Party) -> Vec<PathBuf> {
    let entries = fs::read_dir(folder.agent().join(folder_name(party))).into_iter().flatten();
    entries.flatten().map(|entry| entry.path()).collect()
}

/// For the supervisor, which reaps it. If this fails, the agent asks again.
pub(crate) fn start_session(folder: &Folder, launch: &Launch, name: &str) {
    let mut session = Command::new("/proc/self/exe");
    session.arg0("godwit").arg(FLAG).arg(&folder.0).arg(name);
    // So that it is found if the supervisor is killed.
    session.env(TAG_VARIABLE, &launch.tag);
    let _ = session.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null()).spawn();
}

struct Session {
    folder: Folder,
    name: String,
    launch: Launch,
    streams: Arc<Streams>,
    begun: OnceLock<Result<Begun, ApiError>>,
}

struct Begun {
    /// Absent if the command could not start.
    command: Option<Handle>,
    is_own: bool,
}

pub(super) fn main(folder: &Folder, name: &str) -> io::Result<()> {
    command::ignore_signals();
    let _ = fs::write("/proc/self/comm", "godwit-exec");
    let launch = records::read(&folder.launch())?.ok_or(io::ErrorKind::NotFound)?;
    let (address, streams) = (Address(name.into()), Arc::new(Streams::new(FIRST_LEASE)));
    let (folder, name) = (folder.clone(), name.into());
    let session = Arc::new(Session { folder, name, launch, streams, begun: OnceLock::new() });
    let folder = &session.folder;
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
        // Of two processes that were started for one session, only one gets this far.
        let listener = socket::listen(&address.socket(folder))?;
        if fs::File::create_new(address.mark(folder)).is_ok() {
            let shared = Arc::clone(&session);
            tokio::select! {
                () = socket::serve(listener, move |step| Arc::clone(&shared).answer(step)) => {}
                () = session.end_when_left() => {}
            }
        }
        fs::remove_file(address.socket(folder))
    })
}

impl Session {
    async fn answer(self: Arc<Self>, step: Step) -> Answered {
        let streams = &self.streams;
        streams.renew();
        let begun = self.begun.get().and_then(|begun| begun.as_ref().ok());
        let command = begun.and_then(|begun| begun.command.as_ref());
        match step {
            Step::Start(start) => {
                self.begun.get_or_init(|| self.begin(start)).as_ref().map_err(Clone::clone)?;
            }
            Step::Write { offset, data } => streams.write(offset, data).await?,
            Step::Read { offset } => return streams.read(offset).await,
            Step::Resize(window) => command.into_iter().for_each(|it| it.resize(window)),
            Step::Interrupt => command.into_iter().for_each(|it| it.signal(Signal::INT)),
            Step::HangUp => streams.hang_up(),
            Step::Knock | Step::Look => {}
        }
        Ok(streams.look())
    }

    fn begin(&self, Start { program, terminal, lease }: Start) -> Result<Begun, ApiError> {
        let (is_own, streams) = (program == Program::Own, &self.streams);
        let args = match program {
            Program::Args(args) if args.is_empty() => {
                Err(ApiError::invalid("args", "name a program"))
            }
            Program::Args(args) => Ok(args),
            Program::Own => holder::claim_command(&self.folder).map_err(|_| {
                let message = "the job is not interactive, or its command has a client already";
                ApiError::new(ErrorCode::Conflict, message)
            }),
            Program::Script { text, folder } => {
                let own = self.folder.0.to_string_lossy();
                let text = if folder.is_empty() { text } else { text.replace(&folder, &own) };
                Ok(["/bin/sh", "-c", &text].map(String::from).into())
            }
        };
        let args = launcher::args_with_ssh(args?, &self.launch.env);
        streams.set_lease(lease.map(|lease| lease.as_duration()));
        let command =
            command::spawn(&self.launch, &self.folder, &self.name, &args, terminal, streams);
        let command = command.inspect_err(|error| {
            let status = if error.kind() == io::ErrorKind::NotFound { 127 } else { 126 };
            streams.fail(&format!("godwit: cannot run {:?}: {error}\n", args[0]), status);
        });
        Ok(Begun { command: command.ok(), is_own })
    }

    async fn end_when_left(&self) {
        self.streams.left().await;
        let Some(Ok(Begun { command, is_own })) = self.begun.get() else { return };
        let status = match (self.streams.look().phase, command) {
            (Phase::Exited(status), _) => status,
            (_, command) => {
                if let Some(command) = command {
                    let _ = timeout(GRACE, command.end_with(Signal::HUP)).await;
                    let _ = timeout(GRACE, command.end_with(Signal::KILL)).await;
                }
                HUNG_UP
            }
        };
        // The answer to the hang-up goes out meanwhile.
        sleep(Duration::from_millis(5)).await;
        if *is_own {
            let _ = holder::release(&self.folder, status);
        }
    }
}
