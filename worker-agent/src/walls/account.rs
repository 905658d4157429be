//! The account that a job runs as, and what comes with it: an environment and its own folders.

use std::collections::BTreeMap;
use std::ffi::{CStr, CString, OsStr, OsString, c_char, c_int};
use std::fs::{self, Permissions};
use std::io::{self, ErrorKind};
use std::mem::MaybeUninit;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{MetadataExt, PermissionsExt, lchown};
use std::path::PathBuf;

use godwit_artifacts::User;
use godwit_events::TenantName;

use crate::folder::{Folder, PRIVATE};

/// All that a job gets of the agent's environment, beside `PATH`. The rest may hold credentials.
const PASSED_ON: [&str; 4] = ["LD_LIBRARY_PATH", "LANG", "LC_ALL", "TZ"];
const DEFAULT_PATH: &str = "/usr/local/bin:/usr/bin:/bin";

#[derive(Clone, Debug)]
pub(crate) struct Account {
    pub(crate) user: User,
    name: OsString,
    home: Option<PathBuf>,
}

impl Account {
    /// One that the node has no record of.
    pub(super) fn unlisted(user: User, tenant: &TenantName) -> Self {
        Self { user, name: tenant.as_str().into(), home: None }
    }

    /// From a name, a uid or `uid:gid`.
    pub(super) fn find(text: &str, tenant: &TenantName) -> Result<Self, String> {
        let failed = |error| format!("cannot be looked up: {error}");
        let (first, group) = text.split_once(':').map_or((text, None), |(a, b)| (a, Some(b)));
        // The last number means "no change" to the kernel, which would leave the job as root.
        let id = |text: &str| text.trim().parse().ok().filter(|id| *id != u32::MAX);
        let mut account = match id(first) {
            Some(uid) => (Self::by_uid(uid).map_err(failed)?)
                .unwrap_or_else(|| Self::unlisted(User { uid, gid: uid }, tenant)),
            None => Self::by_name(first.trim()).map_err(failed)?.ok_or(
                "has no account on this node; an admin must create it there, or give its uid",
            )?,
        };
        if let Some(group) = group {
            account.user.gid =
                id(group).ok_or("has a group that is not a number; write uid:gid")?;
        }
        Ok(account)
    }

    pub(super) fn by_uid(uid: u32) -> io::Result<Option<Self>> {
        // SAFETY: `look_up` passes valid pointers, and the buffer's length.
        Self::look_up(|to, text, room, found| unsafe {
            libc::getpwuid_r(uid, to, text, room, found)
        })
    }

    fn by_name(name: &str) -> io::Result<Option<Self>> {
        let name = CString::new(name)?;
        // SAFETY: as above, and the name outlives the call.
        Self::look_up(|to, text, room, found| unsafe {
            libc::getpwnam_r(name.as_ptr(), to, text, room, found)
        })
    }

    fn look_up(
        call: impl FnOnce(*mut libc::passwd, *mut c_char, usize, *mut *mut libc::passwd) -> c_int,
    ) -> io::Result<Option<Self>> {
        let (mut entry, mut text) = (MaybeUninit::uninit(), vec![0; 64 * 1024]);
        let mut found = std::ptr::null_mut();
        match call(entry.as_mut_ptr(), text.as_mut_ptr(), text.len(), &mut found) {
            // Directories differ in how they say that there is no such account.
            0 | libc::ENOENT | libc::ESRCH => {}
            errno => return Err(io::Error::from_raw_os_error(errno)),
        }
        // SAFETY: it is null, or points to `entry`, which has been filled.
        let Some(entry) = (unsafe { found.as_ref() }) else { return Ok(None) };
        let [name, home] = [entry.pw_name, entry.pw_dir].map(|field| {
            // SAFETY: a field that is set is a C string in `text`.
            let field = (!field.is_null()).then(|| unsafe { CStr::from_ptr(field) });
            OsStr::from_bytes(field.unwrap_or_default().to_bytes()).to_owned()
        });
        let user = User { uid: entry.pw_uid, gid: entry.pw_gid };
        let is_listed = user.uid != u32::MAX && user.gid != u32::MAX;
        Ok(is_listed.then(|| Self { user, name, home: Some(home.into()) }))
    }

    /// What the job's own variables are added to. This blocks.
    pub(crate) fn environment(&self, folder: &Folder) -> io::Result<BTreeMap<OsString, OsString>> {
        let search = std::env::var("PATH").unwrap_or_else(|_| DEFAULT_PATH.into());
        let (search, home) = self.user.act(|| {
            // One closed folder would turn every "no such program" into "permission denied".
            let is_closed = |folder: &str| {
                let found = fs::metadata(format!("{folder}/."));
                found.is_err_and(|error| error.kind() == ErrorKind::PermissionDenied)
            };
            let search: Vec<_> = search.split(':').filter(|folder| !is_closed(folder)).collect();
            let is_own =
                |home: &PathBuf| fs::metadata(home).is_ok_and(|m| m.uid() == self.user.uid);
            Ok((search.join(":"), self.home.clone().filter(is_own)))
        })?;
        let own = [
            ("PATH", search.into()),
            ("HOME", home.unwrap_or_else(|| folder.home()).into()),
            ("TMPDIR", folder.tmp().into()),
            ("USER", self.name.clone()),
            ("LOGNAME", self.name.clone()),
        ];
        let passed_on = PASSED_ON.iter().filter_map(|name| Some((*name, std::env::var_os(name)?)));
        Ok(passed_on.chain(own).map(|(name, value)| (name.into(), value)).collect())
    }

    pub(crate) fn name(&self) -> &OsStr {
        &self.name
    }

    /// Makes the job's folders its own. The attempt's folder has never been open, so nobody can
    /// have put a link or a hard link in the way. This blocks.
    pub(crate) fn take_over(&self, folder: &Folder) -> io::Result<()> {
        let mut left = Vec::new();
        for top in folder.of_the_job() {
            fs::create_dir_all(&top)?;
            fs::set_permissions(&top, Permissions::from_mode(PRIVATE))?;
            left.push((top, true));
        }
        while let Some((path, is_folder)) = left.pop() {
            lchown(&path, Some(self.user.uid), Some(self.user.gid))?;
            if is_folder {
                for item in fs::read_dir(path)? {
                    let item = item?;
                    left.push((item.path(), item.file_type()?.is_dir()));
                }
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_user_is_a_name_a_uid_or_both_numbers() {
        let find = |text| Account::find(text, &TenantName::default()).map(|found| found.user);
        assert_eq!(find("root"), Ok(User { uid: 0, gid: 0 }));
        assert_eq!(find("1800000001"), Ok(User { uid: 1_800_000_001, gid: 1_800_000_001 }));
        assert_eq!(find(" 1800000001: 77"), Ok(User { uid: 1_800_000_001, gid: 77 }));
        for text in ["", "no-such-account", "-1", "4294967295", "7:4294967295", "7:", "a\0b"] {
            assert!(find(text).is_err(), "{text:?}");
        }
    }
}
