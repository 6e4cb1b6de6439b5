"""Chooses a study's next designs: the initial ones, then the method's, under the batch's rules."""

import math
import sys
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from distopt.experiments import Event
from distopt.fidelities import KEY, Fidelities
from distopt.history import Diagnostics, History
from distopt.methods import Context, Method, MethodSettings, Proposal, build
from distopt.methods.base import WarmStarting
from distopt.methods.initial import SpaceFilling, default_size
from distopt.methods.random import RandomSearch
from distopt.randomness import Role
from distopt.space import Design, Space
from distopt.spec import InitialDesign
from distopt.threads import single_threaded

if TYPE_CHECKING:
    from distopt.methods.fidelity import MultiFidelity


@dataclass
class Chosen:
    """The designs of one ask so far, which are pending in the history under `ids`."""

    ids: list[int]
    allowance: float
    designs: list[Design] = field(default_factory=list)
    forecast: list[float] = field(default_factory=list)
    """What the model expects of the first goal at each design, or NaN."""
    diagnostics: Diagnostics = field(default_factory=Diagnostics)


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

    def choose(self, history: History, ids: list[int], request: Event) -> Chosen:
        """Choose up to a design for each id, under the `fixed` values and `allowance` asked for.

        The first design to have a shared variable settles its value for the others.
        """
        chosen = Chosen(ids, math.inf if request.allowance is None else request.allowance)
        fixed = dict(request.fixed)
        only = (
            self._fidelities.check(fixed.pop(KEY)) if self._context.costs and KEY in fixed else None
        )
        try:
            while (count := len(chosen.designs)) < len(ids):
                unsettled = [name for name in self._space.shared if name not in fixed]
                view = history.within(self._restrict(fixed), chosen.allowance)
                self._extend(chosen, view, 1 if unsettled else len(ids) - count, only)
                if not unsettled or len(chosen.designs) == count:
                    break
                last = chosen.designs[-1]
                fixed |= {name: last[name] for name in unsettled if last[name] is not None}
        except BaseException:
            history.withdraw(ids)
            raise
        return chosen

    def _restrict(self, fixed: Design) -> Space:
        if not fixed:
            return self._space
        if fixed != self._restricted.fixed:
            self._restricted = self._space.restrict(fixed)
        return self._restricted

    def _extend(self, chosen: Chosen, history: History, n: int, only: str | None) -> None:
        """Add up to `n` designs from `history.space`."""
        if self._fidelities.cheap and self._settings.uses_surrogate:
            multi_fidelity = self._multi_fidelity
            with single_threaded():
                proposal = multi_fidelity.propose(history, n, only)
            chosen.diagnostics = proposal.diagnostics
            self._take(chosen, history, proposal, only)
            return
        if chosen.allowance < math.inf:
            n = min(n, self._fidelities.affordable(chosen.allowance, only or self._fidelities.real))
        own, stop = history.part(only), len(chosen.designs) + n

        def take_from(method: Method, count: int) -> int:
            return self._take(chosen, history, method.propose(own, count), only) if count > 0 else 0

        first = min(n, self._initial_left(history)) if own is history else n
        if take_from(self._initial, first) == max(first, 0) < n:
            method = self._method  # Building it may load the libraries to be held to one thread.
            with single_threaded():
                proposal = method.propose(own, stop - len(chosen.designs))
            chosen.diagnostics = proposal.diagnostics
            self._take(chosen, history, proposal, only)
            if extra := take_from(self._random, stop - len(chosen.designs)):
                chosen.diagnostics.fallback = f"{extra} random in place of repeated designs"

    def _initial_left(self, history: History) -> int:
        """Count the initial designs still due. They go on until each goal has two results."""
        informed = (np.isfinite(history.y).sum(0) >= 2).all()
        left = self._initial_size - len(history) if informed else sys.maxsize
        if left > 0 and history.sources and self._settings.uses_surrogate:
            method = self._method
            with single_threaded():
                if isinstance(method, WarmStarting) and method.can_start(history):
                    return self._least_initial - len(history)
        return left

    def _take(self, chosen: Chosen, history: History, proposal: Proposal, only: str | None) -> int:
        """Make the proposed designs pending, as far as the allowance goes, and count them."""
        levels, fidelities, start = proposal.levels, self._fidelities, len(chosen.designs)
        x = history.space.values(levels)
        names = proposal.fidelities or [only or fidelities.real] * len(x)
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
