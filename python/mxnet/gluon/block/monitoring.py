"""Shows the values inside a graph to a callback, by making each of them an output."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import Any

from ... import _core
from ... import symbol as sym
from ...ndarray.handles import Handle


def _watched(graph: sym.Symbol, inputs_too: bool) -> Iterator[tuple[str, str, sym.Symbol]]:
    """The name of each value, that of its operator, and its symbol, in the order of execution."""
    for node in map(sym.Symbol, graph._nodes()):
        operator = node._operator_name()
        if operator is None or operator == "null":
            continue
        inputs = list(sym.Symbol(node._children())) if inputs_too else []
        for name, value in zip(node._watched_input_names(), inputs):
            yield name, operator, value
        for name, value in zip(node.list_outputs(), node):
            yield name, operator, value


def monitored(
    graph: sym.Symbol, input_names: Sequence[str], callback: Callable[..., Any], inputs_too: bool
) -> Callable[[list[Any]], list[Any]]:
    """Compiles `graph` into a function that also calls `callback(name, operator, array)`."""
    watched = list(_watched(graph, inputs_too))
    everything = sym.Group([graph, *(value for _, _, value in watched)])
    function = _core.CompiledSymbol(everything, input_names)

    def run(inputs: list[Any]) -> list[Any]:
        values = function(inputs)
        for (name, operator, _), value in zip(watched, values[len(graph) :]):
            callback(name.encode(), operator.encode(), Handle(value))
        return values[: len(graph)]

    return run
