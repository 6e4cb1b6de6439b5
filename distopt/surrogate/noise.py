"""Known errors and censored results, as the Gaussian noise that a GP can condition on."""

import math
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import erfcx

from distopt.arrays import Bools, Floats, Ints
from distopt.surrogate.model import Observations

_EP_STEPS, _EP_DAMPING, _EP_TOLERANCE = 20, 0.6, 0.01
_VAGUEST = 1e4
"""The variance of a bound that says nothing, on the standardised scale."""
_SURE = 30.0
"""So many standard deviations from a bound, the truncated moments would be lost to rounding."""
_VAGUE, _PLAUSIBLE = 3.0, 3.0
"""An error is vague at so many times the median one; a value may be off by so many errors."""


@dataclass(frozen=True)
class Noise:
    """What sets some observations apart from exact ones with a common, learned noise.

    A censored one stands in as a standardised value `shift` from its bound, with the variance
    `slack`: its site in expectation propagation.
    """

    sd: Floats
    """The known errors in the values' units; 0 where unknown."""
    share: Floats
    """Each row's share of the learned noise."""
    censored: Bools
    shift: Floats
    slack: Floats

    @classmethod
    def of(cls, data: Observations) -> "Noise":
        """Let every row have the learned noise, and bounds count as values."""
        zeros = np.zeros(len(data))
        return cls(np.nan_to_num(data.sd), zeros + 1, data.censored != 0, zeros, zeros)

    def with_share(self, rows: Bools, share: float) -> "Noise":
        """Give some rows only a share of the learned noise."""
        return replace(self, share=np.where(rows, share, 1.0))

    def variances(self, learned: float, slopes: Floats) -> Floats:
        """Return each row's variance, where the warp has these `slopes`."""
        known: Floats = np.minimum(self.sd * slopes, _VAGUEST) ** 2
        return self.share * learned + known + self.slack

    def with_sites(self, offsets: Floats, covariance: Floats, sides: Ints) -> "Noise":
        """Set the censored rows, given their joint prediction from the others less their bounds."""
        shift, slack = np.zeros((2, len(self.sd)))
        shift[self.censored], slack[self.censored] = _sites(offsets, covariance, sides)
        return replace(self, shift=shift, slack=slack)


def _sites(mean: Floats, covariance: Floats, sides: Ints) -> tuple[Floats, Floats]:
    """Gaussian stand-ins for the news that each entry of a normal vector lies on one side of 0.

    This is expectation propagation with parallel updates (Rasmussen and Williams 2006, section
    3.6), for a likelihood that is a step. It returns the sites' means and variances.
    """
    precision, pull = np.full(len(mean), 1 / _VAGUEST), mean / _VAGUEST
    for _ in range(_EP_STEPS):
        inverse = np.linalg.inv(covariance + np.diag(1 / precision))
        left_out = 1 / inverse.diagonal()
        centre = pull / precision - left_out * (inverse @ (pull / precision - mean))
        sd = np.sqrt(np.maximum(left_out - 1 / precision, 1e-10))
        margin = (sides * centre / sd).clip(-_SURE, _SURE)
        hazard = math.sqrt(2 / math.pi) / erfcx(-margin / math.sqrt(2))
        removed = hazard * (hazard + margin)  # the share of the variance that truncation removes
        wanted = np.maximum(removed / (1 - removed) / sd**2, 1 / _VAGUEST)
        site = sides * sd * (margin + 1 / (hazard + margin))
        site = np.where(margin < _SURE, site, centre)
        change = np.abs(wanted - precision) / (precision + 1 / sd**2)
        precision = precision + _EP_DAMPING * (wanted - precision)
        pull = pull + _EP_DAMPING * (wanted * site - pull)
        if change.max() < _EP_TOLERANCE:
            break
    return pull / precision, 1 / precision


def tamed(data: Observations) -> Observations:
    """Bring far-off values that say next to nothing, such as 900 ± 500 or <1e6, near the others.

    They would otherwise set the scale on which all are modelled.
    """
    if data.is_plain:
        return data
    sd = np.nan_to_num(data.sd)
    firm = data.y[(sd <= _VAGUE * np.median(sd)) & (data.censored == 0)]
    if len(firm) == 0 or (span := np.ptp(firm)) == 0:
        return data
    move = data.y.clip(firm.min() - span, firm.max() + span) - data.y
    vague = (sd > span) & (np.abs(move) <= _PLAUSIBLE * sd)
    return replace(data, y=data.y + move * (vague | (move * data.censored > 0)))
