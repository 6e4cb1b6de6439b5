"""The answer of a job or a campaign, and the statistics, figures and page of a sweep.

Names load on first use, since a campaign's answer needs neither Arrow nor pandas.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from distopt.report.cases import Case as Case
    from distopt.report.cases import Runs as Runs
    from distopt.report.cases import Trial as Trial
    from distopt.report.comparisons import Comparison as Comparison
    from distopt.report.comparisons import compare as compare
    from distopt.report.loading import load_cases as load_cases
    from distopt.report.loading import load_results as load_results
    from distopt.report.statistics import Paired as Paired
    from distopt.report.statistics import holm as holm
    from distopt.report.statistics import mean_interval as mean_interval
    from distopt.report.statistics import paired as paired
    from distopt.report.statistics import spread as spread
    from distopt.report.writing import write_report as write_report

_HOMES = {
    "Case": "cases",
    "Runs": "cases",
    "Trial": "cases",
    "Comparison": "comparisons",
    "compare": "comparisons",
    "load_cases": "loading",
    "load_results": "loading",
    "Paired": "statistics",
    "holm": "statistics",
    "mean_interval": "statistics",
    "paired": "statistics",
    "spread": "statistics",
    "write_report": "writing",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
