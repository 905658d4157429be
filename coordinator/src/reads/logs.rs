//! A member's output: fresh from its agent while it runs, and from the store once it has ended.
//!
//! Both hold the same bytes at the same offsets, so either can stand in for the other. A gap is
//! declared only when neither ever will have more.

use std::time::Duration;

use godwit_artifacts::Logs;
use godwit_bus::Retry;
use godwit_events::agent::ReadOutput;
use godwit_events::api::{
    ApiError, AttemptState, ErrorCode, LogChunk, LogEnd, MemberState, ReadLog, Reply,
};
use godwit_events::units::Span;
use godwit_events::{NodeName, codec, subjects};
use tokio::time::{Instant, timeout_at};

use super::{Asked, Read, internal, not_found};

/// Beyond the wait that the agent is asked for. It is less than a client allows the leader.
const PATIENCE_FOR_AGENT: Duration = Duration::from_millis(700);

enum FromAgent {
    Chunk(LogChunk),
    /// It has not started the member yet, or has let go of it.
    HasNone,
    NoAnswer,
}

impl Read for ReadLog {
    fn wait(&self) -> Span {
        self.wait
    }

    async fn answer(self, asked: &Asked) -> Result<LogChunk, ApiError> {
        let mut retry = Retry::new(Duration::from_millis(5), Duration::from_millis(250));
        loop {
            if let Some(chunk) = look(asked, &self).await? {
                return Ok(chunk);
            }
            let _ = timeout_at(asked.deadline, retry.pause()).await;
            if Instant::now() >= asked.deadline {
                return Ok(LogChunk { data: Vec::new(), end: None });
            }
        }
    }
}

/// More output, or its end, if there is either.
async fn look(asked: &Asked, request: &ReadLog) -> Result<Option<LogChunk>, ApiError> {
    let (node, live, logs) = find_member(asked, request).await?;
    if !live && let Some(chunk) = from_store(asked, &logs, request).await? {
        return Ok(Some(chunk));
    }
    let nothing_to_come = match from_agent(asked, &node, request).await {
        FromAgent::Chunk(chunk) if chunk.data.is_empty() && chunk.end.is_none() => false,
        FromAgent::Chunk(chunk) => return Ok(Some(chunk)),
        FromAgent::HasNone => !live,
        // An agent that is only restarting will ship the rest.
        FromAgent::NoAnswer => !live && !asked.state().live_nodes().any(|other| *other == node),
    };
    // An agent lets go of output after storing it, which may have been since the first look.
    let gap = nothing_to_come.then(|| LogChunk { data: Vec::new(), end: Some(LogEnd::Gap) });
    Ok(from_store(asked, &logs, request).await?.or(gap))
}

/// The member's node, whether it may still print, and the stores that its output may be in.
async fn find_member(asked: &Asked, request: &ReadLog) -> Result<(NodeName, bool, Logs), ApiError> {
    let ReadLog { attempt: id, rank, .. } = *request;
    let job = asked.job(&asked.state(), &id.job.into()).await?;
    let attempt = job.attempts.iter().find(|attempt| attempt.number == id.number);
    let attempt =
        attempt.ok_or_else(|| not_found(format!("job {} has no attempt {}", id.job, id.number)))?;
    let member = attempt.members.iter().find(|member| member.rank == rank);
    let member = member.ok_or_else(|| not_found(format!("attempt {id} has no rank {rank}")))?;
    let live = match member.state {
        MemberState::Starting | MemberState::Running => attempt.ended_at.is_none(),
        MemberState::Lost => attempt.state == AttemptState::Silent,
        MemberState::Exited | MemberState::Left => false,
    };
    // Otherwise the loss of the one store that it may use would look like a gap.
    let logs = match job.spec.placement.regions.as_slice() {
        [] => asked.store.logs(),
        regions => asked.store.only(regions).logs(),
    };
    Ok((member.node.clone(), live, logs))
}

async fn from_store(
    asked: &Asked,
    logs: &Logs,
    request: &ReadLog,
) -> Result<Option<LogChunk>, ApiError> {
    let ReadLog { attempt, rank, offset, .. } = *request;
    let stored = logs.read(&asked.tenant, attempt, rank, offset).await;
    let stored = stored.map_err(internal)?;
    let end = stored.ended.then_some(LogEnd::Complete);
    Ok((stored.ended || !stored.data.is_empty()).then_some(LogChunk { data: stored.data, end }))
}

async fn from_agent(asked: &Asked, node: &NodeName, request: &ReadLog) -> FromAgent {
    let wait = asked.deadline.saturating_duration_since(Instant::now());
    let question = ReadOutput {
        attempt: request.attempt,
        rank: request.rank,
        offset: request.offset,
        wait: wait.into(),
    };
    let (subject, payload) = (subjects::output(node), codec::to_json(&question).into());
    let answer = asked.coordinator.bus.request(subject, payload, wait + PATIENCE_FOR_AGENT).await;
    match answer.map(|bytes| codec::from_json(&bytes)) {
        Ok(Ok(Reply::Ok(chunk))) => FromAgent::Chunk(chunk),
        Ok(Ok(Reply::Error(error))) if error.code == ErrorCode::NotFound => FromAgent::HasNone,
        _ => FromAgent::NoAnswer,
    }
}
