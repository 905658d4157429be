//! Equal specs are held once, however many jobs have them.

use std::ops::Deref;
use std::sync::{Arc, LazyLock};

use godwit_events::TenantName;
use godwit_events::codec::Json;
use godwit_events::spec::{JobSpec, Run};

use crate::demand::Demand;

/// A shared spec, with the demand worked out from it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Spec {
    json: Json<JobSpec>,
    demand: Arc<Demand>,
}

impl Spec {
    fn new(tenant: TenantName, json: Json<JobSpec>) -> Self {
        Self { demand: Arc::new(Demand::of(tenant, &json)), json }
    }

    pub(crate) fn json(&self) -> &Json<JobSpec> {
        &self.json
    }

    pub(crate) fn demand(&self) -> &Arc<Demand> {
        &self.demand
    }
}

impl Deref for Spec {
    type Target = JobSpec;

    fn deref(&self) -> &JobSpec {
        &self.json
    }
}

/// What a job has while it is being read from a snapshot.
impl Default for Spec {
    fn default() -> Self {
        static EMPTY: LazyLock<Spec> = LazyLock::new(|| {
            Spec::new(TenantName::default(), JobSpec::new(Run::Args(Vec::new())).into())
        });
        EMPTY.clone()
    }
}

/// Each tenant's distinct specs, with the number of submissions that use them.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Specs(imbl::HashMap<(TenantName, Json<JobSpec>), (Spec, u32)>);

impl Specs {
    pub(super) fn acquire(&mut self, tenant: &TenantName, json: &Json<JobSpec>) -> Spec {
        let entry = self.0.entry((tenant.clone(), json.clone()));
        let (spec, users) = entry.or_insert_with(|| (Spec::new(tenant.clone(), json.clone()), 0));
        *users += 1;
        spec.clone()
    }

    pub(super) fn release(&mut self, spec: &Spec) {
        let key = (spec.demand.tenant.clone(), spec.json.clone());
        match self.0.get_mut(&key) {
            Some((_, users @ 2..)) => *users -= 1,
            _ => drop(self.0.remove(&key)),
        }
    }
}
