"""What a run reports: rows for `log.txt` and TensorBoard, and the progress bar."""

import sys
import time
from collections.abc import Iterable, Mapping
from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np
from tqdm import tqdm

from basic_model.rl.agent import Agent
from basic_model.rl.config import dotted
from basic_model.rl.environments import Episode
from basic_model.rl.run_folder import stored_config
from basic_model.storage import summaries
from utility.errors import InputError
from utility.stateful import Stateful
from utility.yaml_op import to_yaml

Row = dict[str, float]


def mean_metrics(metrics: Any) -> dict[str, float]:
    """What `learn` returned, as one number a name."""
    try:
        arrays = {str(name): np.asarray(value) for name, value in (metrics or {}).items()}
        return {
            name: float(np.add.reduce(array, None, float)) / array.size for name, array in arrays.items() if array.size
        }
    except (AttributeError, TypeError, ValueError):
        raise InputError(f"learn must return a dict of numbers, or None, but returned {metrics!r:.80}.") from None


def episode_means(episodes: list[Episode]) -> Row:
    names = dict.fromkeys(name for episode in episodes for name in episode)
    return {name: float(np.mean([episode[name] for episode in episodes if name in episode])) for name in names}


@Stateful.infer_class_state
class Tally(Stateful):
    """The means of what has happened since the last row."""

    sums: dict[str, tuple[float, int]]
    episodes: int
    seconds: float

    def __init__(self) -> None:
        self.sums, self.episodes, self.seconds = {}, 0, 0.0
        self.start_clock(0)

    def start_clock(self, step: int) -> None:
        self._ticked_at = self._row_time = time.perf_counter()
        self._row_step = step

    def tick(self) -> None:
        now = time.perf_counter()
        self.seconds += now - self._ticked_at
        self._ticked_at = now

    def add(self, episodes: list[Episode], metrics: Mapping[str, float]) -> None:
        self.episodes += len(episodes)
        entries = [(f"episode/{name}", value) for episode in episodes for name, value in episode.items()]
        for name, value in [*entries, *((f"train/{name}", value) for name, value in metrics.items())]:
            total, count = self.sums.get(name, (0.0, 0))
            self.sums[name] = total + value, count + 1

    def take_row(self, step: int) -> Row:
        self.tick()
        row = {name: total / count for name, (total, count) in self.sums.items()}
        row |= {"episode/count": self.episodes, "time/seconds": self.seconds}
        if step > self._row_step:
            row["time/steps_per_second"] = (step - self._row_step) / (self._ticked_at - self._row_time)
        self.sums = {}
        self.start_clock(step)
        return row


def write_row(agent: Agent, row: Row, step: int) -> None:
    for name, value in {"step": step, **row}.items():
        agent.logger.log_tabular(name, value)
    agent.logger.dump_tabular(print_terminal_info=False)
    summaries.write_scalars(agent.writer, row, step)


def write_config(agent: Agent, sections: Mapping[str, Any], step: int) -> None:
    summaries.write_text(agent.writer, "config", to_yaml(sections), step)
    summaries.write_hyperparameters(agent.writer, dotted(sections))


def write_sweep_columns(folder: Path, keys: Iterable[str]) -> None:
    with closing(summaries.open_writer(folder)) as writer:
        settings = dict.fromkeys(".".join(key.split(".")[:2]) for key in keys)
        summaries.write_experiment(writer, list(settings), ["sweep/return", "episode/return"])


def write_sweep_score(run_dir: Path, score: float) -> None:
    with closing(summaries.open_writer(run_dir)) as writer:
        summaries.write_scalars(writer, {"sweep/return": score}, stored_config(run_dir).train.steps)


def forget_rows_after(agent: Agent, step: int) -> None:
    """A resumed run logs these steps again."""
    agent.logger._keep_rows(lambda row: not row.get("step", "").isdigit() or int(row["step"]) <= step)
    summaries.forget_after(agent.writer, step)


def progress_bar(step: int, steps: int, shown: bool) -> tqdm:
    return tqdm(
        initial=step,
        total=steps,
        disable=not shown,
        unit=" steps",
        unit_scale=True,
        dynamic_ncols=True,
        mininterval=0.2 if sys.stderr.isatty() else 30,  # a job's log file wants few lines
        maxinterval=60,
        bar_format="{percentage:3.0f}%|{bar}| {n_fmt}/{total_fmt} steps, {rate_noinv_fmt}{postfix}, {remaining} left",
    )
