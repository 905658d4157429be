//! What a member has done about its entries. No I/O: the watcher keeps it on disk.
//!
//! A marker is offered to the leader until it is settled, and is then never offered again,
//! whatever became of the save. So a failed upload cannot loop.

use std::collections::{HashSet, VecDeque};

use godwit_events::agent::{Mark, PartReport, Upload};
use serde::{Deserialize, Serialize};

use super::entries::{Marker, natural};

/// How many names of past entries are remembered.
const MEMORY: usize = 64;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Ledger {
    settled: HashSet<Marker>,
    /// With the job's step when it was found.
    offered: Option<(Marker, Option<u64>)>,
    saves_seen: u32,
    /// The newest save that this member began to upload, and its own marker then.
    claimed: Option<(u32, Option<Marker>)>,
    /// Entries that once had a marker here.
    marked: VecDeque<String>,
    /// Entries that this member uploaded with only another member's marker.
    unmarked: VecDeque<String>,
    pub(super) part: Option<PartReport>,
    pub(super) save_requests: u32,
}

/// What a member needs before it uploads.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Needs {
    /// It has no files, so its part is empty.
    Nothing,
    /// The marker of any member. If that was its own, it must still be there.
    AnyMarker,
    OwnMarker,
}

#[derive(Debug, PartialEq, Eq)]
pub(super) enum Claim {
    Ready(Option<Marker>),
    Wait,
    Fail(&'static str),
}

impl Ledger {
    /// `found` is oldest first, here and below.
    pub(super) fn claim(
        &mut self,
        upload: &Upload,
        found: &[Marker],
        needs: Needs,
        exited: bool,
    ) -> Claim {
        if let Some((save, marker)) = &self.claimed
            && *save == upload.save
        {
            return Claim::Ready(marker.clone());
        }
        let is_later = |marker: &Marker| natural(&marker.entry, &upload.entry).is_gt();
        let own = found.iter().find(|marker| marker.entry == upload.entry);
        // Under a name that is used again, a settled marker is left over from the save before.
        let own = own.filter(|own| needs != Needs::OwnMarker || !self.settled.contains(own));
        match (own, needs) {
            (Some(own), _) => self.settle(own, found),
            (None, Needs::OwnMarker) if exited => {
                return Claim::Fail("this node's job exited without completing it");
            }
            (None, Needs::OwnMarker) if self.newest_unsettled(found).is_some_and(is_later) => {
                return Claim::Fail("this node's job completed a later entry instead");
            }
            (None, Needs::OwnMarker) => return Claim::Wait,
            (None, Needs::AnyMarker) if self.marked.contains(&upload.entry) => {
                return Claim::Fail("its marker was removed before it could be stored");
            }
            (None, _) => {
                self.settled.extend(found.iter().filter(|marker| !is_later(marker)).cloned());
                remember(&mut self.unmarked, &upload.entry);
            }
        }
        self.claimed = Some((upload.save, own.cloned()));
        Claim::Ready(own.cloned())
    }

    /// Notes how many saves the leader has started. One that came and went unseen may have been
    /// of the marker on offer.
    pub(super) fn see_saves(&mut self, started: u32, one_is_open: bool, found: &[Marker]) {
        if started > self.saves_seen
            && !one_is_open
            && let Some((offered, _)) = self.offered.take()
        {
            self.settle(&offered, found);
        }
        self.saves_seen = started;
    }

    /// The newest complete entry that is not settled.
    pub(super) fn offer(&mut self, found: &[Marker], step: Option<u64>) -> Option<Mark> {
        let present: HashSet<_> = found.iter().collect();
        self.settled.retain(|marker| present.contains(marker));
        let newest = self.newest_unsettled(found);
        if newest != self.offered.as_ref().map(|(marker, _)| marker) {
            self.offered = newest.map(|marker| (marker.clone(), step));
        }
        let (marker, step) = self.offered.as_ref()?;
        remember(&mut self.marked, &marker.entry);
        Some(Mark { entry: marker.entry.clone(), step: *step, saves_seen: self.saves_seen })
    }

    /// The entries that no save will ask for again.
    pub(super) fn spent(&self, found: &[Marker]) -> Vec<String> {
        let settled = found.iter().filter(|marker| self.settled.contains(marker));
        let unmarked = self.unmarked.iter().filter(|name| found.iter().all(|m| m.entry != **name));
        settled.map(|marker| &marker.entry).chain(unmarked).cloned().collect()
    }

    fn newest_unsettled<'a>(&self, found: &'a [Marker]) -> Option<&'a Marker> {
        found.iter().rev().find(|marker| !self.settled.contains(marker))
    }

    /// Settles a marker and all before it.
    fn settle(&mut self, marker: &Marker, found: &[Marker]) {
        let through = found.iter().position(|other| other == marker).map_or(0, |at| at + 1);
        for marker in &found[..through] {
            if self.settled.insert(marker.clone()) {
                remember(&mut self.marked, &marker.entry);
            }
        }
    }
}

fn remember(names: &mut VecDeque<String>, name: &String) {
    if !names.contains(name) {
        names.push_front(name.clone());
        names.truncate(MEMORY);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn marker(entry: &str, second: i64) -> Marker {
        Marker { entry: entry.into(), modified: (second, 0), inode: 1 }
    }

    fn upload(save: u32, entry: &str) -> Upload {
        Upload { save, entry: entry.into(), store: None }
    }

    fn offered(ledger: &mut Ledger, found: &[Marker]) -> Option<String> {
        ledger.offer(found, None).map(|mark| mark.entry)
    }

    #[test]
    fn an_upload_settles_its_entry_and_older_ones_but_not_newer() {
        let (mut ledger, found) =
            (Ledger::default(), [1, 2, 3].map(|n| marker(&format!("s{n}"), n)));
        let claim = ledger.claim(&upload(1, "s2"), &found, Needs::AnyMarker, false);
        assert_eq!(claim, Claim::Ready(Some(found[1].clone())));
        assert_eq!(offered(&mut ledger, &found).as_deref(), Some("s3"));
        assert_eq!(ledger.spent(&found), ["s1", "s2"]);
        assert_eq!(offered(&mut ledger, &found[..2]), None);
    }

    #[test]
    fn a_mark_keeps_the_step_at_which_it_was_found() {
        let (mut ledger, found) = (Ledger::default(), [marker("a", 1)]);
        ledger.offer(&found, Some(5));
        assert_eq!(ledger.offer(&found, Some(9)).unwrap().step, Some(5));
    }

    #[test]
    fn a_save_that_came_and_went_settles_the_offer_until_the_name_is_written_again() {
        let (mut ledger, found) = (Ledger::default(), [marker("last", 1)]);
        assert!(offered(&mut ledger, &found).is_some());
        ledger.see_saves(1, false, &found);
        assert_eq!(offered(&mut ledger, &found), None);
        assert_eq!(ledger.offer(&[marker("last", 2)], None).unwrap().saves_seen, 1);
    }

    #[test]
    fn an_entry_that_vanished_is_not_stored_as_empty() {
        let mut ledger = Ledger::default();
        offered(&mut ledger, &[marker("a", 1)]);
        let mut claim =
            |save, entry| ledger.claim(&upload(save, entry), &[], Needs::AnyMarker, false);
        assert!(matches!(claim(1, "a"), Claim::Fail(_)));
        assert_eq!(claim(2, "marked-elsewhere"), Claim::Ready(None));
    }

    #[test]
    fn a_member_waits_for_a_fresh_marker_of_its_own_while_one_can_still_come() {
        let (mut ledger, old) = (Ledger::default(), [marker("last", 1)]);
        let mut claim = |save, found: &[Marker], exited| {
            ledger.claim(&upload(save, "last"), found, Needs::OwnMarker, exited)
        };
        assert_eq!(claim(1, &[], false), Claim::Wait);
        assert!(matches!(claim(1, &old, false), Claim::Ready(Some(_))));
        assert!(matches!(claim(1, &old, false), Claim::Ready(Some(_))));
        assert_eq!(claim(2, &old, false), Claim::Wait);
        assert!(matches!(claim(2, &old, true), Claim::Fail(_)));
        assert!(matches!(claim(2, &[marker("later", 2)], false), Claim::Fail(_)));
    }
}
