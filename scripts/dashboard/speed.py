"""Times the dashboard against a real coordinator that has 1,000 nodes and 100,000 jobs.

Usage: python -m dashboard.speed GODWIT
"""

import contextlib
import json
import statistics
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from playwright.sync_api import Page

from .browser import chromium
from .cluster import Cluster, process, until

NODES = 1000
TENANTS = ["language", "notebooks", "robotics", "speech", "vision"]
# Each tenant submits 20 arrays of 1,000 tasks, which take these sizes by turns.
ARRAYS, TASKS, SIZES = 20, 1000, [1, 4, 0.5, 2, 8]
RUNS = 5
PATIENCE_S = 900


def text_of(folder: Path, pattern: str) -> str:
    return "".join(map(Path.read_text, folder.glob(pattern))).strip()


def report(what: str, seconds: list[float]) -> None:
    median, worst = 1e3 * statistics.median(seconds), 1e3 * max(seconds)
    print(f"{what}: median {median:.0f}, worst {worst:.0f} ms", flush=True)


@contextlib.contextmanager
def large_cluster(godwit: str) -> Iterator[Cluster]:
    with tempfile.TemporaryDirectory() as name, contextlib.ExitStack() as stack:
        folder = Path(name)
        flags = ["--addr", "127.0.0.1", "--port", "-1", "--jetstream", "--store_dir", name]
        stack.enter_context(process("nats-server", *flags, "--ports_file_dir", name))
        ports = until("NATS is up", lambda: text_of(folder, "*.ports"))
        bus = json.loads(ports)["nats"][0]
        (folder / "client.toml").write_text(f'nats = "{bus}"')
        flags = ["--nats", bus, "--data-dir", f"{name}/data", "--store", f"{name}/store"]
        stack.enter_context(
            process(
                godwit,
                "coordinator",
                *flags,
                "--http-listen",
                "127.0.0.1:0",
                "--node-timeout",
                "10m",
            )
        )
        url = until("HTTP is up", lambda: text_of(folder, "data/http.url"))
        cluster = Cluster(godwit, folder, [url])

        def wait_for(total: str, least: float) -> None:
            def is_reached() -> bool:
                time.sleep(1)
                return bool(cluster.json("cluster", "status")[total] >= least)

            until(f"{total} reaches {least}", is_reached, PATIENCE_S)

        wait_for("seq", 1)
        stack.enter_context(process(sys.executable, "-m", "dashboard.stand_ins", bus, str(NODES)))
        wait_for("nodes", NODES)
        samples = []
        for number in range(ARRAYS):
            for position, tenant in enumerate(TENANTS):
                gpus = SIZES[(number + position) % len(SIZES)]
                began = time.monotonic()
                cluster.submit(
                    tenant, name=f"sweep-{number}", run="true", gpus=gpus, array=f"1-{TASKS}"
                )
                samples.append(time.monotonic() - began)
        report(f"submit {TASKS} tasks", samples)
        wait_for("gpus_used", 0.98 * 8 * NODES)
        yield cluster


def measure(page: Page, what: str, act: Callable[[int], object], done: str) -> None:
    """From each action until `done` holds in the page and a frame has been drawn."""
    samples = []
    for run in range(RUNS):
        began = time.monotonic()
        act(run)
        page.wait_for_function(f"(run) => {done}", arg=run)
        page.evaluate(
            "() => new Promise((drawn) => requestAnimationFrame(() => setTimeout(drawn)))"
        )
        samples.append(time.monotonic() - began)
    report(what, samples)


def measure_all(page: Page, url: str) -> None:
    def load(path: str) -> None:
        page.goto("about:blank")
        page.goto(f"{url}/#/{path}", wait_until="commit")

    def slide(run: int) -> None:
        page.evaluate(
            "() => { window.before = document.querySelector('.caption span').textContent }"
        )
        page.get_by_role("slider").fill(str(900 - 150 * run))

    measure(
        page,
        "load the map",
        lambda _: load(""),
        f"document.querySelectorAll('.node').length == {NODES}",
    )
    fetched = page.evaluate(
        "() => performance.getEntriesByType('resource').map((it) => it.toJSON())"
    )
    size = max(it["decodedBodySize"] for it in fetched if "/overview" in it["name"])
    print(f"one overview: {size / 1024:.0f} KiB")
    caption = "document.querySelector('.caption span').textContent"
    replayed = (
        f"location.hash.includes('at=') && {caption}.startsWith('Event') && {caption} != before"
    )
    measure(page, "move the slider back", slide, replayed)
    measure(
        page, "load the list of jobs", lambda _: load("jobs"), "document.querySelector('tbody tr')"
    )
    names = (
        "[...document.querySelectorAll('tbody .name')].every((it) => it.text == `sweep-1${run}`)"
    )
    measure(page, "search", lambda run: page.get_by_role("searchbox").fill(f"sweep-1{run}"), names)
    measure(
        page,
        "load a job",
        lambda run: load(f"jobs/{TENANTS[0]}/{2 + run}"),
        "document.querySelector('.timeline')",
    )


def main(godwit: str) -> None:
    with large_cluster(godwit) as cluster, chromium() as browser:
        status = cluster.json("cluster", "status")
        print(f"{status['nodes']} nodes, {status['gpus_used']} GPUs in use, jobs {status['jobs']}")
        page = browser.new_page(viewport={"width": 1440, "height": 900}, bypass_csp=True)
        page.set_default_timeout(PATIENCE_S * 1000)
        page.goto(f"{cluster.urls[0]}/#token={cluster.token('ops', 'admin')}")
        page.wait_for_selector(".node")
        measure_all(page, cluster.urls[0])


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    main(sys.argv[1])
