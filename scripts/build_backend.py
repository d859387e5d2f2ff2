"""Builds our wheel with setuptools, and adds the separate Keras that `basic-model run` gives to old programs.

TensorFlow requires Keras 3, and pip installs only one version of a package. So Keras 2.2.4 is a requirement of the
build, which has an environment of its own. The wheel carries it in a folder where only the runner looks for it.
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

KERAS_VERSION = "2.2.4"
KERAS_FOLDER = "_basic_model_keras"


def build_wheel(wheel_directory: str, *args: Any, **kwargs: Any) -> str:
    name = build_meta.build_wheel(wheel_directory, *args, **kwargs)
    _add_keras(Path(wheel_directory, name))
    return name


def build_editable(wheel_directory: str, *args: Any, **kwargs: Any) -> str:
    name = build_meta.build_editable(wheel_directory, *args, **kwargs)
    _add_keras(Path(wheel_directory, name))
    return name


def _add_keras(wheel: Path) -> None:
    keras = next(iter(metadata.distributions(name="Keras")), None)
    if keras is None or keras.version != KERAS_VERSION:
        # A build without isolation has no such Keras. All else works, and `import keras` says what to do.
        return
    with tempfile.TemporaryDirectory() as scratch:
        subprocess.run([sys.executable, "-m", "wheel", "unpack", "--dest", scratch, wheel], check=True)
        [unpacked] = Path(scratch).iterdir()
        folder = unpacked / KERAS_FOLDER
        shutil.copytree(str(keras.locate_file("keras")), folder / "keras", ignore=shutil.ignore_patterns("__pycache__"))
        # It names Keras's authors and its licence.
        (folder / "METADATA").write_text(keras.read_text("METADATA") or "", encoding="utf-8")
        subprocess.run([sys.executable, "-m", "wheel", "pack", "--dest-dir", scratch, unpacked], check=True)
        [packed] = Path(scratch).glob("*.whl")
        shutil.move(packed, wheel)
