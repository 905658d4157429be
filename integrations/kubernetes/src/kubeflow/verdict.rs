//! Whether to believe an operator that says that a job has ended.
//!
//! It cannot tell a pod that failed or finished from one that was evicted or told to go.

use godwit_events::{Exit, ExitStatus, FirstError};
use godwit_kubeflow::Kind;

use super::course::{Course, Step};
use super::order::Order;
use super::record::Stage;
use super::seating::Seating;
use crate::cluster::{Phase, Pod};

impl<'a> Course<'a> {
    /// A pod that is told to go may exit 0, and to an elastic PyTorchJob any such exit is success. So
    /// where pods have been told that, it takes one that ended of its own accord.
    pub(super) fn has_succeeded(&self) -> bool {
        let is_done = |pod: &&Pod| {
            pod.phase == Phase::Succeeded
                && !pod.is_leaving()
                && pod.disruption.is_none()
                && !pod.role.ends_with("initializer")
        };
        let may_be_echo = self.record.is_suspended()
            || (self.object.kind == Kind::PyTorch && self.record.is_shaken());
        self.object.has_succeeded() && (!may_be_echo || self.pods.iter().any(is_done))
    }

    /// Whether its operator has ended it over workers that were told to go, while the others run on.
    pub(super) fn has_echo(&self, order: &Order<'a>) -> bool {
        self.object.has_verdict()
            && self.record.is_shaken()
            && !self.record.is_suspended()
            && self.pods.iter().all(|pod| pod.is_leaving() || !pod.has_ended())
            && self.carry(&Seating::of(order, &self.pods).seated)
    }

    /// Takes the operator's word that the job has ended, unless something outside it could be the cause.
    pub(super) async fn take_verdict(&mut self, order: &Order<'a>) -> Step {
        let doomed = self.pods.iter().find(|pod| self.is_doomed(pod));
        if let Some(why) =
            self.disruption().or(doomed.map(|pod| format!("pod {} lost its node", pod.name)))
        {
            return self.roll_back(order, why).await;
        }
        let has_run = self.record.stage == Stage::Running
            || self.pods.iter().any(|pod| pod.node.is_some() && !pod.is_leaving());
        if !has_run && self.record.attempt > 1 {
            return self
                .roll_back(order, "its operator ended it over the last attempt's pods".into())
                .await;
        }
        let Some(message) = self.object.failure().filter(|_| !self.record.is_shaken()) else {
            return self
                .roll_back(order, "its operator ended it as it was being resized".into())
                .await;
        };
        self.clear_up().await?;
        let end = self.pods.iter().flat_map(|pod| &pod.ended).find(|end| end.code != 0);
        let (code, tail) = end.map_or((1, String::new()), |end| (end.code, end.last_words.clone()));
        let error = Some(FirstError { message: message.into(), worker: None, is_echo: false });
        Ok(order.report(true, Some(Exit { tail, error, ..Exit::from(ExitStatus::Code(code)) })))
    }

    fn disruption(&self) -> Option<String> {
        let mut pods = self.pods.iter();
        pods.find_map(|pod| {
            Some(format!("Kubernetes ended pod {}: {}", pod.name, pod.disruption.as_ref()?))
        })
    }
}
