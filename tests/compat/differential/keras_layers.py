"""Keras's layers: the names and order of their weights, their outputs in both phases, and their gradients."""

import re

from harness import numbers
from keras_shared import case, gradients, joined, listed_names, names_of, split, with_fixed_weights

LEFT_OUT = {
    r"keras\.layers\.(func_\w+|has_arg|namedtuple|object_list_uid|to_list|transpose_shape)": "not Keras's API",
    r".*\.(de)?serialize(_keras_object)?|.*\.Input(Layer)?": "used by every case",
    r".*\.(AbstractRNNCell|InputSpec|Layer|Wrapper|(Conv)?Recurrent(2D)?)": "base classes",
    r".*\.CuDNN\w+": "they need a GPU on 1.15",
    r".*\.DenseFeatures": "it takes feature columns: see keras_training",
}
QUICK = r"tf\.keras\.layers\.(Dropout|Conv2D strides|BatchNormalization images)|keras\.layers\.Conv2D channels first"

VECTORS, SEQUENCES, IMAGES, VOLUMES = (3, 4), (2, 4, 3), (2, 4, 4, 2), (1, 3, 3, 3, 2)
OF_RANK = {1: SEQUENCES, 2: IMAGES, 3: VOLUMES}
FIRST = {"data_format": "channels_first"}
STATES = {"return_sequences": True, "return_state": True}


def given(*args, **kwargs):
    return lambda keras, layer: layer(*args, **kwargs)


def masked(*args, **kwargs):
    def make(keras, layer):
        return lambda x: layer(*args, **kwargs)(keras.layers.Masking()(x))

    return make


def in_rnn(keras, cell):
    return keras.layers.RNN(cell(2), return_sequences=True)


def as_it_is(keras, function):
    return function


def bidirectional(**options):
    return lambda keras, layer: layer(keras.layers.GRU(2, return_sequences=True), **options)


# For the layers that match the first word: a function of Keras and the class, and the shapes of the inputs.
LAYERS = [
    ("Activation", given("tanh"), VECTORS),
    ("ActivityRegularization", given(0.1, 0.2), VECTORS),
    ("Add|Average|Concatenate|Maximum|Minimum|Multiply|Subtract", given(), VECTORS, VECTORS),
    ("Add|Multiply|Subtract broadcast", given(), SEQUENCES, (2, 3)),
    ("add|average|concatenate|maximum|minimum|multiply|subtract", as_it_is, VECTORS, VECTORS),
    ("(Additive)?Attention", given(), SEQUENCES, (2, 5, 3)),
    ("(Additive)?Attention causal", given(causal=True, use_scale=True), SEQUENCES, SEQUENCES),
    ("(Alpha)?Dropout", given(0.4, seed=5), VECTORS),
    ("Dropout noise shape", given(0.4, (None, 1, 3), 5), SEQUENCES),
    ("Gaussian(Dropout|Noise)", given(0.4), VECTORS),
    ("BatchNormalization", given(), VECTORS),
    ("BatchNormalization batch of one", given(), (1, 4)),
    ("BatchNormalization images", given(momentum=0.5), IMAGES),
    ("BatchNormalization volumes", given(momentum=0.5), VOLUMES),
    ("BatchNormalization channels first", given(axis=1, momentum=0.5), IMAGES),
    ("BatchNormalization frozen", given(trainable=False), VECTORS),
    ("BatchNormalization unscaled", given(center=False, scale=False, epsilon=1e-6, momentum=0.5), IMAGES),
    ("BatchNormalization renorm", given(renorm=True, momentum=0.5), VECTORS),
    ("BatchNormalization|Softmax masked", masked(), SEQUENCES),
    ("Bidirectional", bidirectional(), SEQUENCES),
    ("Bidirectional sum", bidirectional(merge_mode="sum"), SEQUENCES),
    ("Conv(olution)?1D causal", given(2, 2, padding="causal", dilation_rate=2), SEQUENCES),
    ("AtrousConv(olution)?1D", given(2, 2, atrous_rate=2), SEQUENCES),
    ("AtrousConv(olution)?2D", given(2, 2, atrous_rate=2), IMAGES),
    ("Conv2D dilated", given(2, 2, dilation_rate=2), IMAGES),
    ("Conv2D two numbers", given(2, 2, 2), IMAGES),
    ("ConvLSTM2D", given(2, 2, padding="same", return_sequences=True), VOLUMES),
    ("ConvLSTM2DCell", lambda keras, cell: keras.layers.ConvRNN2D(cell(2, 2)), VOLUMES),
    ("ConvRNN2D", lambda keras, layer: layer(keras.layers.ConvLSTM2DCell(1, 2)), VOLUMES),
    ("Dense", given(2, activation="elu"), VECTORS),
    ("Dense sequences", given(2, activation="softmax", use_bias=False), SEQUENCES),
    ("Dense regularized", given(2, kernel_regularizer="l2", bias_regularizer="l1", activity_regularizer="l2"), VECTORS),
    ("DepthwiseConv2D", given(2, depth_multiplier=2), IMAGES),
    ("Dot", given(1, normalize=True), VECTORS, VECTORS),
    ("Dot last axis", given(-1), SEQUENCES, (2, 5, 3)),
    ("Dot matrix and vector", given((1, 1)), SEQUENCES, (2, 4)),
    ("Dot rank 4", given(3), IMAGES, IMAGES),
    ("dot", lambda keras, function: lambda inputs: function(inputs, 1), VECTORS, VECTORS),
    ("ELU|Highway|LayerNormalization|LeakyReLU|PReLU|ReLU|Softmax", given(), VECTORS),
    ("Embedding", lambda keras, layer: lambda x: layer(2, 3)(keras.layers.ReLU()(x)), VECTORS),
    ("Flatten", given(), IMAGES),
    ("Flatten channels first", given(**FIRST), IMAGES),
    ("GlobalAveragePooling1D masked", masked(), SEQUENCES),
    ("GRU|LSTM|SimpleRNN", given(2, **STATES), SEQUENCES),
    ("GRU|LSTM|SimpleRNN masked, backwards", masked(2, go_backwards=True, **STATES), SEQUENCES),
    ("GRU|LSTM|SimpleRNN dropout", given(2, dropout=0.3, recurrent_dropout=0.3, unroll=True), (2, 2, 3)),
    ("GRU|LSTM unrolled", given(2, unroll=True, implementation=2), (1, 2, 3)),
    ("GRU|LSTM dropout, one product", given(2, recurrent_dropout=0.3, implementation=2, unroll=True), (2, 2, 3)),
    ("GRU reset after", given(2, reset_after=True, recurrent_activation="sigmoid"), SEQUENCES),
    ("GRUCell|LSTMCell|SimpleRNNCell", in_rnn, SEQUENCES),
    ("Lambda", given(lambda q: q[:, :1] + q[:, 1:] * q[:, 1:]), VECTORS),
    ("LayerNormalization images", given(axis=[1, 2, 3]), IMAGES),
    ("Masking", given(), SEQUENCES),
    ("MaxoutDense", given(2), VECTORS),
    ("Permute", given((2, 1)), SEQUENCES),
    ("PReLU shared", given(shared_axes=[1, 2]), IMAGES),
    ("ReLU with limits", given(0.6, 0.1, 0.2), VECTORS),
    ("RepeatVector", given(2), VECTORS),
    ("Reshape", given((6, 2)), SEQUENCES),
    ("RNN", lambda keras, layer: layer([keras.layers.LSTMCell(2), keras.layers.GRUCell(3)], **STATES), SEQUENCES),
    ("Softmax axis", given(axis=1), SEQUENCES),
    ("StackedRNNCells", lambda keras, cells: keras.layers.RNN(cells([keras.layers.SimpleRNNCell(2)])), SEQUENCES),
    ("ThresholdedReLU", given(0.3), VECTORS),
    ("TimeDistributed", lambda keras, layer: layer(keras.layers.Dense(2)), SEQUENCES),
    ("TimeDistributed batch norm", lambda keras, layer: layer(keras.layers.BatchNormalization()), SEQUENCES),
    ("UpSampling2D bilinear", given(interpolation="bilinear"), IMAGES),
]
for rank, shape in OF_RANK.items():
    LAYERS += [
        (
            f"(Separable)?Conv(olution)?{rank}D(Transpose)?|Deconv(olution)?{rank}D|LocallyConnected{rank}D",
            given(2, 2),
            shape,
        ),
        (f"(Separable)?Conv{rank}D(Transpose)? strides", given(2, 3, strides=2, padding="same"), shape),
        (f"(Separable)?Conv{rank}D(Transpose)? channels first", given(2, 2, **FIRST), shape),
        (f"(Global)?(Average|Avg|Max)Pool(ing)?{rank}D|(Cropping|UpSampling|ZeroPadding){rank}D", given(), shape),
        (f"(Average|Max)Pooling{rank}D same", given(3, 2, "same"), shape),
        (f"(Global)?(Average|Max)Pooling{rank}D channels first", given(**FIRST), shape),
        (f"Cropping{rank}D by one", given(1), shape),
        (f"SpatialDropout{rank}D", given(0.5, seed=5), shape),
    ]


def inputs_of(shapes):
    """A sequence has a step of zeros, which a mask leaves out."""
    values = [2 * numbers(f"input {index}", *shape) for index, shape in enumerate(shapes)]
    if values[0].ndim == 3:
        values[0][0, 1] = 0
    return values


def run(keras, name, make, *shapes):
    K, member = keras.backend, getattr(keras.layers, name)
    if isinstance(member, type) and member.__name__ != name:
        return f"another name of {member.__name__}"
    inputs, values = [keras.Input(shape[1:]) for shape in shapes], inputs_of(shapes)
    model = with_fixed_weights(keras.Model(inputs, make(keras, member)(inputs if len(inputs) > 1 else inputs[0])))
    slopes = gradients([*model.outputs, *model.losses], [*inputs, *model.trainable_weights])
    feeds = dict(zip(inputs, values))
    session = K.get_session()
    seen = {"names": names_of(model.weights), "shape": str(model.output_shape)}
    outputs, penalties = session.run([model.outputs, model.losses], feeds)
    seen["test"] = joined([*outputs, *sorted(penalties)])
    outputs, slopes = session.run([model.outputs, slopes], {**feeds, K.learning_phase(): 1})
    seen.update(training=joined(outputs), gradients=joined(slopes))
    if model.updates:
        for _ in range(2):
            session.run(model.updates, {**feeds, K.learning_phase(): 1})
        seen["updated"] = joined(model.get_weights())
    if not re.search("Conv(LSTM|RNN)", name):
        twin = keras.models.model_from_json(model.to_json())
        seen["shapes from its config"] = str([twin.output_shape, *map(K.int_shape, twin.weights)])
    return seen


def public_names():
    return listed_names("keras_layers", ["layers"])


CASES = {}
for full_name in public_names():
    prefix, _, name = split(full_name)
    for key, *call in LAYERS:
        pattern, _, ending = key.partition(" ")
        if re.fullmatch(pattern, name):
            CASES[f"{full_name} {ending}".strip()] = case(prefix, run, name, *call)
