"""Keras's optimizers, and models as agents train them: nested, shared, frozen, weighted, stored and seeded."""

import tempfile

import numpy as np
import tensorflow as tf
from harness import numbers
from keras_shared import LIBRARIES, case, joined, listed_names, names_of, split, twice, with_fixed_weights

LEFT_OUT = {
    r".*\.(get|(de)?serialize(_keras_object)?)": "used by the cases that go by a name or through a file",
    r".*\.(Optimizer|LearningRateSchedule)": "base classes",
    r"keras\.optimizers\.(clip_norm|TFOptimizer|zip)": "used with clipnorm and TensorFlow's optimizer",
}
QUICK = r".*optimizers\.Adam (clipnorm|get_gradients|repeated)|tf\.keras\.Model (masked targets|nested)"

X, Y = 2 * numbers("x", 6, 3), numbers("y", 6, 2)
WEIGHTS = np.float32([2, 0, 0.5, 0, -1, 1])
ACTIONS = np.eye(2, dtype=np.float32)[[0, 1, 1, 0, 1, 0]]
SEQUENCES, STEP_TARGETS = numbers("sequences", 4, 3, 2), numbers("step targets", 4, 3, 1)
SEQUENCES[0, 2:] = SEQUENCES[2, 1:] = 0


def network(keras, activation=None, middle=(), **options):
    layers = [keras.layers.Dense(4, activation="tanh", input_dim=3, **options), *middle]
    return with_fixed_weights(keras.Sequential([*layers, keras.layers.Dense(2, activation=activation)]))


def trained(model, x=X, y=Y, **options):
    losses = [model.train_on_batch(x, y, **options) for _ in range(3)]
    if model.losses:
        # A step's report of a penalty may have seen the weights before or after that step.
        losses = [model.test_on_batch(x, y)]
    return {"names": model.metrics_names, "losses": joined(losses), "weights": joined(model.get_weights())}


def history(model, *args, **options):
    results = model.fit(*args, verbose=0, **options).history
    return {**{key: joined(values) for key, values in results.items()}, "weights": joined(model.get_weights())}


def compiled(model, keras, loss="mse", **options):
    model.compile(keras.optimizers.SGD(0.1), loss, **options)
    return model


def with_optimizer(keras, name, **options):
    model = network(keras)
    model.compile(getattr(keras.optimizers, name)(**options), "mse")
    start = joined(model.get_weights())
    seen = trained(model)
    # The steps count, and are small beside the weights.
    seen["weights"] = (seen["weights"] - start) * 100
    return [seen, names_of(model.optimizer.weights), joined(model.optimizer.get_weights())]


def by_name(keras, name):
    model = network(keras)
    model.compile(name.lower(), "mse")
    return [keras.backend.get_value(model.optimizer.lr), trained(model)]


def with_get_updates(keras, name):
    """A policy gradient, as agents write it without `compile`."""
    K, model = keras.backend, network(keras, "softmax")
    advantages = K.placeholder((None,))
    loss = -K.sum(K.log(K.sum(model.output * ACTIONS, 1)) * advantages)
    optimizer = getattr(keras.optimizers, name)(lr=0.05, clipvalue=0.5)
    step = K.function(
        [model.input, advantages], [loss], optimizer.get_updates(loss=loss, params=model.trainable_weights)
    )
    losses = [step([X, WEIGHTS]) for _ in range(2)]
    K.set_value(optimizer.lr, 0.2)
    return [joined([*losses, step([X, WEIGHTS])]), joined(model.get_weights())]


def steps_of_adam(keras):
    """Races would show as steps of several sizes. The first step of Adam is its learning rate, by the paper."""
    model = network(keras)
    model.compile(keras.optimizers.Adam(0.1), "mse")
    start = model.get_weights()
    model.train_on_batch(X, Y)
    steps = []
    for _ in range(100):
        model.set_weights(start)
        model.optimizer.set_weights([0 * value for value in model.optimizer.get_weights()])
        model.train_on_batch(X, Y)
        steps.append(abs(joined(model.get_weights()) - joined(start)))
    return [np.min(steps), np.max(steps)]


def clipped_gradients(keras, name):
    """DDPG takes the optimizer's gradients, and applies others."""
    model, optimizer = network(keras), getattr(keras.optimizers, name)(clipnorm=0.5, clipvalue=0.2)
    slopes = optimizer.get_gradients(tf.reduce_sum(model.output**2), model.trainable_weights)
    return joined(keras.backend.get_session().run(slopes, {model.input: X}))


def applied_gradients(keras, name, minimize=False):
    variable = tf.Variable([1.0, -2.0], use_resource=True)
    optimizer = getattr(keras.optimizers, name)(0.1, clipnorm=0.5)
    if minimize:
        step = optimizer.minimize(lambda: tf.reduce_sum(variable**2), [variable])
    else:
        step = optimizer.apply_gradients([(2 * variable, variable)])
    session = keras.backend.get_session()
    session.run(tf.global_variables_initializer())
    for _ in range(3):
        session.run(step)
    return session.run(variable)


def with_embedding(keras, name):
    model = with_fixed_weights(keras.Sequential([keras.layers.Embedding(4, 2, input_length=1), keras.layers.Flatten()]))
    model.compile(getattr(keras.optimizers, name)(lr=0.1), "mse")
    model.train_on_batch(np.array([3]), Y[:1])
    return trained(model, np.array([0, 2, 2, 1, 0, 2]))


def schedule(keras, name):
    arguments = {"PiecewiseConstantDecay": ([1, 2], [0.3, 0.2, 0.1]), "PolynomialDecay": (0.3, 2, 0.1)}
    rate = getattr(keras.optimizers.schedules, name)(*arguments.get(name, (0.3, 2, 0.5)))
    model = network(keras)
    model.compile(keras.optimizers.SGD(rate), "mse")
    return trained(model)


MODEL_CASES = {}


def model_case(function):
    MODEL_CASES[function.__name__.replace("_", " ")] = function
    return function


@model_case
def advantages_as_targets(keras):
    model = compiled(network(keras, "softmax"), keras, "categorical_crossentropy", metrics=["accuracy"])
    return trained(model, X, ACTIONS * WEIGHTS[:, None])


@model_case
def advantages_as_targets_of_an_activation_layer(keras):
    model = keras.Sequential([network(keras), keras.layers.Activation("softmax")])
    return trained(compiled(model, keras, "categorical_crossentropy"), X, ACTIONS * WEIGHTS[:, None])


@model_case
def advantages_as_targets_of_sigmoids(keras):
    return trained(
        compiled(network(keras, "sigmoid"), keras, "categorical_crossentropy"), X, ACTIONS * WEIGHTS[:, None]
    )


@model_case
def binary_crossentropy_of_a_softmax(keras):
    return trained(compiled(network(keras, "softmax"), keras, "binary_crossentropy", metrics=["acc"]), X, ACTIONS)


@model_case
def advantages_as_weights(keras):
    model = compiled(network(keras, "softmax"), keras, "sparse_categorical_crossentropy", weighted_metrics=["acc"])
    return trained(model, X, ACTIONS.argmax(1), sample_weight=WEIGHTS)


@model_case
def all_weights_0(keras):
    return trained(compiled(network(keras), keras), sample_weight=0 * WEIGHTS)


@model_case
def class_weights(keras):
    return trained(compiled(network(keras, "softmax"), keras), X, ACTIONS, class_weight={0: 3, 1: 0})


@model_case
def batches_of_one(keras):
    model = compiled(network(keras), keras)
    steps = [history(model, X[[row]], Y[[row]]) for row in range(2)]
    return [steps, model.predict(X[:1]), model.predict_on_batch(X[:1]), model.predict_classes(X)]


@model_case
def fit_with_shuffling(keras):
    model = compiled(network(keras), keras, metrics=["mae"])
    return [history(model, X, Y, batch_size=2, epochs=2, validation_split=0.2), model.evaluate(X, Y, 4, verbose=0)]


@model_case
def generator(keras):
    model = compiled(network(keras), keras, metrics=["mae"])
    batches = [(X[:2], Y[:2]), (X[2:], Y[2:], WEIGHTS[2:])] * 2
    results = model.fit_generator((batch for batch in batches), 2, epochs=2, verbose=0, workers=0).history
    return [{key: joined(values) for key, values in results.items()}, joined(model.get_weights())]


@model_case
def callbacks(keras):
    watchers = [
        keras.callbacks.LearningRateScheduler(lambda epoch: 0.3 / (1 + epoch)),
        keras.callbacks.ReduceLROnPlateau("loss", patience=1, min_delta=0.05),
        keras.callbacks.EarlyStopping("loss", min_delta=0.05, patience=2),
    ]
    return history(compiled(network(keras), keras), X, Y, epochs=12, callbacks=watchers)


@model_case
def early_stopping(keras):
    """The best weights come back only if it stops, and a second fit goes on with the same history."""
    seen = []
    for options in {"patience": 9}, {"patience": 0, "baseline": 0.0}, {"patience": 1}:
        model, record = network(keras), keras.callbacks.History()
        model.compile(keras.optimizers.SGD(2.0), "mse")
        stopping = keras.callbacks.EarlyStopping("loss", restore_best_weights="baseline" not in options, **options)
        seen += [history(model, X, Y, epochs=3, callbacks=[stopping, record]) for _ in range(2)]
        seen.append(joined(record.history["loss"]))
    return seen


@model_case
def variables_in_a_lambda(keras):
    scale = keras.layers.Lambda(lambda x: x * tf.get_variable("gain", [4], use_resource=True))
    model = keras.Sequential([keras.layers.Dense(4, input_dim=3), scale, keras.layers.Dense(2)])
    keras.backend.get_session().run(tf.global_variables_initializer())
    return [trained(compiled(with_fixed_weights(model), keras)), names_of(model.weights)]


@model_case
def frozen_nested_batch_norm(keras):
    inner = network(keras, middle=[keras.layers.BatchNormalization(momentum=0.5)])
    inner.trainable = False
    model = with_fixed_weights(keras.Sequential([keras.layers.Dense(3, input_dim=3), inner]))
    return trained(compiled(model, keras))


@model_case
def regularizers_and_constraints(keras):
    options = {"kernel_regularizer": "l2", "activity_regularizer": keras.regularizers.l1(0.1)}
    model = network(keras, kernel_constraint=keras.constraints.max_norm(0.5), bias_constraint="non_neg", **options)
    return trained(compiled(model, keras))


@model_case
def batch_norm(keras):
    model = compiled(network(keras, middle=[keras.layers.BatchNormalization(momentum=0.8)]), keras)
    return [trained(model), model.predict(X), model.test_on_batch(X, Y), trained(model, X[:1], Y[:1])]


@model_case
def batch_norm_frozen_later(keras):
    model = network(keras, middle=[keras.layers.BatchNormalization()])
    model.layers[1].trainable = False
    return [trained(compiled(model, keras)), names_of(model.weights)]


@model_case
def seeds(keras):
    """NumPy's seed gives the separate Keras its old numbers. In `tf.keras` a run repeats itself, with other numbers."""

    def run():
        recurrent = keras.layers.SimpleRNN(4, recurrent_initializer="he_normal", unroll=True, input_shape=(3, 1))
        model = compiled(keras.Sequential([recurrent, keras.layers.Dropout(0.3), keras.layers.Dense(2)]), keras)
        return history(model, X[..., None], Y, batch_size=2)["weights"]

    first, second = twice(run)
    return [np.allclose(first, second), None if keras is tf.keras else first]


@model_case
def two_outputs(keras):
    x = keras.Input((3,))
    body = keras.layers.Dense(4)(x)
    heads = [
        keras.layers.Dense(2, activation="softmax", name="policy")(body),
        keras.layers.Dense(1, name="value")(body),
    ]
    model = with_fixed_weights(keras.Model(x, heads))
    compiled(model, keras, ["categorical_crossentropy", "mse"], loss_weights=[1, 0.5], metrics={"value": "mae"})
    targets = [ACTIONS, Y[:, 0]]
    return [trained(model, X, targets, sample_weight={"policy": WEIGHTS}), history(model, X, targets, batch_size=4)]


@model_case
def loss_with_an_input(keras):
    """PPO's and REINFORCE's losses close over further inputs."""
    K, x, advantage = keras.backend, keras.Input((3,)), keras.Input((1,))
    model = keras.Model([x, advantage], network(keras, "softmax")(x))

    def loss(action, probabilities):
        return K.sum(-action * K.log(K.clip(probabilities, 1e-8, 1 - 1e-8)) * advantage)

    return trained(compiled(model, keras, loss), [X, WEIGHTS], ACTIONS)


@model_case
def loss_with_other_targets(keras):
    """The targets hold the advantage beside the action."""

    def loss(targets, probabilities):
        return -targets[:, :1] * targets[:, 1:] * keras.backend.log(probabilities)

    return trained(compiled(network(keras, "softmax"), keras, loss), X, np.column_stack([WEIGHTS, ACTIONS]))


@model_case
def loss_as_an_output(keras):
    x, target = keras.Input((3,)), keras.Input((2,))
    errors = keras.layers.Lambda(lambda pair: tf.reduce_sum((pair[0] - pair[1]) ** 2, -1))([network(keras)(x), target])
    model = compiled(keras.Model([x, target], errors), keras, lambda _, output: output)
    return trained(model, [X, Y], WEIGHTS)


@model_case
def flat_output(keras):
    """The Q of the action taken has no second axis, and Keras gives one to the targets."""
    model = keras.Sequential([network(keras), keras.layers.Lambda(lambda q: q[:, 0])])
    return trained(compiled(model, keras), X, Y[:, 0])


@model_case
def loss_that_is_added(keras):
    model = network(keras)
    model = keras.Model(model.input, model.output)
    model.add_loss(keras.backend.mean(model.output**2))
    return trained(compiled(model, keras, None), X, None)


def sequence_model(keras, **options):
    layers = [keras.layers.Masking(input_shape=(3, 2)), keras.layers.SimpleRNN(2, return_sequences=True, unroll=True)]
    return compiled(with_fixed_weights(keras.Sequential([*layers, keras.layers.Dense(1)])), keras, **options)


@model_case
def masked_targets(keras):
    return trained(sequence_model(keras, metrics=["mae"]), SEQUENCES, STEP_TARGETS)


@model_case
def masked_targets_with_weights(keras):
    model = sequence_model(keras, sample_weight_mode="temporal", weighted_metrics=["mae"])
    return trained(model, SEQUENCES, STEP_TARGETS, sample_weight=np.maximum(numbers("weights", 4, 3), 0))


@model_case
def stateful(keras):
    model = with_fixed_weights(keras.Sequential([keras.layers.LSTM(1, stateful=True, batch_input_shape=(1, 3, 2))]))
    seen = [model.predict(SEQUENCES, batch_size=1), trained(compiled(model, keras), SEQUENCES[:1], Y[:1, :1])]
    model.reset_states()
    return [*seen, model.predict(SEQUENCES[:1])]


def nested_model(keras):
    inner = network(keras, middle=[keras.layers.BatchNormalization()], activity_regularizer="l2")
    x = keras.Input((3,))
    halves = [inner(x), inner(keras.layers.Dense(3, trainable=False)(x))]
    return with_fixed_weights(keras.Model(x, keras.layers.Dense(2)(keras.layers.concatenate(halves))))


@model_case
def nested(keras):
    model = nested_model(keras)
    orders = [model.weights, model.trainable_weights, model.non_trainable_weights]
    return [[names_of(weights) for weights in orders], [layer.name for layer in model.layers], model.predict(X)]


@model_case
def nested_and_trained(keras):
    inner = network(keras, middle=[keras.layers.BatchNormalization()], kernel_regularizer="l2")
    x = keras.Input((3,))
    return trained(compiled(with_fixed_weights(keras.Model(x, keras.layers.Dense(2)(inner(x)))), keras))


@model_case
def nested_with_activity_regularizer(keras):
    inner, x = network(keras, activity_regularizer="l2"), keras.Input((3,))
    return trained(compiled(keras.Model(x, keras.layers.add([inner(x), inner(x)])), keras))


@model_case
def layer_in_two_nested_models(keras):
    shared, x = keras.layers.Dense(3, input_dim=3), keras.Input((3,))
    parts = [keras.Sequential([shared, keras.layers.Dense(1)])(x) for _ in range(2)]
    model = keras.Model(x, keras.layers.concatenate(parts))
    return [names_of(model.weights), names_of(model.trainable_weights), len(model.get_weights()), model.count_params()]


@model_case
def frozen_critic(keras):
    critic = compiled(network(keras), keras)
    actor = with_fixed_weights(keras.Sequential([keras.layers.Dense(3, input_dim=3)]))
    critic.trainable = False
    both = compiled(keras.Sequential([actor, critic]), keras)
    return [trained(both), trained(critic), names_of(both.weights)]


@model_case
def target_network(keras):
    model = nested_model(keras)
    target = keras.models.clone_model(model)
    target.set_weights([0.5 * weight for weight in model.get_weights()])
    return [target.predict(X), [layer.name for layer in target.layers]]


@model_case
def gradient_of_the_action(keras):
    K, critic = keras.backend, network(keras)
    return K.function([critic.input], K.gradients(critic.output, [critic.input]))([X])


@model_case
def optimizer_of_tensorflow(keras):
    model = network(keras)
    model.compile(tf.train.AdamOptimizer(0.1), "mse")
    return trained(model)


@model_case
def stored_whole(keras):
    x = keras.Input((3,))
    inner = network(keras, middle=[keras.layers.BatchNormalization()])
    model = keras.Model(x, keras.layers.Lambda(lambda q: q - q[:, :1] / 2)(inner(x)))
    model.compile(keras.optimizers.Adam(0.1), "logcosh", metrics=["mae"])
    trained(model)
    with tempfile.TemporaryDirectory() as folder:
        model.save(folder + "/model.h5")
        return trained(keras.models.load_model(folder + "/model.h5"))


@model_case
def stored_weights(keras):
    """Each library has its own format for a name without `.h5`."""
    model, twin = nested_model(keras), nested_model(keras)
    twin.set_weights([0 * weight for weight in twin.get_weights()])
    with tempfile.TemporaryDirectory() as folder:
        model.save_weights(folder + "/actor.ckpt")
        model.save_weights(folder + "/critic")
        twin.load_weights(folder + "/critic")
        return [sorted(name for name in tf.gfile.ListDirectory(folder) if "data" not in name), twin.predict(X)]


@model_case
def layer_of_its_own(keras):
    class Noisy(keras.layers.Layer):
        def build(self, shape):
            self.kernel = self.add_weight(
                name="kernel", shape=(int(shape[1]), 2), initializer=Halves(), regularizer=Cubes()
            )
            self.count = self.add_weight(name="count", shape=(), initializer="zeros", trainable=False)

        def call(self, x):
            self.add_update([tf.assign_add(self.count, 1)], x)
            return keras.backend.in_train_phase(2.0, 1.0) * keras.backend.dot(x, self.kernel)

        def compute_output_shape(self, shape):
            return shape[0], 2

    class Halves(keras.initializers.Initializer):
        def __call__(self, shape, dtype=None, partition_info=None):
            return keras.backend.constant(0.5, shape=shape)

    class Cubes(keras.regularizers.Regularizer):
        def __call__(self, weights):
            return keras.backend.sum(weights**3)

    model = compiled(keras.Sequential([Noisy(input_shape=(3,))]), keras)
    return [trained(model), names_of(model.weights), model.predict(X)]


@model_case
def subclass(keras):
    class Actor(keras.Model):
        def __init__(self):
            super().__init__()
            self.norm = keras.layers.BatchNormalization()
            self.head = keras.layers.Dense(2, kernel_initializer="ones")

        def call(self, x):
            return self.head(self.norm(x))

    model = compiled(Actor(), keras)
    return [trained(model, X[:, :2]), names_of(model.weights)]


@model_case
def layers_on_placeholders(keras):
    x = tf.placeholder(tf.float32, [None, 3])
    with tf.variable_scope("actor"):
        keras.layers.Dense(2)(keras.layers.BatchNormalization()(keras.layers.Dense(2)(x), training=True))
    return [names_of(tf.global_variables()), names_of(tf.trainable_variables()), len(tf.get_collection("update_ops"))]


@model_case
def feature_columns(keras):
    columns = [tf.feature_column.numeric_column(name) for name in "ba"]
    return keras.backend.eval(keras.layers.DenseFeatures(columns)({"a": X[:, :1], "b": X[:, 1:2]}))


def public_names():
    return listed_names("keras_training", ["optimizers", "optimizers.schedules"])


OPTIONS = {
    "Adam": {"amsgrad": True, "beta_1": 0.5, "epsilon": 0.01},
    "Ftrl": {"l1_regularization_strength": 0.01, "l2_regularization_strength": 0.1},
    "RMSprop": {"rho": 0.99, "epsilon": 0.1},
    "SGD": {"momentum": 0.9, "nesterov": True},
}
CASES = {f"{prefix}.Model {name}": case(prefix, run) for prefix in LIBRARIES for name, run in MODEL_CASES.items()}
CASES["keras.optimizers.Adam repeated"] = case("keras", steps_of_adam)
for full_name in public_names():
    prefix, module, name = split(full_name)
    if module == "optimizers.schedules" and name.endswith("Decay"):
        CASES[full_name] = case(prefix, schedule, name)
    elif name.lower() in ("adadelta", "adagrad", "adam", "adamax", "ftrl", "nadam", "rmsprop", "sgd"):
        CASES[f"{full_name} by name"] = case(prefix, by_name, name)
        if name.islower():
            continue
        CASES[f"{full_name} options"] = case(prefix, with_optimizer, name, **OPTIONS.get(name, {}))
        CASES[f"{full_name} clipnorm"] = case(prefix, with_optimizer, name, lr=0.1, clipnorm=0.1)
        CASES[f"{full_name} decay"] = case(prefix, with_optimizer, name, lr=0.1, decay=0.5, clipvalue=0.05)
        CASES[f"{full_name} get_updates"] = case(prefix, with_get_updates, name)
        CASES[f"{full_name} get_gradients"] = case(prefix, clipped_gradients, name)
        CASES[f"{full_name} embedding"] = case(prefix, with_embedding, name)
        if prefix == "tf.keras":
            CASES[f"{full_name} apply_gradients"] = case(prefix, applied_gradients, name)
            CASES[f"{full_name} minimize"] = case(prefix, applied_gradients, name, minimize=True)
