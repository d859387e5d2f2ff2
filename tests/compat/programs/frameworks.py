"""What frameworks use of TensorFlow beyond its public API. It passes on 1.15.5 too. Its argument is a folder."""

import sys

import numpy as np
import tensorflow as tf
from tensorflow.contrib import graph_editor, predictor
from tensorflow.contrib.framework.python.ops import arg_scope
from tensorflow.contrib.layers.python.layers import utils
from tensorflow.contrib.rnn.python.ops.rnn_cell import LayerNormBasicLSTMCell
from tensorflow.contrib.tensor_forest.client import random_forest
from tensorflow.contrib.tpu.python.tpu import tpu_function
from tensorflow.python.framework import op_def_registry, ops
from tensorflow.python.keras.layers.pooling import Pooling2D
from tensorflow.python.ops.rnn import rnn_cell_impl
from tensorflow.python.saved_model.nested_structure_coder import StructureCoder
from tensorflow.python.training import distribution_strategy_context, training_ops
from tensorflow.python.training.tracking import tracking, util


def moved_names_do_their_jobs():
    assert LayerNormBasicLSTMCell is tf.contrib.rnn.LayerNormBasicLSTMCell
    assert rnn_cell_impl.GRUCell is tf.nn.rnn_cell.GRUCell
    assert issubclass(tf.keras.layers.MaxPool2D, Pooling2D)
    assert issubclass(tf.Module, tracking.AutoTrackable)
    assert util.CheckpointV1 is tf.train.Checkpoint
    assert not distribution_strategy_context.has_strategy()
    assert tpu_function.get_tpu_context().number_of_shards is None
    assert isinstance(tf.contrib.learn.monitors.ValidationMonitor, type)
    assert tf.contrib.summary.all_summary_ops() == []
    assert utils.two_element_tuple(3) == (3, 3)
    assert ops.convert_to_tensor_or_indexed_slices([1.0]).dtype == tf.float32
    with arg_scope([tf.contrib.layers.fully_connected], num_outputs=3):
        assert tf.contrib.layers.fully_connected(tf.ones([1, 2])).shape == (1, 3)
    coder = StructureCoder()
    assert coder.decode_proto(coder.encode_structure({"a": [1, None]})) == {"a": [1, None]}
    registered = op_def_registry.get_registered_ops()
    assert [argument.name for argument in registered["MatMul"].input_arg] == ["a", "b"]
    assert "Relu" in registered.keys() and "Unheard" not in registered  # noqa: SIM118

    weight = tf.Variable(1.0)
    session = tf.Session()
    session.run(weight.initializer)
    assert session.run(training_ops.apply_gradient_descent(weight, 0.25, 2.0)) == 0.5


def names_that_1_15_lacked_stay_absent():
    """Frameworks try each place that a name has had."""
    assert isinstance(random_forest.TensorForestEstimator, type)
    for statement in "from tensorflow.contrib import nccl", "from tensorflow.contrib.rnn import EmbeddingCell":
        try:
            exec(statement)
        except ImportError:
            continue
        raise AssertionError(statement)


def a_function_without_results_is_an_op():
    count = tf.get_variable("count", initializer=0, use_resource=True)
    assert isinstance(count, tf.Variable)

    @tf.function
    def add(amount):
        count.assign_add(amount)

    @tf.function
    def add_and_read():
        with tf.control_dependencies([add(tf.constant(10))]):
            return count + 0

    session = tf.Session()
    session.run(count.initializer)
    session.run([add(1), tf.group(add(2))])
    assert session.run(add_and_read()) == 13


def regularization_losses_are_tensors():
    def body(step):
        tf.get_variable("inner", [], initializer=tf.ones_initializer(), regularizer=lambda weight: 3 * weight)
        return step + 1

    tf.get_variable("outer", initializer=2.0, regularizer=tf.square)
    tf.while_loop(lambda step: step < 1, body, [0])
    losses = tf.get_collection(tf.GraphKeys.REGULARIZATION_LOSSES)
    tf.train.ExponentialMovingAverage(0.5).apply(losses)
    initialize = tf.global_variables_initializer()
    tf.get_default_graph().finalize()
    session = tf.Session()
    session.run(initialize)
    assert session.run(losses) == [4, 3]


def a_graph_is_walked_and_copied():
    x, weight = tf.constant(3.0, name="x"), tf.constant(2.0, name="weight")
    product = tf.multiply(x, weight, "product")
    loss = tf.square(product, "loss")

    def names(ops):
        return {op.name for op in ops}

    assert names(graph_editor.get_backward_walk_ops(product.op)) == {"product", "x", "weight"}
    assert names(graph_editor.get_forward_walk_ops(x.op, inclusive=False)) == {"product", "loss"}
    assert names(graph_editor.get_forward_walk_ops([x], stop_at_ts=[product])) == {"product"}
    assert names(graph_editor.filter_ops_from_regex(x.graph, "^(x|l)")) == {"x", "loss"}
    copies = graph_editor.graph_replace({"loss": loss, "x": x}, {weight: weight + 1})
    assert copies["x"] is x
    assert tf.Session().run([loss, copies["loss"], tf.gradients(copies["loss"], weight)[0]]) == [36, 81, 54]


def a_saved_model_is_a_function():
    folder = f"{sys.argv[1]}/saved"
    x = tf.placeholder(tf.float32, [None], "x")
    y = tf.multiply(x, tf.Variable(2.0), "y")
    session = tf.Session()
    session.run(tf.global_variables_initializer())
    tf.saved_model.simple_save(session, folder, {"x": x}, {"y": y})
    np.testing.assert_equal(predictor.from_saved_model(folder)({"x": [1, 3]}), {"y": [2, 6]})
    by_names = predictor.from_saved_model(folder, input_names={"a": "x:0"}, output_names={"b": "y:0"})
    np.testing.assert_equal(by_names({"a": [4]}), {"b": [8]})


def an_estimator_is_a_function():
    def model(features, mode):
        weight = tf.get_variable("weight", initializer=1.0)
        train = tf.group(weight.assign_add(1), tf.train.get_or_create_global_step().assign_add(1))
        return tf.estimator.EstimatorSpec(mode, {"y": weight * features["x"]}, tf.constant(0.0), train)

    def receiver():
        inputs = {"x": tf.placeholder(tf.float32, [None])}
        return tf.estimator.export.ServingInputReceiver(inputs, inputs)

    estimator = tf.estimator.Estimator(model, f"{sys.argv[1]}/estimator")
    estimator.train(lambda: {"x": tf.ones([1])}, steps=2)
    np.testing.assert_equal(predictor.from_estimator(estimator, receiver)({"x": [5]}), {"y": [15]})


for check in (
    moved_names_do_their_jobs,
    names_that_1_15_lacked_stay_absent,
    a_function_without_results_is_an_op,
    regularization_losses_are_tensors,
    a_graph_is_walked_and_copied,
    a_saved_model_is_a_function,
    an_estimator_is_a_function,
):
    with tf.Graph().as_default():
        check()
