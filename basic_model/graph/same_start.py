"""Having two sets of variables start with the same values, by their initializers alone."""

from collections.abc import Sequence

import tensorflow.compat.v1 as tf

from basic_model.graph.private_api import functional_cond, replace_initializer


def start_alike(copies: Sequence[tf.Variable], sources: Sequence[tf.Variable], sources_are_newer: bool = False) -> None:
    """Give the `copies` initializers that take the values of the `sources`, whoever runs them, and whenever.

    Where both are initialised in one run, they get the sources' initial values. Where the sources have their values
    already, trained or restored, the copies get those. With `sources_are_newer`, the sources may be initialised after
    their copies, and then take the copies' values in turn.
    """
    if not copies:
        return
    with tf.init_scope(), copies[0].graph.as_default(), tf.name_scope("same_start"):
        values = [source.initializer.inputs[1] for source in sources]
        has_copies, has_sources = _are_initialized(copies), _are_initialized(sources)
        values = _read_if(has_sources & ~has_copies, sources, values)
        if sources_are_newer:
            values = _read_if(has_copies & ~has_sources, copies, values)
            _start_with(sources, values)
        _start_with(copies, values)


def _are_initialized(variables: Sequence[tf.Variable]) -> tf.Tensor:
    return tf.reduce_all([tf.is_variable_initialized(variable) for variable in variables])


def _read_if(condition: tf.Tensor, variables: Sequence[tf.Variable], otherwise: list[tf.Tensor]) -> list[tf.Tensor]:
    """The values of `variables` if `condition` is true, and else `otherwise`. They are read only in the first case."""
    # An agent's session takes only functional conds, which the reference variables of TensorFlow 1.x can't enter.
    are_resources = all(variable.op.type == "VarHandleOp" for variable in variables)
    if are_resources:
        return tf.nest.flatten(
            functional_cond(condition, lambda: [item.read_value() for item in variables], otherwise.copy)
        )
    return [_reference_if(condition, *pair) for pair in zip(variables, otherwise, strict=True)]


def _reference_if(condition: tf.Tensor, variable: tf.Variable, otherwise: tf.Tensor) -> tf.Tensor:
    """`_read_if` for one variable, from the Switch and Merge ops of TensorFlow 1.x."""
    handle = variable.op.outputs[0]
    if handle.dtype == tf.resource:
        gated = tf.raw_ops.Switch(data=handle, pred=condition).output_true
        value = tf.raw_ops.ReadVariableOp(resource=gated, dtype=variable.dtype)
    else:
        value = tf.identity(tf.raw_ops.RefSwitch(data=handle, pred=condition).output_true)
    return tf.raw_ops.Merge(inputs=[value, tf.raw_ops.Switch(data=otherwise, pred=condition).output_false]).output


def _start_with(variables: Sequence[tf.Variable], values: Sequence[tf.Tensor]) -> None:
    for variable, value in zip(variables, values, strict=True):
        with tf.device(variable.device):
            # Each needs a tensor of its own, as loading a variable feeds that.
            own_value = tf.identity(value)
            if variable.op.type == "VarHandleOp":
                initializer = tf.raw_ops.AssignVariableOp(resource=variable.handle, value=own_value)
            else:
                initializer = tf.assign(variable, own_value).op
        replace_initializer(variable, initializer)
