//! Where a member's entries are, how to get at them, and what is asked of it.

use std::path::PathBuf;

use godwit_artifacts::{Fence, User};

use super::completion::Completion;
use super::ledger::Needs;
use crate::folder::Folder;
use crate::member::Duty;
use crate::records;
use crate::supervisor::protocol::Launch;

/// Whether a command was launched, and as whom.
#[derive(Clone, Copy)]
pub(super) enum Start {
    /// So its folder is still closed, and it has no rights to look at a shared one with.
    Never,
    As(Option<User>),
}

impl Start {
    /// Final once the member has started or exited.
    pub(super) fn of(folder: &Folder) -> std::io::Result<Self> {
        match records::read::<Launch>(&folder.launch()) {
            Ok(launch) => Ok(launch.map_or(Self::Never, |launch| Self::As(launch.user))),
            Err(error) if error.raw_os_error().is_some() => Err(error),
            // Torn by a power loss.
            Err(_) => Ok(Self::Never),
        }
    }

    pub(super) fn user(self) -> Option<User> {
        match self {
            Self::Never => None,
            Self::As(user) => user,
        }
    }
}

#[derive(Clone)]
pub(super) struct Terms {
    pub(super) folder: PathBuf,
    pub(super) fence: Fence,
    pub(super) completion: Completion,
    pub(super) in_place: bool,
    pub(super) needs: Needs,
}

impl Terms {
    pub(super) fn of(own: &Folder, duty: &Duty, start: Start) -> Self {
        let assignment = &duty.assignment;
        let section = assignment.spec.checkpoint.clone().unwrap_or_default();
        let (completion, per_node, path) =
            (Completion::of(&section), section.per_node, section.path);
        let needs = match assignment.rank {
            1.. if path.is_some() || duty.is_idle() => Needs::Nothing,
            // Rank 0 stands for all, and may be slow to see what another node wrote.
            _ if path.is_some() || per_node => Needs::OwnMarker,
            _ => Needs::AnyMarker,
        };
        let (folder, fence) = (own.checkpoints(), own.fence(start.user()));
        let local = Self { folder, fence, completion, in_place: false, needs };
        match (start, path.zip(duty.shared_checkpoints())) {
            (Start::As(user), Some((path, folder))) => {
                Self { folder, fence: Fence::new(path, user), in_place: true, ..local }
            }
            _ => local,
        }
    }

    /// Where the member's part comes from. If it has no files, that is its own empty folder.
    pub(super) fn of_part(self, own: &Folder) -> Self {
        if self.needs != Needs::Nothing {
            return self;
        }
        let (folder, fence) = (own.checkpoints(), own.fence(self.fence.user()));
        Self { folder, fence, in_place: false, ..self }
    }
}
