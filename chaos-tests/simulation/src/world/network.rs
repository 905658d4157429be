//! What stands in for NATS: subjects and subscriptions, over links that fail.
//!
//! It is worse than NATS, which never repeats a message or reorders one sender's.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use async_nats::{Message, StatusCode};
use futures_util::{StreamExt, stream};
use godwit_bus::{Messages, Servers, Transport};
use tokio::sync::{mpsc, watch};

use crate::kernel::{self, Pid, Signal};
use crate::{journal, lock};

/// The longest that a message is held back.
pub(crate) const STRAGGLING: Duration = Duration::from_millis(2000);

/// A machine's place on the network.
pub(crate) type Address = usize;

/// How likely each message is to meet each mishap.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Weather {
    pub(crate) loss: f64,
    pub(crate) repeats: f64,
    pub(crate) stragglers: f64,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Trouble {
    /// Messages vanish, and neither end is told. `None` is everyone else.
    Blocked {
        from: Option<Address>,
        to: Option<Address>,
    },
    /// It knows that its connection is down. `None` is everyone.
    Disconnected(Option<Address>),
    Weather(Weather),
}

pub(crate) struct Network {
    /// One way, at least. At most it is twice that.
    latency: Duration,
    max_payload: usize,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    troubles: Vec<Trouble>,
    links: BTreeMap<Address, watch::Sender<bool>>,
    subscriptions: Vec<Subscription>,
    /// By when each arrives, and then in the order of sending.
    in_flight: BTreeMap<(Duration, u64), Flight>,
    sent: u64,
    /// The last arrival between each two machines, which keeps their messages in order.
    last: BTreeMap<(Address, Address), Duration>,
}

struct Subscription {
    owner: (Address, Pid),
    pattern: String,
    inbox: mpsc::UnboundedSender<Message>,
}

struct Flight {
    from: Address,
    to: Address,
    inbox: mpsc::UnboundedSender<Message>,
    message: Message,
}

impl Network {
    pub(crate) fn start(latency: Duration, max_payload: usize) -> Arc<Self> {
        let network = Arc::new(Self { latency, max_payload, state: Mutex::default() });
        let carrier = Arc::clone(&network);
        Pid::own().spawn(move || carrier.carry());
        network
    }

    /// The way onto the network for one process.
    pub(crate) fn servers(self: &Arc<Self>, address: Address, process: Pid) -> Servers {
        Servers::through(Arc::new(Port { network: Arc::clone(self), owner: (address, process) }))
    }

    pub(crate) fn hang_up(&self, process: Pid) {
        lock(&self.state).subscriptions.retain(|it| it.owner.1 != process);
    }

    /// Nothing that a machine sent arrives after it has booted again.
    pub(crate) fn forget(&self, address: Address) {
        lock(&self.state).in_flight.retain(|_, flight| flight.from != address);
    }

    /// Returns when the troubles are over.
    pub(crate) fn suffer(&self, troubles: &[Trouble], span: Duration) {
        self.amend(|all| all.extend(troubles));
        kernel::sleep(span);
        for trouble in troubles {
            self.amend(|all| {
                all.remove(all.iter().position(|it| it == trouble).expect("it was added"));
            });
        }
    }

    fn amend(&self, change: impl FnOnce(&mut Vec<Trouble>)) {
        let mut state = lock(&self.state);
        change(&mut state.troubles);
        for (address, link) in &state.links {
            let is_up = state.is_connected(*address);
            link.send_if_modified(|was| std::mem::replace(was, is_up) != is_up);
        }
    }

    fn carry(&self) {
        loop {
            let (mut state, now) = (lock(&self.state), kernel::elapsed());
            while let Some(due) = state.in_flight.first_entry().filter(|it| it.key().0 <= now) {
                let Flight { from, to, inbox, message } = due.remove();
                if state.is_connected(to) && !state.is_blocked(from, to) {
                    // The subscription may have ended meanwhile.
                    let _ = inbox.send(message);
                }
            }
            let next = state.in_flight.keys().next().map(|(at, _)| *at);
            drop(state);
            kernel::wait(Some(Signal::Traffic), next);
        }
    }

    fn send(&self, state: &mut State, flight: Flight) {
        let weather = state.weather();
        if kernel::chance(weather.loss) {
            return journal::count("messages lost");
        }
        let (now, up_to) = (kernel::elapsed(), |span: Duration| span.mul_f64(fraction()));
        let last = state.last.entry((flight.from, flight.to)).or_default();
        let mut arrival = (now + self.latency + up_to(self.latency)).max(*last);
        *last = arrival;
        if kernel::chance(weather.repeats) {
            journal::count("messages repeated");
            let copy =
                Flight { inbox: flight.inbox.clone(), message: flight.message.clone(), ..flight };
            state.launch(arrival + up_to(STRAGGLING), copy);
        }
        if kernel::chance(weather.stragglers) {
            journal::count("messages held back");
            arrival += up_to(STRAGGLING).mul_f64(fraction());
        }
        state.launch(arrival, flight);
    }
}

impl State {
    fn launch(&mut self, arrival: Duration, flight: Flight) {
        self.sent += 1;
        self.in_flight.insert((arrival, self.sent), flight);
        kernel::hasten(Signal::Traffic, arrival);
    }

    fn is_connected(&self, address: Address) -> bool {
        let cuts = [Trouble::Disconnected(None), Trouble::Disconnected(Some(address))];
        !self.troubles.iter().any(|trouble| cuts.contains(trouble))
    }

    fn is_blocked(&self, sender: Address, receiver: Address) -> bool {
        let blocks = |trouble: &Trouble| {
            let Trouble::Blocked { from, to } = *trouble else { return false };
            from.is_none_or(|it| it == sender) && to.is_none_or(|it| it == receiver)
        };
        sender != receiver && self.troubles.iter().any(blocks)
    }

    /// The newest holds.
    fn weather(&self) -> Weather {
        let weather = self.troubles.iter().rev().find_map(|trouble| match trouble {
            Trouble::Weather(weather) => Some(*weather),
            _ => None,
        });
        weather.unwrap_or_default()
    }

    fn flights(&self, from: Address, message: &Message) -> Vec<Flight> {
        let hears = |it: &&Subscription| {
            covers(&it.pattern, &message.subject)
                && !it.inbox.is_closed()
                && self.is_connected(it.owner.0)
        };
        let flight = |it: &Subscription| Flight {
            from,
            to: it.owner.0,
            inbox: it.inbox.clone(),
            message: message.clone(),
        };
        self.subscriptions.iter().filter(hears).map(flight).collect()
    }
}

struct Port {
    network: Arc<Network>,
    owner: (Address, Pid),
}

impl Transport for Port {
    fn link(&self) -> watch::Receiver<bool> {
        let mut state = lock(&self.network.state);
        let is_up = state.is_connected(self.owner.0);
        state.links.entry(self.owner.0).or_insert_with(|| watch::Sender::new(is_up)).subscribe()
    }

    fn max_payload(&self) -> usize {
        self.network.max_payload
    }

    fn publish(&self, message: Message) {
        let (mut state, from) = (lock(&self.network.state), self.owner.0);
        let mut flights = state.flights(from, &message);
        if let Some(subject) = message.reply.clone().filter(|_| flights.is_empty()) {
            let status = Some(StatusCode::NO_RESPONDERS);
            flights = state.flights(from, &Message { subject, reply: None, status, ..message });
        }
        flights.into_iter().for_each(|flight| self.network.send(&mut state, flight));
    }

    fn subscribe(&self, pattern: String) -> Messages {
        let (inbox, mut messages) = mpsc::unbounded_channel();
        let subscriptions = &mut lock(&self.network.state).subscriptions;
        subscriptions.retain(|it| !it.inbox.is_closed());
        subscriptions.push(Subscription { owner: self.owner, pattern, inbox });
        stream::poll_fn(move |context| messages.poll_recv(context)).boxed()
    }
}

fn fraction() -> f64 {
    kernel::random(fastrand::Rng::f64)
}

/// Whether a subscription to `pattern` receives `subject`.
fn covers(pattern: &str, subject: &str) -> bool {
    match (pattern.as_bytes().last(), pattern.split_once('*')) {
        (Some(b'>'), None) => subject.starts_with(&pattern[..pattern.len() - 1]),
        (_, None) => pattern == subject,
        (_, Some((before, after))) => subject.strip_prefix(before).is_some_and(|rest| {
            !rest.is_empty() && covers(after, &rest[rest.find('.').unwrap_or(rest.len())..])
        }),
    }
}
