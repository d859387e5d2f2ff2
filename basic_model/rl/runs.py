"""`train`, `resume` and `evaluate`. Each reads its config before TensorFlow loads, to tell of a typo at once."""

from collections.abc import Mapping
from pathlib import Path

from basic_model.rl import run_folder, user_code
from basic_model.rl.config import ConfigSource, Overrides, config_path, read_config
from basic_model.rl.outcomes import Evaluation, Hook, RunResult
from utility.errors import InputError
from utility.files import StrPath
from utility.folder_lock import lock_folder
from utility.quiet_import import import_tensorflow


def train(
    config: ConfigSource,
    overrides: Overrides = (),
    *,
    run_dir: StrPath | None = None,
    hook: Hook | None = None,
    progress: bool = False,
) -> RunResult:
    """Train a new run from a file, a shipped name or a mapping, in `run_dir` or else a new folder under `runs`.

    `overrides` are such as `['agent.gamma=0.9']` or `{'agent.gamma': 0.9}`. `hook` is given each logged row, and may
    return True to save and stop. Ctrl-C and SIGTERM save the run and raise `Interrupted`.
    """
    merged = read_config(config, overrides)
    if user_code.referenced_files(merged.data):
        user_code.make_importable(Path.cwd())
    name = "run" if isinstance(config, Mapping) else config_path(config).stem
    with run_folder.new_run_folder(run_dir, name) as folder, merged.locating_errors():
        import_tensorflow()
        from basic_model.rl import assembly

        return assembly.train(merged, folder, hook, progress)


def resume(
    run_dir: StrPath, overrides: Overrides = (), *, hook: Hook | None = None, progress: bool = False
) -> RunResult:
    """Go on from a run's newest whole checkpoint, as if it had never stopped. The rest is as in `train`."""
    folder = Path(run_dir).expanduser()
    stored = run_folder.stored_config(folder)
    wanted = stored.overridden(overrides).checked()
    lock = lock_folder(folder)
    try:
        run_folder.admit_code(folder, wanted)
        import_tensorflow()
        from basic_model.rl import assembly

        with wanted.locating_errors():
            return assembly.resume(stored, wanted, folder, hook, progress)
    finally:
        lock.release()


def evaluate(
    run_dir: StrPath, overrides: Overrides = (), *, episodes: int = 10, best: bool = False, seed: int = 0
) -> Evaluation:
    """Play greedy episodes with a run's newest checkpoint, or its `best`. It changes nothing in the folder.

    The episodes differ from those that chose the best checkpoint, whatever the seed.
    """
    if episodes < 1 or seed < 0:
        raise InputError(f"episodes must be at least 1 and seed at least 0, but they are {episodes} and {seed}.")
    folder = Path(run_dir).expanduser()
    stored = run_folder.stored_config(folder)
    wanted = stored.overridden(overrides).checked()
    run_folder.admit_code(folder, wanted)
    import_tensorflow()
    from basic_model.rl import assembly

    with wanted.locating_errors():
        return assembly.evaluate(stored, wanted, folder, episodes, best, seed)
