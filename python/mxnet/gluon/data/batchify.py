"""Functions that make a batch of a list of samples, for a `DataLoader`'s `batchify_fn`.

Their `use_shared_mem` changes nothing, since a loader moves its workers' batches by itself.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ... import _core
from ...ndarray import NDArray
from ...util import is_np_array
from .batching import default_batchify_fn

__all__ = ["Append", "AsList", "Group", "Pad", "Stack"]

Batchify = Callable[[Sequence[Any]], Any]


def _on_host(sample: Any) -> np.ndarray:
    return sample.asnumpy() if isinstance(sample, NDArray) else np.asarray(sample)


class _Batcher:
    def __mx_handle__(self) -> Any:
        """The form that MXNet 2.0's native loader calls. Loaders here call the function itself."""
        return self


class Stack(_Batcher):
    """Stacks samples of one shape along a new first axis, and tuples or lists field by field."""

    def __init__(self, use_shared_mem: bool = False) -> None:
        pass

    def __call__(self, data: Sequence[Any]) -> Any:
        if isinstance(data[0], list | tuple):
            return [self(field) for field in zip(*data, strict=True)]
        return default_batchify_fn(data)


class Pad(_Batcher):
    """Stacks samples after padding the end of each axis with `val`.

    Each extent becomes the largest among the samples, rounded up to a multiple of `round_to`.
    """

    def __init__(
        self,
        val: float | None = None,
        dtype: Any = None,
        round_to: int | None = None,
        use_shared_mem: bool = False,
    ) -> None:
        self._value = val or 0
        self._dtype = dtype
        self._multiple = round_to or 1

    def __call__(self, data: Sequence[Any]) -> Any:
        if isinstance(data[0], tuple):
            raise NotImplementedError("Pad takes one field of each sample: combine it with Group")
        samples = [_on_host(sample) for sample in data]
        if len({sample.ndim for sample in samples}) > 1:
            raise ValueError(f"Pad: expected samples of one rank, got {[s.shape for s in samples]}")
        extents = (max(axis) for axis in zip(*(sample.shape for sample in samples)))
        shape = [extent + -extent % self._multiple for extent in extents]
        # An empty list has no dtype of its own.
        dtypes = {sample.dtype for sample in samples if sample.size} or {samples[0].dtype}
        batch = np.full((len(samples), *shape), self._value, self._dtype or np.result_type(*dtypes))
        for index, sample in enumerate(samples):
            batch[index, ...][tuple(slice(extent) for extent in sample.shape)] = sample
        return _core.convert(batch, None, None, is_np_array())


class Append(_Batcher):
    """A list of the samples as arrays: with `expand`, each with a new axis at `batch_axis`."""

    def __init__(
        self, expand: bool = True, batch_axis: int = 0, use_shared_mem: bool = False
    ) -> None:
        self._new_axes = (batch_axis,) if expand else ()

    def __call__(self, data: Sequence[Any]) -> list[Any]:
        return [
            _core.convert(
                np.expand_dims(_on_host(sample), self._new_axes),
                None if isinstance(sample, NDArray) else np.float32,
                None,
                is_np_array(),
            )
            for sample in data
        ]


class Group(_Batcher):
    """Batches each field of the samples with a function of its own."""

    def __init__(self, fn: Batchify | Sequence[Batchify], *args: Batchify) -> None:
        self._functions = [*fn, *args] if isinstance(fn, Sequence) else [fn, *args]
        if not all(map(callable, self._functions)):
            raise AssertionError(f"Group: expected functions, got {self._functions}")

    def __call__(self, data: Sequence[Any]) -> tuple[Any, ...]:
        if counts := {len(sample) for sample in data} - {len(self._functions)}:
            raise AssertionError(
                f"Group: expected samples of {len(self._functions)} fields, got {min(counts)}"
            )
        return tuple(batch(list(field)) for batch, field in zip(self._functions, zip(*data)))


class AsList(_Batcher):
    """Leaves the samples as they are, as texts need."""

    def __call__(self, data: Sequence[Any]) -> list[Any]:
        return list(data)
