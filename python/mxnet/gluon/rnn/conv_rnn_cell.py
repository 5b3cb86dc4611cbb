"""Recurrent cells whose two linear maps are convolutions, so that their states are images."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, ClassVar

from ..nn.windows import Extents, checked_layout, per_axis
from ..parameter import ParameterDict
from .rnn_cell.gated import ElmanRule, GatedCell, GRURule, LSTMRule


class _ConvCell(GatedCell):
    """`input_shape` is that of one step of one sample, in the order of `conv_layout`.

    The states have `hidden_channels` and the size that the input's convolution gives. Their own
    convolution keeps that size, so `h2h_kernel` must be odd.
    """

    _rank: ClassVar[int]

    def __init__(
        self,
        input_shape: Sequence[int],
        hidden_channels: int,
        i2h_kernel: Extents,
        h2h_kernel: Extents,
        i2h_pad: Extents = 0,
        i2h_dilate: Extents = 1,
        h2h_dilate: Extents = 1,
        i2h_weight_initializer: Any = None,
        h2h_weight_initializer: Any = None,
        i2h_bias_initializer: Any = "zeros",
        h2h_bias_initializer: Any = "zeros",
        conv_layout: str | None = None,
        activation: Any = "tanh",
        prefix: str | None = None,
        params: ParameterDict | None = None,
    ) -> None:
        super().__init__(prefix=prefix, params=params)
        rank = self._rank
        self._conv_layout = checked_layout(conv_layout, rank)
        self._channel_axis = self._conv_layout.index("C")
        self._activation = activation
        self._channels = self._gates * hidden_channels
        size = list(per_axis(input_shape, rank + 1, "input_shape"))
        self._in_channels = size.pop(self._channel_axis - 1)

        i2h = {
            "kernel": per_axis(i2h_kernel, rank, "i2h_kernel"),
            "dilate": per_axis(i2h_dilate, rank, "i2h_dilate"),
            "pad": per_axis(i2h_pad, rank, "i2h_pad"),
        }
        h2h = {
            "kernel": per_axis(h2h_kernel, rank, "h2h_kernel"),
            "dilate": per_axis(h2h_dilate, rank, "h2h_dilate"),
        }
        if any(extent % 2 == 0 for extent in h2h["kernel"]):
            raise AssertionError(f"h2h_kernel must be odd, got {h2h_kernel}")
        h2h["pad"] = tuple(k // 2 * d for k, d in zip(h2h["kernel"], h2h["dilate"]))
        self._windows = {"i2h": i2h, "h2h": h2h}
        state_size = [n + 2 * p - d * (k - 1) for n, k, d, p in zip(size, *i2h.values())]
        self._state_shape = self._with_channels(hidden_channels, state_size)
        self._add_parameters(
            i2h_weight=(
                (self._channels, *self._with_channels(self._in_channels, i2h["kernel"])),
                i2h_weight_initializer,
            ),
            h2h_weight=(
                (self._channels, *self._with_channels(hidden_channels, h2h["kernel"])),
                h2h_weight_initializer,
            ),
            i2h_bias=((self._channels,), i2h_bias_initializer),
            h2h_bias=((self._channels,), h2h_bias_initializer),
        )

    def _with_channels(self, channels: int, size: Sequence[int]) -> tuple[int, ...]:
        return (channels, *size) if self._channel_axis == 1 else (*size, channels)

    def _alias(self) -> str:
        return {1: "conv_rnn", 3: "conv_gru", 4: "conv_lstm"}[self._gates]

    def __repr__(self) -> str:
        sizes = f"{self._in_channels or None} -> {self._channels}"
        return f"{type(self).__name__}({sizes}, {self._activation}, {self._conv_layout})"

    def state_info(self, batch_size: int = 0) -> list[dict[str, Any]]:
        shape = (batch_size, *self._state_shape)
        return [{"shape": shape, "__layout__": self._conv_layout} for _ in range(self._state_count)]

    def _map(self, F: Any, source: str, x: Any, weight: Any, bias: Any, name: str) -> Any:
        return F.Convolution(
            x,
            weight,
            bias,
            num_filter=self._channels,
            layout=self._conv_layout,
            name=name,
            **self._windows[source],
        )


class Conv1DRNNCell(_ConvCell, ElmanRule):
    """An Elman cell whose inputs and states are sequences."""

    _rank = 1


class Conv2DRNNCell(_ConvCell, ElmanRule):
    """An Elman cell whose inputs and states are images."""

    _rank = 2


class Conv3DRNNCell(_ConvCell, ElmanRule):
    """An Elman cell whose inputs and states are volumes."""

    _rank = 3


class Conv1DLSTMCell(_ConvCell, LSTMRule):
    """An LSTM cell whose inputs and states are sequences."""

    _rank = 1


class Conv2DLSTMCell(_ConvCell, LSTMRule):
    """An LSTM cell whose inputs and states are images."""

    _rank = 2


class Conv3DLSTMCell(_ConvCell, LSTMRule):
    """An LSTM cell whose inputs and states are volumes."""

    _rank = 3


class Conv1DGRUCell(_ConvCell, GRURule):
    """A GRU cell whose inputs and states are sequences."""

    _rank = 1


class Conv2DGRUCell(_ConvCell, GRURule):
    """A GRU cell whose inputs and states are images."""

    _rank = 2


class Conv3DGRUCell(_ConvCell, GRURule):
    """A GRU cell whose inputs and states are volumes."""

    _rank = 3
