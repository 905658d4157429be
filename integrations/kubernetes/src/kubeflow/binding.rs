//! Binding a placed job's pods, all or none, and replacing those that its operator makes again.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use godwit_kubeflow::Gang;

use super::course::{Course, is_beyond};
use super::events::Reason;
use super::order::Order;
use super::record::Stage;
use super::seating::{Obstacle, Outlook, Seating, arrange};
use crate::cluster::{Phase, Pod, Trouble};
use crate::nodes::Reports;

/// A gang is seldom whole at the first look, and that is no news.
const TELL_AFTER: Duration = Duration::from_secs(3);

impl<'a> Course<'a> {
    /// For an attempt that is under way.
    pub(super) async fn tend(
        &mut self,
        order: &Order<'a>,
        gang: &Gang,
    ) -> Result<Reports, Trouble> {
        if self.object.has_verdict() {
            return self.take_verdict(order).await;
        }
        if self.object.is_suspended() {
            return self
                .roll_back(order, "someone suspended it; use `godwit suspend` for that".into())
                .await;
        }
        let is_elastic = gang.workers_path.is_some();
        if let Some(why) = self.loss(order, is_elastic) {
            return self.roll_back(order, why).await;
        }
        let workers = order.total_seats().saturating_sub(gang.fixed_seats);
        let pods: Vec<&Pod> = self
            .pods
            .iter()
            .copied()
            .filter(|pod| !(is_elastic && is_beyond(pod, workers)))
            .collect();
        let seating = Seating::of(order, &pods);
        let evicted =
            pods.iter().copied().filter(|pod| pod.has_ended() && pod.disruption.is_some());
        let stranded =
            self.pods.iter().copied().filter(|pod| pod.is_leaving() && self.is_doomed(pod));
        // The seats of a node that is silent or gone are missing only until the leader has spoken.
        let is_heard = |pod: &&Pod| self.is_heard(pod);
        self.dismiss(seating.surplus.iter().copied().filter(is_heard), None).await?;
        self.delete(evicted.chain(stranded), None).await?;
        if self.record.stage == Stage::Running {
            if let Some(Obstacle { why, .. }) = self.bind(order, &seating).await? {
                self.events.say(self.object, Reason::Waiting, why).await;
                // From here the time to bind runs again.
                self.write(&self.record.at(Stage::Starting)).await?;
            }
            return Ok(order.report(true, None));
        }

        let is_present = |pod: &&&Pod| !pod.is_leaving() && !pod.is_gated;
        let present = || pods.iter().filter(is_present);
        let done = present().filter(|pod| pod.has_devices() && pod.has_ended()).count();
        let filled = (seating.seated.len() + seating.arriving.len() + done) as u32;
        let companions = present().filter(|pod| !pod.has_devices()).count() as u32;
        let (have, need) =
            (filled + companions, order.total_seats().saturating_sub(gang.late_seats));
        let obstacle = if filled < need || companions < gang.companions {
            let why =
                format!("its operator has made {have} of its {} pods", need + gang.companions);
            // An operator cannot make a pod while the last of that name is still ending.
            let is_clearing = self.pods.iter().any(|pod| pod.is_leaving() && pod.takes_room());
            Some(Obstacle { why, outlook: Outlook::clearing_if(is_clearing) })
        } else if let Some((pod, (_, word, message))) = present()
            .filter(|pod| pod.phase == Phase::Pending)
            .find_map(|pod| Some((pod, pod.stuck()?)))
        {
            let why = format!("pod {} cannot start: {word}: {message}", pod.name);
            // Of a job that has run before, the registry is the likelier culprit.
            let has_run = order.first().started || order.first().attempt.number > 1;
            Some(Obstacle {
                why,
                outlook: if has_run { Outlook::Blocked } else { Outlook::Hopeless },
            })
        } else {
            self.bind(order, &seating).await?
        };
        let is_late = self.record.age() > self.bridge.settings.bind_timeout;
        match obstacle {
            Some(Obstacle { why, outlook: Outlook::Blocked }) if is_late => {
                return self.roll_back(order, why).await;
            }
            Some(Obstacle { why, outlook: Outlook::Hopeless }) if is_late => {
                return Err(Trouble::Refused(why));
            }
            Some(Obstacle { why, .. }) if self.record.age() > TELL_AFTER => {
                self.events.say(self.object, Reason::Waiting, why).await
            }
            Some(_) => {}
            None if filled < order.total_seats()
                || present().any(|pod| pod.phase == Phase::Pending) => {}
            None => {
                self.write(&self.record.at(Stage::Running)).await?;
                self.refresh_hosts().await;
            }
        }
        Ok(Reports::new())
    }

    /// What has been lost that the job cannot do without. An elastic one can spare any but its lead.
    fn loss(&self, order: &Order, is_elastic: bool) -> Option<String> {
        let is_vital = |pod: &Pod| !is_elastic || !pod.has_devices() || self.pods[0].uid == pod.uid;
        let needed = self.pods.iter().filter(|pod| pod.phase != Phase::Succeeded);
        needed.copied().find_map(|pod| {
            // The leader hears of the gang's own nodes, and says when to stop.
            let is_unwatched =
                pod.node.as_deref().is_some_and(|node| order.seats_on(node).is_none());
            let was_turned_away = self.record.stage == Stage::Starting && !pod.is_leaving();
            match &pod.disruption {
                Some(why) if is_vital(pod) || was_turned_away => {
                    Some(format!("Kubernetes ended pod {}: {why}", pod.name))
                }
                _ if !pod.has_devices()
                    && pod.takes_room()
                    && is_unwatched
                    && self.is_doomed(pod) =>
                {
                    Some(format!("pod {} is losing its node", pod.name))
                }
                _ => None,
            }
        })
    }

    /// Binds none unless there is room for all, by a fresh reading of each node.
    async fn bind(
        &mut self,
        order: &Order<'a>,
        seating: &Seating<'a>,
    ) -> Result<Option<Obstacle>, Trouble> {
        if !seating.has_unbound() {
            return Ok(None);
        }
        let (server, mut rooms) = (&self.bridge.server, BTreeMap::new());
        let places = loop {
            let places = match arrange(seating, order, self.view, &rooms) {
                Ok(places) => places,
                Err(obstacle) => return Ok(Some(obstacle)),
            };
            let read_before = rooms.len();
            for (_, host) in &places {
                if !rooms.contains_key(host.name.as_str()) {
                    rooms.insert(host.name.as_str(), server.room_on(host).await?);
                }
            }
            if rooms.len() == read_before {
                break places;
            }
        };
        for (pod, host) in &places {
            match server.bind(pod, &host.name, self.object).await {
                Err(Trouble::Refused(why)) => {
                    self.roll_back(order, format!("pod {} could not be bound: {why}", pod.name))
                        .await?;
                    return Err(Trouble::Stale);
                }
                bound => bound?,
            }
            self.bridge.mirror.note_bound(pod, &host.name, self.object);
            self.bridge.health.bindings.add(1, &[]);
        }
        let nodes: BTreeSet<&str> = places.iter().map(|(_, host)| host.name.as_str()).collect();
        let (count, attempt) = (places.len(), order.first().attempt.number);
        let nodes = Vec::from_iter(nodes).join(", ");
        self.events
            .say(
                self.object,
                Reason::Bound,
                format!("Attempt {attempt}: bound {count} pods to {nodes}."),
            )
            .await;
        Ok(None)
    }

    /// A kubelet refreshes a launcher's list of hosts about once a minute, or when the pod changes.
    async fn refresh_hosts(&self) {
        let launcher =
            self.pods.first().filter(|pod| pod.role == "launcher" && self.record.is_shaken());
        if let Some(pod) = launcher
            && let Err(trouble) = self.bridge.server.touch(pod, self.record.attempt).await
        {
            tracing::warn!("cannot touch pod {}: {trouble}", pod.name);
        }
    }
}
