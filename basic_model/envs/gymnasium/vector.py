"""`env.vectorized`: one `gymnasium.vector.VectorEnv`, in any of its autoreset modes."""

import copy
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from typing import Any

import numpy as np
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, VectorEnv

from basic_model.configuration.sections import EnvSettings
from basic_model.configuration.settings import SettingError
from basic_model.envs import action_masks
from basic_model.envs.calls import Call
from basic_model.envs.environments import Environments, Step
from basic_model.envs.gymnasium.checks import checked_frame
from basic_model.envs.gymnasium.open_vector import OpenVector, declared_autoreset_mode
from basic_model.envs.gymnasium.vector_copy import RESET_MASK
from basic_model.envs.gymnasium.vector_simulation import VectorOfCopies, VectorSimulation
from basic_model.envs.history import NOT_REPEATED
from basic_model.envs.infos import BatchedInfos, Info, plain_data
from basic_model.envs.make_env import is_clipping_ale_vector
from basic_model.envs.references import takes_argument
from basic_model.envs.wrapper_state import Entry
from basic_model.spaces import MaskedObservations, observation_format
from basic_model.support.errors import InputError, not_exiting
from basic_model.support.nests import unpacked


class VectorEnvironments(Environments):
    """Steps a vector environment. In every autoreset mode, a copy's episodes are those of a single environment."""

    def __init__(self, settings: EnvSettings, count: int) -> None:
        super().__init__()
        self._settings = settings
        self.count = count
        self._clips_rewards = is_clipping_ale_vector(settings)
        with ExitStack() as on_failure:
            self._open()
            on_failure.callback(self.close)
            env = self._env
            self.observation_space = env.single_observation_space
            self.action_space = env.single_action_space
            self._unmasked_format = observation_format(self.observation_space, self.action_space, False)
            self._set_format(bool(settings.action_mask))
            # Only a new run is refused if it declares none.
            self._mode = declared_autoreset_mode(env) or AutoresetMode.NEXT_STEP
            on_failure.pop_all()
        self._looks_for_masks = action_masks.setting_for(self.action_space, settings.action_mask) is None
        self.has_time_limit = bool(getattr(env.spec, "max_episode_steps", None))
        # Gymnasium's own two can restart one copy at once, if no wrapper counts on the step that it would take.
        restarts_at_once = self._vector.has_copies and env is env.unwrapped
        if self._mode is AutoresetMode.NEXT_STEP and not restarts_at_once:
            self.idle = np.zeros(count, bool)
        self._has_episodes = False

    def check_for_new_run(self) -> None:
        if declared_autoreset_mode(self._env) is None:
            raise SettingError(
                "env.name",
                f"{type(self._env.unwrapped).__name__} doesn't say when it starts a new episode, so its transitions "
                "can't be told apart. Give it `metadata = {'autoreset_mode': gymnasium.vector.AutoresetMode.…}`: "
                "NEXT_STEP if a sub-environment spends the step after an end on its reset, SAME_STEP if it resets at "
                "once and puts `final_obs` in `info`, or DISABLED if it waits for `reset`.",
            )

    def reset(self, seeds: Sequence[int], once: bool = False) -> None:
        all_seeds = np.resize(seeds, self.count).tolist()
        self._reopen_if_seeded_as_made(all_seeds)
        self._simulation.reset(all_seeds)
        self._has_episodes = not once

    def step(self, actions: np.ndarray) -> Step:
        return self._simulation.step(actions)[2]

    def render(self) -> tuple[np.ndarray, float]:
        def first_frame() -> Any:
            frames = self._env.render()
            return None if frames is None else frames[0]

        return checked_frame(first_frame, self._env.metadata)

    def close(self) -> None:
        self._vector.close()

    def answers(self, call: Call, only_first: bool = False) -> list[Any]:
        return self._simulation.answers(call, only_first)

    def save(self) -> dict[str, Any]:
        has_episodes = self._has_episodes and not self._simulation.has_failed
        return {
            **self._simulation.save_all(has_episodes),
            "observation": self.observation if has_episodes else None,
            "info": plain_data(self.info, with_text=False) if has_episodes else None,
            "idle": self.idle,
        }

    def restore(self, state: Mapping[str, Any], calls: Sequence[Call]) -> str | None:
        self._has_episodes = False
        if state["vector"]["seed"] is not None:
            self._reopen_if_seeded_as_made(state["vector"]["seed"])
        lost = self._simulation.bring_all_back(state, calls)
        if lost or state["observation"] is None:
            return lost
        was_replayed = state["vector"]["episode"] and self._simulation.latest is not None
        if not was_replayed:
            self.observation, self.info, self.idle = state["observation"], state["info"], state["idle"]
        elif self.observation.tobytes() != state["observation"].tobytes():
            return NOT_REPEATED
        self._has_episodes = True
        return None

    def attributes_checksum(self) -> object:
        return self._simulation.attributes_checksum()

    def wrapper_entries(self) -> list[Entry]:
        return self._simulation.wrapper_entries()

    def restore_wrappers(self, entries: Sequence[Entry], frozen: bool) -> None:
        self._simulation.restore_wrappers(entries, frozen)

    def _do_reset(self, seeds: list[int]) -> tuple[np.ndarray, Sequence[Info]]:
        seed: Any = seeds
        if self._is_seeded_as_made():
            seed = None
        elif not self._vector.has_copies:
            seed = self._one_seed(seeds)
        if self.idle is not None and self.idle.any():
            self._vector.cancel_autoresets()
        with not_exiting():
            result = self._env.reset(seed=seed)
        if not (isinstance(result, tuple) and len(result) == 2):
            raise InputError(f"The vector environment's reset must return (observations, infos), not {result!r:.80}.")
        self._show(result[0], BatchedInfos(result[1], self.count))
        if self.idle is not None:
            self.idle = np.zeros(self.count, bool)
        return self.observation, self.info

    def _do_step(self, actions: np.ndarray) -> tuple[np.ndarray, float, Step, Sequence[Info]]:
        try:
            with not_exiting():
                result = self._env.step(unpacked(self.action_space, actions.copy()))
        except Exception:
            self._simulation.has_failed = isinstance(self._env.unwrapped, AsyncVectorEnv)
            raise
        reward, terminated, truncated = self._outcomes(result)
        ended = terminated | truncated
        infos = BatchedInfos(result[4], self.count)
        self._show(result[0], infos, is_final=False if self._mode is AutoresetMode.SAME_STEP else ended)
        step = Step(self.observation, reward.tolist(), terminated.tolist(), truncated.tolist(), infos)
        if self.idle is not None:
            self.idle = ended
        elif ended.any():
            finals = {int(index): copy.copy(infos[index]) for index in np.flatnonzero(ended)}
            if self._mode is AutoresetMode.SAME_STEP:
                step.observation, finals = self._taken_from_infos(finals)
            else:
                self._restart(ended)
            step.info = BatchedInfos(infos, self.count, finals)
        if self._clips_rewards:
            step = replace(step, reward=np.clip(reward, -1, 1).tolist(), unshaped=step)
        return self.observation, sum(step.reward), step, self.info

    def _open(self, **more_kwargs: Any) -> None:
        self._vector = OpenVector(self._settings, self.count, **more_kwargs)
        self._env = self._vector.env
        self._ask_masks = action_masks.method_of(self._env)
        kind = VectorOfCopies if self._vector.has_copies else VectorSimulation
        self._simulation = kind(self._vector, self._do_reset, self._do_step)

    def _is_seeded_as_made(self) -> bool:
        return _is_envpool(self._env) and takes_argument(self._settings, "seed")

    def _reopen_if_seeded_as_made(self, seeds: list[int]) -> None:
        if self._is_seeded_as_made():
            changes = self._simulation.attributes.snapshot().changes
            self.close()
            self._open(seed=self._one_seed(seeds))
            self._simulation.attributes.restore(changes)

    def _one_seed(self, seeds: list[int]) -> int:
        """Most vectors take one, to which their copies add their numbers, in an int32."""
        return seeds[0] % (2**31 - self.count)

    def _set_format(self, has_masks: bool) -> None:
        self.has_masks = has_masks
        self._format = observation_format(self.observation_space, self.action_space, has_masks)

    def _outcomes(self, result: Any) -> list[np.ndarray]:
        """The rewards and the two flags, all zero for the idle."""
        has_five_parts = isinstance(result, tuple) and len(result) == 5
        if not has_five_parts or any(np.size(column) != self.count for column in result[1:4]):
            raise InputError(
                "The vector environment's step must return (observations, rewards, terminations, truncations, infos), "
                f"with {self.count} of each."
            )
        kinds = zip(result[1:4], (float, bool, bool), strict=True)
        columns = [np.array(column, kind).ravel() for column, kind in kinds]
        if self.idle is not None:
            for column in columns:
                column[self.idle] = 0
        return columns

    def _show(self, observations: Any, infos: Sequence[Info], is_final: np.ndarray | bool = False) -> None:
        """Take these as `observation` and `info`."""
        batch = self._unmasked_format.as_batch(observations)[0]
        if len(batch) != self.count:
            raise InputError(
                f"The vector environment has {self.count} sub-environments, but gave {len(batch)} observations."
            )
        if self._looks_for_masks:
            self._looks_for_masks = False
            self._set_format(any(mask is not None for mask in self._given_masks(batch, infos)))
        if isinstance(self._format, MaskedObservations):
            masks = map(action_masks.required, self._given_masks(batch, infos), np.broadcast_to(is_final, self.count))
            batch = self._format.joined(batch, masks, is_final)
        self.observation, self.info = batch, infos

    def _given_masks(self, batch: np.ndarray, infos: Sequence[Info]) -> list[Any]:
        """Each copy's, or None."""
        asked = self._ask_masks() if self._ask_masks else [None] * self.count
        if len(asked) != self.count:
            raise InputError(
                f"The vector environment's action_masks() must give {self.count} masks, one for each sub-environment, "
                f"but gave {len(asked)}. {action_masks.WITHOUT_MASKS}"
            )
        seen: Sequence[Any] = [None] * self.count
        if action_masks.KEY in (batch.dtype.names or ()):
            seen = [{action_masks.KEY: mask} for mask in batch[action_masks.KEY]]
        return list(map(action_masks.given_mask, seen, infos, asked))

    def _taken_from_infos(self, infos: Mapping[int, Any]) -> tuple[np.ndarray, dict[int, Info]]:
        """The final observations and infos of copies that have restarted already."""
        observation = self.observation.copy()
        finals: dict[int, Info] = {}
        for index, info in infos.items():
            seen = info.get("final_obs")
            if seen is None:
                raise InputError("In the autoreset mode SAME_STEP, `info` must hold an ended episode's `final_obs`.")
            own = info.get("final_info") or {}
            if self.has_masks:
                seen = action_masks.with_mask(seen, own, None, is_final=True)
            observation[index] = self._format.stack([seen])[0]
            final = {**info, **own}
            if "final_info" in info:
                # The rest of `info` is the next episode's.
                for key in set(self._settings.keep_info) - own.keys():
                    final.pop(key, None)
            finals[index] = final
        return observation, finals

    def _restart(self, ended: np.ndarray) -> None:
        """Reset only the copies whose episodes have ended."""
        before = self.observation
        going_on = np.flatnonzero(~ended)
        # A reset gives no `info` for the others, and theirs may hold their masks.
        kept = {int(index): self.info[index] for index in going_on} if self.has_masks else {}
        options = {RESET_MASK: ended.copy()}
        if self._env is not self._env.unwrapped:
            options = _Unconsumed(options)
        self._vector.cancel_autoresets()
        with not_exiting():
            observations, infos = self._env.reset(options=options)
        self._show(observations, BatchedInfos(infos, self.count, kept))
        if self.observation[going_on].tobytes() != before[going_on].tobytes():
            self._refuse_unless_under_way(going_on)
            self.observation[going_on] = before[going_on]

    def _refuse_unless_under_way(self, copies: np.ndarray) -> None:
        """Their observations have changed. That is harmless if only a wrapper did it, as by adding noise."""
        are_under_way = [False] * self.count
        if self._vector.has_copies:
            are_under_way = self._vector.ask_copies(lambda member, _: member.status.is_under_way)
        if not all(are_under_way[index] for index in copies):
            raise InputError(
                "The vector environment's reset has changed sub-environments whose episodes go on. In the autoreset "
                f"mode DISABLED it must reset only those in options[{RESET_MASK!r}], and return the others' current "
                "observations."
            )


def _is_envpool(env: VectorEnv) -> bool:
    """Whether it is EnvPool's. Those classes are made at run time, so only their bases show where they are from."""
    return any(base.__module__.startswith("envpool.") for base in type(env.unwrapped).__mro__)


class _Unconsumed(dict[str, Any]):
    """Gymnasium's vector environments pop `reset_mask`, and the wrappers around them then start all copies anew."""

    def pop(self, key: str, default: Any = None) -> Any:
        return self.get(key, default)
