"""Opponents with weights: a stored run's policy, or the learner's own as it was earlier."""

import warnings
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from typing import Any, Self

import numpy as np

from basic_model.configuration.sections import PAST, RANDOM
from basic_model.configuration.settings import SettingError
from basic_model.envs.environments import Environments
from basic_model.envs.games.match import Match
from basic_model.envs.games.opponents import Opponents
from basic_model.envs.games.seating import Seating
from basic_model.envs.games.table import Turn
from basic_model.execution.backends.call_counts import counts_of, restore_counts
from basic_model.graph.randomness import first_counters, reseed
from basic_model.graph.variables import assign_values
from basic_model.rl.learner import Learner
from basic_model.rl.policy_state import PolicyState
from basic_model.spaces import MaskedObservations
from basic_model.spaces.description import notice_change
from basic_model.support.errors import InputError
from basic_model.support.files import user_path
from basic_model.support.seeds import global_random_state
from basic_model.training import device
from basic_model.training.building import AgentPlan
from basic_model.training.config import RunConfig
from basic_model.training.opening import names_a_checkpoint, open_run
from basic_model.training.pool import Frozen, frozen_from
from basic_model.training.stored_run import UntrustedRunError

_KEY = "env.opponents"


def seat_opponents(environments: Environments, learner: Learner, config: RunConfig) -> None:
    """Build the agent that plays the opponents, if these are games and the opponents aren't random."""
    if not isinstance(environments, Match) or environments.seating.opponents == RANDOM:
        return
    seating = environments.seating
    name = str(seating.opponents)
    # An agent's constructor may draw from the global generators.
    with global_random_state(config.train.seed), ExitStack() as on_failure:
        if name == PAST:
            plan = AgentPlan.of_learner(learner)
            opponent = Learner(device.agent_for_acting(config, plan.spaces_for(environments), plan))
        else:
            # With saved weights, any checkpoint of their run gives the network. The named one may have been pruned.
            source = _run_of(name) if config.has_saved_opponents else name
            opponent = _stored_policy(source, config.trusts_opponents)
        on_failure.enter_context(opponent.agent)
        _check_spaces(opponent, seating)
        environments.seat(PolicyOpponents(opponent, is_greedy=name != PAST))
        on_failure.pop_all()


class PolicyOpponents(Opponents):
    """An agent that only acts. Its weights are a part of its state, so a resumed run meets the very same opponent."""

    def __init__(self, learner: Learner, is_greedy: bool) -> None:
        self._learner = learner
        self._is_greedy = is_greedy
        self._variables = learner.acting_variables()
        self._as_built = frozen_from(learner, self._variables, step=None)
        # The step of the pool's member that it plays, if any.
        self._step: int | None = None
        self._policy_state: PolicyState = None
        self._rows = 0

    def reset(self, rows: int, seed: int) -> None:
        self._rows = rows
        self._policy_state = self._learner.actor.initial_state(rows)
        reseed(self._learner.session, self._variables, seed)
        if self._learner.attributes:
            self._learner.attributes.reseed(seed)

    def take_weights(self, member: Frozen | None) -> None:
        if member is not None and member["step"] == self._step:
            return
        # Its random draws go on.
        counters = first_counters(self._variables, 0)
        self._put(member or self._as_built, [item for item in self._variables if item.name not in counters])

    def act(self, turns: Mapping[int, Turn], seats: np.ndarray) -> dict[int, Any]:
        actor = self._learner.actor
        # The batch keeps its size, so that it is compiled once. A row without a turn repeats another's.
        any_turn = next(iter(turns.values()))
        batch = [turns.get(row, any_turn) for row in range(self._rows)]
        if isinstance(actor.observations, MaskedObservations):
            raw = actor.observations.stack([(turn.observation, turn.mask) for turn in batch])
        else:
            raw = actor.observations.stack([turn.observation for turn in batch])

        state = self._state_for(batch)
        if actor.override:
            action, _, next_state = actor.override.decide(raw, actor.preprocess(raw), state, self._is_greedy)
        else:
            action, _, next_state = actor.decide(actor.preprocess(raw), state, self._is_greedy)
        if self._policy_state is not None and next_state is not None:
            self._policy_state[list(turns)] = next_state[list(turns)]
        moves = actor.actions.to_env(action)
        return {row: moves[row] for row in turns}

    def close(self) -> None:
        self._learner.agent.__exit__()

    def get_state(self) -> dict[str, Any]:
        learner = self._learner
        return {
            "weights": frozen_from(learner, self._variables, self._step),
            "policy_state": None if self._policy_state is None else self._policy_state.copy(),
            "rng": learner.agent.rng.bit_generator.state if learner.attributes else None,
            "call_counts": dict(counts_of(learner.session)),
        }

    def set_state(self, state: Mapping[str, Any]) -> Self:
        if _shapes(state["weights"]) != _shapes(self._as_built):
            warnings.warn(f"The folder of {_KEY} now has another network, which plays from here on.", stacklevel=1)
            return self
        self._put(state["weights"], self._variables)
        if state["policy_state"] is not None:
            self._policy_state = state["policy_state"].copy()
        if state["rng"] is not None:
            self._learner.agent.rng.bit_generator.state = state["rng"]
        restore_counts(self._learner.session, state["call_counts"])
        return self

    def _state_for(self, batch: Sequence[Turn]) -> PolicyState:
        if self._policy_state is None:
            return None
        layout = self._learner.actor.layout
        state = np.array(layout.with_reward(self._policy_state, np.array([turn.reward for turn in batch])))
        state[np.array([turn.is_first for turn in batch])] = layout.initial(1)
        return state

    def _put(self, frozen: Frozen, variables: Sequence[Any]) -> None:
        learner = self._learner
        self._step = frozen["step"]
        if learner.attributes:
            learner.agent.progress, learner.agent.steps_done = frozen["time"]
            learner.attributes.put(frozen["attributes"])
        assign_values(learner.session, [(item, frozen["variables"][item.name]) for item in variables])
        if learner.actor.normalizer:
            learner.actor.normalizer.set_state({"statistics": frozen["statistics"]})


def _run_of(name: str) -> str:
    """The folder of the run, given that folder or one of its checkpoints."""
    path = user_path(name)
    return str(path.parent) if names_a_checkpoint(path) else name


def _stored_policy(folder: str, trust: bool) -> Learner:
    """A run's newest checkpoint, or the one that is named, as `load_policy` has it."""
    try:
        run = open_run(folder, (), best=False, trust=trust, parts=("agent",))
        with ExitStack() as on_failure:
            on_failure.enter_context(run.learner.agent)
            run.carry_wrappers()
            if run.learner.actor.wrappers:
                raise InputError(
                    f"{folder} was trained behind wrappers that learn, and this game's would show it something else. "
                    "Train it with env.normalize, which is part of the policy."
                )
            on_failure.pop_all()
    except UntrustedRunError as error:
        advice = "With `train`, first make a run of your own from it by train.init_from, and play against that."
        raise SettingError(_KEY, f"{_KEY}: {error} {advice}") from None
    except InputError as error:
        advice = f"Give {_KEY} as {RANDOM}, {PAST} or a run's folder. If that run has moved, give its new path."
        raise SettingError(_KEY, f"The opponents can't be loaded: {error} {advice}") from None
    return run.learner


def _check_spaces(opponent: Learner, seating: Seating) -> None:
    for seat in seating.others:
        try:
            notice_change("observation", opponent.actor.observations.space, seating.observation_spaces[seat])
            notice_change("action", opponent.actor.actions.space, seating.action_spaces[seat])
        except InputError:
            policy = f"{opponent.actor.observations.space!s:.200} to {opponent.actor.actions.space!s:.200}"
            needed = f"{seating.observation_spaces[seat]!s:.200} to {seating.action_spaces[seat]!s:.200}"
            raise SettingError(
                _KEY,
                f"{_KEY} ({seating.opponents}) can't play the seat {seating.names[seat]!r}, as the spaces don't fit: "
                f"its policy is from {policy}, and that seat needs one from {needed}. Name a run that was trained on "
                f"that seat, or {RANDOM}.",
            ) from None


def _shapes(frozen: Frozen) -> dict[str, tuple[int, ...]]:
    return {name: np.shape(value) for name, value in frozen["variables"].items()}
