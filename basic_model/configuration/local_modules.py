"""Which files are the user's own, and which of them a file imports from its folder. Nothing here runs any."""

import ast
import importlib.util
import sys
import warnings
from collections.abc import Iterator
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path

from basic_model.support.files import is_installed

_OUR_FILES = [Path(__file__).resolve().parents[2] / name for name in ("basic_model", "utility", "_basic_model.py")]

# The entries of `sys.path` that are there only because a config named a file.
_added_folders: set[str] = set()


def is_users(file: Path) -> bool:
    """Whether a resolved path is neither installed nor ours."""
    return not is_installed(file) and not any(map(file.is_relative_to, _OUR_FILES))


def make_importable(folder: Path) -> None:
    """Put a folder on Python's path. It goes last, so that its modules hide no installed package."""
    if str(folder) not in sys.path:
        sys.path.append(str(folder))
        _added_folders.add(str(folder))
    importlib.invalidate_caches()


def was_added(folder: Path) -> bool:
    """Whether `make_importable` has put a folder on the path, and not the program itself."""
    return str(folder) in _added_folders


def prefer(folder: Path) -> None:
    """Move a folder that we have put on the path ahead of the others that we have put there."""
    if was_added(folder):
        first = next(index for index, entry in enumerate(sys.path) if entry in _added_folders)
        sys.path.remove(str(folder))
        sys.path.insert(first, str(folder))


def root_of(file: Path) -> Path:
    """The folder from which a file is imported: its own, or the one above its outermost package."""
    folder = file.parent
    while (folder / "__init__.py").is_file() and folder.name.isidentifier():
        folder = folder.parent
    return folder


def file_of_module(name: str) -> Path | None:
    """The file that `import name` would give, if there is one."""
    spec = _spec_of(name)
    if spec and spec.has_location and spec.origin:
        return Path(spec.origin).resolve()
    return None


def imported_by(file: Path) -> dict[str, Path]:
    """The local modules of a file, by name: those under its root that it imports, and those that they import."""
    root = root_of(file)
    found: dict[str, Path] = {}
    waiting = [file]
    while waiting:
        for name in _names_imported(waiting.pop(), root):
            path = _file_under(root, name)
            if path and path != file and name not in found and is_users(path.resolve()):
                found[name] = path
                waiting.append(path)
    return found


def imported_by_name(file: Path) -> dict[str, Path]:
    """Those of a file's local modules that Python looks for on its path, and not only relative to the file."""
    modules = imported_by(file)
    names: set[str] = set()
    for path in file, *modules.values():
        names.update(_names_imported(path, root_of(file), with_relative=False))
    return {name: path for name, path in modules.items() if name.partition(".")[0] in names}


def imports_relatively(file: Path) -> bool:
    """Whether a file has a statement such as `from . import helper`."""
    return any(isinstance(statement, ast.ImportFrom) and statement.level for statement in _import_statements(file))


def _spec_of(name: str) -> ModuleSpec | None:
    package, _, last = name.rpartition(".")
    if name in sys.modules:
        return getattr(sys.modules[name], "__spec__", None)
    if not package:
        return importlib.util.find_spec(name)
    # `importlib.util.find_spec` would import the package.
    parent = _spec_of(package)
    if parent is None:
        return None
    return PathFinder.find_spec(last, list(parent.submodule_search_locations or []))


def _file_under(root: Path, name: str) -> Path | None:
    place = root.joinpath(*name.split("."))
    return next((path for path in (place / "__init__.py", place.with_suffix(".py")) if path.is_file()), None)


def _names_imported(file: Path, root: Path, with_relative: bool = True) -> Iterator[str]:
    """Each name in its imports that may be a module. `from a.b import c` gives `a`, `a.b` and `a.b.c`."""
    for statement in _import_statements(file):
        start: list[str] = []
        if isinstance(statement, ast.ImportFrom):
            start = (statement.module or "").split(".")
            if statement.level and not with_relative:
                continue
            if statement.level:
                start = [*file.relative_to(root).parts[: -statement.level], *start]
        for alias in statement.names:
            parts = [part for part in [*start, *alias.name.split(".")] if part.isidentifier()]
            for length in range(1, len(parts) + 1):
                yield ".".join(parts[:length])


def _import_statements(file: Path) -> list[ast.Import | ast.ImportFrom]:
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(file.read_bytes())
    except (SyntaxError, ValueError, OSError):
        # Importing the file will report that.
        return []
    return [node for node in ast.walk(tree) if isinstance(node, ast.Import | ast.ImportFrom)]
