"""The symbol that stands for an `mx.np.ndarray`."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy

from ... import _operators
from ...numpy.routines import take
from .. import op
from ..base import Symbol

_METHODS = _operators.functions("ndarray", symbolic=True)
_FUNCTIONS = _operators.functions("np", symbolic=True)


class _Symbol(Symbol):
    """A symbol with NumPy's methods. Its operators broadcast, and indexing picks elements."""

    __module__ = "mxnet.symbol.numpy"  # the name in pickles
    __hash__ = object.__hash__

    def __getitem__(self, key: Any) -> Any:
        """Indexes with integers and slices. In a group it picks outputs instead."""
        if self._size() > 1:
            return super().__getitem__(key)
        keys = key if isinstance(key, tuple) else (key,)
        if not all(isinstance(item, int | numpy.integer | slice) for item in keys):
            raise IndexError(f"a symbol is indexed by integers and slices, not by {key!r}")
        if not keys:
            return self
        spans = [k if isinstance(k, slice) else slice(k, k + 1 or None) for k in keys]
        begin, end, step = zip(*((span.start, span.stop, span.step) for span in spans))
        part = op.slice(self, begin=begin, end=end, step=step).as_np_ndarray()
        dropped = tuple(axis for axis, item in enumerate(keys) if not isinstance(item, slice))
        return part.squeeze(axis=dropped) if dropped else part

    def __setitem__(self, key: Any, value: Any) -> None:
        raise NotImplementedError("a symbol cannot be assigned to")

    def __len__(self) -> int:
        if self._size() == 1:
            raise TypeError(f"{self!r} has no length until it is given a shape")
        return self._size()

    def __iter__(self) -> Iterator[Any]:
        if self._size() == 1:
            raise TypeError(f"{self!r} cannot be iterated over, as it has no length")
        return super().__iter__()

    def __neg__(self) -> Any:
        return _FUNCTIONS["negative"](self)

    def __invert__(self) -> Any:
        return _FUNCTIONS["invert"](self)

    def __abs__(self) -> Any:
        return _FUNCTIONS["absolute"](self)

    @property
    def num_outputs(self) -> int:
        """How many outputs it has."""
        return self._size()

    @property
    def T(self) -> Any:
        """With the axes reversed."""
        return _FUNCTIONS["transpose"](self)

    def as_nd_ndarray(self) -> Symbol:
        return Symbol(self)

    def as_np_ndarray(self) -> _Symbol:
        return self

    def astype(self, dtype: Any, *args: Any, **kwargs: Any) -> Any:
        return super().astype(dtype).as_np_ndarray()

    def reshape(self, *shape: Any, **kwargs: Any) -> Any:
        """Like `np.reshape`. The extents may also be given one by one."""
        return _FUNCTIONS["reshape"](self, shape[0] if len(shape) == 1 else shape, **kwargs)

    def flatten(self, order: str = "C") -> Any:  # type: ignore[override]
        """All elements, along one axis."""
        return self.reshape(-1, order=order)

    def transpose(self, *axes: Any) -> Any:
        """Like `np.transpose`. The axes may also be given one by one."""
        return _FUNCTIONS["transpose"](self, axes[0] if len(axes) == 1 else axes or None)


class _ClassicOnly:
    """Hides a method that `Symbol` has and NumPy's arrays do not."""

    def __init__(self, name: str) -> None:
        self._name = name

    def __get__(self, instance: Any, owner: type) -> Any:
        raise AttributeError(f"a NumPy symbol has no {self._name!r}; `as_nd_ndarray()` has")


Symbol._numpy_class = _Symbol
_operators.add_methods(_Symbol, _METHODS | {"take": take})
for _name in _operators.functions("NDArray", symbolic=True):
    if _name not in vars(_Symbol) and not _name.startswith("__"):
        setattr(_Symbol, _name, _ClassicOnly(_name))
