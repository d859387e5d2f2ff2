"""`OnPolicyAgent`: the base of agents that learn from each rollout in epochs of minibatches, and then drop it."""

import copy
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, NamedTuple

import numpy as np
import tensorflow.compat.v1 as tf
from typing_extensions import TypeVar

from basic_model.configuration.settings import setting
from basic_model.execution import Program
from basic_model.rl.agent import Agent
from basic_model.rl.agent_settings import AgentSettings
from basic_model.rl.batch import Batch
from basic_model.rl.epochs import Epochs, MinibatchInput, build_epochs, shuffled
from basic_model.rl.learning import InlinedLearning, Metrics, Series, Tree, inherits, rollouts_a_call
from basic_model.rl.networks.reviewer import Review, Reviewer, set_recorded_aside, take_recorded
from basic_model.rl.policy import PREVIOUS, Policy
from basic_model.support.errors import InputError
from basic_model.support.stateful import unsaved


@dataclass(kw_only=True)
class OnPolicySettings(AgentSettings):
    """The hyperparameters of agents that estimate advantages, besides those of `AgentSettings`."""

    gae_lambda: float = setting(
        0.95,
        "GAE lambda, which trades bias for variance in the advantages: 0 gives one-step TD errors, and 1 whole "
        "returns.",
        at_least=0,
        at_most=1,
        adjustable=True,
    )


SettingsType = TypeVar("SettingsType", default=Any)


@unsaved("_OnPolicyAgent__minibatches")
class OnPolicyAgent(Agent[SettingsType]):
    """The base of agents that learn from each rollout in epochs of shuffled minibatches, as PPO does.

    A subclass sets `self.policy` and builds an update function in `_build_graph`. In `declare_targets` it says what
    that learns from, and in `declare_updates` how often it runs. These pieces become one program, which a compiled run
    inlines. It is constructed as an `Agent` is.
    """

    Settings: ClassVar[Any] = OnPolicySettings

    def declare_targets(self, rollout: Batch, settings: SettingsType) -> Mapping[str, tf.Tensor]:
        """Build the values that the update needs for each step of a rollout, such as advantages.

        It builds ops, and so runs once, and again only for a new shape or a changed setting. It reads the agent's
        networks through its functions, which take tensors here.

        Args:
            rollout: A `Batch` of tensors, `[time, env, ...]`.
            settings: The agent's, with a scalar tensor for each float, which a callback may thus change at no cost.

        Returns:
            Tensors of shape `[time, env, ...]`, by their names in `minibatch_input`. By default there are none.
        """
        return {}

    def declare_updates(self) -> Epochs:
        """Name the function that learns, and how it goes over a rollout. It is asked anew for each."""
        raise NotImplementedError(f"{type(self).__name__} must define declare_updates(self).")

    def learn(self, batch: Batch) -> Metrics:
        """Make the targets of a rollout, shuffle it, and run the epochs of `declare_updates`.

        Args:
            batch: A rollout of the current policy, `[time, env, ...]`.

        Returns:
            The outputs of the update function, each as `[updates, ...]`. With `max_kl` also `epochs`, the number that
                were run.
        """
        epochs = self._declared_epochs()
        order = shuffled(self._draws_for(self.steps_done), epochs, *batch.reward.shape)
        structure, numbers = _split(self.settings, epochs)
        metrics = self._learning_program(_as_input(batch), order, numbers, structure=structure)
        return {name: series.made() for name, series in metrics.items()}

    def targets_of(self, batch: Batch) -> dict[str, np.ndarray]:
        """Compute what `declare_targets` builds, for a `learn` that does more in NumPy.

        Args:
            batch: A rollout, `[time, env, ...]`.

        Returns:
            The targets by name, as arrays of shape `[time, env, ...]`.
        """
        structure, numbers = _split(self.settings, self._declared_epochs())
        return self.__targets_program(_as_input(replace(batch)), numbers, structure=structure)

    def minibatch_input(
        self,
        targets: Sequence[str] | Mapping[str, Sequence[int]] = (),
        state: tf.Tensor | None = None,
        sequence_length: int = 1,
        previous: bool = False,
    ) -> MinibatchInput:
        """Make placeholders for a minibatch of a rollout, which `function` takes as one input.

        Args:
            targets: The names of the values of `declare_targets`, each a float for each step. For wider ones, give a
                mapping from each name to the shape for one step.
            state: For a recurrent policy, the placeholder of its state.
            sequence_length: With `state`, the steps of each sequence. It must equal that of `Epochs`.
            previous: Whether to make `previous_action` and `previous_reward` too, for use in the `Policy`. Otherwise
                a minibatch feeds any such placeholders that the policy has.

        Returns:
            The placeholders.
        """
        shapes = targets if isinstance(targets, Mapping) else dict.fromkeys(targets, ())
        minibatch = MinibatchInput(
            observation=self.observation_input(),
            action=self.action_input(),
            targets={name: tf.placeholder(tf.float32, [None, *shape], name) for name, shape in shapes.items()},
            weight=tf.placeholder(tf.float32, [None], "weight"),
            state=state,
            masks=None if state is None else tf.placeholder(tf.float32, [None, sequence_length], "masks"),
        )
        if previous:
            minibatch.previous_action = self.action_input("previous_action")
            minibatch.previous_reward = tf.placeholder(tf.float32, [None], "previous_reward")
        self.__minibatches.append(minibatch)
        return minibatch

    def reviewer(self, policy: Policy) -> Callable[[Batch], Review]:
        """Build what `declare_targets` needs of an actor and its critic. Call it in `_build_graph`.

        Args:
            policy: One with a `distribution`, and with `value` among its `estimates`.

        Returns:
            A function from a rollout of tensors to its `logp`, `value` and `next_value`, each `[time, env]`.

        Raises:
            InputError: The policy lacks one of those.
        """
        self.__reviewers.append(Reviewer(policy, self.action_input(), self._own_function))
        return self.__reviewers[-1]

    def _is_learning_declared(self) -> bool:
        return inherits(self, OnPolicyAgent, "learn")

    def _inlined_learning(self, step: int, n_envs: int) -> InlinedLearning | None:
        return _InlinedEpochs(self, step, n_envs)

    def _count_updates(self, rollouts: int, n_envs: int) -> int | None:
        # A subclass with a graph and a `learn` of its own has no use for the declarations that it inherits.
        if not self.__minibatches:
            return None
        epochs = self._declared_epochs()
        size = self._setting("n_steps") * n_envs
        return rollouts * epochs.count * math.ceil(size / (epochs.batch_size or size))

    def _declared_epochs(self) -> Epochs:
        epochs = type(self).declare_updates(self)
        if not isinstance(epochs, Epochs) or epochs.count < 1:
            raise InputError(f"declare_updates must return Epochs with a count from 1 up, not {epochs!r:.60}.")
        return epochs

    def _completed_policy(self, policy: Policy) -> Policy:
        policy = super()._completed_policy(policy)
        for minibatch in self.__minibatches:
            for name in PREVIOUS:
                if getattr(minibatch, name) is None:
                    setattr(minibatch, name, getattr(policy, name))
        # A rollout has room for one reviewer's values.
        if len(self.__reviewers) == 1 and (recorded := self.__reviewers[0].extras(policy)):
            policy = replace(policy, extras={**policy.extras, **recorded})
        return policy

    def _before_building(self) -> None:
        super()._before_building()
        self._learning_program = Program(self.sess, self.__build_learning, name="learn")
        self.__targets_program = Program(self.sess, self.__build_targets, name="targets_of")
        self.__reviewers: list[Reviewer] = []
        self.__minibatches: list[MinibatchInput] = []

    def __build_targets(self, rollout: Batch, numbers: "_Numbers", structure: "_Structure") -> dict[str, tf.Tensor]:
        settings = copy.copy(self.settings)
        for index, name in enumerate(structure.float_settings):
            vars(settings)[name] = tf.cast(numbers.settings[index], tf.float32)
        rollout = replace(rollout, reward=tf.cast(rollout.reward, tf.float32))
        return dict(type(self).declare_targets(self, rollout, settings))

    def __build_learning(
        self, rollout: Batch, order: tf.Tensor | None, numbers: "_Numbers", structure: "_Structure"
    ) -> dict[str, Series]:
        targets = self.__build_targets(rollout, numbers, structure)
        return build_epochs(structure.epochs, rollout, targets, order, numbers.max_kl)


class _Structure(NamedTuple):
    """What the ops of learning depend on, so that a change needs a new program."""

    # Without its `max_kl`.
    epochs: Epochs
    float_settings: tuple[str, ...]
    other_settings: str


class _Numbers(NamedTuple):
    """What is fed to the program, and so may change without a new one."""

    settings: np.ndarray
    max_kl: float | None


def _split(settings: object, epochs: Epochs) -> tuple[_Structure, _Numbers]:
    floats = {}
    others = []
    for name, value in vars(settings).items():
        if isinstance(value, (float, np.floating)):
            floats[name] = value
        else:
            others.append(value)
    structure = _Structure(replace(epochs, max_kl=None), tuple(floats), repr(others))
    max_kl = None if epochs.max_kl is None else float(epochs.max_kl)
    return structure, _Numbers(np.array(list(floats.values()), np.float64), max_kl)


def _as_input(batch: Batch) -> Batch:
    """A rollout with nothing in it but arrays or tensors."""
    extras = {name: values for name, values in (batch.extras or {}).items() if hasattr(values, "dtype")}
    return replace(batch, extras=extras, scaling=None, recorded=take_recorded(batch))


class _InlinedEpochs(InlinedLearning):
    """`OnPolicyAgent.learn`, for the loop of a compiled run. It keeps nothing but in the agent's variables."""

    def __init__(self, agent: OnPolicyAgent, step: int, n_envs: int) -> None:
        self._agent = agent
        self._step = step
        self._shape = agent._setting("n_steps"), n_envs
        self._size = math.prod(self._shape)
        self._epochs = agent._declared_epochs()
        self._structure, self._numbers = _split(agent.settings, self._epochs)
        self.capacity = rollouts_a_call(4 * self._epochs.count * self._size)
        self.structure = self._structure, self._shape

    def inputs(self, count: int) -> Tree:
        first = self._order(0)
        if first is None:
            return None, self._numbers
        orders = np.zeros((self.capacity, *first.shape), first.dtype)
        orders[0] = first
        for index in range(1, count):
            orders[index] = self._order(index)
        return orders, self._numbers

    def build(self, inputs: Tree, state: Tree, index: tf.Tensor, batch: Batch) -> tuple[Tree, dict[str, Series]]:
        orders, numbers = inputs
        order = None if orders is None else tf.gather(orders, index)
        batch = replace(batch, extras=dict(batch.extras))
        set_recorded_aside(batch, may_change=False)
        return None, self._agent._learning_program(_as_input(batch), order, numbers, structure=self._structure)

    def _order(self, index: int) -> np.ndarray | None:
        return shuffled(self._agent._draws_for(self._step + index * self._size), self._epochs, *self._shape)
