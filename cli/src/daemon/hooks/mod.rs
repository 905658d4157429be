//! The fault hooks of a daemon that was started with `--allow-chaos`. Without that, none of this runs.
//!
//! Orders come on a connection of their own, which no fault touches, and on a subject that only an
//! admin's login may publish on. The daemon undoes each fault by itself when its time is up.

mod effects;
mod rebirth;
mod relay;

use std::cell::Cell;
use std::convert::Infallible;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result};
use godwit_artifacts::{Outage, StoreAccess};
use godwit_bus::{Bus, Incoming, Servers};
use godwit_chaos_tests::hook::{Ask, Course, Effect, LONGEST_FAULT, Order, Role, Standing};
use godwit_events::api::{ApiError, ErrorCode, Reply};
use godwit_events::{codec, subjects};
use tokio::sync::mpsc;
use tokio::time::sleep;
use uuid::Uuid;

use self::rebirth::Rebirth;
pub(crate) use self::rebirth::sit_out_if_asked;
use self::relay::Relay;

const MAX_ORDER_BYTES: usize = 4096;
/// Between the answer to an order and a fault that would keep that answer from leaving.
const LAST_WORD: Duration = Duration::from_millis(20);

pub(super) struct Hooks {
    role: Role,
    name: String,
    region: Option<String>,
    life: Uuid,
    /// The way to NATS that does not pass through the relay.
    servers: Servers,
    relay: Relay,
    outage: Outage,
    machine: Option<Machine>,
    course: Cell<Option<Course>>,
    /// Set while a fault may make the daemon stop.
    rebirth: Cell<Option<Rebirth>>,
}

/// What an agent needs to play a reclaim.
struct Machine {
    data_dir: PathBuf,
    notice_file: PathBuf,
}

impl Hooks {
    pub(super) fn of_coordinator(config: &mut godwit_coordinator::Config) -> Result<Self> {
        let (name, region) = (config.name.to_string(), Some(config.region.clone()));
        Self::new(Role::Coordinator, name, region, &mut config.servers, &mut config.store_access)
    }

    pub(super) fn of_agent(config: &mut godwit_worker_agent::Config) -> Result<Self> {
        let (name, region) = (config.name.to_string(), Some(config.region.clone()));
        let hooks =
            Self::new(Role::Agent, name, region, &mut config.servers, &mut config.store_access)?;
        let own_file = config.data_dir.join("chaos-notice");
        remove(&own_file);
        let notice_file = config.notices.file.get_or_insert(own_file).clone();
        rebirth::reap_inherited_children();
        Ok(Self {
            machine: Some(Machine { data_dir: config.data_dir.clone(), notice_file }),
            ..hooks
        })
    }

    /// Puts the relay into the daemon's way to NATS, and a switch into its way to the store.
    fn new(
        role: Role,
        name: String,
        region: Option<String>,
        servers: &mut Servers,
        store: &mut StoreAccess,
    ) -> Result<Self> {
        let relay = Relay::bind(servers.endpoints()).context("cannot open the relay to NATS")?;
        let relayed = servers.clone().relayed(relay.ports());
        let (life, outage) = (Uuid::new_v4(), store.outage.get_or_insert_default().clone());
        let (servers, (course, rebirth)) =
            (std::mem::replace(servers, relayed), Default::default());
        Ok(Self {
            role,
            name,
            region,
            life,
            servers,
            relay,
            outage,
            machine: None,
            course,
            rebirth,
        })
    }

    async fn serve(&self) -> Result<Infallible> {
        tracing::warn!("allow_chaos is set, so any admin can break this daemon on purpose");
        let _relaying = self.relay.start()?;
        let bus =
            Bus::connect_patiently(&self.servers, &format!("godwit {} chaos", self.name)).await;
        let subject = subjects::chaos("*", self.role.as_str(), &self.name);
        let mut asks = bus.listen(subject, MAX_ORDER_BYTES).await?;
        let (taken, mut orders) = mpsc::unbounded_channel();
        let answer = async {
            loop {
                let ask = asks.next().await.context("the connection to NATS is closed")?;
                let order = self.take(&ask);
                let standing = order.clone().map(|_| self.standing());
                if let Some(reply) = ask.reply {
                    let _ = bus.publish(reply, codec::to_json(&Reply::from(standing)).into()).await;
                }
                order.into_iter().flatten().try_for_each(|order| taken.send(order))?;
            }
        };
        let obey = async {
            while let Some(order) = orders.recv().await {
                sleep(LAST_WORD).await;
                let toll = self.suffer(order).await.unwrap_or_else(|error| {
                    tracing::error!("cannot carry out the fault: {error:#}");
                    0
                });
                tracing::warn!("the fault is over");
                self.course.set(Some(Course { id: order.id, toll: Some(toll) }));
            }
            std::future::pending().await
        };
        tokio::select! {
            failed = answer => failed,
            never = obey => never,
        }
    }

    /// The order in a message, if it is new and meant for this life.
    fn take(&self, ask: &Incoming) -> Result<Option<Order>, ApiError> {
        let bytes =
            ask.payload.as_ref().map_err(|e| ApiError::invalid("payload", e.to_string()))?;
        let (Ask { order }, course) = (codec::from_json(bytes)?, self.course.get());
        let is_new =
            |order: &Order| order.life == self.life && course.is_none_or(|c| c.id != order.id);
        let Some(order) = order.filter(is_new) else { return Ok(None) };
        if course.is_some_and(|course| course.toll.is_none()) {
            let message = format!("{} is under another fault; wait until it is over", self.name);
            return Err(ApiError::new(ErrorCode::Conflict, message));
        }
        let longest = match (order.effect, self.role) {
            (Effect::Reclaim { .. }, Role::Coordinator)
            | (Effect::ClockJump { .. }, Role::Agent) => {
                return Err(ApiError::invalid("effect", "this kind of daemon cannot do that"));
            }
            (Effect::Reclaim { notice: other } | Effect::Delay(other), _) => {
                order.lasting.max(other)
            }
            _ => order.lasting,
        };
        if longest > LONGEST_FAULT {
            return Err(ApiError::invalid(
                "lasting",
                format!("a fault lasts at most {LONGEST_FAULT}"),
            ));
        }
        let admin = ask.subject.rsplit('.').nth(2).unwrap_or_default();
        tracing::warn!("admin {admin} orders a fault for {}: {:?}", order.lasting, order.effect);
        self.course.set(Some(Course { id: order.id, toll: None }));
        if let Effect::ClockJump { millis } = order.effect {
            // At once, so that the answer shows it.
            godwit_coordinator::shift_clock(millis);
        }
        Ok(Some(order))
    }

    fn standing(&self) -> Standing {
        let (region, now) = (self.region.clone(), godwit_coordinator::now());
        Standing { life: self.life, region, now, fault: self.course.get() }
    }
}

/// Runs a daemon, with its hooks if it has any.
pub(super) async fn around(
    hooks: Option<Hooks>,
    daemon: impl Future<Output = Result<()>>,
) -> Result<()> {
    let Some(hooks) = hooks else { return daemon.await };
    let ended = tokio::select! {
        ended = daemon => ended,
        Err(error) = hooks.serve() => Err(error),
    };
    let Some(rebirth) = hooks.rebirth.get() else { return ended };
    // The fault's own undoing was dropped with the rest, so the disk has room for this line.
    match ended {
        Err(error) => tracing::error!("{error:#}"),
        Ok(()) if !rebirth.even_if_stopped => return Ok(()),
        Ok(()) => {}
    }
    Err(rebirth::die_until(rebirth.at, None))
}

fn remove(file: &Path) {
    let _ = std::fs::remove_file(file);
}
