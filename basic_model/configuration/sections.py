"""The `env:` and `train:` sections of a config. Each agent declares its own `agent:` section."""

from dataclasses import dataclass
from typing import Any, Literal

from basic_model.configuration.settings import SettingError, setting

Channels = Literal["first", "last"]
Compatibility = Literal["v0.1"]


@dataclass
class WrapperSettings:
    name: str = setting(doc="A class of `gymnasium.wrappers`, `package.module:Name` or `file.py:Name`.")
    kwargs: dict[str, Any] = setting({}, "Its arguments after the environment.")


@dataclass
class CallbackSettings:
    name: str = setting(doc="A subclass of `Callback`, as `package.module:Name` or `file.py:Name`.")
    kwargs: dict[str, Any] = setting({}, "Its arguments.")


@dataclass
class EnvSettings:
    name: str = setting(
        doc="A Gymnasium id, or `package.module:Name` or `file.py:Name` for an id, class or function in there. It may "
        "give a PettingZoo `ParallelEnv` or a `GraphEnv`. `gymnax/<id>` is one of Gymnax's."
    )
    n_envs: int = setting(1, "How many copies step together.", at_least=1, at_most=4096)
    normalize: bool | Literal["observations", "rewards"] = setting(
        False, "Scale observations, rewards or (true) both by running statistics."
    )
    kwargs: dict[str, Any] = setting({}, "Arguments of `gymnasium.make`, or of the class.")
    wrappers: list[WrapperSettings] = setting([], "Applied in order. Each is a name, or `{name: …, kwargs: …}`.")
    subprocesses: bool = setting(False, "Step each copy in a process of its own; for slow ones.", adjustable=True)
    log_info: list[str] = setting([], "Keys of `info` to log at the end of each episode.", adjustable=True)
    channels: Channels | None = setting(
        None, "The axis of an image that holds its channels or frames. Unset: its shape must tell.", formerly=None
    )
    action_mask: bool = setting(
        False,
        "Take only the legal actions: those of `action_masks()`, or of `action_mask` in `info` or the observation.",
        formerly=False,
    )
    vectorized: bool = setting(False, "`name` gives one `VectorEnv` of `n_envs` copies.", formerly=False)
    atari: bool = setting(False, "The published preprocessing of an Atari game.", formerly=False)

    def __post_init__(self) -> None:
        if self.vectorized and self.subprocesses:
            raise SettingError(
                "subprocesses",
                "env.subprocesses can't split up the one environment of env.vectorized. Remove it; "
                "gymnasium.vector.AsyncVectorEnv and train.workers run several processes.",
            )

    def normalizes(self, what: Literal["observations", "rewards"]) -> bool:
        return self.normalize in (True, what)


@dataclass
class TrainSettings:
    steps: int = setting(100_000, "Environment steps in all, rounded up to whole batches.", at_least=1, adjustable=True)
    seed: int = setting(0, "Seeds the weights, the agent and the environments.", at_least=0, below=2**32)
    schedule_steps: int | None = setting(
        None, "The step at which schedules reach their last value. Unset: `steps`.", at_least=1, adjustable=True
    )
    log_every: int = setting(1000, "Steps between rows of the logs.", at_least=1, adjustable=True)
    save_every: int = setting(20_000, "Steps between checkpoints; 0: none between.", at_least=0, adjustable=True)
    keep: int = setting(3, "How many of the newest checkpoints stay, besides the best.", at_least=1, adjustable=True)
    eval_every: int = setting(20_000, "Steps between evaluations; 0: never.", at_least=0, adjustable=True)
    eval_episodes: int = setting(10, "Greedy episodes in each evaluation.", at_least=1, adjustable=True)
    eval_env: dict[str, Any] = setting({}, "Keys of `env` that differ in evaluation.", adjustable=True, formerly={})
    init_from: str | None = setting(
        None,
        "Fine-tune: start from the weights and normalisers of this run, checkpoint or weights file.",
        formerly=None,
    )
    init_partial: bool = setting(False, "Take from `init_from` what fits, and warn of the rest.", formerly=False)
    dataset: str | None = setting(
        None, "The id of a local Minari dataset, which `bc` clones or a replay buffer starts with.", formerly=None
    )
    callbacks: list[CallbackSettings] = setting(
        [], "Subclasses of `Callback`. Each is a name, or `{name: …, kwargs: …}`.", adjustable=True, formerly=[]
    )
    threads: int = setting(
        0,
        "Threads within one op; 0: all cores. Small nets gain from 1 or 2.",
        at_least=0,
        at_most=1024,
        adjustable=True,
    )
    onednn: bool = setting(
        True,
        "Convolutions on an x86 CPU use oneDNN, which is faster and rounds otherwise.",
        adjustable=True,
        formerly=False,
    )
    workers: int = setting(
        0, "Ray actors that each step `env.n_envs` copies; 0: this process does.", at_least=0, at_most=4096
    )
    compatibility: Compatibility | None = setting(
        None,
        "Read observations, explore and normalise replay as that release did. The runs that it stored have this.",
        formerly="v0.1",
    )

    @property
    def horizon(self) -> int:
        return self.schedule_steps or self.steps
