//! Renews the lease of a member with `on_disconnect: stop`. Its supervisor enforces it, so the job
//! stops just the same if this agent is killed or frozen.

use std::convert::Infallible;
use std::time::Duration;

use godwit_events::agent::Renew;
use godwit_events::api::Reply;
use godwit_events::spec::Lease;
use godwit_events::{codec, subjects};
use tokio::time::sleep;

use super::{Duty, Member, until};
use crate::supervisor::lease::{Term, Uptime};
use crate::supervisor::protocol::Order;

const PATIENCE: Duration = Duration::from_secs(2);
const TRY_AGAIN: Duration = Duration::from_millis(100);

/// Waits for a first lease, if the member needs one. A set that came late is no licence to start.
pub(super) async fn obtain(member: &Member, duty: &Duty) -> Option<Term> {
    Some(next_term(member, duty, duty.assignment.spec.lease()?).await)
}

/// Returns once the member has exited, or is known to need no lease.
pub(super) async fn keep(member: &Member) {
    let renewing = async {
        let duty = member.first_duty().await;
        let lease = duty.assignment.spec.lease()?;
        loop {
            let term = next_term(member, &duty, lease).await;
            // This fails before there is a supervisor, which is given a term of its own.
            let _ = Order::Renew(term).send(&member.folder);
            sleep(lease.renew_every().as_duration()).await;
        }
    };
    let _: Option<Infallible> = tokio::select! {
        () = until(&member.life, |life| life.exit.as_ref().map(drop)) => None,
        unneeded = renewing => unneeded,
    };
}

async fn next_term(member: &Member, duty: &Duty, lease: Lease) -> Term {
    let (attempt, rank) = member.intent.seat();
    let request = Renew { incarnation: duty.incarnation, stamp: duty.stamp, attempt, rank };
    let subject = subjects::from_node(&member.node.name, subjects::LEASE);
    let patience = PATIENCE.min(lease.0.as_duration() / 2);
    loop {
        if let Some(bus) = member.node.line.bus() {
            let asked = Uptime::now();
            let answer = bus.request(subject.clone(), codec::to_json(&request).into(), patience);
            if let Ok(Ok(Reply::Ok(()))) = answer.await.map(|bytes| codec::from_json(&bytes)) {
                return Term::of(lease, asked);
            }
        }
        sleep(TRY_AGAIN.max(lease.renew_every().as_duration() / 10)).await;
    }
}
