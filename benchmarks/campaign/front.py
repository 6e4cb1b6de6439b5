"""Two goals on the alloy problem: the hypervolume of distopt's front against qLogNEHVI's.

    python benchmarks/campaign/front.py --seeds 3 --keep build/qlognehvi

Both get the same 20 initial alloys, then batches of 4 up to 100 evaluations. The reference point
is the worst initial value of each goal; qLogNEHVI is told it, and distopt is not.
"""

import argparse
import json
import time
import warnings
from pathlib import Path

import numpy as np
import torch
from botorch.acquisition.multi_objective.logei import qLogNoisyExpectedHypervolumeImprovement
from botorch.fit import fit_gpytorch_mll
from botorch.models import SingleTaskGP
from botorch.models.transforms import Normalize
from botorch.optim import optimize_acqf
from botorch.utils.multi_objective.box_decompositions import DominatedPartitioning
from gpytorch.mlls import ExactMarginalLogLikelihood

from distopt import Goal, Study
from distopt.problems.hea import hea_problem
from distopt.problems.hea.oracle import shipped_oracle

INITIAL, BATCH, BUDGET = 20, 4, 100
SPACE = hea_problem(10).space
GOALS = [Goal("strength", "maximize"), Goal("elongation", "maximize")]


def measure(x):
    """Return yield strength and elongation: (n, 10) -> (n, 2)."""
    return shipped_oracle().properties(x)[:, [0, 2]]


def hypervolume(y, reference):
    return float(
        DominatedPartitioning(torch.tensor(reference), torch.tensor(y)).compute_hypervolume()
    )


def ours(seed, method):
    study = Study(SPACE, method, seed=seed, initial=INITIAL, goals=GOALS, initial_design="random")

    def evaluate(designs):
        rows = measure(SPACE.encode(designs))
        return [dict(zip(study.goals.names, row, strict=True)) for row in rows]

    return np.vstack([each.x for each in study.rounds(evaluate, BUDGET, BATCH)])


def qlognehvi(seed, x):
    """BoTorch's stock loop, with the sum as an equality constraint and results rounded."""
    torch.manual_seed(seed)
    bounds = torch.tensor(list(SPACE.variables[0].components.values()), dtype=torch.float64).T
    whole = torch.arange(10), torch.ones(10, dtype=torch.float64), 1.0
    reference = measure(x).min(0).tolist()
    while len(x) < BUDGET:
        known = torch.tensor(x)
        model = SingleTaskGP(
            known, torch.tensor(measure(x)), input_transform=Normalize(10, bounds=bounds)
        )
        fit_gpytorch_mll(ExactMarginalLogLikelihood(model.likelihood, model))
        gain = qLogNoisyExpectedHypervolumeImprovement(model, reference, known, prune_baseline=True)
        found, _ = optimize_acqf(
            gain,
            bounds,
            q=BATCH,
            num_restarts=4,
            raw_samples=256,
            equality_constraints=[whole],
            sequential=True,
            options={"maxiter": 50, "n_burnin": 1000, "n_thinning": 8},
            retry_on_optimization_warning=False,
        )
        x = np.vstack([x, SPACE.values(SPACE.nearest(found.numpy()))])
    return x


def timed(run, *args):
    start = time.process_time()
    return {"x": run(*args).tolist(), "seconds": time.process_time() - start}


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--method", default="auto")
    parser.add_argument("--keep", type=Path, help="a folder for qLogNEHVI's runs, to use again")
    options = parser.parse_args()
    torch.set_num_threads(1)
    warnings.simplefilter("ignore")
    volumes = []
    print("seed  initial  distopt  qLogNEHVI  CPU s: distopt  qLogNEHVI")
    for seed in range(options.seeds):
        own = timed(ours, seed, options.method)
        start = own["x"][:INITIAL]
        kept = options.keep and options.keep / f"{seed}.json"
        peer = json.loads(kept.read_text()) if kept and kept.exists() else None
        if peer is None or peer["x"][:INITIAL] != start:
            peer = timed(qlognehvi, seed, np.array(start))
        if kept:
            kept.parent.mkdir(parents=True, exist_ok=True)
            kept.write_text(json.dumps(peer))
        reference = measure(start).min(0)
        volumes.append([hypervolume(measure(x), reference) for x in (start, own["x"], peer["x"])])
        cells = (*volumes[-1], own["seconds"], peer["seconds"])
        print("{:4} {:8.0f} {:8.0f} {:10.0f} {:15.1f} {:10.1f}".format(seed, *cells), flush=True)
    _, mine, theirs = np.mean(volumes, axis=0)
    print(f"mean hypervolume (MPa × %): {mine:.0f} against {theirs:.0f}, ratio {mine / theirs:.3f}")
    raise SystemExit(int(mine < theirs))


if __name__ == "__main__":
    main()
