"""Sources, fidelities, descriptors and rules in a job file, run without Ray."""

from functools import partial

import pytest

from distopt import Experiment, Goal, InputError, Measurement, Range, Study
from distopt.cli import main
from distopt.evaluation.outputs import of_value
from distopt.goals import Goals
from distopt.job import Job, Plan
from distopt.job.admission import admit
from distopt.loop import InTurn
from distopt.runtime.placement import width
from distopt.runtime.recorder import Recorder
from distopt.runtime.resume import Allowance, judged, run_study
from distopt.store import Folder, load
from distopt.store.writer import writing

JOB = """budget = {budget}
batch = 3
[[problems]]
name = "film"
command = ["true"]
goals = [{{ name = "gain", direction = "maximize", sd = "error" }}]
variables = [
    {{ type = "choice", name = "gas", levels = ["Ar", "He", "Ne"], descriptors = "gases.csv" }},
    {{ type = "range", name = "flow", low = 1, high = 9, step = 1, when.gas = ["Ar", "He"] }},
    {{ type = "range", name = "humidity", low = 0, high = 100, step = 1, context = true }},
]
constraints = [{{ forbid = {{ gas = "He", flow = 9 }} }}]
{more}
"""
FIDELITIES = "fidelities = { fine = 1, coarse = 0.25 }\n"
SOURCE = 'sources = [{ name = "last year", table = "old.csv" }]\n'


@pytest.fixture
def plan(tmp_path):
    (tmp_path / "gases.csv").write_text("gas,mass\nAr,40\nHe,4\nNe,20\n")
    (tmp_path / "old.csv").write_text("gas,flow,gain\nAr,1,900\nXe,,<700\nHe,3,950 ± 5\nNe,,800\n")
    (tmp_path / "own.csv").write_text("gas,flow,humidity,gain\nAr,1,40,9\n")

    def plan(more="", budget=6):
        (tmp_path / "job.toml").write_text(JOB.format(more=more, budget=budget))
        return Plan(Job.read(tmp_path / "job.toml"))

    return plan


def simulate(design):
    gain = (design["flow"] or 0) + 100 * (design.get("fidelity") == "coarse")
    return {"gain": gain or "<1", "error": 0.5, "humidity": 41.5}


def run(plan, out):
    """Do what a trial does, and return its study."""
    with writing(Folder(out)) as writer:
        if not (keys := admit(plan, writer)):
            return None
        [key], [case], [contender] = keys, plan.cases.values(), plan.contenders.values()
        writer.reopen(keys)
        recorder, studies = Recorder.of(key, case.record, writer.recall(key)), []

        def new_study():
            studies.append(Study.from_spec(contender.spec(case.record, 0), case.user_space))
            studies[-1].finish(each for _, each in case.earlier)
            return studies[-1]

        def evaluate(each):
            goals, variables = Goals(case.record.goals), case.record.declaration.variables
            return recorder.add(judged(each, goals, simulate(each.design), variables), 0)

        allowance = Allowance(contender.record.budget, 3, fixed=case.record.fixed)
        row = run_study(new_study, InTurn(evaluate), recorder, allowance)
        writer.add_evaluations(recorder.report.evaluations)
        writer.add_trial({**key._asdict(), "status": "ok", **row, **recorder.totals()})
        writer.flush()
    return studies[-1]


def test_a_trial_stores_all_it_learns_and_goes_on_from_it(plan, tmp_path):
    first = run(plan(FIDELITIES + SOURCE), out := tmp_path / "out")
    assert run(plan(FIDELITIES + SOURCE), out) is None
    longer = run(plan(FIDELITIES + SOURCE, budget=9), out)
    assert 5 < first.spent <= 6 < 8 < longer.spent <= 9
    assert longer.experiments[: len(first.experiments)] == first.experiments

    stored = load(out)
    rows, [trial] = stored.evaluations.to_pylist(), stored.trials.to_pylist()
    assert trial["cost"] == sum(row["cost"] for row in rows) == longer.spent
    assert {row["fidelity"] for row in rows} == {"coarse", "fine"}
    assert trial["best"] == longer.best.value < 100
    assert {row["x"][2] for row in rows} == {41.5}
    assert all(row["sd"] == [("gain", 0.5)] for row in rows)
    assert stored.earlier["related"].to_pylist() == [True] * 4
    assert set(plan(SOURCE).files) == {"gases.csv", "old.csv"}


def test_a_cheap_result_never_comes_back_as_a_real_one(plan, tmp_path):
    study = run(plan(FIDELITIES + SOURCE), tmp_path / "out")
    with pytest.raises(SystemExit, match="0"):
        main(["export", str(tmp_path / "out"), "--out", str(tmp_path / "out.csv")])

    def taken(more):
        [case] = plan(more).cases.values()
        return [(each.design, each.measurements) for _, each in case.earlier]

    told = [(each.design, each.measurements) for each in study.experiments if each.id > 0]
    assert taken(FIDELITIES + 'start_from = ["out", "out.csv"]') == told
    real = [measured for design, measured in told if design["fidelity"] == "fine"]
    for more in ('start_from = "out"', 'sources = [{ name = "a", table = "out" }]'):
        assert [measured for _, measured in taken(more)] == real
    with pytest.raises(InputError, match="several fidelities"):
        taken('start_from = "out.csv"')


def test_an_edited_source_is_noticed(plan, tmp_path):
    run(plan(SOURCE), tmp_path / "out")
    (tmp_path / "old.csv").write_text("gas,flow,gain\nAr,1,900\n")
    with pytest.raises(InputError, match=r"\[\[sources\]\] changed"):
        run(plan(SOURCE), tmp_path / "out")


@pytest.mark.parametrize(
    ("more", "message"),
    [
        ('sources = [{ name = "a", table = "gases.csv" }]', "gases.csv has no column 'flow'"),
        (SOURCE.replace("last year", "fine") + FIDELITIES, "its own name"),
        ("fidelities = { a = 1, b = 7 }", "`budget` counts cost"),
        ('fixed = { gas = "He", flow = 9 }', "fixed: "),
        (FIDELITIES + 'start_from = "own.csv"', "own.csv has no column 'fidelity'"),
    ],
)
def test_a_mistake_is_refused_before_anything_runs(plan, more, message):
    with pytest.raises(InputError, match=message):
        plan(more)


def test_an_objective_may_return_a_measurement_and_its_context():
    asked, goals = Experiment(1, {"h": 50}), Goals([Goal("gain", "maximize")])
    judge = partial(judged, asked, goals, variables=[Range("h", 0, 100, context=True)])
    for value in (Measurement(3, 0.5), {"gain": Measurement(3, 0.5)}, "3 ± 0.5"):
        assert judge(of_value(value)).measurements == {"gain": Measurement(3, 0.5)}
    assert judge({"gain": 1, "h": 7}).design == {"h": 7}
    assert "'h' must be a finite number" in judge({"gain": 1, "h": "damp"}).error


def test_an_export_as_a_source_gives_one_fidelity_and_the_goals_own_columns(plan, tmp_path):
    (tmp_path / "old.csv").write_text(
        "gas,flow,fidelity,gain,gain (goal),gain sd\nAr,1,fine,7,900,5\nHe,3,coarse,7,0.2,\n"
    )
    with pytest.raises(InputError, match=r"old\.csv holds results of several fidelities.*where"):
        plan(SOURCE)
    [case] = plan(SOURCE.replace(" }", ', where = { fidelity = "fine" } }')).cases.values()
    assert [each.measurements for _, each in case.earlier] == [{"gain": Measurement(900, 5)}]


@pytest.mark.parametrize(("parallel", "expected"), [("auto", 50), (80, 80), (900, 500)])
def test_a_budget_limits_the_slots_by_what_it_pays_for(plan, parallel, expected):
    planned = plan("fidelities = { fine = 0.02, coarse = 0.002 }", budget=1)
    [case], [contender] = planned.cases.values(), planned.contenders.values()
    method = contender.record.model_copy(update={"parallel": parallel})
    assert width(method, case.record, room=1000, sharing=1) == expected
