"""Cells that are made of other cells."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

from .. import symbol as sym
from .base import BaseRNNCell, Params, RNNParams, as_steps, in_form


class _Composite(BaseRNNCell):
    """Its states and weights are those of its cells, in order."""

    def __init__(self, params: RNNParams | None) -> None:
        self._cells: list[BaseRNNCell] = []
        super().__init__("", params)

    def _adopt(self, cell: BaseRNNCell) -> None:
        self._cells.append(cell)
        if not self._own_params:
            cell.params._params.update(self.params._params)
        self.params._params.update(cell.params._params)

    def _with_states(self, states: Any) -> Iterator[tuple[BaseRNNCell, list[Any]]]:
        states = list(self.begin_state() if states is None else states)
        for cell in self._cells:
            count = len(cell.state_info)
            yield cell, states[:count]
            del states[:count]

    @property
    def state_info(self) -> list[Any]:
        return [info for cell in self._cells for info in cell.state_info]

    def begin_state(self, func: Callable[..., Any] = sym.zeros, **kwargs: Any) -> list[Any]:
        return [state for cell in self._cells for state in cell.begin_state(func=func, **kwargs)]

    def unpack_weights(self, args: Params) -> Params:
        for cell in self._cells:
            args = cell.unpack_weights(args)
        return args

    def pack_weights(self, args: Params) -> Params:
        for cell in self._cells:
            args = cell.pack_weights(args)
        return args


class SequentialRNNCell(_Composite):
    """A stack of cells, each taking the output of the one before."""

    def __init__(self, params: RNNParams | None = None) -> None:
        super().__init__(params)

    def add(self, cell: BaseRNNCell) -> None:
        """Puts a cell on top."""
        self._adopt(cell)

    def __call__(self, inputs: Any, states: Any) -> Any:
        next_states = []
        for cell, own in self._with_states(states):
            inputs, own = cell(inputs, own)
            next_states += own
        return inputs, next_states

    def unroll(
        self,
        length: int,
        inputs: Any,
        begin_state: Any = None,
        layout: str = "NTC",
        merge_outputs: bool | None = None,
    ) -> Any:
        last_states = []
        for cell, own in self._with_states(begin_state):
            inputs, own = cell.unroll(length, inputs, own, layout, None)
            last_states += own
        return in_form(inputs, length, layout, merge_outputs), last_states


class BidirectionalCell(_Composite):
    """Runs one cell forwards and another backwards, and joins their outputs at each step."""

    def __init__(
        self,
        l_cell: BaseRNNCell,
        r_cell: BaseRNNCell,
        params: RNNParams | None = None,
        output_prefix: str = "bi_",
    ) -> None:
        super().__init__(params)
        self._output_prefix = output_prefix
        self._adopt(l_cell)
        self._adopt(r_cell)

    def __call__(self, inputs: Any, states: Any) -> Any:
        raise NotImplementedError("a bidirectional cell needs the whole sequence: use unroll")

    def unroll(
        self,
        length: int,
        inputs: Any,
        begin_state: Any = None,
        layout: str = "NTC",
        merge_outputs: bool | None = None,
    ) -> Any:
        steps = as_steps(inputs, length, layout)
        directions, last_states = [], []
        for (cell, own), order in zip(self._with_states(begin_state), (1, -1)):
            outputs, own = cell.unroll(length, steps[::order], own, layout, False)
            directions.append(outputs[::order])
            last_states.append(own)
        joined = [
            sym.Concat(*pair, dim=1, name=f"{self._output_prefix}t{step}")
            for step, pair in enumerate(zip(*directions))
        ]
        return in_form(joined, length, layout, merge_outputs), last_states


class DropoutCell(BaseRNNCell):
    """Applies dropout to its input. It has no states."""

    def __init__(self, dropout: float, prefix: str = "dropout_", params: RNNParams | None = None):
        super().__init__(prefix, params)
        self.dropout = dropout

    @property
    def state_info(self) -> list[Any]:
        return []

    def __call__(self, inputs: Any, states: Any) -> Any:
        return sym.Dropout(inputs, p=self.dropout) if self.dropout > 0 else inputs, states

    def unroll(
        self,
        length: int,
        inputs: Any,
        begin_state: Any = None,
        layout: str = "NTC",
        merge_outputs: bool | None = None,
    ) -> Any:
        inputs = in_form(inputs, length, layout, merge_outputs)
        if isinstance(inputs, sym.Symbol):
            return self(inputs, [])
        return super().unroll(length, inputs, begin_state, layout, merge_outputs)


class ModifierCell(_Composite):
    """Changes what another cell does, and has that cell's states and weights."""

    def __init__(self, base_cell: BaseRNNCell) -> None:
        self.base_cell = base_cell
        super().__init__(base_cell.params)
        self._cells = [base_cell]
        base_cell._modified = True

    def _through_base(self, method: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        self.base_cell._modified = False
        try:
            return method(*args, **kwargs)
        finally:
            self.base_cell._modified = True

    def begin_state(self, func: Callable[..., Any] = sym.zeros, **kwargs: Any) -> list[Any]:
        func = kwargs.pop("init_sym", func)
        return self._through_base(self.base_cell.begin_state, func=func, **kwargs)


class ZoneoutCell(ModifierCell):
    """In training, keeps each element of the last output or state with the given probability."""

    def __init__(
        self, base_cell: BaseRNNCell, zoneout_outputs: float = 0.0, zoneout_states: float = 0.0
    ) -> None:
        super().__init__(base_cell)
        self.zoneout_outputs = zoneout_outputs
        self.zoneout_states = zoneout_states

    def reset(self) -> None:
        super().reset()
        self.prev_output: Any = None

    def __call__(self, inputs: Any, states: Any) -> Any:
        def mix(rate: float, new: Any, old: Any) -> Any:
            if rate == 0:
                return new
            is_renewed = sym.Dropout(sym.ones_like(new), p=rate)
            return sym.where(is_renewed, new, sym.zeros_like(new) if old is None else old)

        output, next_states = self.base_cell(inputs, states)
        self.prev_output = mix(self.zoneout_outputs, output, self.prev_output)
        mixed = [mix(self.zoneout_states, new, old) for new, old in zip(next_states, states)]
        return self.prev_output, mixed


def _plus_residual(output: Any, inputs: Any) -> Any:
    return sym.elemwise_add(output, inputs, name=f"{output.name}_plus_residual")


class ResidualCell(ModifierCell):
    """Adds a cell's input to its output."""

    def __call__(self, inputs: Any, states: Any) -> Any:
        output, states = self.base_cell(inputs, states)
        return _plus_residual(output, inputs), states

    def unroll(
        self,
        length: int,
        inputs: Any,
        begin_state: Any = None,
        layout: str = "NTC",
        merge_outputs: bool | None = None,
    ) -> Any:
        outputs, states = self._through_base(
            self.base_cell.unroll, length, inputs, begin_state, layout, merge_outputs
        )
        if isinstance(outputs, sym.Symbol):
            return _plus_residual(outputs, in_form(inputs, length, layout, True)), states
        return list(map(_plus_residual, outputs, as_steps(inputs, length, layout))), states
