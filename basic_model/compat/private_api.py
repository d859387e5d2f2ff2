"""Restores the parts of `tensorflow.python` that programs reach, and finds the old layers inside tf-keras."""

import functools
import importlib
import warnings
from collections.abc import Callable
from types import ModuleType
from typing import Any

import tensorflow.compat.v1 as tf
from tensorflow.python.framework import ops, tensor_util
from tensorflow.python.util import deprecation, tf_export

from basic_model.compat import old_tree
from basic_model.compat.keras.inside.api import tf_keras_1
from basic_model.compat.lookalike import load
from basic_model.compat.old_names import add_moved_names

# Programs, and tf-slim, import from `tensorflow.python`. These names have left their modules there.
_MOVED_INTERNALS = {
    "data.util.nest": {"tensorflow.python.data.util.nest": "is_sequence=is_nested"},
    "eager.function": {".tf": "defun=function"},
    "framework.graph_util": {".tf:graph_util": "convert_variables_to_constants"},
    "framework.graph_util_impl": {".tf:graph_util": "convert_variables_to_constants"},
    "framework.op_def_registry": {".dropped.internals": "get_registered_ops"},
    "framework.ops": {
        "tensorflow.python.framework.tensor": "Tensor",
        "tensorflow.python.types.internal": "_TensorLike=NativeObject",
        ".tf": "IndexedSlices",
    },
    "ops.array_ops": {".tf": "stack unstack"},
    "ops.control_flow_ops": {
        ".tf": "Assert case cond switch_case while_loop",
        "tensorflow.python.ops.control_flow_case": "_case_helper",
    },
    "ops.linalg.linear_operator_util": {
        ".tf:linalg": "cholesky_solve_with_broadcast=cholesky_solve "
        "matrix_triangular_solve_with_broadcast=triangular_solve",
    },
    "ops.math_ops": {".tf": "bincount"},
    "ops.nn": {".tf:nn": "*"},
    "ops.random_ops": {".tf": "random_crop"},
    "ops.rnn": {"tensorflow.python.ops.rnn_cell_impl": "rnn_cell_impl="},
    "ops.rnn_cell_impl": {".contrib.rnn": "_linear _Linear"},
    "ops.standard_ops": {".tf": "stack unstack random_crop"},
    "ops.variable_scope": {".tf": "disable_resource_variables enable_resource_variables variable=Variable"},
    "ops.variables": {".tf": "VariableV1=Variable is_variable_initialized", "tensorflow.python.ops.ref_variable": "*"},
    "pywrap_tensorflow": {
        "tensorflow.python.client._pywrap_events_writer": "EventsWriter",
        ".tf:train": "NewCheckpointReader",
    },
    "saved_model.nested_structure_coder": {".dropped.internals": "StructureCoder"},
    "training": {"tensorflow.python.trackable": "checkpointable="},
    "util.nest": {"tensorflow.python.util.nest": "is_sequence=is_nested"},
}
# These are left with a stale copy of Keras, or with none. They get the classes that `tf.layers` and `tf.nn` have.
_LAYER_MODULES = {
    "layers.base": "legacy_tf_layers.base",
    "layers.convolutional": "legacy_tf_layers.convolutional",
    "layers.core": "legacy_tf_layers.core",
    "layers.normalization": "legacy_tf_layers.normalization",
    "layers.pooling": "legacy_tf_layers.pooling",
    "ops.rnn_cell": "layers.rnn.legacy_cells",
    "ops.rnn_cell_impl": "layers.rnn.legacy_cells",
}


def layers() -> ModuleType:
    """1.15's `tf.layers`, which is in tf-keras."""
    return tf_keras_1().__internal__.legacy.layers


def rnn_cell() -> Any:
    """1.15's `tf.nn.rnn_cell`, which is in tf-keras."""
    return tf_keras_1().__internal__.legacy.rnn_cell


def tensor_class() -> type:
    """The class for `tf.Tensor`. Programs test `type(x) is tf.Tensor`, and a graph's tensors are of a subclass."""
    return tf.Tensor if ops.executing_eagerly_outside_functions() else ops.SymbolicTensor


def graph_tensor_class() -> Any:
    return ops.SymbolicTensor


def static_shape(sizes: tf.Tensor) -> tf.TensorShape:
    """As much of the shape that `sizes` holds as is known while building."""
    return tensor_util.constant_value_as_shape(sizes)


def silence_deprecations() -> None:
    deprecation._PRINT_DEPRECATION_WARNINGS = False
    warnings.filterwarnings("ignore", r"`(tf\.layers|tf\.nn\.rnn_cell|layer|Model)\.\w+` .*(is deprecated|be removed)")
    tf.get_logger().addFilter(lambda record: "is deprecated. This class is equivalent" not in str(record.msg))


@functools.cache
def restore_internal_names() -> None:
    """Give the modules of `tensorflow.python` their moved names, and the layers and cells of 1.15."""
    for name, sources in _MOVED_INTERNALS.items():
        add_moved_names(sources, load(f"tensorflow.python.{name}"))
    for name, file in _LAYER_MODULES.items():
        source = load(f"tf_keras.src.{file}")
        names = {key: value for key, value in vars(source).items() if callable(value) and not key.startswith("_")}
        vars(load(f"tensorflow.python.{name}")).update(names)
    wrappers = {key: getattr(rnn_cell(), key) for key in dir(rnn_cell()) if "Wrapper" in key}
    for name in "rnn_cell", "rnn_cell_impl":
        vars(load(f"tensorflow.python.ops.{name}")).update(wrappers)
    shapes = load("tensorflow.python.framework.tensor_shape")
    vars(shapes).update(dict.fromkeys(["scalar", "vector", "matrix"], lambda *sizes: tf.TensorShape(sizes)))


def replace_internal_packages() -> None:
    """Give `tensorflow.python` the `keras` and the `estimator` that the import hook offers under that name."""
    python = importlib.import_module("tensorflow.python")
    vars(python)["keras"] = old_tree.completed("tensorflow.python.keras", load(".keras.namespace:INSIDE_TENSORFLOW"))
    add_moved_names({"tensorflow_estimator.python.estimator": "estimator=", ".tf": "*"}, python)


def return_ops_from_functions_without_results() -> None:
    """In a graph, have a `tf.function` that returns nothing give the op of its call, for `Session.run`."""
    concrete_function = load("tensorflow.python.eager.polymorphic_function.concrete_function:ConcreteFunction")
    call = concrete_function._call_flat

    @functools.wraps(call)
    def old(function: Any, *args: Any, **kwargs: Any) -> Any:
        results = call(function, *args, **kwargs)
        if results is None and not tf.executing_eagerly():
            return tf.get_default_graph().get_operations()[-1]
        return results

    concrete_function._call_flat = old


def make_regularization_losses_tensors() -> None:
    """Have `get_variable` put plain tensors into the collection of regularization losses.

    Today it puts lazy objects there, which add ops at each use and lack most of a tensor's methods.
    """
    variable_scope = load("tensorflow.python.ops.variable_scope")
    recipe = variable_scope._LazyEvalTensor

    def loss(make: Callable[[], tf.Tensor]) -> Any:
        if ops.executing_eagerly_outside_functions():
            return recipe(make)
        # The variable may be made inside a loop, whose tensors can't be read outside it.
        with tf.init_scope():
            return make()

    variable_scope._LazyEvalTensor = loss


def count_resource_variables_as_variables() -> None:
    """Make `isinstance(x, tf.Variable)` true for resource variables, whose class has other bases today."""
    tf.Variable.register(load("tensorflow.python.ops.resource_variable_ops:BaseResourceVariable"))


def allow_estimator_exports() -> None:
    """Put back the entries of `tf_export` with which `tensorflow-estimator` declares its public names."""
    tf_export.ESTIMATOR_API_NAME = "estimator"
    for table, ending in (tf_export.API_ATTRS, ""), (tf_export.API_ATTRS_V1, "_v1"):
        table["estimator"] = tf_export._Attributes(f"_estimator_api_names{ending}", f"_estimator_api_constants{ending}")
