"""Arrays that store only their non-zeros, and the operators that suit them.

Every operator accepts them. Those that give a sparse result, and `dot`, `Embedding`, `sum`, `mean`
and `norm`, take time and memory that follow the stored values. The others work on a dense copy.
"""

from __future__ import annotations

import builtins
import operator
from collections.abc import Callable, Sequence
from types import SimpleNamespace
from typing import Any

import numpy

from .. import _core
from .._core import NDArray
from .._operators import functions, populate
from ..base import MXNetIndexError, MXNetTypeError, MXNetValueError, NotSupportedForSparseNDArray
from ..context import Context, current_context

__getattr__ = populate(globals(), "nd.sparse")
op = SimpleNamespace(**functions("nd"))  # the module of this name is built on this one

Shape = tuple[int, ...]
ShapeLike = int | Sequence[int]

# The codes in MXNet's files and graphs.
_STORAGE_TYPE_STR_TO_ID = {"undefined": -1, "default": 0, "row_sparse": 1, "csr": 2}
_STORAGE_TYPE_ID_TO_STR = {code: name for name, code in _STORAGE_TYPE_STR_TO_ID.items()}

py_slice = builtins.slice  # `slice` is the operator here


def is_scipy_sparse(source: Any) -> bool:
    """Whether it is a sparse matrix or array of SciPy, which this does not import."""
    return hasattr(source, "tocsr")


def _are_alike(lhs: Any, rhs: Any) -> bool:
    """Whether they need no broadcasting, whose operators give dense results."""
    return isinstance(lhs, NDArray) and isinstance(rhs, NDArray) and lhs.shape == rhs.shape


def add(lhs: Any, rhs: Any) -> Any:
    """`lhs + rhs`, which is sparse if both have one shape and storage type."""
    return (op.elemwise_add if _are_alike(lhs, rhs) else op.add)(lhs, rhs)


def subtract(lhs: Any, rhs: Any) -> Any:
    """`lhs - rhs`, which is sparse if both have one shape and storage type."""
    return (op.elemwise_sub if _are_alike(lhs, rhs) else op.subtract)(lhs, rhs)


def multiply(lhs: Any, rhs: Any) -> Any:
    """`lhs * rhs`, which is sparse unless it mixes sparse types or broadcasts rows."""
    return (op.elemwise_mul if _are_alike(lhs, rhs) else op.multiply)(lhs, rhs)


def divide(lhs: Any, rhs: Any) -> Any:
    """`lhs / rhs`, which is sparse if `rhs` is a number, or broadcasts over a CSR array."""
    return (op.elemwise_div if _are_alike(lhs, rhs) else op.divide)(lhs, rhs)


def _from_parts(stype: str, shape: Shape, parts: Sequence[Any], ctx: Any, dtype: Any) -> Any:
    """An array from its values, its indices and, for CSR, its indptr."""
    dtypes = (dtype, numpy.int64, numpy.int64)
    arrays = [_core.convert(part, kind, ctx, False) for part, kind in zip(parts, dtypes)]
    return _core.make_sparse(_STORAGE_TYPE_STR_TO_ID[stype], shape, arrays)


def _is_everything(key: Any) -> bool:
    return key is Ellipsis or (isinstance(key, py_slice) and key == py_slice(None))


class BaseSparseNDArray(NDArray):
    """What CSR and row-sparse arrays have in common. They never share memory that is written."""

    def __repr__(self) -> str:
        return f"\n<{type(self).__name__} {'x'.join(map(str, self.shape))} @{self.context}>"

    def __add__(self, other: Any) -> Any:
        return add(self, other) if _are_alike(self, other) else super().__add__(other)

    def __sub__(self, other: Any) -> Any:
        return subtract(self, other) if _are_alike(self, other) else super().__sub__(other)

    def __mul__(self, other: Any) -> Any:
        return multiply(self, other) if _are_alike(self, other) else super().__mul__(other)

    @property
    def data(self) -> NDArray:
        """A copy of the stored values."""
        return _core.sparse_parts(self)[0]

    @property
    def indices(self) -> NDArray:
        """A copy of the numbers of the stored rows, or for CSR of each value's column."""
        return _core.sparse_parts(self)[1]

    @property
    def _num_aux(self) -> int:
        return len(_core.sparse_parts(self)) - 1

    @property
    def _aux_types(self) -> list[type]:
        return [numpy.int64] * self._num_aux

    def _aux_type(self, i: int) -> type:
        return self._aux_types[i]

    def _aux_data(self, i: int) -> NDArray:
        """The indices, or for CSR indptr and then the indices."""
        return _core.sparse_parts(self)[:0:-1][i]

    def _data(self) -> NDArray:
        return self.data

    def check_format(self, full_check: bool = True) -> None:
        """Raises unless the parts' shapes agree and, with `full_check`, the indices are valid."""
        _core.check_sparse_format(self, bool(full_check))

    def asnumpy(self) -> numpy.ndarray:
        """A dense copy, as a NumPy array."""
        return self.tostype("default").asnumpy()

    def copy(self) -> Any:
        """A copy in the same storage type."""
        return self.tostype(self.stype)

    def detach(self) -> Any:
        """A copy that is cut off from the recorded graph."""
        return _core.snapshot(self)

    def astype(self, dtype: Any, copy: bool = True) -> Any:
        """The values in another dtype. Without `copy`, this very array if it has that dtype."""
        if _core.scalar_type(dtype) == _core.scalar_type(self.dtype):
            return self.copy() if copy else self
        return op.cast(self, dtype).tostype(self.stype)

    def copyto(self, other: NDArray | Context) -> Any:
        """Copies the values into an array of the same shape, or to a new one on a context."""
        if not isinstance(other, Context):
            return super().copyto(other)
        if other == self.context:
            return self.copy()
        if _core.is_recording():  # gradients do not flow through the parts
            return super().copyto(other).tostype(self.stype)
        return _from_parts(self.stype, self.shape, _core.sparse_parts(self), other, self.dtype)

    def reshape(self, *shape: Any, **kwargs: Any) -> Any:
        """Raises, since the result would have to share this array's memory."""
        raise NotSupportedForSparseNDArray(self.reshape, None, shape)

    def __getitem__(self, key: Any) -> Any:
        if not _is_everything(key):
            raise MXNetValueError(f"a {self.stype} array cannot be indexed with {key!r}")
        return self

    def __setitem__(self, key: Any, value: Any) -> None:
        if not _is_everything(key):
            raise MXNetValueError(f"a sparse array is written whole, with [:], not with {key!r}")
        if isinstance(value, int | float) and value == 0:
            value = zeros(self.stype, self.shape, self.context, self.dtype)
        elif is_scipy_sparse(value):
            value = csr_matrix(value)
        if isinstance(value, NDArray) and value.shape == self.shape:
            value = value.as_nd_ndarray().astype(self.dtype, copy=False).tostype(self.stype)
            value = value.as_in_context(self.context)
        super().__setitem__(..., value)

    def _update(self, operation: Callable[[Any, Any], Any], other: Any) -> Any:
        self[:] = operation(self, other)
        return self

    def __iadd__(self, other: Any) -> Any:
        return self._update(operator.add, other)

    def __isub__(self, other: Any) -> Any:
        return self._update(operator.sub, other)

    def __imul__(self, other: Any) -> Any:
        return self._update(operator.mul, other)

    def __itruediv__(self, other: Any) -> Any:
        return self._update(operator.truediv, other)


class CSRNDArray(BaseSparseNDArray):
    """A matrix in compressed sparse row form. Make one with `csr_matrix` or `tostype("csr")`.

    Row `i` has the values `data[indptr[i]:indptr[i + 1]]`, in the columns that the same part of
    `indices` names.
    """

    stype = "csr"

    @property
    def indptr(self) -> NDArray:
        """A copy of where each row starts in `data`, followed by the number of values."""
        return _core.sparse_parts(self)[2]

    def asscipy(self) -> Any:
        """A copy, as a `scipy.sparse.csr_matrix`."""
        import scipy.sparse

        parts = tuple(part.asnumpy() for part in _core.sparse_parts(self))
        return scipy.sparse.csr_matrix(parts, shape=self.shape)

    def __getitem__(self, key: Any) -> Any:
        """A copy of a slice of the rows. One row is a matrix too."""
        if isinstance(key, tuple) and len(key) == 1:
            (key,) = key
        if isinstance(key, int | numpy.integer):
            if not -len(self) <= key < len(self):
                raise MXNetIndexError(f"there is no row {key} in an array of shape {self.shape}")
            key = py_slice(key % len(self), key % len(self) + 1)
        if not isinstance(key, py_slice) or _is_everything(key):
            return super().__getitem__(key)
        rows = range(len(self))[key]
        if not rows:
            return zeros("csr", (0, self.shape[1]), self.context, self.dtype)
        if rows.step != 1:
            return op.take(self, _core.convert(rows, numpy.int64, self.context, False))
        return op.slice(self, begin=(rows.start,), end=(rows.stop,))


class RowSparseNDArray(BaseSparseNDArray):
    """An array whose rows are zero, but for row `indices[i]`, which is `data[i]`.

    Make one with `row_sparse_array` or `tostype("row_sparse")`.
    """

    stype = "row_sparse"

    def retain(self, indices: NDArray, **kwargs: Any) -> Any:
        """A copy that keeps only the given rows."""
        return _retain(self, indices, **kwargs)


_retain = globals()["retain"]


def _as_shape(shape: Any) -> Shape:
    return tuple(map(operator.index, shape if numpy.ndim(shape) else (shape,)))


def _dtype_for(source: Any, dtype: Any) -> Any:
    return getattr(source, "dtype", numpy.float32) if dtype is None else dtype


def _is_shape(source: Any) -> bool:
    return isinstance(source, tuple) and all(isinstance(n, int | numpy.integer) for n in source)


def _check_shape(actual: Any, asked: Any) -> None:
    if asked is not None and _as_shape(actual) != _as_shape(asked):
        raise MXNetValueError(f"expected the shape {tuple(asked)}, got {tuple(actual)}")


def _extent_for(indices: Any) -> int:
    """The least extent of an axis that has these indices."""
    if not len(indices):
        raise MXNetValueError("the shape cannot be inferred without indices: pass `shape`")
    return int(numpy.max(numpy.asarray(indices))) + 1


def _from_whole(stype: str, source: Any, shape: Any, ctx: Context, dtype: Any) -> Any:
    """An array from a shape, or from any array."""
    if _is_shape(source):
        _check_shape(source, shape)
        return zeros(stype, source, ctx, dtype)
    dtype = _dtype_for(source, dtype)
    if not isinstance(source, BaseSparseNDArray):
        source = _core.convert(source, dtype, ctx, False)
    _check_shape(source.shape, shape)
    return source.tostype(stype).astype(dtype, copy=False).as_in_context(ctx)


def csr_matrix(
    arg1: Any, shape: ShapeLike | None = None, ctx: Context | None = None, dtype: Any = None
) -> CSRNDArray:
    """A CSR array from one of these:

    - a matrix, dense or sparse, of MXNet, NumPy or SciPy;
    - `(data, indices, indptr)`;
    - `(data, (rows, columns))`, whose repeated positions are summed;
    - `(height, width)`, for zeros.

    The dtype is that of the values, or float32 if they are in a list.
    """
    ctx = ctx or current_context()
    if isinstance(arg1, tuple) and len(arg1) == 2 and not _is_shape(arg1):
        import scipy.sparse

        dtype = _dtype_for(arg1[0], dtype)
        positions = tuple(numpy.asarray(axis, numpy.int64) for axis in arg1[1])
        arg1 = scipy.sparse.coo_matrix((numpy.asarray(arg1[0], numpy.float64), positions), shape)
    if is_scipy_sparse(arg1):
        _check_shape(arg1.shape, shape)
        matrix = arg1.tocsr(copy=True)
        matrix.sum_duplicates()
        arg1, shape = (matrix.data, matrix.indices, matrix.indptr), matrix.shape
    if not isinstance(arg1, tuple) or _is_shape(arg1):
        return _from_whole("csr", arg1, shape, ctx, dtype)
    if len(arg1) != 3:
        raise MXNetValueError(f"expected (data, indices, indptr), got {len(arg1)} items")
    data, indices, indptr = arg1
    shape = (len(indptr) - 1, _extent_for(indices)) if shape is None else _as_shape(shape)
    return _from_parts("csr", shape, arg1, ctx, _dtype_for(data, dtype))


def row_sparse_array(
    arg1: Any, shape: ShapeLike | None = None, ctx: Context | None = None, dtype: Any = None
) -> RowSparseNDArray:
    """A row-sparse array from an array, from `(data, indices)`, or of zeros from a shape.

    The indices must ascend. The dtype is that of the values, or float32 if they are in a list.
    """
    ctx = ctx or current_context()
    if not isinstance(arg1, tuple) or _is_shape(arg1):
        return _from_whole("row_sparse", arg1, shape, ctx, dtype)
    if len(arg1) != 2:
        raise MXNetValueError(f"expected (data, indices), got {len(arg1)} items")
    data, indices = arg1
    data = _core.convert(data, _dtype_for(data, dtype), ctx, False)
    shape = (_extent_for(indices), *data.shape[1:]) if shape is None else _as_shape(shape)
    if len(data) == len(indices) == 0:
        return zeros("row_sparse", shape, ctx, data.dtype)
    return _from_parts("row_sparse", shape, (data, indices), ctx, data.dtype)


def array(source_array: Any, ctx: Context | None = None, dtype: Any = None) -> Any:
    """A copy of a sparse array of MXNet or SciPy, which keeps its dtype by default."""
    if isinstance(source_array, RowSparseNDArray):
        return row_sparse_array(source_array, None, ctx, dtype)
    if isinstance(source_array, CSRNDArray) or is_scipy_sparse(source_array):
        return csr_matrix(source_array, None, ctx, dtype)
    raise MXNetTypeError(
        f"expected a sparse array, got {type(source_array).__name__}: convert it with tostype"
    )


def zeros(stype: str, shape: ShapeLike, ctx: Context | None = None, dtype: Any = None) -> Any:
    """An array of zeros in a storage type."""
    shape, ctx = _as_shape(shape), ctx or current_context()
    dtype = numpy.float32 if dtype is None else dtype
    if stype == "default":
        return _core.zeros_of_exact_shape(shape, dtype, ctx)
    if stype == "row_sparse":
        return _from_parts(stype, shape, (numpy.empty((0, *shape[1:])), []), ctx, dtype)
    if stype != "csr":
        raise MXNetValueError(f"a storage type is 'default', 'csr' or 'row_sparse', not {stype!r}")
    if len(shape) != 2:
        raise MXNetValueError(f"expected 2 axes for a CSR array, got the shape {shape}")
    return _from_parts(stype, shape, ([], [], numpy.zeros(shape[0] + 1, numpy.int64)), ctx, dtype)


def empty(stype: str, shape: ShapeLike, ctx: Context | None = None, dtype: Any = None) -> Any:
    """An array that stores nothing yet, and so reads as zeros."""
    return zeros(stype, shape, ctx, dtype)
