"""The logs of a `Model`: the table `log.txt`, and TensorBoard's events."""

import functools
import threading
from collections import Counter
from collections.abc import Callable, Collection, Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy.typing as npt
import tensorflow.compat.v1 as tf

from basic_model.configuration.yaml_writer import plain_data, save_args
from basic_model.graph.ownership import SUMMARIES
from basic_model.layers.base import derived
from basic_model.module import Module
from basic_model.optim.pipeline import READING_SUMMARIES
from basic_model.storage import pictures, summaries, worker_stats
from basic_model.storage.log_rewinder import LogRewinder
from basic_model.storage.logger import Logger
from basic_model.support.errors import InputError
from basic_model.support.keywords import also_taking
from basic_model.support.text import printable


class ModelLogs(Module):
    """The part of `Model` that writes logs. `Model` describes its attributes."""

    writer: Any = None
    logger: Any = None
    stats: Any = None
    graph_summary: Any = None

    @derived
    def model_name(self) -> str:
        """The name of the checkpoint and log folders: `args['model_name']`, or else `name`."""
        given = self.args.get("model_name")
        if given is None:
            return self.name
        return str(given)

    def record_stats(self, stats: Mapping[str, Any] | None = None, /, **values: Any) -> None:
        """Write scalars to TensorBoard. Without a step, it is the count of calls.

        Args:
            stats: Numbers by name, of which `steps` or `Steps` is the step. Without `env_stats` any names will do,
                and entries that aren't one number are left out.
            **values: Some of the stats of `env_stats`; `worker_no`, if there are several workers; and `global_step`.

        Raises:
            InputError: The model has no `writer`, or there are only keywords and no `env_stats`. With `env_stats`, a
                name isn't among them, a value isn't one number, or `worker_no` is missing or out of range.
        """
        with self.__stats_lock:
            if stats is not None and self.stats is None and self.writer is not None:
                self.__n_recorded += 1
                worker_stats.record_freely(self.writer, {**stats, **values}, self.__n_recorded)
            elif self.stats is None:
                raise InputError(
                    "record_stats needs a Model built with log_stats=True, and keywords need env_stats in args."
                )
            else:
                self._record_stats_impl({**worker_stats.with_global_step(stats or {}), **values})

    def log_image(self, name: str, array: npt.ArrayLike, step: int | None = None) -> None:
        """Write an image to TensorBoard. An agent that has no logs, as in `evaluate` or on a worker, does nothing.

        Args:
            name: Its tag.
            array: `[height, width]`, or `[height, width, channels]` for grey, RGB or RGBA. The channels may also come
                first. Whole numbers go from 0 to 255, and other floats from 0 to 1; what lies outside is clipped.
                A batch `[images, height, width, channels]` is shown side by side.
            step: By default an agent's timesteps so far, and for any other model the count of calls with this name.

        Raises:
            InputError: The array is no image, or the `args` of a plain Model lack `model_name` or `log_root_dir`.
        """
        self.__log_picture(name, step, lambda: pictures.image_summary(name, array))

    def log_video(self, name: str, frames: npt.ArrayLike, step: int | None = None, fps: float = 20) -> None:
        """Write a video to TensorBoard, as an animated GIF among the images. Otherwise it is like `log_image`.

        Args:
            name: Its tag.
            frames: A list or an array of images, `[time, ...]`. A batch `[videos, time, height, width, channels]` is
                shown side by side.
            step: As for `log_image`.
            fps: Frames a second, of which a GIF shows 50 at most.

        Raises:
            InputError: As for `log_image`; or there are no frames, or they differ in shape.
        """
        self.__log_picture(name, step, lambda: pictures.video_summary(name, frames, fps))

    def store(self, **values: Any) -> None:
        """Collect numbers, for `get_stored_stats` and `log_stats` to average.

        Args:
            **values: A number or an array for each name. Each entry of an array counts as one value.

        Raises:
            InputError: The model was built without `log=True`.
        """
        self.__logger().store(**values)

    def get_stored_stats(self) -> dict[str, float]:
        """Average what `store` has collected, and clear it.

        Returns:
            The mean for each name.

        Raises:
            InputError: The model was built without `log=True`.
        """
        return self.__logger().get_stats()

    def log_stats(self, step: object, timing: object) -> None:
        """Write and print a row of `log.txt`, with the means of `get_stored_stats`, and `name` under `model_name`.

        Args:
            step: The value of the column `steps`.
            timing: The value of the column `timing`, such as `'Train'` or `'Eval'`.

        Raises:
            InputError: The model was built without `log=True`.
        """
        row = {"model_name": self.name, "timing": timing, "steps": step, **self.get_stored_stats()}
        for key, value in row.items():
            self.log_tabular(key, value)
        self.dump_tabular()

    def log_tabular(self, key: object, value: object) -> None:
        """Set one cell of the next row of `log.txt`.

        Args:
            key: The column's name. A new one adds a column.
            value: The cell's value. None leaves it empty.

        Raises:
            InputError: The model was built without `log=True`.
        """
        self.__logger().log_tabular(key, value)

    def dump_tabular(self, print_terminal_info: bool = True) -> None:
        """Append the row from `log_tabular` to `log.txt`, and start an empty one.

        Args:
            print_terminal_info: Whether to print the row too.

        Raises:
            InputError: The model was built without `log=True`.
        """
        self.__logger().dump_tabular(print_terminal_info)

    def _setup_logger(self, log_dir: str, model_name: str) -> Logger:
        """Make `logger`. The constructor calls this with `log=True`.

        Args:
            log_dir: The folder for `log.txt`.
            model_name: The experiment's name.

        Returns:
            The `Logger` that `log_tabular`, `dump_tabular` and `store` use.
        """
        return Logger(log_dir, exp_name=model_name)

    def _setup_writer(self, writer_dir: str) -> tf.summary.FileWriter:
        """Make `writer`. The constructor calls this with `log_tensorboard` or `log_stats`.

        Args:
            writer_dir: The folder for TensorBoard's event files.

        Returns:
            A writer on a new event file, which starts with the graph.
        """
        return summaries.open_writer(Path(writer_dir), self.__session.graph)

    def _setup_tensorboard_summary(self) -> tf.Tensor:
        """Make `graph_summary`. The constructor calls this with `log_tensorboard`, once the graph is built.

        Returns:
            The summaries of this model and its children, merged into one string tensor; an empty one if it has none.
        """
        return summaries.merged(self._ownership.owned(SUMMARIES))

    def _setup_stats_logs(self, env_stats: Mapping[str, Any]) -> list[worker_stats.WorkerStats]:
        """Make `stats`. The constructor calls this with `log_stats`, if `args` has `env_stats`.

        Args:
            env_stats: The names of the `stats`, and in `times` the number of workers, by default 1.

        Returns:
            A dict for each worker, with a placeholder `<stat>` and a summary `<stat>_log` for each stat, their merged
                `log_op`, and the `counter` of calls with its `step_op`.

        Raises:
            InputError: `env_stats` is malformed, or a stat has a reserved name such as `counter`.
        """
        return worker_stats.build_stats(env_stats)

    def _save_args(self, log_dir: str) -> None:
        """Write `args` to `args.yaml`. The constructor calls this if `args` has `model_name` and `log_root_dir`.

        Args:
            log_dir: The folder of the logs.
        """
        save_args(plain_data(self.args, describe=repr), filename=Path(log_dir, "args.yaml"))

    @also_taking(kwargs="values")
    def _record_stats_impl(self, values: Mapping[str, Any]) -> None:
        """Write the stats of `env_stats` to TensorBoard. `record_stats` calls this, one thread at a time.

        Args:
            values: Numbers by name, with `worker_no` and `global_step` if they were given.

        Raises:
            InputError: As for `record_stats`.
        """
        worker_stats.record(self.__session, self.writer, self.stats, values)

    def _choose_logs(self, session: tf.Session, resources: ExitStack, table: bool, events: bool) -> None:
        """Say which logs `_open_logs` will open. This comes before the graph is built."""
        self.__session = session
        self.__resources = resources
        self.__logs_table = table
        self.__logs_events = events
        self.__stats_lock = threading.Lock()
        self.__n_recorded = 0
        self.__n_pictures = Counter[str]()
        self.__log_dir: Path | None = None
        self.__rewinder: LogRewinder | None = None
        self.__run_step: Callable[[], int] | None = None
        self.__shown: Collection[tuple[str, int]] = ()

    def _open_logs(self, log_dir: Path) -> None:
        """Set `logger` and `writer`, as far as they are turned on."""
        log_dir.mkdir(parents=True, exist_ok=True)
        self.__log_dir = log_dir.absolute()
        self._save_args(str(log_dir))
        if self.__logs_table:
            self.logger = self._setup_logger(str(log_dir), self.model_name)
        if self.__logs_events:
            self.__open_writer()

    def _follow_checkpoints(self, log_dir: Path) -> None:
        """Have the open logs rewound when the model is restored. A run doesn't call this, as it rewinds them itself."""
        table = getattr(self.logger, "path", log_dir.absolute() / "log.txt")
        self.__rewinder = LogRewinder(log_dir.absolute(), table)
        self.__resources.callback(self.__rewinder.release)
        _call_first(self.__rewinder.before_writing, self.logger, "dump_tabular")
        self.__rewind_with_writer()

    def _has_logs_to_rewind(self) -> bool:
        return self.__rewinder is not None

    def _logs_record(self) -> dict[str, Any] | None:
        """What a checkpoint holds of the logs: how far they have come, and the counts that serve as steps."""
        if self.__rewinder is None:
            return None
        return {"position": self.__rewinder.position(), "stats": self.__n_recorded, "pictures": dict(self.__n_pictures)}

    def _restore_logs(self, record: Mapping[str, Any] | None, is_training: Callable[[], bool]) -> None:
        """Go back to what `_logs_record` gave. The files are rewound at the first write at which `is_training()`."""
        if record is not None:
            self.__n_recorded = record["stats"]
            self.__n_pictures = Counter(record["pictures"])
        if self.__rewinder is not None:
            self.__rewinder.restored(record and record["position"], is_training)

    def _follow_run(self, step: Callable[[], int], shown: Collection[tuple[str, int]]) -> None:
        """Log pictures at a run's `step`, but for the tags and steps in `shown`, which it logged before a resume."""
        self.__run_step = step
        self.__shown = shown

    def _own_step(self) -> int | None:
        """The default step of pictures, if the model counts steps as an agent does. Without logs it then skips them."""
        return None

    def _own_summaries(self) -> list[tf.Tensor]:
        """The graph's summaries, less those that repeat a run's columns."""
        repeated = {summary.name for summary in self._ownership.owned(READING_SUMMARIES)}
        return [summary for summary in self._ownership.owned(SUMMARIES) if summary.name not in repeated]

    def __open_writer(self) -> None:
        with self._owning():
            self.writer = self._setup_writer(str(self.__log_dir))
        if hasattr(self.writer, "close"):
            self.__resources.callback(self.writer.close)
        self.__rewind_with_writer()

    def __rewind_with_writer(self) -> None:
        if self.__rewinder is not None and isinstance(self.writer, tf.summary.FileWriter):
            self.__rewinder.writer = self.writer
            _call_first(self.__rewinder.before_writing, self.writer, "add_summary")

    def __log_picture(self, name: str, step: int | None, summarize: Callable[[], tf.Summary]) -> None:
        own_step = self.__run_step() if self.__run_step else self._own_step()
        if self.writer is None and self.__log_dir is None:
            if own_step is None:
                raise InputError("log_image and log_video need model_name and log_root_dir in args. Add them.")
            return
        summary = summarize()
        with self.__stats_lock:
            if self.writer is None:
                self.__open_writer()
            self.__n_pictures[name] += 1
            if step is None:
                step = own_step
            if step is None:
                step = self.__n_pictures[name]
            if (printable(name), step) not in self.__shown:
                self.writer.add_summary(summary, step)
                # Pictures are rare, and someone is waiting to see them.
                self.writer.flush()

    def __logger(self) -> Logger:
        if self.logger is None:
            raise InputError("log_tabular, dump_tabular and store need a Model built with log=True.")
        return self.logger


def _call_first(first: Callable[[], None], target: object, method: str) -> None:
    """Have `first` called before each call of a method of `target`.

    The object itself is patched, as programs write through `logger` and `writer` directly, and may make their own.
    """
    write = getattr(target, method, None)
    if write is None:
        return

    @functools.wraps(write)
    def write_afterwards(*args: Any, **kwargs: Any) -> Any:
        first()
        return write(*args, **kwargs)

    setattr(target, method, write_afterwards)
