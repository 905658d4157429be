//! Containers under an agent that is root and is set up as in production.

use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, chown, symlink};

use godwit_events::api::JobState;
use serde_json::json;

use super::Site;
use super::image::{Image, ask, engine, processes_with};

const UID: u32 = 1_800_000_001;

/// Jobs may mount `open` and, for reading, `sets`. They cannot see the scratch folder.
fn walled() -> Option<Site> {
    if !rustix::process::geteuid().is_root() {
        assert!(std::env::var_os("CI").is_none(), "CI must run as root");
        eprintln!("skipping: only an agent that is root has walls");
        return None;
    }
    let mut site = Site::start(Image::build()?);
    let scratch = site.cluster.scratch();
    site.cluster.write("open/job.sh", include_str!("../cluster/job.sh"));
    site.cluster.write("sets/one/data", "mounted\n");
    fs::set_permissions(scratch.join("open"), Permissions::from_mode(0o1777)).unwrap();
    let [open, sets] = ["open", "sets"].map(|name| scratch.join(name).display().to_string());
    let more = format!("job_uids = '{UID}-{UID}'\ncontainer_mounts = ['{open}', '{sets}:ro']");
    site.add_node("a", &engine(), &more);
    Some(site)
}

#[test]
fn a_job_is_its_tenants_user_and_the_engine_never_has_its_secrets() {
    let Some(site) = walled() else { return };
    let (cluster, scratch) = (&site.cluster, site.cluster.scratch().display().to_string());
    let secret = uuid::Uuid::new_v4().simple().to_string();
    cluster.write("a/secrets/default/hub", format!("{secret} 'a'\n$b\n"));
    let run = r#"id -u; id -G; umask; grep -e NoNewPrivs -e CapBnd /proc/self/status
        printenv TOKEN | cut -c 33-; printenv TOKEN | wc -l; save 1; gate end
        echo "ValueError: $TOKEN" >&2; exit 1"#;
    let job = site.submit(json!({
        "run": run, "setup": "true", "secrets": {"TOKEN": "hub"},
        "mounts": format!("{scratch}/open:{scratch}"),
        "checkpoint": {"path": format!("{scratch}/open/saves")},
    }));
    cluster.committed(&job, "step-1");
    assert!(!ask(&["inspect", &site.image.containers()[0]]).contains(&secret));
    assert_eq!(processes_with(&secret), [0; 0]);
    cluster.open_gate("open/end");
    let error = cluster.ends(&job, JobState::Failed).attempts.remove(0).failure.unwrap().error;
    assert_eq!(error.unwrap(), "ValueError (only the log has its message)");
    assert!(!cluster.ok(&["events", &job, "--json"]).contains(&secret));
    let expected =
        format!("{UID}\n{UID}\n0077\nCapBnd:\t0000000000000000\nNoNewPrivs:\t1\n 'a'\n\n2\n");
    assert!(cluster.ok(&["logs", &job]).starts_with(&expected));
}

#[test]
fn a_job_mounts_only_what_the_admin_allows_and_its_user_can_reach() {
    let Some(site) = walled() else { return };
    let (cluster, scratch) = (&site.cluster, site.cluster.scratch());
    for file in ["opened/data", "open/closed/inner/data", "open/own/inner/data"] {
        cluster.write(file, "");
    }
    fs::set_permissions(scratch.join("open/closed"), Permissions::from_mode(0o700)).unwrap();
    chown(scratch.join("open/own"), Some(UID), None).unwrap();
    symlink(scratch.join("opened"), scratch.join("open/link")).unwrap();
    let scratch = scratch.display();
    let with = |mount: &str| {
        let mounts = [format!("{scratch}/open:{scratch}"), format!("{scratch}/{mount}")];
        json!({"run": "cat /mnt/data", "mounts": mounts})
    };
    assert_eq!(site.prints(with("sets/one:/mnt:ro")), "mounted\n");
    let refusals = [
        ("sets/one:/mnt", "add :ro"),
        ("opened:/mnt", "container_mounts"),
        ("open/link:/mnt", "container_mounts"),
        ("open/absent:/mnt", "cannot reach"),
        ("open/closed/inner:/mnt", "cannot reach"),
        ("open/own/inner:/mnt", "could replace"),
    ];
    for (mount, words) in refusals {
        site.fails(with(mount), words);
    }
    let mut elsewhere = with("sets/one:/mnt:ro");
    elsewhere["checkpoint"] = json!({"path": format!("{scratch}/saves")});
    site.fails(elsewhere, "container_mounts");
}
