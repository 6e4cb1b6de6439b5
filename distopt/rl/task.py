"""Building a design as a decision process: a step for each decision of the lattice."""

import copy

import numpy as np

from distopt.arrays import Bools, Floats, Ints
from distopt.rl.network import Network, Singles
from distopt.rl.options import AgentOptions
from distopt.space import Space
from distopt.space.coding import Labels

_FIXED_START = 0.3
"""How far up every variable the fixed start lies: the paper's level 15 of 51."""
_MOVE_SIZES = 10
"""Sizes of relative moves each way, in geometric progression from one level."""
_LONGEST_MOVE = 1 / 8
"""As a share of the variable's range. Longer moves are left to the knots."""
_EXCHANGES = 48
"""Actions of a tied variable that move one or two others with it."""
_OPPOSED = 0.8
"""The share of partners that move the other way, since most constraints limit a sum."""
_ROUNDING = 1e-3
"""Keeps a level that lies on an output from also opening the next one."""


def best_output(q: Singles | Floats, allowed: Bools) -> Ints:
    """Return the allowed output with the greatest Q in each row, overwriting `q`."""
    np.copyto(q, -np.inf, where=~allowed)
    best: Ints = q.argmax(1)
    return best


class Task:
    """Translates between designs and what the network sees and does.

    A state is a whole design and the step. The outputs are, in order:

    - the variable's levels or, if it is fine, evenly spread knots;
    - `keep`, which leaves a fine variable as it is;
    - with `duelling`, moves up and down from a fine variable's level;
    - with `duelling`, exchanges with the variables that a mixture or a constraint ties it to.
      On an active constraint, no variable can move far alone.

    Args:
        space: The whole space, from which the network takes its shape.
        options: The agent's settings.
        blind: Hide the variables that are not yet decided.
        duelling: Add the relative actions, and a last output for the state's value.
    """

    def __init__(
        self, space: Space, options: AgentOptions, blind: bool = False, duelling: bool = False
    ) -> None:
        lattice, coding = space.lattice, space.coding
        self.columns = lattice.decisions or [0]
        self.steps, self.width = len(self.columns), int(coding.edges[-1])
        self._whole_low = lattice.low[self.columns]
        extent = lattice.high[self.columns] - self._whole_low
        self._ordered = np.array([not isinstance(each, Labels) for each in coding.columns])
        self._fine = (extent >= options.actions) & self._ordered[self.columns]
        self._knots = options.knots
        self._may_keep = self._fine & options.refine & (not blind)
        self.keep = int(np.where(self._fine, options.knots, extent + 1).max())

        relative = duelling and options.refine
        self._move_sizes = _MOVE_SIZES if relative and self._fine.any() else 0
        self._first_exchange = self.keep + 1 + 2 * self._move_sizes
        tied = any(len(group) > 1 for group in lattice.groups)
        self.outputs = self._first_exchange + (_EXCHANGES if relative and tied else 0)
        sizes = [self.width + self.steps, *options.hidden, self.outputs + duelling]
        self.network = Network(sizes, skip=self.steps if options.step_bias else 0)

        self._visible = _decided_features(self.columns, coding.edges) | (not blind)
        self._one_hot = np.eye(self.steps + 1, self.steps, dtype=np.float32)
        self._bind(space)

    def within(self, space: Space) -> "Task":
        """Return the task of the same network on a restricted space."""
        task = copy.copy(self)
        task._bind(space)
        return task

    def _bind(self, space: Space) -> None:
        """Give the outputs their meaning on this space, whose fine levels may be numbered anew."""
        self.space, lattice = space, space.lattice
        x = space.coding.invert(np.full((1, self.width), _FIXED_START))
        self.fixed_start: Ints = space.nearest(x)[0]
        # With a variable fixed, an equality may be solved for another one than in the whole space.
        # The variable that it was solved for there then takes a step that has become idle.
        added = [j for j in lattice.decisions if j not in self.columns]
        self.columns = [
            added.pop(0) if added and fine and j not in lattice.decisions else j
            for j, fine in zip(self.columns, self._fine, strict=True)
        ]
        self._open = np.isin(self.columns, lattice.decisions)
        self._low = np.where(self._fine, lattice.low[self.columns], self._whole_low)
        self.extent = np.maximum(lattice.high[self.columns] - self._low, 1)
        self._stride = np.where(self._fine, self.extent / (self._knots - 1), 1.0)

        knots = np.rint(np.outer(self._stride, np.arange(self.keep))).astype(np.int64)
        longest = np.maximum(self.extent * _LONGEST_MOVE, 1)
        sizes = np.rint(np.geomspace(1, longest, self._move_sizes, axis=1)).astype(np.int64)
        distinct = np.diff(sizes, prepend=0) > 0
        self._offsets = np.zeros((self.steps, self.outputs), np.int64)
        self._offsets[:, : self.keep] = self._low[:, None] + knots
        self._offsets[:, self.keep + 1 : self._first_exchange] = np.hstack([sizes, -sizes])
        self._has_move = np.hstack([distinct, distinct]) & self._fine[:, None]
        self._exchanges = self._draw_exchanges() if self.outputs > self._first_exchange else {}

    def _draw_exchanges(self) -> dict[int, tuple[Ints, Ints]]:
        """Return each tied step's exchanges: their columns and their moves, (exchanges, 3) each."""
        lattice = self.space.lattice
        extents = lattice.high - lattice.low
        movable = self._ordered & (extents > 0)
        groups = {j: group for group in lattice.groups for j in group}
        rng = np.random.default_rng(0)  # The actions belong to the space, not to a study's seed.
        exchanges = {}
        for step, column in enumerate(self.columns):
            partners = [j for j in groups.get(column, ()) if j != column and movable[j]]
            if not (partners and movable[column] and self._open[step]):
                continue
            columns = rng.choice(partners, (_EXCHANGES, 3))
            columns[:, 0] = column
            sizes = (extents[columns] * _LONGEST_MOVE) ** rng.random((_EXCHANGES, 1))
            moves = np.rint(sizes * 2 ** rng.uniform(-1, 1, sizes.shape)).clip(1).astype(np.int64)
            # A third trade level for level, a third at another rate, a third with two partners.
            moves[::3, 1] = moves[::3, 0]
            moves[::3, 2] = moves[1::3, 2] = 0
            moves[:, 1:] *= np.where(rng.random((_EXCHANGES, 2)) < _OPPOSED, -1, 1)
            moves[::2] *= -1
            exchanges[step] = columns, moves
        return exchanges

    def observe(self, features: Floats, step: int | slice) -> Singles:
        """(..., features) -> them in ±1, then the step one-hot; a slice covers an axis of steps."""
        seen = np.empty((*features.shape[:-1], self.width + self.steps), np.float32)
        seen[..., : self.width] = (2 * features - 1) * self._visible[step]
        seen[..., self.width :] = self._one_hot[step]
        return seen

    def span(self, step: int, designs: Ints) -> tuple[Ints, Ints]:
        """Bound the levels that the step's variable can take in each design."""
        if self._open[step]:
            return self.space.lattice.span(designs, self.columns[step])
        return designs[:, self.columns[step]], designs[:, self.columns[step]]

    def position(self, step: int, level: Ints) -> Floats:
        """Return where levels lie among the outputs. Between two knots, Q is interpolated."""
        position: Floats = (level - self._low[step]) / self._stride[step]
        return position

    def level(self, step: int, designs: Ints, output: Ints) -> Ints:
        """Return the level that each output asks for."""
        current = designs[:, self.columns[step]]
        level: Ints = self._offsets[step, output] + (output >= self.keep) * current
        return level

    def allowed(self, step: int, designs: Ints, low: Ints, high: Ints) -> Bools:
        """Mark the outputs open in each design, whose variable spans `low` to `high`."""
        mask = np.zeros((len(designs), self.outputs), bool)
        mask[:, self.keep] = self._may_keep[step] or not self._open[step]
        if not self._open[step]:
            return mask
        knots = np.arange(self.keep)
        mask[:, : self.keep] = knots > self.position(step, low)[:, None] - (1 - _ROUNDING)
        mask[:, : self.keep] &= knots < self.position(step, high)[:, None] + (1 - _ROUNDING)
        if self._move_sizes:
            moves = slice(self.keep + 1, self._first_exchange)
            reached = designs[:, self.columns[step], None] + self._offsets[step, moves]
            inside = (low[:, None] <= reached) & (reached <= high[:, None])
            mask[:, moves] = inside & self._has_move[step]
        if step in self._exchanges:
            mask[:, self._first_exchange :] = True
        return mask

    def act(self, step: int, designs: Ints, level: Ints, output: Ints) -> Ints:
        """Set the step's variable to `level` or, where `output` is an exchange, make that."""
        if not self._open[step]:
            return designs
        lattice = self.space.lattice
        changed = lattice.assign(designs, self.columns[step], level)
        if step in self._exchanges and (trades := output >= self._first_exchange).any():
            which = output[trades] - self._first_exchange
            columns, amounts = (each[which] for each in self._exchanges[step])
            moves = np.zeros((len(which), designs.shape[1]), np.int64)
            np.add.at(moves, (np.arange(len(which))[:, None], columns), amounts)
            changed[trades] = lattice.shift(designs[trades], moves)
        return changed


def _decided_features(decisions: list[int], edges: Ints) -> Bools:
    """Mark the features known before each step, and after the last: (steps + 1, features).

    A column that is no decision is known once all the decisions to its left are made.
    """
    known_at = np.zeros(len(edges) - 1, np.int64)
    known_at[decisions] = np.arange(1, len(decisions) + 1)
    known_at = np.where(known_at > 0, known_at, np.maximum.accumulate(known_at))
    known: Bools = np.arange(len(decisions) + 1)[:, None] >= known_at.repeat(np.diff(edges))
    return known
