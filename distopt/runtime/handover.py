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
from functools import cache
from typing import Any

from ray._raylet import GcsClient  # type: ignore[attr-defined]

from distopt.errors import DistoptError
from distopt.store import transfer

SECRETS = "DISTOPT_SECRETS_PACKAGE"
"""The variable that names the package with a submitted job's secrets."""
_PATIENCE_SECONDS = 600.0


def new_name() -> str:
    return f"distopt-{uuid.uuid4().hex}"


def receipt(name: str, page: int) -> str:
    return f"{name}-{page}"


def footer(page: int) -> str:
    return f"end of page {page}\n"


def give(client: Any, name: str, data: bytes) -> None:
    """Upload through a `JobSubmissionClient`. Ray's own upload wants a file on disk."""
    client._package_exists(_uri(name))  # asking is what gives it a lifetime
    answer = client._do_request("PUT", f"/api/packages/gcs/{name}.zip", data=data)
    if answer.status_code != 200:
        client._raise_error(answer)


def take(name: str, seconds: float = 0.0) -> bytes | None:
    """Return and remove what was given under `name`, waiting up to `seconds` for it."""
    key, deadline = _uri(name).encode(), time.monotonic() + seconds
    while (data := _head().internal_kv_get(key, None)) is None:
        if time.monotonic() >= deadline:
            return None
        time.sleep(0.02)
    _head().internal_kv_del(key, False, None)
    return bytes(data)


def take_secrets() -> None:
    """Set the variables that `job submit` sent, in this process alone."""
    if name := os.environ.pop(SECRETS, None):
        if (data := take(name)) is None:
            sys.exit("error: the job's secrets expired before it started. Submit it again.")
        os.environ.update(json.loads(data))


def _uri(name: str) -> str:
    return f"gcs://{name}.zip"


@cache
def _head() -> Any:
    return GcsClient(address=os.environ["RAY_ADDRESS"])


def _send_results(location: str, name: str) -> None:
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    log = sys.stdout.fileno()
    try:
        for number, page in enumerate(transfer.pages(location, take(name) or b"")):
            with open(log, "w", closefd=False) as file:
                file.write(page + footer(number))
            if take(receipt(name, number), _PATIENCE_SECONDS) is None:
                raise DistoptError("the results were not collected")
            os.ftruncate(log, 0)
    finally:
        os.ftruncate(log, 0)


if __name__ == "__main__":
    _send_results(*sys.argv[1:])
