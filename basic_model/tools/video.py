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

# The frames of a GIF are all held in memory.
MAX_GIF_FRAMES = 1000
# The module that writes each type of file.
_WRITERS = {".gif": "imageio", ".mp4": "imageio_ffmpeg"}


def checked_path(file: StrPath) -> Path:
    """Check a video's path before any work is done, and let simulators render without a display."""
    path = user_path(file)
    if path.suffix.lower() not in _WRITERS or path.is_dir():
        raise InputError(f"A video is a .gif or .mp4 file, not {path}.")
    import_extra(_WRITERS[path.suffix.lower()], "video")
    if sys.platform == "linux" and not os.environ.get("DISPLAY"):
        for name, value in {"SDL_VIDEODRIVER": "dummy", "SDL_AUDIODRIVER": "dummy", "MUJOCO_GL": "egl"}.items():
            os.environ.setdefault(name, value)
    return path


@contextmanager
def recorder(path: Path) -> Iterator[Callable[[np.ndarray, float], bool]]:
    """Record a video. The block gets `record(frame, frames a second)`, which returns whether there is room for more."""
    imageio: Any = import_extra("imageio.v2", "video")
    is_gif = path.suffix.lower() == ".gif"
    writer: Any = None
    count = 0

    def record(frame: np.ndarray, fps: float) -> bool:
        nonlocal writer, count
        if writer is None:
            options = {"duration": max(1000 / fps, 20), "loop": 0} if is_gif else {"fps": fps, "macro_block_size": 2}
            writer = writing.enter_context(imageio.get_writer(draft, mode="I", **options))
        writer.append_data(frame)
        count += 1
        return not is_gif or count < MAX_GIF_FRAMES

    with tempfile.TemporaryDirectory() as scratch:
        # The writer is chosen by the file's suffix, which the draft of `replacing` lacks.
        draft = Path(scratch, f"video{path.suffix.lower()}")
        with ExitStack() as writing:
            yield record
        with replacing(path) as target:
            shutil.copyfile(draft, target)
