"""What a backtest shows: which method to use, and what it saves over random picks."""

from collections.abc import Iterator, Mapping

import numpy as np

from distopt.arrays import Floats, Ints
from distopt.direction import Direction, sign
from distopt.report import Runs, holm, paired
from distopt.report.comparisons import ALPHA
from distopt.words import count, show


def random_picks(size: int, good: int) -> int:
    """Return how many random picks give an even chance of one of the `good` best designs."""
    drawn = np.arange(size - good + 1)
    all_missed = np.cumprod((size - good - drawn) / (size - drawn))
    return int(np.argmax(all_missed <= 0.5 + 1e-12)) + 1


def advice(
    runs: Mapping[str, Runs],
    own: str,
    values: Floats,
    direction: Direction,
    uninformed: str | None = None,
) -> Iterator[str]:
    """Yield a table of the methods, the one to use, and its saving.

    Methods are judged by the logarithm of the rank of their best design so far, averaged over
    the run, which rewards both finding better designs and finding them sooner. `uninformed`
    labels the campaign's `own` method without its sources.
    """
    factor = sign(direction)
    ordered = np.sort(factor * values)
    curves = {label: each.curves() for label, each in runs.items()}
    # A rank counts the designs that are at least as good, so that ties favour nobody.
    slack = 1e-12 * np.abs(values).max()
    ranks = {k: np.searchsorted(ordered, factor * c + slack, "right") for k, c in curves.items()}
    scores = {label: np.log(each).mean(1) for label, each in ranks.items()}
    order = sorted(runs, key=lambda label: scores[label].mean())

    width = max(map(len, ["Method", *runs]))
    yield f"\n{'Method':<{width}}  Mean rank  Median best  Its rank  Picks to reach it  At random"
    for label in order:
        rank, picks = _reach(ranks[label])
        best = show(float(factor * ordered[rank - 1]), 5)
        chance = random_picks(len(values), rank)
        mean = np.exp(scores[label].mean())
        yield f"{label:<{width}}  {mean:9.1f}  {best:>11}  {rank:8,}  {picks:17}  {chance:9,}"
    yield "Mean rank: of the best design so far, over the whole replay. Lower is better."

    def beats(label: str, other: str) -> bool:
        """Test against `other`, allowing for the number of methods that could have won."""
        rivals = [each for each in runs if each != other]
        tests = [paired(dict(enumerate(scores[r])), dict(enumerate(scores[other]))) for r in rivals]
        p = holm([test.p_t for test in tests])[rivals.index(label)]
        return p is not None and p < ALPHA and scores[label].mean() < scores[other].mean()

    if uninformed:
        helped = "helped" if beats(own, uninformed) else "made no clear difference to"
        yield f"\nThe sources {'misled' if beats(uninformed, own) else helped} {own} here."
    leader = next(label for label in order if label != uninformed)
    if leader != own and beats(leader, own):
        choice = leader
        yield f'\nUse {leader}: it beat {own} here. Set method = "{leader}" in the campaign file.'
    else:
        choice = own
        ahead = "it did best here" if leader == own else f"the lead of {leader} may be chance"
        yield f"\nKeep {own}: {ahead}."
    if choice == "random" or not beats(choice, "random"):
        yield "No saving over random picks is shown. More seeds, or more rows, may show one."
        return
    rank, picks = _reach(ranks[choice])
    chance = random_picks(len(values), rank)
    found = "the best" if rank == 1 else f"one of the best {rank}"
    saving = f": {count(chance - picks, 'experiment')} saved" if chance > picks else ""
    yield (
        f"Half of its runs found {found} of the {len(values):,} designs within "
        f"{count(picks, 'experiment')}. Random picks need {chance:,} for the same{saving}."
    )


def _reach(ranks: Ints) -> tuple[int, int]:
    """Return the rank that half of the runs end at or above, and the pick by which half have."""
    median = np.sort(ranks, axis=0)[(len(ranks) - 1) // 2]
    return int(median[-1]), int(np.argmax(median == median[-1])) + 1
