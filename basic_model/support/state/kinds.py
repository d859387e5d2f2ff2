"""Sorting values by what a snapshot can do with them."""

import dataclasses
import datetime
import decimal
import enum
import fractions
import functools
import io
import pathlib
import sys
import types
from collections import deque

import numpy as np

from basic_model.support.files import is_installed
from basic_model.support.state.fields import HasState, is_tracked
from basic_model.support.state.natives import native_of
from basic_model.support.state.records import cached_by_class, package_of


class Kind(enum.Enum):
    ATOM = "None, a number or text"
    CONSTANT = "another value that can't change, such as a date or a member of an enum"
    TUPLE = "a tuple or a frozenset"
    ARRAY = "an array of anything but objects, or a bytearray"
    CONTAINER = "a list, dict, set or deque of any class"
    OBJECT = "an object that consists of its attributes"
    NATIVE = "a random generator, or a simulator that has a call to copy its state"
    CODE = "a function, a method or a class"
    TOOL = "a logger, a lock, a window or the like, which has no effect on what its holder does"
    OPAQUE = "anything else: a tensor, a connection, a simulator in C, an array of objects"


ATOMS = frozenset({type(None), bool, int, float, complex, str, bytes})
# Each is made again by calling it with the arguments that it gives for pickling.
CONSTANTS: tuple[type, ...] = (
    *(datetime.date, datetime.datetime, datetime.time, datetime.timedelta, datetime.timezone),
    *(decimal.Decimal, fractions.Fraction, type(pathlib.Path()), type(pathlib.PurePath()), range, slice, np.dtype),
)
_CODE = (type, types.FunctionType, types.MethodType, types.BuiltinFunctionType, functools.partial, np.ufunc)
_TOOL_PACKAGES = {"logging", "_thread", "tqdm", "matplotlib", "typing"}
_TOOL_CLASSES = {
    *(("pygame", name) for name in ("Surface", "Font", "Clock")),
    ("builtins", "module"),
    ("gymnasium", "EnvSpec"),
}
_GRAPH_PACKAGES = {"tensorflow", "keras", "tf_keras", "_basic_model_keras"}
# The parts of the standard library whose classes hide nothing, and may so be the bases of a plain object.
_PLAIN_MODULES = {"abc", "argparse", "collections", "contextlib", "typing"}
_IS_HEAP_TYPE = 1 << 9


def kind_of(value: object) -> Kind:
    kind = kind_of_class(type(value))
    if isinstance(value, np.ndarray) and value.dtype.hasobject:
        return Kind.OPAQUE
    if kind is Kind.OPAQUE and _is_output_file(value):
        return Kind.TOOL
    if kind is Kind.OBJECT and not isinstance(value, HasState) and _is_a_librarys_handle(value):
        return Kind.OPAQUE
    return kind


@cached_by_class
def kind_of_class(class_: type) -> Kind:
    if class_ in ATOMS or (issubclass(class_, np.generic) and class_ is not np.void):
        return Kind.ATOM
    if class_ in CONSTANTS or issubclass(class_, enum.Enum | np.dtype):
        return Kind.CONSTANT
    if issubclass(class_, tuple | frozenset):
        return Kind.TUPLE
    if issubclass(class_, np.ndarray | np.void | bytearray):
        return Kind.ARRAY
    if issubclass(class_, HasState):
        return Kind.OBJECT
    if issubclass(class_, list | dict | set | deque):
        return Kind.CONTAINER
    if issubclass(class_, _CODE):
        return Kind.CODE
    if native_of(class_):
        return Kind.NATIVE
    if package_of(class_) in _TOOL_PACKAGES or (package_of(class_), class_.__name__) in _TOOL_CLASSES:
        return Kind.TOOL
    if _is_machinery(class_):
        return Kind.OPAQUE
    if all(_hides_nothing(base) for base in class_.__mro__):
        return Kind.OBJECT
    return Kind.OPAQUE


def is_framework_object(value: object) -> bool:
    """Whether it is a part of TensorFlow's machinery or of ours, such as a tensor or a `Function`."""
    return _is_machinery(type(value)) or any(package_of(base) in _GRAPH_PACKAGES for base in type(value).__mro__)


def is_written_in_python(class_: type) -> bool:
    """Whether its objects have no room for state besides their attributes."""
    return all(_adds_no_struct(base) for base in class_.__mro__)


@functools.lru_cache(maxsize=1024)
def is_library(module_name: str) -> bool:
    """Whether a module came with Python or was installed, as opposed to being a file of the user's."""
    if module_name.startswith("basic_model.") or module_name in sys.builtin_module_names:
        return True
    return is_installed(pathlib.Path(getattr(sys.modules.get(module_name), "__file__", None) or ""))


def _is_machinery(class_: type) -> bool:
    """Whether it is one of our classes that holds no data. Those that do are dataclasses, containers or Stateful."""
    holds_data = dataclasses.is_dataclass(class_) or issubclass(class_, HasState | dict | tuple)
    return package_of(class_) == "basic_model" and not holds_data


def _is_a_librarys_handle(value: object) -> bool:
    """Whether it is a library's client, session or the like. Only the library knows what its attributes mean."""
    if not is_library(type(value).__module__):
        return False
    attributes = getattr(value, "__dict__", {}).values()
    return any(kind_of_class(type(item)) is Kind.OPAQUE or is_tracked(item) for item in attributes)


def _is_output_file(value: object) -> bool:
    return isinstance(value, io.IOBase) and (value.closed or not value.readable())


def _hides_nothing(base: type) -> bool:
    """Whether all the state that this class gives its objects is in their attributes."""
    if base in (object, types.SimpleNamespace):
        return True
    package = package_of(base)
    is_standard = package in sys.stdlib_module_names and is_library(base.__module__)
    if package in _GRAPH_PACKAGES or (is_standard and package not in _PLAIN_MODULES):
        return False
    return _adds_no_struct(base)


def _adds_no_struct(base: type) -> bool:
    """Whether a class adds no fields in C to its objects.

    A class in Python gives them a `__dict__` or slots, and leaves their allocation to its bases.
    """
    if base.__basicsize__ == object.__basicsize__ and not base.__itemsize__:
        return True
    allocates_in_c = isinstance(vars(base).get("__new__"), types.BuiltinFunctionType)
    has_attributes = "__slots__" in vars(base) or base.__dictoffset__ != 0
    return bool(base.__flags__ & _IS_HEAP_TYPE) and has_attributes and not allocates_in_c
