//! Fractions: limits through MPS, the watch on memory, and what is measured.

use godwit_events::units::ByteSize;
use godwit_events::{ExitStatus, Isolation, JobId, Portion};

use super::{MPS_CONTROL, STAY, tells, uses};
use crate::site::Site;

crate::scenarios![
    each_member_is_measured_by_its_own_processes,
    an_overrun_is_stopped_and_excuses_its_neighbour,
    a_failure_with_no_overrun_is_the_jobs_own,
    mps_limits_fractions_and_ends_with_the_last,
    the_mps_server_is_no_neighbour,
    without_an_answer_from_mps_a_share_is_advisory,
    mps_serves_one_user_of_a_card_at_a_time,
    real_cards_ignore_what_a_job_pretends,
];

const QUARTER: Option<Portion> = Some(Portion::Fraction { milli: 250 });
const QUARTER_BYTES: u64 = (81_559 << 20) / 4;
const LIMITS: &str = "$CUDA_MPS_PINNED_DEVICE_MEM_LIMIT $CUDA_MPS_ACTIVE_THREAD_PERCENTAGE";

async fn isolation(site: &mut Site, job: u64) -> Option<Isolation> {
    site.job(job, |member| member.started.then_some(member.isolation)).await
}

/// How busy a job is, once it is seen to use this much.
async fn busy_with(site: &mut Site, job: u64, mebibytes: u64) -> Option<u8> {
    let memory = ByteSize(mebibytes << 20);
    site.job(job, |member| member.load.filter(|load| load.memory == memory)).await.busy_percent
}

async fn mps_log(site: &Site, count: usize) -> Vec<String> {
    site.lines(&format!("stand-in/{MPS_CONTROL}.log"), count).await
}

async fn each_member_is_measured_by_its_own_processes(mut site: Site) {
    site.install_nvml();
    site.rejoin().await;
    let told = tells("$GODWIT_GPU_FRACTION $GODWIT_GPU_MEMORY $GODWIT_GPU_ISOLATION");
    // The second process has left its parent, as a daemon does.
    let orphan = format!("( ({}{STAY}) & )\n", uses(0, 200, 5));
    site.add_on(1, "GPU-0", QUARTER, &(uses(0, 1000, 30) + &orphan + &told + STAY));
    site.add_on(2, "GPU-0", QUARTER, &(uses(0, 4000, 0) + STAY));
    site.add_on(3, "GPU-1", None, &(uses(1, 80_000, 90) + STAY));
    site.send().await;
    assert_eq!(site.told(1).await, format!("0.25 {QUARTER_BYTES} advisory"));
    site.job(1, |m| m.load.filter(|l| (l.memory.0 >> 20, l.busy_percent) == (1200, Some(35))))
        .await;
    assert_eq!(busy_with(&mut site, 2, 4000).await, Some(0));
    assert_eq!(busy_with(&mut site, 3, 80_000).await, Some(90));
    assert_eq!(isolation(&mut site, 1).await, Some(Isolation::Advisory));
    assert_eq!(isolation(&mut site, 3).await, None);

    site.end(3, 0).await;
    site.add_on(4, "GPU-1", Some(Portion::Fraction { milli: 1000 }), STAY);
    site.send().await;
    assert_eq!(isolation(&mut site, 4).await, Some(Isolation::Isolated));
}

async fn an_overrun_is_stopped_and_excuses_its_neighbour(mut site: Site) {
    site.install_nvml();
    site.rejoin().await;
    // It fails the moment that the memory is taken, before any regular look could tell why.
    let starved = "until grep -q ' 30720 ' $SITE/stand-in/0.processes; do sleep 0.01; done; exit 1";
    site.add_on(1, "GPU-0", QUARTER, &(uses(0, 1000, 0) + &tells("ready") + starved));
    site.add_on(2, "GPU-0", QUARTER, STAY);
    site.add_on(3, "GPU-1", QUARTER, starved);
    site.send().await;
    site.told(1).await;
    let wait = "trap '' TERM; until [ -e $SITE/go ]; do sleep 0.02; done\n";
    site.add_on(4, "GPU-0", QUARTER, &(wait.to_owned() + &uses(0, 30_720, 0) + STAY));
    site.send().await;
    isolation(&mut site, 4).await;
    site.touch("go");

    for restart in [false, true] {
        if restart {
            site.rejoin().await;
        }
        let exit = site.exit_of(4).await;
        let ExitStatus::Overran(why) = &exit.status else { panic!("{exit:?}") };
        assert!(why.contains("used 30Gi") && why.contains("share is 19.9Gi") && !exit.stopped);
        assert_eq!(site.exit_of(1).await.status, ExitStatus::NeighbourOverran(JobId(4)));
        assert_eq!(site.exit_of(3).await.status, ExitStatus::Code(1), "it was on another card");
    }
    assert!(site.stored_output().await.0.contains("used 30Gi"));
    assert_eq!(site.end(2, 0).await.status, ExitStatus::Code(0));
}

async fn a_failure_with_no_overrun_is_the_jobs_own(mut site: Site) {
    site.install_nvml();
    site.rejoin().await;
    let all_of_its_share = (QUARTER_BYTES >> 20) as u32;
    site.add_on(1, "GPU-0", QUARTER, &(uses(0, all_of_its_share, 0) + STAY));
    site.add_on(2, "GPU-0", QUARTER, STAY);
    site.send().await;
    busy_with(&mut site, 1, all_of_its_share.into()).await;
    assert_eq!(site.end(2, 3).await.status, ExitStatus::Code(3));
    assert_eq!(site.end(1, 0).await.status, ExitStatus::Code(0));
}

async fn mps_limits_fractions_and_ends_with_the_last(mut site: Site) {
    site.install_nvml();
    site.install_mps();
    site.rejoin().await;
    let connected = "test -e $CUDA_MPS_PIPE_DIRECTORY/control || exit 9\n";
    let script = connected.to_owned() + &uses(0, 300, 40) + &tells(LIMITS) + STAY;
    site.add_on(1, "GPU-0", QUARTER, &script);
    site.send().await;
    assert_eq!(site.told(1).await, "0=20389M 25");
    assert_eq!(busy_with(&mut site, 1, 300).await, Some(40), "it is alone on the card");
    site.rejoin().await;
    site.add_on(2, "GPU-0", Some(Portion::Fraction { milli: 5 }), &script);
    site.send().await;
    assert_eq!(site.told(2).await, "0=407M 1");
    assert_eq!(busy_with(&mut site, 2, 300).await, None, "the driver cannot tell them apart");
    for job in [1, 2] {
        assert_eq!(isolation(&mut site, job).await, Some(Isolation::Limited));
    }

    // MPS caps each process, so several can still overrun together.
    let half = format!("({}{STAY}) &\n", uses(0, 15_000, 0));
    site.add_on(3, "GPU-0", QUARTER, &format!("{half}{half}wait"));
    site.send().await;
    assert!(matches!(site.exit_of(3).await.status, ExitStatus::Overran(_)));
    site.end(1, 0).await;
    let log = mps_log(&site, 1).await;
    assert!(
        log.len() == 1 && log[0].starts_with("start GPU-0 ") && log[0].ends_with(" 0 settings")
    );
    site.end(2, 0).await;
    assert_eq!(mps_log(&site, 2).await[1], "quit GPU-0");
}

async fn the_mps_server_is_no_neighbour(mut site: Site) {
    site.install_nvml();
    site.install_mps();
    site.rejoin().await;
    // A job of the other card plays the server.
    let named = "printf nvidia-cuda-mps-server > /proc/$BASHPID/comm\n".to_owned();
    site.add_on(1, "GPU-1", None, &(named + &uses(0, 30, 0) + &tells("ready") + STAY));
    site.send().await;
    site.told(1).await;
    site.add_on(2, "GPU-0", QUARTER, &(uses(0, 1000, 80) + STAY));
    site.send().await;
    site.job(2, |member| member.load.filter(|load| load.busy_percent == Some(80))).await;

    // The driver does not say how two clients divide the card's time.
    site.add_on(3, "GPU-0", QUARTER, &(uses(0, 2000, 10) + STAY));
    site.send().await;
    assert_eq!(busy_with(&mut site, 3, 2000).await, None);
}

async fn without_an_answer_from_mps_a_share_is_advisory(mut site: Site) {
    site.install_nvml();
    site.install_mps();
    site.put(&format!("{MPS_CONTROL}.broken"), "");
    site.rejoin().await;
    site.add_on(1, "GPU-0", QUARTER, &(tells(&format!("{LIMITS}$CUDA_MPS_PIPE_DIRECTORY")) + STAY));
    site.send().await;
    assert_eq!(site.told(1).await, " ");
    assert_eq!(isolation(&mut site, 1).await, Some(Isolation::Advisory));
}

async fn mps_serves_one_user_of_a_card_at_a_time(_: Site) {
    if !rustix::process::geteuid().is_root() {
        assert!(std::env::var_os("CI").is_none(), "CI must run as root");
        return eprintln!("skipping a test of MPS: only root can run jobs as several users");
    }
    let mut site = Site::with_walls(true, true).await;
    site.install_nvml();
    site.install_mps();
    site.rejoin().await;
    let script =
        tells("$(id -u) $GODWIT_GPU_ISOLATION $(ls ${CUDA_MPS_PIPE_DIRECTORY:-/no})") + STAY;
    let start = async |site: &mut Site, job, tenant: &str| {
        site.add_on(job, "GPU-0", QUARTER, &script).tenant = tenant.parse().unwrap();
        site.send().await;
        let told = site.told(job).await;
        told.split_once(' ').map(|(user, rest)| (user.to_owned(), rest.to_owned())).unwrap()
    };
    let (first, second) = (start(&mut site, 1, "a").await, start(&mut site, 2, "b").await);
    assert_eq!([first.1, second.1], ["limited control", "advisory "]);
    site.end(1, 0).await;
    assert_eq!(start(&mut site, 3, "b").await.1, "limited control");
    let started = |user| format!("start GPU-0 as {user} with 0 settings");
    assert_eq!(mps_log(&site, 3).await, [started(first.0), "quit GPU-0".into(), started(second.0)]);
}

async fn real_cards_ignore_what_a_job_pretends(mut site: Site) {
    site.install_nvml();
    site.rejoin().await;
    let pretend = r#"echo '{"memory": "70Gi", "xid": 79}' > $GODWIT_CONTROL_DIR/simulated_gpu"#;
    site.add_on(1, "GPU-0", QUARTER, &format!("{pretend}\n{}{STAY}", uses(0, 10, 0)));
    site.send().await;
    busy_with(&mut site, 1, 10).await;
    assert_eq!(site.end(1, 0).await.status, ExitStatus::Code(0));
    assert_eq!(site.report(|report| Some(report.faults)).await, []);
}
