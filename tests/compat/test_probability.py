"""TensorFlow Probability outside the runner. `differential` has its numbers."""

import subprocess
import sys

import pytest

PROGRAM = """
from basic_model.compat import tf
import tensorflow_probability as tfp

assert tfp.__version__ == "the program's own"
policy = tf.contrib.distributions.MultivariateNormalDiag([[0.0, 1.0]], scale_identity_multiplier=2.0)
mean, stddev = tf.Session().run([policy[0].mean(), policy[0].stddev()])
assert (mean.tolist(), stddev.tolist()) == ([0, 1], [2, 2])
"""


@pytest.mark.long
def test_contrib_has_its_old_distributions_beside_a_programs_own_library(tmp_path):
    (tmp_path / "tensorflow_probability.py").write_text('__version__ = "the program\'s own"')
    done = subprocess.run([sys.executable, "-c", PROGRAM], cwd=tmp_path, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr
