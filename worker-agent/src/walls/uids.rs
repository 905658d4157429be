//! A uid for each tenant whose terms name no user.
//!
//! It comes from the tenant's name, so that nodes agree and a shared file system works. It is
//! remembered and never reused, since files of that uid may lie anywhere.

use std::collections::BTreeMap;
use std::io;
use std::ops::RangeInclusive;
use std::path::PathBuf;

use godwit_events::TenantName;

use super::Account;
use crate::records;

pub(super) struct Uids {
    path: PathBuf,
    range: RangeInclusive<u32>,
    given: BTreeMap<TenantName, u32>,
}

impl Uids {
    pub(super) fn open(path: PathBuf, range: RangeInclusive<u32>) -> io::Result<Self> {
        Ok(Self { given: records::read(&path)?.unwrap_or_default(), path, range })
    }

    /// Whether it is, or may become, some tenant's by this route.
    pub(super) fn reserves(&self, uid: u32) -> bool {
        self.range.contains(&uid) || self.given.values().any(|given| *given == uid)
    }

    pub(super) fn of(&mut self, tenant: &TenantName) -> io::Result<u32> {
        if let Some(uid) = self.given.get(tenant) {
            return Ok(*uid);
        }
        let uid = self.choose(tenant)?;
        let mut given = self.given.clone();
        given.insert(tenant.clone(), uid);
        records::write_durably(&self.path, &given)?;
        tracing::info!("tenant {tenant} runs as uid {uid}");
        self.given = given;
        Ok(uid)
    }

    fn choose(&self, tenant: &TenantName) -> io::Result<u32> {
        let (first, last) = (*self.range.start(), *self.range.end());
        let [a, b, c, d, ..] = godwit_artifacts::digest(tenant.as_str().as_bytes()).0;
        let offset =
            u32::from_le_bytes([a, b, c, d]) % last.saturating_sub(first).saturating_add(1);
        let preferred = first + offset;
        for uid in (preferred..=last).chain(first..preferred) {
            let is_free = uid != 0 && uid != u32::MAX && self.given.values().all(|u| *u != uid);
            if is_free && Account::by_uid(uid)?.is_none() {
                return Ok(uid);
            }
        }
        Err(io::Error::other("all of the agent's job_uids are taken; an admin must widen them"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Config;

    fn tenant(name: &str) -> TenantName {
        name.parse().unwrap()
    }

    #[test]
    fn nodes_agree_whichever_tenant_comes_first() {
        let folder = tempfile::tempdir().unwrap();
        let [mut one, mut other] =
            ["a", "b"].map(|node| Uids::open(folder.path().join(node), Config::JOB_UIDS).unwrap());
        let speech = one.of(&tenant("speech")).unwrap();
        assert_eq!(other.of(&tenant("vision")).unwrap(), one.of(&tenant("vision")).unwrap());
        assert_eq!(other.of(&tenant("speech")).unwrap(), speech);
    }

    #[test]
    fn a_uid_is_never_shared_and_outlasts_the_agent_and_the_range() {
        let folder = tempfile::tempdir().unwrap();
        let open = |range| Uids::open(folder.path().join("uids"), range).unwrap();
        let given = ["a", "b", "c"].map(|t| open(1_800_000_000..=1_800_000_002).of(&tenant(t)));
        let mut given = given.map(Result::unwrap);
        assert_eq!(open(Config::JOB_UIDS).of(&tenant("a")).unwrap(), given[0]);
        assert!(open(Config::JOB_UIDS).reserves(given[0]));
        given.sort_unstable();
        assert_eq!(given, [1_800_000_000, 1_800_000_001, 1_800_000_002]);
        let error = open(1_800_000_000..=1_800_000_002).of(&tenant("d")).unwrap_err();
        assert!(error.to_string().contains("widen"), "{error}");
    }
}
