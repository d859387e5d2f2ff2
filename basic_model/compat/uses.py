"""The names of other libraries that a project relies on, found by reading it."""

import ast
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from basic_model.compat.project import ASKS_ABOUT_THE_SYSTEM, Import, Project, imported_name

_Function = ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda
_Scope = ast.Module | _Function
# For each variable, the dotted name that it stands for, such as "tensorflow.contrib.slim", or "" if there is none.
_Meanings = dict[str, str]

_CATCHES_A_MISSING_NAME = re.compile(r"\b(Import|ModuleNotFound|Attribute)Error\b|\b(Base)?Exception\b|^$")
_ASKS_WHAT_IS_THERE = re.compile(rf"hasattr\(|version|{ASKS_ABOUT_THE_SYSTEM}", re.IGNORECASE)


class Use(NamedTuple):
    """One place where a file has a dotted name.

    Attributes:
        is_called: Whether it is called, handed to a call or subclassed, and not just imported or looked at.
        keywords: Those of the call, each with its value's source.
        is_conditional: Whether it is behind an `if`, in a function of an imported file.
    """

    line: int
    name: str
    is_called: bool = False
    keywords: tuple[tuple[str, str], ...] = ()
    is_conditional: bool = False


class Uses:
    """Reads a project's files for the names that they use.

    What stands in a `try` that would catch its absence, or behind a test of versions, is left out.

    Attributes:
        assigned: The dotted names that the files read so far set themselves, as in `tf.GraphKeys.MINE = "mine"`.
    """

    def __init__(self, project: Project) -> None:
        self.assigned: set[str] = set()
        self._project = project
        self._globals: dict[Path, _Meanings] = {}

    def in_file(self, file: Path) -> list[Use]:
        tree = self._project.trees[file]
        meanings = self._globals_of(file)
        self.assigned.update(_assigned_names(tree, meanings))
        found = list(self._below(file, tree, meanings, is_used=True))
        if file == self._project.script:
            return found
        conditional = _conditional_lines(tree)
        return [use._replace(is_conditional=use.line in conditional) for use in found]

    def _below(self, file: Path, node: ast.AST, meanings: _Meanings, is_used: bool) -> Iterator[Use]:
        """The uses in the children of `node`. Of an unused function, only the arguments and decorators count."""
        is_used = is_used and self._project.is_used(node)
        if isinstance(node, _Function):
            meanings = self._meanings_in(file, node, meanings)
            self.assigned.update(_assigned_names(node, meanings))
        if isinstance(node, Import) and not _is_relative(node):
            yield from (Use(node.lineno, imported_name(node, alias)) for alias in node.names)
        for child in _children_that_run(node, is_used):
            if isinstance(child, ast.Name) and not isinstance(child.ctx, ast.Load):
                continue
            if isinstance(child, ast.Name | ast.Attribute) and (name := _meaning(child, meanings)):
                yield _use(name, child, node, is_used)
            else:
                yield from self._below(file, child, meanings, is_used)

    def _globals_of(self, file: Path) -> _Meanings:
        if file not in self._globals:
            # Files may import each other.
            self._globals[file] = {}
            if file in self._project.trees:
                self._globals[file] = self._meanings_in(file, self._project.trees[file], {})
        return self._globals[file]

    def _meanings_in(self, file: Path, scope: _Scope, outer: _Meanings) -> _Meanings:
        """What each variable stands for in a scope. One that is given two meanings, or an unknown one, has none."""
        meanings = dict(outer)
        bound: _Meanings = {}

        def bind(variable: str, meaning: str = "") -> None:
            if bound.setdefault(variable, meaning) != meaning:
                bound[variable] = ""
            meanings[variable] = bound[variable]

        plain_targets = set()
        for node in _own_nodes(scope):
            match node:
                case ast.Import() | ast.ImportFrom():
                    for variable, meaning in self._imported_by(file, node):
                        bind(variable, meaning)
                case ast.Assign(targets=[ast.Name() as target]):
                    bind(target.id, _meaning(node.value, meanings))
                    plain_targets.add(target)
                case ast.Name(id=variable, ctx=ast.Store()) if node not in plain_targets:
                    bind(variable)
                case ast.arg(arg=variable) | ast.FunctionDef(name=variable) | ast.ClassDef(name=variable):
                    bind(variable)
        return meanings

    def _imported_by(self, file: Path, statement: Import) -> Iterator[tuple[str, str]]:
        """The variables that a statement sets, and their meanings. A project's file may hand on its own `tf`."""
        for alias in statement.names:
            name = imported_name(statement, alias)
            variable = alias.asname or alias.name.partition(".")[0]
            files = self._project.files_run_by(file, statement, name)
            if files and alias.name == "*":
                yield from self._globals_of(files[-1]).items()
            elif files and isinstance(statement, ast.ImportFrom):
                yield variable, self._globals_of(files[-1]).get(alias.name, "")
            elif files or _is_relative(statement):
                yield variable, ""
            elif isinstance(statement, ast.Import) and not alias.asname:
                yield variable, variable
            else:
                yield variable, name


def certain_imports(project: Project) -> Iterator[tuple[Path, Use]]:
    """The packages from outside the project without which the script doesn't even start."""
    files = [project.script]
    for file in files:
        for statement in project.trees[file].body:
            if not isinstance(statement, Import):
                continue
            for alias in statement.names:
                name = imported_name(statement, alias)
                files += [found for found in project.files_run_by(file, statement, name) if found not in files]
                package = name.partition(".")[0]
                if not _is_relative(statement) and not project.has_package(package):
                    yield file, Use(statement.lineno, package)


def _is_relative(statement: Import) -> bool:
    return isinstance(statement, ast.ImportFrom) and statement.level > 0


def _use(name: str, node: ast.Name | ast.Attribute, parent: ast.AST, is_used: bool) -> Use:
    if not isinstance(node.ctx, ast.Load):
        return Use(node.lineno, name.rpartition(".")[0])
    match parent:
        case ast.Call(func=function) if function is node:
            keywords = tuple((item.arg, ast.unparse(item.value)) for item in parent.keywords if item.arg)
            return Use(node.lineno, name, is_called=True, keywords=keywords)
        case ast.Call(func=ast.Name(id="isinstance" | "issubclass" | "hasattr")):
            return Use(node.lineno, name)
    return Use(node.lineno, name, is_called=is_used and isinstance(parent, ast.Call | ast.keyword | ast.ClassDef))


def _children_that_run(node: ast.AST, is_used: bool) -> list[ast.AST]:
    if isinstance(node, ast.Try):
        caught = [ast.unparse(handler.type) if handler.type else "" for handler in node.handlers]
        if any(map(_CATCHES_A_MISSING_NAME.search, caught)):
            return list(node.finalbody)
    if isinstance(node, ast.If | ast.IfExp) and (not is_used or _ASKS_WHAT_IS_THERE.search(ast.unparse(node.test))):
        return [node.test]
    if isinstance(node, _Function) and not is_used:
        return [node.args, *getattr(node, "decorator_list", [])]
    return list(ast.iter_child_nodes(node))


def _conditional_lines(tree: ast.Module) -> set[int]:
    """The lines of the `if` statements in a file's functions."""
    functions = [node for node in ast.walk(tree) if isinstance(node, _Function)]
    branches = [node for function in functions for node in _own_nodes(function) if isinstance(node, ast.If)]
    return {line for node in branches for line in range(node.lineno, (node.end_lineno or node.lineno) + 1)}


def _assigned_names(scope: _Scope, meanings: _Meanings) -> Iterator[str]:
    for node in _own_nodes(scope):
        match node:
            case ast.Attribute(ctx=ast.Store()):
                yield _meaning(node, meanings)
            case ast.Call(func=ast.Name(id="setattr"), args=[owner, ast.Constant(value=str(member)), _]):
                yield _meaning(ast.Attribute(owner, member), meanings)


def _own_nodes(node: ast.AST) -> Iterator[ast.AST]:
    for child in ast.iter_child_nodes(node):
        yield child
        if not isinstance(child, _Scope):
            yield from _own_nodes(child)


def _meaning(node: ast.AST, meanings: _Meanings) -> str:
    if isinstance(node, ast.Attribute):
        owner = _meaning(node.value, meanings)
        return owner and f"{owner}.{node.attr}"
    if isinstance(node, ast.Name):
        return meanings.get(node.id, "")
    return ""
