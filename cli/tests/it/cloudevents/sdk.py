"""Usage: sdk.py URL ASYNCAPI. Drives jobs with nats-py and the CloudEvents SDK, as tenant red."""

import asyncio
import json
import sys
from pathlib import Path
from typing import Any

import jsonschema_rs
import nats
from cloudevents.core.bindings import http
from cloudevents.core.v1.event import CloudEvent

DOCUMENT = json.loads(Path(sys.argv[2]).read_text())
TRACE = "00-0af7651916cd43dd8448eb211c80319c-00f067aa0ba902b7-01"
PATIENCE = 90


def check_documented(event: dict[str, Any]) -> None:
    payload = DOCUMENT["components"]["messages"][event["type"]]["payload"]
    schema = {"allOf": [payload], "components": DOCUMENT["components"]}
    jsonschema_rs.Draft7Validator(schema).validate(event)


def read(message: Any) -> Any:
    check_documented(json.loads(message.data))
    return http.from_http_event(http.HTTPMessage(headers=message.headers, body=message.data))


async def main() -> None:
    bus = await nats.connect(sys.argv[1], inbox_prefix="_INBOX.tenant.red")
    jetstream = bus.jetstream(timeout=PATIENCE)
    feed = await jetstream.subscribe(
        "godwit.v1.feed.red.>", stream="GODWIT_FEED_red", ordered_consumer=True
    )
    ways = [("inbox", 0, "succeeded"), ("request", 7, "failed")]
    for encode in (http.to_structured_event, http.to_binary_event):
        for way, status, end in ways:
            name = f"{encode.__name__} by {way} é"
            attributes = {
                "type": "godwit.v1.job.submit",
                "source": "/tests/sdk",
                "id": name,
                "datacontenttype": "application/json",
                "traceparent": TRACE,
            }
            script = f"case $TRACEPARENT in {TRACE[:36]}*) exit {status};; esac; exit 9"
            event = CloudEvent(attributes, {"spec": {"run": script, "labels": {"way": way}}})
            check_documented(json.loads(http.to_structured_event(event).body))
            message, reply = encode(event), None
            if way == "inbox":
                await bus.publish("godwit.v1.inbox.red", message.body, headers=message.headers)
            else:
                reply = await bus.request(
                    "godwit.v1.request.red", message.body, PATIENCE, headers=message.headers
                )

            seen: dict[str, Any] = {}
            while not seen.keys() & {"job.succeeded", "job.failed"}:
                fact = read(await feed.next_msg(PATIENCE))
                seen[fact.get_type().removeprefix("godwit.v1.")] = fact
            accepted, last = seen["request.accepted"], seen[f"job.{end}"].get_data()
            assert accepted.get_data()["request"]["id"] == name
            assert accepted.get_extension("traceparent") == TRACE
            assert (last["job"], last["labels"]) == (accepted.get_data()["job"], {"way": way})
            exited = seen["member.exited"].get_data()
            assert (exited["attempt"], exited["exit_code"]) == (1, status)
            assert reply is None or read(reply).get_id() == accepted.get_id()
            print(name, end)

    await bus.publish("godwit.v1.inbox.red", b"{")
    dead = await jetstream.pull_subscribe("godwit.v1.dead.red", "mine", stream="GODWIT_DEAD_red")
    [letter] = await dead.fetch(1, PATIENCE)
    print(read(letter).get_data()["reason"])
    await letter.ack_sync(PATIENCE)
    await bus.close()


asyncio.run(main())
