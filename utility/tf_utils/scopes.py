"""Finding variables by their scopes."""

import re
from collections.abc import Callable
from typing import Any

import tensorflow.compat.v1 as tf

from basic_model.support.keywords import also_taking


@also_taking(name="scope")
def get_trainable_vars(scope: str) -> list[tf.Variable]:
    """Find the default graph's trainable variables under a scope.

    Args:
        scope: A path from the root scope, matched by whole parts: `pi` doesn't match `pi_old`. One that is no such
            path is a regular expression for the start of a name, such as `model/(pi|vf)/`. An empty one matches all.

    Returns:
        The variables, in the order in which they were made. It is empty if none matches.
    """
    return _under(scope, tf.trainable_variables())


@also_taking(name="scope")
def get_globals_vars(scope: str) -> list[tf.Variable]:
    """Find the default graph's global variables under a scope, trainable or not.

    Args:
        scope: As for `get_trainable_vars`.

    Returns:
        The variables, in the order in which they were made.
    """
    return _under(scope, tf.global_variables())


def outer_scope_getter(scope: str, new_scope: str = "") -> Callable[..., Any]:
    """Make a custom getter that renames a scope, so that layers built in one use the variables of another.

    Args:
        scope: The part of each variable's name to replace: one or more whole scopes, where they first occur.
        new_scope: What takes its place. By default it is dropped.

    Returns:
        A `custom_getter` for `tf.variable_scope`.
    """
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
