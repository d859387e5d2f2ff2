"""Computing in float32 where a frozen graph has a float type that the other runtime lacks."""

import numpy as np
import tensorflow.compat.v1 as tf

from basic_model.exports.splicing import bodies_of, nodes_of

_FLOAT32 = tf.float32.as_datatype_enum


def in_float32(definition: tf.GraphDef, replaced: tf.DType) -> tf.GraphDef:
    """A copy that has float32 wherever the definition has the type `replaced`, inside its loops and conds too."""
    copy = tf.GraphDef()
    copy.CopyFrom(definition)
    for body in bodies_of(copy):
        for node in nodes_of(body):
            for attribute in node.attr.values():
                _replace_type(attribute, replaced)
    for function in copy.library.function:
        for argument in *function.signature.input_arg, *function.signature.output_arg:
            if argument.type == replaced.as_datatype_enum:
                argument.type = _FLOAT32
    return copy


def _replace_type(attribute: tf.AttrValue, replaced: tf.DType) -> None:
    """Change an attribute that is a type, a list of types or a constant."""
    old = replaced.as_datatype_enum
    if attribute.type == old:
        attribute.type = _FLOAT32
    elif old in attribute.list.type:
        attribute.list.type[:] = [_FLOAT32 if item == old else item for item in attribute.list.type]
    elif attribute.tensor.dtype == old:
        values = tf.make_ndarray(attribute.tensor)
        if replaced == tf.float64:
            values = np.clip(values, tf.float32.min, tf.float32.max)
        attribute.tensor.CopyFrom(tf.make_tensor_proto(values.astype(np.float32)))
