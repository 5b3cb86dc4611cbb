"""Forked processes that load batches.

The processes last for one pass, so an abandoned pass leaves nothing for the next to drain. Requests
and batches travel through mailboxes: nameless files in memory, which vanish with their last user.
The pipes carry only one-byte signals, so that neither side ever blocks on writing.
"""

from __future__ import annotations

import contextlib
import mmap
import multiprocessing
import os
import pickle
import random
import signal
import tempfile
import threading
import time
import traceback
import weakref
from collections import deque
from collections.abc import Callable, Iterator
from multiprocessing.reduction import ForkingPickler
from typing import Any

import numpy as np

from ... import ndarray as nd
from ... import random as mx_random
from ...context import cpu
from ...ndarray import NDArray
from .batching import from_host

_WORD = 8
# Pipes alone do not show that the other side has died, since any child of either may hold them too.
_SECONDS_BETWEEN_CHECKS = 0.2


class _BatchPickler(ForkingPickler):
    """Leaves arrays out of the pickle, and notes where their elements are to follow it."""

    def __init__(self, file: Any) -> None:
        super().__init__(file, pickle.HIGHEST_PROTOCOL)
        self.arrays: list[np.ndarray] = []
        self._size = 0

    def persistent_id(self, item: Any) -> Any:
        if not isinstance(item, NDArray) or item.stype != "default":
            return None
        values, offset = item.asnumpy(), self._size
        self.arrays.append(values)
        self._size += _aligned(values.nbytes)
        return offset, values.shape, values.dtype, type(item) is not NDArray


class _BatchUnpickler(pickle.Unpickler):
    def __init__(self, contents: Any) -> None:
        contents.seek(0)
        self._contents = contents
        self._start = int.from_bytes(contents.read(_WORD), "little")
        super().__init__(contents)

    def persistent_load(self, entry: Any) -> NDArray:
        offset, shape, dtype, is_numpy = entry
        if 0 in shape:
            values = np.empty(shape, dtype)
        else:
            values = np.ndarray(shape, dtype, self._contents, self._start + offset)
        return from_host(values, is_numpy)


class _Mailbox:
    """Holds one object at a time: where its pickle ends, the pickle, and its arrays' elements."""

    def __init__(self) -> None:
        if hasattr(os, "memfd_create"):
            self._file: Any = os.fdopen(os.memfd_create("glueball-batch"), "r+b")
        else:
            self._file = tempfile.TemporaryFile()  # noqa: SIM115
        self._map: mmap.mmap | None = None

    def put(self, message: Any) -> None:
        file = self._file
        file.seek(_WORD)
        pickler = _BatchPickler(file)
        pickler.dump(message)
        start = file.seek(_aligned(file.tell()))
        for array in pickler.arrays:
            file.write(array.reshape(-1).view(np.uint8))
            file.write(bytes(_aligned(array.nbytes) - array.nbytes))
        file.seek(0)
        file.write(start.to_bytes(_WORD, "little"))
        file.flush()

    def get(self) -> Any:
        if self._map is None or len(self._map) < self._map.size():
            self._map = mmap.mmap(self._file.fileno(), 0, access=mmap.ACCESS_READ)
        return _BatchUnpickler(self._map).load()

    def close(self) -> None:
        self._map = None
        self._file.close()


def _aligned(size: int) -> int:
    return -(-size // _WORD) * _WORD


class _Failure:
    """An exception in a worker, in a form that can always be sent."""

    def __init__(self, error: BaseException) -> None:
        self.trace = "".join(traceback.format_exception(error))
        self.error: BaseException = RuntimeError(f"{type(error).__name__}: {error}")
        # A StopIteration would pass for the end of the data.
        if isinstance(error, Exception) and not isinstance(error, StopIteration):
            with contextlib.suppress(Exception):
                self.error = pickle.loads(pickle.dumps(error))


def _reseed(python_state: Any, stream: tuple[int, int]) -> None:
    """Gives each generator a stream of its own, which still follows from the parent's seed."""

    def seed_from(number: Any) -> int:
        return int(np.random.SeedSequence([int(number), *stream]).generate_state(1)[0])

    random.setstate(python_state)
    random.seed(seed_from(random.getrandbits(32)))
    np.random.seed(seed_from(np.random.randint(2**31)))
    mx_random.seed(seed_from(nd.random.randint(0, 2**31 - 1, ctx=cpu()).asscalar()))


def _exit_with(parent: int) -> None:
    while os.getppid() == parent:
        time.sleep(_SECONDS_BETWEEN_CHECKS)
    os._exit(1)


@contextlib.contextmanager
def _interrupts_deferred() -> Iterator[None]:
    previous = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, previous)


class _Worker:
    """Answers requests in order, and has at most `depth` of them at once."""

    def __init__(self, load: Callable[[Any], Any], depth: int, stream: tuple[int, int]) -> None:
        self._mailboxes = deque(_Mailbox() for _ in range(depth))
        self._asked: deque[_Mailbox] = deque()
        self._pipe, far_end = multiprocessing.Pipe()
        self._parent = os.getpid()
        self._process = multiprocessing.get_context("fork").Process(
            target=self._serve, args=(load, far_end, random.getstate(), stream), daemon=True
        )
        with far_end, _interrupts_deferred():  # until the worker has come to ignore them
            self._process.start()

    def _serve(
        self, load: Callable[[Any], Any], pipe: Any, python_state: Any, stream: tuple[int, int]
    ) -> None:
        self._pipe.close()
        signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent answers Ctrl-C, and ends this
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGINT])
        threading.Thread(target=_exit_with, args=(self._parent,), daemon=True).start()
        _reseed(python_state, stream)
        with contextlib.suppress(EOFError, ConnectionError):
            while pipe.recv_bytes():
                mailbox = self._mailboxes[0]
                self._mailboxes.rotate(-1)
                try:
                    mailbox.put(load(mailbox.get()))
                except BaseException as error:
                    mailbox.put(_Failure(error))
                pipe.send_bytes(b".")

    def ask(self, request: Any) -> None:
        self._asked.append(self._mailboxes[0])
        self._mailboxes.rotate(-1)
        self._asked[-1].put(request)
        with contextlib.suppress(ConnectionError):  # `answer` reports the death, in its turn
            self._pipe.send_bytes(b".")

    def answer(self, timeout: float) -> Any:
        if os.getpid() != self._parent:
            raise RuntimeError("this pass over a DataLoader belongs to another process: start one")
        deadline = time.monotonic() + timeout
        while (
            not self._pipe.poll(min(timeout, _SECONDS_BETWEEN_CHECKS)) and self._process.is_alive()
        ):
            if time.monotonic() >= deadline:
                raise timeout_error(timeout)
        with contextlib.suppress(EOFError, ConnectionError):
            if self._pipe.poll() and self._pipe.recv_bytes():
                return self._asked.popleft().get()
        self._process.join(timeout)
        code = self._process.exitcode
        cause = f"was killed by signal {-code}" if code and code < 0 else f"exited with code {code}"
        raise RuntimeError(
            f"a DataLoader worker {cause}: it may have run out of memory or crashed; "
            "try num_workers=0"
        )

    def stop(self) -> None:
        # Later workers inherit this object, and must not end their sibling.
        if os.getpid() != self._parent:
            return
        self._process.kill()
        self._process.join()
        self._pipe.close()
        for mailbox in self._mailboxes:
            mailbox.close()


def timeout_error(timeout: float) -> Exception:
    return multiprocessing.TimeoutError(
        f"a DataLoader worker gave no batch in {timeout} seconds: if loading takes that long, "
        "raise the timeout"
    )


def _stop_all(workers: list[_Worker]) -> None:
    for worker in workers:
        worker.stop()


class ForkedPass:
    """Iterates over `load(request)` for each request, with up to `prefetch` of them under way."""

    def __init__(
        self,
        load: Callable[[Any], Any],
        requests: Any,
        count: int,
        prefetch: int,
        timeout: float,
        epoch: int,
    ) -> None:
        self._sampler = requests
        self._requests: Iterator[Any] = iter(requests)
        self._timeout = timeout
        self._workers: list[_Worker] = []
        self._stop = weakref.finalize(self, _stop_all, self._workers)
        count = min(count, prefetch)
        for number in range(count):
            self._workers.append(_Worker(load, -(-prefetch // count), (epoch, number)))
        self._turns = deque(self._workers)
        self._pending: deque[_Worker] = deque()
        for _ in range(prefetch):
            self._ask()

    def _ask(self) -> None:
        request = next(self._requests, None)
        if request is not None:
            self._turns[0].ask(request)
            self._pending.append(self._turns[0])
            self._turns.rotate(-1)

    def __len__(self) -> int:
        return len(self._sampler)

    def __iter__(self) -> ForkedPass:
        return self

    def __next__(self) -> Any:
        if not self._pending:
            self._stop()
            raise StopIteration
        try:
            batch = self._pending.popleft().answer(self._timeout)
            self._ask()
        except BaseException:
            self._pending.clear()
            self._stop()
            raise
        if isinstance(batch, _Failure):
            raise batch.error from RuntimeError(f"in a DataLoader worker:\n\n{batch.trace}")
        return batch

    next = __next__
