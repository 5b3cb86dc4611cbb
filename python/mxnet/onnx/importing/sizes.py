"""Numbers that are known only once the inputs are: formulas in the extents of values.

A converter computes with a `Size` as with an integer, and puts it in an operator's settings. The
operator `_sized` works it out when the graph is lowered.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from typing import Any, NamedTuple, NoReturn

import numpy as np

from ...base import MXNetNotImplementedError

Number = Any  # an int, a float or a Size

_MOST_WORDS = 1000


class Leaf(NamedTuple):
    """An extent ("s") or an element ("v") of a value."""

    kind: str
    value: Hashable
    position: int


def _function(name: str, on_numbers: Callable[..., Any]) -> Callable[..., Number]:
    def apply(*operands: Number) -> Number:
        if not any(isinstance(x, Size) for x in operands):
            return on_numbers(*operands)
        words = [w for x in operands for w in (x.words if isinstance(x, Size) else [str(x + 0)])]
        if len(words) > _MOST_WORDS:
            raise MXNetNotImplementedError(f"a size takes over {_MOST_WORDS} steps to compute")
        is_natural = name != "-" and all(map(is_never_negative, operands))
        return Size((*words, name), is_natural)

    return apply


_add = _function("+", lambda a, b: a + b)
_subtract = _function("-", lambda a, b: a - b)
_multiply = _function("*", lambda a, b: a * b)
_equal = _function("equal", lambda a, b: a == b)
_less = _function("less", lambda a, b: a < b)
_choose = _function("choose", lambda condition, a, b: a if condition else b)
divide = _function("/", lambda a, b: a / b)
power = _function("pow", lambda a, b: a**b)
least = _function("min", min)
most = _function("max", max)
floor = _function("floor", math.floor)
trunc = _function("trunc", math.trunc)
as_float32 = _function("float32", lambda x: float(np.float32(x)))


@dataclass(frozen=True)
class Size:
    """`words` are in postfix order. Sizes are equal if they are spelled alike."""

    words: tuple[str | Leaf, ...]
    is_never_negative: bool = field(compare=False, default=False)

    def __add__(self, other: Number) -> Number:
        return self if other == 0 else _add(self, other)

    def __mul__(self, other: Number) -> Number:
        return self if other == 1 else _multiply(self, other)

    __radd__, __rmul__ = __add__, __mul__

    def __sub__(self, other: Number) -> Number:
        return 0 if other == self else self if other == 0 else _subtract(self, other)

    def __rsub__(self, other: Number) -> Number:
        return _subtract(other, self)

    def __neg__(self) -> Number:
        return _subtract(0, self)

    def __truediv__(self, other: Number) -> Number:
        return self if other == 1 else divide(self, other)

    def __rtruediv__(self, other: Number) -> Number:
        return divide(other, self)

    def __floordiv__(self, other: Number) -> Number:
        return floor(divide(self, other))

    def __rfloordiv__(self, other: Number) -> Number:
        return floor(divide(other, self))

    def __mod__(self, other: Number) -> Number:
        return self - self // other * other

    def __rmod__(self, other: Number) -> Number:
        return other - other // self * self

    def _refuse(self, *_: Any) -> NoReturn:
        raise MXNetNotImplementedError("it needs a fixed size, where the model's can change")

    __bool__ = __index__ = __float__ = __lt__ = __le__ = __gt__ = __ge__ = _refuse


def is_never_negative(x: Number) -> bool:
    return x.is_never_negative if isinstance(x, Size) else bool(x >= 0)


def are_fixed(numbers: Any) -> bool:
    return not any(isinstance(x, Size) for x in numbers)


def less(a: Number, b: Number) -> Number:
    if a == b or (is_never_negative(a) and are_fixed([b]) and b <= 0):
        return False
    return (is_never_negative(b) and are_fixed([a]) and a < 0) or _less(a, b)


def equal(a: Number, b: Number) -> Number:
    if less(a, b) is True or less(b, a) is True:
        return False
    return a == b or _equal(a, b)


def choose(condition: Number, a: Number, b: Number) -> Number:
    if isinstance(condition, Size):
        return _choose(condition, a, b)
    return a if condition else b


def ceil(x: Number) -> Number:
    return -floor(-x)


def quotient_up(a: Number, b: Number) -> Number:
    return a if b == 1 else (a + (b - 1)) // b
