"""Counting the return and the length of each environment's episode."""

import warnings
from collections.abc import Mapping, Sequence

import numpy as np

from basic_model.envs.environments import Step
from basic_model.envs.infos import Info
from basic_model.support.errors import InputError
from basic_model.support.stateful import Stateful, stored
from basic_model.training.collect.kept_info import KeptInfo

# Its `return`, its `length`, any `score`, `info/<key>` for `env.log_info` and `sum/<key>` for `env.keep_info`.
# In a game, its return is there as `return/<seat>` too.
Episode = dict[str, float]


@stored(returns="returns", lengths="lengths", finished="_finished")
class EpisodeCounter(Stateful):
    """Adds up each environment's rewards and steps, and keeps the episodes that have ended until they are taken."""

    def __init__(self, count: int, log_info: Sequence[str], keep_info: Sequence[str] = ()) -> None:
        self.returns = [0.0] * count
        self.lengths = [0] * count
        self._finished: list[Episode] = []
        self._log_info = log_info
        self.kept_info: KeptInfo | None = None
        if keep_info:
            self.kept_info = KeptInfo(count, keep_info)
            self._add_stateful_fields_names(["kept_info"])

    def add(self, step: Step, idle: np.ndarray | None) -> list[int]:
        """Count a step, and list the environments whose episodes it has ended."""
        idle = step.without_outcome(idle)
        step = step.unshaped or step
        returns = self.returns
        lengths = self.lengths
        if idle is not None:
            # The loop below counts these too, though they have sat out.
            for index in np.flatnonzero(idle):
                lengths[index] -= 1
        if self.kept_info:
            self.kept_info.add(step.info, idle)

        ended = []
        for index, reward in enumerate(step.reward):
            returns[index] += reward
            lengths[index] += 1
            if step.terminated[index] or step.truncated[index]:
                ended.append(index)
                # A seat of a game may leave without a move, and so has shown nothing.
                if self.kept_info and lengths[index]:
                    self.kept_info.warn_of_unseen(step.info[index])
                episode = self.finish(index) | self._logged(step.info[index])
                if step.seats:
                    episode[f"return/{step.seats[index]}"] = episode["return"]
                self._finished.append(episode)
        return ended

    def finish(self, index: int) -> Episode:
        """The totals of an environment's episode, which start again from here."""
        episode = {"return": float(self.returns[index]), "length": float(self.lengths[index])}
        self.returns[index] = 0.0
        self.lengths[index] = 0
        if self.kept_info:
            episode |= self.kept_info.take_sums(index)
        return episode

    def take_finished(self) -> list[Episode]:
        finished = self._finished
        self._finished = []
        return finished

    def abandon_unfinished(self) -> None:
        self.returns = [0.0] * len(self.returns)
        self.lengths = [0] * len(self.lengths)
        if self.kept_info:
            self.kept_info.abandon_unfinished()

    def _logged(self, info: Info) -> Episode:
        """What the logs take from an episode's last `info`."""
        info = info or {}
        values = {}
        for value in info.values():
            # RecordEpisodeStatistics has the score from before any outer wrapper changed the rewards.
            if isinstance(value, Mapping) and value.keys() >= {"r", "l"}:
                values["score"] = float(np.mean(value["r"]))
        for key in self._log_info:
            if key not in info:
                warnings.warn(f"env.log_info has {key!r}, but an episode ended without it in `info`.", stacklevel=1)
            elif np.asarray(info[key]).dtype.kind not in "biuf":
                raise InputError(f"env.log_info has {key!r}, whose value isn't a number: {info[key]!r:.60}. Remove it.")
            else:
                values[f"info/{key}"] = float(np.mean(info[key]))
        return values


def episode_means(episodes: Sequence[Episode]) -> dict[str, float]:
    """The mean of each key, over the episodes that have it."""
    names = dict.fromkeys(name for episode in episodes for name in episode)
    return {name: float(np.mean([episode[name] for episode in episodes if name in episode])) for name in names}
