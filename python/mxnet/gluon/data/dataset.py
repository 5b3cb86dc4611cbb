"""Sequences of samples, and lazy views of them.

A dataset that is backed by arrays can also give a whole batch at once, which spares the loader a
Python call for each sample. `read_batch` is that shortcut. It gives exactly what stacking the
samples would, or None if it does not apply.
"""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from ... import recordio
from ...ndarray import NDArray
from .batching import stack_rows
from .sampler import FilterSampler, Sampler

__all__ = ["Dataset", "SimpleDataset", "ArrayDataset", "RecordFileDataset"]


def read_batch(dataset: Any, indices: np.ndarray) -> Any:
    """An array, a list with an array for each field of the samples, or None."""
    if type(dataset) is np.ndarray or isinstance(dataset, NDArray):
        return stack_rows(dataset, indices)
    # The shortcut belongs to the class that defines the samples; a subclass may change them.
    for owner in type(dataset).__mro__:
        if "__getitem__" in vars(owner):
            shortcut = vars(owner).get("_read_batch")
            return shortcut and shortcut(dataset, indices)
    return None


def _read_fields(sources: Iterable[Any], indices: np.ndarray) -> list[Any] | None:
    fields = [read_batch(source, indices) for source in sources]
    return None if any(field is None for field in fields) else fields


class Dataset:
    """The base of datasets. A subclass defines `__getitem__` and `__len__`."""

    def __getitem__(self, idx: Any) -> Any:
        raise NotImplementedError(f"{type(self).__name__} must define __getitem__")

    def __len__(self) -> int:
        raise NotImplementedError(f"{type(self).__name__} must define __len__")

    def __mx_handle__(self) -> Dataset:
        """The form that MXNet 2.0's native loader reads. Loaders here read any dataset as it is."""
        return self

    def filter(self, fn: Callable[[Any], Any]) -> Dataset:
        """The samples for which `fn` is true."""
        return self.sample(FilterSampler(fn, self))

    def shard(self, num_shards: int, index: int) -> Dataset:
        """One of `num_shards` consecutive parts, whose sizes differ by at most one."""
        if not 0 <= index < num_shards:
            raise AssertionError(f"there is no shard {index} among {num_shards}")
        size, extra = divmod(len(self), num_shards)
        begin, end = (part * size + min(part, extra) for part in (index, index + 1))
        return _SampledDataset(self, range(begin, end))

    def take(self, count: int | None) -> Dataset:
        """The first `count` samples, or all if there are fewer or `count` is None."""
        return _SampledDataset(self, range(len(self) if count is None else min(count, len(self))))

    def sample(self, sampler: Sampler) -> Dataset:
        """The samples that one pass of `sampler` names, in that order."""
        if not isinstance(sampler, Sampler):
            raise TypeError(f"expected a gluon.data.Sampler, got {type(sampler).__name__}")
        return _SampledDataset(self, list(sampler))

    def transform(self, fn: Callable[..., Any], lazy: bool = True) -> Dataset:
        """Samples of `fn(*sample)`: computed each time they are read, or if not `lazy`, now."""
        view = _LazyTransformDataset(self, fn)
        return view if lazy else SimpleDataset([view[index] for index in range(len(view))])

    def transform_first(self, fn: Callable[[Any], Any], lazy: bool = True) -> Dataset:
        """Like `transform`, but on the first field alone, so that labels pass through."""
        return self.transform(_TransformFirstClosure(fn), lazy)


class SimpleDataset(Dataset):
    """A dataset of the items of a list, an array or any other sequence."""

    def __init__(self, data: Any) -> None:
        self._data = data

    def __len__(self) -> int:
        return len(self._data)

    def __getitem__(self, idx: Any) -> Any:
        return self._data[idx]

    def _read_batch(self, indices: np.ndarray) -> Any:
        return read_batch(self._data, indices)


class ArrayDataset(Dataset):
    """Sample i is the tuple of item i of each argument, or that item if there is one argument."""

    def __init__(self, *args: Any) -> None:
        lengths = [len(source) for source in args]
        if len(set(lengths)) != 1:
            raise AssertionError(
                f"expected one or more arrays of one length, got lengths {lengths}"
            )
        self._length = lengths[0]
        # The items of a classic vector would have the shape (1,), and batch into columns.
        self._data = [x.asnumpy() if isinstance(x, NDArray) and x.ndim == 1 else x for x in args]

    def __len__(self) -> int:
        return self._length

    def __getitem__(self, idx: Any) -> Any:
        fields = [source[idx] for source in self._data]
        return fields[0] if len(fields) == 1 else tuple(fields)

    def _read_batch(self, indices: np.ndarray) -> Any:
        fields = _read_fields(self._data, indices)
        return fields[0] if fields and len(fields) == 1 else fields


class _SampledDataset(Dataset):
    def __init__(self, dataset: Dataset, indices: Sequence[int]) -> None:
        self._dataset = dataset
        self._indices = indices

    def __len__(self) -> int:
        return len(self._indices)

    def __getitem__(self, idx: Any) -> Any:
        return self._dataset[self._indices[idx]]

    def _read_batch(self, indices: np.ndarray) -> Any:
        chosen = np.array([self._indices[index] for index in indices.tolist()])
        return read_batch(self._dataset, chosen) if chosen.dtype.kind == "i" else None


class _TransformFirstClosure:
    def __init__(self, fn: Callable[[Any], Any]) -> None:
        self._fn = fn

    def __call__(self, first: Any, *rest: Any) -> Any:
        return (self._fn(first), *rest) if rest else self._fn(first)


class _LazyTransformDataset(Dataset):
    def __init__(self, data: Dataset, fn: Callable[..., Any]) -> None:
        self._data = data
        self._fn = fn

    def __len__(self) -> int:
        return len(self._data)

    def __getitem__(self, idx: Any) -> Any:
        sample = self._data[idx]
        return self._fn(*sample) if isinstance(sample, tuple) else self._fn(sample)

    def _read_batch(self, indices: np.ndarray) -> Any:
        transform = self._fn._fn if type(self._fn) is _TransformFirstClosure else None
        if not getattr(transform, "_treats_images_alike", False):
            return None
        batch = read_batch(self._data, indices)
        images = batch[0] if isinstance(batch, list) else batch
        if not isinstance(images, NDArray) or images.ndim != 4:
            return None
        return list(self._fn(*batch)) if isinstance(batch, list) else self._fn(batch)


class RecordFileDataset(Dataset):
    """The records of a `.rec` file, as bytes. Its `.idx` file must lie beside it."""

    def __init__(self, filename: str) -> None:
        self.filename = filename
        self.idx_file = os.path.splitext(filename)[0] + ".idx"
        self._record = recordio.MXIndexedRecordIO(self.idx_file, filename, "r")

    def __len__(self) -> int:
        return len(self._record.keys)

    def __getitem__(self, idx: Any) -> Any:
        key, entries = self._record.keys[idx], self._record._entries
        # By position, since keys may repeat; but programs also replace `keys` to choose records.
        is_as_read = len(entries) == len(self._record.keys) and entries[idx][0] == key
        return self._record._record_at(entries[idx][1] if is_as_read else self._record.idx[key])


class _DownloadedDataset(Dataset):
    """Samples of `(data, label)`, which `_get_data` reads from files in `root` or fetches there."""

    def __init__(self, root: str, transform: Callable[..., Any] | None) -> None:
        self._root = os.path.expanduser(root)
        self._transform = transform
        self._data: Any = None
        self._label: Any = None
        os.makedirs(self._root, exist_ok=True)
        self._get_data()

    def _get_data(self) -> None:
        raise NotImplementedError(f"{type(self).__name__} must define _get_data")

    def __len__(self) -> int:
        return len(self._label)

    def __getitem__(self, idx: Any) -> Any:
        sample = self._data[idx], self._label[idx]
        return sample if self._transform is None else self._transform(*sample)

    def _read_batch(self, indices: np.ndarray) -> Any:
        return _read_fields((self._data, self._label), indices) if self._transform is None else None
