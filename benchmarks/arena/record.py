"""Run the peers wherever their stored curves are missing or out of date.

    python -m benchmarks.arena.record

Stop it at any time and start it again. Several copies share the work.
"""

import argparse
import importlib
import tempfile
import traceback
from collections.abc import Iterable, Iterator
from contextlib import nullcontext
from pathlib import Path

from filelock import FileLock, Timeout

from benchmarks.arena import harness, runs
from benchmarks.arena.cases import MAIN, OTHERS, PEERS, SEEDS, SUITE, case
from benchmarks.arena.peers.solvers import SOLVERS

Task = tuple[str, str, int]  # peer, problem, seed


def plan() -> Iterator[Task]:
    """Yield every run that the arena needs, the most needed first."""
    for peers, names, seeds in (
        (("optuna-gp", "botorch-logei", "botorch-turbo"), MAIN, 3),
        (("optuna-tpe", "cma-es"), MAIN + OTHERS, 8),
        (("botorch-turbo",), OTHERS, 3),
        *((tuple(SOLVERS), SUITE[group], seeds) for group, seeds in SEEDS.items()),
    ):
        yield from ((peer, name, s) for s in range(seeds) for peer in peers for name in names)


def record(tasks: Iterable[Task], store: Path) -> int:
    """Do each task that is missing and that no other process holds; count those that fail."""
    locks, failed = Path(tempfile.gettempdir(), "distopt-arena"), 0
    for peer, name, seed in tasks:
        try:
            with FileLock(locks / f"{peer}.{name.replace('/', '.')}.{seed}.lock", blocking=False):
                stored = runs.load(store, peer).get((name, seed))
                if stored and runs.is_current(stored, name, seed):
                    continue
                run = runs.play(case(name, seed), PEERS[peer], seed)
                runs.save(store, peer, name, seed, run)
        except Timeout:
            continue
        except Exception:
            print(f"{peer} on {name}, seed {seed}: failed\n{traceback.format_exc()}", flush=True)
            failed += 1
        else:
            print(f"{peer} on {name}, seed {seed}: {run.steps[-1][1]}, {run.cpu_s} s", flush=True)
    return failed


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--store", type=Path, default=runs.STORE, help="the folder of curves")
    parser.add_argument("--peers", nargs="+", choices=list(PEERS), default=list(PEERS))
    harness.add_problems(parser, list(harness.SCORED))
    parser.add_argument("--stock", action="store_true", help="do not batch Optuna's line search")
    arguments = parser.parse_args()

    from benchmarks.arena.peers.optuna_lines import whole_lines

    importlib.import_module("torch").set_num_threads(1)
    names = harness.expand(arguments.problems)
    tasks = [task for task in plan() if task[0] in arguments.peers and task[1] in names]
    with nullcontext() if arguments.stock else whole_lines():
        failed = record(tasks, arguments.store)
    if failed:
        raise SystemExit(f"{failed} runs failed: see above.")


if __name__ == "__main__":
    main()
