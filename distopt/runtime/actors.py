"""A `Team` of named Ray actors, kept from one trial to the next."""

import os
import sys
import time
import uuid
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import ray
from ray.util.placement_group import get_current_placement_group
from ray.util.scheduling_strategies import PlacementGroupSchedulingStrategy

from distopt.runtime import shipping
from distopt.team import Handle, Ticket
from distopt.threads import single_threaded

T = TypeVar("T")


class Member:
    """Houses one object. Each call returns its result, and a receipt that is cheap to fetch."""

    def __init__(self, role: str, folder: Path) -> None:
        # The user's surrogate is imported from the job's folder, while a call is being unpickled.
        # This node may keep that folder elsewhere than the trial's node does.
        os.chdir(place := shipping.root() / folder)
        sys.path.append(str(place))
        self._role = role
        self._target: Any = None

    def __repr__(self) -> str:
        return self._role

    def become(self, cls: Callable[..., Any], *args: Any) -> None:
        with single_threaded():
            self._target = cls(*args)

    def call(self, method: str, *args: Any) -> tuple[Any, float]:
        start = time.process_time()
        with single_threaded():
            return getattr(self._target, method)(*args), time.process_time() - start


# A restarted actor would be silently empty, so it is the trial that is retried instead.
_RemoteMember: Any = ray.remote(num_cpus=0, max_restarts=0)(Member)


class RayTeam:
    """Members use the CPUs of the caller's placement group, and end with it or with the caller."""

    def __init__(self, rollout_workers: int, folder: Path = Path()) -> None:
        self.rollout_workers, self._folder = rollout_workers, folder
        self._name = f"team-{uuid.uuid4().hex[:6]}"
        self._members: dict[str, Any] = {}
        self.start_trial("")

    def start_trial(self, title: str) -> None:
        """Clear the accounts. `title` names the calls that follow, in Ray's dashboard."""
        self._title = title
        self._receipts: list[Any] = []
        self.loss: BaseException | None = None
        """Set if a member was lost, even where the method caught the error and went on."""
        self.roles: set[str] = set()
        self.cpu_seconds = 0.0

    def hire(self, role: str, cls: Callable[..., T], *args: Any) -> Handle[T]:
        if role not in self._members:
            self._members[role] = _RemoteMember.options(
                name=f"distopt/{self._name}/{role}", **_placed(role)
            ).remote(role, self._folder)
        member = self._members[role]
        self.roles.add(role)
        self._receipts.append(member.become.remote(cls, *args))
        call = member.call.options(name=f"{role} {self._title}", num_returns=2)
        return _RayHandle(self, call)

    def get(self, ticket: Ticket) -> Any:
        """Also waits for all earlier calls: one that failed unseen would change the designs."""
        receipts, self._receipts = self._receipts, []
        try:
            *spent, value = ray.get([*receipts, ticket])
        except ray.exceptions.RayError as error:
            if not is_loss(error):
                raise root_cause(error) from error
            self.loss = error
            raise
        self.cpu_seconds += sum(filter(None, spent))
        return value


class _RayHandle:
    def __init__(self, team: RayTeam, call: Any) -> None:
        self._team, self._call = team, call

    def call(self, method: Callable[..., Any], *args: Any) -> Ticket:
        ticket, receipt = self._call.remote(method.__name__, *args)
        self._team._receipts.append(receipt)
        return ticket


def root_cause(error: BaseException) -> BaseException:
    """Unwrap an error that Ray carried from one process to another."""
    while isinstance(error, ray.exceptions.RayTaskError):
        error = error.cause
    return error


def is_loss(error: BaseException) -> bool:
    """Tell a lost process, node or object, which a retry can mend, from a fault in the code."""
    return isinstance(root_cause(error), ray.exceptions.RayError)


def _placed(role: str) -> dict[str, Any]:
    """Give each rollout worker a bundle in turn. The others share the first with the trial."""
    if (group := get_current_placement_group()) is None:
        return {}
    number = role.removeprefix("rollout-")
    bundle = int(number) % group.bundle_count if number.isdecimal() else 0
    return {"scheduling_strategy": PlacementGroupSchedulingStrategy(group, bundle)}
