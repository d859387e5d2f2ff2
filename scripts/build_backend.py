"""Builds our wheel with setuptools, and adds the libraries of 2019 that `basic-model run` gives to old programs.

pip can't install them beside today's: TensorFlow requires Keras 3, and TensorFlow Probability 0.8 requires a
cloudpickle that Gymnasium can't use. So they are requirements of the build, which has an environment of its own.
The wheel carries each in a folder where only `compat` looks for it.
"""

import shutil
import subprocess
import sys
import tempfile
from importlib import metadata
from pathlib import Path
from typing import Any

from setuptools import build_meta
from setuptools.build_meta import *  # noqa: F403, the hooks that stay as they are

# For each package, its version and its folder in the wheel.
CARRIED = {
    "keras": ("2.2.4", "_basic_model_keras"),
    "tensorflow_probability": ("0.8.0", "_basic_model_probability"),
}
LICENCES = Path(__file__).with_name("licences")


def build_wheel(wheel_directory: str, *args: Any, **kwargs: Any) -> str:
    name = build_meta.build_wheel(wheel_directory, *args, **kwargs)
    _add_old_libraries(Path(wheel_directory, name))
    return name


def build_editable(wheel_directory: str, *args: Any, **kwargs: Any) -> str:
    name = build_meta.build_editable(wheel_directory, *args, **kwargs)
    _add_old_libraries(Path(wheel_directory, name))
    return name


def _add_old_libraries(wheel: Path) -> None:
    """Unpack the wheel, copy the libraries into it, and pack it again in its place."""
    with tempfile.TemporaryDirectory() as scratch:
        subprocess.run([sys.executable, "-m", "wheel", "unpack", "--dest", scratch, wheel], check=True)
        [unpacked] = Path(scratch).iterdir()
        for package, (version, folder) in CARRIED.items():
            _copy(package, version, unpacked / folder)
        subprocess.run([sys.executable, "-m", "wheel", "pack", "--dest-dir", scratch, unpacked], check=True)
        [packed] = Path(scratch).glob("*.whl")
        shutil.move(packed, wheel)


def _copy(package: str, version: str, folder: Path) -> None:
    installed = next(iter(metadata.distributions(name=package)), None)
    if installed is None or installed.version != version:
        # A build without isolation lacks it. All else works, and importing the package says what to do.
        return
    # These parts of TensorFlow Probability's `experimental` are large, and `compat` does not offer them.
    left_out = shutil.ignore_patterns("__pycache__", "auto_batching", "substrates")
    shutil.copytree(str(installed.locate_file(package)), folder / package, ignore=left_out)
    # Their own wheels name the authors and the licence, but lack its text.
    shutil.copyfile(LICENCES / f"{package}.txt", folder / "LICENSE")
    (folder / "METADATA").write_text(installed.read_text("METADATA") or "", encoding="utf-8")
