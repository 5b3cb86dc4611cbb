"""Executors: symbols bound to arrays."""

from __future__ import annotations

import math
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import compress
from typing import Any

import numpy

from . import _core
from . import ndarray as nd
from .base import MXNetError, _as_list
from .context import Context
from .ndarray import _STORAGE_TYPE_ID_TO_STR, NDArray
from .ndarray.handles import Handle
from .symbol import Symbol, inference
from .symbol.numpy import _Symbol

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


def _front_part(array: Any, shape: tuple[int, ...]) -> Any:
    """An array of this shape in the memory of another, or None if it does not fit."""
    if array is None or array.shape == shape:
        return array
    if array.stype != "default" or math.prod(shape) > array.size:
        return None
    return array.as_nd_ndarray().reshape(-1)[: math.prod(shape)].reshape(shape)


@dataclass
class Reuse:
    """Existing arrays for a new executor: see `Symbol.simple_bind`."""

    executor: Executor | None = None
    names: Collection[str] = ()
    buffers: dict[str, Any] | None = None

    def array(self, role: str, name: str, shape: Any, dtype: Any, make: Callable[[], Any]) -> Any:
        """The array for the "arg", "grad" or "aux" of this name."""
        if role == "aux" or name in self.names:
            shared = getattr(self.executor, f"{role}_dict", {}).get(name)
            if shared is not None and (shared.shape, shared.dtype) != (shape, dtype):
                raise MXNetError(
                    f"{name!r} is shared as {numpy.dtype(shared.dtype)} {shared.shape}, "
                    f"but is needed as {numpy.dtype(dtype)} {shape}"
                )
            return make() if shared is None else shared
        if self.buffers is None:
            return make()
        key = name if role == "arg" else f"grad of {name}"
        part = _front_part(self.buffers.get(key), shape)
        if part is None or part.dtype != dtype:
            part = self.buffers[key] = make()
        return part


class Binder:
    """Makes the executors of one symbol, which share its plans."""

    def __init__(self, symbol: Symbol) -> None:
        self.symbol = symbol
        self.input_names = symbol.list_inputs()
        self.weight_flags = symbol._weight_flags()
        self.compiled = _core.CompiledSymbol(symbol, self.input_names)
        self.arg_places, self.aux_places = inference.partition(symbol, range(len(self.input_names)))
        self.arg_names = [self.input_names[place] for place in self.arg_places]
        self.aux_names = [self.input_names[place] for place in self.aux_places]

    @staticmethod
    def of(symbol: Symbol, other: Executor | None) -> Binder:
        """The other executor's binder if it is for the same symbol, and otherwise a new one."""
        return other._binder if other is not None and other._symbol is symbol else Binder(symbol)

    @cached_property
    def attributes(self) -> dict[str, dict[str, str]]:
        """The symbol's `attr_dict`."""
        return self.symbol.attr_dict()

    @cached_property
    def declared_stypes(self) -> dict[str, str]:
        """The storage types of the sparse variables."""
        codes = {name: int(a.get("__storage_type__", 0)) for name, a in self.attributes.items()}
        return {name: _STORAGE_TYPE_ID_TO_STR[code] for name, code in codes.items() if code > 0}

    @cached_property
    def has_sparse_lookup(self) -> bool:
        """Whether an embedding asks for a row-sparse gradient."""
        return any(n._input_with_sparse_gradient([]) is not None for n in self.symbol._nodes())

    def gradient_stypes(self, stypes: Mapping[str, str]) -> dict[str, str]:
        """The storage types of gradients: row-sparse if each use of the variable makes it so."""
        if not stypes and not self.has_sparse_lookup:
            return {}
        result: dict[str, str] = {}
        for node in self.symbol._nodes():
            inputs = node._children()
            names = [str(inputs._output(i)._name()) for i in range(inputs._size())]
            sparse = node._input_with_sparse_gradient([stypes.get(n, "default") for n in names])
            for place, name in enumerate(names):
                if place == sparse:
                    result.setdefault(name, "row_sparse")
                else:
                    result[name] = "default"
        return result

    def interleave(self, for_args: Sequence[Any], for_states: Sequence[Any]) -> list[Any]:
        """One item for each variable, in the engine's order."""
        items: list[Any] = [None] * len(self.input_names)
        for place, item in zip(self.arg_places + self.aux_places, [*for_args, *for_states]):
            items[place] = item
        return items

    def output(self, ctx: Context, shape: Any, dtype: Any, old: Any = None) -> Any:
        """An array for an output, in the memory of an old one if it fits. None without a shape."""
        if not isinstance(ctx, Context):
            raise TypeError(f"ctx must be a Context, not {type(ctx).__name__}")
        if not inference.is_complete(shape):
            return None
        array = _front_part(old, shape)
        if array is None:
            array = _core.zeros_of_exact_shape(shape, dtype or numpy.float32, ctx)
        return array.as_np_ndarray() if isinstance(self.symbol, _Symbol) else array

    def bind(self, ctx: Context, args: Any, args_grad: Any, grad_req: Any, states: Any) -> Executor:
        """See `Symbol.bind`."""
        args = _in_order("args", args, self.arg_names)
        states = _in_order("aux_states", states, self.aux_names)
        grads = _in_order("args_grad", args_grad, self.arg_names, optional=True)
        known = [(array.shape, array.dtype) for array in self.interleave(args, states)]
        outputs = [
            self.output(ctx, *each) for each in self.symbol._infer(known, True, True, None)[1]
        ]
        requests = requests_for(self.arg_names, grad_req)
        return Executor(self, ctx, args, grads, requests, states, outputs)

    def infer(self, shapes: Mapping[str, Any], dtypes: Mapping[str, Any]) -> Any:
        """(shape, dtype) for each variable and each output. Raises if a variable's is unknown."""
        known = [(inference.known_shape(shapes.get(n)), dtypes.get(n)) for n in self.input_names]
        inputs, outputs = self.symbol._infer(known, True, True, numpy.float32)
        pairs = zip(self.input_names, inputs)
        if unknown := [name for name, (shape, _) in pairs if not inference.is_complete(shape)]:
            raise MXNetError(f"the shapes of {unknown[:10]} do not follow from {dict(shapes)}")
        return inputs, outputs

    def allocate(
        self,
        ctx: Context,
        grad_req: Any,
        shapes: Mapping[str, Any],
        dtypes: Mapping[str, Any] | None,
        stypes: Mapping[str, str] | None,
        group2ctx: Mapping[str, Context] | None,
        reuse: Reuse,
    ) -> Executor:
        """See `Symbol.simple_bind`."""
        inputs, results = self.infer(shapes, dtypes or {})
        outputs = [self.output(ctx, *result) for result in results]
        declared = {**self.declared_stypes, **(stypes or {})}
        gradient_stypes = self.gradient_stypes(declared)

        def array(role: str, place: int) -> Any:
            name, (shape, dtype) = self.input_names[place], inputs[place]
            attributes = self.attributes.get(name, {})
            device = (group2ctx or {}).get(attributes.get("ctx_group", ""), ctx)
            stype = (gradient_stypes if role == "grad" else declared).get(name, "default")

            def make() -> Any:
                if stype == "default":
                    return _core.zeros_of_exact_shape(shape, dtype, device)
                return nd.zeros(shape, device, dtype, stype=stype)

            return reuse.array(role, name, shape, dtype, make)

        requests = requests_for(self.arg_names, grad_req)
        args = [array("arg", place) for place in self.arg_places]
        grads = [
            None if request == "null" else array("grad", place)
            for place, request in zip(self.arg_places, requests)
        ]
        states = [array("aux", place) for place in self.aux_places]
        return Executor(self, ctx, args, grads, requests, states, outputs)


class Executor:
    """Runs a symbol forward and backward on fixed arrays. `Symbol.bind` makes one.

    Write to `arg_arrays` and `aux_arrays` between calls. Each call overwrites `outputs` or
    `grad_arrays`. An output whose shape depends on the data is None until the first `forward`.
    """

    def __init__(
        self,
        binder: Binder,
        ctx: Context,
        args: list[Any],
        grads: list[Any],
        requests: list[str],
        states: list[Any],
        outputs: list[Any],
    ) -> None:
        self._binder = binder
        self._symbol = binder.symbol
        self._ctx = ctx
        self._requests = requests
        self._monitor: Any = None
        self._is_numpy = isinstance(binder.symbol, _Symbol)
        self.arg_arrays, self.grad_arrays, self.aux_arrays = args, grads, states
        self.outputs = outputs
        # Work derived from these is kept for as long as they stay unchanged.
        for array in compress(binder.interleave(args, states), binder.weight_flags):
            _core.mark_parameter(array)
        rows = binder.interleave(
            [(*pair, _REQUESTS.index(req), False) for *pair, req in zip(args, grads, requests)],
            [(state, None, 0, True) for state in states],
        )
        self._engine = _core.Executor(binder.compiled, rows, self.outputs, ctx)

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
        return self._binder.input_names.index(name), array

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
        binder = self._binder
        old = binder.interleave(self.arg_arrays, self.aux_arrays)
        dtypes = {name: array.dtype for name, array in zip(binder.input_names, old)}
        inputs, results = binder.infer(kwargs, dtypes)

        def resized(array: Any, place: int) -> Any:
            name, shape = binder.input_names[place], inputs[place][0]
            if array is None or array.shape == shape:
                return array
            change = f"{name!r} would change from {array.shape} to {shape}"
            if name not in kwargs and not partial_shaping:
                raise MXNetError(f"{change}; partial_shaping=True allows that")
            if (part := _front_part(array, shape)) is not None:
                return part
            if not allow_up_sizing and math.prod(shape) > array.size:
                raise MXNetError(f"{change}; allow_up_sizing=True allows that")
            return nd.zeros(shape, array.context, array.dtype, array.stype)

        args = list(map(resized, self.arg_arrays, binder.arg_places))
        grads = list(map(resized, self.grad_arrays, binder.arg_places))
        states = list(map(resized, self.aux_arrays, binder.aux_places))
        outputs = [
            binder.output(self._ctx, shape, dtype, old)
            for (shape, dtype), old in zip(results, self.outputs)
        ]
        successor = Executor(binder, self._ctx, args, grads, self._requests, states, outputs)
        return self._hand_monitor_to(successor)

    def debug_str(self) -> str:
        """The graph, and the steps and memory of its plan: for training, if it has gradients."""
        self._engine.compile()
        compiled = self._binder.compiled
        megabytes = compiled.statistics().arena_bytes >> 20
        return f"{self._symbol.debug_str()}{compiled.describe()}\nTotal {megabytes} MB allocated\n"

    def get_optimized_symbol(self) -> Symbol:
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
