"""Experiments as a pandas data frame."""

from collections.abc import Collection, Sequence
from typing import Any

import numpy as np
import pandas as pd

from distopt.experiments import Experiment
from distopt.goals import Goals


def experiments_frame(
    experiments: Collection[Experiment], variables: Sequence[str], goals: Goals
) -> pd.DataFrame:
    """Return a row for each experiment. A name that is taken gets its kind added in brackets."""
    columns: dict[str, list[Any]] = {}

    def add(name: str, kind: str, values: list[Any], always: bool = False) -> None:
        if always or any(value is not None for value in values):
            while name in columns:
                name = f"{name} ({kind})"
            columns[name] = values

    for name in dict.fromkeys([*variables, *(key for e in experiments for key in e.design)]):
        add(name, "variable", [each.design.get(name) for each in experiments], always=True)
    for name in goals.names:
        add(name, "goal", [each.outcomes.get(name, np.nan) for each in experiments], always=True)
        add(f"{name} sd", "goal", [each.sd.get(name) for each in experiments])
        add(f"{name} censored", "goal", [each.censored.get(name) for each in experiments])
    for name in ("state", "source", "error"):
        add(name, "experiment", [getattr(each, name) for each in experiments], name == "state")
    for name in dict.fromkeys(key for each in experiments for key in each.extras):
        add(name, "output", [each.extras.get(name) for each in experiments])
    return pd.DataFrame(columns, pd.Index([each.id for each in experiments], name="id"))
