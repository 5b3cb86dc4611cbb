"""Turns samples into the arrays of a batch, of the class that NumPy mode calls for."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from ... import ndarray as nd
from ...context import Context, cpu
from ...ndarray import NDArray
from ...util import is_np_array
from ..parameter.parameter import in_current_mode


def from_host(values: np.ndarray, as_numpy: bool | None = None) -> NDArray:
    """A copy on the CPU, of the same dtype. By default its class follows NumPy mode."""
    if is_np_array() if as_numpy is None else as_numpy:
        from ... import numpy as mx_np

        return mx_np.array(values, values.dtype, cpu())
    return nd.array(values, cpu(), values.dtype)


def default_batchify_fn(data: Sequence[Any]) -> Any:
    """Stacks samples along a new first axis. Tuples give a list with a batch of each field."""
    first = data[0]
    if isinstance(first, tuple):
        return [default_batchify_fn(field) for field in zip(*data, strict=True)]
    if not isinstance(first, NDArray):
        return from_host(np.asarray(data))
    if type(first) is NDArray:
        return in_current_mode(nd.stack(*data))
    from ... import numpy as mx_np

    return in_current_mode(mx_np.stack(list(data)))


def stack_rows(array: Any, rows: np.ndarray) -> NDArray | None:
    """`default_batchify_fn` of the given rows, in one step; None unless they are numbers."""
    if isinstance(array, np.ndarray):
        return from_host(array[rows]) if array.dtype.kind in "biuf" else None
    if array.stype != "default":
        return None
    is_classic_vector = type(array) is NDArray and array.ndim == 1
    return in_current_mode(array[rows[:, None] if is_classic_vector else rows])


def _as_in_context(data: Any, ctx: Context) -> Any:
    """`data` with the arrays in it, however deep in lists and tuples, on `ctx`."""
    if isinstance(data, list | tuple):
        return [_as_in_context(part, ctx) for part in data]
    return data.as_in_context(ctx) if isinstance(data, NDArray) else data
