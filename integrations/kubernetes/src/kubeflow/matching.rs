//! Finds each job's object and each object's pods, with no search through all of them.

use std::collections::{BTreeMap, HashMap};

use godwit_kubeflow::object_name;

use super::admission::is_for;
use super::order::Order;
use super::record::Record;
use crate::cluster::{Object, Pod, View};

pub(super) type Recorded<'v> = (&'v Object, Option<Record>);

/// The objects that no job has taken yet in this pass.
#[derive(Default)]
pub(super) struct Unclaimed<'v> {
    by_uid: BTreeMap<&'v str, Recorded<'v>>,
    uids_by_name: HashMap<&'v str, Vec<&'v str>>,
}

impl<'v> Unclaimed<'v> {
    pub(super) fn add(&mut self, object: &'v Object, record: Option<Record>) {
        self.by_uid.insert(&object.uid, (object, record));
        self.uids_by_name.entry(&object.name).or_default().push(&object.uid);
    }

    /// The object of the order's job.
    pub(super) fn take(&mut self, view: &View, order: &Order<'_>) -> Option<Recorded<'v>> {
        let job = order.first().attempt.job;
        let is_it = |(object, record): &Recorded<'_>| {
            record.iter().all(|record| record.job == job) && is_for(view, order, object)
        };
        let is_of_it = |uid: &&str| self.by_uid.get(*uid).is_some_and(is_it);
        let uid = match order.workload.uid.as_deref() {
            Some(uid) => Some(uid).filter(is_of_it),
            None => {
                let name = object_name(order.workload, job);
                self.uids_by_name.get(name.as_str())?.iter().copied().find(is_of_it)
            }
        };
        self.by_uid.remove(uid?)
    }

    pub(super) fn rest(self) -> Vec<Recorded<'v>> {
        self.by_uid.into_values().collect()
    }
}

/// The pods that the bridge is to bind, by namespace and by each thing that could tie one to an
/// object: its controller's uid, and the job's name in its labels.
pub(super) struct Pods<'v>(HashMap<(&'v str, &'v str), Vec<&'v Pod>>);

impl<'v> Pods<'v> {
    pub(super) fn new(view: &'v View, scheduler: &str) -> Self {
        let mut pods = HashMap::<(&str, &str), Vec<&Pod>>::new();
        for pod in view.pods.values().filter(|pod| pod.scheduler == scheduler) {
            for tie in pod.owner.iter().map(|(_, uid)| uid).chain(&pod.job_name) {
                pods.entry((pod.namespace.as_str(), tie.as_str())).or_default().push(pod);
            }
        }
        Self(pods)
    }

    /// In order of precedence.
    pub(super) fn of(&self, object: &'v Object) -> Vec<&'v Pod> {
        let keys = [&object.uid, &object.name].map(|tie| (object.namespace.as_str(), tie.as_str()));
        let near = keys.iter().filter_map(|key| self.0.get(key)).flatten();
        let mut pods: Vec<&Pod> = near.copied().filter(|pod| object.owns(pod)).collect();
        pods.sort_by_key(|&pod| (pod.precedence(), pod.uid.as_str()));
        pods.dedup_by(|a, b| a.uid == b.uid);
        pods
    }
}
