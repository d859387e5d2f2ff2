"""`Pool`: the learner's own earlier weights, against which it plays with `env.opponents: past`."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import tensorflow.compat.v1 as tf

from basic_model.graph.variables import read_values
from basic_model.rl.learner import Learner
from basic_model.support.seeds import Stream, derived_seed

MOST_MEMBERS = 10
# A member joins each time that the steps have grown by this factor, so the pool spans the last 70% of a run of any
# length, and is the same whether or not the run is extended later.
GROWTH = 1.15
# A member plays in all games at once, for at least this many steps.
STEPS_FOR_EACH_DRAW = 500

# All that decides how an agent acts, as data.
Frozen = Mapping[str, Any]


def frozen_from(learner: Learner, variables: Sequence[tf.Variable], step: int | None) -> Frozen:
    """A copy of all that the learner acts by: `variables`, its normaliser, and what an `act` in Python may read."""
    normalizer = learner.actor.normalizer
    values = read_values(learner.session, variables)
    return {
        "step": step,
        "variables": {variable.name: value.copy() for variable, value in zip(variables, values, strict=True)},
        "statistics": normalizer.state if normalizer else None,
        "time": [learner.agent.progress, learner.agent.steps_done] if learner.attributes else None,
        "attributes": learner.attributes.changed() if learner.attributes else None,
    }


class Pool:
    """The newest members, which a checkpoint holds. Which of them plays follows from the seed and the step alone.

    Unless it `is_for_training`, only evaluation plays them.
    """

    def __init__(self, learner: Learner, seed: int, is_for_training: bool) -> None:
        self.is_for_training = is_for_training
        self.members: list[Frozen] = []
        self._learner = learner
        self._variables = learner.acting_variables()
        self._seed = seed

    def member_for(self, step: int) -> Frozen:
        """The opponent of the rollout that starts at this step. The learner first joins the pool, if that is due."""
        members = self.members
        if not members or step > GROWTH * members[-1]["step"]:
            members.append(frozen_from(self._learner, self._variables, step))
            del members[:-MOST_MEMBERS]
        rng = np.random.default_rng(derived_seed(self._seed, Stream.OPPONENTS, step // STEPS_FOR_EACH_DRAW))
        return members[rng.integers(len(members))]
