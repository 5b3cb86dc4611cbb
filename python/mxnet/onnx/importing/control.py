"""Branches and loops. A constant condition picks its branch, and loops are unrolled."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import Any

from ...symbol.control_flow import cond
from .table import Node, converts, supported
from .values import BOOL, INT64, WHOLE, Value

_MOST_STEPS = 10_000


@converts("If")
def _branch(node: Node, condition: Value, *, then_branch: Any, else_branch: Any) -> list[Value]:
    if condition.is_constant or node.graph.feed is not None:
        return node.call(then_branch if condition.known().item() else else_branch, [])
    branches: list[list[Value]] = []

    def symbols_of(branch: Any) -> list[Any]:
        branches.append(node.call(branch, []))
        return [x.symbol for x in branches[-1]]

    symbols = cond(
        condition.symbol,
        lambda: symbols_of(then_branch),
        lambda: symbols_of(else_branch),
        node.graph.unique(node.graph.stem),
    )
    results = []
    for symbol, a, b in zip(symbols, *branches):
        supported(a.rank == b.rank, "a choice between results with different numbers of axes")
        shape = [m if m == n and isinstance(m, int) else None for m, n in zip(a.shape, b.shape)]
        results.append(Value(node.graph, a.dtype, symbol).shaped(shape))
    return results


def _stacked(steps: Sequence[Value], axis: int = 0) -> Value:
    axis, shape = steps[0].axis(axis, 1), steps[0].shape
    return steps[0].graph.stack(steps, axis).shaped([*shape[:axis], len(steps), *shape[axis:]])


@converts("Loop")
def _loop(
    node: Node, count: Value | None, going: Value | None = None, *initial: Value, body: Any
) -> list[Value]:
    graph, states, rows = node.graph, list(initial), []
    condition = going or graph.constant(True, BOOL)
    for step in range(count.known().item()) if count else itertools.count():
        if going and not condition.known().item():
            break
        supported(step < _MOST_STEPS, f"a loop of over {_MOST_STEPS:,} steps")
        condition, *results = node.call(body, [graph.constant(step, INT64), condition, *states])
        states = results[: len(initial)]
        rows.append(results[len(initial) :])
    return states + [_stacked(steps) for steps in zip(*rows)]


@converts("Scan")
def _scan(
    node: Node,
    *inputs: Value,
    body: Any,
    num_scan_inputs: int,
    scan_input_axes: Sequence[int] = (),
    scan_input_directions: Sequence[int] = (),
    scan_output_axes: Sequence[int] = (),
    scan_output_directions: Sequence[int] = (),
) -> list[Value]:
    supported(node.version >= 9, "the form with a batch axis")

    def each(given: Sequence[int]) -> Any:
        return given or itertools.repeat(0)

    states, sequences = list(inputs[:-num_scan_inputs]), inputs[-num_scan_inputs:]
    columns = []
    for x, axis, is_reversed in zip(sequences, each(scan_input_axes), each(scan_input_directions)):
        at = x.axis(axis)
        supported(x.shape[at] <= _MOST_STEPS, f"a scan of over {_MOST_STEPS:,} steps")
        shape, order = (
            x.shape[:at] + x.shape[at + 1 :],
            range(x.shape[at])[:: -1 if is_reversed else 1],
        )
        columns.append([x.subscript(*[WHOLE] * at, t).shaped(shape) for t in order])
    rows = []
    for elements in zip(*columns, strict=True):
        results = node.call(body, [*states, *elements])
        states = results[: len(states)]
        rows.append(results[len(states) :])
    outputs = zip(zip(*rows), each(scan_output_axes), each(scan_output_directions))
    return states + [_stacked(steps[:: -1 if back else 1], axis) for steps, axis, back in outputs]
