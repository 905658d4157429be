"""An Airflow operator that runs a Godwit job. Put it beside your DAGs."""

from __future__ import annotations

import hashlib
import json
import re
from collections.abc import Mapping
from typing import Any

from airflow.sdk import BaseHook, BaseOperator, Context

import godwit


class GodwitOperator(BaseOperator):
    """Runs a job, copies its output to the task's log, and returns its id.

    Every try of a task has the same key. So a retry attaches to a job that lives or has succeeded,
    and starts afresh after one that failed or was cancelled. Killing the task cancels the job.

    Args:
        job: A job file's keys and values, its text, or the name of a `.yaml` file beside the
            DAG. It is templated.
        conn_id: A connection whose host is the coordinators' URLs, with commas between, and whose
            password is a member's token. Its extra may name a `ca`.
    """

    template_fields = ("job",)

    def __init__(
        self, *, job: Mapping[str, Any] | str, conn_id: str = "godwit_default", **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        # With `template_ext`, Airflow would also take a command that ends in .yaml for a file.
        if isinstance(job, str) and re.fullmatch(r"[^:\n]+\.ya?ml", job):
            job = f"{{% include {job!r} %}}"
        self.job, self.conn_id = job, conn_id
        self._client: godwit.Client | None = None
        self._key = ""
        self._job_id: int | None = None
        self._is_killed = False

    def execute(self, context: Context) -> int:
        link = BaseHook.get_connection(self.conn_id)
        self._key = key_of(context)
        self._client = client = godwit.Client(
            link.host, link.password, ca=link.extra_dejson.get("ca")
        )
        submitted = client.submit(self.job, key=self._key, rerun_failed=True)
        self._job_id = submitted.id
        if self._is_killed:
            client.cancel(submitted.id)
        self.log.info("%s job %d", "attached to" if submitted.existing else "started", submitted.id)

        # An array has no output of its own.
        for piece in client.logs(submitted.id, follow=True) if submitted.tasks is None else ():
            self.log.info("%s", piece.text.rstrip("\n"))
        job = client.wait(submitted.id)
        if not job.succeeded:
            raise RuntimeError(f"job {job.id} {job.state}: {job.reason}")
        return job.id

    def on_kill(self) -> None:
        self._is_killed = True
        if self._client is None:
            return
        # The id is safer, since the key may by now belong to the next try's job.
        if self._job_id is not None:
            self._client.cancel(self._job_id)
        else:
            self._client.cancel(key=self._key)


def key_of(context: Context) -> str:
    """A hash, since these names together may be longer than a key can be."""
    task = context["ti"]
    names = json.dumps([task.dag_id, task.run_id, task.task_id, task.map_index])
    return "airflow-" + hashlib.sha256(names.encode()).hexdigest()
