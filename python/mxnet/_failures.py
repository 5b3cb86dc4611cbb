"""Ends every process of an MPI job when one of them fails, since the others would wait for it."""

from __future__ import annotations

import atexit
import os
import sys
import threading
import time
from typing import Any

_watched: tuple[int, int] | None = None  # the process and its rank, which a forked child is not
_exit_status: Any = None


def abort(reason: str) -> None:
    import signal

    print(f"glueball: {reason}; ending the job", file=sys.stderr, flush=True)
    sys.stdout.flush()
    time.sleep(0.2)  # a launcher drops what it has not yet forwarded
    mpi = sys.modules.get("mpi4py.MPI")
    if mpi is None or not mpi.Is_initialized():
        # Until MPI has started, MPICH's launcher takes only a signal for a failure.
        os.kill(os.getpid(), signal.SIGKILL)
    elif not mpi.Is_finalized():
        mpi.COMM_WORLD.Abort(1)
        os._exit(1)  # MPICH only tells its launcher, which may be out of reach


def _abort_if_watched(event: str) -> None:
    if _watched is not None and _watched[0] == os.getpid():
        abort(f"rank {_watched[1]} {event}")


def check_exit_status() -> None:
    if _exit_status not in (None, 0):
        _abort_if_watched(f"exited with {_exit_status!r}")


def watch_main_thread(rank: int) -> None:
    """From now on an uncaught exception, or `sys.exit` with a failure, ends the job."""
    global _watched
    _watched = os.getpid(), rank
    report, leave = sys.excepthook, sys.exit

    def report_and_abort(kind: type[BaseException], error: BaseException, trace: Any) -> None:
        report(kind, error, trace)
        _abort_if_watched(f"raised {kind.__name__}")

    # Nothing else shows the status in time: Python gives it to neither `sys.excepthook` nor exit
    # handlers, and C's `on_exit` comes after mpi4py has begun to wait for the other ranks.
    def note_and_leave(status: Any = None, /) -> Any:
        global _exit_status
        if threading.current_thread() is threading.main_thread():
            _exit_status = status
        leave(status)

    sys.excepthook, sys.exit = report_and_abort, note_and_leave
    atexit.register(check_exit_status)


# A rank may fail before it makes a store, while the others already wait for it to start MPI.
if os.environ.get("PMI_SIZE", "1") != "1" and "PMI_RANK" in os.environ:
    watch_main_thread(int(os.environ["PMI_RANK"]))
