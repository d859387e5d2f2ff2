"""How a run or an evaluation ends."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path

Hook = Callable[[Mapping[str, float]], bool | None]  # is given each logged row, and returns True to stop the run


@dataclass(frozen=True, kw_only=True)
class RunResult:
    """`mean_return` is that of the latest training episodes. A return is None until there has been one."""

    run_dir: Path
    step: int
    finished: bool
    seconds: float
    mean_return: float | None
    eval_return: float | None
    best_eval_return: float | None


@dataclass(frozen=True, kw_only=True)
class Evaluation:
    """`step` is the checkpoint's. `info` holds the means of the keys in `env.log_info`.

    `mean_score` is what a RecordEpisodeStatistics wrapper counted, before any wrapper around it changed the rewards.
    """

    mean_return: float
    std_return: float
    episodes: int
    step: int
    mean_length: float
    returns: list[float]
    info: dict[str, float]
    mean_score: float | None = None


class Interrupted(KeyboardInterrupt):
    """Ctrl-C or SIGTERM stopped a run, which has been saved."""

    def __init__(self, result: RunResult, signal_number: int) -> None:
        super().__init__(f"The run in {result.run_dir} was saved at step {result.step}.")
        self.result = result
        self.signal_number = signal_number

    def __reduce__(self) -> tuple[type, tuple[RunResult, int]]:
        return type(self), (self.result, self.signal_number)
