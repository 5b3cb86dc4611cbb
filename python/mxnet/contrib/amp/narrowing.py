"""Keeps values in 16 bits from one heavy layer to the next.

Conversion puts casts around each heavy layer. This pass moves the cast to float32 down the graph,
past the layers that lose nothing in 16 bits, and drops it where the next cast would undo it. The
images of a residual network then never exist in float32, which halves its memory and its traffic.
"""

from __future__ import annotations

import json
from collections.abc import Callable
from typing import Any

from ... import symbol as symbols

HEAVY_OPERATORS = ("Convolution", "Deconvolution", "FullyConnected", "RNN")

# Operators whose first output has the dtype of their first input, or of all of them.
_FOLLOW_FIRST = {"Activation", "BatchNorm", "Dropout", "Flatten", "Pooling", "Reshape", "clip"}
_FOLLOW_ALL = {"Concat", "broadcast_add", "elemwise_add"}

Node = dict[str, Any]
Entry = tuple[int, int]  # a node, and one of its outputs


class _Narrower:
    """Builds the new graph, a node at a time."""

    def __init__(self, is_exempt: Callable[[Node], bool]) -> None:
        self.nodes: list[Node] = []
        self._is_exempt = is_exempt
        self._positions: list[int] = []  # of the old nodes
        self._narrow: dict[int, str] = {}  # the dtypes of new nodes that give 16 bits
        # Old values in float32 that are held in 16 bits: where, and the name for their cast.
        self._held: dict[Entry, tuple[Entry, str]] = {}
        self._widened: dict[Entry, Entry] = {}

    def _emit(self, node: Node, inputs: list[Entry], dtype: str | None = None) -> int:
        if dtype in ("float16", "bfloat16"):
            self._narrow[len(self.nodes)] = dtype
        self.nodes.append(node | {"inputs": inputs})
        return len(self.nodes) - 1

    def value(self, old: Entry) -> Entry:
        """The new entry for an old one, in the old one's dtype."""
        if old not in self._held:
            return self._positions[old[0]], old[1]
        if old not in self._widened:
            held, name = self._held[old]
            cast = {"op": "amp_cast", "name": name, "attrs": {"dtype": "float32"}}
            self._widened[old] = self._emit(cast, [held]), 0
        return self._widened[old]

    def _held_dtype(self, old: Entry) -> str | None:
        return self._narrow[self._held[old][0][0]] if old in self._held else None

    def _add_cast(self, node: Node, source: Entry) -> int:
        dtype = node["attrs"]["dtype"]
        if dtype == self._held_dtype(source) and self._held[source][0][1] == 0:
            return self._held[source][0][0]
        value = self.value(source)
        if dtype != "float32" or not self._is_narrow(value):
            return self._emit(node, [value], dtype)
        self._held[len(self._positions), 0] = value, node["name"]
        return value[0]

    def _is_narrow(self, new: Entry) -> bool:
        return new[0] in self._narrow and (new[1] == 0 or self.nodes[new[0]]["op"] == "RNN")

    def _add_operator(self, node: Node, sources: list[Entry]) -> int:
        op = node["op"]
        count = len(sources) if op in _FOLLOW_ALL else int(op in _FOLLOW_FIRST)
        dtypes = {self._held_dtype(source) for source in sources[:count]}
        can_overflow = node.get("attrs", {}).get("pool_type") in ("sum", "lp")
        if len(dtypes) == 1 and None not in dtypes and not (can_overflow or self._is_exempt(node)):
            inputs = [self._held[source][0] for source in sources[:count]]
            position = self._emit(node, inputs + list(map(self.value, sources[count:])), *dtypes)
            self._held[len(self._positions), 0] = (position, 0), f"{node['name']}_0_amp_cast"
            return position
        inputs = list(map(self.value, sources))
        is_lowered = op in HEAVY_OPERATORS and self._is_narrow(inputs[0])
        return self._emit(node, inputs, self._narrow[inputs[0][0]] if is_lowered else None)

    def add(self, node: Node) -> None:
        sources = [(source, output) for source, output, *_ in node["inputs"]]
        is_cast = node["op"] == "amp_cast"
        position = self._add_cast(node, *sources) if is_cast else self._add_operator(node, sources)
        self._positions.append(position)


def keep_narrow(symbol: symbols.Symbol, is_exempt: Callable[[Node], bool]) -> symbols.Symbol:
    """A graph with the same inputs and outputs. Nodes that `is_exempt` keep their dtypes."""
    graph = json.loads(symbol.tojson(remove_amp_cast=False))
    if all(node["op"] != "amp_cast" for node in graph["nodes"]):
        return symbol
    narrower = _Narrower(is_exempt)
    for node in graph["nodes"]:
        narrower.add(node)
    heads = [narrower.value((source, output)) for source, output, *_ in graph["heads"]]
    rebuilt = {"nodes": narrower.nodes, "heads": heads, "attrs": graph["attrs"]}
    return symbols.load_json(json.dumps(rebuilt))
