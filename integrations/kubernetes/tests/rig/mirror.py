"""A copy of the API server's objects that watches keep fresh, and the loop that acts on it."""

import contextlib
import threading
import traceback

from .api import UNREACHABLE, ApiError, collection, ignoring
from .objects import uid_of
from .processes import until

RETRY_S = 0.5
TICK_S = 0.25


class Mirror:
    def __init__(self, api, versions, observe):
        """`versions` has each kind's API version. `observe` is called after every change."""
        self.api = api
        self.observe = observe
        self.objects = {}
        self.faults = []
        self.changed = threading.Event()
        self.closed = threading.Event()
        self.threads = [self._spawn(self._follow, *pair) for pair in versions.items()]
        until("every kind is listed", lambda: self.objects.keys() == versions.keys(), pause_s=0.02)

    def all(self, kind):
        return list(self.objects[kind].values())

    def latest(self, item):
        return self.objects[item["kind"]].get(uid_of(item))

    def drive(self, *controllers):
        """Calls each after any change, and now and then for its timers."""

        def loop():
            while not self.closed.is_set():
                self.changed.clear()
                for controller in controllers:
                    # Like a real controller it acts on a stale copy, and tries again if it loses.
                    with contextlib.suppress(*UNREACHABLE), ignoring(404, 409, 429, 500, 503):
                        controller()
                self.changed.wait(TICK_S)

        self.threads.append(self._spawn(loop))

    def close(self):
        def have_ended():
            self.api.end_watches()
            return not any(thread.is_alive() for thread in self.threads)

        self.closed.set()
        self.changed.set()
        until("the watches end", have_ended, pause_s=0.02)

    def _spawn(self, work, *args):
        def run():
            try:
                work(*args)
            except Exception:
                self.faults.append(f"a stand-in broke: {traceback.format_exc()}")

        thread = threading.Thread(target=run, daemon=True)
        thread.start()
        return thread

    def _follow(self, kind, api_version):
        path = collection(api_version, kind)
        while not self.closed.is_set():
            with contextlib.suppress(ApiError, *UNREACHABLE):
                listing = self.api.get(path)
                typed = {"apiVersion": api_version, "kind": kind}
                self._replace(kind, {uid_of(item): typed | item for item in listing["items"]})
                for change, item in self.api.watch(path, listing["metadata"]["resourceVersion"]):
                    items = {**self.objects[kind], uid_of(item): item}
                    if change == "DELETED":
                        del items[uid_of(item)]
                    self._replace(kind, items)
            self.closed.wait(RETRY_S)

    def _replace(self, kind, items):
        self.observe(kind, list(items.values()))
        self.objects[kind] = items
        self.changed.set()
