//! Nothing that a job does to its folders leads a root agent outside them.

use std::fs::{self, Permissions};
use std::os::fd::AsRawFd;
use std::os::unix::fs::{MetadataExt, PermissionsExt, chown};
use std::path::Path;
use std::pin::pin;

use godwit_artifacts::{Fence, User};
use rustix::fs::{CWD, mkfifoat};

use crate::checkpoints::{PREFIX, checkpoint};
use crate::fixture::{Fixture, assert_fails, paths, step, stepwise};

const USER: User = User { uid: 1_800_000_001, gid: 1_800_000_001 };

fn is_root() -> bool {
    let is_root = rustix::process::geteuid().is_root();
    if !is_root {
        assert!(std::env::var_os("CI").is_none(), "CI must run as root");
        eprintln!("skipping: only root can act as another user");
    }
    is_root
}

fn set_mode(path: &Path, mode: u32) {
    fs::set_permissions(path, Permissions::from_mode(mode)).unwrap();
}

#[test]
fn links_are_followed_in_the_base_and_nowhere_beneath() {
    let root = tempfile::tempdir().unwrap();
    let path = |name: &str| root.path().join(name);
    ["real/own", "outside/inner"].iter().for_each(|f| fs::create_dir_all(path(f)).unwrap());
    for (link, target) in [("mount", "real"), ("real/out", "../outside"), ("real/in", "own")] {
        std::os::unix::fs::symlink(target, path(link)).unwrap();
    }
    let fence = Fence::new(path("mount"), None);
    let reaches = |name| fence.inside(&path(name), |_| Ok(())).is_ok();
    assert!(reaches("mount/own"));
    for way in ["mount/out", "mount/out/inner", "mount/in", "mount/../outside", "outside"] {
        assert!(!reaches(way), "{way}");
    }
}

#[test]
fn a_folder_that_is_swapped_for_a_link_is_still_the_one_worked_in() {
    let root = tempfile::tempdir().unwrap();
    let path = |name: &str| root.path().join(name);
    ["job/own", "outside"].iter().for_each(|folder| fs::create_dir_all(path(folder)).unwrap());
    let swap_and_write = |file: &Path| {
        fs::rename(path("job/own"), path("job/moved"))?;
        std::os::unix::fs::symlink(path("outside"), path("job/own"))?;
        fs::write(file, "")
    };
    Fence::new(path("job"), None).at(&path("job/own/file"), swap_and_write).unwrap();
    assert_eq!((paths(&path("job/moved")), paths(&path("outside"))), (vec!["file".into()], vec![]));
}

#[test]
fn a_swap_during_an_upload_stores_nothing_from_outside() {
    stepwise(swap_during_an_upload());
}

async fn swap_during_an_upload() {
    let swaps: [fn(&Fixture); 3] = [
        // Even the inode is the one that was listed.
        |fixture| {
            fs::rename(fixture.path("a/z"), fixture.path("outside")).unwrap();
            fixture.link("a/z", fixture.path("outside"));
        },
        |fixture| {
            fs::rename(fixture.path("a/z/last"), fixture.path("outside")).unwrap();
            fixture.link("a/z/last", fixture.path("outside"));
        },
        |fixture| {
            fs::remove_file(fixture.path("a/z/last")).unwrap();
            mkfifoat(CWD, fixture.path("a/z/last"), 0o600.into()).unwrap();
        },
    ];
    for swap in swaps {
        let fixture = Fixture::new().await;
        // Two pieces, so the last file is not yet open when the first piece is stored.
        fixture.write("a/early", vec![0; 16 << 20]);
        fixture.write("a/z/last", "now outside");
        let mut upload = pin!(fixture.store_part(0, "a", false));
        while !fixture.object(&format!("{PREFIX}/0")).exists() {
            step(upload.as_mut()).await;
        }
        swap(&fixture);
        assert_fails!(upload.await, Changed, "z/last");
        assert!(!fixture.object(&format!("{PREFIX}/0/2")).exists());
    }
}

#[tokio::test]
async fn an_entry_in_place_is_not_verified_through_a_link_or_elsewhere() {
    let mut fixture = Fixture::new().await;
    fixture.write("shared/7/e/model", "weights");
    let saved = checkpoint(vec![fixture.store_part(0, "shared/7/e", true).await.unwrap()]);
    fixture.fence = Fence::new(fixture.path("another"), None);
    assert_fails!(fixture.restore(&saved).await, Damaged, "is missing");

    fixture.fence = Fence::new(fixture.path("shared"), None);
    fixture.restore(&saved).await.unwrap();
    fs::rename(fixture.path("shared/7"), fixture.path("outside")).unwrap();
    fixture.link("shared/7", fixture.path("outside"));
    assert_fails!(fixture.restore(&saved).await, Damaged, "is missing");
}

#[tokio::test]
async fn an_entry_too_deep_to_restore_is_refused() {
    let fixture = Fixture::new().await;
    fixture.write(format!("a/{}file", "a-long-name/".repeat(200)), "");
    assert_fails!(fixture.store_part(0, "a", false).await, Refused, "use fewer folders");
}

#[tokio::test]
async fn a_hard_link_gives_only_what_the_user_could_read() {
    if !is_root() {
        return;
    }
    let mut fixture = Fixture::new().await;
    set_mode(&fixture.path(""), 0o755);
    fixture.fence = Fence::new(fixture.path(""), Some(USER));
    fixture.write("a/model", "its own");
    fixture.write("credentials", "hunter2");
    // Root's group must not be carried along either.
    set_mode(&fixture.path("credentials"), 0o640);
    fixture.store_part(1, "a", false).await.unwrap();
    fs::hard_link(fixture.path("credentials"), fixture.path("a/taken")).unwrap();
    assert_fails!(fixture.store_part(0, "a", false).await, Local, "taken\": Permission denied");
}

#[test]
fn a_users_rights_last_for_the_work_and_stop_at_the_agents_open_folders() {
    if !is_root() {
        return;
    }
    let root = tempfile::tempdir().unwrap();
    let path = |name: &str| root.path().join(name);
    ["own", "closed/open"].iter().for_each(|folder| fs::create_dir_all(path(folder)).unwrap());
    chown(path("own"), Some(USER.uid), None).unwrap();
    set_mode(root.path(), 0o755);
    set_mode(&path("closed"), 0o700);

    let fence = Fence::new(root.path(), Some(USER));
    fence.at(&path("own/made"), |at| fs::write(at, "")).unwrap();
    assert!(fence.at(&path("made"), |at| fs::write(at, "")).is_err());
    fs::write(path("after"), "").unwrap();
    let owner = |name| fs::metadata(path(name)).map(|file| (file.uid(), file.gid())).unwrap();
    assert_eq!((owner("own/made"), owner("after")), ((USER.uid, USER.gid), (0, 0)));

    let open = fs::File::open(path("closed/open")).unwrap();
    let way = format!("/proc/self/fd/{}", open.as_raw_fd());
    assert!(Fence::new(&way, Some(USER)).inside(way.as_ref(), |_| Ok(())).is_err());
}

#[tokio::test]
async fn a_marked_store_is_closed_to_other_users() {
    let fixture = Fixture::new().await;
    assert_eq!(fs::metadata(fixture.store.folder().unwrap()).unwrap().mode() & 0o007, 0);
}
