"""Functions of `mx.np` and `mx.sym.np` that arrange NumPy's arguments for an operator."""

from numbers import Integral
from typing import Any

import numpy

from ..base import MXNetTypeError, MXNetValueError
from ._forms import beside, is_number, is_operand, is_symbol, operators_for, require_default
from .dispatch import call_in_numpy

__all__ = [
    "append",
    "array_split",
    "bincount",
    "cross",
    "delete",
    "diag_indices_from",
    "diff",
    "dsplit",
    "ediff1d",
    "einsum",
    "empty_like",
    "fliplr",
    "flipud",
    "histogram",
    "hsplit",
    "inner",
    "insert",
    "may_share_memory",
    "median",
    "outer",
    "pad",
    "percentile",
    "positive",
    "quantile",
    "ravel",
    "repeat",
    "shares_memory",
    "split",
    "take",
    "tensordot",
    "unique",
    "unique_values",
    "unravel_index",
    "vdot",
    "vsplit",
]


def _as_tuple(rows: Any) -> Any:
    """A graph does not know how many rows there are, and keeps them together."""
    return rows if is_symbol(rows) else tuple(rows)


def empty_like(
    prototype: Any, dtype: Any = None, order: str = "C", subok: bool = False, shape: Any = None
) -> Any:
    """An array of the same shape and dtype, whose elements are yet to be written."""
    require_default("np.empty_like", "shape", shape, None)
    return operators_for(prototype).zeros_like(prototype, dtype, order)


def ravel(x: Any, order: str = "C") -> Any:
    """All elements, along one axis."""
    if is_number(x):
        return numpy.reshape(x, -1)
    return operators_for(x).reshape(x, -1, order)


def positive(x: Any, out: Any = None, **kwargs: Any) -> Any:
    """`+x`, which is a copy."""
    if not is_operand(x):
        return call_in_numpy(numpy.positive, (x,), kwargs | {"out": out})
    return operators_for(x).multiply(x, 1, out=out, **kwargs)


def repeat(a: Any, repeats: Any, axis: int | None = None, **kwargs: Any) -> Any:
    """Repeats each element along an axis, all equally often or as a list of counts says."""
    operators = operators_for(a)
    is_list = isinstance(repeats, list | tuple)
    return (operators.repeats if is_list else operators.repeat)(a, repeats, axis, **kwargs)


def flipud(m: Any) -> Any:
    """Reverses the first axis."""
    return operators_for(m).flip(m, 0)


def fliplr(m: Any) -> Any:
    """Reverses the second axis."""
    return operators_for(m).flip(m, 1)


def append(arr: Any, values: Any, axis: int | None = None) -> Any:
    """Joins `values` to the end of an axis. Without an axis, both are flattened."""
    if not is_symbol(arr):
        values = beside(arr, values, arr.dtype)
    return operators_for(arr).concatenate((arr, values), axis)


def _split(form: str, ary: Any, cuts: Any, axis: int, is_even: bool = True) -> Any:
    operator = getattr(operators_for(ary), form)
    if not isinstance(cuts, Integral):
        pieces = operator(ary, (0, *cuts), axis)
    else:
        pieces = operator(ary, (), axis, sections=cuts)
        if is_even and not is_symbol(ary) and pieces[0].shape != pieces[-1].shape:
            raise MXNetValueError(
                f"np.{form}: cannot split the shape {ary.shape} into {cuts} equal pieces"
            )
    return [pieces] if is_symbol(pieces) and pieces.num_outputs == 1 else pieces


def split(ary: Any, indices_or_sections: Any, axis: int = 0) -> Any:
    """Cuts an axis into a number of equal pieces, or at the given positions."""
    return _split("split", ary, indices_or_sections, axis)


def array_split(ary: Any, indices_or_sections: Any, axis: int = 0) -> Any:
    """Like `split`, but the first pieces may be longer by one than the rest."""
    return _split("split", ary, indices_or_sections, axis, is_even=False)


def vsplit(ary: Any, indices_or_sections: Any) -> Any:
    """`split` along the first axis of a matrix, or of an array with more axes."""
    if not is_symbol(ary) and ary.ndim < 2:
        raise MXNetValueError(f"np.vsplit: expected at least two axes, got the shape {ary.shape}")
    return _split("split", ary, indices_or_sections, 0)


def hsplit(ary: Any, indices_or_sections: Any) -> Any:
    """`split` along the second axis, or along the only one."""
    return _split("hsplit", ary, indices_or_sections, 1)


def dsplit(ary: Any, indices_or_sections: Any) -> Any:
    """`split` along the third axis."""
    return _split("dsplit", ary, indices_or_sections, 2)


def take(
    a: Any, indices: Any, axis: int | None = None, mode: str = "raise", out: Any = None
) -> Any:
    """The elements at positions along an axis, or else in the flattened array.

    `mode` says what a position outside means: "raise", "wrap" or "clip".
    """
    source = ravel(a) if axis is None else a
    return operators_for(a).take(source, beside(a, indices), axis or 0, mode, out=out)


def _slice_attributes(span: slice) -> dict[str, Any]:
    return {"start": span.start, "stop": span.stop, "step": 1 if span.step is None else span.step}


def delete(arr: Any, obj: Any, axis: int | None = None) -> Any:
    """Leaves out a position, a slice, or a list or array of positions along an axis.

    In an MXNet array of positions, those that are negative or too large are passed over.
    """
    operator = operators_for(arr).delete
    if isinstance(obj, slice):
        return operator(arr, **_slice_attributes(obj), axis=axis)
    if isinstance(obj, Integral):
        return operator(arr, int_ind=obj, axis=axis)
    if not is_operand(obj) and not is_symbol(arr):
        extent = arr.size if axis is None else arr.shape[axis]
        obj = beside(arr, numpy.arange(extent)[list(obj)])
    return operator(arr, obj, axis=axis)


def insert(arr: Any, obj: Any, values: Any, axis: int | None = None) -> Any:
    """Puts `values` before a position, a slice or an array of positions along an axis."""
    operators = operators_for(arr)
    given = {"val": values} if is_number(values) else {"values": beside(arr, values)}
    if isinstance(obj, slice):
        return operators.insert_slice(arr, **given, **_slice_attributes(obj), axis=axis)
    if isinstance(obj, Integral):
        return operators.insert_scalar(arr, **given, int_ind=obj, axis=axis)
    return operators.insert_tensor(arr, **given, obj=beside(arr, obj), axis=axis)


def pad(
    x: Any,
    pad_width: Any = None,
    mode: str = "constant",
    *,
    constant_values: float = 0,
    reflect_type: str = "even",
    stat_length: None = None,
) -> Any:
    """Extends each axis by a width, a pair of widths, or a pair of its own.

    The modes are "constant", "edge", "reflect", "symmetric", "wrap", "minimum" and "maximum".
    """
    require_default("np.pad", "stat_length", stat_length, None)
    widths = numpy.asarray(pad_width)
    if widths.dtype.kind not in "iu" or widths.ndim > 2 or widths.shape[-1:] > (2,):
        raise MXNetTypeError(f"np.pad: expected integer widths or pairs of them, got {pad_width!r}")
    pairs = numpy.broadcast_to(widths, (len(numpy.atleast_2d(widths)), 2)).tolist()
    spelling = str(tuple(map(tuple, pairs)))
    return operators_for(x).pad(x, spelling, mode, constant_values, reflect_type)


def diff(a: Any, n: int = 1, axis: int = -1, prepend: Any = None, append: Any = None) -> Any:
    """Subtracts each element from the next along an axis, `n` times over.

    `prepend` and `append` are arrays that are joined to it first.
    """
    operators = operators_for(a)
    parts = [part for part in (prepend, a, append) if part is not None]
    return operators.diff(operators.concatenate(parts, axis) if len(parts) > 1 else a, n, axis)


def ediff1d(ary: Any, to_end: Any = None, to_begin: Any = None) -> Any:
    """The differences of consecutive elements, with optional values at the ends."""
    arrays = []
    attributes = {}
    for name, value in (("to_begin", to_begin), ("to_end", to_end)):
        if is_number(value):
            attributes[f"{name}_scalar"] = value
        elif value is not None:
            attributes[f"{name}_arr_given"] = True
            arrays.append(beside(ary, value))
    return operators_for(ary).ediff1d(ary, *arrays, **attributes)


def tensordot(a: Any, b: Any, axes: Any = 2) -> Any:
    """Sums products over a pair of lists of axes, or the last `axes` of `a` and first of `b`."""
    if isinstance(axes, Integral):
        return operators_for(a).tensordot_int_axes(a, b, axes)
    if len(axes) != 2:
        raise MXNetValueError(f"np.tensordot: expected axes for each of two arrays, got {axes!r}")
    return operators_for(a).tensordot(a, b, *axes)


def inner(a: Any, b: Any) -> Any:
    """Sums products over the last axes."""
    has_scalar = not is_symbol(a) and 0 in (numpy.ndim(a), numpy.ndim(b))
    return a * b if has_scalar else tensordot(a, b, (-1, -1))


def outer(a: Any, b: Any) -> Any:
    """The matrix of the products of all elements of `a` with all of `b`."""
    return tensordot(ravel(a), ravel(b), 0)


def vdot(a: Any, b: Any) -> Any:
    """The sum of the products of matching elements, whatever the shapes."""
    return tensordot(ravel(a), ravel(b), 1)


def einsum(subscripts: str, *operands: Any, out: Any = None, optimize: Any = False) -> Any:
    """Sums products by Einstein's notation, such as "bij,bjk->bik".

    It always runs as matrix products in a cheap order, so `optimize` changes nothing.
    """
    if not isinstance(subscripts, str) or not operands:
        raise MXNetTypeError("np.einsum: expected a string of subscripts, and then the operands")
    return operators_for(operands[0]).einsum(operands, subscripts=subscripts, out=out)


def unique(
    ar: Any,
    return_index: bool = False,
    return_inverse: bool = False,
    return_counts: bool = False,
    axis: int | None = None,
) -> Any:
    """The different elements, or slices along an axis, in ascending order.

    On request also gives where each first occurs, a flat array of which one each element of `ar`
    is, and how often each occurs.
    """
    results = operators_for(ar).unique(ar, return_index, return_inverse, return_counts, axis)
    return tuple(results) if isinstance(results, list) else results


def bincount(x: Any, weights: Any = None, minlength: int = 0) -> Any:
    """How often each number from 0 on occurs, or the sum of its weights."""
    if weights is None:
        return operators_for(x).bincount(x, minlength=minlength)
    return operators_for(x).bincount(x, beside(x, weights), minlength, True)


def histogram(
    a: Any,
    bins: Any = 10,
    range: Any = None,
    normed: None = None,
    weights: Any = None,
    density: bool | None = None,
) -> Any:
    """Counts the values between the edges `bins`, or in so many equal bins over `range`.

    Gives the counts and the edges. Weights, densities and named rules run in NumPy.
    """
    require_default("np.histogram", "normed", normed, None, False)
    if weights is not None or density or isinstance(bins, str):
        if is_symbol(a):
            raise MXNetTypeError("np.histogram: weights, density and named bins need arrays")
        options = {"weights": weights, "density": density}
        return call_in_numpy(numpy.histogram, (a, bins, range), options)
    if not is_symbol(a) and numpy.dtype(a.dtype).kind != "f":
        a = a.astype(numpy.float64)  # the edges take this dtype
    operator = operators_for(a).histogram
    if isinstance(bins, Integral):
        return _as_tuple(operator(a, bin_cnt=bins, range=range))
    return _as_tuple(operator(a, beside(a, bins)))


def percentile(
    a: Any,
    q: Any,
    axis: Any = None,
    out: Any = None,
    overwrite_input: bool | None = None,
    interpolation: str = "linear",
    keepdims: bool = False,
) -> Any:
    """The values below which `q` percent of the elements lie. The input is never overwritten.

    Between two elements it takes "linear", "lower", "higher", "midpoint" or "nearest".
    """
    given = {"q_scalar": q} if is_number(q) else {"q": beside(a, q)}
    return operators_for(a).percentile(
        a, **given, axis=axis, interpolation=interpolation, keepdims=keepdims, out=out
    )


def quantile(
    a: Any,
    q: Any,
    axis: Any = None,
    out: Any = None,
    overwrite_input: bool | None = None,
    interpolation: str = "linear",
    keepdims: bool = False,
) -> Any:
    """Like `percentile`, with `q` from 0 to 1."""
    share = float(q) if is_number(q) else beside(a, q).astype(numpy.float64)
    return percentile(a, share * 100, axis, out, overwrite_input, interpolation, keepdims)


def unravel_index(indices: Any, shape: Any, order: str = "C") -> Any:
    """Turns flat positions into an array of coordinates for each axis."""
    if not is_operand(indices):
        return numpy.unravel_index(indices, shape, order)  # type: ignore[call-overload]
    return _as_tuple(operators_for(indices).unravel_index(indices, shape, order))


def diag_indices_from(arr: Any) -> Any:
    """An array of positions for each axis, which together select the main diagonal."""
    return _as_tuple(operators_for(arr).diag_indices_from(arr))


def shares_memory(a: Any, b: Any, max_work: int | None = None) -> Any:
    """Whether writing to one array can change the other, which may be NumPy's. It is exact."""
    if isinstance(a, numpy.ndarray) or isinstance(b, numpy.ndarray):
        are_on_host = all(not is_operand(x) or x.ctx.device_type != "gpu" for x in (a, b))
        views = (numpy.from_dlpack(x) if is_operand(x) else x for x in (a, b))
        return are_on_host and numpy.shares_memory(next(views), next(views))
    shares = operators_for(a).share_memory(a, b)
    return shares if is_symbol(shares) else shares.item()


may_share_memory = shares_memory


def median(
    a: Any,
    axis: Any = None,
    out: Any = None,
    overwrite_input: bool | None = None,
    keepdims: bool = False,
) -> Any:
    """The middle element, or the mean of the middle two. The input is never overwritten."""
    return percentile(a, 50, axis, out, overwrite_input, "linear", keepdims)


def cross(
    a: Any, b: Any, axisa: int = -1, axisb: int = -1, axisc: int = -1, axis: int | None = None
) -> Any:
    """Cross products of the vectors along `axisa` and `axisb`. `axis` stands for all three."""
    axes = (axisa, axisb, axisc) if axis is None else (axis,) * 3
    return operators_for(a).cross(a, b, *axes)


def unique_values(x: Any) -> Any:
    """The different elements, in ascending order."""
    return unique(x)
