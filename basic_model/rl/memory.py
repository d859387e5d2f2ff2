"""`Memory`: the LSTMs of an off-policy agent, which act step by step and learn from replayed sequences."""

from collections.abc import Callable, Sequence
from functools import partial

import tensorflow.compat.v1 as tf

from basic_model.rl.off_policy import InfoKeys, OffPolicyAgent
from basic_model.rl.replay.sequences import SequenceInput
from basic_model.rl.replay.transitions import TransitionInput
from basic_model.support.errors import InputError, suggest


class Memory:
    """LSTMs whose state is stored in replay and burnt in, as in R2D2 (Kapturowski et al. 2019).

    Make it in `_build_graph`, learn from its `batch`, and call it as a layer inside a `Network`. A target network then
    has an LSTM of its own, which starts from the same stored state. Each LSTM also gets the previous action. With no
    units it passes its input on and replays transitions, so that one graph serves an agent with a memory and without.

    Args:
        agent: The agent, whose `sequence_length` and `burn_in` apply.
        units: The hidden size of each LSTM; 0 for none.
        names: One for each LSTM, such as `["actor", "critic"]`.
        info: The keys of `env.keep_info` that `batch` is to have.

    Attributes:
        batch: The agent's `sequence_input`, or with no units its `transition_input`.
        state: The placeholder for `Policy.state`, which holds those of all the LSTMs and the previous action. None with
            no units.
    """

    def __init__(
        self, agent: OffPolicyAgent, units: int, names: Sequence[str] = ("memory",), info: InfoKeys = ()
    ) -> None:
        self._agent = agent
        self._units = units
        self._names = list(names)
        self._next_states: dict[str, tf.Tensor] = {}
        self._trained: set[str] = set()
        self.state: tf.Tensor | None = None
        self.batch: SequenceInput | TransitionInput
        if not units:
            self.batch = agent.transition_input(info)
            return
        action_width = agent.action_features(agent.action_input()).shape[1]
        widths = [units, units] * len(names) + [action_width]
        self.state = tf.placeholder(tf.float32, [None, sum(widths)], "state")
        *halves, self._previous_action = tf.split(self.state, widths, 1)
        self._states = {name: tuple(halves[2 * index : 2 * index + 2]) for index, name in enumerate(names)}
        self.batch = agent.sequence_input(self.state, info)

    def __call__(self, x: tf.Tensor, name: str = "memory") -> tf.Tensor:
        """Apply an LSTM, whose variables are made in the current scope.

        Args:
            x: Features of the policy's observation, `[batch, features]`; or of the sequences in `batch`,
                `[batch, time, features]`. No gradient reaches the rows of the burn-in.
            name: Which of the LSTMs it is.

        Returns:
            `x`, and after it the LSTM's `units` outputs. Those lie between -1 and 1, so a head that had only them
                would drive them into saturation to reach large values.

        Raises:
            InputError: It has no LSTM of this name, or another network that is trained has made that one.
        """
        if not isinstance(self.batch, SequenceInput):
            return x
        if name not in self._names:
            raise InputError(f"This Memory has no LSTM {name!r}. {suggest(name, self._names)}")
        n_weights = len(tf.trainable_variables())
        if x.shape.rank == 2:
            remembered = self._step(tf.concat([x, self._previous_action], -1), name)
        else:
            previous_action = self._agent.action_features(self.batch.previous_action)
            remembered = self._sequences(tf.concat([x, previous_action], -1), name, self.batch.starts)
        if len(tf.trainable_variables()) > n_weights:
            self._claim(name)
        return tf.concat([x, remembered], -1)

    def next_state(self) -> Callable[[tf.Tensor], tf.Tensor] | None:
        """What to give as `Policy.next_state`. It is made from the first call of each LSTM on a single step.

        Returns:
            A function from the action taken to a tensor like `state`. None with no units.

        Raises:
            InputError: An LSTM hasn't been called on a single step yet.
        """
        if self.state is None:
            return None
        if idle := [name for name in self._names if name not in self._next_states]:
            raise InputError(
                f"The LSTM {idle[0]!r} has no next state to store. Call its network on the policy's observation first."
            )
        states = [self._next_states[name] for name in self._names]
        return lambda action: tf.concat([*states, self._agent.action_features(action)], 1)

    def _claim(self, name: str) -> None:
        """A stored state is of one LSTM's weights, and means nothing to another's."""
        if name in self._trained:
            raise InputError(
                f"Two networks have each made an LSTM {name!r}, so they would share one stored state. Give Memory a "
                'name for each, as in Memory(self, units, ["actor", "critic"]) and memory(features, "critic").'
            )
        self._trained.add(name)

    def _step(self, x: tf.Tensor, name: str) -> tf.Tensor:
        output, (_, state) = self._agent.lstm(x[:, None], self._units, name=name, initial_state=self._states[name])
        self._next_states.setdefault(name, tf.concat(state, 1))
        return output

    def _sequences(self, x: tf.Tensor, name: str, starts: tf.Tensor) -> tf.Tensor:
        lstm = partial(self._agent.lstm, units=self._units, return_sequences=True, name=name)
        goes_on = 1 - tf.cast(starts, tf.float32)
        burn_in = self._agent.settings.base_value("burn_in")
        if not burn_in:
            return lstm(x, masks=goes_on, initial_state=self._states[name])[0]
        early, (_, state) = lstm(x[:, :burn_in], masks=goes_on[:, :burn_in], initial_state=self._states[name])
        state = tuple(map(tf.stop_gradient, state))
        with tf.variable_scope(tf.get_variable_scope(), reuse=True, auxiliary_name_scope=False):
            late, _ = lstm(x[:, burn_in:], masks=goes_on[:, burn_in:], initial_state=state)
        return tf.concat([tf.stop_gradient(early), late], 1)
