"""Affine indices, which say for any element of one array where it lies in another."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple, TypeAlias

Shape = tuple[int, ...]
# The number of an axis, or within a kernel also an element that is known only at run time.
Term: TypeAlias = Any


class Affine(NamedTuple):
    """`constant` + the sum of `factor` × `term`."""

    constant: int = 0
    terms: tuple[tuple[Term, int], ...] = ()

    def factor(self, term: Term) -> int:
        return dict(self.terms).get(term, 0)

    def shifted(self, offset: int) -> "Affine":
        return Affine(self.constant + offset, self.terms)

    def at(self, index: Sequence["Affine"]) -> "Affine":
        """Its value where each axis has the position that `index` gives it."""
        return weighted_sum([(index[axis], factor) for axis, factor in self.terms], self.constant)


# A position for each axis of an array.
Index = tuple[Affine, ...]


def along(term: Term, factor: int = 1, start: int = 0) -> Affine:
    return Affine(start, ((term, factor),))


def weighted_sum(parts: Iterable[tuple[Affine, int]], constant: int = 0) -> Affine:
    factors: dict[Term, int] = {}
    for part, weight in parts:
        constant += part.constant * weight
        for term, factor in part.terms:
            factors[term] = factors.get(term, 0) + factor * weight
    terms = [(term, factor) for term, factor in factors.items() if factor]
    # Sorted, so that equal indices compare equal. Terms that aren't axes keep their order, which is repeatable.
    terms.sort(key=lambda pair: pair[0] if isinstance(pair[0], int) else -1)
    return Affine(constant, tuple(terms))


def whole_index(shape: Shape) -> Index:
    """The index that goes over all of an array. An axis of size 1 has only one position, and so needs no loop."""
    return tuple(along(axis) if size > 1 else Affine() for axis, size in enumerate(shape))


def address(index: Index, strides: Shape) -> Affine:
    """The place of an element in its buffer."""
    return weighted_sum(zip(index, strides, strict=True))


def strides_for(shape: Shape, innermost: int | None = None) -> Shape:
    """The strides of row-major order, but with the axis `innermost` moved last. An axis of size 1 gets 0."""
    order = sorted(range(len(shape)), key=lambda axis: axis == innermost)
    strides = [0] * len(shape)
    stride = 1
    for axis in reversed(order):
        if shape[axis] > 1:
            strides[axis] = stride
            stride *= shape[axis]
    return tuple(strides)


def vector_axis(shape: Shape) -> int | None:
    """The axis along which an array is laid out and computed. That is its last, but for a tall and narrow matrix.

    It depends on the shape alone, so that a sum rounds alike in whatever program it is.
    """
    axes = [axis for axis, size in enumerate(shape) if size > 1]
    if len(axes) == 2 and shape[axes[1]] < min(8, shape[axes[0]]):
        return axes[0]
    return axes[-1] if axes else None
