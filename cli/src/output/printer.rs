//! From frames to the bytes on this process's own two streams.

use std::collections::BTreeMap;
use std::io::{self, IsTerminal};

use anyhow::Result;
use base64::prelude::{BASE64_STANDARD, Engine};
use console::{Color, style};
use godwit_events::api::LogEnd;
use godwit_events::output::{Frame, Stream};
use godwit_events::{ExitStatus, Rank, Timestamp, codec};
use serde::Serialize;

use super::lines::Lines;
use crate::show;

const RANK_COLOURS: [Color; 5] =
    [Color::Green, Color::Yellow, Color::Blue, Color::Magenta, Color::Cyan];

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Layout {
    /// The job's two streams stay two, as if it ran here.
    Apart,
    /// Both go to standard output, with any gap marked in its place.
    Together,
    /// One object for each line.
    Json,
}

#[derive(Clone, Copy, PartialEq)]
enum Sink {
    Stdout,
    Stderr,
}

#[derive(Serialize)]
struct JsonLine<'a> {
    attempt: u32,
    rank: Rank,
    stream: &'a str,
    time: Option<Timestamp>,
    #[serde(flatten)]
    content: Option<Content>,
}

#[derive(Serialize)]
#[serde(rename_all = "snake_case")]
enum Content {
    Text(String),
    /// For bytes that are not UTF-8.
    Base64(String),
}

/// One stream of one rank, part of the way through a line.
struct Partial {
    stream: Stream,
    lines: Lines,
    at: Timestamp,
}

pub(super) struct Printer {
    layout: Layout,
    attempt: u32,
    ranks: usize,
    partials: BTreeMap<(Rank, u8), Partial>,
    unwritten: Vec<(Sink, Vec<u8>)>,
    /// Where the last bytes went, if they left a line open.
    open_line: Option<Sink>,
}

impl Printer {
    pub(super) fn new(layout: Layout) -> Self {
        let (partials, unwritten) = Default::default();
        Self { layout, attempt: 0, ranks: 0, partials, unwritten, open_line: None }
    }

    pub(super) fn begin(&mut self, attempt: u32, ranks: usize) {
        (self.attempt, self.ranks) = (attempt, ranks);
    }

    pub(super) fn frame(&mut self, rank: Rank, &Frame { stream, at, ref data }: &Frame) {
        if stream == Stream::Note {
            // `run` says how each attempt ended, and would say this a second time.
            let cannot_start = format!("the job {}", ExitStatus::CannotStart(String::new()));
            if self.layout == Layout::Apart && data.starts_with(cannot_start.as_bytes()) {
                return;
            }
            return self.line(rank, stream, at, data.clone());
        }
        if self.ranks == 1 && self.layout != Layout::Json {
            return self.write(self.sink(stream), data);
        }
        let fresh = || Partial { stream, lines: Lines::default(), at };
        let partial = self.partials.entry((rank, stream as u8)).or_insert_with(fresh);
        partial.at = at;
        for line in partial.lines.push(data) {
            self.line(rank, stream, at, line);
        }
    }

    pub(super) fn end(&mut self, rank: Rank, end: LogEnd) {
        for stream in [Stream::Stdout, Stream::Stderr] {
            if let Some(Partial { stream, lines, at }) = self.partials.remove(&(rank, stream as u8))
                && let Some(line) = lines.finish()
            {
                self.line(rank, stream, at, line);
            }
        }
        if end == LogEnd::Gap {
            self.gap(rank);
        }
    }

    pub(super) fn remark(&mut self, message: &str) {
        if self.layout == Layout::Json {
            return;
        }
        // On a terminal, a line that the job left open on either stream is in the way.
        if self.open_line.is_some_and(|sink| sink == Sink::Stderr || io::stdout().is_terminal()) {
            self.write(Sink::Stderr, b"\n");
        }
        let open_stdout = self.open_line;
        self.write(Sink::Stderr, show::remark_line(message).as_bytes());
        self.open_line = open_stdout;
    }

    /// Writes on another thread: a reader such as `less` may hold us up for an hour, and the
    /// connection and Ctrl-C must stay alive meanwhile.
    pub(super) async fn flush(&mut self) -> Result<()> {
        let unwritten = std::mem::take(&mut self.unwritten);
        if unwritten.is_empty() {
            return Ok(());
        }
        let write = move || {
            for (sink, bytes) in unwritten {
                match sink {
                    Sink::Stdout => show::print(bytes)?,
                    Sink::Stderr => show::print_to_stderr(bytes),
                }
            }
            Ok(())
        };
        tokio::task::spawn_blocking(write).await?
    }

    fn gap(&mut self, rank: Rank) {
        let whose = if self.ranks > 1 { format!("rank {rank} of ") } else { String::new() };
        let mark = format!(
            "gap: any further output of {whose}attempt {} was lost with its node",
            self.attempt
        );
        match self.layout {
            Layout::Apart => self.remark(&mark),
            Layout::Together => {
                let newline = if self.open_line.is_some() { "\n" } else { "" };
                let mark = style(format!("[godwit: {mark}]")).red();
                self.write(Sink::Stdout, format!("{newline}{mark}\n").as_bytes());
            }
            Layout::Json => self.json(rank, "gap", None, None),
        }
    }

    fn line(&mut self, rank: Rank, stream: Stream, at: Timestamp, line: Vec<u8>) {
        if self.layout == Layout::Json {
            let name = match stream {
                Stream::Stdout => "stdout",
                Stream::Stderr => "stderr",
                Stream::Note => "note",
            };
            let content = match String::from_utf8(line) {
                Ok(text) => Content::Text(text),
                Err(binary) => Content::Base64(BASE64_STANDARD.encode(binary.as_bytes())),
            };
            return self.json(rank, name, Some(at), Some(content));
        }
        if stream == Stream::Note {
            let whose = if self.ranks > 1 { format!("rank {rank}: ") } else { String::new() };
            return self.remark(&format!("{whose}{}", String::from_utf8_lossy(&line)));
        }
        let sink = self.sink(stream);
        let digits = (self.ranks - 1).to_string().len();
        let colour = RANK_COLOURS[rank as usize % RANK_COLOURS.len()];
        let prefix = style(format!("[{rank:digits$}]")).fg(colour);
        let prefix = if sink == Sink::Stderr { prefix.for_stderr() } else { prefix };
        self.write(sink, format!("{prefix} ").as_bytes());
        self.write(sink, line.strip_suffix(b"\n").unwrap_or(&line));
        self.write(sink, b"\n");
    }

    fn json(
        &mut self,
        rank: Rank,
        stream: &str,
        time: Option<Timestamp>,
        content: Option<Content>,
    ) {
        let line = JsonLine { attempt: self.attempt, rank, stream, time, content };
        self.write(Sink::Stdout, &codec::to_json(&line));
        self.write(Sink::Stdout, b"\n");
    }

    fn sink(&self, stream: Stream) -> Sink {
        let apart = self.layout == Layout::Apart && stream == Stream::Stderr;
        if apart { Sink::Stderr } else { Sink::Stdout }
    }

    fn write(&mut self, sink: Sink, bytes: &[u8]) {
        self.open_line = bytes.last().is_some_and(|last| *last != b'\n').then_some(sink);
        match self.unwritten.last_mut() {
            Some((last, held)) if *last == sink => held.extend(bytes),
            _ => self.unwritten.push((sink, bytes.into())),
        }
    }
}
