"""The answer together with all that a model of the results adds to it."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from distopt.arrays import Ints
from distopt.report.answer import Answer, Experiments, Sample
from distopt.report.effects import MOST_EFFECTS, Effect, effects, importance
from distopt.report.subset import MODELLED, SCREENED, Subset, by_priority
from distopt.report.trust import ENOUGH, FOLDS, Trust, can_cross_validate, cross_validate
from distopt.words import count

_LISTED, _NEGLIGIBLE = 5, 0.02


@dataclass(frozen=True)
class Explanation:
    """What the model says of one goal."""

    trust: Trust
    importance: dict[str, float]
    effects: list[Effect]
    """The most important variable first."""

    @property
    def leading(self) -> str:
        """Name the variables that matter most, with their shares."""
        shares = list(self.importance.items())[:_LISTED]
        return ", ".join(f"{name} ({share:.0%})" for name, share in shares if share >= _NEGLIGIBLE)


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
        return Subset.of(self.experiments, self._rows[:MODELLED], self.seed)

    @cached_property
    def answer(self) -> Answer:
        screened = self.subset
        if len(self._rows) > len(screened.rows):
            screened = Subset.of(self.experiments, self._rows[:SCREENED], self.seed)
        return Answer(self.experiments, screened.suspects)

    @cached_property
    def anchor(self) -> Sample | None:
        """The design that effects pass through: the best that is not suspect."""
        answer, ranking = self.answer, self.experiments.standings.ranking
        return next((answer.sample(k) for k in ranking if not answer.is_suspect(k)), None)

    @cached_property
    def explanations(self) -> list[Explanation]:
        """One for each goal, or none while there are too few results."""
        subset, rng = self.subset, np.random.default_rng(self.seed)
        if not can_cross_validate(subset):
            return []
        shares = importance(subset, rng)
        leading = {goal: list(each)[:MOST_EFFECTS] for goal, each in shares.items()}
        wanted = {name for names in leading.values() for name in names}
        found = effects(subset, self.anchor.design, wanted) if self.anchor else {}
        explanations = []
        for trust in cross_validate(subset, rng):
            own = found.get(trust.goal, {})
            ordered = [own[name] for name in leading[trust.goal] if name in own]
            explanations.append(Explanation(trust, shares[trust.goal], ordered))
        return explanations

    @property
    def basis(self) -> str:
        """Say what the model was fitted to and checked on, or why it was not."""
        if not self.explanations:
            return f"The model is checked when each goal is measured on at least {ENOUGH} designs."
        experiments, used = self.experiments, len(self.subset.rows)
        total = int(experiments.measured.sum())
        rows = count(total, experiments.noun)
        rows = rows if used == total else f"{used:,} of the {rows}"
        suspects = len(self.subset.suspects)
        unscored = f", not scoring {count(suspects, 'suspect result')}" if suspects else ""
        return f"The model of {rows}, by {FOLDS}-fold cross-validation{unscored}:"

    def lines(self) -> Iterator[str]:
        """Yield what the terminal shows of the model."""
        yield self.basis
        for each in self.explanations:
            yield f"  {each.trust.goal}: {each.trust.figures}"
            yield f"    {each.trust.verdict}"
            if each.leading:
                yield f"    What matters most: {each.leading}"
