"""Threads that work ahead for iterators.

Unlike those of `concurrent.futures`, they do not hold up the interpreter's exit, go on serving
other threads after the main one has ended, and are replaced in a forked child.
"""

from __future__ import annotations

import os
import queue
import threading
import weakref
from collections.abc import Callable
from typing import Generic, TypeVar

_Result = TypeVar("_Result")


class Task(Generic[_Result]):
    """A call that some thread will make."""

    def __init__(self, work: Callable[[], _Result]) -> None:
        self.work = work
        self._process = os.getpid()
        self._is_wanted = True
        self._done = threading.Event()
        self._value: _Result
        self._error: BaseException | None = None

    @property
    def is_inherited(self) -> bool:
        """Whether it was given to a thread of the parent process, and so will never finish."""
        return self._process != os.getpid()

    def run(self) -> None:
        try:
            if self._is_wanted:
                self._value = self.work()
        except BaseException as error:
            self._error = error
        self._done.set()

    def cancel(self) -> None:
        """Spares the work, unless it has begun. There may then be no result."""
        self._is_wanted = False

    def wait(self) -> None:
        """Returns when no thread is working on it, or will."""
        if not self.is_inherited:
            self._done.wait()

    def result(self) -> _Result:
        """Waits, and returns or raises what the call did."""
        if self.is_inherited:
            raise RuntimeError("this iterator was reading ahead in another process: reset() it")
        self._done.wait()
        if self._error is not None:
            raise self._error
        return self._value


def _serve(tasks: queue.SimpleQueue[Task | None]) -> None:
    while (task := tasks.get()) is not None:
        task.run()
        del task  # its result would stay in memory while this waits
    tasks.put(None)  # for the next thread


class Threads:
    """`count` threads, which end when this object is dropped."""

    def __init__(self, count: int) -> None:
        self._count = count
        self._start()

    def _start(self) -> None:
        self._process = os.getpid()
        self._tasks: queue.SimpleQueue[Task | None] = queue.SimpleQueue()
        weakref.finalize(self, self._tasks.put, None)
        for _ in range(self._count):
            threading.Thread(target=_serve, args=(self._tasks,), daemon=True).start()

    def submit(self, work: Callable[[], _Result]) -> Task[_Result]:
        if self._process != os.getpid():
            self._start()
        task = Task(work)
        self._tasks.put(task)
        return task
