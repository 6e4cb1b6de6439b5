"""Plays many episodes at once, by the network alone."""

from dataclasses import dataclass

import numpy as np

from distopt.arrays import Bools, Floats, Ints
from distopt.rl.network import Singles
from distopt.rl.options import AgentOptions
from distopt.rl.replay import Experience
from distopt.rl.task import Task, best_output
from distopt.surrogate.belief import Belief

_LONGEST_NEAR_MOVE = 1 / 8
"""With `refine`, half of the random actions lie within this share of the greedy one's range."""


@dataclass(frozen=True)
class Transitions(Experience):
    """An action is a position among the outputs. `allowed` marks those open in the next state."""

    last: Bools
    action: Singles
    next_state: Singles
    allowed: Bools


@dataclass(frozen=True)
class Episodes:
    """Each array is (episodes, steps, ...), and `features` also has the last state."""

    features: Floats
    actions: Floats
    allowed: Bools

    def transitions(self, task: Task, rewards: Floats) -> Transitions:
        states = task.observe(self.features, slice(None))
        return Transitions(
            state=states[:, :-1].reshape(-1, states.shape[2]),
            reward=rewards.astype(np.float32).ravel(),
            last=np.tile(np.arange(task.steps) == task.steps - 1, len(states)),
            action=self.actions.astype(np.float32).ravel(),
            next_state=states[:, 1:].reshape(-1, states.shape[2]),
            allowed=np.roll(self.allowed, -1, axis=1).reshape(-1, task.outputs),
        )


def step_rewards(predicted: Floats) -> Floats:
    """Return M(s) − M(s′): (episodes, steps + 1) -> (episodes, steps)."""
    return predicted[:, :-1] - predicted[:, 1:]


def gumbel(rng: np.random.Generator, shape: tuple[int, ...]) -> Singles:
    """Return the noise that makes the greatest of some scores a draw from their softmax."""
    waits: Singles = rng.standard_exponential(shape, np.float32) + np.finfo(np.float32).tiny
    return np.negative(np.log(waits, out=waits), out=waits)


def retrace(task: Task, designs: Ints, rewards: Floats) -> Transitions:
    """Return the blind episodes that build these designs, rewarded on their last step."""
    steps = list(enumerate(task.columns))
    actions = np.column_stack([task.position(t, designs[:, column]) for t, column in steps])
    allowed = np.stack([task.allowed(t, designs, *task.span(t, designs)) for t, _ in steps], 1)
    earned = np.zeros(actions.shape)
    earned[:, -1] = rewards
    features = np.repeat(task.space.features_at(designs)[:, None], task.steps + 1, axis=1)
    return Episodes(features, actions, allowed).transitions(task, earned)


class Rollout:
    """Keeps only its task between calls, so any worker gives the same result for a chunk."""

    def __init__(self, task: Task, options: AgentOptions) -> None:
        self._task, self._refine = task, options.refine

    def take(self, task: Task) -> None:
        self._task = task

    def explore(
        self,
        weights: Singles,
        belief: Belief,
        starts: Ints,
        epsilon: Floats,
        rng: np.random.Generator,
    ) -> Experience:
        """Play ε-greedily against the surrogate, which scores all the states in one call."""
        path: list[tuple[Floats, Floats, Bools]] = []
        ends = self.build(weights, starts, epsilon, None, rng, path)
        features, actions, allowed = zip(*path, strict=True)
        played = Episodes(
            np.stack([*features, self._task.space.features_at(ends)], 1),
            np.stack(actions, 1),
            np.stack(allowed, 1),
        )
        # Many steps leave their variable as it was, and with it the prediction.
        changed = np.ones(played.features.shape[:2], bool)
        changed[:, 1:] = (played.features[:, 1:] != played.features[:, :-1]).any(2)
        predicted = belief.loss(played.features[changed])[changed.cumsum() - 1]
        return played.transitions(self._task, step_rewards(predicted.reshape(changed.shape)))

    def build(
        self,
        weights: Singles,
        designs: Ints,
        epsilon: Floats,
        temperature: Floats | None,
        rng: np.random.Generator,
        path: list[tuple[Floats, Floats, Bools]] | None = None,
    ) -> Ints:
        """Play an episode from each design, and return where they end.

        Args:
            weights: The network's.
            designs: Where the episodes start.
            epsilon: Each episode's chance of a random level at a step.
            temperature: Each episode's, for a softmax over the outputs. None takes the greatest.
            rng: The source of all chance.
            path: Receives each step's features, action and allowed outputs.
        """
        task, n = self._task, len(designs)
        parts = task.network.split(weights)
        chances, places = rng.random((2, task.steps, n))
        heat = None if temperature is None else temperature.astype(np.float32)[:, None]
        for step in range(task.steps):
            features, (low, high) = task.space.features_at(designs), task.span(step, designs)
            allowed, explores = task.allowed(step, designs, low, high), chances[step] < epsilon
            exploring = np.count_nonzero(explores)
            if exploring < n or self._refine:
                q = task.network.forward(parts, task.observe(features, step))[-1][:, : task.outputs]
                output = best_output(
                    q if heat is None else q + heat * gumbel(rng, q.shape), allowed
                )
            else:
                output = np.zeros(n, np.int64)
            level, action = task.level(step, designs, output), output.astype(float)
            if exploring:
                random = self._random_level(step, level, low, high, places[step], rng)
                level[explores], output[explores] = random[explores], 0
                action[explores] = task.position(step, random[explores])
            if path is not None:
                path.append((features, action, allowed))
            designs = task.act(step, designs, level, output)
        return designs

    def _random_level(
        self,
        step: int,
        greedy: Ints,
        low: Ints,
        high: Ints,
        place: Floats,
        rng: np.random.Generator,
    ) -> Ints:
        anywhere: Ints = low + (place * (high - low + 1)).astype(np.int64)
        if not self._refine:
            return anywhere
        kind, size = rng.random((2, len(greedy)))
        stride = ((self._task.extent[step] * _LONGEST_NEAR_MOVE + 1) ** size).astype(np.int64)
        near: Ints = np.clip(greedy + np.where(place < 0.5, stride, -stride), low, high)
        return np.where(kind < 0.5, near, anywhere)
