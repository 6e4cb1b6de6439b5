"""BayBE's default recommender, on a list of candidates."""

from collections.abc import Sequence

import pandas as pd
from baybe import Campaign, Settings
from baybe.searchspace import SubspaceDiscrete
from baybe.targets import NumericalTarget

from benchmarks.arena.peers.cube import listed
from distopt.space import Design, Space


class BayBE:
    """Numbers are discrete parameters, and labels are one-hot. No design is recommended twice."""

    def __init__(self, space: Space, seed: int) -> None:
        Settings(random_seed=seed).activate()
        self._designs = space.decode(listed(space))
        table = pd.DataFrame(self._designs)
        self._table = table.loc[:, table.nunique() > 1]
        self._campaign = Campaign(
            SubspaceDiscrete.from_dataframe(self._table).to_searchspace(),
            NumericalTarget("loss", minimize=True).to_objective(),
            allow_recommending_already_measured=False,
        )

    def ask(self, n: int) -> list[Design]:
        chosen = self._campaign.recommend(n).merge(self._table.reset_index())
        return [self._designs[row] for row in chosen["index"]]

    def tell(self, designs: list[Design], values: Sequence[float]) -> None:
        measured = pd.DataFrame(designs)[self._table.columns]
        self._campaign.add_measurements(measured.assign(loss=values))
