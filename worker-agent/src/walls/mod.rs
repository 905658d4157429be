//! What keeps a job from other tenants' things and from the agent's own.
//!
//! A job runs as a user of its tenant's. Its attempt's folder is closed to everyone until the
//! launch, so the agent fills it in peace. From then on it goes in only through a
//! [`godwit_artifacts::Fence`]. `docs/node-security.md` has the admin's view.

mod account;
mod secrets;
mod uids;

use std::fs::{self, File, Permissions};
use std::io;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

use anyhow::{Context, bail, ensure};
use godwit_artifacts::User;
use godwit_events::ExitStatus;
use godwit_events::agent::Assignment;

pub(crate) use self::account::Account;
pub(crate) use self::secrets::Secrets;
use self::uids::Uids;
use crate::Config;
use crate::data_dir::DataDir;
use crate::folder::{PASSABLE, make_private};
use crate::text::clip;

const OR_NO_WALLS: &str = "or set jobs_as_agent if all tenants are trusted";

pub(crate) struct Walls {
    /// `None` where jobs run as the agent.
    uids: Option<Mutex<Uids>>,
    secrets: PathBuf,
    /// What no job may read.
    private: Vec<PathBuf>,
}

/// What a member may start with.
pub(crate) struct Pass {
    /// `None` for the agent's own.
    pub(crate) account: Option<Account>,
    pub(crate) secrets: Secrets,
}

impl Pass {
    pub(crate) fn user(&self) -> Option<User> {
        self.account.as_ref().map(|account| account.user)
    }
}

impl Walls {
    pub(crate) fn new(config: &Config, data: &DataDir) -> anyhow::Result<Self> {
        let own_secrets = data.path().join("secrets");
        make_private(&own_secrets).with_context(|| format!("cannot make {own_secrets:?}"))?;
        let secrets = std::path::absolute(config.secrets_dir.as_ref().unwrap_or(&own_secrets))?;
        let private = config.private_files.iter().chain([&secrets]).cloned().collect();
        let mut walls = Self { uids: None, secrets, private };
        let no_walls = "jobs run as the agent's own user, and can read each other's files and the \
                        agent's credentials";
        if config.jobs_as_agent {
            tracing::info!("jobs_as_agent is set, so {no_walls}");
        } else if !rustix::process::geteuid().is_root() {
            tracing::warn!("the agent is not root, so {no_walls}");
        } else {
            let uid = *config.job_uids.start();
            let stranger = User { uid, gid: uid };
            open_the_way(data, stranger)?;
            walls.check_closed(stranger, &[]).map_err(anyhow::Error::msg)?;
            let uids = Uids::open(data.path().join("uids.json"), config.job_uids.clone());
            walls.uids = Some(Mutex::new(uids.context("cannot read uids.json")?));
        }
        Ok(walls)
    }

    /// `stores` are the folders of the cluster's objects, if they are in any. This blocks.
    pub(crate) fn admit(
        &self,
        member: &Assignment,
        stores: &[PathBuf],
    ) -> Result<Pass, ExitStatus> {
        let refuse = |why: String| ExitStatus::CannotStart(clip(why));
        let account = self.account(member).map_err(refuse)?;
        if let Some(account) = &account {
            self.check_closed(account.user, stores).map_err(refuse)?;
        }
        let folder = self.secrets.join(member.tenant.as_str());
        let secrets = Secrets::read(&folder, &member.spec.secrets).map_err(refuse)?;
        Ok(Pass { account, secrets })
    }

    fn account(&self, member: &Assignment) -> Result<Option<Account>, String> {
        let Some(uids) = &self.uids else { return Ok(None) };
        let uids = || uids.lock().unwrap_or_else(PoisonError::into_inner);
        let tenant = &member.tenant;
        let Some(name) = &member.user else {
            let uid = uids().of(tenant).map_err(|e| format!("no uid for tenant {tenant}: {e}"))?;
            return Ok(Some(Account::unlisted(User { uid, gid: uid }, tenant)));
        };
        let refuse = |why: &str| format!("tenant {tenant}'s user {name:?} {why}");
        let account = Account::find(name, tenant).map_err(|why| refuse(&why))?;
        let User { uid, gid } = account.user;
        if uid == 0 || gid == 0 {
            return Err(refuse("is root or has root's group; an admin must name another"));
        }
        if uids().reserves(uid) {
            return Err(refuse("is among the agent's job_uids; an admin must name another"));
        }
        Ok(Some(account))
    }

    /// The kernel is asked, as that user, so that groups and ACLs count.
    fn check_closed(&self, user: User, stores: &[PathBuf]) -> Result<(), String> {
        let mut private = self.private.iter().chain(stores);
        let open = user.act(|| Ok(private.find(|path| is_open(path))));
        match open.map_err(|error| format!("cannot become uid {}: {error}", user.uid))? {
            None => Ok(()),
            Some(path) => Err(format!(
                "a job of uid {} could read {path:?}; an admin must close it, as with chmod go-rwx",
                user.uid
            )),
        }
    }
}

/// A folder is open to whoever can pass through it, since the names in it can be guessed.
fn is_open(path: &Path) -> bool {
    match fs::metadata(path) {
        Ok(found) if found.is_dir() => fs::metadata(path.join(".")).is_ok(),
        _ => File::options().read(true).custom_flags(libc::O_NONBLOCK).open(path).is_ok(),
    }
}

/// Lets jobs pass through the data folder to their own, and see nothing on the way.
fn open_the_way(data: &DataDir, stranger: User) -> anyhow::Result<()> {
    let path = data.path();
    let found = fs::metadata(path)?;
    ensure!(
        found.uid() == 0 && found.mode() & libc::S_ISVTX == 0,
        "data_dir: {path:?} is not root's alone; give the agent a folder of its own, {OR_NO_WALLS}"
    );
    for folder in [path, &data.attempts()] {
        fs::set_permissions(folder, Permissions::from_mode(PASSABLE))?;
    }
    let look = || io::Result::Ok((is_open(path), fs::read_dir(path).is_ok()));
    match stranger.act(look) {
        Ok((true, false)) => Ok(()),
        Ok((false, _)) => bail!(
            "data_dir: jobs could not reach their folders in {path:?}; use a folder that every \
             user can pass through to, such as /var/lib/godwit-agent, {OR_NO_WALLS}"
        ),
        Ok((true, true)) => bail!(
            "data_dir: its permissions do not keep jobs out of {path:?}; use a local disk, \
             {OR_NO_WALLS}"
        ),
        Err(error) => bail!(
            "job_uids: cannot become uid {}: {error}; choose uids that this container maps, and \
             give it SETUID and SETGID, {OR_NO_WALLS}",
            stranger.uid
        ),
    }
}
