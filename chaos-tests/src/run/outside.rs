//! The faults that come from outside a process, which only a cluster of the run's own can be given.

use std::fs;

use anyhow::{Context, Result, ensure};
use futures_util::future::join_all;
use godwit_events::api::{ListNodes, ReleaseGpu};
use rustix::fs::{CWD, RenameFlags, renameat_with};
use rustix::process::Signal;
use tokio::time::sleep;

use super::journal::Journal;
use super::own::OwnCluster;
use super::site::Member;
use super::strike::Strike;
use crate::hook::Role;

impl Strike<'_> {
    pub(super) async fn kill(&self, own: &OwnCluster) -> Result<String> {
        self.while_down(own, Signal::KILL, async || Ok(())).await
    }

    pub(super) async fn restart(&self, own: &OwnCluster) -> Result<String> {
        self.while_down(own, Signal::TERM, async || Ok(())).await
    }

    pub(super) async fn pause(&self, own: &OwnCluster) -> Result<String> {
        let signal_all =
            |signal| self.members.iter().try_for_each(|m| own.process(m).signal(signal));
        signal_all(Signal::STOP)?;
        self.landed.notify_one();
        sleep(self.lasting.as_duration()).await;
        let were_stopped = self.members.iter().all(|member| own.process(member).is_stopped());
        signal_all(Signal::CONT)?;
        ensure!(were_stopped, "the kernel did not show it as stopped");
        Ok(format!("the kernel showed pid {} as stopped", self.pids(own)))
    }

    pub(super) async fn wipe_jetstream(&self, own: &OwnCluster) -> Result<String> {
        let mut streams = 0;
        let wipe = async || {
            for folder in self.members.iter().map(|server| own.jetstream(server)) {
                let accounts =
                    fs::read_dir(folder.join("jetstream")).into_iter().flatten().flatten();
                let listed = accounts.filter_map(|it| fs::read_dir(it.path().join("streams")).ok());
                streams += listed.flatten().count();
                fs::remove_dir_all(&folder).context("it has no JetStream")?;
            }
            Ok(())
        };
        self.while_down(own, Signal::KILL, wipe).await?;
        ensure!(streams > 0, "its JetStream held no stream");
        Ok(format!("{streams} streams were deleted from disk"))
    }

    /// Its nodes come back as new machines. Its coordinators and its store keep their disks.
    pub(super) async fn lose_region(&self, own: &OwnCluster) -> Result<String> {
        let region = self.members[0].region.as_deref().context("the cluster has no regions")?;
        let (store, aside) =
            (own.path(&format!("stores/{region}")), own.path(&format!("{region}.lost")));
        // In one step, or a writer could make an empty folder where the store was.
        let swap = || renameat_with(CWD, &store, CWD, &aside, RenameFlags::EXCHANGE);
        let lose = async || {
            fs::write(&aside, "")?;
            swap()?;
            let nodes = self.members.iter().filter(|member| member.role == Role::Agent);
            let vanish = |node: &Member| {
                let disk = own.path(&format!("nodes/{}", node.name));
                tokio::task::spawn_blocking(move || godwit_worker_agent::forget_machine(&disk))
            };
            join_all(nodes.map(vanish)).await.into_iter().try_for_each(|gone| gone?)
        };
        let (pids, down) = (self.pids(own), self.take_down(own, Signal::KILL, lose).await);
        if aside.is_dir() {
            swap()?;
        }
        self.bring_back(own)?;
        down.map(|()| format!("pid {pids} ended, with the jobs and the store of {region}"))
    }

    pub(super) async fn break_cards(&self, own: &OwnCluster, xid: u64) -> Result<String> {
        let cards = join_all(self.members.iter().map(|node| self.break_card(own, node, xid))).await;
        let cards = cards.into_iter().collect::<Result<Vec<_>>>()?;
        Ok(format!("the cluster quarantined {}", cards.join(", ")))
    }

    /// A simulated card has the troubles that the job on it pretends.
    async fn break_card(&self, own: &OwnCluster, node: &Member, xid: u64) -> Result<String> {
        let is_there = |journal: &Journal| {
            let run = &journal.execution;
            run.node == node.name && !run.devices.is_empty() && journal.is_alive()
        };
        let (mut struck, mut broken) = (Vec::new(), None);
        for _ in 0..3 {
            let journals = Journal::all_in(&own.records()).into_iter().filter(is_there);
            // Among first attempts if it can, since a job that breaks card after card is suspended.
            let newest = |it: &Journal| (it.execution.attempt.number == 1, it.execution.started);
            if let Some(victim) = journals.max_by_key(newest) {
                // This fails if the job has just ended.
                let _ =
                    fs::write(victim.control.join("simulated_gpu"), format!("{{\"xid\": {xid}}}"));
                struck.extend(victim.execution.devices);
                self.landed.notify_one();
            }
            sleep(self.lasting.as_duration()).await;
            let nodes = self.site.call(&ListNodes {}).await?;
            let view = nodes.into_iter().find(|view| view.name.as_str() == node.name);
            for (view, gpu) in view.iter().flat_map(|view| view.gpus.iter().map(move |g| (view, g)))
            {
                if gpu.quarantine.is_some() {
                    let release = ReleaseGpu { node: view.name.clone(), gpu: gpu.uuid.clone() };
                    self.site.call(&release).await?;
                    // Any other is from an earlier fault, which the cluster heard of too late.
                    broken = broken.or(Some(release.gpu).filter(|gpu| struck.contains(gpu)));
                }
            }
            if broken.is_some() {
                break;
            }
        }
        broken.with_context(|| format!("no card of {} was quarantined", node.name))
    }

    async fn while_down(
        &self,
        own: &OwnCluster,
        signal: Signal,
        meanwhile: impl AsyncFnOnce() -> Result<()>,
    ) -> Result<String> {
        let (pids, down) = (self.pids(own), self.take_down(own, signal, meanwhile).await);
        self.bring_back(own)?;
        down.map(|()| format!("pid {pids} ended, and {} took over", self.pids(own)))
    }

    async fn take_down(
        &self,
        own: &OwnCluster,
        signal: Signal,
        meanwhile: impl AsyncFnOnce() -> Result<()>,
    ) -> Result<()> {
        self.members.iter().try_for_each(|member| own.process(member).signal(signal))?;
        let are_gone = async || self.members.iter().all(|member| own.process(member).has_ended());
        self.landed.notify_one();
        self.site.until("it has ended", are_gone).await?;
        meanwhile().await?;
        sleep(self.lasting.as_duration()).await;
        Ok(())
    }

    fn bring_back(&self, own: &OwnCluster) -> Result<()> {
        for member in self.members.iter().filter(|member| own.process(member).has_ended()) {
            own.process(member).start_again()?;
        }
        Ok(())
    }

    fn pids(&self, own: &OwnCluster) -> String {
        let pids = self.members.iter().map(|member| own.process(member).pid().to_string());
        pids.collect::<Vec<_>>().join(", ")
    }
}
