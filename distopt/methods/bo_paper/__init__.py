"""The Bayesian optimisation that Xian et al. (2025) compare their agents with.

It is a reference, so it shares none of the remedies of `surrogate` and `methods.bo`. It follows
the authors' public scripts: an interpolating GP with one length scale, in the variables' own units;
EI over the best measurement, in the objective's own units; and SciPy's optimisers at their default
tolerances, from random starts. Where EI is tiny those stop at once, as they do for the authors.
"""

from typing import Literal

from distopt.methods.base import MethodSettings


class PaperBoSettings(MethodSettings):
    """The settings of `bo-paper`. It takes no `surrogate`, since its GP is what defines it."""

    name: Literal["bo-paper"]
    acquisition: Literal["ei", "logei"] = "ei"
    """What the optimiser climbs: the expected improvement, or its logarithm."""
