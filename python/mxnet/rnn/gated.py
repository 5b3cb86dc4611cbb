"""The plain, LSTM and GRU cells. Each recurrence serves vectors and, by convolution, images."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from .. import symbol as sym
from .._recurrence import elman, gru, lstm
from ..initializer import LSTMBias
from .base import BaseRNNCell, RNNParams

_LEAKY_RELU = partial(sym.LeakyReLU, act_type="leaky", slope=0.2)
_STATES = ("out", "state")


class _Step:
    """Runs a rule on symbols. As in MXNet, inner sums and products get automatic names."""

    def __init__(self, cell: _GatedCell, stem: str) -> None:
        self._cell = cell
        self._stem = stem

    def add(self, a: Any, b: Any, role: str) -> Any:
        return sym.elemwise_add(a, b, name=self._stem + role) if role in _STATES else a + b

    def multiply(self, a: Any, b: Any, role: str) -> Any:
        return sym.elemwise_mul(a, b, name=self._stem + role) if role in _STATES else a * b

    def complement(self, x: Any) -> Any:
        return 1 - x

    def activate(self, x: Any, activation: Any, role: str) -> Any:
        named = {} if role == "activation0" else {"name": self._stem + role}
        return self._cell._get_activation(x, activation, **named)

    def split(self, x: Any, role: str) -> Any:
        count, axis = len(self._cell._GATES), self._cell._channel_axis
        return sym.SliceChannel(x, num_outputs=count, axis=axis, name=self._stem + role)


class _GatedCell(BaseRNNCell):
    """Projects the input and the first state onto its gates, and has `_rule` join them."""

    _GATES: Sequence[str]
    _STATE_COUNT = 1
    _rule: Callable[..., list[Any]]
    _channel_axis = 1

    def __init__(
        self, num_hidden: int, activation: Any, prefix: str, params: RNNParams | None, **init: Any
    ) -> None:
        super().__init__(prefix, params)
        self._num_hidden = num_hidden
        self._activation = activation
        self._iW, self._iB, self._hW, self._hB = (
            self.params.get(name, init=init.get(name))
            for name in ("i2h_weight", "i2h_bias", "h2h_weight", "h2h_bias")
        )

    @property
    def _gate_names(self) -> Sequence[str]:
        return self._GATES

    @property
    def state_info(self) -> list[Any]:
        return [self._one_state() for _ in range(self._STATE_COUNT)]

    def _one_state(self) -> dict[str, Any]:
        return {"shape": (0, self._num_hidden), "__layout__": "NC"}

    def _project(self, source: str, *operands: Any, name: str) -> Any:
        width = self._num_hidden * len(self._GATES)
        return sym.FullyConnected(*operands, num_hidden=width, name=name)

    def __call__(self, inputs: Any, states: Any) -> Any:
        self._counter += 1
        stem = f"{self._prefix}t{self._counter}_"
        from_input = self._project("i2h", inputs, self._iW, self._iB, name=stem + "i2h")
        from_state = self._project("h2h", states[0], self._hW, self._hB, name=stem + "h2h")
        states = self._rule(_Step(self, stem), from_input, from_state, states, self._activation)
        return states[0], states


class _Plain(_GatedCell):
    _GATES = ("",)
    _rule = staticmethod(elman)


class _LSTM(_GatedCell):
    _GATES = ("_i", "_f", "_c", "_o")
    _STATE_COUNT = 2
    _rule = staticmethod(lstm)


class _GRU(_GatedCell):
    _GATES = ("_r", "_z", "_o")
    _rule = staticmethod(gru)


class RNNCell(_Plain):
    """`h = activation(W x + b + U h + c)`."""

    def __init__(
        self,
        num_hidden: int,
        activation: Any = "tanh",
        prefix: str = "rnn_",
        params: RNNParams | None = None,
    ) -> None:
        super().__init__(num_hidden, activation, prefix, params)


class LSTMCell(_LSTM):
    """Long short-term memory. The bias of its forget gate starts at `forget_bias`."""

    def __init__(
        self,
        num_hidden: int,
        prefix: str = "lstm_",
        params: RNNParams | None = None,
        forget_bias: float = 1.0,
    ) -> None:
        super().__init__(num_hidden, "tanh", prefix, params, i2h_bias=LSTMBias(forget_bias))


class GRUCell(_GRU):
    """A gated recurrent unit, whose reset gate acts after the state's projection."""

    def __init__(self, num_hidden: int, prefix: str = "gru_", params: RNNParams | None = None):
        super().__init__(num_hidden, "tanh", prefix, params)


class BaseConvRNNCell(_GatedCell):
    """A cell whose projections are convolutions. `input_shape` is that of one step's batch."""

    _PREFIX = ""

    def __init__(
        self,
        input_shape: Sequence[int],
        num_hidden: int,
        h2h_kernel: Sequence[int] = (3, 3),
        h2h_dilate: Sequence[int] = (1, 1),
        i2h_kernel: Sequence[int] = (3, 3),
        i2h_stride: Sequence[int] = (1, 1),
        i2h_pad: Sequence[int] = (1, 1),
        i2h_dilate: Sequence[int] = (1, 1),
        i2h_weight_initializer: Any = None,
        h2h_weight_initializer: Any = None,
        i2h_bias_initializer: Any = "zeros",
        h2h_bias_initializer: Any = "zeros",
        activation: Any = _LEAKY_RELU,
        prefix: str | None = None,
        params: RNNParams | None = None,
        conv_layout: str = "NCHW",
    ) -> None:
        if any(extent % 2 == 0 for extent in h2h_kernel):
            raise AssertionError(f"to keep the state's size, h2h_kernel must be odd: {h2h_kernel}")
        super().__init__(
            num_hidden,
            activation,
            self._PREFIX if prefix is None else prefix,
            params,
            i2h_weight=i2h_weight_initializer,
            h2h_weight=h2h_weight_initializer,
            i2h_bias=i2h_bias_initializer,
            h2h_bias=h2h_bias_initializer,
        )
        self._layout = conv_layout
        self._channel_axis = conv_layout.index("C")
        same = tuple(step * (extent // 2) for extent, step in zip(h2h_kernel, h2h_dilate))
        self._windows = {
            "i2h": {
                "kernel": i2h_kernel,
                "stride": i2h_stride,
                "pad": i2h_pad,
                "dilate": i2h_dilate,
            },
            "h2h": {"kernel": h2h_kernel, "pad": same, "dilate": h2h_dilate},
        }
        trial = self._convolve("i2h", num_hidden, sym.var("data"), name="trial")
        self._state_shape = (0, *trial.infer_shape(data=(1, *input_shape[1:]))[1][0][1:])

    def _convolve(self, source: str, channels: int, *operands: Any, name: str) -> Any:
        window = self._windows[source]
        return sym.Convolution(
            *operands, **window, num_filter=channels, layout=self._layout, name=name
        )

    def _one_state(self) -> dict[str, Any]:
        return {"shape": self._state_shape, "__layout__": self._layout}

    def _project(self, source: str, *operands: Any, name: str) -> Any:
        return self._convolve(source, self._num_hidden * len(self._GATES), *operands, name=name)


class ConvRNNCell(BaseConvRNNCell, _Plain):
    """`RNNCell`, with convolutions."""

    _PREFIX = "ConvRNN_"


class ConvLSTMCell(BaseConvRNNCell, _LSTM):
    """`LSTMCell`, with convolutions."""

    _PREFIX = "ConvLSTM_"


class ConvGRUCell(BaseConvRNNCell, _GRU):
    """`GRUCell`, with convolutions."""

    _PREFIX = "ConvGRU_"
