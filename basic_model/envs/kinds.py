"""Which kind of `Environments` a config asks for. A new kind is a file beside this one, and a line here."""

from basic_model.configuration.sections import EnvSettings
from basic_model.envs.environments import Environments
from basic_model.envs.in_process import InProcessEnvironments
from basic_model.envs.subprocesses import SubprocessEnvironments


def open_environments(settings: EnvSettings, count: int) -> Environments:
    if settings.subprocesses:
        return SubprocessEnvironments(settings, count)
    return InProcessEnvironments(settings, count)
