"""From the path of a run to its checked configs and its loaded policy. Importing this loads no TensorFlow."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from basic_model.configuration import user_code
from basic_model.configuration.config import Overrides
from basic_model.support.errors import InputError
from basic_model.support.files import StrPath, user_path, working_in
from basic_model.training import changes, run_folder
from basic_model.training.config import RunConfig
from basic_model.training.stored_run import StoredRun

if TYPE_CHECKING:
    from basic_model.training.loading import LoadedRun


def open_run(run_dir: StrPath, overrides: Overrides, best: bool, trust: bool, parts: tuple[str, ...]) -> "LoadedRun":
    """Load a run or one of its checkpoints, which may call the code that these `parts` of its config name."""
    path = user_path(run_dir)
    folder = path
    prefix = path / run_folder.CHECKPOINTS
    if names_a_checkpoint(path):
        if best:
            raise InputError(f"Ask for the best checkpoint or for {path.name}, not both.")
        folder = path.parent
        prefix = path

    stored_run = StoredRun(folder, overrides, trust)
    stored_run.admit(*parts)
    origin = stored_run.working_directory()
    if origin:
        prefix = prefix.absolute()
    with working_in(origin):
        stored, wanted = checked_configs(stored_run)
        from basic_model.training import loading

        with wanted.written.locating_errors():
            loaded = loading.load(stored, wanted, prefix, best, admit_env=lambda: stored_run.admit("env"))
    return replace(loaded, working_directory=origin)


def names_a_checkpoint(path: Path) -> bool:
    """Whether the path is like `runs/a/ckpt-3`, and not a run's folder."""
    return not path.is_dir() and path.name.startswith(f"{run_folder.CHECKPOINTS}-")


def checked_configs(run: StoredRun) -> tuple[RunConfig, RunConfig]:
    """A run's config, and that config with the overrides. It imports the agent's code."""
    user_code.forget_edited_files(run.wanted.data)
    with run.wanted.locating_errors():
        changes.refuse_other_agent(run.stored, run.wanted)
    wanted = replace(RunConfig.checked(run.wanted, is_stored=True), trusts_opponents=run.has_users_trust)
    return RunConfig.checked(run.stored, is_stored=True, agent_class=wanted.agent_class), wanted
