"""The named arrays that `NDArrayIter` draws on. Other iterators are built from these too."""

from __future__ import annotations

import mmap
from typing import Any

import numpy as np

from .. import ndarray as nd

NamedArrays = list[tuple[str, Any]]


def is_on_disk(source: Any) -> bool:
    """Whether it is an HDF5 data set, or any view of a memory map."""
    owner = source
    while isinstance(owner, np.ndarray | memoryview):
        owner = owner.base if isinstance(owner, np.ndarray) else owner.obj
    return isinstance(owner, mmap.mmap) or type(source).__module__.startswith("h5py")


def gather(source: Any, rows: np.ndarray, axis: int) -> Any:
    """The examples at `rows`, as a new array."""
    if not isinstance(source, nd.NDArray):
        # HDF5 reads only rows that increase, and a disk is fastest that way.
        distinct, positions = np.unique(rows, return_inverse=True)
        return nd.array(source[(slice(None),) * axis + (distinct,)].take(positions, axis))
    if source.stype != "default":
        return nd.take(source, nd.array(rows, source.context, np.int64), axis)
    if axis == 0 and (np.diff(rows) == 1).all():
        return source[int(rows[0]) : int(rows[-1]) + 1].copy()
    return source[(slice(None),) * axis + (rows,)]


def _init_data(data: Any, allow_empty: bool, default_name: str) -> NamedArrays:
    """Names one array, a list or a dict of them, and sorts them by name."""
    sources = [] if data is None else [data] if hasattr(data, "shape") else data
    if isinstance(sources, list | tuple):
        names = [f"_{position}_{default_name}" for position in range(len(sources))]
        sources = dict(zip([default_name] if len(names) == 1 else names, sources))
    if not isinstance(sources, dict):
        raise TypeError(
            f"{default_name} must be an array, or a list or dict of arrays, "
            f"not {type(sources).__name__}"
        )
    if not sources and not allow_empty:
        raise ValueError(f"{default_name} needs at least one array")
    return [
        (name, source if isinstance(source, nd.NDArray) or is_on_disk(source) else nd.array(source))
        for name, source in sorted(sources.items())
    ]


def _has_instance(data: NamedArrays, dtype: type) -> bool:
    return any(isinstance(source, dtype) for _, source in data)


def _getdata_by_idx(data: NamedArrays, idx: Any) -> NamedArrays:
    """The examples at `idx` of each array. HDF5 data sets are left as they are, as in MXNet."""
    return [
        (name, gather(x, np.asarray(idx), 0) if isinstance(x, nd.NDArray | np.ndarray) else x)
        for name, x in data
    ]


def _slice_along_batch_axis(data: Any, s: slice, batch_axis: int) -> Any:
    return data.slice_axis(batch_axis, s.start, s.stop)
