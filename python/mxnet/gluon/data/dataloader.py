"""Batches from a dataset, loaded in this thread, in threads or in forked processes."""

from __future__ import annotations

import os
import pickle
import weakref
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from ...context import cpu_pinned
from ...util import is_np_array, is_np_shape, np_array, np_shape
from .batching import _as_in_context, default_batchify_fn
from .dataset import read_batch
from .sampler import BatchSampler, RandomSampler, SequentialSampler

__all__ = ["DataLoader"]

# Batches reach shared memory on their way out of a worker, wherever they were made.
default_mp_batchify_fn = default_batchify_fn


def __getattr__(name: str) -> Any:
    if name == "ForkingPickler":  # libraries import it from here
        from multiprocessing.reduction import ForkingPickler

        return ForkingPickler
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def _load_batch(indices: Any, batchify_fn: Callable[[Any], Any], dataset: Any) -> Any:
    if batchify_fn is default_batchify_fn and isinstance(indices[0], int | np.integer):
        rows = np.asarray(indices)
        batch = read_batch(dataset, rows) if rows.dtype.kind == "i" else None
        if batch is not None:
            return batch
    return batchify_fn([dataset[index] for index in indices])


class _MultiWorkerIter:
    """One pass through a pool with `apply_async`. Libraries extend it, and use its attributes.

    Without a `dataset`, the pool's processes hold their own and return pickles.
    """

    def __init__(
        self,
        worker_pool: Any,
        batchify_fn: Callable[[Any], Any],
        batch_sampler: Any,
        pin_memory: bool = False,
        pin_device_id: int = 0,
        worker_fn: Callable[..., Any] = _load_batch,
        prefetch: int = 0,
        dataset: Any = None,
        data_loader: Any = None,
        timeout: float = 120,
    ) -> None:
        self._worker_pool = worker_pool
        self._batchify_fn = batchify_fn
        self._batch_sampler = batch_sampler
        self._pinned = cpu_pinned(pin_device_id) if pin_memory else None
        self._worker_fn = worker_fn
        self._dataset = dataset
        self._data_loader = data_loader
        self._timeout = timeout
        self._iter = iter(batch_sampler)
        self._data_buffer: dict[int, Any] = {}
        self._sent_idx = 0
        for _ in range(prefetch):
            self._push_next()

    def _push_next(self) -> None:
        indices = next(self._iter, None)
        if indices is not None:
            arguments = (indices, self._batchify_fn, self._dataset)
            self._data_buffer[self._sent_idx] = self._worker_pool.apply_async(
                self._worker_fn, arguments
            )
            self._sent_idx += 1

    def __len__(self) -> int:
        return len(self._batch_sampler)

    def __iter__(self) -> _MultiWorkerIter:
        return self

    def __next__(self) -> Any:
        self._push_next()
        if not self._data_buffer:
            raise StopIteration
        result = self._data_buffer.pop(min(self._data_buffer))
        result.wait(self._timeout)
        if not result.ready():
            from .workers import timeout_error

            raise timeout_error(self._timeout)
        try:
            batch = result.get() if self._dataset is not None else pickle.loads(result.get())
        except StopIteration as error:
            raise RuntimeError("the dataset raised StopIteration") from error
        return _as_in_context(batch, self._pinned) if self._pinned else batch

    def next(self) -> Any:
        return self.__next__()


class DataLoader:
    """Iterates over batches of a dataset.

    Batches hold `batch_size` samples, in the order of `sampler`, or shuffled, or as they come;
    `last_batch` is as for `BatchSampler`. A `batch_sampler` takes the place of all four.
    `batchify_fn` makes a batch from a list of samples.

    With `num_workers`, that many processes (threads, with `thread_pool`) keep `prefetch` batches
    ready, by default two each. Each process draws random numbers of its own, which follow from the
    parent's seeds. Waiting `timeout` seconds for a batch is an error. With `auto_reload`, workers
    start on each pass before it is asked for.
    """

    def __init__(
        self,
        dataset: Any,
        batch_size: int | None = None,
        shuffle: bool = False,
        sampler: Any = None,
        last_batch: str | None = None,
        batch_sampler: Any = None,
        batchify_fn: Callable[[Any], Any] | None = None,
        num_workers: int = 0,
        pin_memory: bool = False,
        pin_device_id: int = 0,
        prefetch: int | None = None,
        thread_pool: bool = False,
        timeout: float = 120,
        auto_reload: bool = False,
    ) -> None:
        if batch_sampler is None:
            if batch_size is None:
                raise ValueError("a DataLoader needs a batch_size or a batch_sampler")
            if sampler is None:
                sampler = (RandomSampler if shuffle else SequentialSampler)(len(dataset))
            elif shuffle:
                raise ValueError("shuffle cannot be used with a sampler, which decides the order")
            batch_sampler = BatchSampler(sampler, batch_size, last_batch or "keep")
        elif shuffle or any(given is not None for given in (batch_size, sampler, last_batch)):
            raise ValueError("a batch_sampler replaces batch_size, shuffle, sampler and last_batch")
        if timeout <= 0:
            raise AssertionError(f"timeout must be positive, got {timeout}")
        self._dataset = dataset
        self._batch_sampler = batch_sampler
        self._batchify_fn = default_batchify_fn if batchify_fn is None else batchify_fn
        self._num_workers = max(num_workers, 0)
        self._prefetch = max(2 * self._num_workers if prefetch is None else int(prefetch), 0)
        self._pin_memory = pin_memory
        self._pin_device_id = pin_device_id
        self._thread_pool = thread_pool
        self._timeout = timeout
        self._auto_reload = auto_reload
        self._passes = 0
        self._ahead: dict[int, Iterator[Any]] = {}  # by process, since a child cannot use it
        self.refresh()

    def __len__(self) -> int:
        return len(self._batch_sampler)

    def __iter__(self) -> Iterator[Any]:
        current = self._ahead.get(os.getpid())
        if current is None:
            current = self._start_pass()
        self.refresh()
        return current

    def refresh(self) -> None:
        """With `auto_reload`, starts the next pass afresh, as after a change to the dataset."""
        if self._auto_reload and self._num_workers:
            self._ahead = {os.getpid(): self._start_pass()}

    def clean(self) -> None:
        """Ends any pass that was started ahead of time."""
        self._ahead = {}

    def _start_pass(self) -> Iterator[Any]:
        dataset, batchify = self._dataset, self._batchify_fn
        if self._num_workers and self._thread_pool:
            return self._start_threads()

        def load(indices: Any) -> Any:
            return _load_batch(indices, batchify, dataset)

        batches: Iterator[Any]
        if self._num_workers:
            from .workers import ForkedPass

            self._passes += 1
            batches = ForkedPass(
                load,
                self._batch_sampler,
                self._num_workers,
                max(self._prefetch, 1),
                self._timeout,
                self._passes,
            )
        else:
            batches = (load(indices) for indices in self._batch_sampler)
        if not self._pin_memory:
            return batches
        pinned = cpu_pinned(self._pin_device_id)
        return (_as_in_context(batch, pinned) for batch in batches)

    def _start_threads(self) -> Iterator[Any]:
        from multiprocessing.pool import ThreadPool

        shapes, arrays = is_np_shape(), is_np_array()

        def load(*arguments: Any) -> Any:
            with np_shape(shapes), np_array(arrays):
                try:
                    return _load_batch(*arguments)
                except (SystemExit, KeyboardInterrupt) as error:  # these would end the thread
                    raise RuntimeError(f"the dataset raised {error!r}") from error

        pool = ThreadPool(self._num_workers)
        batches = _MultiWorkerIter(
            pool,
            self._batchify_fn,
            self._batch_sampler,
            self._pin_memory,
            self._pin_device_id,
            load,
            self._prefetch,
            self._dataset,
            timeout=self._timeout,
        )
        weakref.finalize(batches, pool.terminate)
        return batches
