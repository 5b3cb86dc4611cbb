"""Variational dropout, the projected LSTM, and unrolling with a loop operator."""

from __future__ import annotations

from typing import Any

from ...block.front_ends import for_both_front_ends
from ...parameter import ParameterDict
from .base import RecurrentCell
from .gated import LSTMRule
from .modifiers import ModifierCell, is_bidirectional, is_usable
from .sequences import arranged, is_merged, operators_for, time_axis


def _drop_features(sequence: Any, rate: float, axis: int) -> Any:
    """Dropout with one mask for all the steps along `axis`."""
    return operators_for(sequence).Dropout(sequence, p=rate, axes=(axis,)) if rate else sequence


class VariationalDropoutCell(ModifierCell):
    """Dropout on the inputs, first state and outputs, with masks that last until `reset`."""

    _remembers = True

    def __init__(
        self,
        base_cell: RecurrentCell,
        drop_inputs: float = 0.0,
        drop_states: float = 0.0,
        drop_outputs: float = 0.0,
    ) -> None:
        if drop_states and is_bidirectional(base_cell):
            raise AssertionError(
                "drop_states works step by step: wrap each direction's cell instead"
            )
        super().__init__(base_cell)
        self.drop_inputs = drop_inputs
        self.drop_states = drop_states
        self.drop_outputs = drop_outputs

    def _alias(self) -> str:
        return "vardrop"

    def __repr__(self) -> str:
        return f"{type(self).__name__}(p_out = {self.drop_outputs}, p_state = {self.drop_states})"

    def reset(self) -> None:
        super().reset()
        self.drop_inputs_mask = self.drop_states_mask = self.drop_outputs_mask = None

    def _dropped(self, F: Any, x: Any, place: str) -> Any:
        rate, attribute = getattr(self, f"drop_{place}"), f"drop_{place}_mask"
        if not rate:
            return x
        if not is_usable(getattr(self, attribute), F):
            setattr(self, attribute, F.Dropout(F.ones_like(x), p=rate))
        return x * getattr(self, attribute)

    @for_both_front_ends
    def hybrid_forward(self, F: Any, inputs: Any, states: Any) -> Any:
        states = [*(self._dropped(F, state, "states") for state in states[:1]), *states[1:]]
        output, states = self.base_cell(self._dropped(F, inputs, "inputs"), states)
        return self._dropped(F, output, "outputs"), states

    @for_both_front_ends
    def unroll(
        self,
        length: int,
        inputs: Any,
        begin_state: Any = None,
        layout: str = "NTC",
        merge_outputs: bool | None = None,
        valid_length: Any = None,
    ) -> tuple[Any, list[Any]]:
        if self.drop_states:
            return super().unroll(length, inputs, begin_state, layout, merge_outputs, valid_length)
        self.reset()
        axis = time_axis(layout)
        inputs = _drop_features(arranged(inputs, length, axis, merge=True), self.drop_inputs, axis)
        states = self._first_states(begin_state, inputs, layout)
        outputs, states = self.base_cell.unroll(length, inputs, states, layout, True, valid_length)
        outputs = _drop_features(outputs, self.drop_outputs, axis)
        return arranged(outputs, length, axis, merge_outputs), states


class LSTMPCell(LSTMRule):
    """An LSTM cell whose output, which is also its first state, has `projection_size` features."""

    _hidden_name = "hidden"

    def __init__(
        self,
        hidden_size: int,
        projection_size: int,
        i2h_weight_initializer: Any = None,
        h2h_weight_initializer: Any = None,
        h2r_weight_initializer: Any = None,
        i2h_bias_initializer: Any = "zeros",
        h2h_bias_initializer: Any = "zeros",
        input_size: int = 0,
        prefix: str | None = None,
        params: ParameterDict | None = None,
    ) -> None:
        super().__init__(prefix=prefix, params=params)
        self._hidden_size = hidden_size
        self._projection_size = projection_size
        self._input_size = input_size
        rows = self._gates * hidden_size
        self._add_parameters(
            i2h_weight=((rows, input_size), i2h_weight_initializer),
            h2h_weight=((rows, projection_size), h2h_weight_initializer),
            h2r_weight=((projection_size, hidden_size), h2r_weight_initializer),
            i2h_bias=((rows,), i2h_bias_initializer),
            h2h_bias=((rows,), h2h_bias_initializer),
        )

    def _alias(self) -> str:
        return "lstmp"

    def __repr__(self) -> str:
        rows, columns = self.i2h_weight.shape
        return f"{type(self).__name__}({columns or None} -> {rows} -> {self._projection_size})"

    def state_info(self, batch_size: int = 0) -> list[dict[str, Any]]:
        widths = (self._projection_size, self._hidden_size)
        return [{"shape": (batch_size, width), "__layout__": "NC"} for width in widths]

    def _map(self, F: Any, source: str, x: Any, weight: Any, bias: Any, name: str) -> Any:
        return F.FullyConnected(
            x, weight, bias, num_hidden=self._gates * self._hidden_size, name=name
        )

    @for_both_front_ends
    def hybrid_forward(
        self,
        F: Any,
        inputs: Any,
        states: Any,
        i2h_weight: Any,
        h2h_weight: Any,
        h2r_weight: Any,
        i2h_bias: Any,
        h2h_bias: Any,
    ) -> Any:
        hidden, (_, memory) = self._advance(
            F, inputs, states, i2h_weight, h2h_weight, i2h_bias, h2h_bias
        )
        output = F.FullyConnected(
            hidden,
            h2r_weight,
            num_hidden=self._projection_size,
            no_bias=True,
            name=f"t{self._counter}_out",
        )
        return output, [output, memory]


@for_both_front_ends
def dynamic_unroll(
    cell: RecurrentCell,
    inputs: Any,
    begin_state: list[Any],
    drop_inputs: float = 0,
    drop_outputs: float = 0,
    layout: str = "TNC",
    valid_length: Any = None,
) -> tuple[Any, list[Any]]:
    """Runs a cell over a sequence with `foreach`, so that one graph serves every length.

    The dropout masks are the same at each step. `valid_length` is as in `RecurrentCell.unroll`.
    """
    F, axis = operators_for(inputs), time_axis(layout)

    def swap_time(x: Any) -> Any:
        return F.swapaxes(x, dim1=0, dim2=axis) if axis else x

    def step_while_valid(x: Any, carried: list[Any]) -> tuple[Any, list[Any]]:
        *states, remaining = carried
        output, next_states = cell(x, states)
        kept = [F.where(remaining > 0, new, old) for new, old in zip(next_states, states)]
        return output, [*kept, remaining - 1]

    steps = swap_time(inputs) if is_merged(inputs) else F.stack(*inputs, axis=0)
    steps = _drop_features(steps, drop_inputs, 0)
    if valid_length is None:
        outputs, states = F.contrib.foreach(cell, steps, list(begin_state))
    else:
        outputs, (*states, _) = F.contrib.foreach(
            step_while_valid, steps, [*begin_state, valid_length]
        )
        outputs = F.SequenceMask(outputs, sequence_length=valid_length, use_sequence_length=True)
    return swap_time(_drop_features(outputs, drop_outputs, 0)), states
