"""The functions of Keras's backend, with their gradients."""

# ruff: noqa: SIM905

import numpy as np
import tensorflow as tf
from harness import numbers
from keras_shared import case, gradients, joined, listed_names, split

LEFT_OUT = {
    r"keras\.backend\.(StrictVersion|defaultdict|has_arg|py_\w+|transpose_shape)": "not Keras's API",
    r".*\.(Function|get_session)": "used by every case",
    r".*\.(clear_session|set_session|manual_variable_initialization)": "they change the state that all cases share",
}
QUICK = r".*\.(batch_dot rank 4|switch|categorical_crossentropy|sqrt)"

X, Y = (4, 3), (4, 3)
SEQUENCES, IMAGES, VOLUMES = (2, 5, 3), (2, 4, 4, 3), (1, 3, 3, 3, 2)
FIRST = {"data_format": "channels_first"}


def calling(name, *args, **kwargs):
    """Calls the function with the tensors of the case, and then these arguments."""
    return lambda K, *tensors: getattr(K, name)(*tensors, *args, **kwargs)


def scanning(**options):
    def step(inputs, states):
        state = tf.tanh(inputs + states[0])
        return 2 * state, [state]

    def scan(K, x):
        start = [tf.ones_like(x[:, 0])]
        mask = {"mask": tf.constant([[1, 1, 0, 1, 0], [0, 1, 1, 1, 1]], tf.float32) > 0} if options.get("mask") else {}
        _, outputs, states = K.rnn(step, x, start, **{**options, **mask})
        return [outputs, *states]

    return scan


def updating(name, *args):
    def update(K, x):
        variable = K.variable(np.ones(X))
        change = getattr(K, name)(variable, x, *args)
        K.get_session().run(tf.global_variables_initializer())
        for _ in range(2):
            K.get_session().run(change)
        return K.get_value(variable)

    return update


def setting(name, value):
    def change(K):
        before = getattr(K, name)()
        getattr(K, f"set_{name}")(value)
        try:
            return [str(before), str(getattr(K, name)())]
        finally:
            getattr(K, f"set_{name}")(before)

    return change


def stored(K):
    one, two = K.variable([1, 2]), K.variable(3, "int32")
    K.set_value(one, [4, 5])
    K.batch_set_value([(two, 6)])
    return [K.get_value(one), *K.batch_get_value([one, two]), K.eval(one * 2)]


def function_with_updates(K):
    x, total = K.placeholder(ndim=2), K.variable(0.0)
    call = K.function([x], [2 * x], updates=[(total, total + K.sum(x))])
    return [call([np.ones((1, 2))]), call([np.ones((2, 2))]), K.get_value(total)]


def phases(K, x):
    default = K.eval(K.in_train_phase(x, 2 * x))
    K.set_learning_phase(1)
    return [default, K.in_train_phase(x, 2 * x), K.in_test_phase(x, 2 * x), K.learning_phase()]


def phase_in_scope(K, x):
    with K.learning_phase_scope(1):
        inside = K.in_train_phase(x, 2 * x)
    return [inside, K.in_train_phase(x, 2 * x)]


def scoped(K):
    with K.name_scope("outer"):
        return K.variable(1, name="inner").name


def numbered(K):
    first = [K.get_uid("a"), K.get_uid("a"), K.get_uid("b")]
    K.reset_uids()
    return [*first, K.get_uid("a")]


def sparse():
    return tf.SparseTensor([[0, 1]], [2.0], [2, 2])


LABELS, LENGTHS = [[0, 1], [1, 0]], [[5], [4]]
# Each gives a function of the backend and of tensors, and the shapes of those tensors.
CALLS = {
    **{
        name: (calling(name), X)
        for name in "abs all any argmax argmin cos count_params cumprod cumsum dtype elu exp expand_dims flatten "
        "get_variable_shape hard_sigmoid identity int_shape is_placeholder is_tensor l2_normalize log logsumexp max "
        "mean min ndim ones_like prod relu round shape sigmoid sign sin softmax softplus softsign sqrt "
        "square std stop_gradient sum tanh transpose var zeros_like".split()
    },
    **{
        f"{name} axis": (calling(name, axis=1), SEQUENCES)
        for name in "all any argmax cumprod cumsum l2_normalize logsumexp max mean min prod softmax std sum var".split()
    },
    **{
        name: (calling(name), X, Y)
        for name in "equal greater greater_equal less less_equal maximum minimum not_equal".split()
    },
    **{name: (calling(name),) for name in "backend epsilon floatx image_data_format image_dim_ordering".split()},
    **{name: (calling(name, X),) for name in ("ones", "zeros")},
    **{name: (calling(name, X, seed=2),) for name in ("random_normal", "random_uniform", "truncated_normal")},
    **{f"{name} NumPy's seed": (calling(name, X),) for name in ("random_normal", "random_uniform", "truncated_normal")},
    **{name: (calling(name, X, 1, 2),) for name in ("random_normal_variable", "random_uniform_variable")},
    **{name: (updating(name), X) for name in ("update", "update_add", "update_sub")},
    **dict.fromkeys("batch_get_value batch_set_value eval get_value set_value variable".split(), (stored,)),
    **dict.fromkeys("in_test_phase in_train_phase learning_phase set_learning_phase".split(), (phases, X)),
    **dict.fromkeys(["function", "placeholder"], (function_with_updates,)),
    **dict.fromkeys(["get_uid", "reset_uids"], (numbered,)),
    "arange": (calling("arange", 2, 9, 3),),
    "batch_dot": (calling("batch_dot"), (2, 3, 4), (2, 4, 2)),
    "batch_dot vectors": (calling("batch_dot", axes=1), X, Y),
    "batch_dot matrix and vector": (calling("batch_dot"), (2, 3, 4), (2, 4)),
    "batch_dot vector and matrix": (calling("batch_dot"), (2, 4), (2, 4, 3)),
    "batch_dot square and vector": (calling("batch_dot", axes=(1, 1)), (2, 3, 3), (2, 3)),
    "batch_dot transposed": (calling("batch_dot", axes=(1, 2)), (2, 4, 3), (2, 2, 4)),
    "batch_dot rank 4": (calling("batch_dot", axes=(3, 3)), (2, 2, 3, 4), (2, 2, 5, 4)),
    "batch_dot rank 3 and 4": (calling("batch_dot", axes=(1, 2)), (2, 2, 4), (2, 2, 4, 3)),
    "batch_dot negative axes": (calling("batch_dot", axes=-1), X, Y),
    "batch_dot negative axes, rank 3": (calling("batch_dot", axes=(-2, -2)), (2, 3, 3), (2, 3, 3)),
    "batch_dot over the batch": (calling("batch_dot", axes=0), X, Y),
    "batch_flatten": (calling("batch_flatten"), SEQUENCES),
    "batch_normalization": (lambda K, x, a, b: K.batch_normalization(x, a, b * b, b, a), X, (3,), (3,)),
    "bias_add": (calling("bias_add"), X, (3,)),
    "bias_add channels first": (calling("bias_add", **FIRST), IMAGES, (4,)),
    "binary_crossentropy": (lambda K, x, y: K.binary_crossentropy(x, K.sigmoid(30 * y)), X, Y),
    "binary_crossentropy of a softmax": (lambda K, x, y: K.binary_crossentropy(x, K.softmax(y)), X, Y),
    "binary_crossentropy logits": (calling("binary_crossentropy", from_logits=True), X, Y),
    "cast": (calling("cast", "float64"), X),
    "cast_to_floatx": (calling("cast_to_floatx", [1, 2]),),
    "categorical_crossentropy": (lambda K, x, y: K.categorical_crossentropy(x, K.softmax(y)), X, Y),
    "categorical_crossentropy of a sigmoid": (lambda K, x, y: K.categorical_crossentropy(x, K.sigmoid(y)), X, Y),
    "categorical_crossentropy logits": (calling("categorical_crossentropy", from_logits=True), X, Y),
    "categorical_crossentropy broadcast": (lambda K, x, y: K.categorical_crossentropy(x, y * y), (4, 1), Y),
    "categorical_crossentropy softmax as logits": (
        lambda K, x, y: K.categorical_crossentropy(x, K.softmax(y), True),
        X,
        Y,
    ),
    "clip": (calling("clip", -0.5, 0.2), X),
    "clip crossed": (calling("clip", 0.5, 0.2), X),
    "clip no maximum": (calling("clip", 0.1, None), X),
    "concatenate": (lambda K, x, y: K.concatenate([x, y]), X, Y),
    "constant": (calling("constant", 2, shape=X),),
    "conv1d": (calling("conv1d", padding="causal", dilation_rate=2), SEQUENCES, (2, 3, 2)),
    "conv2d": (calling("conv2d", (2, 2), "same"), IMAGES, (3, 3, 3, 2)),
    "conv2d channels first": (calling("conv2d", **FIRST), IMAGES, (2, 2, 4, 2)),
    "conv2d_transpose": (calling("conv2d_transpose", (2, 8, 8, 2), (2, 2)), IMAGES, (2, 2, 2, 3)),
    "conv3d": (calling("conv3d"), VOLUMES, (2, 2, 2, 2, 1)),
    "conv3d_transpose": (calling("conv3d_transpose", (1, 4, 4, 4, 1)), VOLUMES, (2, 2, 2, 1, 2)),
    "ctc_batch_cost": (
        lambda K, x: K.ctc_batch_cost(tf.constant(LABELS), K.softmax(x), tf.constant(LENGTHS), tf.constant([[2], [1]])),
        SEQUENCES,
    ),
    "ctc_decode": (lambda K, x: K.ctc_decode(K.stop_gradient(K.softmax(x)), tf.constant([5, 4]))[0], SEQUENCES),
    "ctc_label_dense_to_sparse": (
        lambda K: K.ctc_label_dense_to_sparse(tf.constant(LABELS), tf.constant([2, 1])).values,
    ),
    "depthwise_conv2d": (calling("depthwise_conv2d"), IMAGES, (2, 2, 3, 2)),
    "dot": (calling("dot"), X, (3, 2)),
    "dot rank 3": (calling("dot"), SEQUENCES, (2, 3, 2)),
    "dropout": (calling("dropout", 0.4), X),
    "eye": (calling("eye", 3),),
    "foldl": (lambda K, x: K.foldl(lambda a, b: 2 * a - b, x), X),
    "foldr": (lambda K, x: K.foldr(lambda a, b: 2 * a - b, x), X),
    "gather": (calling("gather", [3, 0, 3]), X),
    "gradients": (lambda K, x: K.gradients(K.sum(x**3), [x]), X),
    "in_top_k": (calling("in_top_k", [0, 1, 2, 0], 2), X),
    "is_keras_tensor": (calling("is_keras_tensor"), X),
    "is_sparse": (lambda K, x: [K.is_sparse(x), K.is_sparse(sparse())], X),
    "is_tensor of others": (lambda K: [K.is_tensor(item) for item in (sparse(), K.variable(1), np.ones(2))],),
    "learning_phase_scope": (phase_in_scope, X),
    "local_conv1d": (calling("local_conv1d", (2,), (1,)), SEQUENCES, (4, 6, 2)),
    "local_conv2d": (calling("local_conv2d", (3, 3), (1, 1), (2, 2)), IMAGES, (4, 27, 2)),
    "map_fn": (lambda K, x: K.map_fn(K.sum, x), X),
    "moving_average_update": (updating("moving_average_update", 0.9), X),
    "name_scope": (scoped,),
    "normalize_batch_in_training": (calling("normalize_batch_in_training", [0]), X, (3,), (3,)),
    "normalize_batch_in_training images": (calling("normalize_batch_in_training", [0, 1, 2]), IMAGES, (3,), (3,)),
    "normalize_data_format": (calling("normalize_data_format", None),),
    "one_hot": (calling("one_hot", [0, 2, -1], 3),),
    "permute_dimensions": (calling("permute_dimensions", (2, 0, 1)), SEQUENCES),
    "pool2d": (calling("pool2d", (3, 3), (2, 2), "same", pool_mode="avg"), IMAGES),
    "pool3d": (calling("pool3d", (2, 2, 2)), VOLUMES),
    "print_tensor": (calling("print_tensor"), (1,)),
    "pow": (calling("pow", 3), X),
    "random_binomial": (calling("random_binomial", X, 0.3),),
    "relu leaky, with limits": (calling("relu", 0.1, 0.6, 0.2), X),
    "repeat": (calling("repeat", 2), X),
    "repeat_elements": (calling("repeat_elements", 2, 1), X),
    "reshape": (calling("reshape", (-1, 2)), X),
    "resize_images": (calling("resize_images", 2, 3, "channels_last"), IMAGES),
    "resize_images bilinear": (calling("resize_images", 2, 2, "channels_first", "bilinear"), IMAGES),
    "resize_volumes": (calling("resize_volumes", 1, 2, 2, "channels_last"), VOLUMES),
    "reverse": (calling("reverse", 1), X),
    "rnn": (scanning(), SEQUENCES),
    "rnn masked, backwards": (scanning(mask=True, go_backwards=True), SEQUENCES),
    "rnn masked, unrolled": (scanning(mask=True, unroll=True, input_length=5), SEQUENCES),
    "separable_conv1d": (calling("separable_conv1d"), SEQUENCES, (2, 3, 2), (1, 6, 2)),
    "separable_conv2d": (calling("separable_conv2d"), IMAGES, (2, 2, 3, 2), (1, 1, 6, 2)),
    "set_epsilon": (setting("epsilon", 0.01),),
    "set_floatx": (setting("floatx", "float64"),),
    "set_image_data_format": (setting("image_data_format", "channels_first"),),
    "set_image_dim_ordering": (setting("image_dim_ordering", "th"),),
    "slice": (calling("slice", [1, 0], [2, 2]), X),
    "softmax of a vector": (calling("softmax"), (3,)),
    "sparse_categorical_crossentropy": (
        lambda K, x: K.sparse_categorical_crossentropy(tf.constant([0, 2, 1, 1]), K.softmax(30 * x)),
        X,
    ),
    "sparse_categorical_crossentropy of a sigmoid": (
        lambda K, x: K.sparse_categorical_crossentropy(tf.constant([0, 2, 1, 1]), K.sigmoid(x)),
        X,
    ),
    "spatial_2d_padding": (calling("spatial_2d_padding"), IMAGES),
    "spatial_3d_padding": (calling("spatial_3d_padding"), VOLUMES),
    "squeeze": (calling("squeeze", 1), (4, 1)),
    "stack": (lambda K, x, y: K.stack([x, y], 1), X, Y),
    "switch": (lambda K, x, y: [K.switch(x[:, 0] > 0, x, y), K.switch(x[0, 0] > 0, x, y)], X, Y),
    "temporal_padding": (calling("temporal_padding"), SEQUENCES),
    "tile": (calling("tile", [2, 1]), X),
    "to_dense": (lambda K: K.to_dense(sparse()),),
}


def run(keras, function, *shapes):
    K = keras.backend
    tf.no_op()  # 1.15 runs no empty graph
    tensors = [tf.constant(numbers(str(index), *shape)) for index, shape in enumerate(shapes)]
    results = function(K, *tensors)
    results = list(results) if isinstance(results, (list, tuple)) else [results]
    symbolic = [result for result in results if tf.is_tensor(result)]
    plain = [result for result in results if not tf.is_tensor(result)]
    values, slopes = K.get_session().run([symbolic, gradients(symbolic, tensors)])
    return {"values": values, "plain": plain, "gradients": joined(slopes)}


def public_names():
    return listed_names("keras_backend", ["backend"])


CASES = {
    f"{split(name)[0]}.backend.{key}": case(split(name)[0], run, *call)
    for name in public_names()
    for key, call in CALLS.items()
    if key.split()[0] == split(name)[2]
}
