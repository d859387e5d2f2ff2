"""The `env:` and `train:` sections of a config. Each agent declares its own `agent:` section."""

from dataclasses import dataclass
from typing import Any, ClassVar, Literal

from basic_model.configuration.durations import seconds_in
from basic_model.configuration.settings import SettingError, setting

Channels = Literal["first", "last"]
# The values of `env.opponents` that are no folder.
RANDOM, PAST = "random", "past"


@dataclass
class _NamedClass:
    name: str = setting(doc="The class, as `package.module:Name` or `file.py:Name`.")
    kwargs: dict[str, Any] = setting({}, "Keyword arguments of the class's constructor.")


class WrapperSettings(_NamedClass):
    """An entry of `env.wrappers`. A class of `gymnasium.wrappers` needs only its name."""


class CallbackSettings(_NamedClass):
    """An entry of `train.callbacks`, which names a subclass of `Callback`."""


@dataclass
class EnvSettings:
    """The keys under `env:`, which say what environment to make and how to preprocess it."""

    # Whether a turn-based game has random opponents if `opponents` is unset.
    takes_turns_against_random: ClassVar[bool] = False

    name: str = setting(
        doc="The environment: a Gymnasium id, `gymnax/<id>`, or `package.module:Name` or `file.py:Name` for an id, "
        "class or function in there. A class or function may also give a PettingZoo game or a `GraphEnv`."
    )
    n_envs: int = setting(1, "The number of parallel environments.", at_least=1, at_most=4096)
    normalize: bool | Literal["observations", "rewards"] = setting(
        False, "Normalise observations, rewards or (true) both by running statistics, as `VecNormalize` does."
    )
    kwargs: dict[str, Any] = setting({}, "Keyword arguments of `gymnasium.make`, or of the environment's class.")
    wrappers: list[WrapperSettings] = setting(
        [], "Environment wrappers, innermost first. Each is a name, or `{name: …, kwargs: …}`."
    )
    subprocesses: bool = setting(
        False,
        "Step each environment in a process of its own, as `SubprocVecEnv` does; for slow ones.",
        adjustable=True,
        affects_learning=False,
    )
    log_info: list[str] = setting(
        [],
        "Keys of `info` to log at the end of each episode, such as `is_success`.",
        adjustable=True,
        affects_learning=False,
    )
    keep_info: list[str] = setting(
        [],
        "Keys of each step's `info` that the agent gets as `batch.info`, such as `cost`. Each episode's sum is logged "
        "as `episode/sum/<key>`.",
    )
    channels: Channels | None = setting(
        None,
        "Whether images are channels-first or channels-last; stacked frames count as channels. Unset: the shape "
        "must tell.",
    )
    action_mask: bool | None = setting(
        None,
        "Invalid action masking. The legal actions come from `action_masks()`, or from `action_mask` in `info` or "
        "the observation. Unset: true if the environment gives masks, and the run stores what it found.",
    )
    vectorized: bool = setting(
        False, "`env.name` gives one Gymnasium `VectorEnv` that holds all `n_envs` environments."
    )
    atari: bool = setting(
        False,
        "The standard Atari preprocessing: no-op starts, frame skip, grey 84×84 frames and frame stacking. For "
        "learning only, rewards are clipped and a lost life ends the episode.",
    )
    players: list[str] = setting(
        [],
        "The seats of a PettingZoo game that this run controls and learns from, as names or patterns such as "
        "`adversary_*`. Unset: all.",
    )
    opponents: str | None = setting(
        None,
        "Who plays the other seats: `random`, a run's folder, or `past` for self-play against the learner's earlier "
        "weights. Without `env.players`, the learner then takes each seat in turn. Unset: `random` for any seats that "
        "`env.players` leaves.",
        adjustable=True,
    )

    def __post_init__(self) -> None:
        if self.opponents and self.opponents.lower() in (RANDOM, PAST):
            self.opponents = self.opponents.lower()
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
    """The keys under `train:`, which say how long to train, and when to log, evaluate and save."""

    steps: int = setting(
        100_000,
        "Total timesteps, of all environments together, rounded up to whole rollouts.",
        at_least=1,
        adjustable=True,
    )
    time_limit: float | str | None = setting(
        None,
        "The wall-clock time that each start of the run may take, in seconds or as text such as `3h50m`. The run saves "
        "and stops before then, and the command exits with 75.",
        above=0,
        adjustable=True,
        affects_learning=False,
    )
    seed: int = setting(
        0,
        "The random seed of the weights, the agent and the environments.",
        at_least=0,
        below=2**32,
        affects_learning=False,
    )
    schedule_steps: int | None = setting(
        None,
        "The timestep at which the schedules of the learning rate, the clip range and exploration end. Unset: "
        "`train.steps`.",
        at_least=1,
        adjustable=True,
    )
    log_every: int = setting(
        1000,
        "The logging interval, in timesteps, for `log.txt` and TensorBoard.",
        at_least=1,
        adjustable=True,
        affects_learning=False,
    )
    save_every: int = setting(
        20_000,
        "The checkpoint interval, in timesteps; 0: no periodic checkpoints.",
        at_least=0,
        adjustable=True,
        affects_learning=False,
    )
    keep: int = setting(
        3,
        "How many of the newest checkpoints are kept, besides the best one.",
        at_least=1,
        adjustable=True,
        affects_learning=False,
    )
    eval_every: int = setting(
        20_000,
        "The evaluation interval, in timesteps; 0: no evaluation.",
        at_least=0,
        adjustable=True,
        affects_learning=False,
    )
    eval_episodes: int = setting(
        10,
        "The number of episodes in each evaluation, played with deterministic actions.",
        at_least=1,
        adjustable=True,
        affects_learning=False,
    )
    eval_env: dict[str, Any] = setting(
        {}, "Keys of `env` that differ in the evaluation environment.", adjustable=True, affects_learning=False
    )
    init_from: str | None = setting(
        None,
        "Fine-tuning: a run, checkpoint or weights file whose pretrained weights and normalisation statistics "
        "start this run.",
    )
    init_partial: bool = setting(False, "Load from `init_from` the weights that fit, and only warn of the rest.")
    dataset: str | None = setting(
        None,
        "The id of a local Minari dataset of demonstrations, for behaviour cloning (`bc`) or to prefill a replay "
        "buffer.",
    )
    callbacks: list[CallbackSettings] = setting(
        [], "Subclasses of `Callback` to call in training. Each is a name, or `{name: …, kwargs: …}`.", adjustable=True
    )
    trackers: list[Literal["mlflow", "wandb"]] = setting(
        [],
        "Experiment trackers that get the settings, the logged rows and the last checkpoint's path: MLflow, or Weights "
        "& Biases.",
        adjustable=True,
        affects_learning=False,
    )
    device: Literal["cpu", "gpu"] | None = setting(
        None,
        "Where the networks run. Unset: on a GPU if there is one and they have convolutions or 500,000 weights, and "
        "otherwise on the CPU.",
        adjustable=True,
        affects_learning=False,
    )
    threads: int = setting(
        0,
        "CPU threads within one TensorFlow op; 0: all cores. Small networks are faster with 1 or 2.",
        at_least=0,
        at_most=1024,
        adjustable=True,
        affects_learning=False,
    )
    onednn: bool = setting(
        True,
        "Run convolutions on an x86 CPU with oneDNN, which is faster and rounds differently.",
        adjustable=True,
        affects_learning=False,
    )
    workers: int = setting(
        0,
        "The number of rollout workers: Ray actors that each step `env.n_envs` environments. 0: the training "
        "process collects the rollouts.",
        at_least=0,
        at_most=4096,
    )
    left_over: list[str] = setting(
        [],
        "Settings, such as `agent.final_exploration`, that are known to have no effect, so that the run isn't refused "
        "for them. A run lists here those that a later config or override has switched off, so that its `config.yaml` "
        "can start another run.",
        adjustable=True,
        affects_learning=False,
    )

    def __post_init__(self) -> None:
        if not isinstance(self.time_limit, str):
            return
        seconds = seconds_in(self.time_limit)
        if not seconds:
            advice = "Write seconds above 0, or a time such as 3h50m or 3:50:00."
            raise SettingError("time_limit", f"train.time_limit can't be {self.time_limit!r:.80}. {advice}")
        self.time_limit = seconds

    @property
    def horizon(self) -> int:
        """The timestep at which the schedules end."""
        return self.schedule_steps or self.steps

    @property
    def allowed_seconds(self) -> float:
        """The `time_limit`, which is infinite if it is unset."""
        return float(self.time_limit or "inf")
