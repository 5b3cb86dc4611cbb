"""Cells made of several cells. Their list of states is those of their parts, end to end."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator
from typing import Any

from ...block.base import describe_tree
from ...block.front_ends import for_both_front_ends
from .base import HybridRecurrentCell, RecurrentCell
from .sequences import arranged, backwards, is_merged, masked, operators_for, time_axis


class _Compound(RecurrentCell):
    def state_info(self, batch_size: int = 0) -> list[dict[str, Any]]:
        return [info for cell in self._cells() for info in cell.state_info(batch_size)]

    def begin_state(
        self, batch_size: int = 0, func: Callable[..., Any] | None = None, **kwargs: Any
    ) -> list[Any]:
        self._check_unmodified()
        if func is not None:
            kwargs["func"] = func
        return [
            s for cell in self._cells() for s in cell.begin_state(batch_size=batch_size, **kwargs)
        ]

    def _with_states(self, states: list[Any]) -> Iterator[tuple[Any, list[Any]]]:
        """Each cell with its share of the states."""
        counts = [len(cell.state_info()) for cell in self._cells()]
        if len(states) != sum(counts):
            raise AssertionError(f"{self.name} has {sum(counts)} states, got {len(states)}")
        remaining = iter(states)
        return zip(self._cells(), (list(itertools.islice(remaining, count)) for count in counts))


class _Stack(_Compound):
    def add(self, cell: RecurrentCell) -> None:
        """Appends a cell, whose input is the output of the one before."""
        if not isinstance(cell, RecurrentCell):
            raise TypeError(f"{self.name} holds cells, got {type(cell).__name__}")
        self.register_child(cell)

    def __repr__(self) -> str:
        return describe_tree(type(self).__name__, self._children, indent="")

    def __getitem__(self, index: int) -> Any:
        return self._cells()[index]

    def __len__(self) -> int:
        return len(self._children)

    def _infer_in_stack(self, place: int, x: Any, is_bidirectional: bool) -> None:
        for cell in self._cells():
            cell.infer_shape(place, x, is_bidirectional)
            if cell.collect_params().keys():
                place, is_bidirectional = place + 1, isinstance(cell, BidirectionalCell)

    def forward(self, inputs: Any, states: Any) -> Any:
        self._counter += 1
        next_states = []
        for cell, own in self._with_states(states):
            inputs, own = cell(inputs, own)
            next_states += own
        return inputs, next_states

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
        last_states = []
        for cell, own in self._with_states(self._first_states(begin_state, inputs, layout)):
            merge = merge_outputs if cell is self[-1] else None
            inputs, own = cell.unroll(length, inputs, own, layout, merge, valid_length)
            last_states += own
        return inputs, last_states


class SequentialRNNCell(_Stack):
    """Cells one above another."""


class HybridSequentialRNNCell(_Stack, HybridRecurrentCell):
    """Hybrid cells one above another, which can be part of a hybridized block."""

    def hybrid_forward(self, F: Any, inputs: Any, states: Any) -> Any:
        return self.forward(inputs, states)


class BidirectionalCell(_Compound, HybridRecurrentCell):
    """Unrolls `l_cell` forwards and `r_cell` backwards, and joins their outputs."""

    def __init__(
        self, l_cell: RecurrentCell, r_cell: RecurrentCell, output_prefix: str = "bi_"
    ) -> None:
        super().__init__(prefix="")
        self.register_child(l_cell, "l_cell")
        self.register_child(r_cell, "r_cell")
        self._output_prefix = output_prefix

    def __repr__(self) -> str:
        return "{}(forward={!r}, backward={!r})".format(type(self).__name__, *self._cells())

    def _infer_in_stack(self, place: int, x: Any, is_bidirectional: bool) -> None:
        super()._infer_in_stack(place, x, True)

    def forward(self, inputs: Any, states: Any) -> Any:
        raise NotImplementedError("a BidirectionalCell needs the whole sequence: use unroll")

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
        axis, F = time_axis(layout), operators_for(inputs)
        steps = arranged(inputs, length, axis, merge=False)
        (left, left_states), (right, right_states) = self._with_states(
            self._first_states(begin_state, inputs, layout)
        )
        ahead, left_states = left.unroll(
            length, steps, left_states, layout, merge_outputs, valid_length
        )
        behind, right_states = right.unroll(
            length, backwards(steps, valid_length), right_states, layout, False, valid_length
        )
        behind = arranged(backwards(behind, valid_length), length, axis, is_merged(ahead))
        prefix = self._output_prefix
        if is_merged(ahead):
            outputs = F.concat(ahead, behind, dim=2, name=f"{prefix}out")
        else:
            pairs = enumerate(zip(ahead, behind))
            outputs = [F.concat(*pair, dim=1, name=f"{prefix}t{i}") for i, pair in pairs]
        if valid_length is not None:
            outputs = arranged(
                masked(outputs, length, axis, valid_length), length, axis, is_merged(ahead)
            )
        return outputs, left_states + right_states
