"""`Optimizer`, its replicas, and `get_train_op`."""

from types import SimpleNamespace

import numpy as np
import pytest
import tensorflow.compat.v1 as tf

from basic_model import InputError, optim
from basic_model.optim import Optimizer, replicas
from basic_model.rl import Network
from tests.helpers.models import X, assert_same, folders, model_of, module_of, names, values
from tests.helpers.outputs import saved_variables
from utility import tf_utils
from utility.tf_utils import get_norm


def cpus(count):
    return tf.ConfigProto(device_count={"CPU": count, "GPU": 0})


def test_only_matching_weights_decay_and_only_once():
    def build(model):
        net = module_of(lambda m: setattr(m, "y", m.dense_norm_activation(X, 2)), "net")
        model.optimizer = Optimizer("kernel_opt", 0.0, wd=0.5, wd_pattern="kernel", loss_scale=4)
        model.train_op, model.metrics = model.optimizer(tf.reduce_sum(net.y), [net, net])

    with model_of(build) as model:
        before = values(model)
        _, metrics = model.sess.run([model.train_op, model.metrics])
        after = values(model)
        for name in names(model.trainable_variables):
            np.testing.assert_allclose(after[name], before[name] * (0.5 if name.endswith("kernel") else 1))
        assert metrics.keys() == {"kernel_opt_loss", "kernel_opt_grad_norm", "kernel_opt_loss_scale"}
        assert {name for name in after if "kernel_opt" in name} <= set(names(model.optimizer.variables))
        assert not set(names(model.trainable_variables)) & set(names(model.optimizer.variables))


def replicated(model):
    def loss_fn(batch):
        y = model.dense(tf.tanh(model.noisy(batch["x"], 4, return_noise=True)[1]), 1)
        return tf.reduce_mean(tf.square(y - batch["target"]))

    model.x = tf.placeholder(tf.float32, [None, 3])
    train_op, metrics = Optimizer("main", 0.1, clip=0.1)(loss_fn, {"x": model.x, "target": model.x[:, :1]}, model)
    model.train = model.function([model.x], metrics["main_loss"], [train_op])
    model.dense(model.x, 1)  # an unnamed layer afterwards gets the next free name


def test_two_replicas_give_the_weights_of_one_and_share_its_checkpoints(tmp_path):
    one, two = (model_of(replicated, folders(tmp_path), sess_config=cpus(count), save=True) for count in (1, 2))
    assert {op.device for op in two.graph.get_operations() if op.type == "TanhGrad"} == {
        "/device:CPU:0",
        "/device:CPU:1",
    }
    one.save()
    two.restore()
    for batch in X, X[:5], X[:1]:
        assert two.train(batch) == pytest.approx(one.train(batch), rel=1e-4)
    np.testing.assert_allclose(two.train.repeat([X, X]), one.train.repeat([X, X]), rtol=1e-4)
    assert_same(values(two), values(one), 1e-5)
    two.save()
    one.restore()
    assert_same(values(one), values(two))


def test_replicas_draw_their_own_numbers_and_move_the_statistics_once():
    def build(model):
        def loss_fn(x):
            model.draws.append(model.random.normal([2]))
            return tf.reduce_sum(get_norm("batch")(x, training=True))

        model.draws = []
        model.train_op = Optimizer("main", 0.1)(loss_fn, X, model)[0]

    with model_of(build, sess_config=cpus(2)) as model:
        assert len(np.unique(model.sess.run(model.draws))) == 4
        model.sess.run(model.train_op)
        np.testing.assert_allclose(values(model)["model/batch_normalization/moving_mean"], 0.01 * X.mean(0), rtol=1e-3)


@pytest.mark.parametrize("rows", [1, 2, 4])
def test_a_batch_that_does_not_divide_evenly_trains_a_batch_norm(rows):
    def build(model):
        model.x = tf.placeholder(tf.float32, [None, 3])
        model.train_op = Optimizer("main", 0.1, opt="sgd")(
            lambda x: tf.reduce_mean(get_norm("batch")(x, training=True)), model.x, model
        )[0]

    with model_of(build, sess_config=cpus(3)) as model:
        model.sess.run(model.train_op, {model.x: X[:rows]})
        found = {name.rpartition("/")[2]: value for name, value in values(model).items()}
    np.testing.assert_allclose(found["moving_mean"], 0.01 * X[:rows].mean(0), rtol=1e-3)
    np.testing.assert_allclose(found["beta"], -0.1 / 3, rtol=1e-5)


def test_values_across_replicas():
    with tf.Graph().as_default(), tf.Session(config=cpus(2)) as session:
        copies = replicas.replicate({"a": tf.constant([1.0, 0])}, ["/cpu:0", "/cpu:1"])
        apart = [copies[0], {"a": 2 * copies[1]["a"]}]
        assert session.run(replicas.first(replicas.mean(apart)))["a"].tolist() == [1.5, 0]
        assert session.run(replicas.sum(apart))[1]["a"].tolist() == [3, 0]
        assert replicas.mean(apart[:1])[0] is apart[0]
        assert session.run([replicas.drift(copies), replicas.drift(apart)]) == [0, 0.75]
        draws = [stream.uniform([]) for stream in replicas.random_streams(2)]
        tf_utils.initialize()
        assert len(set(session.run(draws))) == 2
    with pytest.raises(InputError, match=r"optimizer\(loss, modules"):
        Optimizer("main", 0.1)(tf.constant(1.0))


@pytest.mark.parametrize(("normalize", "step"), [(False, [0.3, 0.4]), (True, [3, 4])])
def test_get_train_op(normalize, step, tmp_path):
    hparams = SimpleNamespace(optimizer="SGD", learning_rate=1.0, lr_decay=None, warmup_step=9, clip_gradients=5)
    vars(hparams).update(loss_scale=2, exponential_moving_average=True, ema_decay=0.5, normalize_gradients=normalize)
    with tf.Graph().as_default(), tf.Session() as session:
        weight, slope = tf.Variable([0.0, 0.0], name="w"), tf.placeholder(tf.float32, [2])
        train_op, saver = optim.get_train_op(-tf.reduce_sum(weight * slope), hparams)
        tf_utils.initialize()
        summary = session.run([train_op, tf.summary.merge_all()], {slope: [0.3, 0.4]})[1]
        session.run(train_op, {slope: [np.nan, 1]})
        np.testing.assert_allclose(weight.eval(), step, rtol=1e-6)
        assert tf.train.get_global_step().eval() == 1
        saver.save(session, str(tmp_path / "ckpt"))
    tags = {value.tag: value.simple_value for value in tf.Summary.FromString(summary).value}
    assert tags == pytest.approx({"learning_rate": 1, "finite_grad_ratio": 1, "global_norm/gradient_norm": 0.5})
    np.testing.assert_allclose(saved_variables(tmp_path)["w"], np.divide(step, 2), rtol=1e-6)


@pytest.mark.parametrize(("lr_decay", "rate"), [("constant", 1), ("None", 1), ("exponential", 0.25), (None, 0.25)])
def test_hparams_that_ask_for_no_decay_get_none_whatever_their_decay_rate(lr_decay, rate):
    hparams = {"lr_decay": lr_decay, "decay_rate": 0.5, "decay_steps": 10}
    assert optim.get_learning_rate_decay_fn(hparams)(1.0, 25) == rate


def test_an_optimizer_trains_a_network():
    def build(model):
        network = Network("network", lambda x: x * tf.get_variable("w", initializer=3.0))
        loss = network(2.0)
        model.train = model.function([], loss, [Optimizer("main", 0.5, opt="sgd")(loss, network)[0]])

    with model_of(build) as model:
        assert [model.train(), model.train()] == [6, 4]


def test_the_functions_of_hparams():
    hparams = {"optimizer": "adam", "adam_beta1": 0.5, "lr_decay": "halve", "halve_step": 10, "min_lr": 0.3}
    assert isinstance(optim.get_optimizer_fn(hparams)(0.1), tf.train.AdamOptimizer)
    assert optim.get_learning_rate_decay_fn(hparams)(1.0, 15) == 0.5
    assert optim.halve_learning_rate_decay(1.0, 25, hparams).numpy() == pytest.approx(0.3)
    assert optim.noam_learning_rate_decay(2.0, 8, {"hidden_size": 4, "warmup_step": 4}).numpy() == pytest.approx(1 / 3)
