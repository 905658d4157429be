//! Nodes and coordinators.

use godwit_events::api::{ApiError, ClusterStatus, ClusterView, ListNodes, NodeView};

use super::{Asked, Read};

impl Read for ListNodes {
    async fn answer(self, asked: &Asked) -> Result<Vec<NodeView>, ApiError> {
        let state = asked.state();
        asked.compute(move || state.node_views()).await
    }
}

impl Read for ClusterStatus {
    async fn answer(self, asked: &Asked) -> Result<ClusterView, ApiError> {
        let (state, coordinator) = (asked.state(), &asked.coordinator);
        Ok(ClusterView {
            id: asked.cluster,
            leader: coordinator.config.name.clone(),
            leader_region: coordinator.config.leader_region.clone(),
            epoch: state.epoch(),
            term: asked.term,
            seq: state.head().seq,
            store: coordinator.store.location(),
            now: crate::now(),
            coordinators: coordinator.member.group(),
            totals: state.totals(),
        })
    }
}
