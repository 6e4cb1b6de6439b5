"""Plays many episodes at once."""

from dataclasses import dataclass

import numpy as np

from distopt.arrays import Bools, Floats, Ints
from distopt.rl.network import Singles
from distopt.rl.options import AgentOptions
from distopt.rl.task import Task, Transitions, best_output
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
        weights: Singles,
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
        self, weights: Singles, starts: Ints, epsilon: Floats, rng: np.random.Generator
    ) -> Ints:
        """Return the design that each episode ends in."""
        return self._play(weights, starts, epsilon, rng).designs

    def _play(
        self, weights: Singles, designs: Ints, epsilon: Floats, rng: np.random.Generator
    ) -> Episodes:
        task, n = self._task, len(designs)
        parts = task.network.split(weights)
        features, actions, masks = [task.space.features_at(designs)], [], []
        chances, places = rng.random((2, task.steps, n))
        for step, column in enumerate(task.columns):
            low, high = task.lattice.span(designs, column)
            masks.append(task.allowed(step, low, high))
            explores = chances[step] < epsilon
            exploring = np.count_nonzero(explores)
            if exploring:
                level = low + (places[step] * (high - low + 1)).astype(np.int64)
                action = task.position(step, level)
            if exploring < n or self._refine:
                q = task.network.forward(parts, task.observe(features[-1], step))[-1]
                output = best_output(q, masks[-1])
                greedy = task.level(step, output, designs[:, column])
                if exploring and self._refine:
                    kind, size = rng.random((2, n))
                    stride = ((task.extent[step] / 8 + 1) ** size).astype(np.int64)
                    near = greedy + np.where(places[step] < 0.5, stride, -stride)
                    level = np.where(kind < 0.5, near.clip(low, high), level)
                    action = task.position(step, level)
                level = np.where(explores, level, greedy) if exploring else greedy
                action = np.where(explores, action, output) if exploring else output
            actions.append(action)
            designs = task.lattice.assign(designs, column, level)
            features.append(task.space.features_at(designs))
        return Episodes(designs, np.stack(features, 1), np.stack(actions, 1), np.stack(masks, 1))
