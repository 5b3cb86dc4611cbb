"""Splitting batches, clipping gradients, fetching files and holding hooks."""

from __future__ import annotations

import itertools
import math
import os
import warnings
from collections.abc import Callable, Sequence
from typing import Any

from .. import autograd
from .. import ndarray as nd
from .._recurrence import FusedLayers
from ..context import Context
from ..ndarray import NDArray
from ..util import is_np_array, is_np_shape
from ._download import _get_repo_file_url, _get_repo_url, check_sha1, download

__all__ = [
    "split_data",
    "split_and_load",
    "clip_global_norm",
    "check_sha1",
    "download",
    "replace_file",
    "shape_is_known",
    "split_rnn_params",
    "HookHandle",
    "_get_repo_url",
    "_get_repo_file_url",
]

replace_file = os.replace


def split_data(
    data: NDArray, num_slice: int, batch_axis: int = 0, even_split: bool = True
) -> list[NDArray]:
    """Cuts an array into `num_slice` parts along `batch_axis`.

    Without `even_split` the size need not divide, and the first parts are longer by one.
    """
    size = data.shape[batch_axis]
    if not 1 <= num_slice <= max(size, 1) or (even_split and size % num_slice):
        raise ValueError(
            f"cannot split axis {batch_axis} of shape {data.shape} into {num_slice} "
            + ("equal parts: pass even_split=False" if 1 <= num_slice <= size else "parts")
        )
    length, longer = divmod(size, num_slice)
    bounds = [i * length + min(i, longer) for i in range(num_slice + 1)]
    before = (slice(None),) * (batch_axis % data.ndim)
    # The parts are copies, so that writing to one leaves the batch alone.
    return [data[(*before, slice(*part))].copy() for part in itertools.pairwise(bounds)]


def split_and_load(
    data: Any, ctx_list: Sequence[Context], batch_axis: int = 0, even_split: bool = True
) -> list[NDArray]:
    """Cuts a batch as `split_data` does, and puts one part on each context."""
    if not isinstance(data, NDArray):
        from .. import numpy

        data = (numpy if is_np_array() else nd).array(data, ctx=ctx_list[0])
    count = len(ctx_list)
    parts = [data] if count == 1 else split_data(data, count, batch_axis, even_split)
    return [part.as_in_context(ctx) for part, ctx in zip(parts, ctx_list)]


def clip_global_norm(
    arrays: Sequence[NDArray], max_norm: float, check_isfinite: bool = True
) -> Any:
    """Scales arrays in place so that their joint 2-norm is at most `max_norm`.

    Returns the norm that they had: with `check_isfinite` as a number, warning if it is not finite,
    and otherwise as an array of one element.
    """
    if len(arrays) == 0:
        raise AssertionError("clip_global_norm needs at least one array")
    ctx = arrays[0].context
    with autograd.pause():
        classic = [array.as_nd_ndarray() for array in arrays]
        # Squares of float16 overflow long before the norm would.
        norms = [nd.norm(array.astype("float32", copy=False)).reshape((1,)) for array in classic]
        norm = nd.norm(nd.concat(*(each.as_in_context(ctx) for each in norms), dim=0)).reshape((1,))
        value = float(norm.asscalar())
        if check_isfinite and not math.isfinite(value):
            warnings.warn(f"the norm is {value}, so clipping gives no usable values", stacklevel=2)
        scale = max_norm / (value + 1e-8)
        if scale < 1:
            for array in classic:
                array *= scale
    if check_isfinite:
        return value
    return norm.as_np_ndarray() if is_np_array() else norm


def shape_is_known(shape: Sequence[int] | None) -> bool:
    """Whether a shape is complete. An unknown extent is 0, or in NumPy mode -1."""
    if shape is None:
        return False
    if is_np_shape():
        return all(extent >= 0 for extent in shape)
    return len(shape) > 0 and all(extent > 0 for extent in shape)


def split_rnn_params(
    param: NDArray,
    mode: str,
    num_layers: int,
    input_size: int,
    hidden_size: int,
    bidirectional: bool = False,
    projection_size: int | None = None,
) -> dict[str, NDArray]:
    """The parts of the RNN operator's vector of parameters, by names such as "l0_i2h_weight"."""
    layers = FusedLayers(mode, num_layers, hidden_size, bidirectional, projection_size)
    if param.shape != (layers.size(input_size),):
        raise ValueError(f"expected {layers.size(input_size)} parameters, got shape {param.shape}")
    return layers.split(param)


class HookHandle:
    """Removes a hook from its block, at `detach` or at the end of a `with` statement."""

    _keys = itertools.count()

    def __init__(self) -> None:
        self._hooks: dict[int, Callable[..., Any]] | None = None
        self._key = next(self._keys)

    def attach(self, hooks_dict: dict[int, Callable[..., Any]], hook: Callable[..., Any]) -> None:
        """Enters `hook` in a block's table."""
        if self._hooks is not None:
            raise AssertionError("this handle already holds a hook")
        self._hooks = hooks_dict
        hooks_dict[self._key] = hook

    def detach(self) -> None:
        """Removes the hook, if it is still there."""
        if self._hooks is not None:
            self._hooks.pop(self._key, None)

    def __enter__(self) -> HookHandle:
        return self

    def __exit__(self, *exception: object) -> None:
        self.detach()
