"""What Python's own library has dropped."""

import functools
import inspect
from collections.abc import Callable
from typing import Any, NamedTuple

from basic_model.compat.old_numpy import promotion
from basic_model.compat.patching import set_methods


class ArgSpec(NamedTuple):
    args: list[str]
    varargs: str | None
    keywords: str | None
    defaults: tuple[Any, ...] | None


def getargspec(func: Callable[..., Any]) -> ArgSpec:
    return ArgSpec(*inspect.getfullargspec(func)[:4])


def mend_array(array: Any) -> None:
    set_methods(array.array, tostring=array.array.tobytes, fromstring=array.array.frombytes)


class _Open:
    """`open`, which also takes the mode "U". It is an object, since a function would become a method in a class."""

    def __init__(self, todays: Callable[..., Any]) -> None:
        functools.update_wrapper(self, todays)
        self._todays = todays

    def __call__(self, file: Any, mode: str = "r", *args: Any, **kwargs: Any) -> Any:
        if "U" in mode:
            mode = "r" + mode.replace("U", "").replace("r", "")
        return self._todays(file, mode, *args, **kwargs)

    def __reduce__(self) -> str:
        return "open"


def mend_builtins(builtins: Any) -> None:
    builtins.open = _Open(builtins.open)
    builtins.open.__module__ = "builtins"


def mend_cgi(cgi: Any) -> None:
    import html

    cgi.escape = lambda s, quote=False: html.escape(s, quote).replace("&#x27;", "'")


def mend_configparser(configparser: Any) -> None:
    configparser.RawConfigParser.readfp = lambda parser, fp, filename=None: parser.read_file(fp, filename)


def mend_element_tree(element_tree: Any) -> None:
    set_methods(element_tree.Element, getchildren=list, getiterator=element_tree.Element.iter)
    element_tree.ElementTree.getiterator = element_tree.ElementTree.iter


def mend_finders(machinery: Any) -> None:
    """Put back `find_module`, with which packages load their plug-ins from the finders of `pkgutil`."""
    machinery.FileFinder.find_module = lambda finder, name: getattr(finder.find_spec(name), "loader", None)


def mend_json(json: Any) -> None:
    """Let `loads` take the argument `encoding`, which had no effect."""
    loads = json.loads
    json.loads = functools.wraps(loads)(lambda s, *, encoding=None, **kwargs: loads(s, **kwargs))


def mend_math(math: Any) -> None:
    factorial = math.factorial
    math.factorial = functools.wraps(factorial)(lambda n: factorial(whole_number(n)))


def mend_threading(threading: Any) -> None:
    threading.Thread.isAlive = threading.Thread.is_alive
    promotion.use_in_new_threads(threading)


def whole_number(number: Any) -> Any:
    """Turn a whole float, such as `1e6`, into an int. Anything else is returned as it is."""
    if hasattr(number, "is_integer") and number.is_integer():
        return int(number)
    return number
