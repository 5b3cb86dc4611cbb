"""Executors: symbols bound to arrays."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy

from . import _api, _core
from . import ndarray as nd
from .base import MXNetError, _as_list
from .context import Context
from .ndarray import NDArray
from .ndarray.handles import Handle

# In the order of the engine's numbers.
_REQUESTS = ("null", "write", "add")


def _by_name(names: Sequence[str], arrays: Sequence[Any]) -> dict[str, Any]:
    named = dict(zip(names, arrays))
    if len(named) < len(names):
        repeated = sorted({name for name in names if names.count(name) > 1})
        raise ValueError(f"several arrays are named {repeated}")
    return named


def _in_order(what: str, given: Any, names: Sequence[str], optional: bool = False) -> list[Any]:
    if given is None:
        given = {}
    if isinstance(given, Mapping):
        arrays = [given.get(name) for name in names]
    elif not isinstance(given, list | tuple):
        raise TypeError(f"{what} must be a list or dict of NDArrays, not {type(given).__name__}")
    elif len(arrays := list(given)) != len(names):
        raise ValueError(f"{what} has {len(arrays)} arrays for {list(names)}")
    for name, array in zip(names, arrays):
        if array is None and not optional:
            raise ValueError(f"{what} lacks {name!r}")
        if array is not None and not isinstance(array, NDArray):
            raise TypeError(f"{what} must hold NDArrays, but {name!r} is {type(array).__name__}")
    return arrays


def requests_for(names: Sequence[str], grad_req: Any) -> list[str]:
    """One gradient request for each name, from one for all, a list or a dict."""
    if isinstance(grad_req, Mapping):
        requests = [grad_req.get(name, "null") for name in names]
    else:
        requests = list(grad_req) if isinstance(grad_req, list | tuple) else [grad_req] * len(names)
    if len(requests) != len(names) or not set(requests) <= set(_REQUESTS):
        raise ValueError(f"grad_req must give one of {_REQUESTS} for each argument: {grad_req!r}")
    return requests


def _request_numbers(binder: _core.SymbolBinder, grad_req: Any) -> list[int]:
    return [_REQUESTS.index(request) for request in requests_for(binder.arg_names, grad_req)]


def _checked(ctx: Any) -> Context:
    if not isinstance(ctx, Context):
        raise TypeError(f"ctx must be a Context, not {type(ctx).__name__}")
    return ctx


def binder_for(symbol: Any, other: Executor | None) -> _core.SymbolBinder:
    """Executors of one symbol that share memory share their plans too."""
    if other is not None and other._symbol is symbol:
        return other._binder
    return _core.SymbolBinder(symbol)


def bind(
    symbol: Any,
    binder: _core.SymbolBinder,
    ctx: Context,
    args: Any,
    args_grad: Any,
    grad_req: Any,
    states: Any,
) -> Executor:
    """See `Symbol.bind`."""
    args = _in_order("args", args, binder.arg_names)
    states = _in_order("aux_states", states, binder.aux_names)
    grads = _in_order("args_grad", args_grad, binder.arg_names, optional=True)
    requests = _request_numbers(binder, grad_req)
    if not _api.LISTS_UNUSED_GRADIENTS:
        grads = [grad if request else None for grad, request in zip(grads, requests)]
    engine = binder.bind(_checked(ctx), args, grads, requests, states)
    executor = Executor(symbol, binder, engine, ctx)
    executor.arg_arrays, executor.grad_arrays, executor.aux_arrays = args, grads, states
    return executor


def simple_bind(
    symbol: Any,
    binder: _core.SymbolBinder,
    ctx: Context,
    grad_req: Any,
    shapes: Mapping[str, Any],
    dtypes: Mapping[str, Any] | None,
    stypes: Mapping[str, str] | None,
    group2ctx: Mapping[str, Context] | None,
    shared_names: Collection[str] | None,
    shared: Executor | None,
    buffers: dict[str, Any] | None,
) -> Executor:
    """See `Symbol.simple_bind`."""
    engine = binder.simple_bind(
        _checked(ctx),
        _request_numbers(binder, grad_req),
        dict(shapes),
        dict(dtypes or {}),
        dict(stypes or {}),
        dict(group2ctx or {}),
        list(shared_names or ()),
        None if shared is None else shared._engine,
        buffers,
    )
    return Executor(symbol, binder, engine, ctx)


class Executor:
    """Runs a symbol forward and backward on fixed arrays. `Symbol.bind` makes one.

    Write to `arg_arrays` and `aux_arrays` between calls. Each call overwrites `outputs` or
    `grad_arrays`. An output whose shape depends on the data is None until the first `forward`.
    """

    def __init__(
        self, symbol: Any, binder: _core.SymbolBinder, engine: _core.Executor, ctx: Context
    ) -> None:
        self._symbol, self._binder, self._engine, self._ctx = symbol, binder, engine, ctx
        self._device = ctx  # its name in MXNet 2.0
        self._monitor: Any = None
        self._is_numpy = isinstance(symbol, symbol._numpy_class)
        arrays = engine.arrays(self._is_numpy)
        self.arg_arrays, self.grad_arrays, self.aux_arrays, self.outputs = arrays

    @cached_property
    def arg_dict(self) -> dict[str, Any]:
        """The arguments, by name."""
        return _by_name(self._binder.arg_names, self.arg_arrays)

    @cached_property
    def grad_dict(self) -> dict[str, Any]:
        """The gradients, by the name of their argument. Those not asked for are None."""
        return _by_name(self._binder.arg_names, self.grad_arrays)

    @cached_property
    def aux_dict(self) -> dict[str, Any]:
        """The auxiliary states, by name."""
        return _by_name(self._binder.aux_names, self.aux_arrays)

    @property
    def output_dict(self) -> dict[str, Any]:
        """The outputs, by name."""
        return _by_name(self._symbol.list_outputs(), self.outputs)

    def forward(self, is_train: bool = False, **kwargs: Any) -> list[Any]:
        """Copies `kwargs` into the arguments of those names, runs, and returns `outputs`."""
        fed = dict(self._to_feed(name, value) for name, value in kwargs.items())
        self._engine.forward([*fed], [*fed.values()], bool(is_train), self.outputs, self._is_numpy)
        return self.outputs

    def _to_feed(self, name: str, value: Any) -> tuple[int, Any]:
        if name not in self.arg_dict:
            raise TypeError(f"there is no argument {name!r}, only {self._binder.arg_names}")
        if not isinstance(value, NDArray | numpy.ndarray):
            raise ValueError(
                f"{name} must be an NDArray or NumPy array, not {type(value).__name__}"
            )
        bound = self.arg_dict[name]
        if value.shape != bound.shape:
            raise ValueError(f"{name} was bound with the shape {bound.shape}, not {value.shape}")
        array = value if isinstance(value, NDArray) else nd.array(value, self._ctx, bound.dtype)
        return self._binder.place_of(name), array

    def backward(self, out_grads: Any = None, is_train: bool = True) -> None:
        """Computes the gradients of the last `forward`.

        `out_grads` are those of the outputs, in a list or a dict by name. Any left out are ones.
        """
        if isinstance(out_grads, Mapping):
            out_grads = [out_grads.get(name) for name in self._symbol.list_outputs()]
        heads = [] if out_grads is None else list(_as_list(out_grads))
        if not all(head is None or isinstance(head, NDArray) for head in heads):
            raise TypeError("out_grads must hold NDArrays")
        # MXNet never looks at those that it has no use for, so programs pass it placeholders.
        del heads[len(self.outputs) :]
        for i, (head, output) in enumerate(zip(heads, self.outputs)):
            is_misfit = head is not None and output is not None and head.shape != output.shape
            if is_misfit and self._symbol._output(i)._has_trait("ignores_head_gradient"):
                heads[i] = None
        self._engine.backward(heads, bool(is_train))

    def set_monitor_callback(
        self, callback: Callable[[bytes, Any], Any], monitor_all: bool = False
    ) -> None:
        """Has `callback(name, array)` called for each operator's outputs, or its inputs too.

        The names are in UTF-8, and gradients count as the outputs of NAME_backward. From now on the
        graph runs one operator at a time.
        """
        self._engine.observe(lambda name, array: callback(name, Handle(array)), bool(monitor_all))
        self._monitor = callback, monitor_all

    def _hand_monitor_to(self, successor: Executor) -> Executor:
        if self._monitor is not None:
            successor.set_monitor_callback(*self._monitor)
        return successor

    def copy_params_from(
        self,
        arg_params: Mapping[str, Any],
        aux_params: Mapping[str, Any] | None = None,
        allow_extra_params: bool = False,
    ) -> None:
        """Copies values into the arguments and auxiliary states of the same names."""
        copies = []
        for given, bound in ((arg_params, self.arg_dict), (aux_params or {}, self.aux_dict)):
            if not allow_extra_params and (extra := sorted(given.keys() - bound.keys())):
                raise ValueError(f"the symbol has no use for {extra}")
            copies += [(name, given[name], bound[name]) for name in given if name in bound]
        copy_all(copies)

    def reshape(
        self, partial_shaping: bool = False, allow_up_sizing: bool = False, **kwargs: Any
    ) -> Executor:
        """An executor for other shapes of some arguments, which shares this one's memory.

        `partial_shaping` lets other arguments change too. `allow_up_sizing` lets arrays grow, into
        memory of their own.
        """
        engine = self._binder.reshape(
            self._engine, kwargs, bool(partial_shaping), bool(allow_up_sizing)
        )
        return self._hand_monitor_to(Executor(self._symbol, self._binder, engine, self._ctx))

    def debug_str(self) -> str:
        """The graph, and the steps and memory of its plan: for training, if it has gradients."""
        return self._symbol.debug_str() + self._binder.listing(self._engine)

    def get_optimized_symbol(self) -> Any:
        """The symbol itself: plans are optimized below the level of operators."""
        return self._symbol


def copy_all(copies: Sequence[tuple[str, Any, Any]]) -> None:
    """Does each (name, source, target) copy, but only once it is clear that all of them fit."""
    for name, source, target in copies:
        if source.shape != target.shape:
            raise MXNetError(f"{name!r} must have the shape {target.shape}, not {source.shape}")
    for _, source, target in copies:
        if source is not target:
            target[:] = source.as_in_context(target.context) if hasattr(source, "ctx") else source
