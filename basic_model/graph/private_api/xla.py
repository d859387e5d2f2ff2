"""TensorFlow's bridge to XLA: getting the HLO of a function, and the ops that only XLA can run."""

import threading
from collections.abc import Callable, Sequence
from functools import cache
from typing import TypeAlias

import tensorflow.compat.v1 as tf
from tensorflow.compiler.tf2xla.ops import gen_xla_ops
from tensorflow.compiler.xla import xla_data_pb2
from tensorflow.compiler.xla.service import hlo_pb2
from tensorflow.python import pywrap_tfe
from tensorflow.python.eager import context

from basic_model.graph.private_api.runtime import own_thread_pool

# The attribute that `tf.xla.experimental.jit_scope` sets.
XLA_COMPILE_ATTRIBUTE = "_XlaCompile"

# XLA's programs, as protocol buffers.
HloModule: TypeAlias = hlo_pb2.HloModuleProto
HloComputation: TypeAlias = hlo_pb2.HloComputationProto
HloInstruction: TypeAlias = hlo_pb2.HloInstructionProto
hlo_type_name = xla_data_pb2.PrimitiveType.Name

_BRIDGE_LOCK = threading.Lock()
_CPU = "/job:localhost/replica:0/task:0/device:CPU:0"


def unoptimised_hlo(
    build: Callable[..., list[tf.Tensor]], specs: Sequence[tf.TensorSpec], make_variables: Callable[[], list[tf.Tensor]]
) -> HloModule:
    """The HLO that the bridge makes of `build`, which captures variables like those of `make_variables`, in order."""
    graph = tf.Graph()
    with graph.as_default():
        function = tf.function(build, jit_compile=True, autograph=False).get_concrete_function(*specs)
        maker = tf.function(make_variables, autograph=False).get_concrete_function()
        function.add_to_graph(graph)
        maker.add_to_graph(graph)
    library = graph.as_graph_def().library.function
    with _BRIDGE_LOCK:
        runtime = _own_runtime()
        try:
            for definition in library:
                runtime.add_function_def(definition)
            variables = pywrap_tfe.TFE_Py_Execute(runtime._handle, _CPU, maker.name, [], None, len(maker.outputs))
            serialized = runtime.get_compiler_ir(_CPU, None, function.name, specs, variables, "hlo_serialized")
            for variable in variables:
                pywrap_tfe.TFE_Py_Execute(runtime._handle, _CPU, "DestroyResourceOp", [variable], None, 0)
        except BaseException:
            _own_runtime.cache_clear()
            raise
        for definition in library:
            runtime.remove_function(definition.signature.name)
    return HloModule.FromString(serialized)


@cache
def _own_runtime() -> context.Context:
    """An eager runtime for the bridge. Starting the process's own would claim its GPUs and fix its settings."""
    runtime = context.Context(config=tf.ConfigProto(inter_op_parallelism_threads=1, intra_op_parallelism_threads=1))
    runtime.set_visible_devices([], "GPU")
    runtime.set_optimizer_experimental_options({"disable_meta_optimizer": True})
    with own_thread_pool():
        runtime.ensure_initialized()
    return runtime


def xla_barrier(tensor: tf.Tensor) -> tf.Tensor:
    """`tensor`, in an op that XLA's optimizer doesn't look through. Only XLA can run it."""
    return gen_xla_ops.xla_optimization_barrier([tensor])[0]


def xla_overwrite(array: tf.Tensor, rows: tf.Tensor, first: tf.Tensor) -> tf.Tensor:
    """`array` with `rows` in place of those from `first` on, which in a loop copies nothing else. Only XLA runs it."""
    return gen_xla_ops.xla_dynamic_update_slice(array, rows, tf.stack([first] + [0] * (array.shape.rank - 1)))


def xla_row(array: tf.Tensor, index: tf.Tensor) -> tf.Tensor:
    """`array[index]` for an array of a static shape, with no check of the index. Only XLA runs it."""
    shape = array.shape.as_list()[1:]
    return tf.reshape(gen_xla_ops.xla_dynamic_slice(array, tf.stack([index] + [0] * len(shape)), [1, *shape]), shape)
