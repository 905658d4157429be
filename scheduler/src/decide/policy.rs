//! An admin changes the policy. It is an event like any other, so it survives a change of leader.

use godwit_events::api::{ApiError, SetPolicy};
use godwit_events::policy::{PolicyName, PolicySettings};
use godwit_events::{Event, JobId};

use crate::Draft;

impl Draft<'_> {
    pub(crate) fn adjust_policy(&mut self, change: &SetPolicy) -> Result<PolicySettings, ApiError> {
        let mut policy = self.state.policy().clone();
        if let Some(name) = &change.name {
            policy.name = name.parse().map_err(|why: String| ApiError::invalid("name", why))?;
        }
        change.settings.iter().try_for_each(|(key, value)| policy.set(key, value))?;
        Ok(self.set_policy(policy))
    }

    pub(crate) fn set_policy(&mut self, policy: PolicySettings) -> PolicySettings {
        if *self.state.policy() != policy {
            self.emit(Event::PolicySet { policy: policy.clone().into() });
        }
        // Only goodput makes reservations.
        if policy.name != PolicyName::Goodput {
            let holders = self.state.index.holders.iter().copied();
            let reserved: Vec<JobId> =
                holders.filter(|id| self.state.job(*id).destination().is_none()).collect();
            reserved.into_iter().for_each(|job| self.release_hold(job));
        }
        policy
    }
}
