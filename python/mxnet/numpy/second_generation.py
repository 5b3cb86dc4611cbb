"""The functions of `np` and `npx` as MXNet 2.0 means them. `_api` says when they apply."""

import functools
import io
from collections.abc import Callable
from typing import Any

import numpy

from .. import _api
from .._core import NDArray
from .._files import FilePath, write_file
from .._operators import functions
from ..base import MXNetTypeError, MXNetValueError
from ..ndarray import op
from ..ndarray.files import load_numpy, save_numpy, start_of
from . import arrays
from .creation import Creation
from .dispatch import call_in_numpy

_NP, _NPX = functions("np"), functions("npx")
_CREATION = Creation(symbolic=False)


def array(object: Any, dtype: Any = None, ctx: Any = None, device: Any = None) -> Any:
    """A copy of an MXNet array, which keeps its dtype, or of anything else, as float32."""
    if dtype is None and isinstance(object, numpy.ndarray):
        dtype = numpy.float32
    return arrays.array(object, dtype, ctx, device)


def asarray(a: Any, dtype: Any = None, ctx: Any = None, device: Any = None) -> Any:
    """Like `array`, but an MXNet array is not copied unless its dtype or context must change."""
    return (arrays.asarray if isinstance(a, NDArray) else array)(a, dtype, ctx, device)


def full(shape: Any, fill_value: Any, dtype: Any = None, *args: Any, **kwargs: Any) -> Any:
    """An array of one number, which is int64 for an integer, or of an array that is broadcast."""
    if dtype is None and isinstance(fill_value, int) and not isinstance(fill_value, bool):
        dtype = numpy.int64
    return _CREATION.full(shape, fill_value, dtype, *args, **kwargs)


def indices(dimensions: Any, dtype: Any = None, *args: Any, **kwargs: Any) -> Any:
    """The coordinates of each place in a grid, by default as int64."""
    return _NP["indices"](dimensions, dtype or numpy.int64, *args, **kwargs)


def bitwise_left_shift(x1: Any, x2: Any, out: Any = None) -> Any:
    """`x1 << x2`. It takes none of the options of NumPy's ufuncs."""
    return _NP["bitwise_left_shift"](x1, x2, out)


def bitwise_right_shift(x1: Any, x2: Any, out: Any = None) -> Any:
    """`x1 >> x2`. It takes none of the options of NumPy's ufuncs."""
    return _NP["bitwise_right_shift"](x1, x2, out)


def interp(
    x: Any, xp: Any, fp: Any, left: Any = None, right: Any = None, period: Any = None
) -> Any:
    """The line through the points `xp, fp` at `x`, as an array also for a number."""
    return arrays.asarray(call_in_numpy(numpy.interp, (x, xp, fp, left, right, period), {}))


def result_type(*arrays_and_dtypes: Any) -> Any:
    """The dtype that arithmetic on such arrays gives. An integer never widens a float."""
    if not arrays_and_dtypes:
        raise MXNetValueError("np.result_type: expected at least one array or dtype")
    if any(isinstance(x, int | float) for x in arrays_and_dtypes):
        return call_in_numpy(numpy.result_type, arrays_and_dtypes, {})
    dtypes = (x.dtype if isinstance(x, NDArray | numpy.ndarray) else x for x in arrays_and_dtypes)
    operands = [arrays.empty(0, dtype) for dtype in dtypes]
    result = functools.reduce(_NP["maximum"], operands).dtype
    if result.kind == "f" and all(x.dtype.kind in "biu" for x in operands):
        raise MXNetTypeError("np.result_type: no integer dtype holds both uint64 and a signed one")
    return result


def lstsq(a: Any, b: Any, rcond: Any = "warn") -> Any:
    """The least-squares solution, its residuals, and the rank and singular values of `a`."""
    results = call_in_numpy(numpy.linalg.lstsq, (a, b, -1 if rcond == "warn" else rcond), {})
    return tuple(map(arrays.asarray, results))


def matrix_rank(M: Any, rtol: Any = None, hermitian: bool = False) -> Any:
    """How many singular values exceed `rtol`, which MXNet takes for an absolute bound."""
    rank = call_in_numpy(numpy.linalg.matrix_rank, (M, rtol, hermitian), {})
    return arrays.asarray(rank, numpy.int64)


def sort(
    a: Any,
    axis: int | None = -1,
    descending: bool = False,
    stable: bool = True,
    *,
    kind: str | None = None,
) -> Any:
    """The elements along an axis in order. Every kind of sort gives the stable one."""
    return op.sort(a, axis, not descending).as_np_ndarray() if descending else _NP["sort"](a, axis)


def argsort(
    a: Any,
    axis: int | None = -1,
    descending: bool = False,
    stable: bool = True,
    *,
    kind: str | None = None,
) -> Any:
    """The positions that `sort` takes its elements from."""
    if descending:
        return op.argsort(a, axis, False, dtype=numpy.int64).as_np_ndarray()
    return _NP["argsort"](a, axis)


def activation(data: Any, act_type: str = "relu", **kwargs: Any) -> Any:
    """Applies an activation function to each element."""
    return _NPX["activation"](data, act_type, **kwargs)


def deconvolution(data: Any, weight: Any, bias: Any = None, *args: Any, **kwargs: Any) -> Any:
    """The transpose of `convolution`. A `bias` that is given is added."""
    return _NPX["deconvolution"](data, weight, bias, *args, **{"no_bias": bias is None} | kwargs)


def fully_connected(
    x: Any,
    weight: Any,
    bias: Any = None,
    num_hidden: int | None = None,
    no_bias: bool = True,
    flatten: bool = True,
    **kwargs: Any,
) -> Any:
    """`x @ weight.T`, and with `no_bias=False` plus `bias`."""
    added = None if no_bias else bias
    return _NPX["fully_connected"](x, weight, added, num_hidden, no_bias, flatten, **kwargs)


def save(file: FilePath, arr: Any) -> None:
    """Saves one dense array as an npy file, and anything else as `mx.nd.save` does."""
    if not isinstance(arr, NDArray) or arr.stype != "default" or numpy.dtype(arr.dtype).names:
        save_numpy(file, arr)
        return
    contents = io.BytesIO()
    numpy.save(contents, arr.asnumpy())
    write_file(file, contents.getvalue())


def load(file: FilePath) -> Any:
    """The array of an npy file, a dict of those of an npz file, or what `mx.nd.save` wrote."""
    loaded = load_numpy(file)
    return loaded[0] if isinstance(loaded, list) and start_of(file) == b"\x93N" else loaded


def _reordered(path: str, function: Callable[..., Any], spelling: str) -> Callable[..., Any]:
    pairs = [word.split(":") for word in spelling.split()]
    order = [pair[-1] for pair in pairs]
    renamed = {pair[0]: pair[1] for pair in pairs if len(pair) == 2}

    def call(*args: Any, **kwargs: Any) -> Any:
        if len(args) == 1 and not kwargs:
            return function(*args)
        if len(args) > len(order):
            raise TypeError(f"{path} takes at most {len(order)} positional arguments")
        keywords = {renamed.get(name, name): value for name, value in kwargs.items()}
        return function(*args[:1], **dict(zip(order[1:], args[1:])), **keywords)

    call.__name__ = call.__qualname__ = path.rpartition(".")[2]
    call.__doc__ = f"As in MXNet 1.9, with the arguments {', '.join(pair[0] for pair in pairs)}."
    return call


def redefine(scope: dict[str, Any], namespace: str) -> None:
    """Replaces functions in the `globals()` of "np", "np.linalg" or "npx"."""
    for path in (*_api.REORDERED, *_api.REDEFINED):
        home, _, name = path.rpartition(".")
        if home == namespace:
            order = _api.REORDERED.get(path)
            scope[name] = _reordered(path, scope[name], order) if order else globals()[name]
