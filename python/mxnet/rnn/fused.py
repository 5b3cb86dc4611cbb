"""A whole stack of layers as one `RNN` operator."""

from __future__ import annotations

import math
from typing import Any

from .. import ndarray as nd
from .. import symbol as sym
from ..initializer import FusedRNN
from .base import BaseRNNCell, Params, RNNParams, in_form, time_axis
from .combinators import BidirectionalCell, DropoutCell, SequentialRNNCell
from .gated import GRUCell, LSTMCell, RNNCell


class FusedRNNCell(BaseRNNCell):
    """Layers of one `mode`: "rnn_relu", "rnn_tanh", "lstm" or "gru". It can only be unrolled.

    All weights are in one vector. `dropout` acts between the layers.
    """

    def __init__(
        self,
        num_hidden: int,
        num_layers: int = 1,
        mode: str = "lstm",
        bidirectional: bool = False,
        dropout: float = 0.0,
        get_next_state: bool = False,
        forget_bias: float = 1.0,
        prefix: str | None = None,
        params: RNNParams | None = None,
    ) -> None:
        super().__init__(f"{mode}_" if prefix is None else prefix, params)
        self._mode, self._num_hidden, self._num_layers = mode, num_hidden, num_layers
        self._directions = 2 if bidirectional else 1
        self._dropout, self._returns_states = dropout, get_next_state
        self._packing = FusedRNN(None, num_hidden, num_layers, mode, bidirectional, forget_bias)
        self._parameter = self.params.get("parameters", init=self._packing)

    @property
    def state_info(self) -> list[Any]:
        shape = (self._num_layers * self._directions, 0, self._num_hidden)
        count = 2 if self._mode == "lstm" else 1
        return [{"shape": shape, "__layout__": "LNC"} for _ in range(count)]

    def unpack_weights(self, args: Params) -> Params:
        args = dict(args)
        vector, start = args.pop(self._parameter.name), 0
        for name, shape in self._packing._pieces(vector.size):
            stop = start + math.prod(shape)
            args[self._prefix + name] = nd.slice(vector, begin=start, end=stop).reshape(shape)
            start = stop
        return args

    def pack_weights(self, args: Params) -> Params:
        args = dict(args)
        # The names of the pieces do not depend on the size.
        pieces = [args.pop(self._prefix + name).reshape(-1) for name, _ in self._packing._pieces(0)]
        args[self._parameter.name] = nd.concat(*pieces, dim=0)
        return args

    def __call__(self, inputs: Any, states: Any) -> Any:
        raise NotImplementedError("a fused cell needs the whole sequence: use unroll, or unfuse")

    def unroll(
        self,
        length: int,
        inputs: Any,
        begin_state: Any = None,
        layout: str = "NTC",
        merge_outputs: bool | None = None,
    ) -> Any:
        def swap_time(sequence: Any) -> Any:
            axis = time_axis(layout)
            return sym.swapaxes(sequence, dim1=0, dim2=axis) if axis else sequence

        self.reset()
        outputs, *states = sym.RNN(
            swap_time(in_form(inputs, length, layout, True)),
            self._parameter,
            *(self.begin_state() if begin_state is None else begin_state),
            state_size=self._num_hidden,
            num_layers=self._num_layers,
            bidirectional=self._directions == 2,
            p=self._dropout,
            state_outputs=self._returns_states,
            mode=self._mode,
            name=self._prefix + "rnn",
        )
        if states:
            states[0]._set_attr(__layout__="LNC")
        return in_form(swap_time(outputs), length, layout, merge_outputs), states

    def _single_cell(self, prefix: str) -> BaseRNNCell:
        if self._mode.startswith("rnn_"):
            return RNNCell(self._num_hidden, self._mode.removeprefix("rnn_"), prefix)
        return (LSTMCell if self._mode == "lstm" else GRUCell)(self._num_hidden, prefix)

    def unfuse(self) -> SequentialRNNCell:
        """The same network as cells that can be stepped. Their unpacked weights are this one's."""
        stack = SequentialRNNCell()
        for layer in range(self._num_layers):
            if layer > 0 and self._dropout > 0:
                stack.add(DropoutCell(self._dropout, f"{self._prefix}_dropout{layer - 1}_"))
            cell = self._single_cell(f"{self._prefix}l{layer}_")
            if self._directions == 2:
                reverse = self._single_cell(f"{self._prefix}r{layer}_")
                cell = BidirectionalCell(cell, reverse, output_prefix=f"{self._prefix}bi_l{layer}_")
            stack.add(cell)
        return stack
