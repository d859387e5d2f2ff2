"""Finding a game by its id in PettingZoo's registry, and telling its kind."""

import importlib
import importlib.util
import sys
from typing import Any

from gymnasium.envs.registration import EnvSpec

from basic_model.envs.games.game import Game
from basic_model.envs.games.table import Table
from basic_model.envs.games.turn_game import TurnGame
from basic_model.envs.wrapper_stack import takes_turns


def table_for(made: object) -> type[Table] | None:
    """The class that plays it. None if it is no PettingZoo game."""
    if takes_turns(made):
        return TurnGame
    pettingzoo = sys.modules.get("pettingzoo")
    if pettingzoo and isinstance(made, pettingzoo.ParallelEnv):
        return Game
    return None


def spec_of(name: str) -> EnvSpec | None:
    """How to make the game of this id, in its parallel form if it has one. None if there is no such game."""
    for game in _registered():
        # PettingZoo's own `make` accepts `rps_v2` for `rps-v2` too.
        if name in (game.id, "_v".join(game.id.rsplit("-v", 1))):
            return EnvSpec(game.id, entry_point=game.make)
    return None


def known_ids() -> list[str]:
    return list(dict.fromkeys(game.id for game in _registered()))


def _registered() -> list[Any]:
    """PettingZoo's specs, those of parallel games first. There are none without it, or in its older versions."""
    if importlib.util.find_spec("pettingzoo") is None:
        return []
    pettingzoo = importlib.import_module("pettingzoo")
    registries = [getattr(pettingzoo, kind, {}) for kind in ("parallel_registry", "aec_registry")]
    return [game for registry in registries for game in registry.values()]
