"""Nested lists of arrays or symbols, as a flat list and a format that restores the nesting.

A format is a list of formats, or a number: 0 for one value, -1 for None, and n for a symbol with
n outputs, which comes back as a list of n values.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator
from typing import Any

from ...ndarray import NDArray
from ...symbol import Symbol

Format = Any


def _flatten(args: Any, inout_str: str) -> tuple[list[Any], Format]:
    """The leaves of `args` and its format. `inout_str` says what they are, for messages."""
    leaves: list[Any] = []

    def visit(value: Any) -> Format:
        if isinstance(value, list | tuple):
            return [visit(item) for item in value]
        leaves.append(value)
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

    return leaves, visit(args)


def _rebuild(values: Iterator[Any], fmt: Format) -> Any:
    if not isinstance(fmt, int):
        return [_rebuild(values, item) for item in fmt]
    if fmt > 0:
        return list(itertools.islice(values, fmt))
    return None if fmt < 0 else next(values)


def _regroup(args: Iterable[Any], fmt: Format) -> Any:
    """Nests flat values as `fmt` says. The Nones among them may be left out."""
    return _rebuild((value for value in args if value is not None), fmt)


def same_arguments(first: Format, second: Format) -> bool:
    """Whether two argument lists are nested alike, taking a missing last argument as None."""
    return all(a == b for a, b in itertools.zip_longest(first, second, fillvalue=-1))


def leaves_of(value: Any) -> Iterator[Any]:
    """Whatever nested lists and tuples hold, in order."""
    if isinstance(value, list | tuple):
        for item in value:
            yield from leaves_of(item)
    else:
        yield value


def map_leaves(function: Any, value: Any) -> Any:
    """Nested lists and tuples like `value`, with `function` applied to what they hold."""
    if isinstance(value, list | tuple):
        items = [map_leaves(function, item) for item in value]
        return items if isinstance(value, list) else tuple(items)
    return function(value)
