//! What a job is given, and what is said of it afterwards.

use std::fs;

use godwit_events::agent::{Peer, Task};
use godwit_events::api::{ErrorCode, LogEnd};
use godwit_events::spec::{JobSpec, Run};
use godwit_events::{ExitStatus, JobId};

use crate::site::{Site, eventually, node, text_of};

crate::scenarios![
    a_failure_comes_with_its_last_lines_and_a_stored_log,
    a_job_gets_the_contract_and_nothing_of_the_agents,
    a_missing_program_cannot_start,
    a_job_starts_in_its_workdir,
    output_can_be_followed_to_its_end,
    a_dropped_attempt_leaves_no_folder,
    a_start_that_the_node_has_no_record_of_is_not_repeated,
];

async fn a_failure_comes_with_its_last_lines_and_a_stored_log(mut site: Site) {
    site.start("false; seq 5000; echo oops >&2; exit 3", "").await;
    let exit = site.exit().await;
    assert_eq!((exit.status, exit.stopped, exit.finished), (ExitStatus::Code(3), false, false));
    assert!(exit.tail.contains("\n5000\n") && exit.tail.len() <= 2048, "{}", exit.tail);
    let (text, ended) = site.stored_output().await;
    assert!(ended && text.starts_with("1\n2\n") && text.contains("oops\n"));
}

async fn a_job_gets_the_contract_and_nothing_of_the_agents(mut site: Site) {
    let script = "env; readlink /proc/self/fd/0; [ -e /proc/self/fd/9 ] || echo closed
        exec grep -E 'Sig(Ign|Blk)' /proc/self/status";
    let member = site.add(7, script, "name: demo\nenv: {PET_NNODES: '1:2'}\ncheckpoint: true");
    (member.rank, member.gpus) = (1, vec!["GPU-a".into(), "GPU-b".into()]);
    member.gang.push(Peer { node: node(), address: "other".into(), gpus: 2, has_left: false });
    member.task = Some(Task { array: JobId(5), index: 4 });
    site.send().await;
    site.exit().await;
    let (text, _) = site.stored_output().await;
    let expected = "GODWIT_JOB_ID=7 GODWIT_JOB_NAME=demo GODWIT_ATTEMPT=1 GODWIT_NODE=node-1 \
        GODWIT_NODE_RANK=1 GODWIT_NUM_NODES=2 GODWIT_GPUS=2 GODWIT_TOTAL_GPUS=3 \
        GODWIT_ARRAY_ID=5 GODWIT_ARRAY_INDEX=4 GODWIT_RESUME_FROM= PYTHONUNBUFFERED=1 \
        CUDA_VISIBLE_DEVICES=GPU-a,GPU-b MASTER_ADDR=127.0.0.1 PET_MASTER_PORT=29500 \
        PET_NNODES=1:2 PET_NPROC_PER_NODE=2 PET_SHUTDOWN_TIMEOUT=120 /dev/null closed \
        SigIgn:\t0000000000000000 SigBlk:\t0000000000000000";
    for line in expected.split(' ') {
        assert!(text.lines().any(|printed| printed == line), "{line} is missing");
    }
    assert!(!text.contains("GODWIT_TEST_"));
    let manual = include_str!("../../../docs/checkpoints.md");
    for name in text.lines().filter_map(|line| Some(line.split_once('=')?.0)) {
        let is_ours = name.starts_with("GODWIT_") || name.starts_with("PET_");
        assert!(!is_ours || manual.contains(&format!("`{name}`")), "{name} is undocumented");
    }
}

async fn a_missing_program_cannot_start(mut site: Site) {
    site.add(1, "true", "").spec = JobSpec::new(Run::Args(vec!["no-such-program".into()])).into();
    site.send().await;
    let (started, exit) = site.member(|member| Some((member.started, member.exit?))).await;
    assert!(!started && matches!(exit.status, ExitStatus::CannotStart(_)), "{exit:?}");
    assert!(site.stored_output().await.0.contains("no-such-program"));
}

async fn a_job_starts_in_its_workdir(mut site: Site) {
    fs::create_dir(site.path("project")).unwrap();
    fs::write(site.path("project/greeting"), "hello").unwrap();
    let workdir = site.upload_workdir("project").await;
    site.add(1, "cat greeting", "").workdir = Some(workdir);
    site.send().await;
    assert_eq!(site.exit().await.status, ExitStatus::Code(0));
    assert_eq!(site.stored_output().await, ("hello".into(), true));
}

async fn output_can_be_followed_to_its_end(mut site: Site) {
    site.start("echo one; until [ -e $SITE/go ]; do sleep 0.01; done; echo two", "").await;
    site.member(Some).await;
    assert_eq!(site.read_output(2, 0).await.unwrap_err().code, ErrorCode::NotFound);
    let shipped = async || Some(site.stored_output().await).filter(|(text, _)| !text.is_empty());
    assert_eq!(eventually("a shipment", shipped).await, ("one\n".into(), false));
    let first = site.read_output(1, 0).await.unwrap();
    assert_eq!((text_of(&first.data).as_str(), first.end), ("one\n", None));
    site.touch("go");
    site.exit().await;
    let rest = site.read_output(1, first.data.len()).await.unwrap();
    assert_eq!((text_of(&rest.data).as_str(), rest.end), ("two\n", Some(LogEnd::Complete)));
}

async fn a_dropped_attempt_leaves_no_folder(mut site: Site) {
    site.start("mkdir -p a/b; chmod 500 a", "").await;
    site.exit().await;
    let attempts = site.path("data/attempts");
    assert_eq!(fs::read_dir(&attempts).unwrap().count(), 1);
    site.set.assignments.clear();
    site.send().await;
    eventually("clean-up", async || (fs::read_dir(&attempts).ok()?.count() == 0).then_some(()))
        .await;
}

async fn a_start_that_the_node_has_no_record_of_is_not_repeated(mut site: Site) {
    site.add(1, "touch $SITE/ran", "").started = true;
    site.send().await;
    assert!(matches!(site.exit().await.status, ExitStatus::NodeFault(_)));
    assert!(!site.path("ran").exists());
    assert_eq!(site.stored_output().await, (String::new(), false));
}
