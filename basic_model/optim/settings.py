"""The settings of the optimizer pipeline."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

from utility.settings import parse_setting, setting, setting_names

DEFAULT_DECAY_STEPS = 1_000_000


@dataclass(kw_only=True)
class OptimizerSettings:
    learning_rate: float | None = setting(None, "Adam's rate, before any decay.", at_least=0, adjustable=True)
    lr_decay: Literal["exponential", "linear"] = setting(
        "exponential", "`exponential` is a staircase of `decay_rate`; `linear` falls to `min_lr` and stays there."
    )
    decay_rate: float = setting(1.0, "The factor of each stair; 1 keeps the rate constant.", above=0)
    decay_steps: int | None = setting(
        None,
        "Updates a stair, or the length of the linear fall. Unset: 1e6, but an agent's fall spans its run.",
        above=0,
    )
    min_lr: float = setting(0.0, "Where the linear fall ends.", at_least=0, adjustable=True)
    beta1: float = setting(0.9, "The decay of Adam's mean gradient.", at_least=0, below=1, adjustable=True)
    beta2: float = setting(0.999, "The decay of Adam's mean squared gradient.", at_least=0, below=1, adjustable=True)
    epsilon: float = setting(1e-8, "Added to the root in Adam's denominator.", at_least=0, adjustable=True)
    clip_norm: float | None = setting(
        5.0, "The largest global norm of the gradients; null: no clipping.", above=0, adjustable=True
    )


def read_settings(args: Mapping[str, Any], optimizer_name: str | None = None) -> OptimizerSettings:
    """The optimizer's settings among free-form `args`. A named optimizer's own rate is `<name>_lr`."""
    keys = {name: name for name in setting_names(OptimizerSettings)}
    if optimizer_name and args.get(f"{optimizer_name}_lr") is not None:
        keys["learning_rate"] = f"{optimizer_name}_lr"
    return OptimizerSettings(
        **{name: parse_setting(OptimizerSettings, name, args[key], key) for name, key in keys.items() if key in args}
    )
