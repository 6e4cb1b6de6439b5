"""Plays many episodes at once."""

from dataclasses import dataclass

import numpy as np
import torch

from distopt.arrays import Bools, Floats, Ints
from distopt.rl.network import Weights, best_output, q_values
from distopt.rl.options import AgentOptions
from distopt.rl.task import Task, Transitions
from distopt.surrogate.belief import Belief


@dataclass(frozen=True)
class Episodes:
    designs: Ints
    """Where each episode ended."""
    features: Floats
    actions: Floats
    allowed: Bools


def step_rewards(predicted: Floats) -> Floats:
    """Return M(s) − M(s′): (episodes, steps + 1) -> (episodes, steps)."""
    return predicted[:, :-1] - predicted[:, 1:]


class Rollout:
    """Keeps nothing between calls, so any worker gives the same result for a chunk."""

    def __init__(self, task: Task, options: AgentOptions) -> None:
        self._task, self._refine = task, options.refine

    def explore(
        self,
        weights: Weights,
        belief: Belief,
        starts: Ints,
        epsilon: Floats,
        rng: np.random.Generator,
    ) -> Transitions:
        """Play against the surrogate, which scores all the states in one call."""
        played = self._play(weights, starts, epsilon, rng)
        # Many steps leave their variable as it was, and with it the prediction.
        changed = np.ones(played.features.shape[:2], bool)
        changed[:, 1:] = (played.features[:, 1:] != played.features[:, :-1]).any(2)
        predicted = belief.loss(played.features[changed])[changed.cumsum() - 1]
        rewards = step_rewards(predicted.reshape(changed.shape))
        return self._task.transitions(played.features, played.actions, rewards, played.allowed)

    def build(
        self, weights: Weights, starts: Ints, epsilon: Floats, rng: np.random.Generator
    ) -> Ints:
        """Return the design that each episode ends in."""
        return self._play(weights, starts, epsilon, rng).designs

    def _play(
        self, weights: Weights, designs: Ints, epsilon: Floats, rng: np.random.Generator
    ) -> Episodes:
        task, n = self._task, len(designs)
        network = [torch.tensor(each) for each in weights]
        features, actions, masks = [task.space.features_at(designs)], [], []
        for step, column in enumerate(task.columns):
            low, high = task.lattice.span(designs, column)
            masks.append(task.allowed(step, low, high))
            q = q_values(network, torch.tensor(task.observe(features[-1], step)))
            output = best_output(q, masks[-1])
            greedy = task.level(step, output, designs[:, column])
            explores = rng.random(n) < epsilon
            level = np.where(explores, self._random_level(step, greedy, low, high, rng), greedy)
            actions.append(np.where(explores, task.position(step, level), output))
            designs = task.lattice.assign(designs, column, level)
            features.append(task.space.features_at(designs))
        return Episodes(designs, np.stack(features, 1), np.stack(actions, 1), np.stack(masks, 1))

    def _random_level(
        self, step: int, greedy: Ints, low: Ints, high: Ints, rng: np.random.Generator
    ) -> Ints:
        kind, place, size = rng.random((3, len(greedy)))
        anywhere: Ints = low + (place * (high - low + 1)).astype(np.int64)
        if not self._refine:
            return anywhere
        stride = ((self._task.extent[step] / 8 + 1) ** size).astype(np.int64)
        near: Ints = np.clip(greedy + np.where(place < 0.5, stride, -stride), low, high)
        return np.where(kind < 0.5, near, anywhere)
