"""Save, stop and resume a training job under the Godwit GPU scheduler.

Start with `Attempt`. The callbacks are in `godwit.huggingface` and `godwit.lightning`.
"""

from ._attempt import Attempt, Request

__all__ = ["Attempt", "Request"]
