"""How the `tf_*` programs turn a public name into cases, and what they note of a graph."""

import contextlib
import functools
import importlib
import itertools
import re
import types

import numpy as np
import tensorflow as tf
from harness import IS_OLD, numbers, read
from tensorflow.python.framework import random_seed

INPUTS = "inputs of the case"
BATCH = 3
UNSUPPORTED = "docs/porting.md lists it as missing, and using it raises"


def resolve(name):
    """What a name stands for, such as `nn.relu` or `tfp.math.pinv`."""
    parts = name.split(".")
    if parts[0] == "tfp":
        return functools.reduce(getattr, parts[1:], importlib.import_module("tensorflow_probability"))
    return functools.reduce(getattr, parts, tf)


def listed(program_name, *modules):
    """The functions and classes that these modules have on 1.15."""
    if not IS_OLD:
        return read(program_name)["public names"]
    names = [f"{module}.{name}" for module in modules for name in dir(resolve(module)) if not name.startswith("_")]
    return [name for name in names if callable(resolve(name)) and not isinstance(resolve(name), types.ModuleType)]


def generated(names, table, observe):
    """Cases for each name whose ending matches a key of `table`.

    A value of `table` is a function that takes what the name stands for and builds something for `observe`, or
    a dict of such functions by a label.
    """

    def case(name, build):
        return observe(lambda: build(resolve(name)))

    cases = {}
    for name, (pattern, builds) in itertools.product(names, table.items()):
        if re.fullmatch(rf"(.*\.)?({pattern})", name):
            for label, build in builds.items() if isinstance(builds, dict) else [("", builds)]:
                case_name = f"{name} {label}".strip()
                assert case_name not in cases, case_name
                cases[case_name] = functools.partial(case, name, build)
    return cases


def fed(value):
    """An input whose batch size isn't known while the graph is built. Gradients are taken with respect to it."""
    value = np.asarray(value)
    value = value.astype({"f": np.float32, "i": np.int32}.get(value.dtype.kind, value.dtype))
    tensor = tf.placeholder_with_default(value, [None, *value.shape[1:]][: value.ndim])
    if tensor.dtype.is_floating:
        tf.add_to_collection(INPUTS, tensor)
    return tensor


def given(*shape, batch=BATCH):
    """A batch of numbers between -1 and 1. Each call in a graph gives others."""
    return fed(numbers(f"input {len(tf.get_collection(INPUTS))}", batch, *shape))


def exactly(*shape):
    """As `given`, with every size known."""
    tensor = given(*shape[1:], batch=shape[0])
    tensor.set_shape(shape)
    return tensor


def flag(value):
    return tf.placeholder_with_default(value, ())


def ids(*shape):
    """Integers below 5, with repeats."""
    return tf.constant(np.abs(numbers("ids", *shape) * 5).astype(np.int32))


def lengths():
    return tf.constant([4, 1, 3])


@contextlib.contextmanager
def numbered_seeds():
    """Gives the nth random op the seed n, so that default initializers and dropout can be compared by value."""
    get_seed, counter = random_seed.get_seed, itertools.count(1)
    random_seed.get_seed = lambda seed: (1, next(counter) if seed is None else seed % 2**31)
    try:
        yield
    finally:
        random_seed.get_seed = get_seed


def tensors_in(built):
    """A list of the tensors in any structure, with sparse ones made dense."""
    parts = [part for part in tf.nest.flatten(built) if part is not None]
    return [
        tf.sparse.to_dense(part, validate_indices=False)
        if isinstance(part, tf.SparseTensor)
        else tf.convert_to_tensor(part)
        for part in parts
    ]


def joined(*parts):
    """One tensor of all that is in `parts`, with a row for each item of the batch."""
    return tf.concat([tf.reshape(tf.cast(part, tf.float32), [BATCH, -1]) for part in tf.nest.flatten(parts)], 1)


def score(tensors):
    """A scalar to which each floating-point value contributes with a weight of its own."""
    values = [tf.reshape(tf.cast(tensor, tf.float32), [-1]) for tensor in tensors if tensor.dtype.is_floating]
    values = tf.concat([[0.0], *values], 0)
    return tf.reduce_sum(values * tf.cos(tf.cast(tf.range(tf.size(values)), tf.float32)))


def gradients(total):
    """With respect to the inputs. An input that `total` doesn't depend on has zeros."""
    inputs = tf.get_collection(INPUTS)
    try:
        found = tf.gradients(total, inputs)
    except LookupError:
        return []
    return [tf.zeros_like(x) if item is None else tf.convert_to_tensor(item) for x, item in zip(inputs, found)]


def shapes(tensors):
    return [str(tensor.shape.as_list()) if tensor.shape.ndims is not None else "?" for tensor in tensors]


def names(key):
    return [variable.op.name for variable in tf.get_collection(key)]


def evaluated(build):
    """The values of what has no variables, the shapes that are known beforehand, and the gradients."""
    with numbered_seeds():
        outputs = tensors_in(build())
    with tf.Session() as session:
        return {"shapes": shapes(outputs), **session.run({"y": outputs, "dx": gradients(score(outputs))})}


def trained(build):
    """As `evaluated`, and the variables: their names in order, and their values at first and after three steps."""
    with numbered_seeds(), tf.variable_scope("net"):
        outputs = tensors_in(build())
    variables = tf.global_variables()
    penalty = tf.losses.get_regularization_loss()
    total = score(outputs)
    slopes = gradients(total)
    steps = [tf.get_collection(tf.GraphKeys.UPDATE_OPS)]
    if tf.trainable_variables() and (slopes or not tf.get_collection(INPUTS)):
        steps.append(
            tf.train.GradientDescentOptimizer(0.01).minimize(total + penalty + 0 * score(tensors_in(variables)))
        )
    keys = tf.GraphKeys.GLOBAL_VARIABLES, tf.GraphKeys.TRAINABLE_VARIABLES, tf.GraphKeys.MODEL_VARIABLES, "mine"
    seen = {
        "names": {key: names(key) for key in keys if names(key)},
        "shapes": shapes(outputs + variables),
        "kinds": ["resource" if variable.op.type == "VarHandleOp" else "reference" for variable in variables],
        "updates": len(steps[0]),
    }
    # The names of other outputs come from the case's own ops, or from inside a loop.
    if not re.search("concat|strided_slice|while", outputs[0].name):
        seen["output"] = outputs[0].name
    with tf.Session() as session:
        session.run(tf.global_variables_initializer())
        seen["first"] = side_by_side(session.run(variables))
        disturb(session, variables)
        seen.update(session.run({"y": outputs, "dx": slopes, "penalty": penalty}))
        for step in steps * 3:
            session.run(step)
        seen["last"] = side_by_side(session.run(variables))
    return seen


def disturb(session, variables):
    """Zeros and ones would hide a bias or a gain that is in the wrong place."""
    feeds = {}
    for variable in variables:
        if variable.dtype.is_floating:
            values = numbers(variable.op.name, *variable.shape.as_list())
            is_positive = re.search("variance|stddev|weight$", variable.op.name)
            feeds[variable.initializer.inputs[1]] = values + 1.5 * bool(is_positive)
    session.run([variable.initializer for variable in variables], feeds)


def side_by_side(arrays):
    return np.concatenate([np.zeros(0), *[np.ravel(array) for array in arrays]])
