"""A sweep's figures for Prometheus. Ray exports each with the prefix `ray_`."""

from ray.util.metrics import Counter, Gauge

from distopt.runtime.recorder import Report
from distopt.store import TrialKey

# Seeds are no tag: each value of one makes a new series.
_TAGS = ("problem", "dim", "method")
_GAUGES = {
    "transitions_per_second": "Transitions a second of rollout time, in the latest round",
    "replay_size": "Transitions in the replay buffer, in the latest round",
    "loss": "The DQN's training loss, in the latest round",
    "gp_fit_seconds": "Time to fit the GP, in the latest round",
    "best_value": "The best value of any seed in this run",
}


class Metrics:
    def __init__(self) -> None:
        by_status = (*_TAGS, "status")
        self._evaluations = Counter("distopt_evaluations", "Evaluations finished", by_status)
        self._trials = Counter("distopt_trials", "Trials finished", by_status)
        self._gauges = {
            name: Gauge(f"distopt_{name}", text, _TAGS) for name, text in _GAUGES.items()
        }
        self._busy = Gauge("distopt_busy_slots", "Evaluations of the user's objective running")
        self._slots = Gauge("distopt_slots", "How many of those the cluster has room for")

    def record_slots(self, busy: int, slots: int) -> None:
        self._busy.set(busy)
        self._slots.set(slots)

    def record(self, key: TrialKey, report: Report, best: float | None) -> None:
        tags = dict(zip(_TAGS, map(str, key), strict=False))
        for status in ("ok", "failed"):
            if count := sum(row["status"] == status for row in report.evaluations):
                self._evaluations.inc(count, tags | {"status": status})
        if report.trial:
            self._trials.inc(1, tags | {"status": report.trial["status"]})
        figures = {"best_value": best}
        if report.rounds:
            last = report.rounds[-1]
            figures |= {name: last[name] for name in ("loss", "replay_size")}
            figures["gp_fit_seconds"] = last["fit_s"] or None
            if last["transitions"] and last["rollout_s"]:
                figures["transitions_per_second"] = last["transitions"] / last["rollout_s"]
        for name, value in figures.items():
            if value is not None:
                self._gauges[name].set(value, tags)
