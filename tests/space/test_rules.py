"""Every lattice call on small random spaces with all kinds of rule, against brute force."""

import itertools
import random
from collections import Counter

import numpy as np
import pytest

from distopt.errors import InputError
from distopt.space import Choice, Constraint, Forbid, Mixture, Range, Space, diagram


def levels_of(variable):
    if isinstance(variable, Choice):
        return list(variable.levels)
    return list(range(variable.low, variable.high + 1, variable.step))


def some(draw, values):
    return draw.sample(values, draw.randint(1, max(1, len(values) - 1)))


def random_problem(draw, linear):
    """Return variables in a random order, and rules."""
    variables = []
    for name in "abcde"[: draw.randint(2, 5)]:
        parents = draw.sample(variables, min(draw.choice([0, 0, 1, 1, 2]), len(variables)))
        keys = {"when": {each.name: some(draw, levels_of(each)) for each in parents}}
        keys |= draw.choice([{}, {}, {}, {"shared": True}, {"context": True}])
        low = draw.randint(-2, 3)
        variables.append(
            draw.choice(
                [
                    Choice(name, ["x", "y", "z"][: draw.randint(2, 3)], **keys),
                    Choice(name, draw.sample([0, 1, 2, 5, 9], 3), **keys),
                    Range(name, low, low + draw.randint(2, 4), step=draw.randint(1, 2), **keys),
                ]
            )
        )
    rules = []
    for _ in range(draw.randint(0, 5)):
        named = draw.sample(variables, min(draw.choice([1, 2, 2, 2, 3]), len(variables)))
        rules.append(Forbid({each.name: some(draw, levels_of(each)) for each in named}))
    numeric = [each.name for each in variables if not isinstance(levels_of(each)[0], str)]
    if draw.random() < 0.4:
        bounds = {name: (draw.choice([0, 0, 1]), draw.randint(3, 6)) for name in "PQR"}
        least = {name: draw.randint(1, 3) for name in some(draw, list("PQR"))}
        most, partial = draw.choice([None, 2]), draw.random() < 0.3
        variables.append(Mixture(bounds, 1, 6, most, least, partial))
        numeric += ["P", "R"]
    for _ in range(draw.randint(1, 2) if linear and numeric else 0):
        weights = {name: draw.choice([1, 1, 2, -1]) for name in some(draw, numeric)}
        end = draw.randint(0, 6)
        ends = draw.choice([(end, None), (end, None), (None, end), (end, end)])
        rules.append(Constraint(weights, *ends))
    draw.shuffle(variables)
    return variables, rules


def options_of(variable):
    if not isinstance(variable, Mixture):
        return [{variable.name: level} for level in levels_of(variable)]
    ranges = [range(int(low), int(high) + 1) for low, high in variable.components.values()]
    mixes = [dict(zip(variable.names, each, strict=True)) for each in itertools.product(*ranges)]
    return [
        mix
        for mix in mixes
        if (sum(mix.values()) == 6 or (variable.partial and sum(mix.values()) < 6))
        and sum(map(bool, mix.values())) <= (variable.max_components or 3)
        and all(mix[name] == 0 or mix[name] >= n for name, n in variable.min_amount.items())
    ]


def combinations(variables):
    """Yield each combination of levels as a design, with None for what does not exist."""
    whens = {each.name: each.when or {} for each in variables if not isinstance(each, Mixture)}
    for parts in itertools.product(*map(options_of, variables)):
        design = {name: value for part in parts for name, value in part.items()}
        for _, (name, when) in itertools.product(whens, whens.items()):
            if any(design[parent] not in levels for parent, levels in when.items()):
                design[name] = None
        yield design


def obeys(design, rule):
    if isinstance(rule, Forbid):
        return not all(design[name] in levels for name, levels in rule.forbid.items())
    total = sum(weight * (design[name] or 0) for name, weight in rule.weights.items())
    low, high = rule.at_least, rule.at_most
    return (low is None or total >= low) and (high is None or total <= high)


def brute_force(variables, rules):
    """Count the combinations that give each allowed design; none if a variable never exists."""
    designs = list(combinations(variables))
    if any(all(each[v.names[0]] is None for each in designs) for v in variables):
        return Counter()
    allowed = (d for d in designs if all(obeys(d, rule) for rule in rules))
    return Counter(tuple(design.values()) for design in allowed)


def designs_at(space, levels):
    return [tuple(design.values()) for design in space.decode(space.values(levels))]


def check_lattice(space, expected, anywhere, exact):
    """With `exact`, decisions must offer precisely the levels that lead to a design."""
    lattice, rng = space.lattice, np.random.default_rng(0)
    every = lattice.listing(100_000)
    assert Counter(designs_at(space, every)) == Counter(expected.keys())
    assert (lattice.low <= every).all()
    assert (every <= lattice.high).all()
    known = set(map(tuple, every.tolist()))

    def feasible(levels):
        return set(map(tuple, levels.tolist())) <= known

    x = space.encode(space.decode(space.values(every)))
    np.testing.assert_array_equal(x, space.values(every))
    np.testing.assert_array_equal(space.nearest(x), every)
    assert not space.breaches(x)
    assert feasible(space.nearest(anywhere))
    a, b, c = (lattice.sample(rng, 40) for _ in range(3))
    assert feasible(np.vstack([a, lattice.shift(a, b - c), lattice.neighbours(a[0], rng)]))
    assert sorted(j for group in lattice.groups for j in group) == list(range(len(space.names)))
    for group in lattice.groups:
        assert feasible(np.where(np.isin(np.arange(a.shape[1]), group), b, a))
    assert len(np.unique(every[:, lattice.decisions], axis=0)) == len(every)
    for step, column in enumerate(lattice.decisions):
        before = lattice.decisions[:step]
        alike = (a[:, None, before] == every[:, before]).all(2)
        reached = np.ma.masked_array(np.broadcast_to(every[:, column], alike.shape), ~alike)
        low, high = lattice.span(a, column)
        assert (low <= reached.min(1)).all()
        assert (reached.max(1) <= high).all()
        if exact:
            np.testing.assert_array_equal([low, high], [reached.min(1), reached.max(1)])
        for wanted in (rng.integers(-1, lattice.high[column] + 2, len(a)), b[:, column]):
            changed = lattice.assign(a, column, wanted)
            assert feasible(changed)
            np.testing.assert_array_equal(changed[:, before], a[:, before])
        a = changed
    if exact:
        np.testing.assert_array_equal(a, b)
    return dict(zip(designs_at(space, every), every.tolist(), strict=True))


def has_value(space, design, name, value):
    found = design[space.names.index(name)]
    return found == value or (found is None and name in (*space.shared, *space.context))


def check_problem(seed, linear=False, listed=False, exact=True):
    """Return whether the space has any design."""
    draw = random.Random(seed)
    variables, rules = random_problem(draw, linear)
    everything = list(combinations(variables))
    expected, candidates = brute_force(variables, rules), None
    if listed and everything:
        contexts = [each.name for each in variables if getattr(each, "context", False)]
        parts = [{n: v for n, v in each.items() if n not in contexts} for each in everything]
        candidates = draw.sample(parts, min(len(parts), 30))
        chosen = {
            tuple(d.values()) for d, p in zip(everything, parts, strict=True) if p in candidates
        }
        expected = {design: 1 for design in expected if design in chosen}
    try:
        space = Space(variables, rules, candidates)
    except InputError as error:
        if expected and "no part of the candidates" not in str(error):
            raise
        return False
    anywhere = space.encode(draw.choices(everything, k=40))
    numbers = check_lattice(space, expected, anywhere, exact)
    for _ in range(2):
        example = draw.choice(everything)
        fixed = {name: example[name] for name in draw.sample(space.names, draw.randint(1, 2))}
        left = {
            design: 1
            for design in expected
            if all(has_value(space, design, *each) for each in fixed.items())
        }
        if not left:
            with pytest.raises(InputError, match="no design is left"):
                space.restrict(fixed)
            continue
        part = space.restrict(fixed)
        assert check_lattice(part, left, anywhere, exact).items() <= numbers.items()
    return True


@pytest.mark.parametrize(("linear", "listed"), list(itertools.product([False, True], repeat=2)))
def test_every_call_agrees_with_brute_force(linear, listed):
    built = [check_problem(seed, linear, listed, exact=listed or not linear) for seed in range(25)]
    assert sum(built) >= 8


def test_a_diagram_that_drops_nodes_still_gives_only_allowed_designs(monkeypatch):
    monkeypatch.setattr(diagram, "_ARCS", (1, 1000))
    assert sum(check_problem(seed, exact=False) for seed in range(100, 125)) >= 8


@pytest.mark.parametrize("linear", [False, True])
def test_a_design_is_drawn_as_often_as_the_combinations_that_give_it(linear):
    checked = 0
    for seed in range(200, 230):
        variables, rules = random_problem(random.Random(seed), linear)
        expected = brute_force(variables, rules)
        if not 1 < len(expected) < 100:
            continue
        space = Space(variables, rules)
        drawn = Counter(designs_at(space, space.sample(np.random.default_rng(seed), 3000)))
        means = 3000 * np.array(list(expected.values())) / expected.total()
        chi_square = (([drawn[each] for each in expected] - means) ** 2 / means).sum()
        assert chi_square < len(means) + 6 * np.sqrt(2 * len(means)), seed
        checked += 1
    assert checked >= 8
