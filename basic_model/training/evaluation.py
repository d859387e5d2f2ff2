"""Playing greedy episodes, with no effect on training."""

import dataclasses
import warnings
from collections.abc import Callable
from contextlib import closing
from typing import Any

import gymnasium as gym
import numpy as np

from basic_model.configuration.sections import EnvSettings
from basic_model.configuration.settings import SettingError
from basic_model.envs.environments import Environments, Episode, ReplayableEnv
from basic_model.graph.ownership import STATE
from basic_model.graph.randomness import reseed
from basic_model.graph.variables import preserved
from basic_model.optim.averages import AVERAGES, swapped
from basic_model.rl.actor import Actor
from basic_model.rl.agent import Agent
from basic_model.spaces.formats import stacked
from basic_model.support.errors import InputError
from basic_model.support.extras import install_advice
from basic_model.support.seeds import Stream, derived_seed, global_random_state
from basic_model.training.outcomes import Evaluation
from basic_model.training.tally import episode_means

MAX_EPISODE_STEPS = 30_000  # an environment without a time limit would never let a good or a stuck policy finish
_SIDE_BY_SIDE = 10

StopTest = Callable[[gym.Env], bool]  # is shown the first environment before each step


def evaluate(agent: Agent, settings: EnvSettings, episodes: int, seed: int, step: int) -> Evaluation:
    played = play_episodes(agent, settings, episodes, _afterwards(seed)) or []
    means, returns = episode_means(played), [episode["return"] for episode in played]
    info = {name.removeprefix("info/"): value for name, value in means.items() if name.startswith("info/")}
    return Evaluation(
        mean_return=means["return"],
        std_return=float(np.std(returns)),
        episodes=episodes,
        step=step,
        mean_length=means["length"],
        returns=returns,
        info=info,
    )


def watch_first_episode(agent: Agent, settings: EnvSettings, seed: int, record: Callable[[Any, float], bool]) -> None:
    """Play the first episode of `evaluate`, and pass each frame and their rate on until `record` returns False."""

    def should_stop(env: gym.Env) -> bool:
        try:
            frame = env.render()
        except (NotImplementedError, gym.error.DependencyNotInstalled) as error:
            raise InputError(f"The environment can't be drawn: {error!r}. {install_advice('video')}") from None
        if not isinstance(frame, np.ndarray):
            raise InputError("For a video, the environment's render must return an image in render_mode rgb_array.")
        if record(frame, env.metadata.get("render_fps") or 30):
            return False
        warnings.warn("The video ends before the episode does. An .mp4 has no limit.", stacklevel=1)
        return True

    drawn = dataclasses.replace(settings, kwargs={**settings.kwargs, "render_mode": "rgb_array"}, subprocesses=False)
    try:
        play_episodes(agent, drawn, 1, _afterwards(seed), should_stop)
    except SettingError as error:
        if "'render_mode'" not in str(error):
            raise
        raise InputError("For a video, the environment must take render_mode='rgb_array'. Add that argument.") from None


def play_episodes(
    agent: Agent,
    settings: EnvSettings,
    episodes: int,
    seed: int,
    should_stop: StopTest = lambda _: False,
) -> list[Episode] | None:
    """Each episode has a seed of its own, on new environments and any averaged weights. None if it stopped early."""
    own_seed = derived_seed(seed, Stream.EVALUATION)
    framework = agent._ownership.owned(STATE)
    changed_by_acting = [*framework, *(variable for variable in agent.global_variables if not variable.trainable)]
    with (
        global_random_state(own_seed),
        swapped(agent.sess, agent._ownership.owned(AVERAGES)),
        preserved(agent.sess, changed_by_acting),
        closing(Environments(settings, min(episodes, max(settings.n_envs, _SIDE_BY_SIDE)))) as environments,
    ):
        reseed(agent.sess, framework, own_seed)
        results: list[Episode] = []
        while len(results) < episodes:
            members = environments.members[: episodes - len(results)]
            for index, member in enumerate(members, len(results)):
                member.start(derived_seed(own_seed, Stream.ENVIRONMENTS, index))
            if (played := _play_one_each(agent._policy_actor, members, should_stop)) is None:
                return None
            results += played
        return results


def _afterwards(seed: int) -> int:
    """A stream of its own: the episodes that chose the best checkpoint would flatter it."""
    return derived_seed(seed, Stream.EVALUATION, 1)


def _play_one_each(actor: Actor, members: list[ReplayableEnv], should_stop: StopTest) -> list[Episode] | None:
    results: dict[int, Episode] = {}
    state = actor.initial_state(len(members))
    while len(results) < len(members):
        if should_stop(members[0].env):
            return None
        observation = actor.perceive(stacked(actor.observations.space, [member.observation for member in members]))
        action, _, state = actor.decide(observation, state, greedy=True)
        for index, (member, env_action) in enumerate(zip(members, actor.actions.to_env(action), strict=True)):
            if index not in results and (episode := _step(member, env_action)):
                results[index] = episode
    return [results[index] for index in range(len(members))]


def _step(member: ReplayableEnv, action: object) -> Episode | None:
    episode = member.step(action)[-1]
    if episode is None and member.length >= MAX_EPISODE_STEPS and not getattr(member.env.spec, "max_episode_steps", 0):
        warnings.warn(
            f"An evaluation episode was cut off after {MAX_EPISODE_STEPS:,} steps. "
            "Set env.kwargs.max_episode_steps to choose the limit.",
            stacklevel=1,
        )
        return {"return": member.episode_return, "length": float(member.length)}
    return episode
