"""MXNet's hint to queue operators in groups. Glueball queues nothing, so it only keeps the size."""

import contextlib
import threading
from collections.abc import Iterator


class _Hint(threading.local):
    size = 0


_hint = _Hint()


def set_bulk_size(size: int) -> int:
    """Sets the size of a group, and returns the size before."""
    previous, _hint.size = _hint.size, size
    return previous


@contextlib.contextmanager
def bulk(size: int) -> Iterator[None]:
    """A `with` scope that sets the size of a group."""
    previous = set_bulk_size(size)
    try:
        yield
    finally:
        set_bulk_size(previous)
