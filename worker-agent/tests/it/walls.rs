//! Whom a job runs as, and what that keeps from it. The agent is root.

use std::fs::{self, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt, chown};

use godwit_events::{ExitStatus, TenantName};
use godwit_worker_agent::Config;

use crate::checkpoints::{SAVE, commit, resume};
use crate::site::{Site, is_alive};

crate::scenarios![
    a_job_has_its_users_rights_and_nothing_of_the_agents,
    a_tenant_with_no_user_keeps_a_uid_of_its_own,
    no_job_runs_as_root_or_as_nobody_known,
    a_job_can_neither_see_nor_touch_the_agent_or_another_tenant,
    nothing_starts_while_the_store_or_the_secrets_are_open,
    an_agent_whose_walls_would_not_hold_refuses_to_start,
    a_workdir_and_a_restored_entry_are_the_users_own,
    a_shared_path_is_used_with_the_users_rights_and_closed_to_others,
];

pub(crate) fn tenant(name: &str) -> TenantName {
    name.parse().unwrap()
}

fn set_mode(site: &Site, name: &str, mode: u32) {
    fs::set_permissions(site.path(name), Permissions::from_mode(mode)).unwrap();
}

/// Sends the set, and gives what the newest job printed on its way to success.
pub(crate) async fn printed(site: &mut Site) -> String {
    site.send().await;
    let status = site.exit().await.status;
    assert_eq!(status, ExitStatus::Code(0), "{}", site.stored_output().await.0);
    site.stored_stdout().await
}

/// Sends the set, and asserts that the newest job is refused with these words.
pub(crate) async fn assert_cannot_start(site: &mut Site, words: &str) {
    site.send().await;
    let status = site.exit().await.status;
    assert!(matches!(&status, ExitStatus::CannotStart(why) if why.contains(words)), "{status}");
}

async fn a_job_has_its_users_rights_and_nothing_of_the_agents(mut site: Site) {
    site.agent_env.push(("AWS_SECRET_ACCESS_KEY".into(), "hunter2".into()));
    site.restart_agent().await;
    let script = r#"set -e; grep -E '^(Uid|Gid|Groups|NoNewPrivs|CapPrm|Umask)' /proc/$$/status | xargs
        echo $USER > /dev/stdout; ls /proc/self/fd | xargs
        touch here $HOME/a $TMPDIR/b $GODWIT_CHECKPOINT_DIR/c $GODWIT_CONTROL_DIR/d
        env"#;
    site.add(1, script, "").user = Some("1800000001:1800000002".into());
    let text = printed(&mut site).await;
    let (uids, gids) = (" 1800000001".repeat(4), " 1800000002".repeat(4));
    let rights =
        format!("Umask: 0077 Uid:{uids} Gid:{gids} Groups: CapPrm: {:016} NoNewPrivs: 1", 0);
    // The last descriptor is the one that ls reads with.
    assert_eq!(text.lines().take(3).collect::<Vec<_>>(), [&rights, "default", "0 1 2 3"]);
    assert!(!text.contains("hunter2") && !text.contains("nats://"), "{text}");
}

async fn a_tenant_with_no_user_keeps_a_uid_of_its_own(mut site: Site) {
    let mut uids = Vec::new();
    for (job, name) in (1..).zip(["speech", "vision", "speech"]) {
        site.add(job, "id -u", "").tenant = tenant(name);
        uids.push(printed(&mut site).await.trim().parse().unwrap());
        site.restart_agent().await;
    }
    assert!(uids.iter().all(|uid| Config::JOB_UIDS.contains(uid)));
    assert!(uids[0] != uids[1] && uids[0] == uids[2], "{uids:?}");
}

async fn no_job_runs_as_root_or_as_nobody_known(mut site: Site) {
    let cases = [
        ("root", "is root"),
        ("0", "is root"),
        ("0:1800000001", "is root"),
        ("1800000001:0", "root's group"),
        ("4294967295", "has no account"),
        ("no-such-account", "has no account"),
        ("1900000007", "job_uids"),
    ];
    for (job, (user, words)) in (1..).zip(cases) {
        site.add(job, "touch $SITE/ran", "").user = Some(user.into());
        assert_cannot_start(&mut site, words).await;
    }
    assert!(!site.path("ran").exists());
}

async fn a_job_can_neither_see_nor_touch_the_agent_or_another_tenant(mut site: Site) {
    crate::secrets::put(&site, "speech/token", "hunter2");
    let victim = format!(
        "touch private $HOME/private $TMPDIR/private; echo printed; dirname $PWD > $SITE/folder
        {SAVE} save a; umask 022; printf '%s\\n' $$ $PPID > $SITE/pids; await end"
    );
    site.add(1, &victim, "secrets: token").tenant = tenant("speech");
    site.send().await;
    commit(&mut site).await;
    let (folder, pids) = (site.lines("folder", 1).await.remove(0), site.pids("pids", 2).await);
    let (job, supervisor, agent) = (pids[0], pids[1], site.agent.as_ref().unwrap().pid());

    let theirs = "work/private home/private tmp/private checkpoints/a/state control agent/output \
                  agent/launch agent/orders agent/news .";
    let own =
        "data data/attempts data/lock data/node.json data/uids.json data/secrets/speech/token";
    let mut paths: Vec<_> = theirs.split(' ').map(|name| format!("{folder}/{name}")).collect();
    paths.extend(own.split(' ').map(|name| site.path(name).display().to_string()));
    paths.push(site.store.folder().unwrap().join("marker").display().to_string());
    for pid in [job, supervisor, agent] {
        paths.extend(["environ", "mem", "fd/0", "cwd"].map(|name| format!("/proc/{pid}/{name}")));
    }
    assert_eq!(paths.iter().find(|path| fs::metadata(path).is_err()), None);
    let script = format!(
        "for path in $PWD {} ../agent ../agent/fate ..; do
            if [ -r $path ] || [ -w $path ]; then basename $path; fi
        done
        for pid in {job} {supervisor} {agent} $PPID; do kill -KILL $pid && echo killed; done; true",
        paths.join(" ")
    );
    let member = site.add(2, &script, "");
    (member.tenant, member.gpus) = (tenant("vision"), Vec::new());
    assert_eq!(printed(&mut site).await, "work\n");
    assert!(is_alive(job));
}

async fn nothing_starts_while_the_store_or_the_secrets_are_open(mut site: Site) {
    let store = site.store.folder().unwrap();
    // Being able to pass through is enough, and so is being in the group.
    fs::set_permissions(&store, Permissions::from_mode(0o710)).unwrap();
    chown(&store, None, Some(1_800_000_009)).unwrap();
    site.add(1, "true", "").user = Some("1800000001:1800000009".into());
    assert_cannot_start(&mut site, store.to_str().unwrap()).await;
    site.add(2, "true", "").user = Some("1800000001".into());
    printed(&mut site).await;
    set_mode(&site, "data/secrets", 0o711);
    site.add(3, "true", "");
    assert_cannot_start(&mut site, "data/secrets").await;
}

async fn an_agent_whose_walls_would_not_hold_refuses_to_start(mut site: Site) {
    site.agent = None;
    site.touch("login");
    set_mode(&site, "login", 0o644);
    site.agent_env.push(("GODWIT_TEST_PRIVATE".into(), site.path("login").display().to_string()));
    let words = site.last_words(site.spawn_agent()).await;
    assert!(words.contains("login") && words.contains("chmod"), "{words}");

    set_mode(&site, "login", 0o600);
    set_mode(&site, "", 0o700);
    assert!(site.last_words(site.spawn_agent()).await.contains("could not reach their folders"));
    set_mode(&site, "", 0o755);
    chown(site.path("data"), Some(1_800_000_001), None).unwrap();
    assert!(site.last_words(site.spawn_agent()).await.contains("is not root's alone"));
}

async fn a_workdir_and_a_restored_entry_are_the_users_own(mut site: Site) {
    fs::create_dir_all(site.path("project/inner")).unwrap();
    site.touch("project/inner/file");
    site.touch("outside");
    set_mode(&site, "outside", 0o600);
    std::os::unix::fs::symlink(site.path("outside"), site.path("project/link")).unwrap();
    std::os::unix::fs::symlink(site.path(""), site.path("project/inner/up")).unwrap();
    let script = format!("find . ! -uid $(id -u); cat link || echo closed; {SAVE} save a");
    let workdir = site.upload_workdir("project").await;
    site.add(1, &script, "").workdir = Some(workdir);
    assert_eq!(printed(&mut site).await, "closed\n");
    assert_eq!(fs::metadata(site.path("outside")).unwrap().uid(), 0);

    let checkpoint = commit(&mut site).await;
    site.set.assignments.clear();
    let member = site.add(1, "cd $GODWIT_RESUME_FROM && find .. ! -uid $(id -u) && ls", "");
    (member.attempt.number, member.resume) = (2, Some(checkpoint));
    assert_eq!(printed(&mut site).await, "DONE\nstate\n");
}

async fn a_shared_path_is_used_with_the_users_rights_and_closed_to_others(mut site: Site) {
    let terms = |site: &Site, name| format!("checkpoint: {{path: {:?}}}", site.path(name));
    fs::create_dir(site.path("roots")).unwrap();
    site.add(4, "true", &terms(&site, "roots/new"));
    assert_cannot_start(&mut site, "can write to").await;
    assert!(!site.path("roots/new").exists());

    fs::create_dir_all(site.path("shared/3")).unwrap();
    ["shared", "shared/3"].iter().for_each(|name| set_mode(&site, name, 0o1777));
    chown(site.path("shared/3"), Some(1_800_000_001), None).unwrap();
    site.add(3, "true", &terms(&site, "shared"));
    assert_cannot_start(&mut site, "another user owns").await;

    site.start(&format!("{SAVE} save a; chmod -R a+rX ."), &terms(&site, "shared")).await;
    site.exit().await;
    let checkpoint = commit(&mut site).await;
    assert_eq!(resume(&mut site, checkpoint).await.0, ExitStatus::Code(0));
    site.add(2, "cat $SITE/shared/1/1/a/state || echo closed", "").tenant = tenant("vision");
    assert_eq!(printed(&mut site).await, "closed\n");
}
