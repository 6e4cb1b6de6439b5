"""BayBE's default recommender on the pairs of tables, with the source as a `TaskParameter`.

    DISTOPT_DATA=... python -m benchmarks.knowledge.baybe_task --seeds 1

It needs `pip install baybe`, and adds its runs to the file that `sources.py` reads.
"""

import argparse
import json
import time
from pathlib import Path

import numpy as np

from benchmarks.knowledge.pairs import SCORED, Kind, pair

STORE = Path(__file__).with_name("baybe_runs.jsonl")
BUDGET, BATCH = 20, 2


def play(name: str, kind: Kind, seed: int) -> list[int]:
    """Return the best rank after each batch."""
    import pandas as pd
    from baybe import Campaign, Settings
    from baybe.parameters import TaskParameter
    from baybe.searchspace import SubspaceDiscrete
    from baybe.targets import NumericalTarget

    Settings(random_seed=seed).activate()
    tables = pair(name)
    results, pool = tables.results(), pd.DataFrame(tables.target[0])
    task = TaskParameter("task", ("source", "target"), active_values=("target",))
    campaign = Campaign(
        SubspaceDiscrete.from_dataframe(pool.assign(task="target"), [task]).to_searchspace(),
        NumericalTarget("loss", minimize=True).to_objective(),
        allow_recommending_already_measured=False,
    )
    designs, values = tables.source(kind, seed)
    # BayBE standardises all tasks together, so it gets the source on the scale as published.
    values = values / 30 + np.mean(tables.related[1]) - np.mean(values / 30)
    campaign.add_measurements(pd.DataFrame(designs).assign(task="source", loss=values))
    ranks: list[int] = []
    while len(ranks) < BUDGET:
        chosen = campaign.recommend(BATCH)
        found = [results[frozenset(row.items())] for row in chosen[pool.columns].to_dict("records")]
        campaign.add_measurements(chosen.assign(loss=[value for value, _ in found]))
        ranks += [rank for _, rank in found]
    return np.minimum.accumulate(ranks)[BATCH - 1 :: BATCH].tolist()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=1)
    for seed in range(parser.parse_args().seeds):
        for name in SCORED:
            for kind in ("related", "shuffled"):
                start = time.process_time()
                run = {"pair": name, "kind": kind, "seed": seed, "ranks": play(name, kind, seed)}
                with STORE.open("a") as store:
                    print(
                        json.dumps(run | {"cpu_s": round(time.process_time() - start, 1)}),
                        file=store,
                    )


if __name__ == "__main__":
    main()
