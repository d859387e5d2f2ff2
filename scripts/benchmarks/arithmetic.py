"""How much arithmetic a workload's networks need, and how much of it the machine can do."""

import itertools
import math
import os
import timeit
from collections.abc import Callable

import numpy as np
import tensorflow.compat.v1 as tf

from basic_model.envs.kinds import open_environments
from basic_model.execution import Function
from basic_model.spaces import actions_of
from basic_model.training.config import RunConfig

_PEAK_SIZE = 2048
_CACHED_SIZE = 192
# The multiplications in each layer of the Nature CNN, for one image.
_NATURE = [20 * 20 * 32 * 8 * 8 * 4, 9 * 9 * 64 * 4 * 4 * 32, 7 * 7 * 64 * 3 * 3 * 64, 7 * 7 * 64 * 512]


def peak_operations() -> float:
    """The machine's peak in float32 operations a second, in matrix products on all cores.

    NumPy's library may not know a new processor, so native code is measured too, and the higher figure counts.
    """
    matrix = np.ones((_PEAK_SIZE, _PEAK_SIZE), np.float32)
    in_numpy = 2 * _PEAK_SIZE**3 / _shortest(lambda: matrix @ matrix)
    return max(in_numpy, _native_peak() * (os.cpu_count() or 1))


def _native_peak() -> float:
    """The peak of native code on one core, on matrices that stay in its cache."""
    size, count = _CACHED_SIZE, 2048
    with tf.Session(graph=tf.Graph(), config=tf.ConfigProto(intra_op_parallelism_threads=1)) as session:
        turn, matrix = tf.placeholder(tf.int32, []), tf.Variable(tf.eye(size))
        square = Function([turn], [], [matrix.assign(matrix @ matrix)])
        session.run(matrix.initializer)
        return 2 * size**3 * count / _shortest(lambda: square.repeat(np.arange(count)))


def _shortest(call: Callable[[], object]) -> float:
    return min(timeit.repeat(call, number=1, repeat=20))


def operations_a_step(config: RunConfig) -> float:
    """The operations for each environment step, counting only the matrix products that acting and learning need."""
    agent = config.sections["agent"]
    with open_environments(config.env, 1) as environments:
        inputs, actions = math.prod(environments.observation_space.shape or ()), actions_of(environments.action_space)
    outputs = sum(actions.counts) or actions.size

    def layers(first: int, last: int) -> list[int]:
        if agent["network"] == "nature":
            return [*_NATURE, 512 * last]
        return [one * other for one, other in itertools.pairwise([first, *agent["hidden"], last])]

    def trained(network: list[int]) -> int:
        """Forward, and back to the weights and to all inputs but the first."""
        return 3 * sum(network) - network[0]

    if config.algorithm == "ppo":
        networks = (
            [layers(inputs, outputs + 1)] if agent["share_body"] else [layers(inputs, outputs), layers(inputs, 1)]
        )
        return 2 * sum(sum(network) + agent["n_epochs"] * trained(network) for network in networks)
    rows = agent["updates_per_step"] * agent["batch_size"]
    if config.algorithm == "dqn":
        network = layers(inputs, outputs)
        return 2 * (sum(network) + rows * (sum(network) + trained(network)))
    actor, critic = layers(inputs, 2 * outputs), layers(inputs + outputs, 1)
    return 2 * (sum(actor) + rows * (sum(actor) + trained(actor) + 2 * (3 * sum(critic) + trained(critic))))
