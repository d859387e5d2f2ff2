"""Every kind of environment points out an `action_masks` that the config doesn't turn on."""

import warnings

import pytest
from gymnasium.vector import AsyncVectorEnv, SyncVectorEnv

from basic_model.configuration.config import read_config
from basic_model.envs.kinds import open_environments
from basic_model.training.config import RunConfig
from tests.helpers.graph_envs import Ladder
from tests.helpers.runs import config
from tests.helpers.tasks import Cued, HandWritten, Leaving


def masking(cls):
    return type(cls.__name__, (cls,), {"action_masks": lambda self, *state: [True, True]})


class NoSubclass:
    """As the environments of the old Gym are to Gymnasium."""

    metadata, render_mode = {}, None

    def __init__(self):
        env = Cued()
        self.observation_space, self.action_space = env.observation_space, env.action_space
        self.reset, self.step, self.close = env.reset, env.step, env.close


KINDS = {
    "single": lambda change: {"name": lambda: change(Cued)()},
    "sync": lambda change: {"name": lambda num_envs: SyncVectorEnv([change(Cued)] * num_envs), "vectorized": True},
    "sync of others": lambda change: {
        "name": lambda num_envs: SyncVectorEnv([change(NoSubclass)] * num_envs),
        "vectorized": True,
    },
    "async": lambda change: {
        "name": lambda num_envs: AsyncVectorEnv([change(Cued)] * num_envs, context="forkserver"),
        "vectorized": True,
    },
    "vector": lambda change: {"name": lambda num_envs: change(HandWritten)(num_envs), "vectorized": True},
    "game": lambda change: {"name": lambda: change(Leaving)()},
    "graph": lambda change: {"name": lambda: change(Ladder)()},
}


@pytest.mark.parametrize("kind", KINDS)
def test_a_mask_that_is_not_turned_on_is_pointed_out(kind):
    for change, expected in (masking, True), (lambda cls: cls, False):
        settings = RunConfig.checked(read_config(config(env_settings=KINDS[kind](change)))).env
        with warnings.catch_warnings(record=True, action="always") as caught, open_environments(settings, 2):
            assert any("action_masks() isn't used" in str(item.message) for item in caught) == expected
