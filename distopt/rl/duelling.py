"""A duelling DQN (Wang et al. 2016) that backs up several actions from each state.

Q(s, a) = V(s) + A(s, a). With many decisions to come, the error of V dwarfs one step's reward, so
a single transition says little about its action. The surrogate can try several actions from the
same state, and each gives a backup

    y(a) = r(s, a) + γ V(s′).

A learns y(a) − max y, in which the error that they share cancels. It does so on a logarithmic
scale, since the best actions differ by a thousandth of what the worst ones lose.

V learns the λ-return of max y, less its mean over the episodes at that step. Only differences
within a step reach A, and without this baseline V would credit the fall of the return along an
episode to whichever variables had changed by then.
"""

from dataclasses import dataclass

import numpy as np

from distopt.arrays import Bools, Floats, Ints
from distopt.rl.learner import Learner
from distopt.rl.network import Singles
from distopt.rl.options import BranchingOptions
from distopt.rl.replay import Experience
from distopt.rl.rollout import Rollout, gumbel
from distopt.rl.task import Task, best_output
from distopt.surrogate.belief import Belief

_BRANCH_TEMPERATURE = 3.0
"""Of the softmax over A that picks the branches: hot, so that actions once poor are tried again."""
_STEP_BIAS_RATE = 40
"""The step biases learn so much faster than the layers: each is one weight that must move by
several units in a few dozen updates, where a layer moves its outputs with many."""
_TIE = 1e-9
"""Returns that differ by less are equal but for rounding."""


@dataclass(frozen=True)
class Backups(Experience):
    """`target` has each action's advantage, NaN if it was not tried, and last the value."""

    target: Singles


def advantage_targets(backups: Floats) -> Floats:
    """Return −log(1 + gap / unit) for the gap from each backup up to its state's best.

    The unit is the median gap of the runners-up, so a softmax at one temperature strays from the
    best action equally often at any scale of the rewards. A state whose backups all tie says
    nothing about its actions. (..., outputs), with −∞ where not tried -> the same, with NaN.
    """
    gaps = backups.max(-1, keepdims=True) - backups
    runner_up = np.where(gaps > _TIE, gaps, np.inf).min(-1)
    informative = np.isfinite(runner_up)
    unit = np.median(runner_up[informative]) if informative.any() else 1.0
    return np.where(np.isfinite(gaps) & informative[..., None], -np.log1p(gaps / unit), np.nan)


def lambda_returns(best: Floats, values: Floats, greedy: Bools, decay: float) -> Floats:
    """Return Watkins's λ-returns, for `decay` = γλ. All arrays are (steps, episodes).

    Each is the state's `best` backup plus the later TD errors, up to the first action that was not
    `greedy`.
    """
    returns = best.copy()
    for step in reversed(range(len(best) - 1)):
        returns[step] += decay * greedy[step] * (returns[step + 1] - values[step + 1])
    return returns


class BranchingRollout(Rollout):
    """In training, tries several actions at each step and follows the best backup ε-greedily."""

    def __init__(self, task: Task, options: BranchingOptions) -> None:
        super().__init__(task, options)
        self._options = options

    def explore(
        self,
        weights: Singles,
        belief: Belief,
        starts: Ints,
        epsilon: Floats,
        rng: np.random.Generator,
    ) -> Backups:
        """Play against the surrogate, with the target network's `weights`."""
        task, gamma, n = self._task, self._options.gamma, len(starts)
        parts, episodes = task.network.split(weights), np.arange(n)
        states = np.empty((task.steps, n, task.width + task.steps), np.float32)
        backups = np.full((task.steps, n, task.outputs), -np.inf)
        rewards, values = np.empty((2, task.steps, n))
        explores = rng.random((task.steps, n)) < epsilon

        designs, features = starts, task.space.features_at(starts)
        state, loss = task.observe(features, 0), belief.loss(features)
        outputs = task.network.forward(parts, state)[-1]
        for step in range(task.steps):
            states[step], values[step] = state, outputs[:, -1]
            tried = self._branches(step, designs, outputs[:, :-1], rng)
            episode, action = np.nonzero(tried)
            designs = designs[episode]
            designs = task.act(step, designs, task.level(step, designs, action), action)
            features = task.space.features_at(designs)
            state, next_loss = task.observe(features, step + 1), belief.loss(features)
            outputs = task.network.forward(parts, state)[-1]
            reward = loss[episode] - next_loss
            future = outputs[:, -1] if step < task.steps - 1 else 0.0
            backups[step, episode, action] = reward + gamma * future

            scores = np.where(explores[step, :, None], rng.random(tried.shape), backups[step])
            taken = tried.cumsum().reshape(tried.shape)[episodes, best_output(scores, tried)] - 1
            designs, state, outputs = designs[taken], state[taken], outputs[taken]
            loss, rewards[step] = next_loss[taken], reward[taken]

        best, values = (each - each.mean(1, keepdims=True) for each in (backups.max(2), values))
        returns = lambda_returns(best, values, ~explores, gamma * self._options.td_lambda)
        targets = np.dstack([advantage_targets(backups), returns])
        return Backups(
            state=states.reshape(-1, states.shape[2]),
            reward=rewards.astype(np.float32).ravel(),
            target=targets.astype(np.float32).reshape(-1, task.outputs + 1),
        )

    def _branches(
        self, step: int, designs: Ints, advantages: Singles, rng: np.random.Generator
    ) -> Bools:
        """Mark the actions to try: the greedy one, and draws from a softmax, none twice."""
        allowed = self._task.allowed(step, designs, *self._task.span(step, designs))
        if self._options.branches >= allowed.shape[1]:
            return allowed
        scores = advantages + _BRANCH_TEMPERATURE * gumbel(rng, advantages.shape)
        scores[~allowed] = -np.inf
        scores[np.arange(len(scores)), best_output(advantages, allowed)] = np.inf
        tried: Bools = allowed & (scores >= np.sort(scores, 1)[:, -self._options.branches, None])
        return tried


class DuellingLearner(Learner[Backups]):
    """Fits the outputs to the backups that the rollouts made with the target network."""

    def __init__(self, task: Task, options: BranchingOptions, rng: np.random.Generator) -> None:
        weights = task.network.initial_weights(rng)
        for part in task.network.split(weights)[-3:]:
            part.fill(0)  # At first no state has a value, and every action may be the best.
        rates = np.full_like(weights, options.learning_rate)
        task.network.split(rates)[-1] *= _STEP_BIAS_RATE
        super().__init__(task, options, weights, rates)
        self._value_unit = 0.0
        """V is learned in units of its targets' root mean square, which shrinks as a study ends."""

    def for_rollouts(self) -> Singles:
        """Return the target network, with V in the rewards' units."""
        weights = self._target_weights.copy()
        for part in self._network.split(weights)[-3:]:
            part[:, -1] *= self._value_unit
        return weights

    def _train(self, seen: Backups, batches: Ints) -> float:
        known = (~np.isnan(seen.target)).astype(np.float32)
        targets, squares = np.nan_to_num(seen.target), 0.0
        self._value_unit = max(float(np.sqrt(np.mean(targets[:, -1] ** 2))), _TIE)
        targets[:, -1] /= self._value_unit
        for rows in batches:
            activations = self._network.forward(self._online, seen.state[rows])
            errors = (activations[-1] - targets[rows]) * known[rows]
            squares += float(np.vdot(errors, errors))
            self._descend(activations, errors * (2 / len(rows)))
        return squares / float(known.sum(1)[batches].sum())
