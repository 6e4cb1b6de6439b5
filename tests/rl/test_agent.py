"""The DQNs' actions, masks and targets, and the order in which they play and learn."""

from types import SimpleNamespace

import numpy as np
import pytest

from distopt import Choice, Constraint, Mixture, Range, Space
from distopt.rl import replay
from distopt.rl.agent import Agent, Pass
from distopt.rl.duelling import BranchingRollout, advantage_targets, lambda_returns
from distopt.rl.learner import DoubleLearner, Learner
from distopt.rl.options import BranchingOptions
from distopt.rl.replay import Experience, Replay
from distopt.rl.rollout import Rollout, retrace
from distopt.rl.task import Task
from distopt.team import InlineTeam

ALLOY = Mixture({"a": (0, 0.6), "b": (0.1, 0.5), "c": (0, 0.3), "d": (0, 0.2)}, step=0.1)
SMALL = Space([ALLOY, Range("n", 0, 2, step=1), Choice("gas", ["Ar", "N2"])])
FINE = Space([Mixture(dict.fromkeys("abcd", (0, 0.6)), step=0.005), Range("K", 300, 400)])
PLAIN = BranchingOptions(branches=1, refine=False, step_bias=False, gamma=0.5, target_every=2)


def believing(loss):
    return SimpleNamespace(loss=loss)


BOWL = believing(lambda features: ((features - 0.3) ** 2).sum(1))


def rng(seed=0):
    return np.random.default_rng(seed)


def outputs(task, weights, states):
    return task.network.forward(task.network.split(weights), states)[-1]


def test_the_mask_opens_just_the_levels_that_can_be_completed():
    task, every = Task(SMALL, PLAIN), SMALL.lattice.listing(10_000)
    for step, column in enumerate(task.columns):
        masks = task.allowed(step, every, *task.span(step, every))
        for design, mask in zip(every, masks, strict=True):
            alike = every[(every[:, :column] == design[:column]).all(1)]
            levels = task.level(step, design[None], np.flatnonzero(mask))
            assert levels.tolist() == np.unique(alike[:, column]).tolist()


def test_every_open_action_gives_a_feasible_design_and_moves_are_exact():
    task, designs = Task(FINE, BranchingOptions(), duelling=True), FINE.sample(rng(), 8)
    for step, column in enumerate(task.columns):
        rows, actions = np.nonzero(task.allowed(step, designs, *task.span(step, designs)))
        levels = task.level(step, designs[rows], actions)
        reached = task.act(step, designs[rows], levels, actions)
        assert FINE.contains(FINE.values(reached)).all()
        moves = levels != designs[rows, column]
        moves &= actions > task.keep
        assert moves.any()
        np.testing.assert_array_equal(reached[moves, column], levels[moves])


def test_a_choice_of_many_labels_has_an_output_for_each():
    task = Task(Space([Choice("ligand", [f"L{i}" for i in range(70)])]), BranchingOptions())
    design = np.zeros((1, 1), int)
    open_ = np.flatnonzero(task.allowed(0, design, *task.span(0, design)))
    assert task.level(0, design, open_).tolist() == list(range(70))


@pytest.mark.parametrize("fixed", "abc")
def test_a_restricted_equality_keeps_a_decision_whichever_variable_is_solved_for(fixed):
    ranges = [Range(name, 0, 1) for name in "abc"]
    whole = Space(ranges, [Constraint(dict.fromkeys("abc", 1), at_least=1, at_most=1)])
    task = Task(whole, BranchingOptions(), duelling=True).within(whole.restrict({fixed: 0.25}))
    ends = Rollout(task, BranchingOptions()).build(
        task.network.initial_weights(rng()),
        np.tile(task.fixed_start, (20, 1)),
        np.ones(20),
        None,
        rng(),
    )
    x = task.space.values(ends)
    assert (x[:, "abc".index(fixed)] == 0.25).all()
    assert whole.contains(x).all()
    assert len(np.unique(x, axis=0)) > 10


def test_a_blind_state_shows_only_what_is_decided():
    space = Space([Range("hours", 1, 8, step=1, when={"hot": "yes"}), Choice("hot", ["no", "yes"])])
    states = retrace(Task(space, PLAIN, blind=True), np.array([[7, 1]]), np.ones(1))
    assert states.state[:, :2].tolist() == [[0, 0], [0, 1]]
    assert states.reward.tolist() == [0, 1]


def test_double_dqn_targets_value_the_networks_allowed_choice_with_the_target_network():
    task = Task(SMALL, PLAIN)
    learner = DoubleLearner(task, PLAIN, rng())
    target, starts = learner.weights(), SMALL.sample(rng(), 30)
    seen = Rollout(task, PLAIN).explore(target, BOWL, starts, np.full(30, 0.5), rng())
    online = learner.learn((seen, rng().integers(len(seen), size=(60, 32))))

    picks, values = (outputs(task, weights, seen.next_state) for weights in (online, target))
    expected, kinds = [], set()
    for row in range(len(seen)):
        open_ = np.flatnonzero(seen.allowed[row])
        choice = open_[picks[row, open_].argmax()]
        expected.append(seen.reward[row] + (0 if seen.last[row] else 0.5 * values[row, choice]))
        kinds |= {"masked"} if choice != picks[row].argmax() else set()
        kinds |= {"double"} if choice != open_[values[row, open_].argmax()] else set()
    np.testing.assert_allclose(learner.targets(seen), expected, atol=1e-6)
    assert kinds == {"masked", "double"}


def test_the_rewards_of_an_episode_sum_to_its_gain():
    task, starts = Task(SMALL, PLAIN), SMALL.sample(rng(), 5)
    weights = task.network.initial_weights(rng())
    seen = Rollout(task, PLAIN).explore(weights, BOWL, starts, np.ones(5), rng())
    ends = (seen.next_state[seen.last, : task.width] + 1) / 2
    gains = BOWL.loss(SMALL.features_at(starts)) - BOWL.loss(ends)
    np.testing.assert_allclose(seen.reward.reshape(5, -1).sum(1), gains, atol=1e-5)


def test_advantages_ignore_what_a_states_backups_share_and_their_scale():
    backups = np.array([[3, 2, 0, -np.inf], [1, 1, 1, 1], [-np.inf, 5, 5, 4]])
    expected = -np.log1p([[0, 1, 3, np.nan], [np.nan] * 4, [np.nan, 0, 0, 1]])
    np.testing.assert_allclose(advantage_targets(backups), expected)
    np.testing.assert_allclose(advantage_targets(backups / 1000 + [[9], [8], [-7]]), expected)


def test_lambda_returns_stop_at_a_random_action():
    best, values = np.array([[1.0, 1], [2, 2], [4, 4]]), np.ones((3, 2))
    greedy = np.array([[True, True], [True, False], [True, True]])
    assert lambda_returns(best, values, greedy, 0.5).T.tolist() == [[2.25, 3.5, 4], [1.5, 2, 4]]


def test_a_backup_is_the_reward_and_the_next_states_discounted_value():
    space, options = Space([Range(n, 0, 4, step=1) for n in "ab"]), BranchingOptions(gamma=0.5)
    task = Task(space, options, duelling=True)
    weights = task.network.initial_weights(rng(3))
    seen = BranchingRollout(task, options).explore(
        weights, BOWL, np.array([[4, 4]]), np.zeros(1), rng()
    )
    first = space.features_at(np.array([[a, 4] for a in range(5)]))
    future = outputs(task, weights, task.observe(first, 1))[:, -1]
    assert np.ptp(future) > 0.01
    backups = -BOWL.loss(first) + 0.5 * future
    last = space.features_at(np.array([[backups.argmax(), b] for b in range(5)]))
    expected = advantage_targets(np.array([backups, -BOWL.loss(last)]))
    np.testing.assert_allclose(seen.target[:, :5], expected, atol=1e-4)


def test_only_so_many_branches_are_tried_and_the_greedy_action_is_among_them():
    space, options = Space([Range("x", 0, 40, step=1)]), BranchingOptions(branches=3)
    task = Task(space, options, duelling=True)
    weights = task.network.initial_weights(rng())
    seen = BranchingRollout(task, options).explore(
        weights, BOWL, space.sample(rng(), 20), np.zeros(20), rng()
    )
    tried = ~np.isnan(seen.target[:, :41])
    assert (tried.sum(1) == 3).all()
    assert tried[np.arange(20), outputs(task, weights, seen.state)[:, :41].argmax(1)].all()


def trained(space, belief, start, rounds=1, episodes=2, epsilon=0.05, **options):
    """Return the design that the greedy policy builds after training."""
    agent = Agent(space, BranchingOptions(**options), 0, InlineTeam())
    starts = np.tile(start, (episodes, 1))
    each = Pass(starts, np.linspace(0, epsilon, episodes), 24)
    for _ in range(rounds):
        agent.train(belief, [each] * 4, chunk=episodes, lag=2)
    return agent.build(starts[:1], np.zeros(1))[0].tolist()


def test_the_agent_takes_a_loss_now_for_a_greater_gain_later():
    space = Space([Range(n, 0, 1, step=1) for n in "abcd"])
    valley = believing(lambda x: x[:, 0] - 3 * x[:, 0] * x[:, 3] + x[:, 3] / 10)
    ends = [trained(space, valley, [0] * 4, 8, 16, 0.6, gamma=gamma) for gamma in (1, 0)]
    assert [(end[0], end[3]) for end in ends] == [(1, 1), (0, 0)]


def test_one_round_finds_the_best_level_of_each_of_fifty_variables():
    space = Space([Range(f"x{i}", 0, 50, step=1) for i in range(50)])
    best = rng().integers(51, size=50)
    bowl = believing(lambda x: ((x - best / 50) ** 2).sum(1))
    assert (trained(space, bowl, [25] * 50) == best).sum() >= 48


def test_exchanges_slide_along_an_active_constraint():
    limit = Constraint(dict.fromkeys("abc", 1), at_most=60)
    space = Space([Range(n, 0, 40, step=1) for n in "abc"], [limit])
    pull = believing(lambda x: -x @ [3, 2, 1])
    ends = [trained(space, pull, [20] * 3, epsilon=0, refine=refine) for refine in (True, False)]
    assert ends[0][0] > 20
    assert ends[1] == [20, 20, 20]


@pytest.mark.parametrize("lag", [0, 1, 2])
def test_a_pass_is_played_with_the_weights_of_so_many_passes_before(monkeypatch, lag):
    learned, played = [], []
    learn, explore = Learner.learn, BranchingRollout.explore

    def counting_learn(self, sample):
        learned.append(learn(self, sample))
        return learned[-1]

    def counting_explore(self, weights, *rest):
        played.append(next((i + 1 for i, each in enumerate(learned) if each is weights), 0))
        return explore(self, weights, *rest)

    counting_learn.__name__ = "learn"
    monkeypatch.setattr(Learner, "learn", counting_learn)
    monkeypatch.setattr(BranchingRollout, "explore", counting_explore)
    agent = Agent(SMALL, BranchingOptions(), 0, InlineTeam())
    agent.train(BOWL, [Pass(SMALL.sample(rng(), 1), np.zeros(1), 1)] * 5, chunk=1, lag=lag)
    assert played == [max(done - lag, 0) for done in range(5)]


def test_the_replay_keeps_the_latest_steps(monkeypatch):
    monkeypatch.setattr(replay, "CAPACITY", 5)
    buffer = Replay()
    for rewards in np.arange(8.0).reshape(2, 4):
        held, _ = buffer.add(Experience(rewards[:, None], rewards))
    seen, rows = buffer.sample(10, 20, rng())
    assert held == 5
    assert np.unique(seen.reward[rows]).tolist() == [3, 4, 5, 6, 7]
