"""How a run or an evaluation ends."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

# Is given each logged row, and returns True to stop the run.
Hook = Callable[[Mapping[str, float]], bool | None]


@dataclass(frozen=True, kw_only=True)
class RunResult:
    """What `train` and `resume` return. A return is an episode's total reward, undiscounted and not normalised.

    Attributes:
        run_dir: The run's folder.
        step: The timesteps so far, of all environments together.
        finished: Whether it has reached `train.steps`, rather than being stopped.
        seconds: The wall-clock time of training, including that before any resume.
        mean_return: The mean return of the training episodes in the latest logged row that has any; None until then.
        eval_return: The mean return of the latest evaluation; None if there hasn't been one.
        best_eval_return: The highest mean return of an evaluation, with the scale of any `NormalizeReward` undone; None
            if there hasn't been one, or if a game's seats have always cancelled each other's returns.
        out_of_time: Whether `train.time_limit` has stopped it.
    """

    run_dir: Path
    step: int
    finished: bool
    seconds: float
    mean_return: float | None
    eval_return: float | None
    best_eval_return: float | None
    out_of_time: bool = False


@dataclass(frozen=True, kw_only=True)
class Evaluation:
    """What `evaluate` returns, and `Callback.on_evaluation` is given.

    Attributes:
        mean_return: The mean of `returns`.
        std_return: The standard deviation of `returns`.
        episodes: The number of episodes.
        step: The timesteps for which the policy had been trained.
        mean_length: The mean episode length, in steps.
        returns: Each episode's total reward, undiscounted.
        info: For each key in `env.log_info`, its mean at the ends of the episodes.
        mean_score: The mean return that a `RecordEpisodeStatistics` wrapper counted, before any wrapper around it
            changed the rewards; None without one.
        seat_returns: In a game, the mean return in each seat that the policy has played, by the seat's name.
    """

    mean_return: float
    std_return: float
    episodes: int
    step: int
    mean_length: float
    returns: list[float]
    info: dict[str, float]
    mean_score: float | None = None
    seat_returns: dict[str, float] = field(default_factory=dict)


class Interrupted(KeyboardInterrupt):
    """Ctrl-C, SIGTERM, SIGUSR1 or SIGUSR2 stopped a run, which has been saved.

    Args:
        result: Where the run is, and how far it got.
        signal_number: The signal that stopped it.

    Attributes:
        result: What `train` or `resume` would have returned.
        signal_number: The number of that signal.
    """

    def __init__(self, result: RunResult, signal_number: int) -> None:
        super().__init__(f"The run in {result.run_dir} was saved at step {result.step}.")
        self.result = result
        self.signal_number = signal_number

    def __reduce__(self) -> tuple[type, tuple[RunResult, int]]:
        return type(self), (self.result, self.signal_number)
