"""`sweep`: a run for every combination of some settings, or a search among them."""

import functools
from pathlib import Path
from typing import Any

from basic_model import runs
from basic_model.cluster.grid import Ranked, Trial, combinations_of, ranked, read_grid, refuse_too_many, trials_of
from basic_model.configuration.config import Config, ConfigSource, Overrides
from basic_model.support.errors import InputError
from basic_model.support.extras import import_extra
from basic_model.support.files import StrPath
from basic_model.sweeps.search import search
from basic_model.sweeps.study import range_in
from basic_model.sweeps.trials import checked_config, enter_node, scored_run, sweep_folder


def sweep(
    config: ConfigSource,
    overrides: Overrides,
    *,
    run_dir: StrPath | None = None,
    address: str | None = None,
    trials: int | None = None,
) -> list[Ranked]:
    """Tune hyperparameters: train every combination of some settings, or search among them, and rank them over seeds.

    A trial that fails doesn't stop the rest. The same call on the same `run_dir` goes on where it was stopped.

    Args:
        config: As for `train`.
        overrides: Each key's values, as in `['agent.gamma=0.9,0.99', 'train.seed=0,1']` or
            `{'agent.gamma': [0.9, 0.99]}`. A search also takes ranges, such as `'0.9..0.99'` or `'1e-5..1e-2:log'`.
        run_dir: The folder for all trials. By default, a new one under `runs`.
        address: That of a Ray cluster to join.
        trials: Search with this many trials of Optuna, each on all the seeds. Poor ones are pruned, and the best
            settings are written to `best.yaml` in the folder.

    Returns:
        The trials in groups that differ only in their seed, the best group first.

    Raises:
        InputError: A value doesn't suit its setting, there are over 1,000 trials, or the folder holds something else;
            or Ray isn't installed, or Optuna for a search.
    """
    grid = read_grid(overrides)
    if trials is not None:
        return search(config, grid, trials, run_dir, address)
    refuse_too_many(grid)
    import_extra("ray", "ray")
    configs = _checked_configs(config, grid)
    record = {name: item.data for name, item in configs.items()}
    with sweep_folder(run_dir, f"{runs.name_of(config)}-sweep", record, grid, len(configs)) as folder:
        from basic_model.cluster.tuning import run_trials

        run = functools.partial(_run_trial, configs, Path.cwd())
        return ranked(run_trials(trials_of(grid, folder), run, address), grid)


def _checked_configs(source: ConfigSource, grid: dict[str, list[Any]]) -> dict[str, Config]:
    """Each trial's, by the name of its folder."""
    fixed = {key: values[0] for key, values in grid.items() if len(values) == 1}
    configs = {}
    try:
        for trial, settings in zip(trials_of(grid, Path()), combinations_of(grid), strict=True):
            varied = {key: value for key, value in settings.items() if key not in fixed}
            configs[trial.run_dir.name] = checked_config(source, fixed, varied).written
    except InputError:
        if key := next((key for key, values in grid.items() if any(map(range_in, values))), None):
            raise InputError(f"{key} has a range, which takes a search. Add --trials N, or list its values.") from None
        raise
    return configs


def _run_trial(configs: dict[str, Config], working_directory: Path, trial: Trial) -> float:
    enter_node(trial.run_dir.parent, working_directory)
    return scored_run(configs[trial.run_dir.name], trial.run_dir)
