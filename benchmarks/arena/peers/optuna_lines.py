"""Lets Optuna's GP sampler reach the same designs sooner, so that recording its curves is cheap.

On integers the sampler spends nearly all its time asking its acquisition function for one point
after another along a line. Here each line is put through that same function once, as a batch.
Never use this to measure Optuna's CPU time.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from unittest.mock import patch

import numpy as np
from optuna._gp import optim_mixed

from distopt.arrays import Floats


class _Line:
    """An acquisition function's values as one variable runs over its grid."""

    def __init__(self, acquisition: Any, point: Floats, column: int, grid: Floats) -> None:
        points = np.tile(point, (len(grid), 1))
        points[:, column] = grid
        self._column = column
        self._values = dict(zip(grid.tolist(), acquisition.eval_acqf_no_grad(points), strict=True))

    def eval_acqf_no_grad(self, point: Floats) -> float:
        return float(self._values[point[self._column]])


@contextmanager
def whole_lines() -> Iterator[None]:
    """While this is open, Optuna's own line search reads its values from a `_Line`."""
    search = optim_mixed._discrete_line_search

    def on_line(
        acquisition: Any, point: Floats, value: float, column: int, grid: Floats, tolerance: float
    ) -> Any:
        line: Any = _Line(acquisition, point, column, grid)
        return search(line, point, value, column, grid, tolerance)

    with patch.object(optim_mixed, "_discrete_line_search", on_line):
        yield
