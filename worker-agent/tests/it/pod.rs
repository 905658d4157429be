//! A pod's sidecar and its job's first process, with the test as their kubelet. There are no
//! containers here; `integrations/kubernetes/tests/test_real_kubelet.py` has those.

use std::fs;
use std::path::PathBuf;
use std::process::{Command as Process, ExitCode};
use std::time::Duration;

use godwit_events::agent::exec::{Answer, Exec, Party, Relayed, Step};
use godwit_events::agent::pod::{Berth, FOLDER, SHARED, godwit_in};
use godwit_events::agent::{Assignment, Peer};
use godwit_events::api::Reply;
use godwit_events::units::Span;
use godwit_events::{ExitStatus, JobId, StopManner, codec, subjects};
use godwit_worker_agent::{Config, pod};
use rustix::process::Signal;
use serde_json::{Value, json};

use crate::checkpoints::commit;
use crate::site::{Owned, Site, attempt, block_on, eventually, node, signal, stop, text_of};

crate::scenarios![
    an_evicted_job_saves_and_its_next_pod_resumes,
    a_sidecar_speaks_only_for_its_own_member_and_adopts_it,
    a_stop_does_not_wait_for_the_image,
    a_lease_that_was_renewed_while_the_image_came_still_holds,
    a_job_cannot_blame_its_node_or_a_neighbour,
    a_pod_without_the_store_says_so,
];

pub(crate) fn be_a_container_if_asked() -> Option<ExitCode> {
    let setting = |name| std::env::var(format!("GODWIT_TEST_{name}")).ok();
    let root = PathBuf::from(setting("POD")?);
    let ended = match setting("BERTH") {
        Some(berth) => {
            let config = Config::new(node(), setting("NATS")?.parse().unwrap(), root);
            let berth = serde_json::from_str(&berth).unwrap();
            block_on(pod::run_sidecar(config, berth, std::future::pending()))
        }
        None => block_on(pod::run_job(&root, Span::from_secs(60))),
    };
    ended.unwrap();
    Some(ExitCode::SUCCESS)
}

struct Pod {
    root: PathBuf,
    sidecar_command: Process,
    sidecar: Option<Owned>,
}

impl Pod {
    /// For the newest assignment. The set is sent before the sidecar listens, as a bridge's is.
    async fn start(site: &mut Site, store: &str) -> Self {
        site.agent = None;
        site.send().await;
        let Assignment { attempt, rank, .. } = *site.set.assignments.last().unwrap();
        let berth = Berth {
            node: node(),
            region: "default".into(),
            incarnation: site.set.incarnation,
            stamp: site.set.stamp,
            attempt,
            rank,
            peers: "pod-{rank}.jobs".into(),
        };
        let root = site.path(&format!("pod-{}", attempt.number));
        let mut command = Process::new(std::env::current_exe().unwrap());
        command.env("GODWIT_TEST_POD", &root).env("GODWIT_TEST_NATS", site.nats_url());
        command.env("GODWIT_TEST_BERTH", serde_json::to_string(&berth).unwrap());
        let sidecar = Some(Owned::spawn(&mut command));
        site.answer_probe(store).await;
        site.answer_stale_report().await;
        Self { root, sidecar_command: command, sidecar }
    }

    async fn await_set_up(&self) {
        let root = self.root.clone();
        let probe = std::thread::spawn(move || pod::await_set_up(&root));
        eventually("the startup probe", async || probe.is_finished().then_some(())).await;
        for (name, _) in SHARED {
            assert!(self.root.join(FOLDER).join(name).exists(), "{name} cannot be mounted");
        }
    }

    fn record(&self, name: &str) -> PathBuf {
        self.root.join(FOLDER).join("agent").join(name)
    }

    fn forge(&self, name: &str, record: &Value) {
        let sum = godwit_artifacts::digest(record.to_string().as_bytes());
        let whole = json!({"version": 1, "record": record, "blake3": sum});
        fs::write(self.record(name), format!("{whole}\n")).unwrap();
    }

    async fn start_job(&self, site: &Site) -> Owned {
        self.await_set_up().await;
        let [loader, args @ ..] = godwit_in(self.root.to_str().unwrap());
        let mut command = Process::new(loader);
        command.args(args).env("GODWIT_TEST_POD", &self.root).env("SITE", site.path(""));
        Owned::spawn(command.env("GODWIT_SECRET_KEY", "hunter2").env_remove("CUDA_VISIBLE_DEVICES"))
    }
}

impl Drop for Pod {
    fn drop(&mut self) {
        self.sidecar = None;
        godwit_worker_agent::stop_jobs(&self.root, Duration::ZERO).unwrap();
    }
}

async fn an_evicted_job_saves_and_its_next_pod_resumes(mut site: Site) {
    let script = r#"
        [ -z "$GODWIT_RESUME_FROM" ] || exec cat $GODWIT_RESUME_FROM/state
        echo $KEY $MASTER_ADDR $GODWIT_GPUS ${CUDA_VISIBLE_DEVICES-unset} > $SITE/given
        until [ -e $GODWIT_CONTROL_DIR/stop ]; do sleep 0.01; done
        cd $GODWIT_CHECKPOINT_DIR; mkdir last; echo saved > last/state; touch last/DONE"#;
    let member = site.add(1, script, "image: torch\nsecrets: [KEY]\ncheckpoint: true");
    member.gang.push(Peer { node: "other".parse().unwrap(), ..member.gang[0].clone() });
    let pod = Pod::start(&mut site, "store").await;
    let mut job = pod.start_job(&site).await;
    assert_eq!(site.lines("given", 1).await, ["hunter2 pod-0.jobs 1 unset"]);

    signal(job.pid(), Signal::TERM);
    assert_eq!(site.exit().await.status, ExitStatus::NodeFault("its pod was deleted".into()));
    let checkpoint = commit(&mut site).await;
    assert!(job.status().is_none(), "the kubelet would have ended the sidecar");

    let member = site.set.assignments.last_mut().unwrap();
    (member.attempt.number, member.resume, member.saves_started) = (2, Some(checkpoint), 0);
    member.kept_entries.clear();
    let next = Pod::start(&mut site, "store").await;
    assert!(eventually("the first pod's end", async || job.status()).await.success());
    let _job = next.start_job(&site).await;
    assert_eq!(site.exit().await.status, ExitStatus::Code(0));
    assert_eq!(site.stored_output().await, ("saved\n".into(), true));
}

async fn a_sidecar_speaks_only_for_its_own_member_and_adopts_it(mut site: Site) {
    site.add(2, "touch $SITE/stranger", "image: torch");
    site.add(1, "echo ready; until [ -e $SITE/go ]; do sleep 0.01; done; exit 3", "image: torch");
    let mut pod = Pod::start(&mut site, "store").await;
    let restart = async |pod: &mut Pod, site: &mut Site| {
        pod.sidecar = None;
        pod.sidecar = Some(Owned::spawn(&mut pod.sidecar_command));
        site.answer_stale_report().await;
        site.send().await;
    };
    // While the kubelet fetches the image.
    pod.await_set_up().await;
    restart(&mut pod, &mut site).await;
    site.member(Some).await;
    let _job = pod.start_job(&site).await;
    site.member(|member| member.started.then_some(())).await;
    restart(&mut pod, &mut site).await;
    let members = site.report(|report| Some(report.members)).await;
    assert_eq!(members.iter().map(|it| it.attempt).collect::<Vec<_>>(), [attempt(1)]);
    let printed =
        async || Some(site.read_output(1, 0).await.unwrap().data).filter(|it| !it.is_empty());
    assert_eq!(text_of(&eventually("its output", printed).await), "ready\n");

    let knock = async |job| {
        let (session, step) = (uuid::Uuid::nil(), Step::Knock);
        let exec = Exec { attempt: attempt(job), rank: 0, session, step };
        let step = codec::to_json(&Relayed { from: Party::Client, exec });
        site.bus.request(subjects::sessions(&node()), step.into(), Duration::from_secs(60)).await
    };
    // One subscription takes both in turn, so an answer to the first would come first.
    let answer = tokio::select! {
        biased;
        answer = knock(2) => panic!("it answered for another member: {answer:?}"),
        answer = knock(1) => answer.unwrap(),
    };
    let Reply::<Answer>::Error(refusal) = codec::from_json(&answer).unwrap() else {
        panic!("exec was not refused");
    };
    assert!(refusal.message.contains("pod pod-0, which only kubectl exec"), "{refusal}");

    site.touch("go");
    assert_eq!(site.exit().await.status, ExitStatus::Code(3));
    assert!(!site.path("stranger").exists());
}

async fn a_stop_does_not_wait_for_the_image(mut site: Site) {
    site.add(1, "touch $SITE/ran", "image: torch");
    let pod = Pod::start(&mut site, "store").await;
    pod.await_set_up().await;
    site.amend(|member| member.stop = stop(StopManner::Save, Span::from_secs(600))).await;
    assert_eq!(site.exit().await.status, ExitStatus::NotRun);

    let mut late = pod.start_job(&site).await;
    let holds_record = async || {
        let open = fs::read_dir(format!("/proc/{}/fd", late.pid())).ok()?.flatten();
        open.filter_map(|fd| fs::read_link(fd.path()).ok()).find(|path| path.ends_with("fate"))
    };
    eventually("the job's container", holds_record).await;
    site.set.assignments.clear();
    site.send().await;
    eventually("its end", async || late.status()).await;
    assert!(!site.path("ran").exists());
}

async fn a_lease_that_was_renewed_while_the_image_came_still_holds(mut site: Site) {
    site.add(1, "true", "image: torch");
    let pod = Pod::start(&mut site, "store").await;
    pod.await_set_up().await;
    // Terms count from the machine's boot.
    let term = |ends: Span| json!({"ends": ends, "kill_at": ends});
    let mut launch: Value = codec::from_json(&fs::read(pod.record("launch")).unwrap()).unwrap();
    launch["record"]["lease"] = term(Span::ZERO);
    pod.forge("launch", &launch["record"]);
    pod.forge("orders", &json!({"renew": term(Span::from_secs(100_000_000))}));

    let _job = pod.start_job(&site).await;
    assert_eq!(site.exit().await.status, ExitStatus::Code(0));
}

async fn a_job_cannot_blame_its_node_or_a_neighbour(mut site: Site) {
    let forgeries = [
        ExitStatus::NeighbourOverran(JobId(7)),
        ExitStatus::CheckpointDamaged("no".into()),
        ExitStatus::NodeFault("no".into()),
    ];
    for (number, status) in (1..).zip(forgeries) {
        site.set.assignments.clear();
        site.add(1, "true", "image: torch").attempt.number = number;
        let pod = Pod::start(&mut site, "store").await;
        pod.await_set_up().await;
        let exit = json!({"status": status, "stopped": false, "finished": false, "tail": ""});
        pod.forge("fate", &json!({"started": false, "exit": exit}));
        match site.member(|member| Some((member.exit?.status, member.started))).await {
            (ExitStatus::NodeFault(_), started) => assert!(started && number == 3),
            (status, _) => assert!(matches!(status, ExitStatus::CannotStart(_)), "{status}"),
        }
    }
}

async fn a_pod_without_the_store_says_so(mut site: Site) {
    site.add(1, "true", "image: torch");
    let _pod = Pod::start(&mut site, "elsewhere").await;
    let status = site.exit().await.status;
    assert!(matches!(&status, ExitStatus::CannotStart(why) if why.contains("claim")), "{status}");
}
