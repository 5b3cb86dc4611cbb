"""Times operators and plan steps, follows memory, and takes scopes and counters of your own.

mx.profiler.set_config(profile_all=True, filename="trace.json")
mx.profiler.set_state("run")
...
mx.profiler.set_state("stop")
print(mx.profiler.dumps())  # a table of totals
mx.profiler.dump()  # a trace for Perfetto or chrome://tracing
"""

from __future__ import annotations

import atexit
import contextlib
import os
from collections.abc import Iterator
from typing import Any

from . import _core
from .base import MXNetError, MXNetNotImplementedError, MXNetValueError, printable_lines

atexit.register(_core.end_profile)


def _require_worker(profile_process: str) -> None:
    if profile_process != "worker":
        raise MXNetNotImplementedError(
            f"only profile_process='worker' is supported, got {profile_process!r}"
        )


def set_config(**kwargs: Any) -> None:
    """Sets what is recorded and where it goes. What is left out takes its default.

    `filename` names the trace. `profile_imperative` covers eager operators, `profile_symbolic` the
    steps of plans, `profile_memory` the bytes in use, and `profile_all` all three. With
    `continuous_dump`, a trace that has not been dumped is written at exit. Totals are always kept,
    whatever `aggregate_stats` says.
    """
    _require_worker(kwargs.get("profile_process", "worker"))
    _core.configure_profiler(
        {
            key: os.fsencode(value if key == "filename" else str(value))
            for key, value in kwargs.items()
        }
    )


def set_state(state: str = "stop", profile_process: str = "worker") -> None:
    """Starts recording with "run", and ends it with "stop"."""
    _require_worker(profile_process)
    if state not in ("run", "stop"):
        raise MXNetValueError(f"expected the state 'run' or 'stop', got {state!r}")
    _core.run_profiler(state == "run")


def pause(profile_process: str = "worker") -> None:
    """Records nothing until `resume`."""
    _require_worker(profile_process)
    _core.pause_profiler(True)


def resume(profile_process: str = "worker") -> None:
    """Ends a `pause`."""
    _require_worker(profile_process)
    _core.pause_profiler(False)


def dump(finished: bool = True, profile_process: str = "worker") -> None:
    """Writes the trace so far. If `finished`, recording stops and the next trace starts empty."""
    _require_worker(profile_process)
    _core.save_profile(bool(finished))


def dumps(
    reset: bool = False, format: str = "table", sort_by: str = "total", ascending: bool = False
) -> str:
    """The totals, as a "table" or as "json", sorted by "total", "avg", "min", "max" or "count"."""
    return printable_lines(_core.profile_totals(format, sort_by, bool(ascending), bool(reset)))


def profiler_set_config(mode: str = "symbolic", filename: str = "profile.json") -> None:
    """The older form of `set_config`: `mode` is "symbolic" or "all"."""
    set_config(profile_imperative=mode == "all", filename=filename)


profiler_set_state = set_state
dump_profile = dump


@contextlib.contextmanager
def custom_operator_scope(name: str) -> Iterator[None]:
    """Times a Python operator, and files the operators that it calls under its name."""
    start = _core.profiler_clock()
    yield
    _core.profile_custom_operator(name, start)


class Domain:
    """A heading for tasks, frames, counters and markers."""

    def __init__(self, name: str) -> None:
        self.name = name

    def __str__(self) -> str:
        return self.name

    def new_task(self, name: str) -> Task:
        """A task in this domain."""
        return Task(self, name)

    def new_frame(self, name: str) -> Frame:
        """A frame in this domain."""
        return Frame(self, name)

    def new_counter(self, name: str, value: int | None = None) -> Counter:
        """A counter in this domain."""
        return Counter(self, name, value)

    def new_marker(self, name: str) -> Marker:
        """A marker in this domain."""
        return Marker(self, name)


class _Named:
    def __init__(self, domain: Domain, name: str) -> None:
        self.domain = domain
        self.name = name

    def __str__(self) -> str:
        return self.name


class Task(_Named):
    """A stretch of time, from `start` to `stop`, or that of a `with` statement."""

    _start: int | None = None

    def start(self) -> None:
        """Starts the clock."""
        self._start = _core.profiler_clock()

    def stop(self) -> None:
        """Records the time since `start`."""
        if self._start is None:
            raise MXNetError(f"{self.name!r} was stopped without being started")
        start, self._start = self._start, None
        _core.profile_span(self.domain.name, self.name, start)

    def __enter__(self) -> Task:
        self.start()
        return self

    def __exit__(self, *exception: object) -> None:
        self.stop()


class Frame(Task):
    """A task that recurs, such as a step of training."""


class Event(Task):
    """A task with no domain of its own."""

    def __init__(self, name: str) -> None:
        super().__init__(Domain("event"), name)


class Counter(_Named):
    """A number whose changes the trace shows. It takes `+=` and `-=`."""

    def __init__(self, domain: Domain, name: str, value: int | None = None) -> None:
        super().__init__(domain, name)
        self._value = 0
        if value is not None:
            self.set_value(value)

    def set_value(self, value: int) -> None:
        """Records a new value."""
        self._value = int(value)
        _core.profile_count(self.domain.name, self.name, self._value)

    def increment(self, delta: int = 1) -> None:
        """Adds to the value."""
        self.set_value(self._value + delta)

    def decrement(self, delta: int = 1) -> None:
        """Subtracts from the value."""
        self.increment(-delta)

    def __iadd__(self, delta: int) -> Counter:
        self.increment(delta)
        return self

    def __isub__(self, delta: int) -> Counter:
        self.decrement(delta)
        return self


class Marker(_Named):
    """An instant that the trace shows."""

    def mark(self, scope: str = "process") -> None:
        """Records it now, for the "global", "process" or "thread" track."""
        _core.profile_marker(self.domain.name, self.name, scope)
