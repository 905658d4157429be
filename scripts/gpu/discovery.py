"""What the agent and `godwit doctor` find through NVML, against nvidia-smi and the kernel."""

import json
import re
from pathlib import Path

from .card import MIB, query
from .site import FIRST, Site, expect, in_bytes


def numa_node(bus_id: str) -> int | None:
    # nvidia-smi's domain has eight digits, and the kernel's has four.
    file = Path("/sys/bus/pci/devices", bus_id[-12:].lower(), "numa_node")
    node = int(file.read_text()) if file.exists() else -1
    return node if node >= 0 else None


def check(site: Site) -> None:
    ledger = site.cluster.folder / "nodes" / FIRST / "gpus.json"
    cards = query("uuid,name,memory.total,pci.bus_id,mig.mode.current")
    shown = site.node(FIRST)["gpus"]
    recorded = json.loads(ledger.read_text())["record"]["cards"]
    expect(len(shown) == len(cards), f"the node has {len(shown)} of {len(cards)} cards")
    for gpu, record, (uuid, name, memory, bus_id, mig) in zip(shown, recorded, cards, strict=True):
        locality = record["locality"]
        print(f"{name}: {gpu['model']}, {gpu['memory']}, MIG {mig}, locality {locality}")
        expect(gpu["uuid"] == uuid, f"{gpu['uuid']} should be {uuid}")
        expect(abs(in_bytes(gpu["memory"]) - int(memory) * MIB) < MIB, f"it has {memory} MiB")
        chip = set(gpu["model"].split("-")[:-1])
        expect(chip and chip <= set(re.split(r"\W+", name.lower())), f"the model is not {name}")
        expect(gpu["mig"] == (mig == "Enabled"), f"nvidia-smi says that MIG is {mig}")
        expect(locality["numa"] == numa_node(bus_id), f"its NUMA node is {numa_node(bus_id)}")
        expect(uuid != site.card.uuid or not gpu["quarantine"], f"{gpu['quarantine']}")

    findings = site.cluster.json("doctor")
    driver = next(finding for finding in findings if finding["name"] == "driver")
    print(f"godwit doctor: {driver['message']}")
    named = f"NVIDIA {site.card.driver}, with {len(cards)} GPU"
    expect(driver["verdict"] == "ok" and named in driver["message"], f"it should say {named}")
