"""Games in which opponents play the seats that aren't the run's."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from basic_model.configuration.settings import SettingError
from basic_model.envs.calls import Call
from basic_model.envs.environments import Environments
from basic_model.envs.games.opponents import Opponents, RandomOpponents
from basic_model.envs.games.players import Players
from basic_model.envs.games.seating import Seating
from basic_model.envs.games.table import Turn
from basic_model.spaces import actions_of
from basic_model.support.seeds import Stream, derived_seed

# Past these, no rollout would ever be finished.
_MOST_GAMES_WITHOUT_A_MOVE = 1000
_MOST_STEPS_WITHOUT_A_MOVE = 30_000


class Match(Players):
    """Games against opponents, who move in all games at once in each step. They are random until `seat` is called.

    Attributes:
        next_seat: If the run takes each seat in turn, the one that it has in the first game of the next reset.
    """

    def __init__(self, games: Environments, seating: Seating) -> None:
        super().__init__(games, seating)
        self.next_seat = 0
        self.opponents: Opponents = RandomOpponents(seating)
        self._seed = 0
        self._games_without_a_move = 0
        self._steps_without_a_move = 0

        layout = []
        for seat, space in enumerate(seating.action_spaces):
            actions = actions_of(space)
            example = actions.to_env(np.zeros((1, *actions.shape), actions.dtype))
            layout.append((str(seat), example.dtype, example.shape[1:]))
        # The seats' spaces may differ, so a game's moves have a field for each.
        self._moves_dtype = np.dtype(layout)

    def seat(self, opponents: Opponents) -> None:
        """Have these play from the next step on. They are closed with the games."""
        self.opponents = opponents
        self._reset_opponents()

    def reset(self, seeds: Sequence[int], once: bool = False) -> None:
        super().reset(seeds, once)
        self._seed = derived_seed(seeds[0], Stream.OPPONENTS)
        self._reset_opponents()

    def close(self) -> None:
        self.opponents.close()
        super().close()

    def save(self) -> dict[str, Any]:
        return {**super().save(), "seats": self._seats.copy(), "opponents": self.save_opponents()}

    def restore(self, state: Mapping[str, Any], calls: Sequence[Call]) -> str | None:
        self._seats = np.array(state["seats"])
        self.restore_opponents(state["opponents"])
        return super().restore(state, calls)

    def save_opponents(self) -> dict[str, Any]:
        """The part of the state that is the opponents', with any weights."""
        return {"name": self.seating.opponents, "seed": self._seed, "state": self.opponents.get_state()}

    def restore_opponents(self, saved: Mapping[str, Any]) -> None:
        self._seed = saved["seed"]
        self._reset_opponents()
        # A run may be resumed against others.
        if saved["name"] == self.seating.opponents:
            self.opponents.set_state(saved["state"])

    def _first_seats(self, games: int) -> np.ndarray:
        if not self.seating.rotates:
            return super()._first_seats(games)
        return (self.next_seat + np.arange(games)[:, None]) % len(self.seating.names)

    def _other_seats(self) -> np.ndarray:
        """The seat of each opponent, as `[game, opponent]`."""
        if self.seating.rotates:
            count = len(self.seating.names)
            return (self._seats + np.arange(1, count)) % count
        return np.tile(self.seating.others, (len(self._seats), 1))

    def _reset_opponents(self) -> None:
        self.opponents.reset(self._other_seats().size, self._seed)

    def _moves(self, actions: np.ndarray) -> np.ndarray:
        moves = np.zeros(len(self._seats), self._moves_dtype)
        for copy in np.flatnonzero(~self.idle):
            moves[str(self._seats.flat[copy])][copy // self.players] = actions[copy]
            self._games_without_a_move = 0
            self._steps_without_a_move = 0

        seats = self._other_seats()
        places = [(game, seat) for game, others in enumerate(seats.tolist()) for seat in others]
        turns = {}
        for row, (game, seat) in enumerate(places):
            if turn := self._inner.info[game]["turns"][seat]:
                turns[row] = Turn(*turn)
        if turns:
            for row, action in self.opponents.act(turns, seats.ravel()).items():
                game, seat = places[row]
                moves[str(seat)][game] = action
        return moves

    def _after_games(self, has_ended: np.ndarray) -> None:
        super()._after_games(has_ended)
        if self.seating.rotates and not self._plays_once:
            self._seats = (self._seats + has_ended[:, None]) % len(self.seating.names)

        self._games_without_a_move += int(has_ended.sum())
        if self._games_without_a_move > _MOST_GAMES_WITHOUT_A_MOVE + 2 * len(has_ended):
            problem = f"The seats of env.players have had no move in {_MOST_GAMES_WITHOUT_A_MOVE:,} games"
            raise SettingError("env.players", f"{problem}. Name seats that take part.")

        self._steps_without_a_move += 1
        # Evaluation cuts an endless game off by itself.
        is_endless = not (self.has_time_limit or self._plays_once)
        if is_endless and self._steps_without_a_move > _MOST_STEPS_WITHOUT_A_MOVE:
            problem = f"The run's seats have had no move in {_MOST_STEPS_WITHOUT_A_MOVE:,} steps of their opponents"
            advice = "If the game goes on after they have left, end it with env.kwargs.max_episode_steps."
            raise SettingError("env.kwargs.max_episode_steps", f"{problem}. {advice}")
