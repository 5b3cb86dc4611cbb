"""Control flow in graphs. Each function is called once, and what it builds becomes a subgraph."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from ..ndarray.control_flow import (
    as_arguments,
    check_count,
    check_iterations,
    checked_leaves,
    rebuild,
)
from .base import Graph, Symbol, apply, var


def _identity(symbol: Graph) -> tuple[int, int]:
    if symbol._size() != 1:
        raise ValueError(f"expected a symbol with one output, but got {symbol._output_names()}")
    return symbol._identities()[0]


class _NodeBuilder:
    """Gathers the subgraphs of one node, and the inputs that they take from outside."""

    def __init__(self, op: str, name: str) -> None:
        self._op = op
        self._name = name
        self._inputs: list[Graph] = []
        self._places: dict[tuple[int, int], int] = {}
        self._subgraphs: list[Graph] = []

    def stand_ins(self, nest: Any, what: str) -> Any:
        """Adds the symbols as inputs, and returns variables for the subgraphs to use for them."""
        variables: list[Symbol] = []
        for symbol in checked_leaves(nest, Symbol, what):
            variable = type(symbol)(var(f"{self._name}_{what}{len(variables)}"))
            self._places[_identity(variable)] = len(self._inputs)
            self._inputs.append(symbol)
            variables.append(variable)
        return rebuild(nest, variables)

    def add_subgraph(self, outputs: Sequence[Symbol], since: int) -> list[int]:
        """Adds what was built since a serial number. Returns the input for each variable."""
        # MXNet needs each output to come from a node of its own, inside the subgraph.
        copies = [apply("_copy", "identity", [output], {}) for output in outputs]
        subgraph, captured = Graph._group(copies)._cut_since(since)
        self._subgraphs.append(subgraph)
        sources = []
        for i, identity in enumerate(captured._identities()):
            if identity not in self._places:
                self._places[identity] = len(self._inputs)
                self._inputs.append(captured._output(i))
            sources.append(self._places[identity])
        return sources

    def finish(self, like: Sequence[Symbol], **settings: Any) -> list[Symbol]:
        """The outputs of the node, one for each symbol in `like` and of its class."""
        settings.update(num_args=len(self._inputs) + len(self._subgraphs), num_outputs=len(like))
        attributes = {key: str(value) for key, value in settings.items()}
        node = apply(self._op, self._op, self._inputs, attributes, self._subgraphs)
        return [type(symbol)(node._output(i)) for i, symbol in enumerate(like)]


def _variables_for(inputs: range, sources: list[int], what: str) -> list[int]:
    if not set(inputs) <= set(sources):
        raise AssertionError(f"the body of the loop must use each of its {what}")
    return [sources.index(place) for place in inputs]


def foreach(
    body: Callable[[Any, Any], Any], data: Any, init_states: Any, name: str = "foreach"
) -> Any:
    """Runs `outputs, states = body(rows, states)` for each row of the symbols in `data`.

    Returns the stacked outputs and the last states. Each of these may be nested lists of symbols.
    """
    node = _NodeBuilder("_foreach", name)
    rows, states = node.stand_ins(data, "data"), node.stand_ins(init_states, "state")
    row_count = len(checked_leaves(rows, Symbol, "data"))
    old_states = checked_leaves(states, Symbol, "init_states")
    since = Graph._next_serial()
    outputs, new_states = body(rows, states)
    stacked = checked_leaves(outputs, Symbol, "the outputs of a step")
    carried = checked_leaves(new_states, Symbol, "the new states")
    check_count(old_states, carried, "states")
    sources = node.add_subgraph(stacked + carried, since)
    first_other = row_count + len(carried)
    results = node.finish(
        stacked + carried,
        num_out_data=len(stacked),
        in_data_locs=_variables_for(range(row_count), sources, "data"),
        in_state_locs=_variables_for(range(row_count, first_other), sources, "states"),
        remain_locs=_variables_for(range(first_other, len(sources)), sources, "inputs"),
    )
    return rebuild(outputs, results), rebuild(new_states, results[len(stacked) :])


def while_loop(
    cond: Callable[..., Any],
    func: Callable[..., Any],
    loop_vars: Any,
    max_iterations: int | None = None,
    name: str = "while_loop",
) -> Any:
    """Runs `outputs, loop_vars = func(*loop_vars)` while `cond(*loop_vars)` is true.

    Returns the stacked outputs, which have `max_iterations` rows, and the last variables.
    """
    limit = check_iterations(max_iterations)
    node = _NodeBuilder("_while_loop", name)
    variables = node.stand_ins(loop_vars, "variable")
    old = checked_leaves(variables, Symbol, "loop_vars")
    if not old:
        raise ValueError("while_loop needs at least one variable")

    since = Graph._next_serial()
    condition = checked_leaves(cond(*as_arguments(variables)), Symbol, "the condition")
    condition_sources = node.add_subgraph(condition, since)

    since = Graph._next_serial()
    outputs, updated = func(*as_arguments(variables))
    stacked = checked_leaves(outputs, Symbol, "the outputs of a step")
    carried = checked_leaves(updated, Symbol, "the new loop_vars")
    check_count(old, carried, "variables")
    sources = node.add_subgraph(stacked + carried, since)
    results = node.finish(
        stacked + carried,
        num_out_data=len(stacked),
        max_iterations=limit,
        cond_input_locs=condition_sources,
        func_input_locs=sources,
        func_var_locs=_variables_for(range(len(old)), sources, "variables"),
    )
    return rebuild(outputs, results), rebuild(loop_vars, results[len(stacked) :])


def cond(
    pred: Symbol, then_func: Callable[[], Any], else_func: Callable[[], Any], name: str = "cond"
) -> Any:
    """Runs `then_func()` if the one element of `pred` is true, and otherwise `else_func()`."""
    node = _NodeBuilder("_cond", name)
    condition = checked_leaves(pred, Symbol, "the condition")
    sources = {"cond_input_locs": node.add_subgraph(condition, Graph._next_serial())}
    for key, branch in (("then_input_locs", then_func), ("else_input_locs", else_func)):
        since = Graph._next_serial()
        outputs = branch()
        leaves = checked_leaves(outputs, Symbol, "the outputs of a branch")
        sources[key] = node.add_subgraph(leaves, since)
    return rebuild(outputs, node.finish(leaves, **sources))
