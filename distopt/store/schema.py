"""The columns of the stored tables. `docs/results.md` describes each."""

from typing import Any, NamedTuple

import pyarrow as pa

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
_PHASES = [(name, pa.float64()) for name in PHASES]

EVALUATIONS = pa.schema(
    [
        *_KEY,
        ("evaluation", pa.int32()),  # from 1, without gaps
        ("round", pa.int32()),
        ("x", pa.list_(pa.float64())),
        ("value", pa.float64()),  # null where the evaluation failed
        ("best", pa.float64()),  # null until one has succeeded
        ("status", pa.string()),  # "ok" or "failed"
        ("error", pa.string()),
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
    ]
)

SCHEMAS = {"evaluations": EVALUATIONS, "rounds": ROUNDS, "trials": TRIALS}
