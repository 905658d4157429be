"""Stand-ins for Kubeflow's operators, after their sources. Batch Jobs go to the real controller.

They keep what a scheduler can see or trip over: names, labels, owners, suspension, resizing and the
rules by which a job succeeds or fails. They make no Services, ConfigMaps or variables.
"""

import copy

from .api import collection, ignoring
from .objects import (
    JOB_NAME,
    JOBSET_NAME,
    dig,
    has_ended,
    holds,
    is_deleted,
    is_owned_by,
    label,
    name_of,
    owned_by,
    phase_of,
    timestamp,
)

ROLE = "training.kubeflow.org/replica-type"
INDEX = "training.kubeflow.org/replica-index"


class Operators:
    def __init__(self, api, mirror):
        self.api = api
        self.mirror = mirror
        # Pods that cannot be made, as when a ResourceQuota is spent.
        self.withheld = set()

    def reconcile(self):
        for kind in ("PyTorchJob", "TFJob", "MPIJob", "TrainJob"):
            for job in self.mirror.all(kind):
                if not is_deleted(job):
                    with ignoring(404, 409):
                        OPERATORS[job["apiVersion"], kind](self, job).reconcile()


class Pass:
    """One look at one job."""

    def __init__(self, operators, job):
        self.api = operators.api
        self.mirror = operators.mirror
        self.withheld = operators.withheld
        self.job = job
        self.name = name_of(job)
        self.conditions = {each["type"]: each for each in dig(job, "status", "conditions") or []}

    def reconcile(self):
        before = dict(self.conditions)
        if any(holds(self.job, end) for end in ("Succeeded", "Complete", "Failed")):
            self.clean_up()
        else:
            self.advance()
        if self.conditions != before:
            version = {"resourceVersion": self.job["metadata"]["resourceVersion"]}
            status = {"conditions": list(self.conditions.values())}
            self.api.patch(self.job, {"metadata": version, "status": status}, "/status")

    def clean_up(self):
        pass

    def owned(self, kind):
        return [item for item in self.mirror.all(kind) if is_owned_by(item, self.job)]

    def set(self, condition, is_true=True, message=""):
        """A condition that never held is not listed."""
        if dig(self.conditions, condition, "status", default="False") != str(is_true):
            self.conditions[condition] = {
                "type": condition,
                "status": str(is_true),
                "reason": self.job["kind"] + condition,
                "message": message,
                "lastTransitionTime": timestamp(),
            }

    def delete(self, pods):
        for pod in pods:
            if not is_deleted(pod):
                self.api.delete(pod)

    def batch_job(self, name, is_suspended, labels, **spec):
        """Makes it if it is missing, and passes the suspension on."""
        for found in self.owned("Job"):
            if name_of(found) == name:
                if found["spec"]["suspend"] != is_suspended:
                    self.api.patch(found, {"spec": {"suspend": is_suspended}})
                return found
        metadata = {"name": name, "labels": labels, **owned_by(self.job)}
        spec["suspend"] = is_suspended
        job = {"apiVersion": "batch/v1", "kind": "Job", "metadata": metadata, "spec": spec}
        return self.api.create(job)


class Replicated(Pass):
    """A job that lists its roles, and whose operator makes the pods itself."""

    default_restart = "Never"

    def __init__(self, operators, job):
        super().__init__(operators, job)
        self.roles = {role.lower(): spec for role, spec in job["spec"][self.roles_key].items()}
        self.policy = job["spec"].get("runPolicy", {})
        self.is_suspended = self.policy.get("suspend", False)
        self.pods = self.owned("Pod")

    def advance(self):
        self.set("Created")
        self.set("Suspended", self.is_suspended)
        if self.is_suspended:
            self.set("Running", False)
            self.suspend()
        else:
            self.run()

    def suspend(self):
        self.delete(self.pods)

    def clean_up(self):
        policy = self.policy.get("cleanPodPolicy") or self.job["spec"].get("cleanPodPolicy")
        if policy in ("All", "Running"):
            self.delete(pod for pod in self.pods if policy == "All" or not has_ended(pod))

    def count(self, role):
        return self.roles[role].get("replicas", 1)

    def restart_policy(self, role):
        return self.roles[role].get("restartPolicy", self.default_restart)

    def pods_of(self, role):
        return [pod for pod in self.pods if label(pod, ROLE) == role]

    def template(self, role, labels):
        template = copy.deepcopy(self.roles[role]["template"])
        labels = {JOB_NAME: self.name, ROLE: role, **labels}
        template.setdefault("metadata", {}).setdefault("labels", {}).update(labels)
        restart = self.restart_policy(role)
        template["spec"]["restartPolicy"] = "Never" if restart == "ExitCode" else restart
        return template

    def make_pod(self, name, template):
        if name not in self.withheld and name not in map(name_of, self.pods):
            metadata = {**template["metadata"], "name": name, **owned_by(self.job)}
            with ignoring(409):
                self.api.create(
                    {**template, "apiVersion": "v1", "kind": "Pod", "metadata": metadata}
                )

    def scale(self, role, labels_at):
        """Deletes the highest indexes, replaces pods that have gone, and returns those in range."""
        pods, count = self.pods_of(role), self.count(role)
        self.delete(pod for pod in pods if int(label(pod, INDEX)) >= count)
        for index in range(count):
            template = self.template(role, {INDEX: str(index), **labels_at(index)})
            self.make_pod(f"{self.name}-{role}-{index}", template)
        return [pod for pod in pods if int(label(pod, INDEX)) < count]


class Framework(Replicated):
    """What the training operator's PyTorchJob and TFJob share."""

    def run(self):
        leader = next((role for role in ("chief", "master") if role in self.roles), "worker")
        for role in self.roles:
            master = {"training.kubeflow.org/job-role": "master"} if role == leader else {}
            self.scale(role, lambda index, master=master: {} if index else master)
            if self.restart_policy(role) in ("OnFailure", "Always"):
                self.delete(pod for pod in self.pods_of(role) if phase_of(pod) == "Failed")
        # Pods that are out of range or on their way out are counted too.
        if self.has_succeeded(leader, self.in_phase(leader, "Succeeded")):
            self.set("Running", False)
            self.set("Succeeded")
            return
        if self.in_phase(leader, "Running"):
            self.set("Running")
        for role in self.roles:
            failed = self.in_phase(role, "Failed")
            if failed and self.restart_policy(role) == "Never" and not self.can_spare(role):
                self.set("Running", False)
                self.set("Failed", message=f"{len(failed)} {role} replica(s) failed.")

    def in_phase(self, role, phase):
        def counted_as(pod):
            return "Failed" if is_deleted(pod) and phase_of(pod) == "Running" else phase_of(pod)

        return [pod for pod in self.pods_of(role) if counted_as(pod) == phase]


class PyTorch(Framework):
    roles_key = "pytorchReplicaSpecs"
    default_restart = "OnFailure"

    def has_succeeded(self, leader, done):
        return len(done) >= (1 if "elasticPolicy" in self.job["spec"] else self.count(leader))

    def can_spare(self, role):
        sound = self.in_phase(role, "Running") + self.in_phase(role, "Succeeded")
        return len(sound) >= self.count(role)


class TensorFlow(Framework):
    roles_key = "tfReplicaSpecs"

    def has_succeeded(self, _leader, done):
        return any(label(pod, INDEX) == "0" for pod in done)

    def can_spare(self, _role):
        return False


class Mpi(Replicated):
    roles_key = "mpiReplicaSpecs"

    def judge(self, has_succeeded, failure, is_running):
        if has_succeeded or failure:
            self.set("Succeeded" if has_succeeded else "Failed", message=failure or "")
        self.set("Running", is_running and not has_succeeded and not failure)


class MpiV1(Mpi):
    """The training operator's: the launcher is a plain pod, and any failed pod fails the job."""

    def run(self):
        launchers = self.pods_of("launcher")
        workers = []
        if not any(map(has_ended, launchers)):
            workers = self.scale("worker", lambda _: {})
            master = {"training.kubeflow.org/job-role": "master"}
            self.make_pod(f"{self.name}-launcher", self.template("launcher", master))
        failed = [name_of(pod) for pod in launchers + workers if phase_of(pod) == "Failed"]
        phases = [phase_of(pod) for pod in launchers]
        self.judge(phases == ["Succeeded"], failed and f"{failed[0]} failed", phases == ["Running"])


class MpiV2(Mpi):
    """The MPI operator's: the launcher is a batch Job, and a worker fails it only if evicted."""

    def restart_policy(self, role):
        return self.roles[role].get("restartPolicy", "OnFailure" if role == "launcher" else "Never")

    def suspend(self):
        super().suspend()
        self.launcher()

    def run(self):
        workers = self.scale("worker", lambda _: {"training.kubeflow.org/job-role": "worker"})
        ready = sum(holds(pod, "Ready") for pod in workers)
        waits = self.job["spec"].get("launcherCreationPolicy") == "WaitForWorkersReady"
        if waits and ready < self.count("worker") and not self.owned("Job"):
            return
        launcher = self.launcher()
        failure = "the launcher failed" if holds(launcher, "Failed") else None
        if any(pod["status"].get("reason") == "Evicted" for pod in workers):
            failure = "workers are evicted"
        self.judge(holds(launcher, "Complete"), failure, bool(launcher["status"].get("ready")))

    def launcher(self):
        template = self.template("launcher", {"training.kubeflow.org/job-role": "launcher"})
        spec = {"template": template, "backoffLimit": self.policy.get("backoffLimit")}
        return self.batch_job(
            f"{self.name}-launcher", self.is_suspended, {"app": self.name}, **spec
        )


class Train(Pass):
    """Kubeflow Trainer and JobSet in one: the batch Jobs belong to the TrainJob itself."""

    def advance(self):
        is_suspended = self.job["spec"].get("suspend", False)
        self.set("Suspended", is_suspended)
        reference = self.job["spec"]["runtimeRef"]
        kind = reference.get("kind", "ClusterTrainingRuntime")
        namespace = self.job["metadata"]["namespace"] if kind == "TrainingRuntime" else None
        runtimes = collection(self.job["apiVersion"], kind, namespace)
        runtime = self.api.get(f"{runtimes}/{reference['name']}")["spec"]
        steps = runtime["template"]["spec"]["replicatedJobs"]
        jobs = {}
        for step in steps:
            if all(self.has_reached(jobs.get(it["name"]), it) for it in step.get("dependsOn", [])):
                jobs[step["name"]] = self.step_job(step, runtime, is_suspended)
        if any(holds(job, "Failed") for job in jobs.values()):
            self.set("Failed", message="a job of the JobSet failed")
        elif len(jobs) == len(steps) and all(holds(job, "Complete") for job in jobs.values()):
            self.set("Complete")

    def has_reached(self, job, dependency):
        is_ready = job and dig(job, "status", "ready") == job["spec"]["parallelism"]
        return holds(job, "Complete") or (dependency["status"] == "Ready" and is_ready)

    def step_job(self, step, runtime, is_suspended):
        spec = copy.deepcopy(step["template"]["spec"])
        pods = 1
        if step["name"] == "node":
            trainer = self.job["spec"].get("trainer", {})
            pods = trainer.get("numNodes", dig(runtime, "mlPolicy", "numNodes", default=1))
            for container in spec["template"]["spec"]["containers"]:
                if container["name"] == "node" and "resourcesPerNode" in trainer:
                    container["resources"] = trainer["resourcesPerNode"]
        labels = {
            JOBSET_NAME: self.name,
            "jobset.sigs.k8s.io/replicatedjob-name": step["name"],
            "jobset.sigs.k8s.io/job-index": "0",
        }
        spec["template"].setdefault("metadata", {}).setdefault("labels", {}).update(labels)
        spec["template"]["spec"].setdefault("restartPolicy", "OnFailure")
        spec |= {"completionMode": "Indexed", "completions": pods, "parallelism": pods}
        return self.batch_job(f"{self.name}-{step['name']}-0", is_suspended, labels, **spec)


OPERATORS = {
    ("kubeflow.org/v1", "PyTorchJob"): PyTorch,
    ("kubeflow.org/v1", "TFJob"): TensorFlow,
    ("kubeflow.org/v1", "MPIJob"): MpiV1,
    ("kubeflow.org/v2beta1", "MPIJob"): MpiV2,
    ("trainer.kubeflow.org/v1alpha1", "TrainJob"): Train,
}
