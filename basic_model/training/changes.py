"""What may differ from what a run was trained with, whether by an override or by an edit of its `config.yaml`."""

import warnings
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

from basic_model.configuration import user_code
from basic_model.configuration.argument_forms import as_lists
from basic_model.configuration.config import Config, dotted
from basic_model.configuration.settings import declaration, setting_names
from basic_model.support.errors import InputError
from basic_model.training.config import RunConfig, algorithm_of

FREE_IN_EVALUATION = ("env.name", "env.kwargs", "env.wrappers", "env.n_envs", "env.vectorized")
# With another value of these, the same weights would be another policy.
_OF_THE_WEIGHTS = (
    *("env.normalize", "env.channels", "env.action_mask", "env.atari", "train.compatibility"),
    *("agent.algorithm", "agent.network", "agent.hidden", "agent.critic_hidden", "agent.activation"),
)


def comparable(config: RunConfig) -> dict[str, Any]:
    """Its settings by their dotted keys, wherever the user's code is."""
    return dotted(as_lists(user_code.without_locations(config.sections)))


def refuse_other_agent(stored: Config, wanted: Config) -> None:
    old, new = (algorithm_of(config).rpartition(":")[2] for config in (stored, wanted))
    if old != new:
        raise InputError(f"agent.algorithm can't change from {old} to {new} in a started run. Train a new one.")


def notice_dropped_arguments(stored: Config, wanted: Config) -> None:
    """A list is replaced whole, which one who only says where its code has moved doesn't expect."""
    then, now = (dotted(user_code.without_locations(config.data)) for config in (stored, wanted))
    for key in "env.wrappers", "train.callbacks":
        bare = [entry for entry in now.get(key) or () if isinstance(entry, dict) and "kwargs" not in entry]
        for entry in then.get(key) or ():
            if isinstance(entry, dict) and entry.get("kwargs") and {"name": entry.get("name")} in bare:
                lost = f"{entry['name'].lstrip(':')} without the run's kwargs, {entry['kwargs']!r:.200}"
                warnings.warn(
                    f"The override {key} has {lost}. To keep them, write [{{name: …, kwargs: …}}].", stacklevel=1
                )


def refuse_fixed_changes(stored: RunConfig, wanted: RunConfig, free: tuple[str, ...] = ()) -> None:
    """The user's code may have moved, and what is declared `adjustable` or named in `free` may differ."""
    for key in _fixed_changes(comparable(stored), wanted):
        if key not in free:
            section = key.partition(".")[0]
            if key == "train.seed" and free:
                raise InputError("train.seed can't change in a started run. Evaluation takes --seed, or `seed`.")
            raise InputError(
                f"{key} can't change in a started run, where it is {dotted(stored.sections)[key]!r:.80}. Train a "
                f"new one. Of the {section} settings, these can: {', '.join(_adjustable(wanted, section)) or 'none'}."
            )


def notice_edits(trained: Mapping[str, Any], stored: RunConfig) -> None:
    """`trained` is `comparable` as a checkpoint has it."""
    edits = {
        key: stored.written.located(key, f"{key} has been edited; the run was trained with {trained[key]!r:.80}.")
        for key in _fixed_changes(trained, stored)
    }
    if grave := [message for key, message in edits.items() if key in _OF_THE_WEIGHTS]:
        raise InputError("\n".join([*grave, "The weights would mean something else. Put it back, or train a new run."]))
    for message in edits.values():
        warnings.warn(f"{message} The edited value is used.", stacklevel=1)


def keeping_horizon(trained: Mapping[str, Any], stored: RunConfig, wanted: RunConfig) -> RunConfig:
    """More steps, by an override or an edit, must not stretch the schedules, or the learning rate would jump."""
    steps = trained.get("train.steps", stored.train.steps)
    if wanted.train.steps == steps or wanted.written.is_overridden("train.schedule_steps"):
        return wanted
    return replace(wanted, train=replace(wanted.train, schedule_steps=stored.train.schedule_steps or steps))


def notice_other_evaluation(trained: Mapping[str, Any], wanted: RunConfig, best_return: float | None) -> None:
    now = comparable(wanted)["train.eval_env"]
    if best_return is not None and trained.get("train.eval_env", now) != now:
        warnings.warn(
            "train.eval_env has changed, but the best checkpoint stays until an evaluation reaches the return that it "
            f"had in the former one, {best_return:.5g}. To choose anew, train a new run with train.init_from.",
            stacklevel=1,
        )


def _fixed_changes(before: Mapping[str, Any], config: RunConfig) -> Iterator[str]:
    for key, value in comparable(config).items():
        section, _, name = key.partition(".")
        differs = key in before and before[key] != value and repr(before[key]) != repr(value)  # a NaN isn't itself
        if differs and name not in _adjustable(config, section):
            yield key


def _adjustable(config: RunConfig, section: str) -> list[str]:
    cls = type(config.settings[section])
    return [name for name in setting_names(cls) if declaration(cls, name).get("adjustable")]
