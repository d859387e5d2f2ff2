"""Finding the unsupported names in a project by reading it. Nothing of the project is run or imported."""

import json
import os
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

from basic_model.compat.project import Project
from basic_model.compat.runner import old_environment
from basic_model.compat.uses import Use, Uses, certain_imports
from basic_model.support.errors import InputError
from basic_model.support.files import StrPath

# Looking a name up imports its library, so these are ones that do nothing else on import.
_LIBRARIES = frozenset(
    {"tensorflow", "tensorflow_estimator", "tensorflow_probability", "tensorboard", "keras", "gym", "absl", "six"}
    | {"numpy", "scipy", "pandas", "skimage", "sklearn", "matplotlib", "PIL", "imageio", "h5py", "yaml"}
)
# Of Python's own, some act on import, and some have other names on each system.
_PYTHONS_OWN = (
    sys.stdlib_module_names
    - {"antigravity", "idlelib", "this", "turtledemo"}
    - {"ctypes", "errno", "multiprocessing", "os", "select", "signal", "socket", "subprocess"}
)


@dataclass(frozen=True, order=True)
class Finding:
    """One use of something that a program won't find under `run`.

    Attributes:
        file: The file that uses it.
        line: The number of the line, from 1.
        name: The dotted name, as far as its first missing part; or `name(keyword=)` for an unsupported argument.
        is_installed: False if `name` is a package that isn't installed.
        is_conditional: Whether it is behind an `if`, in a function of an imported file. Frameworks have many such
            branches that a given program never takes.
    """

    file: Path
    line: int
    name: str
    is_installed: bool = True
    is_conditional: bool = False


def check(script: StrPath, *, module: bool = False, everything: bool = False) -> list[Finding]:
    """The names, arguments and packages that a program uses and won't find under `run`.

    Args:
        script: The path of a script, or with `module` the name of a module. The files of its project that it imports
            are read too.
        module: Find it as `python -m` does.
        everything: Also look into those files' functions and classes that the script doesn't use.

    Returns:
        Each such use of TensorFlow, Keras, Gym, the scientific libraries or Python's own, by file and line.

    Raises:
        InputError: A file can't be read or isn't Python 3, or the libraries can't be loaded.
    """
    project = Project(os.fspath(script), module, _LIBRARIES, use_all=everything)
    reader = Uses(project)
    found = [
        (file, use._replace(name=use.name.replace("basic_model.compat.tf", "tensorflow")))
        for file in project.trees
        for use in reader.in_file(file)
    ]
    checked = _LIBRARIES | {package for package in _PYTHONS_OWN if not project.has_package(package)}
    found = [(file, use) for file, use in found if use.name.partition(".")[0] in checked]
    imports = [] if project.changes_the_path else list(certain_imports(project))
    unsupported, absent = _ask([use for _, use in found], [use.name for _, use in imports])

    assigned = set(map(_last_two_parts, reader.assigned))
    findings = {Finding(file, use.line, use.name, is_installed=False) for file, use in imports if use.name in absent}
    for (file, use), names in zip(found, unsupported, strict=True):
        for name in names:
            if _last_two_parts(name) not in assigned:
                findings.add(Finding(file, use.line, name, is_conditional=use.is_conditional))
    return sorted(findings)


def _last_two_parts(name: str) -> tuple[str, ...]:
    """The end of a dotted name, which is the same for `tf.GraphKeys.MINE` and `tf.compat.v1.GraphKeys.MINE`."""
    return tuple(name.split(".")[-2:])


def _ask(uses: list[Use], packages: list[str]) -> tuple[list[list[str]], list[str]]:
    """What is unsupported in each use, and which packages are absent, as a process under the runner finds it."""
    questions = [(use.name, use.is_called, use.keywords) for use in uses]
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "names.json")
        file.write_text(json.dumps([questions, packages]))
        program = "from _basic_model.compat import lookup; lookup.answer()"
        command = [sys.executable, "-P", "-c", program, str(file)]
        done = subprocess.run(command, env=old_environment(), capture_output=True, text=True)
        if done.returncode:
            last_line = done.stderr.strip().rpartition("\n")[2] or f"Python ended with the status {done.returncode}."
            raise InputError(f"The libraries can't be loaded: {last_line}")
        return json.loads(file.read_text())
