//! What a subject proves about its sender.
//!
//! NATS checks who may publish on a subject, but not the reply subject that comes with it. So both
//! ends work out the sender's inbox from the subject: the asker listens there, and the responder
//! answers nowhere else. Otherwise anyone could have a coordinator publish on their behalf.

use crate::Identity;

pub(crate) struct Sender<'a> {
    /// As [`Identity::inbox`] gives it, but also for a name that will be refused as invalid.
    pub(crate) inbox: String,
    /// An agent may publish only on those of others' reply subjects that end in its name.
    pub(crate) asked_node: Option<&'a str>,
}

impl<'a> Sender<'a> {
    pub(crate) fn of(subject: &'a str) -> Self {
        let mut tokens = subject.strip_prefix("godwit.v1.").unwrap_or_default().split('.');
        let (inbox, asked_node) = match tokens.next().zip(tokens.next()) {
            Some(("api", tenant)) => (format!("_INBOX.tenant.{tenant}"), None),
            Some((role @ ("admin" | "node"), name)) => (format!("_INBOX.{role}.{name}"), None),
            Some(("agent", node)) => (Identity::Coordinator.inbox(), Some(node)),
            Some(("chaos", admin)) => {
                let daemon = tokens.next().zip(tokens.next());
                let node = daemon.filter(|(role, _)| *role == "agent").map(|(_, node)| node);
                (format!("_INBOX.admin.{admin}"), node)
            }
            Some(("raft", _)) => (Identity::Coordinator.inbox(), None),
            _ => ("_INBOX.other".into(), None),
        };
        Self { inbox, asked_node }
    }

    pub(crate) fn owns(&self, reply: &str) -> bool {
        reply.strip_prefix(&self.inbox).is_some_and(|rest| rest.starts_with('.'))
    }
}

/// Whether a subscription to `pattern` covers `subject`.
pub(crate) fn covers(pattern: &str, subject: &str) -> bool {
    let mut tokens = subject.split('.');
    for wanted in pattern.split('.') {
        match tokens.next() {
            Some(_) if wanted == ">" => return true,
            Some(token) if wanted == "*" || wanted == token => {}
            _ => return false,
        }
    }
    tokens.next().is_none()
}

#[cfg(test)]
mod tests {
    use godwit_events::subjects;

    use super::*;

    #[test]
    fn only_its_sender_or_the_gateway_may_publish_on_a_subject_or_hear_the_reply() {
        let all =
            ["coordinator", "admin.a", "admin.ab", "tenant.a", "tenant.ab", "node.a", "node.b"];
        let (tenant, node) = ("a".parse().unwrap(), "a".parse().unwrap());
        for (subject, sender) in [
            (subjects::api(&tenant, "why"), "tenant.a"),
            (subjects::admin(&"ab".parse().unwrap(), &tenant, "why"), "admin.ab"),
            (subjects::from_node(&node, subjects::JOIN), "node.a"),
            (subjects::chaos("ab", "agent", "a"), "admin.ab"),
            (subjects::chaos("a", "coordinator", "a"), "admin.a"),
            (subjects::commands(&node), "coordinator"),
            (subjects::output(&node), "coordinator"),
            (subjects::from_node(&node, subjects::EXEC), "node.a"),
            (subjects::sessions(&node), "coordinator"),
            (subjects::raft(&"a".parse().unwrap()), "coordinator"),
        ] {
            for login in all {
                let identity: Identity = login.parse().unwrap();
                let allowed = identity.permissions();
                let reply = format!("{}.x.1", Sender::of(&subject).inbox);
                let may = [
                    allowed.publish.iter().any(|pattern| covers(pattern, &subject)),
                    allowed.subscribe.iter().any(|pattern| covers(pattern, &reply)),
                    Sender::of(&subject).owns(&format!("{}.x", identity.inbox())),
                ];
                let is_client = sender.starts_with("tenant") || sender.starts_with("admin");
                let hears = login == sender || (login == "coordinator" && is_client);
                // The gateway has no way to order a fault.
                let asks = hears && (login == sender || !subject.starts_with("godwit.v1.chaos."));
                assert_eq!(may, [asks, hears, login == sender], "{login} and {subject}");
            }
        }
    }
}
