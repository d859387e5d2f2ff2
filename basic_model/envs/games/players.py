"""The run's seats in PettingZoo games, each as a copy with episodes of its own."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from basic_model.envs.calls import Call
from basic_model.envs.environments import Environments, Step, Wrapping
from basic_model.envs.games.seating import Seating
from basic_model.envs.infos import Info


class Players(Wrapping):
    """Gives each of the run's seats in a batch of `Table`s as one copy of the environment.

    A copy is idle if it has left its game, is yet to join, or waits for its turn.
    """

    idle: np.ndarray

    def __init__(self, games: Environments, seating: Seating) -> None:
        super().__init__(games)
        self.seating = seating
        self.takes_turns = seating.takes_turns
        self.players = 1 if seating.rotates else len(seating.own)
        self.has_all_seats = len(seating.own) == len(seating.names)
        self.count = games.count * self.players
        self.idle = np.zeros(self.count, bool)
        # The seat of each copy, as `[game, player]`.
        self._seats = np.tile(seating.own[: self.players], (games.count, 1))
        self._plays_once = False
        self._is_resting = np.zeros(games.count, bool)

    @property
    def is_over(self) -> bool:
        return bool(self._is_resting.all())

    def reset(self, seeds: Sequence[int], once: bool = False) -> None:
        seeds = seeds[:: self.players]
        self._seats = self._first_seats(len(seeds))
        self._plays_once = once
        self._is_resting = np.zeros(len(seeds), bool)
        super().reset(seeds, once)

    def step(self, actions: np.ndarray) -> Step:
        of_games = self._inner.step(self._moves(actions))
        # A game that rests repeats its last `info`.
        is_resting = np.repeat(self._is_resting, self.players)
        infos = of_games.info
        step = Step(
            observation=self._own_observations(of_games.observation),
            reward=np.where(is_resting, 0.0, self._own_values(infos, "reward")).tolist(),
            terminated=(self._own_values(infos, "terminated") & ~is_resting).tolist(),
            truncated=(self._own_values(infos, "truncated") & ~is_resting).tolist(),
            info=self._own_infos(infos),
            seats=[self.seating.names[seat] for seat in self._seats.flat],
        )
        if self.takes_turns:
            step.waiting = self._own_values(infos, "waiting") | is_resting

        self._after_games(np.array(of_games.terminated))
        self._follow_inner()
        return step

    def restore(self, state: Mapping[str, Any], calls: Sequence[Call]) -> str | None:
        self._plays_once = False
        self._is_resting = np.zeros(self._inner.count, bool)
        return super().restore(state, calls)

    def _first_seats(self, games: int) -> np.ndarray:
        return np.tile(self.seating.own, (games, 1))

    def _moves(self, actions: np.ndarray) -> np.ndarray:
        """For each game, the actions of all its seats."""
        return actions.reshape(-1, self.players, *actions.shape[1:])

    def _after_games(self, has_ended: np.ndarray) -> None:
        if self._plays_once:
            self._is_resting |= has_ended

    def _follow_inner(self) -> None:
        self.observation = self._own_observations(self._inner.observation)
        self.info = self._own_infos(self._inner.info)
        self.idle = ~self._own_values(self._inner.info, "playing")

    def _own_observations(self, by_game: np.ndarray) -> np.ndarray:
        if self.seating.rotates:
            return by_game[np.arange(len(by_game)), self._seats[:, 0]]
        return by_game.reshape(-1, *by_game.shape[2:])

    def _own_values(self, infos: Sequence[Info], key: str) -> np.ndarray:
        by_game = np.array([info[key] for info in infos])
        return np.take_along_axis(by_game, self._seats, 1).ravel()

    def _own_infos(self, infos: Sequence[Info]) -> list[Info]:
        return [info["info"][seat] for info, seats in zip(infos, self._seats.tolist(), strict=True) for seat in seats]
