"""What the Keras programs share. Each case runs on the separate Keras and on `tf.keras`, which differ."""

import functools
import importlib
import types
import warnings

import numpy as np
import tensorflow as tf
from harness import IS_OLD, numbers, read

LIBRARIES = ("keras", "tf.keras")


@functools.lru_cache(None)
def library(name):
    if name == "tf.keras":
        return tf.keras
    keras = importlib.import_module(name)
    if IS_OLD:
        _settle_races(keras)
    return keras


def _settle_races(keras):
    """On 1.15 the threads decide whether a step reads a variable before it writes it. This records it reading first."""
    pairs = {"update": lambda x, value: (x, value), "update_add": lambda x, step: (x, x + step)}
    keras.optimizers.K = types.SimpleNamespace(**{**vars(keras.backend), **pairs})
    function = keras.backend.function

    def in_two_phases(inputs, outputs, updates=None, **kwargs):
        updates = updates or []
        with tf.control_dependencies([update[1] for update in updates if isinstance(update, tuple)]):
            writes = [tf.assign(*update) if isinstance(update, tuple) else update for update in updates]
        return function(inputs, outputs, writes, **kwargs)

    keras.backend.function = in_two_phases


def listed_names(program, modules):
    """The full names of all that can be called in these modules. Only 1.15 is asked; elsewhere, its recording."""
    if not IS_OLD:
        return read(program)["public names"]
    names = []
    for prefix in LIBRARIES:
        for path in modules:
            module = functools.reduce(lambda owner, part: getattr(owner, part, None), path.split("."), library(prefix))
            names += [f"{prefix}.{path}.{name}" for name in dir(module) if _is_public(module, name)]
    return names


def _is_public(module, name):
    return not name.startswith("_") and callable(getattr(module, name))


def split(full_name):
    """The library, the module and the last part of a name such as `tf.keras.layers.Dense`."""
    prefix, _, rest = full_name.partition("keras.")
    module, _, name = rest.rpartition(".")
    return prefix + "keras", module, name


def case(prefix, function, *args, **kwargs):
    """Calls `function(keras, ...)` with fixed seeds, in a session of its own."""

    def run():
        np.random.seed(0)
        tf.set_random_seed(0)
        keras = library(prefix)
        config = tf.ConfigProto(inter_op_parallelism_threads=1, intra_op_parallelism_threads=1)
        with warnings.catch_warnings(), tf.Session(config=config):
            warnings.simplefilter("ignore")
            return function(keras, *args, **kwargs)

    return run


def twice(function):
    """The results of two graphs with the same seeds."""
    results = []
    for _ in range(2):
        with tf.Graph().as_default(), tf.Session():
            np.random.seed(0)
            tf.set_random_seed(0)
            results.append(function())
    return results


def with_fixed_weights(model):
    """The weights depend on their order alone. A variance stays positive."""
    values = [numbers(str(index), *value.shape) for index, value in enumerate(model.get_weights())]
    is_variance = ["variance" in weight.name or "stddev" in weight.name for weight in _in_stored_order(model)]
    model.set_weights([abs(value) + 0.5 if positive else value for value, positive in zip(values, is_variance)])
    return model


def _in_stored_order(model):
    return [weight for layer in model.layers for weight in layer.weights]


def joined(arrays):
    """Several arrays as one, to keep the recording small."""
    return np.concatenate([np.ravel(array) for array in arrays] or [[]]).astype(np.float32)


def names_of(weights):
    return [weight.name for weight in weights]


def gradients(outputs, sources):
    """Those of a weighted sum of the outputs, so that a softmax has one too. Zeros stand for None."""
    floats = [output for output in outputs if output.dtype.is_floating]
    sources = [source for source in sources if source.dtype.is_floating]
    if not floats or not sources:
        return []
    total = 0
    for output in floats:
        flat = tf.cast(tf.reshape(output, [-1]), tf.float32)
        total += tf.reduce_sum(flat * tf.cos(tf.cast(tf.range(tf.size(flat)), tf.float32)))
    found = tf.gradients(total, sources)
    return [tf.zeros_like(x) if slope is None else tf.convert_to_tensor(slope) for x, slope in zip(sources, found)]
