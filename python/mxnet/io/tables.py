"""Batches from files that are read into memory whole."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np

from .. import ndarray as nd
from .._files import FilePath
from ..base import MXNetError
from .base import DataBatch, DataDesc, MXDataIter
from .files import read_csv, read_idx_array, read_libsvm
from .schedule import Schedule, part_of


class _TableIter(MXDataIter):
    def __init__(
        self,
        data: Any,
        labels: Any,
        order: np.ndarray,
        batch_size: int,
        last_batch: str,
        names: Sequence[str],
        dtype: Any,
    ) -> None:
        super().__init__(batch_size)
        if len(data) != len(labels):
            raise MXNetError(f"there are {len(data)} examples, but {len(labels)} labels")
        self._tables = (data, labels)
        self._order = order
        self._dtype = np.dtype(dtype or np.float32).type
        self._schedule = Schedule(batch_size, last_batch)
        self.provide_data, self.provide_label = (
            [DataDesc(name, (batch_size, *table.shape[1:]), self._dtype)]
            for name, table in zip(names, self._tables)
        )
        self.reset()

    def reset(self) -> None:
        self._schedule.start(self._order)

    def _read_batch(self) -> DataBatch | None:
        selection = self._schedule.next()
        if selection is None:
            return None
        data, label = (self._take(table, selection.rows) for table in self._tables)
        return DataBatch([data], [label], selection.pad, selection.rows.astype(np.uint64))

    def _take(self, table: Any, rows: np.ndarray) -> nd.NDArray:
        if isinstance(table, nd.NDArray):
            return nd.take(table, nd.array(rows, table.context, np.int64))
        return nd.array(table[rows], dtype=self._dtype)


class CSVIter(_TableIter):
    """Batches from a file of numbers with commas between them: one example of `data_shape` a line.

    Without `label_csv` the labels are zero. A short last batch is filled up from the first lines,
    and with `round_batch` the next epoch goes on from there.
    """

    def __init__(
        self,
        data_csv: FilePath,
        data_shape: Any,
        label_csv: FilePath | None = None,
        label_shape: Any = (1,),
        *,
        batch_size: int,
        round_batch: bool = True,
        dtype: Any = None,
        data_name: str = "data",
        label_name: str = "softmax_label",
        **others: Any,
    ) -> None:
        self._check_other_settings(others)
        data_shape, label_shape = (
            tuple(np.ravel(shape).tolist()) for shape in (data_shape, label_shape)
        )
        data = read_csv(data_csv, data_shape, dtype or np.float32)
        if label_csv in (None, "NULL"):
            labels = np.zeros((len(data), 1), data.dtype)
        else:
            labels = read_csv(label_csv or "", label_shape, data.dtype)
        super().__init__(
            data,
            labels[:, 0] if labels.shape[1:] == (1,) else labels,
            np.arange(len(data)),
            batch_size,
            "wrap" if round_batch else "pad",
            (data_name, label_name),
            dtype,
        )


class LibSVMIter(_TableIter):
    """CSR batches from a file with a label and `column:value` pairs on each line.

    Columns count from 0. With `label_libsvm`, the labels are the pairs of that file, as CSR rows of
    `label_shape`. A short last batch is filled up as in `CSVIter`.
    """

    def __init__(
        self,
        data_libsvm: FilePath,
        data_shape: Any,
        label_libsvm: FilePath | None = None,
        label_shape: Any = (1,),
        num_parts: int = 1,
        part_index: int = 0,
        *,
        batch_size: int,
        round_batch: bool = True,
        dtype: Any = None,
        data_name: str = "data",
        label_name: str = "softmax_label",
        **others: Any,
    ) -> None:
        self._check_other_settings(others)

        def read(path: FilePath, shape: Any) -> tuple[Any, Any]:
            if np.size(shape) != 1:
                raise MXNetError(f"the rows of {path} need a shape of one axis, not {shape}")
            width = int(np.ravel(shape)[0])
            labels, *parts = read_libsvm(path, width)
            whole = (len(labels), width)
            return labels, nd.sparse.csr_matrix(tuple(parts), whole, dtype=dtype or np.float32)

        labels, data = read(data_libsvm, data_shape)
        if label_libsvm not in (None, "NULL"):
            labels = read(label_libsvm or "", label_shape)[1]
        elif np.prod(label_shape) != 1:
            raise MXNetError(f"labels of the shape {label_shape} need a label_libsvm file")
        super().__init__(
            data,
            labels,
            np.array(part_of(range(len(data)), num_parts, part_index), np.int64),
            batch_size,
            "wrap" if round_batch else "pad",
            (data_name, label_name),
            dtype,
        )


class MNISTIter(_TableIter):
    """Batches from files in MNIST's format, with pixels divided by 256. It shuffles only once.

    An image is (1, height, width), or if `flat` a vector. A short last batch is left out.
    """

    _HINTS: ClassVar[set[str]] = {*MXDataIter._HINTS, "data_shape", "input_shape"}

    def __init__(
        self,
        image: FilePath = "./train-images-idx3-ubyte",
        label: FilePath = "./train-labels-idx1-ubyte",
        batch_size: int = 128,
        shuffle: bool = True,
        flat: bool = False,
        seed: int = 0,
        *,
        num_parts: int = 1,
        part_index: int = 0,
        dtype: Any = None,
        data_name: str = "data",
        label_name: str = "softmax_label",
        **others: Any,
    ) -> None:
        self._check_other_settings(others)
        pixels = read_idx_array(image, 3)[:, None] / np.float32(256)
        order = np.array(part_of(range(len(pixels)), num_parts, part_index), np.int64)
        if shuffle:
            np.random.default_rng(seed).shuffle(order)
        super().__init__(
            pixels.reshape(len(pixels), -1) if flat else pixels,
            read_idx_array(label, 1),
            order,
            batch_size,
            "discard",
            (data_name, label_name),
            dtype,
        )
