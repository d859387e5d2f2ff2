"""`Model`: a Module with its own session, checkpoints and logs."""

import functools
import threading
import warnings
import weakref
from collections.abc import Callable, Iterable, Mapping
from contextlib import AbstractContextManager, ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import tensorflow.compat.v1 as tf

from basic_model.configuration.settings import parse_settings, setting
from basic_model.configuration.yaml_writer import plain_data, save_args
from basic_model.execution.fast_session import FastSession
from basic_model.execution.functions import Function
from basic_model.graph.global_seed import OWN_SEED, next_graph_seed
from basic_model.graph.ownership import NEWLY_TRAINED, STATE, SUMMARIES, VARIABLES
from basic_model.graph.private_api import config_of, open_session
from basic_model.graph.sessions import GraphSaver, default_session_config
from basic_model.graph.sizes import refuse_oversized
from basic_model.layers.base import derived
from basic_model.module import Module
from basic_model.optim.averages import AVERAGES, swapped
from basic_model.optim.monitor import skipped_updates
from basic_model.storage import summaries, worker_stats
from basic_model.storage.checkpoint import Checkpoint, CheckpointError, Snapshot, find_checkpoints, read_first_whole
from basic_model.storage.checkpoint_folder import CheckpointFolder, best_first
from basic_model.storage.contents import Contents
from basic_model.storage.logger import Logger
from basic_model.support.errors import InputError
from basic_model.support.files import StrPath, user_path
from basic_model.support.keywords import also_taking
from basic_model.support.stateful import Stateful
from basic_model.support.text import display_var_info, pwc

__all__ = ["Model", "Module"]


@dataclass
class ModelSettings:
    seed: int | None = setting(None, "Seeds the initial weights and `random`.", at_least=0, below=2**63)
    keep: int = setting(3, "How many of the newest checkpoints stay, besides the best.", at_least=1)


class Model(Module):
    """Builds its graph, opens a session on it and initialises its variables.

    `save` turns on checkpoints in `model_root_dir/model_name`. `log` (the table `log.txt`), `log_tensorboard` and
    `log_stats` (of `env_stats`) write to `log_root_dir/model_name`. All of these are keys of `args`.
    """

    model_file: Any = None
    saver: Any = None
    writer: Any = None
    logger: Any = None
    stats: Any = None
    graph_summary: Any = None

    _must_resume_exactly = False

    def __init__(
        self,
        name: str,
        args: Mapping[str, Any],
        sess_config: tf.ConfigProto | None = None,
        save: bool = False,
        log: bool = False,
        log_tensorboard: bool = False,
        log_params: bool = False,
        log_stats: bool = False,
        device: str | None = None,
        reuse: Any = None,
        graph: tf.Graph | None = None,
        *,
        verbose: bool = True,
        _defer_logs: bool = False,  # a run opens them itself, once nothing can refuse it any more
    ) -> None:
        _require(args, save, "save=True", "model_name", "model_root_dir")
        _require(args, log or log_tensorboard or log_stats, "logging", "model_name", "log_root_dir")
        for key in ["log_root_dir", *["model_root_dir"] * save]:
            user_path(args.get(key) or "")  # refuses a URL
        self.__settings = parse_settings(ModelSettings, {key: args[key] for key in ("seed", "keep") if key in args})
        self.__saves, self.__logs_table, self.__logs_events = save, log, log_tensorboard or log_stats
        self.__stats_lock = threading.Lock()
        self.__n_recorded = 0
        self.__saver_size: int | None = None
        self.__folders: dict[Path, CheckpointFolder] = {}
        # What is in here must not refer to the Model, so that a dropped one is cleaned up too.
        self.__resources = ExitStack()
        weakref.finalize(self, self.__resources.close)
        graph = graph or tf.Graph()
        self.sess = self.__session = open_session(graph, sess_config or default_session_config(), FastSession)
        try:
            super().__init__(name, args, graph, "", log_tensorboard, log_params, device, reuse)
            with self._owning():
                if log_tensorboard:
                    self.graph_summary = self._setup_tensorboard_summary()
                if log_stats and args.get("env_stats") is not None:
                    self.stats = self._setup_stats_logs(args["env_stats"])
            if save:  # after that block, whose variables are ours only once it has ended
                self.__current_saver()
            refuse_oversized(self._ownership.owned(VARIABLES), config_of(self.__session))
            self._ownership.initialize()
            if args.get("model_name") is not None and args.get("model_root_dir") is not None:
                self.model_file = self._setup_model_path(args["model_root_dir"], self.model_name)
            # Last of all, so that a model that fails to build leaves nothing on disk.
            if not _defer_logs and args.get("model_name") is not None and args.get("log_root_dir") is not None:
                self._open_logs(user_path(Path(args["log_root_dir"], self.model_name)))
                self.__resources.callback(getattr(self.writer, "close", lambda: None))
        except BaseException:
            self.__release()
            raise
        if verbose:
            display_var_info(self.trainable_variables)
            self.print_construction_complete()

    @derived
    def model_name(self) -> str:
        return str(self.args.get("model_name", self.name))

    @derived
    def skipped_updates(self) -> int:
        """How many updates were skipped because a gradient was NaN or infinite."""
        return skipped_updates(self.__session, self._ownership)

    def function(
        self,
        inputs: Iterable[Any],
        outputs: Any,
        updates: Iterable[Any] | None = None,
        givens: Mapping[tf.Tensor, Any] | None = None,
    ) -> Function:
        """A fast callable `f(*inputs)` on this session. `f.repeat(*stacked_inputs)` runs it in one compiled loop."""
        return Function(inputs, outputs, updates, givens, self.__session, self._must_resume_exactly)

    def averaged(self) -> AbstractContextManager[None]:
        """Within this block the trained weights are their moving averages. It needs `ema_decay`."""
        if not self._ownership.owned(AVERAGES):
            raise InputError(f"{self.name!r} keeps no averages. Set ema_decay in its args.")
        return swapped(self.__session, self._ownership.owned(AVERAGES))

    def save(self, print_terminal_info: bool = True, score: float | None = None) -> str | None:
        """Write a checkpoint, whole or not at all, and return its prefix. The one of highest `score` is kept."""
        if not self.__saves:
            warnings.warn(f"Nothing was saved: {self.name!r} was built with save=False.", stacklevel=2)
            return None
        path, contents = Path(self.model_file), self._checkpoint_contents()
        if path not in self.__folders:
            self.__folders[path] = CheckpointFolder(path, self.__settings.keep)
            self.__resources.callback(self.__folders[path].release)
        prefix = str(self.__folders[path].save(contents, None if score is None else float(score)).prefix)
        if print_terminal_info:
            pwc(f"Saved {self.model_name} to {prefix}", "magenta")
        return prefix

    def restore(self, model_file: StrPath | None = None, partial: bool = False, best: bool = False) -> bool:
        """Load the newest whole checkpoint, or the `best`, from a folder or a prefix; by default our own.

        Loads everything, or raises and loads nothing; with `partial`, loads what fits and warns of the rest.
        Returns False only if no `model_file` is given and nothing has been saved yet.
        """
        _require(
            self.args, not (model_file or self.model_file), "restore() with no path", "model_name", "model_root_dir"
        )
        path = user_path(model_file or self.model_file)
        if model_file is None and not find_checkpoints(path):
            pwc(f"Nothing to restore: {path.parent} has no checkpoint yet.", "magenta")
            return False
        contents = self._checkpoint_contents()
        snapshot = read_first_whole(lambda: _checkpoints_at(path, best), contents.wanted_names())
        self._load_snapshot(snapshot, contents, partial)
        pwc(f"Restored {self.model_name} from {snapshot.prefix}", "magenta")
        return True

    def record_stats(self, stats: Mapping[str, Any] | None = None, /, **values: Any) -> None:
        """Write numbers to TensorBoard.

        Args:
            stats: Numbers by name, which need no `env_stats`. `steps` or `Steps` is their step. Entries that aren't
                one number, such as a name, are left out.
            **values: Some of `env_stats` for `worker_no`, at `global_step`.

        Without a step, it is the count of calls.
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

    def store(self, **values: Any) -> None:
        """Collect numbers by name, for `get_stored_stats` and `log_stats`."""
        self.__logger().store(**values)

    def get_stored_stats(self) -> dict[str, float]:
        """The mean of what was stored under each name. It starts them afresh."""
        return self.__logger().get_stats()

    def log_stats(self, step: object, timing: object) -> None:
        """Write a row of the table: `model_name`, `timing`, `steps`, and the means of `get_stored_stats`."""
        for key, value in {"model_name": self.name, "timing": timing, "steps": step, **self.get_stored_stats()}.items():
            self.log_tabular(key, value)
        self.dump_tabular()

    def log_tabular(self, key: object, value: object) -> None:
        self.__logger().log_tabular(key, value)

    def dump_tabular(self, print_terminal_info: bool = True) -> None:
        self.__logger().dump_tabular(print_terminal_info)

    def print_construction_complete(self) -> None:
        pwc(f"{self.name} has been constructed.", "cyan")

    def close(self) -> None:
        """Flush the logs, and release the session and the checkpoint folder."""
        self.__release()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        try:
            if callable(type(self).close):  # the class's, as an old subclass may use the attribute for data
                type(self).close(self)
        finally:
            self.__release()

    def _setup_saver(self) -> tf.train.Saver:
        # A Saver writes no file at all for no variables.
        return GraphSaver(self.global_variables or [tf.Variable(0, name="no_variables", collections=[STATE])])

    def _setup_logger(self, log_dir: str, model_name: str) -> Logger:
        return Logger(log_dir, exp_name=model_name)

    def _setup_writer(self, writer_dir: str) -> tf.summary.FileWriter:
        return summaries.open_writer(Path(writer_dir), self.__session.graph)

    def _setup_model_path(self, root_dir: str, model_name: str) -> str:
        return str(user_path(Path(root_dir, model_name, "ckpt")))

    def _setup_tensorboard_summary(self) -> tf.Tensor:
        return summaries.merged(self._ownership.owned(SUMMARIES))

    def _setup_stats_logs(self, env_stats: Mapping[str, Any]) -> list[worker_stats.WorkerStats]:
        return worker_stats.build_stats(env_stats)

    def _save_args(self, log_dir: str) -> None:
        save_args(plain_data(self.args, describe=repr), filename=Path(log_dir, "args.yaml"))

    @also_taking(kwargs="values")
    def _record_stats_impl(self, values: Mapping[str, Any]) -> None:
        worker_stats.record(self.__session, self.writer, self.stats, values)

    @also_taking(train_steps="steps")
    def _time_to_save(self, steps: int, interval: int = 100) -> bool:
        return steps % interval == 0

    def _before_building(self) -> None:
        seed = next_graph_seed() if self.__settings.seed is None else self.__settings.seed
        if seed is not None:
            self.__session.graph.seed = seed
        if self.__settings.seed is not None:
            self.__session.graph.add_to_collection(OWN_SEED, True)
        with self._owning():
            self._ownership.become_host(self.__session)

    def _checkpoint_contents(self) -> Contents:
        workers = self.stats if isinstance(self.stats, list) else []
        counters = [worker["counter"] for worker in workers if isinstance(worker, dict) and "counter" in worker]
        averages = [average for item in self._ownership.owned(AVERAGES) for _, average in item.pairs]
        saver = self.__current_saver()
        objects: dict[str, Stateful] = {"model": self} if isinstance(self, Stateful) else {}
        newly_trained = [f"/{variable.op.name}/" for variable in self._ownership.owned(NEWLY_TRAINED)]
        slots = [v for v in self._ownership.owned(VARIABLES) if any(name in f"/{v.op.name}" for name in newly_trained)]
        return Contents(self.__session, saver, self._ownership.owned(STATE), [*counters, *averages, *slots], objects)

    def _load_snapshot(self, snapshot: Snapshot, contents: Contents, partial: bool = False) -> None:
        contents.load(snapshot, partial)

    def _open_logs(self, log_dir: Path) -> None:
        """Sets `logger` and `writer`, as far as they are turned on. The caller closes the writer."""
        log_dir.mkdir(parents=True, exist_ok=True)
        self._save_args(str(log_dir))
        if self.__logs_table:
            self.logger = self._setup_logger(str(log_dir), self.model_name)
        if self.__logs_events:
            with self._owning():
                self.writer = self._setup_writer(str(log_dir))

    def __current_saver(self) -> tf.train.Saver:
        """`saver`, made again if variables were added since it was made."""
        size = len(self.global_variables)
        if self.saver is None or self.__saver_size not in (None, size):
            with self._owning():
                self.saver = self._setup_saver()
            self.saver.restore = functools.partial(_restore_newest, self.saver.restore)
        self.__saver_size = size
        return self.saver

    def __logger(self) -> Logger:
        if self.logger is None:
            raise InputError("log_tabular, dump_tabular and store need a Model built with log=True.")
        return self.logger

    def __release(self) -> None:
        self.__resources.close()
        self.__session.close()


def _restore_newest(restore: Callable[[tf.Session, str], None], sess: tf.Session, save_path: str) -> None:
    """`model_file` has no number, and its checkpoints have."""
    is_exact = not save_path or tf.io.gfile.exists(f"{save_path}.index")
    found = [] if is_exact else find_checkpoints(Path(save_path))
    restore(sess, str(found[0].prefix) if found else save_path)


def _checkpoints_at(path: Path, best: bool) -> list[Checkpoint]:
    if not (checkpoints := find_checkpoints(path)):
        raise CheckpointError(f"There is no checkpoint at {path}. Give its folder, or its path without `.index`.")
    if best and not (checkpoints := best_first(checkpoints)):
        raise CheckpointError(f"No checkpoint at {path} has a score. Save with score=, or restore the newest.")
    return checkpoints


def _require(args: Mapping[str, Any], needed: bool, purpose: str, *keys: str) -> None:
    missing = [key for key in keys if needed and args.get(key) in (None, "")]
    if missing:
        raise InputError(
            f"{purpose} needs {' and '.join(missing)} in args. Add {'it' if len(missing) == 1 else 'them'}."
        )
