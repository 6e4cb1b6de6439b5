"""jobs/paper/ holds every run that the verdicts on the paper rest on."""

from pathlib import Path

from benchmarks.reproduction.verdicts import Claims, table
from distopt.job import Job, Plan

JOBS = sorted((Path(__file__).parents[2] / "jobs/paper").glob("*.toml"))


class Planned:
    """Stands in for the results: each planned trial's value is its seed."""

    def __init__(self):
        self.runs = {}
        for plan in (Plan(Job.read(path)) for path in JOBS):
            for name, dim in plan.cases:
                for label, contender in plan.contenders.items():
                    assert (name, dim, label) not in self.runs
                    self.runs[name, dim, label] = contender.record.budget, plan.job.seeds

    def best(self, name, dim, method, at):
        budget, seeds = self.runs.get((name, dim, method), (0, []))
        return {seed: float(seed) for seed in seeds if at <= budget}

    spread = log_ei = best


def test_the_jobs_cover_each_test_once_and_the_long_ones_with_64_seeds():
    claims = Claims(Planned())
    tests = [*claims.main(), *claims.one_a_round(), *claims.our_dqn()]
    seeds = [len(test.values_a.keys() & test.values_b.keys()) for test in tests]
    assert min(seeds) >= 8
    long = [
        n
        for n, t in zip(seeds, tests, strict=True)
        if t.claim in ("5", "6") and "at 200" not in t.b
    ]
    assert long == [64] * 4
    assert len(table(tests).splitlines()) == 2 + len(tests)
