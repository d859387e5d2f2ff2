"""The settings of evaluation's environments: `env`, with `train.eval_env` over it."""

from basic_model.configuration.config import Config
from basic_model.configuration.sections import EnvSettings
from basic_model.configuration.settings import Problems, parse_settings

OF_THE_POLICY = ("normalize", "channels", "action_mask", "atari")


def evaluation_settings(written: Config, overrides_win: bool = False) -> EnvSettings:
    """`kwargs` are merged key by key, unless they come with another `name`.

    With `overrides_win`, as for the command `eval`, an override of `env` goes over `train.eval_env` in turn.
    """
    env, differs = written.data["env"], written.data["train"].get("eval_env") or {}
    # Until the environment has been made, an unset `action_mask` may turn out either way.
    known = [key for key in OF_THE_POLICY if key != "action_mask" or env.get(key) is not None]
    Problems(
        (f"train.eval_env.{key}", f"train.eval_env can't have {key}: the policy depends on it. Set it under env.")
        for key in known
        if key in differs and differs[key] != env.get(key, getattr(EnvSettings, key))
    ).refuse_any()

    def wins(key: str) -> bool:
        return overrides_win and written.is_overridden(f"env.{key}")

    differs = {key: value for key, value in differs.items() if not wins(key)}
    if isinstance(kwargs := differs.get("kwargs"), dict):
        trained = env.get("kwargs", {})
        inherited = trained if differs.get("name", env["name"]) == env["name"] else {}
        differs["kwargs"] = inherited | kwargs | {key: trained[key] for key in trained if wins(f"kwargs.{key}")}
    return parse_settings(EnvSettings, env | differs, "train.eval_env.")
