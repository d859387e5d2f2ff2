"""Reinforcement learning: what an agent is written with."""

from typing import TYPE_CHECKING

from utility.lazy_exports import lazy_exports

if TYPE_CHECKING:
    from basic_model.rl.actor import Policy as Policy
    from basic_model.rl.actor_critic import ActorCritic as ActorCritic
    from basic_model.rl.agent import Agent as Agent
    from basic_model.rl.agent import AgentSettings as AgentSettings
    from basic_model.rl.batch import Batch as Batch
    from basic_model.rl.batch import minibatches as minibatches
    from basic_model.rl.network import Network as Network
    from basic_model.rl.off_policy import OffPolicyAgent as OffPolicyAgent
    from basic_model.rl.off_policy import OffPolicySettings as OffPolicySettings
    from basic_model.rl.replay.buffer import ReplayBuffer as ReplayBuffer
    from basic_model.rl.replay.buffer import Transitions as Transitions
    from basic_model.rl.returns import generalized_advantages as generalized_advantages
    from utility.settings import setting as setting

__all__, __getattr__ = lazy_exports(
    {
        "basic_model.rl.actor": ["Policy"],
        "basic_model.rl.actor_critic": ["ActorCritic"],
        "basic_model.rl.agent": ["Agent", "AgentSettings"],
        "basic_model.rl.batch": ["Batch", "minibatches"],
        "basic_model.rl.network": ["Network"],
        "basic_model.rl.off_policy": ["OffPolicyAgent", "OffPolicySettings"],
        "basic_model.rl.replay.buffer": ["ReplayBuffer", "Transitions"],
        "basic_model.rl.returns": ["generalized_advantages"],
        "utility.settings": ["setting"],
    }
)
