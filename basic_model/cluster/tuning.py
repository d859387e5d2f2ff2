"""Running a sweep's trials on Ray Tune. Tune only schedules them, and keeps none of their state."""

import logging
import os
import tempfile
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple
from unittest import mock

from basic_model.cluster.gpu_shares import gpu_share
from basic_model.cluster.session import ray_session
from basic_model.graph.devices import hide_gpus
from basic_model.support.extras import import_extra
from basic_model.training.config import RunConfig
from basic_model.training.stop_signals import ForcedStop, StopRequest

# A function that trains a trial, and returns its score.
Task = Callable[[], float]

_TUNE_SWITCHES = {
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
    "RAY_CHDIR_TO_TRIAL_DIR": "0",
    "RAY_AIR_NEW_OUTPUT": "0",
    "TUNE_DISABLE_SIGINT_HANDLER": "1",
}

_log = logging.getLogger(__name__)


class Outcome(NamedTuple):
    """A task's score, or else why it failed."""

    score: float | None = None
    error: str | None = None


def run_tasks(tasks: Mapping[str, Task], address: str | None, configs: Sequence[RunConfig] = ()) -> dict[str, Outcome]:
    """Run each task on one CPU of a Ray cluster, and give the outcomes under the tasks' names.

    Each also gets a share of a GPU if the tasks' `configs` would use one.

    Raises:
        ForcedStop: Ctrl-C or SIGTERM came.
    """
    if not tasks:
        return {}
    tune: Any = import_extra("ray.tune", "ray")
    names = list(tasks)
    outcomes = dict.fromkeys(names, Outcome())

    def trainable(choice: dict[str, int]) -> dict[str, object]:
        try:
            if not share:
                hide_gpus()
            return Outcome(score=tasks[names[choice["index"]]]())._asdict()
        except Exception as error:
            return Outcome(error=f"{type(error).__name__}: {error}")._asdict()

    def note(trial: Any, outcome: Outcome) -> None:
        name = names[trial.config["index"]]
        outcomes[name] = outcome
        if outcome.error:
            _log.info("%s: failed. %s", name, outcome.error)
        else:
            _log.info("%s: return %.5g", name, outcome.score)

    class Watcher(tune.Callback):
        def __init__(self, stop: StopRequest) -> None:
            self.stop = stop

        def __getstate__(self) -> dict[str, object]:
            # Tune pickles its callbacks, and `stop` holds the program's own signal handlers.
            return {}

        def on_step_end(self, **_: object) -> None:
            _stop_if_asked(self.stop)

        def on_trial_result(self, trial: object, result: dict[str, Any], **_: object) -> None:
            note(trial, Outcome(result["score"], result["error"]))

        def on_trial_error(self, trial: object, **_: object) -> None:
            note(trial, Outcome(error="Its process died."))

    with (
        mock.patch.dict(os.environ, _TUNE_SWITCHES),
        ray_session(address) as ray,
        # Ray's processes may still have files open in there, which Windows can't remove.
        tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch,
        # Python's own KeyboardInterrupt never comes in a script's background job, and is lost inside Ray's finalizers.
        StopRequest() as stop,
    ):
        logging.getLogger("ray.tune").setLevel(logging.CRITICAL)
        share = gpu_share(configs, len(names), ray.cluster_resources())
        if share:
            _log.info("Each trial reserves %.2g of a GPU", share)
        tune.Tuner(
            tune.with_resources(trainable, {"cpu": 1, "gpu": share}),
            param_space={"index": tune.grid_search(list(range(len(names))))},
            # Otherwise each trial would import TensorFlow again.
            tune_config=tune.TuneConfig(reuse_actors=True),
            run_config=tune.RunConfig(storage_path=scratch, verbose=0, callbacks=[Watcher(stop)]),
        ).fit()
    _stop_if_asked(stop)
    return outcomes


def _stop_if_asked(stop: StopRequest) -> None:
    if stop.signal_number is not None:
        raise ForcedStop("", stop.signal_number)
