//! What each login may do with CloudEvents and their streams.

use godwit_events::feed::channels::{self, INBOX, REQUEST};

use super::FILL;
use crate::{Identity, Permissions};

pub(crate) fn of(identity: &Identity) -> Permissions {
    let dead_letters = || vec!["godwit.v1.dead.*".into(), channels::dead_letters(None)];
    let (publish, subscribe) = match identity {
        Identity::Tenant(name) => {
            let own = Some(name);
            let send = vec![format!("{INBOX}.{name}"), format!("{REQUEST}.{name}")];
            let read = [channels::feed_stream(own), channels::dead_letter_stream(own)];
            let read = read.map(|stream| to_read(&stream)).concat();
            ([send, read].concat(), vec![channels::dead_letters(own)])
        }
        Identity::Admin(name) => {
            let send = vec![format!("{INBOX}.*.{name}"), format!("{REQUEST}.*.{name}")];
            let list = vec!["$JS.API.STREAM.NAMES".into(), "$JS.API.STREAM.LIST".into()];
            ([send, list, to_read("*")].concat(), dead_letters())
        }
        Identity::Coordinator => {
            let manage = vec!["$JS.API.>".into(), "$JS.ACK.>".into(), format!("{FILL}.>")];
            ([manage, dead_letters()].concat(), vec![format!("{REQUEST}.>")])
        }
        Identity::Node(_) | Identity::Bridge(_) => Default::default(),
    };
    Permissions { publish, subscribe }
}

/// Each is spelt out: a wildcard before the stream would also match a consumer with its name.
fn to_read(stream: &str) -> Vec<String> {
    let subjects = [
        "API.STREAM.INFO.#",
        "API.CONSUMER.CREATE.#",
        "API.CONSUMER.CREATE.#.>",
        "API.CONSUMER.DURABLE.CREATE.#.*",
        "API.CONSUMER.NAMES.#",
        "API.CONSUMER.INFO.#.*",
        "API.CONSUMER.DELETE.#.*",
        "API.CONSUMER.MSG.NEXT.#.*",
        "ACK.#.>",
        "FC.#.>",
    ];
    subjects.map(|subject| format!("$JS.{}", subject.replace('#', stream))).into()
}
