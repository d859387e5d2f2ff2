"""From nodes to kernels. A node gets a buffer only if it must; any other is computed in the loop that needs it."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from basic_model.execution.backends.native.affine import Affine, Index, address, along, weighted_sum, whole_index
from basic_model.execution.backends.native.kernels import (
    Array,
    Buffer,
    Copy,
    Element,
    Kernel,
    Loop,
    Place,
    ReturnIf,
    Routine,
    Statement,
    Store,
    Switch,
    Totals,
)
from basic_model.execution.backends.native.lower.builder import is_plain_view, repeated_scalar, value_of
from basic_model.execution.backends.native.nodes import INT64, Graph, Node, Region, Window

_GIVEN = frozenset(["input", "variable", "table"])
_ALWAYS_STORED = _GIVEN | {"copy", "flat", "concatenate", "update", "result", "carried"}
_STATEMENTS = frozenset(["reduce", "loop", "switch", "exit_unless"])
# These take whole buffers.
_NEEDS_BUFFERS = frozenset(["flat", "switch", "exit_unless"])
# Later steps follow a chain of fused ops by recursion.
_LONGEST_CHAIN = 60


def fuse(graph: Graph) -> Routine:
    return _Fusion(graph).routine


def _needed(roots: Iterable[Node]) -> set[Node]:
    """These nodes, and all on which they depend."""
    found = set()
    waiting = list(roots)
    while waiting:
        node = waiting.pop()
        if node in found:
            continue
        found.add(node)
        if node.op == "loop":
            waiting.append(node.detail.exit)
        elif node.op == "carried":
            loop, position = node.detail
            waiting += [loop.operands[position], loop.detail.body.results[position]]
        else:
            waiting += node.operands
        if node.op == "result":
            parent = node.operands[0]
            if parent.op == "loop":
                waiting.append(parent.detail.carried[node.detail])
            elif parent.op == "switch":
                waiting += [branch.results[node.detail] for branch in parent.detail]
    return found


def _choose_stored(needed: set[Node], results: Iterable[Node]) -> set[Node]:
    """The nodes that get buffers. Any other is read at only one index of one kernel, or costs nothing to compute."""
    stored = set(results)
    # For each node, the ways in which its elements are asked for. Elementwise ops pass theirs on to their operands.
    readers: dict[Node, set[Hashable]] = defaultdict(set)
    chain: dict[Node, int] = defaultdict(int)
    # The nodes of which a kernel takes each element many times, or in another order.
    spread: set[Node] = set()
    # The nodes that an inner region uses.
    remote: set[Node] = set()
    # Read any later, a row would keep its whole array from being updated in place.
    updated = {node.operands[0] for node in needed if node.op == "update"}
    early_reads = {node for node in needed if node.op == "view" and node.operands[0] in updated}

    for node in sorted(needed, key=lambda node: -node.number):
        is_free = node.op in ("constant", "iota") or is_plain_view(node)
        is_shared = (len(readers[node]) > 1 or node in remote) and not _is_scaling(node)
        is_costly = is_shared or node in spread or chain[node] > _LONGEST_CHAIN or node in early_reads
        if node.op in _ALWAYS_STORED or (is_costly and not is_free):
            stored.add(node)
        if node in stored or node.op in _STATEMENTS:
            readers[node], chain[node] = {node}, 0
            spread.discard(node)
            remote.discard(node)
        if node.op in _NEEDS_BUFFERS:
            stored.update(node.operands)

        for position, operand in enumerate(node.operands):
            has_same_index = node.op not in ("view", "update", "concatenate", "loop") and operand.shape == node.shape
            readers[operand] |= readers[node] if has_same_index else {(way, node, position) for way in readers[node]}
            chain[operand] = max(chain[operand], chain[node] + 1)
            is_broadcast = node.op == "view" and operand.size < node.size
            # A scalar is computed before its kernel's loops.
            if operand.size > 1 and (node in spread or is_broadcast or node.op == "copy"):
                spread.add(operand)
            if node in remote or operand.region is not node.region:
                remote.add(operand)
    return {node for node in stored if node.op not in _STATEMENTS}


def _is_scaling(node: Node) -> bool:
    """Whether a node multiplies an array by a scalar, as clipping does. Redoing that costs less than storing it."""
    return node.op == "multiply" and node.size > 1 and any(map(repeated_scalar, node.operands))


class _Fusion:
    """Turns a graph into the statements of its `routine`."""

    def __init__(self, graph: Graph) -> None:
        assigned = [pair for pair in zip(graph.variables, graph.new_values, strict=True) if pair[0] is not pair[1]]
        checks = [] if value_of(graph.unmet) == 0 else [graph.unmet]
        results = [*checks, *graph.outputs, *(value for _, value in assigned)]
        self._needed = _needed(results)
        # For each reduction, loop and switch, those of its results that are needed.
        self._results: dict[Node, list[Node]] = defaultdict(list)
        for node in sorted(self._needed, key=lambda node: node.number):
            if node.op == "result":
                self._results[node.operands[0]].append(node)
        self._stored = _choose_stored(self._needed, [*results, *self._results_of_regions()])

        self._buffers = {node: Buffer(node.dtype, node.size, "input") for node in graph.inputs}
        for position, node in enumerate(graph.variables):
            self._buffers[node] = Buffer(node.dtype, node.size, "variable", position)
        inputs = [Array(self._buffers[node], node.shape, node.strides) for node in graph.inputs]
        outputs = [Array(Buffer(node.dtype, node.size, "output"), node.shape, node.strides) for node in graph.outputs]
        self.routine = Routine(inputs, outputs, [self._buffers[node] for node in graph.variables])

        # The checks come first. What follows them can then overwrite the variables, with no need to put them back.
        before_checks = self._run_for(checks)
        statements = self.routine.statements
        statements += self._statements(node for node in graph.region.nodes if node in before_checks)
        statements += [ReturnIf(self._buffer(node)) for node in checks]
        statements += self._statements(node for node in graph.region.nodes if node not in before_checks)
        statements += [
            Copy(array.buffer, self._buffer(node)) for array, node in zip(outputs, graph.outputs, strict=True)
        ]
        statements += self._assign_at_once(assigned)

    def _run_for(self, roots: Sequence[Node]) -> set[Node]:
        """What has to run for these nodes. A loop or a switch runs whole, and so needs what its other results do."""
        found = _needed(roots)
        while True:
            wholes = [node for node in found if node.op in ("loop", "switch")]
            parts = {result for node in wholes for result in self._results[node]}
            parts.update(carried for node in wholes if node.op == "loop" for carried in node.detail.carried)
            if not (missing := (parts & self._needed) - found):
                return found
            found |= _needed(missing)

    def _results_of_regions(self) -> Iterator[Node]:
        for node in self._needed:
            if node.op == "carried":
                loop, position = node.detail
                yield loop.detail.body.results[position]
            if node.op == "result" and node.operands[0].op == "switch":
                yield from (branch.results[node.detail] for branch in node.operands[0].detail)

    def _buffer(self, node: Node) -> Buffer:
        if node.op == "flat":
            return self._buffer(node.operands[0])
        if node.op == "result" and node.operands[0].op == "loop":
            return self._buffer(node.operands[0].detail.carried[node.detail])
        if node not in self._buffers:
            self._buffers[node] = Buffer(node.dtype, node.size)
            if node.op == "table":
                self._buffers[node] = Buffer(node.dtype, node.size, "table", node.detail)
        return self._buffers[node]

    def _statements(self, nodes: Iterable[Node]) -> list[Statement]:
        statements: list[Statement] = []
        for node in nodes:
            if node not in self._needed:
                continue
            match node.op:
                case "reduce":
                    statements.append(self._reduce(node))
                case "loop":
                    statements += self._loop(node)
                case "switch":
                    branches = [self._branch(region, self._results[node]) for region in node.detail]
                    statements.append(Switch(self._buffer(node.operands[0]), branches))
                case "concatenate":
                    statements += self._concatenate(node)
                case "update":
                    statements += [self._assign(node, node.operands[0]), self._update(node)]
                case "copy":
                    statements.append(self._assign(node, node.operands[0]))
                case _ if node in self._stored and node.op not in _ALWAYS_STORED:
                    index = whole_index(node.shape)
                    value = self._elements().computed(node, index)
                    statements.append(Kernel(node.shape, [Store(self._place(node, index), value)]))
        return statements

    def _elements(self) -> "_Elements":
        return _Elements(self._stored, self._place)

    def _place(self, node: Node, index: Index) -> Place:
        return Place(self._buffer(node), address(index, node.strides))

    def _assign(self, target: Node, source: Node, buffer: Buffer | None = None) -> Statement:
        """Give `target` the value of `source`. With a `buffer`, that goes there, laid out as for `target`."""
        buffer = buffer or self._buffer(target)
        if source in self._stored and source.strides == target.strides:
            return Copy(buffer, self._buffer(source))
        index = whole_index(target.shape)
        place = Place(buffer, address(index, target.strides))
        return Kernel(target.shape, [Store(place, self._elements().at(source, index))])

    def _assign_at_once(self, pairs: Sequence[tuple[Node, Node]]) -> list[Statement]:
        """Assign each source to its target, by way of spare buffers, as a target may be another pair's source.

        `lay_out` merges most of those buffers away.
        """
        spares = [Buffer(target.dtype, target.size) for target, _ in pairs]
        there = [self._assign(*pair, spare) for pair, spare in zip(pairs, spares, strict=True)]
        back = [Copy(self._buffer(target), spare) for (target, _), spare in zip(pairs, spares, strict=True)]
        return [*there, *back]

    def _loop(self, loop: Node) -> list[Statement]:
        carried, region, exit_node = loop.detail
        positions = [position for position, node in enumerate(carried) if node in self._needed]
        start = [self._assign(carried[position], loop.operands[position]) for position in positions]
        n_tested = region.nodes.index(exit_node)
        test = self._statements(region.nodes[:n_tested])
        body = self._statements(region.nodes[n_tested:])
        body += self._assign_at_once([(carried[position], region.results[position]) for position in positions])
        return [*start, Loop(test, self._buffer(exit_node.operands[0]), body)]

    def _branch(self, region: Region, results: Sequence[Node]) -> list[Statement]:
        statements = self._statements(region.nodes)
        return statements + [self._assign(result, region.results[result.detail]) for result in results]

    def _concatenate(self, node: Node) -> Iterator[Kernel]:
        axis = node.detail
        start = 0
        for part in node.operands:
            index = whole_index(part.shape)
            moved = (*index[:axis], index[axis].shifted(start), *index[axis + 1 :])
            store = Store(self._place(node, moved), self._elements().at(part, index))
            yield Kernel(part.shape, [store], is_partial=start > 0)
            start += part.shape[axis]

    def _update(self, node: Node) -> Kernel:
        window, combine = node.detail
        shape = node.operands[1].shape
        index = whole_index(shape)
        elements = self._elements()
        place = self._place(node, elements.within(window, node.operands, index))
        values = [elements.at(operand, index) for operand in node.operands[1 : len(node.operands) - len(window.starts)]]
        if combine:
            values = combine(elements, [Element("load", node.dtype, detail=place), *values])
        return Kernel(shape, [Store(place, values[0])], is_partial=True)

    def _reduce(self, node: Node) -> Kernel:
        axes, n_inputs, combine, vector_axis, commutative = node.detail
        index = whole_index(node.shape)
        elements = self._elements()
        terms = [elements.at(operand, index) for operand in node.operands[:n_inputs]]
        firsts = [elements.at(operand, ()) for operand in node.operands[n_inputs:]]
        totals = [Element("total", first.dtype) for first in firsts]
        steps = combine(elements, [*totals, *terms])
        kept = tuple(position for axis, position in enumerate(index) if axis not in axes)
        stores = [Store(self._place(result, kept), totals[result.detail]) for result in self._results[node]]
        return Kernel(node.shape, stores, Totals(axes, totals, firsts, steps, vector_axis, commutative, terms))


class _Elements:
    """Makes the elements of one kernel."""

    def __init__(self, stored: set[Node], place: Any) -> None:
        self._stored = stored
        self._place = place
        self._known: dict[tuple[Node, Index], Element] = {}

    def constant(self, value: Any, dtype: np.dtype) -> Element:
        return Element("constant", dtype, detail=np.asarray(value, dtype).tobytes())

    def apply(self, op: str, operands: Sequence[Element], dtype: np.dtype | None = None, detail: Any = None) -> Element:
        return Element(op, dtype or operands[-1].dtype, operands, detail)

    def at(self, node: Node, index: Index) -> Element:
        """One element of a node, from its buffer if it has one."""
        if (node, index) not in self._known:
            if node in self._stored and node.op != "constant":
                self._known[node, index] = Element("load", node.dtype, detail=self._place(node, index))
            else:
                self._known[node, index] = self.computed(node, index)
        return self._known[node, index]

    def computed(self, node: Node, index: Index) -> Element:
        if node.op == "view":
            return self.at(node.operands[0], self.within(node.detail, node.operands, index))
        if node.op == "iota":
            return self.apply("convert", [Element("position", INT64, detail=index[node.detail])], node.dtype)
        return Element(node.op, node.dtype, [self.at(operand, index) for operand in node.operands], node.detail)

    def within(self, window: Window, operands: Sequence[Node], index: Index) -> Index:
        """Where the element at `index` of a window lies in the larger array."""
        positions: list[Affine] = [position.at(index) for position in window.positions]
        for (axis, most), operand in zip(window.starts, operands[len(operands) - len(window.starts) :], strict=True):
            start = Element("start", INT64, [self.at(operand, index)], most)
            positions[axis] = weighted_sum([(positions[axis], 1), (along(start), 1)])
        return tuple(positions)
