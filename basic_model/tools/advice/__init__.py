"""`diagnose`: what a run's logs show of why it isn't learning, and what to change."""

from basic_model.support.files import StrPath, user_path
from basic_model.tools.advice.evidence import Evidence
from basic_model.tools.advice.rules import advice_for
from basic_model.tools.results.columns import read_log
from basic_model.tools.results.settings import run_sections
from basic_model.training import run_folder


def diagnose(run_dir: StrPath) -> list[str]:
    """Say what keeps a run from learning, as far as its logs show. It runs none of the run's code.

    It goes by rules of thumb, and speaks only on clear signs. A run that learns well gets no advice.

    Args:
        run_dir: The run's folder. The run may still be training.

    Returns:
        For each finding, a few sentences with the figures and the settings to change.

    Raises:
        InputError: It isn't a run.
    """
    folder = user_path(run_dir)
    sections = run_sections(run_folder.stored_config(folder))
    return advice_for(Evidence(read_log(folder / run_folder.LOG), sections))
