"""The equations and parameters of the Elman, LSTM and GRU cells, for `mx.rnn` and Gluon.

A rule combines two linear maps, `i2h` of the input and `h2h` of the first state, whose channels
are the gates' side by side. It returns the next states, of which the first is the output.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol

_GATE_COUNTS = {"rnn_relu": 1, "rnn_tanh": 1, "lstm": 4, "gru": 3}


class FusedLayers(NamedTuple):
    """The layers of the RNN operator, whose parameters lie in one vector."""

    mode: str
    num_layers: int
    hidden_size: int
    bidirectional: bool = False
    projection_size: int | None = None

    def shapes(self, input_size: int) -> dict[str, tuple[int, ...]]:
        """The shapes of the parameters by name, layer by layer."""
        directions = "lr" if self.bidirectional else "l"
        rows = _GATE_COUNTS[self.mode] * self.hidden_size
        outputs = self.projection_size or self.hidden_size
        shapes: dict[str, tuple[int, ...]] = {}
        for layer in range(self.num_layers):
            inputs = len(directions) * outputs if layer else input_size
            for stem in (f"{direction}{layer}" for direction in directions):
                shapes[f"{stem}_i2h_weight"] = rows, inputs
                shapes[f"{stem}_h2h_weight"] = rows, outputs
                shapes[f"{stem}_i2h_bias"] = shapes[f"{stem}_h2h_bias"] = (rows,)
                if self.projection_size:
                    shapes[f"{stem}_h2r_weight"] = outputs, self.hidden_size
        return shapes

    def order(self) -> list[str]:
        """The names as they lie in the vector: all the weights, then all the biases."""
        return sorted(self.shapes(0), key=lambda name: name.endswith("bias"))

    def size(self, input_size: int) -> int:
        """The length of the vector."""
        return sum(map(math.prod, self.shapes(input_size).values()))

    def input_size(self, shape: Sequence[int]) -> int:
        """The size of the inputs for which the vector has this shape."""
        inputs, spare = divmod(math.prod(shape) - self.size(0), self.size(1) - self.size(0))
        if len(shape) != 1 or inputs <= 0 or spare:
            raise AssertionError(f"an rnn_param of the shape {tuple(shape)} does not fit {self}")
        return inputs

    def split(self, vector: Any) -> dict[str, Any]:
        """The parts of a vector by name, in their order there."""
        shapes, parts, start = self.shapes(self.input_size(vector.shape)), {}, 0
        for name in self.order():
            end = start + math.prod(shapes[name])
            parts[name], start = vector[start:end].reshape(shapes[name]), end
        return parts


class Step(Protocol):
    """The operators of one step. The two kinds of cell make other names of each node's `role`."""

    def add(self, a: Any, b: Any, role: str) -> Any: ...
    def multiply(self, a: Any, b: Any, role: str) -> Any: ...
    def complement(self, x: Any) -> Any: ...
    def activate(self, x: Any, activation: Any, role: str) -> Any: ...
    def split(self, x: Any, role: str) -> Sequence[Any]: ...


def elman(step: Step, i2h: Any, h2h: Any, states: Any, activation: Any) -> list[Any]:
    """`h = activation(i2h + h2h)`."""
    return [step.activate(step.add(i2h, h2h, "plus0"), activation, "out")]


def lstm(
    step: Step, i2h: Any, h2h: Any, states: Any, activation: Any, gate_activation: Any = "sigmoid"
) -> list[Any]:
    """With the gates `i, f, g, o`: `c = f * c + i * g` and `h = o * activation(c)`."""
    admit, keep, candidate, show = (
        step.activate(gate, activation if role == "c" else gate_activation, role)
        for gate, role in zip(step.split(step.add(i2h, h2h, "plus0"), "slice"), "ifco")
    )
    kept = step.multiply(keep, states[1], "mul0")
    memory = step.add(kept, step.multiply(admit, candidate, "mul1"), "state")
    return [step.multiply(show, step.activate(memory, activation, "activation0"), "out"), memory]


def gru(
    step: Step, i2h: Any, h2h: Any, states: Any, activation: Any, gate_activation: Any = "sigmoid"
) -> list[Any]:
    """With the gates `r, z, n`: `h = (1 - z) * activation(i2h_n + r * h2h_n) + z * h`."""
    input_r, input_z, input_n = step.split(i2h, "i2h_slice")
    state_r, state_z, state_n = step.split(h2h, "h2h_slice")
    reset = step.activate(step.add(input_r, state_r, "plus0"), gate_activation, "r_act")
    keep = step.activate(step.add(input_z, state_z, "plus1"), gate_activation, "z_act")
    recalled = step.multiply(reset, state_n, "mul0")
    candidate = step.activate(step.add(input_n, recalled, "plus2"), activation, "h_act")
    new = step.multiply(step.complement(keep), candidate, "mul1")
    return [step.add(new, step.multiply(keep, states[0], "mul20"), "out")]
