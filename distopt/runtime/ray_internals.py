"""All that distopt needs of Ray and that has no public name. Check these when Ray's pin moves."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

from ray._private import ray_constants
from ray._raylet import GcsClient  # type: ignore[attr-defined]


@contextmanager
def on_loopback() -> Iterator[None]:
    """Make 127.0.0.1 this node's address. Ray reads its variable only as it is imported."""
    before, ray_constants.ENABLE_RAY_CLUSTER = ray_constants.ENABLE_RAY_CLUSTER, False
    try:
        yield
    finally:
        ray_constants.ENABLE_RAY_CLUSTER = before


def node_addresses(head: str) -> set[str]:
    """List a cluster's nodes without joining it."""
    nodes = GcsClient(address=head).get_all_node_info(timeout=30).values()
    return {node.node_manager_address for node in nodes}


def put_package(client: Any, name: str, data: bytes) -> None:
    """Upload through a `JobSubmissionClient`. Ray's own upload wants a file on disk."""
    endpoint = f"/api/packages/gcs/{name}.zip"
    client._do_request("GET", endpoint)  # Asking for it is what gives it a lifetime.
    client._do_request("PUT", endpoint, data=data).raise_for_status()


def pop_package(name: str) -> bytes | None:
    """Within a submitted job, take an uploaded package out of the head's memory."""
    key = f"gcs://{name}.zip".encode()
    if (data := _head().internal_kv_get(key, None)) is None:
        return None
    _head().internal_kv_del(key, False, None)
    return bytes(data)


@cache
def _head() -> Any:
    return GcsClient(address=os.environ["RAY_ADDRESS"])
