"""`env.vectorized`: one `gymnasium.vector.VectorEnv`, in any of its autoreset modes."""

import copy
import warnings
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from typing import Any, Self

import numpy as np
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv

from basic_model.configuration.sections import EnvSettings
from basic_model.envs import action_masks
from basic_model.envs.async_calls import AsyncCaller, AsyncStatistics
from basic_model.envs.batched_infos import BatchedInfos
from basic_model.envs.calls import Call, NoSuchMethodError, PastCalls, Repeater
from basic_model.envs.environments import MAX_REPLAYED_STEPS, NOT_REPEATED, Environments, Info, Statistics, Step
from basic_model.envs.make_env import make_vector_env
from basic_model.envs.simulator import checked_frame, not_exiting
from basic_model.envs.wrapper_stack import is_gymnasiums, layers_of
from basic_model.envs.wrapper_statistics import WrapperStatistics, are_same
from basic_model.spaces import MaskedObservations, observation_format
from basic_model.support.errors import InputError
from basic_model.support.nests import unpacked
from basic_model.support.stateful import stored

_MAX_REPLAYED_BYTES = 2**25
_OF_SINGLES = "To call the single environments instead, set env.kwargs.vectorization_mode to sync."
_OF_SINGLE_ENVS = (SyncVectorEnv, AsyncVectorEnv)


@stored(seeds="_seeds", actions="_actions", observation="observation", statistics="_saved_statistics")
class VectorEnvironments(Environments):
    """Its copies can't be brought back one by one, so its state is its seeds and all actions since."""

    def __init__(self, settings: EnvSettings, count: int) -> None:
        self._settings, self.count = settings, count
        with ExitStack() as on_failure:
            self._open()
            on_failure.callback(self.close)
            env = self._env
            self.observation_space, self.action_space = env.single_observation_space, env.single_action_space
            self.has_masks = bool(settings.action_mask)
            self._format = observation_format(self.observation_space, self.action_space, self.has_masks)
            self._mode = self._autoreset_mode()
            on_failure.pop_all()
        self.has_time_limit = bool(getattr(env.spec, "max_episode_steps", None))
        # Gymnasium's own two can restart one copy at once. In any other, a copy spends a step on it.
        if self._mode is AutoresetMode.NEXT_STEP and not isinstance(env, _OF_SINGLE_ENVS):
            self.idle = np.zeros(count, bool)
        self._adopted: tuple[Statistics, bool] = [], True

    def reset(self, seeds: Sequence[int], once: bool = False) -> None:
        self._seeds = np.resize(seeds, self.count).tolist()
        self._actions: Any = None if once else []
        self._length = 0
        seed: Any = self._seeds[0] % (2**31 - self.count)  # copies add their numbers to it, in an int32
        if type(self._env.unwrapped).__module__.startswith("envpool"):  # which takes a seed only as it is made
            self.close()
            self._open(seed=seed)
            self.adopt(*self._adopted)
            seed = None
        with not_exiting():
            result = self._env.reset(seed=self._seeds if isinstance(self._env.unwrapped, _OF_SINGLE_ENVS) else seed)
        if not (isinstance(result, tuple) and len(result) == 2):
            raise InputError(f"The vector environment's reset must return (observations, infos), not {result!r:.80}.")
        self._look(result[0], BatchedInfos(result[1], self.count))
        self.idle = None if self.idle is None else np.zeros(self.count, bool)

    def step(self, actions: np.ndarray) -> Step:
        self._record(actions)
        with not_exiting():
            result = self._env.step(unpacked(self.action_space, actions.copy()))
        reward, terminated, truncated = self._outcomes(result)
        ended, infos = terminated | truncated, BatchedInfos(result[4], self.count)
        self._look(result[0], infos, False if self._mode is AutoresetMode.SAME_STEP else ended)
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
        return step

    def get_state(self) -> dict[str, Any]:
        """It shares the actions' memory. They are only ever added to."""
        actions = None if self._actions is None else np.asarray(self._actions[: self._length])
        state = {"seeds": list(self._seeds), "observation": self.observation, "statistics": self.statistics()}
        return {**state, "actions": actions}

    def set_state(self, state: Mapping[str, Any]) -> Self:
        self._seeds, self._actions, self.observation = state["seeds"], state["actions"], state["observation"]
        self._saved_statistics = state["statistics"]
        return self

    def restore(self, calls: PastCalls) -> str | None:
        actions, saved, repeater = self._actions, self.observation, Repeater(calls, self.call)
        if repeater.has_older_than(-1 if actions is None else len(actions)):  # they were made after some reset
            self.reset(self._seeds)
        if actions is not None:
            repeater.catch_up(steps_ago=len(actions) + 1)
            self.reset(self._seeds)
            for done, row in enumerate(actions):
                repeater.catch_up(steps_ago=len(actions) - done)
                self.step(row)
        repeater.catch_up(steps_ago=0)
        if not are_same(self.statistics(), self._saved_statistics):  # else each copy has got back its own
            for wrappers in self._statistics:
                wrappers.adopt(self._saved_statistics)
        if actions is None:
            return f"a vector environment is replayed from the run's start, for at most {MAX_REPLAYED_STEPS:,} steps"
        return None if self.observation.tobytes() == saved.tobytes() else NOT_REPEATED

    def call(self, call: Call, only_first: bool = False) -> list[Any]:
        inner, layers = self._env.unwrapped, layers_of(self._env)
        is_own = any(hasattr(layer, call.method) for layer in layers if not is_gymnasiums(layer))
        if isinstance(inner, AsyncVectorEnv) and not is_own:
            return self._async_caller.call(call, only_first)
        with not_exiting():
            if isinstance(inner, SyncVectorEnv) and not is_own:
                return [call.on(layers_of(single)) for single in inner.envs[: 1 if only_first else None]]
            try:
                return [call.on(layers)]
            except NoSuchMethodError as error:
                if is_gymnasiums(inner):
                    raise NoSuchMethodError(f"{error} {_OF_SINGLES}") from None
                raise

    def render(self) -> tuple[np.ndarray, float]:
        return checked_frame(lambda: (frames := self._env.render()) is not None and frames[0], self._env.metadata)

    def close(self) -> None:
        self._env.close()

    def statistics(self) -> Statistics:
        return self._statistics[0].current()

    def adopt(self, statistics: Statistics, frozen: bool = True) -> None:
        self._adopted = statistics, frozen
        for wrappers in self._statistics:
            wrappers.adopt(statistics, frozen)

    def _open(self, **more_kwargs: Any) -> None:
        with not_exiting():
            self._env = env = make_vector_env(self._settings, self.count, **more_kwargs)
        self._statistics: Sequence[WrapperStatistics | AsyncStatistics]
        if isinstance(env.unwrapped, AsyncVectorEnv):
            self._async_caller = AsyncCaller(env.unwrapped)
            self._statistics = [AsyncStatistics(env, self._async_caller)]
        else:
            singles = env.unwrapped.envs if isinstance(env.unwrapped, SyncVectorEnv) else []
            self._statistics = [WrapperStatistics(env, single) for single in singles] or [WrapperStatistics(env)]
        self._ask_masks = action_masks.if_wanted(self._mask_method(), self._settings.action_mask)

    def _mask_method(self) -> Callable[[], Any] | None:
        inner: Any = self._env.unwrapped
        # Gymnasium takes copies that aren't a `gymnasium.Env`, but its `call` fails on those.
        if isinstance(inner, SyncVectorEnv) and all(methods := [*map(action_masks.method_of, inner.envs)]):
            return lambda: [method() for method in filter(None, methods)]
        if isinstance(inner, AsyncVectorEnv) and all(inner.call("has_wrapper_attr", action_masks.METHOD)):
            return lambda: inner.call(action_masks.METHOD)
        return action_masks.method_of(self._env)

    def _autoreset_mode(self) -> AutoresetMode:
        if (mode := self._env.metadata.get("autoreset_mode")) is None:
            warnings.warn(
                "The vector environment has no metadata['autoreset_mode'], so Gymnasium's default, NEXT_STEP, is "
                "assumed. Set that to a gymnasium.vector.AutoresetMode.",
                stacklevel=1,
            )
        return AutoresetMode(mode or AutoresetMode.NEXT_STEP)

    def _record(self, actions: np.ndarray) -> None:
        if self._actions is not None and not self._length:
            room = min(MAX_REPLAYED_STEPS, _MAX_REPLAYED_BYTES // actions.nbytes)
            self._actions = np.zeros((room, *actions.shape), actions.dtype)  # it takes memory only as it fills
        if self._actions is None or self._length == len(self._actions):
            self._actions = None
            return
        self._actions[self._length] = actions
        self._length += 1

    def _outcomes(self, result: Any) -> list[np.ndarray]:
        """The rewards and the two flags, all zero for the idle."""
        columns = [np.asarray(item) for item in result[1:4]] if isinstance(result, tuple) and len(result) == 5 else []
        if not columns or any(column.size != self.count for column in columns):
            raise InputError(
                "The vector environment's step must return (observations, rewards, terminations, truncations, infos), "
                f"with {self.count} of each."
            )
        columns = [column.ravel().astype(kind) for column, kind in zip(columns, (float, bool, bool), strict=True)]
        for column in () if self.idle is None else columns:
            column[self.idle] = 0
        return columns

    def _look(self, observations: Any, infos: Sequence[Info], is_final: Any = False) -> None:
        masked = self._format if isinstance(self._format, MaskedObservations) else None
        batch = (masked.own if masked else self._format).as_batch(observations)[0]
        if len(batch) != self.count:
            raise InputError(
                f"The vector environment has {self.count} sub-environments, but gave {len(batch)} observations."
            )
        if masked:
            nothing = [None] * self.count
            asked = self._ask_masks() if self._ask_masks else nothing
            seen = batch[action_masks.KEY] if action_masks.KEY in (batch.dtype.names or ()) else nothing
            told = [info.get(action_masks.KEY) for info in infos]
            rows = zip(np.broadcast_to(is_final, self.count), asked, told, seen, strict=True)
            batch = masked.joined(
                batch,
                [action_masks.required(next((m for m in row[1:] if m is not None), None), row[0]) for row in rows],
                is_final,
            )
        self.observation, self.info = batch, infos

    def _taken_from_infos(self, infos: Mapping[int, Any]) -> tuple[np.ndarray, dict[int, Info]]:
        """The final observations and infos of copies that have restarted already."""
        observation, finals = self.observation.copy(), dict[int, Info]()
        for index, info in infos.items():
            if (seen := info.get("final_obs")) is None:
                raise InputError("In the autoreset mode SAME_STEP, `info` must hold an ended episode's `final_obs`.")
            own = info.get("final_info") or {}
            seen = action_masks.with_mask(seen, own, None, True) if self._settings.action_mask else seen
            observation[index], finals[index] = self._format.stack([seen])[0], {**info, **own}
        return observation, finals

    def _restart(self, ended: np.ndarray) -> None:
        before, going_on = self.observation, np.flatnonzero(~ended)
        kept = {int(index): self.info[index] for index in going_on} if self._settings.action_mask else {}
        with not_exiting():
            observations, infos = self._env.reset(options=_Unconsumed(reset_mask=ended.copy()))
        self._look(observations, BatchedInfos(infos, self.count, kept))
        if self.observation[going_on].tobytes() != before[going_on].tobytes():
            warnings.warn(
                "The vector environment's reset has changed sub-environments whose episodes go on. In the autoreset "
                "mode DISABLED it must reset only those in options['reset_mask'].",
                stacklevel=1,
            )


class _Unconsumed(dict[str, Any]):
    """Gymnasium's vector environments pop `reset_mask`, and the wrappers around them then start all copies anew."""

    def pop(self, key: str, default: Any = None) -> Any:
        return self.get(key, default)
