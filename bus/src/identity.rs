//! Who may do what on the bus.

use std::fmt;
use std::str::FromStr;

use godwit_events::{AdminName, NodeName, TenantName, subjects};

/// What a login stands for. Its text, such as `tenant.vision`, is the user name on NATS.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Identity {
    /// They share one, since each already trusts the others with the whole state.
    Coordinator,
    Admin(AdminName),
    Tenant(TenantName),
    Node(NodeName),
    /// It speaks for any node, as `godwit-kube` and its pods must for nodes that come and go.
    Bridge(NodeName),
}

/// The subjects that the NATS server is to allow. It refuses all others.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Permissions {
    pub publish: Vec<String>,
    pub subscribe: Vec<String>,
}

impl Identity {
    pub fn permissions(&self) -> Permissions {
        let (publish, subscribe) = match self {
            Self::Tenant(name) => (vec![format!("godwit.v1.api.{name}.*")], vec![]),
            Self::Admin(name) => (vec![format!("godwit.v1.admin.{name}.*.*")], vec![]),
            Self::Node(name) => (
                vec![format!("godwit.v1.node.{name}.*"), format!("_INBOX.coordinator.*.*.{name}")],
                vec![format!("godwit.v1.agent.{name}.*")],
            ),
            Self::Bridge(_) => (
                vec!["godwit.v1.node.*.*".into(), "_INBOX.coordinator.*.*.*".into()],
                vec!["godwit.v1.agent.*.*".into(), "_INBOX.node.*.>".into()],
            ),
            Self::Coordinator => (
                vec![
                    "godwit.v1.agent.*.*".into(),
                    "godwit.v1.raft.*".into(),
                    "_INBOX.>".into(),
                    // The HTTP gateway asks in the name of a token's holder, and hears the reply.
                    "godwit.v1.api.*.*".into(),
                    "godwit.v1.admin.*.*.*".into(),
                ],
                vec![
                    "godwit.v1.api.*.*".into(),
                    "godwit.v1.admin.*.*.*".into(),
                    "godwit.v1.node.*.*".into(),
                    "_INBOX.tenant.*.>".into(),
                    "_INBOX.admin.*.>".into(),
                    "godwit.v1.raft.*".into(),
                ],
            ),
        };
        let (to_hooks, as_hook) = self.hook_subjects();
        let events = crate::streams::rights::of(self);
        Permissions {
            publish: [publish, events.publish, to_hooks].concat(),
            subscribe: [subscribe, events.subscribe, as_hook, vec![format!("{}.>", self.inbox())]]
                .concat(),
        }
    }

    /// What it publishes and subscribes to for the sake of fault hooks. Only admins give orders.
    fn hook_subjects(&self) -> (Vec<String>, Vec<String>) {
        match self {
            Self::Tenant(_) | Self::Bridge(_) => (vec![], vec![]),
            Self::Admin(name) => (vec![subjects::chaos(name.as_str(), "*", "*")], vec![]),
            Self::Node(name) => (
                vec![format!("_INBOX.admin.*.*.*.{name}")],
                vec![subjects::chaos("*", "agent", name.as_str())],
            ),
            Self::Coordinator => (vec![], vec![subjects::chaos("*", "coordinator", "*")]),
        }
    }

    /// The prefix of the subjects on which it alone can listen.
    pub fn inbox(&self) -> String {
        format!("_INBOX.{self}")
    }
}

impl fmt::Display for Identity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Coordinator => f.write_str("coordinator"),
            Self::Admin(name) => write!(f, "admin.{name}"),
            Self::Tenant(name) => write!(f, "tenant.{name}"),
            Self::Node(name) => write!(f, "node.{name}"),
            Self::Bridge(name) => write!(f, "bridge.{name}"),
        }
    }
}

impl FromStr for Identity {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let named = match text.split_once('.') {
            None if text == "coordinator" => Ok(Self::Coordinator),
            Some(("admin", name)) => name.parse().map(Self::Admin),
            Some(("tenant", name)) => name.parse().map(Self::Tenant),
            Some(("node", name)) => name.parse().map(Self::Node),
            Some(("bridge", name)) => name.parse().map(Self::Bridge),
            _ => {
                return Err(
                    "a login is coordinator, or admin, tenant, node or bridge, then .NAME".into()
                );
            }
        };
        named.map_err(|error| error.to_string())
    }
}
