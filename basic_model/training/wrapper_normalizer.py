"""Letting a loaded policy do the work of Gymnasium's wrapper `NormalizeObservation`, whose statistics the run has."""

import math

from basic_model.envs.environments import Statistics
from basic_model.envs.wrapper_statistics import EPSILON, those_of_observations
from basic_model.rl.actor import Actor
from basic_model.rl.normalizers import ObservationNormalizer
from basic_model.support.moments import LEAST_VARIANCE


def take_over_normalizing(actor: Actor, statistics: Statistics) -> bool:
    """For a policy that acts without the run's environments: have it take observations from before that wrapper.

    Returns:
        False if it can't, because other steps come between the wrapper and the network, or because release 0.2 or an
            earlier one stored the run. It then takes what the wrappers give. True also if the run had no such wrapper.
    """
    of_wrappers = those_of_observations(statistics)
    if not of_wrappers:
        return True
    normalizer = ObservationNormalizer(actor.observations)
    leaves = list(normalizer.moments())
    if actor.normalizer or len(of_wrappers) > 1 or EPSILON not in of_wrappers[0] or len(leaves) != 1:
        return False
    own = of_wrappers[0]
    # Both add a small number to the variance, and the wrapper clips nothing.
    variance = own["var"].astype(float) + own[EPSILON] - LEAST_VARIANCE
    state = normalizer.get_state()
    state["statistics"][leaves[0]] = {"mean": own["mean"].astype(float), "var": variance, "count": own["count"]}
    normalizer.set_state(state)
    normalizer.clip = math.inf
    actor.normalizer = normalizer
    return True
