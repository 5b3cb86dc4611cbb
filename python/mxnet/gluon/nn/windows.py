"""Checks the settings of layers that slide a window over their input."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

Extents = int | Sequence[int]


def per_axis(value: Extents, rank: int, name: str) -> tuple[int, ...]:
    """One number for each of `rank` spatial axes, from that many or a single one."""
    extents = tuple(map(int, value)) if isinstance(value, Iterable) else (int(value),) * rank
    if len(extents) != rank:
        raise AssertionError(f"{name} must be one number or {rank} of them, got {value!r}")
    return extents


def checked_layout(layout: str | None, rank: int) -> str:
    """A layout for `rank` spatial axes, with the channels first (the default) or last."""
    spatial = "DHW"[-rank:]
    layouts = (f"NC{spatial}", f"N{spatial}C")
    if layout is not None and layout not in layouts:
        raise AssertionError(f"layout must be one of {layouts}, got {layout!r}")
    return layout or layouts[0]
