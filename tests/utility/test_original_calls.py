"""The helpers, called as programs of TensorFlow 1.x's time call them."""

import numpy as np
import pytest
import tensorflow.compat.v1 as tf

from basic_model import InputError, Model
from basic_model.optim import Optimizer, WeightedMovingAverage
from tests.helpers.models import names
from tests.helpers.outputs import curves
from utility import decorators, display, linalg, rl_losses, tf_utils, timer, utils
from utility.logger import Logger
from utility.run_avg import RunningMeanStd
from utility.stateful import Stateful


@pytest.fixture
def run():
    with tf.Graph().as_default(), tf.Session() as session:

        def run(fetches):
            tf_utils.initialize()
            return session.run(fetches)

        yield run


def model_of(build, folder, *, args=None, **options):
    kind = type("Built", (Model,), {"_build_graph": build})
    args = {"model_name": "m", "model_root_dir": folder, "log_root_dir": folder, **(args or {})}
    return kind("net", args, verbose=False, **options)


def test_a_weighted_average_takes_either_order(run):
    array = tf.constant([4.0, 8.0])
    for average in (
        WeightedMovingAverage(2, array),
        WeightedMovingAverage(array, 2.0),
        WeightedMovingAverage(2, array=[4, 8]),
    ):
        assert run([average.value, average.sync("devices"), average.sync(pmap_axis_name=None)])[0].tolist() == [2, 4]
    assert run(WeightedMovingAverage(6.0, 2.0).value) == 3
    np.testing.assert_allclose(run(linalg.pi_adjusted_inverse([[1.0]], [[1.0]], 1.0, "devices"))[1], [[0.5]])


def test_weight_norm_splits_any_name_and_takes_its_arguments_by_position(run):
    start = tf.constant_initializer([[3.0, 0.0], [4.0, 2.0]])
    kernels = [tf_utils.get_variable("w", [2, 2], tf.float32, start, None, True, True)]
    kernels += [tf_utils.weight_norm_getter(tf.get_variable, "recurrent_kernel", [2, 2], tf.float32, start, None, True)]
    assert names(tf.trainable_variables()) == ["w_v", "w_g", "recurrent_kernel_v", "recurrent_kernel_g"]
    np.testing.assert_allclose(run(kernels), [[[3, 0], [4, 2]]] * 2, rtol=1e-6)


@pytest.mark.parametrize("way", ["restore", "load_weights", "load_state"])
def test_a_kernel_that_was_stored_whole_loads_into_its_parts(way, tmp_path):
    def building(getter):
        def build(self):
            self.kernel = tf.get_variable("recurrent_kernel", [3, 2], custom_getter=getter)
            self._optimization_op(tf.reduce_sum(self.kernel))

        return model_of(build, tmp_path, args={"learning_rate": 0.1}, save=True)

    with building(None) as old:
        expected, prefix = old.sess.run(old.kernel), old.save(False)
        old.save_weights(tmp_path / "weights.npz")
    with building(tf_utils.weight_norm_getter) as new:
        if way == "load_state":
            tf_utils.load_state(prefix, new.sess, new.global_variables)
        else:
            getattr(new, way)(prefix if way == "restore" else tmp_path / "weights.npz")
        np.testing.assert_allclose(new.sess.run(new.kernel), expected, rtol=1e-5)


def test_state_is_none_until_set_and_can_be_added_to():
    class Counter(Stateful):
        count: int

        def __init__(self):
            super().__init__()
            self._add_stateful_fields_names(["extra"])

    counter = Stateful.infer_class_state(class_type=Counter)()
    assert counter.count is None
    assert counter.set_state(value={"count": 1, "extra": 2}) is counter
    assert (counter.count, counter.extra) == (1, 2)


@pytest.mark.parametrize(
    ("pattern", "expected"),
    [("m/(pi|vf)/", "pi vf"), (".*/vf", "vf"), ("m/pi/w:0", "pi"), ("m/pi", "pi"), ("m/p", ""), ("(pi|vf)", "")],
)
def test_variables_are_found_by_path_or_pattern(run, pattern, expected):
    for scope in "pi", "pi_old", "vf":
        tf.get_variable(f"m/{scope}/w", [1])
    found = tf_utils.get_trainable_vars(name=pattern), tf_utils.get_globals_vars(pattern)
    assert list(map(names, found)) == [[f"m/{scope}/w" for scope in expected.split()]] * 2


@pytest.mark.parametrize("pattern", ["actor/.*kernel", "kernel:0$"])
def test_weight_decay_also_searches_the_optimizers_name_and_the_full_name(run, pattern):
    variables = [tf.Variable(1.0, name=f"dense/{name}") for name in ("kernel", "bias")]
    run(Optimizer("actor", 0.1, wd=0.5, wd_pattern=pattern)(0 * tf.add_n(variables), variables)[0])
    assert run(variables) == [0.5, 1]


def test_numpys_seed_fixes_normc_unless_the_model_has_its_own(run, tmp_path):
    np.random.seed(0)
    drawn, expected = run(tf_utils.normc_initializer(2)([3, 2])), np.random.RandomState(0).randn(3, 2)
    np.testing.assert_allclose(drawn, 2 * expected / np.sqrt(np.square(expected).sum(0)), rtol=1e-6)

    def build(self):
        self.w = tf.get_variable("w", [3, 2], initializer=tf_utils.normc_initializer())

    first, second = (model_of(build, tmp_path, args={"seed": 1}) for _ in range(2))
    np.testing.assert_array_equal(first.sess.run(first.w), second.sess.run(second.w))


@pytest.mark.parametrize("own_saver", [False, True])
def test_the_saver_takes_model_file_for_the_newest_checkpoint(tmp_path, own_saver):
    def build(self):
        self.count = tf.Variable(0)
        self.step = self.count.assign_add(1)
        if own_saver:
            self._setup_saver = lambda: tf.train.Saver([self.count])

    with model_of(build, tmp_path, save=True) as model, model.graph.as_default():
        for _ in range(2):
            model.sess.run(model.step)
            model.save(False)
        model.sess.run(model.step)
        model.saver.restore(model.sess, model.model_file)
        assert model.sess.run(model.count) == 2


@pytest.mark.parametrize("key", ["model_root_dir", "log_root_dir"])
def test_a_buckets_address_is_refused_by_name(key, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(InputError, match="gs://bucket/run isn't a local path"):
        model_of(lambda self: None, tmp_path, args={key: "gs://bucket/run"}, save=True)
    assert not list(tmp_path.iterdir())


def test_the_original_keywords(run, capsys):
    x, variable = tf.constant([-2.0, 3.0]), tf.Variable(0.0)
    found = [
        tf_utils.switch(0, then_expression=x, else_expression=-x),
        tf_utils.leaky_relu(tensor=x, leak=0.5),
        tf_utils.huber_loss(tensor=x),
        tf_utils.wrap_layer("a", layer_imp=lambda: x),
    ]
    assert np.array(run(found)).tolist() == [[2, -3], [-1, 3], [1.5, 2.5], [-2, 3]]
    image = tf_utils.conv2d(input_tensor=tf.zeros([1, 4, 4, 1]), num_filters=1, name="conv")
    padded = tf_utils.padding(image, 5, 1, "constant", "first"), tf_utils.padding(image, 5, 1, name="second")
    assert [(item.op.name, item.shape[1]) for item in padded] == [("first", 8), ("second", 8)]
    assert tf_utils.assign_moving_average(variable, 1.0, 0.5, False, name="moved").name.startswith("moved")
    assert tf_utils.get_sess_config(parallelism_threads=3).intra_op_parallelism_threads == 3
    assert Model._time_to_save(None, train_steps=200)
    tf_utils.display_var_info(_vars=[variable])
    assert "Variable:0" in capsys.readouterr().out
    with pytest.raises(TypeError, match="both tensor and x"):
        tf_utils.leaky_relu(x=x, tensor=x)


def test_ppos_losses_follow_the_paper(run):
    new, old, advantages, mask = np.log([1.5, 0.5, 1.1, 3.0]), np.zeros(4), np.array([1.0, -1, 2, 9]), [1, 1, 1, 0]
    found = run(rl_losses.ppo_loss(tf.constant(new), old, advantages, 0.2, [1.0, 3.0], mask, 3))
    np.testing.assert_allclose(found, [-(1.2 - 0.8 + 2.2) / 3, 2, np.square(new[:3]).mean() / 2, 2 / 3])
    found = run(rl_losses.clipped_value_loss(tf.constant([1.0, 0.25]), [2.0, 0.0], [0.0, 0.0], 0.5))
    np.testing.assert_allclose(found, [(1.5**2 + 0.25**2) / 2, 0.5])
    assert run(tf_utils.square_sum([3.0, 4.0])) == 25


def test_spectral_norm_divides_by_the_largest_singular_value(run):
    weight = np.random.default_rng(0).normal(size=(2, 3, 4)).astype(np.float32)
    largest = np.linalg.norm(weight.reshape(-1, 4), 2)
    np.testing.assert_allclose(run(tf_utils.spectral_norm(weight, iteration=100)), weight / largest, rtol=1e-4)


def test_instance_norm_and_then_an_activation(run):
    x = np.random.default_rng(0).normal(size=(2, 3, 3, 2)).astype(np.float32)
    expected = (x - x.mean((1, 2), keepdims=True)) / np.sqrt(x.var((1, 2), keepdims=True) + 1e-5)
    y = tf_utils.norm_activation(tf.constant(x), tf_utils.instance_norm, tf.nn.relu, name="block")
    np.testing.assert_allclose(run(y), np.maximum(expected, 0), atol=1e-5)
    assert {item.op.name: tf_utils.var_shape(item) for item in tf.trainable_variables()} == {
        "block/InstanceNorm/gamma": [2],
        "block/InstanceNorm/beta": [2],
    }


def test_a_half_precision_kaiming_kernel_is_stored_as_float32():
    with tf.Graph().as_default(), tf_utils.single_threaded_session() as session:
        with tf.variable_scope("half", custom_getter=tf_utils.float32_variable_storage_getter):
            kernel = tf.get_variable("kernel", [200, 50], tf.float16, tf_utils.kaiming_initializer(seed=0))
        tf_utils.initialize()
        assert (kernel.dtype, tf.trainable_variables()[0].dtype.base_dtype) == (tf.float16, tf.float32)
        assert session.run(kernel).astype(float).var() == pytest.approx(2 / 200, rel=0.05)


def test_running_statistics_take_a_batch_by_its_moments():
    first, second = np.array([1.0, 2.0, 6.0]), np.array([10.0, 20.0])
    statistics = RunningMeanStd(epsilon=0)
    statistics.update(first)
    statistics.update_from_moments(second.mean(), second.var(), len(second))
    np.testing.assert_allclose(
        [statistics.mean, statistics.var], [np.mean([*first, *second]), np.var([*first, *second])]
    )


def test_a_model_name_of_none_is_unset():
    class Empty(Model):
        def _build_graph(self):
            pass

    with Empty("own", {"model_name": None}) as model:
        assert model.model_name == "own"


def test_small_helpers(tmp_path, capsys):
    x, mask = np.array([[1.0, 3.0], [50.0, 60.0]]), np.array([1, 0])
    assert (utils.to_int("1e6"), utils.moments(x, mask)) == (10**6, (2, 1))
    np.testing.assert_allclose(utils.standardize(x, mask=mask), [[-1, 1], [0, 0]])
    for path in "a/b", "c/picture.png":
        utils.check_make_dir(tmp_path / path)
    assert sorted(path.name for path in tmp_path.rglob("*")) == ["a", "b", "c"]
    with timer.Timer("nothing"):
        display.pwc("inside")
    assert capsys.readouterr().out.startswith("inside\nnothing: ")
    with pytest.raises(NameError, match="Logger has no len"):
        decorators.override(Logger)(len)


def test_stored_values_reach_the_table_and_tensorboard_without_env_stats(tmp_path):
    with model_of(lambda self: None, tmp_path, log=True, log_stats=True) as model:
        model.store(score=1, loss=0.5)
        model.store(score=3)
        model.log_stats(10, "Train")
        assert model.get_stored_stats() == {}
        model.record_stats({"Steps": 10, "score": np.float32(2), "model_name": "net"})
        model.logger.store(a=[1, 3])
        assert model.logger.get_stats(std=True, max=True) == {"a": 2, "a_std": 1, "a_max": 3}
    assert (tmp_path / "m/log.txt").read_text().split()[5:] == ["net", "Train", "10", "2.0", "0.5"]
    assert curves(tmp_path / "m") == {"stats/score_": [(10, 2)]}
