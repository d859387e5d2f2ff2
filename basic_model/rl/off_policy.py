"""`OffPolicyAgent`: the base of agents that learn from a replay buffer."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any, ClassVar

import gymnasium as gym
import numpy as np
import tensorflow.compat.v1 as tf
from typing_extensions import TypeVar

from basic_model.graph.devices import gpu_in_use
from basic_model.graph.private_api import config_of
from basic_model.rl import masking
from basic_model.rl.agent import Agent
from basic_model.rl.batch import Batch
from basic_model.rl.learning import InlinedLearning, Metrics, Series, Tree, inherits, rollouts_a_call
from basic_model.rl.networks.critics import CriticScopes, can_be_stacked, stacked_q_values
from basic_model.rl.off_policy_settings import OffPolicySettings
from basic_model.rl.replay.buffer import ReplayBuffer
from basic_model.rl.replay.hindsight import HindsightReplay, relabelled_leaves
from basic_model.rl.replay.inlined import InlinedReplay
from basic_model.rl.replay.sequences import SequenceInput, Sequences, SequenceShape, sequence_errors
from basic_model.rl.replay.transitions import TransitionInput, Transitions, require_info
from basic_model.rl.scaling import Scaling
from basic_model.rl.updates import Counters, Periodic, Update, UpdateRunner
from basic_model.spaces.observations import Tensors
from basic_model.support.errors import InputError
from basic_model.support.stateful import stored, unsaved

SettingsType = TypeVar("SettingsType", bound=OffPolicySettings, default=Any)
InfoKeys = Sequence[str] | Mapping[str, Sequence[int]]

# Sums of `updates_per_step` that should be whole may be off by this much.
_ROUNDING = 1e-9


@stored(replay="replay", updates_done="updates_done", _updates_due="_updates_due", _updated_at="_updated_at")
@unsaved("_OffPolicyAgent__*")
class OffPolicyAgent(Agent[SettingsType]):
    """The base of agents that learn from a replay buffer, as DQN, SAC and TD3 do.

    A subclass sets `self.policy` and builds its update functions in `_build_graph`, and lists them in
    `declare_updates`. Or it defines `update` in Python, which a compiled run then calls at each rollout. It is
    constructed as an `Agent` is, and its `Settings` extend `OffPolicySettings`.

    Attributes:
        replay: The replay buffer, which is saved with the run.
        updates_done: The gradient steps before the current call of `update`.
    """

    Settings: ClassVar[Any] = OffPolicySettings
    learns_from_replay = True

    replay: ReplayBuffer
    updates_done: int = 0
    _updates_due: float = 0.0
    # The `steps_done` of the latest call of `update`.
    _updated_at: int = -1

    def declare_updates(self) -> Sequence[Update | Periodic]:
        """List the functions that learn, and how often each runs. It is asked anew for each rollout.

        Returns:
            An `Update` for each function of a minibatch, in the order in which they run; and a `Periodic` for each
                function that goes by timesteps.
        """
        raise NotImplementedError(
            f"{type(self).__name__} must define declare_updates(self), or update(self, transitions)."
        )

    def update(self, transitions: Transitions | Sequences) -> Metrics | None:
        """Take one gradient step for each minibatch, by the functions of `declare_updates`.

        Args:
            transitions: One minibatch for each update that is due, as arrays of shape `[updates, batch, ...]`. They are
                `Sequences` if the agent has called `sequence_input`.

        Returns:
            Metrics by name, or None. Prioritised replay needs `error` among them: the TD errors, `[updates, batch]` or
                `[updates, batch, time]`, which set the new priorities.
        """
        counters = Counters(self.updates_done, self.steps_done, self._updated_at)
        metrics = self._update_runner.run(type(self).declare_updates(self), transitions, counters)
        self._updated_at = self.steps_done
        return {name: series.made() for name, series in metrics.items()}

    def learn(self, batch: Batch) -> Metrics:
        """Add a rollout to the replay buffer, sample the minibatches that are due, and pass them to `update`.

        Args:
            batch: The rollout. After `learning_starts`, each of its transitions adds `updates_per_step` to what is due.

        Returns:
            The metrics of `update`; empty if no update was due.

        Raises:
            InputError: Replay is prioritised, and `update` returned no `error` for each transition.
        """
        settings = self.settings
        require_info(self.__info_wanted, batch.info)
        self.replay.add(batch)
        if self.steps_done + batch.size > settings.learning_starts:
            self._updates_due += batch.size * settings.updates_per_step
        updates = int(self._updates_due + _ROUNDING)
        if not updates:
            return {}

        sample = self.__sample(updates)
        metrics: Any = self.update(sample) or {}
        errors = metrics.get("error")
        if isinstance(sample, Sequences) and np.shape(errors) == sample.weight.shape:
            # The logs get those of the rows that were learned from.
            metrics = {**metrics, "error": np.asarray(errors)[sample.weight > 0]}
            errors = sequence_errors(sample, errors)
        if settings.priority_exponent:
            if errors is None:
                raise InputError(
                    "With agent.priority_exponent, update must return each transition's TD error as `error`. Add it."
                )
            self.replay.update_priorities(sample.slots, errors)
        self._updates_due -= updates
        self.updates_done += updates
        return metrics

    def transition_input(self, info: InfoKeys = ()) -> TransitionInput:
        """Make placeholders for a minibatch of transitions, which `function` takes as one input.

        Args:
            info: The keys of `env.keep_info` that it is to have. For arrays, map each key to the shape for one step.

        Returns:
            The placeholders.
        """
        reward, discount, weight = (_floats(name) for name in ("reward", "discount", "weight"))
        observation, action = self.observation_input(), self.action_input()
        self.__next_observations.append(self.observation_input("next"))
        kept = self.__info_inputs(info, ())
        return TransitionInput(observation, action, self.__next_observations[-1], reward, discount, weight, *kept)

    def sequence_input(self, state: tf.Tensor | None = None, info: InfoKeys = ()) -> SequenceInput:
        """Make placeholders for a minibatch of sequences, which `function` takes as one input.

        From then on the agent replays `batch_size` sequences for each update, of `sequence_length` steps after a
        `burn_in`. `body`, `q_values`, `action_distribution` and `mask_illegal` take their axis of time.

        Args:
            state: The placeholder of the policy's recurrent state, if the sequences are to start from the stored one.
            info: As for `transition_input`.

        Returns:
            The placeholders, `[batch, time, ...]`.

        Raises:
            InputError: The agent has `hindsight`.
        """
        if self.settings.base_value("hindsight"):
            raise InputError("agent.hindsight relabels single transitions, and this agent replays sequences. Unset it.")
        self._sequence_rows = self.__sequence_shape().rows
        time = (self._sequence_rows,)
        info_inputs, info_returns = self.__info_inputs(info, time)
        return SequenceInput(
            observation=self._observation_format.placeholder("observations", time),
            action=self._action_format.placeholder("actions", time),
            reward=_floats("reward", time),
            discount=_floats("discount", time),
            weight=_floats("weight", time),
            starts=tf.placeholder(tf.bool, [None, *time], "starts"),
            previous_action=self._action_format.placeholder("previous_actions", time),
            previous_reward=_floats("previous_rewards", time),
            next_row=tf.placeholder(tf.int32, [None, *time], "next_row"),
            state=state,
            info=info_inputs,
            info_return=info_returns,
        )

    def q_value(self, observation: Tensors, action: tf.Tensor, name: str = "critic") -> tf.Tensor:
        """Build a critic of Box actions: `body`, and a linear output. A restored agent gives its trained one.

        Args:
            observation: What `observation_input` gave, or the sequences of a `sequence_input`.
            action: Actions of shape `[batch, entries]` or `[batch, time, entries]`, with -1 and 1 for the bounds.
            name: The critic's variable scope.

        Returns:
            The Q-values, `[batch]`.
        """
        with self.__critic_scopes.entering(name, self._has_loaded_weights):
            features = self.body(observation, action)
            return tf.squeeze(self.dense(features, 1, True, self.hidden_initializer, "q"), -1)

    def q_values(
        self, observation: Tensors, action: tf.Tensor, count: int = 2, name: str = "critic"
    ) -> list[tf.Tensor]:
        """Build several critics like that of `q_value`, as for clipped double Q-learning.

        Plain dense ones keep their weights stacked, so that each layer is one matrix product for all.

        Args:
            observation: What `observation_input` gave, or the sequences of a `sequence_input`.
            action: Actions of shape `[batch, entries]` or `[batch, time, entries]`, with -1 and 1 for the bounds.
            count: The number of critics.
            name: Their variable scope. Critics that aren't stacked are in `<name>_0`, `<name>_1` and so on.

        Returns:
            Each critic's Q-values, `[batch]`.
        """
        setting = partial(self._layer_setting, is_critic=True)
        # A stack calls none of these methods, so it would pass over a subclass's own.
        has_our_layers = inherits(self, OffPolicyAgent, "q_value", "body", "dense")
        if not (has_our_layers and can_be_stacked(self._observation_format, setting)):
            return [self.q_value(observation, action, f"{name}_{index}") for index in range(count)]
        layers = partial(stacked_q_values, self, self._observation_format, setting, count)
        with self._owning(), self.__critic_scopes.entering(name, self._has_loaded_weights):
            stacked = self._for_each_step(layers, observation, action)
        return tf.unstack(stacked, axis=-1)

    def require_bounded_box(self) -> int:
        """Check that the actions are continuous and bounded.

        Returns:
            The number of entries in an action.

        Raises:
            InputError: The action space is neither a Box with finite bounds, nor a Dict or Tuple of such.
        """
        actions = self._action_format
        if actions.is_bounded and not actions.counts:
            return actions.size
        if isinstance(self.action_space, gym.spaces.Discrete):
            advice = "Use dqn or ppo"
        elif actions.counts:
            advice = "Use ppo"
        else:
            advice = "Bound it in a wrapper, or use ppo"
        raise InputError(
            f"{type(self).__name__} supports only a Box of actions with finite bounds, or a nest of such, not "
            f"{self.action_space}. {advice}."
        )

    def build_graph(self) -> None:
        """As `Agent.build_graph`. With action masks, it also refuses TD targets that count illegal actions."""
        super().build_graph()
        if self._mask_format:
            masking.check_targets(self._mask_format, self._action_format, self.__next_observations)

    def _is_learning_declared(self) -> bool:
        return inherits(self, OffPolicyAgent, "learn", "update")

    def _inlined_learning(self, step: int, n_envs: int) -> InlinedLearning | None:
        """A loop has one shape, so each rollout must be due the same number of updates."""
        settings = self.settings
        size = settings.n_steps * n_envs
        updates = size * settings.updates_per_step
        is_whole = round(updates) > 0 and abs(updates - round(updates)) < _ROUNDING
        is_steady = is_whole and step + size > settings.learning_starts
        if not is_steady or self._sequence_rows or not InlinedReplay.can_read(self.replay):
            return None
        # The loop is fed the whole buffer, which a GPU would copy at each call. `learn` sends it only the minibatches.
        if gpu_in_use(config_of(self.sess), [variable.device for variable in self.trainable_variables]):
            return None
        return _InlinedUpdates(self, step, size)

    def _count_updates(self, rollouts: int, n_envs: int) -> int | None:
        settings = self.settings
        learning_steps = max(rollouts * settings.n_steps * n_envs - settings.learning_starts, 0)
        return int(learning_steps * settings.updates_per_step)

    def _relabelled_leaves(self) -> dict[str, str]:
        return relabelled_leaves(self._observation_format) if self.settings.base_value("hindsight") else {}

    def _before_building(self) -> None:
        super()._before_building()
        self.__critic_scopes = CriticScopes()
        self.__next_observations: list[Tensors] = []
        self.__info_wanted: dict[str, Sequence[int]] = {}
        self._update_runner = UpdateRunner(self.sess)
        settings = self.settings
        arguments = self.observation_space, self.action_space, settings.buffer_size, settings.priority_exponent
        if goals := settings.base_value("hindsight"):
            self.replay = HindsightReplay(*arguments, goals=goals)
        else:
            self.replay = ReplayBuffer(*arguments)

    def __sample(self, updates: int) -> Transitions | Sequences:
        settings = self.settings
        rng = self._draws_for(self.updates_done)
        shape = updates, settings.batch_size
        correction = settings.priority_correction + (1 - settings.priority_correction) * self.progress
        if not self._sequence_rows:
            return self.replay.sample(rng, shape, settings.gamma, settings.return_steps, correction)
        length, burn_in = self.__sequence_shape()
        return self.replay.sample_sequences(
            rng, shape, settings.gamma, length, burn_in, settings.return_steps, correction
        )

    def __sequence_shape(self) -> SequenceShape:
        return SequenceShape(self.settings.base_value("sequence_length"), self.settings.base_value("burn_in"))

    def __info_inputs(self, keys: InfoKeys, time: tuple[int, ...]) -> tuple[dict[str, tf.Tensor], dict[str, tf.Tensor]]:
        """The placeholders of `info`, and those of `info_return`."""
        if isinstance(keys, str):
            keys = [keys]
        shapes = keys if isinstance(keys, Mapping) else dict.fromkeys(keys, ())
        self.__info_wanted |= shapes
        info = {key: _floats("info", (*time, *shape)) for key, shape in shapes.items()}
        return info, {key: _floats("info_return", time) for key, shape in shapes.items() if not shape}


def _floats(name: str, shape: tuple[int, ...] = ()) -> tf.Tensor:
    return tf.placeholder(tf.float32, [None, *shape], name)


class _InlinedUpdates(InlinedLearning):
    """`OffPolicyAgent.learn`, for the loop of a compiled run. It carries the transitions that the call has added."""

    def __init__(self, agent: OffPolicyAgent, step: int, rollout_size: int) -> None:
        settings = agent.settings
        self._agent = agent
        self._step = step
        self._size = rollout_size
        self._updates = round(rollout_size * settings.updates_per_step)
        self._shape = self._updates, settings.batch_size
        self._n_step = settings.return_steps
        self._schedule = tuple(type(agent).declare_updates(agent))
        self._replay = InlinedReplay(agent.replay)
        slot_bytes = 4 * self._updates * settings.batch_size
        self.capacity = rollouts_a_call(rollout_size * self._replay.bytes_a_transition + slot_bytes)
        self.structure = self._schedule, self._size, self._shape, self._n_step, self._replay.structure

    def inputs(self, count: int) -> Tree:
        agent = self._agent
        slots = np.zeros((self.capacity, *self._shape), np.int32)
        for index in range(count):
            rng = agent._draws_for(agent.updates_done + index * self._updates)
            slots[index] = self._replay.draw(rng, self._shape, added=(index + 1) * self._size)
        return {
            "replay": self._replay.inputs(),
            "slots": slots,
            "gamma": np.float64(agent.settings.gamma),
            "counters": Counters(*np.array([agent.updates_done, self._step, agent._updated_at], np.int64)),
        }

    def start(self, inputs: Tree) -> Tree:
        return self._replay.start(inputs["replay"], self.capacity * self._size)

    def build(self, inputs: Tree, state: Tree, index: tf.Tensor, batch: Batch) -> tuple[Tree, dict[str, Series]]:
        state = self._replay.add(state, batch, index * self._size)
        slots = tf.gather(inputs["slots"], index)
        transitions = self._replay.sample(
            inputs["replay"], state, (index + 1) * self._size, slots, inputs["gamma"], self._n_step, batch.scaling
        )
        first, earlier = inputs["counters"], tf.cast(index, tf.int64)
        step = first.step + earlier * self._size
        updated_at = tf.where_v2(earlier > 0, step - self._size, first.updated_at)
        counters = Counters(first.updates_done + earlier * self._updates, step, updated_at)
        return state, self._agent._update_runner.run(self._schedule, transitions, counters)

    def finish(self, state: Tree, count: int, scaling: Scaling | None) -> None:
        self._replay.finish(state, count * self._size, scaling)
        self._agent.updates_done += count * self._updates
        self._agent._updated_at = self._step + (count - 1) * self._size
