"""How a job tells the check what it has done."""

import json
import os
import sys
import time


def say(what: str, **facts: object) -> None:
    who = {"attempt": int(os.environ["GODWIT_ATTEMPT"]), "pid": os.getpid()}
    # One write, so that two processes' lines do not mix.
    sys.stdout.write(json.dumps({"said": what, "at": time.time(), **who, **facts}) + "\n")
