"""The iterator protocol: descriptions of inputs, batches, and the base class."""

from __future__ import annotations

from collections import namedtuple
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np


class DataDesc(namedtuple("DataDesc", ["name", "shape"])):
    """One input of a network. It unpacks as `(name, shape)`, and also has a dtype and a layout."""

    dtype: Any
    layout: str | None

    def __new__(
        cls, name: str, shape: Sequence[int], dtype: Any = np.float32, layout: str | None = "NCHW"
    ) -> DataDesc:
        description = super().__new__(cls, name, shape)
        description.dtype = dtype
        description.layout = layout
        return description

    def __repr__(self) -> str:
        return f"DataDesc[{self.name},{self.shape},{self.dtype},{self.layout}]"

    @staticmethod
    def get_batch_axis(layout: str | None) -> int:
        """The position of "N" in a layout: 0 without a layout, and -1 if it has no batch axis."""
        return 0 if layout is None else layout.find("N")

    @staticmethod
    def get_list(shapes: Iterable[Any], types: Iterable[Any] | None) -> list[DataDesc]:
        """Joins `(name, shape)` pairs with `(name, dtype)` pairs. The default dtype is float32."""
        dtypes = None if types is None else dict(types)
        return [
            DataDesc(name, shape, np.float32 if dtypes is None else dtypes[name])
            for name, shape in shapes
        ]


class DataBatch:
    """Lists of data and label arrays. The last `pad` examples only fill the batch up."""

    def __init__(
        self,
        data: Any,
        label: Any = None,
        pad: int | None = None,
        index: Any = None,
        bucket_key: Any = None,
        provide_data: Any = None,
        provide_label: Any = None,
    ) -> None:
        for role, arrays in (("data", data), ("label", label)):
            if arrays is not None and not isinstance(arrays, list | tuple):
                raise AssertionError(
                    f"a batch's {role} must be a list of arrays, not {type(arrays).__name__}"
                )
        self.data, self.provide_data = data, provide_data
        self.label, self.provide_label = label, provide_label
        self.index = index  # which samples these are
        self.pad = pad  # how many of the last ones only fill the batch
        self.bucket_key = bucket_key

    def __str__(self) -> str:
        data = [array.shape for array in self.data]
        label = [array.shape for array in self.label] if self.label else None
        return f"{type(self).__name__}: data shapes: {data} label shapes: {label}"


class DataIter:
    """The base of iterators. A subclass overrides `next`, or `iter_next` and the `get` methods.

    It also offers `provide_data` and `provide_label`, which are lists of `DataDesc`.
    """

    def __init__(self, batch_size: int = 0) -> None:
        self.batch_size = batch_size

    def __iter__(self) -> DataIter:
        return self

    def __next__(self) -> DataBatch:
        return self.next()

    def next(self) -> DataBatch:
        """Returns the next batch, or raises StopIteration at the end of the epoch."""
        if not self.iter_next():
            raise StopIteration
        return DataBatch(self.getdata(), self.getlabel(), self.getpad(), self.getindex())

    def reset(self) -> None:
        """Starts another epoch."""

    def iter_next(self) -> Any:
        """Moves to the next batch, and says whether there is one."""

    def getdata(self) -> Any:
        """The data arrays of the current batch."""

    def getlabel(self) -> Any:
        """The label arrays of the current batch."""

    def getindex(self) -> Any:
        """The identifiers of the current batch's examples, if they have any."""

    def getpad(self) -> Any:
        """How many examples of the current batch only fill it up."""


class BatchSource(DataIter):
    """An iterator that is defined by `_read_batch`, and offers both halves of the protocol."""

    _batch: DataBatch

    def _read_batch(self) -> DataBatch | None:
        """Returns None at the end of the epoch."""
        raise NotImplementedError

    def iter_next(self) -> bool:
        batch = self._read_batch()
        if batch is not None:
            self._batch = batch
        return batch is not None

    def next(self) -> DataBatch:
        if not self.iter_next():
            raise StopIteration
        return self._batch

    def getdata(self) -> Any:
        return self._batch.data

    def getlabel(self) -> Any:
        return self._batch.label

    def getindex(self) -> Any:
        return self._batch.index

    def getpad(self) -> Any:
        return self._batch.pad
