"""A record of each use of a dense or convolutional layer, from which K-FAC builds its factors. It adds no ops."""

from collections.abc import Callable
from dataclasses import dataclass

import tensorflow.compat.v1 as tf

from basic_model.graph.scopes import outer_graph

_USES = ("basic_model", "linear_uses")


@dataclass(frozen=True, eq=False)
class LinearUse:
    """One use of a layer: `output` is `inputs()` times the kernel as a matrix, plus the bias.

    For a convolution, `inputs()` gives the patches of the images.
    """

    kernel: tf.Variable
    bias: tf.Variable | None
    inputs: Callable[[], tf.Tensor]
    output: tf.Tensor


def record_use(use: LinearUse) -> None:
    # A use inside a cond or a loop can't be reached from outside.
    if not tf.executing_eagerly() and use.output.graph is outer_graph():
        use.output.graph.add_to_collection(_USES, use)


def recorded_uses() -> list[LinearUse]:
    return outer_graph().get_collection(_USES)
