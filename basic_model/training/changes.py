"""What may differ from what a run was trained with, whether by an override or by an edit of its `config.yaml`."""

import logging
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from basic_model.configuration import user_code
from basic_model.configuration.arguments import as_comparable
from basic_model.configuration.config import Config, dotted
from basic_model.configuration.sections import PAST, RANDOM
from basic_model.configuration.settings import declaration, setting_names
from basic_model.support.errors import InputError
from basic_model.training.config import RunConfig, algorithm_of

# The result of `comparable`, for the config that a checkpoint was trained with.
TrainedSettings = Mapping[str, Any]

_FREE_IN_EVALUATION = tuple(
    f"env.{name}" for name in ("name", "kwargs", "wrappers", "n_envs", "vectorized", "keep_info", "players")
)

_log = logging.getLogger(__name__)


def comparable(config: RunConfig) -> dict[str, Any]:
    """Its settings by their dotted keys, in a form that is the same wherever the user's code is."""
    return dotted(as_comparable(user_code.without_locations(config.sections)))


def is_same(one: object, other: object) -> bool:
    """Whether two values of a setting are equal. Their text counts too, as a NaN doesn't equal itself."""
    return one == other or repr(one) == repr(other)


def trained_settings(recorded: TrainedSettings, stored: RunConfig) -> TrainedSettings:
    """The settings that a checkpoint has `recorded`. For any that it lacks, the stored config is trusted."""
    return {**comparable(stored), **recorded}


def refuse_other_agent(stored: Config, wanted: Config) -> None:
    old = algorithm_of(stored).rpartition(":")[2]
    new = algorithm_of(wanted).rpartition(":")[2]
    if old != new:
        raise InputError(f"agent.algorithm can't change from {old} to {new} in a started run. Train a new one.")


def refuse_fixed_changes(trained: TrainedSettings, wanted: RunConfig, is_evaluating: bool = False) -> None:
    """Only a setting that is declared `adjustable` may differ, and in an evaluation also the choice of the task."""
    edits = []
    for key, value in comparable(wanted).items():
        section, _, name = key.partition(".")
        before = trained.get(key, value)
        may_change = name in _adjustable(wanted, section) or (is_evaluating and key in _FREE_IN_EVALUATION)
        if may_change or is_same(before, value):
            continue

        if not wanted.written.is_overridden(key):
            message = f"{key} has been edited; the run was trained with {before!r:.80}."
            edits.append(wanted.written.located(key, message))
        elif key == "train.seed" and is_evaluating:
            raise InputError("train.seed can't change in a started run. Evaluation takes --seed, or `seed`.")
        else:
            others = ", ".join(_adjustable(wanted, section)) or "none"
            raise InputError(
                f"{key} can't change in a started run, where it is {before!r:.80}. Train a new one. Of the {section} "
                f"settings, these can: {others}."
            )
    if edits:
        advice = "Put it back, or start a new run from this one with train.init_from."
        raise InputError("\n".join([*edits, f"That can't change in a started run. {advice}"]))


def refuse_other_seats(trained: TrainedSettings, wanted: RunConfig) -> None:
    """A run that has all seats of a game plays them at once without opponents, but one at a time against them."""
    if wanted.has_all_seats and bool(trained["env.opponents"]) != bool(wanted.env.opponents):
        raise InputError(
            "env.opponents can't be added to a started run or removed from it, as that changes which seats it plays. "
            "Start a new run from this one with train.init_from."
        )


def has_other_evaluation(trained: TrainedSettings, wanted: RunConfig) -> bool:
    """Whether the scores so far can't be compared with those to come."""
    now = comparable(wanted)
    if trained["train.eval_env"] != now["train.eval_env"]:
        return True
    if "opponents" in wanted.train.eval_env:
        return False
    # Evaluation takes over training's opponents only if they are a run's.
    has_left_a_run = trained["env.opponents"] not in (None, RANDOM, PAST, now["env.opponents"])
    return has_left_a_run or renews_opponents(trained, wanted)


def renews_opponents(trained: TrainedSettings, wanted: RunConfig) -> bool:
    """Whether the user has named a run as the opponents anew. Otherwise they keep the weights that they had."""
    if wanted.env.opponents in (None, RANDOM, PAST):
        return False
    is_another = trained["env.opponents"] != comparable(wanted)["env.opponents"]
    return is_another or wanted.written.is_overridden("env.opponents")


def has_saved_opponents(trained: TrainedSettings, wanted: RunConfig) -> bool:
    """Whether the checkpoint has the weights of all the opponents to come, in training and in evaluation."""
    begins_to_evaluate = wanted.train.eval_every and not trained["train.eval_every"]
    return not (begins_to_evaluate or renews_opponents(trained, wanted) or has_other_evaluation(trained, wanted))


def chosen_agent_settings(trained: TrainedSettings, wanted: RunConfig) -> dict[str, Any]:
    """The agent's settings that the user has given for this resume, by an override or by an edit."""
    now = comparable(wanted)
    chosen = {}
    for name in _adjustable(wanted, "agent"):
        key = f"agent.{name}"
        if wanted.written.is_overridden(key) or now.get(key) != trained.get(key):
            chosen[name] = getattr(wanted.agent, name)
    return chosen


def with_resumed_horizon(trained: TrainedSettings, wanted: RunConfig) -> RunConfig:
    """Decide where the schedules end, for a run whose `train.steps` has changed.

    They keep their horizon, so that nothing jumps, unless the further steps would then learn nothing.
    """
    train = wanted.train
    former_setting = trained["train.schedule_steps"]
    is_chosen = wanted.written.is_overridden("train.schedule_steps") or train.schedule_steps != former_setting
    if train.steps == trained["train.steps"] or is_chosen:
        return wanted

    horizon = former_setting or trained["train.steps"]
    # Settings that don't extend `AgentSettings` have no schedules that we know of.
    anneals_to_zero = getattr(wanted.agent, "anneals_to_zero", lambda: False)
    if train.steps > horizon and anneals_to_zero():
        _log.info("Learning would end at step %s, so the schedules now span the longer run", f"{horizon:,}")
        horizon = train.steps
    return replace(wanted, train=replace(train, schedule_steps=horizon))


def _adjustable(config: RunConfig, section: str) -> list[str]:
    cls = type(config.settings[section])
    return [name for name in setting_names(cls) if declaration(cls, name).get("adjustable")]
