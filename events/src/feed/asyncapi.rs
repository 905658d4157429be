//! The AsyncAPI document, from the types.

use schemars::generate::SchemaSettings;
use schemars::{JsonSchema, SchemaGenerator};
use serde_json::{Map, Value, json};

use super::channels::{self, AFTER_HEADER, INBOX, INBOX_STREAM, REQUEST};
use super::{CONTENT_TYPE, Fact, FeedEvent};
use crate::inbox::{DeadLetter, Request};
use crate::limits::MAX_ATTRIBUTE_BYTES;

const ANSWERS: [&str; 3] =
    ["godwit.v1.request.accepted", "godwit.v1.request.rejected", DeadLetter::TYPE];

/// Describes Godwit's side: it receives requests and sends facts.
pub fn asyncapi() -> Value {
    let mut settings = SchemaSettings::draft07();
    (settings.definitions_path, settings.meta_schema) = ("/components/schemas".into(), None);
    let mut generator = settings.into_generator();
    let (fact, dead) = (generator.subschema_for::<FeedEvent>(), DeadLetter::TYPE);
    let requests = messages::<Request>(&mut generator, &reference("schemas/RequestEvent"));
    let facts = messages::<Fact>(&mut generator, fact.as_value());
    let dead_letter = json!({"name": dead, "payload": generator.subschema_for::<DeadLetter>()});
    let mut schemas = generator.take_definitions(true);
    schemas.insert("RequestEvent".into(), request_envelope());

    let (asked, told) = (names(&requests), names(&facts));
    let (inbox, request) = (format!("{INBOX}.{{tenant}}"), format!("{REQUEST}.{{tenant}}"));
    let kept = format!(
        "Kept in the stream {INBOX_STREAM} until its outcome is committed, which the feed tells. \
         A reply here is JetStream's, and says only that it has the message."
    );
    let (waits, admins) = ("For a sender that waits.", "The same, from an admin.");
    let feed = format!(
        "In the stream GODWIT_FEED_{{tenant}}. The header {AFTER_HEADER} is the cursor that a \
         message follows: if yours is before it, you have missed events."
    );
    let (all_facts, all_dead) =
        (channels::feed(None) + ".{kind}.{verb}", channels::dead_letters(None));
    let table: [(&str, &str, &str, &[&str], &str); 8] = [
        ("inbox", "receive", &inbox, &asked, &kept),
        ("adminInbox", "receive", &format!("{inbox}.{{admin}}"), &asked, admins),
        ("request", "receive", &request, &asked, waits),
        ("adminRequest", "receive", &format!("{request}.{{admin}}"), &asked, admins),
        ("feed", "send", "godwit.v1.feed.{tenant}.{kind}.{verb}", &told, &feed),
        ("adminFeed", "send", &all_facts, &told, "Every event, in the stream GODWIT_FEED."),
        (
            "deadLetters",
            "send",
            "godwit.v1.dead.{tenant}",
            &[dead],
            "Also in GODWIT_DEAD_{tenant}.",
        ),
        ("adminDeadLetters", "send", &all_dead, &[dead], "Also in GODWIT_DEAD."),
    ];
    let (mut all_channels, mut operations) = (Map::new(), Map::new());
    for (name, action, address, kinds, description) in table {
        all_channels.insert(name.into(), channel(Some(address), kinds, description));
        let mut operation =
            json!({"action": action, "channel": {"$ref": format!("#/channels/{name}")}});
        if address.starts_with(REQUEST) {
            operation["reply"] = json!({"channel": {"$ref": "#/channels/reply"}});
        }
        operations.insert(name.into(), operation);
    }
    let own_inbox = "The request's reply subject, under _INBOX.tenant.NAME or _INBOX.admin.NAME.";
    all_channels.insert("reply".into(), channel(None, &ANSWERS, own_inbox));

    let all = requests.iter().chain(&facts).map(|(kind, message)| (kind.clone(), message.clone()));
    json!({
        "asyncapi": "3.0.0",
        "info": {
            "title": "Godwit events",
            "version": "1",
            "description": "CloudEvents 1.0 over NATS, shown in structured mode. Godwit also takes \
                binary mode: each attribute in a ce- header, and the data as the payload.",
        },
        "defaultContentType": CONTENT_TYPE,
        "channels": all_channels,
        "operations": operations,
        "components": {
            "messages": Map::from_iter(all.chain([(dead.into(), dead_letter)])),
            "schemas": schemas,
        },
    })
}

fn reference(path: &str) -> Value {
    json!({"$ref": format!("#/components/{path}")})
}

/// One for each variant of an enum that is tagged by `type`.
fn messages<T: JsonSchema>(
    generator: &mut SchemaGenerator,
    envelope: &Value,
) -> Map<String, Value> {
    let schema = T::json_schema(generator).to_value();
    let message = |variant: &Value| {
        let properties = &variant["properties"];
        let kind = properties["type"]["const"].as_str().unwrap_or_default().to_owned();
        let payload = json!({"allOf": [envelope, {"properties": properties}]});
        let message = json!({"name": kind, "summary": variant["description"], "payload": payload});
        (kind, message)
    };
    schema["oneOf"].as_array().into_iter().flatten().map(message).collect()
}

fn names(messages: &Map<String, Value>) -> Vec<&str> {
    messages.keys().map(String::as_str).collect()
}

fn channel(address: Option<&str>, kinds: &[&str], description: &str) -> Value {
    let tokens = address.unwrap_or_default().split('.');
    let parameters = tokens.filter_map(|token| token.strip_prefix('{')?.strip_suffix('}'));
    let message = |kind: &&str| ((*kind).into(), reference(&format!("messages/{kind}")));
    json!({
        "address": address,
        "description": description,
        "parameters": Map::from_iter(parameters.map(|name| (name.into(), json!({})))),
        "messages": Map::from_iter(kinds.iter().map(message)),
    })
}

fn request_envelope() -> Value {
    let text = |description: &str| json!({"type": "string", "minLength": 1, "maxLength": MAX_ATTRIBUTE_BYTES, "description": description});
    json!({
        "type": "object",
        "required": ["specversion", "id", "source", "type"],
        "properties": {
            "specversion": {"const": "1.0"},
            "id": text("With source, what makes it safe to send again."),
            "source": text("Names the sender."),
            "subject": text("jobs/ID, jobs/NAME or nodes/NAME, in place of naming it in the data."),
            "time": {"type": "string", "format": "date-time"},
            "traceparent": text("The W3C trace context that a submitted job is traced under."),
        },
    })
}
