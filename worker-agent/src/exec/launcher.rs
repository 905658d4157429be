//! What the command on rank 0 is given, so that it can start workers on the other members.

use std::collections::BTreeMap;
use std::fs;
use std::io::{self, ErrorKind};
use std::path::Path;
use std::sync::Arc;

use godwit_events::agent::Assignment;
use godwit_events::agent::exec::Exec;
use godwit_events::spec::{GpuRange, Resize, Run};

use super::command::SESSION_VARIABLE;
use super::hosts::{self, DISCOVERED, HOSTFILE};
use super::ssh::{self, Brief};
use super::{line, reserve_for, set_mode, socket};
use crate::member::{Member, blocking};
use crate::records;
use crate::supervisor::protocol::{Launch, TAG_VARIABLE};

const SSH_VARIABLE: &str = "GODWIT_SSH";
const INTERFACE_VARIABLE: &str = "GLOO_SOCKET_IFNAME";
/// The command does this itself, since only it knows the PATH of its image and its `setup`.
const SSH_FIRST: &str = r#"export PATH="${GODWIT_SSH%/*}:$PATH"; "#;
/// Besides Godwit's own, the variables that differ from node to node.
const OF_THE_NODE: [&str; 9] = [
    "CUDA_VISIBLE_DEVICES",
    "NVIDIA_VISIBLE_DEVICES",
    "PET_NODE_RANK",
    "HOME",
    "HOSTNAME",
    "TMPDIR",
    INTERFACE_VARIABLE,
    TAG_VARIABLE,
    SESSION_VARIABLE,
];

pub(super) async fn equip(
    member: &Member,
    assignment: &Assignment,
    env: &mut BTreeMap<String, String>,
) -> io::Result<()> {
    let (spec, folder) = (&assignment.spec, member.folder.launcher());
    let path = |name: &str| folder.join(name).display().to_string();
    let script = format!("#!/bin/sh\nexec cat \"${{0%/*}}/{DISCOVERED}\"\n");
    hosts::put(&folder.join("discover"), script.as_bytes(), 0o755)?;

    let now: u32 = assignment.gang.iter().map(|peer| peer.gpus.max(1)).sum();
    let (least, most, hosts) = match spec.resize {
        Resize::Restart => (now, now, format!("--hostfile {}", path(HOSTFILE))),
        Resize::Live => {
            let GpuRange { min: least, max: most, .. } = spec.gpu_range();
            let script = path("discover");
            (
                least,
                most,
                format!("--min-np {least} --max-np {most} --host-discovery-script {script}"),
            )
        }
    };
    let mut flags = format!("--gloo --disable-cache -np {least} {hosts}");
    let mut given = BTreeMap::from([
        ("GODWIT_HOSTFILE", path(HOSTFILE)),
        ("GODWIT_DISCOVERY_SCRIPT", path("discover")),
        ("GODWIT_MIN_WORKERS", least.to_string()),
        ("GODWIT_MAX_WORKERS", most.to_string()),
    ]);
    if !hosts::is_alone(assignment) {
        let bin = folder.join("bin");
        given.insert(SSH_VARIABLE, bin.join(ssh::NAME).display().to_string());
        blocking(move || install_ssh(&bin)).await?;
        // Without one, Horovod waits for a second host so that it can look for one in common.
        if let Some(interface) = env.get(INTERFACE_VARIABLE) {
            flags += &format!(" --network-interface {interface}");
        }
        // Only rank 0 has the stand-in for ssh.
        for name in ["OMPI_MCA_plm_rsh_no_tree_spawn", "PRTE_MCA_plm_ssh_no_tree_spawn"] {
            env.entry(name.into()).or_insert_with(|| "1".into());
        }
    }
    given.insert("GODWIT_HOROVOD_FLAGS", flags);
    env.extend(given.into_iter().map(|(name, value)| (name.into(), value)));

    let ours = env.keys().filter(|name| name.starts_with("GODWIT_")).chain(spec.secrets.keys());
    let own_variables = ours.cloned().chain(OF_THE_NODE.map(String::from)).collect();
    let folder_text = member.folder.0.display().to_string();
    let brief = Brief { attempt: assignment.attempt, folder: folder_text, own_variables };
    hosts::put(&folder.join(ssh::BRIEF), &records::encode(&brief)?, 0o644)
}

/// A copy, because the job's user or container may have no way to the agent's own file.
fn install_ssh(bin: &Path) -> io::Result<()> {
    fs::create_dir_all(bin)?;
    fs::copy("/proc/self/exe", bin.join(ssh::NAME))?;
    set_mode(bin, 0o755).and_then(|()| set_mode(&bin.join(ssh::NAME), 0o755))
}

pub(super) fn with_ssh(run: Run, env: &BTreeMap<String, String>) -> Run {
    match run {
        // On its first line, so that the shell's errors keep their line numbers.
        Run::Shell(script) if env.contains_key(SSH_VARIABLE) => {
            Run::Shell(format!("{SSH_FIRST}{script}"))
        }
        Run::Shell(script) => Run::Shell(script),
        Run::Args(args) => Run::Args(args_with_ssh(args, env)),
    }
}

pub(super) fn args_with_ssh(args: Vec<String>, env: &BTreeMap<String, String>) -> Vec<String> {
    if !env.contains_key(SSH_VARIABLE) {
        return args;
    }
    let script = format!(r#"{SSH_FIRST}exec "$@""#);
    ["/bin/sh", "-c", &script, "godwit"].map(String::from).into_iter().chain(args).collect()
}

/// Keeps the hosts current and passes on what ssh asks, if the member has a launcher.
pub(super) async fn tend(member: &Member) {
    if member.folder.launcher().join("bin").exists() {
        let pass_on = async {
            if let Err(error) = pass_on_calls(member).await {
                member.warn(&format!("cannot listen to its launcher: {error}"));
            }
        };
        tokio::join!(hosts::keep_current(member), pass_on);
    }
}

async fn pass_on_calls(member: &Member) -> io::Result<()> {
    let launch: Launch = records::read(&member.folder.launch())?.ok_or(ErrorKind::NotFound)?;
    let path = member.folder.launcher().join(ssh::SOCKET);
    // An earlier agent's.
    let _ = fs::remove_file(&path);
    let listener = socket::listen(&path)?;
    reserve_for(launch.user, &path)?;
    let (node, attempt) = (Arc::clone(&member.node), member.intent.attempt);
    let call = move |exec: Exec| {
        let node = Arc::clone(&node);
        // Whatever attempt the job names, it reaches only its own.
        async move { line::call(&node, &Exec { attempt, ..exec }).await }
    };
    socket::serve(listener, call).await;
    Ok(())
}
