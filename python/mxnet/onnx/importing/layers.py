"""Matrix products. One with a stored weight becomes a FullyConnected layer, which quantizes."""

from __future__ import annotations

from .quantized import coded_input, coded_weight
from .table import Node, converts
from .values import BOOL, Value


def _transposed_weight(weight: Value) -> Value:
    if coded := coded_weight(weight, axis=1):
        return coded
    if weight.name and weight.graph.readers[weight.name] == 1:
        stored = weight.graph.initializer(weight.name, weight.known().T)
        return weight.graph.transposed.setdefault(weight, stored)  # a loop meets it again
    return weight.transpose([1, 0])


def _dense(x: Value, weight: Value, bias: Value | None) -> Value:
    x, offset = coded_input(x)
    if offset:
        correction = weight.sum([1]) * offset
        bias = correction if bias is None else bias + correction
    return x.apply(
        "FullyConnected", weight, bias, num_hidden=weight.shape[0], no_bias=not bias, flatten=False
    )


def _softmax_without_nan(weights: Value) -> Value | None:
    """The softmax, if these are its results with 0 for NaN, as PyTorch spells attention."""
    if not (choice := weights.made_by("Where")):
        return None
    condition, filling, softmax = choice
    is_guard = list(condition.made_by("IsNaN")) == [softmax] and softmax.made_by("Softmax")
    if not is_guard or not filling.is_constant or filling.is_learned or filling.rank > softmax.rank:
        return None
    is_by_row = softmax.origin.attributes.get("axis") in (-1, softmax.rank - 1)
    return softmax if is_by_row and filling.numbers() == [0] else None


@converts("MatMul")
def _matmul(node: Node, a: Value, b: Value) -> Value:
    if b.rank > 1 and (softmax := _softmax_without_nan(a)):
        # Whole rows are NaN, so they can be cleared after the product, and attention then fuses.
        product = softmax.apply("_npi_matmul", b)
        cleared = (b.sum([b.rank - 2], keepdims=True) * 0).apply("BlockGrad")  # keeps b's NaNs
        return product.apply("_npi_isnan", gives=BOOL).choose(cleared, product)
    if a.is_float and b.is_constant and b.rank == 2 and a.rank > 1:
        return _dense(a, _transposed_weight(b), None)
    return a.apply("_npi_matmul", b)


@converts("Gemm")
def _gemm(
    node: Node,
    a: Value,
    b: Value,
    c: Value | None = None,
    *,
    alpha: float = 1.0,
    beta: float = 1.0,
    transA: int = 0,
    transB: int = 0,
) -> Value:
    a = a.transpose([*range(a.rank - 2), a.rank - 1, a.rank - 2]) if transA and a.rank > 1 else a
    if not a.is_float:
        product = a.apply("_npi_matmul", b.transpose([1, 0]) if transB else b)
        product, c = product.cast("float64"), c and c.cast("float64")
    else:
        weight = (coded_weight(b, axis=0) or b) if transB else _transposed_weight(b)
        if alpha == beta == 1 and c and c.extents == weight.shape[:1]:
            return _dense(a, weight, c)
        product = _dense(a, weight, None)
    product = product if alpha == 1 else product * alpha
    return product if c is None or beta == 0 else product + (c if beta == 1 else c * beta)


@converts("Einsum")
def _einsum(node: Node, *operands: Value, equation: str) -> Value:
    return node.graph.apply("_npi_einsum", *operands, subscripts=equation.replace(" ", ""))


@converts("Det")
def _determinant(node: Node, x: Value) -> Value:
    return x.reshape([-1, *x.shape[-2:]]).apply("_linalg_det").reshape(x.shape[:-2])
