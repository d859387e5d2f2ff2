"""One table over every layer."""

import inspect

import numpy as np
import pytest
import tensorflow.compat.v1 as tf

from basic_model import Layer
from tests.helpers.marks import long_for
from tests.helpers.models import assert_same, folders, model_of, names, values

VECTOR, SEQUENCE, IMAGE = (3,), (3, 2), (4, 4, 8)


def under(scope, variables):
    return [f"{scope}/{name}" for name in variables.split()]


def dense(scope):
    return under(scope, "kernel bias")


def spectral(scope):
    return under(scope, "weight u bias")


def layer_norm(scope="LayerNorm"):
    return under(scope, "beta gamma")


def batch_norm(scope=""):
    return under(f"{scope}batch_normalization", "gamma beta moving_mean moving_variance")


def fixup(scope):
    return under(scope, "bias1 bias2 bias3 bias4 scale conv2d/kernel conv2d_1/kernel")


NOISY = dense("dense") + under("noisy_0", "noisy_w noisy_b")
BLOCKS = "block_0_16", "block_1_32", "block_2_32"
# name: (input shape, how it is called, output shape, variables)
LAYERS = {
    "dense": (SEQUENCE, lambda f, m, x: f(x, 4), (3, 4), dense("dense")),
    "sndense": (VECTOR, lambda f, m, x: f(x, 4), (4,), spectral("sndense_0")),
    "conv": (IMAGE, lambda f, m, x: f(x, 2, [3, 2], 2, "Reflect"), (2, 2, 2), dense("conv2d")),
    "snconv": (IMAGE, lambda f, m, x: f(x, 2, (3, 3), padding="VALID"), (2, 2, 2), spectral("snconv_0")),
    "convtrans": (IMAGE, lambda f, m, x: f(x, 2, 3, 2, "valid"), (9, 9, 2), dense("conv2d_transpose")),
    "snconvtrans": (IMAGE, lambda f, m, x: f(x, 2, 3, 2, "symmetric"), (8, 8, 2), spectral("snconvtrans_0")),
    "dense_norm_activation": (VECTOR, lambda f, m, x: f(x, 4), (4,), dense("dense") + layer_norm()),
    "conv_norm_activation": (IMAGE, lambda f, m, x: f(x, 2, 3), (4, 4, 2), dense("conv2d") + batch_norm()),
    "convtrans_norm_activation": (
        IMAGE,
        lambda f, m, x: f(x, 2, 3, 1),
        (4, 4, 2),
        dense("conv2d_transpose") + batch_norm(),
    ),
    "layer_norm_activation": (VECTOR, lambda f, m, x: f(x, lambda y: m.dense(y, 4), name="a"), (4,), dense("a/dense")),
    "upsample_conv": (IMAGE, lambda f, m, x: f(x, 2, 3, 1), (8, 8, 2), spectral("upsample_conv_0/Conv")),
    "residual": (
        VECTOR,
        lambda f, m, x: f(x, lambda y: m.dense(y, 3)),
        (3,),
        batch_norm("residual_0/NormAct_1/")
        + batch_norm("residual_0/NormAct_2/")
        + dense("residual_0/dense")
        + dense("residual_0/dense_1"),
    ),
    "upsample_residual": (
        IMAGE,
        lambda f, m, x: f(x, 2, "same", False, None),
        (8, 8, 2),
        [
            name
            for scope in ("UpsampleConv/Conv", "Conv", "UpsampleConv1x1/Conv")
            for name in dense(f"residual_0/{scope}")
        ],
    ),
    "impala_residual": (
        IMAGE,
        lambda f, m, x: f(x),
        IMAGE,
        dense("impala_residual_0/conv2d") + dense("impala_residual_0/conv2d_1"),
    ),
    "fixup_residual": (IMAGE, lambda f, m, x: f(x), IMAGE, fixup("fixup_residual_0")),
    "impala_cnn": (
        IMAGE,
        lambda f, m, x: f(x),
        (256,),
        [name for b in BLOCKS for name in dense(f"{b}/conv2d") + fixup(f"{b}/residual_1") + fixup(f"{b}/residual_2")]
        + dense("dense"),
    ),
    "noisy": (VECTOR, lambda f, m, x: f(x, 4), (4,), NOISY),
    "noisy2": (VECTOR, lambda f, m, x: f(x, 4), (4,), NOISY),
    "noisy_norm_activation": (VECTOR, lambda f, m, x: f(x, 4), (4,), NOISY + layer_norm()),
    "lstm": (SEQUENCE, lambda f, m, x: f(x, 4, True)[0], (3, 4), under("lstm", "kernel recurrent_kernel bias")),
    "gru": (SEQUENCE, lambda f, m, x: f(x, 4)[0], (4,), under("gru", "kernel recurrent_kernel bias")),
    "lstm_norm": (
        SEQUENCE,
        lambda f, m, x: f(x, 4, x[..., 0] > -1)[0],
        (3, 4),
        under("lstm_norm", "x_w x_g x_b h_w h_g h_b b c_g c_b"),
    ),
    "attention": (SEQUENCE, lambda f, m, x: f(m.dense(x, 2), x, x, [1, 0, 1]), SEQUENCE, dense("dense")),
    "multihead_attention": (
        SEQUENCE,
        lambda f, m, x: f(x, 2, 3, 2),
        (3, 6),
        dense("multihead_attention_0/dense") + layer_norm("multihead_attention_0/LayerNorm"),
    ),
    "conv_attention": (
        IMAGE,
        lambda f, m, x: f(x, sn=False),
        IMAGE,
        under("conv_attention_0", "f/kernel g/kernel h/kernel o/kernel gamma"),
    ),
    "embedding": (VECTOR, lambda f, m, x: f(tf.argmax(x, 1), 3, 2, True), (2,), under("embedding", "embedding_map u")),
}
PENALISED = ("kernel", "recurrent_kernel", "weight", "noisy_w", "x_w", "h_w")


def build(layer, again=False, args=None, **options):
    shape, call, _, _ = LAYERS[layer]

    def graph(model):
        model._training, model.x = True, tf.placeholder(tf.float32, [None, *shape])
        for reuse in [False, True][: 1 + again]:
            for kind in LAYERS:
                model.reset_counter(kind)
            with tf.variable_scope("net", reuse=reuse):
                model.y = call(getattr(model, layer), model, model.x)
        model.made, model.penalty = model.global_variables, model.l2_loss
        loss = tf.reduce_mean(tf.square(model.y - 1))
        model.gradients = tf.gradients(loss, model.trainable_variables)
        if not again:
            model.train = model.function([model.x], loss, [model._optimization_op(loss)[-1]])

    return model_of(graph, {"weight_decay": 0.5, "epsilon": 1e-2, **(args or {})}, **options)


def inputs(layer, *leading):
    return np.random.default_rng(0).standard_normal((*leading, *LAYERS[layer][0]), np.float32)


def test_the_table_has_every_layer():
    methods = {name for name, _ in inspect.getmembers(Layer, inspect.isfunction) if not name.startswith("_")}
    assert methods - {"get_name", "reset_counter"} == LAYERS.keys()


@pytest.mark.parametrize("layer", LAYERS)
def test_names_reuse_batch_and_gradients(layer):
    _, _, shape, variables = LAYERS[layer]
    with build(layer, again=True) as model:
        assert sorted(names(model.made)) == sorted(f"model/net/{name}" for name in variables)
        assert model.y.shape.as_list() == [None, *shape]
        assert model.sess.run(model.y, {model.x: inputs(layer, 1)}).shape == (1, *shape)
        gradients = model.sess.run(model.gradients, {model.x: inputs(layer, 5)})
        assert all(np.isfinite(gradient).all() for gradient in gradients)
        assert any(gradient.any() for gradient in gradients)
        squares = sum(np.sum(value**2) for name, value in values(model).items() if name.split("/")[-1] in PENALISED)
        assert model.sess.run(model.penalty) == pytest.approx(0.5 * squares, rel=1e-4)


# One layer stands for each kind of state: spectral vectors, moving averages, noise, loops and sparse updates.
OF_EACH_KIND = {"dense", "snconv", "conv_norm_activation", "noisy", "lstm", "conv_attention", "embedding"}


@pytest.mark.parametrize("layer", long_for(LAYERS, *LAYERS.keys() - OF_EACH_KIND))
def test_after_a_restore_repeat_equals_single_calls(layer, tmp_path):
    stack = inputs(layer, 3, 5)
    with build(layer, args=folders(tmp_path), save=True) as model:
        model.train(stack[0])
        model.save()
        losses, expected = [model.train(x) for x in stack], values(model)
        model.restore()
        np.testing.assert_allclose(model.train.repeat(stack), losses, rtol=1e-3)
        assert_same(values(model), expected, 1e-3)
