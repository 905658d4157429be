//! One step of one object towards what the leader wants of its job.
//!
//! Each step looks at things as they are and makes at most one change to the object, so a step may be
//! repeated, or taken by another replica.

use std::time::Duration;

use godwit_events::{Exit, ExitStatus, Interruption, StopReason};
use godwit_kubeflow::{Gang, Kind};
use tokio::time::Instant;

use super::events::{Events, Reason};
use super::order::Order;
use super::record::{Record, Stage};
use super::seating::Seating;
use crate::bridge::Bridge;
use crate::cluster::{Object, Pod, Trouble, View};
use crate::nodes::{Duties, Reports, is_going};

/// An operator that sees a pod go before it has seen the suspension counts that as a failure. So it
/// gets this long to delete the pods, and then the bridge does. Only old MPIJobs know no `suspend`.
const OPERATOR_PATIENCE: Duration = Duration::from_secs(60);
/// Beyond the pods' grace, how long a verdict may still be the echo of a resize.
const ECHO: Duration = Duration::from_secs(10);

/// Or this long, if the deadline is as near. A TrainJob is never hurried, as its failure is final.
const LAST_CALL: Duration = Duration::from_secs(3);
const TERM: i32 = 15;

pub(super) struct Course<'a> {
    pub(super) bridge: &'a Bridge,
    pub(super) view: &'a View,
    pub(super) duties: &'a Duties,
    pub(super) events: &'a mut Events,
    pub(super) object: &'a Object,
    pub(super) record: &'a Record,
    /// In order of precedence.
    pub(super) pods: Vec<&'a Pod>,
}

pub(super) type Step<T = Reports> = Result<T, Trouble>;

impl<'a> Course<'a> {
    /// For a job that has no place. `is_moving` is whether the leader has chosen its next.
    pub(super) async fn rest(&mut self, is_moving: bool) -> Step<()> {
        match self.record.stage {
            Stage::Ended if self.object.has_verdict() => self.clear_up().await,
            Stage::Resizing if is_moving => self.evacuate(None).await,
            Stage::Ended => self.halt(Stage::Ended, None).await.map(drop),
            _ if self.has_succeeded() => self.clear_up().await,
            // Silence is not death. The leader says when the job is to run elsewhere.
            Stage::Running | Stage::Starting if self.is_all_silent() => Ok(()),
            // Its job is about to be seen to have finished, or else will run again.
            Stage::Running | Stage::Starting if self.object.has_verdict() => self.clear_up().await,
            _ => self.halt(Stage::Waiting, None).await.map(drop),
        }
    }

    pub(super) async fn follow(&mut self, order: &Order<'a>, gang: &Gang) -> Step {
        let is_begun = self.record.attempt == order.first().attempt.number;
        if self.has_succeeded() {
            self.clear_up().await?;
            return Ok(order
                .report(true, Some(Exit { finished: true, ..Exit::from(ExitStatus::Code(0)) })));
        }
        if order.stop.is_none() && self.has_echo(order) {
            // While a worker is still ending, the operator would only say it again.
            if !self.pods.iter().any(|pod| pod.is_leaving()) {
                self.bridge.server.clear_verdict(self.object).await?;
            }
            return Ok(Reports::new());
        }
        match (&self.record.stage, order.stop) {
            (Stage::Resizing, Some((_, deadline))) if is_begun => {
                self.evacuate(Some(deadline)).await?;
                Ok(order.report(false, Some(stopped(ExitStatus::CarriedOn))))
            }
            (Stage::Stopping(fault), _) if is_begun => self.stop(order, fault.clone()).await,
            (Stage::Starting | Stage::Running, Some((reason, _))) if is_begun => {
                if self.outlasts(reason, order, gang) {
                    let shaken = self
                        .record
                        .at(Stage::Resizing)
                        .shaken_for(order.workload.grace.as_duration() + ECHO);
                    return self.write(&shaken).await.map(|()| Reports::new());
                }
                self.events.say(self.object, Reason::Stopping, reason.to_string()).await;
                self.stop(order, None).await
            }
            (_, Some(_)) => Ok(order.report(false, Some(stopped(ExitStatus::NotRun)))),
            (Stage::Starting | Stage::Running, None) if is_begun => self.tend(order, gang).await,
            (_, None) => self.begin(order, gang).await,
        }
    }

    pub(super) async fn write(&self, record: &Record) -> Step<()> {
        self.bridge.server.amend(self.object, record.fields(self.object)).await
    }

    /// Lets the operator make the attempt's pods, keeping those of the last that can run on.
    async fn begin(&mut self, order: &Order<'a>, gang: &Gang) -> Step {
        let workers = order.total_seats().saturating_sub(gang.fixed_seats);
        let kept: Vec<&Pod> =
            self.pods.iter().copied().filter(|pod| !is_beyond(pod, workers)).collect();
        let seating = Seating::of(order, &kept);
        let runs_on = self.record.stage == Stage::Resizing
            && !self.object.has_verdict()
            && self.carry(&seating.seated);
        let mut record = self.record.at(Stage::Starting);
        if runs_on {
            record = record.shaken_for(order.workload.grace.as_duration() + ECHO);
        } else if self.has_last_pods() || self.object.has_verdict() {
            if self.record.stage == Stage::Resizing {
                let why = "Too few of its pods could run on, so it starts afresh.";
                self.events.say(self.object, Reason::Stopping, why.into()).await;
            }
            let is_clear = self.halt(Stage::Waiting, None).await?;
            return match self.object.kind {
                _ if !is_clear || !self.object.has_verdict() => Ok(Reports::new()),
                Kind::Train => {
                    let why = "its TrainJob has ended, and such an object cannot run again; make a new one";
                    Ok(order.report(false, Some(Exit::from(ExitStatus::CannotStart(why.into())))))
                }
                _ => self.bridge.server.clear_verdict(self.object).await.map(|()| Reports::new()),
            };
        } else {
            record = record.shaken_for(Duration::ZERO);
        }
        record.attempt = order.first().attempt.number;
        let mut fields: Vec<(Vec<&str>, _)> = record.fields(self.object);
        fields.extend(
            gang.workers_path
                .iter()
                .map(|path| (path.iter().map(String::as_str).collect(), workers.into())),
        );
        self.bridge.server.amend(self.object, fields).await?;
        if runs_on {
            let message =
                format!("It now has {workers} workers. {} pods run on.", seating.seated.len());
            self.events.say(self.object, Reason::Resized, message).await;
        }
        Ok(Reports::new())
    }

    /// A resumed operator would hold an ended pod of the last attempt against this one. So even one that
    /// a finalizer keeps is waited for, for a while.
    fn has_last_pods(&self) -> bool {
        let is_patient = self.record.stage != Stage::Waiting || self.record.age() < ECHO;
        self.pods.iter().any(|pod| is_left_over(pod) || (is_patient && pod.node.is_some()))
    }

    /// Whether an elastic job's workers can run on through this stop.
    fn outlasts(&self, reason: &StopReason, order: &Order<'a>, gang: &Gang) -> bool {
        use Interruption::{Drain, NodeLost, Notice, Resized};
        let sizes = order.first().spec.gpu_range();
        let mut staying = Seating::of(order, &self.pods).seated;
        staying.retain(|pod| !self.must_leave(pod));
        matches!(
            reason,
            StopReason::Interrupted(
                Resized { .. } | Notice { .. } | Drain { .. } | NodeLost { .. }
            )
        ) && gang.workers_path.is_some()
            && sizes.min < sizes.max
            && !self.object.has_verdict()
            && self.carry(&staying)
    }

    /// Whether these workers could carry the job on. The pod that leads it holds the rendezvous.
    pub(super) fn carry(&self, workers: &[&Pod]) -> bool {
        let leads_on = |lead: &&Pod| match lead.has_devices() {
            true => workers.iter().any(|worker| worker.uid == lead.uid),
            false => lead.takes_room() && !lead.is_leaving() && !self.is_doomed(lead),
        };
        !workers.is_empty() && self.pods.first().is_some_and(leads_on)
    }

    pub(super) fn is_doomed(&self, pod: &Pod) -> bool {
        pod.node.iter().any(|node| self.view.hosts.get(node).is_none_or(|host| is_going(host)))
    }

    /// Whether the bridge has the set of the pod's node. It has none of one that is not ready, or has
    /// only just returned.
    pub(super) fn is_heard(&self, pod: &Pod) -> bool {
        pod.node.iter().all(|node| self.duties.values().any(|duty| duty.host == *node))
    }

    fn is_all_silent(&self) -> bool {
        let exists = |pod: &Pod| pod.node.iter().all(|node| self.view.hosts.contains_key(node));
        let mut workers =
            self.pods.iter().filter(|pod| pod.takes_room() && pod.has_devices()).peekable();
        workers.peek().is_some() && workers.all(|pod| exists(pod) && !self.is_heard(pod))
    }

    fn must_leave(&self, pod: &Pod) -> bool {
        let is_cordoned = |node| self.view.hosts.get(node).is_some_and(|host| host.cordoned);
        self.is_doomed(pod) || (pod.has_devices() && pod.node.iter().any(is_cordoned))
    }

    async fn evacuate(&self, deadline: Option<Instant>) -> Step<()> {
        self.dismiss(self.pods.iter().copied().filter(|pod| self.must_leave(pod)), deadline).await
    }

    /// Takes workers from a job that runs on. An MPI operator would fail the job on seeing one end, and
    /// Horovod's others hold its state, so those vanish at once.
    pub(super) async fn dismiss(
        &self,
        workers: impl IntoIterator<Item = &'a Pod>,
        deadline: Option<Instant>,
    ) -> Step<()> {
        if !matches!(self.object.kind, Kind::MpiV1 | Kind::MpiV2) {
            return self.delete(workers, deadline).await;
        }
        for pod in workers {
            self.bridge.server.delete_pod_within(pod, 0).await?;
        }
        Ok(())
    }

    /// An operator may leave a finished job's workers running, on GPUs that now count as free.
    pub(super) async fn clear_up(&self) -> Step<()> {
        self.delete(
            self.pods.iter().copied().filter(|pod| pod.takes_room() && pod.has_devices()),
            None,
        )
        .await
    }

    pub(super) async fn delete(
        &self,
        pods: impl IntoIterator<Item = &'a Pod>,
        deadline: Option<Instant>,
    ) -> Step<()> {
        for pod in pods {
            let within = deadline.map(|deadline| deadline - Instant::now());
            self.bridge.server.delete_pod(self.view, pod, within).await?;
        }
        Ok(())
    }

    /// Suspends the object and sees its pods out. Returns whether none is left on any node.
    async fn halt(&mut self, stage: Stage, deadline: Option<Instant>) -> Step<bool> {
        let heeds = !self.object.has_verdict();
        if self.record.stage != stage || (heeds && self.object.is_resumed()) {
            return self.write(&self.record.at(stage)).await.map(|()| false);
        }
        // A failed MPIJob ignores `suspend`, and deleting its launcher would spend that Job's retries.
        let has_launcher =
            self.pods.first().is_some_and(|lead| lead.takes_room() && !lead.is_leaving());
        if self.object.kind == Kind::MpiV2
            && self.object.failure().is_some()
            && has_launcher
            && matches!(stage, Stage::Stopping(_))
            && self.record.age() < OPERATOR_PATIENCE
        {
            let ended: Vec<&Pod> =
                self.pods.iter().copied().filter(|pod| pod.has_ended()).collect();
            return match ended.is_empty() {
                true => self.bridge.server.clear_verdict(self.object).await.map(|()| false),
                false => self.delete(ended, None).await.map(|()| false),
            };
        }
        let bound = || self.pods.iter().copied().filter(|pod| is_left_over(pod));
        let is_heard = self.record.age() > LAST_CALL;
        let is_near = deadline.is_some_and(|deadline| deadline - Instant::now() < LAST_CALL);
        let is_late = !heeds
            || !self.object.is_suspended()
            || self.record.age() > OPERATOR_PATIENCE
            || (is_near && self.object.kind != Kind::Train && is_heard);
        self.delete(
            bound().filter(|pod| is_late || pod.is_leaving() || (is_heard && pod.has_ended())),
            deadline,
        )
        .await?;
        Ok(bound().next().is_none())
    }

    /// The attempt ends once its pods have gone, so that its GPUs are not given away before.
    async fn stop(&mut self, order: &Order<'a>, fault: Option<String>) -> Step {
        let deadline = order.stop.map(|(_, deadline)| deadline);
        let is_clear = self.halt(Stage::Stopping(fault.clone()), deadline).await?;
        let exit = fault.map_or(stopped(ExitStatus::Signal(TERM)), |why| {
            Exit::from(ExitStatus::NodeFault(why))
        });
        Ok(order.report(false, is_clear.then_some(exit)))
    }

    /// Ends the attempt through no fault of the job, which queues again.
    pub(super) async fn roll_back(&mut self, order: &Order<'a>, why: String) -> Step {
        let reports = self.stop(order, Some(why.clone())).await?;
        self.bridge.health.rollbacks.add(1, &[]);
        self.events.say(self.object, Reason::RolledBack, why).await;
        Ok(reports)
    }
}

/// Its operator is about to remove it, as the job is to have fewer workers.
pub(super) fn is_beyond(pod: &Pod, workers: u32) -> bool {
    pod.role == "worker" && pod.index >= workers
}

/// It runs, or stands in the way of a new pod. One that only a finalizer keeps is not waited for.
fn is_left_over(pod: &Pod) -> bool {
    pod.node.is_some() && !(pod.has_ended() && pod.is_leaving())
}

fn stopped(status: ExitStatus) -> Exit {
    Exit { stopped: true, ..Exit::from(status) }
}
