"""Recurrent layers that run a whole sequence in one fused operator.

`layer(inputs)` returns the outputs; `layer(inputs, states)` returns them and the last states.
`layout` is "TNC" or "NTC", for time, batch and features. `dropout` acts between the `num_layers`
stacked layers. `input_size` is 0 to take it from the first input.
"""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import Any

from ... import _api
from ... import ndarray as nd
from ..._recurrence import FusedLayers
from ...initializer import RNNFused
from ...ndarray import NDArray
from ...symbol import Symbol
from ..block import HybridBlock
from ..block.front_ends import for_both_front_ends
from ..parameter import Parameter
from . import rnn_cell
from .rnn_cell.sequences import make_state, zero_states


class _RNNLayer(HybridBlock):
    def __init__(
        self,
        mode: str,
        hidden_size: int,
        num_layers: int,
        layout: str,
        dropout: float,
        bidirectional: bool,
        input_size: int,
        initializers: dict[str, Any],
        dtype: Any,
        projection_size: int | None = None,
        use_sequence_length: bool = False,
        **kwargs: Any,
    ) -> None:
        if layout not in ("TNC", "NTC"):
            raise AssertionError(f"layout must be 'TNC' or 'NTC', got {layout!r}")
        super().__init__(**kwargs)
        self._mode = mode
        self._hidden_size = hidden_size
        self._projection_size = projection_size or None
        self._num_layers = num_layers
        self._layout = layout
        self._dropout = dropout
        self._dir = 2 if bidirectional else 1
        self._input_size = input_size
        self._initializers = initializers
        self._dtype = dtype
        self._use_sequence_length = use_sequence_length
        self._clipping: dict[str, Any] = {}

        self._layers = FusedLayers(mode, num_layers, hidden_size, bidirectional, projection_size)
        shapes, self._flat_order = self._layers.shapes(input_size), self._layers.order()
        if _api.RECURRENT_LAYERS_HAVE_ONE_PARAMETER:
            own = {f"{kind}_initializer": rule for kind, rule in initializers.items()}
            initializers = {"param": RNNFused(*self._layers, **own)}
            shapes = {"rnn_param": (input_size and self._layers.size(input_size),)}
            self._flat_order = ["rnn_param"]
        for name, shape in shapes.items():
            init = initializers[name.partition("_")[2]]
            parameter = self.params.get(
                name, shape=shape, init=init, dtype=dtype, allow_deferred_init=True
            )
            setattr(self, name, parameter)

    def __repr__(self) -> str:
        shape = self._reg_params[self._flat_order[0]].shape
        inputs = shape[1] if len(shape) == 2 else shape[0] > 0 and self._layers.input_size(shape)
        parts = [
            f"{inputs or None} -> {self._hidden_size}",
            self._layout,
            self._num_layers != 1 and f"num_layers={self._num_layers}",
            self._dropout != 0 and f"dropout={self._dropout}",
            self._dir == 2 and "bidirectional",
        ]
        return f"{type(self).__name__}({', '.join(part for part in parts if part)})"

    def _cell_paths(self, prefix: str) -> dict[str, str]:
        """MXNet 1.9's files name the parameters after the cells that these layers once held."""
        start = f"{prefix}._unfused." if prefix else "_unfused."
        path = r"\2.\1_cell." if self._dir == 2 else r"\2."
        return {
            name: start + re.sub(r"^([lr])(\d+)_", path, name) for name in self._layers.shapes(0)
        }

    def _collect_params_with_prefix(self, prefix: str = "") -> dict[str, Parameter]:
        if _api.RECURRENT_LAYERS_HAVE_ONE_PARAMETER:
            return super()._collect_params_with_prefix(prefix)
        return {path: self._reg_params[name] for name, path in self._cell_paths(prefix).items()}

    def _adapt_saved(self, arrays: dict[str, Any], prefix: str) -> None:
        """MXNet 2.0 saves the one vector that the operator takes, and 1.9 its parts."""
        key, paths = f"{prefix}.rnn_param" if prefix else "rnn_param", self._cell_paths(prefix)
        if not _api.RECURRENT_LAYERS_HAVE_ONE_PARAMETER:
            if key in arrays:
                parts = self._layers.split(arrays.pop(key).as_nd_ndarray())
                arrays.update({paths[name]: part.copy() for name, part in parts.items()})
        elif all(path in arrays for path in paths.values()):
            saved = {name: arrays.pop(path).as_nd_ndarray() for name, path in paths.items()}
            shapes = {name: array.shape for name, array in saved.items()}
            if shapes != self._layers.shapes(shapes["l0_i2h_weight"][-1]):
                raise AssertionError(f"{self} cannot take parameters of the shapes {shapes}")
            pieces = [saved[name].reshape(-1) for name in self._layers.order()]
            arrays[key] = nd.concat(*pieces, dim=0)

    def state_info(self, batch_size: int = 0) -> list[dict[str, Any]]:
        """The shape, layout and type of each state."""
        widths = [self._projection_size or self._hidden_size]
        if self._mode == "lstm":
            widths.append(self._hidden_size)
        layers = self._num_layers * self._dir
        return [
            {"shape": (layers, batch_size, width), "__layout__": "LNC", "dtype": self._dtype}
            for width in widths
        ]

    def begin_state(
        self, batch_size: int = 0, func: Callable[..., Any] | None = None, **kwargs: Any
    ) -> list[Any]:
        """The first states: `func(shape=..., **kwargs)` for each, by default `mx.nd.zeros`."""
        infos = enumerate(self.state_info(batch_size))
        return [make_state(func, f"{self.prefix}h0_{i}", {**info, **kwargs}) for i, info in infos]

    def cast(self, dtype: Any) -> None:
        super().cast(dtype)
        self._dtype = dtype

    def infer_shape(self, inputs: Any, *args: Any) -> None:
        shapes = self._layers.shapes(inputs.shape[-1])
        shapes["rnn_param"] = (self._layers.size(inputs.shape[-1]),)
        for name, parameter in self._reg_params.items():
            parameter.shape = shapes[name]

    def _unfuse(self) -> rnn_cell.HybridSequentialRNNCell:
        """A stack of cells that shares these parameters and computes the same."""
        if _api.RECURRENT_LAYERS_HAVE_ONE_PARAMETER:
            raise NotImplementedError("cells cannot share the parts of rnn_param")
        if self._projection_size or self._clipping:
            raise AssertionError("an LSTM that projects or clips its states has no equal in cells")
        settings = {f"{kind}_initializer": self._initializers[kind] for kind in _KINDS}
        cell: Any = {"lstm": rnn_cell.LSTMCell, "gru": rnn_cell.GRUCell}.get(self._mode)
        if cell is None:
            cell, settings["activation"] = rnn_cell.RNNCell, self._mode.removeprefix("rnn_")
        stack = rnn_cell.HybridSequentialRNNCell(prefix=self.prefix, params=self.params)
        with stack.name_scope():
            for layer in range(self._num_layers):
                if layer and self._dropout:
                    stack.add(rnn_cell.DropoutCell(self._dropout))
                cells = [
                    cell(self._hidden_size, prefix=f"{d}{layer}_", **settings)
                    for d in "lr"[: self._dir]
                ]
                stack.add(rnn_cell.BidirectionalCell(*cells) if self._dir == 2 else cells[0])
        return stack

    def __call__(self, inputs: Any = None, states: Any = None, sequence_length: Any = None) -> Any:
        if inputs is None:
            return super().__call__()
        if sequence_length is not None:
            return super().__call__(inputs, states, sequence_length)
        return super().__call__(inputs) if states is None else super().__call__(inputs, states)

    def forward(self, inputs: Any, states: Any = None, sequence_length: Any = None) -> Any:
        if (sequence_length is not None) != self._use_sequence_length:
            raise ValueError(
                f"{self.name}: sequence_length and use_sequence_length=True go together"
            )
        if isinstance(inputs, NDArray) and inputs.ndim != 3:
            raise ValueError(
                f"{self.name} takes inputs laid out as {self._layout}, got shape {inputs.shape}"
            )
        if states is None:
            states = zero_states(self, inputs, self._layout.index("N"))
            return super().forward(inputs, states, sequence_length)[0]
        states = [states] if isinstance(states, NDArray | Symbol) else states
        if isinstance(inputs, NDArray):
            infos = self.state_info(inputs.shape[self._layout.index("N")])
            expected, got = [info["shape"] for info in infos], [state.shape for state in states]
            if expected != got:
                raise ValueError(f"{self.name} takes states of the shapes {expected}, got {got}")
        return super().forward(inputs, states, sequence_length)

    @for_both_front_ends
    def hybrid_forward(
        self, F: Any, inputs: Any, states: Any, sequence_length: Any = None, **parameters: Any
    ) -> Any:
        def swap_time(x: Any) -> Any:
            return x if self._layout == "TNC" else F.swapaxes(x, dim1=0, dim2=1)

        pieces = [F.reshape(parameters[name], shape=(-1,)) for name in self._flat_order]
        outputs, *last_states = F.RNN(
            swap_time(inputs),
            pieces[0] if len(pieces) == 1 else F._internal._rnn_param_concat(*pieces, dim=0),
            *states,
            *([] if sequence_length is None else [sequence_length]),
            mode=self._mode,
            state_size=self._hidden_size,
            projection_size=self._projection_size,
            num_layers=self._num_layers,
            bidirectional=self._dir == 2,
            p=self._dropout,
            state_outputs=True,
            use_sequence_length=self._use_sequence_length,
            **self._clipping,
        )
        return swap_time(outputs), last_states


_KINDS = ("i2h_weight", "h2h_weight", "i2h_bias", "h2h_bias")


class RNN(_RNNLayer):
    """Elman layers, whose `activation` is "relu" or "tanh"."""

    def __init__(
        self,
        hidden_size: int,
        num_layers: int = 1,
        activation: str = "relu",
        layout: str = "TNC",
        dropout: float = 0,
        bidirectional: bool = False,
        i2h_weight_initializer: Any = None,
        h2h_weight_initializer: Any = None,
        i2h_bias_initializer: Any = "zeros",
        h2h_bias_initializer: Any = "zeros",
        input_size: int = 0,
        dtype: Any = "float32",
        **kwargs: Any,
    ) -> None:
        if activation not in ("relu", "tanh"):
            raise ValueError(f"activation must be 'relu' or 'tanh', got {activation!r}")
        initializers = (
            i2h_weight_initializer,
            h2h_weight_initializer,
            i2h_bias_initializer,
            h2h_bias_initializer,
        )
        sizes = (hidden_size, num_layers, layout, dropout, bidirectional, input_size)
        super().__init__(
            f"rnn_{activation}", *sizes, dict(zip(_KINDS, initializers)), dtype, **kwargs
        )


class LSTM(_RNNLayer):
    """Long short-term memory layers, whose states are `h` and `c`.

    `projection_size` maps `h` to that many features. `c` is clipped to between `state_clip_min`
    and `state_clip_max`, and with `state_clip_nan` so are its NaNs.
    """

    def __init__(
        self,
        hidden_size: int,
        num_layers: int = 1,
        layout: str = "TNC",
        dropout: float = 0,
        bidirectional: bool = False,
        input_size: int = 0,
        i2h_weight_initializer: Any = None,
        h2h_weight_initializer: Any = None,
        i2h_bias_initializer: Any = "zeros",
        h2h_bias_initializer: Any = "zeros",
        projection_size: int | None = None,
        h2r_weight_initializer: Any = None,
        state_clip_min: float | None = None,
        state_clip_max: float | None = None,
        state_clip_nan: bool = False,
        dtype: Any = "float32",
        **kwargs: Any,
    ) -> None:
        initializers = (
            i2h_weight_initializer,
            h2h_weight_initializer,
            i2h_bias_initializer,
            h2h_bias_initializer,
        )
        by_kind = dict(zip(_KINDS, initializers), h2r_weight=h2r_weight_initializer)
        sizes = (hidden_size, num_layers, layout, dropout, bidirectional, input_size)
        super().__init__("lstm", *sizes, by_kind, dtype, projection_size, **kwargs)
        if state_clip_min is not None or state_clip_max is not None:
            self._clipping = {
                "lstm_state_clip_min": state_clip_min,
                "lstm_state_clip_max": state_clip_max,
                "lstm_state_clip_nan": state_clip_nan,
            }


class GRU(_RNNLayer):
    """Layers of gated recurrent units."""

    def __init__(
        self,
        hidden_size: int,
        num_layers: int = 1,
        layout: str = "TNC",
        dropout: float = 0,
        bidirectional: bool = False,
        input_size: int = 0,
        i2h_weight_initializer: Any = None,
        h2h_weight_initializer: Any = None,
        i2h_bias_initializer: Any = "zeros",
        h2h_bias_initializer: Any = "zeros",
        dtype: Any = "float32",
        **kwargs: Any,
    ) -> None:
        initializers = (
            i2h_weight_initializer,
            h2h_weight_initializer,
            i2h_bias_initializer,
            h2h_bias_initializer,
        )
        sizes = (hidden_size, num_layers, layout, dropout, bidirectional, input_size)
        super().__init__("gru", *sizes, dict(zip(_KINDS, initializers)), dtype, **kwargs)
