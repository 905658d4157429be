"""What must hold throughout every test, judged from the API server's side alone."""

import json
from collections import Counter, defaultdict
from datetime import datetime

from .objects import amounts, dig, has_ended, name_of, node_of, requests_of, uid_of


class Checker:
    def __init__(self, plane):
        self.audit_log = plane.audit_log
        self.restarts = plane.restarts
        self.room = {}
        # Each pod that ever had a node, as it was last seen.
        self.bound = {}
        self.forget()

    def forget(self):
        """Only faults from now on count."""
        self.audit_start = self.audit_log.stat().st_size
        self.overbookings = []

    def observe(self, kind, items):
        if kind == "Node":
            self.room |= {name_of(node): amounts(node["status"]["allocatable"]) for node in items}
        if kind == "Pod":
            placed = [pod for pod in items if node_of(pod)]
            for node in {node_of(pod) for pod in placed if uid_of(pod) not in self.bound}:
                self._weigh(node, [pod for pod in placed if node_of(pod) == node])
            self.bound = self.bound | {uid_of(pod): pod for pod in placed}

    def requests(self):
        """The record of every request by a service account, which only the bridge has."""
        with self.audit_log.open() as log:
            log.seek(self.audit_start)
            records = [json.loads(line) for line in log if line.endswith("\n")]
        return [
            each for each in records if "system:serviceaccounts" in each["user"].get("groups", [])
        ]

    def faults(self):
        faults = list(self.overbookings)
        targets = defaultdict(set)
        for request in self.requests():
            if self._lacked_a_right(request):
                faults.append(f"the chart's RBAC forbids {request['verb']} {request['requestURI']}")
            if binding := request.get("requestObject"):
                uid = binding["metadata"].get("uid")
                if not uid:
                    faults.append(f"with no uid, a binding may take a later {name_of(binding)}")
                # 409 is the server's answer to a pod that has a node already.
                if request["responseStatus"]["code"] in (201, 409):
                    targets[name_of(binding), uid].add(binding["target"]["name"])
        twice = [(name, nodes) for (name, _), nodes in targets.items() if len(nodes) > 1]
        return sorted(set(faults)) + [
            f"{name} was bound to {sorted(nodes)}" for name, nodes in twice
        ]

    def _lacked_a_right(self, request):
        """A server that is starting forbids everything, until it has read the roles."""
        at = datetime.fromisoformat(request["requestReceivedTimestamp"])
        is_forbidden = dig(request, "annotations", "authorization.k8s.io/decision") == "forbid"
        return is_forbidden and not any(began <= at <= ready for began, ready in self.restarts)

    def _weigh(self, node, pods):
        """A pod that is terminating still holds all that it asked for."""
        holders = [pod for pod in pods if not has_ended(pod)]
        excess = sum(map(requests_of, holders), Counter()) - self.room.get(node, Counter())
        if excess:
            names = sorted(map(name_of, holders))
            self.overbookings.append(
                f"{node} has too little {', '.join(sorted(excess))} for {names}"
            )
