"""Finding variables by their scopes."""

import re
from collections.abc import Callable
from typing import Any

import tensorflow.compat.v1 as tf

from basic_model.support.keywords import also_taking


@also_taking(name="scope")
def get_trainable_vars(scope: str) -> list[tf.Variable]:
    """The trainable variables under `scope`. `pi` doesn't match `pi_old`.

    A `scope` that is no such path is a regular expression for the start of a name, such as `model/(pi|vf)/`.
    """
    return _under(scope, tf.trainable_variables())


@also_taking(name="scope")
def get_globals_vars(scope: str) -> list[tf.Variable]:
    """The global variables under `scope`, which is read as by `get_trainable_vars`."""
    return _under(scope, tf.global_variables())


def outer_scope_getter(scope: str, new_scope: str = "") -> Callable[..., Any]:
    """A custom getter that finds variables as if the scope `scope` were `new_scope`, or weren't there."""
    old, new = (f"/{path.strip('/')}/" if path.strip("/") else "/" for path in (scope, new_scope))

    def get(getter: Callable[..., Any], name: str, *args: Any, **kwargs: Any) -> Any:
        return getter(f"/{name}".replace(old, new, 1)[1:], *args, **kwargs)

    return get


def _under(scope: str, variables: list[tf.Variable]) -> list[tf.Variable]:
    prefix = f"{scope.rstrip('/')}/" if scope else ""
    found = [variable for variable in variables if f"{variable.op.name}/".startswith(prefix)]
    if found or re.fullmatch(r"[\w/-]*", scope):
        return found
    return [variable for variable in variables if re.match(scope, variable.name)]
