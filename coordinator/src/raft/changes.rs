//! What an admin may ask of the group. Each is safe to repeat.

use std::collections::BTreeSet;

use godwit_events::CoordinatorName;
use godwit_events::api::{ApiError, ErrorCode};
use openraft::EmptyNode;

use super::Member;
use super::roster::Roster;
use super::seat::Seat;
use super::steward::{Change, conflict};
use crate::leader::unavailable;

/// Five, and room to bring new ones in before old ones go.
const MAX_MEMBERS: usize = 7;

impl Member {
    /// Only keeps a place. The steward does the rest, once a coordinator of that name is there.
    pub(crate) async fn add(&self, name: CoordinatorName) -> Result<(), ApiError> {
        let roster = self.settled_roster()?;
        let names: BTreeSet<_> = roster.seats().map(|seat| &seat.name).collect();
        if names.contains(&name) {
            return Ok(());
        }
        if names.len() >= MAX_MEMBERS {
            return Err(conflict(format!("a group has at most {MAX_MEMBERS}; remove one first")));
        }
        let place = Change::AddNodes([(Seat::reserved(name.clone()), EmptyNode {})].into());
        self.steward.change(&roster, place).await?;
        tracing::info!("{name} was added to the group");
        Ok(())
    }

    pub(crate) async fn remove(&self, name: &CoordinatorName) -> Result<(), ApiError> {
        let roster = self.settled_roster()?;
        let (leaving, voters) = (roster.seats_of(name), roster.voters());
        let staying = &voters - &leaving;
        if leaving.is_empty() {
            return Ok(());
        }
        if staying.is_empty() {
            return Err(conflict(format!("{name} is the only voter; add another first")));
        }
        self.steward.check_quorum(&staying).await?;
        if leaving.contains(&self.steward.circle.seat) {
            self.hand_over().await;
            return Err(unavailable("the leader is handing over, so that it can be removed"));
        }
        let learners = Change::RemoveNodes(&leaving - &voters);
        let change = Change::Batch(vec![learners, Change::ReplaceAllVoters(staying)]);
        self.steward.change(&roster, change).await?;
        tracing::info!("{name} was removed from the group");
        Ok(())
    }

    /// Succeeds only on the coordinator that is named, when the caller asks again.
    pub(crate) async fn transfer(&self, to: &CoordinatorName) -> Result<(), ApiError> {
        if *to == self.steward.circle.seat.name {
            return Ok(());
        }
        let roster = self.settled_roster()?;
        let seats = roster.seats_of(to);
        if seats.is_empty() {
            let message = format!("there is no coordinator {to}; see `godwit cluster status`");
            return Err(ApiError::new(ErrorCode::NotFound, message));
        }
        let heir = match (&seats & &roster.voters()).pop_first() {
            Some(heir) if self.steward.answers(&heir).await => heir,
            Some(_) if seats.len() == 1 => {
                return Err(conflict(format!("{to} cannot be reached; start it, or name another")));
            }
            _ => return Err(conflict(format!("{to} does not vote yet; wait, or name another"))),
        };
        if !roster.is_fit(&heir) {
            return Err(unavailable(format!("{to} is still catching up")));
        }
        self.hand_over_to(heir).await;
        Err(unavailable(format!("the leader is handing over to {to}")))
    }

    fn settled_roster(&self) -> Result<Roster, ApiError> {
        let roster = Roster::of(&self.raft);
        if roster.is_joint() { Err(unavailable("the group is changing")) } else { Ok(roster) }
    }
}
