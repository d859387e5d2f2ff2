"""Keras's losses, metrics, activations, regularizers, constraints and initializers."""

import inspect
import re

import numpy as np
import tensorflow as tf
from harness import numbers
from keras_shared import case, gradients, joined, listed_names, split, twice, with_fixed_weights

MODULES = ("activations", "constraints", "initializers", "losses", "metrics", "regularizers")
LEFT_OUT = {
    r".*\.(get|(de)?serialize(_keras_object)?)": "used by the cases that go by a name or through a config",
    r".*\.(Constraint|Initializer|Layer|Loss|Metric|Regularizer)": "base classes",
}
TOLERANCE = {r"tf\.keras\.initializers\.\w+ by name": 0.05}
QUICK = (
    r".*losses\.(categorical_crossentropy advantages|cosine_proximity by name|Huber weights of 0|mse flat targets)"
    r"|.*initializers\.he_normal seed|.*metrics\.SensitivityAtSpecificity weights of 0|.*activations\.selu rank 2"
)

LOGITS = 3 * numbers("logits", 4, 3)
CLASSES = np.array([0, 2, 1, 2])
ONE_HOT = np.eye(3, dtype=np.float32)[CLASSES]
WEIGHTS = np.float32([2, 0, 0.5, 0])
# Each gives targets, logits, and what makes predictions of the logits.
INPUTS = {
    "one-hot": (ONE_HOT, LOGITS, "softmax"),
    "advantages": (ONE_HOT * np.float32([[-2], [0], [3], [0.5]]), LOGITS, "softmax"),
    "batch of one": (ONE_HOT[:1] * -1.5, LOGITS[:1], "softmax"),
    "saturated": (ONE_HOT, 20 * LOGITS, "softmax"),
    "sigmoid": (ONE_HOT, 2 * LOGITS, "sigmoid"),
    "linear": (numbers("targets", 4, 3), LOGITS, "linear"),
    "sequences": (2 * ONE_HOT.reshape(2, 2, 3), LOGITS.reshape(2, 2, 3), "softmax"),
    "flat targets": (numbers("targets", 4), LOGITS[:, :1], "linear"),
}
ARGUMENTS = {
    "Constant": [0.3],
    "constant": [0.3],
    "MeanIoU": [3],
    "MeanRelativeError": [abs(LOGITS) + 1],
    "SensitivityAtSpecificity": [0.6],
    "SpecificityAtSensitivity": [0.6],
    "L1L2": [0.1, 0.2],
}


def targets_for(name, targets):
    if "sparse" in name.lower():
        return np.float32(abs(targets).argmax(-1))[..., None]
    return targets


def on_tensors(keras, module, name, inputs, weights=None):
    """A loss or a metric, with its gradient."""
    targets, logits, activation = INPUTS[inputs]
    logits, targets = tf.constant(logits), tf.constant(targets_for(name, targets))
    predictions = getattr(keras.activations, activation)(logits)
    function = getattr(getattr(keras, module), name)
    if inspect.isclass(function):
        value = function()(targets, predictions, sample_weight=weights)
    elif "top_k" in name:
        value = function(targets, predictions, k=2)
    else:
        value = function(targets, predictions)
    return keras.backend.get_session().run([value, *gradients([value], [logits])])


def in_a_model(keras, module, name):
    """It is given by its name if it is a function, and the names of the results count too."""
    function = getattr(getattr(keras, module), name)
    given = function(*ARGUMENTS.get(name, [])) if inspect.isclass(function) else name
    model = with_fixed_weights(keras.Sequential([keras.layers.Dense(3, activation="softmax", input_dim=2)]))
    loss = "sparse_categorical_crossentropy" if "sparse" in name.lower() else "mse"
    if module == "losses":
        model.compile(keras.optimizers.SGD(0.1), given)
    else:
        model.compile(keras.optimizers.SGD(0.1), loss, metrics=[given])
    targets = targets_for(name, INPUTS["advantages" if module == "losses" else "one-hot"][0])
    results = model.train_on_batch(numbers("x", 4, 2), targets, sample_weight=WEIGHTS)
    return [model.metrics_names, joined([results]), joined(model.get_weights())]


def stateful_metric(keras, name, weights):
    metric = getattr(keras.metrics, name)(*ARGUMENTS.get(name, []))
    session = keras.backend.get_session()
    weights = None if weights is None else tf.constant(weights)
    results = []
    for logits in LOGITS, LOGITS[::-1]:
        values = [tf.constant(targets_for(name, ONE_HOT)), tf.nn.softmax(logits)]
        if name in ("Mean", "MeanTensor", "Sum"):
            values = values[1:]
        if name == "MeanIoU":
            values = [tf.argmax(value, -1)[:, None] for value in values]
        update = metric.update_state(*values, sample_weight=weights)
        if not results:
            session.run([weight.initializer for weight in metric.weights])
        session.run(update)
        results.append(session.run(metric.result()))
    metric.reset_states()
    return [metric.name, joined(results), session.run(metric.result())]


def activation(keras, name, shape):
    x = tf.constant(np.float32([-30, -2.5, -1, 0, 0, 0.3, 1, 2.5, 7, 30, -0.1, 0.1]).reshape(shape))
    y = keras.activations.get(name)(x)
    return [
        keras.activations.serialize(keras.activations.get(name)),
        *keras.backend.get_session().run([y, gradients([y], [x])]),
    ]


def on_weights(keras, module, name, *args):
    """A regularizer or a constraint, after a trip through its config."""
    module = getattr(keras, module)
    function = module.deserialize(module.serialize(getattr(module, name)(*(args or ARGUMENTS.get(name, [])))))
    shape = (3, 3, 2, 2) if "radial" in name.lower() else (4, 3)
    x = tf.constant(np.round(2 * numbers("kernel", *shape), 1))
    y = function(x)
    return keras.backend.get_session().run([y, *([] if "radial" in name.lower() else gradients([y], [x]))])


def seeded_initializer(keras, name, shape):
    make = getattr(keras.initializers, name)
    seed = {"seed": 3} if "seed" in inspect.signature(make).parameters else {}
    values = keras.backend.eval(keras.backend.variable(make(*ARGUMENTS.get(name, []), **seed)(shape)))
    # LAPACK chooses the signs of singular vectors.
    return abs(values) if name.lower() == "orthogonal" else values


def initializer_by_name(keras, name):
    """The separate Keras seeds it from NumPy. `tf.keras` seeds it by its place in the graph, which has moved."""

    def kernel():
        return keras.Sequential([keras.layers.Dense(100, kernel_initializer=name, input_dim=100)]).get_weights()[0]

    first, second = twice(kernel)
    if keras is tf.keras:
        return [np.array_equal(first, second), first.std(), abs(first).mean()]
    return abs(first) if name.lower() == "orthogonal" else first


def public_names():
    return listed_names("keras_functions", MODULES)


def cases_of(full_name):
    """Yields the end of each case's name, its function and its arguments."""
    _, module, name = split(full_name)
    is_class = name[0].isupper() and (name == "AUC" or not name.isupper())
    if module == "metrics" and is_class:
        yield "unweighted", stateful_metric, name, None
        yield "weights of 0", stateful_metric, name, WEIGHTS[:, None]
    elif module == "metrics":
        for inputs in "one-hot", "batch of one", "linear":
            yield inputs, on_tensors, module, name, inputs
    elif module == "losses":
        for inputs in ["linear"] if name.isupper() else INPUTS:
            yield inputs, on_tensors, module, name, inputs
        if is_class:
            yield "weights of 0", on_tensors, module, name, "advantages", WEIGHTS
    elif module == "activations":
        yield "rank 2", activation, name, (4, 3)
        yield "rank 3", activation, name, (2, 2, 3)
    elif module == "initializers":
        yield "seed", seeded_initializer, name, (4, 4)
        yield "by name", initializer_by_name, name
        if name.lower() != "identity":
            yield "seed, kernel of a convolution", seeded_initializer, name, (2, 2, 3, 4)
    else:
        yield "default", on_weights, module, name
        if name.startswith(("l1", "l2", "MaxNorm", "MinMaxNorm")):
            yield "of 0", on_weights, module, name, 0.0
    if module in ("losses", "metrics") and not name.isupper():
        yield "by name", in_a_model, module, name


CASES = {
    f"{name} {ending}": case(split(name)[0], *call)
    for name in public_names()
    if not any(re.fullmatch(pattern, name) for pattern in LEFT_OUT)
    for ending, *call in cases_of(name)
}
