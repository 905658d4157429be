"""A stand-in for every node's kubelet. It runs nothing: it writes the statuses that one would."""

import time
from collections import defaultdict
from datetime import UTC, datetime
from urllib.parse import parse_qsl, urlsplit

from .api import ignoring
from .objects import dig, has_ended, is_deleted, name_of, node_of, phase_of, timestamp, uid_of

TERMINATED = 143
KILLED = 137


class Kubelet:
    def __init__(self, api, mirror):
        self.api = api
        self.mirror = mirror
        # The nodes whose machine has gone. Their pods stay as they were last reported.
        self.dead = set()
        # The next pod of each of these names is turned away.
        self.rejects = set()
        # Images that cannot be pulled.
        self.missing_images = set()
        # The pods, by uid, that take all their grace after TERM.
        self.saving = set()
        self.exit_on_term = TERMINATED
        self.terminated_at = {}
        self.output = defaultdict(list)

    def reconcile(self):
        alive = {name_of(node) for node in self.mirror.all("Node")} - self.dead
        for pod in self.mirror.all("Pod"):
            if node_of(pod) in alive:
                # 422 is the answer to another pod's uid.
                with ignoring(404, 409, 422):
                    self._advance(pod)

    def exit(self, pod, code, **more):
        """Its containers end, and are not started again."""
        ended = {"exitCode": code, "reason": "Error" if code else "Completed"}
        status = self._status(pod, {"terminated": ended | {"finishedAt": timestamp()}})
        self._report(pod, status | {"phase": "Failed" if code else "Succeeded"} | more)

    def evict(self, pod):
        message = "The node was low on resource: ephemeral-storage."
        self.exit(pod, KILLED, reason="Evicted", message=message)

    def print(self, pod, *lines):
        self.output[uid_of(pod)] += [(datetime.now(UTC), line) for line in lines]

    def serve_logs(self, url, _body):
        parts = urlsplit(url)
        _, _, namespace, name, container = parts.path.split("/")
        query = dict(parse_qsl(parts.query))
        for pod in self.mirror.all("Pod"):
            is_named = (pod["metadata"]["namespace"], name_of(pod)) == (namespace, name)
            if is_named and container in [each["name"] for each in pod["spec"]["containers"]]:
                return 200, self._log(self.output[uid_of(pod)], query)
        return 404, f"pod {name} does not exist"

    def _log(self, lines, query):
        lines = lines[-int(query.get("tailLines", 0)) :]
        since = time.time() - int(query.get("sinceSeconds", 86400))
        if "sinceTime" in query:
            since = datetime.fromisoformat(query["sinceTime"]).timestamp()
        stamp = "%Y-%m-%dT%H:%M:%S.%f000Z " if query.get("timestamps") == "true" else ""
        kept = [f"{at.strftime(stamp)}{line}\n" for at, line in lines if at.timestamp() >= since]
        return "".join(kept).encode()[: int(query.get("limitBytes", 2**40))]

    def _advance(self, pod):
        image = pod["spec"]["containers"][0]["image"]
        if is_deleted(pod):
            self._terminate(pod)
        elif phase_of(pod) == "Pending" and name_of(pod) in self.rejects:
            message = "Pod was rejected: Allocate failed due to no healthy devices present"
            status = {"phase": "Failed", "reason": "UnexpectedAdmissionError", "message": message}
            self._report(pod, status, is_from_copy=True)
            self.rejects.discard(name_of(pod))
        elif phase_of(pod) == "Pending" and image in self.missing_images:
            waiting = {"reason": "ImagePullBackOff", "message": f"Back-off pulling image {image}"}
            if "containerStatuses" not in pod["status"]:
                self._report(pod, self._status(pod, {"waiting": waiting}), is_from_copy=True)
        elif phase_of(pod) == "Pending":
            status = self._status(pod, {"running": {"startedAt": timestamp()}})
            self._report(pod, status | {"phase": "Running"}, is_from_copy=True)

    def _terminate(self, pod):
        """A real one also reports the last phase first, which an operator may then see."""
        grace = pod["metadata"]["deletionGracePeriodSeconds"]
        waited = time.monotonic() - self.terminated_at.setdefault(uid_of(pod), time.monotonic())
        if has_ended(pod):
            if grace:
                self.api.delete(pod, gracePeriodSeconds=0)
        elif phase_of(pod) == "Pending":
            self._report(pod, {"phase": "Failed"}, is_from_copy=True)
        elif uid_of(pod) not in self.saving:
            self.exit(pod, self.exit_on_term)
        elif waited >= grace:
            self.exit(pod, KILLED)

    def _status(self, pod, state):
        is_ready = "running" in state
        containers = [
            {"name": each["name"], "image": each["image"], "imageID": "", "restartCount": 0}
            | {"ready": is_ready, "started": is_ready, "state": state}
            for each in pod["spec"]["containers"]
        ]
        conditions = [
            {"type": "PodScheduled", "status": "True"},
            {"type": "Ready", "status": str(is_ready), "lastTransitionTime": timestamp()},
        ]
        # A real one keeps the conditions that are not its own.
        before = pod["status"].get("conditions", [])
        conditions += [each for each in before if each["type"] == "DisruptionTarget"]
        started = dig(pod, "status", "startTime", default=timestamp())
        return {"containerStatuses": containers, "conditions": conditions, "startTime": started}

    def _report(self, pod, status, is_from_copy=False):
        """What follows from the mirror's copy is refused if the pod has changed since."""
        key = "resourceVersion" if is_from_copy else "uid"
        self.api.patch(pod, {"metadata": {key: pod["metadata"][key]}, "status": status}, "/status")
