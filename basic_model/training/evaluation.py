"""Playing greedy episodes, with no effect on training."""

import dataclasses
import warnings
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from basic_model.configuration.sections import EnvSettings
from basic_model.configuration.settings import SettingError
from basic_model.envs.environments import Environments, Statistics
from basic_model.envs.kinds import open_environments
from basic_model.rl.learner import Learner
from basic_model.spaces.description import notice_change
from basic_model.support.errors import InputError
from basic_model.support.seeds import Stream, derived_seed, global_random_state
from basic_model.training.episodes import Episode, EpisodeCounter
from basic_model.training.outcomes import Evaluation
from basic_model.training.tally import episode_means

MAX_EPISODE_STEPS = 30_000  # an environment without a time limit would never let a good or a stuck policy finish

StopTest = Callable[[Environments], bool]  # is asked before each step


@dataclass(frozen=True)
class Evaluator:
    """It opens environments of its own, no more at once than training does, and gives them training's `statistics`."""

    learner: Learner
    settings: EnvSettings
    statistics: Statistics

    def evaluate(self, episodes: int, seed: int, step: int) -> Evaluation:
        played = self.play(episodes, _afterwards(seed)) or []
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

    def watch_first_episode(self, seed: int, record: Callable[[np.ndarray, float], bool]) -> None:
        """Play the first episode of `evaluate`, and pass each frame and their rate on until `record` returns False."""

        def should_stop(environments: Environments) -> bool:
            if record(*environments.render()):
                return False
            warnings.warn("The video ends before the episode does. An .mp4 has no limit.", stacklevel=1)
            return True

        kwargs = {**self.settings.kwargs, "render_mode": "rgb_array"}
        drawn = dataclasses.replace(self.settings, kwargs=kwargs, subprocesses=False)
        try:
            dataclasses.replace(self, settings=drawn).play(1, _afterwards(seed), should_stop)
        except SettingError as error:
            if error.key != "env.kwargs.render_mode":
                raise
            raise InputError(
                "For a video, the environment must take render_mode='rgb_array'. Add that argument."
            ) from None

    def play(self, episodes: int, seed: int, should_stop: StopTest = lambda _: False) -> list[Episode] | None:
        """Each episode has a seed of its own, and is played on any averaged weights. None if it stopped early."""
        own_seed, actor = derived_seed(seed, Stream.EVALUATION), self.learner.actor
        with (
            global_random_state(own_seed),
            self.learner.evaluating(own_seed),
            open_environments(self.settings, min(episodes, self.settings.n_envs)) as environments,
        ):
            notice_change("observation", actor.observations.space, environments.observation_space)
            notice_change("action", actor.actions.space, environments.action_space)
            environments.freeze(self.statistics)
            results: list[Episode] = []
            while len(results) < episodes:
                numbers = range(len(results), min(len(results) + environments.count, episodes))
                seeds = [derived_seed(own_seed, Stream.ENVIRONMENTS, number) for number in numbers]
                if (played := self._play_one_each(environments, seeds, should_stop)) is None:
                    return None
                results += played
            return results

    def _play_one_each(
        self, environments: Environments, seeds: list[int], should_stop: StopTest
    ) -> list[Episode] | None:
        actor, counter = self.learner.actor, EpisodeCounter(len(seeds), self.settings.log_info)
        environments.reset(seeds, once=True)
        results: dict[int, Episode] = {}
        state, steps = actor.initial_state(len(seeds)), 0
        while len(results) < len(seeds):
            if should_stop(environments):
                return None
            action, _, state = actor.decide(actor.perceive(environments.observation), state, greedy=True)
            counter.finished, steps = [], steps + 1
            ended = counter.add(environments.step(actor.actions.to_env(action)))
            results = dict(zip(ended, counter.finished, strict=True)) | results
            if steps >= MAX_EPISODE_STEPS and not environments.has_time_limit and len(results) < len(seeds):
                warnings.warn(
                    f"An evaluation episode was cut off after {MAX_EPISODE_STEPS:,} steps. "
                    "Set env.kwargs.max_episode_steps to choose the limit.",
                    stacklevel=1,
                )
                results = {index: counter.so_far(index) for index in range(len(seeds))} | results
        return [results[index] for index in range(len(seeds))]


def _afterwards(seed: int) -> int:
    """A stream of its own: the episodes that chose the best checkpoint would flatter it."""
    return derived_seed(seed, Stream.EVALUATION, 1)
