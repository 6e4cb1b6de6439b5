"""A continuous box that maps onto a space, so that a gradient method needs no constraints."""

import numpy as np

from distopt.arrays import Floats, Ints
from distopt.space.coding import Scale
from distopt.space.limits import Box, Limits
from distopt.space.projection import project
from distopt.space.space import Space
from distopt.space.variables import Constraint, Mixture


class Relaxation:
    """Maps the unit cube to features.

    A mixture's coordinate says how far its component lies between the least and the most that it
    can take after the components before it, so every point keeps the bounds and the total. Any
    other coordinate is the feature itself. The point is then projected onto the constraints, since
    a model is least sure, and so most hopeful, outside them. Steps are met by `levels`.
    """

    def __init__(self, space: Space) -> None:
        self._space = space
        self._mixtures = []
        for mixture in (each for each in space.variables if isinstance(each, Mixture)):
            columns = [space.names.index(name) for name in mixture.names]
            scales = [c for j in columns if isinstance(c := space.coding.columns[j], Scale)]
            self._mixtures.append((mixture, space.coding.edges[columns], scales))
        linear = [each for each in space.constraints if isinstance(each, Constraint)]
        limits = Limits.of(linear, space.coding).merged()
        self._limits, self._box = limits + limits.totals(space.variables), Box.of(space.variables)
        self.is_identity = not self._mixtures and not len(limits)

    def features(self, points: Floats) -> Floats:
        features, coding = self._convert(points, to_features=True), self._space.coding
        if len(self._limits):
            x = project(coding.invert(features), self._limits, self._box)
            at = coding.edges[self._limits.columns]
            features[:, at] = coding.features(x)[:, at]
        return features

    def points(self, features: Floats) -> Floats:
        return np.clip(self._convert(features, to_features=False), 0, 1)

    def levels(self, points: Floats) -> Ints:
        """Return a feasible design near each point."""
        return self._space.nearest(self._space.coding.invert(self.features(points)))

    def _convert(self, given: Floats, to_features: bool) -> Floats:
        result = given.copy()
        for mixture, places, scales in self._mixtures:
            left = np.full(len(given), float(mixture.total))
            lows, highs = sum(s.low for s in scales), sum(s.high for s in scales)
            highs += mixture.total * mixture.partial
            for place, scale in zip(places, scales, strict=True):
                lows, highs = lows - scale.low, highs - scale.high
                least = np.maximum(left - highs, scale.low)
                room = np.minimum(left - lows, scale.high) - least
                if to_features:
                    amount = least + given[:, place] * room
                    result[:, place] = (amount - scale.low) / scale.span
                else:
                    amount = scale.low + given[:, place] * scale.span
                    result[:, place] = (amount - least) / np.maximum(room, 1e-12)
                left = left - amount
        return result
