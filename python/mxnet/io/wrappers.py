"""Iterators that draw on other iterators."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

from .base import BatchSource, DataBatch, DataDesc
from .threads import Threads

Renamings = Sequence[Mapping[str, str]] | None


def _next_or_none(source: Any) -> DataBatch | None:
    try:
        return source.next()
    except StopIteration:
        return None


class ResizeIter(BatchSource):
    """Epochs of exactly `size` batches from `data_iter`, which starts over whenever it runs out.

    Without `reset_internal`, each epoch goes on from where the one before stopped.
    """

    def __init__(self, data_iter: Any, size: int, reset_internal: bool = True) -> None:
        super().__init__(data_iter.batch_size)
        self.data_iter = data_iter
        self.size = size
        self.reset_internal = reset_internal
        self.cur = 0
        self.provide_data = data_iter.provide_data
        self.provide_label = data_iter.provide_label
        if hasattr(data_iter, "default_bucket_key"):
            self.default_bucket_key = data_iter.default_bucket_key

    def reset(self) -> None:
        self.cur = 0
        if self.reset_internal:
            self.data_iter.reset()

    def _read_batch(self) -> DataBatch | None:
        if self.cur >= self.size:
            return None
        self.cur += 1
        if (batch := _next_or_none(self.data_iter)) is not None:
            return batch
        self.data_iter.reset()
        return _next_or_none(self.data_iter)


def _renamed(inputs: list[Any], renamings: Renamings) -> list[Any]:
    if renamings is None:
        return [entry for entries in inputs for entry in entries or ()]
    return [
        DataDesc(names[entry[0]], entry[1], **getattr(entry, "__dict__", {}))
        for entries, names in zip(inputs, renamings, strict=True)
        for entry in entries or ()
    ]


class PrefetchingIter(BatchSource):
    """Joins the batches of one or more iterators, each of which runs a batch ahead in a thread.

    `rename_data` and `rename_label` hold a dict from old names to new for each iterator.
    """

    def __init__(
        self, iters: Any, rename_data: Renamings = None, rename_label: Renamings = None
    ) -> None:
        self.iters = list(iters) if isinstance(iters, list | tuple) else [iters]
        self.rename_data = rename_data
        self.rename_label = rename_label
        self._threads = Threads(len(self.iters))
        super().__init__(self.provide_data[0][1][0])
        self._fetch()

    @property
    def provide_data(self) -> list[Any]:
        return _renamed([source.provide_data for source in self.iters], self.rename_data)

    @property
    def provide_label(self) -> list[Any]:
        return _renamed([source.provide_label for source in self.iters], self.rename_label)

    def _fetch(self) -> None:
        self._coming = [
            self._threads.submit(partial(_next_or_none, source)) for source in self.iters
        ]

    def reset(self) -> None:
        for task in self._coming:
            task.wait()  # an iterator cannot be reset while it works
        for source in self.iters:
            source.reset()
        self._fetch()

    def _read_batch(self) -> DataBatch | None:
        parts = [part for task in self._coming if (part := task.result()) is not None]
        if not parts:
            return None
        if len(parts) != len(self.iters) or len({part.pad or 0 for part in parts}) != 1:
            raise AssertionError("the iterators do not have the same number of examples")
        first = parts[0]
        data = [array for part in parts for array in part.data]
        labels = [array for part in parts for array in part.label or ()]
        batch = DataBatch(data, labels, first.pad, first.index, getattr(first, "bucket_key", None))
        batch.provide_data = self._described(parts, "provide_data", self.rename_data)
        batch.provide_label = self._described(parts, "provide_label", self.rename_label)
        self._fetch()
        return batch

    def _described(self, parts: list[DataBatch], name: str, renamings: Renamings) -> list[Any]:
        """A batch that describes itself, as a bucket's does, knows better than its iterator."""
        inputs = [
            getattr(part, name, None) or getattr(source, name)
            for part, source in zip(parts, self.iters)
        ]
        return _renamed(inputs, renamings)
