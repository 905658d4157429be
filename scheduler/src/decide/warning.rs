//! An agent passes on what its host or provider says of the machine's future.

use godwit_events::agent::Warning;
use godwit_events::units::Span;
use godwit_events::{Event, NodeName};

use super::report::one_line;
use crate::Draft;

/// Each repeat of a notice gives a slightly different deadline. Only a clearly earlier one is news.
const JITTER: Span = Span::from_secs(1);
/// Advice has no deadline, and often nothing follows it. The node is not left idle for longer.
const AT_RISK_PAUSE: Span = Span::from_secs(600);

impl Draft<'_> {
    pub(super) fn take_warning(&mut self, name: &NodeName, warning: Warning) {
        let node = self.state.node(name);
        match warning {
            Warning::Reclaim { within, source } => {
                let known = node.notice.and_then(|notice| notice.deadline);
                if known.is_none_or(|known| self.now + within + JITTER < known) {
                    // The node is known, which is all that could be wrong.
                    let _view = self.notice(name, within, Some(one_line(&source)));
                }
            }
            Warning::AtRisk { source } if !node.was_at_risk && node.notice.is_none() => {
                let (until, source) = (self.now + AT_RISK_PAUSE, one_line(&source));
                self.emit(Event::NodeAtRisk { node: name.clone(), until, source });
                self.release_holds_on(name);
                for (id, _) in self.members_on(name) {
                    let job = self.state.job(id.job);
                    if job.can_save() && !job.is_stopping() {
                        self.request_save(id);
                    }
                }
            }
            Warning::Withdrawn if node.has_own_notice() => {
                self.emit(Event::NodeNoticeWithdrawn { node: name.clone() });
            }
            Warning::AtRisk { .. } | Warning::Withdrawn => {}
        }
    }
}
