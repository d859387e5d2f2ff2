"""A tab-separated table of results."""

from basic_model.storage.logger import Logger

__all__ = ["Logger"]
