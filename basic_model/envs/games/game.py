"""A PettingZoo `ParallelEnv`, all of whose seats move in each step."""

import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np

from basic_model.envs import action_masks
from basic_model.envs.games.table import Table, Turn
from basic_model.support.errors import InputError


class Game(Table):
    """A parallel game. What a seat earns in the step in which it joins is paid with its first move's."""

    takes_turns = False
    _playing: np.ndarray
    _unpaid: np.ndarray

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        seats = {agent: seat for seat, agent in enumerate(self.agents)}
        actions = {agent: self._move_of(seats[agent], action) for agent in self.pettingzoo_env.agents}
        observations, rewards, terminations, truncations, infos = self._checked(self.pettingzoo_env.step(actions))
        self._steps += 1

        reward = np.array([np.asarray(rewards.get(agent, 0), float).item() for agent in self.agents])
        terminated = np.array([bool(terminations.get(agent)) for agent in self.agents])
        truncated = np.array([bool(truncations.get(agent)) for agent in self.agents])
        # A player may leave without a word.
        terminated |= ~self._seats_in_play() & ~truncated
        truncated |= self._steps == self.max_episode_steps

        played = self._playing
        self._playing = ~(terminated | truncated)
        self._warn_of_lost(np.where(played | ~terminated, 0.0, reward))
        on_joining = np.where(self._playing & ~played, reward, 0.0)
        reward = np.where(played, reward + self._unpaid, 0.0)
        self._unpaid = on_joining
        # One that is only cut off still has legal moves, over which a target takes its maximum.
        is_over = not (self._playing | (played & ~terminated)).any()
        info = {"reward": reward, "terminated": terminated & played, "truncated": truncated & played}
        info |= self._observe(observations, infos or {}, played, reward, is_over)
        return self._observations(), float(reward[played].sum()), not self._playing.any(), False, info

    def _begin(self, seed: int) -> dict[str, Any]:
        result = self.pettingzoo_env.reset(seed=seed)
        if not (isinstance(result, tuple) and len(result) == 2 and self.pettingzoo_env.agents):
            raise InputError("The game's reset must fill its `agents`, and return (observations, infos).")
        self._playing = self._seats_in_play()
        self._unpaid = np.zeros(len(self.agents))
        observations, infos = result
        nobody = np.zeros_like(self._playing)
        return self._observe(observations, infos or {}, played=nobody, reward=np.zeros(len(nobody)), is_over=False)

    def _checked(self, result: Any) -> tuple[Any, ...]:
        has_five_parts = isinstance(result, tuple) and len(result) == 5
        if not (has_five_parts and all(isinstance(part, Mapping) for part in result[:4])):
            raise InputError(
                "The game's step must return (observations, rewards, terminations, truncations, infos), each as a dict "
                "by agent."
            )
        rewards = result[1]
        if rewards and not any(agent in rewards for agent in self.agents):
            raise InputError(f"The game's rewards are {rewards!r:.80}. Key them by its agents, {self.agents!r:.80}.")
        return result

    def _warn_of_lost(self, reward: np.ndarray) -> None:
        """A seat that is out of the game has no step that a reward could count for."""
        for seat in self.seating.own:
            if reward[seat]:
                warnings.warn(
                    f"The game pays {self.agents[seat]!r} while it is out of the game, which counts for nothing. To "
                    "share in its team's result, it must stay among the `agents`, and be terminated only at the end.",
                    stacklevel=1,
                )

    def _observe(
        self,
        observations: Mapping[Any, Any],
        infos: Mapping[Any, Any],
        played: np.ndarray,
        reward: np.ndarray,
        is_over: bool,
    ) -> dict[str, Any]:
        """Note what the run's seats see, and give the part of `info` that is about the next step."""
        asked: Any = {} if is_over else self._ask_masks()
        if not isinstance(asked, Mapping):
            raise InputError(f"A game's action_masks() must return a dict by agent, not {asked!r:.80}.")
        for agent, is_playing in zip(self.agents, self._playing, strict=True):
            if is_playing and agent not in observations:
                raise InputError(f"The game gave no observation for {agent!r}, which is among its `agents`.")

        def mask_of(seat: int) -> Any:
            agent = self.agents[seat]
            return action_masks.given_mask(observations.get(agent), infos.get(agent), asked.get(agent))

        if self.adds_masks is None:
            # Those of opponents decide it only if the run's seats all join later.
            seats = [seat for seat in self.seating.own if self.agents[seat] in observations] or self.seating.others
            self.adds_masks = any(mask_of(seat) is not None for seat in seats)

        for seat in self.seating.own:
            agent = self.agents[seat]
            if agent in observations and (self._playing[seat] or played[seat]):
                self._seen[agent] = observations[agent]
                if self.adds_masks:
                    is_final = not self._playing[seat]
                    self._seen[agent] = observations[agent], action_masks.required(mask_of(seat), is_final), is_final
            elif agent in self._seen and self.adds_masks:
                # The array of its last mask may have been reused since.
                self._seen[agent] = self._seen[agent][0], None, True

        turns: list[Turn | None] = [None] * len(self.agents)
        for seat in self.seating.others:
            if self._playing[seat]:
                turns[seat] = Turn(observations[self.agents[seat]], mask_of(seat), reward[seat], not played[seat])
        own_infos = [dict(infos.get(agent) or {}) for agent in self.agents]
        return {"playing": self._playing, "info": own_infos, "turns": turns}
