"""The code that a script uses of its project, found by reading it."""

import ast
import os
import re
import warnings
from collections import defaultdict, deque
from collections.abc import Collection, Iterator
from pathlib import Path

from basic_model.support.errors import InputError

Import = ast.Import | ast.ImportFrom
# The code behind such a test may be meant for another system or another Python.
ASKS_ABOUT_THE_SYSTEM = r"(\b|_)(PY|py)[23]\b|\bsys\.(platform|version)|\bplatform\.|\bos\.name\b|\bTYPE_CHECKING\b"

_TOP_MARKS = (".git", "setup.py", "pyproject.toml")
_MAX_LEVELS_UP = 4
# Such as "adam" or "models.resnet:build", by which a program may look a definition up.
_TEXT_THAT_NAMES = re.compile(r"[\w.:]+")


class Project:
    """A script, the files that it imports, directly or not, and which of their functions and classes it uses.

    All of the script counts as used. Another file's function or class does once code that is used has its name.

    Args:
        script: The path of a script, or with `is_module` the name of a module.
        libraries: Packages that are no part of the project, even if they lie on PYTHONPATH.
        use_all: Count every function and class as used.

    Attributes:
        script: The script's file.
        trees: The parsed files, the script first.
        changes_the_path: Whether any of them touches `sys.path`, so that an import may be found only as it runs.
    """

    def __init__(self, script: str, is_module: bool, libraries: Collection[str] = (), use_all: bool = False) -> None:
        self.trees: dict[Path, ast.Module] = {}
        self.changes_the_path = False
        self._libraries = libraries
        self._use_all = use_all
        self._search = [Path(), *map(Path, filter(None, os.environ.get("PYTHONPATH", "").split(os.pathsep)))]
        self._named: set[str] = set()
        self._unnamed: dict[str, list[tuple[Path, ast.AST]]] = defaultdict(list)
        self._unused: set[ast.AST] = set()
        self._waiting: deque[tuple[Path, ast.AST]] = deque()

        if is_module:
            parts = script.split(".")
            files = list(_first_found(self._search, [*parts, "__main__"]))
            # The packages above the module may be there without it.
            own_files = [f"{Path(*parts)}{ending}" for ending in (".py", "/__init__.py", "/__main__.py")]
            if not files or not any(map(files[-1].match, own_files)):
                raise InputError(f"There is no module {script} in this folder or on PYTHONPATH. Give its file's path.")
        else:
            files = [Path(script)]
            self._search.insert(0, Path(script).parent)
        self.script = _plainest(files[-1])
        for file in reversed(files):
            self._read(_plainest(file))
        while self._waiting:
            self._follow(*self._waiting.popleft())

    def is_used(self, node: ast.AST) -> bool:
        """Whether a node counts as used. A definition that nothing names doesn't, nor an imported file's main block."""
        return node not in self._unused

    def files_run_by(self, file: Path, statement: Import, name: str) -> list[Path]:
        """The project's files that run when this statement of `file` imports the dotted `name`, the outermost first."""
        if isinstance(statement, ast.ImportFrom) and statement.level:
            package = file.parent.joinpath(*[".."] * (statement.level - 1))
            found = [*package.glob("__init__.py"), *_first_found([package], name.split("."))]
        elif name.partition(".")[0] in self._libraries:
            found = []
        else:
            found = list(_first_found(self._search, name.split(".")))
        return list(map(_plainest, found))

    def has_package(self, name: str) -> bool:
        """Whether importing this top-level name finds something of the project's, if only a bare folder."""
        return any(
            (folder / f"{name}.py").is_file() or (folder / name).is_dir() or any(folder.glob(f"{name}.*so"))
            for folder in self._search
        )

    def _read(self, file: Path) -> None:
        if file in self.trees:
            return
        self.trees[file] = tree = _parse(file)
        if any(isinstance(node, ast.Attribute) and ast.unparse(node) == "sys.path" for node in ast.walk(tree)):
            self.changes_the_path = True
            self._search += _added_to_path(tree, file)
        self._waiting.append((file, tree))

    def _follow(self, file: Path, code: ast.AST) -> None:
        """Read what this code imports, and go on to the definitions that it names."""
        is_lazy = isinstance(code, ast.Module) and file != self.script and not self._use_all
        for node in self._nodes_that_run(file, code, is_lazy):
            if isinstance(node, Import):
                for alias in node.names:
                    for imported in self.files_run_by(file, node, imported_name(node, alias)):
                        self._read(imported)
            for name in _names_in(node):
                self._named.add(name)
                for home, definition in self._unnamed.pop(name, []):
                    self._unused.remove(definition)
                    self._waiting.append((home, definition))

    def _nodes_that_run(self, file: Path, node: ast.AST, is_lazy: bool) -> Iterator[ast.AST]:
        """Walk the tree below `node`. With `is_lazy`, a definition is put aside until some code has named it."""
        test = ast.unparse(node.test) if isinstance(node, ast.If) else ""
        if re.search(ASKS_ABOUT_THE_SYSTEM, test):
            return
        if is_lazy and test == "__name__ == '__main__'":
            self._unused.add(node)
            return
        if is_lazy and (name := _name_defined_by(node)):
            if name not in self._named:
                self._unused.add(node)
                self._unnamed[name].append((file, node))
                return
            is_lazy = False
        yield node
        for child in ast.iter_child_nodes(node):
            yield from self._nodes_that_run(file, child, is_lazy)


def imported_name(statement: Import, alias: ast.alias) -> str:
    """The dotted name of one of the things that a statement imports. That of `*` is its module's."""
    package = getattr(statement, "module", None)
    return ".".join(filter(None, [package, alias.name.strip("*")]))


def _names_in(node: ast.AST) -> list[str]:
    """The names by which one node may refer to a definition."""
    match node:
        # Reading a module's list of exports uses none of them.
        case ast.Name(id="__all__") | ast.Attribute(attr="__all__") | ast.Constant(value="__all__"):
            return []
        case ast.Name(id=name, ctx=ast.Load()) | ast.Attribute(attr=name) | ast.alias(name=name, asname=str()):
            return [name]
        case ast.Constant(value=str(text)) if _TEXT_THAT_NAMES.fullmatch(text):
            return re.split("[.:]", text)
    return []


def _name_defined_by(node: ast.AST) -> str | None:
    """The name of a function, of a class, or of an assignment that calls nothing, such as an alias or a table."""
    match node:
        case ast.FunctionDef() | ast.AsyncFunctionDef() | ast.ClassDef():
            return node.name
        case ast.Assign(targets=[ast.Name(id=name)]) if not any(isinstance(part, ast.Call) for part in ast.walk(node)):
            return name
    return None


def _parse(file: Path) -> ast.Module:
    try:
        # Python warns of escapes such as "\d" in old code, which still work.
        with warnings.catch_warnings(action="ignore"):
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
        candidates = [file for base in bases for file in (base / "__init__.py", Path(f"{base}.py"))]
        files = [file for file in candidates if file.is_file()]
        if files:
            yield from files
            return


def _added_to_path(tree: ast.Module, file: Path) -> list[Path]:
    """The folders that a file may add to `sys.path`: those that it names, and those above it.

    The true ones are known only when it runs.
    """
    above = []
    for folder in file.resolve().parents[: _MAX_LEVELS_UP + 1]:
        above.append(folder)
        if any((folder / mark).exists() for mark in _TOP_MARKS):
            break
    named = []
    for node in ast.walk(tree):
        if isinstance(node, ast.Expr | ast.Assign | ast.AugAssign) and "path" in ast.unparse(node):
            constants = [item.value for item in ast.walk(node) if isinstance(item, ast.Constant)]
            parts = [text.lstrip("/") for text in constants if isinstance(text, str)]
            named += [base.joinpath(*parts) for base in (Path(), *above)]
    return [folder for folder in dict.fromkeys([*named, *above]) if os.path.isdir(folder)]  # noqa: PTH112, any text


def _plainest(path: Path) -> Path:
    """One spelling for each file, so that files that import each other are read once."""
    path = path.resolve()
    return path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path
