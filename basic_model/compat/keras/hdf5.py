"""The separate Keras stored everything as HDF5: weights under any file name, and a model that was pickled or copied."""

import functools
import io
from pathlib import Path
from typing import Any

from basic_model.compat.lookalike import load


def adopt(model: Any) -> None:
    save_weights = model.save_weights

    @functools.wraps(save_weights)
    def as_hdf5(self: Any, filepath: Any, overwrite: bool = True, save_format: str | None = None, **kwargs: Any) -> Any:
        return save_weights(self, filepath, overwrite, save_format or _format_of(Path(filepath)), **kwargs)

    model.save_weights = as_hdf5
    model.__reduce__ = lambda self: (_loaded, (_saved(self),))
    model.__deepcopy__ = lambda self, _: _loaded(_saved(self))


def _format_of(path: Path) -> str | None:
    """`tf.keras` has the same classes. It keeps its format for what is named as a checkpoint, or in a new folder."""
    return None if "ckpt" in path.name or not path.parent.is_dir() else "h5"


def _saved(model: Any) -> bytes:
    with load("h5py").File(content := io.BytesIO(), "w") as file:
        model.save(file)
    return content.getvalue()


def _loaded(content: bytes) -> Any:
    with load("h5py").File(io.BytesIO(content)) as file:
        return load("keras").models.load_model(file)
