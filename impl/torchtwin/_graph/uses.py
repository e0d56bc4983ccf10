"""Who reads and writes what in a graph, as the passes ask it."""

from __future__ import annotations

import collections

from .graph import Graph, Node, Value, values_in


class Uses:
    def __init__(self, graph: Graph) -> None:
        self.outputs = set(values_in(graph.output))
        self.outer = graph.outer_memory()
        self.readers: dict[Value, list[Node]] = collections.defaultdict(list)
        self.makers: dict[Value, Node] = {}
        self.written: set[object] = set()
        # Memory that several tensors show, or that is written other than by an op's in-place form.
        self._shared = set(self.outer)
        self._saved: set[object] = set()  # memory that a backward pass may read
        owned: set[object] = set()
        for node in graph.nodes:
            for value in node.operands():
                self.readers[value].append(node)
            if node.is_differentiated:
                self._saved.update(value.memory for value in node.operands() + node.results())
            target = self.target_of(node)
            self.written.update(value.memory for value in node.writes)
            self._shared.update(value.memory for value in node.writes if value is not target)
            for value in node.results():
                self.makers[value] = node
                if value.memory in owned and target is None:
                    self._shared.add(value.memory)
                owned.add(value.memory)

    @staticmethod
    def target_of(node: Node) -> Value | None:
        """The first argument, if the node writes that alone and gives it back."""
        first, result = node.args[0] if node.args else None, node.result
        is_in_place = type(result) is Value and node.writes == (first,) and "out" not in node.kwargs
        return first if is_in_place and first and result.memory is first.memory and result.look == first.look else None

    def is_private(self, value: Value) -> bool:
        """Whether only one tensor, made in the graph, ever shows this memory. A write then gives the next value."""
        return value.memory not in self._shared

    def is_functional(self, node: Node) -> bool:
        """Whether the node might as well give one new tensor and change nothing."""
        results = node.results()
        if node.draws or node.is_differentiated or len(results) != 1:
            return False
        if node.writes:
            target = self.target_of(node)
            return target is not None and self.is_private(target) and target.memory not in self._saved
        return all(value.memory is not results[0].memory for value in node.operands())

    def sole_reader(self, value: Value) -> Node | None:
        readers = self.readers[value]
        return readers[0] if len(readers) == 1 and value not in self.outputs else None
