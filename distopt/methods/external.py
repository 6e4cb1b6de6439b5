"""The user's own ask/tell optimiser, named `"module:Class"`, as a method."""

import numpy as np
from pydantic import ConfigDict

from distopt.arrays import Ints
from distopt.errors import InputError
from distopt.goals import Goals
from distopt.history import Diagnostics, History, keys
from distopt.methods.base import Context, MethodSettings, Proposal
from distopt.settings import load_object
from distopt.space import Design

_ATTEMPTS = 20


class ExternalSettings(MethodSettings):
    """Every key but `name` goes to the class, as `Class(space, seed, **settings)`."""

    model_config = ConfigDict(extra="allow")

    def check(self, goals: Goals) -> None:
        if len(goals) > 1 or not goals.objectives:
            raise InputError(f"{self.name} can serve one objective only. Use a built-in method.")


class External:
    """Snaps proposals to the space and answers repeats from the record, free of charge.

    The optimiser is told each design as it proposed it, with a value to be minimised.
    """

    def __init__(self, settings: ExternalSettings, context: Context) -> None:
        settings.check(context.goals)
        self._name, self._space = settings.name, context.space
        options = settings.model_extra or {}
        self._optimiser = load_object(settings.name)(context.space, context.seed, **options)
        self._waiting: dict[bytes, list[Design]] = {}
        self._known: dict[bytes, float] = {}
        self._told = 0

    def propose(self, history: History, n: int) -> Proposal:
        self._catch_up(history)
        chosen: list[Ints] = []
        for _ in range(_ATTEMPTS):
            designs = list(self._optimiser.ask(n - len(chosen)))
            levels = history.space.nearest(self._space.encode(designs))
            rows = zip(designs, levels, keys(levels), history.is_new(levels), strict=True)
            for design, row, key, new in rows:
                if not new and key in self._known:
                    self._optimiser.tell([design], [self._known[key]])
                    continue
                if new and key not in self._waiting:
                    chosen.append(row)
                self._waiting.setdefault(key, []).append(design)
            if len(chosen) >= n or not designs:
                break
        levels = np.array(chosen[:n], np.int64).reshape(-1, len(self._space.names))
        return Proposal(levels, Diagnostics(self._name))

    def _catch_up(self, history: History) -> None:
        news = slice(self._told, None)
        designs, values = [], []
        losses = history.goals.losses(history.y)[news, 0].tolist()
        measured = self._space.decode(history.x[news])
        for design, key, loss in zip(measured, keys(history.levels[news]), losses, strict=True):
            self._known[key] = loss
            asked = self._waiting.pop(key, [design])
            designs += asked
            values += [loss] * len(asked)
        self._told = len(history.x)
        if designs:
            self._optimiser.tell(designs, values)
