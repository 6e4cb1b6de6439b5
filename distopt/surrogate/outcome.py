"""One measured outcome's model, kept up to date as results arrive."""

from dataclasses import dataclass, replace

import numpy as np

from distopt.arrays import Bools, Floats
from distopt.randomness import Role, stream
from distopt.space.coding import Coding
from distopt.surrogate.model import Fit, Model, Observations
from distopt.surrogate.options import SurrogateOptions
from distopt.surrogate.prior import Prior
from distopt.surrogate.regression import Regression, spread_evenly
from distopt.surrogate.screening import FEWEST, MATERIAL, Verdict, screen
from distopt.surrogate.warp import LARGEST, Warp

_SURPRISING = 4.0
"""A new result that misses its prediction by so many standard deviations prompts a refit."""
_CLEARLY = 0.25
"""What logarithms must gain in log density, per measurement. Where they gain less, they predict
the highest values worse, by overshooting, and those are usually the ones that matter."""
_COMPARED_ON = 150
_SAMPLES = 4
"""The most samples of the hyperparameters."""


@dataclass(frozen=True)
class OutcomeModel:
    """A fit to `sign` × the trusted values, or × their logarithms."""

    fit: Fit
    sign: float
    log: bool
    trusted: Bools
    suspects: list[Verdict]
    fallback: str | None

    def standardise(self, values: Floats) -> Floats:
        """Carry values in the user's units to the scale of the fit."""
        return self.fit.warp(_signed(values, self.sign, self.log)).clip(-LARGEST, LARGEST)

    def in_units(self, z: Floats) -> Floats:
        values = self.sign * self.fit.warp.inverse(z)
        return np.exp(np.minimum(values, np.log(LARGEST))) if self.log else values


def _keys(features: Floats, values: Floats) -> list[bytes]:
    """Name each result by its contents. One that repeats another exactly is still a new result."""
    keys: dict[bytes, None] = {}
    for row in np.column_stack([features, values]):
        key = row.tobytes()
        keys[key if key not in keys else key + str(len(keys)).encode()] = None
    return list(keys)


def _signed(values: Floats, sign: float, log: bool) -> Floats:
    values = values.clip(-LARGEST, LARGEST)
    return sign * (np.log(np.maximum(values, 1e-300)) if log else values)


class Outcome:
    """Decides when to screen the results and when to refit, by how many of them are new.

    Results are known by their contents, so each call may bring any subset in any order.
    """

    def __init__(
        self,
        options: SurrogateOptions,
        coding: Coding,
        seed: int,
        *,
        sign: float = 1.0,
        may_log: bool = False,
        screens: bool = True,
        effort: int = 1,
    ) -> None:
        """`effort` multiplies the number of samples of the hyperparameters."""
        self._options, self._seed, self._sign = options, seed, sign
        self._may_log, self._screens = may_log, screens
        self._judging_prior = Prior("structured", coding)
        self._regression = _build(options, coding, effort)
        self._keys: set[bytes] = set()
        self._seen = 0
        self._suspects: dict[bytes, Verdict] = {}
        self._log = False
        self._last: OutcomeModel | None = None
        self._tune_at = self._review_at = 0.0
        """How many results must have been seen before the next refit, and the next screening."""

    def fit(self, features: Floats, values: Floats) -> OutcomeModel:
        """Model `values`. A numerical failure is survived, and reported as the model's fallback."""
        values = values.clip(-LARGEST, LARGEST)
        keys = _keys(features, values)
        new = np.array([key not in self._keys for key in keys])
        self._keys, self._seen = set(keys), self._seen + int(new.sum())
        fallback = None
        try:
            if self._seen > self._review_at or self._surprises(features[new], values[new]):
                self._review(keys, features, values)
            if self._seen > self._tune_at:
                self._tune(*self._trusted(keys, features, values)[1:])
        except FloatingPointError as error:
            fallback = f"kept the last hyperparameters, because the GP fit failed: {error}"
        trusted, *data = self._trusted(keys, features, values)
        try:
            fit = self._regression.condition(Observations.exact(*data))
        except FloatingPointError as error:
            fallback = f"reset the GP's hyperparameters, because {error}"
            self._regression.reset()
            fit = self._regression.condition(Observations.exact(*data))
        rows = np.flatnonzero(~trusted).tolist()
        suspects = [replace(self._suspects[keys[row]], row=row) for row in rows]
        self._last = OutcomeModel(fit, self._sign, self._log, trusted, suspects, fallback)
        return self._last

    def _trusted(
        self, keys: list[bytes], features: Floats, values: Floats
    ) -> tuple[Bools, Floats, Floats]:
        """Which results are trusted, with their features and what is fitted at them."""
        trusted = np.array([key not in self._suspects for key in keys])
        return trusted, features[trusted], _signed(values[trusted], self._sign, self._log)

    def _surprises(self, features: Floats, values: Floats) -> bool:
        """Whether the last model is badly wrong about any of these new results."""
        if self._last is None or len(values) == 0:
            return False
        mean, variance = self._last.fit.measurement(features)
        errors = np.abs(self._last.standardise(values) - mean)
        return bool((errors > np.maximum(_SURPRISING * variance**0.5, MATERIAL)).any())

    def _review(self, keys: list[bytes], features: Floats, values: Floats) -> None:
        """Decide anew which results to trust, and whether to take logarithms."""
        self._review_at = self._seen + (len(keys) if len(keys) >= FEWEST else 0)
        self._tune_at = 0
        before = self._log, set(self._suspects)
        if self._screens:
            verdicts = screen(self._judging_prior, features, values)
            self._suspects = {keys[verdict.row]: verdict for verdict in verdicts}
        trusted = self._trusted(keys, features, values)[0]
        self._log = self._may_log and _prefers_logs(
            self._judging_prior, features[trusted], values[trusted]
        )
        if (self._log, set(self._suspects)) != before:
            self._regression.reset()

    def _tune(self, features: Floats, values: Floats) -> None:
        self._tune_at = self._seen + self._options.refit_growth * len(values)
        rng = stream(self._seed, Role.SURROGATE, self._seen)
        self._regression.tune(Observations.exact(features, values), rng)


def _build(options: SurrogateOptions, coding: Coding, effort: int) -> Model:
    if options.surrogate != "gp":
        from distopt.surrogate.botorch_model import BotorchModel

        return BotorchModel(options.surrogate, coding)
    samples = _SAMPLES * effort if options.kernel == "adaptive" else 0
    return Regression(Prior(options.kernel, coding), options.warp, samples=samples)


def _prefers_logs(prior: Prior, features: Floats, values: Floats) -> bool:
    """Whether the values are positive, and their logarithms are clearly easier to explain."""
    if values.min() <= 0 or np.ptp(logs := np.log(values)) == 0:
        return False
    rows = spread_evenly(values, _COMPARED_ON)
    handicap = logs[rows].mean() + _CLEARLY
    if np.log(Warp.of(values[rows]).spread / logs[rows].std()) <= handicap:
        return False  # The histogram alone must favour logarithms before two fits are paid for.
    plain, logarithmic = (
        Regression(prior, warps=False).tune(Observations.exact(features, each)[rows])
        for each in (values, logs)
    )
    return bool(logarithmic - handicap > plain)
