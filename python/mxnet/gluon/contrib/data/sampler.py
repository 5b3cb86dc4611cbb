"""Sampling at a fixed interval."""

from __future__ import annotations

from collections.abc import Iterator

from ...data import Sampler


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
