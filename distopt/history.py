"""A study's log as arrays, which is all that a method sees of it."""

import copy
from collections.abc import Collection, Hashable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from time import perf_counter
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from distopt.arrays import Bools, Floats, Ints
from distopt.goals import Goals
from distopt.space import Space

Phase = Literal["fit_s", "rollout_s", "learn_s", "search_s", "evaluate_s"]

MAX_MODELLED = 5_000
"""The most told designs that a GP sees at once: it takes n² memory and n³ time."""
_MODELLED_CELLS = 120_000
"""The most of those designs × variables: a GP keeps a table of that size for each of its knots."""
_FEWEST_MODELLED, _MODELLED_SCALE = 300, 10_000
_PENDING_MODELLED = 128
ARRAYS = ("x", "features", "levels", "y", "sd", "censored")
"""What a history holds a row of for each told design."""
_LATEST_OF_A_GOAL = 8
_GOLDEN_RATIO = (5**0.5 - 1) / 2
_JUST_OUTSIDE = 0.01
"""How far past the bounds, as a share of them, a told design may lie and answer a pending one."""


@dataclass
class Diagnostics:
    """How one round went; None where a figure does not apply to the method."""

    method: str = "initial"
    ei: float | None = None
    """Expected improvement of the round's first design, in standard deviations of the values."""
    log_ei: float | None = None
    loss: float | None = None
    """The DQN's mean training loss."""
    episode_return: float | None = None
    epsilon: float | None = None
    gp_error: float | None = None
    """Root mean square error of the GP's forecast for the designs just measured."""
    transitions: int | None = None
    replay_size: int | None = None
    fallback: str | None = None
    """What went wrong, and what was done instead."""
    fit_s: float = 0.0
    rollout_s: float = 0.0
    learn_s: float = 0.0
    search_s: float = 0.0
    evaluate_s: float = 0.0

    @contextmanager
    def timing(self, phase: Phase) -> Iterator[None]:
        """Add the wall time of a block to a phase."""
        start = perf_counter()
        yield
        setattr(self, phase, getattr(self, phase) + perf_counter() - start)


class History:
    """Told designs in order, as they were measured, and the designs still pending.

    These are the study's real results. Each source and each cheaper fidelity has its own history.
    """

    def __init__(self, space: Space, goals: Goals) -> None:
        self.space, self.goals = space, goals
        self.x: Floats = np.empty((0, len(space.names)))
        self.features: Floats = space.features(self.x)
        self.levels: Ints = np.empty(self.x.shape, np.int64)
        """The feasible design nearest to each `x`."""
        self.y: Floats = np.empty((0, len(goals)))
        """A column for each goal, NaN where it was not measured."""
        self.sd: Floats = np.empty(self.y.shape)
        """The known error of each `y`, or NaN."""
        self.censored: Ints = np.empty(self.y.shape, np.int64)
        """-1 where the true value lies below `y`, 1 where above, and otherwise 0."""
        self.sources: dict[str, History] = {}
        self.allowance = np.inf
        """The cost that the budget has left."""
        self._pending: dict[Hashable, tuple[bytes, Floats]] = {}
        """The key and the `x` of each pending experiment, by its id."""
        self._pending_ids: dict[bytes, Hashable] = {}
        self._told: set[bytes] = set()
        self._as_asked: list[Floats] = []
        """The `x` that was asked for, of each experiment that was made a little otherwise."""
        self._whole_space = space
        self._taken: set[bytes] | None = None
        """In a restricted view, whose levels may be numbered otherwise: its designs in use."""
        self._left_out = 0
        self._buffers: list[NDArray[Any]] = [getattr(self, name) for name in ARRAYS]

    def __len__(self) -> int:
        """Count the designs told and pending, those outside a `window` included."""
        return len(self.x) + len(self._pending) + self._left_out

    @property
    def pending(self) -> Floats:
        """The `x` of each design that awaits its result."""
        return np.array([x for _, x in self._pending.values()]).reshape(-1, self.x.shape[1])

    @property
    def pending_ids(self) -> list[Any]:
        return list(self._pending)

    @property
    def failed(self) -> Bools:
        return np.asarray(np.isnan(self.y).all(1))

    def part(self, name: str | None) -> "History":
        """Return the history of a source or a cheaper fidelity; for any other name, this one."""
        return self.sources.get(name or "", self)

    def is_new(self, levels: Ints) -> Bools:
        """Tell which designs are neither told nor pending."""
        told, pending = (
            (self._told, self._pending_ids) if self._taken is None else (self._taken, ())
        )
        return np.array([key not in told and key not in pending for key in keys(levels)], bool)

    def identify(self, x: Floats) -> list[bytes]:
        """Name each design by its levels or, if it is off the lattice, by its numbers."""
        return _names(x, *self._whole_space.locate(x))

    def pending_id(self, key: bytes) -> Any:
        """Return the id of the pending experiment with this design, or None."""
        return self._pending_ids.get(key)

    def answered_by(self, x: Floats) -> list[Any]:
        """Return the id of the pending experiment that each design is, or rounds to; or None.

        Its context may have turned out otherwise than was expected.
        """
        if not self._pending:
            return [None] * len(x)
        levels, exact = self.space.locate(x)
        inside = np.abs(self.space.features(x) - 0.5).max(1) < 0.5 + _JUST_OUTSIDE
        waiting = dict(self._pending_ids)
        ids = [waiting.pop(name, None) for name in _names(x, levels, exact)]
        ids = [
            waiting.pop(key, None) if id is None and near else id
            for id, key, near in zip(ids, keys(levels), inside, strict=True)
        ]
        for name, id in waiting.items() if None in ids else ():
            if not (self.space.context or name == _name_off_lattice(self._pending[id][1])):
                continue
            if not (rows := [row for row, own in enumerate(ids) if own is None]):
                break
            if (alike := self._round_to(self._pending[id][1], x[rows])).any():
                ids[rows[alike.argmax()]] = id
        return ids

    def _round_to(self, asked: Floats, x: Floats) -> Bools:
        """Tell which designs are, contexts aside, as near to `asked` as to any on the lattice."""
        space = self.space
        moved = np.where(np.isin(space.names, space.context), asked, x)
        features, wanted = space.features(moved), space.features(asked[None])
        inside = (np.abs(features - 0.5) < 0.5 + _JUST_OUTSIDE) | (features == wanted)
        nearest = space.features_at(space.nearest(moved))
        near = (np.abs(features - wanted) <= np.abs(features - nearest)) | np.isclose(
            nearest, wanted, rtol=0
        )
        return np.asarray((near & inside).all(1))

    def reserve(
        self, x: Floats, levels: Ints | None = None, ids: Iterable[Hashable] | None = None
    ) -> list[Hashable]:
        """Mark designs as pending, and return their ids, which by default are their own keys.

        `levels` are theirs, if they are known to be feasible.
        """
        if self._taken is not None:
            self._taken.update(keys(self.space.nearest(x) if levels is None else levels))
        names = self.identify(x) if levels is None or self._taken is not None else keys(levels)
        taken: list[Hashable] = list(names if ids is None else ids)
        self._pending.update(zip(taken, zip(names, x, strict=True), strict=True))
        self._pending_ids.update(zip(names, taken, strict=True))
        return taken

    def withdraw(self, ids: Iterable[Hashable]) -> list[bytes]:
        """Forget those of the experiments that are pending, and return their designs' keys."""
        ids = list(ids)
        for each in self.sources.values():
            each.withdraw(ids)
        names = [self._pending.pop(id)[0] for id in ids if id in self._pending]
        for name in names:
            self._pending_ids.pop(name, None)
        return names

    def record(
        self,
        x: Floats,
        y: Floats,
        ids: Sequence[Hashable] | None = None,
        sd: Floats | None = None,
        censored: Ints | None = None,
    ) -> None:
        """Add results, as measured. They end the pending experiments `ids`, or those answered."""
        levels, exact = self.space.locate(x)
        ids = self.answered_by(x) if ids is None else ids
        asked = (
            (self._pending[i][1], row) for i, row in zip(ids, x, strict=False) if i in self._pending
        )
        self._as_asked += [wanted for wanted, made in asked if (wanted != made).any()]
        self._told.update(self.withdraw(ids))
        sd = np.full(y.shape, np.nan) if sd is None else sd
        censored = np.zeros(y.shape, np.int64) if censored is None else censored
        self._told.update(_names(x, levels, exact))
        self._append(x, self.space.features(x), levels, y, sd, censored)

    def _append(self, *columns: NDArray[Any]) -> None:
        """The arrays are views of larger ones, so that a long run does not copy them each round."""
        start, stop = len(self.x), len(self.x) + len(columns[0])
        if stop > len(self._buffers[0]):
            self._buffers = [np.pad(each[:start], ((0, stop), (0, 0))) for each in self._buffers]
        for name, buffer, rows in zip(ARRAYS, self._buffers, columns, strict=True):
            buffer[start:stop] = rows
            setattr(self, name, buffer[:stop])

    def within(
        self,
        space: Space,
        allowance: float = np.inf,
        ignoring: Collection[str] = (),
        barred: Collection[bytes] = (),
    ) -> "History":
        """Return a view for one ask, whose `levels` are the nearest in a restricted `space`.

        It shares the pending designs with this history.

        Args:
            space: The designs that may be proposed.
            allowance: The most that they may cost.
            ignoring: Fixed variables in which a design may differ from a known one, and not be new.
            barred: The keys of further designs in `space` that are not to count as new.
        """
        if space is self.space and allowance == self.allowance and not barred:
            return self
        view = copy.copy(self)
        view.space, view.allowance = space, allowance
        view.sources = {
            name: each.within(space, allowance, ignoring, barred)
            for name, each in self.sources.items()
        }
        if space is not self.space or barred:
            x = np.vstack([self.x, self.pending, *self._as_asked])
            for name in ignoring:
                x[:, space.coding.index[name]] = space.fixed[name]
            levels, exact = space.locate(x)
            view.levels, view._taken = levels[: len(self.x)], {*keys(levels[exact]), *barred}
        return view

    def proposing_for(self, other: "History") -> "History":
        """Return a view of these results, in which what is new or pending is so in `other`."""
        view = copy.copy(other)
        for name in ARRAYS:
            setattr(view, name, getattr(self, name))
        return view

    def window(self) -> "History":
        """Return what a GP should see: everything, or else a view of some of the rows.

        A design costs the square of the rows modelled, and designs are wanted at a rate that grows
        with how many are being evaluated. So the rows fall with the root of those pending. The
        view still knows every design when asked what is new.
        """
        size = int(_MODELLED_SCALE / max(len(self._pending), 1) ** 0.5)
        size = min(max(size, _FEWEST_MODELLED), most_modelled(len(self.space.names)))
        if len(self.x) <= size and len(self._pending) <= _PENDING_MODELLED:
            return self
        view, rows = copy.copy(self), self._representatives(size)
        for name in ARRAYS:
            setattr(view, name, getattr(self, name)[rows])
        view._pending = dict(list(self._pending.items())[-_PENDING_MODELLED:])
        view._left_out = len(self) - len(rows) - len(view._pending)
        return view

    def _representatives(self, size: int) -> Ints:
        """Pick about `size` rows: a third the best, a sixth the latest, and the rest evenly."""
        n = len(self.x)
        if n <= size:
            return np.arange(n)
        chosen = np.zeros(n, bool)
        chosen[self.goals.leaders(self.y, size // 3)] = True
        chosen[-(size // 6) :] = True
        for measured in ~np.isnan(self.y.T):  # A goal may be measured only now and then.
            chosen[np.flatnonzero(measured)[-_LATEST_OF_A_GOAL:]] = True
        # Multiples of the golden ratio spread the rest evenly, and few change as the study grows.
        priority = np.where(chosen, -1.0, np.arange(n) * _GOLDEN_RATIO % 1)
        return np.sort(np.argpartition(priority, size)[:size])


def has_results(y: Floats, least: int = 2) -> bool:
    """Say whether every goal has so many measurements; by default, enough to fit a model to."""
    return bool((np.isfinite(y).sum(0) >= least).all())


def most_modelled(variables: int) -> int:
    """Return how many told designs a GP sees at once."""
    return min(MAX_MODELLED, max(_MODELLED_CELLS // variables, _FEWEST_MODELLED))


def _names(x: Floats, levels: Ints, exact: Bools) -> list[bytes]:
    rows = zip(x, keys(levels), exact, strict=True)
    return [key if on_lattice else _name_off_lattice(row) for row, key, on_lattice in rows]


def _name_off_lattice(x: Floats) -> bytes:
    return b"x" + x.tobytes()


def keys(levels: Ints) -> list[bytes]:
    """Return a hashable name for each row of levels."""
    rows = np.ascontiguousarray(levels, np.int64)
    names: list[bytes] = rows.view(f"V{8 * rows.shape[1]}").ravel().tolist()
    return names


def distinct(levels: Ints) -> Ints:
    """Drop repeated rows, keeping the order."""
    first = {key: row for row, key in reversed(list(enumerate(keys(levels))))}
    return levels[sorted(first.values())]
