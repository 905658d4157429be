//! The agent's part in a session: steps from the leader go down, and a launcher's go up.

use std::collections::BTreeMap;
use std::fs;
use std::io::ErrorKind;
use std::sync::{Arc, Weak};
use std::time::Duration;

use godwit_bus::{Bus, BusError, Incoming, Listener};
use godwit_events::agent::exec::{
    Answer, Exec, HOLD, NODE_PATIENCE, Party, Phase, Program, Relayed, Start, Step,
};
use godwit_events::api::{ApiError, ErrorCode, Reply};
use godwit_events::limits::MAX_REQUEST_BYTES;
use godwit_events::{AttemptId, Rank, codec, subjects};
use tokio::sync::watch;
use tokio::time::{Instant, sleep};

use super::holder;
use super::session::{self, Address};
use super::socket::{self, Answered};
use crate::member::{Member, Node};
use crate::supervisor::protocol::Order;

/// Of each party, in one member.
const MAX_SESSIONS: usize = 128;
const LOOK_AGAIN: Duration = Duration::from_millis(5);

#[derive(Default)]
pub(crate) struct Line {
    bus: watch::Sender<Option<Bus>>,
    members: watch::Sender<BTreeMap<(AttemptId, Rank), Weak<Member>>>,
}

impl Line {
    pub(crate) fn add(&self, member: &Arc<Member>) {
        self.members.send_modify(|members| {
            members.retain(|_, member| member.strong_count() > 0);
            members.insert(member.intent.seat(), Arc::downgrade(member));
        });
    }

    pub(crate) fn connect(&self, bus: &Bus) {
        self.bus.send_replace(Some(bus.clone()));
    }

    /// `None` until the agent has first connected.
    pub(crate) fn bus(&self) -> Option<Bus> {
        self.bus.borrow().clone()
    }

    /// Returns the work of answering the leader.
    pub(crate) async fn open(
        node: &Arc<Node>,
        bus: &Bus,
    ) -> Result<impl Future<Output = ()> + use<>, BusError> {
        let steps = bus.listen(subjects::sessions(&node.name), MAX_REQUEST_BYTES).await?;
        node.line.connect(bus);
        Ok(take_steps(Arc::clone(node), bus.clone(), steps))
    }
}

/// Sends a step to another member, through the leader.
pub(super) async fn call(node: &Node, exec: &Exec) -> Answered {
    let unavailable = |why: String| ApiError::new(ErrorCode::Unavailable, why);
    let bus = node.line.bus().ok_or_else(|| unavailable("the agent is not connected".into()))?;
    let (subject, payload) =
        (subjects::from_node(&node.name, subjects::EXEC), codec::to_json(exec));
    let answer = bus.request(subject, payload.into(), (NODE_PATIENCE + HOLD).as_duration()).await;
    codec::from_json::<Reply<Answer>>(&answer.map_err(|e| unavailable(e.to_string()))?)?.into()
}

async fn take_steps(node: Arc<Node>, bus: Bus, mut steps: Listener) {
    while let Some(Incoming { reply, payload, .. }) = steps.next().await {
        let (Some(reply), Ok(payload)) = (reply, payload) else { continue };
        let (node, bus) = (Arc::clone(&node), bus.clone());
        tokio::spawn(async move {
            let answered = async { answer(&node, codec::from_json(&payload)?).await }.await;
            // The caller asks again if this is lost.
            let _ = bus.publish(reply, codec::to_json(&Reply::from(answered)).into()).await;
        });
    }
}

async fn answer(node: &Node, Relayed { from, exec }: Relayed) -> Answered {
    let Exec { attempt, rank, session, step } = exec;
    let find = || node.line.members.borrow().get(&(attempt, rank)).and_then(Weak::upgrade);
    let ended =
        || ApiError::new(ErrorCode::Conflict, format!("the job has ended on {}", node.name));
    let address = Address::new(from, session);
    let needs_holder = match &step {
        Step::Knock => true,
        Step::Start(Start { program, .. }) => !matches!(program, Program::Args(_)),
        _ => return pass_on(&*find().ok_or_else(ended)?, &address, &step).await,
    };
    // The leader may have placed the member before this node has heard of it.
    let give_up = Instant::now() + HOLD.as_duration();
    let mut ordered = false;
    while Instant::now() < give_up {
        if let Some(member) = find() {
            let life = member.life().borrow().clone();
            if life.exit.is_some() {
                return Err(ended());
            }
            if life.started && !(needs_holder && holder::is_on_its_way(&member.folder)) {
                if step == Step::Knock {
                    return Ok(Phase::Running.into());
                }
                if address.is_taken(&member.folder) {
                    return pass_on(&member, &address, &step).await;
                }
                if !std::mem::replace(&mut ordered, true) {
                    order(&member, from, &address)?;
                }
            }
        }
        sleep(if ordered { LOOK_AGAIN } else { 10 * LOOK_AGAIN }).await;
    }
    Ok(Phase::Waiting.into())
}

fn order(member: &Member, from: Party, address: &Address) -> Result<(), ApiError> {
    if session::all(&member.folder, from).len() >= MAX_SESSIONS {
        let message = format!("the job already runs {MAX_SESSIONS} commands on this node");
        return Err(ApiError::new(ErrorCode::Conflict, message));
    }
    let folder = &member.folder;
    let ordered = address.prepare(folder).and_then(|()| Order::Exec(address.name()).send(folder));
    ordered.map_err(|error| {
        ApiError::new(ErrorCode::Conflict, format!("the job cannot take a command: {error}"))
    })
}

async fn pass_on(member: &Member, address: &Address, step: &Step) -> Answered {
    let socket = address.socket(&member.folder);
    let error = match socket::ask(&socket, step).await {
        Ok(answered) => return answered,
        Err(error) => error,
    };
    if !matches!(error.kind(), ErrorKind::NotFound | ErrorKind::ConnectionRefused) {
        return Err(ApiError::new(ErrorCode::Unavailable, format!("the session: {error}")));
    }
    // One that was killed leaves its socket.
    let was_killed = fs::remove_file(socket).is_ok();
    let why = match was_killed {
        true => "the command was killed, or the job has ended",
        false => "the session is over: the job has ended, or nothing was heard from this end",
    };
    Err(ApiError::new(ErrorCode::Conflict, why))
}
