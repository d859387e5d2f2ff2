"""`keras_files.py FOLDER`: the separate Keras on files that others wrote."""

import base64
import json
import sys
from pathlib import Path

import h5py
import keras
import numpy as np
import tensorflow as tf
from tensorflow.python.keras import optimizers

folder = Path(sys.argv[1])
x, y = np.random.RandomState(0).uniform(-1, 1, (3, 4, 2)), np.ones((3, 1))
assert (keras.__version__, keras.backend.backend()) == ("2.2.4", "tensorflow")

# A whole model in the later format, which has classes and arguments that Keras 2.2.4 doesn't know.
layers = tf.keras.layers
inner = tf.keras.Sequential(
    [layers.Conv1D(2, 2, kernel_regularizer="l2", input_shape=(4, 2)), layers.BatchNormalization()]
)
state = tf.keras.Input((4, 2))
hidden = layers.GlobalMaxPool1D()(layers.GRU(2, return_sequences=True, unroll=True)(inner(state)))
later = tf.keras.Model(state, layers.Lambda(lambda q: 2 * q)(layers.Dense(1, kernel_initializer="he_normal")(hidden)))
later.compile(optimizers.Adam(0.25), "mse", metrics=["mae"])
later.train_on_batch(x, y)
later.save(folder / "later.h5")
loaded = keras.models.load_model(str(folder / "later.h5"))
assert isinstance(loaded, keras.Model)
np.testing.assert_allclose(loaded.predict(x), later.predict(x), atol=1e-5)
assert keras.backend.get_value(loaded.optimizer.lr) == 0.25
for ours, theirs in zip(loaded.optimizer.get_weights(), later.optimizer.get_weights(), strict=True):
    np.testing.assert_array_equal(ours, theirs)

# Python 3.7's `lambda q: q - 1`, and this Python's function as if a later version had marked it.
PYTHON_3_7 = (
    "YwEAAAAAAAAAAQAAAAIAAABDAAAAcwgAAAB8AGQBGABTACkCTukBAAAAqQApAdoBcXIBAAAAcgEAAAD6BGEucHnaCDxsYW1iZGE+AQAAAPMAAAAA"
)
for library in keras, tf.keras:
    path = folder / "lambda.h5"
    model = library.Sequential([library.layers.Dense(1, input_dim=1), library.layers.Lambda(lambda q: q - 1)])
    model.save(path)
    with h5py.File(path, "r+") as file:
        config = json.loads(file.attrs["model_config"])
    function = config["config"]["layers"][-1]["config"]
    function = function["function"]["items"] if isinstance(function["function"], dict) else function["function"]
    for code in PYTHON_3_7, base64.b64encode(base64.b64decode(function[0])[:-4] + b"\xff\xff\r\n").decode():
        function[0] = code
        with h5py.File(path, "r+") as file:
            file.attrs["model_config"] = json.dumps(config)
        np.testing.assert_raises_regex(ValueError, "Lambda.*load_weights", library.models.load_model, path)
    model.load_weights(str(path))

# Keras 2.3's name for the rate.
assert keras.backend.get_value(keras.optimizers.RMSprop(learning_rate=0.5).learning_rate) == 0.5

# A session that the program holds outlives Keras's use of it.
session, two = tf.keras.backend.get_session(), tf.constant(2)
tf.keras.backend.clear_session()
assert session.run(two) == 2
