"""`Agent`: a Model that acts in an environment and learns from batches of experience."""

import dataclasses
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, Literal

import gymnasium as gym
import numpy as np
import numpy.typing as npt
import tensorflow.compat.v1 as tf

from basic_model.configuration import user_code
from basic_model.configuration.settings import parse_settings, setting, setting_names
from basic_model.execution.subgraph import Subgraph
from basic_model.graph.distributions import Distribution
from basic_model.graph.ownership import STATE
from basic_model.graph.sessions import default_session_config
from basic_model.graph.tensors import flattenallbut0
from basic_model.layers.base import derived
from basic_model.model import Model
from basic_model.optim.settings import OptimizerSettings
from basic_model.rl import default_layers
from basic_model.rl.actor import Actor, Policy
from basic_model.rl.batch import Batch
from basic_model.rl.clock import Clock
from basic_model.rl.network import COPIES, start_copies
from basic_model.rl.normalizers import ObservationNormalizer
from basic_model.spaces.formats import ActionFormat, ObservationFormat
from basic_model.storage.contents import Contents
from basic_model.support.errors import InputError, suggest
from basic_model.support.seeds import Stream, derived_seed
from basic_model.support.stateful import Stateful, warn_of_unsaved_fields

_MODEL_ARGS = ("algorithm", "model_name", "model_root_dir", "log_root_dir", "env_stats", "seed", "keep", "threads")


@dataclass(kw_only=True)
class AgentSettings(OptimizerSettings):
    """What most agents have. Where an agent's own `Settings` lack one of these, this default holds."""

    learning_rate: float = 3e-4
    n_steps: int = setting(128, "Steps of each environment in one batch.", at_least=1)
    gamma: float = setting(0.99, "The discount.", at_least=0, at_most=1, adjustable=True)
    hidden: tuple[int, ...] = setting((64, 64), "The widths of the body's dense layers.", at_least=1)
    activation: default_layers.ActivationName = setting("tanh", "What follows each of them.")
    initializer: Literal["orthogonal", "uniform"] = setting("orthogonal", "How their kernels start.")
    network: str | None = setting(
        None,
        "For images, `nature`, `impala` or `mlp` before those layers; unset: `nature` from 36×36 up. "
        "Or `file.py:function`, where `function(agent, x)` builds the whole body.",
    )


@Stateful.infer_class_state
class Agent(Model, Stateful):
    """A subclass gives `Settings`, sets `self.policy` in `_build_graph`, and defines `learn`.

    `args` are the keys of `Settings`, and those of `Model`. To have more than variables saved with the run, decorate
    the subclass with `Stateful.infer_class_state` and annotate the fields. `rng` is saved already.
    """

    Settings: ClassVar[Any] = AgentSettings

    rng: np.random.Generator
    _observation_normalizer: ObservationNormalizer | None

    _must_resume_exactly = True

    def __init__(
        self,
        name: str,
        args: Mapping[str, Any],
        observation_space: gym.Space,
        action_space: gym.Space,
        *,
        normalize_observations: bool = False,
        **model_options: Any,
    ) -> None:
        self.observation_space, self.action_space = observation_space, action_space
        self.__observations, self.__actions = ObservationFormat(observation_space), ActionFormat(action_space)
        model_args = {key: value for key, value in args.items() if key in _MODEL_ARGS}
        own_args = {key: value for key, value in args.items() if key not in _MODEL_ARGS}
        self.settings: Any = parse_settings(self._settings_class(), own_args, "agent.")
        self.policy: Policy = None  # type: ignore[assignment]
        self.progress, self.steps_done = 0.0, 0
        self.hidden_initializer = default_layers.hidden_initializer(self._setting("initializer"))
        seed = model_args.get("seed")
        self.rng = np.random.default_rng(None if seed is None else derived_seed(int(seed), Stream.AGENT))
        normalizer = ObservationNormalizer(self.__observations)
        self._observation_normalizer = normalizer if normalize_observations and normalizer.statistics else None
        self._request_save: Callable[[], None] | None = None
        self.__episode_state: np.ndarray | None = None
        args = {**dataclasses.asdict(self.settings), **model_args}
        config = _session_config(int(model_args.get("threads") or 0))
        super().__init__(name, args, **{"verbose": False, "sess_config": config, **model_options})
        start_copies(self.sess, self._ownership.owned(COPIES))
        warn_of_unsaved_fields(self)
        self._run_clock.start()

    @derived
    def progress_tensor(self) -> tf.Variable:
        return self._run_clock.progress()

    @derived
    def steps_tensor(self) -> tf.Variable:
        return self._run_clock.steps()

    def learn(self, batch: Batch) -> Mapping[str, npt.ArrayLike] | None:
        """Learn from the next stretch of experience. The mean of each metric that it returns is logged."""
        raise NotImplementedError(f"{type(self).__name__} must define learn(self, batch).")

    def act(self, observation: Any, deterministic: bool = True) -> Any:
        """The environment's action for one of its observations, or a batch of them for a batch.

        A recurrent policy carries its state from call to call, until `start_episode`.
        """
        raw, is_single = self.__observations.as_batch(observation)
        batch = self._policy_actor.perceive(raw)
        if self.__episode_state is None or len(self.__episode_state) != len(batch):
            self.__episode_state = self._policy_actor.initial_state(len(batch))
        action, _, self.__episode_state = self._policy_actor.decide(batch, self.__episode_state, deterministic)
        actions = self.__actions.to_env(action)
        return actions[0] if is_single else actions

    def start_episode(self) -> None:
        """Have `act` forget its recurrent state."""
        self.__episode_state = None

    def observation_input(self, name: str = "observation") -> Any:
        """A placeholder for a batch of observations. For a Dict it is a dict of them, which counts as one input."""
        return default_layers.observation_input(self.__observations, name)

    def action_input(self, name: str = "action") -> tf.Tensor:
        """A placeholder for a batch of the policy's actions."""
        return tf.placeholder(self.__actions.dtype, [None, *self.__actions.shape], name)

    def body(self, observation: Any, action: tf.Tensor | None = None) -> tf.Tensor:
        """Features of shape [batch, n], as the settings say. A critic's `action` joins in before the dense layers."""
        x, network = default_layers.as_floats(observation, self.__observations), self._setting("network")
        if network is None or network in default_layers.BUILT_IN:
            x = default_layers.encoded(self, x, self.__observations, network)
        elif action is not None and tf.is_tensor(x) and x.shape.rank == 2:
            return self.__users_body(network, tf.concat([x, action], 1))
        elif action is None:
            return self.__users_body(network, x)
        else:
            x = self.__users_body(network, x)
        x = x if action is None else tf.concat([x, action], 1)
        return default_layers.mlp(
            self, x, self._setting("hidden"), self._setting("activation"), self.hidden_initializer
        )

    def action_distribution(self, features: tf.Tensor, log_std: float = 0.0) -> Distribution:
        """A Categorical or MultiCategorical over choices, or a DiagGaussian whose `log_std` is learned over a Box."""
        return default_layers.action_distribution(self, features, self.__actions, log_std)

    def build_graph(self) -> None:
        super().build_graph()
        function = type(self).function.__get__(self)  # the class's, as the subclass may use the attribute
        self._policy_actor = Actor(
            self.policy, function, self.__observations, self.__actions, self._observation_normalizer
        )
        self._run_clock.finish_building(function)

    def save(self, print_terminal_info: bool = True, score: float | None = None) -> str | None:
        """As `Model.save`. Inside a run it asks the loop to save when the batch is done, and returns None."""
        if self._request_save:
            return self._request_save()
        return super().save(print_terminal_info, score)

    @property
    def stateful_fields_names(self) -> tuple[str, ...]:
        # A subclass may annotate these two for its type checker.
        return tuple(name for name in super().stateful_fields_names if name not in ("settings", "policy"))

    @classmethod
    def _settings_class(cls) -> Any:
        if "__dataclass_fields__" not in vars(cls.Settings):
            raise InputError(f"{cls.__name__}.Settings must be a dataclass. Put @dataclass above it.")
        if taken := [name for name in setting_names(cls.Settings) if name in _MODEL_ARGS]:
            raise InputError(f"{cls.__name__}.Settings can't have {taken[0]!r}: the run sets that itself. Rename it.")
        return cls.Settings

    def _setting(self, name: str) -> Any:
        return getattr(self.settings, name, getattr(AgentSettings, name))

    def _policy_variables(self, greedy: bool = False) -> list[tf.Variable]:
        """Those that acting uses."""
        policy = self._policy_actor.policy
        outputs = [policy.greedy_action] if greedy else [policy.action, *policy.extras.values()]
        used = {tensor.name for tensor in Subgraph(outputs + [policy.next_state] * (policy.state is not None)).inputs}
        return [item for item in [*self.global_variables, *self._ownership.owned(STATE)] if item.handle.name in used]

    def _set_progress(self, progress: float, steps_done: int) -> None:
        self.progress, self.steps_done = progress, steps_done
        self._run_clock.set(progress, steps_done)

    def _save_contents(self, contents: Contents, score: float | None) -> str:
        self._run_clock.catch_up()
        return super()._save_contents(contents, score)

    def _before_building(self) -> None:
        super()._before_building()
        with self._owning(), tf.variable_scope("clock"):
            self._run_clock = Clock()
            self._training = tf.placeholder_with_default(False, (), "training")

    def __users_body(self, reference: str, x: Any) -> tf.Tensor:
        if ":" not in reference:
            advice = suggest(reference, default_layers.BUILT_IN)
            raise InputError(f"Unknown agent.network {reference!r}. {advice} For your own: file.py:function.")
        features = user_code.load(reference, "agent.network")(self, x)
        if not tf.is_tensor(features):
            raise InputError(f"agent.network must return a tensor of features, but returned {features!r:.60}.")
        return flattenallbut0(features)


def _session_config(threads: int) -> tf.ConfigProto:
    config = default_session_config()
    config.intra_op_parallelism_threads = threads
    # On graphs this small Grappler takes a second, and with oneDNN its fused kernels are slower than their parts.
    config.graph_options.rewrite_options.disable_meta_optimizer = True
    # This executor spends less on each op, but runs them in turn, and takes no second device or 1.x control flow.
    if threads in (1, 2) and tf.control_flow_v2_enabled() and not tf.config.get_visible_devices("GPU"):
        config.experimental.executor_type = "SINGLE_THREADED_EXECUTOR"
    return config
