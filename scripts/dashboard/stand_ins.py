"""Agents that speak the real protocol and run nothing: each job starts at once, and a few end.

Usage: python -m dashboard.stand_ins NATS_URL NODES
"""

import asyncio
import json
import random
import sys
import uuid
from typing import Any

import nats

REGIONS = ["eu-north", "us-east", "us-west"]
ENDS_PER_SECOND = 10
SUCCESS = {"status": {"code": 0}, "stopped": False, "finished": False, "tail": ""}


class Agent:
    def __init__(self, bus: Any, number: int) -> None:
        self.bus = bus
        self.name = f"node-{number}"
        self.region = REGIONS[number % len(REGIONS)]
        self.incarnation = {"disk": str(uuid.uuid4()), "boot": str(uuid.uuid4())}
        self.assigned: dict[str, Any] = {}

    async def join(self) -> None:
        gpus = [
            {"uuid": f"GPU-{uuid.uuid4()}", "model": "h100-80gb", "memory": "80Gi"}
            for _ in range(8)
        ]
        machine = {"address": "127.0.0.1", "region": self.region, "version": "0", "gpus": gpus}
        join = {"incarnation": self.incarnation, "info": {**machine, "simulated": True}}
        await self.bus.subscribe(f"godwit.v1.agent.{self.name}.command", cb=self.obey)
        inbox = await self.bus.subscribe(f"_INBOX.node.{self.name}.join", max_msgs=1)
        await self.bus.publish(self.subject("join"), json.dumps(join).encode(), reply=inbox.subject)
        welcome = json.loads((await inbox.next_msg(timeout=300)).data)["ok"]
        self.assigned = self.assigned or welcome["assignments"]

    async def obey(self, message: Any) -> None:
        self.assigned = json.loads(message.data)["assign"]
        await self.report()

    async def report(self, ends_one: bool = False) -> None:
        members = [
            {"attempt": it["attempt"], "started": True} for it in self.assigned["assignments"]
        ]
        if ends_one and members:
            random.choice(members)["exit"] = SUCCESS
        stamp = self.assigned["stamp"]
        report = {
            "incarnation": self.incarnation,
            "applied": stamp,
            "members": members,
            "faults": [],
        }
        await self.bus.publish(self.subject("report"), json.dumps(report).encode())

    def subject(self, kind: str) -> str:
        return f"godwit.v1.node.{self.name}.{kind}"


async def main(url: str, nodes: int) -> None:
    bus = await nats.connect(url)
    agents = [Agent(bus, number) for number in range(1, nodes + 1)]
    await asyncio.gather(*(agent.join() for agent in agents))
    # These reports are also their heartbeats.
    while True:
        for agent in agents:
            await agent.report(ends_one=True)
            await asyncio.sleep(1 / ENDS_PER_SECOND)


if __name__ == "__main__":
    asyncio.run(main(sys.argv[1], int(sys.argv[2])))
