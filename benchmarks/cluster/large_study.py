"""One study of 1,000 slots and 50,000 evaluations of about a minute, on a virtual clock.

    python -m benchmarks.cluster.large_study [--slots 1000] [--budget 50000]

The clock is charged the real time of every ask, tell and write to a real results folder. It
charges them one after another, although a job writes in another process than it asks in.
"""

import argparse
import resource
import time
from tempfile import TemporaryDirectory

import numpy as np

from benchmarks.cluster.virtual import VirtualCluster, busy_share
from distopt import Experiment, Study
from distopt.job import Job, Plan
from distopt.job.admission import admit
from distopt.loop import drive
from distopt.runtime.recorder import Recorder
from distopt.store import Folder, read_table
from distopt.store.writer import writing


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--slots", type=int, default=1000)
    parser.add_argument("--budget", type=int, default=50_000)
    parser.add_argument("--method", default="auto")
    parser.add_argument("--problem", default="rastrigin-rotated")
    options = parser.parse_args()
    problems = [{"name": options.problem, "dims": [10]}]
    plan = Plan(Job(budget=options.budget, parallel=options.slots, problems=problems))
    [key], [case] = plan, plan.cases.values()
    problem = case.build(0)
    study = Study(problem.space, options.method, problem.direction)
    seconds = np.random.default_rng(0).uniform(30, 90, options.budget + 1)

    with TemporaryDirectory() as out, writing(Folder(out)) as writer:
        admit(plan, writer)

        def store(ended: list[Experiment]) -> None:
            for each in ended:
                recorder.add(each, 0)
            report = recorder.take()
            writer.add_evaluations(report.evaluations)
            writer.add_rounds(report.rounds)
            writer.flush()

        recorder = Recorder(key, case.record, [], 0)
        cluster = VirtualCluster(
            lambda each: each.ended(study.goals, problem.objective(each.design)),
            seconds.__getitem__,
            store,
        )
        began, rounds = time.process_time(), 0
        for each in drive(study, cluster, options.budget, slots=lambda: options.slots):
            recorder.add_round(each)
            rounds += 1
        store([])
        stored = read_table(out, "evaluations", ["evaluation"]).num_rows

    finished, started = np.array([(s.finished, s.started) for s in cluster.spans]).T
    print(
        f"{stored:,} evaluations stored, from {rounds:,} asks; the best is {study.best.value:.4g}"
    )
    print(f"Slots busy: {busy_share(started, finished, options.slots):.1%}")
    print(f"Virtual time: {cluster.clock:.0f} s. CPU time: {time.process_time() - began:.0f} s")
    print(f"Peak memory: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20:.2f} GiB")


if __name__ == "__main__":
    main()
