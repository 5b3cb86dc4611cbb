"""Batches from a dataset, loaded in this thread, in threads or in forked processes."""

from __future__ import annotations

import contextlib
import os
import pickle
import weakref
from collections.abc import Callable, Iterator
from functools import partial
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
    if not name.startswith("__"):
        from . import queues  # which imports much of multiprocessing

        if name in queues.__all__:
            return getattr(queues, name)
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


def _pickled(batchify_fn: Callable[[Any], Any]) -> bytes | None:
    with contextlib.suppress(Exception):  # a lambda reaches workers only by being inherited
        return pickle.dumps(batchify_fn)
    return None


def _load_in_modes(modes: tuple[bool, bool], *arguments: Any) -> Any:
    """`_load_batch` in a worker, under the NumPy modes in which the pass was started."""
    with np_shape(modes[0]), np_array(modes[1]):
        try:
            return _load_batch(*arguments)
        except (SystemExit, KeyboardInterrupt) as error:  # these would end a thread
            raise RuntimeError(f"the dataset raised {error!r}") from error


def _answer(dataset: Any, inherited_fn: Callable[[Any], Any], request: Any) -> Any:
    modes, indices, changed_fn = request
    batchify_fn = inherited_fn if changed_fn is None else pickle.loads(changed_fn)
    return _load_in_modes(modes, indices, batchify_fn, dataset)


class _Threads:
    """A pool of threads, which end when this object is dropped."""

    def __init__(self, count: int) -> None:
        from multiprocessing.pool import ThreadPool

        self._owner = os.getpid()
        pool = ThreadPool(count)
        self.apply_async = pool.apply_async
        weakref.finalize(self, pool.terminate)

    @property
    def are_usable(self) -> bool:
        return self._owner == os.getpid()


class _Pass:
    """What iterating over a loader gives."""

    def __init__(self, loader: DataLoader, batches: Iterator[Any]) -> None:
        self._loader = loader
        self._batches = batches
        self._reloads = loader.auto_reload

    def __len__(self) -> int:
        return len(self._loader)

    def __iter__(self) -> _Pass:
        return self

    def __next__(self) -> Any:
        loader = self._loader
        try:
            batch = next(self._batches)
        except StopIteration:
            if self._reloads and not loader._ahead:
                loader.refresh()
            self._reloads = False
            raise
        if loader._pin_memory:
            return _as_in_context(batch, cpu_pinned(loader._pin_device_id))
        return batch

    next = __next__


class DataLoader:
    """Iterates over batches of a dataset.

    Batches hold `batch_size` samples, in the order of `sampler`, or shuffled, or as they come;
    `last_batch` is as for `BatchSampler`. A `batch_sampler` takes the place of all four.
    `batchify_fn` makes a batch from a list of samples.

    With `num_workers`, that many processes (threads, with `thread_pool`) keep `prefetch` batches
    ready, by default two each. They start with the first pass and last as long as the loader, so
    each process has its own copy of the dataset as it was then. Each draws random numbers of its
    own, which follow from the parent's seeds. Waiting `timeout` seconds for a batch is an error.
    With `auto_reload`, workers start on each pass before it is asked for. `try_nopython` chose
    among the loaders of MXNet 2.0, and changes nothing.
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
        try_nopython: bool | None = None,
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
        self.auto_reload = auto_reload
        self._workers: Any = None
        self._generations = 0
        self._inherited_fn: bytes | None = None
        self._ahead: dict[int, Iterator[Any]] = {}  # by process, since a child cannot use it
        if auto_reload:
            self.refresh()

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_workers": None, "_ahead": {}}

    def __len__(self) -> int:
        return len(self._batch_sampler)

    def __iter__(self) -> Iterator[Any]:
        ahead = self._ahead.get(os.getpid())
        self.clean()
        return _Pass(self, ahead if ahead and self._workers.are_usable else self._start_pass())

    def refresh(self) -> None:
        """Has the workers start on the next pass now, in place of any that they had begun."""
        if self._num_workers:
            self._ahead = {os.getpid(): self._start_pass()}

    def clean(self) -> None:
        """Forgets any pass that was started ahead of time."""
        self._ahead = {}

    def _start_pass(self) -> Iterator[Any]:
        dataset, batchify_fn, sampler = self._dataset, self._batchify_fn, self._batch_sampler
        if not self._num_workers:
            return (_load_batch(indices, batchify_fn, dataset) for indices in sampler)
        modes = is_np_shape(), is_np_array()
        must_start = self._workers is None or not self._workers.are_usable
        if self._thread_pool:
            if must_start:
                self._workers = _Threads(self._num_workers)
            return _MultiWorkerIter(
                self._workers,
                batchify_fn,
                sampler,
                worker_fn=partial(_load_in_modes, modes),
                prefetch=self._prefetch,
                dataset=dataset,
                timeout=self._timeout,
            )
        from .workers import ForkedPass, ForkedWorkers

        prefetch, pickled_fn = max(self._prefetch, 1), _pickled(batchify_fn)
        if must_start:
            self._generations += 1
            self._inherited_fn = pickled_fn
            self._workers = ForkedWorkers(
                partial(_answer, dataset, batchify_fn),
                min(self._num_workers, prefetch),
                self._generations,
            )
        # MXNet sends the function with each request, so programs change it between epochs.
        changed_fn = None if pickled_fn == self._inherited_fn else pickled_fn
        requests = ((modes, indices, changed_fn) for indices in sampler)
        return ForkedPass(self._workers, requests, prefetch, self._timeout)


class DataLoaderV1(DataLoader):
    """The name of MXNet's earlier loader, whose arguments are the first of `DataLoader`'s."""
