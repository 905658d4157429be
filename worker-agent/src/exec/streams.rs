//! What a session holds between its caller and its command. Both directions are bounded, so the
//! slower end sets the pace.

use std::collections::VecDeque;
use std::time::{Duration, SystemTime};

use godwit_events::agent::exec::{Answer, HOLD, MAX_STEP_BYTES, Phase};
use godwit_events::api::ApiError;
use godwit_events::output::{Stream, write_frames};
use tokio::sync::watch;
use tokio::time::{Instant, timeout, timeout_at};

use super::socket::Answered;

const MAX_INPUT_BYTES: usize = MAX_STEP_BYTES;
const MAX_OUTPUT_BYTES: usize = 4 * MAX_STEP_BYTES;
/// A command without a lease is meant to run on while its caller cannot be reached.
const MAX_UNLEASED_OUTPUT_BYTES: usize = 32 << 20;

pub(super) struct Streams(watch::Sender<State>);

struct State {
    input: Vec<u8>,
    taken: u64,
    input_has_ended: bool,
    /// Frames, from the offset `released`.
    output: VecDeque<u8>,
    released: u64,
    /// Set after the last output.
    exit: Option<u8>,
    lease: Option<Duration>,
    heard: Instant,
    hung_up: bool,
}

impl State {
    fn end(&self) -> u64 {
        self.released + self.output.len() as u64
    }
}

impl Streams {
    pub(super) fn new(lease: Duration) -> Self {
        Self(watch::Sender::new(State {
            input: Vec::new(),
            taken: 0,
            input_has_ended: false,
            output: VecDeque::new(),
            released: 0,
            exit: None,
            lease: Some(lease),
            heard: Instant::now(),
            hung_up: false,
        }))
    }

    async fn until(&self, holds: impl FnMut(&State) -> bool) {
        let _ = self.0.subscribe().wait_for(holds).await;
    }

    pub(super) fn look(&self) -> Answer {
        let state = self.0.borrow();
        let phase = state.exit.map_or(Phase::Running, Phase::Exited);
        Answer { phase, taken: state.taken, data: Vec::new() }
    }

    pub(super) async fn write(&self, offset: u64, data: Vec<u8>) -> Result<(), ApiError> {
        if offset > self.0.borrow().taken {
            return Err(ApiError::invalid("offset", "is past the input so far"));
        }
        let has_room = |state: &State| data.is_empty() || state.input.len() < MAX_INPUT_BYTES;
        let settled = self.until(|state| offset < state.taken || has_room(state));
        let _ = timeout(HOLD.as_duration(), settled).await;
        self.0.send_modify(|state| {
            if offset == state.taken && has_room(state) && !state.input_has_ended {
                state.input_has_ended = data.is_empty();
                state.taken += data.len() as u64;
                state.input.extend(&data);
            }
        });
        Ok(())
    }

    pub(super) async fn read(&self, offset: u64) -> Answered {
        self.0.send_modify(|state| {
            if (state.released..=state.end()).contains(&offset) {
                state.output.drain(..(offset - state.released) as usize);
                state.released = offset;
            }
        });
        let has_news = |state: &State| state.end() != offset || state.exit.is_some();
        let _ = timeout(HOLD.as_duration(), self.until(has_news)).await;
        let state = self.0.borrow();
        if offset != state.released {
            return Err(ApiError::invalid("offset", "is not where the last read ended"));
        }
        let (front, back) = state.output.as_slices();
        let data = front[..front.len().min(MAX_STEP_BYTES)].to_vec();
        let exit = state.exit.filter(|_| data.len() == front.len() + back.len());
        Ok(Answer { phase: exit.map_or(Phase::Running, Phase::Exited), taken: state.taken, data })
    }

    /// Empty at the end of the input.
    pub(super) async fn next_input(&self) -> Vec<u8> {
        self.until(|state| !state.input.is_empty() || state.input_has_ended).await;
        let mut input = Vec::new();
        self.0.send_modify(|state| input = std::mem::take(&mut state.input));
        input
    }

    pub(super) async fn room_for_output(&self) {
        let limit =
            |lease: Option<_>| lease.map_or(MAX_UNLEASED_OUTPUT_BYTES, |_| MAX_OUTPUT_BYTES);
        self.until(|state| state.output.len() < limit(state.lease)).await;
    }

    pub(super) fn record(&self, stream: Stream, data: &[u8]) {
        let mut frames = Vec::new();
        write_frames(&mut frames, stream, SystemTime::now().into(), data);
        self.0.send_modify(|state| state.output.extend(frames));
    }

    pub(super) fn finish(&self, status: u8) {
        self.0.send_modify(|state| state.exit = Some(status));
    }

    pub(super) fn fail(&self, why: &str, status: u8) {
        self.record(Stream::Stderr, why.as_bytes());
        self.finish(status);
    }

    pub(super) fn set_lease(&self, lease: Option<Duration>) {
        self.0.send_modify(|state| state.lease = lease);
    }

    pub(super) fn renew(&self) {
        self.0.send_modify(|state| state.heard = Instant::now());
    }

    pub(super) fn hang_up(&self) {
        self.0.send_modify(|state| state.hung_up = true);
    }

    /// Waits until the caller has hung up, or its lease has run out.
    pub(super) async fn left(&self) {
        let mut changes = self.0.subscribe();
        loop {
            let due = match &*changes.borrow_and_update() {
                State { hung_up: true, .. } => return,
                State { lease, heard, .. } => lease.and_then(|lease| heard.checked_add(lease)),
            };
            match due {
                Some(due) if timeout_at(due, changes.changed()).await.is_err() => return,
                Some(_) => {}
                None => drop(changes.changed().await),
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use godwit_events::output::FrameReader;

    use super::*;

    #[tokio::test]
    async fn a_repeated_step_neither_doubles_nor_loses_anything() {
        let streams = Streams::new(Duration::MAX);
        for (offset, data) in [(0, "ab"), (0, "ab"), (2, "c"), (0, "ab"), (3, ""), (3, "")] {
            streams.write(offset, data.into()).await.unwrap();
        }
        assert!(streams.write(9, "late".into()).await.is_err());
        assert_eq!(streams.next_input().await, b"abc");
        assert_eq!(streams.next_input().await, b"");

        streams.record(Stream::Stdout, &vec![7; MAX_STEP_BYTES]);
        streams.finish(3);
        let first = streams.read(0).await.unwrap();
        assert_eq!((first.phase, &first), (Phase::Running, &streams.read(0).await.unwrap()));
        let last = streams.read(first.data.len() as u64).await.unwrap();
        assert_eq!(last.phase, Phase::Exited(3));
        let frames = FrameReader::default().push(&[first.data, last.data].concat()).unwrap();
        assert_eq!(frames.iter().map(|frame| frame.data.len()).sum::<usize>(), MAX_STEP_BYTES);
        assert!(streams.read(0).await.is_err() && streams.read(u64::MAX).await.is_err());
    }
}
