//! A member's output on its way out: to the store as it grows, and to readers as they ask.

use std::fs::File;
use std::io::{self, ErrorKind, Read, Seek, SeekFrom};
use std::path::Path;
use std::pin::pin;
use std::time::Duration;

use godwit_artifacts::LogShipper;
use godwit_events::agent::ReadOutput;
use godwit_events::api::{ApiError, ErrorCode, LogChunk, LogEnd};
use godwit_events::limits::{MAX_BLOB_BYTES, MAX_POLL};
use tokio::time::{Instant, sleep, timeout, timeout_at};

use super::{Intent, Member, Wish, blocking, store_retry, until};

/// About how much output a node takes with it when it vanishes.
const SHIP_EVERY: Duration = Duration::from_secs(1);
/// A node under a stop order may be about to vanish.
const SHIP_EVERY_WHEN_STOPPING: Duration = Duration::from_millis(100);
/// How long a failing store may hold up the report of an exit.
const EXIT_PATIENCE: Duration = Duration::from_secs(2);

/// Returns once the member has exited and the store has all its output.
pub(super) async fn ship(member: &Member) {
    let exited = || until(&member.life, |life| life.exit.as_ref().map(drop));
    let mut shipping = pin!(async {
        let Intent { tenant, attempt, rank, stores, .. } = &member.intent;
        let mut shipper =
            member.node.store().await.only(stores).logs().shipper(tenant, *attempt, *rank);
        tokio::select! {
            () = keep_up(member, &mut shipper) => {}
            () = exited() => {}
        }
        finish(member, &mut shipper).await;
    });
    let overdue = async {
        exited().await;
        sleep(EXIT_PATIENCE).await;
    };
    let shipped = tokio::select! {
        () = &mut shipping => true,
        () = overdue => false,
    };
    member.life.send_modify(|life| life.log_settled = true);
    if !shipped {
        shipping.await;
    }
}

async fn keep_up(member: &Member, shipper: &mut LogShipper) {
    let stopping = |wish: &Wish| matches!(wish, Wish::Assigned(duty) if duty.stop_by.is_some());
    let mut printed = member.printed.subscribe();
    // An adopted member may have printed while there was no agent.
    printed.mark_changed();
    let mut retry = store_retry();
    while printed.changed().await.is_ok() {
        if stopping(&member.wish.borrow()) {
            sleep(SHIP_EVERY_WHEN_STOPPING).await;
        } else {
            let _ = timeout(SHIP_EVERY, member.wish.subscribe().wait_for(stopping)).await;
        }
        printed.mark_unchanged();
        while let Err(error) = shipper.ship(&member.folder.output()).await {
            member.warn(&format!("cannot store its output: {error}"));
            retry.pause().await;
        }
        retry.reset();
    }
}

/// A log that may lack its end gets no end marker, so that readers are shown a gap.
async fn finish(member: &Member, shipper: &mut LogShipper) {
    let (path, is_whole) = (member.folder.output(), member.life.borrow().output_is_whole);
    let mut retry = store_retry();
    loop {
        let stored = if is_whole {
            shipper.finish(&path).await
        } else {
            shipper.ship(&path).await.map(drop)
        };
        let Err(error) = stored else { return };
        member.warn(&format!("cannot store its output: {error}"));
        if !error.is_transient() {
            return;
        }
        retry.pause().await;
    }
}

impl Member {
    pub(crate) async fn read_output(&self, request: &ReadOutput) -> Result<LogChunk, ApiError> {
        let give_up = Instant::now() + request.wait.min(MAX_POLL).as_duration();
        let mut printed = self.printed.subscribe();
        loop {
            // Before the read, or the last output could come between the two.
            let life = self.life.borrow().clone();
            let (path, offset) = (self.folder.output(), request.offset);
            let data = blocking(move || read_from(&path, offset)).await.map_err(|error| {
                ApiError::new(ErrorCode::Internal, format!("cannot read the output: {error}"))
            })?;
            let is_dropped = matches!(*self.wish.borrow(), Wish::Dropped);
            // A dropped member's file may have just been deleted. The store knows how it ends.
            if life.exit.is_some() && (!life.output_is_whole || (is_dropped && data.is_empty())) {
                return Err(ApiError::new(ErrorCode::NotFound, "the output is in the store"));
            }
            let ends = life.output_is_whole && data.len() < MAX_BLOB_BYTES;
            if ends || !data.is_empty() || timeout_at(give_up, printed.changed()).await.is_err() {
                return Ok(LogChunk { data, end: ends.then_some(LogEnd::Complete) });
            }
        }
    }
}

fn read_from(path: &Path, offset: u64) -> io::Result<Vec<u8>> {
    let mut data = Vec::new();
    match File::open(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => {}
        file => {
            let mut file = file?;
            if offset < file.metadata()?.len() {
                file.seek(SeekFrom::Start(offset))?;
                file.take(MAX_BLOB_BYTES as u64).read_to_end(&mut data)?;
            }
        }
    }
    Ok(data)
}
