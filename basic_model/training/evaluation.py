"""Evaluation: playing episodes on environments of its own, with no effect on training."""

import itertools
import math
import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Self

import numpy as np

from basic_model.configuration.sections import PAST, EnvSettings
from basic_model.datasets.recording import Recording
from basic_model.envs.environments import Environments
from basic_model.envs.games.match import Match
from basic_model.envs.kinds import open_environments
from basic_model.envs.wrapper_state import WrapperState, reward_scale
from basic_model.rl.learner import Learner
from basic_model.spaces.description import notice_change
from basic_model.spaces.observations import fields
from basic_model.support.errors import TrainingError
from basic_model.support.seeds import Stream, derived_seed, global_random_state
from basic_model.support.stateful import Stateful
from basic_model.training.collect.collector import ShouldStop
from basic_model.training.collect.episodes import Episode, EpisodeCounter, episode_means
from basic_model.training.collect.turns import HeldDecisions
from basic_model.training.outcomes import Evaluation
from basic_model.training.pool import Frozen

# An environment without a time limit would never let a good or a stuck policy finish.
MAX_EPISODE_STEPS = 30_000
_ROUNDING = 1e-6
WITHOUT_EVALUATION = "Evaluation opens environments of its own. To do without, set train.eval_every=0."


class Evaluator(Stateful):
    """Plays a policy's episodes. It has no more environments than training has, and keeps them open until `close`.

    Its state is that of those environments after the last finished evaluation, as they may count their episodes.
    Before the first, it is only that of a game's opponents, whose run may train on meanwhile.

    Args:
        learner: The agent.
        settings: Those of the environments.
        seat_opponents: Gives a game any opponents that have weights.
        pool: The members of the run's pool, which share the episodes if the opponents are `past`.
        is_greedy: Whether it takes the greedy actions.
    """

    def __init__(
        self,
        learner: Learner,
        settings: EnvSettings,
        seat_opponents: Callable[[Environments], None],
        pool: Sequence[Frozen],
        is_greedy: bool = True,
    ) -> None:
        # Whether the last `play` had all seats, and their returns summed to 0 in each game.
        self._returns_cancel = False
        self._are_all_zero = True
        self._seat_opponents = seat_opponents
        self._pool = pool
        # If it is set, it gets the steps of the episodes, for a dataset.
        self.recording: Recording | None = None
        self._learner = learner
        self._settings = settings
        self._is_greedy = is_greedy
        self._environments: Environments | None = None
        self._state: dict[str, Any]
        self.forget_environments()

    def open(self, episodes: int, seed: int) -> Environments:
        """Its environments, for up to this many episodes at once, with their spaces checked."""
        if self._environments is None:
            # The episodes draw from another stream.
            with global_random_state(derived_seed(seed, Stream.EVALUATION, 2)):
                self._environments = open_environments(self._settings, min(episodes, self._settings.n_envs))
            actor = self._learner.actor
            notice_change("observation", actor.observations.space, self._environments.observation_space)
            notice_change("action", actor.actions.space, self._environments.action_space)
            self._seat_opponents(self._environments)
            self.forget_environments()
        return self._environments

    def play(
        self, episodes: int, seed: int, wrapper_state: WrapperState, should_stop: ShouldStop = lambda: False
    ) -> list[Episode] | None:
        """Play episodes on any averaged weights, each with a seed of its own. None if it stopped early.

        `wrapper_state` is what training's wrappers have learned. Evaluation's use that, and learn nothing.
        """
        environments = self.open(episodes, seed)
        own_seed = derived_seed(seed, Stream.EVALUATION)
        seeds = (derived_seed(own_seed, Stream.ENVIRONMENTS, number) for number in itertools.count())
        results: list[Episode] = []
        started = 0
        self._returns_cancel = environments.players > 1 and not isinstance(environments, Match)
        with global_random_state(own_seed), self._learner.evaluating(own_seed):
            while len(results) < episodes:
                wanted = episodes - len(results)
                if isinstance(environments, Match):
                    # This counts games and not results, as a seat may stay empty and so give none.
                    environments.next_seat = started
                    wanted = self._choose_opponents(environments, len(results), episodes)
                count = min(environments.count, wanted)
                started += count
                environments.set_wrapper_state(wrapper_state)
                environments.reset(list(itertools.islice(seeds, count)), once=True)
                played = self._play_one_each(environments, wanted, should_stop)
                if played is None:
                    return None
                results += played
        environments.set_wrapper_state(wrapper_state)
        self._are_all_zero = not any(episode["return"] for episode in results)
        return results

    def has_played_zero_sum(self, other_score: float | None) -> bool:
        """Whether the last `play` scored 0 only because the policy won from itself what it lost.

        If every seat got 0, those may have been draws, or a true score. It is taken as true if the run has had an
        `other_score` than 0, as in training.
        """
        has_moved = not math.isclose(other_score or 0, 0, abs_tol=_ROUNDING)
        return self._returns_cancel and not (self._are_all_zero and has_moved)

    def reward_scale(self) -> float | None:
        """What the wrapper NormalizeReward has divided the latest episodes' rewards by, if they had it."""
        assert self._environments
        return reward_scale(self._environments.wrapper_state())

    def remember_environments(self) -> None:
        """Keep the environments' state after a finished evaluation. One that is cut short starts again from there."""
        assert self._environments
        self._state = {"count": self._environments.count, "environments": self._environments.get_state()}

    def forget_environments(self) -> None:
        """Remember only the opponents that an open game has now."""
        self._state = {"count": 0, "environments": None}
        if isinstance(self._environments, Match):
            self._state["environments"] = {"opponents": self._environments.save_opponents()}

    def restore_environments(self) -> None:
        """Give the open environments the remembered state. If their number differs, only opponents get theirs."""
        environments = self._environments
        remembered = self._state["environments"]
        if remembered is None:
            self.forget_environments()
        elif environments and environments.count == self._state["count"]:
            environments.set_state(remembered)
        elif isinstance(environments, Match):
            environments.restore_opponents(remembered["opponents"])

    def get_state(self) -> dict[str, Any]:
        return dict(self._state)

    def set_state(self, state: Mapping[str, Any]) -> Self:
        self._state = dict(state)
        return self

    def close(self) -> None:
        if self._environments:
            self._environments.close()
            self._environments = None

    def _choose_opponents(self, match: Match, played: int, episodes: int) -> int:
        """Choose the member of the pool for the next games, if any. Gives how many episodes that choice is for."""
        if match.seating.opponents != PAST or not self._pool:
            return episodes - played
        member = played * len(self._pool) // episodes
        match.opponents.take_weights(self._pool[member])
        return math.ceil((member + 1) * episodes / len(self._pool)) - played

    def _play_one_each(self, environments: Environments, most: int, should_stop: ShouldStop) -> list[Episode] | None:
        """The first episode of each copy, up to `most` of them. Taking the first to end would favour short ones."""
        actor = self._learner.actor
        count = len(environments.observation)
        is_game = environments.players > 1
        awaited = set(range(count if is_game else min(most, count)))
        counter = EpisodeCounter(count, self._settings.log_info, self._settings.keep_info)
        policy_state = actor.initial_state(count)
        held = HeldDecisions()
        results: dict[int, Episode] = {}

        for steps in itertools.count(1):
            if should_stop():
                return None
            observation = environments.observation
            idle = environments.idle
            unfinished = [index for index in range(count) if index not in results]
            playing = _without(unfinished, idle)
            _refuse_non_finite(observation[playing], "the environment gave an observation", steps)
            seen = actor.preprocess(observation)
            if actor.override:
                action, _, policy_state = actor.override.decide(observation, seen, policy_state, self._is_greedy)
            else:
                action, _, policy_state = actor.decide(seen, policy_state, self._is_greedy)
            _refuse_non_finite(action[playing], "the policy gave an action", steps)

            outcome = environments.step(actor.actions.to_env(action))
            if environments.takes_turns:
                observation, action, policy_state = held.update(idle, observation, action, policy_state)
                playing = _without(unfinished, outcome.waiting)
            if self.recording:
                self.recording.add(playing, observation, actor.actions.to_env(action), outcome)
            policy_state = actor.state_after(policy_state, outcome, idle)
            ended = counter.add(outcome, idle)
            for index, episode in zip(ended, counter.take_finished(), strict=True):
                results.setdefault(index, episode)

            # A seat of a game may have stayed empty, and so never end an episode.
            if awaited <= results.keys() or environments.is_over:
                break
            if steps >= MAX_EPISODE_STEPS and not environments.has_time_limit:
                _warn_of_cut()
                results = {index: counter.finish(index) for index in awaited if counter.lengths[index]} | results
                break

        self._returns_cancel = self._returns_cancel and _all_cancel(results, count, environments.players)
        kept = _across_ranks(results, most) if is_game else sorted(results)[:most]
        if self.recording:
            self.recording.keep(kept)
        return [results[index] for index in kept]


def summarize(episodes: list[Episode], step: int) -> Evaluation:
    means = episode_means(episodes)
    returns = [episode["return"] for episode in episodes]
    return Evaluation(
        mean_return=means["return"],
        std_return=float(np.std(returns)),
        episodes=len(episodes),
        step=step,
        mean_length=means["length"],
        returns=returns,
        info={name.removeprefix("info/"): value for name, value in means.items() if name.startswith("info/")},
        mean_score=means.get("score"),
        seat_returns={name.removeprefix("return/"): mean for name, mean in means.items() if name.startswith("return/")},
    )


def _without(copies: list[int], left_out: np.ndarray | None) -> list[int]:
    return [index for index in copies if left_out is None or not left_out[index]]


def _all_cancel(results: Mapping[int, Episode], count: int, players: int) -> bool:
    """Whether the returns of each game's seats sum to 0, but for rounding."""
    returns = np.array([results[index]["return"] if index in results else 0.0 for index in range(count)])
    by_game = returns.reshape(-1, players)
    return bool((np.abs(by_game.sum(1)) <= _ROUNDING * np.abs(by_game).sum(1)).all())


def _refuse_non_finite(batch: np.ndarray, what: str, step: int) -> None:
    """The score would be that of actions that no policy has chosen."""
    for values in fields(batch).values():
        if values.dtype.kind == "f" and not np.isfinite(values).all():
            raise TrainingError(f"At step {step:,} of an evaluation episode, {what} that isn't finite.")


def _warn_of_cut() -> None:
    warnings.warn(
        f"An evaluation episode was cut off after {MAX_EPISODE_STEPS:,} steps. "
        "Set env.kwargs.max_episode_steps to choose the limit.",
        stacklevel=1,
    )


def _across_ranks(results: dict[int, Episode], most: int) -> list[int]:
    """Seats that stand for their whole games, evenly spread by return. The first ones might all be of one team."""
    ranked = sorted(results, key=lambda seat: results[seat]["return"])
    count = min(most, len(ranked))
    return sorted(ranked[(2 * index + 1) * len(ranked) // (2 * count)] for index in range(count))
