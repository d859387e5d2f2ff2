"""Which kind of `Environments` a config asks for. A new kind is a file beside this one, and a line here."""

from basic_model.configuration.sections import EnvSettings
from basic_model.envs.atari import AleVector, AtariShaping, has_own_vector
from basic_model.envs.compiled import CompiledEnvironments
from basic_model.envs.environments import Environments
from basic_model.envs.graph_sources import GivesGraphEnvError
from basic_model.envs.in_process import InProcessEnvironments
from basic_model.envs.make_env import make_graph_env, names_graph_env
from basic_model.envs.players import Players
from basic_model.envs.subprocesses import SubprocessEnvironments
from basic_model.envs.vector import VectorEnvironments


def open_environments(settings: EnvSettings, count: int) -> Environments:
    if settings.subprocesses or not names_graph_env(settings):  # their code may import only in a process of its own
        try:
            return _of_gymnasium(settings, count)
        except GivesGraphEnvError:  # only by calling a function can we tell what it gives
            pass
    return CompiledEnvironments(make_graph_env(settings), settings, count)


def _of_gymnasium(settings: EnvSettings, count: int) -> Environments:
    if settings.atari:
        return AtariShaping(AleVector(settings, count) if has_own_vector(settings) else _singles(settings, count))
    if settings.vectorized:
        return VectorEnvironments(settings, count)
    singles = _singles(settings, count)
    return Players(singles) if singles.seats else singles


def _singles(settings: EnvSettings, count: int) -> InProcessEnvironments:
    return (SubprocessEnvironments if settings.subprocesses else InProcessEnvironments)(settings, count)
