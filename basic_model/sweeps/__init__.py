"""`sweep`: a run for every combination of some settings, or a search among them."""

from basic_model.configuration.config import ConfigSource, Overrides
from basic_model.support.files import StrPath
from basic_model.sweeps.grid import run_grid
from basic_model.sweeps.search import run_search
from basic_model.sweeps.values import read_grid
from basic_model.tools.results.ranking import Ranked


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
        address: The `host:port` of a Ray cluster to join.
        trials: Search with this many trials of Optuna, each on all the seeds. Poor ones are pruned, and the best
            settings are written to `best.yaml` in the folder.

    Returns:
        The trials in groups that differ only in their seed, the best group first.

    Raises:
        InputError: A value doesn't suit its setting, there are over 1,000 trials, or the folder holds something else;
            or Ray isn't installed, or Optuna for a search.
        TimeoutError: `train.time_limit`, which holds for the whole sweep, has stopped it. Its trials are saved.
    """
    grid = read_grid(overrides)
    if trials is None:
        return run_grid(config, grid, run_dir, address)
    return run_search(config, grid, trials, run_dir, address)
