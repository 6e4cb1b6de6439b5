"""Drive a cluster from outside, through the Ray Jobs API on its dashboard's port."""

import asyncio
import json
import logging
import os
import re
import shlex
import time
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import aiohttp
from ray.exceptions import AuthenticationError
from ray.job_submission import JobSubmissionClient

from distopt.errors import DistoptError, InputError, unknown
from distopt.job import Job, Plan
from distopt.runtime import handover, ray_internals, shipping
from distopt.runtime.machine import check_lasting
from distopt.runtime.session import environment
from distopt.store import Folder, transfer

DEFAULT_ADDRESS = "http://127.0.0.1:8265"
_OUT = "distopt_out"
_POLL_SECONDS = 0.2


@dataclass(frozen=True)
class Submission:
    id: str
    state: str
    """Ray's word: PENDING, RUNNING, SUCCEEDED, FAILED or STOPPED."""
    out: str
    message: str

    @property
    def ended(self) -> bool:
        return self.state not in ("PENDING", "RUNNING")


class JobClient:
    """The token is read from `~/.ray/auth_token`, `RAY_AUTH_TOKEN` or `RAY_AUTH_TOKEN_PATH`."""

    def __init__(self, address: str | None = None) -> None:
        exported = (os.environ.get(name, "") for name in ("RAY_API_SERVER_ADDRESS", "RAY_ADDRESS"))
        address = address or next((a for a in exported if a.startswith("http")), DEFAULT_ADDRESS)
        self.address = (address if "://" in address else f"http://{address}").rstrip("/")
        if not self.address.startswith(("http://", "https://")):
            raise InputError(f"--address is the dashboard's, such as {DEFAULT_ADDRESS}")
        logging.getLogger("ray").setLevel(logging.ERROR)
        for name in ("dashboard_sdk", "job.sdk"):
            logging.getLogger(f"ray.dashboard.modules.{name}").setLevel(logging.ERROR)
        # Ray lets its variables override the address that it is given.
        with self._talking(), environment({"RAY_API_SERVER_ADDRESS": self.address}):
            self._client = JobSubmissionClient(self.address)

    def submit(self, plan: Plan, out: str, options: Sequence[str] = ()) -> Submission:
        """Ship this package and a job read from a file, and start `distopt run` on the head."""
        file = Path(plan.job.where)
        with TemporaryDirectory() as scratch:
            names = [file.name, *plan.files]
            folder, runtime_env = shipping.stage(plan.job.folder, names, Path(scratch))
            if secrets := {name: os.environ[name] for name in plan.secrets}:
                self._hand_over(name := handover.new_name(), json.dumps(secrets).encode())
                runtime_env["env_vars"] = {handover.SECRETS: name}
            there = f"./{(folder / file.name).as_posix()}"
            words = [shipping.PACKAGE, "run", there, "--out", out, *options]
            return self.status(self._start(file.stem, words, runtime_env, {_OUT: out}))

    def submissions(self) -> list[Submission]:
        """List the jobs that `submit` started, oldest first."""
        with self._talking():
            jobs = sorted(self._client.list_jobs(), key=lambda job: job.start_time or 0)
        return [_submission(job) for job in jobs if _OUT in (job.metadata or {})]

    def status(self, id: str | None) -> Submission:
        """Find a job by its id; with None, the latest."""
        known = {each.id: each for each in self.submissions()}
        if not known:
            raise InputError(f"{self.address} has no distopt job. Run `distopt job submit` first.")
        if id is not None and id not in known:
            raise unknown("job", id, known)
        return known[id or list(known)[-1]]

    def logs(self, id: str) -> str:
        with self._talking():
            return self._client.get_job_logs(id)

    def follow(self, id: str, show: Callable[[str], None]) -> Submission:
        """Show the log as it grows, until the job has ended."""

        async def tail() -> None:
            chunks: Any = self._client.tail_job_logs(id)
            async for text in chunks:
                show(text)

        with self._talking():
            asyncio.run(tail())
        return self._await_end(id)

    def stop(self, id: str) -> Submission:
        with self._talking():
            self._client.stop_job(id)
        return self._await_end(id)

    def fetch(self, location: str, destination: Folder) -> int:
        """Copy results as the head sees them, through a job that prints them. Returns the bytes."""
        with ExitStack() as stack:

            def pages(held: bytes) -> Iterator[str]:
                scratch = Path(stack.enter_context(TemporaryDirectory()))
                _, runtime_env = shipping.stage(scratch, [], scratch)
                self._hand_over(name := handover.new_name(), held)
                id = self._start("fetch", [handover.__name__, location, name], runtime_env, {})
                stack.push(partial(self._end, id))
                for number in count():
                    page = self._await_page(id, number)
                    self._hand_over(handover.receipt(name, number), b"received")
                    yield page

            return transfer.receive(pages, destination)

    def _await_page(self, id: str, number: int) -> str:
        while True:
            time.sleep(_POLL_SECONDS)
            job = self._find(id)
            log = self.logs(id)
            if job.ended or handover.footer(number) in log:
                return log or job.message

    def _end(self, id: str, failure: object, *_: object) -> None:
        """Wait until a fetch has emptied its log. It is not deleted, as Ray would list it again."""
        with suppress(DistoptError):
            if failure:
                self.stop(id)
            self._await_end(id)

    def _hand_over(self, name: str, data: bytes) -> None:
        with self._talking():
            ray_internals.put_package(self._client, name, data)

    def _start(
        self, title: str, words: list[str], runtime_env: dict[str, Any], metadata: dict[str, str]
    ) -> str:
        id = f"distopt-{re.sub(r'[^A-Za-z0-9]+', '-', title)[:40]}-{uuid.uuid4().hex[:6]}"
        # Time for a stopped run to write what it holds.
        runtime_env.setdefault("env_vars", {})["RAY_JOB_STOP_WAIT_TIME_S"] = "30"
        with self._talking():
            return self._client.submit_job(
                entrypoint=shlex.join(["python", "-m", *words]),
                submission_id=id,
                runtime_env=runtime_env,
                metadata=metadata,
            )

    def _await_end(self, id: str) -> Submission:
        while not (found := self._find(id)).ended:
            time.sleep(_POLL_SECONDS)
        return found

    def _find(self, id: str) -> Submission:
        with self._talking():
            return _submission(self._client.get_job_info(id))

    @contextmanager
    def _talking(self) -> Iterator[None]:
        try:
            yield
        except AuthenticationError:
            raise DistoptError(
                f"{self.address} refused our token, or we have none. Run `ray get-auth-token` on "
                "the head, and put what it prints in ~/.ray/auth_token or in RAY_AUTH_TOKEN."
            ) from None
        except (OSError, aiohttp.ClientError) as error:
            raise DistoptError(
                f"cannot reach Ray's dashboard at {self.address}: {error} "
                "Check that the cluster is up and its port is forwarded, or give --address."
            ) from None
        except RuntimeError as error:
            raise DistoptError(f"{self.address}: {error}") from None


def prepare(job: Path, out: str) -> Plan:
    """Check a job, and where its results are to go, before any cluster is contacted."""
    check_lasting(out)
    plan = Plan(Job.read(job), elsewhere=True)
    shipping.check_size(plan.job.folder, plan.files, shipping.MAX_SUBMITTED_BYTES)
    return plan


def _submission(job: Any) -> Submission:
    out = (job.metadata or {}).get(_OUT, "")
    return Submission(job.submission_id, job.status.value, out, job.message or "")
