//! The leader's care of the group, one step at a time.
//!
//! Every learner is meant to become a voter, so the configuration in the log is the whole plan,
//! and whoever leads next picks up a change wherever a crash left it.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use godwit_events::api::{ApiError, ErrorCode};
use openraft::{ChangeMembers, EmptyNode};

use super::Raft;
use super::circle::Circle;
use super::homing::Homing;
use super::peer::Peer;
use super::roster::Roster;
use super::seat::Seat;
use crate::config::listed;
use crate::leader::unavailable;

const LOOK_EVERY: Duration = Duration::from_millis(200);

pub(super) type Change = ChangeMembers<Seat, EmptyNode>;

#[derive(Clone)]
pub(super) struct Steward {
    pub(super) raft: Raft,
    pub(super) circle: Arc<Circle>,
}

impl Steward {
    pub(super) async fn keep_group(self) {
        let mut homing = Homing::default();
        loop {
            tokio::time::sleep(LOOK_EVERY).await;
            if !self.raft.is_leader() {
                homing.step_down();
                continue;
            }
            let roster = Roster::of(&self.raft);
            if let Err(error) = self.step(&roster).await {
                tracing::debug!("cannot change the group yet: {error}");
            }
            if let Some(heir) = homing.heir(&roster, &self.circle) {
                tracing::info!("handing over to {heir}, which is in the leader's region");
                let _ = self.raft.trigger().transfer_leader(heir).await;
            }
        }
    }

    async fn step(&self, roster: &Roster) -> Result<(), ApiError> {
        if roster.is_joint() {
            // Any change leaves the joint configuration for its second half.
            self.change(roster, Change::AddVoterIds(BTreeSet::new())).await?;
            tracing::info!("finished a change of the group that was left half done");
            return Ok(());
        }
        let (voters, present) = (roster.voters(), self.circle.present());
        let is_there = |seat: &Seat| {
            roster.is_reachable(seat) || present.iter().any(|other| other.seat == *seat)
        };
        for applicant in present.iter().filter(|other| other.wants_a_seat()) {
            let held = roster.seats_of(&applicant.seat.name);
            // A second process under a name must not unseat the first.
            if !held.is_empty() && !held.iter().any(is_there) {
                let leave = Change::RemoveNodes(&held - &voters);
                let enter = Change::AddNodes([(applicant.seat.clone(), EmptyNode {})].into());
                self.change(roster, Change::Batch(vec![leave, enter])).await?;
                tracing::info!("{} is a learner, and votes once it has caught up", applicant.seat);
                return Ok(());
            }
        }
        let is_due = |seat: &&Seat| !voters.contains(seat) && roster.is_fit(seat);
        let Some(learner) = roster.seats().find(is_due) else { return Ok(()) };
        let mut next = &voters - &roster.seats_of(&learner.name);
        next.insert(learner.clone());
        self.check_quorum(&next).await?;
        self.change(roster, Change::ReplaceAllVoters(next)).await?;
        tracing::info!("{learner} has caught up, and votes");
        Ok(())
    }

    pub(super) async fn change(&self, roster: &Roster, change: Change) -> Result<(), ApiError> {
        let changed = self.raft.change_membership_if(change, false, roster.unchanged()).await;
        changed.map(drop).map_err(|error| unavailable(format!("the group is changing: {error}")))
    }

    /// Fails unless most of `voters` answer now. A heartbeat may be from just before a death.
    pub(super) async fn check_quorum(&self, voters: &BTreeSet<Seat>) -> Result<(), ApiError> {
        let answers = join_all(voters.iter().map(|seat| self.answers(seat))).await;
        let silent = voters.iter().zip(answers).filter(|(_, answers)| !answers);
        let silent: Vec<_> = silent.map(|(seat, _)| seat.name.clone()).collect();
        if 2 * silent.len() < voters.len() {
            return Ok(());
        }
        let names: Vec<_> = voters.iter().map(|seat| seat.name.clone()).collect();
        Err(conflict(format!(
            "that would leave {} without a quorum, because {1} cannot be reached; start or remove \
             {1} first",
            listed(&names),
            listed(&silent),
        )))
    }

    pub(super) async fn answers(&self, seat: &Seat) -> bool {
        *seat == self.circle.seat || Peer::new(&self.circle, seat).answers().await
    }
}

pub(super) fn conflict(message: String) -> ApiError {
    ApiError::new(ErrorCode::Conflict, message)
}
