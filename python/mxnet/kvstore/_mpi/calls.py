"""Calls to other ranks, which a thread answers whatever their scripts are doing."""

from __future__ import annotations

import time
from collections.abc import Mapping
from typing import Any

from mpi4py import MPI
from mpi4py.util import pkl5

from ...base import MXNetError
from .threads import LONGEST_NAP, Background, nap, wait_until

_QUESTION, _ANSWER = 1, 2
_LEISURELY_NAP = 0.05


class Calls:
    """Services are numbered in the order that they are offered, which is the same on all ranks."""

    def __init__(self, comm: MPI.Intracomm) -> None:
        self._comm = pkl5.Intracomm(comm.Dup())
        self._services: list[Any] = []
        self._answers: list[pkl5.Request] = []
        self._thread: Background | None = None
        self._longest_nap = _LEISURELY_NAP
        self._last_question = 0.0

    def offer(self, service: Any) -> int:
        self._services.append(service)
        return len(self._services) - 1

    def withdraw(self, number: int) -> None:
        self._services[number] = None

    def start(self, is_urgent: bool) -> None:
        """Begins to answer. Looking for questions often takes a few percent of a core."""
        if is_urgent:
            self._longest_nap = LONGEST_NAP
        self._thread = self._thread or Background("server", self._answer_next)

    def stop(self) -> None:
        if self._thread is not None:
            self._thread.stop()
            pkl5.Request.waitall(self._answers)

    def ask(self, number: int, method: str, arguments: Mapping[int, tuple[Any, ...]]) -> list[Any]:
        """Calls a method of a service on some ranks, with the arguments for each."""
        comm = self._comm
        others = [rank for rank in arguments if rank != comm.rank]
        sends = [comm.isend((number, method, arguments[rank]), rank, _QUESTION) for rank in others]
        replies = {}
        if comm.rank in arguments:
            replies[comm.rank] = self._run(number, method, arguments[comm.rank])

        def has_all_replies() -> bool:
            status = MPI.Status()
            while message := comm.improbe(tag=_ANSWER, status=status):
                replies[status.source] = message.recv()
            return len(replies) == len(arguments)

        wait_until(has_all_replies)
        pkl5.Request.waitall(sends)
        for rank, (problem, _) in replies.items():
            if problem is not None:
                raise MXNetError(f"{method} failed on rank {rank}: {problem}")
        return [replies[rank][1] for rank in arguments]

    def _run(self, number: int, method: str, arguments: tuple[Any, ...]) -> tuple[str | None, Any]:
        try:
            return None, getattr(self._services[number], method)(*arguments)
        except Exception as error:  # it is the caller's to raise
            return f"{type(error).__name__}: {error}", None

    def _answer_next(self) -> None:
        status = MPI.Status()
        if message := self._comm.improbe(tag=_QUESTION, status=status):
            answer = self._run(*message.recv())
            self._answers.append(self._comm.isend(answer, status.source, _ANSWER))
            self._last_question = time.monotonic()
        else:
            nap(time.monotonic() - self._last_question, self._longest_nap)
        self._answers = [answer for answer in self._answers if not answer.test()[0]]
