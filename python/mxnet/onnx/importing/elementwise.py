"""Elementwise operators and activations. Those that are not here have function bodies."""

from __future__ import annotations

import functools
import math
from typing import Any

import numpy as np

from .norms import as_layer_norm, as_log_softmax
from .table import Node, converts, dtype_of, supported
from .values import BOOL, FLOAT64, Value, number

_UNARY = {
    "Abs": "_npi_absolute", "Neg": "_npi_negative", "Floor": "_npi_floor", "Ceil": "_npi_ceil",
    "Round": "_npi_around", "Reciprocal": "_npi_reciprocal", "Sqrt": "_npi_sqrt",
    "Exp": "_npi_exp", "Expm1": "_npi_expm1", "Log": "_npi_log", "Log1p": "_npi_log1p",
    "Sin": "_npi_sin", "Cos": "_npi_cos", "Tan": "_npi_tan", "Asin": "_npi_arcsin",
    "Acos": "_npi_arccos", "Atan": "_npi_arctan", "Sinh": "_npi_sinh", "Cosh": "_npi_cosh",
    "Tanh": "tanh", "Asinh": "_npi_arcsinh", "Acosh": "_npi_arccosh", "Atanh": "_npi_arctanh",
    "Erf": "erf", "Sigmoid": "sigmoid", "Softsign": "softsign", "Relu": "relu",
    "Not": "_npi_logical_not", "BitwiseNot": "_npi_bitwise_not",
}  # fmt: skip
_BINARY = {
    "Mul": "multiply", "Max": "maximum", "Min": "minimum", "Sum": "add",
    "And": "logical_and", "Or": "logical_or", "Xor": "logical_xor", "BitwiseAnd": "bitwise_and",
    "BitwiseOr": "bitwise_or", "BitwiseXor": "bitwise_xor",
}  # fmt: skip
_TESTS = {
    "Equal": "equal", "Less": "less", "LessOrEqual": "less_equal", "Greater": "greater",
    "GreaterOrEqual": "greater_equal",
}  # fmt: skip


@converts(*_UNARY)
def _unary(node: Node, x: Value) -> Value:
    return x.apply(_UNARY[node.op_type])


@converts(*_BINARY)
def _binary(node: Node, *operands: Value) -> Value:
    return functools.reduce(functools.partial(node.graph.binary, _BINARY[node.op_type]), operands)


@converts(*_TESTS)
def _test(node: Node, a: Value, b: Value) -> Value:
    return a.test(_TESTS[node.op_type], b)


@converts("Add")
def _add(node: Node, a: Value, b: Value) -> Value:
    return as_layer_norm(a, b) or as_layer_norm(b, a) or a + b


@converts("Sub")
def _subtract(node: Node, a: Value, b: Value) -> Value:
    return as_log_softmax(a, b) or a - b


@converts("Mean")
def _mean(node: Node, *operands: Value) -> Value:
    return sum(operands[1:], operands[0]) / len(operands)


@converts("Div")
def _divide(node: Node, a: Value, b: Value) -> Value:
    return a / b if a.is_float else (a - a.apply("_npi_fmod", b)) // b


@converts("Mod")
def _modulo(node: Node, a: Value, b: Value, *, fmod: int = 0) -> Value:
    if fmod:
        return a.apply("_npi_fmod", b)
    return b.test("equal", 0).choose(math.nan, a % b) if a.is_float else a % b


@converts("Pow")
def _power(node: Node, base: Value, exponent: Value) -> Value:
    if (power := exponent.as_scalar()) == 2:
        return base * base
    if base.is_float and power is not None:
        return base**power
    dtype = base.dtype if base.is_float or not exponent.is_float else FLOAT64
    return base.cast(dtype) ** exponent.cast(dtype)


@converts("BitShift")
def _shift(node: Node, x: Value, count: Value, *, direction: str) -> Value:
    bits = 8 * x.dtype.itemsize
    shift = f"_npi_bitwise_{'left' if direction == 'LEFT' else 'right'}_shift"
    beyond = x.apply(shift, node.graph.like(x, bits - 1)).apply(shift, node.graph.like(x, 1))
    within = count.clip(0, bits - 1)
    return within.test("equal", count).choose(x.apply(shift, within), beyond)


@converts("Sign")
def _sign(node: Node, x: Value) -> Value:
    return x.test("equal", x).choose(x.apply("_npi_sign"), x)


@converts("IsNaN")
def _is_nan(node: Node, x: Value) -> Value:
    return x.apply("_npi_isnan", gives=BOOL)


@converts("IsInf")
def _is_infinite(
    node: Node, x: Value, *, detect_negative: int = 1, detect_positive: int = 1
) -> Value:
    if not detect_negative and not detect_positive:
        return x.test("less", x)
    kind = "pos" if not detect_negative else "neg" if not detect_positive else ""
    return x.apply(f"_npi_is{kind}inf", gives=BOOL)


@converts("Where")
def _where(node: Node, condition: Value, a: Value, b: Value) -> Value:
    return condition.choose(a, b)


@converts("Identity")
def _identity(node: Node, x: Value) -> Value:
    node.graph.readers[x.name] += 1  # a parameter may have readers under either name
    return x


# `saturate` and `round_mode` are for 8-bit floats, which are refused.
@converts("Cast")
def _cast(node: Node, x: Value, *, to: int, saturate: int = 1, round_mode: str = "") -> Value:
    return _identity(node, x).cast(dtype_of(to))


@converts("CastLike")
def _cast_like(
    node: Node, x: Value, like: Value, *, saturate: int = 1, round_mode: str = ""
) -> Value:
    return _identity(node, x).cast(like.dtype)


@converts("BitCast")
def _bit_cast(node: Node, x: Value, *, to: int) -> Value:
    dtype = dtype_of(to)
    if dtype == x.dtype or (x.dtype.kind in "iu" and dtype.kind in "iu"):
        return x.cast(dtype)
    supported(x.is_constant, "reading the bits of computed numbers")
    return node.graph.constant(x.known().view(dtype))


@converts("Clip")
def _clip(node: Node, x: Value, min: Any = None, max: Any = None) -> Value:
    low, high = (b.as_scalar() if isinstance(b, Value) else b for b in (min, max))
    if x.is_float and isinstance(low, float) and isinstance(high, float) and low <= high:
        return x.apply("clip", a_min=low, a_max=high)
    for function, bound in (("maximum", min), ("minimum", max)):
        x = x if bound is None else node.graph.binary(function, x, bound)
    return x


@converts("LeakyRelu", "Elu")
def _leaky(node: Node, x: Value, *, alpha: float | None = None) -> Value:
    kind, usual = ("elu", 1.0) if node.op_type == "Elu" else ("leaky", 0.01)
    return x.apply("LeakyReLU", act_type=kind, slope=usual if alpha is None else alpha)


@converts("Selu")
def _selu(node: Node, x: Value, *, alpha: float = 1.67326319, gamma: float = 1.05070102) -> Value:
    return x.apply("LeakyReLU", act_type="elu", slope=alpha) * gamma


@converts("PRelu")
def _prelu(node: Node, x: Value, slope: Value) -> Value:
    extents = (1,) * (x.rank - slope.rank) + slope.shape
    if x.is_float and x.rank > 1 and extents == (1, x.shape[1]) + (1,) * (x.rank - 2):
        return x.apply("LeakyReLU", slope.reshape([-1]), act_type="prelu")
    return x.test("less", 0).choose(x * slope, x)


@converts("Softplus")
def _softplus(node: Node, x: Value) -> Value:
    return x.apply("Activation", act_type="softrelu")


@converts("HardSigmoid")
def _hard_sigmoid(node: Node, x: Value, *, alpha: float = 0.2, beta: float = 0.5) -> Value:
    return x.apply("hard_sigmoid", alpha=alpha, beta=beta)


@converts("Gelu")
def _gelu(node: Node, x: Value, *, approximate: str = "none") -> Value:
    if approximate == "none":
        return x.apply("LeakyReLU", act_type="gelu")
    return x * 0.5 * (((x + x**3 * 0.044715) * math.sqrt(2 / math.pi)).apply("tanh") + 1)


@converts("Dropout")
def _dropout(
    node: Node, x: Value, ratio: Any = 0.5, training: Value | None = None, *, seed: int = 0
) -> list[Value]:
    """It drops while the graph is trained. `mx.random.seed` takes the place of `seed`."""
    always = training is not None and bool(training.known())
    is_fixed = not isinstance(ratio, Value) or ratio.is_constant or always
    rate = number(0.5 if ratio is None else ratio) if is_fixed else 0
    mode = "always" if always else "training"
    if node.output_count == 1:
        return [x.apply("Dropout", p=rate, mode=mode)]
    factors = x.apply("ones_like").apply("Dropout", p=rate, mode=mode)
    mask = factors.test("not_equal", 0).cast(BOOL if node.version >= 10 else x.dtype)
    return [x * factors, mask.shaped(x.shape)]


@converts("RandomUniform", "RandomUniformLike", "RandomNormal", "RandomNormalLike")
def _random(
    node: Node,
    like: Value | None = None,
    *,
    shape: Any = (),
    dtype: int = 0,
    low: float = 0.0,
    high: float = 1.0,
    mean: float = 0.0,
    scale: float = 1.0,
    seed: float = 0,
) -> Value:
    """`mx.random.seed` takes the place of `seed`."""
    kind = dtype_of(dtype) if dtype else like.dtype if like else np.dtype("float32")
    size = like.shape if like else shape
    if "Uniform" in node.op_type:
        drawn = node.graph.apply("_npi_uniform", low=low, high=high, size=size, dtype=kind)
    else:
        drawn = node.graph.apply("_npi_normal", loc=mean, scale=scale, size=size, dtype=kind)
    drawn.is_constant = False
    return drawn.shaped(size)
