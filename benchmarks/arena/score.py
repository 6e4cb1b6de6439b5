"""Run one of our methods in the arena, and compare it with the peers' stored curves.

python -m benchmarks.arena.score auto
python -m benchmarks.arena.score auto --problems affine main --first-seed 1000 --seeds 2
"""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from benchmarks.arena import harness
from benchmarks.arena.cases import BUDGET, GROUPS, MAIN, PEERS, SEEDS, SUITE
from benchmarks.arena.peers.solvers import SOLVERS
from benchmarks.arena.runs import Pace, Run
from benchmarks.arena.standings import (
    Standings,
    evaluations_to,
    log_regrets,
    median_curve,
    speed_up,
)
from distopt.arrays import Floats

Runs = Mapping[str, Sequence[Run]]
_SHARES = (0.25, 0.5, 1.0)


def suite_table(ours: Runs, seeds: range, peers: Standings) -> str:
    """Return geometric means of the regret along the budget, and of each function's at its end.

    Runs are paired by instance. The best peer is the one whose mean is lowest at that point.
    """
    entrants = {
        peer: {name: [peers.runs[name][peer][seed] for seed in seeds] for name in ours}
        for peer in SOLVERS
        if all(seed in peers.runs[name].get(peer, {}) for name in ours for seed in seeds)
    }
    theirs, own = {peer: _logs(runs) for peer, runs in entrants.items()}, _logs(ours)
    everyone = {**theirs, "ours": own}
    rows = [[who, *_means(logs.reshape(-1, len(_SHARES)))] for who, logs in everyone.items()]
    if theirs:
        points = zip(own.T, *(logs.T for logs in theirs.values()), strict=True)
        ratios = [harness.ratio(mine - min(others, key=np.mean)) for mine, *others in points]
        rows.append(["ours over the best peer", *ratios])
    header = ["Regret after this share of the budget", *(f"{share:g}" for share in _SHARES)]
    ends = np.stack([logs[:, :, -1] for logs in everyone.values()], axis=2)
    each = [[name, *_means(logs)] for name, logs in zip(ours, ends, strict=True)]
    return (
        f"{harness.markdown(header, rows)}\n\n{harness.markdown(['At the end', *everyone], each)}"
    )


def _logs(runs: Runs) -> Floats:
    """(problems, seeds, shares)"""
    return np.array([[log_regrets(run, name, _SHARES) for run in runs[name]] for name in runs])


def _means(logs: Floats) -> list[str]:
    return [f"{mean:.3g}" for mean in np.exp(logs.mean(0))]


def functions_table(ours: Runs, peers: Standings) -> str:
    """Return each optimiser's final median and our speed-up, a row for each function."""
    present = [peer for peer in PEERS if any(peer in peers.runs[name] for name in ours)]
    rows, ratios = [], []
    for name, own in ours.items():
        curve, best, theirs = median_curve(own), peers.best(name), peers.runs[name]
        finals = [_final([*theirs[peer].values()]) if peer in theirs else "–" for peer in present]
        verdict = ["–", "no peer run"]
        if best is not None:
            ratios.append(speed_up(curve, best))
            verdict = [str(evaluations_to(curve, best[-1]) or "never"), f"{ratios[-1]:.2f}"]
        rows.append([name, *finals, _final(own), *verdict])
    header = ["Problem", *present, "ours", "Best peer matched at", "Speed-up"]
    return f"{harness.markdown(header, rows)}\n\n{_summary(ratios, len(ours))}"


def figure(ours: Runs, peers: Standings, label: str) -> bytes:
    """Draw every optimiser's median curve, a panel for each function, as a PNG."""
    # Every process of the pool imports this module, and none of them draws.
    from distopt.report.canvas import Canvas, journal_style, logarithmic

    with journal_style():
        canvas = Canvas(list(ours), height=1.9)
        for panel, (name, own) in zip(canvas.panels, ours.items(), strict=True):
            theirs = {peer: [*some.values()] for peer, some in peers.runs[name].items()}
            for who, some in {**theirs, label: own}.items():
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


def _summary(ratios: Sequence[float], problems: int) -> str:
    if not ratios:
        return "No peer run to compare with."
    return (
        f"Geometric mean speed-up: **{harness.geometric_mean(ratios):.2f}**, "
        f"over {len(ratios)} of {problems} problems. Lowest: {min(ratios):.2f}."
    )


def main() -> None:
    parser = harness.parser(__doc__, seeds=None)
    harness.add_problems(parser, list(harness.SCORED))
    parser.add_argument("--batch", type=int, default=1)
    parser.add_argument("--own-start", action="store_true", help="use the default first designs")
    parser.add_argument("--figure", type=Path, help="draw the main problems into this PNG file")
    arguments = parser.parse_args()
    names, label = harness.expand(arguments.problems), harness.label(arguments.method)
    peers, pace = Standings(names), Pace(arguments.batch, own_start=arguments.own_start)

    print(f"Ours is `{label}` in batches of {arguments.batch}, from seed {arguments.first_seed}.\n")
    for title, group in GROUPS.items():
        if not (chosen := [name for name in names if name in group]):
            continue
        seeds = harness.seeds(arguments, SEEDS.get(title, 1) if title in SUITE else 16)
        ours = harness.play_all(chosen, arguments.method, seeds, pace, arguments.processes)
        table = suite_table(ours, seeds, peers) if title in SUITE else functions_table(ours, peers)
        print(f"### {title}, {len(seeds)} of each\n\n{table}\n", flush=True)
        if arguments.figure and group is MAIN:
            arguments.figure.write_bytes(figure(ours, peers, label))
    print(peers.gaps())


if __name__ == "__main__":
    main()
