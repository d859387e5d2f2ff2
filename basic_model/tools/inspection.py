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
    """What `inspect_checkpoint` found.

    Attributes:
        prefix: The checkpoint's path, without a suffix such as `.index`.
        step: The run's timestep; or else the value of a variable `global_step` or `opt_step`; or else None.
        bytes_on_disk: The size of all its files.
        variables: Each variable's value, by name.
    """

    prefix: Path
    step: int | None
    bytes_on_disk: int
    variables: dict[str, np.ndarray]

    def non_finite(self, name: str) -> int:
        """Count a variable's NaNs and infinities.

        Args:
            name: A key of `variables`.

        Returns:
            Their number, which is 0 for integers, booleans and text.
        """
        value = self.variables[name]
        return 0 if value.dtype.kind in "OSUbiu" else int(value.size - np.isfinite(value).sum())

    def differences(self, other: "CheckpointContents") -> dict[str, str]:
        """Compare its variables with another checkpoint's. Two NaNs count as equal.

        Args:
            other: The checkpoint that the descriptions call the second.

        Returns:
            A description for each variable that is in only one, or differs in type, shape or values, by name.
        """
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
    """Read a checkpoint's variables without building its model. It may be one of TensorFlow 1.x.

    Args:
        path: A checkpoint's prefix, such as `runs/a/ckpt-3`; or a folder, for its newest checkpoint.

    Returns:
        Its variables, its step and its size.

    Raises:
        InputError: There is no checkpoint there, or it is damaged.
    """
    location = user_path(path)
    if not location.parent.is_dir():
        raise InputError(f"There is no checkpoint at {location}: no such folder.")
    import_tensorflow()
    from basic_model.storage.checkpoint import Checkpoint, read_first_whole
    from basic_model.storage.finding import find_checkpoints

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
