"""One measured outcome's model, kept up to date as results arrive."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from distopt.arrays import Bools, Floats
from distopt.importing import require_extra
from distopt.randomness import Role, stream
from distopt.space.coding import Coding
from distopt.surrogate.model import Fit, Model, Observations
from distopt.surrogate.noise import tamed
from distopt.surrogate.options import SurrogateOptions
from distopt.surrogate.prior import Prior
from distopt.surrogate.regression import TUNED_ON, GpFit, Imputing, Regression, spread_evenly
from distopt.surrogate.screening import FEWEST, MATERIAL, Verdict, screen
from distopt.surrogate.transfer import Relation, TransferFit, Trend, predictions, relate
from distopt.surrogate.warp import LARGEST, Warp

_SURPRISING = 4.0
"""A new result that misses its prediction by so many standard deviations prompts a refit."""
_CLEARLY = 0.25
"""What logarithms must gain in log density, per measurement. Where they gain less, they predict
the highest values worse, by overshooting, and those are usually the ones that matter."""
_COMPARED_ON = 150
_SAMPLES = 4
"""The most samples of the hyperparameters."""
_SOURCE_ROWS = 1000
"""The most rows of a source that are modelled."""
_AUXILIARY_ROWS, _RESIDUAL_ROWS = 128, 200
"""The most rows that hyperparameters are fitted on where several models share the work."""
_FEWEST_SOURCE_ROWS = 3
_MOST_TIES = 3
"""A source is still followed while at most so many results have come in, all alike."""
_DISCREPANCY = 0.25
"""The scale of the residual until there are results to show it."""


@dataclass(frozen=True)
class OutcomeModel:
    """A fit to `sign` × the trusted values, or × their logarithms."""

    fit: Fit
    sign: float
    log: bool
    trusted: Bools
    suspects: list[Verdict]
    fallback: str | None = None
    relation: Relation | None = None
    """How the results follow `Outcome.trends`, if they could be compared."""
    borrowed: bool = False
    """Whether the scale is a source's, because the study's own results do not set one yet."""

    def standardise(self, values: Floats) -> Floats:
        """Carry values in the user's units to the scale of the fit."""
        return self.fit.warp(_signed(values, self.sign, self.log)).clip(-LARGEST, LARGEST)

    def in_units(self, z: Floats) -> Floats:
        """Undo `standardise`."""
        values = self.sign * self.fit.warp.inverse(z)
        return np.exp(np.minimum(values, np.log(LARGEST))) if self.log else values

    def errors(self, data: Observations) -> Floats:
        """Carry the known errors to the scale of the fit; NaN where unknown."""
        signed = _transformed(data, self.sign, self.log)
        return signed.sd * self.fit.warp.slope(signed.y)

    def estimates(self, data: Observations) -> Floats:
        """Return the values, moved to the fit as far as their errors or their bounds allow."""
        rows = np.flatnonzero(~np.isnan(data.sd) | (data.censored != 0))
        if len(rows) == 0 or self.borrowed:
            return data.y
        doubtful, probe = data[rows], data.x[:1]
        mean, known = self.fit.mean(doubtful.x), np.nan_to_num(self.errors(doubtful)) ** 2
        usual = (self.fit.measurement(probe) - self.fit.moments(probe))[1, 0]
        share = np.where(doubtful.censored, 1, known / np.maximum(known, usual).clip(1e-12))
        values = data.y.copy()
        values[rows] += share * (self.in_units(mean) - values[rows])
        return np.where(data.censored * (values - data.y) < 0, data.y, values)


def _keys(data: Observations) -> list[bytes]:
    """Name each result by its contents. One that repeats another exactly is still a new result."""
    keys: dict[bytes, None] = {}
    for row in np.column_stack([data.x, data.y]):
        key = row.tobytes()
        keys[key if key not in keys else key + str(len(keys)).encode()] = None
    return list(keys)


def _signed(values: Floats, sign: float, log: bool) -> Floats:
    values = values.clip(-LARGEST, LARGEST)
    return sign * (np.log(np.maximum(values, 1e-300)) if log else values)


def _transformed(data: Observations, sign: float, log: bool) -> Observations:
    """The observations of `sign` × the values, or × their logarithms."""
    sd = data.sd
    if log:  # that of the log-normal with this relative error
        sd = np.sqrt(np.log1p(np.minimum(sd / np.maximum(data.y, 1 / LARGEST), LARGEST) ** 2))
    return Observations(data.x, _signed(data.y, sign, log), sd, int(sign) * data.censored)


class _Refitted:
    """A model that is tuned anew once a share of its results is new, and survives a failure."""

    def __init__(self, model: Model, growth: float, seed: int) -> None:
        self.model, self._growth, self._seed = model, growth, seed
        self.due = 0.0
        """How many results must have been seen before the next tuning."""

    def fit(self, data: Observations, seen: int) -> tuple[Fit, str | None]:
        """Return the fit, and what was done about a numerical failure."""
        fallback = None
        if seen > self.due:
            self.due = seen + self._growth * len(data)
            try:
                self.model.tune(data, stream(self._seed, Role.SURROGATE, seen))
            except FloatingPointError as error:
                fallback = f"kept the last hyperparameters, because the GP fit failed: {error}"
        try:
            return self.model.condition(data), fallback
        except FloatingPointError as error:
            self.model.reset()
            return self.model.condition(data), f"reset the GP's hyperparameters, because {error}"


class Outcome:
    """Decides when to screen the results and when to refit, by how many of them are new.

    Results are known by their contents, so each call may bring any subset in any order.

    Args:
        options: The model and its settings.
        coding: The features of the space.
        seed: The study's.
        sign: The factor that makes smaller values better.
        may_log: Whether to take logarithms where they explain the values clearly better.
        screens: Whether to leave out results that the others contradict.
        effort: A factor on the number of samples of the hyperparameters.
        auxiliary: Whether the model only assists another. It then takes less care: it tunes on
            fewer results, and screens only if one of them lies far out.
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
        auxiliary: bool = False,
    ) -> None:
        self._options, self._coding, self._seed, self._sign = options, coding, seed, sign
        self._may_log, self._screens, self._auxiliary = may_log, screens, auxiliary
        self._judging_prior = Prior("structured", coding)
        self._warps = options.warp and options.surrogate == "gp"
        self._direct, self._residual = (
            _Refitted(
                self._build(warps, effort, _AUXILIARY_ROWS if auxiliary else rows),
                options.refit_growth,
                seed,
            )
            for warps, rows in ((self._warps, TUNED_ON), (False, _RESIDUAL_ROWS))
        )
        self.trends: dict[str, Trend] = {}
        """What the sources say, by their names."""
        self._sources: dict[str, tuple[Outcome, Observations]] = {}
        self._keys: set[bytes] = set()
        self._seen = 0
        self._suspects: dict[bytes, Verdict] = {}
        self._log = False
        self._last: OutcomeModel | None = None
        self._review_at = 0.0
        """How many results must have been seen before the next screening."""

    def _build(self, warps: bool, effort: int, tuned_on: int) -> Model:
        options = self._options
        if options.surrogate != "gp":
            require_extra("botorch", f'surrogate = "{options.surrogate}"')
            from distopt.surrogate.botorch_model import BotorchModel

            return Imputing(BotorchModel(options.surrogate, self._coding), self._judging_prior)
        samples = _SAMPLES * effort if options.kernel == "adaptive" else 0
        prior = Prior(options.kernel, self._coding)
        return Regression(prior, warps, samples=samples, tuned_on=tuned_on)

    def use_sources(self, sources: Mapping[str, Observations]) -> None:
        """Fit the sources that have changed. One with too few or constant values is left out."""
        trends = {}
        for name, data in sources.items():
            if len(data) < _FEWEST_SOURCE_ROWS or np.ptp(data.y) == 0:
                continue
            outcome, known = self._sources.get(name) or (self._for_source(), data[:0])
            if name in self.trends and np.array_equal(known.y, data.y):
                trends[name] = self.trends[name]
                continue
            self._sources[name] = outcome, data
            data = data[_representatives(self._sign * data.y, _SOURCE_ROWS)]
            model = outcome.fit(data)
            assert isinstance(model.fit, GpFit)
            if (trend := Trend.fitted(model.fit, model.log, data.x[model.trusted])).sd > 0:
                trends[name] = trend
        self.trends = trends

    def _for_source(self) -> "Outcome":
        return Outcome(
            self._options.model_copy(update={"surrogate": "gp", "kernel": "structured"}),
            self._coding,
            self._seed,
            sign=self._sign,
            may_log=self._may_log,
            auxiliary=True,
        )

    def use_cheaper(self, data: Observations) -> None:
        """Take a cheaper fidelity as the only source. It must hold every design that is asked."""
        signed = _transformed(data, self._sign, log=False)
        self.trends = {"cheaper": Trend.measured(signed)} if len(np.unique(data.y)) > 1 else {}

    def can_borrow(self, data: Observations) -> bool:
        """Say whether `borrow` is called for: the results set no scale, but a source does."""
        unscaled = len(data) <= _MOST_TIES and len(np.unique(data.y)) < 2
        return unscaled and any(each.is_promising for each in self.trends.values())

    def borrow(self, data: Observations) -> OutcomeModel:
        """Return the average of the promising sources, as if `data` had borne it out."""
        trends = [each for each in self.trends.values() if each.is_promising]
        anchors = data.x if len(data) else trends[0].designs[:1]
        residual = Regression(self._judging_prior, warps=False).condition(
            Observations.exact(anchors, np.zeros(len(anchors)))
        )
        weights, told = np.full(len(trends), 1 / len(trends)), predictions(trends, data.x)
        fit = TransferFit(
            trends[0].fit.warp, trends, weights, np.diag(weights), told, residual, 0, _DISCREPANCY
        )
        trusted = np.ones(len(data), bool)
        return OutcomeModel(fit, self._sign, trends[0].log, trusted, [], borrowed=True)

    def fit(self, data: Observations) -> OutcomeModel:
        """Model the data. A numerical failure is survived, and reported as the model's fallback."""
        data = replace(data, y=data.y.clip(-LARGEST, LARGEST))
        keys = _keys(data)
        new = np.array([key not in self._keys for key in keys])
        self._keys, self._seen = set(keys), self._seen + int(new.sum())
        fallback = None
        try:
            if self._seen > self._review_at or self._surprises(data[new]):
                self._review(keys, data)
        except FloatingPointError as error:
            fallback = f"kept the last suspects, because the GP fit failed: {error}"
        trusted = np.array([key not in self._suspects for key in keys])
        fit, relation, failure = self._regress(_transformed(data[trusted], self._sign, self._log))
        rows = np.flatnonzero(~trusted).tolist()
        suspects = [replace(self._suspects[keys[row]], row=row) for row in rows]
        self._last = OutcomeModel(
            fit, self._sign, self._log, trusted, suspects, failure or fallback, relation
        )
        return self._last

    def _regress(self, data: Observations) -> tuple[Fit, Relation | None, str | None]:
        """Fit the results themselves or, if they follow the sources, what those leave of them."""
        data = tamed(data)
        relation = self._relate(data, warp := Warp.of(data.y))
        if relation and relation.holds and self._warps:
            some = data[spread_evenly(data.y, _AUXILIARY_ROWS)]
            warp = warp.bent(data.y, self._direct.fit(some, self._seen)[0].warp.power)
            relation = self._relate(data, warp)
        if not (relation and relation.holds):
            fit, fallback = self._direct.fit(data, self._seen)
            return fit, relation, fallback
        trends = list(self.trends.values())
        told = predictions(trends, data.x)
        left = _left(data, warp, told @ relation.weights)
        residual, fallback = self._residual.fit(left, self._seen)
        offset, scale = float(residual.warp.inverse(np.zeros(1))[0]), residual.warp.spread
        combined = TransferFit(
            warp, trends, relation.weights, relation.covariance, told, residual, offset, scale
        )
        return combined.with_source_variance(data.x), relation, fallback

    def _relate(self, data: Observations, warp: Warp) -> Relation | None:
        if not self.trends or np.ptp(data.y) == 0:
            return None
        trends = list(self.trends.values())
        return relate(self._judging_prior, trends, data.x, data.y, warp)

    def _surprises(self, new: Observations) -> bool:
        """Whether the last model is badly wrong about any of these new results."""
        if self._last is None or len(new) == 0:
            return False
        mean, variance = self._last.fit.measurement(new.x)
        variance += np.nan_to_num(self._last.errors(new)) ** 2
        errors = self._last.standardise(new.y) - mean
        errors = np.where(new.censored, self._sign * new.censored * errors, np.abs(errors))
        return bool((errors > np.maximum(_SURPRISING * variance**0.5, MATERIAL)).any())

    def _review(self, keys: list[bytes], data: Observations) -> None:
        """Decide anew which results to trust, and whether to take logarithms."""
        self._review_at = self._seen + (len(keys) if len(keys) >= FEWEST else 0)
        self._direct.due = self._residual.due = 0
        before = self._log, set(self._suspects)
        if self._screens:
            self._suspects = {keys[verdict.row]: verdict for verdict in self.screen(data)}
        trusted = np.array([key not in self._suspects for key in keys])
        self._log = self._may_log and _prefers_logs(self._judging_prior, data[trusted])
        if (self._log, set(self._suspects)) != before:
            self._direct.model.reset()
            self._residual.model.reset()

    def screen(self, data: Observations) -> list[Verdict]:
        """Return the results that the others contradict, and that no source accounts for."""
        verdicts = screen(self._judging_prior, tamed(data), only_extreme=self._auxiliary)
        if not (verdicts and self.trends):
            return verdicts
        signed = tamed(_transformed(data, self._sign, log=False))
        relation = self._relate(signed, warp := Warp.of(signed.y))
        if not (relation and relation.holds):
            return verdicts
        trend = predictions(list(self.trends.values()), data.x) @ relation.weights
        left = signed.y - warp.spread * trend
        misses = np.abs(left - np.median(left))
        return [
            each
            for each in verdicts
            if misses[each.row] > abs(data.y[each.row] - each.expected) / 2
        ]


def _left(data: Observations, warp: Warp, trend: Floats) -> Observations:
    """The standardised observations less a trend."""
    return replace(data, y=warp(data.y) - trend, sd=data.sd * warp.slope(data.y))


def _representatives(losses: Floats, most: int) -> Bools:
    """Choose at most `most` rows: a third the best, and the rest evenly through the others."""
    chosen, order = np.zeros(len(losses), bool), np.argsort(losses, kind="stable")
    best, rest = np.split(order, [most // 3])
    chosen[best] = chosen[rest[spread_evenly(losses[rest], most - len(best))]] = True
    return chosen


def _prefers_logs(prior: Prior, data: Observations) -> bool:
    """Whether the values are positive, and their logarithms are clearly easier to explain."""
    positive, data = data.y.min() > 0, data[data.censored == 0]  # A bound has no density.
    if not positive or len(data) == 0 or np.ptp(np.log(data.y)) == 0:
        return False
    data = data[spread_evenly(data.y, _COMPARED_ON)]
    logs = _transformed(data, 1.0, log=True)
    handicap = logs.y.mean() + _CLEARLY
    if np.log(Warp.of(data.y).spread / logs.y.std()) <= handicap:
        return False  # The histogram alone must favour logarithms before two fits are paid for.
    plain, logarithmic = (Regression(prior, warps=False).tune(each) for each in (data, logs))
    return bool(logarithmic - handicap > plain)
