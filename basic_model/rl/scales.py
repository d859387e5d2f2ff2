"""The bounds by which a policy scales its actions and its images. With others, the same weights act otherwise."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from basic_model.spaces import Actions, Observations
from basic_model.support.errors import InputError
from basic_model.support.stateful import Stateful, stored

KEY = "scales"  # in a checkpoint's state, and among the extras of a weights file


@stored(actions="actions", images="images")
class Scales(Stateful):
    """They are text, which is compared and shown as it is."""

    def __init__(self, observations: Observations, actions: Actions) -> None:
        self.actions = _as_text(actions.centre - actions.radius, actions.centre + actions.radius)
        spaces: list[Any] = [
            leaf.space for leaf in observations.leaves.values() if leaf.is_picture and not leaf.has_statistics
        ]
        self.images = ", ".join(_as_text(space.low, space.high) for space in spaces)

    def refuse_others(self, saved: Mapping[str, str]) -> None:
        """`saved` is the state of those that some weights were trained with. Earlier releases stored none."""
        for what, own in self.get_state().items():
            trained = saved.get(what)
            if own and trained and own != trained:
                raise InputError(
                    f"These weights were trained on {what} from {trained:.200}, and this agent's are from {own:.200}, "
                    "so it would act otherwise. Build it on the spaces that they were trained with. To train on "
                    "from them all the same, use restore(partial=True) or train.init_from."
                )


def _as_text(low: np.ndarray, high: np.ndarray) -> str:
    return f"{_numbers(low)} to {_numbers(high)}" if low.size else ""


def _numbers(bounds: np.ndarray) -> str:
    flat = bounds.ravel().astype(float)
    if (flat == flat[0]).all():
        flat = flat[:1]
    # Adding 0 turns -0 into 0.
    return " ".join(f"{number + 0:.6g}" for number in flat)
