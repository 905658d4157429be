//! `access.toml`, the record of every login, and the files that are made from it.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::ErrorKind;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow};
use godwit_bus::{Identity, Servers};
use serde::{Deserialize, Serialize};
use toml::Table;

use super::{nats_conf, private};
use crate::failure::usage;

pub(crate) const FILE: &str = "access.toml";
const LOCK_FILE: &str = "access.lock";
const VERSION: u32 = 1;
const PASSWORD_BYTES: usize = 16;
/// Stands for the node's name in [`Site::agent`].
pub(crate) const NAME: &str = "{name}";

/// What every holder's file is made from, beside its own login.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Site {
    /// As PEM.
    pub(crate) ca: Option<String>,
    pub(crate) servers: Vec<Server>,
    /// The settings that each new agent's file starts with.
    pub(crate) agent: Table,
    /// By login, for the holders whose region is known.
    #[serde(default)]
    pub(crate) regions: BTreeMap<String, String>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Server {
    pub(crate) url: String,
    pub(crate) region: Option<String>,
    /// The file that it is started with, within the folder.
    pub(crate) config: String,
}

#[derive(Serialize, Deserialize)]
struct Stored {
    version: u32,
    #[serde(flatten)]
    site: Site,
    passwords: BTreeMap<String, String>,
}

/// Changes stay in memory until [`Registry::save`].
pub(crate) struct Registry {
    root: PathBuf,
    pub(crate) site: Site,
    passwords: BTreeMap<Identity, String>,
    /// An autoscaler may add many nodes at once.
    _lock: File,
}

impl Registry {
    /// Waits for any other command that has it open. With no record, it holds only the
    /// coordinators' login.
    pub(crate) fn open(root: &Path) -> Result<Self> {
        let path = root.join(LOCK_FILE);
        let lock = File::options().append(true).create(true).mode(0o600).open(&path);
        let lock = lock.and_then(|lock| lock.lock().map(|()| lock));
        let lock = lock.with_context(|| format!("cannot lock {}", path.display()))?;

        let path = root.join(FILE);
        let (site, passwords) = match fs::read_to_string(&path) {
            Ok(text) => parse(&text).map_err(|why| usage(format!("{}: {why}", path.display())))?,
            Err(error) if error.kind() == ErrorKind::NotFound => {
                (Site::default(), [(Identity::Coordinator, new_password()?)].into())
            }
            Err(error) => return Err(anyhow!("cannot read {}: {error}", path.display())),
        };
        Ok(Self { root: root.into(), site, passwords, _lock: lock })
    }

    pub(crate) fn root(&self) -> &Path {
        &self.root
    }

    pub(crate) fn identities(&self) -> impl Iterator<Item = &Identity> {
        self.passwords.keys()
    }

    pub(crate) fn has(&self, identity: &Identity) -> bool {
        self.passwords.contains_key(identity)
    }

    /// One that it already has keeps its password.
    pub(crate) fn add(&mut self, identity: Identity) -> Result<()> {
        self.passwords.entry(identity).or_insert(new_password()?);
        Ok(())
    }

    pub(crate) fn revoke(&mut self, identity: &Identity) {
        self.passwords.remove(identity);
        self.site.regions.remove(&identity.to_string());
    }

    /// The server's file goes first, so that a revocation which is cut short can be repeated.
    pub(crate) fn save(&self) -> Result<()> {
        private::write(
            &self.root.join(nats_conf::USERS),
            &nats_conf::users(self.passwords.iter()),
        )?;
        let passwords = self.passwords.iter().map(|(who, it)| (who.to_string(), it.clone()));
        let stored =
            Stored { version: VERSION, site: self.site.clone(), passwords: passwords.collect() };
        private::write(&self.root.join(FILE), &toml::to_string(&stored)?)
    }

    /// The `nats` and `ca` settings, which clients and daemons have in common.
    pub(crate) fn connection(&self, identity: &Identity) -> Table {
        let mut servers: Vec<_> = self.site.servers.iter().collect();
        // A client prefers the region that comes first.
        let home = self.site.regions.get(&identity.to_string());
        servers.sort_by_key(|server| server.region.as_ref() != home);
        let url = |server: &Server| match &server.region {
            Some(region) => format!("{region}={}", server.url),
            None => server.url.clone(),
        };
        let urls: Vec<_> = servers.into_iter().map(url).collect();
        let nats = self.with_login(&urls.join(","), identity);
        let mut settings = toml::toml! { nats = nats };
        settings.extend(self.site.ca.clone().map(|ca| ("ca".into(), ca.into())));
        settings
    }

    /// The way to one server alone.
    pub(crate) fn way_to(&self, server: &Server, identity: &Identity) -> Result<Servers> {
        let fault = |key, why| usage(format!("{}: {key}: {why}", self.root.join(FILE).display()));
        let servers = self.with_login(&server.url, identity).parse::<Servers>();
        let ca = self.site.ca.as_deref().map(str::parse).transpose();
        Ok(servers.map_err(|why| fault("url", why))?.trusting(ca.map_err(|why| fault("ca", why))?))
    }

    fn with_login(&self, urls: &str, identity: &Identity) -> String {
        urls.replacen("://", &format!("://{identity}:{}@", self.passwords[identity]), 1)
    }

    /// Where a holder's own file is. Coordinators share a login, but each has a file by its name.
    pub(crate) fn file_of(&self, identity: &Identity) -> Option<PathBuf> {
        Some(self.root.join(match identity {
            Identity::Coordinator => return None,
            Identity::Admin(name) => format!("admins/{name}.toml"),
            Identity::Tenant(name) => format!("tenants/{name}.toml"),
            Identity::Node(name) => format!("agents/{name}.toml"),
            Identity::Bridge(name) => format!("bridges/{name}.toml"),
        }))
    }

    /// Writes the one file that a holder needs.
    pub(crate) fn issue(&self, identity: &Identity) -> Result<()> {
        let Some(path) = self.file_of(identity) else { return Ok(()) };
        let mut settings = Table::new();
        if let Identity::Node(name) = identity {
            for (key, value) in &self.site.agent {
                let named = value.as_str().map(|text| text.replace(NAME, name.as_str()).into());
                settings.insert(key.clone(), named.unwrap_or_else(|| value.clone()));
            }
            settings.insert("name".into(), name.as_str().into());
            let region = self.site.regions.get(&identity.to_string());
            settings.extend(region.map(|region| ("region".into(), region.as_str().into())));
        }
        settings.extend(self.connection(identity));
        private::write(&path, &settings.to_string())
    }
}

fn parse(text: &str) -> Result<(Site, BTreeMap<Identity, String>), String> {
    let text = text.trim_start_matches('\u{feff}');
    // The parser's own rendering quotes the line, which may hold a password.
    let stored: Stored = toml::from_str(text).map_err(|error| {
        let before = text.get(..error.span().map_or(0, |span| span.start)).unwrap_or_default();
        format!("line {}: {}", before.matches('\n').count() + 1, error.message().trim())
    })?;
    if stored.version != VERSION {
        return Err("a newer release wrote it".into());
    }
    let mut passwords = BTreeMap::new();
    for (login, password) in stored.passwords {
        if password.is_empty() || !password.bytes().all(|byte| byte.is_ascii_alphanumeric()) {
            return Err(format!("passwords: {login}: use only letters and digits"));
        }
        passwords.insert(login.parse().map_err(|why| format!("passwords: {why}"))?, password);
    }
    // A NATS server with no users at all would let everyone in.
    if !passwords.contains_key(&Identity::Coordinator) {
        return Err("passwords: coordinator is missing; copy it from a coordinator's file".into());
    }
    Ok((stored.site, passwords))
}

pub(crate) fn new_password() -> Result<String> {
    let mut bytes = [0; PASSWORD_BYTES];
    getrandom::fill(&mut bytes).map_err(|error| anyhow!("cannot make a password: {error}"))?;
    Ok(bytes.iter().map(|byte| format!("{byte:02x}")).collect())
}
