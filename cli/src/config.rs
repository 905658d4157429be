//! Finding the cluster: flags first, then variables, then files.

use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::{env, fmt};

use anyhow::{Context, Result};
use godwit_bus::{Identity, Servers};
use godwit_events::units::Span;
use godwit_events::{AdminName, TenantName};
use serde::Deserialize;

use crate::failure::{Unreachable, usage};
use crate::job_file::read_at_most;
use crate::show;

const FILE_NAME: &str = "client.toml";
const MAX_FILE_BYTES: usize = 64 * 1024;
/// The name in events of a caller whose NATS server has none of Godwit's logins, and so no walls.
const ANYONE: &str = "anonymous";
pub(crate) const SECRET_IN_FLAG: &str = "--nats holds a password, which other users of this \
    machine can see; use a --config file or GODWIT_NATS";
pub(crate) const NOT_CONFIGURED: &str = "no cluster is configured";
/// Several elections long.
const DEFAULT_PATIENCE: Span = Span::from_secs(10);

/// The contents of `client.toml`.
#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
struct ClientFile {
    /// URLs, separated by commas. The first holds the login.
    nats: String,
    /// As PEM, or the path of a file that holds that.
    ca: Option<String>,
    tenant: Option<TenantName>,
}

// The variables are read here and not by clap, so that an empty one counts as unset, an error can
// say where a value came from, and no help text or error repeats a password.
#[derive(Debug, clap::Args)]
#[command(next_help_heading = "Cluster")]
pub(crate) struct ClusterFlags {
    /// NATS servers, separated by commas [env: GODWIT_NATS]
    #[arg(long, value_name = "URLS")]
    nats: Option<String>,
    /// A client.toml, with the servers and your login [env: GODWIT_CONFIG]
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// The tenant that an admin acts as [env: GODWIT_TENANT] [default: default]
    #[arg(long, value_name = "NAME")]
    tenant: Option<TenantName>,
    /// How long to keep asking while there is no leader [env: GODWIT_PATIENCE] [default: 10s]
    #[arg(long, value_name = "TIME")]
    patience: Option<Span>,
}

/// A cluster to talk to, and how.
#[derive(Clone)]
pub(crate) struct Target {
    pub(crate) servers: Servers,
    /// The flag, variable or file that named the servers.
    pub(crate) source: String,
    pub(crate) tenant: TenantName,
    pub(crate) admin: Option<AdminName>,
    pub(crate) patience: Span,
}

impl ClusterFlags {
    pub(crate) fn resolve(&self) -> Result<Target> {
        let (source, file) = match (&self.nats, &self.config, variable("GODWIT_NATS")) {
            (Some(nats), ..) => ("--nats".into(), self.with_servers(nats.clone())?),
            (None, None, Some(nats)) => ("GODWIT_NATS".into(), self.with_servers(nats)?),
            _ => self.named_file()?.map_or_else(first_file, Ok)?,
        };
        let fault = |why: String| usage(format!("{source}: {why}"));
        let servers: Servers = file.nats.parse().map_err(fault)?;
        if self.nats.is_some() && servers.has_secret() {
            show::warning(SECRET_IN_FLAG);
        }
        let ca = match flag_or_variable(None, "GODWIT_CA")? {
            None => file.ca.map(|ca| ca.parse().map_err(|why| fault(format!("ca: {why}")))),
            given => given.map(Ok),
        };
        let tenant = flag_or_variable(self.tenant.clone(), "GODWIT_TENANT")?.or(file.tenant);
        let (tenant, admin) = standing(servers.identity(), tenant).map_err(fault)?;
        let patience = flag_or_variable(self.patience, "GODWIT_PATIENCE")?;
        Ok(Target {
            servers: servers.trusting(ca.transpose()?),
            source,
            tenant,
            admin,
            patience: patience.unwrap_or(DEFAULT_PATIENCE),
        })
    }

    /// Whether any flag says which cluster to use, or as whom.
    pub(crate) fn names_cluster(&self) -> bool {
        self.nats.is_some() || self.config.is_some() || self.tenant.is_some()
    }

    /// Whether a flag or a variable chose the tenant.
    pub(crate) fn names_tenant(&self) -> bool {
        self.tenant.is_some() || variable("GODWIT_TENANT").is_some()
    }

    pub(crate) fn names_absent_file(&self) -> bool {
        let has_servers = self.nats.is_some() || variable("GODWIT_NATS").is_some();
        !has_servers && self.named_path().is_some_and(|(path, _)| !path.exists())
    }

    /// A file that the user named still gives the rest. Its password is for its own servers alone.
    fn with_servers(&self, nats: String) -> Result<ClientFile> {
        let file = self.named_path().map(|(path, _)| ClientFile::read(&path)).transpose()?;
        Ok(ClientFile { nats, ..file.flatten().unwrap_or_default() })
    }

    fn named_path(&self) -> Option<(PathBuf, &'static str)> {
        let flag = self.config.clone().map(|path| (path, "--config"));
        flag.or_else(|| Some((path_variable("GODWIT_CONFIG")?, "GODWIT_CONFIG")))
    }

    fn named_file(&self) -> Result<Option<(String, ClientFile)>> {
        let Some((path, setting)) = self.named_path() else { return Ok(None) };
        let file = ClientFile::read(&path)?.ok_or_else(|| {
            Unreachable(format!(
                "{setting} names {}, which does not exist\n\
                 `godwit dev` writes that file once its cluster is ready.",
                path.display()
            ))
        })?;
        Ok(Some((format!("{} ({setting})", path.display()), file)))
    }
}

/// The servers and login that a daemon's file names.
pub(crate) fn servers_in(path: &Path) -> Result<Servers> {
    let fault = |why: String| usage(format!("{}: {why}", path.display()));
    let file = ClientFile::read(path)?.ok_or_else(|| fault("there is no such file".into()))?;
    let ca = file.ca.map(|ca| ca.parse().map_err(|why| fault(format!("ca: {why}"))));
    Ok(file.nats.parse::<Servers>().map_err(fault)?.trusting(ca.transpose()?))
}

/// The tenant to ask as, and the admin who asks.
fn standing(
    login: Option<Identity>,
    wanted: Option<TenantName>,
) -> Result<(TenantName, Option<AdminName>), String> {
    match (login, wanted) {
        (Some(Identity::Tenant(own)), Some(other)) if own != other => Err(format!(
            "this login is tenant {own}'s, and only an admin's may act as {other}; leave out \
             --tenant and GODWIT_TENANT, or use another file"
        )),
        (Some(Identity::Tenant(own)), _) => Ok((own, None)),
        (Some(Identity::Admin(admin)), wanted) => Ok((wanted.unwrap_or_default(), Some(admin))),
        (Some(daemon), _) => {
            Err(format!("the login {daemon} is a daemon's; use a tenant's or an admin's"))
        }
        (None, wanted) => Ok((wanted.unwrap_or_default(), ANYONE.parse().ok())),
    }
}

impl ClientFile {
    /// `None` if there is no such file.
    fn read(path: &Path) -> Result<Option<Self>> {
        let refuse = |why: &dyn fmt::Display| usage(format!("{}: {why}", path.display()));
        let bytes = match std::fs::File::open(path).and_then(|f| read_at_most(f, MAX_FILE_BYTES)) {
            Err(error) if is_absent(&error) => return Ok(None),
            Err(error) => return Err(refuse(&error)),
            Ok(bytes) => bytes,
        };
        if bytes.len() > MAX_FILE_BYTES {
            return Err(refuse(&format!("is over {MAX_FILE_BYTES} bytes; is it a {FILE_NAME}?")));
        }
        let text = String::from_utf8(bytes).map_err(|_| refuse(&"is not UTF-8 text"))?;
        // The parser's own rendering quotes the line, which may hold a password.
        toml::from_str(&text).map(Some).map_err(|error| {
            let before = &text.as_bytes()[..error.span().map_or(0, |span| span.start)];
            let line = before.split(|byte| *byte == b'\n').count();
            let example = "nats = \"nats://host:4222\"";
            refuse(&format!("line {line}: {}; the file needs only {example}", error.message()))
        })
    }
}

fn is_absent(error: &io::Error) -> bool {
    matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory)
}

fn first_file() -> Result<(String, ClientFile)> {
    let own = base_dir("XDG_CONFIG_HOME", ".config").map(|dir| dir.join("godwit"));
    let mut tried = String::from("--nats, GODWIT_NATS, --config and GODWIT_CONFIG are not set");
    for path in own.into_iter().chain(default_dev_dir().ok()).map(|dir| dir.join(FILE_NAME)) {
        if let Some(file) = ClientFile::read(&path)? {
            return Ok((path.display().to_string(), file));
        }
        tried += &format!("\n  {} does not exist", path.display());
    }
    let advice = "Start one on this machine with `godwit dev`, or name one with --nats.";
    Err(Unreachable(format!("{NOT_CONFIGURED}\n  {tried}\n{advice}")).into())
}

/// Where `godwit dev` keeps a cluster unless told otherwise, and so where clients look last.
pub(crate) fn default_dev_dir() -> Result<PathBuf> {
    let state = base_dir("XDG_STATE_HOME", ".local/state");
    Ok(state.context("neither XDG_STATE_HOME nor HOME is set; give --dir")?.join("godwit/dev"))
}

fn base_dir(name: &str, under_home: &str) -> Option<PathBuf> {
    let chosen = path_variable(name).filter(|dir| dir.is_absolute());
    chosen.or_else(|| Some(env::home_dir()?.join(under_home)))
}

fn path_variable(name: &str) -> Option<PathBuf> {
    env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from)
}

fn variable(name: &str) -> Option<String> {
    path_variable(name).map(|value| value.to_string_lossy().into_owned())
}

fn flag_or_variable<T>(flag: Option<T>, name: &str) -> Result<Option<T>>
where
    T: std::str::FromStr<Err: fmt::Display>,
{
    let parse = |text: String| text.parse().map_err(|why| usage(format!("{name}: {why}")));
    flag.map(Ok).or_else(|| variable(name).map(parse)).transpose()
}
