//! Passes the steps of exec sessions to agents. This is where a caller's right to one is checked.

use godwit_events::agent::exec::{Answer, Exec, HOLD, NODE_PATIENCE, Party, Relayed};
use godwit_events::api::{ApiError, ErrorCode, JobView, MemberState, Reply};
use godwit_events::spec::RunOn;
use godwit_events::units::Span;
use godwit_events::{NodeName, codec, subjects};

use super::{Asked, Read, internal, not_found};
use crate::leader::{Office, unavailable};
use crate::now;

impl Read for Exec {
    fn wait(&self) -> Span {
        HOLD
    }

    async fn answer(self, asked: &Asked) -> Result<Answer, ApiError> {
        let job = asked.job(&asked.state(), &self.attempt.job.into()).await?;
        relay(asked, &job, Party::Client, self).await
    }
}

/// A node may reach only the members of an attempt whose launcher it runs.
pub(super) async fn from_launcher(
    office: &Office,
    node: &NodeName,
    exec: Exec,
) -> Result<Answer, ApiError> {
    let launches = |job: &JobView| {
        let attempt = job.attempts.iter().find(|attempt| attempt.number == exec.attempt.number);
        let first = attempt.and_then(|attempt| attempt.members.first());
        job.spec.run_on == RunOn::First && first.is_some_and(|member| member.node == *node)
    };
    let Some(job) = office.state().job_view(exec.attempt.job, now()).filter(launches) else {
        let message = format!("{node} does not run the launcher of attempt {}", exec.attempt);
        return Err(ApiError::new(ErrorCode::Forbidden, message));
    };
    relay(office, &job, Party::Launcher, exec).await
}

async fn relay(
    office: &Office,
    job: &JobView,
    from: Party,
    exec: Exec,
) -> Result<Answer, ApiError> {
    let node = find_node(job, &exec)?;
    let payload = codec::to_json(&Relayed { from, exec }).into();
    let bus = &office.coordinator.bus;
    match bus.request(subjects::sessions(node), payload, NODE_PATIENCE.as_duration()).await {
        Ok(bytes) => codec::from_json::<Reply<Answer>>(&bytes).map_err(internal)?.into(),
        Err(_) if office.state().live_nodes().any(|live| live == node) => {
            Err(unavailable(format!("the agent on {node} does not answer")))
        }
        Err(_) => Err(ApiError::new(ErrorCode::Conflict, format!("{node} was lost"))),
    }
}

fn find_node<'a>(job: &'a JobView, exec: &Exec) -> Result<&'a NodeName, ApiError> {
    let Exec { attempt: id, rank, .. } = *exec;
    let attempt = job.attempts.iter().find(|attempt| attempt.number == id.number);
    let attempt =
        attempt.ok_or_else(|| not_found(format!("job {} has no attempt {}", id.job, id.number)))?;
    let member = attempt.members.iter().find(|member| member.rank == rank);
    let member = member.ok_or_else(|| not_found(format!("attempt {id} has no rank {rank}")))?;
    let over = match member.state {
        _ if attempt.ended_at.is_some() => format!("attempt {id} has ended"),
        MemberState::Starting | MemberState::Running => return Ok(&member.node),
        MemberState::Lost => format!("{} was lost", member.node),
        MemberState::Exited => format!("rank {rank} of attempt {id} has exited"),
        MemberState::Left => format!("{} has left attempt {id}", member.node),
    };
    Err(ApiError::new(ErrorCode::Conflict, over))
}
