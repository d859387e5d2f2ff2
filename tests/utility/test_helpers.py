import numpy as np
import pytest

from basic_model import InputError
from basic_model.support.errors import suggest
from utility.debug_tools import assert_colorize, timeit
from utility.run_avg import RunningMeanStd
from utility.utils import colorize, normalize, pwc, str2bool


def test_running_moments_equal_those_of_all_samples():
    samples = np.random.default_rng(0).normal(1000, 3, (100, 2))
    running = RunningMeanStd(epsilon=1e-12, shape=(2,))
    for part in np.split(samples, [1, 1, 40]):
        running.update(part)
    np.testing.assert_allclose([running.mean, running.var], [samples.mean(0), samples.var(0)], rtol=1e-6)
    np.testing.assert_allclose(running.normalize(samples).std(0), 1, rtol=1e-6)


def test_normalize_counts_only_what_the_mask_keeps():
    np.testing.assert_allclose(normalize([1, 3, 99], mean=1, std=2, mask=[1, 1, 0]), [-1, 3, 0], atol=1e-6)
    np.testing.assert_allclose(normalize([[1, 3], [5, 5]], axis=1), [[-1, 1], [0, 0]], atol=1e-6)


def test_colours(capsys):
    assert colorize("x", "red", bold=True) == "\x1b[1;31mx\x1b[0m"
    assert all("x" in colorize("x", name) for name in ("gray", "crimson"))
    pwc(["a", "b"])
    assert capsys.readouterr().out == "a\nb\n"
    with pytest.raises(InputError, match="'green'"):
        colorize("x", "gren")


def test_flags():
    assert [str2bool(word) for word in ("Yes", "f", True, "0")] == [True, False, True, False]
    with pytest.raises(InputError):
        str2bool("maybe")


def test_debug_tools():
    assert timeit(divmod, 7, 2)[1] == (3, 1)
    with pytest.raises(AssertionError, match="why"):
        assert_colorize(False, "why")


def test_initials_suggest_the_whole_name():
    assert suggest("lr", ["lr_decay", "learning_rate", "min_lr"]) == "Did you mean 'learning_rate'?"
