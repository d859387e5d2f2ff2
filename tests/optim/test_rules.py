"""Every optimizer and schedule against NumPy, step for step, singly and in `repeat`."""

import numpy as np
import pytest

from basic_model import InputError
from tests.helpers.models import linear, rates

RATE, B1, B2, EPS = 0.1, 0.8, 0.9, 1e-3
SLOPES = np.array([[3, 4], [0.1, -0.2], [-2, 1], [0.5, 0.5], [0, -1]])


def adam(g, s, t):
    s["m"], s["v"] = B1 * s.get("m", 0) + (1 - B1) * g, B2 * s.get("v", 0) + (1 - B2) * g**2
    return np.sqrt(1 - B2**t) / (1 - B1**t) * s["m"] / (np.sqrt(s["v"]) + EPS)


def nadam(g, s, t):
    adam(g, s, t)
    return np.sqrt(1 - B2**t) / (1 - B1**t) * (B1 * s["m"] + (1 - B1) * g) / (np.sqrt(s["v"]) + EPS)


def adamax(g, s, t):
    s["m"], s["u"] = B1 * s.get("m", 0) + (1 - B1) * g, np.maximum(B2 * s.get("u", 0), abs(g))
    return s["m"] / (1 - B1**t) / (s["u"] + EPS)


def rmsprop(g, s, t):
    s["v"] = 0.9 * s.get("v", 1) + 0.1 * g**2  # TensorFlow's starts at 1
    return g / np.sqrt(s["v"] + EPS)


def momentum(g, s, t):
    s["m"] = 0.9 * s.get("m", 0) + g
    return s["m"]


def sgd(g, s, t):
    return g


@pytest.mark.parametrize("rule", [adam, nadam, adamax, rmsprop, momentum, sgd])
def test_an_optimizer_with_clipping_decay_and_averaging(rule):
    settings = {"optimizer": rule.__name__, "learning_rate": "1e-1", "beta1": B1, "beta2": B2, "epsilon": EPS}
    model = linear({**settings, "clip_norm": 1, "wd": 0.01, "ema_decay": 0.5})
    weight, average, state = np.array([1.0, 2.0]), np.array([1.0, 2.0]), {}
    for t, slope in enumerate(SLOPES, 1):
        model.train(slope) if t % 2 else model.train.repeat([slope])
        weight = 0.99 * weight - RATE * rule(slope / max(np.linalg.norm(slope), 1), state, t)
        average = (average + weight) / 2
        with model.averaged():
            np.testing.assert_allclose(model.sess.run(model.weight), average, rtol=1e-5)
        np.testing.assert_allclose(model.sess.run(model.weight), weight, rtol=1e-5)


T = np.arange(9)


@pytest.mark.parametrize(
    ("args", "expected"),
    [
        ({"decay_rate": 0.5, "decay_steps": 3}, 0.5 ** (T // 3)),
        ({"lr_decay": "linear", "decay_steps": 4, "min_lr": 0.2}, np.interp(T, [0, 4], [1, 0.2])),
        ({"lr_decay": "cosine", "decay_steps": 6, "min_lr": 0.2}, 0.6 + 0.4 * np.cos(np.pi * np.minimum(T, 6) / 6)),
        ({"lr_decay": "piecewise", "lr_points": [[1, 3], [3, "1e0"], [7, 2]]}, np.interp(T, [1, 3, 7], [3, 1, 2])),
        ({"lr_decay": "halve", "halve_step": 2, "min_lr": 0.2}, np.maximum(0.5 ** (T // 2), 0.2)),
        ({"lr_decay": "noam", "hidden_size": 16, "warmup_step": 4}, np.minimum((T + 1) / 8, (T + 1) ** -0.5) / 4),
        ({"warmup_step": 4}, np.minimum((T + 1) / 4, 1)),
        ({"warmup_step": 2, "lr_decay": "linear", "decay_steps": 8}, np.minimum((T + 1) / 2, 1) * (1 - T / 8)),
    ],
)
def test_a_schedule(args, expected):
    np.testing.assert_allclose(rates(linear({"learning_rate": 1, **args}), len(T)), expected, atol=1e-6)


@pytest.mark.parametrize(
    ("args", "message"),
    [
        ({"optimizer": "adamx"}, "Did you mean 'adamax'"),
        ({"lr_decay": "halve"}, "needs halve_step"),
        ({"lr_decay": "piecewise", "lr_points": [[5, 1], [2, 1]]}, "rising"),
        ({"loss_scale": 0}, "above 0"),
        ({"precision": "half"}, "float16"),
        ({"wd": 0.1, "wd_pattern": "*kernel"}, "regular expression"),
        ({"wd": 0.1, "wd_pattern": "kernel"}, "in no trained variable's name"),
        ({"optimizer": "kfac"}, "register_distribution"),
    ],
)
def test_bad_settings_are_refused(args, message):
    with pytest.raises(InputError, match=message):
        linear(args)


def test_words_of_a_stage_that_is_off_stay_the_users_own():
    assert linear({"hidden_size": [64, 64], "momentum": "high", "damping": -1}).rate == 0.01
