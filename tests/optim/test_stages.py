import numpy as np
import pytest
import tensorflow.compat.v1 as tf

from basic_model import InputError, evaluate, train
from basic_model.optim import ExponentialMovingAverage, MovingAverageOptimizer, WeightedMovingAverage, stages
from tests.helpers.models import X, assert_same, folders, linear, model_of, names, regression, values
from tests.helpers.outputs import column, saved_variables
from tests.helpers.runs import config
from utility import tf_utils
from utility.tf_distributions import DiagGaussian


def gaussian_regression(model):
    model.x = tf.placeholder(tf.float32, [None, 3])
    model.y = model.dense(tf.tanh(model.dense(model.x, 4)), 1)
    model.register_distribution(DiagGaussian((model.y, 0.0)))
    model.loss = tf.reduce_mean(tf.square(model.y - model.x[:, :1] * model.x[:, 1:2]))
    model.train = model.function([model.x], model.loss, [model._optimization_op(model.loss)[-1]])


@pytest.mark.parametrize(
    "args",
    [
        {"optimizer": "nadam", "lr_decay": "cosine", "decay_steps": 5, "warmup_step": 4},
        {"optimizer": "adamax", "wd": 0.1, "ema_decay": 0.5, "weight_norm": True},
        pytest.param({"optimizer": "rmsprop", "momentum": 0.5, "precision": "bfloat16"}, marks=pytest.mark.long),
        {"optimizer": "momentum", "precision": "float16"},
        pytest.param({"optimizer": "kfac", "invert_every": 2, "momentum": 0.5}, marks=pytest.mark.long),
    ],
    ids=lambda args: args["optimizer"],
)
def test_every_stage_resumes_exactly_and_runs_in_repeat(args, tmp_path, monkeypatch):
    monkeypatch.setattr(stages, "UPDATES_BEFORE_DOUBLING", 2)
    first, second = (model_of(gaussian_regression, args | folders(tmp_path) | {"seed": n}, save=True) for n in (0, 1))
    for _ in range(3):
        first.train(X)
    first.save()
    second.restore()
    losses = [first.train(X) for _ in range(4)]
    assert losses == [second.train(X) for _ in range(4)]
    assert_same(values(second), values(first))
    second.restore()
    np.testing.assert_allclose(second.train.repeat([X] * 4), losses, rtol=0.03 if "precision" in args else 1e-3)


def test_a_stage_that_is_off_adds_nothing():
    off = {"wd": 0, "ema_decay": None, "precision": "float32", "loss_scale": 1, "warmup_step": 0, "weight_norm": False}
    plain, spelt_out = (model_of(regression, args).graph.get_operations() for args in ({}, off))
    assert [op.name for op in plain] == [op.name for op in spelt_out]
    variables = [op.name for op in plain if op.type == "VarHandleOp"]
    assert len(variables) == 4 * 3 + 2 + 1 + 3  # weights with slots, Adam's powers, the step, and the skip counters


def test_float16_survives_an_overflow_and_ends_near_float32():
    full, half = (model_of(gaussian_regression, args) for args in ({}, {"precision": "float16"}))
    assert {variable.dtype for variable in half.trainable_variables} == {tf.float32}
    assert {op.outputs[0].dtype for op in half.graph.get_operations() if op.type == "MatMul"} == {tf.float16}
    scale = half.graph.get_tensor_by_name("model/model_optimizer/loss_scale/scale/Read/ReadVariableOp:0")
    x = np.random.default_rng(0).standard_normal((64, 3))
    before = values(half)
    half.train(100 * x)
    assert_same(values(half), before)
    assert (half.skipped_updates, half.sess.run(scale)) == (1, 2**14)
    full_losses, half_losses = (model.train.repeat([x] * 400) for model in (full, half))
    assert half_losses[-1] < half_losses[0] / 10
    assert half_losses[-1] == pytest.approx(full_losses[-1], rel=0.1)


def test_a_static_scale_leaves_the_update_as_it_was():
    scaled, plain = (linear({"optimizer": "sgd", **args}) for args in ({"loss_scale": "1024"}, {}))
    for model in scaled, plain:
        model.train([1, 2])
    assert_same(values(scaled), values(plain))


def test_the_readings_reach_tensorboard_and_need_no_input(tmp_path):
    model = linear({"loss_scale": 8, "warmup_step": 2, **folders(tmp_path)}, {"log_tensorboard": True})
    model.train([3, 4])
    found = tf.Summary.FromString(model.sess.run(model.graph_summary)).value
    expected = {"learning_rate_": 0.01, "loss_": 11, "grad_norm_": 5, "loss_scale_": 8, "skipped_updates_": 0}
    assert {item.tag.split("/")[-1]: item.simple_value for item in found} == pytest.approx(expected)


@pytest.mark.long
def test_an_agent_takes_the_stages_from_its_config_and_evaluates_its_averages(tmp_path):
    env, scores = {"kwargs": {"actions": "box"}}, {}
    for name, args in {"first": {"learning_rate": 0}, "last": {}, "averaged": {"ema_decay": 0.999999}}.items():
        settings = config("Matching", "Quick", env, {"optimizer": "adamax", "precision": "float16", **args}, steps=640)
        run = train(settings, run_dir=tmp_path / name).run_dir
        scores[name] = evaluate(run).mean_return
    assert scores["averaged"] == pytest.approx(scores["first"], abs=0.01)  # they have hardly left the first weights
    assert scores["averaged"] != pytest.approx(scores["last"], abs=0.1)
    assert column(run, "train/loss_scale")[640] > 1
    assert column(run, "train/grad_norm")[64] > 0


def test_averages_start_from_restored_weights_and_can_be_saved_as_the_weights(tmp_path):
    with linear(folders(tmp_path), {"save": True}) as old:
        old.train([1, 1])
        old.save()
    with linear({"ema_decay": 0.5, **folders(tmp_path)}, {"save": True}) as model:
        model.restore()
        model.train([1, 1])
        with model.averaged():
            model.save()
    np.testing.assert_allclose(saved_variables(tmp_path / "run")["model/weight"], [0.985, 1.985], rtol=1e-5)
    with pytest.raises(InputError, match="ema_decay"):
        linear().averaged()


def test_an_average_over_a_zip_of_variables():
    with tf.Graph().as_default(), tf.Session() as session:
        variables = [tf.Variable(1.0), tf.Variable(2.0)]
        average = ExponentialMovingAverage(0.5)
        update = average.apply(zip([variables[0]], [variables[1]], strict=True))
        tf_utils.initialize()
        session.run([variable.assign(0.0) for variable in variables])
        session.run(update)
        assert session.run([average.average(variable) for variable in variables]) == [0.5, 1]
        assert len(tf.trainable_variables()) == 2


def test_the_swapping_saver_in_the_pipeline(tmp_path):
    def build(model):
        model.optimizer = MovingAverageOptimizer(tf.train.AdamOptimizer(1.0), 0.75)
        pairs = model._compute_gradients(tf.get_variable("w", initializer=0.0) * 1, model.optimizer)
        model.train_op = model._apply_gradients(model.optimizer, pairs)

    with model_of(build) as model:
        model.sess.run(model.train_op)
        model.optimizer.swapping_saver().save(model.sess, str(tmp_path / "ckpt"))
    saved = saved_variables(tmp_path)
    assert [saved["model/w"], saved["model/model/w/ExponentialMovingAverage"]] == pytest.approx([-0.25, -1], rel=1e-4)


def test_weighted_moving_averages():
    one, other = WeightedMovingAverage.zero([2]), WeightedMovingAverage.zero([2])
    assert one.value.numpy().tolist() == [0, 0]
    one.update([1, 2], 0.5, 1)
    one.update([4, 8], 0.5, 1)
    assert (one.value.numpy().tolist(), one.weight) == ([3, 6], 1.5)
    one.sync(other)
    assert (other.raw_value.numpy().tolist(), one.weight, other.weight) == ([2.25, 4.5], 0.75, 0.75)


def test_weight_norm_starts_as_the_plain_kernel_and_keeps_its_penalty():
    kernel = np.arange(6.0).reshape(3, 2)

    def build(model):
        model.y = model.dense(X, 2, kernel_initializer=tf.constant_initializer(kernel))
        model.random_y = model.dense(tf.eye(3), 2, name="random")
        model.penalty = model.l2_loss

    with model_of(build, {"weight_norm": True, "weight_decay": 1}) as model:
        found = values(model)
        np.testing.assert_allclose(model.sess.run(model.y), X @ kernel, atol=1e-5)
        np.testing.assert_allclose(model.sess.run(model.random_y), found["model/random/kernel_v"], atol=1e-6)
        assert model.sess.run(model.penalty) == pytest.approx(55 + np.sum(found["model/random/kernel_v"] ** 2))


def test_get_variable_stores_halves_as_float32():
    with tf.Graph().as_default(), tf.Session():
        kernel = tf_utils.get_variable("kernel", [3, 2], tf.float16, tf.ones_initializer(), weight_norm=True)
        tf_utils.initialize()
        assert kernel.dtype == tf.float16
        np.testing.assert_allclose(kernel.eval(), 1, atol=1e-3)
        assert names(tf.trainable_variables()) == ["kernel_v", "kernel_g"]
        assert {variable.dtype for variable in tf.trainable_variables()} == {tf.float32}
