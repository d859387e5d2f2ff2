"""A Model among dotted imports, 1.x control flow and `tf.layers`. It fails on the first thing that differs."""

import sys
import warnings

import numpy as np
import tensorflow as tf
import tensorflow.compat.v1 as v1
import tensorflow.contrib as tc
from tensorflow.core.util.event_pb2 import Event
from tensorflow.keras.layers import LSTM
from tensorflow.nn import rnn_cell
from tensorflow.python import pywrap_tensorflow

from basic_model import Model
from basic_model.compat import tf as ported

assert tf is v1 is ported
assert tf.__version__ == "1.15.5"
assert rnn_cell.GRUCell is tc.rnn.GRUCell


class Net(Model):
    def _build_graph(self):
        x = tf.placeholder(tf.float32, [None, 4, 3])
        training = tf.placeholder_with_default(True, ()) if self.args["control_flow"] else True
        y = tf.layers.batch_normalization(tf.layers.dense(x, 4), training=training)
        y = tc.layers.layer_norm(LSTM(3, unroll=not self.args["control_flow"])(y))
        loss = tf.reduce_mean(tf.square(y - 1))
        self.train = self.function([x], loss, [self._optimization_op(loss)[-1]])


args = {"learning_rate": 0.01, "epsilon": 1e-3, "seed": 0, "model_root_dir": sys.argv[1]}
for control_flow in False, True:
    args |= {"control_flow": control_flow, "model_name": str(control_flow)}
    fused, single = Net("net", args, save=True), Net("net", args)
    fused.save()
    single.restore()
    stack = np.random.RandomState(0).randn(6, 5, 4, 3)
    with warnings.catch_warnings(record=True) as caught:
        losses = fused.train.repeat(stack)
    assert any("1.x cond or loop" in str(warning.message) for warning in caught) == control_flow
    assert any("call by call" in str(warning.message) for warning in caught) == control_flow
    np.testing.assert_allclose(losses, [single.train(x) for x in stack], atol=1e-4)
    for ours, theirs in zip(*(net.sess.run(net.global_variables) for net in (fused, single)), strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-4)
    names = {variable.op.name: variable for variable in fused.global_variables}
    assert "net/lstm/kernel" in names
    assert fused.sess.run(names["net/batch_normalization/moving_mean"]).any()

writer = pywrap_tensorflow.EventsWriter(tf.compat.as_bytes(sys.argv[1] + "/events"))
writer.WriteEvent(Event(step=5))
writer.Close()
assert [event.step for event in tf.train.summary_iterator(writer.FileName())][-1] == 5

for use, error, words in [
    (lambda: tc.kfac, AttributeError, "tensorflow.contrib.kfac isn't supported"),
    (lambda: __import__("tensorflow.contrib.kfac"), ImportError, "tensorflow.contrib.kfac isn't supported"),
]:
    np.testing.assert_raises_regex(error, words, use)
