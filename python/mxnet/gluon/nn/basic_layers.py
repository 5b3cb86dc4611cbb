"""Sequences of blocks, and the layers that need no notion of space."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from ... import _api
from ... import ndarray as nd
from ...util import is_np_array
from ..block import HybridBlock
from ..block.base import Block, describe_tree
from ..block.front_ends import for_both_front_ends, numpy_name
from .activations import Activation

# Programs also import the normalization layers from here.
from .normalization import BatchNorm, BatchNormReLU, GroupNorm, InstanceNorm, LayerNorm  # noqa: F401


class _Chain(Block):
    """A block whose children form a list."""

    _has_summary_row = False

    def add(self, *blocks: Block) -> None:
        """Appends blocks."""
        for block in blocks:
            self.register_child(block)

    def __repr__(self) -> str:
        return describe_tree(type(self).__name__, self._children)

    def __len__(self) -> int:
        return len(self._children)

    def __iter__(self) -> Iterator[Any]:
        return iter(list(self._children.values()))

    def __getitem__(self, key: int | slice) -> Any:
        """One child, or for a slice a new sequence that shares those children."""
        selected = list(self._children.values())[key]
        if not isinstance(selected, list):
            return selected
        part = type(self)(prefix=self._prefix)
        part.add(*selected)
        return part

    def _run(self, x: Any, others: Sequence[Any]) -> Any:
        if not (others or _api.SEQUENCES_SPREAD_RESULTS):
            for block in self._children.values():
                x = block(x)
            return x
        for block in self._children.values():
            x = block(x, *others)
            x, *others = x if isinstance(x, list | tuple) else [x]
        return (x, *others) if others else x


class Sequential(_Chain):
    """Runs blocks one after another, each on the output of the one before."""

    def forward(self, x: Any, *args: Any) -> Any:
        return self._run(x, args)

    def hybridize(self, active: bool = True, **kwargs: Any) -> None:
        if active and self._children and all(isinstance(child, HybridBlock) for child in self):
            warnings.warn(
                f"{self.name} compiles each child apart; as a HybridSequential it would be faster",
                stacklevel=2,
            )
        super().hybridize(active, **kwargs)


class HybridSequential(_Chain, HybridBlock):
    """Runs hybrid blocks one after another, and can be compiled as a whole."""

    def hybrid_forward(self, F: Any, x: Any, *args: Any) -> Any:
        return self._run(x, args)


class Dense(HybridBlock):
    """`activation(x @ weight.T + bias)`, with `units` outputs.

    With `flatten`, all axes but the first are the features; without, only the last one is.
    `in_units` is their number, or 0 to take it from the first input.
    """

    def __init__(
        self,
        units: int,
        activation: str | None = None,
        use_bias: bool = True,
        flatten: bool = True,
        dtype: Any = "float32",
        weight_initializer: Any = None,
        bias_initializer: Any = "zeros",
        in_units: int = 0,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self._units = units
        self._in_units = in_units
        self._flatten = flatten
        common = {"dtype": dtype, "allow_deferred_init": True}
        self.weight = self.params.get(
            "weight", shape=(units, in_units), init=weight_initializer, **common
        )
        self.bias = (
            self.params.get("bias", shape=(units,), init=bias_initializer, **common)
            if use_bias
            else None
        )
        with self.name_scope():
            self.act = Activation(activation, prefix=f"{activation}_") if activation else None

    def __repr__(self) -> str:
        units, in_units = self.weight.shape
        return f"{type(self).__name__}({in_units or None} -> {units}, {self.act or 'linear'})"

    @for_both_front_ends
    def hybrid_forward(self, F: Any, x: Any, weight: Any, bias: Any = None) -> Any:
        y = F.FullyConnected(
            x,
            weight,
            bias,
            num_hidden=self._units,
            no_bias=bias is None,
            flatten=self._flatten,
            name="fwd",
        )
        return y if self.act is None else self.act(y)


class Dropout(HybridBlock):
    """In training, zeroes each element with probability `rate` and scales up the others.

    Along `axes`, elements are kept or dropped together.
    """

    def __init__(self, rate: float, axes: Sequence[int] = (), **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self._rate = rate
        self._axes = axes

    def __repr__(self) -> str:
        return f"{type(self).__name__}(p = {self._rate}, axes={self._axes})"

    @for_both_front_ends
    def hybrid_forward(self, F: Any, x: Any) -> Any:
        if self._rate == 0:
            return F.identity(x, name=numpy_name("copy"))
        return F.Dropout(x, p=self._rate, axes=self._axes, name="fwd")


class Embedding(HybridBlock):
    """Looks up a vector of `output_dim` numbers for each index below `input_dim`.

    With `sparse_grad`, the weight's gradient is row-sparse.
    """

    def __init__(
        self,
        input_dim: int,
        output_dim: int,
        dtype: Any = "float32",
        weight_initializer: Any = None,
        sparse_grad: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self._kwargs = {
            "input_dim": input_dim,
            "output_dim": output_dim,
            "dtype": dtype,
            "sparse_grad": sparse_grad,
        }
        self.weight = self.params.get(
            "weight",
            shape=(input_dim, output_dim),
            init=weight_initializer,
            dtype=dtype,
            allow_deferred_init=True,
            grad_stype="row_sparse" if sparse_grad else "default",
        )

    def __repr__(self) -> str:
        return type(self).__name__ + "({input_dim} -> {output_dim}, {dtype})".format(**self._kwargs)

    def cast(self, dtype: Any) -> None:
        super().cast(dtype)
        self._kwargs["dtype"] = dtype

    @for_both_front_ends
    def hybrid_forward(self, F: Any, x: Any, weight: Any) -> Any:
        return F.Embedding(x, weight, name="fwd", **self._kwargs)


class Flatten(HybridBlock):
    """Merges all axes but the first."""

    def __repr__(self) -> str:
        return type(self).__name__

    @for_both_front_ends
    def hybrid_forward(self, F: Any, x: Any) -> Any:
        return F.Flatten(x, name=numpy_name("batch_flatten"))


def _operator(F: Any, name: str) -> Callable[..., Any]:
    """The function called `name` in `F`; in NumPy mode, `F.np` and `F.npx` come first."""
    for namespace in (F.np, F.npx, F) if is_np_array() else (F,):
        if hasattr(namespace, name):
            return getattr(namespace, name)
    raise AssertionError(f"there is no operator called {name!r}")


def _function_name(function: Any) -> str:
    if isinstance(function, str):
        _operator(nd, function)
        return function
    if not callable(function):
        raise ValueError(f"expected a function or an operator's name, got {function!r}")
    return getattr(function, "__name__", type(function).__name__)


class Lambda(Block):
    """A block that calls a function of arrays, or the operator with that name."""

    def __init__(self, function: str | Callable[..., Any], prefix: str | None = None) -> None:
        super().__init__(prefix=prefix)
        self._func_name = _function_name(function)
        self._func = function

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self._func_name})"

    def forward(self, *args: Any) -> Any:
        return (_operator(nd, self._func) if isinstance(self._func, str) else self._func)(*args)


class HybridLambda(HybridBlock):
    """A hybrid block that calls `function(F, x, ...)`, or the operator with that name."""

    def __init__(self, function: str | Callable[..., Any], prefix: str | None = None) -> None:
        super().__init__(prefix=prefix)
        self._func_name = _function_name(function)
        self._func = function

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self._func_name})"

    def hybrid_forward(self, F: Any, x: Any, *args: Any) -> Any:
        if isinstance(self._func, str):
            return _operator(F, self._func)(x, *args)
        return self._func(F, x, *args) if _api.HYBRID_LAMBDA_TAKES_F else self._func(x, *args)
