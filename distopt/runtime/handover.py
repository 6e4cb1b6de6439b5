"""Pass data between a laptop and its job on the head, and leave no copy on the cluster.

Ray shows and logs a job's command line, metadata and environment. So data goes to the job as an
uploaded package, which stays in the head's memory until the job takes it, or for ten minutes.
Results come back through the job's log, which the job empties as each page is acknowledged:
`python -m distopt.runtime.handover LOCATION NAME` is that job.
"""

import json
import os
import signal
import sys
import time
import uuid

from distopt.errors import DistoptError
from distopt.files import restore_home
from distopt.runtime.ray_internals import pop_package
from distopt.store import transfer

SECRETS = "DISTOPT_SECRETS_PACKAGE"
"""The variable that names the package with a submitted job's secrets."""
_RECEIPT_SECONDS = 600.0
_POLL_SECONDS = 0.02


def new_name() -> str:
    return f"distopt-{uuid.uuid4().hex}"


def receipt(name: str, page: int) -> str:
    return f"{name}-{page}"


def footer(page: int) -> str:
    return f"end of page {page}\n"


def take(name: str, seconds: float = 0.0) -> bytes | None:
    """Return and remove what was uploaded under `name`, waiting up to `seconds` for it."""
    deadline = time.monotonic() + seconds
    while (data := pop_package(name)) is None and time.monotonic() < deadline:
        time.sleep(_POLL_SECONDS)
    return data


def take_secrets() -> None:
    """Set the variables that `job submit` sent, in this process alone."""
    if name := os.environ.pop(SECRETS, None):
        if (data := take(name)) is None:
            sys.exit("error: the job's secrets expired before it started. Submit it again.")
        os.environ.update(json.loads(data))


def _send_results(location: str, name: str) -> None:
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    log = sys.stdout.fileno()
    try:
        for number, page in enumerate(transfer.pages(location, take(name) or b"")):
            with open(log, "w", encoding="utf-8", closefd=False) as file:
                file.write(page + footer(number))
            if take(receipt(name, number), _RECEIPT_SECONDS) is None:
                raise DistoptError("the results were not collected")
            os.ftruncate(log, 0)
    finally:
        os.ftruncate(log, 0)


if __name__ == "__main__":
    restore_home()
    _send_results(*sys.argv[1:])
