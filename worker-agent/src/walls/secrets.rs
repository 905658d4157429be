//! A job's secrets, from the node's files to its environment.
//!
//! On the way they are only ever in the supervisor's environment, which no other user can read.
//! There they go by other names, so that a secret called `LD_PRELOAD` cannot steer a root process.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs::File;
use std::io::{self, ErrorKind, Read};
use std::os::unix::ffi::OsStringExt;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use godwit_events::agent::pod::SECRET_PREFIX;

/// Half of what the kernel allows for one variable.
const MAX_BYTES: u64 = 64 * 1024;

/// By variable. It has no `Debug`, so that it cannot slip into a log.
pub(crate) struct Secrets(BTreeMap<String, OsString>);

impl Secrets {
    /// `folder` is the tenant's.
    pub(super) fn read(folder: &Path, wanted: &BTreeMap<String, String>) -> Result<Self, String> {
        let read = |(variable, name): (&String, &String)| match read_one(folder, name) {
            Ok(value) => Ok((variable.clone(), value)),
            Err(error) if error.kind() == ErrorKind::NotFound => Err(format!(
                "secrets.{variable}: this node has no secret {name:?}; ask an admin to put it in \
                 {:?}",
                folder.join(name)
            )),
            Err(error) => Err(format!("secrets.{variable}: {:?}: {error}", folder.join(name))),
        };
        wanted.iter().map(read).collect::<Result<_, _>>().map(Self)
    }

    /// As variables for the supervisor.
    pub(crate) fn wrapped(&self) -> impl Iterator<Item = (String, &OsString)> {
        self.0.iter().map(|(variable, value)| (format!("{SECRET_PREFIX}{variable}"), value))
    }

    /// Those that this supervisor was started with.
    pub(crate) fn received() -> Self {
        let unwrap = |(name, value): (OsString, OsString)| {
            Some((name.to_str()?.strip_prefix(SECRET_PREFIX)?.to_owned(), value))
        };
        Self(std::env::vars_os().filter_map(unwrap).collect())
    }

    pub(crate) fn give_to(&self, job: &mut std::process::Command) {
        for (wrapped, _) in self.wrapped() {
            job.env_remove(wrapped);
        }
        job.envs(&self.0);
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = (&str, &OsString)> {
        self.0.iter().map(|(variable, value)| (variable.as_str(), value))
    }

    /// Whether the text holds a secret, or is a part of one.
    pub(crate) fn overlap(&self, text: &str) -> bool {
        let mut values = self.0.values().map(|value| value.to_string_lossy());
        values.any(|value| !value.is_empty() && (value.contains(text) || text.contains(&*value)))
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

fn read_one(folder: &Path, name: &str) -> io::Result<OsString> {
    let refuse = |why: &str| Err(io::Error::other(why));
    // The leader has checked this too.
    if name.is_empty() || name.starts_with('.') || name.contains('/') {
        return refuse("is not a secret's name");
    }
    let file = File::options().read(true).custom_flags(libc::O_NONBLOCK).open(folder.join(name))?;
    if !file.metadata()?.is_file() {
        return refuse("is not a file; write the secret's value in a file of that name");
    }
    let mut value = Vec::new();
    if file.take(MAX_BYTES + 1).read_to_end(&mut value)? as u64 > MAX_BYTES {
        return refuse("is more than the 64Ki that a secret may hold");
    }
    if value.contains(&0) {
        return refuse("holds a NUL byte, which no variable can; encode it, as with base64");
    }
    if value.pop_if(|last| *last == b'\n').is_some() {
        value.pop_if(|last| *last == b'\r');
    }
    Ok(OsString::from_vec(value))
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    #[test]
    fn one_line_ending_is_dropped_and_every_other_byte_is_kept() {
        let folder = tempfile::tempdir().unwrap();
        let cases: [(&[u8], &[u8]); 5] = [
            (b"a\n", b"a"),
            (b"a\r\n", b"a"),
            (b"a\nb\n\n", b"a\nb\n"),
            (b" \xff\r", b" \xff\r"),
            (b"", b""),
        ];
        for (stored, given) in cases {
            fs::write(folder.path().join("s"), stored).unwrap();
            assert_eq!(read_one(folder.path(), "s").unwrap().into_vec(), given);
        }
    }

    #[test]
    fn what_cannot_be_a_variable_is_refused_without_being_shown() {
        let folder = tempfile::tempdir().unwrap();
        let folder = folder.path();
        fs::write(folder.join("nul"), "hunter2\0").unwrap();
        fs::write(folder.join("long"), "hunter2".repeat(10_000)).unwrap();
        fs::create_dir(folder.join("own")).unwrap();
        rustix::fs::mkfifoat(rustix::fs::CWD, folder.join("fifo"), 0o600.into()).unwrap();
        let cases =
            [("nul", "NUL"), ("long", "64Ki"), ("fifo", "not a file"), ("own/../nul", "name")];
        for (name, words) in cases {
            let why = read_one(folder, name).unwrap_err().to_string();
            assert!(why.contains(words) && !why.contains("hunter2"), "{why}");
        }
    }
}
