"""The one cluster and browser that all these tests share. The variable GODWIT names the binary."""

import atexit
import contextlib
import functools
import os
import unittest
import uuid
from types import SimpleNamespace

from dashboard.browser import chromium
from dashboard.cluster import PATIENCE_S, dev_cluster

HTML = "<img src=x onerror=alert(1)></a><b id=injected>"
IDLE = ["sleep", "3600"]


@functools.cache
def scene():
    with contextlib.ExitStack() as stack:
        made = set_scene(stack)
        # Last, so that it runs before tempfile's own hook deletes the cluster's folder.
        atexit.register(stack.pop_all().close)
    return made


def set_scene(stack):
    """node-1 holds `train` and parts of cards; node-2 holds `secret-model`; `huge` never fits."""
    shape = ["--nodes", "3", "--gpus", "4", "--regions", "east,west,north", "--node-timeout", "2m"]
    cluster = stack.enter_context(dev_cluster(os.environ["GODWIT"], *shape))
    tenants = {"vision": {"guarantee": 1, "limit": 64}, "rival": {"guarantee": 4}, "idle": None}
    cluster.ask("tenant", "apply", cluster.file({"tenants": tenants}))
    empty = cluster.json("cluster", "status")["seq"]

    def start(tenant, name, region, **job):
        job = cluster.submit(tenant, name=name, run=IDLE, placement={"regions": [region]}, **job)
        cluster.job_when(tenant, job, lambda status: status["started_at"])
        return job

    return SimpleNamespace(
        cluster=cluster,
        empty=empty,
        train=start("vision", "train", "east", gpus=2),
        fraction=start("vision", "notebook", "east", gpus=0.25),
        slice=start("vision", "serve", "east", mig="3g.40gb"),
        secret=start("rival", "secret-model", "west", gpus=4),
        huge=cluster.submit("vision", name="huge", run=IDLE, gpus=64),
        secret_waiting=cluster.submit("rival", name="secret-next", run=IDLE, gpus=64),
        browser=stack.enter_context(chromium()),
    )


class PageTest(unittest.TestCase):
    """Each test also fails on a script error, a breach of the policy or a request to elsewhere."""

    def setUp(self):
        self.scene = scene()
        self.cluster = self.scene.cluster
        self.url = self.cluster.urls[0]
        context = self.scene.browser.new_context()
        context.set_default_timeout(PATIENCE_S * 1000)
        self.page, self.faults = context.new_page(), []
        self.page.on("pageerror", lambda error: self.faults.append(error.stack))
        self.page.on("dialog", lambda dialog: self.faults.append(dialog.message))
        self.page.on("console", self.hear)
        self.page.on("request", self.watch)
        self.addCleanup(lambda: self.assertEqual(self.faults, []))
        self.addCleanup(context.close)

    def hear(self, message):
        # Some tests have requests refused on purpose.
        if message.type == "error" and "/v1/" not in message.location["url"]:
            self.faults.append(message.text)

    def watch(self, request):
        if not request.url.startswith((*self.cluster.urls, "data:")):
            self.faults.append(request.url)

    def sign_in(self, path="", role="admin", tenant=None):
        """Returns the name of a fresh token."""
        name = f"t{uuid.uuid4().hex[:8]}"
        self.page.goto(f"{self.url}/#token={self.cluster.token(name, role, tenant)}")
        self.page.get_by_role("link", name="Jobs", exact=True).wait_for()
        self.go(path)
        return name

    def go(self, path):
        self.page.goto(f"{self.url}/#/{path}")

    def submit(self, **job):
        """A job of `vision` that takes no GPU unless it says so, and is gone after the test."""
        job = self.cluster.submit("vision", **{"run": IDLE, "gpus": 0, **job})
        self.addCleanup(self.cluster.job_when, "vision", job, lambda status: status["finished_at"])
        self.addCleanup(self.cancel_unless_finished, job)
        return job

    def cancel_unless_finished(self, job):
        if not self.cluster.json("status", job, "--tenant", "vision")["finished_at"]:
            self.cluster.ask("cancel", job, "--tenant", "vision")

    def panel(self, name):
        return self.page.get_by_role("region", name=name, exact=True)

    def node(self, name):
        return self.page.locator(f".node[aria-label^='{name},']")

    def press(self, *keys):
        for key in keys:
            self.page.keyboard.press(key)

    def tab_to(self, target):
        target.wait_for()
        for _ in range(60):
            self.press("Tab")
            if target.evaluate("(it) => it === document.activeElement"):
                return
        self.fail(f"Tab never reaches {target}")
