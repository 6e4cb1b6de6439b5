"""What the arena's scripts share: arguments, a pool of processes, and Markdown tables."""

import argparse
import json
import resource
import sys
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from typing import Any, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from benchmarks.arena.cases import GROUPS, SEEDS, case
from benchmarks.arena.runs import Method, Pace, Run, play
from distopt import DistoptError, Range, Space, optimize
from distopt.methods import resolve

T = TypeVar("T")

SCORED = (*SEEDS, "main", "others")


def method(text: str) -> Method:
    """Read a method from the command line: its name, or JSON with its settings."""
    try:
        spec: Method = json.loads(text) if text.startswith("{") else text
        resolve(spec)
    except (DistoptError, json.JSONDecodeError) as error:
        raise argparse.ArgumentTypeError(str(error)) from None
    return spec


def label(spec: Method) -> str:
    """Name a method as it was given."""
    return spec if isinstance(spec, str) else json.dumps(spec)


def parser(description: str | None, seeds: int | None) -> argparse.ArgumentParser:
    """Return a parser for one method and its seeds."""
    result = argparse.ArgumentParser(
        description=description, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    result.add_argument("method", type=method, help='a name, or JSON: {"name": "dqn", ...}')
    result.add_argument("--seeds", type=int, default=seeds, help="how many of each problem")
    result.add_argument("--first-seed", type=int, default=0, help="tune from 1000, never from 0")
    result.add_argument("--processes", type=int, default=2)
    return result


def add_problems(parser: argparse.ArgumentParser, default: list[str]) -> None:
    """Add the option that names problems, or groups of them."""
    parser.add_argument(
        "--problems",
        nargs="+",
        choices=[*GROUPS, *expand(GROUPS)],
        default=default,
        metavar="NAME",
        help=f"problems, or the groups {', '.join(GROUPS)} (default: {' '.join(default)})",
    )


def seeds(arguments: argparse.Namespace, otherwise: int = 16) -> range:
    """Return the seeds that the arguments of `parser` ask for."""
    return range(arguments.first_seed, arguments.first_seed + (arguments.seeds or otherwise))


def expand(names: Iterable[str]) -> list[str]:
    """Replace each group's name by its problems."""
    return list(dict.fromkeys(each for name in names for each in GROUPS.get(name, (name,))))


def _play(name: str, spec: Method, seed: int, pace: Pace) -> Run:
    return play(case(name, seed), spec, seed, pace, stop_early=True)


def play_all(
    names: Sequence[str], spec: Method, seeds: range, pace: Pace, processes: int
) -> dict[str, list[Run]]:
    """Run a method on each of the arena's problems `names`, once for each seed."""
    tasks = [(name, spec, seed, pace) for name in names for seed in seeds]
    runs = iter(in_pool(_play, tasks, processes))
    return {name: [next(runs) for _ in seeds] for name in names}


def in_pool(function: Callable[..., T], tasks: Sequence[Sequence[Any]], processes: int) -> list[T]:
    """Call `function` on each task's arguments in a pool of new processes; results in order."""
    with ProcessPoolExecutor(processes, get_context("spawn")) as pool:
        return list(pool.map(function, *zip(*tasks, strict=True)))


def alone(function: Callable[..., T], *arguments: Any) -> T:
    """Call `function` in a process of its own, so that its peak memory is its own."""
    return in_pool(function, [arguments], 1)[0]


def warm_up(spec: Method) -> None:
    """Load what a method loads on first use, so that a timing leaves imports out."""
    space = Space([Range("x", 0, 1, step=0.01)])
    optimize(lambda design: (design["x"] - 0.3) ** 2, space, 6, spec, initial=5)


def peak_mib() -> float:
    """Return this process's peak resident memory."""
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return peak / 2**20 if sys.platform == "darwin" else peak / 2**10


def geometric_mean(ratios: Sequence[float]) -> float:
    """Return the geometric mean, which is 0 if any ratio is."""
    return float(np.prod(ratios) ** (1 / len(ratios)))


def ratio(changes: ArrayLike) -> str:
    """Spell paired differences of logarithms as a ratio, with its 95 % bootstrap interval.

    Each entry is one pair of runs, and the pairs are resampled.
    """
    pairs = np.ravel(changes)
    drawn = np.random.default_rng(0).choice(pairs, (4000, len(pairs))).mean(1)
    low, high = np.exp(np.quantile(drawn, [0.025, 0.975]))
    return f"{np.exp(pairs.mean()):.2f} ({low:.2f} to {high:.2f})"


def duel(
    score: str,
    peer: str,
    spec: Method,
    pairs: Sequence[tuple[Run, Run]],
    points: Sequence[int],
    floor: float = 0.0,
) -> str:
    """Tabulate the geometric-mean scores of a peer's runs and ours, after so many evaluations."""
    scores = [[run.curve(max(points))[np.array(points) - 1] for run in each] for each in pairs]
    theirs, ours = np.log(np.maximum(scores, floor)).swapaxes(0, 1)
    rows = [
        [peer, *np.exp(theirs.mean(0)).round(2)],
        [f"`{label(spec)}`", *np.exp(ours.mean(0)).round(2)],
        [f"Ours over {peer}'s", *map(ratio, (ours - theirs).T)],
    ]
    return markdown([score, *(f"At {n}" for n in points)], rows)


def markdown(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """Return a Markdown table."""
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join("| " + " | ".join(map(str, line)) + " |" for line in lines)
