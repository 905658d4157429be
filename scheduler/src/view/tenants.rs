//! Tenants, for `godwit tenant ls`, and why one's job waits at a limit.

use std::collections::BTreeSet;

use godwit_events::api::{TenantList, TenantView};
use godwit_events::tenants::Quota;
use godwit_events::units::GpuAmount;
use godwit_events::{TenantName, Timestamp};

use super::counted;
use crate::State;
use crate::demand::Demand;
use crate::plan::domain::domains;
use crate::plan::room::Room;
use crate::shares::{Bound, Limit, Weights};
use crate::state::{Branch, Job};

impl State {
    /// With a viewer, only that tenant, its ancestors and its descendants.
    pub fn tenant_list(&self, viewer: Option<&TenantName>, now: Timestamp) -> TenantList {
        let tenants = self.tenants();
        let active = self.index.ledger.branches().map(|branch| &branch.tenant);
        let names: BTreeSet<_> = tenants
            .tenants
            .keys()
            .chain(active)
            .chain(viewer.filter(|v| tenants.admits(v)))
            .collect();
        let is_under =
            |name, ancestor: &TenantName| tenants.lineage(name).any(|(other, _)| other == ancestor);
        let is_shown = |name: &&'_ TenantName| {
            viewer.is_none_or(|v| {
                tenants.lineage(name).any(|(other, _)| other == v) || is_under(v, name)
            })
        };
        let mut branches: Vec<Branch> =
            names.into_iter().filter(is_shown).map(Branch::all).collect();
        branches.sort_by_cached_key(|branch| {
            self.path(&branch.tenant).into_iter().filter(|step| !step.is_own).collect::<Vec<_>>()
        });

        let weights = Weights::of_branches(self, branches.iter(), now.max(self.time()));
        let describe = |branch: &Branch| {
            let tally = self.index.ledger.of(branch);
            TenantView {
                name: branch.tenant.clone(),
                terms: tenants.terms(&branch.tenant).clone(),
                used: tally
                    .held
                    .gpus
                    .iter()
                    .map(|(model, n)| (model.clone(), GpuAmount(*n)))
                    .collect(),
                borrowed: GpuAmount(self.cover_of(branch, tally.held.clone()).borrowed()),
                recent: weights.recent(branch),
                effective_weight: weights.of(branch),
                jobs: tally.jobs,
            }
        };
        TenantList {
            half_life: tenants.half_life,
            tenants: branches.iter().map(describe).collect(),
        }
    }

    /// The bound that would keep the job waiting wherever there was room, if there is one.
    pub(super) fn limit_in_the_way(
        &self,
        job: &Job,
        demand: &Demand,
        now: Timestamp,
    ) -> Option<String> {
        self.bounded_ancestor(&job.tenant)?;
        let mut first = None;
        for domain in domains(self, demand) {
            let line = domain.line();
            let place = |room: Room| room.within(Some(&line)).find(demand, demand.gpus.min);
            let Some(if_empty) = place(Room::if_empty(self)) else { continue };
            let need = place(Room::ignoring_holds(self)).unwrap_or(if_empty).amount();
            first.get_or_insert(
                self.bound(job, domain.model, Some(now))
                    .filter(|bound| bound.left < Some(need.0))?,
            );
        }
        let Bound { tenant, limit, left, kept_for } = first?;
        let left = GpuAmount(left.unwrap_or(0));
        Some(match (limit, kept_for) {
            (Limit::Jobs(most), _) => {
                format!("Tenant {tenant} may run {} at a time.", counted(most, "job"))
            }
            (Limit::Gpus(pattern, most), None) => {
                format!(
                    "Tenant {tenant} has {left} left of its limit of {}.",
                    gpus_of(most, pattern)
                )
            }
            (Limit::Gpus(pattern, most), Some(other)) => {
                format!(
                    "What is left of tenant {tenant}'s limit of {} is kept for job {other}.",
                    gpus_of(most, pattern)
                )
            }
        })
    }

    /// The terms that rule the job out on every node that would otherwise suit it.
    pub(super) fn terms_in_the_way(&self, demand: &Demand) -> Option<String> {
        let tenant = &demand.tenant;
        let mut reasons =
            self.index.classes.keys().filter(|class| demand.accepts(class)).map(|class| {
                if let Some((name, terms)) = self.barred_from(tenant, &class.region) {
                    let regions = terms.regions.join(", ");
                    return Some(format!(
                        "Tenant {name} runs only in {regions}, where no ready node suits it."
                    ));
                }
                let need = self.amount_on(demand, demand.gpus.min, &class.model);
                let (name, pattern, most) =
                    self.gpu_limits(tenant, &class.model).find(|(.., most)| *most < need)?;
                Some(format!(
                    "It needs {need}, and tenant {name} may have at most {}.",
                    gpus_of(most, pattern)
                ))
            });
        let first = reasons.next()?;
        first.filter(|_| reasons.all(|reason| reason.is_some()))
    }
}

fn gpus_of(amount: GpuAmount, pattern: &str) -> String {
    let noun = if amount == GpuAmount::whole(1) { "GPU" } else { "GPUs" };
    if pattern == Quota::ANY {
        format!("{amount} {noun}")
    } else {
        format!("{amount} {pattern} {noun}")
    }
}
