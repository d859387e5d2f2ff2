"""`Module`: a part of a graph with its own variable scope, which owns the variables made there."""

from collections.abc import Callable, Hashable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from typing import Any

import tensorflow.compat.v1 as tf

from basic_model.graph.getters import chained, float32_variable_storage_getter, splitting_getter
from basic_model.graph.keras_layers import UNNAMED, creating_for_keras
from basic_model.graph.norms import is_layer_norm_variable
from basic_model.graph.ownership import STATE, TRAINABLE, VARIABLES, host_session, recording_getter
from basic_model.graph.precision import computing_in, current_precision
from basic_model.graph.randomness import RandomStream
from basic_model.graph.scopes import outer_graph
from basic_model.graph.sessions import given_or_default
from basic_model.layers.base import derived
from basic_model.module_optimizers import ModuleOptimizers
from basic_model.optim.settings import read_setting
from basic_model.storage import weights
from basic_model.submodules import Submodules
from basic_model.support.errors import InputError
from basic_model.support.files import StrPath, user_path
from basic_model.support.stateful import unsaved

__all__ = ["Module"]


@unsaved("_Module__*", "_LayerBase__*", "_ownership", "args")
class Module(ModuleOptimizers):
    """A part of a graph that has its own variable scope, and owns the variables made there.

    Subclass it and define `_build_graph`. The constructor calls that, so set your own attributes before calling
    `super().__init__`. A Module has no session: build it inside a `Model`, or run it in a session of your own.

    Args:
        name: The variable scope, within the current one.
        args: The settings, free-form. The layers read `weight_decay`, `precision` and `weight_norm`, and
            `_optimization_op` reads the optimizer's settings, such as `learning_rate` and `clip_norm`.
        graph: The graph to build in. By default, the current one.
        scope_prefix: What comes before `name` in `variable_scope`. It doesn't change the variables' names.
        log_tensorboard: Whether its optimizers add summaries, such as of the loss and the gradient norm.
        log_params: Whether they add histograms of the weights and gradients.
        device: Where the ops are placed, such as `/gpu:0`.
        reuse: As for `tf.variable_scope`: True or `tf.AUTO_REUSE` shares the variables of a module of the same name.

    Attributes:
        graph: The graph that it is built in. The other arguments are kept under their names too.

    Raises:
        InputError: A setting is invalid.

    Examples:
        >>> import tensorflow.compat.v1 as tf
        >>> from basic_model import Module
        >>> class Encoder(Module):
        ...     def __init__(self, name, args, x):
        ...         self.x = x
        ...         super().__init__(name, args)
        ...
        ...     def _build_graph(self):
        ...         self.features = tf.nn.relu(self.dense(self.x, self.args["units"]))
        >>> with tf.Graph().as_default():
        ...     encoder = Encoder("encoder", {"units": 16}, tf.placeholder(tf.float32, [None, 3]))
        >>> [variable.op.name for variable in encoder.trainable_variables]
        ['encoder/dense/kernel', 'encoder/dense/bias']
    """

    def __init__(
        self,
        name: str,
        args: Mapping[str, Any],
        graph: tf.Graph | None = None,
        scope_prefix: str = "",
        log_tensorboard: bool = False,
        log_params: bool = False,
        device: str | None = None,
        reuse: Any = None,
    ) -> None:
        self.graph = self.__graph = graph or outer_graph()
        self.device = self.__device = device
        self.scope_prefix = scope_prefix
        self.log_tensorboard = log_tensorboard
        self.log_params = log_params
        self.reuse = reuse
        self.__submodules = Submodules()
        self.__precision = tf.as_dtype(read_setting(args or {}, "precision") or current_precision())
        with self.__in_graph():
            super().__init__(name, args)
            self.__scope = tf.get_variable_scope()
        self._before_building()
        with self._owning():
            self.build_graph()

    def build_graph(self) -> None:
        """Run `_build_graph` in this module's variable scope. The constructor calls this."""
        getter = chained(
            float32_variable_storage_getter if self.__precision != tf.float32 else None,
            splitting_getter("kernel") if read_setting(self.args or {}, "weight_norm") else None,
            recording_getter,
        )
        with (
            self._owning(),
            tf.variable_scope(self.name, reuse=self.reuse, use_resource=True, custom_getter=getter) as scope,
        ):
            self.__scope = scope
            self._build_graph()

    @derived
    def variable_scope(self) -> str:
        """The scope's name as text: `scope_prefix/name`, or `name` without a prefix."""
        return self._get_variable_scope(self.scope_prefix, self.name)

    @derived
    def scope(self) -> str:
        """Another name for `variable_scope`."""
        return self.variable_scope

    @derived
    def global_variables(self) -> list[tf.Variable]:
        """What this module and its children made or reused, optimizer state included."""
        added_by_framework = {id(variable) for variable in self.__variables(STATE)}
        return [variable for variable in self.__variables(VARIABLES) if id(variable) not in added_by_framework]

    @derived
    def trainable_variables(self) -> list[tf.Variable]:
        """The trainable variables that this module and its children made or reused."""
        return self.__variables(TRAINABLE)

    @derived
    def perturbable_variables(self) -> list[tf.Variable]:
        """The trainable variables that parameter noise may touch: all but the layer norms'."""
        return [variable for variable in self.trainable_variables if not is_layer_norm_variable(variable)]

    @derived
    def random(self) -> RandomStream:
        """A `RandomStream`, whose draws are seeded, saved in checkpoints, and the same inside `repeat`."""
        return RandomStream(self._owning)

    def get(self, name: str, ctor: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        """Build a submodule or layer in this module on first use, and return the same one afterwards.

        Args:
            name: Its key within this module. A `ctor` that takes a `name` is given this one, unless you pass another.
            ctor: A class or function that builds it.
            *args: Passed to `ctor`.
            **kwargs: Passed to `ctor`.

        Returns:
            What `ctor` returned the first time.

        Raises:
            InputError: `name` was first used with another `ctor` or other arguments.
        """
        with self._owning(), ExitStack() as stack:
            if not f"{tf.get_variable_scope().name}/".startswith(f"{self.__scope.name}/"):
                stack.enter_context(tf.variable_scope(self.__scope, auxiliary_name_scope=False))
                stack.enter_context(tf.name_scope(self.__scope.original_name_scope))
            return self.__submodules.get(name, ctor, args, kwargs)

    def save_weights(self, file: StrPath, sess: tf.Session | None = None) -> None:
        """Write `global_variables` to one `.npz` file, by their names within this module's scope.

        Args:
            file: The file's path. One that exists is replaced.
            sess: By default, the enclosing Model's session, or else the default session.

        Raises:
            InputError: There is no session.
            SaveError: The disk is full or faulty. A file that was there is kept.
        """
        variables = weights.by_relative_name(self.global_variables, self.__scope.name)
        weights.save_weights(user_path(file), self.__session_or_own(sess), variables, self._weights_extras())

    def load_weights(self, file: StrPath, sess: tf.Session | None = None) -> None:
        """Load the weights of any module that has the same layers: all of them, or none.

        Args:
            file: A file from `save_weights`. Either it or this module may lack optimizer state.
            sess: By default, the enclosing Model's session, or else the default session.

        Raises:
            InputError: The file can't be read, its variables differ in name, shape or type, or there is no session; or
                the file holds an agent's normaliser, and this module isn't an Agent.
        """
        session = self.__session_or_own(sess)
        variables = weights.by_relative_name(self.global_variables, self.__scope.name)
        unnamed = self._ownership.owned(UNNAMED)
        extras = weights.load_weights(user_path(file), session, variables, unnamed, self._check_weights_extras)
        self._take_weights_extras(extras)

    def _build_graph(self) -> None:
        """Define this in a subclass, to build the placeholders, layers, losses and train ops.

        Raises:
            NotImplementedError: The subclass doesn't define it.
        """
        raise NotImplementedError(f"{type(self).__name__} must define _build_graph(self).")

    def _get_variable_scope(self, scope_prefix: str, name: str) -> str:
        """Compute `variable_scope`.

        Args:
            scope_prefix: The enclosing scope's name, which may be empty.
            name: The module's name.

        Returns:
            The two joined by a slash, or `name` alone.
        """
        return f"{scope_prefix}/{name}" if scope_prefix else name

    def _before_building(self) -> None:
        """Build what the framework's own subclasses need in the graph before the user's `_build_graph` runs."""

    def _weights_extras(self) -> weights.Extras:
        """What `save_weights` stores besides the variables, such as an agent's normaliser."""
        return {}

    def _check_weights_extras(self, extras: weights.Extras) -> None:
        """Refuse a file whose weights would mean something else here. Called before any variable is loaded."""
        takes_extras = type(self)._take_weights_extras is not Module._take_weights_extras  # noqa: SLF001
        if not takes_extras and extras.get(weights.NORMALIZER):
            raise InputError(
                "These weights expect observations from their agent's normaliser, which only an Agent can load, so "
                "nothing was loaded. Load them into an Agent, or save the weights of one of its Modules."
            )

    def _take_weights_extras(self, extras: weights.Extras) -> None:
        """Load what `_weights_extras` has stored. Called once the variables are loaded."""

    @contextmanager
    def _owning(self) -> Iterator[None]:
        with (
            self.__in_graph(),
            computing_in(self.__precision),
            super()._owning(),
            tf.variable_creator_scope(creating_for_keras),
        ):
            yield

    def __variables(self, key: Hashable) -> list[tf.Variable]:
        return [*self._ownership.owned(key), *self._ownership.pending(key)]

    def __session_or_own(self, given: tf.Session | None) -> tf.Session:
        with self._owning():
            return given or host_session() or given_or_default(None)

    @contextmanager
    def __in_graph(self) -> Iterator[None]:
        with ExitStack() as stack:
            # Entering the graph again would step out of a cond or a loop that is being built in it.
            if tf.executing_eagerly() or outer_graph() is not self.__graph:
                stack.enter_context(self.__graph.as_default())
            if self.__device is not None:
                stack.enter_context(tf.device(self.__device))
            yield
