"""Imports the `_pb2.py` files from before protoc 3.19, which today's protobuf refuses.

Such a file describes each message twice: as bytes, and again in calls that build and link descriptors by hand. Protobuf
has all that it needs from the bytes, so the calls become look-ups. Its fast implementation stays in use.
"""

import ast
import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from types import CodeType

_POOL = "__import__('importlib').import_module('google.protobuf.descriptor_pool').Default()"
_LOOK_UPS = {
    "Descriptor": "FindMessageTypeByName",
    "EnumDescriptor": "FindEnumTypeByName",
    "FieldDescriptor": "FindFieldByName",
    "ServiceDescriptor": "FindServiceByName",
}
_LINKING_METHODS = ("append", "RegisterExtension")


def install() -> None:
    sys.meta_path.insert(0, _Finder())


class _Finder:
    def find_spec(self, name: str, path: Sequence[str] | None = None, target: object = None) -> ModuleSpec | None:
        if not name.endswith("_pb2"):
            return None
        spec = PathFinder.find_spec(name, path)
        if spec is None or not isinstance(spec.loader, SourceFileLoader):
            return None
        if b"serialized_pb" not in spec.loader.get_data(spec.loader.path):
            return None
        spec.loader = _Loader(name, spec.loader.path)
        return spec


class _Loader(SourceFileLoader):
    def get_code(self, fullname: str) -> CodeType:
        """Compile the rewritten file. It isn't cached on disk, where a Python outside the runner would find it."""
        tree = ast.parse(self.get_data(self.path), self.path)
        tree.body = [statement for statement in tree.body if not _links_descriptors(statement)]
        for statement in tree.body:
            if isinstance(statement, ast.Assign | ast.Expr):
                statement.value = _looked_up(statement.value)
        return compile(tree, self.path, "exec")


def _links_descriptors(statement: ast.stmt) -> bool:
    """Whether a statement links descriptors by hand, as `_NOTE.fields_by_name['size'].enum_type = _SIZE` does."""
    match statement:
        case ast.Assign(targets=[ast.Attribute() | ast.Subscript()]):
            return True
        case ast.Expr(ast.Call(ast.Attribute(attr=method))):
            return method in _LINKING_METHODS and not ast.unparse(statement).startswith("sys.")
    return False


def _looked_up(value: ast.expr) -> ast.expr:
    """Turn a call that builds a descriptor into one that finds it. Any other expression is returned as it is."""
    match value:
        case ast.Call(ast.Attribute(attr=kind), args, keywords) if kind in _LOOK_UPS:
            given = dict(zip(["name", "full_name"], map(ast.unparse, args), strict=False))
            given |= {keyword.arg: ast.unparse(keyword.value) for keyword in keywords if keyword.arg}
            method = "FindExtensionByName" if given.get("is_extension") == "True" else _LOOK_UPS[kind]
            return ast.parse(f"{_POOL}.{method}({given['full_name']})", mode="eval").body
    return value
