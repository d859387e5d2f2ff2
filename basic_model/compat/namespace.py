"""TensorFlow 1.15's namespace: `tf.compat.v1`, with what it has lost put back."""

import functools
import importlib
from types import ModuleType
from typing import Any

import tensorflow
import tensorflow.compat.v1 as v1

from basic_model.compat import old_arguments, old_ops, old_tree, private_api, successors
from basic_model.compat.contrib.namespace import contrib
from basic_model.compat.dropped import leniency
from basic_model.compat.keras.inside.api import tf_keras_1
from basic_model.compat.lookalike import Later, load, lookalike
from basic_model.execution import fast_session

VERSION = "1.15.5"


@functools.cache
def tensorflow_1() -> ModuleType:
    """Switch the process to 1.x behaviour, and build the module that old programs get as `tensorflow`."""
    private_api.silence_deprecations()
    # Turning TensorFlow 2's features off one by one doesn't equal this call, and crashes Keras's RNNs.
    v1.disable_v2_behavior()
    # tf-keras must load while `tensorflow` is still the real one.
    keras = tf_keras_1()
    private_api.restore_internal_names()
    private_api.return_ops_from_functions_without_results()
    private_api.make_regularization_losses_tensors()
    private_api.count_resource_variables_as_variables()
    leniency.restore()
    old_ops.restore()
    successors.install()
    fast_session.speed_up_every_session()

    compat = lookalike("tensorflow.compat", {"v1": Later(tensorflow_1), "v2": tensorflow.compat.v2}, v1.compat)
    members = {
        **_internal_packages(),
        "__version__": VERSION,
        "__git_version__": tensorflow.__git_version__,
        "__path__": tensorflow.__path__,
        "__file__": tensorflow.__file__,
        "__spec__": tensorflow.__spec__,
        "__all__": Later(lambda: [name for name in dir(namespace) if name[0] != "_" and name != "estimator"]),
        "VERSION": VERSION,
        "Tensor": Later(private_api.tensor_class, varies=True),
        "version": lookalike("tensorflow.version", {"VERSION": VERSION}, v1.version),
        "compat": compat,
        "config": lookalike("tensorflow.config", {"experimental_list_devices": _device_names}, v1.config),
        "contrib": old_tree.completed("tensorflow.contrib", contrib()),
        "estimator": Later(lambda: load("tensorflow_estimator.python.estimator.api._v1.estimator")),
        "examples": Later(lambda: load(".contrib.namespace").examples()),
        "keras": keras,
        "layers": private_api.layers(),
        "nn": lookalike("tensorflow.nn", {"rnn_cell": private_api.rnn_cell()}, v1.nn),
        "pywrap_tensorflow": importlib.import_module("tensorflow.python.pywrap_tensorflow"),
    }
    namespace = lookalike("basic_model.compat.tf", members, v1)
    old_arguments.restore(namespace)
    return namespace


@functools.cache
def tensorflow_2() -> ModuleType:
    """Today's TensorFlow with tf-keras as its Keras, for the libraries in `successors.py`."""
    members = {
        **_internal_packages(),
        **{name: getattr(tensorflow, name) for name in ("__version__", "__internal__", "__operators__")},
        "keras": importlib.import_module("tf_keras"),
        **{name: load(f"tf_keras:{name}") for name in ("initializers", "losses", "metrics", "optimizers")},
        "compat": lookalike("tensorflow.compat", {"v1": tensorflow_1(), "v2": Later(tensorflow_2)}, tensorflow.compat),
    }
    return lookalike("tensorflow", members, tensorflow)


def _internal_packages() -> dict[str, Any]:
    return {name: Later(functools.partial(load, f"tensorflow.{name}")) for name in successors.INTERNAL_PACKAGES}


def _device_names() -> list[str]:
    return [f"/job:localhost/replica:0/task:0{device.name}" for device in v1.config.list_logical_devices()]
