"""The driver's side of a sweep: which trial goes next, and where its rows go. No Tune in here."""

import math
import time
from collections import Counter, deque
from typing import Protocol

from distopt.errors import DistoptError
from distopt.job import Plan, PlannedProblem
from distopt.runtime.metrics import Metrics
from distopt.runtime.placement import Placement, Resources, needs, place, slots, width, with_queue
from distopt.runtime.progress import Progress, Watcher
from distopt.runtime.recorder import Report
from distopt.runtime.trial import Attempt
from distopt.store import KEYS, MethodRecord, StoreError, TrialKey, read_table
from distopt.store.best import best_after
from distopt.store.writer import Writer

MAX_STALLS = 4
"""A trial fails once it has been lost this many times in a row with no new evaluation."""
_COLLECT_SECONDS = 0.05
"""How often finished evaluations are fetched and stored: the most that a killed driver loses."""
_FLUSH_SECONDS = 2.0
"""How often all other rows are written. They can be computed again."""
_STORE_SECONDS = 30.0
"""How long a failing store is retried before the run ends."""
_PROGRESS_SECONDS = 1.0
_IDLE_SHARE = 0.5
"""A job that cannot keep this share of the slots busy gets a warning."""
_GCS_WRITE_SECONDS = 1.0
"""Google Cloud Storage takes one write of an object a second, and a flush rewrites the newest."""
# Once a sweep is under way, lost nodes get at least this long to be replaced.
_REPLACEMENT_SECONDS = 600.0


class Cluster(Protocol):
    may_grow: bool

    def nodes(self) -> list[Resources]:
        """Return what each live node has."""

    def ask_for(self, wanted: Resources) -> None:
        """Let an autoscaler see that a node with this much is wanted."""

    def collect(
        self, closing: TrialKey | None
    ) -> tuple[dict[TrialKey, Report], dict[TrialKey, int]]:
        """Return the user's evaluations that have ended, and how many each trial has out."""

    def close(self) -> None:
        """Stop the evaluations that are running."""


class Dispatcher:
    def __init__(
        self,
        plan: Plan,
        missing: list[TrialKey],
        writer: Writer,
        cluster: Cluster,
        watcher: Watcher,
    ) -> None:
        self._plan, self._writer, self._watcher, self._cluster = plan, writer, watcher, cluster
        self._missing = missing
        self._nodes = cluster.nodes()
        self._metrics = Metrics()
        self._queue: deque[TrialKey] = deque()
        self.active: dict[TrialKey, int] = {}
        """The trials handed out, with how many evaluations each had then."""
        self._running: dict[TrialKey, int] = {}
        self._losses: Counter[TrialKey] = Counter()
        self._stalls: Counter[TrialKey] = Counter()
        self._bests: dict[tuple[str, int, str], float] = {}
        self._collected = self._flushed = self._ticked = self._last_fit = time.monotonic()
        self._deadline = None if plan.job.time_limit else math.inf
        self._store_failed: float | None = None
        self._written = -math.inf
        on_gcs = str(writer.folder).startswith(("gs://", "gcs://"))
        self._write_seconds = _GCS_WRITE_SECONDS if on_gcs else 0.0
        self._unwritten = self._shortage_noted = False
        self.failed: dict[TrialKey, str] = {}
        self.out_of_time: set[TrialKey] = set()
        """The trials that the time limit cut short, or kept from starting."""

    def start(self, wait: float) -> None:
        """Wait until the cluster can run every trial, then queue them."""
        self._wait = wait
        while (shortage := self._shortage(self._missing)) is not None:
            self._await_node(shortage, wait)
            time.sleep(_PROGRESS_SECONDS / 2)
            self._nodes = self._cluster.nodes()
        plan, writer = self._plan, self._writer
        ended = read_table(writer.folder, "trials", [*KEYS, "best"]).to_pylist()
        writer.reopen(set(self._missing))
        # Trials that hold the same resources go together, as only they can reuse a process.
        self._queue.extend(sorted(self._missing, key=lambda key: -self._place(key).cpus))
        total = sum(self._method(key).budget for key in plan)
        left = sum(map(self._unspent, self._missing))
        self.progress = Progress(len(plan), len(plan) - len(self._missing), total, total - left)
        for row in ended:
            if (row["problem"], row["dim"]) in plan.cases and row["best"] is not None:
                self._improve(TrialKey.of(row), row["best"])
        for note in filter(None, [*plan.notes, self._idle_warning()]):
            self._watcher.noted(None, note)

    def _idle_warning(self) -> str | None:
        """Say so if the job leaves most of the cluster idle."""
        used, busy, most = 0.0, 0, 0
        for key in self._missing:
            own, room = self._width(key), self._slots(key)
            used, busy, most = used + own / room, busy + own, max(most, room)
            if used >= _IDLE_SHARE:
                return None
        remedy = "More seeds would use them."
        if any(self._case(key).user_objective for key in self._missing):
            remedy = 'Set parallel = "auto" to use them all.'
        return (
            f"Most of the cluster will be idle: this job keeps at most {busy} of {most} "
            f"slots busy. {remedy}"
        )

    @property
    def cpus(self) -> float:
        return sum(node.get("CPU", 0) for node in self._nodes)

    @property
    def done(self) -> bool:
        return not self._queue and not self.active

    def next(self, retries_only: bool = False) -> Attempt | None:
        """Hand out a trial, if one should start now."""
        if self._deadline is None:
            if self.active:  # The first trial starts the clock, and the others need its reading.
                return None
        elif time.time() >= self._deadline:
            self.out_of_time.update(self._queue)
            self._queue.clear()
        if not self._queue or (retries_only and self._queue[0] not in self._losses):
            return None
        key = self._queue[0]
        if self._case(key).user_objective and not self._has_room(key):
            return None
        self._queue.popleft()
        self.active[key] = self._writer.count(key)
        return Attempt(
            key,
            self._place(key),
            self._losses[key] + 1,
            self._writer.recall(key),
            self._unfinished(),
            self._deadline,
        )

    def _has_room(self, key: TrialKey) -> bool:
        """Judge a trial of the user's objective, which holds no CPU while its evaluations wait."""
        room = self._slots(key)
        if not self._method(key).parallel:  # More than fit fill the gaps in each other's rounds.
            return len(self.active) < with_queue(room)
        alike = Counter(each._replace(seed=0) for each in self.active)
        taken = sum(n * self._width(k) / max(self._slots(k), 1) for k, n in alike.items())
        return not self.active or taken * room < room + self._cluster.may_grow - 1e-9

    def collect(self, closing: TrialKey | None = None, last: bool = False) -> None:
        """Store the user's evaluations that have ended. The `last` time, stop the others."""
        reports, self._running = self._cluster.collect(closing)
        self._collected = time.monotonic()
        if last:  # Before the write, which may be slow: what ended during it would be lost.
            self._cluster.close()
        for key, report in reports.items():
            self.receive(key, report)
        if reports or self._unwritten:
            self._flush(evaluations_only=True)

    def receive(self, key: TrialKey, report: Report) -> None:
        writer, progress, case = self._writer, self.progress, self._case(key)
        if report.trial and case.user_objective:
            self.collect(closing=key)
        self._deadline = self._deadline or report.deadline
        writer.add_files(report.files)
        writer.add_evaluations(report.evaluations)
        writer.add_rounds(report.rounds)
        progress.evaluated += sum(row.get("cost") or 1 for row in report.evaluations)
        progress.failed_evaluations += sum(row["status"] != "ok" for row in report.evaluations)
        best = None
        for row in report.evaluations:
            best = best_after(case.record, best, row)
        if best is not None:
            self._improve(key, best)
        self._metrics.record(key, report, self._bests.get(key[:3]))
        for note in report.notes:
            self._watcher.noted(key, note)
        if report.trial is None:
            return
        if report.trial.get("stopped") == "time_limit":
            self.out_of_time.add(key)
        else:
            progress.evaluated += self._unspent(key)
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
        self.collect()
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
            self._flush()
        if now - self._collected >= _COLLECT_SECONDS:
            self.collect()
        if now - self._ticked >= _PROGRESS_SECONDS:
            self._ticked, self._nodes = now, self._cluster.nodes()
            self.show_progress()
            if (shortage := self._shortage(list(self.active))) is None:
                self._last_fit, self._shortage_noted = now, False
            else:
                self._await_node(shortage, max(self._wait, _REPLACEMENT_SECONDS))

    def _flush(self, evaluations_only: bool = False) -> None:
        """Write the rows. A store that fails gets a while to come back, as the trials go on."""
        self._unwritten = time.monotonic() - self._written < self._write_seconds
        if self._unwritten:
            return
        try:
            self._writer.flush(evaluations_only)
        except StoreError as error:
            if self._store_failed is None:
                self._store_failed = time.monotonic()
                self._watcher.noted(None, f"Trying again for {_STORE_SECONDS:g} s: {error}")
            if time.monotonic() - self._store_failed >= _STORE_SECONDS:
                raise
        else:
            if not evaluations_only:
                self._store_failed = None
        self._written = time.monotonic()
        if not evaluations_only:
            self._flushed = self._written

    def show_progress(self) -> None:
        progress = self.progress
        kinds = {key[:2]: key for key in self._running}.values()
        progress.slots = max(map(self._slots, kinds), default=0)
        progress.busy = min(sum(self._running.values()), progress.slots)
        self._metrics.record_slots(progress.busy, progress.slots)
        self._watcher.advanced(progress)

    def _shortage(self, keys: list[TrialKey]) -> str | None:
        for name in dict.fromkeys(key[:2] for key in keys):
            if not slots(wanted := needs(self._plan.cases[name]), self._nodes):
                self._cluster.ask_for(wanted)
                most = {k: max((node.get(k, 0) for node in self._nodes), default=0) for k in wanted}
                return (
                    f"problem {name[0]!r} needs {_describe(wanted)} on one node, "
                    f"and the most that any node has is {_describe(most)}"
                )
        return None

    def _await_node(self, shortage: str, seconds: float) -> None:
        if time.monotonic() - self._last_fit >= seconds:
            raise DistoptError(
                f"{self._plan.job.where}: {shortage}. Lower `cpus`, `gpus` or `memory`, "
                "add a node, or give a cluster that is still growing a longer --wait."
            )
        if not self._shortage_noted:
            self._watcher.noted(None, f"{shortage}; waiting up to {seconds:g} s for one")
            self._shortage_noted = True

    def _case(self, key: TrialKey) -> PlannedProblem:
        return self._plan.cases[key.problem, key.dim]

    def _method(self, key: TrialKey) -> MethodRecord:
        return self._plan.contenders[key.method].record

    def _unspent(self, key: TrialKey) -> float:
        return max(self._method(key).budget - self._writer.spent(key), 0)

    def _slots(self, key: TrialKey) -> int:
        return slots(needs(self._case(key)), self._nodes)

    def _unfinished(self) -> int:
        return len(self._queue) + len(self.active)

    def _width(self, key: TrialKey) -> int:
        """Count the slots that a trial can keep busy."""
        if not self._case(key).user_objective:
            return self._place(key).cpus
        return width(
            self._method(key), self._case(key).record, self._slots(key), self._unfinished()
        )

    def _place(self, key: TrialKey) -> Placement:
        contender = self._plan.contenders[key.method]
        return place(self._plan.job, self._case(key), contender, self.cpus, len(self._missing))

    def _improve(self, key: TrialKey, value: float) -> None:
        name, overall, record = (key.problem, key.dim), self.progress.best, self._case(key).record
        if record.is_better(value, self._bests.get(key[:3])):
            self._bests[key[:3]] = value
        if record.is_better(value, overall.get(name)):
            overall.pop(name, None)
            overall[name] = value


def _describe(resources: Resources) -> str:
    return " and ".join(
        f"{amount / 2**30:.3g} GiB of memory" if name == "memory" else f"{amount:g} {name}s"
        for name, amount in resources.items()
    )
