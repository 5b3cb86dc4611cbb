"""The Elman, LSTM and GRU cells.

Each is a rule that combines two linear maps, `i2h` of the input and `h2h` of the first state, whose
channels are the gates' side by side. The rules are apart from the maps, which may be dense or
convolutional.
"""

from __future__ import annotations

from typing import Any, ClassVar

from ...block.front_ends import for_both_front_ends
from ...parameter import Parameter, ParameterDict
from .base import HybridRecurrentCell


def _activate(F: Any, x: Any, activation: Any, name: str) -> Any:
    if isinstance(activation, str):
        return F.Activation(x, act_type=activation, name=name)
    return activation(x)


class GatedCell(HybridRecurrentCell):
    """A cell with the parameters of the two maps. Subclasses supply `_map` and `_step`."""

    _gates: ClassVar[int]
    _state_count: ClassVar[int] = 1
    _channel_axis = 1
    _activation: Any = "tanh"
    i2h_weight: Parameter

    def _add_parameters(self, **shapes_and_initializers: tuple[tuple[int, ...], Any]) -> None:
        for name, (shape, init) in shapes_and_initializers.items():
            setattr(
                self, name, self.params.get(name, shape=shape, init=init, allow_deferred_init=True)
            )

    def _map(self, F: Any, source: str, x: Any, weight: Any, bias: Any, name: str) -> Any:
        raise NotImplementedError

    def _step(self, F: Any, i2h: Any, h2h: Any, states: Any, t: str) -> tuple[Any, list[Any]]:
        """The output and the next states. `t` starts the names of the step's operators."""
        raise NotImplementedError

    def _split_gates(self, F: Any, x: Any, name: str) -> Any:
        return F.SliceChannel(x, num_outputs=self._gates, axis=self._channel_axis, name=name)

    def _advance(
        self,
        F: Any,
        inputs: Any,
        states: Any,
        i2h_weight: Any,
        h2h_weight: Any,
        i2h_bias: Any,
        h2h_bias: Any,
    ) -> tuple[Any, list[Any]]:
        t = f"t{self._counter}_"
        i2h = self._map(F, "i2h", inputs, i2h_weight, i2h_bias, t + "i2h")
        h2h = self._map(F, "h2h", states[0], h2h_weight, h2h_bias, t + "h2h")
        return self._step(F, i2h, h2h, states, t)

    hybrid_forward: Any = for_both_front_ends(_advance)


class ElmanRule(GatedCell):
    """`h = activation(i2h + h2h)`."""

    _gates = 1

    def _step(self, F: Any, i2h: Any, h2h: Any, states: Any, t: str) -> tuple[Any, list[Any]]:
        total = F.elemwise_add(i2h, h2h, name=t + "plus0")
        output = self._get_activation(F, total, self._activation, name=t + "out")
        return output, [output]


class LSTMRule(GatedCell):
    """With the gates `i, f, g, o`: `c = f * c + i * g` and `h = o * activation(c)`."""

    _gates = 4
    _state_count = 2
    _recurrent_activation: Any = "sigmoid"
    _hidden_name = "out"

    def _step(self, F: Any, i2h: Any, h2h: Any, states: Any, t: str) -> tuple[Any, list[Any]]:
        gates = self._split_gates(F, F.elemwise_add(i2h, h2h, name=t + "plus0"), t + "slice")
        admit, keep, candidate, show = (
            self._get_activation(
                F,
                gate,
                self._activation if letter == "c" else self._recurrent_activation,
                name=t + letter,
            )
            for gate, letter in zip(gates, "ifco")
        )
        kept = F.elemwise_mul(keep, states[1], name=t + "mul0")
        memory = F.elemwise_add(
            kept, F.elemwise_mul(admit, candidate, name=t + "mul1"), name=t + "state"
        )
        squashed = _activate(F, memory, self._activation, t + "activation0")
        output = F.elemwise_mul(show, squashed, name=t + self._hidden_name)
        return output, [output, memory]


class GRURule(GatedCell):
    """With the gates `r, z, n`: `h = (1 - z) * activation(i2h_n + r * h2h_n) + z * h`."""

    _gates = 3

    def _step(self, F: Any, i2h: Any, h2h: Any, states: Any, t: str) -> tuple[Any, list[Any]]:
        input_r, input_z, input_n = self._split_gates(F, i2h, t + "i2h_slice")
        state_r, state_z, state_n = self._split_gates(F, h2h, t + "h2h_slice")

        def gate(first: Any, second: Any, activation: Any, sum_name: str, name: str) -> Any:
            total = F.elemwise_add(first, second, name=t + sum_name)
            return _activate(F, total, activation, t + name)

        reset = gate(input_r, state_r, "sigmoid", "plus0", "r_act")
        keep = gate(input_z, state_z, "sigmoid", "plus1", "z_act")
        recalled = F.elemwise_mul(reset, state_n, name=t + "mul0")
        candidate = gate(input_n, recalled, self._activation, "plus2", "h_act")
        admit = F.elemwise_sub(F.ones_like(keep, name=t + "ones_like0"), keep, name=t + "minus0")
        new = F.elemwise_mul(admit, candidate, name=t + "mul1")
        old = F.elemwise_mul(keep, states[0], name=t + "mul20")
        output = F.elemwise_add(new, old, name=t + "out")
        return output, [output]


class DenseCell(GatedCell):
    """A cell whose states have `hidden_size` features. `input_size` is 0 to have it inferred."""

    def __init__(
        self,
        hidden_size: int,
        i2h_weight_initializer: Any = None,
        h2h_weight_initializer: Any = None,
        i2h_bias_initializer: Any = "zeros",
        h2h_bias_initializer: Any = "zeros",
        input_size: int = 0,
        prefix: str | None = None,
        params: ParameterDict | None = None,
    ) -> None:
        super().__init__(prefix=prefix, params=params)
        self._hidden_size = hidden_size
        self._input_size = input_size
        rows = self._gates * hidden_size
        self._add_parameters(
            i2h_weight=((rows, input_size), i2h_weight_initializer),
            h2h_weight=((rows, hidden_size), h2h_weight_initializer),
            i2h_bias=((rows,), i2h_bias_initializer),
            h2h_bias=((rows,), h2h_bias_initializer),
        )

    def _sizes(self) -> str:
        rows, columns = self.i2h_weight.shape
        return f"{columns or None} -> {rows}"

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self._sizes()})"

    def state_info(self, batch_size: int = 0) -> list[dict[str, Any]]:
        shape = (batch_size, self._hidden_size)
        return [{"shape": shape, "__layout__": "NC"} for _ in range(self._state_count)]

    def _map(self, F: Any, source: str, x: Any, weight: Any, bias: Any, name: str) -> Any:
        return F.FullyConnected(
            x, weight, bias, num_hidden=self._gates * self._hidden_size, name=name
        )


class RNNCell(DenseCell, ElmanRule):
    """The Elman cell, with one state."""

    def __init__(
        self,
        hidden_size: int,
        activation: Any = "tanh",
        i2h_weight_initializer: Any = None,
        h2h_weight_initializer: Any = None,
        i2h_bias_initializer: Any = "zeros",
        h2h_bias_initializer: Any = "zeros",
        input_size: int = 0,
        prefix: str | None = None,
        params: ParameterDict | None = None,
    ) -> None:
        initializers = (
            i2h_weight_initializer,
            h2h_weight_initializer,
            i2h_bias_initializer,
            h2h_bias_initializer,
        )
        super().__init__(hidden_size, *initializers, input_size, prefix, params)
        self._activation = activation

    def _alias(self) -> str:
        return "rnn"

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self._sizes()}, {self._activation})"


class LSTMCell(DenseCell, LSTMRule):
    """The long short-term memory cell, whose states are `h` and `c`."""

    def __init__(
        self,
        hidden_size: int,
        i2h_weight_initializer: Any = None,
        h2h_weight_initializer: Any = None,
        i2h_bias_initializer: Any = "zeros",
        h2h_bias_initializer: Any = "zeros",
        input_size: int = 0,
        prefix: str | None = None,
        params: ParameterDict | None = None,
        activation: Any = "tanh",
        recurrent_activation: Any = "sigmoid",
    ) -> None:
        initializers = (
            i2h_weight_initializer,
            h2h_weight_initializer,
            i2h_bias_initializer,
            h2h_bias_initializer,
        )
        super().__init__(hidden_size, *initializers, input_size, prefix, params)
        self._activation = activation
        self._recurrent_activation = recurrent_activation

    def _alias(self) -> str:
        return "lstm"


class GRUCell(DenseCell, GRURule):
    """The gated recurrent unit, with one state."""

    def _alias(self) -> str:
        return "gru"
