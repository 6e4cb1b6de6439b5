"""Fan a plan's trials out through Ray Tune."""

import gc
import logging
import math
import signal
import threading
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from typing import Any

import ray
from ray import tune
from ray.tune.experiment import Trial
from ray.tune.search import Searcher
from ray.tune.trainable import wrap_function

from distopt.errors import DistoptError
from distopt.evaluation import UserObjective
from distopt.job import Plan
from distopt.runtime.broker import start_broker
from distopt.runtime.dispatch import Dispatcher
from distopt.runtime.placement import Resources
from distopt.runtime.progress import Watcher
from distopt.runtime.session import Session, environment
from distopt.runtime.trial import Setup, live_nodes, run_trial
from distopt.store import StoreError, TrialKey
from distopt.store.writer import Writer

# Tune keeps every trial of an experiment in memory and scans them all at each step, so a sweep is
# a series of experiments. Each is long enough that waiting for its last trials costs little.
_WAVE_TRIALS = 500
_WAVE_TRIALS_PER_CPU = 32

_TUNE = {
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
    "TUNE_DISABLE_SIGINT_HANDLER": "1",
    "TUNE_DISABLE_STRICT_METRIC_CHECKING": "1",
    "TUNE_GLOBAL_CHECKPOINT_S": "1000000000",  # the store is what a sweep resumes from
    "TUNE_PRINT_ALL_TRIAL_ERRORS": "0",
    "TUNE_WARN_INSUFFICENT_RESOURCE_THRESHOLD_S": "1000000000",
    "TUNE_WARN_INSUFFICENT_RESOURCE_THRESHOLD_S_AUTOSCALER": "1000000000",
    "RAY_CHDIR_TO_TRIAL_DIR": "0",
    "RAY_AIR_NEW_OUTPUT": "0",  # the old output is the one that verbose=0 silences
}


class _Stopped(Exception):
    """Unlike `KeyboardInterrupt`, this makes Tune stop its actors on the way out."""


class _RayCluster:
    """The dispatcher's view of Ray."""

    def __init__(self, plan: Plan, session: Session) -> None:
        self.may_grow = not session.target.embedded
        own = {
            name: (case.record, _frozen(case.user_objective, session))
            for name, case in plan.cases.items()
            if case.user_objective
        }
        name = f"distopt/{session.scratch.name}/broker"
        self.broker = start_broker(own, session.folder, name) if own else None
        self._requests: dict[tuple[float, ...], Any] = {}

    def nodes(self) -> list[Resources]:
        return live_nodes()

    def collect(self, closing: TrialKey | None) -> Any:
        try:
            return ray.get(self.broker.collect.remote(closing)) if self.broker else ({}, {})
        except ray.exceptions.RayActorError:
            raise DistoptError(
                "the process that runs the evaluations, beside the driver, was lost. "
                "What had ended is stored: run the same command to go on."
            ) from None

    def ask_for(self, wanted: Resources) -> None:
        """Ask with an empty task, which holds nothing while it waits and ends with the driver.

        A placement group that is removed before it is ready can keep its CPUs for good.
        """
        cpus, gpus, memory = kind = tuple(wanted.get(name, 0) for name in ("CPU", "GPU", "memory"))
        if self.may_grow and kind not in self._requests:
            task = ray.remote(num_cpus=cpus, num_gpus=gpus, memory=memory)(lambda: None)
            self._requests[kind] = task.options(name="await a node").remote()

    def close(self) -> None:
        for request in self._requests.values():
            ray.cancel(request)
        if self.broker:
            ray.kill(self.broker)
        self._requests, self.broker = {}, None


class _Wave(Searcher):
    """Feeds Tune the dispatcher's next `size` trials, and the retries of those."""

    def __init__(self, dispatcher: Dispatcher, size: int) -> None:
        super().__init__()
        self._dispatcher, self._left = dispatcher, size

    def suggest(self, trial_id: str) -> Any:
        if attempt := self._dispatcher.next(retries_only=self._left <= 0):
            self._left -= 1
            return {"attempt": attempt}
        return None if self._dispatcher.active else Searcher.FINISHED

    def on_trial_complete(self, trial_id: str, result: Any = None, error: bool = False) -> None:
        pass

    def save(self, checkpoint_path: str) -> None:
        pass

    def __getstate__(self) -> dict[str, Any]:
        return {}  # Tune pickles its settings, for a way of resuming that we do not use


class _Relay(tune.Callback):
    """Passes Tune's events to the dispatcher. A trial waits until its report has been handled."""

    def __init__(self, dispatcher: Dispatcher, stop: threading.Event, error: BaseException) -> None:
        self._dispatcher, self._stop = dispatcher, stop
        self._error = error
        self._running: set[str] = set()

    def on_trial_start(self, iteration: int, trials: Any, trial: Trial, **info: Any) -> None:
        self._running.add(trial.trial_id)
        self._dispatcher.progress.start_clock()

    def on_trial_result(
        self, iteration: int, trials: Any, trial: Trial, result: dict[str, Any], **info: Any
    ) -> None:
        report = result.pop("report")
        if report.trial:
            self._running.discard(trial.trial_id)
        with self._deferring():
            self._dispatcher.receive(trial.config["attempt"].key, report)

    def on_trial_error(self, iteration: int, trials: Any, trial: Trial, **info: Any) -> None:
        self._running.discard(trial.trial_id)
        with self._deferring():
            self._dispatcher.lost(trial.config["attempt"].key, _reason(trial))

    @contextmanager
    def _deferring(self) -> Iterator[None]:
        """Keep an error for the step's end. Raised at once, Tune would bury it in a traceback."""
        try:
            yield
        except DistoptError as error:
            self._error = error
            self._stop.set()

    def on_step_end(self, iteration: int, trials: Any, **info: Any) -> None:
        if self._stop.is_set():
            raise self._error
        self._dispatcher.progress.running = len(self._running)
        self._dispatcher.tick()

    def __getstate__(self) -> dict[str, Any]:
        return {}


def sweep(
    plan: Plan,
    missing: list[TrialKey],
    writer: Writer,
    session: Session,
    wait: float,
    watcher: Watcher,
) -> Dispatcher:
    """Run the missing trials, and return the dispatcher, which knows how they ended."""
    cluster = _RayCluster(plan, session)
    with closing(cluster):
        dispatcher = Dispatcher(plan, missing, writer, cluster, watcher)
        watcher.started(session.dashboard, dispatcher.cpus)
        dispatcher.start(wait if cluster.may_grow else 0)
        _run_waves(plan, dispatcher, writer, session, cluster)
    dispatcher.progress.running = 0
    dispatcher.show_progress()
    return dispatcher


def _frozen(objective: UserObjective, session: Session) -> UserObjective:
    """Keep edits during the run from its evaluations. Shipped files are copies already."""
    local = session.folder.is_absolute()
    return objective.frozen(session.folder, session.scratch) if local else objective


def _run_waves(
    plan: Plan, dispatcher: Dispatcher, writer: Writer, session: Session, cluster: _RayCluster
) -> None:
    cases = {name: ray.put(case) for name, case in plan.cases.items()}
    bulk_seconds = max(2.0, dispatcher.cpus / 20)  # at most 20 such reports a second in all
    setup = Setup(
        cases,
        plan.contenders,
        session.folder,
        plan.job.give_up_after,
        plan.job.time_limit or math.inf,
        bulk_seconds,
        cluster.may_grow,
        cluster.broker,
    )
    function = tune.with_resources(
        tune.with_parameters(run_trial, setup=setup),
        lambda config: tune.PlacementGroupFactory(config["attempt"].placement.bundles),
    )
    trainable = type("DistoptTrial", (wrap_function(function),), {})  # its name in the dashboard
    # Where the connection is ours, closing it ends the actors sooner than Tune would.
    error = _Stopped() if session.target.connected else KeyboardInterrupt()
    with _interruptions() as stop, _silenced("ray.tune"):
        try:
            while not dispatcher.done:
                _run_wave(trainable, dispatcher, _Relay(dispatcher, stop, error), session)
                gc.collect()
        except BaseException as fault:
            with suppress(DistoptError):
                dispatcher.collect(last=True)
            with suppress(StoreError):
                writer.flush()
            if isinstance(fault, _Stopped):
                raise KeyboardInterrupt from None
            raise
        writer.flush()


def _run_wave(trainable: Any, dispatcher: Dispatcher, relay: _Relay, session: Session) -> None:
    cpus = int(dispatcher.cpus)
    # Trials that wait for room are what makes an autoscaling cluster grow.
    waiting = cpus if session.target.embedded else max(cpus, 16)
    with environment({**_TUNE, "TUNE_MAX_PENDING_TRIALS_PG": str(waiting)}):
        tune.Tuner(
            trainable,
            tune_config=tune.TuneConfig(
                search_alg=_Wave(dispatcher, max(_WAVE_TRIALS, _WAVE_TRIALS_PER_CPU * cpus)),
                num_samples=-1,
                reuse_actors=True,
                trial_name_creator=lambda trial: str(trial.config["attempt"].key),
                trial_dirname_creator=lambda trial: trial.trial_id,
            ),
            run_config=tune.RunConfig(
                name=session.scratch.name,
                storage_path=str(session.scratch / "tune"),
                callbacks=[relay],
                verbose=0,
            ),
        ).fit()


def _reason(trial: Trial) -> str:
    """Pick the telling line of the error that Tune wrote down for a trial."""
    with suppress(OSError, TypeError, IndexError):
        text = Path(trial.error_file).read_text(errors="replace")
        return text.strip().splitlines()[-1].strip()[:300]
    return "its process ended"


@contextmanager
def _interruptions() -> Iterator[threading.Event]:
    """Turn Ctrl-C and SIGTERM into a flag, so that neither lands in the middle of a write."""
    stop = threading.Event()

    def ask_to_stop(number: int, frame: object) -> None:
        if stop.is_set():
            raise KeyboardInterrupt
        stop.set()

    with ExitStack() as stack:
        if threading.current_thread() is threading.main_thread():
            for number in (signal.SIGINT, signal.SIGTERM):
                stack.callback(signal.signal, number, signal.signal(number, ask_to_stop))
        yield stop


@contextmanager
def _silenced(name: str) -> Iterator[None]:
    """Tune would print a traceback for each loss that the dispatcher reports in a line."""
    logger = logging.getLogger(name)
    level = logger.level
    logger.setLevel(logging.CRITICAL)
    try:
        yield
    finally:
        logger.setLevel(level)
