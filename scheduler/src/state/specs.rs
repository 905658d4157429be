//! A job's spec, held in two parts so that a million jobs fit in memory.
//!
//! The jobs of a sweep differ in name, command and variables, which no decision reads. Each job
//! keeps those as text. All the rest is held once, however many jobs have it.

use std::collections::BTreeMap;
use std::mem::{replace, take};
use std::ops::Deref;
use std::sync::{Arc, LazyLock};

use godwit_events::TenantName;
use godwit_events::codec::{self, Json};
use godwit_events::spec::{JobSpec, Run};
use serde::{Deserialize, Serialize};

use crate::demand::Demand;

/// Longer text stays in the shared part, where jobs with the same long script hold it once.
const MAX_OWN_BYTES: usize = 1024;

/// It derefs to the shared part, in which `name`, `run` and `env` may be blank. [`Self::whole`]
/// has them.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Spec {
    /// A snapshot lists each of these once, apart from the jobs.
    #[serde(skip, default = "Shared::unknown")]
    pub(super) shared: Arc<Shared>,
    display_name: Arc<str>,
    /// [`Own`] as JSON.
    own: Option<Arc<str>>,
}

type Own = (Option<String>, Run, BTreeMap<String, String>);

#[derive(Debug, PartialEq, Eq)]
pub(super) struct Shared {
    pub(super) spec: Json<JobSpec>,
    pub(super) demand: Arc<Demand>,
}

impl Shared {
    pub(super) fn new(tenant: TenantName, spec: Json<JobSpec>) -> Arc<Self> {
        Arc::new(Self { demand: Arc::new(Demand::of(tenant, &spec)), spec })
    }

    /// What a job has while it is being read from a snapshot.
    fn unknown() -> Arc<Self> {
        static BLANK: LazyLock<Arc<Shared>> =
            LazyLock::new(|| Shared::new(TenantName::default(), JobSpec::new(NO_COMMAND).into()));
        Arc::clone(&BLANK)
    }

    fn key(&self) -> (TenantName, Json<JobSpec>) {
        (self.demand.tenant.clone(), self.spec.clone())
    }
}

const NO_COMMAND: Run = Run::Shell(String::new());

impl Spec {
    /// As it was submitted. It is put together anew at each call.
    pub(crate) fn whole(&self) -> Json<JobSpec> {
        let own = self.own.as_ref().and_then(|own| serde_json::from_str::<Own>(own).ok());
        let Some((name, run, env)) = own else { return self.shared.spec.clone() };
        JobSpec { name, run, env, ..JobSpec::clone(self) }.into()
    }

    pub(super) fn without_own_part(&self) -> Self {
        Self { own: None, ..self.clone() }
    }

    pub(crate) fn display_name(&self) -> &str {
        &self.display_name
    }

    pub(super) fn shared_name(&self) -> Arc<str> {
        Arc::clone(&self.display_name)
    }

    pub(crate) fn demand(&self) -> &Arc<Demand> {
        &self.shared.demand
    }
}

impl Deref for Spec {
    type Target = JobSpec;

    fn deref(&self) -> &JobSpec {
        &self.shared.spec
    }
}

/// Each tenant's distinct shared parts, with the number of submissions that use them.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Specs(imbl::HashMap<(TenantName, Json<JobSpec>), (Arc<Shared>, u32)>);

impl Specs {
    pub(super) fn acquire(&mut self, tenant: &TenantName, whole: &Json<JobSpec>) -> Spec {
        let mut rest = JobSpec::clone(whole);
        let own: Own = (rest.name.take(), replace(&mut rest.run, NO_COMMAND), take(&mut rest.env));
        let own =
            String::from_utf8(codec::to_json(&own)).ok().filter(|it| it.len() <= MAX_OWN_BYTES);
        let rest = if own.is_some() { rest.into() } else { whole.clone() };

        let entry = self.0.entry((tenant.clone(), rest.clone()));
        let (shared, users) = entry.or_insert_with(|| (Shared::new(tenant.clone(), rest), 0));
        *users += 1;
        let display_name = whole.display_name().into();
        Spec { shared: Arc::clone(shared), display_name, own: own.map(Arc::from) }
    }

    pub(super) fn restore(&mut self, shared: Arc<Shared>, users: u32) {
        self.0.insert(shared.key(), (shared, users));
    }

    pub(super) fn release(&mut self, spec: &Spec) {
        let key = spec.shared.key();
        match self.0.get_mut(&key) {
            Some((_, users @ 2..)) => *users -= 1,
            _ => drop(self.0.remove(&key)),
        }
    }

    pub(crate) fn tenants(&self) -> impl Iterator<Item = &TenantName> {
        self.0.keys().map(|(tenant, _)| tenant)
    }
}
