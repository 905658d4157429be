//! The real client, for a thread that can afford to wait.

use std::time::Duration;

use godwit_bus::{Bus, CallError, Client};
use godwit_events::TenantName;
use godwit_events::api::{ApiError, Operation};
use tokio::runtime::{Builder, Runtime};

use crate::kernel::Pid;
use crate::world::{OFFICE, Site};

/// A call is then made afresh, so that its tries do not grow ever further apart.
const PATIENCE: Duration = Duration::from_secs(3);

pub(crate) struct Caller {
    client: Client,
    runtime: Runtime,
}

impl Caller {
    pub(crate) fn user(site: &Site) -> Self {
        let runtime = Builder::new_current_thread().enable_time().build().expect("it needs no I/O");
        let servers = site.network.servers(OFFICE, Pid::own());
        let bus = runtime.block_on(Bus::connect_patiently(&servers, "client"));
        Self { client: Client::new(bus, TenantName::default(), PATIENCE), runtime }
    }

    pub(crate) fn admin(site: &Site) -> Self {
        let Self { client, runtime } = Self::user(site);
        Self { client: client.by_admin("ops".parse().expect("it is a name")), runtime }
    }

    /// Asks until the cluster answers, if need be for the rest of the run.
    pub(crate) fn call<O: Operation>(&self, request: &O) -> Result<O::Response, ApiError> {
        loop {
            match self.runtime.block_on(self.client.call(request)) {
                Ok(answer) => return Ok(answer),
                Err(CallError::Refused(error)) => return Err(error),
                Err(CallError::Unreachable(_)) => {}
            }
        }
    }
}
