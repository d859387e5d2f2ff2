"""`Weights`: an agent's variables, for evaluation, workers, exports and `train.init_from`."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager

import numpy as np
import tensorflow.compat.v1 as tf

from basic_model.execution.subgraph import Subgraph
from basic_model.graph.ownership import STATE, Owner
from basic_model.graph.randomness import reseed
from basic_model.graph.variables import assign_values, preserved
from basic_model.model import Model
from basic_model.optim.averages import AVERAGES, adopt_averages, swapped
from basic_model.optim.monitor import UpdateMonitor
from basic_model.rl.networks.network import COPIES, copied_variables, start_copies
from basic_model.rl.policy import Policy
from basic_model.storage.weights import by_relative_name, without_training_state


class Weights:
    """Reads, replaces and swaps the variables that `owner` has recorded for a model."""

    def __init__(self, model: Model, owner: Owner, policy: Policy) -> None:
        self._model = model
        self._session = model.sess
        self._owner = owner
        self._policy = policy

    def variables(self) -> list[tf.Variable]:
        """The variables that a checkpoint holds by name, the optimizers' among them."""
        return self._model.global_variables

    def of_policy(self, greedy: bool = False) -> list[tf.Variable]:
        """The variables that acting uses."""
        policy = self._policy
        outputs = [policy.greedy_action] if greedy else [policy.action, *policy.extras.values()]
        if policy.next_state is not None:
            outputs.append(policy.next_state)
        used = {tensor.name for tensor in Subgraph(outputs).inputs}
        return [item for item in [*self.variables(), *self._owner.owned(STATE)] if item.handle.name in used]

    def of_networks(self) -> list[tf.Variable]:
        """The variables of all networks, of the clock and of the random streams, but not the optimizers'."""
        named, _ = self.named()
        return list({item.name: item for item in [*named.values(), *self._owner.owned(STATE)]}.values())

    def named(self) -> tuple[dict[str, tf.Variable], set[str]]:
        """The networks' variables by their names within the agent's scope, and the names of the target networks'."""
        named = by_relative_name(self.variables(), self._model.name)
        copies = {id(item) for item in copied_variables(self._owner.owned(COPIES))}
        return without_training_state(named), {name for name, item in named.items() if id(item) in copies}

    def start_from(self, values: Mapping[str, np.ndarray]) -> None:
        """Assign values to some of the `named` variables. A target network that gets none starts as a copy."""
        named, targets = self.named()
        assign_values(self._session, [(named[name], value) for name, value in values.items()])
        start_copies(self._session, self._owner.owned(COPIES))
        assign_values(self._session, [(named[name], value) for name, value in values.items() if name in targets])

    @contextmanager
    def evaluating(self, seed: int) -> Iterator[None]:
        """In this block the agent acts on any averaged weights, with draws from `seed`. Afterwards all is as it was."""
        state = self._owner.owned(STATE)
        changed_by_acting = [*state, *(item for item in self.variables() if not item.trainable)]
        with swapped(self._session, self._owner.owned(AVERAGES)), preserved(self._session, changed_by_acting):
            reseed(self._session, state, seed)
            yield

    def adopt_averages(self) -> None:
        """Act on any averaged weights for good."""
        adopt_averages(self._session, self._owner.owned(AVERAGES))

    def monitor(self) -> UpdateMonitor:
        """A reader of how the optimizers are doing."""
        return UpdateMonitor(self._session, self._owner, self._model.name)
