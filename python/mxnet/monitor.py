"""Watching the values inside executors."""

from __future__ import annotations

import logging
import math
import re
import weakref
from collections.abc import Callable
from typing import Any

from . import ndarray as nd
from .base import _as_list, printable


def _root_mean_square(array: Any) -> Any:
    return nd.norm(array) / math.sqrt(array.size)


def _as_text(statistic: Any) -> str:
    values = (s.asscalar() if s.size == 1 else s.asnumpy() for s in _as_list(statistic))
    return "".join(f"{value!s}\t" for value in values)


class Monitor:
    """Every `interval` batches, takes a statistic of each array whose name matches `pattern`.

    Those are the operators' outputs and gradients, with `monitor_all` their inputs too, and the
    arguments and auxiliary states. The default statistic is the root mean square.
    """

    def __init__(
        self,
        interval: int,
        stat_func: Callable[[Any], Any] | None = None,
        pattern: str = ".*",
        sort: bool = False,
        monitor_all: bool = False,
    ) -> None:
        self.interval = interval
        self.stat_func = stat_func or _root_mean_square
        self.re_prog = re.compile(pattern)
        self.sort = sort
        self.monitor_all = monitor_all
        self.activated = False
        self.step = 0
        self.queue: list[tuple[int, str, Any]] = []
        # Weak, since the executors hold the monitor.
        self._executors: list[weakref.ref[Any]] = []

    def _observe(self, name: str, array: Any) -> None:
        if self.activated and self.re_prog.match(name):
            self.queue.append((self.step, name, self.stat_func(array)))

    def install(self, exe: Any) -> None:
        """Watches one more executor."""
        exe.set_monitor_callback(lambda name, x: self._observe(name.decode(), x), self.monitor_all)
        self._executors = [each for each in self._executors if each() not in (None, exe)]
        self._executors.append(weakref.ref(exe))

    def tic(self) -> None:
        """Call this before each batch."""
        if self.step % self.interval == 0:
            self.queue, self.activated = [], True
        self.step += 1

    def toc(self) -> list[tuple[int, str, str]]:
        """Call this after each batch. Returns rows of (batch number, name, statistic)."""
        for reference in self._executors if self.activated else ():
            if (executor := reference()) is not None:
                for name, array in (executor.arg_dict | executor.aux_dict).items():
                    self._observe(name, array)
        rows = [(step, name, _as_text(statistic)) for step, name, statistic in self.queue]
        self.queue, self.activated = [], False
        return sorted(rows, key=lambda row: row[1]) if self.sort else rows

    def toc_print(self) -> None:
        """Logs the rows of `toc`."""
        for step, name, values in self.toc():
            logging.info("Batch: %7d %-30s %s", step, printable(name), values)
