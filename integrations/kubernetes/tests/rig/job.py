"""One Kubeflow job, as both Kubernetes and Godwit see it."""

from .godwit import PAUSE_S
from .objects import (
    JOB_NAME,
    JOBSET_NAME,
    dig,
    has_ended,
    has_gpus,
    holds,
    is_deleted,
    label,
    name_of,
    node_of,
    phase_of,
    uid_of,
)
from .operators import ROLE


def nodes_of(pods):
    """The node of each pod with GPUs."""
    return sorted(node_of(pod) for pod in pods if has_gpus(pod))


def uids_of(pods):
    return set(map(uid_of, pods))


class Job:
    def __init__(self, scene, created, tenant):
        self.scene = scene
        self.created = created
        self.name = name_of(created)
        self.tenant = tenant
        self.known_id = None

    def object(self):
        return self.scene.mirror.latest(self.created)

    def is_suspended(self):
        spec = dig(self.object(), "spec")
        return dig(spec, "suspend") or dig(spec, "runPolicy", "suspend", default=False)

    def has_ended(self):
        return any(holds(self.object(), end) for end in ("Succeeded", "Complete", "Failed"))

    def pods(self):
        return self._own(self.scene.mirror.all("Pod"))

    def ever_bound(self):
        return self._own(self.scene.checker.bound.values())

    def pod(self, suffix):
        (pod,) = [pod for pod in self.pods() if name_of(pod).startswith(f"{self.name}-{suffix}")]
        return pod

    def running(self, seats, such_that=lambda pods: True):
        """Waits until just that many pods with GPUs run, with all their companions."""
        least = seats + (self.created["kind"] == "MPIJob")

        def look():
            pods = [pod for pod in self.pods() if phase_of(pod) != "Succeeded"]
            all_run = all(phase_of(pod) == "Running" and not is_deleted(pod) for pod in pods)
            is_whole = len(pods) >= least and sum(map(has_gpus, pods)) == seats
            return all_run and is_whole and not self.is_suspended() and such_that(pods) and pods

        return self.scene.until(f"{self.name} runs with {seats} GPU pods", look)

    def gone(self):
        self.scene.until(f"{self.name} has no pods", lambda: not self.pods())

    def events(self, reason):
        about = [it for it in self.scene.mirror.all("Event") if it["reason"] == reason]
        uid = uid_of(self.created)
        return [it["message"] for it in about if it["involvedObject"].get("uid") == uid]

    def event(self, reason, containing=""):
        def look():
            return next((text for text in self.events(reason) if containing in text), None)

        return self.scene.until(f"{self.name} has a {reason} event with {containing!r}", look)

    def exit(self, code=0):
        """Ends the pods that end by themselves, unlike MPI's workers and parameter servers."""
        servers = "worker" if self.created["kind"] == "MPIJob" else "ps"
        for pod in self.pods():
            if label(pod, ROLE) != servers and not has_ended(pod):
                self.scene.kubelet.exit(pod, code)

    def id(self):
        def look():
            return dig(self.object(), "metadata", "annotations", "godwit.io/job-id")

        self.known_id = self.known_id or self.scene.until(f"{self.name} is admitted", look)
        return self.known_id

    def ask(self, command, *flags):
        return self.scene.godwit.json(command, self.id(), "--tenant", self.tenant, *flags)

    def status_when(self, holds):
        def look():
            status = self.ask("status")
            return holds(status) and status

        return self.scene.until(f"Godwit's {self.name} is as expected", look, pause_s=PAUSE_S)

    def becomes(self, state):
        ends = ("succeeded", "failed", "cancelled")
        status = self.status_when(lambda status: status["state"] in (state, *ends))
        assert status["state"] == state, status["reason"]
        return status

    def attempt_runs(self, number):
        def runs(status):
            states = {attempt["number"]: attempt["state"] for attempt in status["attempts"]}
            assert max(states, default=0) <= number, status["attempts"]
            return states.get(number) == "running"

        return self.status_when(runs)

    def _own(self, pods):
        namespace = self.created["metadata"]["namespace"]
        near = [pod for pod in pods if pod["metadata"]["namespace"] == namespace]
        own = [pod for pod in near if self.name in (label(pod, JOB_NAME), label(pod, JOBSET_NAME))]
        return sorted(own, key=name_of)
