"""Nests: values in lists and tuples, to any depth."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any


def leaves_of(nest: Any) -> Iterator[Any]:
    """The values, in order."""
    if isinstance(nest, list | tuple):
        for part in nest:
            yield from leaves_of(part)
    else:
        yield nest


def map_leaves(function: Callable[[Any], Any], nest: Any, keep_tuples: bool = False) -> Any:
    """Lists nested in the same way, of the function's results."""
    if not isinstance(nest, list | tuple):
        return function(nest)
    parts = [map_leaves(function, part, keep_tuples) for part in nest]
    return tuple(parts) if keep_tuples and isinstance(nest, tuple) else parts
