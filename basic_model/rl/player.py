"""`Player`: what `Agent.act` and `Agent.estimates` do with the observations that a user gives them."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from basic_model.rl.actor import Actor, Decision
from basic_model.rl.estimates import Estimator
from basic_model.rl.policy import carried_inputs
from basic_model.rl.policy_state import PolicyState
from basic_model.spaces import MaskedObservations, fields
from basic_model.spaces.masked import MASK, OWN
from basic_model.spaces.observations import warn_of_outside
from basic_model.support.errors import InputError
from basic_model.support.nests import field_names, unpacked


class PolicyInputs(NamedTuple):
    """What the policy would be given at this step, with a row for each environment and in the forms of a `Batch`.

    Attributes:
        observation: The observations, normalised, and with any masks.
        starts: `[batch]`, true at the first step of an episode.
        state: The recurrent state. This and the next two are None unless the policy has them.
        previous_action: The action that was taken at the step before.
        previous_reward: The reward for it.
    """

    observation: np.ndarray
    starts: np.ndarray
    state: np.ndarray | None = None
    previous_action: np.ndarray | None = None
    previous_reward: np.ndarray | None = None


@dataclass
class Turn:
    """One call of a subclass's own `act`. Whatever that asks the policy meanwhile, the state stays this one.

    Attributes:
        observation: The batch to act on, as the policy takes it.
        state: The state of its rows.
        must_explore: Whether `Agent.act` explores in any case, because the subclass's can't be told to.
        proposal: What `Agent.act` has last decided for this very batch.
    """

    observation: np.ndarray
    state: PolicyState
    must_explore: bool
    proposal: Decision | None = None


# The turn under way in this thread, and whose it is.
_TURN: ContextVar["tuple[Player, Turn] | None"] = ContextVar("turn", default=None)


class Player:
    """Checks members of the environment's spaces, and runs an actor on them.

    Attributes:
        state: The policy state of the episodes that a user plays. A run keeps its own. None until their first action.
        reward_scale: Gives what the rewards were divided by in training.
    """

    def __init__(self, actor: Actor, make_estimator: Callable[[], Estimator]) -> None:
        self._actor = actor
        self._make_estimator = make_estimator
        self._estimator: Estimator | None = None
        self.state: PolicyState = None
        self.reward_scale: Callable[[], float] = lambda: 1.0

    @property
    def turn(self) -> Turn | None:
        current = _TURN.get()
        return current[1] if current and current[0] is self else None

    @contextmanager
    def taking(self, turn: Turn) -> Iterator[None]:
        outer = _TURN.set((self, turn))
        try:
            yield
        finally:
            _TURN.reset(outer)

    def act(self, observation: Any, deterministic: bool, mask: Any, reward: Any) -> Any:
        batch, is_single = self.preprocessed(observation, mask, "act")
        state = self.state_for(len(batch), reward, "act")
        turn = self.turn
        if turn is None:
            action, _, self.state = self._actor.decide(batch, state, deterministic)
        else:
            decision = self._actor.decide(batch, state, deterministic and not turn.must_explore)
            action = decision[0]
            if batch.tobytes() == turn.observation.tobytes():
                turn.proposal = decision
        return self.env_actions(action, is_single)

    def estimates(self, observation: Any, action: Any, mask: Any, reward: Any) -> dict[str, Any]:
        batch, is_single = self.preprocessed(observation, mask, "estimates")
        state = self.state_for(len(batch), reward, "estimates")
        if action is not None:
            action = self.policy_actions(action, len(batch), "estimates needs")
        self._estimator = self._estimator or self._make_estimator()
        found = self._estimator(batch, self._actor.inputs_of(state), action, self.reward_scale())
        return {name: values[0] if is_single else values for name, values in found.items()}

    def policy_inputs(self) -> PolicyInputs:
        turn = self.turn
        if turn is None:
            raise InputError(
                "policy_inputs is for use within an agent's own act(self, observation, deterministic, mask), which "
                "must be given members of the observation space, with their masks if it has any."
            )
        parts = {name: part.copy() for name, part in self._actor.layout.parts(turn.state).items()}
        return PolicyInputs(turn.observation.copy(), **parts)

    def preprocessed(self, observation: Any, mask: Any, method: str) -> tuple[np.ndarray, bool]:
        """A batch as the policy takes it, and whether it was one observation."""
        if self._actor.wrappers:
            observation = self._actor.wrappers(observation)
        observations = self._actor.observations
        if isinstance(observations, MaskedObservations):
            if mask is None:
                mask = self._mask_of_turn(observations, observation, method)
            raw, is_single = observations.as_batch(observation, mask)
        elif mask is None:
            raw, is_single = observations.as_batch(observation)
        else:
            cause = "Its environment gave no masks in training, or env.action_mask was false."
            raise InputError(f"{method} was given a mask, but this policy has none. {cause}")
        batch = self._actor.preprocess(raw)
        for path, values in fields(batch).items():
            if values.dtype.kind == "f" and not np.isfinite(values).all():
                raise InputError(f"The {path or 'observation'} that {method} was given isn't finite.")
        warn_of_outside(observations, raw, f"{method} was given")
        return batch, is_single

    def policy_actions(self, action: Any, rows: int, demand: str) -> np.ndarray:
        """The environment's actions in the policy's form. `demand` begins the sentence that refuses others."""
        actions = self._actor.actions
        problem = f"{demand} a member of {actions.space!s:.200} for each of its {rows} observations."
        try:
            batch = actions.from_env(actions.as_batch(action)[0])
        except InputError as error:
            raise InputError(f"{problem} {error}") from None
        if len(batch) != rows or actions.outside(batch).size:
            raise InputError(f"{problem} It got {action!r:.80}.")
        return batch

    def env_actions(self, action: np.ndarray, is_single: bool = False) -> Any:
        actions = self._actor.actions.to_env(action)
        return unpacked(self._actor.actions.space, actions[0] if is_single else actions)

    def state_for(self, rows: int, reward: Any, method: str) -> PolicyState:
        """The state of a batch of this size, with the reward for the last action."""
        turn = self.turn
        state = turn.state if turn else self.state
        if state is None:
            return self._actor.initial_state(rows)

        if len(state) == 1 and (turn or method == "estimates"):
            state = np.repeat(state, rows, 0)
        if len(state) != rows and not carried_inputs(self._actor.policy):
            return self._actor.initial_state(rows)
        if len(state) != rows:
            advice = "Keep a row for each until all have ended, or call start_episode() to forget them."
            if turn:
                advice = "For other batches, call a function of your own with the state from policy_inputs()."
            raise InputError(
                f"This recurrent policy remembers {len(state)} episodes, one for each row, and {method} was given "
                f"{rows}. {advice}"
            )
        # The state of a turn has its rewards already.
        if self._actor.policy.previous_reward is None or (turn and reward is None):
            return state
        return self._actor.layout.with_reward(state, _checked_rewards(reward, rows, method))

    def _mask_of_turn(self, observations: MaskedObservations, observation: Any, method: str) -> Any:
        """The masks of the current turn, which a subclass's `act` needn't pass on. None if they don't apply."""
        turn = self.turn
        if turn is None:
            return None
        own, is_single = observations.own.as_batch(observation)
        if len(own) != len(turn.observation) or MASK in field_names(own):
            return None
        masks = turn.observation[MASK]
        # Other observations are those of states that it imagines, in which other actions may be legal.
        seen = self._actor.preprocess(observations.joined(own, masks))
        if method != "act" and seen[OWN].tobytes() != turn.observation[OWN].tobytes():
            return None
        return masks[0] if is_single else masks


def _checked_rewards(reward: Any, rows: int, method: str) -> np.ndarray:
    if reward is None:
        raise InputError(
            f"This policy takes the reward for its last action. Pass that, as in {method}(observation, reward=…), or "
            "call start_episode() if a new episode has begun."
        )
    rewards = np.ravel(reward)
    if rewards.dtype.kind not in "biuf" or rewards.size not in (1, rows):
        raise InputError(f"{method} needs one number as the reward of each of its {rows} rows, not {reward!r:.80}.")
    return np.broadcast_to(rewards, rows)
