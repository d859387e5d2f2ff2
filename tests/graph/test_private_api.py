"""If TensorFlow changes one of the private names that are tried here, its test says which."""

import inspect
import os
import subprocess
import sys

import numpy as np
import pytest
import tensorflow.compat.v1 as tf
from tensorflow.core.protobuf import config_pb2

from basic_model.graph import private_api


@pytest.fixture(autouse=True)
def graph():
    with tf.Graph().as_default():
        yield


@pytest.mark.parametrize("open_session", [tf.Session, tf.train.MonitoredSession])
def test_direct_callable_and_its_fallback(open_session):
    x = tf.placeholder(tf.float32, [1])
    y = x + 1
    with open_session() as session:
        call = private_api.direct_callable(session, [x], [y], [], tf.RunOptions())
        assert call([np.ones(1, np.float32)], None) == [2]
    assert hasattr(tf.Session, "_make_callable_from_options")


@pytest.mark.long
@pytest.mark.skipif(sys.platform != "linux", reason="it counts threads in /proc")
def test_open_session_gives_each_session_its_own_threads():
    program = """
import pathlib, tensorflow.compat.v1 as tf
from basic_model.graph.private_api import open_session
sessions = [open_session(tf.Graph(), tf.ConfigProto(intra_op_parallelism_threads=count)) for count in (1, 1, 30)]
assert len(list(pathlib.Path("/proc/self/task").iterdir())) > 32
"""
    subprocess.run([sys.executable, "-c", program], check=True, capture_output=True)


def test_config_of():
    with tf.Session(config=tf.ConfigProto(intra_op_parallelism_threads=3)) as session:
        assert private_api.config_of(session).intra_op_parallelism_threads == 3
    with tf.train.MonitoredSession() as session:
        assert private_api.config_of(session) == tf.ConfigProto()


@pytest.mark.long
def test_uses_onednn_follows_the_switch():
    program = "from basic_model.graph.private_api import uses_onednn; assert not uses_onednn()"
    environment = {**os.environ, "TF_ENABLE_ONEDNN_OPTS": "0"}
    subprocess.run([sys.executable, "-c", program], check=True, capture_output=True, env=environment)


def test_is_closed():
    with tf.Session() as session:
        assert not private_api.is_closed(session)
    assert private_api.is_closed(session)


def test_is_stateful():
    assert private_api.is_stateful(tf.Variable(1.0).handle.op)
    assert not private_api.is_stateful(tf.constant(1.0).op)


def test_a_function_has_a_hint_of_its_arguments_shapes():
    tf.function(tf.square, autograph=False)(tf.placeholder(tf.float32, [2]))
    (function,) = tf.get_default_graph().as_graph_def(add_shapes=True).library.function
    assert private_api.INPUT_SHAPES_ATTRIBUTE in function.attr


def test_op_definition():
    assert [argument.name for argument in private_api.op_definition("Relu").output_arg] == ["activations"]


def test_a_functional_cond_is_one_op_that_knows_what_it_only_reads():
    variable = tf.Variable(1.0)
    private_api.functional_cond(tf.placeholder(tf.bool, ()), lambda: variable + 1, lambda: variable + 2)
    (op,) = (op for op in tf.get_default_graph().get_operations() if op.type == "If")
    assert list(private_api.read_only_inputs(op)) == [1]
    assert private_api.LOWERING_ATTRIBUTE in op.node_def.attr


def test_slots_are_made_early_and_colocated():
    variable, optimizer = tf.Variable(1.0), tf.train.AdamOptimizer()
    private_api.create_slots(optimizer, [variable])
    assert private_api.COLOCATION_ATTRIBUTE in optimizer.get_slot(variable, "m").op.node_def.attr


def test_saver_variables():
    variable = tf.Variable(1.0, name="weight")
    assert private_api.saver_variables(tf.train.Saver([variable]))["weight"] is variable
    assert private_api.saver_variables(tf.train.Saver({"other": variable}))["other"] is variable


def test_xla_overwrite():
    overwrite = tf.function(private_api.xla_overwrite, jit_compile=True)
    array = tf.placeholder(tf.float32, [3, 1])
    with tf.Session() as session:
        assert session.run(overwrite(array, tf.ones([1, 1]), 1), {array: np.zeros((3, 1))}).tolist() == [[0], [1], [0]]


def test_takes_reference():
    variable = tf.Variable(1.0, use_resource=False)
    assert [private_api.takes_reference(variable.initializer, position) for position in (0, 1)] == [True, False]
    assert not private_api.takes_reference(tf.identity(variable).op, 0)


def test_is_local_session():
    with tf.Session() as session, tf.train.MonitoredSession() as wrapper:
        assert private_api.is_local_session(session) and not private_api.is_local_session(wrapper)


def test_replaced_callables_can_make_ordinary_ones_in_a_graph_that_has_grown():
    class Replaced(tf.Session):
        pass

    private_api.replace_callables(Replaced, lambda *arguments: [private_api.ordinary_callable(*arguments)])
    with Replaced() as session:
        (call,) = session._make_callable_from_options(config_pb2.CallableOptions(fetch=[tf.ones([]).name]))
        assert call() == [1]


def test_watch_sessions_sees_each_way_into_the_runtime(monkeypatch):
    # This puts back what `watch_sessions` replaces.
    for kind in private_api.BaseSession, private_api.BaseSession._Callable:
        for name, method in list(vars(kind).items()):
            if inspect.isfunction(method):
                monkeypatch.setattr(kind, name, method)
    seen = []

    def watcher(session, names, call):
        seen.append(names())
        return call()

    private_api.watch_sessions(watcher)
    x = tf.placeholder(tf.float32, [], "x")
    y, nothing = tf.negative(x, "y"), tf.no_op("nothing")
    request = config_pb2.CallableOptions(feed=["x:0"], fetch=["y:0"], target=["nothing"])
    with tf.Session() as session:
        assert session.run([y, nothing], {x: 1}) == [-1, None]
        assert private_api.ordinary_callable(session, request)(np.float32([2]).reshape(())) == [-2]
        assert session.partial_run(session.partial_run_setup(y, x), y, {x: 3}) == -3
    assert seen == [(("x:0",), ("y:0", "nothing"))] * 2 + [None] * 2


def test_unoptimised_hlo_takes_the_inputs_and_then_the_variables():
    variable = tf.Variable([1, 2, 3])

    def stand_ins():
        handle = tf.raw_ops.VarHandleOp(dtype=tf.int32, shape=[3], shared_name="stand_in")
        tf.raw_ops.AssignVariableOp(resource=handle, value=[0, 0, 0])
        return [handle]

    module = private_api.unoptimised_hlo(lambda x: [-x, variable + 1], [tf.TensorSpec([2])], stand_ins)
    shapes = module.host_program_shape.parameters
    found = [(private_api.hlo_type_name(shape.element_type), shape.dimensions) for shape in shapes]
    assert found == [("F32", [2]), ("S32", [3])]
    instructions = [instruction for computation in module.computations for instruction in computation.instructions]
    assert isinstance(module.computations[0], private_api.HloComputation)
    assert isinstance(instructions[0], private_api.HloInstruction)
    assert {"negate", "add"} <= {instruction.opcode for instruction in instructions}


def test_an_op_with_a_gradient_of_its_own_names_it():
    y = tf.custom_gradient(lambda x: (x, tf.negative))(tf.constant(1.0))
    assert private_api.GRADIENT_ATTRIBUTE in y.op.node_def.attr
