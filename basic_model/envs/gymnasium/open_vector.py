"""Making a vector environment, and reaching the single environments in Gymnasium's own two."""

import copy
import os
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from typing import Any, cast
from unittest import mock

import cloudpickle
import gymnasium as gym
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv, VectorEnv

from basic_model.configuration.sections import EnvSettings
from basic_model.configuration.settings import SettingError
from basic_model.envs import action_masks
from basic_model.envs.calls import unpickled_answer
from basic_model.envs.gymnasium.own_process import SECONDS_TO_CLOSE, seeds_for_processes
from basic_model.envs.gymnasium.vector_copy import ANSWER, Request, VectorCopy, WorkerStart, bare
from basic_model.envs.in_use import Claim
from basic_model.envs.make_env import make_vector_env
from basic_model.support.errors import not_exiting

_patching = threading.RLock()


class OpenVector:
    """The vector environment that a config names.

    Attributes:
        env: The vector in its wrappers.
        has_copies: Whether it is one of Gymnasium's two. Each of its single environments is then in a `VectorCopy`.
    """

    def __init__(self, settings: EnvSettings, count: int, **more_kwargs: Any) -> None:
        self._with_workers: list[AsyncVectorEnv] = []
        with ExitStack() as on_failure:
            on_failure.callback(self._end_workers)
            with not_exiting(), _preparing_workers(settings.action_mask, self._with_workers):
                self.env = make_vector_env(settings, count, **more_kwargs)
            on_failure.callback(Claim(self.env).release)
            on_failure.callback(self._close_env)

            self._inner = inner = self.env.unwrapped
            self.has_copies = isinstance(inner, SyncVectorEnv | AsyncVectorEnv)
            if isinstance(inner, AsyncVectorEnv) and inner not in self._with_workers:
                raise SettingError(
                    "env.name",
                    "env.name gave an AsyncVectorEnv that was made earlier, whose processes the run can't seed or "
                    "keep alive through Ctrl-C. Make it inside the function.",
                )
            if isinstance(inner, SyncVectorEnv):
                for index, single in enumerate(map(bare, inner.envs)):
                    on_failure.callback(Claim(single).release)
                    inner.envs[index] = cast(gym.Env, VectorCopy(single, settings.action_mask, index))
            if settings.action_mask is not False and not self.has_copies:
                action_masks.keep_masks_of_vector(self.env)
            self._closing = on_failure.pop_all()

    def ask_copies(self, request: Request, only_first: bool = False) -> list[Any]:
        """What `request` gives for each single environment, in this process or in its worker."""
        inner: Any = self._inner
        count = 1 if only_first else inner.num_envs
        if isinstance(inner, SyncVectorEnv):
            return [cast(VectorCopy, single).carry_out(request) for single in inner.envs[:count]]
        answers = inner.call(ANSWER, cloudpickle.dumps(request), only_first)
        return [unpickled_answer(answer) for answer in answers[:count]]

    def cancel_autoresets(self) -> None:
        """Keep the vector from resetting a copy again after we have. Call it before a reset that follows an end.

        Without shared memory, a worker of Gymnasium doesn't note such a reset, and spends its next step on another.
        So it gets that step now, and all copies sit it out.
        """
        inner = self._inner
        is_piped = isinstance(inner, AsyncVectorEnv) and not inner.shared_memory
        if is_piped and declared_autoreset_mode(inner) is AutoresetMode.NEXT_STEP:
            self.step_without_copies(with_their_ends=False)

    def step_without_copies(self, with_their_ends: bool) -> None:
        """A step that only shows the vector where its copies are, and perhaps which of them are due for a reset."""
        self.ask_copies(lambda member, _: member.sit_out_next_step(with_their_ends))
        inner: Any = self._inner
        # A subclass may count its steps.
        base = SyncVectorEnv if isinstance(inner, SyncVectorEnv) else AsyncVectorEnv
        base.step(inner, copy.deepcopy(inner.action_space).sample())

    def close(self) -> None:
        self._closing.close()

    def _close_env(self) -> None:
        if not self._with_workers:
            self.env.close()
            return
        # Gymnasium would wait for ever for a worker that hangs, and fails on the pipe of one that has ended.
        deadline = threading.Timer(SECONDS_TO_CLOSE, self._kill_workers)
        deadline.start()
        try:
            with suppress(EOFError, ConnectionError):
                self.env.close()
        finally:
            deadline.cancel()

    def _kill_workers(self) -> None:
        for vector in self._with_workers:
            for process in getattr(vector, "processes", ()):
                process.kill()

    def _end_workers(self) -> None:
        """Kill any workers that are left. They ignore the SIGTERM by which Python would end them at its exit."""
        self._kill_workers()
        for vector in self._with_workers:
            vector.closed = True
            for process in getattr(vector, "processes", ()):
                process.join()


@contextmanager
def _preparing_workers(wants_masks: bool | None, made: list[AsyncVectorEnv]) -> Iterator[None]:
    """Each `AsyncVectorEnv` that is made in this block starts its workers by `WorkerStart`, and is added to `made`.

    The user's code calls its constructor, which is the only way into the workers before their environments are made.
    """

    def construct(vector: AsyncVectorEnv, env_fns: Sequence[Callable[[], gym.Env]], *args: Any, **kwargs: Any) -> None:
        seeds = seeds_for_processes(len(env_fns))
        starts = [
            WorkerStart(make, index, seeds[index], wants_masks, os.getpid()) for index, make in enumerate(env_fns)
        ]
        made.append(vector)
        original(vector, starts, *args, **kwargs)

    with _patching:
        original = AsyncVectorEnv.__init__
        with mock.patch.object(AsyncVectorEnv, "__init__", construct):
            yield


def declared_autoreset_mode(env: VectorEnv) -> AutoresetMode | None:
    mode = env.metadata.get("autoreset_mode") or getattr(env.unwrapped, "autoreset_mode", None)
    return None if mode is None else AutoresetMode(mode)
