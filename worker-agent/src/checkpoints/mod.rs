//! The node's half of the checkpoint contract: ask for saves, find entries, upload parts.
//!
//! The job's folders are polled, because a shared file system tells nobody of another node's
//! writes. Each set and the exit bring a look at once, so no urgent save waits for the timer.
//! The exit is reported from here, with the mark from a look that came after it.

mod completion;
mod entries;
mod late_writes;
mod ledger;
mod leftovers;
mod progress;
pub(crate) mod shared;
mod terms;

use std::sync::Arc;
use std::time::Duration;

use godwit_artifacts::PartSource;
use godwit_events::agent::{PartReport, PartResult, Upload};
use godwit_events::{CheckpointId, Part};
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep};

pub(crate) use self::completion::LIGHTNING_FILE;
use self::entries::Marker;
pub(crate) use self::entries::is_entry_name;
pub use self::late_writes::MARKED_TOO_SOON;
use self::ledger::{Claim, Ledger, Needs};
pub use self::leftovers::NOT_A_CHECKPOINT;
pub(crate) use self::leftovers::note_leftovers;
pub use self::progress::NOT_PROGRESS;
use self::progress::Readings;
use self::terms::{Start, Terms};
use crate::member::{Duty, Life, Member, Wish, blocking};
use crate::records;
use crate::supervisor::control::Control;
use crate::supervisor::protocol::Order;
use crate::telemetry::Step;
use crate::text::clip;

const LOOK_EVERY: Duration = Duration::from_millis(100);
/// A job may take many steps a second, and each change is a report.
const PROGRESS_EVERY: Duration = Duration::from_millis(500);

/// Returns when the member is dropped.
pub(crate) async fn watch(member: &Arc<Member>) {
    let mut watcher = Watcher {
        member,
        start: None,
        ledger: records::read(&member.folder.ledger()).ok().flatten().unwrap_or_default(),
        stored: Ledger::default(),
        progress: Readings::default(),
        progress_due: Instant::now(),
        uploading: None,
        uploads: JoinSet::new(),
        kept: Vec::new(),
    };
    let (mut wishes, mut lives) = (member.wish.subscribe(), member.life());
    loop {
        let (wish, life) = (wishes.borrow_and_update().clone(), lives.borrow_and_update().clone());
        match wish {
            Wish::Dropped => return,
            Wish::Assigned(duty) if life.started || life.exit.is_some() => {
                watcher.look(&duty, life).await;
            }
            Wish::Assigned(_) | Wish::Unknown => {}
        }
        tokio::select! {
            _ = wishes.changed() => {}
            _ = lives.changed() => {}
            Some(Ok((upload, result))) = watcher.uploads.join_next() => {
                watcher.conclude(&upload, result);
            }
            () = sleep(LOOK_EVERY) => {}
        }
    }
}

struct Watcher<'a> {
    member: &'a Arc<Member>,
    /// Read at the first look.
    start: Option<Start>,
    ledger: Ledger,
    /// The ledger as it was last written.
    stored: Ledger,
    progress: Readings,
    progress_due: Instant,
    uploading: Option<u32>,
    /// At most one. Replacing the set cancels it.
    uploads: JoinSet<(Upload, Result<Part, String>)>,
    /// The kept entries when spent ones were last discarded.
    kept: Vec<String>,
}

impl Watcher<'_> {
    async fn look(&mut self, duty: &Arc<Duty>, life: Life) {
        let (member, assignment) = (self.member, &duty.assignment);
        self.start = self.start.or_else(|| Start::of(&member.folder).ok());
        let Some(start) = self.start else { return };
        let terms = Terms::of(&member.folder, duty, start);
        let exited = life.exit.is_some();
        let wants_save = assignment.save_requests > self.ledger.save_requests;
        let (at, control) = (terms.clone(), Control::new(&member.folder, start.user()));
        let (found, progress) = blocking(move || {
            if wants_save {
                control.ask_to_save();
            }
            let found = entries::scan(&at.fence, &at.folder, &at.completion);
            (found, control.at("progress", |path| Ok(progress::read(path))).ok().flatten())
        })
        .await;
        if let Some(remark) = self.progress.take(progress) {
            let _ = Order::Note(remark).send(&member.folder);
        }
        let progress = self.progress.last;
        self.ledger.save_requests = self.ledger.save_requests.max(assignment.save_requests);

        let upload = assignment.upload.as_ref();
        if self.uploading.take_if(|save| Some(*save) != upload.map(|u| u.save)).is_some() {
            self.uploads = JoinSet::new();
        }
        let mark = match found {
            Ok(found) => {
                upload.inspect(|upload| self.take_part(upload, duty, &terms, &found, exited));
                self.ledger.see_saves(assignment.saves_started, upload.is_some(), &found);
                self.discard_spent(duty, &terms, &found);
                let mark = self.ledger.offer(&found, progress.map(|progress| progress.step));
                // A shared folder needs one watcher, unless this member's last act was to write.
                // A member that never started cannot vouch for what is there.
                // An entry in an idle member's own folder is never stored, and would commit empty.
                let is_stored = terms.needs != Needs::Nothing || (terms.in_place && exited);
                mark.filter(|_| life.started && is_stored)
            }
            Err(error) => {
                if let Some(upload) = upload.filter(|upload| self.owes(upload)) {
                    self.conclude(upload, Err(format!("cannot read {:?}: {error}", terms.folder)));
                }
                None
            }
        };
        self.store_ledger();

        let now = Instant::now();
        member.amend_report(|report| {
            if report.progress != progress && (exited || now >= self.progress_due) {
                (report.progress, self.progress_due) = (progress, now + PROGRESS_EVERY);
            }
            (report.mark, report.part) = (mark, self.ledger.part.clone());
            report.exit = life.exit.filter(|_| life.log_settled);
        });
    }

    fn owes(&self, upload: &Upload) -> bool {
        self.uploading.is_none() && self.ledger.part.as_ref().is_none_or(|p| p.save != upload.save)
    }

    fn take_part(
        &mut self,
        upload: &Upload,
        duty: &Arc<Duty>,
        terms: &Terms,
        found: &[Marker],
        exited: bool,
    ) {
        if !self.owes(upload) {
            return;
        }
        let claim = match is_entry_name(&upload.entry) {
            true => self.ledger.claim(upload, found, terms.needs, exited),
            false => Claim::Fail("that is not the name of an entry"),
        };
        match claim {
            Claim::Wait => {}
            Claim::Fail(why) => self.conclude(upload, Err(why.into())),
            Claim::Ready(marker) => {
                self.uploading = Some(upload.save);
                let (member, duty) = (Arc::clone(self.member), Arc::clone(duty));
                let (upload, terms) = (upload.clone(), terms.clone());
                self.uploads.spawn(async move {
                    let work = upload_part(&member, &duty, &upload, terms, marker);
                    let step = Step::Upload(upload.save);
                    let result = member.node.telemetry.step(step, &duty.assignment, work).await;
                    (upload, result)
                });
            }
        }
    }

    fn conclude(&mut self, upload: &Upload, result: Result<Part, String>) {
        let result = result.map(PartResult::Uploaded).unwrap_or_else(|why| {
            let why = clip(why);
            let remark = format!("checkpoint {:?} was not saved: {why}", upload.entry);
            self.member.warn(&remark);
            // Once the job has exited, its output is closed and this goes nowhere.
            let _ = Order::Note(remark).send(&self.member.folder);
            PartResult::Failed(why)
        });
        self.uploading = None;
        self.ledger.part = Some(PartReport { save: upload.save, result });
    }

    /// After each commit, frees the disk of what the store holds or has superseded.
    fn discard_spent(&mut self, duty: &Arc<Duty>, terms: &Terms, found: &[Marker]) {
        let (kept, upload) = (&duty.assignment.kept_entries, &duty.assignment.upload);
        if *kept == self.kept || terms.needs == Needs::Nothing {
            return;
        }
        self.kept.clone_from(kept);
        let Some(newest) = kept.last().map(|entry| terms.folder.join(entry)) else { return };
        let mut spent = self.ledger.spent(found);
        let in_use = [upload.as_ref().map(|u| &u.entry), found.last().map(|marker| &marker.entry)];
        spent.retain(|entry| !kept.contains(entry) && !in_use.contains(&Some(entry)));
        let (member, duty) = (Arc::clone(self.member), Arc::clone(duty));
        let Terms { folder, fence, in_place, .. } = terms.clone();
        tokio::task::spawn_blocking(move || {
            let mut discarded = entries::discard(&fence, &folder, &spent, &newest);
            if in_place {
                discarded =
                    discarded.and_then(|()| shared::discard_earlier(&fence, &duty, &newest));
            }
            if let Err(error) = discarded {
                member.warn(&format!("cannot delete an old checkpoint: {error}"));
            }
        });
    }

    /// On a full disk the ledger lives in memory. After a restart, an entry may be saved twice.
    fn store_ledger(&mut self) {
        if self.ledger != self.stored {
            self.stored.clone_from(&self.ledger);
            if let Err(error) = records::write(&self.member.folder.ledger(), &self.ledger) {
                self.member.warn(&format!("cannot record its checkpoints: {error}"));
            }
        }
    }
}

async fn upload_part(
    member: &Member,
    duty: &Duty,
    upload: &Upload,
    terms: Terms,
    marker: Option<Marker>,
) -> Result<Part, String> {
    let assignment = &duty.assignment;
    let has_files = terms.needs != Needs::Nothing;
    let terms = terms.of_part(&member.folder);
    let source = PartSource {
        rank: assignment.rank,
        entry: &terms.folder.join(&upload.entry),
        fence: &terms.fence,
        marker: &terms.completion.marker,
        in_place: terms.in_place,
    };
    let id = CheckpointId { attempt: assignment.attempt.number, save: upload.save };
    let store = member.node.store().await.only(upload.store.as_slice()).checkpoints();
    let (tenant, job, epoch) = (&assignment.tenant, assignment.attempt.job, duty.stamp.epoch);
    let stored = member.persist(|| store.upload_part(tenant, job, epoch, id, source)).await;
    let part = stored.map_err(|error| error.to_string())?;
    // The store notices a change while it reads. This notices one between the look and the read.
    let Some(before) = marker.filter(|_| has_files) else { return Ok(part) };
    let unchanged = move || {
        entries::marker_of(&terms.fence, &terms.folder, &before.entry, &terms.completion).as_ref()
            == Some(&before)
    };
    blocking(unchanged).await.then_some(part).ok_or("it changed while it was being stored".into())
}
