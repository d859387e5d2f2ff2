"""Initializers and random ops, and what a seed fixes."""

import functools

import numpy as np
import tensorflow as tf
from observing import generated, listed, resolve, side_by_side
from tensorflow.contrib import layers

NAMES = listed("tf_seeds", "initializers", "random", "keras.initializers")
LOGITS = [[0.0, 1.0, -1.0, 0.5], [-1e9, 0.0, -np.inf, 0.0]]


def public_names():
    return NAMES


def drawn(build, graph_seed=None):
    """Two runs in a session, and whether a second session repeats the first."""
    tf.set_random_seed(graph_seed)
    draws = tf.nest.flatten(build())
    runs = []
    for _ in range(2):
        with tf.Session() as session:
            session.run(tf.global_variables_initializer())
            runs.append([session.run(draws), session.run(draws)])
    return {"runs": runs[0], "repeats": same(*runs)}


def same(first, second):
    return np.array_equal(side_by_side(tf.nest.flatten(first)), side_by_side(tf.nest.flatten(second)))


def pattern(build, graph_seed):
    """Which draws equal which: of two ops, two runs, two sessions, two graphs and another seed."""

    def draws(seed):
        with tf.Graph().as_default():
            tf.set_random_seed(seed)
            ops = [build(), build()]
            found = []
            for _ in range(2):
                with tf.Session() as session:
                    session.run(tf.global_variables_initializer())
                    found += [*session.run(ops), session.run(ops[0])]
            return found

    found = draws(graph_seed) + draws(graph_seed)[:1] + draws(graph_seed and graph_seed + 1)[:1]
    return [next(index for index, other in enumerate(found) if same(draw, other)) for draw in found]


def filled(initializer, shapes=((3, 4), (3, 4), (2, 2, 3, 2))):
    return [tf.get_variable(f"w{index}", shape, initializer=initializer) for index, shape in enumerate(shapes)]


RANDOM = "(?i:glorot_?(normal|uniform)|(he|lecun)_(normal|uniform)|orthogonal|random_?(normal|uniform)|"
RANDOM += "truncated_?normal|uniform(_unit_scaling)?|normal|variance_?scaling)"
WITH_OP_SEEDS = {
    rf"initializers\.{RANDOM}": lambda f: filled(f(seed=3)),
    "[cC]onstant": lambda f: filled(f([1.0, 2.0, 3.0]), [(3,), (2, 3)]),
    "[oO]nes|[zZ]eros": lambda f: filled(f()),
    "[iI]dentity": lambda f: filled(f(2.0), [(2, 3)]),
    "variance_scaling": {"untruncated": lambda f: filled(f(2.0, "fan_out", "untruncated_normal", 0))},
    r"random\.(normal|truncated_normal|uniform)": {
        "": lambda f: f([5], 1.0, 2.0, seed=3),
        "from seed 0": lambda f: f([5], seed=0, dtype=tf.float64),
    },
    r"random\.uniform": {"of integers": lambda f: f([9], 0, 5, tf.int64, 2**40)},
    r"random\.(categorical|multinomial)": lambda f: f(LOGITS, 6, seed=3),
    r"random\.gamma": lambda f: f([3], [0.3, 1.0, 4.0], 2.0, seed=3),
    r"random\.poisson": lambda f: f([0.5, 40.0], [4], seed=3),
    r"random\.shuffle": lambda f: f(tf.range(9), seed=3),
    "stateless_(normal|truncated_normal|uniform)": lambda f: f([5], [1, 2]),
    "stateless_(categorical|multinomial)": lambda f: f(LOGITS, 6, [1, 2]),
    "get_seed": lambda f: tf.constant([f(3), f(-1), f(0)], tf.int64),
}


def observations():
    return tf.placeholder_with_default(np.ones([2, 4], np.float32), [None, 4])


def by_hand():
    hidden = tf.nn.relu(tf.matmul(observations(), tf.Variable(tf.truncated_normal([4, 3]))) + tf.Variable(tf.zeros(3)))
    return tf.matmul(hidden, tf.get_variable("w", [3, 2], initializer=layers.xavier_initializer()))


def actor():
    options = {
        "kernel_initializer": tf.random_normal_initializer(0, 0.3),
        "bias_initializer": tf.constant_initializer(1),
    }
    return tf.layers.dense(tf.layers.dense(observations(), 5, tf.nn.relu, **options), 2, tf.nn.softmax, **options)


def online_and_target():
    return [tf.make_template(name, actor)() for name in ("online", "target")]


def gaussian_policy():
    mean = tf.layers.dense(observations(), 2, tf.tanh, kernel_initializer=tf.orthogonal_initializer())
    return mean + tf.random_normal(tf.shape(mean)) * tf.exp(tf.get_variable("log_std", [2]))


# The graph's seed alone gives 1.15's numbers while the graph has as many ops as it had there.
WITH_THE_GRAPHS_SEED = {
    "random.set_random_seed": lambda: [tf.random_normal([3]), tf.random_normal([3]), tf.random_normal([3], seed=1)],
    "random.set_random_seed for variables": by_hand,
    "random.set_random_seed for dense layers": online_and_target,
    "random.set_random_seed for fully_connected": lambda: layers.stack(observations(), layers.fully_connected, [9, 4]),
    "random.set_random_seed for Keras": lambda: tf.keras.layers.Dense(2)(tf.keras.layers.Dense(3)(observations())),
    "random.set_random_seed for a Gaussian policy": gaussian_policy,
    "random.set_random_seed for a discrete policy": lambda: tf.multinomial(tf.log(actor()), 6),
}


def from_dataset(make):
    return make(tf.data.Dataset.range(40)).batch(40).repeat().make_one_shot_iterator().get_next()


def in_a_loop(seed):
    return tf.map_fn(lambda x: x + tf.random_normal([], seed=seed), tf.zeros(9), parallel_iterations=1)


def from_cell(seed):
    cell = tf.nn.rnn_cell.BasicRNNCell(40, activation=tf.ones_like, name=tf.get_default_graph().unique_name("cell"))
    return tf.nn.rnn_cell.DropoutWrapper(cell, 1.0, 0.5, seed=seed)(tf.ones([1, 1]), tf.ones([1, 40]))[0]


def sampler(name, *args):
    return lambda seed: resolve(name)(*args).sample(40, seed=seed)


def keras_layer(name, *args):
    return lambda seed: resolve(f"keras.layers.{name}")(*args, seed=seed)(tf.ones([1, 40]), training=True)


def with_initializer(name):
    return lambda seed: tf.layers.dense(observations(), 3, kernel_initializer=resolve(name)(seed=seed))


SOURCES = {
    "random.uniform": lambda seed: tf.random_uniform([9], seed=seed),
    "random.normal in a loop": in_a_loop,
    "nn.dropout": lambda seed: tf.nn.dropout(tf.ones(40), 0.5, seed=seed),
    "layers.dropout": lambda seed: tf.layers.dropout(tf.ones(40), seed=seed, training=True),
    "contrib.layers.dropout": lambda seed: layers.dropout(tf.ones(40), seed=seed),
    "nn.rnn_cell.DropoutWrapper": from_cell,
    "keras.layers.Dropout": keras_layer("Dropout", 0.5),
    "layers.dense": lambda seed: tf.layers.dense(observations(), 3),
    "layers.conv2d": lambda seed: tf.layers.conv2d(tf.ones([1, 2, 2, 1]), 3, 2),
    "keras.layers.Dense": lambda seed: tf.keras.layers.Dense(3)(observations()),
    "keras.layers.GRU": lambda seed: tf.keras.layers.GRU(2, unroll=True)(tf.ones([1, 2, 1])),
    "keras.layers.GaussianNoise": lambda seed: tf.keras.layers.GaussianNoise(1.0)(tf.ones([1, 9]), training=True),
    "keras.initializers.he_normal": with_initializer("keras.initializers.he_normal"),
    "contrib.layers.xavier_initializer": with_initializer("contrib.layers.xavier_initializer"),
    "random_crop": lambda seed: tf.random_crop(tf.reshape(tf.range(10**6), [1000, 1000]), [1, 1], seed=seed),
    "data.Dataset.shuffle": lambda seed: from_dataset(lambda data: data.shuffle(40, seed)),
    "data.Dataset.map": lambda seed: from_dataset(lambda data: data.map(lambda _: tf.random_normal([], seed=seed))),
    "distributions.Normal": sampler("distributions.Normal", 0.0, 1.0),
    "contrib.distributions.Categorical": sampler("contrib.distributions.Categorical", [0.0] * 5),
    "tfp.distributions.MultivariateNormalDiag": sampler("tfp.distributions.MultivariateNormalDiag", [0.0], [1.0]),
    "tfp.distributions.Beta": sampler("tfp.distributions.Beta", 2.0, 2.0),
}
SEEDS = {"unseeded": (None, None), "by the graph's seed": (1, None), "by its own seed": (None, 3), "by both": (1, 3)}

CASES = {
    **generated(NAMES, WITH_OP_SEEDS, drawn),
    **{name: functools.partial(drawn, build, 7) for name, build in WITH_THE_GRAPHS_SEED.items()},
    **{
        f"{name} repeating, {label}": functools.partial(pattern, functools.partial(build, seed), graph_seed)
        for name, build in SOURCES.items()
        for label, (graph_seed, seed) in SEEDS.items()
    },
}
LEFT_OUT = {
    r"initializers\.(.*variables|tables_initializer)": "it runs the initializers of others",
    r"keras\.initializers\.(Initializer|get|(de)?serialize)": "it makes no values",
    r"random\..*_candidate_sampler": "tf_nn has it",
}
QUICK = r"random\.set_random_seed.*|initializers\.orthogonal|layers\.dropout repeating, by the graph's seed"
