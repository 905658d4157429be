//! Equal specs are held once, however many jobs have them.

use std::borrow::Borrow;
use std::hash::{Hash, Hasher};
use std::ops::Deref;
use std::sync::{Arc, LazyLock};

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
    fn new(json: Json<JobSpec>) -> Self {
        Self { demand: Arc::new(Demand::of(&json)), json }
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

impl Borrow<JobSpec> for Spec {
    fn borrow(&self) -> &JobSpec {
        self
    }
}

impl Hash for Spec {
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        JobSpec::hash(self, hasher);
    }
}

/// What a job has while it is being read from a snapshot.
impl Default for Spec {
    fn default() -> Self {
        static EMPTY: LazyLock<Spec> =
            LazyLock::new(|| Spec::new(JobSpec::new(Run::Args(Vec::new())).into()));
        EMPTY.clone()
    }
}

/// Each distinct spec, with the number of submissions that use it.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Specs(imbl::HashMap<Spec, u32>);

impl Specs {
    pub(super) fn acquire(&mut self, json: &Json<JobSpec>) -> Spec {
        let known = self.0.get_key_value::<JobSpec>(json).map(|(spec, _)| spec.clone());
        let spec = known.unwrap_or_else(|| Spec::new(json.clone()));
        *self.0.entry(spec.clone()).or_default() += 1;
        spec
    }

    pub(super) fn release(&mut self, spec: &Spec) {
        match self.0.get_mut(spec) {
            Some(users @ 2..) => *users -= 1,
            _ => drop(self.0.remove(spec)),
        }
    }
}
