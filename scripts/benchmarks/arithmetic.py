"""How much arithmetic a workload's networks need, and how much of it the machine can do."""

import itertools
import math
import timeit

import numpy as np

from basic_model.envs.kinds import open_environments
from basic_model.spaces import actions_of
from basic_model.training.config import RunConfig

_PEAK_SIZE = 2048
_NATURE = [20 * 20 * 32 * 8 * 8 * 4, 9 * 9 * 64 * 4 * 4 * 32, 7 * 7 * 64 * 3 * 3 * 64, 7 * 7 * 64 * 512]


def peak_operations() -> float:
    """A second, in the best of some large float32 products of NumPy's, on all cores."""
    matrix = np.ones((_PEAK_SIZE, _PEAK_SIZE), np.float32)
    return 2 * _PEAK_SIZE**3 / min(timeit.repeat(lambda: matrix @ matrix, number=1, repeat=20))


def operations_a_step(config: RunConfig) -> float:
    """Those of the products alone that acting and learning can't do without."""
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
