"""What a checkpoint holds, and how two differ. It reads TensorFlow 1.x checkpoints too."""

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from basic_model.support.errors import InputError
from basic_model.support.files import StrPath, user_path
from basic_model.support.quiet_import import import_tensorflow


@dataclass(frozen=True)
class CheckpointContents:
    """`step` is the run's, or else that of a variable `global_step` or `opt_step`, or else None."""

    prefix: Path
    step: int | None
    bytes_on_disk: int
    variables: dict[str, np.ndarray]

    def non_finite(self, name: str) -> int:
        value = self.variables[name]
        return 0 if value.dtype.kind in "OSUbiu" else int(value.size - np.isfinite(value).sum())

    def differences(self, other: "CheckpointContents") -> dict[str, str]:
        """What differs, in words, by variable."""
        found = {}
        for name in sorted({*self.variables, *other.variables}):
            one, two = self.variables.get(name), other.variables.get(name)
            if one is None or two is None:
                found[name] = f"only in the {'second' if one is None else 'first'}"
            elif (one.shape, one.dtype.name) != (two.shape, two.dtype.name) and one.dtype.kind != "S":
                found[name] = f"{one.dtype.name} {list(one.shape)} against {two.dtype.name} {list(two.shape)}"
            elif one.dtype.kind in "OSU":
                found |= {} if np.array_equal(one, two) else {name: "other text"}
            elif (changed := (one != two) & ((one == one) | (two == two))).any():  # two NaNs are the same
                largest = np.abs(one[changed].astype(complex) - two[changed].astype(complex)).max()
                found[name] = f"{changed.sum():,} of {one.size:,} values, by up to {largest:.3g}"
        return found


def inspect_checkpoint(path: StrPath) -> CheckpointContents:
    """The newest checkpoint in a folder, or the one with this prefix."""
    location = user_path(path)
    if not location.parent.is_dir():
        raise InputError(f"There is no checkpoint at {location}: no such folder.")
    import_tensorflow()
    from basic_model.storage.checkpoint import Checkpoint, find_checkpoints, read_first_whole

    if not find_checkpoints(location):
        raise InputError(f"There is no checkpoint at {location}. Give its folder, or its path without `.index`.")
    found = read_first_whole(lambda: find_checkpoints(location)[:1], with_bulk=False)
    variables, state, size = found.variables, found.state, 0
    counters = [value for name, value in variables.items() if name.rpartition("/")[2] in ("global_step", "opt_step")]
    step = state["run"]["step"] if "run" in state else int(np.max(counters[0])) if counters else None
    for file in Checkpoint(found.prefix).files():
        with suppress(FileNotFoundError):  # a run that is training has cleared it since
            size += file.stat().st_size
    return CheckpointContents(found.prefix, step, size, variables)
