"""Lists the public names with their arguments. `python -m scripts.public_surface` writes them to the file for the test.

After a release that file may gain names and arguments, but must lose none.
"""

import dataclasses
import importlib
import inspect
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from basic_model.agents import AGENTS
from basic_model.configuration import user_code

FILE = Path(__file__).parents[1] / "tests" / "public_surface.txt"
PACKAGES = (
    "basic_model",
    "basic_model.compat",
    "basic_model.envs",
    "basic_model.execution",
    "basic_model.optim",
    "basic_model.optim.replicas",
    "basic_model.rl",
)
UTILITIES = (
    *("debug_tools", "decorators", "display", "linalg", "logger", "losses", "rl_losses", "run_avg", "schedule"),
    *("stateful", "tf_distributions", "tf_utils", "timer", "trees", "utils", "yaml_op"),
)
# Users get these from public functions, and don't import them.
RESULTS = (
    "basic_model.tools.results.ranking:Ranked",
    "basic_model.tools.results.ranking:Trial",
    "basic_model.compat.checker:Finding",
    "basic_model.tools.inspection:CheckpointContents",
    "basic_model.execution.functions:Function",
    "basic_model.graph.randomness:RandomStream",
)
# The methods with an underscore that subclasses call or override.
HOOKS = ("_build_graph", "_get_variable_scope", "_save_args", "_record_stats_impl", "_time_to_save", "_setup_")
UPDATE_HOOKS = ("_optimization_op", "_adam_optimizer", "_compute_gradients", "_apply_gradients")


def surface() -> str:
    return "".join(f"{line}\n" for line in sorted(path + _arguments(value) for path, value in public_names().items()))


def public_names() -> dict[str, Any]:
    """Each public name's dotted path, and its value. A field without a default has None."""
    exported = {
        f"{module.__name__}.{name}": getattr(module, name)
        for module in map(importlib.import_module, [*PACKAGES, *(f"utility.{name}" for name in UTILITIES)])
        for name in module.__all__
    }
    exported |= {item.replace(":", "."): user_code.load(item, "an agent") for item in AGENTS.values()}
    exported |= {
        f"{item.replace(':', '.')}Settings": user_code.load(f"{item}Settings", "an agent") for item in AGENTS.values()
    }
    classes = {**exported, **{item.partition(":")[2]: user_code.load(item, "a result") for item in RESULTS}}
    listed = [value for value in classes.values() if isinstance(value, type)]
    return exported | {
        f"{path}.{name}": getattr(value, name, None)
        for path, value in classes.items()
        if value in listed
        for name in _members(value, listed)
    }


def function_of(value: Any) -> Callable[..., Any] | None:
    """The function of ours that takes a call's arguments, if there is one. Settings have none, being keys."""
    function = getattr(value, "__init__", None) if isinstance(value, type) else getattr(value, "__func__", value)
    is_keyword_record = dataclasses.is_dataclass(value) and all(field.kw_only for field in dataclasses.fields(value))
    return function if inspect.isfunction(function) and is_ours(function) and not is_keyword_record else None


def parameters_of(function: Callable[..., Any]) -> list[inspect.Parameter]:
    """The parameters that a user gives."""
    receiver = ("self", "cls") if "." in function.__qualname__ else ()
    parameters = inspect.signature(function).parameters.values()
    return [item for item in parameters if item.name not in receiver and not item.name.startswith("_")]


def is_ours(value: Any) -> bool:
    return value.__module__.partition(".")[0] in ("basic_model", "utility")


def _members(cls: type, listed: list[type]) -> Iterator[str]:
    """The public members of a class, but for those that it inherits from another listed class."""
    elsewhere = {base for other in listed if other is not cls and other in cls.__mro__ for base in other.__mro__}
    for base in cls.__mro__:
        if base not in elsewhere and is_ours(base):
            for name in {*vars(base), *inspect.get_annotations(base)}:
                if not name.startswith("_") or name.startswith(("__call__", *HOOKS, *UPDATE_HOOKS)):
                    yield name


def _arguments(value: Any) -> str:
    if not (function := function_of(value)):
        return ""
    parameters = [
        item.replace(annotation=item.empty, default=item.default if _is_plain(item.default) else ...)
        for item in parameters_of(function)
    ]
    return str(inspect.Signature(parameters)).replace("Ellipsis", "...")


def _is_plain(default: Any) -> bool:
    return default is inspect.Parameter.empty or isinstance(default, int | float | str | tuple | None)


if __name__ == "__main__":
    FILE.write_text(surface(), "utf-8")
