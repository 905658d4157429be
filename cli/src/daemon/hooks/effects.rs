//! Each fault that a daemon can do to itself. Wherever it can, it has the kernel do the harm.

use std::{io, ptr};

use anyhow::{Context, Result};
use godwit_chaos_tests::hook::{Direction, Effect, Order};
use godwit_events::units::Span;
use rustix::process::{self, Resource, Rlimit, Signal};
use tokio::signal::unix::{SignalKind, signal};
use tokio::time::{Instant, sleep, sleep_until};

use super::rebirth::{Rebirth, die_until};
use super::relay::Passage;
use super::{Hooks, Machine, remove};

impl Hooks {
    /// Returns the fault's toll once it is undone.
    pub(super) async fn suffer(&self, Order { effect, lasting, .. }: Order) -> Result<u64> {
        let (started, end) = (Instant::now(), Instant::now() + lasting.as_duration());
        match effect {
            Effect::Kill => Err(die_until(end, None)),
            Effect::Restart => {
                self.rebirth.set(Some(Rebirth { at: end, even_if_stopped: true }));
                process::kill_process(process::getpid(), Signal::TERM)?;
                std::future::pending().await
            }
            Effect::Pause => stand_still(lasting).map(|()| Span::from(started.elapsed()).0),
            Effect::Partition(direction) => {
                let held = |spared| if direction == spared { Passage::Open } else { Passage::Held };
                Ok(self.relay.impede(held(Direction::Out), held(Direction::In), end).await)
            }
            Effect::Delay(by) => {
                let late = Passage::Late(by.as_duration());
                Ok(self.relay.impede(late, late, end).await)
            }
            Effect::FullDisk => self.fill_disk(end).await,
            Effect::ClockJump { .. } => {
                sleep_until(end).await;
                godwit_coordinator::shift_clock(0);
                Ok(lasting.0)
            }
            Effect::StoreOutage => {
                self.outage.begin();
                sleep_until(end).await;
                Ok(self.outage.end())
            }
            Effect::Reclaim { notice } => {
                let Machine { data_dir, notice_file } =
                    self.machine.as_ref().context("no machine")?;
                if notice > Span::ZERO {
                    std::fs::write(notice_file, notice.to_string())?;
                    sleep(notice.as_duration()).await;
                    remove(notice_file);
                }
                Err(die_until(end + notice.as_duration(), Some(data_dir)))
            }
        }
    }

    /// With a file size limit of zero the kernel refuses every write to a file, and signals each
    /// refusal. No byte of the machine's disk is used.
    async fn fill_disk(&self, end: Instant) -> Result<u64> {
        struct Lift(Rlimit);
        impl Drop for Lift {
            fn drop(&mut self) {
                let _ = process::setrlimit(Resource::Fsize, self.0);
            }
        }

        let mut refusals = signal(SignalKind::from_raw(libc::SIGXFSZ))?;
        let before = Lift(process::getrlimit(Resource::Fsize));
        process::setrlimit(Resource::Fsize, Rlimit { current: Some(0), ..before.0 })?;
        self.rebirth.set(Some(Rebirth { at: end, even_if_stopped: false }));
        let mut toll = 0;
        while tokio::time::timeout_at(end, refusals.recv()).await.is_ok() {
            toll += 1;
        }
        drop(before);
        // A write that failed in the last instant may yet stop the daemon.
        sleep(std::time::Duration::from_secs(1)).await;
        self.rebirth.set(None);
        Ok(toll)
    }
}

/// Stops the whole process with STOP, having asked the kernel to send CONT when the time is up.
fn stand_still(lasting: Span) -> Result<()> {
    let time = |span: Span| libc::timespec {
        tv_sec: (span.0 / 1000) as _,
        tv_nsec: (span.0 % 1000 * 1_000_000) as _,
    };
    // It repeats, in case the first CONT comes before the STOP.
    let when = libc::itimerspec { it_value: time(lasting + Span(1)), it_interval: time(Span(100)) };
    // SAFETY: all zeros is a valid `sigevent`, every pointer is to a local or null where that is
    // allowed, and the timer is used only between its creation and its deletion.
    unsafe {
        let (mut event, mut timer): (libc::sigevent, _) = (std::mem::zeroed(), ptr::null_mut());
        (event.sigev_notify, event.sigev_signo) = (libc::SIGEV_SIGNAL, libc::SIGCONT);
        if libc::timer_create(libc::CLOCK_MONOTONIC, &mut event, &mut timer) != 0 {
            return Err(io::Error::last_os_error().into());
        }
        let failed = libc::timer_settime(timer, 0, &when, ptr::null_mut()) != 0
            || libc::raise(libc::SIGSTOP) != 0;
        let error = io::Error::last_os_error();
        libc::timer_delete(timer);
        if failed { Err(error.into()) } else { Ok(()) }
    }
}
