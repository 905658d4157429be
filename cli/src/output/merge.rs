//! Reading the ranks of one attempt side by side.
//!
//! A frame is printed when no rank can still produce an earlier one: each of the others has a later
//! frame in hand, has ended, or was just found to have nothing new. A rank is asked for more only
//! when its last chunk is used up, so memory is one chunk for each rank, however slow the reader.

use std::collections::VecDeque;

use anyhow::{Context, Result};
use godwit_events::api::{JobView, LogChunk, LogEnd, ReadLog};
use godwit_events::limits::{MAX_BLOB_BYTES, MAX_POLL};
use godwit_events::output::{Frame, FrameReader};
use godwit_events::units::Span;
use godwit_events::{AttemptId, Rank, Timestamp};
use tokio::task::JoinSet;

use super::printer::Printer;
use crate::cluster::Cluster;
use crate::show::text;

#[derive(Default)]
struct Reader {
    rank: Rank,
    offset: u64,
    decoder: FrameReader,
    frames: VecDeque<Frame>,
    /// What follows `frames`.
    next: Next,
    asking: bool,
}

#[derive(Clone, Copy, Default, PartialEq)]
enum Next {
    #[default]
    Unknown,
    /// Nothing, when last asked.
    Quiet,
    End(LogEnd),
    /// The end has been printed.
    Done,
}

/// Prints the ranks' output up to the present or, with `to_the_end`, until each has ended.
/// Ranks that join `growing` meanwhile are read too.
pub(super) async fn print(
    cluster: &Cluster,
    attempt: AttemptId,
    ranks: &[Rank],
    to_the_end: bool,
    mut growing: Option<JobView>,
    printer: &mut Printer,
) -> Result<()> {
    let until = (!to_the_end).then(text::now);
    let mut readers: Vec<_> = ranks.iter().map(|&rank| Reader { rank, ..<_>::default() }).collect();
    // Tasks of their own, so that answers are taken in while the printer is held up.
    let (mut questions, mut news) = (JoinSet::new(), JoinSet::new());
    loop {
        if let Some(known) = growing.take() {
            let cluster = cluster.clone();
            news.spawn(async move { cluster.news_of(&known).await });
        }
        print_in_order(&mut readers, printer);
        for (position, reader) in readers.iter_mut().enumerate() {
            if let Some(request) = reader.question(attempt) {
                let cluster = cluster.clone();
                questions.spawn(async move { (position, cluster.call(&request).await) });
            }
        }
        printer.flush().await?;
        let answer = tokio::select! {
            answer = questions.join_next() => answer,
            Some(job) = news.join_next() => {
                let job: JobView = job??;
                let current = job.attempts.iter().find(|it| it.number == attempt.number);
                let joined = current.iter().flat_map(|it| &it.members).skip(readers.len());
                readers.extend(joined.map(|it| Reader { rank: it.rank, ..<_>::default() }));
                growing = current.is_some_and(|it| it.ended_at.is_none()).then(|| job.clone());
                continue;
            }
        };
        let Some(answer) = answer else { return Ok(()) };
        let (position, chunk) = answer?;
        let reader = &mut readers[position];
        reader.take(chunk?, until).with_context(|| {
            format!("cannot read rank {} of attempt {}", reader.rank, attempt.number)
        })?;
    }
}

fn print_in_order(readers: &mut [Reader], printer: &mut Printer) {
    loop {
        for reader in readers.iter_mut().filter(|reader| reader.frames.is_empty()) {
            if let Next::End(end) = reader.next {
                printer.end(reader.rank, end);
                reader.next = Next::Done;
            }
        }
        if readers.iter().any(|reader| reader.frames.is_empty() && reader.next == Next::Unknown) {
            return;
        }
        let heads = readers.iter_mut().filter_map(|r| Some((r.frames.front()?.at, r)));
        let Some((_, earliest)) = heads.min_by_key(|(at, _)| *at) else { return };
        if let Some(frame) = earliest.frames.pop_front() {
            printer.frame(earliest.rank, &frame);
        }
    }
}

impl Reader {
    fn question(&mut self, attempt: AttemptId) -> Option<ReadLog> {
        let wait = match self.next {
            _ if self.asking || !self.frames.is_empty() => return None,
            Next::Unknown => Span::ZERO,
            Next::Quiet => MAX_POLL,
            Next::End(_) | Next::Done => return None,
        };
        self.asking = true;
        Some(ReadLog { attempt, rank: self.rank, offset: self.offset, wait })
    }

    fn take(&mut self, chunk: LogChunk, until: Option<Timestamp>) -> Result<()> {
        self.asking = false;
        self.offset += chunk.data.len() as u64;
        self.frames.extend(self.decoder.push(&chunk.data)?);
        // A job that prints without pause never gives an empty answer, but it gives a short one
        // that is newer than the question.
        let newest = self.frames.back().map(|frame| frame.at);
        let overtaken = newest > until && chunk.data.len() < MAX_BLOB_BYTES / 2;
        self.next = match chunk.end {
            Some(end) => Next::End(end),
            None if until.is_some() && (chunk.data.is_empty() || overtaken) => {
                Next::End(LogEnd::Complete)
            }
            None if chunk.data.is_empty() => Next::Quiet,
            None => Next::Unknown,
        };
        Ok(())
    }
}
