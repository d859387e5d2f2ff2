"""Finding the unsupported names in a project by reading it. Nothing of the project is run or imported."""

import json
import os
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

from basic_model.compat.project import read_project
from basic_model.compat.runner import old_environment
from basic_model.compat.uses import uses
from basic_model.support.errors import InputError
from basic_model.support.files import StrPath

CHECKED_LIBRARIES = ("tensorflow", "keras", "gym", "numpy", "scipy", "skimage", "sklearn", "collections")


@dataclass(frozen=True, order=True)
class Finding:
    """One use of something that a program won't find under `run`.

    Attributes:
        file: The file that uses it.
        line: The number of the line, from 1.
        name: The dotted name, as far as its first missing part; or `name(keyword=)` for an unsupported argument.
    """

    file: Path
    line: int
    name: str


def check(script: StrPath, *, module: bool = False) -> list[Finding]:
    """The names and arguments that a program uses and won't find under `run`.

    Args:
        script: The path of a script, or with `module` the name of a module. The files of its project that it imports
            are read too.
        module: Find it as `python -m` does.

    Returns:
        Each such use of TensorFlow, Keras, Gym, NumPy, SciPy, scikit-image or scikit-learn, by file and line.

    Raises:
        InputError: A file can't be read or isn't Python 3, or the libraries can't be loaded.
    """
    found = [
        (file, use._replace(name=name))
        for file, tree in read_project(os.fspath(script), module).items()
        for use in uses(tree)
        if (name := use.name.replace("basic_model.compat.tf", "tensorflow")).partition(".")[0] in CHECKED_LIBRARIES
    ]
    answers = _ask([use[1:] for _, use in found]) if found else []
    return sorted(
        {Finding(file, use.line, name) for (file, use), names in zip(found, answers, strict=True) for name in names}
    )


def _ask(questions: list[tuple[object, ...]]) -> list[list[str]]:
    """In a process of the runner's kind, so that the answers are those that the program would get."""
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "names.json")
        file.write_text(json.dumps(questions))
        command = [
            sys.executable,
            "-P",
            "-c",
            "import _basic_model.compat.lookup as lookup; lookup.answer()",
            str(file),
        ]
        done = subprocess.run(command, env=old_environment(), capture_output=True, text=True)
        if done.returncode:
            raise InputError(f"The libraries can't be loaded: {done.stderr.strip().splitlines()[-1]}")
        return json.loads(file.read_text())
