"""`Table`: a PettingZoo game in the form of one Gymnasium environment, so that it is stepped and saved like one."""

import copy
from abc import ABC, abstractmethod
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np

from basic_model.configuration.sections import EnvSettings
from basic_model.envs import action_masks
from basic_model.envs.games.seating import Seating
from basic_model.support.nests import unpacked


class Turn(NamedTuple):
    """What an opponent is told when it is to move.

    Attributes:
        mask: The legal actions. None if the game doesn't say.
        reward: What it has earned since its last move.
        is_first: Whether it is yet to move in this episode.
    """

    observation: Any
    mask: Any
    reward: float
    is_first: bool


class Table(gym.Env, ABC):
    """One game. Its action has an item for each seat, and its observation one for each of the run's seats.

    Its two spaces are those of a single seat of the run. `info` has these keys, each with a value for every seat.
    After a reset it has only the last three.

    | Key | Holds |
    |---|---|
    | `reward`, `terminated`, `truncated` | What the seat's latest move has led to |
    | `waiting` | Only if the game takes turns: true for a seat of which this step tells no move's outcome |
    | `playing` | Whether it moves in the next step |
    | `info` | Its own |
    | `turns` | Its `Turn`, if it moves next and may be an opponent's. Otherwise None |

    The episode ends when all seats have left. If `adds_masks` is None, the first reset decides it.
    """

    takes_turns: bool

    def __init__(self, env: Any, settings: EnvSettings, max_episode_steps: int | None) -> None:
        self.pettingzoo_env = env
        self.max_episode_steps = max_episode_steps
        self.metadata = getattr(env, "metadata", {})
        self.seating = seating = Seating.of(env, settings, self.takes_turns)
        self.agents = list(env.possible_agents)
        self.observation_space = seating.observation_spaces[seating.own[0]]
        self.action_space = seating.action_spaces[seating.own[0]]
        self.adds_masks = action_masks.setting_for(self.action_space, settings.action_mask)
        # Opponents may need the masks even if the run doesn't.
        self._ask_masks = action_masks.method_of(env) or dict
        if self.adds_masks is False and not seating.opponents:
            self._ask_masks = dict

        space = copy.deepcopy(self.observation_space)
        space.seed(0)
        self._filler = space.sample()

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        # A simulator may keep its generator out of reach, so each episode is seeded, and can be replayed.
        if seed is None:
            seed = int(self.np_random.integers(2**31))
        self._steps = 0
        # The latest observation of each of the run's agents, with its mask if it `adds_masks`.
        self._seen: dict[Any, Any] = {}
        info = self._begin(seed)
        return self._observations(), info

    def render(self) -> Any:
        return self.pettingzoo_env.render()

    def close(self) -> None:
        self.pettingzoo_env.close()

    @abstractmethod
    def _begin(self, seed: int) -> dict[str, Any]:
        """Reset the game, and give the `info`."""

    def _move_of(self, seat: int, action: Any) -> Any:
        return unpacked(self.seating.action_spaces[seat], action[seat].copy())

    def _seats_in_play(self) -> np.ndarray:
        agents = self.pettingzoo_env.agents
        return np.array([agent in agents for agent in self.agents])

    def _observations(self) -> list[Any]:
        """A seat that has seen nothing yet shows a filler, which is not used."""
        filler = (self._filler, None, True) if self.adds_masks else self._filler
        filler = next(iter(self._seen.values()), filler)
        return [self._seen.get(self.agents[seat], filler) for seat in self.seating.own]
