"""What a run reports: rows for `log.txt` and TensorBoard, and the progress bar."""

import sys
from collections.abc import Mapping
from typing import Any

from tqdm import tqdm

from basic_model.configuration.yaml_writer import to_yaml
from basic_model.rl.agent import Agent
from basic_model.storage import summaries
from basic_model.training.config import dotted
from basic_model.training.tally import Row


def write_row(agent: Agent, row: Row, step: int) -> None:
    for name, value in {"step": step, **row}.items():
        agent.logger.log_tabular(name, value)
    agent.logger.dump_tabular(print_terminal_info=False)
    summaries.write_scalars(agent.writer, row, step)


def write_config(agent: Agent, sections: Mapping[str, Any], step: int) -> None:
    summaries.write_text(agent.writer, "config", to_yaml(sections), step)
    summaries.write_hyperparameters(agent.writer, dotted(sections))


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
