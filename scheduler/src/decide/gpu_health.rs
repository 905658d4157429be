//! A GPU is taken out of use, for a fatal fault or by an admin, and later put back.

use godwit_events::agent::GpuFault;
use godwit_events::api::{ApiError, ErrorCode, NodeView, QuarantineGpu, ReleaseGpu};
use godwit_events::{Event, GpuIndex, Interruption, NodeName, Seat, Seq, StopReason};

use super::report::one_line;
use crate::Draft;

impl Draft<'_> {
    /// `applied` is the newest set that the agent had seen when it reported these.
    pub(super) fn take_faults(&mut self, name: &NodeName, faults: Vec<GpuFault>, applied: Seq) {
        // An old report must not undo a release. If the fault is new, it will be repeated.
        if applied < self.state.node(name).released_seq {
            return;
        }
        for GpuFault { gpu, reason } in faults {
            if let Some(gpu) = self.state.node(name).gpu_with(&gpu) {
                self.quarantine(name, gpu, &reason, true);
            }
        }
    }

    pub(crate) fn quarantine_by_hand(
        &mut self,
        request: QuarantineGpu,
    ) -> Result<NodeView, ApiError> {
        let gpu = self.find_gpu(&request.node, &request.gpu)?;
        let reason = request.reason.filter(|reason| !reason.trim().is_empty());
        self.quarantine(&request.node, gpu, reason.as_deref().unwrap_or("by an admin"), false);
        self.state.node_view(&request.node)
    }

    pub(crate) fn release_gpu(&mut self, request: &ReleaseGpu) -> Result<NodeView, ApiError> {
        let gpu = self.find_gpu(&request.node, &request.gpu)?;
        let node = self.state.node(&request.node);
        if node.quarantine_of(gpu).is_some() {
            let gpu = node.gpu(gpu).uuid.clone();
            self.emit(Event::GpuReleased { node: request.node.clone(), gpu });
        }
        self.state.node_view(&request.node)
    }

    /// Jobs on a broken card get no time to save: they may hang, or save what it has corrupted.
    fn quarantine(&mut self, name: &NodeName, gpu: GpuIndex, reason: &str, is_broken: bool) {
        let detail = one_line(reason);
        if self.state.node(name).quarantine_of(gpu).is_none() {
            let uuid = self.state.node(name).gpu(gpu).uuid.clone();
            self.emit(Event::GpuQuarantined {
                node: name.clone(),
                gpu: uuid,
                reason: detail.clone(),
            });
            self.release_holds_on(name);
        }
        let cause = Interruption::GpuFault { node: name.clone(), gpu, detail };
        let reason = StopReason::Interrupted(cause.clone());
        for (id, rank) in self.members_on(name) {
            let member = self.state.current(id).map(|attempt| attempt.member(rank));
            if !member.is_some_and(|member| member.is_active() && member.seat.gpus.contains(&gpu)) {
                continue;
            }
            if self.shed(id, rank, &cause, is_broken.then_some(self.now)) {
                continue;
            }
            match is_broken {
                true => self.terminate(id, reason.clone()),
                false => self.stop(id, reason.clone(), None),
            }
            self.just_displaced.push(id.job);
        }
    }

    /// The first of the seat's GPUs that is quarantined, and why.
    pub(super) fn quarantined_gpu(&self, seat: &Seat) -> Option<(GpuIndex, String)> {
        let node = self.state.nodes.get(&seat.node)?;
        seat.gpus.iter().find_map(|gpu| Some((*gpu, node.quarantine_of(*gpu)?.clone())))
    }

    fn find_gpu(&self, name: &NodeName, wanted: &str) -> Result<GpuIndex, ApiError> {
        let node = self.state.find_node(name)?;
        let (wanted, count) = (wanted.trim(), node.info.gpus.len());
        let by_position = wanted.parse().ok().filter(|gpu: &GpuIndex| usize::from(*gpu) < count);
        by_position.or_else(|| node.gpu_with(wanted)).ok_or_else(|| ApiError {
            code: ErrorCode::NotFound,
            field: Some("gpu".into()),
            message: match count {
                0 => format!("{name} has no GPUs"),
                _ => format!(
                    "{name} has no such GPU; write a UUID, or a number from 0 to {}",
                    count - 1
                ),
            },
        })
    }
}
