//! A tiny image of this machine's own shell and tools, so that no test needs a registry.

use std::fs;
use std::io::{Read, Write};
use std::net::TcpListener;
use std::path::Path;
use std::process::Command;

use crate::cluster::Outcome;

const TOOLS: &str = "sh bash cat cut df env grep head id mkdir printenv sleep tail touch wc";

/// Docker, unless `TEST_CONTAINER_ENGINE` names another program.
pub(super) fn engine() -> String {
    std::env::var("TEST_CONTAINER_ENGINE").unwrap_or_else(|_| "docker".into())
}

#[track_caller]
pub(super) fn ask(args: &[&str]) -> String {
    let outcome = Outcome::of(Command::new(engine()).args(args));
    assert_eq!(outcome.code, Some(0), "{args:?}: {outcome:#?}");
    outcome.stdout
}

/// Removed on drop.
pub(super) struct Image {
    pub(super) name: String,
}

impl Image {
    /// `None`, aloud, where there is no engine.
    pub(super) fn build() -> Option<Self> {
        if !Command::new(engine()).arg("info").output().is_ok_and(|info| info.status.success()) {
            assert!(std::env::var_os("CI").is_none(), "CI must have a container engine");
            eprintln!("skipping: {} does not answer", engine());
            return None;
        }
        Some(Self::of(TOOLS))
    }

    pub(super) fn of(tools: &str) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let pack = r#"set -e; mkdir -p root/bin root/etc root/tmp; chmod 1777 root/tmp
            echo in the image >root/etc/origin
            for tool in $0; do
                program=$(PATH=/usr/bin:/bin which $tool); cp "$program" root/bin/
                for library in $(ldd "$program" | grep -o '/[^ ]*'); do cp --parents "$library" root; done
            done
            tar -C root -cf root.tar ."#;
        let packed = Outcome::of(Command::new("sh").args(["-c", pack, tools]).current_dir(&folder));
        assert_eq!(packed.code, Some(0), "{packed:#?}");
        let name = format!("{}/godwit-test-{}:1", empty_registry(), uuid::Uuid::new_v4().simple());
        let archive = folder.path().join("root.tar");
        let changes = ["ENV FROM_IMAGE=yes", "ENV PATH=/bin", "ENTRYPOINT [\"/no-such-entry\"]"];
        let changes = changes.map(|change| format!("--change={change}"));
        let [a, b, c] = changes.each_ref().map(String::as_str);
        ask(&["import", a, b, c, archive.to_str().unwrap(), &name]);
        Self { name }
    }

    /// Those of this image, running or not.
    pub(super) fn containers(&self) -> Vec<String> {
        let listed = ask(&["ps", "--all", "--quiet", &format!("--filter=ancestor={}", self.name)]);
        listed.lines().map(Into::into).collect()
    }
}

impl Drop for Image {
    fn drop(&mut self) {
        for container in self.containers() {
            let _ = Command::new(engine()).args(["rm", "--force", &container]).output();
        }
        let _ = Command::new(engine()).args(["rmi", &self.name]).output();
    }
}

/// The address, on loopback, of a registry that has nothing.
pub(super) fn empty_registry() -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap().to_string();
    std::thread::spawn(move || {
        for mut caller in listener.incoming().flatten() {
            let _ = caller.read(&mut [0; 4096]);
            let _ = caller.write_all(b"HTTP/1.1 404 Not Found\r\nContent-Length: 0\r\n\r\n");
        }
    });
    address
}

/// The node's processes with this word in their command line.
pub(super) fn processes_with(word: &str) -> Vec<u32> {
    let pids = fs::read_dir("/proc").unwrap().flatten();
    let pids = pids.filter_map(|entry| entry.file_name().to_str()?.parse().ok());
    let has_it = |pid: &u32| {
        let line = fs::read(Path::new("/proc").join(pid.to_string()).join("cmdline"));
        String::from_utf8_lossy(&line.unwrap_or_default()).contains(word)
    };
    pids.filter(has_it).collect()
}
