"""The separate Keras, with the habits of Keras 1 and 2. It passes on Keras 2.2.4 too."""

import copy
import pickle
import sys
from concurrent.futures import ThreadPoolExecutor

import h5py
import keras
import numpy as np
import tensorflow as tf
from keras import backend as K
from keras.constraints import maxnorm
from keras.engine.topology import Layer
from keras.layers import BatchNormalization, Input, Lambda, MaxPooling2D
from keras.layers.convolutional import Convolution2D
from keras.layers.core import Dense, Flatten
from keras.models import Model, Sequential, load_model
from keras.optimizers import SGD, Adam, RMSprop
from keras.utils.np_utils import to_categorical


class Scaled(Layer):
    def build(self, input_shape):
        assert input_shape == (None, 2)
        self.gain = K.variable(2 * np.ones(input_shape[1:]))
        self.trainable_weights = [self.gain]

    def call(self, x):
        return x * self.gain


pictures = Sequential()
pictures.add(Convolution2D(2, 3, 3, subsample=(2, 2), border_mode="same", init="ones", input_shape=(4, 4, 1)))
pictures.add(Flatten())
pictures.add(Dense(output_dim=2, activation="softmax"))
pictures.compile(RMSprop(lr=0.1), "categorical_crossentropy", metrics=["accuracy"])
x = np.float32([-1, 1]).reshape(2, 1, 1, 1) * np.ones((2, 4, 4, 1))
history = pictures.fit(x, to_categorical([0, 1]), nb_epoch=20, verbose=0).history
assert [weight.name for weight in pictures.weights][::2] == ["conv2d_1/kernel:0", "dense_1/kernel:0"]
assert pictures.get_weights()[0].shape == (3, 3, 1, 2)
assert history["acc"][-1] == 1
pictures.save(sys.argv[1] + "/pictures.h5")
loaded = load_model(sys.argv[1] + "/pictures.h5")
assert loaded.predict_classes(x).tolist() == [0, 1]
assert np.isclose(K.get_value(loaded.optimizer.lr), 0.1)
assert np.isclose(loaded.train_on_batch(x, np.eye(2))[0], pictures.train_on_batch(x, np.eye(2))[0])

state = Input(shape=(2,))
model = Model(input=state, output=Lambda(lambda x: K.sum(x, 1, keepdims=True))(Scaled()(state)))
loss = K.mean(model.output)
train = K.function([model.input], [loss], updates=SGD(lr=0.5).get_updates(model.trainable_weights, [], loss))
assert [train([np.ones((1, 2))])[0] for _ in range(2)] == [4, 3]
assert K.get_session().run(tf.gradients(model.output, state), {state: np.ones((1, 2))})[0].tolist() == [[1, 1]]

model.compile("adam", "mse")
assert isinstance(model.optimizer, Adam)
assert np.isclose(K.eval(keras.optimizers.get("adadelta").lr), 1)
assert K.image_dim_ordering() == "tf"
assert state._keras_shape == (None, 2)

count = K.variable(0)
assert K.function([state], [], updates=[K.update_add(count, K.sum(state))])([[np.ones(2)]]) == []
assert K.get_value(count) == 2
assert ThreadPoolExecutor().submit(train, [np.ones((1, 2))]).result() == [2]


class Shifted(Layer):
    def build(self, input_shape):
        self.shift = self.add_weight(input_shape[1:], initializer="ones", name="shift")

    def call(self, x):
        return x + self.shift


class Validating(keras.callbacks.Callback):
    def on_epoch_end(self, epoch, logs):
        self.seen = [part.tolist() for part in self.validation_data[:3]]


class Board(keras.callbacks.TensorBoard):
    def __init__(self, **kwargs):
        super().__init__(**kwargs)
        self.writer = tf.summary.FileWriter(self.log_dir)


pictures.save_weights(sys.argv[1] + "/best.pth.tar")
with open(sys.argv[1] + "/best.pth.tar", "rb") as file:  # noqa: PTH123
    assert file.read(4) == b"\x89HDF"
loaded.load_weights(sys.argv[1] + "/best.pth.tar")
for twin in loaded, copy.deepcopy(pictures), pickle.loads(pickle.dumps(pictures)):
    assert np.allclose(twin.predict(x), pictures.predict(x))
watcher = Validating()
for way in {"validation_split": 0.5}, {"validation_data": (x[1:], np.eye(2)[1:])}:
    pictures.fit(x, np.eye(2), callbacks=[watcher], verbose=0, **way)
    assert watcher.seen == [x[1:].tolist(), [[0, 1]], [1]]
scoring = Model(state, Dense(1)(state))
scoring.add_loss(K.mean(scoring.output))
scoring.compile("sgd", None)
scoring.fit(np.eye(2), validation_data=(np.eye(2), None), callbacks=[watcher], verbose=0)
assert watcher.seen[0] == [[1, 0], [0, 1]]
inside = tf.keras.Sequential([tf.keras.layers.Dense(1, input_dim=1)])
inside.save_weights(sys.argv[1] + "/inside")
assert tf.train.latest_checkpoint(sys.argv[1]).endswith("inside")
pictures.save_weights(sys.argv[1] + "/separate.ckpt")
assert h5py.is_hdf5(sys.argv[1] + "/separate.ckpt")
batches = iter([(x, np.eye(2))] * 20)
assert pictures.fit_generator(batches, samples_per_epoch=3, nb_epoch=1, verbose=0).params["steps"] == 3
pictures.layers[0].name = "renamed"
assert pictures.get_layer("renamed") is pictures.layers[0]
assert Sequential([Shifted(input_shape=(2,))]).predict(np.ones((1, 2))).tolist() == [[2, 2]]
assert (BatchNormalization(mode=0).axis, maxnorm(3).max_value) == (-1, 3)

first = {"data_format": "channels_first"}
boards = Sequential([Convolution2D(1, 2, init="ones", input_shape=(2, 3, 5), **first), MaxPooling2D(**first)])
boards.compile("sgd", "mse")
board = np.arange(30.0).reshape(1, 2, 3, 5)
assert boards.predict(board).tolist() == [[[[board[..., 1:, 1:3].sum(), board[..., 1:, 3:].sum()]]]]
assert boards.train_on_batch(board, boards.predict(board) + 2) == 4

Board(log_dir=sys.argv[1] + "/board")._write_logs({"reward": 2.5, "size": 32}, 7)
events = tf.train.summary_iterator(tf.gfile.Glob(sys.argv[1] + "/board/*")[0])
assert [(item.step, one.tag, one.simple_value) for item in events for one in item.summary.value] == [(7, "reward", 2.5)]
