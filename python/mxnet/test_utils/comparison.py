"""Comparisons of MXNet's and NumPy's arrays, with tolerances that follow the dtype."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy
import numpy.testing

from .._core import NDArray
from ..util import get_cuda_compute_capability, getenv

# A number, a number for each dtype, or None for the dtype's default.
Tolerance = float | dict[numpy.dtype, float] | None


def default_rtols() -> dict[numpy.dtype, float]:
    """The relative tolerance of each floating dtype. Other dtypes have none."""
    return {numpy.dtype("f2"): 1e-2, numpy.dtype("f4"): 1e-4, numpy.dtype("f8"): 1e-5}


def default_atols() -> dict[numpy.dtype, float]:
    """The absolute tolerance of each floating dtype. Other dtypes have none."""
    return {numpy.dtype("f2"): 1e-1, numpy.dtype("f4"): 1e-3, numpy.dtype("f8"): 1e-20}


def get_rtol(rtol: float | None = None, dtype: Any = numpy.float64) -> float:
    """`rtol`, or the dtype's default if it is None."""
    return default_rtols().get(numpy.dtype(dtype), 0) if rtol is None else rtol


def get_atol(atol: float | None = None, dtype: Any = numpy.float64) -> float:
    """`atol`, or the dtype's default if it is None."""
    return default_atols().get(numpy.dtype(dtype), 0) if atol is None else atol


def get_etol(etol: float | None = None) -> float:
    """The share of elements that may differ: `etol`, or none."""
    return etol or 0


def effective_dtype(dat: Any) -> numpy.dtype:
    """The dtype whose precision an array was computed in. A GPU's TF32 has float16's."""
    is_tf32 = isinstance(dat, NDArray) and dat.dtype == numpy.float32 and _has_tf32(dat.context)
    return numpy.dtype("f2") if is_tf32 else numpy.dtype(getattr(dat, "dtype", type(dat)))


def _has_tf32(ctx: Any) -> bool:
    is_allowed = ctx.device_type == "gpu" and getenv("NVIDIA_TF32_OVERRIDE") != "0"
    return is_allowed and get_cuda_compute_capability(ctx) >= 80


def get_tolerance(dat: Any, tol: Tolerance, default_tol: dict[numpy.dtype, float]) -> float:
    """A tolerance as a number, for one array."""
    if tol is None or isinstance(tol, dict):
        return (default_tol | (tol or {})).get(effective_dtype(dat), 0)
    return tol


def get_tols(x: Any, y: Any, rtol: Tolerance, atol: Tolerance) -> tuple[float, float]:
    """The relative and absolute tolerances as numbers: those of the coarser array."""
    arrays = [each if isinstance(each, NDArray) else numpy.asarray(each) for each in (x, y)]
    return (
        max(get_tolerance(array, rtol, default_rtols()) for array in arrays),
        max(get_tolerance(array, atol, default_atols()) for array in arrays),
    )


def checkShapes(a: Any, b: Any) -> None:
    """Raises `AssertionError` unless the shapes are equal."""
    if a.shape != b.shape:
        raise AssertionError(f"the shapes {a.shape} and {b.shape} differ")


def locationError(a: Any, b: Any, index: Any, names: Sequence[str], maxError: bool = False) -> str:
    """Describes a difference at one position."""
    kind = "The largest error" if maxError else "An error"
    return f"{kind} is at {index}: {names[0]} has {a[index]}, and {names[1]} {b[index]}"


def _operands(a: Any, b: Any, rtol: Any, atol: Any, use_broadcast: bool) -> tuple[Any, ...]:
    """Both as NumPy arrays, and the tolerances: by default those of the coarser dtype."""
    rtol, atol = get_tols(a, b, rtol, atol)
    a, b = numpy.asarray(a), numpy.asarray(b)
    if not use_broadcast:
        checkShapes(a, b)
    return *numpy.broadcast_arrays(a, b), rtol, atol


def _without_nans(a: Any, b: Any) -> tuple[numpy.ndarray, numpy.ndarray]:
    a, b = numpy.broadcast_arrays(numpy.asarray(a), numpy.asarray(b))
    kept = ~(numpy.isnan(a) | numpy.isnan(b))
    return a[kept], b[kept]


def same(a: Any, b: Any) -> bool:
    """Whether the shapes and all elements are equal."""
    return numpy.array_equal(numpy.asarray(a), numpy.asarray(b))


def almost_equal(
    a: Any,
    b: Any,
    rtol: Tolerance = None,
    atol: Tolerance = None,
    equal_nan: bool = False,
    use_broadcast: bool = True,
) -> bool:
    """Whether `abs(a - b) <= atol + rtol * abs(b)` everywhere."""
    a, b, relative, absolute = _operands(a, b, rtol, atol, use_broadcast)
    return numpy.allclose(a, b, relative, absolute, equal_nan)


def almost_equal_ignore_nan(a: Any, b: Any, rtol: Tolerance = None, atol: Tolerance = None) -> bool:
    """`almost_equal`, where neither is NaN."""
    return almost_equal(*_without_nans(a, b), rtol, atol)


def assert_almost_equal(
    a: Any,
    b: Any,
    rtol: Tolerance = None,
    atol: Tolerance = None,
    names: tuple[str, str] = ("a", "b"),
    equal_nan: bool = False,
    use_broadcast: bool = True,
    mismatches: tuple[int, int] = (10, 10),
) -> None:
    """Raises `AssertionError` unless `almost_equal`. NumPy words the message."""
    a, b, rtol, atol = _operands(a, b, rtol, atol, use_broadcast)
    numpy.testing.assert_allclose(
        a, b, rtol=rtol, atol=atol, equal_nan=equal_nan, err_msg=f"{names[0]} against {names[1]}"
    )


def assert_almost_equal_ignore_nan(
    a: Any,
    b: Any,
    rtol: Tolerance = None,
    atol: Tolerance = None,
    names: tuple[str, str] = ("a", "b"),
) -> None:
    """`assert_almost_equal`, where neither is NaN."""
    assert_almost_equal(*_without_nans(a, b), rtol, atol, names)


def assert_almost_equal_with_err(
    a: Any,
    b: Any,
    rtol: Tolerance = None,
    atol: Tolerance = None,
    etol: float | None = None,
    names: tuple[str, str] = ("a", "b"),
    equal_nan: bool = False,
    mismatches: tuple[int, int] = (10, 10),
) -> None:
    """`assert_almost_equal`, but a share `etol` of the elements may differ."""
    left, right, relative, absolute = _operands(a, b, rtol, atol, True)
    is_close = numpy.isclose(left, right, relative, absolute, equal_nan)
    if (~is_close).sum() > get_etol(etol) * is_close.size:
        assert_almost_equal(a, b, rtol, atol, names, equal_nan)


def compare_ndarray_tuple(t1: Any, t2: Any, rtol: Tolerance = None, atol: Tolerance = None) -> None:
    """`assert_almost_equal` through nested tuples. None matches anything."""
    if t1 is not None and t2 is not None:
        if not isinstance(t1, tuple):
            return assert_almost_equal(t1, t2, rtol, atol)
        for pair in zip(t1, t2):
            compare_ndarray_tuple(pair[0], pair[1], rtol, atol)


def assert_allclose(
    a: Any, b: Any, rtol: float = 1e-07, atol: float = 0, equal_nan: bool = True
) -> None:
    """`assert_almost_equal` with NumPy's defaults."""
    assert_almost_equal(a, b, rtol, atol, equal_nan=equal_nan)


def assert_exception(
    f: Callable[..., Any], exception_type: type[BaseException], *args: Any, **kwargs: Any
) -> None:
    """Raises `AssertionError` unless the call raises an exception of that type."""
    numpy.testing.assert_raises(exception_type, f, *args, **kwargs)


def same_array(array1: NDArray, array2: NDArray) -> bool:
    """Whether a write to one is a write to all of the other."""
    if not same(array1, array2):
        return False
    before = array1.asnumpy()
    array1[...] = before == 0
    follows = same(array1, array2)
    array1[...] = before
    return follows


def np_reduce(dat: Any, axis: Any, keepdims: bool, numpy_reduce_func: Callable[..., Any]) -> Any:
    """Applies one of NumPy's reductions over an axis, a sequence of axes, or all."""
    axes = tuple(axis) if isinstance(axis, list) else axis
    return numpy_reduce_func(dat, axis=axes, keepdims=keepdims)


def collapse_sum_like(a: numpy.ndarray, shape: Sequence[int]) -> numpy.ndarray:
    """Sums over the axes along which `shape` was broadcast to the array's."""
    padded = (1,) * (a.ndim - len(shape)) + tuple(shape)
    axes = tuple(axis for axis, extent in enumerate(padded) if extent != a.shape[axis])
    return a.sum(axes).reshape(shape)
