"""A sweep's results: Parquet tables and a manifest, in a folder or at a `pyarrow.fs` URI."""

from distopt.store.folder import Folder, StoreError
from distopt.store.manifest import Column, Manifest, MethodRecord, ProblemRecord
from distopt.store.reader import Results, load, read_manifest, read_table
from distopt.store.schema import EVALUATIONS, KEYS, PHASES, ROUNDS, TRIALS, TrialKey

__all__ = [
    "EVALUATIONS",
    "KEYS",
    "PHASES",
    "ROUNDS",
    "TRIALS",
    "Column",
    "Folder",
    "Manifest",
    "MethodRecord",
    "ProblemRecord",
    "Results",
    "StoreError",
    "TrialKey",
    "load",
    "read_manifest",
    "read_table",
]
