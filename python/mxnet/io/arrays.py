"""Batches from arrays in memory."""

from __future__ import annotations

import warnings
from typing import Any

import numpy as np

from .. import ndarray as nd
from .base import BatchSource, DataBatch, DataDesc
from .schedule import Schedule
from .utils import _has_instance, _init_data, gather


class NDArrayIter(BatchSource):
    """Batches of `data` and `label`: each an array, or a list or dict of arrays.

    With `last_batch_handle="pad"` a short last batch is filled up from the first examples, with
    "discard" it is left out, and with "roll_over" it opens the next epoch. Shuffling draws on
    NumPy's global generator. The "N" of `layout` marks the axis that counts examples. Memory maps
    and HDF5 data sets stay on disk, and are read a batch at a time.
    """

    def __init__(
        self,
        data: Any,
        label: Any = None,
        batch_size: int = 1,
        shuffle: bool = False,
        last_batch_handle: str = "pad",
        data_name: str = "data",
        label_name: str = "softmax_label",
        layout: str = "NCHW",
    ) -> None:
        super().__init__(batch_size)
        self.data = _init_data(data, False, data_name)
        self.label = _init_data(label, True, label_name)
        self.layout = layout
        self.shuffle = shuffle
        self.last_batch_handle = last_batch_handle
        self.data_list = [source for _, source in self.data + self.label]
        is_csr = _has_instance(self.data + self.label, nd.sparse.CSRNDArray)
        if is_csr and last_batch_handle != "discard":
            raise NotImplementedError("as in MXNet, CSR arrays need last_batch_handle='discard'")
        self.num_source = len(self.data_list)
        self._axis = DataDesc.get_batch_axis(layout)
        self.num_data = self._count_examples()
        self.idx = np.arange(self.num_data)
        self._order = self.idx.copy()
        self._schedule = Schedule(batch_size, last_batch_handle)
        self.reset()

    def _count_examples(self) -> int:
        shapes = {name: source.shape for name, source in self.data + self.label}
        counts = [shape[self._axis : self._axis + 1] for shape in shapes.values()]
        problem = (
            f"the arrays must agree on the 'N' axis of layout {self.layout!r}, "
            f"but their shapes are {shapes}"
        )
        if not all(counts) or min(counts) < counts[0]:
            raise ValueError(problem)
        if max(counts) > counts[0]:
            warnings.warn(f"{problem}: only {counts[0][0]} examples are used", stacklevel=3)
        return counts[0][0]

    def _describe(self, sources: list[tuple[str, Any]]) -> list[DataDesc]:
        axis = self._axis
        return [
            DataDesc(
                name,
                (*source.shape[:axis], self.batch_size, *source.shape[axis + 1 :]),
                np.float32 if isinstance(source, np.ndarray) else source.dtype,
                self.layout,
            )
            for name, source in sources
        ]

    @property
    def provide_data(self) -> list[DataDesc]:
        return self._describe(self.data)

    @property
    def provide_label(self) -> list[DataDesc]:
        return self._describe(self.label)

    @property
    def cursor(self) -> int:
        """Where in the epoch the current batch starts."""
        return self._schedule.position - self.batch_size

    @cursor.setter
    def cursor(self, start: int) -> None:
        self._schedule.position = start + self.batch_size

    def reset(self) -> None:
        self._start_epoch(carry_over=True)

    def hard_reset(self) -> None:
        """Starts another epoch, and forgets any examples that were held back."""
        self._start_epoch(carry_over=False)

    def _start_epoch(self, carry_over: bool) -> None:
        if self.shuffle:
            # The permutations compound, so that a seeded run visits examples in MXNet's order.
            np.random.shuffle(self.idx)
            self._order = self._order[self.idx]
        self._schedule.start(self._order, carry_over)

    def _read_batch(self) -> DataBatch | None:
        selection = self._schedule.next()
        if selection is None:
            return None
        arrays = [gather(source, selection.rows, self._axis) for source in self.data_list]
        return DataBatch(arrays[: len(self.data)], arrays[len(self.data) :], selection.pad)
