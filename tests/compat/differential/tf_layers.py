"""`tf.layers`, and the layers, regularizers and initializers of `contrib.layers`."""

import functools

import numpy as np
import tensorflow as tf
from observing import UNSUPPORTED, exactly, fed, flag, generated, given, ids, listed, trained
from tensorflow.contrib import layers, slim

NAMES = listed("tf_layers", "layers", "contrib.layers")


def public_names():
    return NAMES


def maps(layer, **options):
    """An input of the rank that the layer's name says."""
    rank = {"1": 1, "3": 3}.get(layer.__name__.lower().replace("_transpose", "").replace("transpose", "")[-2], 2)
    return given(*[5, 4, 3][:rank], 2, **options)


def applied(layer, x, *args, training=None, **options):
    """A layer of `tf.layers`, as a class or as a function."""
    mode = {} if training is None else {"training": training}
    if isinstance(layer, type):
        return layer(*args, **options)(x, **mode)
    return layer(x, *args, **options, **mode)


def twice(layer, *args, **kwargs):
    return layer(layer(given(4, 4, 2), *args, **kwargs), *args, **kwargs)


def shared(layer, *args, key="scope"):
    return layer(layer(given(4, 4, 2), *args, **{key: "shared"}), *args, reuse=True, **{key: "shared"})


def in_scope(build, **options):
    with tf.variable_scope("inner", **options):
        return build()


def from_template(layer):
    network = tf.make_template("policy", lambda x: layer(layer(x, 3), 3))
    return network(network(given(3)))


def reused_by_scope(layer):
    return [in_scope(lambda: layer(layer(given(2), 2), 2), reuse=tf.AUTO_REUSE) for _ in range(2)]


def doubled(getter, *args, **kwargs):
    return 2 * getter(*args, **kwargs)


def penalties():
    return {"bias_regularizer": layers.l1_regularizer(0.2), "activity_regularizer": layers.l2_regularizer(0.3)}


def own_layer(base):
    class Gain(base):
        def build(self, shape):
            self.gain = self.add_variable("gain", [shape[-1].value])
            self.input_spec = tf.layers.InputSpec(ndim=2)

        def call(self, x):
            return x * self.gain + tf.get_variable("shift", [])

    return Gain()(Gain().apply(given(2)))


def regularized(regularizer):
    return layers.fully_connected(given(3), 2, weights_regularizer=regularizer, biases_regularizer=regularizer)


def with_penalty(apply_regularization):
    y = layers.fully_connected(given(3), 2)
    return y + apply_regularization(layers.l2_regularizer(0.3), tf.trainable_variables())


def slim_network():
    options = {"normalizer_fn": slim.batch_norm, "weights_regularizer": slim.l2_regularizer(0.1)}
    with slim.arg_scope([slim.conv2d, slim.conv2d_transpose, slim.separable_conv2d, slim.fully_connected], **options):
        x = slim.conv2d_transpose(slim.repeat(given(4, 4, 2), 2, slim.conv2d, 2, 3, scope="block"), 2, 2, 2)
        x = slim.avg_pool2d(slim.separable_conv2d(x, 2, 2, 1), 4, 4)
        return slim.dropout(slim.stack(slim.flatten(x), slim.fully_connected, [3, 2]), is_training=False)


def sparse_ids():
    return tf.SparseTensor([[0, 0], [0, 1], [0, 2], [2, 0]], tf.constant([1, 1, -1, 3], tf.int64), [3, 3])


def square(x):
    return tf.layers.dense(x, 2, tf.tanh, name="square")


CORE = {
    "[dD]ense": {
        "": lambda f: applied(f, applied(f, given(3), 4, tf.nn.relu), 2),
        "on one item": lambda f: applied(f, given(3, batch=1), 1, use_bias=False, name="value"),
        "on sequences": lambda f: applied(f, given(2, 3), np.int64(2)),
        "with penalties": lambda f: applied(f, given(3), 2, **penalties()),
        "with a constraint": lambda f: applied(f, given(3), 2, kernel_constraint=lambda w: tf.clip_by_norm(w, 0.5)),
        "frozen": lambda f: applied(f, given(3), 2, trainable=False, **penalties()),
        "of float64": lambda f: applied(f, tf.cast(given(3), tf.float64), 2),
        "with the scope's initializer": lambda f: in_scope(
            lambda: applied(f, given(3), 2), initializer=tf.ones_initializer(), regularizer=tf.nn.l2_loss
        ),
        "with a getter": lambda f: in_scope(lambda: applied(f, given(3), 2), custom_getter=doubled),
        "on resources": lambda f: in_scope(lambda: applied(f, given(3), 2), use_resource=True),
    },
    "dense": {
        "shared": lambda f: shared(f, 2, key="name"),
        "in a template": from_template,
        "reused by its scope": reused_by_scope,
    },
    r"(Separable|separable_)?[cC]onv\d[dD](_transpose|Transpose)?": {
        "": lambda f: applied(f, maps(f), 2, 2),
        "with strides": lambda f: applied(f, maps(f, batch=1), 1, 3, 2, "same", activation=tf.nn.elu, **penalties()),
    },
    r"(separable_)?conv[12]d": {"dilated": lambda f: f(maps(f), 2, 2, padding="SAME", dilation_rate=2)},
    "conv1d": {"causal": lambda f: f(maps(f), 2, 2, padding="causal")},
    r".*[pP]ooling\d[dD]": {
        "": lambda f: applied(f, maps(f), 2, 2),
        "with ties": lambda f: applied(f, tf.nn.relu(maps(f)), 3, 2, "same"),
    },
    "BatchNormalization|batch_normalization": {
        "": lambda f: applied(f, given(3)),
        "in training": lambda f: applied(f, given(3), momentum=0.5, training=True),
        "on images": lambda f: applied(f, given(2, 2, 3), momentum=0.5, training=flag(True)),
        "on images, unfused": lambda f: applied(f, given(2, 2, 3), momentum=0.5, fused=False, training=True),
        "on volumes": lambda f: applied(f, given(2, 1, 2, 3), momentum=0.5, training=True),
        "on one item": lambda f: applied(f, given(3, batch=1), momentum=0.5, training=True),
        "on one pixel": lambda f: applied(f, given(1, 1, 2, batch=1), momentum=0.5, training=True),
        "switched off": lambda f: applied(f, given(2, 2, 3), scale=False, training=flag(False)),
        "frozen": lambda f: applied(f, given(3), momentum=0.5, trainable=False, training=True),
        "frozen, on images": lambda f: applied(f, given(2, 2, 3), trainable=False, training=flag(True)),
        "with a tiny epsilon": lambda f: applied(f, given(2, 2, 3) / 300, epsilon=1e-8, training=True),
        "on another axis": lambda f: applied(f, given(2, 3), 1, 0.5, center=False, training=True),
        "with renorm": lambda f: applied(f, given(3), renorm=True, training=False),
        "with virtual batches": lambda f: applied(f, given(3, batch=4), virtual_batch_size=2, training=True),
    },
    "[dD]ropout": {
        "": lambda f: applied(f, given(4)),
        "in training": lambda f: applied(f, given(4), 0.3, training=True),
        "by a flag": lambda f: applied(f, given(4), flag(0.3), seed=3, training=flag(True)),
        "of nothing": lambda f: applied(f, given(4), 0.0, training=True),
        "with a noise shape": lambda f: applied(f, given(2, 4), 0.5, [None, 1, 4], training=True),
    },
    "[fF]latten": {
        "": lambda f: applied(f, given(2, 3)),
        "of a vector": lambda f: applied(f, given()),
        "with a known batch": lambda f: applied(f, exactly(2, 2, 3)),
        "channels first": lambda f: applied(f, given(2, 3, 2), data_format="channels_first"),
    },
    "Layer|InputSpec": lambda f: own_layer(tf.layers.Layer),
}
CONTRIB = {
    "fully_connected|linear|relu6?|elu|legacy_(fully_connected|linear|relu)": lambda f: twice(f, 3),
    "fully_connected": {
        "shared": lambda f: shared(f, 2),
        "bare": lambda f: f(given(3, batch=1), 2, None, biases_initializer=None),
        "normalized": lambda f: f(given(3), 4, tf.tanh, layers.batch_norm, {"scale": True}),
        "in a template": from_template,
        "reused by its scope": reused_by_scope,
    },
    "conv(olution)?1d": lambda f: f(given(5, 2), 2, 2),
    "conv(olution)?3d(_transpose)?": lambda f: f(given(3, 2, 2, 1), 2, 2),
    "conv(olution)?2d(_transpose)?|convolution": lambda f: twice(f, 2, 3, stride=2),
    "conv2d": {
        "shared": lambda f: shared(f, 2, [1, 2]),
        "dilated": lambda f: f(given(6, 6, 2), 2, 2, padding="VALID", rate=2, variables_collections=["mine"]),
        "normalized": lambda f: f(given(4, 4, 2), 2, 3, normalizer_fn=layers.layer_norm),
    },
    "conv(olution)?2d_in_plane": lambda f: twice(f, 2),
    "separable_conv(olution)?2d": {"": lambda f: twice(f, 2, 2, 2), "depthwise": lambda f: twice(f, None, 2)},
    "(avg|max)_pool2d": lambda f: f(given(5, 5, 2), 2),
    "(avg|max)_pool3d": lambda f: f(given(3, 3, 3, 1), 2, padding="SAME"),
    "flatten|softmax|bias_add|layer_norm|instance_norm|gdn|spatial_softmax|images_to_sequence": (
        lambda f: f(given(2, 3, 2))
    ),
    "GDN": lambda f: f(inverse=True)(given(2, 3, 2)),
    "layer_norm": {
        "shared": shared,
        "of a constant": lambda f: f(fed(np.ones([1, 4]))),
        "over other axes": lambda f: f(given(2, 3), False, True, tf.tanh, begin_norm_axis=-1, begin_params_axis=1),
    },
    "instance_norm": {"NCHW": lambda f: f(given(2, 3, 3), scale=False, epsilon=0.1, data_format="NCHW")},
    "group_norm": lambda f: f(given(2, 2, 4), 2),
    "batch_norm": {
        "": lambda f: f(given(2, 2, 3), 0.5, scale=True),
        "shared": lambda f: f(f(given(3), 0.5, scope="a"), scope="a", reuse=True, is_training=False),
        "of rank 2": lambda f: f(given(3), 0.5, scale=True, is_training=flag(True)),
        "of rank 3": lambda f: f(given(2, 3), 0.5),
        "on one item": lambda f: f(given(3, batch=1), 0.5),
        "unfused": lambda f: f(given(2, 2, 3), 0.5, fused=False),
        "in inference": lambda f: f(given(2, 2, 3), 0.5, False, is_training=flag(False)),
        "at once": lambda f: f(given(2, 2, 3), 0.5, updates_collections=None),
        "at once, by a flag": lambda f: f(given(3), 0.5, updates_collections=None, is_training=flag(True)),
        "frozen": lambda f: f(given(2, 2, 3), 0.5, trainable=False),
        "debiased": lambda f: f(given(3), 0.5, zero_debias_moving_mean=True),
        "with renorm": lambda f: f(given(2, 2, 3), 0.5, renorm=True, is_training=False),
    },
    "dropout": {"": lambda f: f(given(4), 0.7), "by a flag": lambda f: f(given(4), is_training=flag(False))},
    "maxout": lambda f: f(given(4), 2),
    "unit_norm": lambda f: f(given(4), 1),
    "scale_gradient": lambda f: f(given(4), 0.5) * 2,
    "one_hot_encoding": lambda f: f(ids(3), 4),
    "dense_to_sparse": lambda f: f(ids(3, 2)),
    "sequence_to_images": lambda f: f(exactly(2, 6, 2), 3),
    "embed_sequence": lambda f: f(ids(3, 2), 5, 2),
    "embedding_lookup_unique": lambda f: f(tf.get_variable("table", [5, 2]), ids(3, 2)),
    "safe_embedding_lookup_sparse": lambda f: f([tf.get_variable("table", [5, 2])], sparse_ids()),
    "repeat": lambda f: f(given(2), 2, layers.fully_connected, 2),
    "stack": lambda f: f(given(2), layers.fully_connected, [3, 2]),
    "recompute_grad": lambda f: in_scope(lambda: f(square)(given(2)), use_resource=True),
    "rev_block": lambda f: in_scope(lambda: f(given(2), given(2), square, square), use_resource=True),
    "RevBlock": lambda f: in_scope(lambda: f(square, square).forward(given(2), given(2)), use_resource=True),
    "l[12]_regularizer": {"": lambda f: regularized(f(0.3)), "of 0": lambda f: regularized(f(0.0))},
    "l1_l2_regularizer": {"": lambda f: regularized(f(0.3, 0.2)), "of 0": lambda f: regularized(f(0.0, 0.2))},
    "sum_regularizer": lambda f: regularized(f([layers.l1_regularizer(0.1), None])),
    "apply_regularization": with_penalty,
    "xavier_initializer(_conv2d)?": {
        "": lambda f: tf.get_variable("w", [2, 2, 3, 4], initializer=f()) + 0,
        "normal": lambda f: tf.get_variable("w", [5], initializer=f(False)) + 0,
    },
    "variance_scaling_initializer": {
        "": lambda f: tf.get_variable("w", [3, 4], initializer=f()) + 0,
        "by fan-out": lambda f: tf.get_variable("w", [3, 4], initializer=f(1, "FAN_OUT", True)) + 0,
    },
}
CASES = {
    **generated([name for name in NAMES if name.startswith("layers.")], CORE, trained),
    **generated([name for name in NAMES if name.startswith("contrib.")], CONTRIB, trained),
    "contrib.slim network": functools.partial(trained, slim_network),
}
ACCEPTED = {".*[dD]ropout.*|.*[fF]latten of a vector|.*lookup_unique": "output"}
LEFT_OUT = {
    r"contrib\.layers\.(.*(column|feature).*|.*_target|bow_encoder)": UNSUPPORTED,
    r"contrib\.layers\.summarize_.*": "it only makes summaries",
    r"contrib\.layers\.optimize_loss": "tf_train has it",
}
QUICK = r"layers\.(dense|conv2d|batch_normalization frozen|dropout in training)|.*(slim network|layer_norm shared)"
