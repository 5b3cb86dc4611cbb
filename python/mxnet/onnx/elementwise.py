"""The engine's elementwise functions in ONNX. Operands share a dtype, and broadcast."""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from ..base import MXNetNotImplementedError
from .builder import BOOL, Value

_SAME = {
    "negative": "Neg", "abs": "Abs", "floor": "Floor", "ceil": "Ceil",
    "round_half_even": "Round", "reciprocal": "Reciprocal", "sqrt": "Sqrt", "exp": "Exp",
    "log": "Log", "sin": "Sin", "cos": "Cos", "tan": "Tan", "arcsin": "Asin", "arccos": "Acos",
    "arctan": "Atan", "sinh": "Sinh", "cosh": "Cosh", "tanh": "Tanh", "arcsinh": "Asinh",
    "arccosh": "Acosh", "arctanh": "Atanh", "sigmoid": "Sigmoid", "softplus": "Softplus",
    "erf": "Erf", "add": "Add", "subtract": "Sub", "multiply": "Mul", "divide": "Div",
    "power": "Pow", "maximum": "Max", "minimum": "Min", "relu": "Relu",
}  # fmt: skip
_TESTS = {
    "equal": "Equal", "less": "Less", "less_equal": "LessOrEqual", "greater": "Greater",
    "greater_equal": "GreaterOrEqual",
}  # fmt: skip
_LOGIC = {"not": "Not", "and": "And", "or": "Or", "xor": "Xor"}
_ROUNDINGS = ("floor", "ceil", "trunc", "round_half_away", "round_half_down", "round_half_even")


def widened(x: Value) -> Value:
    """Few runtimes do arithmetic on bool or on narrow integers, and ONNX allows little."""
    if x.dtype.kind == "f" or x.dtype.itemsize == 8 or x.dtype == np.int32:
        return x
    return x.graph.cast(x, np.int64 if x.dtype == np.uint32 else np.int32)


def number_in(x: Value) -> float | None:
    """The value of a constant that has no axes."""
    array = x.graph.constants.get(x.number)
    return None if array is None or array.ndim else array.item()


def _is_zero(x: Value) -> Value:
    return x.test("Equal", 0)


def _trunc(x: Value) -> Value:
    return (x < 0).choose(x.apply("Ceil"), x.apply("Floor"))


def _round_half_away(x: Value) -> Value:
    whole = _trunc(x)
    return (abs(x - whole) < 0.5).choose(whole, whole + x.apply("Sign"))


def _round_half_down(x: Value) -> Value:
    below = x.apply("Floor")
    return (x > below + 0.5).choose(x.apply("Ceil"), below)


def _log1p(x: Value) -> Value:
    total = x + 1
    # What the addition rounded away is put back as a factor.
    correction = (abs(x) < 1).choose(x / (total - 1), 1)
    return total.test("Equal", 1).choose(x, total.apply("Log") * correction)


def _is_infinite(x: Value) -> Value:
    return abs(x) > np.finfo(x.dtype).max


def _has_sign_bit(x: Value) -> Value:
    return (x < 0) | (x.apply("Reciprocal") < 0)


def _copysign(x: Value, sign: Value) -> Value:
    return _has_sign_bit(sign).choose(-abs(x), abs(x))


def _hypot(a: Value, b: Value) -> Value:
    large, small = abs(a).apply("Max", abs(b)), abs(a).apply("Min", abs(b))
    ratio = large.test("Equal", small).choose(1, small / large)
    return large * (ratio * ratio + 1).apply("Sqrt")


def _arctan2(y: Value, x: Value) -> Value:
    angle = _is_zero(y).choose(0, abs(y / x).apply("Atan"))
    return _copysign(_has_sign_bit(x).choose(-angle + math.pi, angle), y)


def _mod(a: Value, b: Value) -> Value:
    rest = a.apply("Mod", b, fmod=1)
    has_other_sign = (rest < 0).apply("Xor", b < 0) & ~_is_zero(rest)
    return _is_zero(b).choose(0, has_other_sign.choose(rest + b, rest))


def _leaky_relu(x: Value, slope: Value) -> Value:
    if (number := number_in(slope)) is not None:
        return x.apply("LeakyRelu", alpha=float(number))
    return x.apply("PRelu", slope)


def _clip(x: Value, low: Value, high: Value) -> Value:
    if x.dtype.kind == "f" and not low.shape and not high.shape:
        return x.apply("Clip", low, high)
    return x.apply("Max", low).apply("Min", high)


def _may_trap(divisor: Value) -> Value:
    """Dividing by 0, or the lowest integer by -1, stops the process in some runtimes."""
    return _is_zero(divisor) | _is_zero(divisor + 1)


def _safe(divisor: Value) -> Value:
    is_safe = number_in(divisor) not in (None, 0, -1)
    return divisor if is_safe else _may_trap(divisor).choose(1, divisor)


def _divide_integers(a: Value, b: Value) -> Value:
    return a / b if _safe(b) is b else _may_trap(b).choose(a * b, a / _safe(b))


_FORMULAS: dict[str, Callable[..., Value]] = {
    "square": lambda x: x * x,
    "sign": lambda x: x.test("IsNaN").choose(0, x.apply("Sign")),
    "trunc": _trunc,
    "round_half_away": _round_half_away,
    "round_half_down": _round_half_down,
    "rsqrt": lambda x: x.apply("Sqrt").apply("Reciprocal"),
    "cbrt": lambda x: x.apply("Sign") * abs(x).apply("Pow", 1 / 3),
    "expm1": lambda x: (x * 0.5).apply("Tanh") * (x.apply("Exp") + 1),  # exact near 0
    "log2": lambda x: x.apply("Log") / math.log(2),
    "log10": lambda x: x.apply("Log") / math.log(10),
    "log1p": _log1p,
    "gelu": lambda x: x * ((x / math.sqrt(2)).apply("Erf") + 1) * 0.5,
    "is_nan": lambda x: x.test("IsNaN"),
    "is_inf": _is_infinite,
    "is_finite": lambda x: ~(x.test("IsNaN") | _is_infinite(x)),
    "mod": _mod,
    "fmod": lambda a, b: a.apply("Mod", b, fmod=1),
    "hypot": _hypot,
    "arctan2": _arctan2,
    "copysign": _copysign,
    "leaky_relu": _leaky_relu,
    "not_equal": lambda a, b: ~a.test("Equal", b),
    "clip": _clip,
    "multiply_add": lambda a, b, c: a * b + c,
}
_INTEGER_FORMULAS: dict[str, Callable[..., Value]] = {
    **dict.fromkeys(_ROUNDINGS, lambda x: x),
    "sign": lambda x: x.apply("Sign"),
    "relu": lambda x: x.apply("Max", 0),
    "bitwise_not": lambda x: -x - 1,
    "is_nan": lambda x: x < x,
    "is_inf": lambda x: x < x,
    "is_finite": lambda x: x.test("Equal", x),
    "divide": _divide_integers,
    "mod": lambda a, b: a.apply("Mod", _safe(b)),
    "fmod": lambda a, b: a - a / _safe(b) * _safe(b),
}


def apply_function(function: str, operands: list[Value]) -> Value:
    """The result may have another dtype than the engine gives: the caller casts it."""
    graph = operands[0].graph
    family, _, logic = function.partition("_")
    if family == "logical" or (family == "bitwise" and operands[0].dtype == BOOL):
        return graph.node(_LOGIC[logic], *(graph.cast(x, BOOL) for x in operands))
    if function == "select":
        return graph.cast(operands[0], BOOL).choose(*map(widened, operands[1:]))
    operands = [widened(x) for x in operands]
    if operands[0].dtype.kind != "f" and function in _INTEGER_FORMULAS:
        return _INTEGER_FORMULAS[function](*operands)
    if function in _FORMULAS:
        return _FORMULAS[function](*operands)
    if function in _TESTS:
        return graph.node(_TESTS[function], *operands, dtype=BOOL)
    if function in _SAME:
        return graph.node(_SAME[function], *operands)
    raise MXNetNotImplementedError(f"there is no translation of the function '{function}'")
