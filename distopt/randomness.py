"""Random numbers addressed by purpose, so that neither placement nor a restart changes them."""

from enum import IntEnum

import numpy as np


class Role(IntEnum):
    """Who draws. The numbers are part of every stored result: never reassign them."""

    INITIAL = 0
    PROBLEM = 1
    SEARCH = 2
    NETWORK = 3
    ROLLOUT = 4
    REPLAY = 5
    GOALS = 7
    SURROGATE = 9


def stream(seed: int, role: Role, round_: int = 0, chunk: int = 0) -> np.random.Generator:
    """Return the generator at one address."""
    key = (role.value, round_, chunk)
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=key))
