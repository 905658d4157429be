//! From the end of set-up until a supervisor runs in the job's container. That can take minutes,
//! since the kubelet fetches the image only then.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use godwit_events::units::Span;
use godwit_events::{ExitStatus, StopManner};

use super::folder_in;
use crate::folder::Folder;
use crate::runner::{add_identity, make_fifo};
use crate::supervisor::protocol::{Fate, Launch, Order, bare_exit};
use crate::text::clip;
use crate::{Post, StandIn, records};

pub(super) const LOOK_AGAIN: Duration = Duration::from_millis(20);

/// Exists once all that the job's container mounts does.
fn gate(root: &Path) -> PathBuf {
    root.join("set-up")
}

/// The sidecar's startup probe, which holds the job's container back.
pub fn await_set_up(root: &Path) {
    while !gate(root).exists() {
        std::thread::sleep(LOOK_AGAIN);
    }
}

#[derive(Debug)]
pub(super) struct Handover {
    root: PathBuf,
    folder: Folder,
    /// The supervisor's ends of the FIFOs. While they are open, orders wait for it, and the agent
    /// does not take it for dead.
    held: Mutex<Option<[File; 2]>>,
}

impl StandIn for Handover {
    fn supervise(&self, _held_meanwhile: Post) {
        self.begin();
    }
}

impl Handover {
    /// Takes up one that an earlier sidecar began.
    pub(super) fn new(root: &Path) -> Self {
        let handover = Self { root: root.into(), folder: folder_in(root), held: Mutex::default() };
        if handover.folder.launch().exists() && !handover.is_over() {
            handover.begin();
        }
        handover
    }

    fn is_under_way(&self) -> bool {
        self.held().is_some()
    }

    /// Whether the job's container has been let loose on the folder.
    pub(super) fn was_offered(&self) -> bool {
        gate(&self.root).exists()
    }

    /// Lets go once there is a supervisor, or once the member is to stop before it has one.
    pub(super) fn advance(&self, is_to_stop: bool) {
        if !self.is_under_way() {
            return;
        }
        if is_to_stop && !self.is_over() {
            // First, so that a supervisor which arrives at this very moment starts nothing.
            let (manner, reason) = (StopManner::Terminate, "dropped".into());
            let _ = Order::Stop { manner, reason, within: Span::ZERO }.send(&self.folder);
            if !self.is_over() {
                return self.end(ExitStatus::NotRun);
            }
        }
        self.held().take_if(|_| self.is_over());
    }

    fn begin(&self) {
        if let Err(error) = self.offer() {
            self.end(ExitStatus::NodeFault(clip(format!("cannot set its pod up: {error}"))));
        }
    }

    fn offer(&self) -> io::Result<()> {
        let folder = &self.folder;
        *self.held() = Some([make_fifo(&folder.orders())?, make_fifo(&folder.news())?]);
        if self.was_offered() {
            return Ok(());
        }
        let mut launch: Launch = records::read(&folder.launch())?.ok_or(io::ErrorKind::NotFound)?;
        // The device plugin chooses the cards, and shows the container no others.
        launch.env.remove("CUDA_VISIBLE_DEVICES");
        add_identity(&mut launch.env, folder, None);
        records::write(&folder.launch(), &launch)?;
        // The kubelet would make a folder of whatever is missing.
        folder.of_the_job().iter().try_for_each(fs::create_dir_all)?;
        File::options().append(true).create(true).open(folder.output())?;
        File::create(gate(&self.root)).map(drop)
    }

    fn end(&self, status: ExitStatus) {
        let fate = Fate { exit: Some(bare_exit(status)), ..Fate::default() };
        if let Err(error) = fate.write(&self.folder.fate()) {
            tracing::warn!("cannot record the job's end: {error}");
        }
        self.held().take();
    }

    fn is_over(&self) -> bool {
        let fate = Fate::read(&self.folder.fate());
        fate.supervisor.is_some() || fate.exit.is_some()
    }

    fn held(&self) -> MutexGuard<'_, Option<[File; 2]>> {
        self.held.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
