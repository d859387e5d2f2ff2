"""TensorFlow 1.x code on today's stack: the namespace `tf`, and `run` for scripts that aren't changed at all."""

from typing import TYPE_CHECKING

from utility.lazy_exports import lazy_exports

if TYPE_CHECKING:
    from basic_model.compat.checker import check as check
    from basic_model.compat.runner import run as run

__all__, __getattr__ = lazy_exports({"basic_model.compat.checker": ["check"], "basic_model.compat.runner": ["run"]})
