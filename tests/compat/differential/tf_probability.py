"""One use of each further part of TensorFlow Probability 0.8, and the ways to import it."""

import functools
import pickle

import tensorflow as tf
import tensorflow_probability as tfp
from observing import evaluated, exactly, given, trained


def imports():
    from tensorflow_probability import bijectors
    from tensorflow_probability.python.distributions.normal import Normal
    from tensorflow_probability.python.internal import dtype_util

    same = Normal is tfp.distributions.Normal, bijectors is tfp.bijectors, pickle.loads(pickle.dumps(Normal)) is Normal
    return {"version": tfp.__version__, "same": same, "floating": dtype_util.is_floating("float32")}


def policy_head():
    head = tfp.layers.DistributionLambda(lambda mean: tfp.distributions.Normal(mean, 1.0))
    return tf.keras.Sequential([tf.keras.layers.Dense(2), head])(given(3)).log_prob(0.5)


def flow():
    network = tfp.bijectors.masked_autoregressive_default_template([3])
    base = tfp.distributions.MultivariateNormalDiag([0.0, 0.0])
    return tfp.distributions.TransformedDistribution(base, tfp.bijectors.MaskedAutoregressiveFlow(network)).log_prob(
        exactly(3, 2)
    )


def chain():
    kernel = tfp.mcmc.HamiltonianMonteCarlo(lambda x: -tf.square(x), 0.3, 2, seed=1)
    return tfp.mcmc.sample_chain(3, 1.0, kernel=kernel, trace_fn=None, parallel_iterations=1)


def process():
    kernel = tfp.math.psd_kernels.ExponentiatedQuadratic()
    return tfp.distributions.GaussianProcess(kernel, exactly(3, 1), observation_noise_variance=0.1).log_prob(tf.ones(3))


def joint():
    d = tfp.distributions
    return d.JointDistributionSequential([d.Normal(given(), 1.0), lambda z: d.Bernoulli(z)]).log_prob([0.5, 1])


def minimum():
    return tfp.optimizer.lbfgs_minimize(lambda x: (tf.reduce_sum((x - 2) ** 2), 2 * (x - 2)), tf.zeros(2)).position


CASES = {
    "imports": imports,
    "layers.DistributionLambda": functools.partial(trained, policy_head),
    "layers.DenseFlipout": functools.partial(trained, lambda: tfp.layers.DenseFlipout(2, seed=1)(given(3))),
    "bijectors.masked_autoregressive_default_template": functools.partial(trained, flow),
    "trainable_distributions": functools.partial(trained, lambda: tfp.trainable_distributions.normal(given(3)).mean()),
    "edward2": functools.partial(evaluated, lambda: tfp.edward2.Normal(given(), 1.0) + 0),
    "mcmc.HamiltonianMonteCarlo": functools.partial(evaluated, chain),
    "distributions.GaussianProcess": functools.partial(evaluated, process),
    "distributions.JointDistributionSequential": functools.partial(evaluated, joint),
    "optimizer.lbfgs_minimize": functools.partial(evaluated, minimum),
}
QUICK = "imports"
