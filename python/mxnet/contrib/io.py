"""Gluon's data loaders as iterators for `Module`."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from .. import ndarray as nd
from ..io import DataBatch, DataDesc
from ..io.base import BatchSource

__all__ = ["DataLoaderIter"]


class DataLoaderIter(BatchSource):
    """The (data, label) batches of `loader`, in `dtype`. A short one is filled up with zeros."""

    def __init__(
        self,
        loader: Iterable[Any],
        data_name: str = "data",
        label_name: str = "softmax_label",
        dtype: Any = "float32",
    ) -> None:
        first = next(iter(loader), None)
        if first is None:
            raise ValueError("DataLoaderIter needs a loader with at least one batch")
        data, label = first
        super().__init__(len(data))
        self.provide_data = [DataDesc(data_name, data.shape, dtype)]
        self.provide_label = [DataDesc(label_name, label.shape, dtype)]
        self.dtype = dtype
        self._loader = loader
        self.reset()

    def reset(self) -> None:
        self._batches = iter(self._loader)

    def _filled(self, array: Any) -> Any:
        filled = nd.zeros((self.batch_size, *array.shape[1:]), dtype=self.dtype)
        filled[: len(array)] = array.as_nd_ndarray().astype(self.dtype)
        return filled

    def _read_batch(self) -> DataBatch | None:
        batch = next(self._batches, None)
        if batch is None:
            return None
        data, label = batch
        return DataBatch([self._filled(data)], [self._filled(label)], self.batch_size - len(data))
