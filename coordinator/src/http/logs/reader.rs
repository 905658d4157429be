//! Paging through a job's output: each attempt in turn, and within a page the ranks merged by time.

use futures_util::future::select_all;
use futures_util::{StreamExt, TryStreamExt, stream};
use godwit_events::api::{AttemptView, JobView, LogChunk, LogEnd, ReadLog, Status};
use godwit_events::limits::MAX_POLL;
use godwit_events::output::{Frame, FrameReader, Stream};
use godwit_events::units::Span;
use godwit_events::{AttemptId, JobRef, Rank, Timestamp};

use super::cursor::{Cursor, Place};
use super::{Output, OutputPage, OutputStream, Reading};
use crate::http::call::Call;
use crate::http::problem::{Code, Problem};
use crate::http::streams::{self, Follower};
use crate::reads::internal;

const RANKS_AT_ONCE: usize = 8;
/// A page ends once it has this much text.
const PAGE_BYTES: usize = 1 << 20;

pub(super) struct Reader {
    cursor: Cursor,
    only_attempt: Option<u32>,
    only_rank: Option<Rank>,
    /// It goes on when it has caught up.
    follows: bool,
    is_done: bool,
}

impl Reader {
    pub(super) async fn open(
        call: &Call,
        reading: &Reading,
        follows: bool,
    ) -> Result<Self, Problem> {
        let job = status(call, reading.job.clone()).await?;
        check_choice(&job, reading)?;
        let first = AttemptId { job: job.id, number: reading.attempt.unwrap_or(1) };
        let cursor = match streams::resumed_at(call, reading.after.as_deref())? {
            None => Cursor::at(first),
            Some((field, text)) => Cursor::from_text(text)
                .filter(|cursor| cursor.attempt.job == job.id && cursor.attempt >= first)
                .ok_or_else(|| {
                    let advice = format!("give the `next` of a page of job {}'s output", job.id);
                    Problem::invalid(field, advice)
                })?,
        };
        let (only_attempt, only_rank) = (reading.attempt, reading.rank);
        Ok(Self { cursor, only_attempt, only_rank, follows, is_done: false })
    }

    /// A failure moves the cursor past no output.
    pub(super) async fn page(&mut self, call: &Call, wait: Span) -> Result<OutputPage, Problem> {
        let mut has_waited = false;
        loop {
            let mut id = self.cursor.attempt;
            let job = status(call, id.job.into()).await?;
            // A restore makes the numbers jump.
            let next = job.attempts.iter().map(|it| it.number).find(|next| *next >= id.number);
            if let Some(number) = next.filter(|next| *next > id.number) {
                id.number = number;
                self.cursor = Cursor::at(id);
            }
            let is_past_choice = self.only_attempt.is_some_and(|only| id.number > only);
            let attempt = job.attempts.iter().find(|attempt| attempt.number == id.number);
            if is_past_choice || (attempt.is_none() && job.state.is_finished()) {
                return Ok(self.close_page(Vec::new(), true, true));
            }
            let output = self.read(call, self.open_ranks(attempt)).await?;
            if !output.is_empty() {
                return Ok(self.close_page(output, false, false));
            }
            let (open, is_over) = (self.open_ranks(attempt), attempt.and_then(|it| it.ended_at));
            // An attempt that is over has an end to wait for, even if it is still on its way.
            let wait = if is_over.is_some() { MAX_POLL } else { wait };
            if is_over.is_some() && open.is_empty() {
                self.cursor = Cursor::at(AttemptId { number: id.number + 1, ..id });
            } else if has_waited || wait == Span::ZERO {
                return Ok(self.close_page(output, is_over.is_none(), false));
            } else {
                self.await_news(call, &job, &open, wait).await?;
                has_waited = true;
            }
        }
    }

    fn close_page(&mut self, output: Vec<Output>, caught_up: bool, ended: bool) -> OutputPage {
        self.is_done = ended || (caught_up && !self.follows);
        OutputPage { output, next: self.cursor.to_text(), caught_up, ended }
    }

    /// Those that have been read least come first, so that a noisy rank cannot fill every page.
    fn open_ranks(&self, attempt: Option<&AttemptView>) -> Vec<(Rank, Place)> {
        let ranks = attempt.iter().flat_map(|attempt| &attempt.members).map(|member| member.rank);
        let mut open: Vec<_> = ranks
            .filter(|rank| self.only_rank.is_none_or(|only| only == *rank))
            .map(|rank| (rank, self.cursor.ranks.get(&rank).cloned().unwrap_or_default()))
            .filter(|(_, place)| !place.ended)
            .collect();
        open.sort_by_key(|(_, place)| place.offset);
        open
    }

    async fn read(
        &mut self,
        call: &Call,
        open: Vec<(Rank, Place)>,
    ) -> Result<Vec<Output>, Problem> {
        let attempt = self.cursor.attempt;
        let reads: Vec<_> = open.into_iter().map(|it| advance(call, attempt, it.0, it.1)).collect();
        let mut reads = stream::iter(reads).buffered(RANKS_AT_ONCE);
        let (mut places, mut output, mut bytes) = (Vec::new(), Vec::new(), 0);
        while bytes < PAGE_BYTES
            && let Some((rank, place, pieces)) = reads.try_next().await?
        {
            places.push((rank, place));
            // A node's clock may step back, which must not reorder its output.
            let mut latest = Timestamp::default();
            for piece in pieces {
                (bytes, latest) = (bytes + piece.text.len(), latest.max(piece.time));
                output.push((latest, piece));
            }
        }
        self.cursor.ranks.extend(places);
        output.sort_by_key(|(time, _)| *time);
        Ok(output.into_iter().map(|(_, piece)| piece).collect())
    }

    async fn await_news(
        &self,
        call: &Call,
        job: &JobView,
        open: &[(Rank, Place)],
        wait: Span,
    ) -> Result<(), Problem> {
        let wait = wait.min(MAX_POLL);
        if open.is_empty() {
            let request = Status { job: job.id.into(), newer_than: Some(job.version), wait };
            return call.ask(&request).await.map(drop);
        }
        // The rest of a large gang is looked at when the wait is over.
        let mut watches = Vec::new();
        for &(rank, Place { offset, .. }) in open.iter().rev().take(RANKS_AT_ONCE) {
            let request = ReadLog { attempt: self.cursor.attempt, rank, offset, wait };
            watches.push(Box::pin(async move { call.ask(&request).await }));
        }
        select_all(watches).await.0.map(drop)
    }
}

impl Follower for Reader {
    type Page = OutputPage;

    async fn next(&mut self, call: &Call) -> Result<Option<OutputPage>, Problem> {
        if self.is_done {
            return Ok(None);
        }
        self.page(call, if self.follows { MAX_POLL } else { Span::ZERO }).await.map(Some)
    }
}

async fn status(call: &Call, job: JobRef) -> Result<JobView, Problem> {
    call.ask(&Status { job, newer_than: None, wait: Span::ZERO }).await
}

/// Refuses what the job never had, so that it does not pass for a silent attempt or rank.
fn check_choice(job: &JobView, reading: &Reading) -> Result<(), Problem> {
    let (id, made) = (job.id, job.attempts.last().map_or(0, |attempt| attempt.number));
    let chosen = job.attempts.iter().filter(|it| reading.attempt.is_none_or(|n| n == it.number));
    let widest = chosen.map(|attempt| attempt.members.len()).max();
    let lacks =
        |field, what| Err(Problem::new(Code::NotFound, format!("job {id} {what}")).at(field));
    match (reading.attempt, reading.rank.zip(widest)) {
        _ if job.tasks.is_some() => {
            Err(Problem::invalid("job", format!("{id} is an array; name a task, as in {id}_0")))
        }
        (Some(number), _) if number == 0 || (number > made && job.state.is_finished()) => {
            lacks("attempt", format!("has no attempt {number}; it has had {made}, counted from 1"))
        }
        (_, Some((rank, widest))) if rank as usize >= widest => {
            lacks("rank", format!("has no rank {rank}; it has {widest}, counted from 0"))
        }
        _ => Ok(()),
    }
}

/// The whole frames that one rank has after `place`, as far as one chunk reaches.
async fn advance(
    call: &Call,
    attempt: AttemptId,
    rank: Rank,
    mut place: Place,
) -> Result<(Rank, Place, Vec<Output>), Problem> {
    let (mut reader, mut offset) = (FrameReader::default(), place.offset);
    let (frames, end) = loop {
        let request = ReadLog { attempt, rank, offset, wait: Span::ZERO };
        let LogChunk { data, end } = call.ask(&request).await?;
        offset += data.len() as u64;
        let frames = reader.push(&data).map_err(internal)?;
        if !frames.is_empty() || data.is_empty() || end.is_some() {
            break (frames, end);
        }
    };
    (place.offset, place.ended) = (offset - reader.held() as u64, end.is_some());

    let mut pieces = Vec::new();
    let mut add = |stream, time, text: String| {
        let piece = Output { attempt: attempt.number, rank, stream, time, text };
        pieces.extend(Some(piece).filter(|piece| !piece.text.is_empty()));
    };
    for Frame { stream, at, data } in frames {
        match stream {
            Stream::Stdout => add(OutputStream::Stdout, at, place.stdout.push(&data)),
            Stream::Stderr => add(OutputStream::Stderr, at, place.stderr.push(&data)),
            Stream::Note => add(OutputStream::Note, at, String::from_utf8_lossy(&data).into()),
        }
    }
    if end.is_some() {
        add(OutputStream::Stdout, crate::now(), place.stdout.finish());
        add(OutputStream::Stderr, crate::now(), place.stderr.finish());
    }
    if end == Some(LogEnd::Gap) {
        let text = format!("the end of rank {rank}'s output may have been lost with its node");
        add(OutputStream::Gap, crate::now(), text);
    }
    Ok((rank, place, pieces))
}
