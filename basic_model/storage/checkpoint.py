"""One checkpoint's files: writing, finding and verifying them. `docs/checkpoints.md` describes the format."""

import hashlib
import json
import os
import re
import warnings
from collections.abc import Callable, Iterable, Mapping
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow.compat.v1 as tf

from basic_model.storage import state_codec
from basic_model.storage.migrations import FORMAT_VERSION, State, migrated
from basic_model.storage.paths import plain_folder, plain_prefix
from basic_model.support.errors import InputError

INDEX = ".index"  # TensorFlow's; a checkpoint exists from the moment that this file does
MANIFEST = ".manifest.json"
BULK = ".bulk.npz"
_STATE = ".state.json"
_ARRAYS = ".arrays.npz"

BULK_ARRAY_BYTES = 2**20
BULK_TOTAL_BYTES = 64 * 2**20


class CheckpointError(InputError):
    """A checkpoint is missing, or can't be loaded."""


class DamagedCheckpointError(CheckpointError):
    """This checkpoint isn't whole, so the one before it may be tried."""


@dataclass(frozen=True)
class Checkpoint:
    """The files that share a prefix. Without a manifest it is a plain Saver checkpoint, as from 1.15."""

    prefix: Path

    def file(self, suffix: str) -> Path:
        return self.prefix.with_name(self.prefix.name + suffix)

    def files(self) -> list[Path]:
        own = re.compile(re.escape(self.prefix.name) + r"\.(index|data-\d+-of-\d+|\w+\.(json|npz))")
        return sorted(path for path in self.prefix.parent.iterdir() if own.fullmatch(path.name))

    @property
    def number(self) -> int:
        match = re.search(r"-(\d+)$", self.prefix.name)
        return int(match[1]) if match else -1

    @property
    def is_ours(self) -> bool:
        return self.file(MANIFEST).exists() or self.file(_STATE).exists()

    @property
    def score(self) -> float | None:
        try:
            return self.manifest().get("score")
        except DamagedCheckpointError:
            return None

    def write(self, save_variables: Callable[[str], object], state: Any, score: float | None) -> None:
        """Write all files. It isn't atomic; `CheckpointFolder` makes it so."""
        arrays: dict[str, np.ndarray] = {}
        self.file(_STATE).write_text(json.dumps(state_codec.encode(state, arrays), separators=(",", ":")))
        bulk = {name: array for name, array in arrays.items() if array.nbytes >= BULK_ARRAY_BYTES}
        if sum(array.nbytes for array in bulk.values()) < BULK_TOTAL_BYTES:
            bulk = {}
        for suffix, members in [(BULK, bulk), (_ARRAYS, {n: a for n, a in arrays.items() if n not in bulk})]:
            if members:
                np.savez(self.file(suffix), allow_pickle=False, **members)
        with plain_folder(self.prefix.parent) as folder:
            save_variables(str(folder / self.prefix.name))
        files = {path.name.removeprefix(self.prefix.name): _file_hash(path) for path in self.files()}
        manifest = {"format": FORMAT_VERSION, "score": score, "files": files}
        self.file(MANIFEST).write_text(json.dumps({**manifest, "sha256": _json_hash(manifest)}, indent=1) + "\n")

    def manifest(self) -> dict[str, Any]:
        """The verified manifest; empty for a plain Saver checkpoint."""
        if not self.is_ours:
            return {}
        try:
            manifest = json.loads(self.file(MANIFEST).read_bytes())
            is_whole = manifest.pop("sha256") == _json_hash(manifest)
        except (FileNotFoundError, ValueError, KeyError, TypeError, AttributeError):
            is_whole = False
        if not is_whole:
            raise DamagedCheckpointError(f"{self.file(MANIFEST)} is missing or damaged")
        if manifest["format"] > FORMAT_VERSION:
            raise CheckpointError(
                f"{self.prefix} has format {manifest['format']}, and this basic-model reads up to {FORMAT_VERSION}. "
                "Upgrade basic-model."
            )
        return manifest

    def read(self, is_wanted: Callable[[str], bool] | None = None, with_bulk: bool = True) -> "Snapshot":
        """Its variables, or those whose names are wanted, and its state. Without `with_bulk`, bulk arrays are None."""
        manifest = self.manifest()
        listed = {name: digest for name, digest in manifest.get("files", {}).items() if with_bulk or name != BULK}
        if BULK in listed and not self.file(BULK).exists():
            raise DamagedCheckpointError(f"{self.file(BULK)} is gone; only the newest two checkpoints keep bulk state")
        for suffix, digest in listed.items():
            try:
                is_whole = _file_hash(self.file(suffix)) == digest
            except FileNotFoundError:
                raise DamagedCheckpointError(f"{self.file(suffix)} is missing") from None
            if not is_whole:
                raise DamagedCheckpointError(f"{self.file(suffix)} doesn't match its checksum")
        try:
            with plain_prefix(self.prefix, self.files) as prefix:
                reader = tf.train.NewCheckpointReader(str(prefix))
                names = filter(is_wanted, sorted(reader.get_variable_to_shape_map()))
                variables = {name: np.asarray(reader.get_tensor(name)) for name in names}
            state = self._read_state(listed)
        except (tf.errors.OpError, RuntimeError, IndexError, ValueError, FileNotFoundError) as error:
            raise DamagedCheckpointError(f"{self.prefix} can't be read: {error}") from None
        return Snapshot(self.prefix, variables, migrated(state, manifest["format"]) if state else {})

    def _read_state(self, listed: Mapping[str, str]) -> dict[str, Any]:
        if _STATE not in listed:
            return {}
        with ExitStack() as stack:
            paths = [self.file(suffix) for suffix in (_ARRAYS, BULK) if suffix in listed]
            archives = [stack.enter_context(np.load(path, allow_pickle=False)) for path in paths]
            homes = {name: archive for archive in archives for name in archive.files}
            data = json.loads(self.file(_STATE).read_bytes())
            return state_codec.decode(data, lambda name: homes[name][name] if name in homes else None)


@dataclass(frozen=True)
class Snapshot:
    """A checkpoint in memory, in the newest format. A plain Saver checkpoint has no `state`."""

    prefix: Path
    variables: dict[str, np.ndarray]
    state: State


def read_first_whole(
    find: Callable[[], list[Checkpoint]], is_wanted: Callable[[str], bool] | None = None, with_bulk: bool = True
) -> Snapshot:
    """The first that `find` lists and that isn't damaged. It is asked again if a training run clears one meanwhile."""
    checkpoints = find()
    damage: list[str] = []
    while checkpoints:
        try:
            snapshot = checkpoints[len(damage)].read(is_wanted, with_bulk)
        except DamagedCheckpointError as error:
            current = find()
            damage = [*damage, str(error)] if current == checkpoints else []
            checkpoints = current if len(damage) < len(current) else []
            continue
        if damage:
            warnings.warn(f"{'; '.join(damage)}. Loading {snapshot.prefix} instead.", stacklevel=3)
        return snapshot
    raise CheckpointError("No checkpoint is whole, so nothing was loaded. Restore a backup of one:" + as_list(damage))


def as_list(lines: Iterable[str]) -> str:
    return "".join(f"\n  {line}" for line in lines)


def find_checkpoints(path: Path) -> list[Checkpoint]:
    """The checkpoints in a folder, or those called `prefix` and `prefix-<number>`. Newest first."""
    is_folder = path.is_dir() and not os.path.exists(f"{path.absolute()}{INDEX}")  # noqa: PTH110 (it may be too long a name)
    folder = path if is_folder else path.parent
    family = ".+" if is_folder else re.escape(re.sub(r"\.(index|meta|data-\d+-of-\d+)$", "", path.name)) + r"(-\d+)?"
    names = {file.stem for file in folder.iterdir() if file.suffix == INDEX} if folder.is_dir() else set()
    listed = _listed_names(folder)
    # One that was published and has lost its index is damaged, and not a leftover to pass over in silence.
    names.update(name for name in listed if Checkpoint(folder / name).file(MANIFEST).exists())
    found = [Checkpoint(folder / name) for name in names if re.fullmatch(family, name)]
    latest = listed[0] if listed else None  # needed only for another Saver's, as we number ours
    return sorted(found, key=lambda c: (c.prefix.name == latest and not c.is_ours, c.number, c.prefix), reverse=True)


def _listed_names(folder: Path) -> list[str]:
    """What the file `checkpoint` lists, the latest first. The folder that it names may have moved."""
    try:
        with plain_folder(folder) as plain:
            state = tf.train.get_checkpoint_state(str(plain))
    except ValueError:
        return []
    paths = [state.model_checkpoint_path, *state.all_model_checkpoint_paths] if state else []
    return [name for path in paths if (name := re.split(r"[/\\]", path)[-1])]


def _file_hash(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _json_hash(data: Any) -> str:
    return hashlib.sha256(json.dumps(data, sort_keys=True).encode()).hexdigest()
