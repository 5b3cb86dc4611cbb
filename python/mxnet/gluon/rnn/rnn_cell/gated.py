"""The Elman, LSTM and GRU cells: a rule, and two linear maps that are dense or convolutional."""

from __future__ import annotations

from typing import Any, ClassVar

from ...._recurrence import elman, gru, lstm
from ...block.front_ends import for_both_front_ends
from ...parameter import Parameter, ParameterDict
from .base import HybridRecurrentCell


class _Step:
    """Runs a rule with the operators of `F`, and names every node after its role."""

    def __init__(self, cell: GatedCell, F: Any) -> None:
        self._cell = cell
        self._F = F
        self._stem = f"t{cell._counter}_"

    def add(self, a: Any, b: Any, role: str) -> Any:
        return self._F.elemwise_add(a, b, name=self._stem + role)

    def multiply(self, a: Any, b: Any, role: str) -> Any:
        name = self._cell._hidden_name if role == "out" else role
        return self._F.elemwise_mul(a, b, name=self._stem + name)

    def complement(self, x: Any) -> Any:
        ones = self._F.ones_like(x, name=self._stem + "ones_like0")
        return self._F.elemwise_sub(ones, x, name=self._stem + "minus0")

    def activate(self, x: Any, activation: Any, role: str) -> Any:
        # MXNet's graphs spell these as Activation, and the others as the function itself.
        if "act" in role and isinstance(activation, str):
            return self._F.Activation(x, act_type=activation, name=self._stem + role)
        return self._cell._get_activation(self._F, x, activation, name=self._stem + role)

    def split(self, x: Any, role: str) -> Any:
        count, axis = self._cell._gates, self._cell._channel_axis
        return self._F.SliceChannel(x, num_outputs=count, axis=axis, name=self._stem + role)


class GatedCell(HybridRecurrentCell):
    """A cell with the parameters of the two maps. Subclasses supply `_map` and `_step`."""

    _gates: ClassVar[int]
    _state_count: ClassVar[int] = 1
    _channel_axis = 1
    _activation: Any = "tanh"
    _recurrent_activation: Any = "sigmoid"
    _hidden_name = "out"
    i2h_weight: Parameter

    def _add_parameters(self, **shapes_and_initializers: tuple[tuple[int, ...], Any]) -> None:
        for name, (shape, init) in shapes_and_initializers.items():
            setattr(
                self, name, self.params.get(name, shape=shape, init=init, allow_deferred_init=True)
            )

    def _infer_in_stack(self, place: int, x: Any, is_bidirectional: bool) -> None:
        """The cell below is taken to be as wide as this one. A convolution's shapes are known."""
        if len(self.i2h_weight.shape) == 2 and self.i2h_weight.shape[1] <= 0:
            below = self.state_info()[0]["shape"][1] * (2 if is_bidirectional else 1)
            self.i2h_weight.shape = (self.i2h_weight.shape[0], below if place else x.shape[-1])

    def _map(self, F: Any, source: str, x: Any, weight: Any, bias: Any, name: str) -> Any:
        raise NotImplementedError

    def _step(self, step: _Step, i2h: Any, h2h: Any, states: Any) -> list[Any]:
        raise NotImplementedError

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
        states = self._step(_Step(self, F), i2h, h2h, states)
        return states[0], states

    hybrid_forward: Any = for_both_front_ends(_advance)


class ElmanRule(GatedCell):
    _gates = 1

    def _step(self, step: _Step, i2h: Any, h2h: Any, states: Any) -> list[Any]:
        return elman(step, i2h, h2h, states, self._activation)


class LSTMRule(GatedCell):
    _gates = 4
    _state_count = 2

    def _step(self, step: _Step, i2h: Any, h2h: Any, states: Any) -> list[Any]:
        return lstm(step, i2h, h2h, states, self._activation, self._recurrent_activation)


class GRURule(GatedCell):
    _gates = 3

    def _step(self, step: _Step, i2h: Any, h2h: Any, states: Any) -> list[Any]:
        return gru(step, i2h, h2h, states, self._activation, self._recurrent_activation)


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

    def __init__(
        self,
        *args: Any,
        activation: Any = "tanh",
        recurrent_activation: Any = "sigmoid",
        **kwargs: Any,
    ) -> None:
        super().__init__(*args, **kwargs)
        self._activation = activation
        self._recurrent_activation = recurrent_activation

    def _alias(self) -> str:
        return "gru"
