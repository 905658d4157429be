//! The calling end of an exec session: this process's three streams become the command's.

use std::io::{self, ErrorKind};
use std::os::fd::AsFd;

use godwit_events::agent::exec::{Answer, MAX_STEP_BYTES, Phase, Start, Step};
use godwit_events::output::{Frame, FrameReader, Stream};
use rustix::event::{PollFd, PollFlags, poll};
use rustix::io::Errno;
use tokio::task::spawn_blocking;

/// A way to one session.
pub trait Session {
    type Error: From<io::Error>;

    /// Takes one step, and keeps trying through whatever may pass.
    fn ask(&self, step: Step) -> impl Future<Output = Result<Answer, Self::Error>>;

    /// Returns once the command has started.
    fn start(&self, start: Start) -> impl Future<Output = Result<(), Self::Error>> {
        async move {
            while self.ask(Step::Start(start.clone())).await?.phase == Phase::Waiting {}
            Ok(())
        }
    }

    /// Returns the command's status once all its output is written. A read of standard input may
    /// be left waiting on a thread of the runtime.
    fn attend(&self, with_input: bool) -> impl Future<Output = Result<u8, Self::Error>> {
        async move {
            tokio::select! {
                Err(error) = send_input(self, with_input) => Err(error),
                status = print_output(self) => status,
            }
        }
    }
}

/// Nothing more is read until the last piece is taken, so a slow command slows its source.
async fn send_input<S: Session + ?Sized>(session: &S, with_input: bool) -> Result<(), S::Error> {
    let mut offset = 0;
    loop {
        let data = if with_input { off_thread(read_input).await? } else { Vec::new() };
        let end = offset + data.len() as u64;
        while session.ask(Step::Write { offset, data: data.clone() }).await?.taken < end {}
        if data.is_empty() {
            return Ok(());
        }
        offset = end;
    }
}

async fn print_output<S: Session + ?Sized>(session: &S) -> Result<u8, S::Error> {
    let (mut offset, mut decoder) = (0, FrameReader::default());
    loop {
        let Answer { phase, data, .. } = session.ask(Step::Read { offset }).await?;
        offset += data.len() as u64;
        let frames = decoder.push(&data).map_err(io::Error::other)?;
        off_thread(move || frames.iter().try_for_each(print)).await?;
        if let Phase::Exited(status) = phase {
            return Ok(status);
        }
    }
}

async fn off_thread<T: Send + 'static>(
    work: impl FnOnce() -> io::Result<T> + Send + 'static,
) -> io::Result<T> {
    spawn_blocking(work).await?
}

fn read_input() -> io::Result<Vec<u8>> {
    let mut data = vec![0; MAX_STEP_BYTES];
    let read = patiently(io::stdin(), PollFlags::IN, || rustix::io::read(io::stdin(), &mut data));
    data.truncate(read.map_err(|error| io::Error::other(format!("standard input: {error}")))?);
    Ok(data)
}

fn print(frame: &Frame) -> io::Result<()> {
    let (stdout, stderr) = (io::stdout(), io::stderr());
    let sink = if frame.stream == Stream::Stdout { stdout.as_fd() } else { stderr.as_fd() };
    let mut rest = frame.data.as_slice();
    while !rest.is_empty() {
        match patiently(sink, PollFlags::OUT, || rustix::io::write(sink, rest))? {
            0 => return Err(ErrorKind::WriteZero.into()),
            written => rest = &rest[written..],
        }
    }
    Ok(())
}

/// Whoever shares a stream with us may have made it non-blocking.
fn patiently(
    stream: impl AsFd,
    ready: PollFlags,
    mut call: impl FnMut() -> Result<usize, Errno>,
) -> io::Result<usize> {
    loop {
        match call() {
            Err(Errno::AGAIN | Errno::INTR) => drop(poll(&mut [PollFd::new(&stream, ready)], None)),
            done => return Ok(done?),
        }
    }
}
