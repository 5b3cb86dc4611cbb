"""The parts from which programs build loaders of their own, on queues between processes."""

from __future__ import annotations

import contextlib
import multiprocessing
import multiprocessing.queues
import pickle
from collections.abc import Callable
from multiprocessing.reduction import ForkingPickler
from typing import Any

from ...context import cpu, cpu_pinned
from .batching import _as_in_context


def rebuild_ndarray(pickled: bytes) -> Any:
    return pickle.loads(pickled)


def reduce_ndarray(data: Any) -> tuple[Callable[[bytes], Any], tuple[bytes]]:
    """A function and its arguments, which make the array again in another process."""
    return rebuild_ndarray, (pickle.dumps(data),)


rebuild_np_ndarray, reduce_np_ndarray = rebuild_ndarray, reduce_ndarray


class ConnectionWrapper:
    """One end of a pipe. Arrays need nothing more than it does by itself."""

    def __init__(self, conn: Any) -> None:
        self._conn = conn

    def __getattr__(self, name: str) -> Any:
        return getattr(vars(self).get("_conn"), name)


class Queue(multiprocessing.queues.Queue):
    def __init__(self, maxsize: int = 0) -> None:
        super().__init__(maxsize, ctx=multiprocessing.get_context())


class SimpleQueue(multiprocessing.queues.SimpleQueue):
    def __init__(self) -> None:
        super().__init__(ctx=multiprocessing.get_context())


def worker_loop_v1(
    dataset: Any, key_queue: Any, data_queue: Any, batchify_fn: Callable[[Any], Any]
) -> None:
    """Answers each `(number, indices)` with `(number, batch)`, until a number is None."""
    while (request := key_queue.get())[0] is not None:
        data_queue.put((request[0], batchify_fn([dataset[index] for index in request[1]])))


def fetcher_loop_v1(
    data_queue: Any,
    data_buffer: dict[int, Any],
    pin_memory: bool = False,
    pin_device_id: int = 0,
    data_buffer_lock: Any = None,
) -> None:
    """Files each `(number, batch)` in `data_buffer`, until a number is None."""
    context = cpu_pinned(pin_device_id) if pin_memory else cpu()
    while (answer := data_queue.get())[0] is not None:
        batch = _as_in_context(answer[1], context)
        with data_buffer_lock or contextlib.nullcontext():
            data_buffer[answer[0]] = batch


__all__ = [
    "ConnectionWrapper",
    "ForkingPickler",
    "Queue",
    "SimpleQueue",
    "fetcher_loop_v1",
    "worker_loop_v1",
    "rebuild_ndarray",
    "rebuild_np_ndarray",
    "reduce_ndarray",
    "reduce_np_ndarray",
]
