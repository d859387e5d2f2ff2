"""The settings that most agents have."""

from dataclasses import dataclass
from typing import Literal

from basic_model.configuration.settings import setting
from basic_model.optim.settings import OptimizerSettings

ActivationName = Literal["tanh", "relu", "elu", "swish"]

BUILT_IN_NETWORKS = ("mlp", "nature", "impala")


@dataclass(kw_only=True)
class AgentSettings(OptimizerSettings):
    """What most agents have. Where an agent's own `Settings` lack one of these, this default holds."""

    learning_rate: float = 3e-4
    n_steps: int = setting(128, "Steps of each environment in one batch.", at_least=1)
    gamma: float = setting(0.99, "The discount.", at_least=0, at_most=1, adjustable=True)
    hidden: tuple[int, ...] = setting((64, 64), "The widths of the body's dense layers.", at_least=1)
    activation: ActivationName = setting("tanh", "What follows each of them.")
    initializer: Literal["orthogonal", "uniform"] = setting("orthogonal", "How their kernels start.")
    network: str | None = setting(
        None,
        "For images, `nature`, `impala` or `mlp` before those layers; unset: `nature` from 36×36 up. "
        "Or `file.py:function`, where `function(agent, x)` builds the whole body.",
    )
