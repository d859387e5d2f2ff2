"""How much of a GPU each trial of a sweep reserves. Ray then shows it only that one, and starts no more than fit."""

import math
from collections.abc import Mapping, Sequence
from contextlib import suppress

from basic_model.support.errors import InputError
from basic_model.training.config import RunConfig

# Ray doesn't limit a trial's memory, and each process takes some hundred MB before its first weight.
MOST_TRIALS_A_GPU = 4
# Ray counts a resource in ten-thousandths.
_PARTS = 10_000


def gpu_share(configs: Sequence[RunConfig], trials: int, cluster: Mapping[str, float]) -> float:
    """The share of a GPU that each of the `trials` reserves, given the `cluster`'s resources. 0 means the CPU."""
    gpus = cluster.get("GPU", 0)
    is_asked_for = any(config.train.device == "gpu" for config in configs)
    if is_asked_for and not gpus:
        raise InputError(
            "train.device is gpu, but the sweep's machines have none that TensorFlow can use. Install "
            "basic-model[cuda], give the address of a cluster with one, or set it to cpu."
        )
    if not gpus or not (is_asked_for or _suits_a_gpu(configs)):
        return 0
    # Ray fills one GPU before it takes the next, so few trials take larger shares.
    at_once = min(trials, cluster.get("CPU", trials))
    trials_a_gpu = min(math.ceil(at_once / gpus), MOST_TRIALS_A_GPU)
    return (_PARTS // trials_a_gpu) / _PARTS


def _suits_a_gpu(configs: Sequence[RunConfig]) -> bool:
    """Whether the trials would use a GPU. Finding out builds an agent, so the first and the last stand for all."""
    from basic_model.training.device import would_use_a_gpu

    for config in [*configs[:1], *configs[1:][-1:]]:
        # If that fails, so will its trial, which says why.
        with suppress(Exception):
            if would_use_a_gpu(config):
                return True
    return False
