"""Dividing a batch among devices."""

from __future__ import annotations

from collections.abc import Sequence


def _split_input_slice(batch_size: int, work_load_list: Sequence[float]) -> list[slice]:
    """Consecutive slices of a batch, in proportion to the loads. The last takes what is left."""
    total = sum(work_load_list)
    slices, start = [], 0
    for load in work_load_list[:-1]:
        slices.append(slice(start, min(start + round(load * batch_size / total), batch_size)))
        start = slices[-1].stop
    slices.append(slice(start, batch_size))
    if any(part.start >= part.stop for part in slices):
        raise ValueError(f"a batch of {batch_size} is too small for {len(slices)} devices")
    return slices
