"""How a run's schedules fit its length: those that outlast it, and those that end before it does."""

import logging
import math
from collections.abc import Iterator
from dataclasses import replace

from basic_model.agents.acktr import ACKTRSettings
from basic_model.agents.bc import BCSettings
from basic_model.agents.ppo import PPOSettings
from basic_model.agents.trpo import TRPOSettings
from basic_model.optim.settings import DEFAULT_DECAY_STEPS, OptimizerSettings, unread_settings
from basic_model.rl.off_policy import OffPolicySettings
from basic_model.support.own_code import is_ours
from basic_model.training.changes import TrainedSettings
from basic_model.training.config import RunConfig

_log = logging.getLogger(__name__)


def with_resumed_horizon(trained: TrainedSettings, stored: RunConfig, wanted: RunConfig) -> RunConfig:
    """Decide where the schedules end for a run whose `train.steps` has changed, by an override or an edit.

    They keep their horizon, so that nothing jumps, unless the further steps would then learn nothing.
    """
    former_steps = trained.get("train.steps", stored.train.steps)
    former_setting = trained.get("train.schedule_steps", stored.train.schedule_steps)
    is_chosen = wanted.written.is_overridden("train.schedule_steps") or wanted.train.schedule_steps != former_setting
    if wanted.train.steps == former_steps or is_chosen:
        return wanted
    horizon = former_setting or former_steps
    if wanted.train.steps > horizon and _anneals_to_nothing(wanted.agent):
        _log.info("Learning would end at step %s, so the schedules now span the longer run", f"{horizon:,}")
        horizon = wanted.train.steps
    return replace(wanted, train=replace(wanted.train, schedule_steps=horizon))


def overlong_schedules(config: RunConfig) -> Iterator[tuple[str, str]]:
    """A dotted key and a message for each. Only of the shipped agents is it known how often they update."""
    agent = config.agent
    if not (is_ours(config.agent_class) and isinstance(agent, OptimizerSettings) and (updates := _updates_of(config))):
        return
    idle = dict(unread_settings(agent))
    for name, length in _lengths(agent).items():
        if name not in idle and length > updates:
            problem = f"agent.{name} counts gradient updates, not environment steps, and reaches {length:,}"
            advice = "Lower it, or give the length that the run will have as train.schedule_steps"
            yield f"agent.{name}", f"{problem}, but the run makes only about {updates:,}. {advice}."


def _anneals_to_nothing(agent: object) -> bool:
    """Whether the learning rate or the trust region is 0 once the schedules have ended."""
    if isinstance(agent, PPOSettings) and agent.clip_decay == "linear":
        return True
    if isinstance(agent, TRPOSettings) and agent.kl_decay == "linear":
        return True
    if not isinstance(agent, OptimizerSettings):
        return False
    return agent.lr_decay in ("linear", "cosine") and agent.decay_steps is None and agent.min_lr == 0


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
