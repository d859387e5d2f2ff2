"""The files of the project that a script belongs to, found by reading their imports."""

import ast
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from basic_model.support.errors import InputError

_TOP_MARKS = (".git", "setup.py", "pyproject.toml")
_MAX_LEVELS_UP = 4


def read_project(script: str, is_module: bool) -> dict[Path, ast.Module]:
    """The script and each file of its project that it imports, directly or not."""
    search = [Path(), *map(Path, filter(None, os.environ.get("PYTHONPATH", "").split(os.pathsep)))]
    if is_module:
        waiting = list(_first_found(search, [*script.split("."), "__main__"]))
        if not waiting:
            raise InputError(f"There is no module {script} in this folder or on PYTHONPATH. Give its file's path.")
    else:
        waiting, search = [Path(script)], [Path(script).parent, *search]
    trees: dict[Path, ast.Module] = {}
    while waiting:
        if (file := _plainest(waiting.pop(0))) not in trees:
            trees[file] = tree = _parse(file)
            search += _added_to_path(tree, file)
            for node, _, dotted in imports(tree):
                level = getattr(node, "level", 0)
                waiting += _first_found(
                    [file.parent.joinpath(*[".."] * (level - 1))] if level else search, dotted.split(".")
                )
    return trees


def imports(tree: ast.AST) -> Iterator[tuple[Any, ast.alias, str]]:
    """Each imported thing: its statement, its entry there, and its dotted name."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Import | ast.ImportFrom):
            package = getattr(node, "module", None)
            for alias in node.names:
                yield node, alias, ".".join(filter(None, [package, alias.name.strip("*")]))


def _parse(file: Path) -> ast.Module:
    try:
        return ast.parse(file.read_bytes(), str(file))
    except OSError as error:
        raise InputError(f"{file} can't be read: {error.strerror}. Give the path of a script.") from None
    except (SyntaxError, ValueError) as error:
        line = getattr(error, "lineno", None) or 1
        raise InputError(f"{file}, line {line} isn't Python 3: {error.args[0]}. Convert it first.") from None


def _first_found(folders: list[Path], parts: list[str]) -> Iterator[Path]:
    """The files that importing this name runs, from the first folder that has any."""
    for folder in folders:
        bases = [folder.joinpath(*parts[:length]) for length in range(1, len(parts) + 1)]
        if files := [file for base in bases for file in (base / "__init__.py", Path(f"{base}.py")) if file.is_file()]:
            yield from files
            return


def _added_to_path(tree: ast.Module, file: Path) -> list[Path]:
    """What a file adds to `sys.path` is computed as it runs. It is one of the folders above, or one that it names."""
    if not any(isinstance(node, ast.Attribute) and ast.unparse(node) == "sys.path" for node in ast.walk(tree)):
        return []
    above = []
    for folder in file.resolve().parents[: _MAX_LEVELS_UP + 1]:
        above.append(folder)
        if any((folder / mark).exists() for mark in _TOP_MARKS):
            break
    lines = [node for node in ast.walk(tree) if isinstance(node, ast.Expr | ast.Assign | ast.AugAssign)]
    texts = [
        [item.value for item in ast.walk(line) if isinstance(item, ast.Constant) and isinstance(item.value, str)]
        for line in lines
        if "path" in ast.unparse(line)
    ]
    named = [base.joinpath(*(text.lstrip("/") for text in parts)) for parts in texts for base in (Path(), *above)]
    return [folder for folder in dict.fromkeys([*named, *above]) if os.path.isdir(folder)]  # noqa: PTH112, any text


def _plainest(path: Path) -> Path:
    """One spelling for each file, so that files that import each other are read once."""
    path = path.resolve()
    return path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path
