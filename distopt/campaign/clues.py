"""The clues that tell a setting from a result: a column's values, its name and its place."""

from collections.abc import Iterator, Sequence

import numpy as np

from distopt.campaign import relations
from distopt.campaign.columns import RESULTS, DraftColumn
from distopt.tables import fold

PREDICTORS = 50
"""The most columns from which another is predicted."""
WEAK, FAIR, STRONG, DECISIVE = 1, 2, 3, 4
"""The weights of clues. A guess is sure if they leave a balance of at least `FAIR`."""


class Clues:
    """Tables tend to keep their results together, at one end, and their settings at the other."""

    def __init__(
        self,
        goals: Sequence[DraftColumn],
        columns: Sequence[DraftColumn],
        components: Sequence[DraftColumn],
        labels: Sequence[DraftColumn],
    ) -> None:
        self._goals = goals
        elements = [c for c in columns if c.is_element]
        self._amounts = {*components, *(elements if len(elements) > 2 else [])}
        everything = [*columns, *components]
        chosen = [
            c for c in everything if c in self._amounts or (c.is_planned and not c.says(RESULTS))
        ]
        first, last = min(g.position for g in goals), max(g.position for g in goals)
        left = [sum(c.position < first for c in group) for group in (chosen, everything)]
        right = [sum(c.position > last for c in group) for group in (chosen, everything)]
        self._sign, edge = (1, first) if left >= right else (-1, -last)
        self.beyond = {c for c in everything if self.place(c) > edge}
        """The columns on the other side of the goals than most settings, or between goals."""
        self._apart = not any(c in self._amounts or c.names_a_setting for c in self.beyond)
        self._near = sorted((c for c in everything if c not in self.beyond), key=self.place)
        self._chosen = sorted((c for c in chosen if c not in self.beyond), key=self.place)
        span = [c.position for c in everything if c in chosen or c.names_a_setting] or [0]
        foreign = [*goals, *labels, *(c for c in columns if c.says(RESULTS) and not c.is_planned)]
        self.orderly = not any(min(span) < c.position < max(span) for c in foreign)
        """Whether the settings stand together. If not, a column's place proves nothing."""

    def place(self, column: DraftColumn) -> int:
        """Return a position that rises from the settings' end of the table."""
        return self._sign * column.position

    def can_settle(self, column: DraftColumn) -> bool:
        """Say whether the clues can be trusted. Scattered values need a name or a place."""
        named = column.says(RESULTS) or column.names_a_setting or column in self._amounts
        return self.orderly or named or column.is_planned

    def about(self, column: DraftColumn) -> Iterator[tuple[int, str]]:
        """Yield each clue's weight, above 0 for a result and below for a setting, and its words."""
        if column.says(RESULTS):
            yield STRONG, "its name is that of a result"
        elif column.names_a_setting or column in self._amounts:
            yield -STRONG, "its name is that of a setting"
        if column.numbers is not None and column.has_errors_or_bounds:
            yield STRONG, "its cells have errors or bounds"
        if column in self.beyond and self._apart:
            yield FAIR, "it stands among the results"
        if column.numbers is None:
            yield -WEAK if column in self.beyond else -FAIR, "its values repeat"
            if any(relations.grades(column, goal) for goal in self._goals):
                yield STRONG, "it grades a goal"
        elif column.is_planned:
            yield -STRONG, "its values repeat or lie on a step"
            if column.counts_up:
                far = column.values[0] > 10 * np.ptp(column.values)  # as dates are from 0
                yield (
                    DECISIVE if far else FAIR,
                    "it counts up down the table, as a day or a batch does",
                )
        elif column not in self._amounts:
            yield from self._about_scattered(column)

    def _about_scattered(self, column: DraftColumn) -> Iterator[tuple[int, str]]:
        chosen = self._chosen
        inner = bool(chosen) and self.place(chosen[-1]) > self.place(column)
        if inner:
            yield -FAIR, "it stands among the settings"
        if len(chosen) >= max(2, (len(self._near) - len(chosen)) / 2) or column in self.beyond:
            yield WEAK, "its values hardly repeat"
        if any(_is_named_like(column, goal) for goal in self._goals):
            yield FAIR, "it is named like a goal"
        if len(chosen) > 1 and any(relations.tracks(column, goal) for goal in self._goals):
            yield FAIR, "it tracks a goal"
        earlier = [
            c for c in (chosen if inner else self._near) if self.place(c) < self.place(column)
        ]
        if column not in self.beyond and self._is_numbered_like_others(column):
            yield -FAIR, "it is numbered like the settings"
        elif not chosen and self._near[:1] == [column]:
            yield -FAIR, "it stands first"
        if earlier and not column.gaps and not column.unreadable:
            depends = relations.dependence(column, relations.terms_of(earlier[-PREDICTORS:]))
            if depends:
                yield FAIR, "the settings predict it"
            elif depends is not None and column not in self.beyond and not column.says(RESULTS):
                yield -FAIR, "it varies freely of the other settings"

    def _is_numbered_like_others(self, column: DraftColumn) -> bool:
        """Say whether it is one of a series, such as x1, x2, x3, that starts the settings."""
        stems = {c.name.rstrip("0123456789") for c in (column, *self._near[:2])}
        goals = {goal.name.rstrip("0123456789") for goal in self._goals}
        return len(stems) == 1 and stems.isdisjoint(goals)


def _is_named_like(column: DraftColumn, goal: DraftColumn) -> bool:
    """Say whether it has the goal's unit, name or last word, as in "hse gap" and "gga gap"."""
    return (
        (column.unit not in ("", "%") and fold(column.unit) == fold(goal.unit))
        or (len("".join(goal.words)) > 1 and set(goal.words) < set(column.words))
        or (len(column.words) > 1 and column.words[-1:] == goal.words[-1:])
    )
