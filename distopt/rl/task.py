"""Building a design as a decision process: a step for each decision of the lattice."""

from dataclasses import dataclass, fields

import numpy as np

from distopt.arrays import Bools, Floats, Ints
from distopt.rl.network import Network, Singles
from distopt.rl.options import AgentOptions
from distopt.space import Space


@dataclass(frozen=True)
class Transitions:
    """A row for each step taken. `allowed` marks the outputs open in the next state."""

    state: Singles
    last: Bools
    action: Singles
    reward: Singles
    next_state: Singles
    allowed: Bools

    def __len__(self) -> int:
        return len(self.last)

    def __getitem__(self, rows: Ints) -> "Transitions":
        return Transitions(*(column.take(rows, 0) for column in vars(self).values()))

    @classmethod
    def join(cls, parts: "list[Transitions]") -> "Transitions":
        return cls(
            *(np.concatenate([getattr(p, each.name) for p in parts]) for each in fields(cls))
        )


def best_output(q: Singles, allowed: Bools) -> Ints:
    """Return the allowed output with the greatest Q in each row, overwriting `q`."""
    np.copyto(q, -np.inf, where=~allowed)
    best: Ints = q.argmax(1)
    return best


class Task:
    """Translates between designs and what the network sees and does.

    A state is a whole design and the step. With `blind`, variables not yet decided are hidden.
    An action is a position among the network's outputs; between two outputs, Q is interpolated.
    The last output, `keep`, leaves a fine variable as it is.
    """

    def __init__(self, space: Space, options: AgentOptions, blind: bool = False) -> None:
        self.space, self.lattice = space, space.lattice
        self.columns = self.lattice.decisions or [0]
        self.steps, self.width = len(self.columns), int(space.coding.edges[-1])
        self._low = self.lattice.low[self.columns]
        self.extent = self.lattice.high[self.columns] - self._low
        fine = self.extent >= options.actions
        knots = np.where(fine, options.knots, self.extent + 1)
        self._stride = np.where(fine, self.extent / (options.knots - 1), 1.0)
        self.keep = int(knots.max())
        self.outputs = self.keep + 1
        self._may_keep = fine & options.refine & (not blind)
        decided = space.coding.edges[[*self.columns, len(space.names)]]
        self._visible = (np.arange(self.width) < decided[:, None]) | (not blind)
        self._one_hot = np.eye(self.steps + 1, self.steps)
        sizes = [self.width + self.steps, *options.hidden, self.outputs]
        self.network = Network(sizes, skip=self.steps if options.step_bias else 0)
        self.fixed_start = space.nearest(space.coding.invert(np.full((1, self.width), 0.3)))[0]
        """Three tenths up every variable: the paper's level 15 of 51."""

    def observe(self, features: Floats, step: int | slice) -> Singles:
        """(..., features) -> them in ±1, then the step one-hot; a slice covers an axis of steps."""
        seen = np.empty((*features.shape[:-1], self.width + self.steps), np.float32)
        seen[..., : self.width] = (2 * features - 1) * self._visible[step]
        seen[..., self.width :] = self._one_hot[step]
        return seen

    def position(self, step: int, level: Ints) -> Floats:
        position: Floats = (level - self._low[step]) / self._stride[step]
        return position

    def level(self, step: int, output: Ints, current: Ints) -> Ints:
        knot = self._low[step] + np.rint(output * self._stride[step]).astype(np.int64)
        return np.where(output == self.keep, current, knot)

    def allowed(self, step: int, low: Ints, high: Ints) -> Bools:
        """Mark the outputs that cover the levels from `low` to `high`: (n, outputs)."""
        outputs = np.arange(self.outputs)
        mask = outputs > self.position(step, low)[:, None] - 0.999
        mask &= outputs < self.position(step, high)[:, None] + 0.999
        mask[:, self.keep] = self._may_keep[step]
        return mask

    def transitions(
        self, features: Floats, actions: Floats, rewards: Floats, allowed: Bools
    ) -> Transitions:
        """Flatten episodes. `features` is (n, steps + 1, ·); the others are (n, steps, ...)."""
        states = self.observe(features, slice(None))
        return Transitions(
            states[:, :-1].reshape(-1, states.shape[2]),
            np.tile(np.arange(self.steps) == self.steps - 1, len(states)),
            actions.astype(np.float32).ravel(),
            rewards.astype(np.float32).ravel(),
            states[:, 1:].reshape(-1, states.shape[2]),
            np.roll(allowed, -1, axis=1).reshape(-1, self.outputs),
        )

    def retrace(self, levels: Ints, rewards: Floats) -> Transitions:
        """Return the blind episodes that build these designs, rewarded on their last step."""
        steps = list(enumerate(self.columns))
        actions = np.column_stack([self.position(t, levels[:, column]) for t, column in steps])
        allowed = np.stack([self.allowed(t, *self.lattice.span(levels, c)) for t, c in steps], 1)
        earned = np.zeros(actions.shape)
        earned[:, -1] = rewards
        features = np.repeat(self.space.features_at(levels)[:, None], self.steps + 1, axis=1)
        return self.transitions(features, actions, earned, allowed)
