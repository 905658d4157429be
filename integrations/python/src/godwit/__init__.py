"""Submit jobs to the Godwit GPU scheduler, and save, stop and resume under it.

Outside a job, start with `Client`. Inside one, start with `Attempt`; the callbacks are in
`godwit.huggingface` and `godwit.lightning`.
"""

from ._attempt import Attempt, Request
from ._client import Client
from ._errors import Error, Refused, Unreachable
from ._views import Job, Output, Submitted

__all__ = [
    "Attempt",
    "Client",
    "Error",
    "Job",
    "Output",
    "Refused",
    "Request",
    "Submitted",
    "Unreachable",
]
