"""The settings of evaluation's environments: `env`, with `train.eval_env` over it."""

from collections.abc import Mapping
from typing import Any

from basic_model.configuration.config import Config
from basic_model.configuration.sections import PAST, RANDOM, EnvSettings
from basic_model.configuration.settings import Problems, default_of, parse_settings

# The settings of `env` that the policy depends on.
_OF_THE_POLICY = ("normalize", "channels", "action_mask", "atari")


class _WithUsualOpponents(EnvSettings):
    """Whether a game is turn-based shows only once it is made, so its seating decides on the opponents."""

    takes_turns_against_random = True


def with_usual_opponents(settings: EnvSettings) -> EnvSettings:
    """The settings of an evaluation that isn't told whom to play. A score against itself would show no progress."""
    usual = _WithUsualOpponents(**vars(settings))
    if usual.opponents == PAST:
        usual.opponents = RANDOM
    return usual


def evaluation_settings(written: Config, overrides_win: bool = False) -> EnvSettings:
    """Merge `train.eval_env` into `env`. `kwargs` are merged key by key, unless they come with another `name`.

    With `overrides_win`, as for the command `eval`, an override of `env` goes over `train.eval_env` in turn.
    """
    env = written.data["env"]
    eval_env = written.data["train"].get("eval_env") or {}
    _refuse_other_policy(env, eval_env)

    def override_wins(key: str) -> bool:
        return overrides_win and written.is_overridden(f"env.{key}")

    changes = {key: value for key, value in eval_env.items() if not override_wins(key)}
    if isinstance(changes.get("kwargs"), dict):
        kwargs = env.get("kwargs", {})
        is_same_env = changes.get("name", env["name"]) == env["name"]
        inherited = kwargs if is_same_env else {}
        overridden = {key: value for key, value in kwargs.items() if override_wins(f"kwargs.{key}")}
        changes["kwargs"] = inherited | changes["kwargs"] | overridden
    settings = parse_settings(EnvSettings, env | changes, "train.eval_env.")
    if "opponents" in changes or override_wins("opponents"):
        return settings
    return with_usual_opponents(settings)


def _refuse_other_policy(env: Mapping[str, Any], eval_env: Mapping[str, Any]) -> None:
    problems = Problems()
    for key in _OF_THE_POLICY:
        trained = env.get(key, default_of(EnvSettings, key))
        # Until the environment has been made, an unset `action_mask` may turn out either way.
        is_undecided = key == "action_mask" and trained is None
        if eval_env.get(key, trained) != trained and not is_undecided:
            message = f"train.eval_env can't have {key}: the policy depends on it. Set it under env."
            problems.found.append((f"train.eval_env.{key}", message))
    problems.refuse_any()
