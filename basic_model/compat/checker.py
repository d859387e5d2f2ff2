"""Finding the unsupported names in a script by reading it. Nothing of the script is run or imported."""

import ast
import importlib
import inspect
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
from typing import Any

from basic_model.support.errors import InputError
from basic_model.support.files import StrPath


@dataclass(frozen=True, order=True)
class Finding:
    file: Path
    line: int
    name: str


def check(script: StrPath) -> list[Finding]:
    """The `tensorflow` and `gym` names and arguments that we lack, in a script and the files beside it that it imports.

    Like importing `compat.tf`, it switches this process to TensorFlow 1.x behaviour.
    """
    root = Path(script).parent
    trees, waiting = {}, [Path(script)]
    while waiting:
        if (file := waiting.pop()) not in trees:
            trees[file] = _parse(file)
            waiting += _local_imports(trees[file], file, root)
    return sorted({Finding(file, line, name) for file, tree in trees.items() for line, name in _unsupported(tree)})


def _parse(file: Path) -> ast.Module:
    try:
        return ast.parse(file.read_bytes(), str(file))
    except OSError as error:
        raise InputError(f"{file} can't be read: {error.strerror}. Give the path of a script.") from None
    except (SyntaxError, ValueError) as error:
        line = getattr(error, "lineno", None) or 1
        raise InputError(f"{file}, line {line} isn't Python 3: {error.args[0]}. Convert it first.") from None


def _imports(tree: ast.Module) -> Iterator[tuple[Any, ast.alias, str]]:
    """Each imported thing: its statement, its entry there, and its dotted name."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Import | ast.ImportFrom):
            package = getattr(node, "module", None)
            for alias in node.names:
                yield node, alias, ".".join(filter(None, [package, alias.name.strip("*")]))


def _local_imports(tree: ast.Module, file: Path, root: Path) -> Iterator[Path]:
    for node, _, dotted in _imports(tree):
        level, parts = getattr(node, "level", 0), dotted.split(".")
        folder = file.parent.joinpath(*[".."] * (level - 1)) if level else root
        for length in range(1, len(parts) + 1):
            base = folder.joinpath(*parts[:length])
            candidates = [Path(f"{base}.py"), base / "__init__.py"]
            yield from (root / _within(root, path) for path in candidates if path.is_file())


def _within(root: Path, path: Path) -> Path:
    """One spelling for each file, so that files that import each other are read once."""
    path, root = path.resolve(), root.resolve()
    return path.relative_to(root) if path.is_relative_to(root) else path


def _unsupported(tree: ast.Module) -> Iterator[tuple[int, str]]:
    meanings = {}
    for node, alias, dotted in _imports(tree):
        dotted = dotted.replace("basic_model.compat.tf", "tensorflow")
        if dotted.split(".")[0] in ("tensorflow", "gym") and not getattr(node, "level", 0):
            top = alias.name.split(".")[0]
            meanings[alias.asname or top] = dotted if alias.asname or isinstance(node, ast.ImportFrom) else top
            if missing := _resolve(dotted)[1]:
                yield node.lineno, missing
    for node in ast.walk(tree):
        used = node.func if isinstance(node, ast.Call) else node
        if not isinstance(used, ast.Attribute | ast.Name) or not isinstance(used.ctx, ast.Load):
            continue
        first, dot, rest = ast.unparse(used).partition(".")
        if first in meanings and all(map(str.isidentifier, filter(None, rest.split(".")))):
            found, missing = _resolve(name := meanings[first] + dot + rest)
            if missing:
                yield used.lineno, missing
            elif isinstance(node, ast.Call):
                yield from ((node.lineno, f"{name}({keyword}=)") for keyword in _unsupported_keywords(found, node))


def _resolve(dotted: str) -> tuple[Any, str | None]:
    """What the name means, or the shortest start of it that means nothing."""
    from basic_model.compat.gym.namespace import old_gym

    library, *parts = dotted.split(".")
    found: Any = old_gym() if library == "gym" else importlib.import_module("basic_model.compat.tf")
    for length, part in enumerate(parts, 1):
        try:
            if not hasattr(found, part) and length > 1 and parts[0] in ("python", "core") and type(found) is ModuleType:
                found = importlib.import_module(f"{found.__name__}.{part}")
            else:
                found = getattr(found, part)
        except (AttributeError, ModuleNotFoundError):
            is_data = not isinstance(found, ModuleType | type)  # such as FLAGS, which the script fills
            return None, None if is_data else ".".join([library, *parts[:length]])
        except ImportError as error:
            raise InputError(str(error)) from None
        if not isinstance(found, ModuleType | type) and length < len(parts):
            return None, None
    return found, None


def _unsupported_keywords(function: Any, call: ast.Call) -> Iterator[str]:
    if not inspect.isfunction(function) or not function.__module__.startswith("basic_model."):
        return
    parameters = inspect.signature(function).parameters
    takes_any = any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values())
    for keyword in call.keywords:
        if keyword.arg in getattr(function, "lacking", ()):
            if ast.unparse(keyword.value) != repr(parameters[str(keyword.arg)].default):
                yield str(keyword.arg)
        elif keyword.arg and keyword.arg not in parameters and not takes_any:
            yield keyword.arg
