"""How many more evaluations a method needs in batches than one design at a time.

    python -m benchmarks.arena.batches auto

The level to reach is the best peer's median after 200 evaluations, as in the speed-up.
"""

from collections.abc import Mapping, Sequence

from benchmarks.arena import harness
from benchmarks.arena.cases import BUDGET, MAIN, OTHERS
from benchmarks.arena.standings import Standings, evaluations_to, median_curve


def batches_table(needed: Mapping[str, Sequence[int | None]], sizes: Sequence[int]) -> str:
    """Tabulate each problem's evaluations: single designs first, then each batch size."""
    rows: list[list[object]] = []
    ratios: list[list[float]] = [[] for _ in sizes]
    bound = [""] * len(sizes)
    for name, (single, *batched) in needed.items():
        rows.append([name, single or f"> {BUDGET}"])
        for i, count in enumerate(batched):
            cell = str(count or f"> {BUDGET}")
            if single:
                ratios[i].append((count or BUDGET) / single)
                bound[i] = bound[i] if count else "> "
                cell += f" ({'' if count else '> '}{ratios[i][-1]:.2f} ×)"
            rows[-1].append(cell)
    means = [
        f"{sign}{harness.geometric_mean(some):.2f} ×" if some else "–"
        for sign, some in zip(bound, ratios, strict=True)
    ]
    rows.append([f"Geometric mean of {len(ratios[0])}", "", *means])
    return harness.markdown(["Problem", "Single", *(f"Batches of {n}" for n in sizes)], rows)


def main() -> None:
    parser = harness.parser(__doc__, seeds=16)
    parser.add_argument("--sizes", type=int, nargs="+", default=[4, 16])
    choices = ["main", "others", *MAIN, *OTHERS]
    parser.add_argument("--problems", nargs="+", choices=choices, default=["main"], metavar="NAME")
    arguments = parser.parse_args()

    peers = Standings(harness.expand(arguments.problems))
    levels = {name: best[-1] for name in peers.runs if (best := peers.best(name)) is not None}
    needed: dict[str, list[int | None]] = {name: [] for name in levels}
    for size in (1, *arguments.sizes):
        ours = harness.play_all(
            list(levels), arguments.method, harness.seeds(arguments), size, arguments.processes
        )
        for name, own in ours.items():
            needed[name].append(evaluations_to(median_curve(own), levels[name]))
    print(
        f"Evaluations until the median of {arguments.seeds} runs of "
        f"`{harness.label(arguments.method)}` matches the best peer.\n"
    )
    print(f"{batches_table(needed, arguments.sizes)}\n\n{peers.gaps()}")


if __name__ == "__main__":
    main()
