"""Runs a Godwit job from any task runner, with nothing but nats-py.

    python run_job.py --nats nats://tenant.vision:PASSWORD@bus:4222 --key nightly-0131 job.json

It exits 0 if the job succeeds. Run it again with the same key and it attaches to the job, unless
that has failed or was cancelled: then it starts another. On TERM or INT it cancels the job.
"""

import argparse
import asyncio
import json
import os
import signal
import ssl
import sys
import uuid
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

import nats

Json = dict[str, Any]
STRUCTURED = {"Content-Type": "application/cloudevents+json"}
EXIT_STATUS = {
    "godwit.v1.job.succeeded": 0,
    "godwit.v1.job.failed": 1,
    "godwit.v1.job.cancelled": 3,
}
CANCEL_PATIENCE = 10


def new_event(verb: str, data: Json) -> Json:
    return {
        "specversion": "1.0",
        "source": "/examples/run_job",
        "id": str(uuid.uuid4()),
        "type": f"godwit.v1.job.{verb}",
        "traceparent": os.environ.get("TRACEPARENT"),
        "data": data,
    }


async def ask(bus: Any, subject: str, message: Json) -> Json:
    """Sends the very same message until it is answered. An event's id makes that safe."""
    while True:
        try:
            payload = json.dumps(message).encode()
            reply = await bus.request(subject, payload, timeout=5, headers=STRUCTURED)
            answer: Json = json.loads(reply.data)
            if answer.get("error", {}).get("code") != "unavailable":
                return answer
        except (nats.errors.NoRespondersError, nats.errors.TimeoutError):
            pass
        await asyncio.sleep(0.2)


async def run(bus: Any, tenant: str, key: str, spec: Json) -> int:
    submit = new_event("submit", {"spec": spec, "key": key, "rerun_failed": True})
    answer = await ask(bus, f"godwit.v1.request.{tenant}", submit)
    if answer["type"] != "godwit.v1.request.accepted":
        print(f"refused: {answer['data']['reason']}", file=sys.stderr)
        return 2
    job = answer["data"]["job"]
    print("submitted" if answer["data"]["changed"] else "attached to", "job", job, flush=True)

    # From the job's first event, so that one which ended long ago is seen to have.
    query = {"job": job, "wait": "2s"}
    while True:
        page = await ask(bus, f"godwit.v1.api.{tenant}.feed", query)
        if "error" in page:
            sys.exit(page["error"]["message"])
        for event in page["ok"]["events"]:
            print(event["type"], event["data"]["reason"] or "", flush=True)
            if event["type"] in EXIT_STATUS and event["data"]["job"] == job:
                return EXIT_STATUS[event["type"]]
        query["after"] = page["ok"]["next"]


async def cancel(bus: Any, tenant: str, key: str) -> None:
    """By key, since the submission may not have been answered yet."""
    event = new_event("cancel", {"key": key})
    try:
        await asyncio.wait_for(ask(bus, f"godwit.v1.request.{tenant}", event), CANCEL_PATIENCE)
    except asyncio.TimeoutError:
        # No coordinator is up. The inbox keeps it for the next one.
        await bus.jetstream().publish(f"godwit.v1.inbox.{tenant}", json.dumps(event).encode())


async def main() -> int:
    parser = argparse.ArgumentParser(description="Run a Godwit job, and cancel it if killed.")
    parser.add_argument("file", type=Path, help="a job file, as JSON")
    parser.add_argument("--key", required=True, help="the same for every try of this task")
    parser.add_argument("--nats", default=os.environ.get("GODWIT_NATS"), help="a tenant's URL")
    parser.add_argument("--ca", help="the authority that signed the server's certificate")
    args = parser.parse_args()
    login = unquote(urlsplit(args.nats or "").username or "")
    if not login.startswith("tenant."):
        parser.error("--nats: give the URL in a file from `godwit access add tenant NAME`")
    tenant, spec = login.removeprefix("tenant."), json.loads(args.file.read_bytes())

    tls = ssl.create_default_context(cafile=args.ca) if args.ca else None
    # A login hears replies only under its own prefix.
    bus = await nats.connect(
        args.nats, tls=tls, inbox_prefix=f"_INBOX.{login}", max_reconnect_attempts=-1
    )
    task = asyncio.create_task(run(bus, tenant, args.key, spec))
    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, task.cancel)
    try:
        return await task
    except asyncio.CancelledError:
        await cancel(bus, tenant, args.key)
        return 3
    finally:
        await bus.close()


if __name__ == "__main__":
    sys.exit(asyncio.run(main()))
