"""Functions of `mx.np` and `mx.sym.np` that can make a result from numbers alone."""

from typing import Any

import numpy

from ..context import Context, one_of
from ._forms import Namespace, chosen, is_number, is_operand, require_default
from .arrays import array as make_array


class Creation(Namespace):
    def full(
        self,
        shape: Any,
        fill_value: Any,
        dtype: Any = None,
        order: str = "C",
        ctx: Context | None = None,
        out: Any = None,
        device: Context | None = None,
    ) -> Any:
        """An array of one number, or of an array that is broadcast to the shape."""
        if device is not None:
            ctx = one_of(ctx, device)
        if is_number(fill_value):
            if dtype is None and isinstance(fill_value, bool | numpy.bool_):
                dtype = numpy.bool_
            return self._operators.full(shape, fill_value, **chosen(dtype=dtype, ctx=ctx), out=out)
        values = fill_value if is_operand(fill_value) else make_array(fill_value, dtype, ctx)
        if dtype is not None:
            values = values.astype(dtype)
        if ctx is not None and not self._symbolic:
            values = values.as_in_ctx(ctx)
        return self._operators.broadcast_to(values, shape, out=out)

    def broadcast_to(self, array: Any, shape: Any) -> Any:
        """Repeats an array or a number to reach `shape`, in which -2 keeps an axis as it is."""
        return self.full(shape, array)

    def identity(
        self, n: int, dtype: Any = None, ctx: Context | None = None, device: Context | None = None
    ) -> Any:
        """A square matrix with ones on its diagonal."""
        if device is not None:
            ctx = one_of(ctx, device)
        return self._operators.identity((n, n), **chosen(ctx=ctx, dtype=dtype))

    def linspace(
        self,
        start: float,
        stop: float,
        num: int = 50,
        endpoint: bool = True,
        retstep: bool = False,
        dtype: Any = None,
        axis: int = 0,
        ctx: Context | None = None,
        device: Context | None = None,
    ) -> Any:
        """`num` evenly spaced values from `start` to `stop`. `retstep` adds their distance."""
        if device is not None:
            ctx = one_of(ctx, device)
        require_default("np.linspace", "axis", axis, 0, -1)
        values = self._operators.linspace(
            start, stop, num, endpoint, **chosen(ctx=ctx, dtype=dtype)
        )
        if not retstep:
            return values
        gaps = num - 1 if endpoint else num
        return values, (stop - start) / gaps if gaps > 0 else numpy.nan

    def logspace(
        self,
        start: float,
        stop: float,
        num: int = 50,
        endpoint: bool = True,
        base: float = 10.0,
        dtype: Any = None,
        axis: int = 0,
        ctx: Context | None = None,
        device: Context | None = None,
    ) -> Any:
        """`base` to the power of `num` evenly spaced values from `start` to `stop`."""
        if device is not None:
            ctx = one_of(ctx, device)
        require_default("np.logspace", "axis", axis, 0, -1)
        return self._operators.logspace(
            start, stop, num, endpoint, base, **chosen(ctx=ctx, dtype=dtype)
        )
