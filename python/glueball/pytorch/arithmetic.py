"""Elementwise operators, reductions and products in PyTorch."""

from __future__ import annotations

import functools
import math
from typing import Any

from .graph import Layer, Rule
from .program import Value, call, literal

_SAME_NAMES = (
    "abs sign ceil floor trunc square sqrt rsqrt reciprocal exp expm1 log log2 log10 log1p sin cos "
    "tan arcsin arccos arctan sinh cosh tanh arcsinh arccosh arctanh erf erfinv sigmoid relu"
)
_UNARY = {name: f"torch.{name}({{0}})" for name in _SAME_NAMES.split()} | {
    "negative": "-{0}",
    "fix": "torch.trunc({0})",
    "softsign": "F.softsign({0})",
    "gammaln": "torch.lgamma({0})",
}
# A scalar is the second operand.
_BINARY = {
    "{0} + {1}": "elemwise_add broadcast_add _npi_add _plus_scalar _npi_add_scalar",
    "{0} - {1}": "elemwise_sub broadcast_sub _npi_subtract _minus_scalar _npi_subtract_scalar",
    "{1} - {0}": "_rminus_scalar _npi_rsubtract_scalar",
    "{0} * {1}": "elemwise_mul broadcast_mul _npi_multiply _mul_scalar _npi_multiply_scalar",
    "{0} / {1}": "elemwise_div broadcast_div _npi_true_divide _div_scalar _npi_true_divide_scalar",
    "{1} / {0}": "_rdiv_scalar _npi_rtrue_divide_scalar",
    "{0} % {1}": "_mod broadcast_mod _mod_scalar",
    "{0} ** {1}": "_power broadcast_power _npi_power _power_scalar _npi_power_scalar",
    "{1} ** {0}": "_rpower_scalar",
    "torch.maximum({0}, {1})": "_maximum broadcast_maximum",
    "torch.minimum({0}, {1})": "_minimum broadcast_minimum",
    "{0}.clamp(min={1})": "_maximum_scalar",
    "{0}.clamp(max={1})": "_minimum_scalar",
}
_TESTS = {
    "equal": "{0} == {1}", "not_equal": "{0} != {1}", "greater": "{0} > {1}",
    "greater_equal": "{0} >= {1}", "lesser": "{0} < {1}", "lesser_equal": "{0} <= {1}",
    "logical_and": "({0} != 0) & ({1} != 0)", "logical_or": "({0} != 0) | ({1} != 0)",
}  # fmt: skip


def _operands(layer: Layer, inputs: tuple[Value, ...]) -> list[Any]:
    if "scalar" not in layer.settings:
        return list(inputs)
    number = layer["scalar"]
    return [*inputs, f"({literal(number if layer.result.dtype.kind == 'f' else int(number))})"]


def _formula(formula: str, layer: Layer, *inputs: Value) -> str:
    operands = _operands(layer, inputs)
    if layer.result.dtype.kind == "f":
        for i, x in enumerate(inputs):
            operands[i] = _cast(layer, x)
        return formula.format(*operands)
    if " / " in formula:
        formula = f"torch.div({formula.replace(' / ', ', ')}, rounding_mode='trunc')"
    return layer.cast(formula.format(*operands))


def _test(formula: str, layer: Layer, *inputs: Value) -> str:
    return layer.cast(formula.format(*_operands(layer, inputs)))


def _where(layer: Layer, condition: Value, x: Value, y: Value) -> str:
    rows = f".reshape(-1{', 1' * (x.rank - 1)})" if condition.rank < x.rank else ""
    return f"torch.where({condition}.bool(){rows}, {x}, {y})"


def _cast(layer: Layer, x: Value) -> Any:
    return x if x.dtype == layer.result.dtype else layer.cast(x)


def with_an_axis(layer: Layer, code: str, rank: int) -> str:
    """Where PyTorch gives a scalar, MXNet gives one element."""
    return f"({code}).reshape(1)" if rank == 0 and layer.result.rank == 1 else code


def _reduction(method: str, layer: Layer, x: Value) -> Any:
    given = layer["axis"]
    axes = {axis % x.rank for axis in given} if given else set(range(x.rank))
    if given and layer.settings.get("exclude"):
        axes = set(range(x.rank)) - axes
    if not axes:
        return x
    keeps = layer["keepdims"]
    dim = tuple(sorted(axes)) if len(axes) > 1 else min(axes)
    code = call(f"{x}.{method}", dim, keepdim=keeps or None)
    if layer.result.dtype.kind != "f" and method == "mean":
        code = call(f"{x}.double().mean", dim, keepdim=keeps or None)
    if layer.result.dtype.kind != "f" or layer.result.dtype != x.dtype:
        code = layer.cast(code)
    return with_an_axis(layer, code, x.rank - len(axes) * (not keeps))


def _product(layer: Layer, a: Value, b: Value) -> str:
    """`dot` turns all the axes of an operand that it transposes."""
    if a.rank > 2 or b.rank > 2:
        layer.require("transpose_a", "transpose_b")
        return call("torch.tensordot", a, b, 1)
    left, right = (
        f"{x}.T" if layer[f"transpose_{name}"] and x.rank == 2 else x
        for name, x in (("a", a), ("b", b))
    )
    return with_an_axis(layer, f"{left} @ {right}", a.rank + b.rank - 2)


def _batch_product(layer: Layer, a: Value, b: Value) -> str:
    return f"{a}{'.mT' * layer['transpose_a']} @ {b}{'.mT' * layer['transpose_b']}"


def _multicast(layer: Layer, *inputs: Value) -> list[Any]:
    return [
        x if x.dtype == y.dtype else layer.cast(x, y.dtype) for x, y in zip(inputs, layer.results)
    ]


def _hard_sigmoid(layer: Layer, x: Value) -> str:
    return f"({x} * {literal(layer['alpha'])} + {literal(layer['beta'])}).clamp(0, 1)"


def _clip(layer: Layer, x: Value) -> str:
    bounds = [layer["a_min"], layer["a_max"]]
    if x.dtype.kind != "f":
        bounds = [int(bound) if math.isfinite(bound) else None for bound in bounds]
    return call(f"{x}.clamp", *bounds)


RULES: dict[str, Rule] = {
    **{name: functools.partial(_formula, formula) for name, formula in _UNARY.items()},
    **{
        name: functools.partial(_formula, formula)
        for formula, names in _BINARY.items()
        for name in names.split()
    },
    **{
        spelling: functools.partial(_test, formula)
        for name, formula in _TESTS.items()
        for spelling in (f"_{name}", f"broadcast_{name}", f"_{name}_scalar")
    },
    "logical_not": functools.partial(_test, "{0} == 0"),
    "_npx_relu": lambda layer, x: f"F.relu({x})",
    "_npx_sigmoid": lambda layer, x: f"torch.sigmoid({x})",
    "add_n": lambda layer, *terms: call("sum", list(terms)),
    "hard_sigmoid": _hard_sigmoid,
    "clip": _clip,
    "where": _where,
    "Cast": _cast,
    "amp_cast": _cast,
    "amp_multicast": _multicast,
    "BlockGrad": lambda layer, x: f"{x}.detach()",
    "_copy": lambda layer, x: x,
    "_contrib_div_sqrt_dim": lambda layer, x: f"{x} / {x}.shape[-1] ** 0.5",
    "sum": functools.partial(_reduction, "sum"),
    "mean": functools.partial(_reduction, "mean"),
    "max": functools.partial(_reduction, "amax"),
    "min": functools.partial(_reduction, "amin"),
    "dot": _product,
    "batch_dot": _batch_product,
}
