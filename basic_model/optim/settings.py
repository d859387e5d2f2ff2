"""The settings of the optimizer pipeline."""

import copy
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Literal

from basic_model.configuration.settings import SettingError, already_parsed, parse_setting, setting, setting_names

DEFAULT_DECAY_STEPS = 1_000_000

# The settings that only some values of `optimizer` or `lr_decay` need, with those values. Under any other they aren't
# read at all, as an old program may use the same word in `args` for something else.
_READ_ONLY_WITH: dict[str, dict[str, tuple[str, ...]]] = {
    "optimizer": {
        "momentum": ("momentum", "rmsprop", "kfac"),
        "rms_decay": ("rmsprop",),
        **dict.fromkeys(["damping", "kl_clip", "factor_decay", "invert_every"], ("kfac",)),
    },
    "lr_decay": {"lr_points": ("piecewise",), "halve_step": ("halve",), "hidden_size": ("noam",)},
}
_NEEDED_BY_SCHEDULE = {"piecewise": ["lr_points"], "halve": ["halve_step"], "noam": ["hidden_size", "warmup_step"]}


@dataclass(kw_only=True)
class OptimizerSettings:
    """The optimizer, its learning rate schedule, gradient clipping, weight decay and mixed precision."""

    optimizer: Literal["adam", "nadam", "adamax", "rmsprop", "sgd", "momentum", "kfac"] = setting(
        "adam", "The optimizer. `kfac` (K-FAC) needs a call of `register_distribution` first."
    )
    learning_rate: float | None = setting(
        None, "The learning rate, before any schedule or warm-up scales it.", at_least=0, adjustable=True
    )
    lr_decay: Literal["constant", "exponential", "linear", "cosine", "piecewise", "halve", "noam"] = setting(
        "exponential",
        "The learning rate schedule. `exponential` is a staircase, which is constant until `decay_rate` is set; "
        "`linear` and `cosine` anneal to `min_lr` and stay there.",
    )
    decay_rate: float = setting(
        1.0,
        "For `lr_decay: exponential`: multiplies the learning rate every `decay_steps` updates; 1 keeps it constant.",
        above=0,
    )
    decay_steps: int | None = setting(
        None,
        "Updates in each stair of an `exponential` learning rate schedule, or in the whole of a `linear` or "
        "`cosine` one. Unset: 1e6, but an agent's `linear` or `cosine` spans its run.",
        above=0,
    )
    min_lr: float = setting(
        0.0, "The final learning rate of the `linear`, `cosine` and `halve` schedules.", at_least=0, adjustable=True
    )
    lr_points: list[tuple[int, float]] | None = setting(
        None, "For `lr_decay: piecewise`: pairs of `[update, learning rate]`, interpolated linearly."
    )
    halve_step: int | None = setting(
        None, "For `lr_decay: halve`: updates between halvings of the learning rate.", above=0
    )
    hidden_size: int | None = setting(
        None, "For `lr_decay: noam`: the model width, by whose square root the learning rate is divided.", above=0
    )
    warmup_step: int | None = setting(
        None, "Learning rate warm-up: the number of updates over which it rises linearly.", at_least=0
    )
    beta1: float = setting(
        0.9, "Adam's decay rate for the first moment, the mean gradient.", at_least=0, below=1, adjustable=True
    )
    beta2: float = setting(
        0.999,
        "Adam's decay rate for the second moment, the mean squared gradient.",
        at_least=0,
        below=1,
        adjustable=True,
    )
    epsilon: float = setting(
        1e-8, "The epsilon of Adam and RMSProp, which keeps their denominators from 0.", at_least=0, adjustable=True
    )
    momentum: float | None = setting(
        None,
        "The momentum coefficient. Unset: 0.9 for `optimizer: momentum`, and 0 for `rmsprop` and `kfac`.",
        at_least=0,
        below=1,
    )
    rms_decay: float = setting(0.9, "RMSProp's decay rate for the mean squared gradient.", at_least=0, below=1)
    clip_norm: float | None = setting(
        5.0, "Gradient clipping: the maximum global norm of the gradients; null: no clipping.", above=0, adjustable=True
    )
    wd: float | None = setting(
        None,
        "Decoupled weight decay: each update first multiplies the weights by 1 - `wd`, whatever the learning rate.",
        at_least=0,
        below=1,
        adjustable=True,
    )
    wd_pattern: str = setting(
        ".*", "A regular expression. Weight decay (`wd`) applies to the variables in whose names it is found."
    )
    precision: Literal["float32", "float16", "bfloat16"] | None = setting(
        None,
        "Mixed precision: the type in which layers multiply, while weights stay float32. Unset: the enclosing "
        "module's, or float32.",
    )
    loss_scale: float | Literal["dynamic"] | None = setting(
        None,
        "Loss scaling for mixed precision, so that small gradients don't underflow. Unset: `dynamic` for float16, "
        "else 1.",
    )
    weight_norm: bool = setting(False, "Weight normalisation: store each `kernel` as lengths and directions.")
    ema_decay: float | None = setting(
        None,
        "The decay rate of an exponential moving average (EMA) of the trained weights, which evaluation uses. "
        "Unset: no average.",
        at_least=0,
        below=1,
    )
    damping: float = setting(
        1e-3, "K-FAC's damping, which is added to the Fisher matrix's diagonal.", above=0, adjustable=True
    )
    kl_clip: float | None = setting(
        1e-3,
        "K-FAC's trust region: the largest stepᵀ F step, for the Fisher matrix F; null: no limit.",
        above=0,
        adjustable=True,
    )
    factor_decay: float = setting(
        0.95, "K-FAC's decay rate for the moving averages of the Kronecker factors.", at_least=0, below=1
    )
    invert_every: int = setting(
        10, "Updates between K-FAC's inversions of the Kronecker factors.", at_least=1, adjustable=True
    )

    def __post_init__(self) -> None:
        for name in _NEEDED_BY_SCHEDULE.get(self.lr_decay, ()):
            if not getattr(self, name):
                raise SettingError(name, f"lr_decay: {self.lr_decay} needs {name}. Add it.")
        steps, rates = zip(*self.lr_points or [(0, 0)], strict=True)
        if list(steps) != sorted(set(steps)) or min(rates) < 0:
            raise SettingError(
                "lr_points", f"lr_points needs rising updates and learning rates from 0, not {self.lr_points}."
            )
        if isinstance(self.loss_scale, float) and self.loss_scale <= 0:
            raise SettingError("loss_scale", f"loss_scale must be above 0, or dynamic, not {self.loss_scale}.")
        try:
            re.compile(self.wd_pattern)
        except re.error as error:
            raise SettingError("wd_pattern", f"wd_pattern isn't a regular expression: {error}. Try `kernel`.") from None


def unread_settings(settings: OptimizerSettings) -> Iterator[tuple[str, str]]:
    """Each setting that the others leave without effect, and why."""
    for choice, dependants in _READ_ONLY_WITH.items():
        chosen = getattr(settings, choice)
        yield from (
            (name, f"only {choice}: {' or '.join(needs)} reads it")
            for name, needs in dependants.items()
            if chosen not in needs
        )
    adams = ("adam", "nadam", "adamax")
    falling = ("linear", "cosine", "halve")
    # For each setting: whether it is read, and what reads it.
    needs = {
        **dict.fromkeys(["beta1", "beta2"], (settings.optimizer in adams, f"optimizer: {' or '.join(adams)}")),
        "epsilon": (settings.optimizer in (*adams, "rmsprop"), f"optimizer: {' or '.join(adams)} or rmsprop"),
        "decay_rate": (settings.lr_decay == "exponential", "lr_decay: exponential"),
        "decay_steps": (
            settings.lr_decay in ("linear", "cosine")
            or (settings.lr_decay == "exponential" and settings.decay_rate != 1),
            "lr_decay: linear or cosine, or a decay_rate other than 1,",
        ),
        "min_lr": (settings.lr_decay in falling, f"lr_decay: {' or '.join(falling)}"),
        "learning_rate": (settings.lr_decay != "piecewise", "a schedule other than piecewise"),
        "wd_pattern": (bool(settings.wd), "wd"),
    }
    yield from ((name, f"only {reader} reads it") for name, (is_read, reader) in needs.items() if not is_read)


def read_setting(args: Mapping[str, Any], name: str, key: str | None = None) -> Any:
    """One setting among free-form `args`, where it is called `key`."""
    key = key or name
    return parse_setting(OptimizerSettings, name, args[key], key) if key in args else getattr(OptimizerSettings, name)


def read_settings(args: Mapping[str, Any], optimizer_name: str | None = None) -> OptimizerSettings:
    """The optimizer's settings among free-form `args`. A named optimizer's own learning rate is `<name>_lr`."""
    has_own_rate = optimizer_name and args.get(f"{optimizer_name}_lr") is not None
    rate_key = f"{optimizer_name}_lr" if has_own_rate else "learning_rate"
    # An agent has parsed these already, with the rest of its settings.
    if parsed := already_parsed(OptimizerSettings, args):
        settings = copy.copy(parsed)
        if has_own_rate:
            settings.learning_rate = read_setting(args, "learning_rate", rate_key)
        return settings
    keys = {name: name for name in setting_names(OptimizerSettings)} | {"learning_rate": rate_key}
    for choice, dependants in _READ_ONLY_WITH.items():
        chosen = read_setting(args, choice)
        keys = {name: key for name, key in keys.items() if chosen in dependants.get(name, (chosen,))}
    return OptimizerSettings(**{name: read_setting(args, name, key) for name, key in keys.items()})
