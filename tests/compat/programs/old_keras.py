"""`old_keras.py save FOLDER` stores a Keras model in each of its formats, and `load FOLDER` checks them.

`keras_1_15` came from saving on Python 3.7 with `tensorflow==1.15.5`, `protobuf<3.21` and `h5py<3`.
"""

import sys

import numpy as np
import tensorflow as tf

X = np.random.RandomState(0).uniform(-1, 1, (5, 4, 2))
layers, backend = tf.keras.layers, tf.keras.backend


def fresh_model():
    backend.clear_session()
    x = tf.keras.Input((4, 2))
    y = layers.BatchNormalization()(layers.Conv1D(2, 2)(x))
    y = layers.Bidirectional(layers.LSTM(2, return_sequences=True))(y)
    return tf.keras.Model(x, layers.Dense(2)(layers.GRU(2)(y)))


def save(folder):
    model = fresh_model()
    model.set_weights([np.random.uniform(0.1, 0.9, weights.shape) for weights in model.get_weights()])
    tf.train.Saver().save(backend.get_session(), folder + "/saver", write_meta_graph=False)
    model.save_weights(folder + "/objects")
    model.save(folder + "/whole.h5")
    np.savetxt(folder + "/predictions.txt", model.predict(X))


def load(folder):
    def check(model, format):
        np.testing.assert_allclose(model.predict(X), np.loadtxt(folder + "/predictions.txt"), 1e-5, err_msg=format)

    model = fresh_model()
    tf.train.Saver().restore(backend.get_session(), folder + "/saver")
    check(model, "saver")
    for name in "objects", "whole.h5":
        model = fresh_model()
        model.load_weights(folder + "/" + name)
        check(model, name)
    backend.clear_session()
    check(tf.keras.models.load_model(folder + "/whole.h5"), "load_model")


if __name__ == "__main__":
    {"save": save, "load": load}[sys.argv[1]](sys.argv[2])
