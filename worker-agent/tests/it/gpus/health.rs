//! Faults of a card, as against those of a program.

use godwit_events::ExitStatus;
use godwit_events::agent::GpuFault;

use super::{STAY, tells};
use crate::site::Site;

crate::scenarios![
    only_a_fatal_xid_is_a_fault_and_it_comes_with_the_exit,
    a_fault_is_repeated_until_the_card_is_quarantined,
    uncorrected_errors_count_once,
    a_lost_card_keeps_its_place,
];

async fn faults(site: &mut Site) -> Vec<GpuFault> {
    site.report(|report| Some(report.faults).filter(|faults| !faults.is_empty())).await
}

/// Runs a job on a card, and returns the faults in the first report of its exit.
async fn faults_after(site: &mut Site, job: u64, gpu: &str, script: &str) -> Vec<GpuFault> {
    site.set.assignments.clear();
    site.add_on(job, gpu, None, script);
    site.send().await;
    site.report(|report| report.members[0].exit.as_ref().map(|_| report.faults.clone())).await
}

async fn quarantine(site: &mut Site, gpus: &[&str]) {
    site.set.quarantined = gpus.iter().map(ToString::to_string).collect();
    site.send().await;
    site.report(Some).await;
}

async fn only_a_fatal_xid_is_a_fault_and_it_comes_with_the_exit(mut site: Site) {
    site.install_nvml();
    site.rejoin().await;
    let raise = |xids| format!("printf '%s\\n' {xids} >> $SITE/stand-in/1.xids; exit 1");
    assert_eq!(faults_after(&mut site, 1, "GPU-1", &raise("13 31 43 45 68 94 109")).await, []);
    let fault = GpuFault { gpu: "GPU-1".into(), reason: "Xid 48 (double-bit ECC error)".into() };
    assert_eq!(faults_after(&mut site, 2, "GPU-1", &raise("43 48 119")).await, [fault]);
}

async fn a_fault_is_repeated_until_the_card_is_quarantined(mut site: Site) {
    site.install_nvml();
    site.rejoin().await;
    site.append("0.xids", "119");
    let fault = [GpuFault { gpu: "GPU-0".into(), reason: "Xid 119".into() }];
    assert_eq!(faults(&mut site).await, fault);
    site.rejoin().await;
    quarantine(&mut site, &["GPU-1"]).await;
    assert_eq!(faults(&mut site).await, fault);
    quarantine(&mut site, &["GPU-0"]).await;
    quarantine(&mut site, &[]).await;
    site.rejoin().await;
    assert_eq!(faults_after(&mut site, 1, "GPU-0", "true").await, []);
}

async fn uncorrected_errors_count_once(mut site: Site) {
    site.install_nvml();
    site.rejoin().await;
    // No agent is there to hear an event, but the card keeps count.
    site.agent = None;
    site.put("0.ecc", "2");
    site.rejoin().await;
    assert!(faults(&mut site).await[0].reason.starts_with("uncorrected ECC errors: 2"));
    quarantine(&mut site, &["GPU-0"]).await;
    quarantine(&mut site, &[]).await;
    site.rejoin().await;
    assert_eq!(faults_after(&mut site, 1, "GPU-0", "true").await, []);
    site.put("0.ecc", "3");
    assert!(faults(&mut site).await[0].reason.starts_with("uncorrected ECC errors: 3"));
}

async fn a_lost_card_keeps_its_place(mut site: Site) {
    site.install_nvml();
    site.allow_switching(true);
    let cards = site.rejoin().await;
    site.add_on(1, "GPU-1", None, &(tells("ready") + STAY));
    site.send().await;
    site.told(1).await;
    site.put("0.lost", "");
    assert_eq!(faults(&mut site).await[0].gpu, "GPU-0");
    quarantine(&mut site, &["GPU-0"]).await;
    assert_eq!(site.rejoin().await, cards);
    assert_eq!(site.end(1, 0).await.status, ExitStatus::Code(0));
    // Releasing it does not bring it back.
    quarantine(&mut site, &[]).await;
    let again = faults(&mut site).await;
    assert!(again.len() == 1 && again[0].reason.contains("does not answer"), "{again:?}");
}
