"""Forked processes that load batches, and last from one pass to the next.

- A worker answers every request, in order, even those of a pass that was abandoned. So what a
  dataset's own generator gives never depends on timing, and several passes can be under way.
- A thread of the worker takes requests in as they come, so the parent never waits to send one.
- A worker takes the same few file descriptors however many batches it has ready.
- A death, a time-out or an interrupt ends all the workers, and the next pass forks new ones.
"""

from __future__ import annotations

import contextlib
import multiprocessing
import os
import pickle
import queue
import random
import signal
import struct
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
from .mailbox import Letter, Mailbox

_NOTICE = struct.Struct("4q")  # a Letter
# Pipes alone do not show that the other side has died, since any child of either may hold them too.
_SECONDS_BETWEEN_CHECKS = 0.2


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


def _listen(pipe: Any, requests: queue.SimpleQueue[bytes]) -> None:
    with contextlib.suppress(EOFError, OSError):
        while True:
            requests.put(pipe.recv_bytes())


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


def timeout_error(timeout: float) -> Exception:
    return multiprocessing.TimeoutError(
        f"a DataLoader worker gave no batch in {timeout} seconds: if loading takes that long, "
        "raise the timeout"
    )


class _Ticket:
    """A claim to an answer. Dropping it frees the answer's memory, read or not."""

    def __init__(self, worker: _Worker) -> None:
        self.letter: Letter | None = None
        self._finished = worker.finished

    def __del__(self) -> None:
        if self.letter is not None:
            self._finished.append(self.letter)


class _Worker:
    def __init__(self, load: Callable[[Any], Any], stream: tuple[int, int]) -> None:
        self.finished: deque[Letter] = deque()  # the next request tells the worker of these
        self.mailbox = Mailbox()
        self._unanswered: deque[_Ticket] = deque()
        self._sending, self._receiving = threading.Lock(), threading.Lock()
        requests, self._requests = multiprocessing.Pipe(duplex=False)
        self._notices, notices = multiprocessing.Pipe(duplex=False)
        arguments = (load, requests, notices, os.getpid(), random.getstate(), stream)
        self.process = multiprocessing.get_context("fork").Process(
            target=self._serve, args=arguments, daemon=True
        )
        with requests, notices, _interrupts_deferred():  # until the worker has come to ignore them
            self.process.start()

    def _serve(
        self,
        load: Callable[[Any], Any],
        pipe: Any,
        notices: Any,
        parent: int,
        python_state: Any,
        stream: tuple[int, int],
    ) -> None:
        self._requests.close()
        self._notices.close()
        signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent answers Ctrl-C, and ends this
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGINT])
        requests: queue.SimpleQueue[bytes] = queue.SimpleQueue()
        threading.Thread(target=_listen, args=(pipe, requests), daemon=True).start()
        threading.Thread(target=_exit_with, args=(parent,), daemon=True).start()
        _reseed(python_state, stream)
        with contextlib.suppress(ConnectionError):
            while True:
                finished, request = pickle.loads(requests.get())
                for letter in finished:
                    self.mailbox.release(letter)
                try:
                    letter = self.mailbox.put(load(pickle.loads(request)))
                except BaseException as error:
                    letter = self.mailbox.put(_Failure(error))
                notices.send_bytes(_NOTICE.pack(*letter))

    def ask(self, request: bytes) -> _Ticket:
        ticket = _Ticket(self)
        with self._sending:
            finished = [self.finished.popleft() for _ in range(len(self.finished))]
            self._unanswered.append(ticket)
            with contextlib.suppress(OSError):  # `wait` reports the death, in its turn
                self._requests.send_bytes(pickle.dumps((finished, request)))
        return ticket

    def _take_notice(self, seconds: float) -> bool:
        with contextlib.suppress(EOFError, OSError):
            if self._notices.poll(seconds):
                letter = Letter(*_NOTICE.unpack(self._notices.recv_bytes()))
                self._unanswered.popleft().letter = letter
                return True
            return False
        self.process.join(seconds)
        return False

    def take_notices(self) -> None:
        """Frees what abandoned passes have left."""
        with self._receiving:
            while self._take_notice(0):
                pass

    def wait(self, ticket: _Ticket, timeout: float) -> Letter:
        """`timeout` is for each answer, since those to other passes may come first."""
        deadline = time.monotonic() + timeout
        while ticket.letter is None:
            with self._receiving:
                was_alive = self.process.is_alive()
                if ticket.letter or self._take_notice(min(timeout, _SECONDS_BETWEEN_CHECKS)):
                    deadline = time.monotonic() + timeout
                elif not was_alive:
                    raise self._death()
                elif time.monotonic() >= deadline:
                    raise timeout_error(timeout)
        return ticket.letter

    def _death(self) -> Exception:
        code = self.process.exitcode
        cause = f"was killed by signal {-code}" if code and code < 0 else f"exited with code {code}"
        return RuntimeError(
            f"a DataLoader worker {cause}: it may have run out of memory or crashed; "
            "try num_workers=0"
        )

    def stop(self) -> None:
        self.process.kill()
        self.process.join()
        self._requests.close()
        self._notices.close()
        self.mailbox.close()


def _stop_all(workers: list[_Worker], owner: int) -> None:
    if os.getpid() == owner:  # a child inherits them, and must leave them alone
        for worker in workers:
            worker.stop()


class ForkedWorkers:
    """`count` processes that compute `load(request)`. They end when this object is dropped."""

    def __init__(self, load: Callable[[Any], Any], count: int, generation: int) -> None:
        self.owner = os.getpid()
        self.members: list[_Worker] = []
        self.stop = weakref.finalize(self, _stop_all, self.members, self.owner)
        for number in range(count):
            self.members.append(_Worker(load, (generation, number)))

    @property
    def are_usable(self) -> bool:
        is_ours = self.owner == os.getpid() and self.stop.alive
        return is_ours and all(worker.process.is_alive() for worker in self.members)

    @contextlib.contextmanager
    def talking(self) -> Iterator[None]:
        """Ends the workers on any exception, since it may have left half a message in a pipe."""
        try:
            yield
        except BaseException:
            self.stop()
            raise


class ForkedPass:
    """Iterates over the answer to each request, with up to `prefetch` of them under way."""

    def __init__(
        self, workers: ForkedWorkers, requests: Iterator[Any], prefetch: int, timeout: float
    ) -> None:
        self._workers = workers
        self._requests = requests
        self._timeout = timeout
        self._turns = deque(workers.members)
        self._pending: deque[tuple[_Worker, _Ticket]] = deque()
        with workers.talking():
            for worker in workers.members:
                worker.take_notices()
        while len(self._pending) < prefetch and self._ask():
            pass

    def _ask(self) -> bool:
        request = next(self._requests, None)
        if request is None:
            return False
        pickled = bytes(ForkingPickler.dumps(request))
        with self._workers.talking():
            self._pending.append((self._turns[0], self._turns[0].ask(pickled)))
        self._turns.rotate(-1)
        return True

    def __iter__(self) -> ForkedPass:
        return self

    def __next__(self) -> Any:
        if not self._pending:
            raise StopIteration
        if os.getpid() != self._workers.owner:
            raise RuntimeError("this pass over a DataLoader belongs to another process: start one")
        if not self._workers.stop.alive:
            raise RuntimeError("an earlier error ended this DataLoader's workers: start a new pass")
        worker, ticket = self._pending[0]
        with self._workers.talking():
            letter = worker.wait(ticket, self._timeout)
        self._pending.popleft()
        try:
            batch = worker.mailbox.get(letter)
        finally:
            del ticket
            self._ask()
        if isinstance(batch, _Failure):
            raise batch.error from RuntimeError(f"in a DataLoader worker:\n\n{batch.trace}")
        return batch
