"""Native code keeps variables outside their session. Whoever looks next must still see the current values."""

import threading
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import numpy as np
import pytest
import tensorflow.compat.v1 as tf
from tensorflow.core.protobuf import config_pb2

from basic_model.execution import Function
from basic_model.execution.backends import holds
from basic_model.execution.fast_session import FastSession
from basic_model.execution.functions import frequent
from basic_model.graph import private_api
from basic_model.graph.variables import assign_values, read_values
from basic_model.support.switches import NO_NATIVE
from tests.helpers.native import WARM, backend_of_run, is_native, native_function

PATIENCE = 60
SIZE = 16


class Counter:
    """A variable, and native code that reads it and adds 1 to it."""

    def __init__(self, session, use_resource=True):
        self.session = session
        self.variable = tf.Variable(tf.zeros([SIZE]), name="counter", use_resource=use_resource)
        self.x = tf.placeholder(tf.float32, [], "x")
        self.scaled = self.variable * self.x
        self.doubled = self.variable * 2
        self._add = native_function([], [], [self.variable.assign_add(tf.ones([SIZE]))], session)
        self._read = native_function([self.x], self.scaled, session=session)
        session.run(self.variable.initializer)

    def add(self):
        self._add()
        assert is_native(self._add)

    def read(self):
        values = self._read(1)
        assert is_native(self._read)
        return common(values)


def common(values):
    (value,) = set(np.ravel(values).tolist())
    return value


@pytest.fixture(params=[True, False], ids=["resource", "reference"])
def counter(request, session):
    return Counter(session, request.param)


def keras_style(session, feeds, fetches):
    names = {"feed": [tensor.name for tensor in feeds], "fetch": [tensor.name for tensor in fetches]}
    return session._make_callable_from_options(config_pb2.CallableOptions(**names))


def by_partial_run(counter):
    handle = counter.session.partial_run_setup([counter.doubled, counter.scaled], [counter.x])
    # It reads the variable as soon as it is set up, and has finished that once another call has gone through.
    counter.session.run(tf.no_op())
    values = counter.session.partial_run(handle, counter.scaled, {counter.x: 1})
    counter.session.partial_run(handle, counter.doubled)
    return values


def in_another_thread(call):
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(call).result(PATIENCE)


def readers(counter, folder):
    session, variable, x, scaled = counter.session, counter.variable, counter.x, counter.scaled
    with_feeds, without_feeds = session.make_callable(scaled, [x]), session.make_callable(counter.doubled)
    with_options = session.make_callable(counter.doubled, accept_options=True)
    keras, function, saver = keras_style(session, [x], [scaled]), Function([x], scaled), tf.train.Saver()
    return {
        "run": lambda: session.run(variable),
        "run by name": lambda: session.run(scaled.name, {"x:0": 1}),
        "run with options": lambda: session.run(variable, options=tf.RunOptions(trace_level=1)),
        "eval": variable.eval,
        "callable with feeds": lambda: with_feeds(1),
        "callable without feeds": lambda: without_feeds() / 2,
        "callable with options": lambda: with_options() / 2,
        "callable of Keras": lambda: keras(np.ones((), np.float32)),
        "partial run": lambda: by_partial_run(counter),
        "saver": lambda: tf.train.load_variable(saver.save(session, folder, write_meta_graph=False), "counter"),
        "another thread": lambda: in_another_thread(lambda: session.run(variable)),
        "function in the session": lambda: function(1),
        "read_values": lambda: read_values(session, [variable]),
        "native code": counter.read,
    }


def test_each_door_shows_what_native_code_has_written(counter, tmp_path):
    count = 0
    for door, read in readers(counter, str(tmp_path / "saved")).items():
        for _ in range(2):
            counter.add()
            count += 1
            assert common(read()) == count, door


def test_native_code_sees_what_each_door_has_written(counter, tmp_path):
    session, variable, x = counter.session, counter.variable, counter.x
    assign = tf.convert_to_tensor(variable.assign(tf.fill([SIZE], x)))
    saver, function, keras = tf.train.Saver(), Function([x], assign), keras_style(session, [x], [assign])
    variable.load(np.full(SIZE, 7))
    saved = saver.save(session, str(tmp_path / "saved"), write_meta_graph=False)
    writers = {
        "run": lambda: session.run(assign.op, {x: 7}),
        "load": lambda: variable.load(np.full(SIZE, 7)),
        "callable": lambda: session.make_callable(assign, [x])(7),
        "callable of Keras": lambda: keras(np.full((), 7, np.float32)),
        "partial run": lambda: session.partial_run(session.partial_run_setup(assign, x), assign, {x: 7}),
        "saver": lambda: saver.restore(session, saved),
        "another thread": lambda: in_another_thread(lambda: session.run(assign, {x: 7})),
        "function in the session": lambda: function(7),
        "assign_values": lambda: assign_values(session, [(variable, np.full(SIZE, 7))]),
        "scatter": lambda: session.run(tf.scatter_update(variable, tf.range(SIZE), tf.fill([SIZE], 7.0))),
    }
    for door, write in writers.items():
        counter.add()
        assert counter.read() == 8, door
        write()
        assert counter.read() == 7, door


def test_session_run_and_a_callable_of_keras_change_over_and_go_on_counting(counter):
    session, x = counter.session, counter.x
    step = tf.convert_to_tensor(counter.variable.assign_add(tf.fill([SIZE], x)))
    keras = keras_style(session, [x], [step])
    for count in range(0, 3 * WARM, 3):
        assert common(session.run(step, {x: 1})) == count + 1
        assert common(keras(np.full((), 2, np.float32))) == count + 3
    assert backend_of_run(session, step, {x: 1}) == "native"
    assert common(session.run(counter.variable)) == 3 * WARM


def test_a_fed_variable_takes_the_place_of_the_real_one(session):
    variable = tf.Variable(1.0, use_resource=False)
    tripled = variable * 3
    session.run(variable.initializer)
    assert [session.run(tripled, {variable: value}) for value in range(WARM)] == list(range(0, 3 * WARM, 3))
    assert session.run(variable) == 1


def test_all_back_ends_take_turns(session, monkeypatch):
    counter = Counter(session)
    step = counter.variable.assign_add(tf.fill([SIZE], counter.x))
    compiled, in_xla, plain = (Function([counter.x], step) for _ in range(3))
    with monkeypatch.context() as patch:
        patch.setenv(NO_NATIVE, "1")
        in_xla.repeat([0, 0])
    for count in 0, 10, 20:
        counter.add()
        assert in_xla.repeat([1, 1])[:, 0].tolist() == [count + 2, count + 3]
        assert compiled.repeat([2, 2])[:, 0].tolist() == [count + 5, count + 7]
        assert common(plain(3)) == counter.read() == count + 10
    assert [item.explain().split(";")[0] for item in (compiled, in_xla, plain)] == ["native", "xla", "session"]


def test_no_update_is_lost_between_threads(counter):
    session, variable = counter.session, counter.variable
    add = variable.assign_add(tf.ones([SIZE]), use_locking=True).op
    function = native_function([], [], [add], session)
    # With options, a call stays in the session.
    options = tf.RunOptions(report_tensor_allocations_upon_oom=True)
    calls = [
        function,
        lambda: session.run(add),
        lambda: session.run(add, options=options),
        lambda: session.run(variable),
    ]
    with ThreadPoolExecutor(len(calls)) as pool:
        list(pool.map(lambda call: [call() for _ in range(300)], calls, timeout=PATIENCE))
    assert common(session.run(variable)) == 900


def waiting_call(session, pool, build):
    """Starts a call that runs the ops of `build` only once the event is set."""
    has_started, may_go_on = threading.Event(), threading.Event()

    def wait():
        has_started.set()
        return may_go_on.wait(PATIENCE)

    with tf.control_dependencies([tf.py_func(wait, [], tf.bool)]):
        future = pool.submit(session.run, build())
    assert has_started.wait(PATIENCE)
    return may_go_on, future


def test_a_waiting_call_reads_what_was_written_meanwhile(counter):
    with ThreadPoolExecutor(1) as pool:
        may_go_on, future = waiting_call(counter.session, pool, lambda: counter.variable.read_value() + 0)
        for _ in range(3):
            counter.add()
        may_go_on.set()
        assert common(future.result(PATIENCE)) == 3


def test_a_waiting_update_is_not_lost_though_it_began_before_any_native_call(counter):
    session, variable = counter.session, counter.variable
    add = native_function([], [], [variable.assign_add(tf.ones([SIZE]))])
    with ThreadPoolExecutor(1) as pool:
        may_go_on, future = waiting_call(session, pool, lambda: variable.assign_add(tf.fill([SIZE], 10.0)))
        add()
        may_go_on.set()
        assert common(future.result(PATIENCE)) == 11
    add()
    assert is_native(add) and counter.read() == 12


def test_a_queue_runner_gets_current_values(counter):
    session, queue, coordinator = counter.session, tf.FIFOQueue(1, tf.float32), tf.train.Coordinator()
    take = queue.dequeue()
    tf.train.QueueRunner(queue, [queue.enqueue(counter.doubled)]).create_threads(session, coordinator, start=True)
    try:
        for count in range(1, 6):
            counter.add()
            # One item was in the queue, and one may have been on its way.
            assert common([session.run(take) for _ in range(3)][-1]) == 2 * count
    finally:
        coordinator.request_stop()
        coordinator.join()


def test_a_py_func_may_call_native_code_in_the_middle_of_a_call(counter):
    def add_and_read():
        counter.add()
        return np.float32(counter.read())

    inner = tf.py_func(add_and_read, [], tf.float32)
    with tf.control_dependencies([inner]):
        afterwards = counter.variable.read_value()[0]
    assert [counter.session.run([inner, afterwards]) for _ in range(3)] == [[1, 1], [2, 2], [3, 3]]


def test_a_dataset_that_reads_a_variable_gets_current_values(session):
    counter, options = Counter(session), tf.data.Options()
    options.experimental_optimization.apply_default_optimizations = False
    options.autotune.enabled = False
    dataset = tf.data.Dataset.range(9).map(lambda _: counter.variable[0]).with_options(options)
    iterator = tf.data.make_initializable_iterator(dataset)
    item = iterator.get_next()
    session.run(iterator.initializer)
    for count in 1, 2, 3:
        counter.add()
        assert session.run(item) == count


def test_a_finalized_graph(counter):
    session, x = counter.session, counter.x
    step = counter.variable.assign_add(tf.fill([SIZE], x)).op
    session.graph.finalize()
    for count in range(1, WARM):
        session.run(step, {x: 1})
        assert common(session.run(counter.scaled, {x: 1}, tf.RunOptions(trace_level=1))) == count
    assert backend_of_run(session, step, {x: 1}) == "native"


@pytest.mark.parametrize("use_resource", [True, False])
def test_variables_that_share_an_initial_value(session, use_resource):
    start = tf.zeros([2])
    variables = [tf.Variable(start, use_resource=use_resource) for _ in range(2)]
    add = native_function([], [], [item.assign_add([step, step]) for step, item in enumerate(variables, 1)])
    session.run(tf.variables_initializer(variables))
    for count in 1, 2:
        add()
        assert list(map(common, session.run(variables))) == [count, 2 * count]
    assert is_native(add)


def test_two_sessions_on_one_function_keep_their_own_values(session):
    x, total = tf.placeholder(tf.float32, []), tf.Variable(0.0)
    add = native_function([x], total.assign_add(x))
    with tf.Session(config=private_api.config_of(session)) as other:
        for each in session, other:
            each.run(total.initializer)
        assert [(add(1, sess=session), add(10, sess=other)) for _ in range(2)] == [(1, 10), (2, 20)]
        assert is_native(add) and (session.run(total), other.run(total)) == (2, 20)


def test_an_embedding_that_the_session_changes_in_place(session):
    ids, table = tf.placeholder(tf.int32, [2]), tf.Variable(tf.zeros([4, SIZE]))
    rows, scatter = tf.gather(table, ids), tf.scatter_add(table, ids, tf.ones([2, SIZE])).op
    lookup, add = native_function([ids], rows), native_function([ids], [], [scatter])
    session.run(table.initializer)
    expected = np.zeros(4)
    # After its first sparse op, TensorFlow copies the variable for each read, and never for a write.
    for pair in [0, 1], [1, 3], [3, 3]:
        session.run(scatter, {ids: pair})
        np.add.at(expected, pair, 1)
        assert lookup(pair)[:, 0].tolist() == expected[pair].tolist()
        add(pair)
        np.add.at(expected, pair, 1)
        assert session.run(rows, {ids: pair})[:, 0].tolist() == expected[pair].tolist()
    assert is_native(lookup) and is_native(add)


def test_what_was_fetched_never_changes_and_changes_nothing(counter):
    session, variable = counter.session, counter.variable
    read, add = native_function([], variable), variable.assign_add(tf.ones([SIZE]))
    kept = []
    for _ in range(WARM):
        counter.add()
        kept.append([read(), session.run(variable), variable.eval()])
        session.run(add)
        for array in read(), session.run(variable):
            array[:] = -1
    assert list(map(common, kept)) == list(range(1, 2 * WARM, 2))
    assert is_native(read) and backend_of_run(session, variable) == "native"


def test_no_weights_move_while_native_calls_take_turns_or_other_variables_are_used(counter):
    other = tf.Variable(0)
    unrelated = other.assign_add(1)
    counter.session.run(other.initializer)
    counter.add()
    counter.read()
    transfers = mock.patch.object(holds.Holds, "_transfer", side_effect=AssertionError)
    with transfers, mock.patch.object(holds, "aligned_copy", side_effect=AssertionError):
        for count in 2, 3, 4:
            counter.add()
            assert counter.read() == counter.session.run(unrelated) + 1 == count


def test_an_error_leaves_the_variables_as_the_session_would(counter):
    index = tf.placeholder(tf.int32, [])
    first = counter.variable.assign_add(tf.ones([SIZE]))
    with tf.control_dependencies([first]):
        step = tf.gather(tf.constant([10.0, 20.0]) + 0, tf.identity(index))
    both = native_function([index], [], [first, counter.variable.assign_add(tf.fill([SIZE], step))])
    both(0)
    with pytest.raises(tf.errors.InvalidArgumentError, match="is not in"):
        both(2)
    assert counter.read() == 11 + 1
    both(1)
    assert is_native(both) and counter.read() == 12 + 21


def test_a_variable_without_a_value_gets_the_usual_error_until_it_has_one(session):
    variable = tf.Variable(2.0)
    negated = native_function([], -variable)
    with pytest.raises(tf.errors.FailedPreconditionError):
        negated()
    session.run(variable.initializer)
    assert negated() == -2 and is_native(negated)


def test_a_variable_that_has_been_given_another_shape_stays_in_the_session(session):
    variable = tf.Variable(tf.ones([SIZE]), use_resource=False)
    doubled = native_function([], variable.assign_add(variable))
    session.run(variable.initializer)
    assert doubled().tolist() == [2] * SIZE and is_native(doubled)
    session.run(tf.assign(variable, [3.0], validate_shape=False))
    assert doubled().tolist() == session.run(variable).tolist() == [6]
    assert "changed its shape" in doubled.explain()


def test_one_name_for_variables_of_two_types_gets_the_usual_error(session):
    narrow, wide = (
        tf.raw_ops.VariableV2(shape=[SIZE], dtype=dtype, shared_name="shared") for dtype in (tf.int8, tf.float64)
    )
    starts = [tf.assign(item, tf.ones([SIZE], item.dtype.base_dtype)) for item in (narrow, wide)]
    session.run(starts[0])
    assert common(native_function([], -narrow)()) == -1
    with pytest.raises(tf.errors.OpError):
        native_function([], -wide)()


def test_a_closed_session_gives_the_usual_error():
    with tf.Graph().as_default(), FastSession() as session:
        counter = Counter(session)
        read = session.make_callable(counter.doubled)
        counter.add()
    for call in counter.add, lambda: session.run(counter.variable):
        with pytest.raises(RuntimeError, match="closed"):
            call()
    with pytest.raises(tf.errors.CancelledError):
        read()


def test_a_compiled_function_can_be_called_with_a_session_wrapper():
    with tf.Graph().as_default():
        count = tf.Variable(0)
        add = frequent(Function([], count.assign_add(1)))
        with tf.Session() as plain:
            plain.run(count.initializer)
            assert (add(sess=plain), add.explain()) == (1, "native")
        with tf.train.MonitoredSession() as wrapper:
            assert [add(sess=wrapper), wrapper.run(count), add(sess=wrapper), wrapper.run(count)] == [1, 1, 2, 2]
