"""Cells that regularize or extend other cells."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from ...block.front_ends import for_both_front_ends
from ...parameter import ParameterDict
from .base import HybridRecurrentCell, RecurrentCell
from .sequences import arranged, is_merged, masked, operators_for, time_axis
from .stacks import BidirectionalCell


def is_bidirectional(cell: RecurrentCell) -> bool:
    """Whether a cell needs its whole sequence at once."""
    return isinstance(cell, BidirectionalCell) or any(map(is_bidirectional, cell._cells()))


def is_usable(kept: Any, F: Any) -> bool:
    """Whether an earlier step kept a value. Inferring shapes may leave a symbol among arrays."""
    return kept is not None and operators_for(kept) is F


class DropoutCell(HybridRecurrentCell):
    """Applies dropout to its input, and has no states."""

    def __init__(
        self,
        rate: float,
        axes: Sequence[int] = (),
        prefix: str | None = None,
        params: ParameterDict | None = None,
    ) -> None:
        super().__init__(prefix, params)
        self._rate = rate
        self._axes = axes

    def _alias(self) -> str:
        return "dropout"

    def __repr__(self) -> str:
        return f"{type(self).__name__}(rate={self._rate}, axes={self._axes})"

    def state_info(self, batch_size: int = 0) -> list[dict[str, Any]]:
        return []

    @for_both_front_ends
    def hybrid_forward(self, F: Any, inputs: Any, states: Any) -> Any:
        if self._rate > 0:
            inputs = F.Dropout(inputs, p=self._rate, axes=self._axes, name=f"t{self._counter}_fwd")
        return inputs, states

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
        inputs = arranged(inputs, length, time_axis(layout), merge_outputs)
        if not is_merged(inputs):
            return super().unroll(length, inputs, begin_state, layout, merge_outputs, valid_length)
        self.reset()
        return self.hybrid_forward(operators_for(inputs), inputs, [])


class ModifierCell(HybridRecurrentCell):
    """The base of cells that wrap `base_cell`, and use its parameters and states."""

    def __init__(self, base_cell: RecurrentCell) -> None:
        base_cell._check_unmodified()
        super().__init__(prefix=base_cell.prefix + self._alias())
        self.base_cell = base_cell
        base_cell._modified = True

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.base_cell!r})"

    @property
    def params(self) -> ParameterDict:
        return self.base_cell.params

    def _through_base(self, method: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        self.base_cell._modified = False
        try:
            return method(*args, **kwargs)
        finally:
            self.base_cell._modified = True

    def state_info(self, batch_size: int = 0) -> list[dict[str, Any]]:
        return self.base_cell.state_info(batch_size)

    def begin_state(
        self, batch_size: int = 0, func: Callable[..., Any] | None = None, **kwargs: Any
    ) -> list[Any]:
        self._check_unmodified()
        if func is not None:
            kwargs["func"] = func
        return self._through_base(self.base_cell.begin_state, batch_size=batch_size, **kwargs)


class ZoneoutCell(ModifierCell):
    """In training, keeps each element of the previous output or states with these probabilities."""

    _remembers = True

    def __init__(
        self, base_cell: RecurrentCell, zoneout_outputs: float = 0.0, zoneout_states: float = 0.0
    ) -> None:
        if is_bidirectional(base_cell):
            raise AssertionError("zoneout works step by step: wrap each direction's cell instead")
        super().__init__(base_cell)
        self.zoneout_outputs = zoneout_outputs
        self.zoneout_states = zoneout_states

    def _alias(self) -> str:
        return "zoneout"

    def __repr__(self) -> str:
        return (
            f"{type(self).__name__}(p_out={self.zoneout_outputs}, p_state={self.zoneout_states}, "
            f"{self.base_cell!r})"
        )

    def reset(self) -> None:
        super().reset()
        self._prev_output: Any = None

    @for_both_front_ends
    def hybrid_forward(self, F: Any, inputs: Any, states: Any) -> Any:
        def mixed(new: Any, old: Any, rate: float) -> Any:
            return F.where(F.Dropout(F.ones_like(new), p=rate), new, old) if rate else new

        output, next_states = self.base_cell(inputs, states)
        previous = self._prev_output if is_usable(self._prev_output, F) else F.zeros_like(output)
        self._prev_output = output = mixed(output, previous, self.zoneout_outputs)
        return output, [
            mixed(new, old, self.zoneout_states) for new, old in zip(next_states, states)
        ]


class ResidualCell(ModifierCell):
    """Adds the input to the output of `base_cell`."""

    @for_both_front_ends
    def hybrid_forward(self, F: Any, inputs: Any, states: Any) -> Any:
        output, states = self.base_cell(inputs, states)
        return F.elemwise_add(output, inputs, name=f"t{self._counter}_fwd"), states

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
        self.reset()
        axis = time_axis(layout)
        outputs, states = self._through_base(
            self.base_cell.unroll, length, inputs, begin_state, layout, merge_outputs, valid_length
        )
        if valid_length is not None:
            inputs = masked(inputs, length, axis, valid_length)
        inputs = arranged(inputs, length, axis, is_merged(outputs))
        add = operators_for(inputs).elemwise_add
        return add(outputs, inputs) if is_merged(outputs) else list(
            map(add, outputs, inputs)
        ), states
