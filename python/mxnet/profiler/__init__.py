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
import threading
from collections.abc import Iterator
from typing import Any

from .. import _core
from .._forking import fork_safe_lock
from ..base import MXNetError, MXNetNotImplementedError, MXNetValueError
from . import reports
from .reports import Record

_DEFAULT_SETTINGS: dict[str, Any] = {
    "filename": "profile.json",
    "profile_all": False,
    "profile_imperative": True,
    "profile_symbolic": True,
    "profile_memory": True,
    "profile_api": True,
    "continuous_dump": True,
    "dump_period": 1.0,
    "aggregate_stats": False,
    "profile_process": "worker",
}
_CUSTOM = "Custom Operator"


class _Session:
    """The settings and the records, which all threads share."""

    def __init__(self) -> None:
        self.settings = dict(_DEFAULT_SETTINGS)
        self.is_running = False
        self.is_paused = False
        self.trace: list[Record] = []
        self.totals = reports.Totals()
        self.is_saved = True
        self.process = os.getpid()
        self._lock = fork_safe_lock()

    @property
    def is_recording(self) -> bool:
        return self.is_running and not self.is_paused and self.process == os.getpid()

    def switch(self, is_running: bool, is_paused: bool) -> None:
        self.is_running, self.is_paused, self.process = is_running, is_paused, os.getpid()
        wanted = [self.settings[f"profile_{name}"] for name in ("imperative", "symbolic", "memory")]
        _core.profile(
            *(self.is_recording and bool(on or self.settings["profile_all"]) for on in wanted)
        )

    def add(self, kind: str, domain: str, name: str, start: int, amount: Any) -> None:
        if self.is_recording:
            self._keep([Record(kind, domain, name, threading.get_ident(), start, amount)])

    def collect(self, custom: tuple[str, int] | None = None) -> None:
        """Takes the engine's events. This thread's operators since `custom` began are its own."""
        records = []
        for subject, name, thread, start, amount in _core.take_profile():
            if subject == "memory":
                records.append(Record("memory", "Device Storage", name, thread, start, amount))
            elif custom and thread == threading.get_ident() and start >= custom[1]:
                records.append(
                    Record("span", _CUSTOM, f"{custom[0]}::{name}", thread, start, amount)
                )
            else:
                records.append(Record("span", subject, name, thread, start, amount))
        self._keep(records)

    def _keep(self, records: list[Record]) -> None:
        with self._lock:
            self.trace += records
            self.is_saved &= not records
            for record in records:
                self.totals.add(record)

    def save(self) -> None:
        self.collect()
        reports.write_trace(self.settings["filename"], list(self.trace))
        self.is_saved = True


_session = _Session()


@atexit.register
def _save_at_exit() -> None:
    if _session.process == os.getpid():
        _session.switch(False, False)
        _session.collect()
        if not _session.is_saved and _session.settings["continuous_dump"]:
            _session.save()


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
    if unknown := kwargs.keys() - _DEFAULT_SETTINGS.keys():
        raise MXNetValueError(f"expected settings among {list(_DEFAULT_SETTINGS)}, got {unknown}")
    _require_worker(kwargs.get("profile_process", "worker"))
    settings = _DEFAULT_SETTINGS | kwargs
    settings["filename"] = os.path.abspath(settings["filename"])
    if settings["filename"] != _session.settings["filename"]:
        _session.collect()
        _session.trace, _session.is_saved = [], True
    _session.settings = settings
    _session.switch(_session.is_running, _session.is_paused)


def set_state(state: str = "stop", profile_process: str = "worker") -> None:
    """Starts recording with "run", and ends it with "stop"."""
    _require_worker(profile_process)
    if state not in ("run", "stop"):
        raise MXNetValueError(f"expected the state 'run' or 'stop', got {state!r}")
    if state == "run" and not _core.HAS_PROFILER:
        raise MXNetError("this build has no profiler: build with GLUEBALL_PROFILER=ON")
    _session.switch(state == "run", False)


def pause(profile_process: str = "worker") -> None:
    """Records nothing until `resume`."""
    _require_worker(profile_process)
    _session.switch(_session.is_running, True)


def resume(profile_process: str = "worker") -> None:
    """Ends a `pause`."""
    _require_worker(profile_process)
    _session.switch(_session.is_running, False)


def dump(finished: bool = True, profile_process: str = "worker") -> None:
    """Writes the trace so far. If `finished`, recording stops and the next trace starts empty."""
    _require_worker(profile_process)
    if finished:
        _session.switch(False, False)
    _session.save()
    if finished:
        _session.trace = []


def dumps(
    reset: bool = False, format: str = "table", sort_by: str = "total", ascending: bool = False
) -> str:
    """The totals, as a "table" or as "json", sorted by "total", "avg", "min", "max" or "count"."""
    if format not in ("table", "json"):
        raise MXNetValueError(f"expected the format 'table' or 'json', got {format!r}")
    _session.collect()
    summary = _session.totals.summary(sort_by, ascending)
    if reset:
        _session.totals = reports.Totals()
    return reports.as_table(summary) if format == "table" else reports.as_json(summary)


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
    if _session.is_recording:
        _session.add("span", _CUSTOM, f"{name}::pure_python", start, _core.profiler_clock() - start)
        _session.collect((name, start))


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
        _session.add("span", self.domain.name, self.name, start, _core.profiler_clock() - start)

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
        _session.add("counter", self.domain.name, self.name, _core.profiler_clock(), self._value)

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
        track = {"global": "g", "process": "p", "thread": "t", "task": "t", "marker": "t"}.get(
            scope
        )
        if track is None:
            raise MXNetValueError(
                f"expected the scope 'global', 'process' or 'thread', got {scope!r}"
            )
        _session.add("marker", self.domain.name, self.name, _core.profiler_clock(), track)
