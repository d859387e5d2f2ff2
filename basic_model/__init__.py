"""A graph-mode, TF1-compatible model framework for reinforcement learning."""

from typing import TYPE_CHECKING

from utility.lazy_exports import lazy_exports

if TYPE_CHECKING:
    from basic_model.layer import Layer as Layer
    from basic_model.model import Model as Model
    from basic_model.module import Module as Module
    from basic_model.rl.config import load_config as load_config
    from basic_model.rl.config import shipped_configs as shipped_configs
    from basic_model.rl.outcomes import Interrupted as Interrupted
    from basic_model.rl.outcomes import TrainingError as TrainingError
    from basic_model.rl.runs import evaluate as evaluate
    from basic_model.rl.runs import resume as resume
    from basic_model.rl.runs import train as train
    from utility.errors import InputError as InputError

__all__, __getattr__ = lazy_exports(
    {
        "basic_model.layer": ["Layer"],
        "basic_model.model": ["Model", "Module"],
        "basic_model.rl.config": ["load_config", "shipped_configs"],
        "basic_model.rl.outcomes": ["Interrupted", "TrainingError"],
        "basic_model.rl.runs": ["evaluate", "resume", "train"],
        "utility.errors": ["InputError"],
    }
)
