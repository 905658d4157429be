//! Slices: how cards are described, and what is cut, kept and destroyed.

use std::fs;

use godwit_events::units::ByteSize;
use godwit_events::{ExitStatus, Isolation, Mig, MigSlice, Portion};

use super::{STAY, tells, uses};
use crate::site::{Site, eventually};

crate::scenarios![
    a_card_offers_mig_only_in_that_mode_or_by_opting_in,
    slices_are_cut_side_by_side_and_destroyed_after_use,
    slices_cut_beforehand_are_used_and_never_destroyed,
    without_root_only_slices_cut_beforehand_are_offered,
    a_busy_slice_is_left_until_its_process_is_gone,
    a_restarted_agent_knows_its_own_slices,
    what_the_driver_refuses_is_the_nodes_fault,
    simulated_cards_keep_the_same_rules,
];

fn slice(profile: &str, start: u8, size: u8) -> MigSlice {
    MigSlice { profile: profile.into(), start, size }
}

fn part(profile: &str, start: u8, size: u8) -> Option<Portion> {
    Some(Portion::Mig(slice(profile, start, size)))
}

fn tell_and_stay() -> String {
    tells("$CUDA_VISIBLE_DEVICES") + STAY
}

/// Where the first card's slices start.
fn starts(site: &Site) -> Vec<u8> {
    (0..8).filter(|start| site.has(&format!("0.slice.{start}"))).collect()
}

async fn node_fault(site: &mut Site, job: u64) -> String {
    site.send().await;
    match site.exit_of(job).await.status {
        ExitStatus::NodeFault(why) => why,
        other => panic!("job {job} {other}"),
    }
}

async fn a_card_offers_mig_only_in_that_mode_or_by_opting_in(mut site: Site) {
    site.install_nvml();
    site.put("1.mig", "");
    let cards = site.rejoin().await;
    assert_eq!((cards[0].uuid.as_str(), cards[0].model.as_str()), ("GPU-0", "h100-80gb"));
    let profiles = Mig::known_profiles("h100-80gb");
    let stays = Mig { switchable: false, profiles, fixed: Vec::new() };
    assert_eq!([&cards[0].mig, &cards[1].mig], [&None, &Some(stays.clone())]);
    site.add_on(1, "GPU-0", part("1g.10gb", 0, 1), "true");
    assert!(node_fault(&mut site, 1).await.contains("MIG is off"));
    site.add_on(2, "GPU-1", None, "true");
    assert!(node_fault(&mut site, 2).await.contains("may not be switched"));
    assert!(!site.has("0.mig") && site.has("1.mig"));

    site.allow_switching(true);
    let switchable = Some(Mig { switchable: true, ..stays });
    assert!(site.rejoin().await.iter().all(|card| card.mig == switchable));
}

async fn slices_are_cut_side_by_side_and_destroyed_after_use(mut site: Site) {
    site.install_nvml();
    site.allow_switching(true);
    site.rejoin().await;
    let told = tells("$CUDA_VISIBLE_DEVICES $GODWIT_GPU_MEMORY $GODWIT_GPU_FRACTION");
    site.add_on(1, "GPU-0", part("3g.40gb", 4, 4), &(uses(0, 30_000, 0) + &told + STAY));
    site.add_on(2, "GPU-0", part("1g.10gb", 1, 1), &(uses(0, 700, 0) + &told + STAY));
    site.send().await;
    assert_eq!(site.told(1).await, format!("MIG-0-4 {} 1", 40_448_u64 << 20));
    assert_eq!(site.told(2).await, format!("MIG-0-1 {} 1", 9_984_u64 << 20));
    assert_eq!(starts(&site), [1, 4]);
    let member = site.job(2, |m| (m.load?.memory.0 > 0).then_some(m)).await;
    let load = member.load.unwrap();
    assert_eq!(member.isolation, Some(Isolation::Isolated));
    assert_eq!((load.memory, load.busy_percent), (ByteSize(700 << 20), None));

    assert_eq!(site.end(1, 0).await.status, ExitStatus::Code(0));
    assert_eq!(starts(&site), [1]);
    // This one must wait for the dropped job's slice to go, and then for the mode to change.
    site.set.assignments.clear();
    site.add_on(3, "GPU-0", None, &tell_and_stay());
    site.send().await;
    assert_eq!(site.told(3).await, "GPU-0");
    assert!(starts(&site).is_empty() && !site.has("0.mig"));
}

async fn slices_cut_beforehand_are_used_and_never_destroyed(mut site: Site) {
    site.install_nvml();
    site.allow_switching(true);
    site.put("0.mig", "");
    site.put("0.slice.0", "20 1");
    site.put("0.slice.2", "14 0");
    let mig = site.rejoin().await.remove(0).mig.unwrap();
    assert_eq!((mig.switchable, &mig.fixed), (false, &vec![slice("1g.10gb+me", 0, 1)]));
    assert!(mig.profile("1g.10gb+me").unwrap().starts.is_empty());
    // The instance at 2 has no compute instance, so it is of no use, and in the way.
    assert_eq!(mig.profile("2g.20gb").unwrap().starts, [0, 4]);

    site.add_on(1, "GPU-0", part("1g.10gb+me", 0, 1), &tell_and_stay());
    site.add_on(2, "GPU-0", part("3g.40gb", 4, 4), &tell_and_stay());
    site.send().await;
    assert_eq!([site.told(1).await, site.told(2).await], ["MIG-0-0", "MIG-0-4"]);
    site.end(1, 0).await;
    site.end(2, 0).await;
    // Nor is one taken over that appears just where the agent was to cut the same.
    site.put("0.slice.4", "9 1");
    site.add_on(3, "GPU-0", part("3g.40gb", 4, 4), "true");
    assert!(node_fault(&mut site, 3).await.contains("did not cut"));
    assert_eq!(site.rejoin().await.remove(0).mig.unwrap().fixed.len(), 2);
    assert_eq!(starts(&site), [0, 2, 4]);
}

async fn without_root_only_slices_cut_beforehand_are_offered(mut site: Site) {
    site.install_nvml();
    for (file, text) in
        [("0.mig", ""), ("0.slice.0", "14 1"), ("0.slice.4", "9 1"), ("unprivileged", "")]
    {
        site.put(file, text);
    }
    let mig = site.rejoin().await.remove(0).mig.unwrap();
    assert!(mig.profiles.iter().all(|profile| profile.starts.is_empty()));
    let sizes: Vec<_> = mig.fixed.iter().map(|s| (s.profile.as_str(), s.size)).collect();
    assert_eq!(sizes, [("3g.40gb", 4), ("2g.20gb", 2)]);
    site.add_on(1, "GPU-0", Some(Portion::Mig(mig.fixed[0].clone())), &tell_and_stay());
    site.send().await;
    assert_eq!(site.told(1).await, "MIG-0-4");
}

async fn a_busy_slice_is_left_until_its_process_is_gone(mut site: Site) {
    site.install_nvml();
    site.put("0.mig", "");
    site.rejoin().await;
    site.add_on(1, "GPU-0", part("1g.10gb", 5, 1), &tell_and_stay());
    site.send().await;
    site.told(1).await;
    site.add_on(2, "GPU-0", part("3g.40gb", 4, 4), "true");
    assert!(node_fault(&mut site, 2).await.contains("still using it"));

    // A process that is no job's.
    site.append("0.processes", &format!("{} 100 0 5 0", std::process::id()));
    assert_eq!(site.end(1, 0).await.status, ExitStatus::Code(0));
    site.add_on(3, "GPU-0", part("3g.40gb", 4, 4), "true");
    assert!(node_fault(&mut site, 3).await.contains("cannot destroy the 1g.10gb slice at slot 5"));
    assert_eq!(fs::read_to_string(site.path("stand-in/0.slice.5")).unwrap(), "19 1\n");
    site.put("0.processes", "");
    eventually("the slice to go", async || starts(&site).is_empty().then_some(())).await;
}

async fn a_restarted_agent_knows_its_own_slices(mut site: Site) {
    site.install_nvml();
    site.allow_switching(true);
    let cards = site.rejoin().await;
    site.add_on(1, "GPU-0", part("2g.20gb", 0, 2), &tell_and_stay());
    site.add_on(2, "GPU-0", part("2g.20gb", 2, 2), &tell_and_stay());
    site.send().await;
    let _ = (site.told(1).await, site.told(2).await);
    site.agent = None;
    fs::write(site.path("end-1"), "0").unwrap();
    assert_eq!(site.rejoin().await, cards);
    assert_eq!(site.exit_of(1).await.status, ExitStatus::Code(0));
    assert_eq!(starts(&site), [2]);
    assert_eq!(site.job(2, |m| m.load.and(m.isolation)).await, Isolation::Isolated);
    site.end(2, 0).await;

    // Once the opt-in is withdrawn, the card is put back as it was found.
    assert!(site.has("0.mig"));
    site.allow_switching(false);
    assert_eq!(site.rejoin().await[0].mig, None);
    assert!(!site.has("0.mig"));
}

async fn what_the_driver_refuses_is_the_nodes_fault(mut site: Site) {
    site.install_nvml();
    site.allow_switching(true);
    site.put("1.stuck", "");
    site.rejoin().await;
    site.add_on(1, "GPU-1", part("1g.10gb", 0, 1), "true");
    let why = node_fault(&mut site, 1).await;
    assert!(why.contains("cannot switch GPU-1 to MIG mode") && why.contains("reboot"), "{why}");
    site.add_on(2, "GPU-0", part("3g.40gb", 2, 4), "true");
    assert!(node_fault(&mut site, 2).await.contains("no such placement"));
    site.add_on(3, "GPU-9", part("3g.40gb", 0, 4), "true");
    assert!(node_fault(&mut site, 3).await.contains("no GPU GPU-9"));
    assert!(starts(&site).is_empty());
}

async fn simulated_cards_keep_the_same_rules(mut site: Site) {
    assert_eq!(site.rejoin().await[0].mig, None);
    site.allow_switching(true);
    let cards = site.rejoin().await;
    let gpu = &cards[0].uuid;
    site.add_on(1, gpu, part("3g.40gb", 2, 4), "true");
    assert!(node_fault(&mut site, 1).await.contains("no such placement"));
    site.add_on(2, gpu, part("3g.40gb", 4, 4), &tell_and_stay());
    site.send().await;
    assert!(site.told(2).await.starts_with("MIG-"));
    assert_eq!(site.rejoin().await, cards);
    site.end(2, 0).await;
    site.add_on(3, gpu, part("7g.80gb", 0, 8), "true");
    site.send().await;
    assert_eq!(site.exit_of(3).await.status, ExitStatus::Code(0));
}
