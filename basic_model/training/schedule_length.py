"""Warning of a learning rate schedule that outlasts its run, as one does that was written in environment steps."""

import math
from collections.abc import Iterator

from basic_model.agents.acktr import ACKTRSettings
from basic_model.agents.bc import BCSettings
from basic_model.agents.ppo import PPOSettings
from basic_model.agents.trpo import TRPOSettings
from basic_model.optim.settings import DEFAULT_DECAY_STEPS, OptimizerSettings, unread_settings
from basic_model.rl.off_policy import OffPolicySettings
from basic_model.support.own_code import is_ours
from basic_model.training.config import RunConfig


def overlong_schedules(config: RunConfig) -> Iterator[tuple[str, str]]:
    """A dotted key and a message for each. Only of the shipped agents is it known how often they update."""
    agent = config.agent
    if not (is_ours(config.agent_class) and isinstance(agent, OptimizerSettings) and (updates := _updates_of(config))):
        return
    idle = dict(unread_settings(agent))
    for name, length in _lengths(agent).items():
        if name not in idle and length > updates:
            problem = f"agent.{name} counts gradient updates, not environment steps, and reaches {length:,}"
            yield f"agent.{name}", f"{problem}, but the run makes only about {updates:,}. Lower it."


def _lengths(settings: OptimizerSettings) -> dict[str, int]:
    is_staircase = settings.lr_decay == "exponential"
    return {
        "warmup_step": settings.warmup_step or 0,
        "halve_step": settings.halve_step or 0,
        "lr_points": settings.lr_points[-1][0] if settings.lr_points else 0,
        "decay_steps": settings.decay_steps or (DEFAULT_DECAY_STEPS if is_staircase else 0),
    }


def _updates_of(config: RunConfig) -> int:
    agent, size = config.agent, config.rollout_steps
    rollouts = math.ceil(max(config.train.steps, config.train.schedule_steps or 0) / size)
    match agent:
        case PPOSettings() | TRPOSettings():
            return rollouts * agent.n_epochs * math.ceil(size / agent.batch_size)
        case ACKTRSettings():
            return rollouts
        case BCSettings():
            return math.ceil(config.train.steps / min(agent.batch_size, agent.n_steps))
        case OffPolicySettings():
            return max(int((rollouts * size - agent.learning_starts) * agent.updates_per_step), 0)
    return 0
