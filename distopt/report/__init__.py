"""Statistics, figures and the report page of a sweep. Only `write_report` loads Matplotlib."""

from distopt.report.cases import Case, Runs, Trial
from distopt.report.comparisons import Comparison, compare
from distopt.report.loading import load_cases, load_results
from distopt.report.statistics import Paired, holm, mean_interval, paired, spread
from distopt.report.writing import write_report

__all__ = [
    "Case",
    "Comparison",
    "Paired",
    "Runs",
    "Trial",
    "compare",
    "holm",
    "load_cases",
    "load_results",
    "mean_interval",
    "paired",
    "spread",
    "write_report",
]
