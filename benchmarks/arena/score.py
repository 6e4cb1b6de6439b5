"""Run one of our methods in the arena, and compare it with the peers' stored curves.

python -m benchmarks.arena.score auto
python -m benchmarks.arena.score auto --problems main bbob-8 --first-seed 1000 --seeds 4
"""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from benchmarks.arena import harness
from benchmarks.arena.cases import BUDGET, MAIN, OTHERS, PEERS, TABLES
from benchmarks.arena.runs import Run
from benchmarks.arena.standings import Standings, evaluations_to, median_curve, speed_up

Runs = Mapping[str, Sequence[Run]]


def functions_table(ours: Runs, peers: Standings) -> str:
    """Return each optimiser's final median and our speed-up, a row for each function."""
    present = [peer for peer in PEERS if any(peer in peers.runs[name] for name in ours)]
    rows, ratios = [], []
    for name, own in ours.items():
        curve, best, theirs = median_curve(own), peers.best(name), peers.runs[name]
        finals = [_final(theirs[peer]) if peer in theirs else "–" for peer in present]
        verdict = ["–", "no peer run"]
        if best is not None:
            ratios.append(speed_up(curve, best))
            verdict = [str(evaluations_to(curve, best[-1]) or "never"), f"{ratios[-1]:.2f}"]
        rows.append([name, *finals, _final(own), *verdict])
    header = ["Problem", *present, "ours", "Best peer matched at", "Speed-up"]
    return f"{harness.markdown(header, rows)}\n\n{_summary('speed-up', ratios, len(ours))}"


def tables_table(ours: Runs, peers: Standings) -> str:
    """Return how many top designs were found, and the best one's rank, a row for each table."""
    rows, ratios = [], []
    for name, own in ours.items():
        theirs = peers.runs[name].get("botorch-logei")
        if not theirs:
            rows.append([name, "–", _hits(own), "no peer run", "–", _rank(own)])
            continue
        ratios.append(_mean_hits(own) / _mean_hits(theirs))
        ratio = f"{ratios[-1]:.2f}"
        rows.append([name, _hits(theirs), _hits(own), ratio, _rank(theirs), _rank(own)])
    header = [
        *("Table", "Top 5 % found: botorch-logei", "ours", "Ratio"),
        *("Best one's rank, median / mean: botorch-logei", "ours"),
    ]
    return f"{harness.markdown(header, rows)}\n\n{_summary('ratio', ratios, len(ours))}"


def figure(ours: Runs, peers: Standings, label: str) -> bytes:
    """Draw every optimiser's median curve, a panel for each function, as a PNG."""
    # Every process of the pool imports this module, and none of them draws.
    from distopt.report.canvas import Canvas, journal_style, logarithmic

    with journal_style():
        canvas = Canvas(list(ours), height=1.9)
        for panel, (name, own) in zip(canvas.panels, ours.items(), strict=True):
            for who, some in {**peers.runs[name], label: own}.items():
                number = [label, *PEERS].index(who)
                look = {"color": f"C{number}", "linewidth": 1.0 if number else 2.0}
                panel.plot(range(20, BUDGET + 1), abs(median_curve(some))[19:], **look)
                canvas.key(who, look)
            if name.startswith("rosenbrock"):
                logarithmic(panel)
            panel.set(xlabel="Evaluations", ylabel="FOM" if name == "hea" else "Regret")
        return canvas.finish("arena", "", "").files["png"]


def _final(some: Sequence[Run]) -> str:
    # Only hea has negative scores: with no known optimum, its score is minus its figure of merit.
    return f"{abs(median_curve(some)[-1]):.4g} ({len(some)})"


def _mean_hits(some: Sequence[Run]) -> float:
    return sum(run.hits or 0 for run in some) / len(some)


def _hits(some: Sequence[Run]) -> str:
    return f"{_mean_hits(some):.1f} ({len(some)})"


def _rank(some: Sequence[Run]) -> str:
    ranks = [run.steps[-1][1] for run in some]
    return f"{np.median(ranks):g} / {np.mean(ranks):.1f}"


def _summary(what: str, ratios: Sequence[float], problems: int) -> str:
    if not ratios:
        return "No peer run to compare with."
    return (
        f"Geometric mean {what}: **{harness.geometric_mean(ratios):.2f}**, "
        f"over {len(ratios)} of {problems} problems. Lowest: {min(ratios):.2f}."
    )


def main() -> None:
    parser = harness.parser(__doc__, seeds=16)
    parser.add_argument("--batch", type=int, default=1)
    parser.add_argument(
        "--problems",
        nargs="+",
        choices=[*harness.GROUPS, *MAIN, *OTHERS, *TABLES],
        default=list(harness.GROUPS),
        metavar="NAME",
        help="problems, or the groups main, others and tables (default: all)",
    )
    parser.add_argument("--figure", type=Path, help="draw the main problems into this PNG file")
    arguments = parser.parse_args()
    names, seeds = harness.expand(arguments.problems), harness.seeds(arguments)
    if "DISTOPT_DATA" not in os.environ and set(names) & set(TABLES):
        print("The measured tables are left out: DISTOPT_DATA is not set.\n")
        names = [name for name in names if name not in TABLES]

    peers = Standings(names)
    print(
        f"Ours is `{harness.label(arguments.method)}` in batches of {arguments.batch}, on seeds "
        f"{seeds[0]} to {seeds[-1]}. Functions: median regret after 200 evaluations (for hea, the "
        "figure of merit: higher is better). Seeds are counted in brackets.\n"
    )
    for title, group, table in (
        ("Main problems", MAIN, functions_table),
        ("Other functions", OTHERS, functions_table),
        ("Measured tables", TABLES, tables_table),
    ):
        if chosen := [name for name in names if name in group]:
            ours = harness.play_all(
                chosen, arguments.method, seeds, arguments.batch, arguments.processes
            )
            print(f"### {title}\n\n{table(ours, peers)}\n", flush=True)
            if arguments.figure and group is MAIN:
                arguments.figure.write_bytes(figure(ours, peers, harness.label(arguments.method)))
    print(peers.gaps())


if __name__ == "__main__":
    main()
