"""Sequences, as lists of steps or as one value with a time axis, and the states that start them."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from .... import ndarray as nd
from .... import symbol as sym
from ....ndarray import NDArray
from ....util import is_np_array, is_np_shape


def is_merged(sequence: Any) -> bool:
    """Whether a sequence is one array or symbol, and not a list of steps."""
    return not isinstance(sequence, list | tuple)


def operators_for(sequence: Any) -> Any:
    """`mx.nd` for arrays and `mx.sym` for symbols."""
    return nd if isinstance(sequence if is_merged(sequence) else sequence[0], NDArray) else sym


def time_axis(layout: str) -> int:
    """Where a layout such as "NTC" has its steps."""
    if "T" not in layout or "N" not in layout:
        raise ValueError(f"a layout has a time axis T and a batch axis N, as 'NTC', got {layout!r}")
    return layout.index("T")


def arranged(sequence: Any, length: int, axis: int, merge: bool | None) -> Any:
    """A sequence of `length` steps: merged, as a list, or if `merge` is None as it is."""
    F = operators_for(sequence)
    if not is_merged(sequence):
        found = len(sequence)
    else:
        found = sequence.shape[axis] if F is nd else length
    if found != length:
        raise AssertionError(f"expected a sequence of {length} steps, got {found}")
    if merge is None or bool(merge) == is_merged(sequence):
        return sequence
    if merge:
        return F.stack(*sequence, axis=axis)
    steps = F.split(sequence, axis=axis, num_outputs=length, squeeze_axis=True)
    return [steps] if length == 1 else list(steps)


def masked(sequence: Any, length: int, axis: int, valid_length: Any) -> Any:
    """The sequence, merged, with zeros after each sample's `valid_length` steps."""
    return operators_for(sequence).SequenceMask(
        arranged(sequence, length, axis, merge=True),
        sequence_length=valid_length,
        use_sequence_length=True,
        axis=axis,
    )


def backwards(steps: list[Any], valid_length: Any) -> list[Any]:
    """The steps in reverse order, with each sample's padding left at the end."""
    if valid_length is None:
        return steps[::-1]
    F = operators_for(steps)
    merged = F.SequenceReverse(
        F.stack(*steps, axis=0), sequence_length=valid_length, use_sequence_length=True
    )
    return arranged(merged, len(steps), 0, merge=False)


def make_state(func: Callable[..., Any] | None, name: str, settings: dict[str, Any]) -> Any:
    """One initial state from `func`, which defaults to `mx.nd.zeros`."""
    state = (func or nd.zeros)(name=name, **settings)
    return state.as_np_ndarray() if is_np_array() else state


def zero_states(block: Any, value: Any, batch_axis: int) -> list[Any]:
    """A cell's or layer's `begin_state` for the batch in `value`."""
    if isinstance(value, NDArray):
        size = value.shape[batch_axis]
        return block.begin_state(
            batch_size=size, func=nd.zeros, ctx=value.context, dtype=value.dtype
        )
    return block.begin_state(batch_size=-1 if is_np_shape() else 0, func=sym.zeros)
