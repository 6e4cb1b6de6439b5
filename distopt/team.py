"""Where a method's parts run: in this process, or on whatever a `Team` stands for."""

from collections.abc import Callable
from typing import Any, Generic, Protocol, TypeVar

T = TypeVar("T")
T_co = TypeVar("T_co", covariant=True)

Ticket = Any
"""Stands for the result of a call. It may be passed as a top-level argument of a later call."""


class Handle(Protocol[T_co]):
    """An object that lives somewhere. Calls on one handle run in order."""

    def call(self, method: Callable[..., Any], *args: Any) -> Ticket:
        """Start the object's method of that name, which a subclass may have overridden."""


class Team(Protocol):
    """Houses the objects of one study."""

    rollout_workers: int

    def hire(self, role: str, cls: Callable[..., T], *args: Any) -> Handle[T]:
        """Build `cls(*args)` in the place kept for `role`, replacing what was there."""

    def get(self, ticket: Ticket) -> Any:
        """Wait for a call and return its result, or raise what it raised."""


class InlineTeam:
    """Runs every call at once in this process; a ticket is the result itself."""

    def __init__(self, rollout_workers: int = 1) -> None:
        self.rollout_workers = rollout_workers

    def hire(self, role: str, cls: Callable[..., T], *args: Any) -> Handle[T]:
        return _InlineHandle(cls(*args))

    def get(self, ticket: Ticket) -> Any:
        return ticket


class _InlineHandle(Generic[T]):
    def __init__(self, target: T) -> None:
        self._target = target

    def call(self, method: Callable[..., Any], *args: Any) -> Ticket:
        return getattr(self._target, method.__name__)(*args)
