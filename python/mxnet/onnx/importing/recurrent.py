"""RNN, GRU and LSTM. What the RNN operator cannot do is unrolled, for a fixed number of steps."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

from .table import Node, converts, supported
from .values import Value

# ONNX's gates, in MXNet's order.
_GATES = {"RNN": [0], "GRU": [1, 0, 2], "LSTM": [0, 2, 3, 1]}
_MODES = {
    ("RNN", "tanh"): "rnn_tanh",
    ("RNN", "relu"): "rnn_relu",
    ("GRU", "sigmoid", "tanh"): "gru",
    ("LSTM", "sigmoid", "tanh", "tanh"): "lstm",
}
_USUAL_ACTIVATIONS = {key[0]: key[1:] for key in reversed(_MODES)}


class Direction(NamedTuple):
    """Each weight and bias is a list of its gates, in ONNX's order."""

    weights: list[Value]
    recurrent_weights: list[Value]
    biases: list[Value]
    recurrent_biases: list[Value]
    peepholes: list[Value]
    states: list[Value]
    activations: Sequence[str]
    is_reversed: bool


def _parts(x: Value, count: int, size: int) -> list[Value]:
    return [x.slice(0, i * size, (i + 1) * size) for i in range(count)]


def _fused(kind: str, x: Value, lengths: Any, way: Direction, size: int) -> list[Value]:
    def ordered(sequence: Value) -> Value:
        if not way.is_reversed:
            return sequence
        return sequence.apply("SequenceReverse", lengths, use_sequence_length=bool(lengths))

    flat = [gates[i].reshape([-1]) for gates in way[:4] for i in _GATES[kind]]
    states = [state.subscript("None") for state in way.states]
    settings = {"state_size": size, "num_layers": 1, "mode": _MODES[(kind, *way.activations)]}
    settings |= {"state_outputs": True, "use_sequence_length": bool(lengths)}
    inputs = [ordered(x), x.graph.concatenate(flat), *states, lengths]
    y, *last = x.graph.apply_for_all("RNN", inputs, [x.dtype] * (1 + len(states)), settings)
    return [ordered(y), *(state.subscript(0) for state in last)]


def _step(
    kind: str, x: Value, states: list[Value], way: Direction, resets_late: bool
) -> list[Value]:
    def product(data: Value, weight: Value, bias: Value) -> Value:
        return data.apply("_npi_matmul", weight.transpose([1, 0])) + bias

    hidden, (f, *others) = states[0], way.activations
    fed = [product(x, *gate) for gate in zip(way.weights, way.biases)]
    kept = [product(hidden, *gate) for gate in zip(way.recurrent_weights, way.recurrent_biases)]
    sums = [a + b for a, b in zip(fed, kept)]
    if kind == "RNN":
        return [sums[0].apply(f)]
    if kind == "GRU":
        update, reset = sums[0].apply(f), sums[1].apply(f)
        early = product(reset * hidden, way.recurrent_weights[2], way.recurrent_biases[2])
        new = (fed[2] + (reset * kept[2] if resets_late else early)).apply(others[0])
        return [(1 - update) * new + update * hidden]

    def gate(i: int, cell: Value) -> Value:
        return (sums[i] + way.peepholes[i] * cell if way.peepholes else sums[i]).apply(f)

    cell = gate(2, states[1]) * states[1] + gate(0, states[1]) * sums[3].apply(others[0])
    return [gate(1, cell) * cell.apply(others[1]), cell]


def _unrolled(kind: str, x: Value, lengths: Any, way: Direction, resets_late: bool) -> list[Value]:
    states, outputs = way.states, {}
    for t in range(x.shape[0])[:: -1 if way.is_reversed else 1]:
        new = _step(kind, x.subscript(t), states, way, resets_late)
        outputs[t] = new[0]
        if lengths:
            is_running = lengths.reshape([-1, 1]).test("greater", t)
            outputs[t] = is_running.choose(new[0], 0)
            new = [is_running.choose(a, b) for a, b in zip(new, states)]
        states = new
    return [x.graph.stack([outputs[t] for t in sorted(outputs)]), *states]


@converts(*_GATES)
def _recurrent(
    node: Node,
    x: Value,
    weight: Value,
    recurrent_weight: Value,
    *inputs: Any,
    hidden_size: int = 0,
    direction: str = "forward",
    activations: Sequence[str] = (),
    layout: int = 0,
    linear_before_reset: int = 0,
) -> list[Value]:
    kind, graph = node.op_type, node.graph
    bias, lengths, hidden, cell, peepholes = (*inputs, *[None] * 5)[:5]
    size, gates = hidden_size or recurrent_weight.shape[2], len(_GATES[kind])
    x = x.transpose([1, 0, 2]) if layout else x
    count, usual = 2 if direction == "bidirectional" else 1, _USUAL_ACTIVATIONS[kind]
    names = [name.lower() for name in activations] or list(usual) * count
    supported({*names} <= {"tanh", "relu", "sigmoid", "softsign"}, f"one of {activations}")
    bias = bias or graph.full([count, 2 * gates * size], 0, x.dtype)
    zeros = graph.full([count, x.shape[1], size], 0, x.dtype)
    states = [
        zeros if state is None else state.transpose([1, 0, 2]) if layout else state
        for state in (hidden, cell)[: 2 if kind == "LSTM" else 1]
    ]
    results = []
    for i in range(count):
        biases = _parts(bias.subscript(i), 2 * gates, size)
        way = Direction(
            _parts(weight.subscript(i), gates, size),
            _parts(recurrent_weight.subscript(i), gates, size),
            biases[:gates],
            biases[gates:],
            _parts(peepholes.subscript(i), 3, size) if peepholes else [],
            [state.subscript(i) for state in states],
            names[i * len(usual) : (i + 1) * len(usual)],
            direction == "reverse" or i == 1,
        )
        has_mode = (kind, *way.activations) in _MODES and (kind != "GRU" or linear_before_reset)
        if has_mode and not peepholes:
            results.append(_fused(kind, x, lengths, way, size))
        else:
            results.append(_unrolled(kind, x, lengths, way, bool(linear_before_reset)))
    sequences, *last = zip(*results)
    y = graph.stack(sequences, 1)
    return [y.transpose([2, 0, 1, 3]) if layout else y, *(graph.stack(s, layout) for s in last)]
