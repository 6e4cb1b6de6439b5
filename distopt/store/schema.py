"""The columns of the stored tables. `docs/results.md` describes each."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

Row = dict[str, Any]


class TrialKey(NamedTuple):
    """What names a trial, in every table. `method` is the method's label."""

    problem: str
    dim: int
    method: str
    seed: int

    def __str__(self) -> str:
        return f"{self.problem}/{self.dim}d/{self.method}/seed{self.seed}"

    @classmethod
    def of(cls, row: Row) -> "TrialKey":
        return cls(*(row[name] for name in cls._fields))


KEYS = list(TrialKey._fields)
PHASES = ("fit_s", "rollout_s", "learn_s", "search_s", "evaluate_s")

_KEY = [
    ("problem", pa.string()),
    ("dim", pa.int32()),
    ("method", pa.string()),
    ("seed", pa.int64()),
]
_OUTCOMES = pa.map_(pa.string(), pa.float64())
_UNCERTAINTY = [
    ("sd", _OUTCOMES),  # known errors, by goal
    ("censored", pa.map_(pa.string(), pa.string())),  # "<" or ">", by goal
]
_PHASES = [(name, pa.float64()) for name in PHASES]

EVALUATIONS = pa.schema(
    [
        *_KEY,
        ("evaluation", pa.int32()),  # from 1, in the order asked
        ("round", pa.int32()),
        ("x", pa.list_(pa.float64())),
        ("value", pa.float64()),  # of the first objective; null where it was not measured
        ("best", pa.float64()),  # null until one has met the limits, and behind a gap
        ("status", pa.string()),  # "ok" or "failed"
        ("error", pa.string()),
        ("outcomes", _OUTCOMES),  # null where the one goal is "value"
        ("extras", pa.string()),  # JSON
        ("started", pa.timestamp("us", "UTC")),
        ("finished", pa.timestamp("us", "UTC")),
        ("node", pa.string()),
        ("files", pa.string()),  # a folder, relative to the results
        *_UNCERTAINTY,
        ("fidelity", pa.string()),
        ("cost", pa.float64()),  # null without fidelities
    ]
)

ROUNDS = pa.schema(
    [
        *_KEY,
        ("round", pa.int32()),
        ("evaluation", pa.int32()),  # the last one of the round
        ("proposer", pa.string()),
        ("ei", pa.float64()),
        ("log_ei", pa.float64()),
        ("loss", pa.float64()),
        ("episode_return", pa.float64()),
        ("epsilon", pa.float64()),
        ("gp_error", pa.float64()),
        ("transitions", pa.int64()),
        ("replay_size", pa.int64()),
        ("fallback", pa.string()),
        *_PHASES,
    ]
)

TRIALS = pa.schema(
    [
        *_KEY,
        ("status", pa.string()),  # "ok" or "failed"
        ("error", pa.string()),
        ("evaluations", pa.int32()),
        ("failed_evaluations", pa.int32()),
        ("best", pa.float64()),
        ("optimum", pa.float64()),  # of this seed's instance of the problem, where known
        ("node", pa.string()),
        ("actors", pa.int32()),
        ("attempts", pa.int32()),
        ("resumed", pa.int32()),  # evaluations taken from the store
        ("diverged", pa.bool_()),  # resuming did not repeat the stored designs
        ("cpu_seconds", pa.float64()),
        ("wall_seconds", pa.float64()),
        *_PHASES,
        ("stopped", pa.string()),  # "budget", "target", "exhausted" or "time_limit"
        ("cost", pa.float64()),  # of its evaluations; null without fidelities
    ]
)

EARLIER = pa.schema(
    [
        *_KEY[:2],
        ("source", pa.string()),
        ("design", pa.string()),  # JSON
        ("outcomes", _OUTCOMES),
        *_UNCERTAINTY,
        ("related", pa.bool_()),  # from a source that only informs the model
    ]
)

SCHEMAS = {"earlier": EARLIER, "evaluations": EVALUATIONS, "rounds": ROUNDS, "trials": TRIALS}
"""In the order of writing."""
TRIAL_TABLES = ("evaluations", "rounds", "trials")


def belonging(table: pa.Table, keys: Iterable[TrialKey]) -> pa.ChunkedArray:
    """Mark the rows of these trials."""
    labels = pa.array(["\0".join(map(str, key)) for key in keys], pa.string())
    parts = [table[name].cast(pa.string()) for name in KEYS]
    return pc.is_in(pc.binary_join_element_wise(*parts, "\0"), labels)
