"""Running a sweep's trials on Ray Tune. Their run folders are all the state that there is."""

import dataclasses
import logging
import os
import tempfile
from collections.abc import Callable, Sequence
from typing import Any
from unittest import mock

from basic_model.cluster.grid import Trial
from basic_model.cluster.session import ray_session
from basic_model.support.extras import import_extra
from basic_model.training.stop_signals import ForcedStop, StopRequest

_SWITCHES = {
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
    "RAY_CHDIR_TO_TRIAL_DIR": "0",
    "RAY_AIR_NEW_OUTPUT": "0",
    "TUNE_DISABLE_SIGINT_HANDLER": "1",
}

_log = logging.getLogger(__name__)


def run_trials(trials: Sequence[Trial], run: Callable[[Trial], float], address: str | None) -> list[Trial]:
    """The trials with the scores that `run` gave them, or their errors. Each takes one CPU.

    Raises:
        ForcedStop: Ctrl-C or SIGTERM came.
    """
    tune: Any = import_extra("ray.tune", "ray")
    done = dict(enumerate(trials))

    def trainable(choice: dict[str, int]) -> dict[str, Any]:
        try:
            return {"score": run(trials[choice["index"]]), "error": None}
        except Exception as error:
            return {"score": None, "error": f"{type(error).__name__}: {error}"}

    def note(index: int, score: float | None, error: str | None) -> None:
        done[index] = dataclasses.replace(trials[index], score=score, error=error)
        _log.info("%s: %s", trials[index].run_dir, f"failed. {error}" if error else f"return {score:.5g}")

    def stop_if_asked(stop: StopRequest) -> None:
        if stop.signal_number is not None:
            raise ForcedStop("", stop.signal_number)

    callback: Any = tune.Callback

    class Notes(callback):
        def __init__(self, stop: StopRequest) -> None:
            self.stop = stop

        def __getstate__(self) -> dict[str, Any]:
            return {}  # Tune pickles its callbacks, and `stop` holds the program's own signal handlers

        def on_step_end(self, **_: Any) -> None:
            stop_if_asked(self.stop)

        def on_trial_result(self, trial: Any, result: dict[str, Any], **_: Any) -> None:
            note(trial.config["index"], result["score"], result["error"])

        def on_trial_error(self, trial: Any, **_: Any) -> None:
            note(trial.config["index"], None, "Its process died.")

    with (
        mock.patch.dict(os.environ, _SWITCHES),
        ray_session(address),
        tempfile.TemporaryDirectory() as scratch,
        # Python's own KeyboardInterrupt never comes in a script's background job, and is lost inside Ray's finalizers.
        StopRequest() as stop,
    ):
        logging.getLogger("ray.tune").setLevel(logging.CRITICAL)
        tune.Tuner(
            trainable,
            param_space={"index": tune.grid_search(list(done))},
            tune_config=tune.TuneConfig(reuse_actors=True),  # or each trial would import TensorFlow again
            run_config=tune.RunConfig(storage_path=scratch, verbose=0, callbacks=[Notes(stop)]),
        ).fit()
    stop_if_asked(stop)
    return list(done.values())
