"""What the recordings from TensorFlow 1.15 don't cover, against NumPy."""

import numpy as np
import pytest
import tensorflow.compat.v1 as tf

from basic_model import InputError
from tests.helpers.models import model_of, names
from utility import tf_utils

RNG = np.random.default_rng(0)


def evaluate(build, **inputs):
    """The layer's result on random weights, and those weights by their last name."""

    def graph(model):
        model.feeds = {tf.placeholder(tf.float32, [None, None, x.shape[2]]): x for x in inputs.values()}
        model.result = build(model, *model.feeds)

    with model_of(graph) as model, model.graph.as_default():
        weights = {v.op.name.split("/")[-1]: RNG.normal(size=v.shape) for v in model.trainable_variables}
        for variable, value in zip(model.trainable_variables, weights.values(), strict=True):
            variable.load(value, model.sess)
        return model.sess.run(model.result, model.feeds), weights


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def softmax(x):
    return np.exp(x) / np.exp(x).sum(-1, keepdims=True)


def test_lstm_with_masks_over_an_unknown_length():
    x, masks = RNG.normal(size=(2, 5, 3)), RNG.integers(0, 2, (2, 5, 1))
    (ys, (_, final)), w = evaluate(lambda m, x, masks: m.lstm(x, 4, True, masks=masks), x=x, masks=masks)
    h = c = np.zeros((2, 4))
    for time in range(5):
        h, c = h * masks[:, time], c * masks[:, time]
        i, f, g, o = np.split(x[:, time] @ w["kernel"] + h @ w["recurrent_kernel"] + w["bias"], 4, 1)
        c = sigmoid(f) * c + sigmoid(i) * np.tanh(g)
        h = sigmoid(o) * np.tanh(c)
        np.testing.assert_allclose(ys[:, time], h, atol=1e-5)
    np.testing.assert_allclose(final, [h, c], atol=1e-5)


def test_gru():
    x = RNG.normal(size=(2, 5, 3))
    (y, _), w = evaluate(lambda m, x: m.gru(x, 4), x=x)
    h = np.zeros((2, 4))
    for time in range(5):
        xz, xr, xh = np.split(x[:, time] @ w["kernel"] + w["bias"][0], 3, 1)
        hz, hr, hh = np.split(h @ w["recurrent_kernel"] + w["bias"][1], 3, 1)
        h = sigmoid(xz + hz) * h + (1 - sigmoid(xz + hz)) * np.tanh(xh + sigmoid(xr + hr) * hh)
    np.testing.assert_allclose(y, h, atol=1e-5)


@pytest.mark.parametrize("layer", ["lstm", "gru", "lstm_norm"])
def test_feeding_the_final_state_carries_a_sequence_on(layer):
    def graph(model):
        model.x = tf.placeholder(tf.float32, [None, None, 3])
        _, (model.initial, model.final) = getattr(model, layer)(model.x, 4)

    x = RNG.normal(size=(2, 6, 3))
    with model_of(graph) as model:
        half = model.sess.run(model.final, {model.x: x[:, :3]})
        carried = model.sess.run(model.final, {model.x: x[:, 3:], model.initial: half})
        np.testing.assert_allclose(carried, model.sess.run(model.final, {model.x: x}), atol=1e-5)


def test_multihead_attention_with_a_causal_mask():
    x, mask = RNG.normal(size=(2, 3, 4)), np.tril(np.ones((3, 3)))
    y, w = evaluate(lambda m, x: m.multihead_attention(x, 2, 3, 2, mask), x=x)
    z = x @ w["kernel"] + w["bias"]
    z = (z - z.mean(-1, keepdims=True)) / z.std(-1, keepdims=True) * w["gamma"] + w["beta"]
    heads = [np.split(head, [2, 4], -1) for head in np.split(z, 2, -1)]
    expected = [softmax(np.where(mask, q @ k.transpose(0, 2, 1) / np.sqrt(2), -np.inf)) @ v for q, k, v in heads]
    np.testing.assert_allclose(y, np.concatenate(expected, -1), atol=1e-4)


def test_a_query_that_sees_no_key_gives_zeros():
    y, _ = evaluate(lambda m, x: m.attention(x, x, x, [[0, 0], [1, 0]]), x=np.array([[[1.0], [2.0]]]))
    assert y.ravel().tolist() == [0, 1]


@pytest.mark.parametrize(
    ("size", "stride", "centered", "widths"), [(3, 1, False, (2, 0)), (3, 1, True, (1, 1)), (5, 2, False, (1, 2))]
)
def test_padding_and_upsampling(size, stride, centered, widths):
    x = RNG.normal(size=(1, 3, 4, 2)).astype(np.float32)
    expected = np.pad(x, [(0, 0), widths, widths, (0, 0)], "reflect")
    np.testing.assert_array_equal(tf_utils.padding(x, size, stride, "REFLECT", centered), expected)
    np.testing.assert_array_equal(tf_utils.upsample(x), x.repeat(2, 1).repeat(2, 2))


@pytest.mark.parametrize(("layer", "rank"), [("noisy", 1), ("noisy2", 3)])
def test_only_noisy_is_factorised(layer, rank):
    def graph(model):
        noise = getattr(model, layer)(tf.concat([tf.eye(3), tf.zeros([1, 3])], 0), 4, return_noise=True)[0]
        model.draws = (noise[:3] - noise[3]) / tf.trainable_variables(".*noisy_w")[0]

    with model_of(graph) as model:
        first, second = (model.sess.run(model.draws) for _ in range(2))
    assert np.linalg.matrix_rank(first, 1e-3) == rank
    assert (first != second).all()


def test_default_names_and_one_initializer_for_two_kernels():
    def graph(model):
        for name in None, "given", None:
            model.sndense(model.dense(tf.ones([1, 2]), 2, False), 2, False, name=name)

    with model_of(graph) as model:
        scopes = [name.split("/")[1] for name in names(model.trainable_variables)]
        assert scopes == ["dense", "sndense_0", "dense_1", "given", "dense_2", "sndense_1"]
        assert len(np.unique(model.sess.run(model.trainable_variables))) == 24


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda m: m.conv(tf.ones([1, 4, 4, 1]), 2, 3, padding="reflct"), "Did you mean 'reflect'"),
        (lambda m: m.conv(tf.ones([1, 4, 4, 1]), 2, [3, 3, 3]), "kernel_size must be"),
        (lambda m: m.conv(tf.ones([1, 4]), 2, 3), "takes .batch, height"),
        (lambda m: m.lstm(tf.ones([1, 4]), 2), "takes .batch, time"),
        (lambda m: m.dense(tf.placeholder(tf.float32, [1, None]), 2), "last axis"),
    ],
)
def test_bad_arguments_are_refused(call, message):
    with pytest.raises(InputError, match=message):
        model_of(call)
