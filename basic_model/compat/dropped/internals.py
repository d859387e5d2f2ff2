"""Names of `tensorflow.python` whose work today's TensorFlow does through another interface."""

import functools
from typing import Any

import tensorflow.compat.v1 as tf
from tensorflow.core.framework.op_def_pb2 import OpDef
from tensorflow.python.framework import op_def_registry
from tensorflow.python.saved_model import nested_structure_coder


class StructureCoder:
    """The class whose methods are plain functions of `nested_structure_coder` today."""

    register_codec = staticmethod(nested_structure_coder.register_codec)
    encode_structure = staticmethod(nested_structure_coder.encode_structure)
    can_encode = staticmethod(nested_structure_coder.can_encode)
    decode_proto = staticmethod(nested_structure_coder.decode_proto)


class _RegisteredOps(dict[str, OpDef]):
    """The definitions of the built-in ops by name. It also finds those of a library that the program has loaded."""

    def __missing__(self, name: str) -> OpDef:
        if definition := op_def_registry.get(name):
            return definition
        raise KeyError(name)

    def __contains__(self, name: Any) -> bool:
        return op_def_registry.get(name) is not None


@functools.cache
def get_registered_ops() -> dict[str, OpDef]:
    names = [name for name in dir(tf.raw_ops) if name[0].isupper()]
    return _RegisteredOps({name: op_def_registry.get(name) for name in names if op_def_registry.get(name)})
