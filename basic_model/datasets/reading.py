"""A Minari dataset as rows of transitions, in the form that an agent learns from."""

import functools
import hashlib
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np

from basic_model.configuration.settings import SettingError
from basic_model.datasets.minari_storage import StoredDataset
from basic_model.rl.actor import Actor
from basic_model.rl.batch import Batch
from basic_model.spaces import MaskedObservations, fields
from basic_model.spaces.description import described, has_other_form
from basic_model.spaces.masked import MASK
from basic_model.support.errors import InputError
from basic_model.support.machine import too_large
from basic_model.support.nests import field_names, parts_of

_KEY = "train.dataset"


class _Episode(NamedTuple):
    """One episode's arrays. It has one more observation than steps."""

    observations: np.ndarray
    actions: np.ndarray
    rewards: np.ndarray
    terminated: np.ndarray
    info: dict[str, np.ndarray]


class Dataset:
    """A dataset's episodes end to end, with the environment's own observations and the policy's actions.

    Each step is a row.
    """

    def __init__(self, dataset_id: str, actor: Actor, keep_info: Sequence[str] = ()) -> None:
        self._actor = actor
        with _naming(dataset_id):
            episodes = _read_episodes(dataset_id, actor, keep_info)
            self._info = {key: np.concatenate([episode.info[key] for episode in episodes]) for key in keep_info}
        self.observations = np.concatenate([episode.observations for episode in episodes])
        self._action = np.concatenate([episode.actions for episode in episodes])
        self._reward = np.concatenate([episode.rewards for episode in episodes])
        self._terminated = np.concatenate([episode.terminated for episode in episodes])
        lengths = [len(episode.actions) for episode in episodes]
        rows = np.arange(len(self))
        # Where each row's observation is. Every episode before it has added one more.
        self._before = rows + np.repeat(np.arange(len(lengths)), lengths)
        self._is_last = np.isin(rows, np.cumsum(lengths) - 1)

    def __len__(self) -> int:
        return len(self._reward)

    @functools.cached_property
    def fingerprint(self) -> dict[str, str]:
        """Hashes of its content, by which a resumed run knows the dataset that it began with."""
        return {
            **{f"info/{key}": _hash(values) for key, values in self._info.items()},
            "actions_and_rewards": _hash(self._action, self._reward),
            "observations_and_ends": _hash(self.observations, self._terminated, self._is_last),
        }

    def has_fingerprint(self, stored: dict[str, str]) -> bool:
        """Whether it has each of these hashes."""
        return stored.items() <= self.fingerprint.items()

    def batch(self, layout: np.ndarray, times: slice = slice(None)) -> Batch:
        """Make a rollout of rows.

        Args:
            layout: Row numbers, as `[time, env]`. An episode that doesn't go on in the next time step is truncated.
            times: The time steps of the layout to take.
        """
        steps = np.arange(*times.indices(len(layout)))
        rows = layout[steps]
        observation = self.observations[self._before[rows]]
        next_observation = self.observations[self._before[rows] + 1]
        terminated = self._terminated[rows]
        truncated = self._ends_after(layout, steps) & ~terminated
        starts = self._ends_after(layout, steps - 1)
        batch = Batch(
            observation, self._action[rows], self._reward[rows], next_observation, terminated, truncated, starts=starts
        )
        batch.info = {key: values[rows] for key, values in self._info.items()}

        # The row before the very first is the last of all, which ends an episode too.
        is_first = self._is_last[rows - 1]
        if self._actor.policy.previous_action is not None:
            batch.previous_action = self._action[rows - 1]
            batch.previous_action[is_first] = self._actor.actions.none()
        if self._actor.policy.previous_reward is not None:
            batch.previous_reward = np.where(is_first, 0, self._reward[rows - 1]).astype(np.float32)
            batch.raw_reward = batch.reward.astype(np.float32)
        return batch

    def _ends_after(self, layout: np.ndarray, steps: np.ndarray) -> np.ndarray:
        """Whether the episode of each environment ends, or is cut off, after these time steps."""
        rows = layout[steps]
        following = (steps + 1) % len(layout)
        is_cut = (layout[following] != rows + 1) | (following == 0)[:, None]
        return self._is_last[rows] | self._terminated[rows] | is_cut


def _read_episodes(dataset_id: str, actor: Actor, keep_info: Sequence[str]) -> list[_Episode]:
    observations, actions = actor.observations, actor.actions
    stored = StoredDataset(dataset_id, (observations.space, actions.space))
    _check_space("observation", observations.space, stored.observation_space)
    _check_space("action", actions.space, stored.action_space)
    bytes_a_step = np.zeros(observations.shape, observations.dtype).nbytes
    # Joining the episodes makes a second copy.
    if problem := too_large(f"Its {stored.total_steps:,} steps", 2 * stored.total_steps * bytes_a_step):
        raise InputError(
            f"{problem} Take some of its episodes with part, = minari.split_dataset(dataset, [count]), store them with "
            "minari.combine_datasets([part], new_id), and train on that id."
        )
    episodes = [_checked_episode(episode, actor, keep_info) for episode in stored.episodes() if len(episode)]
    if not episodes:
        raise InputError("It has no steps. Record some.")
    return episodes


def _hash(*arrays: np.ndarray) -> str:
    digest = hashlib.sha256()
    for array in arrays:
        digest.update(np.ascontiguousarray(array).view(np.uint8).data)
    return digest.hexdigest()


@contextmanager
def _naming(dataset_id: str) -> Iterator[None]:
    """Report what goes wrong in the block as a fault of the setting, with the dataset's name."""
    try:
        yield
    except KeyError as error:
        raise SettingError(_KEY, f"The dataset {dataset_id} can't be used. It lacks {error}.") from None
    except (ValueError, OSError, ImportError) as error:
        raise SettingError(_KEY, f"The dataset {dataset_id} can't be used. {error}") from None


def _check_space(what: str, ours: gym.Space, theirs: gym.Space) -> None:
    """Refuse a dataset's space in which its numbers would mean something else. The order of keys doesn't matter."""
    parts, other_parts = parts_of(ours), parts_of(theirs)
    if parts and parts.keys() == other_parts.keys():
        for key, part in parts.items():
            _check_space(what, part, other_parts[key])
        return
    difference = f"The dataset's {what} space has {theirs!s:.300} where the environment's has {ours!s:.300}."
    refusal = InputError(f"{difference} Use the environment and the wrappers that it was recorded with.")
    if has_other_form(described(ours), described(theirs)):
        raise refusal
    if not isinstance(ours, gym.spaces.Box) or not isinstance(theirs, gym.spaces.Box):
        return
    if np.allclose(_finite_bounds(ours), _finite_bounds(theirs)):
        return
    # Actions and images are scaled by their bounds. For other observations, an environment's versions often differ.
    is_image = len(ours.shape) >= 2 and ours.is_bounded() and theirs.is_bounded()
    if what == "action" or is_image:
        raise refusal
    warnings.warn(f"{difference} Its observations are used as they are.", stacklevel=1)


def _finite_bounds(space: gym.spaces.Box) -> np.ndarray:
    """A space's bounds, clipped so that infinity and the largest float are equal. Both stand for no bound."""
    return np.clip(np.array([space.low, space.high], float), -1e30, 1e30)


def _checked_episode(episode: Any, actor: Actor, keep_info: Sequence[str]) -> _Episode:
    """Convert one of Minari's `EpisodeData`."""
    format_ = actor.observations
    own = format_.own if isinstance(format_, MaskedObservations) else format_
    observations, _ = own.as_batch(episode.observations)
    env_actions, _ = actor.actions.as_batch(episode.actions)
    actions = actor.actions.from_env(env_actions)
    rewards = np.asarray(episode.rewards, float).ravel()
    if not len(observations) - 1 == len(actions) == len(rewards):
        raise InputError(f"Episode {episode.id} must have one more observation than it has actions and rewards.")
    if not all(np.isfinite(values).all() for values in [*fields(observations).values(), actions, rewards]):
        raise InputError(f"Episode {episode.id} holds a number that isn't finite. Leave it out.")
    if actor.actions.outside(actions).size:
        raise InputError(f"Episode {episode.id} has an action outside {actor.actions.space!s:.200}.")
    if isinstance(format_, MaskedObservations):
        observations = _with_masks(episode, observations, actions, format_)
    terminated = np.asarray(episode.terminations, bool).ravel()
    info = {key: _info_of_steps(episode, key, len(actions)) for key in keep_info}
    return _Episode(observations, actor.actions.clipped(actions), rewards, terminated, info)


def _info_of_steps(episode: Any, key: str, length: int) -> np.ndarray:
    """Each step's value of a key of `info`. Minari's own collector also stores the reset's, which is dropped."""
    values = np.asarray((episode.infos or {}).get(key))
    if values.dtype.kind not in "biuf" or values.shape[:1] not in [(length,), (length + 1,)]:
        raise InputError(
            f"env.keep_info has {key!r}, but the infos of episode {episode.id} have no such numbers for each step. "
            "Record them, or remove that key."
        )
    return values[-length:].astype(np.float32)


def _with_masks(episode: Any, observations: np.ndarray, actions: np.ndarray, format_: MaskedObservations) -> np.ndarray:
    """The observations joined with their masks, which are in the episode's infos or in the observations."""
    masks = (episode.infos or {}).get(MASK, ())
    if not len(masks) and MASK in field_names(observations):
        masks = observations[MASK]
    if len(masks) != len(observations):
        raise InputError(
            f"This run uses action masks, so each of its observations needs an {MASK!r}, in there or in `infos`. Or "
            "set env.action_mask to false."
        )
    joined = format_.joined(observations, masks, np.arange(len(masks)) == len(actions))
    if not format_.allows(joined[:-1], actions).all():
        raise InputError(f"Episode {episode.id} has an action that its mask doesn't allow.")
    return joined
