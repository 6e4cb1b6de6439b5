"""Optimise a Python function in this process."""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor

from distopt.direction import Direction
from distopt.errors import InputError
from distopt.experiments import Experiment
from distopt.goals import Goal
from distopt.loop import InTurn, OnThreads, drive
from distopt.methods import MethodSpec
from distopt.space import Design, Space
from distopt.spec import InitialDesign
from distopt.study import MAX_BATCH, Outcome, Study, whole_number


def optimize(
    objective: Callable[[Design], Outcome],
    space: Space,
    budget: int = 200,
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
) -> Study:
    """Evaluate `objective` on up to `budget` designs and return the study.

    With `parallel`, that many threads call it, and each gets a new design as soon as it is free.
    NaN marks a failed evaluation. An exception from the objective ends the run, and carries the
    study with every finished evaluation as its `study` attribute.
    """
    study = Study(space, method, direction, seed, initial, goals, initial_design=initial_design)
    budget, batch = whole_number("budget", budget, 1), whole_number("batch", batch, 1, MAX_BATCH)
    slots = 1 if parallel is None else whole_number("parallel", parallel, 1, MAX_BATCH)
    if parallel is not None and batch > 1:
        raise InputError("`parallel` replaces `batch`. Keep one of them.")

    def evaluate(experiment: Experiment) -> Experiment:
        return experiment.ended(study.goals, objective(dict(experiment.design)))

    try:
        with ThreadPoolExecutor(slots) as executor:
            if parallel is None:
                rounds = drive(study, InTurn(evaluate), budget, batch, target=target)
            else:
                pool = OnThreads(evaluate, executor)
                rounds = drive(
                    study, pool, budget, 1, lambda: slots, target=target, halt=pool.has_failed
                )
            for _ in rounds:
                pass
    except BaseException as error:
        vars(error)["study"] = study
        error.add_note(f"The {study.spent} evaluations so far are in this error's .study")
        raise
    return study
