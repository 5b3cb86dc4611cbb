"""Waiting, work in the background, and noticing a rank that is gone."""

from __future__ import annotations

import itertools
import os
import threading
import time
import traceback
from collections.abc import Callable
from typing import Any

from mpi4py import MPI

from ..._failures import abort

_SPIN_SECONDS = 3e-4
LONGEST_NAP = 1e-3
_BEAT_SECONDS = 0.5
_TIMEOUT_VARIABLE = "GLUEBALL_RANK_TIMEOUT"


def nap(waited: float, longest: float = LONGEST_NAP) -> None:
    """Sleeps for a small part of the time already waited, which bounds the delay that it adds."""
    if waited > _SPIN_SECONDS:
        time.sleep(min(waited / 64, longest))


def wait_until(is_done: Callable[[], Any]) -> None:
    start = time.monotonic()
    while not is_done():
        nap(time.monotonic() - start)


class Background:
    """Calls `work` over and over on a thread of its own. If it raises, the job ends."""

    def __init__(self, name: str, work: Callable[[], None]) -> None:
        self._is_stopping = False
        self._thread = threading.Thread(target=self._run, args=[work], name=name, daemon=True)
        self._thread.start()

    def _run(self, work: Callable[[], None]) -> None:
        try:
            while not self._is_stopping:
                work()
        except Exception:
            traceback.print_exc()
            abort(f"the {self._thread.name} of rank {MPI.COMM_WORLD.rank} has failed")

    def stop(self, wake: Callable[[], None] = lambda: None) -> None:
        self._is_stopping = True
        wake()
        self._thread.join()


class Watchdog:
    """Ends the job if the rank before this one gives no sign of life.

    Not every launcher notices a process that is killed, and none notices one that is frozen.
    """

    def __init__(self, comm: MPI.Intracomm) -> None:
        self._comm = comm.Dup()
        self._previous, self._next = (comm.rank - 1) % comm.size, (comm.rank + 1) % comm.size
        self._timeout = float(os.environ.get(_TIMEOUT_VARIABLE, 20))
        self._silence = 0.0  # counted in beats, so that a job survives being suspended as a whole
        self._sends: list[MPI.Request] = []
        self._has_heard_farewell = False
        self._woken = threading.Event()
        self._thread = Background("watchdog", self._beat)

    def _send(self, is_farewell: bool) -> None:
        self._sends = list(itertools.filterfalse(MPI.Request.Test, self._sends))
        self._sends.append(self._comm.isend(is_farewell, self._next))

    def _listen(self) -> bool:
        while message := self._comm.improbe(self._previous):
            self._has_heard_farewell, self._silence = message.recv(), 0
        return self._has_heard_farewell

    def _beat(self) -> None:
        self._send(is_farewell=False)
        self._woken.wait(_BEAT_SECONDS)
        self._silence += _BEAT_SECONDS
        if not self._listen() and 0 < self._timeout < self._silence:
            abort(
                f"rank {self._previous} has been silent for {self._timeout:g} s, so it was killed, "
                f"frozen or cut off (if one call holds Python's lock that long, raise "
                f"{_TIMEOUT_VARIABLE})"
            )

    def stop(self) -> None:
        """MPI may be finalized only once every message has been received."""
        self._thread.stop(self._woken.set)
        self._send(is_farewell=True)
        wait_until(lambda: self._listen() and MPI.Request.Testall(self._sends))
