"""Acting through the `act` of a subclass that has its own, such as a planner in Python."""

import functools
import inspect
import logging
from collections.abc import Callable
from typing import Any

import numpy as np

from basic_model.graph.building import current_rules
from basic_model.rl.actor import Actor, Decision
from basic_model.rl.player import Player, Turn
from basic_model.rl.policy_state import PolicyState
from basic_model.spaces import MaskedObservations
from basic_model.spaces.masked import MASK, OWN
from basic_model.support.errors import InputError
from basic_model.support.nests import unpacked

_OPTIONS = ("deterministic", "mask", "reward")
# An attribute of an agent whose `act` was called as its graph was built.
_IS_A_LAYER = "_is_act_a_layer"

_log = logging.getLogger(__name__)


class ActOverride:
    """Calls a subclass's `act`, and has the policy's state and extras follow the actions that it returns."""

    def __init__(self, agent: Any, actor: Actor, player: Player) -> None:
        self._agent = agent
        self._actor = actor
        self._player = player
        self._name = f"{type(agent).__name__}.act"
        self._signature = inspect.signature(agent.act)
        self._options = _options_of(self._signature)

    def decide(self, raw: np.ndarray, observation: np.ndarray, state: PolicyState, greedy: bool) -> Decision:
        """`Actor.decide` for a run, which has the environment's `raw` observations beside the preprocessed ones."""
        observations = self._actor.observations
        options: dict[str, Any] = {"deterministic": greedy}
        if isinstance(observations, MaskedObservations):
            options["mask"] = raw[MASK].copy()
            raw = raw[OWN]
        elif "mask" in self._signature.parameters:
            options["mask"] = None
        if "reward" in self._signature.parameters:
            options["reward"] = self._actor.layout.parts(state).get("previous_reward")
        options = {name: value for name, value in options.items() if name in self._options}

        turn = Turn(observation, state, must_explore=not greedy and "deterministic" not in options)
        try:
            with self._player.taking(turn):
                returned = self._agent.act(unpacked(observations.space, raw.copy()), **options)
        except Exception as error:
            error.add_note(f"A run calls {self._name} with a batch of observations, one from each environment.")
            raise

        action = self._actions_in(returned, turn)
        if isinstance(observations, MaskedObservations) and not observations.allows(observation, action).all():
            raise InputError(
                f"{self._name} has returned an action that its mask doesn't allow. Give it the argument `mask`, which "
                "is true for the legal actions of each row, and choose among those."
            )
        return self._outcome(turn, action, needs_extras=not greedy)

    def play(self, act: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        """Call the subclass's `act` from outside a run. It takes each option of `Agent.act`, even one that it lacks."""
        player = self._player
        left_out = {name: kwargs.pop(name) for name in _OPTIONS if name in kwargs and name not in self._options}
        arguments = {**self._signature.bind(*args, **kwargs).arguments, **kwargs, **left_out}
        given = args[0] if args else arguments.get(next(iter(self._signature.parameters)))
        try:
            observation, is_single = player.preprocessed(given, arguments.get("mask"), "act")
        except InputError:
            if left_out:
                raise
            # It may take another form of observation, and convert that for its parent's.
            return act(*args, **kwargs)

        state = player.state_for(len(observation), arguments.get("reward"), "act")
        turn = Turn(observation, state, must_explore=not left_out.get("deterministic", True))
        with player.taking(turn):
            returned = act(*args, **kwargs)
        try:
            action = self._actions_in(returned, turn)
        except InputError:
            # Likewise it may give more than the action, or give that in another form.
            if turn.proposal:
                player.state = turn.proposal[2]
            return returned

        player.state = self._outcome(turn, action, needs_extras=False)[2]
        if is_single and not self._actor.actions.as_batch(returned)[1]:
            return player.env_actions(action, is_single)
        return returned

    def _actions_in(self, returned: Any, turn: Turn) -> np.ndarray:
        """What `act` has returned, in the policy's form."""
        actions = self._actor.actions
        rows = len(turn.observation)
        action = actions.clipped(self._player.policy_actions(returned, rows, f"{self._name} must return"))
        if turn.proposal:
            # The policy's own draw stays as it was drawn, as a clipped one would have another probability.
            proposed = turn.proposal[0]
            is_passed_on = (actions.clipped(proposed) == action).reshape(rows, -1).all(1)
            action[is_passed_on] = proposed[is_passed_on]
        return action

    def _outcome(self, turn: Turn, action: np.ndarray, needs_extras: bool) -> Decision:
        if turn.proposal and np.array_equal(turn.proposal[0], action):
            # A greedy proposal comes without the extras.
            has_extras = len(turn.proposal[1]) == len(self._actor.policy.extras)
            if has_extras or not needs_extras:
                return turn.proposal
        return self._actor.follow(turn.observation, turn.state, action)


def overrides_act(agent: Any, base: type) -> bool:
    """Whether a newly built agent has an `act` of its own for a run to call, and not something else of that name."""
    method = inspect.getattr_static(agent, "act")
    if method is vars(base)["act"] or not inspect.isfunction(method) or {"act", _IS_A_LAYER} & vars(agent).keys():
        return False
    # A run that was trained without its `act` goes on, and is evaluated, as it was.
    if not current_rules().is_checked:
        return False
    signature = inspect.signature(agent.act)
    try:
        signature.bind(None, **dict.fromkeys(_options_of(signature)))
    except TypeError:
        _log.info("%s.act%s can't take just observations, so a run acts by the policy", type(agent).__name__, signature)
        return False
    return True


def keeping_state(act: Callable[..., Any]) -> Callable[..., Any]:
    """Wrap a subclass's `act`, so that calls from outside a run go through its agent's `ActOverride`."""
    if hasattr(act, "keeps_state"):
        return act

    @functools.wraps(act)
    def wrapped(agent: Any, /, *args: Any, **kwargs: Any) -> Any:
        player = vars(agent).get("_policy_player")
        if player is None:
            # No policy exists yet, so this is something else, such as an activation function.
            vars(agent)[_IS_A_LAYER] = True
        elif player.turn is None and "_act_override" in vars(agent) and type(agent).act is wrapped:
            return vars(agent)["_act_override"].play(functools.partial(act, agent), *args, **kwargs)
        return act(agent, *args, **kwargs)

    vars(wrapped)["keeps_state"] = True
    return wrapped


def _options_of(signature: inspect.Signature) -> set[str]:
    """Those options of `Agent.act` that a method takes by name."""
    parameters = signature.parameters.values()
    if any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters):
        return set(_OPTIONS)
    return {parameter.name for parameter in parameters if parameter.kind is not parameter.POSITIONAL_ONLY} & {*_OPTIONS}
