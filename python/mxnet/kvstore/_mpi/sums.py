"""Sums of host arrays over all ranks.

A sum is two collective calls. An all-to-all gives each rank every rank's copy of one segment, which
it adds up, and an all-gather spreads the segments. That moves as many bytes as the best all-reduce.
Unlike MPI's own, it fixes the order of the additions, and takes 16-bit floats and 2-bit codes.
"""

from __future__ import annotations

import math
import threading
import time
from collections import deque
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np
from mpi4py import MPI

from ... import _core
from ...context import cpu
from ...ndarray import NDArray
from .._compression import Compression
from ..interface import Groups, Key, total
from .job import Form, memory_of, message_spans
from .threads import LONGEST_NAP, Background, wait_until

BUCKET_BYTES = 4 << 20


def fill_buckets(forms: Mapping[Key, Form]) -> list[list[Key]]:
    """Groups keys of one dtype, in order. A large array stays alone, which saves copying it."""
    buckets: list[list[Key]] = []
    filling: dict[Any, tuple[list[Key], int]] = {}
    for key, form in forms.items():
        size = math.prod(form.shape) * np.dtype(form.dtype).itemsize
        keys, used = ([], 0) if size >= BUCKET_BYTES else filling.pop(form.dtype, ([], 0))
        keys.append(key)
        if used + size >= BUCKET_BYTES:
            buckets.append(keys)
        else:
            filling[form.dtype] = keys, used + size
    return buckets + [keys for keys, _ in filling.values()]


def terms_of(
    groups: Groups, keys: Sequence[Key], absent: Collection[Key], compression: Compression
) -> list[NDArray]:
    """What this rank adds to the sums of some keys."""
    return [
        _core.zeros_like(groups[key][0])
        if key in absent
        else compression.propose(key, total(groups[key]))
        for key in keys
    ]


class _Piece:
    """The elements of a bucket that travel in one message."""

    def __init__(self, sent: NDArray, span: slice, comm: MPI.Intracomm) -> None:
        """Starts the all-to-all."""
        self._begin = span.start
        bounds = np.arange(comm.size + 1) * (span.stop - span.start) // comm.size
        self._starts, self._counts = bounds[:-1], np.diff(bounds)
        own = int(self._counts[comm.rank])
        is_other = np.arange(comm.size) != comm.rank  # a rank's own segment need not be copied
        self._received = _core.empty((own * (comm.size - 1),), sent.dtype, cpu(), True)
        source, word = memory_of(sent)
        target, _ = memory_of(self._received, to_write=True)
        self.request = comm.Ialltoallv(
            [source[self._begin * word.size :], self._counts * is_other, self._starts, word],
            [target, own * is_other, word],
        )

    def add_up(self, sent: NDArray, total: NDArray, threshold: float | None, rank: int) -> None:
        """Writes this rank's segment of the total."""
        start, own = self._begin + int(self._starts[rank]), int(self._counts[rank])
        terms = _core.unpack_bucket(self._received, [(own,)] * (len(self._counts) - 1))
        terms.insert(rank, _core.part_of_bucket(sent, start, start + own))
        del self._received
        if threshold is not None:
            terms = [_core.unpack_signs(codes, threshold, total.dtype) for codes in terms]
        _core.add_in_order(terms, total, start * _values_per_element(threshold))

    def gather(self, total: NDArray, threshold: float | None, comm: MPI.Intracomm) -> None:
        scale = _values_per_element(threshold)
        target, word = memory_of(total, to_write=True)
        self.request = comm.Iallgatherv(
            MPI.IN_PLACE, [target[self._begin * scale * word.size :], self._counts * scale, word]
        )


def _values_per_element(threshold: float | None) -> int:
    return 1 if threshold is None else _core.SIGNS_PER_BYTE


class Sum:
    """One bucket on its way. With a `threshold`, the terms hold only it, 0 and its negative."""

    def __init__(self, terms: Sequence[NDArray], threshold: float | None) -> None:
        self._shapes, self._dtype = [term.shape for term in terms], terms[0].dtype
        self._threshold = threshold
        bucket = _core.pack_bucket(terms)
        self._sent = bucket if threshold is None else _core.pack_signs(bucket)

    def scatter(self, comm: MPI.Intracomm) -> None:
        self._pieces = [_Piece(self._sent, span, comm) for span in message_spans(self._sent.size)]

    def gather(self, comm: MPI.Intracomm) -> None:
        count = self._sent.size * _values_per_element(self._threshold)
        self._total = _core.empty((count,), self._dtype, cpu(), True)
        for piece in self._pieces:
            piece.add_up(self._sent, self._total, self._threshold, comm.rank)
            piece.gather(self._total, self._threshold, comm)
        del self._sent

    def has_arrived(self) -> bool:
        """Whether the phase that was last started is over."""
        return all(piece.request.Test() for piece in self._pieces)

    def results(self) -> list[NDArray]:
        return _core.unpack_bucket(self._total, self._shapes)


class Channel:
    """Carries sums, which all ranks must start in the same order, but may at any time.

    MPI moves data only while it is being called. With `in_background`, a thread sees to that.
    """

    def __init__(self, comm: MPI.Intracomm, in_background: bool) -> None:
        # Ranks interleave the two phases differently, so each has its own communicator.
        self._scatter_comm, self._gather_comm = comm.Dup(), comm.Dup()
        self._scattering: deque[Sum] = deque()
        self._gathering: deque[Sum] = deque()
        self._lock = threading.Lock()
        self._has_work = threading.Event()
        self._thread = Background("sender", self._keep_moving) if in_background else None

    def start(self, terms: Sequence[NDArray], threshold: float | None) -> Sum:
        started = Sum(terms, threshold)
        with self._lock:
            started.scatter(self._scatter_comm)
            self._scattering.append(started)
        self._has_work.set()
        return started

    def advance(self) -> bool:
        """Does what needs no waiting. Returns whether every sum is complete."""
        with self._lock:
            while self._scattering and self._scattering[0].has_arrived():
                self._gathering.append(self._scattering.popleft())
                self._gathering[-1].gather(self._gather_comm)
            while self._gathering and self._gathering[0].has_arrived():
                self._gathering.popleft()
            return not (self._scattering or self._gathering)

    def finish(self) -> None:
        wait_until(self.advance)

    def _keep_moving(self) -> None:
        self._has_work.wait()
        self._has_work.clear()
        while not self.advance():
            time.sleep(LONGEST_NAP)

    def close(self) -> None:
        if self._thread is not None:
            self._thread.stop(self._has_work.set)
        self._scatter_comm.Free()
        self._gather_comm.Free()
