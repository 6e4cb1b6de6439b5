"""The answer together with all that a model of the results adds to it."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from distopt.advice import Adviser
from distopt.arrays import Ints
from distopt.goals import Goal
from distopt.report.answer import Answer, Experiments
from distopt.report.effects import Effect, Ternary, effects, importance, ternary
from distopt.report.subset import SCREENED, Subset, by_priority, most_analysed
from distopt.report.trust import ENOUGH, FOLDS, LEVEL, Trust, can_cross_validate, cross_validate
from distopt.space import Choice
from distopt.surrogate.forecast import Forecaster
from distopt.words import count

MOST_EFFECTS = 24
"""The most variables whose effects are drawn. Those of all choices are worked out besides."""
_LISTED, _NEGLIGIBLE = 5, 0.02
"""The terminal names so many variables, if each has at least this share."""
_LISTED_CHOICES = 12


@dataclass(frozen=True)
class Influences:
    """What the model says of one goal."""

    goal: Goal
    trust: Trust
    importance: dict[str, float]
    effects: list[Effect]
    """The most important variable first."""

    @property
    def _foremost(self) -> dict[str, float]:
        shares = list(self.importance.items())[:_LISTED]
        return {name: share for name, share in shares if share >= _NEGLIGIBLE}

    @property
    def leading(self) -> str:
        """Name the variables that matter most, with their shares."""
        return ", ".join(f"{name} ({share:.0%})" for name, share in self._foremost.items())

    @property
    def listed(self) -> list[Effect]:
        """The effects of those variables, and of the choices."""
        choices = [each for each in self.effects if isinstance(each.sweep.variable, Choice)]
        names = {*self._foremost, *(each.sweep.name for each in choices[:_LISTED_CHOICES])}
        return [each for each in self.effects if each.sweep.name in names]


@dataclass(frozen=True)
class Analysis:
    """Each part is worked out when it is first asked for."""

    experiments: Experiments
    seed: int = 0

    @cached_property
    def _rows(self) -> Ints:
        return by_priority(self.experiments, np.random.default_rng(self.seed))

    @cached_property
    def subset(self) -> Subset:
        """The results that are modelled."""
        rows = self._rows[: most_analysed(self.experiments.space)]
        return Subset(self.experiments, np.sort(rows), self.seed)

    @cached_property
    def answer(self) -> Answer:
        screened = self.subset
        if len(self._rows) > len(screened.rows):
            screened = Subset(self.experiments, np.sort(self._rows[:SCREENED]), self.seed)
        return Answer(self.experiments, screened.suspects)

    @cached_property
    def prospects(self) -> list[str]:
        """Say how much is left to gain, if that can be judged."""
        return [str(outlook)] if (outlook := self.subset.adviser.outlook()) else []

    @cached_property
    def sources(self) -> list[str]:
        return source_lines(self.subset.adviser, self.subset.forecaster)

    @cached_property
    def influences(self) -> list[Influences]:
        """One for each goal, or none while there are too few results."""
        subset, rng = self.subset, np.random.default_rng(self.seed)
        if not can_cross_validate(subset):
            return []
        shares = importance(subset, rng)
        choices = {each.name for each in subset.space.variables if isinstance(each, Choice)}
        leading = {
            goal: [name for k, name in enumerate(each) if k < MOST_EFFECTS or name in choices]
            for goal, each in shares.items()
        }
        found = effects(subset, {name for names in leading.values() for name in names})
        return [
            Influences(goal, trust, shares[goal.name], [own[n] for n in names if n in own])
            for goal, trust, own, names in zip(
                subset.goals,
                cross_validate(subset, rng),
                found.values(),
                leading.values(),
                strict=True,
            )
        ]

    @cached_property
    def ternaries(self) -> list[Ternary]:
        maps = (ternary(self.subset, each.goal, list(each.importance)) for each in self.influences)
        return [each for each in maps if each]

    def title(self, effect: Effect) -> str:
        """Name an effect's variable, and say if it is a context or has its own design."""
        sweep, subset = effect.sweep, self.subset
        notes = ["context"] if sweep.is_context else []
        if sweep.through != subset.leaders[0]:
            notes.append(f"from {subset.label(sweep.through)}")
        return f"{sweep.name} ({', '.join(notes)})" if notes else sweep.name

    @property
    def through(self) -> str:
        """Say which design the effects pass through."""
        label = self.subset.label(self.subset.leaders[0])
        return f"{label}, with one variable changed; {LEVEL:.0%} intervals in brackets"

    @property
    def basis(self) -> str:
        """Say what the model was fitted to and checked on, or why it was not."""
        if not self.influences:
            return f"The model is checked when each goal is measured on at least {ENOUGH} designs."
        experiments, subset = self.experiments, self.subset
        total, used = int(experiments.measured.sum()), len(subset.rows)
        rows = count(total, experiments.noun)
        rows = rows if used == total else f"{used:,} of the {rows}"
        folds = self.influences[0].trust.folds
        check = f"{FOLDS}-fold cross-validation"
        check = check if folds == FOLDS else f"{count(folds, 'fold')} of a {check}"
        left_out = {"suspect": subset.is_suspect, "censored": subset.history.censored != 0}
        unscored = [
            count(int(m.sum()), f"{kind} result") for kind, m in left_out.items() if m.any()
        ]
        note = f", not scoring {' or '.join(unscored)}" if unscored else ""
        return f"The model of {rows}, by {check}{note}:"

    def lines(self) -> Iterator[str]:
        """Yield what the terminal shows of the model."""
        yield self.basis
        for each in self.influences:
            yield f"  {each.goal.name}: {each.trust.figures}"
            yield f"    {each.trust.verdict}"
            if each.leading:
                yield f"    What matters most: {each.leading}"
            if each.listed:
                yield f"    {self.through}:"
                yield from (f"      {self.title(effect)}: {effect}" for effect in each.listed)


def source_lines(adviser: Adviser, forecaster: Forecaster) -> list[str]:
    """Say what each source and each cheaper fidelity has proved worth."""
    return [each.describe() for each in forecaster.usefulness()] if adviser.can_predict else []
