"""Chooses a study's next designs: the initial ones, then the method's, under the batch's rules."""

import math
import sys
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from distopt.arrays import Floats, Ints
from distopt.experiments import Event
from distopt.fidelities import KEY, Fidelities
from distopt.history import Diagnostics, History, has_results, keys
from distopt.methods import Context, Method, MethodSettings, Proposal, build
from distopt.methods.base import WarmStarting
from distopt.methods.initial import SpaceFilling, default_size
from distopt.methods.random import RandomSearch
from distopt.randomness import Role
from distopt.space import Design, Range, Space
from distopt.spec import InitialDesign
from distopt.threads import single_threaded

if TYPE_CHECKING:
    from distopt.methods.fidelity import MultiFidelity

_MOST_LISTED = 200_000
"""Up to so many designs are listed, to see which shared values leave room for a whole batch."""
_SHARED_RETRIES = 3
"""In a larger space, so many values that leave too little are passed over one by one."""
_LISTED_TO_COUNT = 2_000
"""Designs beyond those in use that are looked at, of which constraints may leave only a few."""


@dataclass
class Chosen:
    """The designs of one ask so far, which are pending in the history under `ids`."""

    ids: list[int]
    allowance: float
    fixed: Design
    """The values that the others must have."""
    fidelity: str | None
    """The only one that may be used, if any."""
    designs: list[Design] = field(default_factory=list)
    forecast: list[float] = field(default_factory=list)
    """What the model expects of the first goal at each design, or NaN."""
    diagnostics: Diagnostics = field(default_factory=Diagnostics)

    @property
    def lacking(self) -> int:
        return len(self.ids) - len(self.designs)


class Planner:
    def __init__(
        self,
        method: MethodSettings,
        context: Context,
        initial: int | None,
        initial_design: InitialDesign,
    ) -> None:
        self._settings, self._context, self._space = method, context, context.space
        self._initial_size = default_size(context.space) if initial is None else initial
        self._least_initial, self._initial_design = initial or 0, initial_design
        self._fidelities = Fidelities(context.costs)
        self._random = RandomSearch(context.space, context.seed, Role.INITIAL)
        self._restricted = context.space

    def choose(self, history: History, ids: list[int], request: Event, assumed: Design) -> Chosen:
        """Choose up to a design for each id, under the `fixed` values and `allowance` asked for.

        `assumed` are the contexts that the request does not fix. A range among them will turn out
        a little otherwise, so a design that is known under another value of it comes last.
        """
        fixed, only = assumed | request.fixed, None
        if self._context.costs and KEY in fixed:
            only = self._fidelities.check(fixed.pop(KEY))
        allowance = math.inf if request.allowance is None else request.allowance
        chosen = Chosen(ids, allowance, fixed, only)
        ranges = [v.name for v in self._space.variables if isinstance(v, Range)]
        drifting = [name for name in ranges if name in assumed]
        try:
            self._fill(chosen, history, drifting)
            if drifting:
                self._fill(chosen, history, [])
        except BaseException:
            history.withdraw(ids)
            raise
        return chosen

    def _fill(self, chosen: Chosen, history: History, ignoring: list[str]) -> None:
        """Complete the batch. The first design to have a shared variable settles its value.

        Where too few designs are left at that value, the method chooses again among the others.
        """

        def view(fixed: Design, barred: Collection[bytes] = ()) -> History:
            return history.within(self._restrict(fixed), chosen.allowance, ignoring, barred)

        barred, retries = set[bytes](), _SHARED_RETRIES
        while wanted := chosen.lacking:
            if not (unsettled := [name for name in self._space.shared if name not in chosen.fixed]):
                self._extend(chosen, view(chosen.fixed), wanted)
                return
            allowance = chosen.allowance
            self._extend(chosen, view(chosen.fixed, barred), 1)
            if chosen.lacking == wanted:
                if not barred:
                    return
                barred, retries = set(), 0
                continue
            last = chosen.designs[-1]
            settled = chosen.fixed | {n: last[n] for n in unsettled if last[n] is not None}
            rest = view(settled).part(chosen.fidelity) if retries and chosen.lacking else None
            if rest is None or (few := _too_few(rest, chosen.lacking)) is None:
                chosen.fixed, barred = settled, set()
                continue
            history.withdraw([chosen.ids[-wanted]])
            del chosen.designs[-1], chosen.forecast[-1]
            whole, chosen.allowance = view(chosen.fixed).part(chosen.fidelity), allowance
            if (every := whole.space.lattice.listing(_MOST_LISTED)) is None:
                barred, retries = barred | {*keys(whole.space.nearest(few))}, retries - 1
            else:
                barred, retries = {*keys(_cramped(whole, every, unsettled, wanted))}, 0

    def _restrict(self, fixed: Design) -> Space:
        if not fixed:
            return self._space
        if {**self._space.fixed, **fixed} != self._restricted.fixed:
            self._restricted = self._space.restrict(fixed)
        return self._restricted

    def _extend(self, chosen: Chosen, history: History, n: int) -> None:
        """Add up to `n` designs from `history.space`."""
        only = chosen.fidelity
        if self._fidelities.cheap and self._settings.uses_surrogate:
            multi_fidelity = self._multi_fidelity
            with single_threaded():
                proposal = multi_fidelity.propose(history, n, only)
            chosen.diagnostics = proposal.diagnostics
            self._take(chosen, history, proposal)
            return
        if chosen.allowance < math.inf:
            n = min(n, self._fidelities.affordable(chosen.allowance, only or self._fidelities.real))
        own, stop = history.part(only), len(chosen.designs) + n

        def take_from(method: Method, count: int) -> int:
            return self._take(chosen, history, method.propose(own, count)) if count > 0 else 0

        first = min(n, self._initial_left(history)) if own is history else n
        if take_from(self._initial, first) == max(first, 0) < n:
            method = self._method  # Building it may load the libraries to be held to one thread.
            with single_threaded():
                proposal = method.propose(own, stop - len(chosen.designs))
            chosen.diagnostics = proposal.diagnostics
            self._take(chosen, history, proposal)
            if extra := take_from(self._random, stop - len(chosen.designs)):
                chosen.diagnostics.fallback = f"{extra} random in place of repeated designs"

    def _initial_left(self, history: History) -> int:
        """Count the initial designs still due. They go on until each goal has two results."""
        left = self._initial_size - len(history) if has_results(history.y) else sys.maxsize
        if left > 0 and history.sources and self._settings.uses_surrogate:
            method = self._method
            with single_threaded():
                if isinstance(method, WarmStarting) and method.can_start(history):
                    return self._least_initial - len(history)
        return left

    def _take(self, chosen: Chosen, history: History, proposal: Proposal) -> int:
        """Make the proposed designs pending, as far as the allowance goes, and count them."""
        levels, fidelities, start = proposal.levels, self._fidelities, len(chosen.designs)
        x = history.space.values(levels)
        usual = chosen.fidelity or fidelities.real
        names: Sequence[str | None] = proposal.fidelities or [usual for _ in x]
        forecast = np.full(len(x), np.nan) if proposal.forecast is None else proposal.forecast
        for row, (design, name) in enumerate(zip(self._space.decode(x), names, strict=True)):
            if chosen.allowance < math.inf and not fidelities.affordable(chosen.allowance, name):
                continue
            history.part(name).reserve(x[[row]], levels[[row]], [chosen.ids[len(chosen.designs)]])
            chosen.designs.append(design | {KEY: name} if name else design)
            chosen.forecast.append(float(forecast[row]))
            chosen.allowance = max(chosen.allowance - fidelities.cost(name), 0)
        return len(chosen.designs) - start

    @cached_property
    def _method(self) -> Method:
        return build(self._settings, self._context)

    @cached_property
    def _initial(self) -> Method:
        spread = self._initial_design == "space-filling"
        return SpaceFilling(self._space, self._context.seed) if spread else self._random

    @cached_property
    def _multi_fidelity(self) -> "MultiFidelity":
        from distopt.methods.fidelity import MultiFidelity

        return MultiFidelity(self._method, self._initial, self._initial_size, self._context)


def _too_few(history: History, n: int) -> Floats | None:
    """Return the `x` of every design in the history's space, if fewer than `n` of them are new."""
    every = history.space.lattice.listing(len(history) + n + _LISTED_TO_COUNT)
    if every is None or history.is_new(every).sum() >= n:
        return None
    return history.space.values(every)


def _cramped(history: History, every: Ints, shared: list[str], n: int) -> Ints:
    """Return the new designs whose `shared` values leave room for fewer of `n` than others do."""
    space, new = history.space, every[history.is_new(every)]
    columns = [space.coding.index[name] for name in shared]
    x = space.values(new)
    bound = space.coding.active(x)[:, columns].any(1)  # The others can join any batch.
    _, group, sizes = np.unique(
        x[bound][:, columns], return_inverse=True, return_counts=True, axis=0
    )
    enough = min(n - np.count_nonzero(~bound), sizes.max(initial=0))
    return np.asarray(new[bound][sizes[group] < enough])
