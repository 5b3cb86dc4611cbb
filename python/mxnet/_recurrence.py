"""The equations of the Elman, LSTM and GRU cells, which `mx.rnn` and Gluon share.

A rule combines two linear maps, `i2h` of the input and `h2h` of the first state, whose channels
are the gates' side by side. It returns the next states, of which the first is the output.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Protocol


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


def gru(step: Step, i2h: Any, h2h: Any, states: Any, activation: Any) -> list[Any]:
    """With the gates `r, z, n`: `h = (1 - z) * activation(i2h_n + r * h2h_n) + z * h`."""
    input_r, input_z, input_n = step.split(i2h, "i2h_slice")
    state_r, state_z, state_n = step.split(h2h, "h2h_slice")
    reset = step.activate(step.add(input_r, state_r, "plus0"), "sigmoid", "r_act")
    keep = step.activate(step.add(input_z, state_z, "plus1"), "sigmoid", "z_act")
    recalled = step.multiply(reset, state_n, "mul0")
    candidate = step.activate(step.add(input_n, recalled, "plus2"), activation, "h_act")
    new = step.multiply(step.complement(keep), candidate, "mul1")
    return [step.add(new, step.multiply(keep, states[0], "mul20"), "out")]
