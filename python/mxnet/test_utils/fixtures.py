"""Contexts, environments and random inputs. Draws come from NumPy's global generator."""

import contextlib
import functools
import os
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy

from .. import ndarray as nd
from ..context import Context, current_context, num_gpus
from ..util import setenv


def default_context() -> Context:
    """The context that tests run on."""
    return current_context()


def set_default_context(ctx: Context) -> None:
    """Makes a context this thread's default."""
    Context._default_ctx.value = ctx


def default_dtype() -> type:
    """The dtype that tests use."""
    return numpy.float32


def list_gpus() -> range:
    """The ids of the GPUs."""
    return range(num_gpus())


@contextlib.contextmanager
def environment(*args: Any) -> Iterator[None]:
    """A scope or decorator that sets variables: (name, value), or a dict. None removes one."""
    variables = dict([args]) if len(args) == 2 else dict(*args)
    before = {name: os.environ.get(name) for name in variables}
    try:
        for name, value in variables.items():
            setenv(name, value)
        yield
    finally:
        for name, value in before.items():
            setenv(name, value)


def retry(n: int) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Decorates a test to pass if any of `n` tries does."""
    if n < 1:
        raise ValueError(f"expected at least one try, got {n}")

    def decorate(test: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(test)
        def try_until_passed(*args: Any, **kwargs: Any) -> Any:
            for _ in range(n - 1):
                with contextlib.suppress(AssertionError):
                    return test(*args, **kwargs)
            return test(*args, **kwargs)

        return try_until_passed

    return decorate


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


def random_arrays(*shapes: Sequence[int]) -> Any:
    """A standard normal NumPy array for each shape: a list of them, unless there is one."""
    arrays: list[Any] = [
        numpy.asarray(numpy.random.randn(*shape), default_dtype()) for shape in shapes
    ]
    return arrays[0] if len(arrays) == 1 else arrays


def rand_ndarray(
    shape: Sequence[int],
    stype: str = "default",
    density: float | None = None,
    dtype: Any = None,
    ctx: Context | None = None,
) -> nd.NDArray:
    """A standard normal array. A sparse one keeps about `density` of its elements, or rows."""
    values = random_arrays(shape)
    if stype != "default":
        mask_shape = values.shape if stype == "csr" else (len(values),) + (1,) * (values.ndim - 1)
        share = numpy.random.rand() if density is None else density
        values *= numpy.random.rand(*mask_shape) < share
    return nd.array(values, ctx, dtype).tostype(stype)


def rand_sparse_ndarray(
    shape: Sequence[int],
    stype: str,
    density: float | None = None,
    dtype: Any = None,
    ctx: Context | None = None,
) -> tuple[nd.NDArray, tuple[Any, ...]]:
    """`rand_ndarray`, and its parts: (data, indices), or for CSR (indptr, indices, data)."""
    array = rand_ndarray(shape, stype, density, dtype, ctx)
    if stype == "csr":
        return array, (array.indptr, array.indices, array.data)
    return array, (array.data.asnumpy(), array.indices.asnumpy())


def np_reduce(dat: Any, axis: Any, keepdims: bool, numpy_reduce_func: Callable[..., Any]) -> Any:
    """Applies one of NumPy's reductions over an axis, a sequence of axes, or all."""
    axes = tuple(axis) if isinstance(axis, list) else axis
    return numpy_reduce_func(dat, axis=axes, keepdims=keepdims)
