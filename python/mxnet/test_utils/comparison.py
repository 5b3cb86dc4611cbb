"""Comparisons of MXNet's and NumPy's arrays, with tolerances that follow the dtype."""

from collections.abc import Callable
from typing import Any

import numpy
import numpy.testing

from .._core import NDArray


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


def _operands(a: Any, b: Any, rtol: Any, atol: Any, use_broadcast: bool) -> tuple[Any, ...]:
    """Both as NumPy arrays, and the tolerances: by default those of the coarser dtype."""
    a, b = numpy.asarray(a), numpy.asarray(b)
    if not use_broadcast and a.shape != b.shape:
        raise AssertionError(f"the shapes {a.shape} and {b.shape} differ")
    rtol = max(get_rtol(rtol, a.dtype), get_rtol(rtol, b.dtype))
    atol = max(get_atol(atol, a.dtype), get_atol(atol, b.dtype))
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
    rtol: float | None = None,
    atol: float | None = None,
    equal_nan: bool = False,
    use_broadcast: bool = True,
) -> bool:
    """Whether `abs(a - b) <= atol + rtol * abs(b)` everywhere."""
    a, b, relative, absolute = _operands(a, b, rtol, atol, use_broadcast)
    return numpy.allclose(a, b, relative, absolute, equal_nan)


def almost_equal_ignore_nan(
    a: Any, b: Any, rtol: float | None = None, atol: float | None = None
) -> bool:
    """`almost_equal`, where neither is NaN."""
    return almost_equal(*_without_nans(a, b), rtol, atol)


def assert_almost_equal(
    a: Any,
    b: Any,
    rtol: float | None = None,
    atol: float | None = None,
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
    rtol: float | None = None,
    atol: float | None = None,
    names: tuple[str, str] = ("a", "b"),
) -> None:
    """`assert_almost_equal`, where neither is NaN."""
    assert_almost_equal(*_without_nans(a, b), rtol, atol, names)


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
