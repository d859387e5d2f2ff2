"""The names of other libraries that a file relies on, found by reading it."""

import ast
import re
from collections.abc import Iterator
from typing import NamedTuple

from basic_model.compat.project import imports

_Scope = ast.Module | ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda
_CATCHES_A_MISSING_NAME = re.compile(r"\b(Import|ModuleNotFound|Attribute)Error\b|\b(Base)?Exception\b|^$")
_ASKS_WHAT_IS_THERE = re.compile(r"hasattr\(|version", re.IGNORECASE)


class Use(NamedTuple):
    line: int
    name: str
    keywords: tuple[tuple[str, str], ...] = ()  # of a call, each with its value's source


def uses(tree: ast.Module) -> Iterator[Use]:
    """What stands in a `try` that would catch its absence, or behind a test of versions, is left out."""
    return _uses(tree, {})


def _uses(node: ast.AST, meanings: dict[str, str]) -> Iterator[Use]:
    if isinstance(node, _Scope):
        meanings = _meanings_in(node, meanings)
    if isinstance(node, ast.Import | ast.ImportFrom) and not getattr(node, "level", 0):
        yield from (Use(node.lineno, dotted) for _, _, dotted in imports(node))
    used = node.func if isinstance(node, ast.Call) else node
    if isinstance(used, ast.Attribute | ast.Name) and (name := _meaning(used, meanings)):
        keywords = tuple((item.arg, ast.unparse(item.value)) for item in getattr(node, "keywords", ()) if item.arg)
        if isinstance(used.ctx, ast.Load):
            yield Use(used.lineno, name, keywords)
        elif isinstance(used, ast.Attribute):
            yield Use(used.lineno, name.rpartition(".")[0])
        children = [child for child in ast.iter_child_nodes(node) if child is not used and used is not node]
    else:
        children = _unguarded_children(node)
    for child in children:
        yield from _uses(child, meanings)


def _unguarded_children(node: ast.AST) -> list[ast.AST]:
    if isinstance(node, ast.Try):
        caught = [ast.unparse(handler.type) if handler.type else "" for handler in node.handlers]
        if any(map(_CATCHES_A_MISSING_NAME.search, caught)):
            return list(node.finalbody)
    if isinstance(node, ast.If | ast.IfExp) and _ASKS_WHAT_IS_THERE.search(ast.unparse(node.test)):
        return [node.test]
    return list(ast.iter_child_nodes(node))


def _meanings_in(scope: _Scope, outer: dict[str, str]) -> dict[str, str]:
    """A name that is given two meanings in a scope, or one that can't be read, has none."""
    meanings, bound = dict(outer), dict[str, set[str | None]]()

    def bind(name: str, meaning: str | None) -> None:
        bound.setdefault(name, set()).add(meaning)
        meanings[name] = meaning if meaning and len(bound[name]) == 1 else ""

    for node in _own_nodes(scope):
        if isinstance(node, ast.Import | ast.ImportFrom):
            for _, alias, dotted in imports(node):
                top = alias.name.partition(".")[0]
                whole = dotted if alias.asname or isinstance(node, ast.ImportFrom) else top
                bind(alias.asname or top, None if getattr(node, "level", 0) else whole)
        elif isinstance(node, ast.Assign) and isinstance(target := node.targets[0], ast.Name):
            bind(target.id, _meaning(node.value, meanings))
            vars(target)["is_bound"] = True
        elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store) and "is_bound" not in vars(node):
            bind(node.id, None)
        elif isinstance(node, ast.arg):
            bind(node.arg, None)
        elif isinstance(node, ast.FunctionDef | ast.ClassDef):
            bind(node.name, None)
    return meanings


def _own_nodes(node: ast.AST) -> Iterator[ast.AST]:
    for child in ast.iter_child_nodes(node):
        yield child
        if not isinstance(child, _Scope):
            yield from _own_nodes(child)


def _meaning(node: ast.AST, meanings: dict[str, str]) -> str | None:
    if isinstance(node, ast.Attribute):
        owner = _meaning(node.value, meanings)
        return owner and f"{owner}.{node.attr}"
    return meanings.get(node.id) or None if isinstance(node, ast.Name) else None
