"""Submitting and following jobs over the HTTP API."""

from __future__ import annotations

import json
import math
import os
import tempfile
import time
import uuid
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, Union
from urllib.parse import quote

from . import _settings, _views, _workdir
from ._transport import Transport
from ._views import Job, Output, Submitted

# The longest that a coordinator holds a request that waits for news.
_POLL_SECONDS = 2.0

JobRef = Union[int, str, Submitted, Job]


class Client:
    """A way to a cluster. Every call carries on through the loss of a coordinator.

    A `job` is an id, a task such as `"12_3"`, a name, or what `submit` or `status` returned. With
    no arguments and no variables, the client finds the cluster of `godwit dev`.

    Args:
        urls: The coordinators, as a list or with commas between. By default `GODWIT_URL`.
        token: From `godwit token add`. By default `GODWIT_TOKEN`.
        ca: The authority that signed their certificate, as PEM or a path. By default `GODWIT_CA`,
            or else the system's authorities.
        tenant: The tenant that an admin's token acts as. By default `GODWIT_TENANT`.
        patience: Seconds for which a request is repeated before `Unreachable` is raised.
    """

    def __init__(
        self,
        urls: str | Sequence[str] | None = None,
        token: str | None = None,
        *,
        ca: str | os.PathLike[str] | None = None,
        tenant: str | None = None,
        patience: float = 60.0,
    ) -> None:
        urls, token = _settings.entrance(urls, token)
        self._transport = Transport(urls, token, _settings.trust(ca), patience)
        self._tenant = {"tenant": tenant or os.environ.get("GODWIT_TENANT") or None}

    def submit(
        self,
        spec: Mapping[str, Any] | str | bytes,
        *,
        key: str | None = None,
        rerun_failed: bool = False,
        workdir: str | os.PathLike[str] | None = None,
        regions: str | list[str] | None = None,
        resume_from: int | str | None = None,
        traceparent: str | None = None,
    ) -> Submitted:
        """Submits one job, however often the request has to be repeated.

        Args:
            spec: A job file's keys and values, or its text as YAML or JSON.
            key: A later submission with this key gives the same job.
            rerun_failed: If the key's job failed or was cancelled, starts another in its place.
            workdir: The folder to ship. By default the `workdir` of a spec that is a mapping.
            regions: Where the workdir may be stored. By default a mapping's `placement.regions`.
            resume_from: `JOB` or `JOB@CHECKPOINT`, to start from another job's checkpoint.
            traceparent: The W3C trace context under which the job is traced.
        """
        if isinstance(spec, Mapping):
            regions = regions or (spec.get("placement") or {}).get("regions")
            workdir = workdir or spec.get("workdir")
            spec = json.dumps(dict(spec), default=os.fspath, ensure_ascii=False)
        query = {
            "request": uuid.uuid4(),
            "rerun_failed": rerun_failed,
            "workdir": self._upload(Path(workdir), regions) if workdir else None,
            "resume_from": resume_from,
            **self._tenant,
        }
        headers = {"Content-Type": "application/yaml"}
        if key is not None:
            # In quotes, any text fits in a header.
            headers["Idempotency-Key"] = json.dumps(key)
        if traceparent:
            headers["traceparent"] = traceparent
        file = spec.encode() if isinstance(spec, str) else spec
        return _views.read(
            Submitted, self._transport.call("POST", "/v1/jobs", query, file, headers)
        )

    def status(self, job: JobRef) -> Job:
        return _views.read(Job, self._get(_path(job)))

    def wait(self, job: JobRef, timeout: float | None = None) -> Job:
        """Returns the job once it has finished, in whatever way.

        Raises:
            TimeoutError: It had not after `timeout` seconds. It runs on.
        """
        deadline = time.monotonic() + (math.inf if timeout is None else timeout)
        seen = self.status(job)
        while not seen.finished:
            left = deadline - time.monotonic()
            if left <= 0:
                raise TimeoutError(f"job {seen.id} is still {seen.state} after {timeout} seconds")
            wait = f"{math.ceil(1000 * min(left, _POLL_SECONDS))}ms"
            answer = self._get(_path(seen.id), newer_than=seen.details["version"], wait=wait)
            seen = _views.read(Job, answer)
        return seen

    def logs(
        self,
        job: JobRef,
        *,
        follow: bool = False,
        attempt: int | None = None,
        rank: int | None = None,
    ) -> Iterator[Output]:
        """Yields the output so far or, with `follow`, until the job has finished."""
        # A name may pass to a newer job meanwhile.
        path, after = _path(self.status(job).id) + "/logs", None
        while True:
            page = self._get(path, after=after, wait=_wait(follow), attempt=attempt, rank=rank)
            yield from (_views.read(Output, piece) for piece in page["output"])
            if page["ended"] or (page["caught_up"] and not follow):
                return
            after = page["next"]

    def events(
        self, job: JobRef | None = None, *, after: str | None = None, follow: bool = False
    ) -> Iterator[dict[str, Any]]:
        """Yields CloudEvents: those so far or, with `follow`, until the job has finished.

        With `follow` and no job it never ends. `after` is an event's id, or `"now"`.
        """
        job = None if job is None else self.status(job).id
        is_last_round = not follow
        while True:
            page = self._get("/v1/events", job=job, after=after, wait=_wait(not is_last_round))
            yield from page["events"]
            after = page["next"]
            if page["caught_up"]:
                if is_last_round:
                    return
                is_last_round = job is not None and self.status(job).finished

    def cancel(self, job: JobRef | None = None, *, key: str | None = None) -> None:
        """Cancels a job, or the job of a key. One that has finished stays as it is.

        If the key has no job, or one that has failed or was cancelled, a cancel by key holds for
        the next job that takes the key.
        """
        if (job is None) == (key is None):
            raise ValueError("give either a job or a key")
        selection = json.dumps({"jobs": [] if job is None else [_ref(job)], "key": key}).encode()
        headers = {"Content-Type": "application/json"}
        self._transport.call("POST", "/v1/cancel", self._tenant, selection, headers)

    def _get(self, path: str, **query: object) -> Any:
        return self._transport.call("GET", path, {**query, **self._tenant})

    def _upload(self, folder: Path, regions: str | Sequence[str] | None) -> str:
        listed = regions if regions is None or isinstance(regions, str) else ",".join(regions)
        query = {"regions": listed, **self._tenant}
        with tempfile.TemporaryFile() as tar:
            _workdir.pack(folder, tar)
            headers = {"Content-Type": "application/x-tar"}
            answer = self._transport.call("POST", "/v1/workdirs", query, tar, headers)
        return str(answer["workdir"])


def _ref(job: JobRef) -> int | str:
    return job.id if isinstance(job, (Submitted, Job)) else job


def _path(job: JobRef) -> str:
    return "/v1/jobs/" + quote(str(_ref(job)), safe="")


def _wait(for_news: bool) -> str | None:
    return f"{_POLL_SECONDS:g}s" if for_news else None
