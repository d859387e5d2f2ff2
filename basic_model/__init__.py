"""A graph-mode, TF1-compatible model framework for reinforcement learning."""

from typing import TYPE_CHECKING

from utility.lazy_exports import lazy_exports

if TYPE_CHECKING:
    from basic_model.layer import Layer as Layer
    from basic_model.model import Model as Model
    from basic_model.model import Module as Module
    from basic_model.rl.config import load_config as load_config
    from basic_model.rl.config import shipped_configs as shipped_configs
    from basic_model.rl.outcomes import Evaluation as Evaluation
    from basic_model.rl.outcomes import Interrupted as Interrupted
    from basic_model.rl.outcomes import RunResult as RunResult
    from basic_model.rl.outcomes import TrainingError as TrainingError
    from basic_model.runs import evaluate as evaluate
    from basic_model.runs import export as export
    from basic_model.runs import load_policy as load_policy
    from basic_model.runs import resume as resume
    from basic_model.runs import train as train
    from basic_model.sweeps import sweep as sweep
    from basic_model.tools.curves import plot as plot
    from basic_model.tools.inspection import inspect_checkpoint as inspect_checkpoint
    from basic_model.tools.tensor_board import board as board
    from utility.errors import InputError as InputError
    from utility.errors import SaveError as SaveError

__all__, __getattr__ = lazy_exports(
    {
        "basic_model.layer": ["Layer"],
        "basic_model.model": ["Model", "Module"],
        "basic_model.rl.config": ["load_config", "shipped_configs"],
        "basic_model.rl.outcomes": ["Evaluation", "Interrupted", "RunResult", "TrainingError"],
        "basic_model.runs": ["evaluate", "export", "load_policy", "resume", "train"],
        "basic_model.sweeps": ["sweep"],
        "basic_model.tools.curves": ["plot"],
        "basic_model.tools.inspection": ["inspect_checkpoint"],
        "basic_model.tools.tensor_board": ["board"],
        "utility.errors": ["InputError", "SaveError"],
    }
)
