"""Finding the `GraphEnv` or the Gymnax environment that a config names. Subprocesses ask too, so no TensorFlow."""

import inspect
import sys
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from basic_model.configuration.sections import EnvSettings
from basic_model.configuration.settings import Problems, SettingError
from basic_model.support.extras import import_extra
from basic_model.support.garbage import collection_paused
from basic_model.support.quiet_import import imports_deferred

if TYPE_CHECKING:
    from basic_model.envs.compiled.graph_env import GraphEnv

GYMNAX_PREFIX = "gymnax/"
LIMIT = "max_episode_steps"
_INSTEAD = {
    "wrappers": "Gymnasium's wrappers can't run inside its graph. Change the environment itself",
    "subprocesses": "All its copies step in one graph. Remove that; train.workers runs several processes",
    "vectorized": "It steps env.n_envs copies at once anyway. Remove that",
    "atari": "That is for the games of ale_py. Remove it",
}


class GivesGraphEnvError(SettingError):
    """A function that was called for a Gymnasium environment has given one that is compiled."""


def is_compiled(made: Any) -> bool:
    """Whether it is a `GraphEnv` or Gymnax's: a class, an instance, or the pair that `gymnax.make` gives."""
    if isinstance(made, tuple) and made:
        made = made[0]
    if hasattr(made, "step_env"):
        return True
    # Any subclass of GraphEnv has imported this already.
    home = sys.modules.get("basic_model.envs.compiled.graph_env")
    class_ = made if isinstance(made, type) else type(made)
    return home is not None and issubclass(class_, home.GraphEnv)


def _conflicts(settings: EnvSettings) -> list[tuple[str, str]]:
    return [
        (f"env.{key}", f"{settings.name} is a compiled environment, so it can't have env.{key}. {advice}.")
        for key, advice in _INSTEAD.items()
        if getattr(settings, key)
    ]


def make_graph_env(settings: EnvSettings, creator: Callable[..., Any] | None, kwargs: dict[str, Any]) -> "GraphEnv":
    """Make the environment by `creator`, which is None for an id of Gymnax."""
    from basic_model.envs.compiled.graph_env import GraphEnv

    Problems(_conflicts(settings)).refuse_any()
    limit = _limit(kwargs.get(LIMIT))
    own = {key: value for key, value in kwargs.items() if key != LIMIT}
    if limit and creator and LIMIT in inspect.signature(creator).parameters:
        own[LIMIT] = limit
    if creator is None:
        # Gymnax needs these only to draw, and they take most of its time to import.
        with imports_deferred("seaborn", "matplotlib.pyplot"), collection_paused():
            import_extra("gymnax", "jax")
    made = creator if creator is None or is_gymnax_class(creator) else creator(**own)
    if not isinstance(made, GraphEnv):
        from basic_model.envs.compiled import gymnax_adapter

        source = made or gymnax_adapter.registered_class(settings.name.removeprefix(GYMNAX_PREFIX))
        made = gymnax_adapter.adapted(source, own, limit)
    made.max_episode_steps = limit or made.max_episode_steps
    return made


def _limit(value: Any) -> int | None:
    if value is not None and (type(value) not in (int, float) or value % 1 or value < 1):
        raise SettingError(f"env.kwargs.{LIMIT}", f"env.kwargs.{LIMIT} must be a positive integer, not {value!r}.")
    return None if value is None else int(value)


def is_gymnax_class(creator: Any) -> bool:
    return isinstance(creator, type) and hasattr(creator, "step_env")
