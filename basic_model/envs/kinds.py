"""Which kind of `Environments` a config asks for. A new kind is a folder beside this file, and a line here."""

from contextlib import ExitStack, suppress
from dataclasses import replace

from basic_model.configuration.sections import EnvSettings
from basic_model.configuration.settings import SettingError
from basic_model.envs import action_masks
from basic_model.envs.atari.vector import AleVector, AtariShaping, has_own_vector
from basic_model.envs.compiled.environments import CompiledEnvironments
from basic_model.envs.compiled.sources import GivesGraphEnvError, make_graph_env
from basic_model.envs.environments import Environments
from basic_model.envs.games.match import Match
from basic_model.envs.games.players import Players
from basic_model.envs.gymnasium.in_process import InProcessEnvironments
from basic_model.envs.gymnasium.subprocesses import SubprocessEnvironments
from basic_model.envs.gymnasium.vector import VectorEnvironments
from basic_model.envs.references import graph_creation, names_graph_env
from basic_model.support.errors import InputError
from basic_model.support.seeds import environment_seeds


def open_environments(settings: EnvSettings, count: int) -> Environments:
    """Open the environments of a started run, whose `env.action_mask` says whether they have masks."""
    return _opened(replace(settings, action_mask=bool(settings.action_mask)), count)


def open_for_new_run(settings: EnvSettings, count: int, seed: int) -> Environments:
    """Open those of a new run. If `env.action_mask` is unset they look for masks, and the run stores `has_masks`."""
    with ExitStack() as on_failure:
        environments = on_failure.enter_context(_opened(settings, count))
        environments.check_for_new_run()
        if action_masks.setting_for(environments.action_space, settings.action_mask) is None:
            _look_for_masks(environments, environment_seeds(seed, environments.count))
        on_failure.pop_all()
    return environments


def _look_for_masks(environments: Environments, seeds: list[int]) -> None:
    """Only a reset shows what `info` holds. It is the run's own first, as an environment may count its episodes."""
    try:
        environments.reset(seeds)
    except InputError as error:
        if environments.has_masks and action_masks.WITHOUT_MASKS not in str(error):
            raise InputError(f"{error} {action_masks.WITHOUT_MASKS}") from None
        raise
    environments.early_reset_seeds = seeds


def _opened(settings: EnvSettings, count: int) -> Environments:
    environments = _of_any_kind(settings, count)
    if (settings.players or settings.opponents) and not isinstance(environments, Players):
        environments.close()
        key = "env.players" if settings.players else "env.opponents"
        raise SettingError(key, f"{key} is for a PettingZoo game, and {settings.name} is none. Remove it.")
    return environments


def _of_any_kind(settings: EnvSettings, count: int) -> Environments:
    # With subprocesses it isn't looked up here, as its code may import only in a process of its own.
    if settings.subprocesses or not names_graph_env(settings):
        # Only by calling a function can we tell what it gives.
        with suppress(GivesGraphEnvError):
            return _of_gymnasium(settings, count)
    return _compiled(settings, count)


def _compiled(settings: EnvSettings, count: int) -> Environments:
    env = make_graph_env(settings, *graph_creation(settings))
    has_masks = action_masks.setting_for(getattr(env, "action_space", None), settings.action_mask)
    if has_masks is None:
        in_observation = action_masks.mask_space(getattr(env, "observation_space", None)) is not None
        has_masks = in_observation or callable(getattr(env, action_masks.METHOD, None))
    return CompiledEnvironments(env, replace(settings, action_mask=has_masks), count)


def _of_gymnasium(settings: EnvSettings, count: int) -> Environments:
    if settings.atari:
        return AtariShaping(AleVector(settings, count) if has_own_vector(settings) else _singles(settings, count))
    if settings.vectorized:
        return VectorEnvironments(settings, count)
    singles = _singles(settings, count)
    if singles.seating is None:
        return singles
    if singles.seating.opponents:
        return Match(singles, singles.seating)
    return Players(singles, singles.seating)


def _singles(settings: EnvSettings, count: int) -> InProcessEnvironments:
    if settings.subprocesses:
        return SubprocessEnvironments(settings, count)
    return InProcessEnvironments(settings, count)
