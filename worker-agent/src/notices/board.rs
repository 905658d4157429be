//! What the sources of notices say together.

use std::time::Duration;

use godwit_events::agent::Warning;
use godwit_events::units::Span;
use tokio::sync::watch;
use tokio::time::Instant;

/// A source's answer.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Word {
    Clear,
    AtRisk(String),
    Reclaim { within: Duration, source: String },
}

/// Each repeat of a notice gives a slightly different deadline. Only a clearly earlier one is news.
const JITTER: Duration = Duration::from_secs(2);

#[derive(Clone, PartialEq, Eq)]
enum Standing {
    Unheard,
    Clear,
    AtRisk(String),
    Reclaim { since: Instant, deadline: Instant, source: String },
}

#[derive(Default)]
pub(crate) struct Outlook {
    sources: Vec<Standing>,
    /// Some source has given this agent a notice.
    was_noticed: bool,
    pub(super) is_shutting_down: bool,
}

impl Outlook {
    /// Of the notice that ends first: its deadline, its start and its source.
    fn reclaim(&self) -> Option<(Instant, Instant, &str)> {
        let reclaims = self.sources.iter().filter_map(|standing| match standing {
            Standing::Reclaim { since, deadline, source } => Some((*deadline, *since, &**source)),
            _ => None,
        });
        reclaims.min()
    }

    pub(super) fn deadline(&self) -> Option<Instant> {
        self.reclaim().map(|(deadline, ..)| deadline)
    }

    /// When processes are killed: as the leader has it, early enough to report their end.
    pub(super) fn kill_at(&self) -> Option<Instant> {
        let (deadline, since, _) = self.reclaim()?;
        Some(deadline - ((deadline - since) / 10).min(Duration::from_secs(1)))
    }
}

/// Clones share it.
#[derive(Clone, Default)]
pub(crate) struct Board(watch::Sender<Outlook>);

impl Board {
    pub(crate) fn subscribe(&self) -> watch::Receiver<Outlook> {
        self.0.subscribe()
    }

    /// Returns the source's place, for [`Self::post`].
    pub(super) fn add_source(&self) -> usize {
        self.0.send_modify(|outlook| outlook.sources.push(Standing::Unheard));
        self.0.borrow().sources.len() - 1
    }

    pub(super) fn post(&self, place: usize, word: Word) {
        let (now, before) = (Instant::now(), self.0.borrow().sources[place].clone());
        let standing = match (&word, &before) {
            (Word::Reclaim { within, .. }, Standing::Reclaim { deadline, .. })
                if now + *within + JITTER >= *deadline =>
            {
                return;
            }
            (Word::Reclaim { within, source }, _) => {
                Standing::Reclaim { since: now, deadline: now + *within, source: source.clone() }
            }
            (Word::AtRisk(source), _) => Standing::AtRisk(source.clone()),
            (Word::Clear, _) => Standing::Clear,
        };
        if standing == before {
            return;
        }
        self.0.send_modify(|outlook| {
            outlook.was_noticed |= matches!(standing, Standing::Reclaim { .. });
            outlook.sources[place] = standing;
        });
        match (word, before) {
            (Word::Reclaim { within, source }, _) => {
                tracing::warn!("this machine goes in {}: {source}", Span::from(within).rounded());
            }
            (Word::AtRisk(source), _) => tracing::warn!("this machine is at risk: {source}"),
            (Word::Clear, Standing::Reclaim { source, .. }) => tracing::info!("over: {source}"),
            (Word::Clear, _) => {}
        }
    }

    pub(super) fn post_shutdown(&self, within: Duration) {
        self.0.send_modify(|outlook| outlook.is_shutting_down = true);
        let source = "the host is shutting down".into();
        self.post(self.add_source(), Word::Reclaim { within, source });
    }

    /// Whether the leader had better not miss a report.
    pub(crate) fn is_urgent(&self) -> bool {
        self.0.borrow().deadline().is_some_and(|deadline| Instant::now() < deadline)
    }

    /// What to tell the leader, in order. A report holds one, and there is always one report.
    pub(crate) fn warnings(&self) -> Vec<Option<Warning>> {
        let outlook = self.0.borrow();
        if let Some((deadline, _, source)) = outlook.reclaim() {
            let within = (deadline - Instant::now()).into();
            return vec![Some(Warning::Reclaim { within, source: source.into() })];
        }
        // An earlier agent may have reported a notice, and this one cannot know from which source.
        let all_heard =
            !outlook.sources.is_empty() && !outlook.sources.contains(&Standing::Unheard);
        let withdrawal = (outlook.was_noticed || all_heard).then_some(Warning::Withdrawn);
        let risk = outlook.sources.iter().find_map(|standing| match standing {
            Standing::AtRisk(source) => Some(Warning::AtRisk { source: source.clone() }),
            _ => None,
        });
        match (withdrawal, risk) {
            (Some(withdrawal), Some(risk)) => vec![Some(withdrawal), Some(risk)],
            (withdrawal, risk) => vec![withdrawal.or(risk)],
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn reclaim(seconds: u64, source: &str) -> Word {
        Word::Reclaim { within: Duration::from_secs(seconds), source: source.into() }
    }

    fn source_of_notice(board: &Board) -> String {
        match &board.warnings()[..] {
            [Some(Warning::Reclaim { source, .. })] => source.clone(),
            other => panic!("{other:?}"),
        }
    }

    #[test]
    fn the_earliest_deadline_holds_and_a_repeat_cannot_put_it_off() {
        let board = Board::default();
        let (a, b) = (board.add_source(), board.add_source());
        board.post(a, reclaim(3000, "first"));
        board.post(a, reclaim(9000, "later"));
        board.post(b, reclaim(6000, "other"));
        assert_eq!(source_of_notice(&board), "first");
        board.post(a, reclaim(1000, "sooner"));
        assert_eq!(source_of_notice(&board), "sooner");
        board.post(a, Word::Clear);
        assert_eq!(source_of_notice(&board), "other");
    }

    #[test]
    fn nothing_is_withdrawn_while_a_source_that_may_have_given_it_is_unheard() {
        let board = Board::default();
        assert_eq!(board.warnings(), [None]);
        let (a, b) = (board.add_source(), board.add_source());
        board.post(a, Word::Clear);
        assert_eq!(board.warnings(), [None]);
        board.post(b, Word::AtRisk("advice".into()));
        let risk = Warning::AtRisk { source: "advice".into() };
        assert_eq!(board.warnings(), [Some(Warning::Withdrawn), Some(risk)]);
    }
}
