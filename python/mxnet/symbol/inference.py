"""Shapes and dtypes on their way to and from the engine's inference.

The engine marks an unknown extent with -1, and an unknown shape or dtype with None.
"""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import Any

from .. import _core
from ..base import MXNetError
from ..util import is_np_shape

Shape = tuple[int, ...]


def as_shape(shape: Any) -> Shape:
    """A tuple of Python's integers, from an integer or a sequence of them."""
    try:
        return tuple(map(operator.index, shape if hasattr(shape, "__len__") else (shape,)))
    except TypeError:
        raise TypeError(f"a shape must be a tuple of integers, not {shape!r}") from None


def known_shape(shape: Any) -> Shape | None:
    """What a shape that a user gave says, in the engine's terms."""
    return None if shape is None else _core.partial_shape(as_shape(shape))


def shown_shape(shape: Shape | None) -> Shape | None:
    """The reverse of `known_shape`."""
    return shape if is_np_shape() else tuple(max(extent, 0) for extent in shape or ())


def is_complete(shape: Shape | None) -> bool:
    """Whether all of a shape is known."""
    return shape is not None and -1 not in shape


def partition(symbol: _core.SymbolGraph, items: Sequence[Any]) -> tuple[list[Any], list[Any]]:
    """Divides one item for each variable into those of arguments and those of auxiliary states."""
    parts: tuple[list[Any], list[Any]] = [], []
    for item, is_auxiliary in zip(items, symbol._auxiliary_flags()):
        parts[is_auxiliary].append(item)
    return parts


def _for_each_variable(
    symbol: _core.SymbolGraph, args: Sequence[Any], kwargs: dict[str, Any]
) -> list[Any]:
    if args and kwargs:
        raise ValueError("give the arguments either all by position or all by name")
    names = symbol._input_names()
    if args:
        arguments = partition(symbol, range(len(names)))[0]
        by_place = dict(zip(arguments, args))
        return [by_place.get(place) for place in range(len(names))]
    if strangers := kwargs.keys() - names:
        raise MXNetError(f"the symbol has no input {sorted(strangers)}; it has {names}")
    return [kwargs.get(name) for name in names]


def _grouped(symbol: _core.SymbolGraph, inferred: Any, field: int) -> tuple[list[Any], ...]:
    inputs, outputs = ([pair[field] for pair in pairs] for pairs in inferred)
    arguments, states = partition(symbol, inputs)
    return arguments, outputs, states


def shapes(symbol: _core.SymbolGraph, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    """The shapes of (arguments, outputs, auxiliary states)."""
    known = [(known_shape(shape), None) for shape in _for_each_variable(symbol, args, kwargs)]
    return _grouped(symbol, symbol._infer(known, True, False, None), 0)


def dtypes(symbol: _core.SymbolGraph, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    """The dtypes of (arguments, outputs, auxiliary states)."""
    known = [(None, dtype) for dtype in _for_each_variable(symbol, args, kwargs)]
    return _grouped(symbol, symbol._infer(known, False, True, None), 1)
