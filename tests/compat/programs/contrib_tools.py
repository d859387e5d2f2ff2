"""The parts of contrib that build no layers. It passes on TensorFlow 1.15.5 too."""

import gzip
import struct
import sys
from pathlib import Path

import numpy as np
import tensorflow as tf
from tensorflow.contrib import learn
from tensorflow.contrib.staging import StagingArea
from tensorflow.contrib.training import HParams
from tensorflow.examples.tutorials.mnist import input_data
from tensorflow.python.ops import array_ops, control_flow_ops, rnn_cell_impl
from tensorflow.python.util import nest

folder = Path(sys.argv[1])


def refuses(function, *args):
    try:
        function(*args)
    except ValueError:
        return True


hparams = HParams(rate=0.1, units=[8], tied=False, cell="gru").parse("rate=1, units=[4,2],tied=1,cell=a b")
assert hparams.to_json(sort_keys=True) == '{"cell": "a b", "rate": 1.0, "tied": true, "units": [4, 2]}'
assert all(refuses(hparams.parse, text) for text in ["rat=1", "rate=x", "rate=[1]", "units=1", "rate=1,rate=2", "rate"])
assert all(refuses(hparams.set_hparam, *pair) for pair in [("tied", 1), ("units", [0.5]), ("cell", 1), ("rate", "1")])

for part, count in ("train", 7), ("t10k", 2):
    images = struct.pack(">4I", 2051, count, 2, 2) + np.repeat(np.arange(count, dtype=np.uint8), 4).tobytes()
    labels = struct.pack(">2I", 2049, count) + bytes(range(count))
    (folder / f"{part}-images-idx3-ubyte.gz").write_bytes(gzip.compress(images))
    (folder / f"{part}-labels-idx1-ubyte.gz").write_bytes(gzip.compress(labels))
mnist = input_data.read_data_sets(str(folder), one_hot=True, validation_size=2, seed=4)
batches = [mnist.train.next_batch(3) for _ in range(3)]
assert [labels.argmax(1).tolist() for _, labels in batches] == [[2, 5, 3], [6, 4, 5], [3, 4, 6]]
assert all(np.allclose(images[:, 0] * 255, labels.argmax(1)) for images, labels in batches)
assert (mnist.train.epochs_completed, mnist.test.images.shape, mnist.test.images.dtype) == (1, (2, 4), np.float32)

words = learn.preprocessing.VocabularyProcessor(4, min_frequency=1)
ids = np.array(list(words.fit_transform(["it's a CNNModel, a CNN", "b b b it's"])))
words.save(str(folder / "words"))
assert ids.tolist() == [[4, 3, 2, 0], [1, 1, 1, 4]]
assert next(type(words).restore(str(folder / "words")).reverse(ids)) == "it's a CNN <UNK>"

point, area, seen = tf.Variable([7.0, 7.0]), StagingArea([tf.int32], [()]), []
loss = tf.reduce_sum(tf.square(point))
bounded = tf.contrib.opt.ScipyOptimizerInterface(loss, var_to_bounds={point: ([1, -1], 9)})
constrained = tf.contrib.opt.ScipyOptimizerInterface(loss, equalities=[point[0] + point[1] - 4], method="SLSQP")
table = tf.contrib.lookup.index_table_from_tensor(mapping=["a", "b"])
windows = tf.data.Dataset.range(4).apply(tf.contrib.data.sliding_window_batch(2))
pairs = windows.apply(tf.contrib.data.batch_and_drop_remainder(2)).make_one_shot_iterator().get_next()
with tf.Session() as session:
    session.run([point.initializer, tf.tables_initializer(), area.put([tf.constant(5)])])
    bounded.minimize(session, fetches=[loss], loss_callback=seen.append)
    assert np.allclose(point.eval(), [1, 0], atol=1e-3)
    assert seen[0] == 98
    constrained.minimize()
    assert np.allclose(point.eval(), [2, 2], atol=1e-3)
    assert session.run([area.get()[0], table.lookup(tf.constant("b"))]) == [5, 1]
    assert pairs.eval().tolist() == [[0, 1], [1, 2]]
    assert control_flow_ops.cond(tf.constant(True), lambda: array_ops.stack([1]), lambda: [2]).eval() == [1]
assert nest.is_sequence([])
assert isinstance(tf.nn.rnn_cell.GRUCell(1), rnn_cell_impl.RNNCell)
assert type(loss) is tf.Tensor


def model_fn(features, labels, mode, params):
    slope = tf.get_variable("slope", initializer=0.0)
    if mode == tf.estimator.ModeKeys.PREDICT:
        return tf.contrib.tpu.TPUEstimatorSpec(mode, {"y": slope * features})
    loss = tf.losses.mean_squared_error(labels, slope * features)
    step = tf.train.GradientDescentOptimizer(0.25).minimize(loss, tf.train.get_global_step())
    return tf.contrib.tpu.TPUEstimatorSpec(mode, loss=loss, train_op=step)


def input_fn(params):
    return tf.data.Dataset.from_tensors((1.0, 8.0)).repeat().batch(params["batch_size"])


config = tf.contrib.tpu.RunConfig(model_dir=str(folder / "estimator"))
sizes = {"train_batch_size": 2, "eval_batch_size": 2, "predict_batch_size": 2}
estimator = tf.contrib.tpu.TPUEstimator(model_fn, config=config, use_tpu=False, **sizes).train(input_fn, steps=2)
assert estimator.evaluate(input_fn, steps=1) == {"loss": 4, "global_step": 2}
assert next(estimator.predict(input_fn)) == {"y": 6}
rows = tf.estimator.inputs.numpy_input_fn({"x": np.array([-1.0, 1.0])}, np.array([0, 1]), 2, 20, shuffle=False)
canned = tf.estimator.LinearClassifier([tf.feature_column.numeric_column("x")], str(folder / "canned"))
assert canned.train(rows).evaluate(rows)["accuracy"] == 1

images, kernel = tf.placeholder(tf.float32, [None, 16 / 2, np.float32(8), 3]), tf.get_variable("kernel", [3, 3, 5.0, 3])
assert tf.nn.conv2d_transpose(images, kernel, [4, 16, 16, 5], [1, 2, 2, 1]).shape.as_list() == [4, 16, 16, 5]
assert tf.nn.conv2d_transpose(images, kernel, [tf.shape(images)[0], 8, 8, 5], 1).shape.as_list() == [None, 8, 8, 5]
np.testing.assert_raises((TypeError, ValueError), tf.TensorShape, [2.5])
assert learn.ModeKeys.INFER == "infer"
terms = [tf.constant([1, 2]), tf.constant([3, 4])]
assert tf.Session().run(np.sum(terms) * np.prod([tf.size(terms[0]), 5])).tolist() == [40, 60]
