//! A user, who submits one job and watches it to its end.

use std::time::Duration;

use godwit_chaos_tests::records::Submission;
use godwit_events::api::{
    Cancel, ErrorCode, JobState, Migrate, Resume, Selection, Status, Submit, Suspend,
};
use godwit_events::units::Span;
use godwit_events::{JobId, JobRef};
use serde_json::json;

use super::{Caller, Job, Whim};
use crate::world::Site;
use crate::{journal, kernel, lock};

const LOOK_EVERY: Duration = Duration::from_millis(600);

struct User<'a> {
    site: &'a Site,
    job: &'a Job,
    caller: Caller,
}

/// Returns when the job has finished, or the cluster no longer knows it.
pub(crate) fn attend(site: &Site, job: &Job) {
    let user = User { site, job, caller: Caller::user(site) };
    user.note(|it| {
        (it.key, it.fails, it.exclusive) = (job.key.clone(), job.fails, job.is_exclusive)
    });
    kernel::sleep(job.arrives);
    let id = user.submit();
    if let Some((whim, after)) = job.whim {
        kernel::sleep(after);
        user.indulge(whim, id);
    }
    loop {
        kernel::sleep(LOOK_EVERY);
        let Some(state) = user.caller.state_of(id) else { return };
        user.note(|it| it.told.push(state));
        if state.is_finished() {
            return;
        }
        if state == JobState::Suspended {
            let _ = user.caller.call(&Resume(only(id)));
        }
    }
}

impl User<'_> {
    fn submit(&self) -> JobId {
        let request = json!({"spec": self.job.spec(), "key": self.job.key});
        let request: Submit = serde_json::from_value(request).expect("it is a submission");
        let id = self.caller.call(&request).expect("a valid job is accepted").id;
        journal::trace(format_args!("{} is acknowledged as job {id}", self.job.key));
        self.site.referee.acknowledged(id);
        self.note(|it| it.acknowledged.push(id));
        id
    }

    /// Any of these may come too late, and be refused.
    fn indulge(&self, whim: Whim, id: JobId) {
        journal::trace(format_args!("{whim:?} job {id}"));
        match whim {
            Whim::SubmitAgain => drop(self.submit()),
            Whim::Cancel => {
                self.note(|it| it.cancelled = true);
                let _ = self.caller.call(&Cancel(only(id)));
            }
            Whim::Suspend => drop(self.caller.call(&Suspend(only(id)))),
            Whim::Migrate => {
                let (job, attempt) = (JobRef::Id(id), Some(1));
                let _ = self.caller.call(&Migrate { job, attempt, to: Vec::new(), force: true });
            }
        }
    }

    fn note(&self, amend: impl FnOnce(&mut Submission)) {
        amend(lock(&self.site.witnesses.submissions).entry(self.job.key.clone()).or_default());
    }
}

impl Caller {
    /// `None` if the cluster does not know the job.
    pub(crate) fn state_of(&self, id: JobId) -> Option<JobState> {
        loop {
            match self.call(&Status { job: JobRef::Id(id), newer_than: None, wait: Span::ZERO }) {
                Ok(job) => return Some(job.state),
                Err(error) if error.code == ErrorCode::NotFound => return None,
                Err(error) => journal::trace(format_args!("no status of job {id}: {error}")),
            }
            kernel::sleep(LOOK_EVERY);
        }
    }
}

fn only(id: JobId) -> Selection {
    Selection { jobs: vec![JobRef::Id(id)], ..Selection::default() }
}
