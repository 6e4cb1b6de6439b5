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

from benchmarks.arena import runs
from benchmarks.arena.cases import MAIN, OTHERS, PEERS, TABLES, case

Task = tuple[str, str, int]  # peer, problem, seed


def plan() -> Iterator[Task]:
    """Yield every run that the arena needs, the most needed first."""
    for peers, names, seeds in (
        (("optuna-gp", "botorch-logei", "botorch-turbo"), MAIN, 3),
        (("botorch-logei",), tuple(TABLES), 10),
        (("optuna-tpe", "cma-es"), MAIN + OTHERS, 8),
        (("botorch-turbo",), OTHERS, 3),
    ):
        yield from ((peer, name, s) for s in range(seeds) for peer in peers for name in names)


def record_next(tasks: Iterable[Task], store: Path, failed: set[Task]) -> bool:
    """Do the first task that is missing and that no other process holds. False if none is."""
    locks = Path(tempfile.gettempdir(), "distopt-arena")
    for task in tasks:
        peer, name, seed = task
        if task in failed:
            continue
        try:
            with FileLock(locks / f"{peer}.{name}.{seed}.lock", blocking=False):
                stored = runs.load(store, peer).get((name, seed))
                if stored and runs.is_current(stored, name, seed):
                    continue
                run = runs.play(case(name, seed), PEERS[peer], seed)
                runs.save(store, peer, name, seed, run)
        except Timeout:
            continue
        except Exception:
            print(f"{peer} on {name}, seed {seed}: failed\n{traceback.format_exc()}", flush=True)
            failed.add(task)
        else:
            print(f"{peer} on {name}, seed {seed}: {run.steps[-1][1]}, {run.cpu_s} s", flush=True)
        return True
    return False


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--store", type=Path, default=runs.STORE, help="the folder of curves")
    parser.add_argument("--peers", nargs="+", choices=list(PEERS), default=list(PEERS))
    names = [*MAIN, *OTHERS, *TABLES]
    parser.add_argument("--problems", nargs="+", choices=names, default=names, metavar="NAME")
    parser.add_argument("--stock", action="store_true", help="do not batch Optuna's line search")
    arguments = parser.parse_args()

    from benchmarks.arena.peers.optuna_lines import whole_lines

    importlib.import_module("torch").set_num_threads(1)
    tasks = [t for t in plan() if t[0] in arguments.peers and t[1] in arguments.problems]
    failed: set[Task] = set()
    with nullcontext() if arguments.stock else whole_lines():
        while record_next(tasks, arguments.store, failed):
            pass
    if failed:
        raise SystemExit(f"{len(failed)} runs failed: see above.")


if __name__ == "__main__":
    main()
