//! A secret's value reaches its job's environment, and nothing else.

use std::fs;
use std::process::Command;

use godwit_events::ExitStatus;

use crate::site::Site;
use crate::walls::{assert_cannot_start, printed, tenant};

crate::scenarios![
    a_secret_is_in_the_environment_and_in_no_file_or_command_line,
    a_tenant_has_only_its_own_secrets,
    a_printed_secret_is_not_reported_with_the_exit,
];

pub(crate) fn put(site: &Site, name: &str, value: &str) {
    let path = site.path("data/secrets").join(name);
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(path, value).unwrap();
}

async fn a_secret_is_in_the_environment_and_in_no_file_or_command_line(mut site: Site) {
    put(&site, "default/hub", "hunter2 $x\nline\n");
    let script = r#"printenv TOKEN | tr a-z A-Z; env | grep -c hunter[2]
        cat /proc/$$/cmdline /proc/$PPID/cmdline | grep -c hunter[2]; true"#;
    site.add(1, script, "secrets: {TOKEN: hub}");
    assert_eq!(printed(&mut site).await, "HUNTER2 $X\nLINE\n1\n0\n");
    let found = Command::new("grep").args(["-rl", "hunter2"]).arg(site.path("")).output().unwrap();
    let found = String::from_utf8(found.stdout).unwrap();
    assert_eq!(found.trim_end(), site.path("data/secrets/default/hub").to_str().unwrap());
}

async fn a_tenant_has_only_its_own_secrets(mut site: Site) {
    put(&site, "speech/hub", "hunter2");
    site.add(1, "touch $SITE/ran", "secrets: {TOKEN: hub}").tenant = tenant("vision");
    let fix = format!(
        "no secret \"hub\"; ask an admin to put it in {:?}",
        site.path("data/secrets/vision/hub")
    );
    assert_cannot_start(&mut site, &fix).await;
    assert!(!site.path("ran").exists());
}

async fn a_printed_secret_is_not_reported_with_the_exit(mut site: Site) {
    put(&site, "default/TOKEN", "hunter2");
    site.start("echo $TOKEN; exit 1", "secrets: [TOKEN]").await;
    let exit = site.exit().await;
    assert_eq!((exit.status, exit.tail.as_str()), (ExitStatus::Code(1), ""));
}
