"""`Model.export`, with each result run by its own runtime."""

import itertools
from collections import namedtuple

import numpy as np
import onnxruntime
import pytest
import tensorflow as tf2
import tensorflow.compat.v1 as tf
from ai_edge_litert.interpreter import Interpreter
from scipy import stats

from basic_model import InputError
from basic_model.exports import onnx
from basic_model.graph.norms import batch_norm
from tests.helpers.marks import long_for
from tests.helpers.models import model_of

# Large, like those from the clock. ONNX Runtime's generator gives correlated streams for seeds such as 5 and 10.
SEEDS = itertools.count(912_873_461, 10_007)
FILES = long_for([".onnx", ".tflite"], ".tflite")
FORMATS = ["", *FILES]
X = np.random.default_rng(0).normal(size=(5, 3)).astype(np.float32)


def loaded(path):
    if path.suffix == ".onnx":
        # ONNX Runtime takes its seed once in each process, so this stands for a new process.
        onnxruntime.set_seed(next(SEEDS))
        session = onnxruntime.InferenceSession(path)
        names = [item.name for item in session.get_outputs()]
        return lambda **inputs: dict(zip(names, session.run(names, inputs), strict=True))
    if path.suffix == ".tflite":
        return Interpreter(str(path)).get_signature_runner()
    saved = tf2.saved_model.load(str(path))

    def run(**inputs):
        outputs = saved.signatures["serving_default"](**{name: tf.constant(item) for name, item in inputs.items()})
        return {name: item.numpy() for name, item in outputs.items()}

    return run


def assert_close(found, expected):
    assert found.keys() == expected.keys()
    for name, values in expected.items():
        np.testing.assert_allclose(found[name], values, atol=1e-4, err_msg=name)


@pytest.mark.parametrize("suffix", FORMATS)
def test_nests_integers_unknown_sizes_and_givens(suffix, tmp_path):
    table = np.float32(np.arange(12).reshape(4, 3))

    def build(model):
        x = tf.placeholder(tf.float32, [None, 3], "x")
        tokens = tf.placeholder(tf.int32, [None, None], "tokens")
        scale, shift = tf.placeholder(tf.float32, [], "scale"), tf.placeholder(tf.float32, [], "shift")
        total = scale * x + tf.reduce_sum(tf.gather(tf.Variable(table), tokens), 1) + shift
        pair = namedtuple("Pair", "best mean")(tf.argmax(total, 1), tf.reduce_mean(total))
        outputs = {"total": total, "pair": pair, "list": [tf.log(x * x), None, tf.transpose(x)]}
        model.predict = model.function([x, tokens, scale], outputs, givens={shift: 10, scale: 1})

    with model_of(build) as model:
        run = loaded(model.export(tmp_path / f"model{suffix}", model.predict))
    tokens = np.int32([[3, 0]] * 5)
    total = 2 * X + table[3] + table[0] + 10
    expected = {"total": total, "pair_best": total.argmax(1), "pair_mean": total.mean()}
    assert_close(
        run(x=X, tokens=tokens, scale=np.array(2, np.float32)), expected | {"list_0": np.log(X * X), "list_2": X.T}
    )


def trained(model):
    x = tf.placeholder(tf.float32, [None, 3], "x")
    model._training = tf.placeholder_with_default(False, [], "training")
    y = model.dense(model.dense_norm_activation(x, 4, norm=batch_norm), 2)
    loss = tf.reduce_mean(tf.square(y - 1))
    model.train = model.function([x], loss, [model._optimization_op(loss)[-1]], {model.training: True})
    model.predict = model.function([x], y)
    model.both = model.function([x], [y, x], [tf.Variable(0).assign_add(1)])


@pytest.mark.parametrize("suffix", long_for(["", ".onnx", ".tflite"], "", ".tflite"))
def test_batch_norm_and_averages_are_as_the_function_has_them(suffix, tmp_path):
    with model_of(trained, {"learning_rate": 0.1, "ema_decay": 0.9}) as model:
        for _ in range(5):
            model.train(X + 3)
        before = model.sess.run(model.global_variables)
        run = loaded(model.export(tmp_path / f"now{suffix}", model.both))
        np.testing.assert_equal(model.sess.run(model.global_variables), before)
        assert_close(run(x=X), {"output_0": model.predict(X), "output_1": X})
        with model.averaged():
            averaged = loaded(model.export(tmp_path / f"averaged{suffix}", model.predict))
            assert_close(averaged(x=X), {"output": model.predict(X)})
        assert not np.allclose(averaged(x=X)["output"], model.predict(X), atol=1e-3)


def test_a_saved_model_keeps_its_updates_and_a_file_refuses_them(tmp_path):
    def build(model):
        amount, total = tf.placeholder(tf.float32, [], "amount"), tf.Variable(1.0)
        model.add = model.function([amount], total, [total.assign_add(amount)])

    with model_of(build) as model:
        run = loaded(model.export(tmp_path / "saved", model.add))
        assert [run(amount=2.0)["output"] for _ in range(3)] == [1, 3, 5]
        with pytest.raises(InputError, match=r"updates change .*Variable"):
            model.export(tmp_path / "model.onnx", model.add)
        assert model.add(0) == 1


def test_what_cannot_be_exported_is_refused_with_nothing_written(tmp_path, monkeypatch):
    def build(model):
        x, free = tf.placeholder(tf.float32, [None], "x"), tf.placeholder(tf.float32, name="free")
        model.python = model.function([x], tf.py_func(np.abs, [x], tf.float32))
        model.nothing = model.function([x], [])
        model.free = model.function([free], tf.reduce_sum(free))
        model.sevens = model.function([x], tf.reshape(x, [7, 2]))

    with model_of(build) as model, model_of(build) as other:
        refused = {
            "calls Python": model.python,
            "no outputs": model.nothing,
            "how many axes": model.free,
            "examples=": model.sevens,
            "another model's": other.free,
            "model.function": print,
        }
        for problem, function in refused.items():
            with pytest.raises(InputError, match=problem):
                model.export(tmp_path / "model.onnx", function)
        with monkeypatch.context() as patch:
            patch.setattr(onnx, "load", lambda _: lambda inputs: {"output": np.float32(-1)})
            with pytest.raises(InputError, match="acts differently on 1 of 1"):
                model.export(tmp_path / "model.onnx", model.free, {"free": X})
        assert not list(tmp_path.iterdir())
        run = loaded(model.export(tmp_path / "model.onnx", model.sevens, {"x": np.ones(14)}))
    assert run(x=np.arange(14, dtype=np.float32))["output"][6].tolist() == [12, 13]


LOGITS = np.log(np.float32([0.2, 0.5, 0.3]))
UNIFORM, NORMAL, TRUNCATED = stats.uniform(), stats.norm(), stats.truncnorm(-2, 2)
CLASSES, DICE = (
    stats.rv_discrete(values=(range(3), np.exp(LOGITS.astype(float)) / np.exp(LOGITS.astype(float)).sum())),
    stats.randint(1, 7),
)


def draws(model, x):
    random, shape, logits = model.random, tf.shape(x), x[:, None] + LOGITS
    return {
        "uniform": (random.uniform(shape), UNIFORM),
        "uniform_again": (random.uniform(shape), UNIFORM),
        "normal": (random.normal(shape), NORMAL),
        "truncated": (random.truncated_normal(shape), TRUNCATED),
        "classes": (random.categorical(logits), CLASSES),
        "dice": (random.uniform(shape, 1, 7, tf.int32), DICE),
        "tf_uniform": (tf.random.uniform(shape, seed=1), UNIFORM),
        "tf_normal": (tf.random.normal(shape), NORMAL),
        "tf_truncated": (tf.random.truncated_normal(shape), TRUNCATED),
        "tf_classes": (tf.random.categorical(logits, 2)[:, 1], CLASSES),
        "tf_dice": (tf.random.uniform(shape, 1, 7, tf.int32), DICE),
    }


@pytest.mark.parametrize("suffix", FORMATS)
@pytest.mark.parametrize("length", [pytest.param(3, marks=pytest.mark.long), 12])
def test_recurrent_layers_that_are_trained_export_for_any_batch_size(length, suffix, tmp_path):
    def build(model):
        x, masks = (
            tf.placeholder(tf.float32, [None, length, 3], "x"),
            tf.placeholder(tf.float32, [None, length], "masks"),
        )
        y, _ = model.gru(model.lstm(x, 4, return_sequences=True, masks=masks)[0], 2)
        model._optimization_op(tf.reduce_sum(y))
        model.predict = model.function([x, masks], y)

    x = np.random.default_rng(0).normal(size=(5, length, 3)).astype(np.float32)
    masks = (x[..., 0] > -1).astype(np.float32)
    with model_of(build) as model:
        run = loaded(model.export(tmp_path / f"model{suffix}", model.predict))
        np.testing.assert_allclose(run(x=x, masks=masks)["output"], model.predict(x, masks), atol=1e-5)


def draws_in_control_flow(model, x):
    def step(index, total):
        return index + 1, total + (model.random.normal(tf.shape(x)) + tf.random.normal(tf.shape(x))) / 8**0.5

    def chosen():
        return tf.cond(tf.reduce_sum(x) < 1e9, lambda: x + model.random.uniform(tf.shape(x)), lambda: x), UNIFORM

    looped = tf.while_loop(lambda index, _: index < 4, step, [0, x])[1]
    return {"looped": (looped, NORMAL), "chosen": chosen(), "chosen_alike": chosen()}


@pytest.mark.parametrize("suffix", FILES)
@pytest.mark.parametrize("make", [draws, pytest.param(draws_in_control_flow, marks=pytest.mark.long)])
def test_draws_are_fresh_independent_and_of_their_distributions(make, suffix, tmp_path):
    def build(model):
        x = tf.placeholder(tf.float32, [None], "x")
        model.drawn = make(model, x)
        model.draw = model.function([x], {name: tensor for name, (tensor, _) in model.drawn.items()})

    with model_of(build, {"seed": 0}) as model:
        path = model.export(tmp_path / f"model{suffix}", model.draw)
    run, zeros = loaded(path), np.zeros(20_000, np.float32)
    calls = [run(x=zeros), run(x=zeros), loaded(path)(x=zeros)]
    # Each bound is over seven standard errors.
    for name, (_, distribution) in model.drawn.items():
        points = distribution.ppf([0.05, 0.3, 0.6, 0.95])
        shares = (calls[0][name][:, None] <= points).mean(0)
        np.testing.assert_allclose(shares, distribution.cdf(points), atol=0.026, err_msg=name)
    correlations = np.corrcoef([values for call in calls for values in call.values()])
    np.testing.assert_allclose(correlations, np.eye(len(correlations)), atol=0.055)


@pytest.mark.long
@pytest.mark.parametrize("suffix", [".onnx", ".tflite"])
def test_a_rare_class_is_still_drawn(suffix, tmp_path):
    def build(model):
        x = tf.placeholder(tf.float32, [None], "x")
        model.draw = model.function([x], model.random.categorical(x[:, None] + [0.0, -10.0]))

    with model_of(build, {"seed": 0}) as model:
        run = loaded(model.export(tmp_path / f"model{suffix}", model.draw))
    assert 40 < run(x=np.zeros(2_000_000, np.float32))["output"].sum() < 160


@pytest.mark.long
@pytest.mark.parametrize("suffix", [".onnx", ".tflite"])
def test_layers_in_bfloat16_are_exported_in_float32(suffix, tmp_path):
    def build(model):
        x = tf.placeholder(tf.float32, [None, 3], "x")
        model.predict = model.function([x], model.dense(x, 2))

    with model_of(build, {"precision": "bfloat16"}) as model:
        run = loaded(model.export(tmp_path / f"model{suffix}", model.predict))
        kernel = model.sess.run(model.trainable_variables[0])
    np.testing.assert_allclose(run(x=X)["output"], X @ kernel, atol=1e-5)


@pytest.mark.long
def test_float64_inside_a_loop_is_exported_to_litert_in_float32(tmp_path):
    def build(model):
        x = tf.placeholder(tf.float64, [None, 3], "x")
        _, y = tf.while_loop(lambda n, _: n < 3, lambda n, y: (n + 1, 0.5 * y + 1), (0, x))
        model.predict = model.function([x], y)

    with model_of(build) as model:
        run = loaded(model.export(tmp_path / "model.tflite", model.predict))
    np.testing.assert_allclose(run(x=X)["output"], X / 8 + 1.75, atol=1e-5)
