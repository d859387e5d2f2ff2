"""The settings that most agents have."""

import inspect
from collections.abc import Iterator
from dataclasses import dataclass
from types import CodeType
from typing import Any, Literal

from basic_model.configuration.settings import setting
from basic_model.optim.settings import OptimizerSettings
from basic_model.support.own_code import is_ours

ActivationName = Literal["tanh", "relu", "elu", "swish"]

BUILT_IN_NETWORKS = ("mlp", "nature", "impala")


@dataclass(kw_only=True)
class AgentSettings(OptimizerSettings):
    """The hyperparameters that most agents have. Where an agent's own `Settings` lack one, this default holds."""

    learning_rate: float = 3e-4
    n_steps: int = setting(
        128,
        "The rollout length: the steps of each environment between calls of `learn`. For an off-policy agent, "
        "this is the training frequency.",
        at_least=1,
    )
    gamma: float = setting(0.99, "The discount factor.", at_least=0, at_most=1, adjustable=True)
    hidden: tuple[int, ...] = setting(
        (64, 64), "The network architecture: the widths of the MLP's hidden layers, which follow any CNN.", at_least=1
    )
    critic_hidden: tuple[int, ...] | None = setting(
        None,
        "The widths of the hidden layers of the critic (the value or Q-function). Unset: `hidden`.",
        at_least=1,
        formerly=None,
    )
    activation: ActivationName = setting("tanh", "The activation function of the hidden layers.")
    initializer: Literal["orthogonal", "uniform"] = setting(
        "orthogonal", "The weight initialisation of the hidden layers."
    )
    network: str | None = setting(
        None,
        "The features extractor for images: the `nature` or `impala` CNN, or `mlp` to flatten them; unset: "
        "`nature` from 36×36 up. Or a custom network, `file.py:function`, where `function(agent, x)` replaces the "
        "hidden layers too.",
    )


def later_setting(agent: Any, name: str) -> Any:
    """One that release 0.1 lacked. None if the user's classes declare and read it themselves, as they then had to."""
    is_theirs = any(name in inspect.get_annotations(base) for base in _users_classes(agent.settings))
    methods = [item for base in _users_classes(agent) for item in vars(base).values() if inspect.isfunction(item)]
    if is_theirs and any(name in _words_in(inspect.unwrap(method).__code__) for method in methods):
        return None
    return getattr(agent.settings, name, None)


def _users_classes(instance: object) -> list[type]:
    return [base for base in type(instance).__mro__ if not is_ours(base)]


def _words_in(code: CodeType) -> Iterator[object]:
    yield from code.co_names
    for constant in code.co_consts:
        yield from _words_in(constant) if isinstance(constant, CodeType) else [constant]
