"""Orders in which to visit a dataset."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from itertools import chain, islice
from typing import Any

import numpy as np

__all__ = ["Sampler", "SequentialSampler", "RandomSampler", "FilterSampler", "BatchSampler"]


class Sampler:
    """The base of samplers. A subclass yields indices from `__iter__`, and defines `__len__`."""

    def __iter__(self) -> Iterator[Any]:
        raise NotImplementedError(f"{type(self).__name__} must define __iter__")

    def __len__(self) -> int:
        # Not a NotImplementedError alone, which would fail `list(sampler)`.
        raise _NoLength(f"{type(self).__name__} does not define __len__")


class _NoLength(NotImplementedError, TypeError):
    pass


class SequentialSampler(Sampler):
    """`length` indices in order, from `start`."""

    def __init__(self, length: int, start: int = 0) -> None:
        self._length = length
        self._start = start

    def __iter__(self) -> Iterator[int]:
        return iter(range(self._start, self._start + self._length))

    def __len__(self) -> int:
        return self._length


class RandomSampler(Sampler):
    """The indices below `length`, shuffled anew on each pass by NumPy's global generator."""

    def __init__(self, length: int) -> None:
        self._length = length

    def __iter__(self) -> Iterator[int]:
        return iter(np.random.permutation(self._length).tolist())

    def __len__(self) -> int:
        return self._length


class FilterSampler(Sampler):
    """The indices of the samples for which `fn` is true."""

    def __init__(self, fn: Callable[[Any], Any], dataset: Any) -> None:
        self._indices = [index for index in range(len(dataset)) if fn(dataset[index])]

    def __iter__(self) -> Iterator[int]:
        return iter(self._indices)

    def __len__(self) -> int:
        return len(self._indices)


class BatchSampler(Sampler):
    """Lists of `batch_size` indices from `sampler`.

    `last_batch` says what becomes of a shorter last list: "keep" it, "discard" it, or "rollover"
    its indices to the start of the next pass.
    """

    def __init__(self, sampler: Any, batch_size: int, last_batch: str = "keep") -> None:
        if batch_size < 1:
            raise ValueError(f"batch_size must be at least 1, got {batch_size}")
        if last_batch not in ("keep", "discard", "rollover"):
            raise ValueError(
                f"last_batch must be 'keep', 'discard' or 'rollover', got {last_batch!r}"
            )
        self._sampler = sampler
        self._batch_size = batch_size
        self._last_batch = last_batch
        self._prev: list[Any] = []

    def __iter__(self) -> Iterator[list[Any]]:
        indices = chain(self._prev, self._sampler)
        self._prev = []
        while batch := list(islice(indices, self._batch_size)):
            if len(batch) == self._batch_size or self._last_batch == "keep":
                yield batch
            elif self._last_batch == "rollover":
                self._prev = batch

    def __len__(self) -> int:
        whole, rest = divmod(len(self._prev) + len(self._sampler), self._batch_size)
        return whole + (rest > 0 and self._last_batch == "keep")


class IntervalSampler(Sampler):
    """Every `interval`th index below `length` from 0; with `rollover`, then from 1, and so on."""

    def __init__(self, length: int, interval: int, rollover: bool = True) -> None:
        if not 0 < interval <= length:
            raise AssertionError(f"interval must be from 1 to length={length}, got {interval}")
        self._passes = [
            range(start, length, interval) for start in range(interval if rollover else 1)
        ]

    def __iter__(self) -> Iterator[int]:
        for indices in self._passes:
            yield from indices

    def __len__(self) -> int:
        return sum(map(len, self._passes))
