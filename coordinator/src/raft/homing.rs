//! When to hand the office back to the preferred region.
//!
//! A handover costs a moment of service, so the heir must first stay fit for a while, and for twice
//! as long after each recent handover that did not last.

use std::time::Duration;

use tokio::time::Instant;

use super::circle::{Circle, Presence};
use super::roster::Roster;
use super::seat::Seat;

const FIRST_PROBATION: Duration = Duration::from_secs(5);
const LONGEST_PROBATION: Duration = Duration::from_secs(300);
/// A handover that is this old is no longer held against the region.
const FORGIVEN_AFTER: Duration = Duration::from_secs(900);

#[derive(Default)]
pub(super) struct Homing {
    /// The heir, and since when it has been fit without a break.
    candidate: Option<(Seat, Instant)>,
    /// The last handover, and the probation that the next must serve.
    last: Option<(Instant, Duration)>,
}

impl Homing {
    pub(super) fn step_down(&mut self) {
        self.candidate = None;
    }

    /// Whom to hand over to now.
    pub(super) fn heir(&mut self, roster: &Roster, circle: &Circle) -> Option<Seat> {
        let config = &circle.config;
        let home = config.leader_region.as_ref().filter(|home| **home != config.region)?;
        // One that prefers another region would only hand the office on, or back.
        let agrees = |it: &Presence| it.region == *home && it.leader_region.as_ref() == Some(home);
        let voters = roster.voters();
        let at_home = circle.present().into_iter().filter(agrees).map(|it| it.seat);
        let fit: Vec<_> = at_home.filter(|it| voters.contains(it) && roster.is_fit(it)).collect();
        self.choose(&fit, Instant::now())
    }

    fn choose(&mut self, fit: &[Seat], now: Instant) -> Option<Seat> {
        let kept = self.candidate.take().filter(|(seat, _)| fit.contains(seat));
        let (seat, since) = kept.or_else(|| Some((fit.first()?.clone(), now)))?;
        let recent = self.last.filter(|(at, _)| now - *at < FORGIVEN_AFTER);
        let probation = recent.map_or(FIRST_PROBATION, |(_, probation)| probation);
        if now - since < probation {
            self.candidate = Some((seat, since));
            return None;
        }
        self.last = Some((now, LONGEST_PROBATION.min(2 * probation)));
        Some(seat)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The seconds at which the office is handed over, if it comes straight back each time.
    fn handovers(seconds: u64, is_fit: impl Fn(u64) -> bool) -> Vec<u64> {
        let (heir, start) = ([Seat::fresh("a".parse().unwrap())], Instant::now());
        let mut homing = Homing::default();
        let hands_over = |second: &u64| {
            let fit = if is_fit(*second) { &heir[..] } else { &[] };
            homing.choose(fit, start + Duration::from_secs(*second)).is_some()
        };
        (0..seconds).filter(hands_over).collect()
    }

    #[test]
    fn a_member_that_keeps_dropping_out_never_gets_the_office() {
        assert_eq!(handovers(600, |second| second % 5 != 0), [0_u64; 0]);
    }

    #[test]
    fn each_handover_that_does_not_last_doubles_the_wait_until_it_is_forgiven() {
        assert_eq!(handovers(1000, |_| true), [5, 16, 37, 78, 159, 320, 621, 922]);
        assert_eq!(handovers(2010, |second| !(20..2000).contains(&second)), [5, 16, 2005]);
    }
}
