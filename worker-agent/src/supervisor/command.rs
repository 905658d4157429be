//! What to execute for a job's `setup`, for its `run`, and for any command beside them.
//!
//! `setup` is a process of its own, so that its failure is known for what it is. As it exits, it
//! writes what it has exported to a file in memory, which every later command reads first.

use std::io;
use std::os::fd::{AsRawFd, RawFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;

use godwit_events::spec::{Run, is_reserved_variable};
use rustix::fs::{MemfdFlags, memfd_create};

use super::protocol::{Launch, TAG_VARIABLE};
use super::{container, signals, spawn};
use crate::folder::Folder;
use crate::walls::Secrets;

/// Outside a container. Scripts use the low numbers for purposes of their own.
const VARIABLES_FD: RawFd = 100;
/// Runs `$0` in the best shell that an image has.
const PICK_SHELL: &str =
    r#"name=$1; shift; exec "$(command -v bash || echo /bin/sh)" -c "$0" "$name" "$@""#;
/// Only bash can tell. The command is shown as written, so no secret's value is.
const NAME_THE_LINE: &str = r#"[ -z "${BASH:-}" ] || trap 'case $- in *e*) echo "godwit: setup failed at line $LINENO: $BASH_COMMAND" >&2; esac' ERR"#;

#[derive(Clone, Copy)]
pub(super) enum Step<'a> {
    Setup(&'a str),
    Script(&'a str),
    Program(&'a [String]),
}

impl<'a> From<&'a Run> for Step<'a> {
    fn from(run: &'a Run) -> Self {
        match run {
            Run::Shell(script) => Self::Script(script),
            Run::Args(args) => Self::Program(args),
        }
    }
}

/// Makes the file for what `setup` exports, which all this process's descendants inherit.
pub(super) fn make_variables_file() -> io::Result<()> {
    let file = memfd_create("godwit-env", MemfdFlags::CLOEXEC)?;
    // SAFETY: the supervisor has closed what it inherited, and opens far fewer files than this.
    match unsafe { libc::dup2(file.as_raw_fd(), VARIABLES_FD) } {
        ..0 => Err(io::Error::last_os_error()),
        _ => Ok(()),
    }
}

/// The job's variables and secrets, for a shell to read.
pub(super) fn variables_script(launch: &Launch) -> Vec<u8> {
    let secrets = Secrets::received();
    let plain = launch.env.iter().map(|(name, value)| (name.as_str(), value.as_bytes()));
    let hidden = secrets.iter().map(|(name, value)| (name, value.as_bytes()));
    let mut script = Vec::new();
    for (name, value) in plain.chain(hidden).chain([(TAG_VARIABLE, launch.tag.as_bytes())]) {
        let pair = [name.as_bytes(), b"=", value].concat();
        let pieces: Vec<_> = pair.split(|byte| *byte == b'\'').collect();
        // Without `command`, a name that the shell keeps for itself would be fatal.
        script.extend([b"command export '", &pieces.join(&br"'\''"[..])[..], b"'\n"].concat());
    }
    script
}

/// Outside a container, it has yet to be confined.
pub(super) fn of_the_job(launch: &Launch, folder: &Folder, step: Step) -> Command {
    let Some(blueprint) = &launch.container else { return on_the_node(launch, folder, step, &[]) };
    let mut command = container::enter(blueprint, &launch.tag, &[]);
    // The engine would close its own streams when the first process exits.
    let streams = r#"exec >"$1/stdout" 2>"$1/stderr"; shift; "#;
    let (script, name, args) = wrap(launch, container::VARIABLES, step, &[]);
    command.args(["/bin/sh", "-c", PICK_SHELL, &format!("{streams}{script}"), name]);
    command.arg(folder.streams()).args(args);
    command
}

/// Runs `args` as the job runs, once it has started: as its user, within its limits or container,
/// and with its variables and then `env`. The caller has one thread, and has the supervisor's
/// environment and descriptors. With a container, a signal to the child does not reach the command.
pub(crate) fn beside(
    launch: &Launch,
    folder: &Folder,
    args: &[String],
    env: &[(&str, String)],
    terminal: bool,
) -> io::Result<Command> {
    if args.is_empty() {
        return Err(io::Error::other("the command is empty"));
    }
    let step = Step::Program(args);
    if let Some(blueprint) = &launch.container {
        // The engine would keep Ctrl-P for itself, to detach with.
        let keys = if blueprint.engine.is_podman() {
            "--detach-keys="
        } else {
            "--detach-keys=ctrl-^,ctrl-_,ctrl-^"
        };
        let options = ["--interactive", keys, "--tty"];
        let mut command =
            container::enter(blueprint, &launch.tag, &options[..2 + usize::from(terminal)]);
        let (script, name, args) = wrap(launch, container::VARIABLES, step, env);
        command.args(["/bin/sh", "-c", PICK_SHELL, &script, name]).args(args);
        return Ok(command);
    }
    let (mut command, launch) = (on_the_node(launch, folder, step, env), launch.clone());
    // SAFETY: it allocates, which is safe after a fork by the only thread.
    unsafe {
        command.pre_exec(move || {
            signals::unblock_all();
            spawn::confine(&launch, launch.cgroup.as_deref().is_some_and(spawn::join))
        })
    };
    Ok(command)
}

fn on_the_node(launch: &Launch, folder: &Folder, step: Step, env: &[(&str, String)]) -> Command {
    let in_shell = |script: &str| {
        let mut shell = shell();
        shell.args(["-c", "--", script]);
        shell
    };
    let mut command = match (step, &launch.setup) {
        (Step::Script(script), None) => in_shell(script),
        (Step::Program([program, args @ ..]), None) => {
            let mut command = Command::new(program);
            command.args(args);
            command
        }
        _ => {
            let (script, name, args) =
                wrap(launch, &format!("/proc/self/fd/{VARIABLES_FD}"), step, env);
            let mut command = in_shell(&script);
            command.arg(name).args(args);
            command
        }
    };
    Secrets::received().give_to(command.envs(&launch.env));
    command.envs(env.iter().cloned()).env(TAG_VARIABLE, &launch.tag);
    command.env("PWD", folder.work()).current_dir(folder.work());
    command
}

fn shell() -> Command {
    let search = std::env::var("PATH").unwrap_or_default();
    let folders = search.split(':').filter(|folder| folder.starts_with('/')).chain(["/bin"]);
    let bash = folders.map(|folder| format!("{folder}/bash")).find(|p| Path::new(p).is_file());
    let mut shell = Command::new(bash.as_deref().unwrap_or("/bin/sh"));
    // Some builds of bash read ~/.bashrc whenever they descend from an ssh session.
    shell.args(bash.map(|_| "--norc"));
    shell
}

/// A script that reads the file of `variables` and then takes the step, its name, and its
/// arguments. It is one line, so that the shell's messages count the lines of the user's own.
fn wrap(
    launch: &Launch,
    variables: &str,
    step: Step,
    env: &[(&str, String)],
) -> (String, &'static str, Vec<String>) {
    let (name, action, args) = match step {
        // The script may exit early, or set a trap of its own.
        Step::Setup(script) => {
            let (remember, restore) = guard_reserved(launch);
            let keep = format!(
                r#"{{ set +x; }} 2>/dev/null; cd "$godwit_work"; {restore}export -p >|{variables}"#
            );
            let run = format!(
                r#"godwit_work=$PWD; {remember}{NAME_THE_LINE}; set -e; eval "set --; $1""#
            );
            ("setup", format!("trap '{keep}' EXIT; {run}; {keep}"), vec![script.into()])
        }
        Step::Script(script) => {
            let run = r#"exec "${BASH:-/bin/sh}" ${BASH:+--norc} -c -- "$1""#;
            ("run", run.into(), vec![script.into()])
        }
        Step::Program(args) => ("run", r#"exec "$@""#.into(), args.to_vec()),
    };
    let umask = if launch.user.is_some() { "umask 077; " } else { "" };
    let exports = r#"export "$1"; shift; "#.repeat(env.len());
    let pairs = env.iter().map(|(name, value)| format!("{name}={value}"));
    (format!("{umask}. {variables}; {exports}{action}"), name, pairs.chain(args).collect())
}

/// Commands for before and after `setup`, which undo any change to what `env` may not set either.
fn guard_reserved(launch: &Launch) -> (String, String) {
    let names = launch.env.keys().filter(|name| is_reserved_variable(name));
    let guard = |name: &String| {
        let warn = format!(r#"echo "godwit: setup may not change {name}; it is put back" >&2"#);
        let put_back = format!(r#"export {name}="$godwit_{name}""#);
        let restore = format!(r#"[ "${{{name}-}}" = "$godwit_{name}" ] || {warn}; {put_back}; "#);
        (format!("godwit_{name}=${{{name}-}}; "), restore)
    };
    names.map(guard).unzip()
}
