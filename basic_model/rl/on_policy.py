"""What the shipped on-policy agents and behaviour cloning have in common. Each gives a setting its own default."""

from collections.abc import Callable
from functools import partial

import numpy as np

from basic_model.configuration.settings import setting
from basic_model.rl.batch import Batch

gae_lambda_setting = partial(
    setting,
    doc="GAE lambda, which trades bias for variance in the advantages: 0 gives one-step TD errors, and 1 whole "
    "returns.",
    at_least=0,
    at_most=1,
    adjustable=True,
)
value_weight_setting = partial(
    setting, doc="The value function coefficient: the weight of the value loss.", at_least=0, adjustable=True
)
entropy_weight_setting = partial(
    setting, doc="The entropy coefficient: the weight of the entropy bonus in the loss.", adjustable=True
)
log_std_setting = partial(
    setting, doc="The initial log standard deviation of Box actions, whose bounds count as -1 and 1."
)
share_body_setting = partial(
    setting, doc="The actor and the critic share one features extractor and its hidden layers, as is usual with a CNN."
)


def values_of(batch: Batch, critic: Callable[[np.ndarray], np.ndarray]) -> list[np.ndarray]:
    """The values of `observation` and of `next_observation`, each as [time, env]."""
    return [critic(batch.flat(x)).reshape(batch.reward.shape) for x in (batch.observation, batch.next_observation)]
