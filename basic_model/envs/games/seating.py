"""`Seating`: which seats of a game are the run's, and who plays the others."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Any, Self

import gymnasium as gym

from basic_model.configuration.sections import RANDOM, EnvSettings
from basic_model.configuration.settings import SettingError
from basic_model.support.errors import suggest


@dataclass(frozen=True)
class Seating:
    """The seats of a game, each known by its index in the game's `possible_agents`.

    Attributes:
        names: The name of each seat. The two lists of spaces are in the same order.
        own: The seats that the run may take.
        others: Those that opponents may take. If both have all seats, the run takes each in turn.
        opponents: As `env.opponents`. None if the run plays all seats at once.
        takes_turns: Whether the seats move one after another.
    """

    names: list[str]
    observation_spaces: list[gym.Space]
    action_spaces: list[gym.Space]
    own: list[int]
    others: list[int]
    opponents: str | None
    takes_turns: bool

    @classmethod
    def of(cls, game: Any, settings: EnvSettings, takes_turns: bool) -> Self:
        agents: list[Hashable] = list(getattr(game, "possible_agents", ()))
        if not agents:
            raise SettingError("env.name", "The PettingZoo game needs `possible_agents`, a list of all that can play.")
        names = [str(agent) for agent in agents]
        own = _matching(names, settings.players or ["*"])
        others = [seat for seat in range(len(names)) if seat not in own]

        opponents = settings.opponents
        if others or (takes_turns and settings.takes_turns_against_random):
            opponents = opponents or RANDOM
        if opponents and not others:
            others = own

        observation_spaces = [game.observation_space(agent) for agent in agents]
        action_spaces = [game.action_space(agent) for agent in agents]
        seating = cls(names, observation_spaces, action_spaces, own, others, opponents, takes_turns)
        seating._refuse_unequal(observation_spaces, "observation_space", "supersuit:pad_observations_v0")
        seating._refuse_unequal(action_spaces, "action_space", "supersuit:pad_action_space_v0")
        return seating

    @property
    def rotates(self) -> bool:
        """Whether the run has one seat of each game, and moves on to the next with each episode."""
        return self.own == self.others

    def _refuse_unequal(self, spaces: Sequence[gym.Space], method: str, wrapper: str) -> None:
        first = self.own[0]
        for seat in self.own:
            if spaces[seat] != spaces[first]:
                raise SettingError(
                    "env.name",
                    f"The run's seats share one policy, so they need one {method}, but {self.names[first]!r} has "
                    f"{spaces[first]!s:.100} and {self.names[seat]!r} has {spaces[seat]!s:.100}. To train one team, "
                    "name its seats in env.players. To pad a Box or a Discrete, run `pip install supersuit` and add "
                    f"{wrapper} to env.wrappers.",
                )


def _matching(names: Sequence[str], patterns: Sequence[str]) -> list[int]:
    seats: set[int] = set()
    for pattern in patterns:
        found = {seat for seat, name in enumerate(names) if name == pattern or fnmatchcase(name, pattern)}
        if not found:
            problem = f"env.players has {pattern!r}, which matches no seat of the game"
            raise SettingError("env.players", f"{problem}. {suggest(pattern, names)}")
        seats |= found
    return sorted(seats)
