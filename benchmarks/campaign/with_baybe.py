"""A batch of 4 alloys from BayBE's default recommender: with_baybe.py WORKBOOK GOAL SEED.

The variables are continuous and the number of elements is free, which is BayBE's easier case.
"""

import sys

import pandas as pd
from baybe import Campaign, Settings
from baybe.constraints import ContinuousLinearConstraint
from baybe.parameters import NumericalContinuousParameter
from baybe.searchspace import SearchSpace
from baybe.targets import NumericalTarget

workbook, goal, seed = sys.argv[1:]
Settings(random_seed=int(seed)).activate()
table = pd.read_excel(workbook)
names = list(table.columns[1:15])
# BayBE is quicker with variables of order 1 than in the workbook's own units.
table[names[:10]] /= 100
table[names[10:]] /= table[names[10:]].max()
space = SearchSpace.from_product(
    [NumericalContinuousParameter(name, (table[name].min(), table[name].max())) for name in names],
    [ContinuousLinearConstraint(names[:10], "=", [1.0] * 10, 1.0)],
)
campaign = Campaign(space, NumericalTarget(goal).to_objective())
campaign.add_measurements(table[[*names, goal]])
print(campaign.recommend(4).to_csv())
