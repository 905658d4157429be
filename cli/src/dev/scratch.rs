//! A cluster with no nodes, for a benchmark to load and to break.

use std::cell::RefCell;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result};
use godwit_bus::{Identity, Servers};
use godwit_events::TenantName;
use godwit_events::units::Span;
use rustix::process::{Pid, Signal, kill_process};

use super::children::{Children, Role};
use super::folder::Folder;
use super::plan::{Plan, Shape};
use super::{logins, nats, prometheus, start_daemon};
use crate::access::registry::Registry;
use crate::config::Target;

const COORDINATORS: u32 = 3;
/// Long enough for the largest state to be read after a restart.
const PATIENCE: Span = Span::from_secs(120);

pub(crate) struct Scratch {
    folder: Folder,
    registry: Registry,
    children: RefCell<Children>,
}

fn bridge() -> Identity {
    Identity::Bridge("bench".parse().expect("a valid name"))
}

impl Scratch {
    /// Starts one in `dir`, and stops it when `work` is over.
    pub(crate) async fn with<T>(
        dir: &Path,
        work: impl AsyncFnOnce(&Scratch) -> Result<T>,
    ) -> Result<T> {
        let (program, folder) = (nats::find()?, Folder::claim(dir)?);
        let plan = Plan::settle(Shape::without_nodes(COORDINATORS), &folder)?;
        let mut registry = logins::prepare(&folder, &plan)?;
        registry.add(bridge())?;
        registry.save()?;
        drop(registry);

        let mut children = Children::new(&folder)?;
        super::start(&program, &folder, &plan, &mut children).await?;
        let (registry, children) = (Registry::open(dir)?, RefCell::new(children));
        let scratch = Self { folder, registry, children };
        let done = work(&scratch).await;
        scratch.children.into_inner().kill_outright(|_| true).await;
        done
    }

    pub(crate) fn admin(&self) -> Result<Target> {
        Ok(Target {
            servers: self.way_in(&Identity::Admin(logins::admin()))?,
            source: self.folder.root().into(),
            tenant: TenantName::default(),
            admin: Some(logins::admin()),
            patience: PATIENCE,
        })
    }

    pub(crate) fn bridge(&self) -> Result<Servers> {
        self.way_in(&bridge())
    }

    fn way_in(&self, identity: &Identity) -> Result<Servers> {
        self.registry.way_to(&self.registry.site.servers[0], identity)
    }

    /// Each with its process id.
    pub(crate) fn coordinators(&self) -> Vec<(String, u32)> {
        self.children.borrow().pids_of(Role::Coordinator)
    }

    pub(crate) fn data_of(&self, coordinator: &str) -> PathBuf {
        self.folder.coordinator_data(coordinator).into()
    }

    pub(crate) fn store(&self) -> PathBuf {
        self.folder.store().into()
    }

    pub(crate) fn metrics_address(&self, daemon: &str) -> Result<String> {
        prometheus::address_of(daemon, &self.folder)?
            .with_context(|| format!("{daemon} has no metrics"))
    }

    pub(crate) fn node_timeout(&self) -> Duration {
        crate::daemon::coordinator_defaults().node_timeout.as_duration()
    }

    /// It does not wait, since a large process takes a while to go.
    pub(crate) fn kill(&self, coordinator: &str) {
        let named = self.coordinators().into_iter().filter(|(name, _)| name == coordinator);
        for pid in named.filter_map(|(_, pid)| Pid::from_raw(pid.cast_signed())) {
            let _ = kill_process(pid, Signal::KILL);
        }
    }

    /// Returns once they are gone.
    #[allow(clippy::await_holding_refcell_ref, reason = "no step runs beside a kill")]
    pub(crate) async fn kill_coordinators(&self) {
        self.children.borrow_mut().kill_outright(|role| role == Role::Coordinator).await;
    }

    /// Of its coordinators, whether they run or not.
    pub(crate) fn all_names(&self) -> impl Iterator<Item = String> {
        (1..=COORDINATORS).map(super::plan::coordinator_name)
    }

    pub(crate) fn start_coordinators(&self, names: &[String]) -> Result<()> {
        let children = &mut self.children.borrow_mut();
        let start =
            |name: &String| start_daemon(children, &self.folder, Role::Coordinator, name, None);
        names.iter().try_for_each(start)
    }
}
