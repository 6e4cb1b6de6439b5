"""The driver's side of a sweep: which trial goes next, and where its rows go. No Tune in here."""

import time
from collections import Counter, deque
from collections.abc import Callable

from distopt.direction import best
from distopt.errors import DistoptError
from distopt.job import Plan
from distopt.runtime.ledger import Report
from distopt.runtime.metrics import Metrics
from distopt.runtime.placement import Placement, Resources, needs, place, slots
from distopt.runtime.progress import Progress, Watcher
from distopt.runtime.trial import Task
from distopt.store import KEYS, TrialKey, read_table
from distopt.store.writer import Writer

MAX_STALLS = 4
"""A trial fails once it has been lost this many times in a row with no new evaluation."""
_FLUSH_SECONDS = 2.0
# Once a sweep is under way, lost nodes get at least this long to be replaced.
_PATIENCE_SECONDS = 600.0


class Dispatcher:
    def __init__(
        self,
        plan: Plan,
        missing: list[TrialKey],
        writer: Writer,
        nodes: Callable[[], list[Resources]],
        watcher: Watcher,
    ) -> None:
        self._plan, self._writer, self._watcher, self._list_nodes = plan, writer, watcher, nodes
        self._missing = missing
        self._nodes = nodes()
        self._metrics = Metrics()
        self._queue: deque[TrialKey] = deque()
        self.active: dict[TrialKey, int] = {}
        """The trials handed out, with how many evaluations each had then."""
        self._losses: Counter[TrialKey] = Counter()
        self._stalls: Counter[TrialKey] = Counter()
        self._bests: dict[tuple[str, int, str], float] = {}
        self._flushed = self._ticked = self._fitted = time.monotonic()
        self._told = False
        self.failed: dict[TrialKey, str] = {}

    def start(self, wait: float) -> None:
        """Wait until the cluster can run every trial, then queue them."""
        self._wait = wait
        while (lack := self._lack(self._missing)) is not None:
            self._await_node(lack, wait)
            time.sleep(0.5)
            self._nodes = self._list_nodes()
        plan, writer = self._plan, self._writer
        writer.reopen(set(self._missing))
        # Trials that hold the same resources go together, as only they can reuse a process.
        self._queue.extend(sorted(self._missing, key=lambda key: -self._place(key).cpus))
        total = sum(map(self._budget, plan))
        left = sum(self._budget(key) - writer.count(key) for key in self._missing)
        self.progress = Progress(len(plan), len(plan) - len(self._missing), total, total - left)
        for row in read_table(writer.folder, "trials", [*KEYS, "best"]).to_pylist():
            if (row["problem"], row["dim"]) in plan.cases and row["best"] is not None:
                self._improve(TrialKey.of(row), row["best"])

    @property
    def cpus(self) -> float:
        return sum(node.get("CPU", 0) for node in self._nodes)

    @property
    def done(self) -> bool:
        return not self._queue and not self.active

    def next(self, retries_only: bool = False) -> Task | None:
        """Hand out a trial, if one should start now."""
        if not self._queue or (retries_only and self._queue[0] not in self._losses):
            return None
        key = self._queue[0]
        case = self._plan.cases[key.problem, key.dim]
        if case.user_objective:
            # Such trials hold no CPU. A few more than fit keep the cluster busy, and make it grow.
            room = slots(needs(case), self._nodes)
            if len(self.active) >= room + max(1, room // 4):
                return None
        self._queue.popleft()
        self.active[key] = self._writer.count(key)
        return Task(key, self._place(key), self._losses[key] + 1, self._writer.recall(key))

    def receive(self, key: TrialKey, report: Report) -> None:
        writer, progress = self._writer, self.progress
        writer.add_evaluations(report.early)
        writer.add_evaluations(report.evaluations)
        writer.add_rounds(report.rounds)
        if self._plan.cases[key.problem, key.dim].user_objective:
            writer.flush(evaluations_only=True)
        progress.evaluated += len(report.evaluations)
        progress.failed_evaluations += sum(row["value"] is None for row in report.evaluations)
        if report.evaluations and report.evaluations[-1]["best"] is not None:
            self._improve(key, report.evaluations[-1]["best"])
        self._metrics.record(key, report, self._bests.get(key[:3]))
        if report.trial is None:
            return
        progress.evaluated += self._budget(key) - writer.count(key)
        progress.finished += 1
        writer.add_trial(report.trial)
        del self.active[key], self._losses[key], self._stalls[key]
        if report.trial["status"] == "failed":
            progress.failed += 1
            self.failed[key] = report.trial["error"]
            self._watcher.noted(key, f"failed: {self.failed[key]}")

    def lost(self, key: TrialKey, reason: str) -> None:
        """Queue a trial again whose process, team or node has gone."""
        if key not in self.active:
            return
        count = self._writer.count(key)
        self._losses[key] += 1
        self._stalls[key] = 1 + (self._stalls[key] if count == self.active[key] else 0)
        if self._stalls[key] < MAX_STALLS:
            del self.active[key]
            self._queue.appendleft(key)
            self._watcher.noted(key, f"retrying from evaluation {count + 1}: {reason}")
            return
        error = f"lost {MAX_STALLS} times at evaluation {count + 1}: {reason}"
        row = {"status": "failed", "error": error, "evaluations": count}
        self.receive(key, Report(trial={**key._asdict(), **row, "attempts": self._losses[key]}))

    def tick(self) -> None:
        """Do what is due by the clock. Call it often."""
        now = time.monotonic()
        if now - self._flushed >= _FLUSH_SECONDS:
            self._writer.flush()
            self._flushed = time.monotonic()
        if now - self._ticked >= 1:
            self._ticked, self._nodes = now, self._list_nodes()
            self._watcher.advanced(self.progress)
            if (lack := self._lack(list(self.active))) is None:
                self._fitted, self._told = now, False
            else:
                self._await_node(lack, max(self._wait, _PATIENCE_SECONDS))

    def _lack(self, keys: list[TrialKey]) -> str | None:
        for name in dict.fromkeys(key[:2] for key in keys):
            if not slots(wanted := needs(self._plan.cases[name]), self._nodes):
                most = {k: max((node.get(k, 0) for node in self._nodes), default=0) for k in wanted}
                return (
                    f"problem {name[0]!r} needs {_spell(wanted)} on one node, "
                    f"and the most that any node has is {_spell(most)}"
                )
        return None

    def _await_node(self, lack: str, seconds: float) -> None:
        if time.monotonic() - self._fitted >= seconds:
            raise DistoptError(
                f"{self._plan.job.where}: {lack}. Lower `cpus` or `gpus`, add a node, "
                "or give a cluster that is still growing a longer --wait."
            )
        if not self._told:
            self._watcher.noted(None, f"{lack}; waiting up to {seconds:g} s for one")
            self._told = True

    def _place(self, key: TrialKey) -> Placement:
        plan = self._plan
        case, contender = plan.cases[key.problem, key.dim], plan.contenders[key.method]
        return place(plan.job, case, contender, self.cpus, len(self._missing))

    def _budget(self, key: TrialKey) -> int:
        return self._plan.contenders[key.method].record.budget

    def _improve(self, key: TrialKey, value: float) -> None:
        name, overall = (key.problem, key.dim), self.progress.best
        direction = self._plan.cases[name].record.direction
        self._bests[key[:3]] = best(direction, value, self._bests.get(key[:3], value))
        if name not in overall or best(direction, value, overall[name]) != overall[name]:
            overall.pop(name, None)
            overall[name] = value


def _spell(resources: Resources) -> str:
    return " and ".join(f"{amount:g} {name}s" for name, amount in resources.items())
