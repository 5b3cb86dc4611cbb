"""Nested lists of arrays or symbols, as a flat list and a format that restores the nesting.

A format is a list of formats, or a number: 0 for one value, -1 for None, and n for a symbol with
n outputs, which comes back as a list of n values.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterable
from typing import Any

from ..._nests import leaves_of, map_leaves
from ...ndarray import NDArray
from ...symbol import Symbol

Format = Any


def _flatten(args: Any, inout_str: str) -> tuple[list[Any], Format]:
    """The leaves of `args` and its format. `inout_str` says what they are, for messages."""

    def format_of(value: Any) -> int:
        if isinstance(value, NDArray):
            return 0
        if isinstance(value, Symbol):
            outputs = value._size()
            return outputs if outputs > 1 else 0
        if value is None:
            return -1
        raise ValueError(
            f"each {inout_str} of a hybridized block must be an array, a symbol, None or a list of "
            f"those, got {value!r} of type {type(value).__name__}"
        )

    return list(leaves_of(args)), map_leaves(format_of, args)


def _regroup(args: Iterable[Any], fmt: Format) -> Any:
    """Nests flat values as `fmt` says. The Nones among them may be left out."""
    values = (value for value in args if value is not None)

    def take(count: int) -> Any:
        if count > 0:
            return list(itertools.islice(values, count))
        return None if count < 0 else next(values)

    return map_leaves(take, fmt)


def same_arguments(first: Format, second: Format) -> bool:
    """Whether two argument lists are nested alike, taking a missing last argument as None."""
    return all(a == b for a, b in itertools.zip_longest(first, second, fillvalue=-1))
