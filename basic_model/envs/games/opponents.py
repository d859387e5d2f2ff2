"""`Opponents`: the interface of whoever plays the seats that aren't the run's. And those that play at random."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any

import numpy as np

from basic_model.envs.games.seating import Seating
from basic_model.envs.games.table import Turn
from basic_model.spaces import Actions, actions_of
from basic_model.spaces.masked import EMPTY_MASK
from basic_model.support.errors import InputError
from basic_model.support.stateful import Stateful, stored


class Opponents(Stateful, ABC):
    """One policy for a batch of rows. A row is one opponent of one game, from episode to episode."""

    @abstractmethod
    def reset(self, rows: int, seed: int) -> None:
        """Forget all episodes, and draw from this seed."""

    @abstractmethod
    def act(self, turns: Mapping[int, Turn], seats: np.ndarray) -> dict[int, Any]:
        """An action for each row that has a turn. `seats` has the seat of every row."""

    def take_weights(self, member: Mapping[str, Any] | None) -> None:
        """Play as a member of the run's pool, or with None as they were built, if they have weights."""

    def close(self) -> None:
        """Release what they hold, such as an agent's session."""


@stored(rng="_rng")
class RandomOpponents(Opponents):
    """Opponents who draw evenly among the legal moves. A continuous action is uniform within its bounds."""

    def __init__(self, seating: Seating) -> None:
        self._actions = {seat: actions_of(seating.action_spaces[seat]) for seat in seating.others}
        self._rng = np.random.default_rng(0)

    def reset(self, rows: int, seed: int) -> None:
        self._rng = np.random.default_rng(seed)

    def act(self, turns: Mapping[int, Turn], seats: np.ndarray) -> dict[int, Any]:
        chosen: dict[int, Any] = {}
        for seat, actions in self._actions.items():
            if rows := [row for row in turns if seats[row] == seat]:
                drawn = self._draw(actions, [turns[row].mask for row in rows])
                chosen.update(zip(rows, drawn, strict=True))
        return chosen

    def _draw(self, actions: Actions, masks: list[Any]) -> np.ndarray:
        flat = self._rng.uniform(-1, 1, (len(masks), actions.size))
        if actions.counts:
            is_legal = np.array([actions.flat_mask(mask) for mask in masks])
            options = np.split(is_legal, np.cumsum(actions.counts)[:-1], axis=1)
            for column, allowed in zip(actions.choice_columns, options, strict=True):
                if not allowed.any(1).all():
                    raise InputError(EMPTY_MASK)
                flat[:, column] = np.where(allowed, self._rng.random(allowed.shape), -1).argmax(1)
        return actions.to_env(flat.astype(actions.dtype).reshape(-1, *actions.shape))
