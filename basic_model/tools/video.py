"""Writing frames to a GIF or an MP4, with no display."""

import os
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from basic_model.support.errors import InputError
from basic_model.support.extras import import_extra
from basic_model.support.files import StrPath, replacing, user_path

MAX_GIF_FRAMES = 1000  # they are all held in memory


def checked_path(file: StrPath) -> Path:
    """Refuses what can't be written, before any work is done."""
    path = user_path(file)
    if path.suffix.lower() not in (".gif", ".mp4") or path.is_dir():
        raise InputError(f"A video is a .gif or .mp4 file, not {path}.")
    import_extra("imageio_ffmpeg" if path.suffix.lower() == ".mp4" else "imageio", "video")
    if sys.platform == "linux" and not os.environ.get("DISPLAY"):
        for name, value in {"SDL_VIDEODRIVER": "dummy", "SDL_AUDIODRIVER": "dummy", "MUJOCO_GL": "egl"}.items():
            os.environ.setdefault(name, value)
    return path


@contextmanager
def recorder(path: Path) -> Iterator[Callable[[np.ndarray, float], bool]]:
    """Yields `record(frame, frames a second)`, which returns whether there is room for more."""
    imageio: Any = import_extra("imageio.v2", "video")
    is_gif, count = path.suffix.lower() == ".gif", 0
    writers: list[Any] = []

    def record(frame: np.ndarray, fps: float) -> bool:
        nonlocal count
        if not writers:
            options = {"duration": max(1000 / fps, 20), "loop": 0} if is_gif else {"fps": fps, "macro_block_size": 2}
            writers.append(writing.enter_context(imageio.get_writer(draft, mode="I", **options)))
        writers[0].append_data(frame)
        count += 1
        return not is_gif or count < MAX_GIF_FRAMES

    with tempfile.TemporaryDirectory() as scratch:
        draft = Path(scratch, f"video{path.suffix.lower()}")  # the writers go by the name
        with ExitStack() as writing:
            yield record
        with replacing(path) as target:
            shutil.copyfile(draft, target)
