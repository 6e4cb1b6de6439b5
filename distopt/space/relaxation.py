"""A continuous box that maps onto a space, so that a gradient method needs no constraints."""

import numpy as np

from distopt.arrays import Floats, Ints
from distopt.space.builder import with_values
from distopt.space.limits import Box, Limits, project
from distopt.space.space import Space
from distopt.space.variables import Constraint, Mixture


class Relaxation:
    """Maps the unit cube to features.

    A mixture's coordinate says how far its component lies between the least and the most that it
    can take after the components before it, so every point keeps the bounds and the total. Any
    other coordinate is the feature itself. The point is then projected onto the constraints, since
    a model is least sure, and so most hopeful, outside them. Fixed and inactive variables keep
    their one value. Steps and forbidden combinations are left to `levels`.
    """

    def __init__(self, space: Space) -> None:
        self._space, coding = space, space.coding
        variables = [with_values(each, space.fixed) for each in space.variables]
        self._box = Box.of(variables)
        self._mixtures = [
            (each, [coding.index[name] for name in each.names])
            for each in variables
            if isinstance(each, Mixture)
        ]
        linear = [each for each in space.constraints if isinstance(each, Constraint)]
        limits = Limits.of(linear, coding).merged()
        self._limits = limits + limits.totals(variables)
        fixed = {name: value for name, value in space.fixed.items() if value is not None}
        self._free = ~np.isin(coding.names, list(fixed))
        lowest = coding.lowest(coding.names)
        x = np.array([[c.encode((lowest | fixed)[c.name]) for c in coding.columns]])
        self._fixed = np.hstack([c.features(x[:, j]) for j, c in enumerate(coding.columns)])
        self._inactive = space.features(space.encode([lowest]))
        self._owners = np.repeat(np.arange(len(coding.names)), np.diff(coding.edges))
        self.is_identity = not (self._mixtures or len(limits) or fixed or coding.conditions)

    def features(self, points: Floats) -> Floats:
        features, coding = self._convert(points, to_features=True), self._space.coding
        np.copyto(features, self._fixed, where=~self._free[self._owners])
        if not len(self._limits) and not coding.conditions:
            return features
        x = coding.invert(features)
        active = coding.active(x)
        if len(self._limits):
            x = project(x * active, self._limits, self._box, active & self._free)
            for j in self._limits.columns:
                column = coding.columns[j]
                features[:, coding.edges[j]] = column.features(np.maximum(x[:, j], column.low))[
                    :, 0
                ]
        return np.where(active[:, self._owners], features, self._inactive)

    def points(self, features: Floats) -> Floats:
        return np.clip(self._convert(features, to_features=False), 0, 1)

    def levels(self, points: Floats) -> Ints:
        """Return a feasible design near each point."""
        return self._space.nearest(self._space.coding.invert(self.features(points)))

    def _convert(self, given: Floats, to_features: bool) -> Floats:
        result, coding = given.copy(), self._space.coding
        for mixture, columns in self._mixtures:
            left = np.full(len(given), float(mixture.total))
            bounds = list(zip(self._box.low[columns], self._box.high[columns], strict=True))
            lows, highs = sum(low for low, _ in bounds), sum(high for _, high in bounds)
            highs += mixture.total * mixture.partial
            for j, (low, high) in zip(columns, bounds, strict=True):
                place, scale = coding.edges[j], coding.columns[j]
                lows, highs = lows - low, highs - high
                least = np.maximum(left - highs, low)
                room = np.minimum(left - lows, high) - least
                if to_features:
                    amount = least + given[:, place] * room
                    result[:, place] = scale.features(amount)[:, 0]
                else:
                    amount = scale.invert(given[:, place, None])
                    result[:, place] = (amount - least) / np.maximum(room, 1e-12)
                left = left - amount
        return result
