//! The commands for tenants, shared cards and GPU health.
//!
//! | command | what happens |
//! |---|---|
//! | `tenants [half_life=1h] [dry] {a: {guarantee: 4}}` | an admin applies a file with these tenants |
//! | `shares` | what `godwit tenant ls` shows an admin |
//! | `cards` | who has which part of each shared card |
//! | `quarantine NODE GPU`, `release NODE GPU` | as an admin would |
//! | `fault NODE 3` | the agent finds a fatal error on that GPU |
//! | `busy JOB 90` | the agent has seen the job this busy for a minute |

use godwit_events::agent::{GpuFault, Load};
use godwit_events::api::{QuarantineGpu, ReleaseGpu, TenantView};
use godwit_events::tenants::Tenants;
use godwit_events::units::Span;
use godwit_events::{Mig, MigSlice};
use godwit_scheduler::{Answer, Input};

use crate::cluster::Cluster;
use crate::commands::Said;
use crate::words::Words;

impl Cluster {
    pub(crate) fn dispatch_sharing(&mut self, command: &str, words: &mut Words) -> Said {
        match command {
            "tenants" => return self.apply_tenants(words),
            "shares" => {
                return Ok(self
                    .state
                    .tenant_list(None, self.now)
                    .tenants
                    .iter()
                    .map(standing)
                    .collect());
            }
            "cards" => return Ok(self.shared_cards()),
            "quarantine" => self.tell(Input::Quarantine(QuarantineGpu {
                node: words.next(),
                gpu: words.next(),
                reason: None,
            }))?,
            "release" => {
                self.tell(Input::Release(ReleaseGpu { node: words.next(), gpu: words.next() }))?
            }
            "fault" => {
                let agent = self.agent(&words.next());
                let gpu = agent.join.info.gpus.get(words.next::<usize>());
                agent.faults.extend(
                    gpu.map(|gpu| GpuFault { gpu: gpu.uuid.clone(), reason: "Xid 79".into() }),
                );
            }
            "busy" => {
                let members = self.processes(words)?;
                let load = Load {
                    mean_busy_percent: Some(words.next()),
                    watched: Span::from_secs(60),
                    ..Load::default()
                };
                members.into_iter().for_each(|member| member.load = Some(load));
            }
            other => return self.dispatch_elastic(other, words),
        }
        Ok(Vec::new())
    }

    fn apply_tenants(&mut self, words: &mut Words) -> Said {
        let half_life = words.option("half_life").unwrap_or(Tenants::default().half_life);
        let file = format!("{{half_life: {half_life}, tenants: {{{}}}}}", words.map);
        let input = Input::SetTenants {
            tenants: Tenants::parse(file.as_bytes())?,
            dry_run: words.flag("dry"),
        };
        let Answer::Tenants(changes) = self.step(Some(input))? else { panic!("another answer") };
        Ok(changes.warnings.iter().map(|warning| format!("warning: {warning}")).collect())
    }

    fn shared_cards(&self) -> Vec<String> {
        let mut lines = Vec::new();
        for node in self.state.node_views() {
            for (index, gpu) in
                node.gpus.iter().enumerate().filter(|(_, gpu)| !gpu.portions.is_empty())
            {
                let parts = gpu.portions.iter().map(|part| {
                    let name = self.state.job_view(part.job, self.now).unwrap().name;
                    let size = part.mig.as_ref().map_or(part.gpus.to_string(), |slice| {
                        format!("{} at {}", slice.profile, slice.start)
                    });
                    format!("{name} {size}")
                });
                lines.push(format!(
                    "{}:{index} {}",
                    node.name,
                    parts.collect::<Vec<_>>().join(", ")
                ));
            }
        }
        lines
    }
}

fn standing(tenant: &TenantView) -> String {
    let TenantView { name, borrowed, recent, effective_weight, jobs, .. } = tenant;
    let used: f64 = tenant.used.values().fold(0.0, |sum, amount| sum + amount.as_f64());
    format!(
        "{name} uses {used}, borrows {borrowed}, lately {recent}, weighs {effective_weight:.2}; {} waiting",
        jobs.pending
    )
}

/// `switch`, `on`, or slices that were cut beforehand: `1g.10gb@0,2g.20gb@2`.
pub(crate) fn mig(word: &str, model: &str) -> Mig {
    let mut mig = Mig {
        switchable: word == "switch",
        profiles: Mig::known_profiles(&format!("{model}-80gb")),
        fixed: Vec::new(),
    };
    for (profile, start) in word.split(',').filter_map(|slice| slice.split_once('@')) {
        let size = mig.profile(profile).expect("a profile of this model").size;
        mig.fixed.push(MigSlice { profile: profile.into(), start: start.parse().unwrap(), size });
    }
    mig
}
