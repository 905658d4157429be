//! The commands for policies, resizing and moving.
//!
//! | command | what happens |
//! |---|---|
//! | `policy [NAME] [key=value...]` | as an admin would |
//! | `replan` | the leader re-optimises, once |
//! | `propose`, `accept` | the two halves of that, so that the proposal can go stale |
//! | `run 60s` | time passes, with a re-optimisation at every interval |
//! | `trainer NAME [PROGRAM]` | jobs of this name work, save and stop by themselves |
//! | `progress JOB 100 [total=]` | the job reports this step |
//! | `migrate JOB [to=n1,n2] [attempt=] [force]` | as a user would |
//! | `plan NAME {gpus: 4}` | what a submission would do |
//! | `peers JOB` | the addresses that its ranks are given |
//!
//! `PROGRAM` is any of `curve=linear|good|poor`, `steps=`, `fast-on=MODEL` (three times as fast),
//! `start=5s` and `save=2s`.

use godwit_events::Progress;
use godwit_events::api::{Migrate, SetPolicy};
use godwit_events::units::Span;
use godwit_scheduler::{Answer, Input, Proposal, replan};

use crate::cluster::Cluster;
use crate::commands::{Said, job_file};
use crate::words::Words;
use crate::{moves, show};

impl Cluster {
    pub(crate) fn dispatch_elastic(&mut self, command: &str, words: &mut Words) -> Said {
        match command {
            "policy" => self.tell(Input::AdjustPolicy(policy_change(words)))?,
            "replan" => return Ok(self.accept(replan(&self.state, self.now))),
            "propose" => self.proposal = replan(&self.state, self.now),
            "accept" => return Ok(self.accept(self.proposal.clone())),
            "run" => self.run_for(words.next()),
            "trainer" => self.trainers.define(words),
            "progress" => {
                let (total, members) = (words.option("total"), self.processes(words)?);
                let progress = Some(Progress { step: words.next(), total });
                members.into_iter().for_each(|member| member.progress = progress);
            }
            "migrate" => return self.migrate(words),
            "plan" => {
                let spec = job_file(words);
                let forecast = self.state.forecast(&self.settings, &self.tenant, spec, self.now)?;
                return Ok(show::forecast(&forecast));
            }
            "peers" => {
                let job = self.job(words)?;
                let mut members = self
                    .agents
                    .values()
                    .filter(|agent| agent.connected)
                    .flat_map(|agent| agent.members.values());
                let gang = &members.find(|member| member.is_running(job)).unwrap().assignment.gang;
                return Ok(gang.iter().map(|peer| peer.address.clone()).collect());
            }
            other => panic!("there is no command {other:?}"),
        }
        Ok(Vec::new())
    }

    fn accept(&mut self, proposal: Proposal) -> Vec<String> {
        let (before, told) = (self.state.clone(), self.log.len());
        let verdict = if proposal.is_empty() { "nothing is proposed" } else { "it is dropped" };
        self.step(Some(Input::Replan(proposal))).unwrap();
        let Some(batch) = self.log.get(told) else { return vec![verdict.into()] };
        moves::minimum_runs_are_kept(&before, batch);
        moves::nobody_is_stopped_in_vain(self, batch);
        Vec::new()
    }

    fn run_for(&mut self, span: Span) {
        let end = self.now + span;
        while self.now < end {
            self.advance(self.state.policy().interval.min(end.since(self.now)));
            self.accept(replan(&self.state, self.now));
            self.settle();
        }
    }

    fn migrate(&mut self, words: &mut Words) -> Said {
        let (to, force) = (words.option::<String>("to"), words.flag("force"));
        let to = to.iter().flat_map(|to| to.split(',')).map(|node| node.parse().unwrap()).collect();
        let attempt = words.option("attempt");
        let (tenant, request) =
            (self.tenant.clone(), Migrate { job: words.next(), attempt, to, force });
        let Answer::Migration(answer) = self.step(Some(Input::Migrate { tenant, request }))? else {
            panic!("another answer")
        };
        Ok(vec![format!("attempt {} moves to {}", answer.attempt, show::shares(&answer.to))])
    }
}

fn policy_change(words: &mut Words) -> SetPolicy {
    let mut change = SetPolicy::default();
    while let Some(word) = words.maybe_next::<String>() {
        match word.split_once('=') {
            Some((key, value)) => drop(change.settings.insert(key.into(), value.into())),
            None => change.name = Some(word),
        }
    }
    change
}
