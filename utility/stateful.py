"""Objects that can hand over their state, and take it back."""

from basic_model.support.stateful import Stateful

__all__ = ["Stateful"]
