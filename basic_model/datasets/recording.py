"""Episodes as a new local Minari dataset."""

from collections import defaultdict
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.envs.registration import EnvSpec

from basic_model.configuration.sections import EnvSettings
from basic_model.datasets.minari_storage import write_dataset
from basic_model.envs.environments import Step
from basic_model.envs.make_env import names_graph_env, registered_spec
from basic_model.spaces.masked import MASK, OWN
from basic_model.support.errors import InputError
from basic_model.support.extras import import_extra
from basic_model.support.nests import parts_of, unpacked


class Recording:
    """It refuses a bad or a taken id as it is made, before anything is played."""

    def __init__(self, dataset_id: str, spaces: tuple[gym.Space, gym.Space]) -> None:
        for module in "h5py", "PIL":
            import_extra(module, "datasets")
        self._minari: Any = import_extra("minari", "datasets")
        found = self._minari.dataset.minari_dataset.DATASET_ID_RE.fullmatch(dataset_id)
        if not found or found["version"] is None or dataset_id.startswith("/"):
            rule = "It ends in a version, and any folder before it has two letters or more"
            raise InputError(f"{dataset_id!r:.80} isn't a Minari id. {rule}, as in cartpole/expert-v0.")
        self._id, self._path = dataset_id, self._minari.storage.get_dataset_path(dataset_id)
        self._spaces = spaces
        for space in spaces:
            _check_keys(space)
        self._refuse_if_taken()
        self._episodes: list[list[tuple[Any, ...]]] = []
        self._going_on: dict[int, list[tuple[Any, ...]]] = defaultdict(list)

    def add(self, copies: list[int], observation: np.ndarray, action: np.ndarray, step: Step) -> None:
        """One step of these copies, with rewards and ends as the logs count them."""
        step = step.unshaped or step
        for index in copies:
            arrays = (item[index : index + 1].copy() for item in (observation, action, step.observation))
            self._going_on[index].append((*arrays, step.reward[index], step.terminated[index]))

    def keep(self, copies: list[int]) -> None:
        """The episodes of these copies count, and all begin new ones."""
        self._episodes += [self._going_on[index] for index in copies]
        self._going_on.clear()

    def write(self, settings: EnvSettings, algorithm: str, about: str) -> None:
        """Whole or not at all."""
        buffers = [self._buffer(steps, bool(settings.action_mask)) for steps in self._episodes]
        metadata = {"algorithm_name": algorithm, "description": about}
        self._refuse_if_taken()
        write_dataset(self._id, buffers, self._spaces, _spec_of(settings), metadata)

    def _refuse_if_taken(self) -> None:
        if self._path.exists():
            raise InputError(f"The dataset {self._id} exists already, in {self._path}. Choose another version.")

    def _buffer(self, steps: list[tuple[Any, ...]], is_masked: bool) -> Any:
        spaces = self._spaces
        before, actions, after, rewards, terminated = zip(*steps, strict=True)
        observations = np.concatenate([before[0], *after])
        own = observations[OWN] if is_masked else observations
        return self._minari.data_collector.EpisodeBuffer(
            observations=unpacked(spaces[0], own if own.dtype.names else own.astype(spaces[0].dtype)),
            actions=unpacked(spaces[1], np.concatenate(actions)),
            rewards=list(rewards),
            terminations=list(terminated),
            truncations=[False] * (len(steps) - 1) + [not terminated[-1]],
            infos={MASK: observations[MASK].astype(np.int8)} if is_masked else {},
        )


def _spec_of(settings: EnvSettings) -> EnvSpec | None:
    """Only if the id alone makes this environment. `kwargs` may hold secrets, and without them it would be another."""
    if settings.kwargs or settings.wrappers or settings.atari or settings.vectorized or names_graph_env(settings):
        return None
    spec = registered_spec(settings)
    return spec if spec and isinstance(spec.entry_point, str) else None


def _check_keys(space: gym.Space) -> None:
    for key, part in parts_of(space).items():
        if isinstance(space, gym.spaces.Dict) and (not isinstance(key, str) or "/" in key):
            raise InputError(f"Minari can't store the key {key!r} of a Dict. Make it text without a slash.")
        _check_keys(part)
