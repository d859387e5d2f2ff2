"""A PettingZoo `AECEnv`, one of whose seats moves in each step."""

import copy
from collections.abc import Mapping
from typing import Any

import numpy as np

from basic_model.envs import action_masks
from basic_model.envs.games.table import Table, Turn
from basic_model.support.errors import InputError

_MOST_DEALS = 100


class TurnGame(Table):
    """A turn-based game. A move's outcome is told when its seat moves again or leaves, with all that it has earned.

    What a seat earns before its first move is paid with that move's. One that leaves without a move is paid too.
    """

    takes_turns = True

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        were_in_play = self._seats_in_play()
        if self._mover is not None:
            self.pettingzoo_env.step(self._move_of(self._mover, action))
            self._has_moved[self._mover] = True
            self._steps += 1

        info = self._empty_info()
        self._dismiss_finished(info)
        self._dismiss_struck_off(were_in_play, info)
        if self._steps == self.max_episode_steps:
            self._cut_off(info)
        else:
            self._call_next(info)
        is_over = self._mover is None
        return self._observations(), float(info["reward"].sum()), is_over, False, info

    def _begin(self, seed: int) -> dict[str, Any]:
        env = self.pettingzoo_env
        env.reset(seed=seed)
        if not env.agents:
            raise InputError("The game's reset must fill its `agents`.")
        if self.adds_masks is None and self._is_finished(env.agent_selection):
            self._find_masks_in_another_deal()
            env.reset(seed=seed)
        self._has_moved = np.zeros(len(self.agents), bool)
        self._unpaid = np.zeros(len(self.agents))
        self._mover: int | None = None

        info = self._empty_info()
        # If it is decided by the deal alone, the first step tells of that.
        if not self._is_finished(env.agent_selection):
            self._call_next(info)
        return {key: info[key] for key in ("playing", "info", "turns")}

    def _find_masks_in_another_deal(self) -> None:
        """Decide `adds_masks` if the first game was over before any move, and so has shown no mask."""
        env = self.pettingzoo_env
        for seed in range(_MOST_DEALS):
            env.reset(seed=seed)
            if not self._is_finished(env.agent_selection):
                break
        self.adds_masks = self._has_masks()

    def _empty_info(self) -> dict[str, Any]:
        count = len(self.agents)
        info: dict[str, Any] = {key: np.zeros(count, bool) for key in ("terminated", "truncated", "playing")}
        info |= {"reward": np.zeros(count), "waiting": np.ones(count, bool)}
        return info | {"info": [{} for _ in self.agents], "turns": [None] * count}

    def _is_finished(self, agent: Any) -> bool:
        return bool(self.pettingzoo_env.terminations[agent] or self.pettingzoo_env.truncations[agent])

    def _dismiss_finished(self, info: dict[str, Any]) -> None:
        """PettingZoo gives each finished agent one more turn, in which it hears of its end and can't move."""
        env = self.pettingzoo_env
        while env.agents and self._is_finished(agent := env.agent_selection):
            seat = self.agents.index(agent)
            if info["terminated"][seat] or info["truncated"][seat]:
                raise InputError(
                    f"The game still has {agent!r} among its `agents` after its last turn. For an agent that is "
                    "terminated or truncated, have `step` call self._was_dead_step(action) and return."
                )
            observation, reward, info["terminated"][seat], info["truncated"][seat], own_info = env.last()
            self._leave(seat, observation, reward, own_info, info)
            env.step(None)

    def _dismiss_struck_off(self, were_in_play: np.ndarray, info: dict[str, Any]) -> None:
        """A game may also just take agents off its list, as at its end."""
        env = self.pettingzoo_env
        has_heard = info["terminated"] | info["truncated"]
        for seat in np.flatnonzero(were_in_play & ~has_heard & ~self._seats_in_play()).tolist():
            agent = self.agents[seat]
            info["truncated"][seat] = env.truncations.get(agent, False)
            info["terminated"][seat] = env.terminations.get(agent) or not info["truncated"][seat]
            self._leave(seat, None, self._earned_by(agent), env.infos.get(agent), info)

    def _cut_off(self, info: dict[str, Any]) -> None:
        env = self.pettingzoo_env
        self._mover = None
        for agent in env.agents:
            seat = self.agents.index(agent)
            info["terminated"][seat] = env.terminations[agent]
            info["truncated"][seat] = True
            self._leave(seat, env.observe(agent), self._earned_by(agent), env.infos[agent], info)

    def _call_next(self, info: dict[str, Any]) -> None:
        """Tell the seat whose turn it is, if the game goes on."""
        env = self.pettingzoo_env
        self._mover = None
        if not env.agents:
            return
        agent = env.agent_selection
        self._mover = seat = self.agents.index(agent)
        observation, reward, _, _, own_info = env.last()
        mask = action_masks.given_mask(observation, own_info, self._asked_mask(agent))
        if self.adds_masks is None:
            self.adds_masks = self._has_masks()

        self._tell(seat, observation, mask, reward, own_info, info, is_final=False)
        info["playing"][seat] = True
        if seat in self.seating.others:
            info["turns"][seat] = Turn(observation, mask, info["reward"][seat], not self._has_moved[seat])

    def _leave(self, seat: int, observation: Any, reward: Any, own_info: Any, info: dict[str, Any]) -> None:
        asked = None
        # One that is only cut off still has legal moves, over which a target takes its maximum.
        if self.adds_masks and observation is not None and not info["terminated"][seat]:
            asked = self._asked_mask(self.agents[seat])
        mask = action_masks.given_mask(observation, own_info, asked)
        self._tell(seat, observation, mask, reward, own_info, info, is_final=True)
        self._has_moved[seat] = False

    def _tell(
        self, seat: int, observation: Any, mask: Any, reward: Any, own_info: Any, info: dict[str, Any], is_final: bool
    ) -> None:
        """Give a seat its observation, and put the outcome of its latest move into `info`."""
        self._unpaid[seat] += np.asarray(reward, float).item()
        if self._has_moved[seat] or is_final:
            info["reward"][seat] = self._unpaid[seat]
            self._unpaid[seat] = 0.0
        info["waiting"][seat] = not self._has_moved[seat]
        info["info"][seat] = dict(own_info or {})

        is_own = seat in self.seating.own
        if observation is not None and (is_own or self._can_fill_in(seat)):
            if self.adds_masks:
                needs_no_mask = is_final or not is_own
                observation = observation, action_masks.required(mask, needs_no_mask), needs_no_mask
            # The game may reuse its arrays for the next seat.
            self._seen[self.agents[seat]] = copy.deepcopy(observation)

    def _can_fill_in(self, seat: int) -> bool:
        """Whether the run's seats can show this one's observation until they have one. A planner needs a real one."""
        spaces = self.seating.observation_spaces[seat], self.seating.action_spaces[seat]
        return not self._seen and spaces == (self.observation_space, self.action_space)

    def _earned_by(self, agent: Any) -> Any:
        """The reward that `last` would give, which asks only for the agent whose turn it is."""
        return self.pettingzoo_env._cumulative_rewards.get(agent, 0.0)  # noqa: SLF001

    def _asked_mask(self, agent: Any) -> Any:
        """The agent's mask from `action_masks()`, which gives a dict by agent or the mask of the one to move."""
        asked: Any = self._ask_masks()
        # A mask for Dict actions is a dict too.
        if isinstance(asked, Mapping) and (agent in asked or all(key in self.agents for key in asked)):
            return asked.get(agent)
        return asked if agent == self.pettingzoo_env.agent_selection else None

    def _has_masks(self) -> bool:
        """Whether the run's seats have masks, as far as the first turn of a game shows it."""
        env = self.pettingzoo_env
        if action_masks.mask_space(self.observation_space) is not None:
            return True
        # A game may give a mask only to the agent that is to move, which then stands for the run's seats.
        mover = env.agent_selection
        for agent in [mover, *(self.agents[seat] for seat in self.seating.own)]:
            if action_masks.given_mask(None, env.infos.get(agent), self._asked_mask(agent)) is not None:
                return True
        # An opponent whose actions are continuous has none, though the game has the method.
        is_opponent = self.agents.index(mover) not in self.seating.own
        return is_opponent and action_masks.method_of(env) is not None
