"""`Model`: a Module with its own session, checkpoints and logs."""

import weakref
from collections.abc import Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import tensorflow.compat.v1 as tf

from basic_model.configuration.settings import parse_settings, setting
from basic_model.execution.fast_session import FastSession
from basic_model.execution.functions import Function
from basic_model.graph.global_seed import OWN_SEED, next_graph_seed
from basic_model.graph.keras_layers import UNNAMED, KerasState
from basic_model.graph.ownership import STATE, VARIABLES
from basic_model.graph.private_api import config_of, open_session
from basic_model.graph.sessions import default_session_config
from basic_model.graph.sizes import refuse_oversized
from basic_model.layers.base import derived
from basic_model.model_checkpoints import Finder, ModelFolders, accept_bare_prefix, has_trained_since, read_checkpoint
from basic_model.model_logs import ModelLogs
from basic_model.module import Module
from basic_model.optim.averages import AVERAGES, swapped
from basic_model.optim.monitor import skipped_updates
from basic_model.optim.stages import WATCHED_BY_A_RUN
from basic_model.storage.checkpoint import Snapshot
from basic_model.storage.contents import Contents
from basic_model.storage.finding import find_checkpoints, series_of
from basic_model.storage.lineage import Lineage
from basic_model.storage.saver import MigratingSaver
from basic_model.support.errors import InputError
from basic_model.support.files import StrPath, user_path
from basic_model.support.keywords import also_taking
from basic_model.support.stateful import Stateful, tracked_after_init, unsaved
from basic_model.support.text import display_var_info, pwc

__all__ = ["Model", "Module"]

# The key of the logs' record in a checkpoint's state.
_LOGS = "logs"


@dataclass
class ModelSettings:
    seed: int | None = setting(None, "Seeds the initial weights and `random`.", at_least=0, below=2**63)
    keep: int = setting(3, "How many of the newest checkpoints stay, besides the best.", at_least=1)


@unsaved("_Model__*", "_ModelLogs__*", "model_file", "saver", "writer", "logger", "stats")
class Model(ModelLogs):
    """A `Module` with its own graph, session, checkpoints and logs.

    Subclass it and define `_build_graph`. The constructor builds the graph, opens a session on it and initialises
    the variables. Close the model when you are done, or use `with`.

    Args:
        name: The variable scope.
        args: The settings, free-form. Besides those that `Module` reads: `model_name`, `model_root_dir`,
            `log_root_dir`, `env_stats`, `seed` (of the initial weights and of `random`) and `keep` (how many of the
            newest checkpoints stay, by default 3).
        sess_config: The session's options. By default, soft placement and GPU memory that grows as needed.
        save: True for a model that trains, whose `restore` may find nothing on its first start. False for one that
            must never write a checkpoint. By default it can save, and `restore` must find a checkpoint.
        log: Turn on the table `log.txt`. Like the other logs, it goes to `log_root_dir/model_name`.
        log_tensorboard: Open `writer`, and merge the model's summaries into `graph_summary`.
        log_params: Add histograms of the weights and gradients to those summaries.
        log_stats: Open `writer` for `record_stats`. Its keywords are declared in `args`, as
            `env_stats: {times: <workers>, stats: [<names>]}`.
        device: Where the ops are placed, such as `/gpu:0`.
        reuse: As for `tf.variable_scope`.
        graph: The graph to build in. By default, a new one.
        verbose: Whether to print the trainable variables, and that the model is built.

    Attributes:
        sess: The model's session.
        model_file: The checkpoints' prefix, `model_root_dir/model_name/ckpt`. None without those two keys.
        saver: The `tf.train.Saver` of `global_variables`. Without `save=True`, None until a save or a restore.
        writer: The TensorBoard `FileWriter`. None without `log_tensorboard` or `log_stats`.
        logger: The `Logger` of `log.txt`. None without `log`.
        stats: For each worker, a dict of the placeholders and summaries of `env_stats`. None without that key and
            `log_stats`.
        graph_summary: The merged summaries, a string tensor. None without `log_tensorboard`.

    Raises:
        InputError: `args` lacks a key that saving or logging needs, a setting is invalid, or the variables are too
            large for the machine's memory.

    Examples:
        >>> import tensorflow.compat.v1 as tf
        >>> from basic_model import Model
        >>> class Regression(Model):
        ...     def _build_graph(self):
        ...         x, y = tf.placeholder(tf.float32, [None, 1]), tf.placeholder(tf.float32, [None, 1])
        ...         loss = tf.reduce_mean(tf.square(self.dense(x, 1) - y))
        ...         self.train = self.function([x, y], loss, [self._optimization_op(loss)[-1]])
        >>> with Regression("regression", {"learning_rate": 0.1, "seed": 0}, verbose=False) as model:
        ...     losses = [model.train([[0], [1]], [[1], [3]]) for _ in range(200)]
        >>> print(losses[-1] < 1e-3)
        True
    """

    model_file: Any = None
    saver: Any = None

    # An agent sets this. Its functions then warn of random ops whose state no checkpoint holds.
    _must_resume_exactly = False

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        if issubclass(cls, Stateful):
            tracked_after_init(cls)

    def __init__(
        self,
        name: str,
        args: Mapping[str, Any],
        sess_config: tf.ConfigProto | None = None,
        save: bool | None = None,
        log: bool = False,
        log_tensorboard: bool = False,
        log_params: bool = False,
        log_stats: bool = False,
        device: str | None = None,
        reuse: Any = None,
        graph: tf.Graph | None = None,
        *,
        verbose: bool = True,
        # A run opens the logs itself, once nothing can refuse it any more.
        _defer_logs: bool = False,
    ) -> None:
        _check_folders(args, bool(save), log or log_tensorboard or log_stats)
        self.__settings = parse_settings(ModelSettings, {key: args[key] for key in ("seed", "keep") if key in args})
        self.__saves = save
        self.__is_in_run = _defer_logs
        self.__keras = KerasState()
        self.__functions = weakref.WeakSet[Function]()
        self.__lineage = Lineage()
        self.__variables_in_saver: int | None = None
        self.__folders = ModelFolders(name, self.__settings.keep)

        # These callbacks must not refer to the Model, so that one that is dropped without `close` is cleaned up too.
        self.__resources = ExitStack()
        self.__resources.callback(self.__folders.release)
        weakref.finalize(self, self.__resources.close)

        graph = graph or tf.Graph()
        self.sess = self.__session = open_session(graph, sess_config or default_session_config(), FastSession)
        self._choose_logs(self.__session, self.__resources, table=log, events=log_tensorboard or log_stats)
        try:
            super().__init__(name, args, graph, "", log_tensorboard, log_params, device, reuse)
            with self._owning():
                if log_tensorboard:
                    self.graph_summary = self._setup_tensorboard_summary()
                if log_stats and args.get("env_stats") is not None:
                    self.stats = self._setup_stats_logs(args["env_stats"])
            # The Saver comes after that block, whose variables the model owns only once it has ended.
            if save:
                self.__current_saver()
            refuse_oversized(self._ownership.owned(VARIABLES), config_of(self.__session))
            self._ownership.initialize()
            if _names_folder(args, "model_root_dir"):
                self.model_file = self._setup_model_path(args["model_root_dir"], self.model_name)
            # Last of all, so that a model that fails to build leaves nothing on disk.
            if _names_folder(args, "log_root_dir") and not _defer_logs:
                log_dir = user_path(Path(args["log_root_dir"], self.model_name))
                self._open_logs(log_dir)
                if save is None or save:
                    self._follow_checkpoints(log_dir)
        except BaseException:
            self.__release()
            raise
        if verbose:
            display_var_info(self.trainable_variables)
            self.print_construction_complete()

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
        """Make a callable that runs part of the graph on this session, with less overhead than `Session.run`.

        The outputs are computed first, so they see the state before the updates unless they depend on them.

        Args:
            inputs: Placeholders or other tensors to feed, or objects with `make_feed_dict(value)`.
            outputs: A tensor, variable or op, or any nest of them.
            updates: Ops or tensors to run after the outputs, in list order, such as a train op.
            givens: Values for placeholders that a call leaves out.

        Returns:
            A `Function`. Call it with a value for each input, or use its `repeat` for many calls in one compiled loop.

        Raises:
            InputError: An input, output or update is none of these.

        Examples:
            >>> import tensorflow.compat.v1 as tf
            >>> from basic_model import Model
            >>> class Counter(Model):
            ...     def _build_graph(self):
            ...         amount, total = tf.placeholder(tf.int32, [], "amount"), tf.Variable(0)
            ...         self.add = self.function([amount], total, [total.assign_add(amount)], givens={amount: 1})
            >>> with Counter("counter", {}, verbose=False) as model:
            ...     print(model.add(10), model.add(amount=5), model.add(), model.add())
            0 10 15 16
        """
        function = Function(inputs, outputs, updates, givens, self.__session, self._must_resume_exactly)
        self.__functions.add(function)
        return function

    def averaged(self) -> AbstractContextManager[None]:
        """Swap the trained weights for their exponential moving averages, within a `with` block.

        Returns:
            A context manager, which puts the weights back on exit. Before the first update it swaps nothing.

        Raises:
            InputError: No optimizer of this model has `ema_decay`.
        """
        if not self._ownership.owned(AVERAGES):
            raise InputError(f"{self.name!r} keeps no moving averages of its weights. Set ema_decay in its args.")
        return swapped(self.__session, self._ownership.owned(AVERAGES))

    def save(self, print_terminal_info: bool = True, score: float | None = None) -> str | None:
        """Write a checkpoint atomically: the variables, the random streams and any `Stateful` fields.

        It goes to `model_root_dir/model_name`. The `keep` newest checkpoints stay, and the one with the highest score.
        Only this model's own are ever removed: those that it has saved, and those that led up to the one it restored.

        Args:
            print_terminal_info: Whether to print where it went.
            score: How good the model is, for `restore(best=True)`. NaN and infinities count as no score.

        Returns:
            The checkpoint's prefix, which ends in `ckpt-<n>`.

        Raises:
            SaveError: Writing failed. The earlier checkpoints are kept.
            InputError: `args` names no folder, or the model was built with `save=False`; a field can't be saved; or
                another process is writing to the folder, or it can't be written to.

        Examples:
            >>> from pathlib import Path
            >>> import tensorflow.compat.v1 as tf
            >>> from basic_model import Model
            >>> class Counter(Model):
            ...     def _build_graph(self):
            ...         self.count = self.function([], tf.Variable(0).assign_add(1))
            >>> args = {"model_name": "counter", "model_root_dir": "models"}
            >>> with Counter("counter", args, save=True, verbose=False) as model:
            ...     print(model.count(), Path(model.save(print_terminal_info=False)).name)
            1 ckpt-1
            >>> with Counter("counter", args, verbose=False) as model:
            ...     print(model.restore(), model.count())
            Restored counter from ...ckpt-1
            True 2
        """
        if self.__saves is not None and not self.__saves:
            raise InputError(f"{self.name!r} was built with save=False, so it can't save. Leave that argument out.")
        if not self.model_file:
            _require(self.args, "save()", "model_name", "model_root_dir")
        contents = self._checkpoint_contents()
        if record := self._logs_record():
            contents.notes[_LOGS] = record
        saved = self.__folders.save(user_path(self.model_file), contents, score)
        prefix = str(saved.prefix)
        if print_terminal_info:
            pwc(f"Saved {self.model_name} to {prefix}", "magenta")
        return prefix

    def restore(self, model_file: StrPath | None = None, partial: bool = False, best: bool = False) -> bool:
        """Load the newest intact checkpoint, warning of any newer one that is damaged.

        If the model then goes on training from a checkpoint of its own, its next write to `log.txt` or TensorBoard
        first removes what was logged after that checkpoint. The removed rows are kept in `log.txt.undone`.

        Args:
            model_file: One checkpoint, which is then the only one tried; or a folder, or a prefix such as `ckpt`.
                `save` or a TensorFlow 1.x Saver may have written it. By default, this model's own folder.
            partial: Load what fits and warn of the rest. Otherwise everything is loaded, or nothing.
            best: Take the checkpoint with the highest score, not the newest.

        Returns:
            True. False only on the first start of a model with `save=True`, whose own folder has no checkpoint yet.

        Raises:
            InputError: There is no intact checkpoint at the path, none has a score for `best`, or it doesn't fit the
                model; or there is no path, here or in `args`.
        """
        if model_file:
            path = user_path(model_file)
            find: Finder = find_checkpoints
        else:
            if not self.model_file:
                _require(self.args, "restore() with no path", "model_name", "model_root_dir")
            path = user_path(self.model_file)
            find = series_of
            if not find(path):
                self.__folders.check_first_start(path, will_train=bool(self.__saves))
                pwc(f"Nothing to restore: {path.parent} has no checkpoint yet.", "magenta")
                return False
        contents = self._checkpoint_contents()
        snapshot = read_checkpoint(find, path, best, contents)
        self._load_snapshot(snapshot, contents, partial)
        self.__plan_log_rewind(snapshot)
        pwc(f"Restored {self.model_name} from {snapshot.prefix}", "magenta")
        return True

    def export(self, path: StrPath, function: Function, examples: Mapping[str, Any] | None = None) -> Path:
        """Write one of its functions, with the variables' current values, to run without basic-model.

        The inputs have their placeholders' names, and the outputs their keys; a single one is `output`. An ONNX or
        LiteRT file is written only once it has given the function's own outputs. The model is left as it is.

        Args:
            path: A new `.onnx` file, a new `.tflite` file for LiteRT, or else a new folder for a SavedModel.
            function: One that `function` has made. Its `givens` become constants, unless they are inputs too.
            examples: Values by input name, on which a file is checked. Inputs that have none get random ones.

        Returns:
            The path.

        Raises:
            InputError: The path is taken; the function has no outputs or calls Python; or, for a file, its updates
                change later outputs, it can't be converted, or it gives other outputs once it is.

        Examples:
            >>> import tensorflow.compat.v1 as tf
            >>> from basic_model import Model
            >>> class Line(Model):
            ...     def _build_graph(self):
            ...         x = tf.placeholder(tf.float32, [None, 1], "x")
            ...         self.predict = self.function([x], {"y": self.dense(x, 1)})
            >>> with Line("line", {}, verbose=False) as model:
            ...     print(model.export("line", model.predict))
            line
        """
        # Imported here, as TensorFlow's converters take long to load.
        from basic_model.exports.function import export

        return export(self.__session, path, function, examples or {})

    def print_construction_complete(self) -> None:
        """Print that the model is built. The constructor calls this last, if `verbose`."""
        pwc(f"{self.name} has been constructed.", "cyan")

    def close(self) -> None:
        """Flush the logs, and release the session and the checkpoint folder."""
        self.__release()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        try:
            # `close` is looked up on the class, as an old subclass may use that attribute for data.
            if callable(type(self).close):
                type(self).close(self)
        finally:
            self.__release()

    def _setup_saver(self) -> tf.train.Saver:
        """Make `saver`. Override it to choose what a checkpoint holds.

        It is called again before a save or a restore if variables have been added.

        Returns:
            A Saver of `global_variables`.
        """
        # A Saver writes no file at all for no variables.
        return MigratingSaver(self.global_variables or [tf.Variable(0, name="no_variables", collections=[STATE])])

    def _setup_model_path(self, root_dir: str, model_name: str) -> str:
        """Choose `model_file`. Override it to put checkpoints elsewhere.

        Args:
            root_dir: The `model_root_dir` of `args`.
            model_name: The `model_name` of `args`.

        Returns:
            The prefix `root_dir/model_name/ckpt`, to which each save adds `-<n>`.
        """
        return str(user_path(Path(root_dir, model_name, "ckpt")))

    @also_taking(train_steps="steps")
    def _time_to_save(self, steps: int, interval: int = 100) -> bool:
        """Whether a checkpoint is due, for a training loop of your own.

        Args:
            steps: The number of training steps so far.
            interval: Steps between checkpoints.

        Returns:
            True if `steps` is a multiple of `interval`.
        """
        return steps % interval == 0

    def _before_building(self) -> None:
        graph = self.__session.graph
        if self.__settings.seed is not None:
            graph.seed = self.__settings.seed
            graph.add_to_collection(OWN_SEED, True)
        elif (seed := next_graph_seed()) is not None:
            graph.seed = seed
        if self.__is_in_run:
            graph.add_to_collection(WATCHED_BY_A_RUN, True)
        with self._owning():
            self._ownership.become_host(self.__session)

    @contextmanager
    def _owning(self) -> Iterator[None]:
        with self.__keras.active(), super()._owning():
            yield

    def _functions_made(self) -> list[Function]:
        return list(self.__functions)

    def _checkpoint_contents(self) -> Contents:
        """What a checkpoint of this model holds, for both saving and restoring."""
        workers = self.stats if isinstance(self.stats, list) else []
        counters = [worker["counter"] for worker in workers if isinstance(worker, dict) and "counter" in worker]
        optional = [*counters, *self.__average_variables()]
        saver = self.__current_saver()
        objects: dict[str, Stateful] = {"model": self} if isinstance(self, Stateful) else {}
        framework = self._ownership.owned(STATE)
        unnamed = {item.variable.op.name: item for item in self._ownership.owned(UNNAMED)}
        return Contents(self.__session, saver, framework, optional, objects, self.__lineage, unnamed)

    def _load_snapshot(self, snapshot: Snapshot, contents: Contents, partial: bool = False) -> None:
        contents.load(snapshot, partial)

    def __plan_log_rewind(self, snapshot: Snapshot) -> None:
        """Have the logs go back to a restored checkpoint once the model trains on from it.

        With `save=True`, restoring its own newest checkpoint is sign enough. Otherwise the weights must change first.
        """
        if not self._has_logs_to_rewind():
            return
        own = [item.prefix.resolve() for item in series_of(user_path(self.model_file))] if self.model_file else []
        restored = snapshot.prefix.resolve()
        record = snapshot.state.get(_LOGS) if restored in own else None
        if self.__saves and own[:1] == [restored]:
            self._restore_logs(record, lambda: True)
            return
        has_trained = has_trained_since(self.__session, self.trainable_variables, self.__average_variables())
        self._restore_logs(record, has_trained)

    def __average_variables(self) -> list[tf.Variable]:
        return [average for item in self._ownership.owned(AVERAGES) for _, average in item.pairs]

    def __current_saver(self) -> tf.train.Saver:
        """`saver`, made again if variables were added since it was made."""
        size = len(self.global_variables)
        if self.saver is None or self.__variables_in_saver not in (None, size):
            with self._owning():
                self.saver = self._setup_saver()
            accept_bare_prefix(self.saver)
        self.__variables_in_saver = size
        return self.saver

    def __release(self) -> None:
        self.__resources.close()
        self.__session.close()


def _require(args: Mapping[str, Any], purpose: str, *keys: str) -> None:
    missing = [key for key in keys if args.get(key) in (None, "")]
    if len(missing) == 1:
        raise InputError(f"{purpose} needs {missing[0]} in args. Add it.")
    if missing:
        raise InputError(f"{purpose} needs {' and '.join(missing)} in args. Add them.")


def _check_folders(args: Mapping[str, Any], saves: bool, logs: bool) -> None:
    """Refuse missing folders and URLs before any work, and not at the first save."""
    if saves:
        _require(args, "save=True", "model_name", "model_root_dir")
        user_path(args["model_root_dir"])
    if logs:
        _require(args, "logging", "model_name", "log_root_dir")
    user_path(args.get("log_root_dir") or "")


def _names_folder(args: Mapping[str, Any], root_key: str) -> bool:
    return args.get("model_name") is not None and args.get(root_key) is not None
