//! The pipes from a job's processes to its output file. All its steps share them.

use std::fs::{self, File, Permissions};
use std::io::{self, PipeWriter, Read};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt, fchown};
use std::path::Path;
use std::time::Instant;

use godwit_artifacts::User;
use godwit_events::output::{MAX_FRAME_BYTES, Stream};
use godwit_events::{ExitStatus, FirstError};
use rustix::fs::{CWD, Mode, OFlags, fcntl_setfl, mkfifoat};

use super::first_error::Errors;
use super::output::Output;
use super::protocol::Launch;
use super::tell_agent;
use crate::folder::{Folder, PASSABLE};
use crate::walls::Secrets;

pub(super) struct Streams {
    pipes: Vec<Pipe>,
    output: Output,
    errors: Errors,
}

struct Pipe {
    stream: Stream,
    from: File,
    to: PipeWriter,
}

impl Streams {
    /// A container is given FIFOs, so that the job's output does not depend on the engine. What
    /// the engine itself says becomes notes.
    pub(super) fn open(folder: &Folder, launch: &Launch) -> io::Result<Self> {
        let mut pipes = Vec::new();
        if launch.container.is_some() {
            fs::create_dir(folder.streams())?;
            fs::set_permissions(folder.streams(), Permissions::from_mode(PASSABLE))?;
            pipes.push(Pipe::unnamed(Stream::Note)?);
        }
        for (stream, name) in [(Stream::Stdout, "stdout"), (Stream::Stderr, "stderr")] {
            let pipe = match launch.container {
                Some(_) => Pipe::named(stream, &folder.streams().join(name))?,
                None => Pipe::unnamed(stream)?,
            };
            if let Some(User { uid, gid }) = launch.user {
                // Or it could not open /dev/stdout.
                fchown(&pipe.from, Some(uid), Some(gid))?;
            }
            pipes.push(pipe);
        }
        Ok(Self { pipes, output: Output::open(&folder.output())?, errors: Errors::default() })
    }

    /// For a process to write to.
    pub(super) fn end(&self, stream: Stream) -> io::Result<PipeWriter> {
        let pipe = self.pipes.iter().find(|pipe| pipe.stream == stream);
        pipe.ok_or(io::ErrorKind::NotFound)?.to.try_clone()
    }

    pub(super) fn sources(&self) -> impl Iterator<Item = BorrowedFd<'_>> {
        self.pipes.iter().map(|pipe| pipe.from.as_fd())
    }

    /// Takes one read from each pipe, so that a talkative job cannot delay its own stop.
    pub(super) fn copy(&mut self) -> bool {
        let mut buffer = [0; MAX_FRAME_BYTES];
        let mut copied = false;
        for Pipe { stream, from, .. } in &mut self.pipes {
            if let Ok(length @ 1..) = from.read(&mut buffer) {
                self.output.record(*stream, &buffer[..length]);
                self.errors.read(*stream, &buffer[..length], Instant::now());
                copied = true;
            }
        }
        if copied {
            tell_agent();
        }
        copied
    }

    pub(super) fn note(&mut self, remark: &str) {
        self.output.note(remark);
        tell_agent();
    }

    pub(super) fn note_stop(&mut self) {
        self.errors.note_stop();
    }

    /// What a step that went well printed does not explain the failure of the next.
    pub(super) fn forget(&mut self) {
        self.copy();
        self.output.forget_tail();
        self.errors = Errors::default();
    }

    pub(super) fn tail(&self) -> String {
        self.output.tail()
    }

    /// The last lines and the first error. Of a job with secrets, only the error's class is told.
    pub(super) fn explain(
        &mut self,
        status: &ExitStatus,
        secrets: &Secrets,
    ) -> (String, Option<FirstError>) {
        let is_class = |text: &str| text.chars().all(|c| c.is_ascii_alphabetic());
        let is_private =
            |text: &str| !secrets.is_empty() && (!is_class(text) || secrets.overlap(text));
        let error = std::mem::take(&mut self.errors).first(status, is_private, Instant::now());
        (if secrets.is_empty() { self.tail() } else { String::new() }, error)
    }

    pub(super) fn catch_up(&mut self) {
        self.output.catch_up();
    }
}

impl Pipe {
    fn unnamed(stream: Stream) -> io::Result<Self> {
        let (from, to) = io::pipe()?;
        fcntl_setfl(&from, OFlags::NONBLOCK)?;
        Ok(Self { stream, from: OwnedFd::from(from).into(), to })
    }

    fn named(stream: Stream, path: &Path) -> io::Result<Self> {
        mkfifoat(CWD, path, Mode::RUSR | Mode::WUSR)?;
        let from = File::options().read(true).custom_flags(libc::O_NONBLOCK).open(path)?;
        let to = OwnedFd::from(File::options().write(true).open(path)?).into();
        Ok(Self { stream, from, to })
    }
}
