"""Optimise a Python function in this process."""

from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from distopt.console import progress as bar
from distopt.direction import Direction
from distopt.errors import InputError
from distopt.experiments import Experiment
from distopt.goals import Goal
from distopt.loop import InTurn, OnThreads, check_refills, drive
from distopt.methods import MethodSpec
from distopt.space import Design, Space
from distopt.spec import InitialDesign
from distopt.study import MAX_BATCH, Outcome, Study, whole_number


def optimize(
    objective: Callable[[Design], Outcome],
    space: Space,
    budget: float = 200,
    method: MethodSpec = "auto",
    batch: int = 1,
    seed: int = 0,
    direction: Direction = "minimize",
    initial: int | None = None,
    target: float | None = None,
    goals: Iterable[Goal] | None = None,
    *,
    parallel: int | None = None,
    initial_design: InitialDesign = "space-filling",
    fidelities: Mapping[str, float] | None = None,
    fixed: Design | None = None,
    progress: bool = True,
) -> Study:
    """Evaluate `objective` on up to `budget` designs and return the study.

    An exception from the objective ends the run, and carries the study with every finished
    evaluation as its `study` attribute.

    Args:
        objective: Takes a design as `{name: value}`, and returns a result as `Study.tell` takes
            it. A dictionary may also report the context.
        space: The designs that may be tried.
        budget: How many evaluations or, with `fidelities`, how much cost.
        method: As for `Study`, like `seed`, `direction`, `initial`, `goals`, `initial_design` and
            `fidelities`.
        batch: How many designs are chosen at once.
        target: Stop once the best design is this good.
        parallel: In place of `batch`: so many threads call the objective, and each gets a new
            design as soon as it is free.
        fixed: Values that every design must have.
        progress: Show a bar, on a terminal or in a notebook, if the run takes over two seconds.

    Example:
        >>> from distopt import Range, Space
        >>> space = Space([Range("x", -5, 5, step=0.5)])
        >>> optimize(lambda design: (design["x"] - 2) ** 2, space, budget=12).best.design
        {'x': 2.0}
    """
    study = Study(
        space, method, direction, seed, initial, goals, None, False, initial_design, fidelities
    )
    budget, batch = study.checked_budget(budget), whole_number("batch", batch, 1, MAX_BATCH)
    slots = 1 if parallel is None else whole_number("parallel", parallel, 1, MAX_BATCH)
    if parallel is not None and batch > 1:
        raise InputError("`parallel` replaces `batch`. Keep one of them.")
    if slots > 1:
        check_refills(space, fixed or {})

    def evaluate(experiment: Experiment) -> Experiment:
        result = objective(dict(experiment.design))
        if isinstance(result, Mapping):
            experiment, result = experiment.in_context(space.variables, result)
        return experiment.ended(study.goals, result)

    try:
        with ThreadPoolExecutor(slots) as executor, bar("Optimising", budget, progress) as update:
            run = partial(drive, study, target=target, fixed=fixed)
            if parallel is None:
                rounds = run(InTurn(evaluate), budget, batch)
            else:
                pool = OnThreads(evaluate, executor)
                rounds = run(pool, budget, 1, lambda: slots, halt=pool.has_failed)
            for _ in rounds:
                update(completed=study.spent)
    except BaseException as error:
        vars(error)["study"] = study
        error.add_note(f"The {len(study.log.told)} evaluations so far are in this error's .study")
        raise
    return study
