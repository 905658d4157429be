//! The bridge's metrics and readiness.

use std::sync::{Arc, OnceLock, Weak};

use godwit_bus::Bus;
use godwit_telemetry::{Answer, Counter, Gauges, Subject, Telemetry};
use tokio::sync::watch;

use crate::cluster::Mirror;
use crate::lease::Standing;
use crate::settings::Settings;

pub(crate) struct Health {
    pub(crate) bindings: Counter,
    pub(crate) rollbacks: Counter,
    telemetry: Telemetry,
    mirror: Arc<Mirror>,
    standing: watch::Receiver<Standing>,
    link: OnceLock<watch::Receiver<bool>>,
}

impl Health {
    pub(crate) fn start(
        settings: &Settings,
        mirror: Arc<Mirror>,
        standing: watch::Receiver<Standing>,
    ) -> anyhow::Result<Arc<Self>> {
        let listening =
            godwit_telemetry::Settings { listen: settings.metrics_listen, ..Default::default() };
        let telemetry = Telemetry::start(&listening, "bridge", &settings.cluster)?;
        let counter = |name, help| telemetry.metrics.counter(name, help);
        let bindings = counter("godwit_kube_bindings_total", "Pods that it has bound to nodes");
        let rollbacks =
            counter("godwit_kube_rollbacks_total", "Gangs that it has had to take back");
        let health = Arc::new(Self {
            bindings,
            rollbacks,
            telemetry,
            mirror,
            standing,
            link: OnceLock::new(),
        });
        health.telemetry.show(Arc::downgrade(&health) as Weak<dyn Subject>);
        Ok(health)
    }

    pub(crate) fn watch_bus(&self, bus: &Bus) {
        self.telemetry.watch_bus("api", self.link.get_or_init(|| bus.link()).clone());
    }
}

impl Subject for Health {
    fn readiness(self: Arc<Self>) -> Answer<Result<(), String>> {
        let verdict = if !self.link.get().is_some_and(|link| *link.borrow()) {
            Err("it is not connected to NATS".into())
        } else if !self.mirror.is_filled() {
            Err("it has not yet read the cluster from the API server".into())
        } else {
            Ok(())
        };
        Box::pin(async { verdict })
    }

    fn measure(self: Arc<Self>, gauges: Gauges) -> Answer<()> {
        let leads = u8::from(self.standing.borrow().is_some());
        gauges.set("godwit_kube_leader", "1 on the replica that holds the lease", leads);
        let objects = self.mirror.view().objects.len() as u32;
        gauges.set("godwit_kube_objects", "Kubeflow objects that have Godwit's label", objects);
        Box::pin(async {})
    }
}
