"""Minari's files, through its storage classes.

Minari's own functions for whole datasets make the environment that a dataset names, which may be a simulator that is
open already, or any function that a stranger chose.
"""

import io
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any
from unittest import mock

import gymnasium as gym
from gymnasium.envs.registration import EnvSpec

from basic_model.support.errors import InputError, suggest
from basic_model.support.extras import import_extra
from basic_model.support.files import move, sync, writing

# The observation space and the action space.
Spaces = tuple[gym.Space, gym.Space]


class StoredDataset:
    """A local dataset. If it has recorded no spaces, it is read with the `expected` ones."""

    def __init__(self, dataset_id: str, expected: Spaces) -> None:
        minari = _minari()
        folder = minari.storage.get_dataset_path(dataset_id) / "data"
        if not folder.exists():
            advice = suggest(dataset_id, minari.list_local_datasets())
            way = f"A public one comes with `minari download {dataset_id}`."
            raise InputError(f"There is no local Minari dataset of that id. {advice} {way}")
        metadata = minari.dataset.minari_storage.MinariStorage.read_raw_metadata(folder)
        if not isinstance(metadata, dict):
            raise InputError("Its metadata.json is damaged.")
        version = metadata.get("minari_version", minari.__version__)
        if version not in minari.supported_dataset_versions:
            raise InputError(f"Minari {minari.__version__} can't read what Minari {version} wrote. Install that one.")
        self.observation_space = _space_in(metadata, "observation_space", expected[0])
        self.action_space = _space_in(metadata, "action_space", expected[1])
        self.total_steps = int(metadata["total_steps"])
        storages: Any = import_extra("minari.dataset._storages", "datasets")
        self._storage = storages.get_minari_storage(metadata["data_format"])(
            folder, self.observation_space, self.action_space, jpeg_encoding=bool(metadata.get("jpeg_encoding", True))
        )

    def episodes(self) -> Iterator[Any]:
        """Yield each episode as Minari's `EpisodeData`."""
        for episode in self._storage.get_episodes(range(self._storage.total_episodes)):
            yield _minari().EpisodeData(**episode)


def write_dataset(
    dataset_id: str, episodes: Sequence[Any], spaces: Spaces, spec: EnvSpec | None, metadata: Mapping[str, str]
) -> None:
    """Write Minari's `EpisodeBuffer`s in a hidden folder, which takes the dataset's name once it is whole."""
    minari = _minari()
    path = minari.storage.get_dataset_path(dataset_id).absolute()
    with writing(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".", dir=path.parent) as scratch:
            draft = Path(scratch, "dataset")
            draft.mkdir()
            storage = minari.dataset.minari_storage.MinariStorage.new(
                draft / "data", *spaces, spec, jpeg_encoding=False
            )
            _add_episodes(storage, episodes)
            about = {"dataset_id": dataset_id, "minari_version": minari.__version__, "dataset_size": storage.get_size()}
            storage.update_metadata({**metadata, **about})
            namespace = dataset_id.rpartition("/")[0]
            if namespace and namespace not in minari.namespace.list_local_namespaces():
                minari.namespace.create_namespace(namespace)
            move(draft, path)


def _add_episodes(storage: Any, episodes: Sequence[Any]) -> None:
    """Have HDF5 write them to memory first. On a full disk it can't close its file, and crashes the process."""
    [file] = storage.data_path.glob("*.hdf5")
    content = io.BytesIO()
    with mock.patch.object(storage, "_file_path", content):
        storage.update_episodes(episodes)
    file.write_bytes(content.getbuffer())
    sync(file)


def _space_in(metadata: Mapping[str, Any], key: str, default: gym.Space) -> gym.Space:
    return _minari().serialization.deserialize_space(metadata[key]) if key in metadata else default


def _minari() -> Any:
    return import_extra("minari", "datasets")
