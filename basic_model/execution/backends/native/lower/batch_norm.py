"""HLO's three ops for batch normalisation (Ioffe and Szegedy 2015), from elementwise ops and sums."""

from collections.abc import Sequence

from basic_model.execution.backends.native.lower.builder import Builder
from basic_model.execution.backends.native.lower.reductions import total
from basic_model.execution.backends.native.nodes import Node


class BatchNorm:
    """The batch norm of `x`, whose features lie along `axis`. Scales, offsets and moments have one value for each."""

    def __init__(self, build: Builder, x: Node, axis: int, epsilon: float) -> None:
        self._build = build
        self._apply = build.apply
        self._x = x
        self._axis = axis
        self._epsilon = build.constant(epsilon, x.dtype)

    def inference(self, scale: Node, offset: Node, mean: Node, variance: Node) -> Node:
        scaled = self._apply("multiply", [self._normalised(mean, variance), self._spread(scale)])
        return self._apply("add", [scaled, self._spread(offset)])

    def training(self, scale: Node, offset: Node) -> Sequence[Node]:
        """The result, and the batch's mean and variance."""
        mean = self._averaged(self._sum(self._x))
        centred = self._apply("subtract", [self._x, self._spread(mean)])
        variance = self._averaged(self._sum(self._apply("multiply", [centred, centred])))
        return [self.inference(scale, offset, mean, variance), mean, variance]

    def gradients(self, scale: Node, mean: Node, variance: Node, gradient: Node) -> Sequence[Node]:
        """The gradients of `x`, the scale and the offset."""
        apply = self._apply
        normalised = self._normalised(mean, variance)
        for_offset = self._sum(gradient)
        for_scale = self._sum(apply("multiply", [gradient, normalised]))
        # What the batch's mean and variance take out of the gradient.
        rest = apply("subtract", [gradient, self._spread(self._averaged(for_offset))])
        rest = apply("subtract", [rest, apply("multiply", [normalised, self._spread(self._averaged(for_scale))])])
        factor = apply("multiply", [scale, self._inverse_deviation(variance)])
        return [apply("multiply", [rest, self._spread(factor)]), for_scale, for_offset]

    def _normalised(self, mean: Node, variance: Node) -> Node:
        centred = self._apply("subtract", [self._x, self._spread(mean)])
        return self._apply("multiply", [centred, self._spread(self._inverse_deviation(variance))])

    def _inverse_deviation(self, variance: Node) -> Node:
        return self._apply("rsqrt", [self._apply("add", [variance, self._epsilon])])

    def _spread(self, features: Node) -> Node:
        return self._build.broadcast(features, self._x.shape, [self._axis])

    def _sum(self, array: Node) -> Node:
        return total(self._build, array, [axis for axis in range(len(array.shape)) if axis != self._axis])

    def _averaged(self, sums: Node) -> Node:
        count = self._x.size // max(sums.size, 1)
        return self._apply("divide", [sums, self._build.constant(count, sums.dtype)])
