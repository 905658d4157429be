//! The policy, and what it would do with a job.

use godwit_events::api::{ApiError, Forecast, GetPolicy, Plan};
use godwit_events::policy::PolicySettings;
use godwit_events::spec::JobSpec;

use super::{Asked, Read};
use crate::now;

impl Read for GetPolicy {
    async fn answer(self, asked: &Asked) -> Result<PolicySettings, ApiError> {
        Ok(asked.state().policy().clone())
    }
}

impl Read for Plan {
    async fn answer(self, asked: &Asked) -> Result<Forecast, ApiError> {
        let spec = JobSpec::from_value(self.spec)?;
        let turn = asked.turn().await;
        let _alone = asked.shared.forecasting.acquire().await;
        let (state, tenant) = (asked.state(), asked.tenant.clone());
        let coordinator = asked.coordinator.clone();
        let forecast = move || state.forecast(&coordinator.config.scheduling, &tenant, spec, now());
        turn.compute(forecast).await?
    }
}
