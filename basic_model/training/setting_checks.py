"""Checking settings against the run that they are in: sizes that can't fit in memory, and values without effect.

An agent's `Settings` say all that for their own keys. This asks them, and decides between a refusal and a warning.
"""

import warnings
from collections.abc import Iterator
from dataclasses import replace

from basic_model.configuration.settings import Problems, SettingError, changed_settings
from basic_model.envs.atari.vector import has_own_vector
from basic_model.rl.actor import Actor
from basic_model.rl.agent_settings import AgentSettings
from basic_model.rl.costs import IdleSetting, RunFacts, rollout_need
from basic_model.rl.learner import Learner
from basic_model.spaces import Actions, Observations, actions_of, observations_of
from basic_model.support.machine import too_large
from basic_model.training.building import Spaces
from basic_model.training.config import RunConfig

# Python with NumPy and Gymnasium, and then with TensorFlow too.
_BYTES_A_PROCESS = 20e6
_BYTES_A_WORKER = 150e6


def check_processes(config: RunConfig) -> None:
    if not config.env.subprocesses:
        return
    count = config.env.n_envs
    if problem := too_large(f"{count:,} processes for env.subprocesses", count * _BYTES_A_PROCESS):
        raise SettingError("env.n_envs", f"{problem} Lower env.n_envs.")


def check_local_workers(count: int) -> None:
    if problem := too_large(f"{count:,} workers", count * _BYTES_A_WORKER):
        raise SettingError("train.workers", f"{problem} Lower train.workers, or give the address of a cluster.")


def check_memory(config: RunConfig, spaces: Spaces, is_new: bool) -> None:
    """Refuse a run that this machine can't hold, before its agent is built."""
    facts = _facts(config, observations_of(spaces.observation), actions_of(spaces.action))
    if isinstance(config.agent, AgentSettings):
        needs = list(config.agent.memory_needs(facts))
    else:
        needs = [rollout_need(facts, getattr(config.agent, "n_steps", AgentSettings.n_steps))]

    for need in needs:
        problem = too_large(need.what, need.size)
        if not problem:
            continue
        if is_new or not need.fills_gradually:
            raise SettingError(need.keys[0], f"{problem} Lower {' or '.join(need.keys)}.")
        # A started run can't lower the setting, and may go on for a while yet.
        warnings.warn(f"{problem} Move the run to a larger machine before it fills.", stacklevel=1)


def check_settings(config: RunConfig, learner: Learner, is_new: bool) -> RunConfig:
    """Refuse a config that asks for something and switches it off, and point out what merely can't matter.

    In the config that it gives, `train.left_over` lists the settings that a later config or override has switched off.
    """
    facts = _facts(config, learner.actor.observations, learner.actor.actions)
    refusals = []
    remarks = []
    left_over = set(config.train.left_over)

    for advice in learner.advice(facts):
        key = f"agent.{advice.name}"
        if advice.is_refusal and not _is_left_over(key, ("train.steps",), config, is_new):
            refusals.append((key, advice.message))
            continue
        if advice.is_refusal:
            left_over.add(key)
        remarks.append((key, advice.message))

    for key, idle in _changed_but_idle(config, learner, facts).items():
        message = f"{key} has no effect: {idle.reason}."
        if _is_left_over(key, idle.switched_off_by, config, is_new) and idle.switched_off_by:
            left_over.add(key)
        elif idle.switched_off_by and not _is_ablation(key, idle, config):
            refusals.append((key, f"{message} Remove it, or change that."))
        else:
            remarks.append((key, message))

    Problems(refusals).refuse_any()
    for key, message in remarks:
        warnings.warn(config.written.located(key, message), stacklevel=1)
    return replace(config, train=replace(config.train, left_over=sorted(left_over)))


def _facts(config: RunConfig, observations: Observations, actions: Actions) -> RunFacts:
    return RunFacts(config.train.steps, config.train.schedule_steps, config.total_envs, observations, actions)


def _changed_but_idle(config: RunConfig, learner: Learner, facts: RunFacts) -> dict[str, IdleSetting]:
    """The settings without effect to which the config gives another value than their default, by their dotted keys."""
    changed = {
        f"{section}.{name}"
        for section, settings in config.settings.items()
        for name in changed_settings(settings)
        if name in config.written.data[section]
    }
    of_the_agent = [(f"agent.{idle.name}", idle) for idle in learner.idle_settings(facts)]
    of_the_run = [(idle.name, idle) for idle in _idle_run_settings(config, learner.actor)]
    found: dict[str, IdleSetting] = {}
    for key, idle in [*of_the_run, *of_the_agent]:
        if key in changed:
            found.setdefault(key, idle)
    return found


def _idle_run_settings(config: RunConfig, actor: Actor) -> Iterator[IdleSetting]:
    """The settings of `env` and `train` that have no effect in this run, each named by its dotted key."""
    leaves = actor.observations.leaves.values()
    if not any(leaf.is_picture and len(leaf.shape) > 2 for leaf in leaves):
        yield IdleSetting("env.channels", "no observation is an image with three axes")
    if config.env.normalize == "observations" and not (actor.normalizer and actor.normalizer.moments()):
        reason = "images and discrete or binary observations are never normalised, and there are no others"
        yield IdleSetting("env.normalize", reason)
    if config.env.atari:
        yield IdleSetting("env.vectorized", "env.atari takes ale_py's vector environment wherever it can")
    if has_own_vector(config.env):
        yield IdleSetting("env.subprocesses", "ale_py's vector environment steps its games on threads")
    if config.train.eval_every == 0 and config.written.is_overridden("train.eval_episodes"):
        yield IdleSetting("train.eval_episodes", "train.eval_every is 0")
    if not config.train.init_from:
        yield IdleSetting("train.init_partial", "train.init_from isn't set", ("train.init_from",))


def _is_left_over(key: str, switches: tuple[str, ...], config: RunConfig, is_new: bool) -> bool:
    """Whether the setting comes from a started run, or from a config that a later one has taken another way."""
    written = config.written
    if not is_new:
        return not written.is_overridden(key)
    if key in config.train.left_over and written.layer("train.left_over") >= written.layer(key):
        return True
    return any(written.layer(switch) > written.layer(key) for switch in switches)


def _is_ablation(key: str, idle: IdleSetting, config: RunConfig) -> bool:
    """Whether a feature is switched off right beside its setting. One that isn't written has been forgotten."""
    return idle.is_feature and config.written.layer(idle.switched_off_by[0]) == config.written.layer(key)
