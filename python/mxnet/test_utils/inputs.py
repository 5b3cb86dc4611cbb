"""Arrays to test with. Random ones come from NumPy's global generator."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy

from .. import ndarray as nd
from ..context import Context
from .fixtures import default_dtype

Shape = Sequence[int]
ElementFunction = Callable[..., Any] | None


def rand_shape_nd(num_dim: int, dim: int = 10, allow_zero_size: bool = False) -> tuple[int, ...]:
    """A shape of `num_dim` extents, each at most `dim`."""
    return _random_shape([dim] * num_dim, allow_zero_size)


def rand_shape_2d(dim0: int = 10, dim1: int = 10, allow_zero_size: bool = False) -> tuple[int, ...]:
    """A shape with extents of at most `dim0` and `dim1`."""
    return _random_shape([dim0, dim1], allow_zero_size)


def rand_shape_3d(
    dim0: int = 10, dim1: int = 10, dim2: int = 10, allow_zero_size: bool = False
) -> tuple[int, ...]:
    """A shape with extents of at most `dim0`, `dim1` and `dim2`."""
    return _random_shape([dim0, dim1, dim2], allow_zero_size)


def _random_shape(limits: list[int], allow_zero_size: bool) -> tuple[int, ...]:
    return tuple(numpy.random.randint(0 if allow_zero_size else 1, limit + 1) for limit in limits)


def rand_coord_2d(x_low: int, x_high: int, y_low: int, y_high: int) -> tuple[int, ...]:
    """A point whose coordinates lie below their upper bounds."""
    return tuple(numpy.random.randint([x_low, y_low], [x_high, y_high]).tolist())


def random_sample(population: Sequence[Any], k: int) -> list[Any]:
    """`k` of the items, none twice."""
    return [population[i] for i in numpy.random.choice(len(population), k, replace=False)]


def random_arrays(*shapes: Shape) -> Any:
    """A standard normal NumPy array for each shape: a list of them, unless there is one."""
    arrays: list[Any] = [
        numpy.asarray(numpy.random.randn(*shape), default_dtype()) for shape in shapes
    ]
    return arrays[0] if len(arrays) == 1 else arrays


def random_uniform_arrays(
    *shapes: Shape, low: float = 0.0, high: float = 1.0, dtype: Any = numpy.float32
) -> list[numpy.ndarray]:
    """A NumPy array for each shape."""
    return [numpy.asarray(numpy.random.uniform(low, high, shape), dtype) for shape in shapes]


def create_vector(size: int, dtype: Any = numpy.int64) -> nd.NDArray:
    """0, 1, 2 and so on."""
    return nd.arange(size, dtype=dtype)


def create_2d_tensor(rows: int, columns: int, dtype: Any = numpy.int64) -> nd.NDArray:
    """A matrix that holds each row's number."""
    return create_vector(rows, dtype).expand_dims(1).broadcast_to((rows, columns))


def get_identity_mat(size: int) -> nd.NDArray:
    """An identity matrix."""
    return nd.eye(size)


def get_identity_mat_batch(size: int) -> nd.NDArray:
    """Two identity matrices."""
    return nd.eye(size).tile((2, 1, 1))


def new_orthonormal_matrix_2d(n: int) -> numpy.ndarray:
    """A random rotation or reflection."""
    return numpy.linalg.qr(numpy.random.randn(n, n))[0]


def _with_eigenvectors(vectors: numpy.ndarray) -> numpy.ndarray:
    return vectors * numpy.random.uniform(-10, 10, len(vectors)) @ numpy.linalg.inv(vectors)


def new_sym_matrix_with_real_eigvals_2d(n: int) -> numpy.ndarray:
    """A symmetric matrix with eigenvalues between -10 and 10."""
    return _with_eigenvectors(new_orthonormal_matrix_2d(n))


def new_matrix_with_real_eigvals_2d(n: int) -> numpy.ndarray:
    """The same without the symmetry. Its eigenvectors have a condition number under 3."""
    stretched = new_orthonormal_matrix_2d(n) * numpy.random.uniform(1, 3, n)
    return _with_eigenvectors(stretched @ new_orthonormal_matrix_2d(n))


def _batch_of(make: Callable[[int], numpy.ndarray], shape: Shape) -> numpy.ndarray:
    return numpy.reshape([make(shape[-1]) for _ in range(math.prod(shape[:-2]))], shape)


def new_sym_matrix_with_real_eigvals_nd(shape: Shape) -> numpy.ndarray:
    """A batch of `new_sym_matrix_with_real_eigvals_2d`."""
    return _batch_of(new_sym_matrix_with_real_eigvals_2d, shape)


def new_matrix_with_real_eigvals_nd(shape: Shape) -> numpy.ndarray:
    """A batch of `new_matrix_with_real_eigvals_2d`."""
    return _batch_of(new_matrix_with_real_eigvals_2d, shape)


def _each(function: ElementFunction, *arrays: Any) -> numpy.ndarray:
    if function is None:
        return numpy.array(arrays[0])
    return numpy.vectorize(function, otypes=[float])(*arrays)


def assign_each(the_input: Any, function: ElementFunction) -> numpy.ndarray:
    """A function of each element, in float64, or a copy if it is None."""
    return _each(function, the_input)


def assign_each2(input1: Any, input2: Any, function: ElementFunction) -> numpy.ndarray:
    """`assign_each` for pairs of elements."""
    return _each(function, input1, input2)


def shuffle_csr_column_indices(csr: Any) -> None:
    """Moves the values of each row of a SciPy matrix among its stored columns."""
    for row in numpy.split(csr.indices, csr.indptr[1:-1]):
        numpy.random.shuffle(row)


def _powerlaw_pattern(shape: Shape, density: float) -> numpy.ndarray:
    """Each row has a value, and twice as many as the row before for as long as they last."""
    rows, columns = shape
    spare = int(rows * columns * density) - rows
    if spare < rows:
        raise ValueError(f"a power law needs two values for each row, got density={density}")
    wanted = [min(2 ** min(row + 1, 62), columns) - 1 for row in range(rows)]
    lengths = 1 + numpy.diff(numpy.minimum(numpy.cumsum(wanted), spare), prepend=0)
    return numpy.arange(columns) < lengths[:, None]


def rand_sparse_ndarray(
    shape: Shape,
    stype: str,
    density: float | None = None,
    dtype: Any = None,
    distribution: str | None = None,
    data_init: float | None = None,
    rsp_indices: Any = None,
    modifier_func: ElementFunction = None,
    shuffle_csr_indices: bool = False,
    ctx: Context | None = None,
) -> tuple[nd.NDArray, tuple[Any, ...]]:
    """An array that stores about `density` of its elements, or of its rows, and its parts.

    Those are (data, indices), or for CSR (indptr, indices, data). The stored values are `data_init`
    or uniform in [0, 1), and then go through `modifier_func`.
    """
    kinds = {"csr": (None, "uniform", "powerlaw"), "row_sparse": (None, "uniform")}
    if distribution not in kinds.get(stype, ()):
        raise AssertionError(f"cannot draw a {stype!r} array with the distribution {distribution}")
    share = numpy.random.rand() if density is None else density
    settings: dict[str, Any] = {"shape": shape, "ctx": ctx, "dtype": dtype or default_dtype()}

    def draw(*size: int) -> numpy.ndarray:
        values = numpy.random.rand(*size) if data_init is None else numpy.full(size, data_init)
        return assign_each(values, modifier_func).astype(settings["dtype"])

    if stype == "row_sparse":
        drawn = numpy.flatnonzero(numpy.random.rand(shape[0]) < share)
        rows = drawn if rsp_indices is None else numpy.sort(rsp_indices)
        parts = draw(len(rows), *shape[1:]), rows
        return nd.sparse.row_sparse_array(parts, **settings), parts
    if distribution == "powerlaw":
        pattern = _powerlaw_pattern(shape, share)
    else:
        pattern = numpy.random.rand(*shape) < share
    rows, columns = numpy.nonzero(pattern)
    if shuffle_csr_indices:
        columns = columns[numpy.lexsort((numpy.random.rand(len(rows)), rows))]
    starts = numpy.searchsorted(rows, numpy.arange(shape[0] + 1))
    array = nd.sparse.csr_matrix((draw(len(rows)), columns, starts), **settings)
    return array, (array.indptr, array.indices, array.data)


def rand_ndarray(
    shape: Shape,
    stype: str = "default",
    density: float | None = None,
    dtype: Any = None,
    modifier_func: ElementFunction = None,
    shuffle_csr_indices: bool = False,
    distribution: str | None = None,
    ctx: Context | None = None,
) -> nd.NDArray:
    """A dense array of standard normal values, or that of `rand_sparse_ndarray`."""
    if stype == "default":
        return nd.array(assign_each(random_arrays(shape), modifier_func), ctx, dtype)
    return rand_sparse_ndarray(
        shape,
        stype,
        density,
        dtype,
        distribution,
        None,
        None,
        modifier_func,
        shuffle_csr_indices,
        ctx,
    )[0]


def create_sparse_array(
    shape: Shape,
    stype: str,
    data_init: float | None = None,
    rsp_indices: Any = None,
    dtype: Any = None,
    modifier_func: ElementFunction = None,
    density: float = 0.5,
    shuffle_csr_indices: bool = False,
) -> nd.NDArray:
    """The array of `rand_sparse_ndarray`."""
    choices = data_init, rsp_indices, modifier_func, shuffle_csr_indices
    return rand_sparse_ndarray(shape, stype, density, dtype, None, *choices)[0]


def create_sparse_array_zd(
    shape: Shape, stype: str, density: float, *args: Any, **kwargs: Any
) -> nd.NDArray:
    """`create_sparse_array`, where a row-sparse array has no rows but `rsp_indices`."""
    names = "data_init", "rsp_indices", "dtype", "modifier_func", "shuffle_csr_indices"
    share = density if stype == "csr" else 0
    return create_sparse_array(shape, stype, density=share, **dict(zip(names, args)), **kwargs)
