import numpy as np
import tensorflow.compat.v1 as tf

from basic_model import Model, Module


def model_of(build, args=None, name="model", **options):
    """A Model whose `_build_graph` is `build`."""
    cls = type("Built", (Model,), {"_build_graph": build})
    return cls(name, {"learning_rate": 0.01, "seed": 0, **(args or {})}, verbose=False, **options)


def module_of(build, name, args=None, **options):
    return type("Built", (Module,), {"_build_graph": build})(name, args or {"learning_rate": 0.01}, **options)


def aligned_ones(*shape):
    """TensorFlow borrows only an aligned array."""
    memory = np.ones(np.prod(shape) + 16, np.float32)
    return memory[-memory.ctypes.data % 64 // 4 :][: np.prod(shape)].reshape(shape)


def regression(model):
    model.x = tf.placeholder(tf.float32, [None, 3], "x")
    model.y = model.dense(tf.tanh(model.dense(model.x, model.args.get("units", 4))), 1)
    model.loss = tf.reduce_mean(tf.square(model.y - 1))
    model.train_op = model._optimization_op(model.loss, opt_step=True)[-1]
    model.train = model.function([model.x], model.loss, [model.train_op])


def folders(path, name="run"):
    return {"model_name": name, "model_root_dir": str(path), "log_root_dir": str(path)}


def names(variables):
    return [variable.op.name for variable in variables]


def values(model):
    return model.sess.run({variable.op.name: variable for variable in model.global_variables})


def assert_same(actual, expected, tolerance=0.0):
    assert actual.keys() == expected.keys()
    for name in expected:
        np.testing.assert_allclose(actual[name], expected[name], rtol=tolerance, atol=tolerance, err_msg=name)


X = np.random.default_rng(0).standard_normal((8, 3), np.float32)


def linear(args=None, model_options=None, **options):
    """A model whose gradient is whatever is fed as `slope`."""

    def build(model):
        model.weight = tf.get_variable("weight", initializer=[1.0, 2.0])
        model.slope = tf.placeholder(tf.float32, [2])
        loss = tf.reduce_sum(model.weight * model.slope)
        _, model.rate, model.step, model.pairs, model.train_op = model._optimization_op(loss, **options)
        model.train = model.function([model.slope], [], [model.train_op])

    return model_of(build, args, **(model_options or {}))


def rates(model, updates):
    read = model.function([model.slope], model.rate, [model.train_op])
    return [read([1, 1]) for _ in range(updates)]
