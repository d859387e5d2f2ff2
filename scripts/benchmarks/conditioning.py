"""Steps that K-FAC and Adam need on a regression whose inputs' covariance has a condition number of 10,000."""

import numpy as np
import tensorflow.compat.v1 as tf

from basic_model import Model
from utility.tf_distributions import DiagGaussian

MOST_STEPS = 2000
SOLVED = 1e-6  # of the first loss
RATES = (0.003, 0.01, 0.03, 0.1, 0.3, 1.0, 3.0)


class Regression(Model):
    def _build_graph(self) -> None:
        rng = np.random.default_rng(0)
        rotation = np.linalg.qr(rng.normal(size=(16, 16)))[0]
        x = rng.normal(size=(256, 16)) * np.logspace(-1, 1, 16) @ rotation
        target = (x @ rng.normal(size=(16, 4))).astype(np.float32)
        prediction = self.dense(tf.constant(x, tf.float32), 4)
        self.register_distribution(DiagGaussian((prediction, 0.0)))
        loss = 0.5 * tf.reduce_mean(tf.reduce_sum(tf.square(prediction - target), 1))
        self.train = self.function([], loss, [self._optimization_op(loss)[-1]])


def steps_to_solve(optimizer: str, rate: float) -> int:
    args = {"optimizer": optimizer, "learning_rate": rate, "clip_norm": None, "kl_clip": None, "seed": 0}
    with Regression("regression", args, verbose=False) as model:
        goal = SOLVED * model.train()
        return next((step for step in range(1, MOST_STEPS) if model.train() < goal), MOST_STEPS)


def tuned(optimizer: str) -> tuple[int, float]:
    """The fewest steps over `RATES`, and the learning rate that took them."""
    return min((steps_to_solve(optimizer, rate), rate) for rate in RATES)


if __name__ == "__main__":
    print("| Optimizer | Steps | Best learning rate |\n|---|--:|--:|")
    for name in "kfac", "adam":
        print("| `{}` | {} | {} |".format(name, *tuned(name)))
