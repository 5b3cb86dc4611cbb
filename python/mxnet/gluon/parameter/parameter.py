"""One learnable array, with its gradient, on each of several contexts.

A parameter is in one of three states: uninitialized; deferred, when `_deferred_init` holds what
`initialize` was told until the shape is known; or initialized, when `_data` holds one array per
context of `_ctx_list`. Values are always written into those arrays. The arrays themselves are
replaced only by assigning `_data` or an item of it, which advances `revision`, so callers may keep
lists of them.
"""

from __future__ import annotations

import itertools
import warnings
import weakref
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from ... import _api, _core, autograd, initializer
from ... import ndarray as nd
from ... import symbol as sym
from ...base import MXNetError, numpy_dtype
from ...context import Context, cpu, current_context, one_of, takes_device
from ...ndarray import NDArray
from ...util import is_np_array, is_np_shape
from ..utils import shape_is_known

Shape = tuple[int, ...]
Contexts = Context | Sequence[Context] | None

DEFAULT_INITIALIZER = initializer.Uniform()
_STORAGE_TYPES = ("default", "row_sparse", "csr")


class DeferredInitializationError(MXNetError):
    """A parameter was used before the first forward pass had settled its shape."""


class _Revision:
    """A number that changes whenever any parameter's arrays are replaced.

    As a descriptor it sees assignments; having no `__get__`, it adds nothing to reading.
    """

    def __init__(self) -> None:
        self._numbers = itertools.count()
        self.number = next(self._numbers)

    def __set__(self, parameter: Parameter, arrays: list[NDArray] | None) -> None:
        vars(parameter)["_data"] = None if arrays is None else _Arrays(arrays, parameter)
        self.advance()

    def advance(self) -> None:
        self.number = next(self._numbers)


revision = _Revision()


class _Arrays(list[NDArray]):
    """A parameter's `_data`. Programs tie or swap weights by assigning its items."""

    def __init__(self, arrays: Iterable[NDArray], owner: Parameter) -> None:
        super().__init__(arrays)
        self._owner = weakref.ref(owner)

    def __setitem__(self, index: Any, value: Any) -> None:
        super().__setitem__(index, value)
        if (owner := self._owner()) is not None:
            owner._follow_replaced_arrays()
        revision.advance()

    def __reduce__(self) -> tuple[Any, ...]:
        return list, (list(self),)


def _context_list(ctx: Contexts) -> list[Context]:
    if ctx is None:
        return [current_context()]
    contexts = [ctx] if isinstance(ctx, Context) else list(ctx)
    if not contexts or not all(isinstance(context, Context) for context in contexts):
        raise TypeError(f"ctx must be a context, such as mx.cpu(), or a list of them, got {ctx!r}")
    return contexts


def memory_of(ctx: Context) -> tuple[bool, int]:
    """A key that is equal for contexts whose arrays can meet: pinned and shared count as CPU."""
    return ctx.device_type == "gpu", ctx.device_id


def merge_shapes(first: Shape, second: Shape) -> Shape | None:
    """Combines what two shapes know, or returns None if they conflict."""
    if len(first) != len(second):
        return None
    merged = []
    for a, b in zip(first, second):
        if a > 0 and b > 0 and a != b:
            return None
        merged.append(a if a > 0 or b < 0 else b)
    return tuple(merged)


def as_shape(shape: int | Iterable[int]) -> Shape:
    """A tuple of extents from one or several."""
    return tuple(map(int, shape)) if isinstance(shape, Iterable) else (int(shape),)


def in_current_mode(value: Any) -> Any:
    """An array or symbol as the class that NumPy mode, on or off, calls for."""
    return value.as_np_ndarray() if is_np_array() else value.as_nd_ndarray()


class Parameter:
    """An array that a block learns or keeps.

    `grad_req` is "write", "add" (gradients accumulate until `zero_grad`) or "null" (none is
    computed). An extent of 0 in `shape` is unknown; with `allow_deferred_init`, the first forward
    pass fills it in. `lr_mult` and `wd_mult` scale the optimizer's learning rate and weight decay.
    `init` wins over the initializer that the whole network is given. With `grad_stype="row_sparse"`
    optimizers update only the rows that were used. A parameter whose `stype` is "row_sparse" is
    read with `row_sparse_data`.
    """

    _data: Any = revision
    # What makes its variable's name unique, where its own name is not.
    _scope_prefix = ""
    _is_always_numpy = False

    def __init__(
        self,
        name: str = "weight",
        grad_req: str = "write",
        shape: int | Sequence[int] | None = None,
        dtype: Any = np.float32,
        lr_mult: float = 1.0,
        wd_mult: float = 1.0,
        init: Any = None,
        allow_deferred_init: bool = False,
        differentiable: bool = True,
        stype: str = "default",
        grad_stype: str = "default",
    ) -> None:
        for storage in (stype, grad_stype):
            if storage not in _STORAGE_TYPES:
                raise AssertionError(
                    f"Parameter {name!r}: a storage type is one of {_STORAGE_TYPES}, "
                    f"got {storage!r}"
                )
        self.name = name
        self.lr_mult = lr_mult
        self.wd_mult = wd_mult
        self.init = init
        self._shape = None if shape is None else as_shape(shape)
        self._dtype = dtype
        self._stype = stype
        self._grad_stype = grad_stype
        self._allow_deferred_init = allow_deferred_init
        self._differentiable = differentiable
        self._data = None
        self._grad: list[NDArray] | None = None
        self._ctx_list: list[Context] = []
        self._ctx_map: dict[tuple[bool, int], int] = {}
        self._deferred_init: tuple[Any, ...] = ()  # initializer, contexts, default, given value
        self._var: sym.Symbol | None = None
        self._trainer_ref: weakref.ref[Any] | None = None
        self._grad_req = "null"
        self.grad_req = grad_req

    def __repr__(self) -> str:
        return f"Parameter {self.name} (shape={self.shape}, dtype={self.dtype})"

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_trainer_ref": None, "_grad": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        if self._data is not None:
            self._adopt(self._data)

    @property
    def grad_req(self) -> str:
        """What backward does with the gradient: "write", "add" or "null"."""
        return self._grad_req

    @grad_req.setter
    def grad_req(self, req: str) -> None:
        if req not in ("write", "add", "null"):
            raise AssertionError(f"grad_req must be 'write', 'add' or 'null', got {req!r}")
        if not self._differentiable or req == self._grad_req:
            return
        self._grad_req = req
        if self._data is not None:
            self._adopt([array.detach() for array in self._data])

    @property
    def dtype(self) -> Any:
        """The type of the elements. Assigning it casts the parameter."""
        return self._dtype

    @dtype.setter
    def dtype(self, dtype: Any) -> None:
        self.cast(dtype)

    @property
    def shape(self) -> Any:
        """The shape, as far as it is known. Assigning it can only fill in unknown extents."""
        if self._shape is not None and self._data is None and is_np_shape():
            return tuple(extent or -1 for extent in self._shape)
        return self._shape

    @shape.setter
    def shape(self, new_shape: Sequence[int]) -> None:
        self._shape = self._merged_shape(as_shape(new_shape))

    def _merged_shape(self, shape: Shape) -> Shape:
        merged = shape if self._shape is None else merge_shapes(self._shape, shape)
        if merged is None:
            raise AssertionError(
                f"Parameter {self.name!r} has shape {self.shape}, which conflicts with {shape}"
            )
        return merged

    @takes_device
    def initialize(
        self,
        init: Any = None,
        ctx: Contexts = None,
        default_init: Any = DEFAULT_INITIALIZER,
        force_reinit: bool = False,
    ) -> None:
        """Makes the arrays on `ctx`, filled by `init`, else `self.init`, else `default_init`."""
        if self._data is not None and not force_reinit:
            warnings.warn(
                f"Parameter {self.name!r} is already initialized and keeps its values; "
                "pass force_reinit=True to replace them",
                stacklevel=2,
            )
            return
        known = self._data is not None or shape_is_known(self.shape)
        if not known and not self._allow_deferred_init:
            raise ValueError(
                f"Parameter {self.name!r} cannot be initialized with the unknown shape "
                f"{self.shape}: give its whole shape, or pass allow_deferred_init=True"
            )
        init = next(rule for rule in (init, self.init, default_init, "uniform") if rule is not None)
        contexts = _context_list(ctx)
        if known:
            self._init_impl(self._first_value(init, default_init), contexts)
        else:
            self._deferred_init = (init, contexts, default_init, None)

    def _first_value(self, init: Any, default_init: Any) -> NDArray:
        with autograd.pause():
            value = in_current_mode(nd.zeros(self._shape or (), ctx=cpu(), dtype=self._dtype))
            if isinstance(init, initializer.Mixed | initializer.Load):
                init(initializer.InitDesc(self.name), value)
                return value
            # Going through the network's initializer lets a subclass that overrides __call__ see
            # every parameter.
            overall = default_init if isinstance(default_init, initializer.Initializer) else init
            initializer.create(overall)(initializer.InitDesc(self.name, {"__init__": init}), value)
            return value

    def _finish_deferred_init(self) -> None:
        if not self._deferred_init:
            return
        init, contexts, default_init, value = self._deferred_init
        if value is None:
            if not shape_is_known(self.shape):
                raise AssertionError(
                    f"Parameter {self.name!r} has the shape {self.shape}, which the inputs do not "
                    "settle: give its layer in_units, in_channels or input_size"
                )
            value = self._first_value(init, default_init)
        self._init_impl(value, contexts)
        if self._trainer is not None:
            self._trainer._note_initialized()

    def _init_impl(self, data: NDArray, ctx_list: Sequence[Context]) -> None:
        """Replaces the arrays with copies of `data`, one on each context."""
        with autograd.pause():
            value = data.astype(self._dtype, copy=False)
            if value.stype != self._stype:
                value = value.as_nd_ndarray().tostype(self._stype)
            arrays = [in_current_mode(value.copyto(ctx)) for ctx in ctx_list]
            if self._is_always_numpy and self._stype == self._grad_stype == "default":
                arrays = [array.as_np_ndarray() for array in arrays]
        self._shape = data.shape
        self._ctx_list = list(ctx_list)
        self._ctx_map = {memory_of(ctx): i for i, ctx in enumerate(ctx_list)}
        self._adopt(arrays)
        self._deferred_init = ()

    def _adopt(self, arrays: list[NDArray]) -> None:
        """Makes `arrays` the parameter's own. `_data` is set last, since other threads read it."""
        learns = self.grad_req != "null"
        for array in arrays:
            _core.mark_parameter(array)
            if learns:
                NDArray.attach_grad(array, self.grad_req, self._grad_stype)
        self._grad = [array.grad for array in arrays] if learns else None
        self._data = arrays

    def _follow_replaced_arrays(self) -> None:
        """A new array learns through this parameter's gradient, unless it is tracked already."""
        for position, array in enumerate(self._data):
            if _core.is_tracked(array):
                continue
            _core.mark_parameter(array)
            if self._grad is not None:
                gradient = self._grad[position]
                if (gradient.shape, gradient.dtype) == (array.shape, array.dtype):
                    _core.mark_variable(array, gradient, self.grad_req)
                else:
                    NDArray.attach_grad(array, self.grad_req, self._grad_stype)
                    self._grad[position] = array.grad

    def _check_loadable(
        self, data: NDArray, ctx: Contexts, cast_dtype: bool, dtype_source: str
    ) -> None:
        if dtype_source not in ("current", "saved"):
            raise AssertionError(f"dtype_source must be 'current' or 'saved', got {dtype_source!r}")
        problem = None
        placed = self._data is not None or self._deferred_init
        if self._shape is not None and merge_shapes(self._shape, data.shape) is None:
            problem = f"its shape is {self.shape}, but the saved one is {data.shape}"
        elif not cast_dtype and numpy_dtype(self._dtype) != np.dtype(data.dtype):
            problem = (
                f"its dtype is {numpy_dtype(self._dtype)}, but the saved one is "
                f"{np.dtype(data.dtype)}; pass cast_dtype=True to convert"
            )
        elif ctx is not None and placed and set(_context_list(ctx)) != set(self.list_ctx()):
            problem = f"it is on {self.list_ctx()}, not on {ctx}; move it with reset_ctx first"
        if problem:
            raise AssertionError(f"cannot load Parameter {self.name!r}: {problem}")

    def _load_init(
        self,
        data: NDArray,
        ctx: Contexts,
        cast_dtype: bool = False,
        dtype_source: str = "current",
    ) -> None:
        """Takes a saved value, in whichever state the parameter is."""
        self._check_loadable(data, ctx, cast_dtype, dtype_source)
        if dtype_source == "saved" and numpy_dtype(self._dtype) != np.dtype(data.dtype):
            self.cast(data.dtype)
        if self._data is not None:
            self.set_data(data)
        elif self._deferred_init:
            self._init_impl(data, self.list_ctx())
        else:
            self._init_impl(data, [cpu()] if ctx is None else _context_list(ctx))

    def set_data(self, data: Any) -> None:
        """Writes a value on every context. A deferred parameter takes its shape from it."""
        if self._data is None and not self._deferred_init:
            raise AssertionError(self._uninitialized_message())
        if not isinstance(data, NDArray):
            data = nd.array(data, dtype=self._dtype)
        self.shape = data.shape
        if self._data is None:
            self._deferred_init = (*self._deferred_init[:3], data)
            self._finish_deferred_init()
            return
        if self._trainer is not None:
            self._trainer._expect_new_value(self)
        with autograd.pause():
            for array in self._data:
                data.copyto(array)

    @property
    def _trainer(self) -> Any:
        return None if self._trainer_ref is None else self._trainer_ref()

    @_trainer.setter
    def _trainer(self, trainer: Any) -> None:
        self._set_trainer(trainer)

    def _set_trainer(self, trainer: Any) -> None:
        if (
            self._stype != "default"
            and trainer is not None
            and self._trainer not in (None, trainer)
        ):
            raise RuntimeError(f"the sparse Parameter {self.name!r} already has a Trainer")
        self._trainer_ref = None if trainer is None else weakref.ref(trainer)

    def reset_ctx(self, ctx: Contexts) -> None:
        """Moves the parameter to other contexts."""
        contexts = _context_list(ctx)
        if self._data is not None:
            self._init_impl(self._reduce(), contexts)
        elif self._deferred_init:
            init, _, *rest = self._deferred_init
            self._deferred_init = (init, contexts, *rest)
        else:
            raise ValueError(self._uninitialized_message())

    def reset_device(self, device: Contexts) -> None:
        """`reset_ctx`."""
        self.reset_ctx(device)

    def cast(self, dtype: Any) -> None:
        """Converts the value and the gradient to another type."""
        numpy_dtype(dtype)  # refuses a bad name before anything changes
        if self._data is not None:
            gradients = self._grad or []
            with autograd.pause():
                self._adopt([array.astype(dtype) for array in self._data])
                for old, new in zip(gradients, self._grad or []):
                    old.copyto(new)
        self._dtype = dtype
        self._var = None

    def _uninitialized_message(self) -> str:
        return (
            f"Parameter {self.name!r} has not been initialized: call initialize() or "
            "load_parameters() on its network. Block.collect_params() covers a block's children, "
            f"while Block.params does not{_api.HINT}"
        )

    def _check_and_get(self, arr_list: list[NDArray] | None, ctx: Any) -> Any:
        """The entry of `arr_list` for `ctx`, or all of them if `ctx` is the class `list`."""
        if arr_list is None:
            # Another thread may have finished the initialization since `arr_list` was read.
            if self._deferred_init or self._data is not None:
                raise DeferredInitializationError(
                    f"Parameter {self.name!r} has the unknown shape {self.shape} until the first "
                    "forward pass: run one batch through the network first, or give its layer "
                    "in_units, in_channels or input_size"
                )
            raise RuntimeError(self._uninitialized_message())
        if ctx is list:
            return arr_list
        if ctx is None:
            if len(arr_list) == 1:
                return arr_list[0]
            ctx = current_context()
        index = self._ctx_map.get(memory_of(ctx))
        if index is None:
            raise RuntimeError(
                f"Parameter {self.name!r} was not initialized on {ctx}, only on {self._ctx_list}"
            )
        return arr_list[index]

    def data(self, ctx: Context | None = None, device: Context | None = None) -> NDArray:
        """The value on `ctx`, which may be left out if there is only one."""
        arrays = self._data
        if self._stype != "default":
            raise self._wrong_reader("row_sparse_data")
        if arrays is not None and arrays[0].context is ctx and device is None:
            return arrays[0]
        return self._check_and_get(arrays, ctx if device is None else one_of(ctx, device))

    def list_data(self) -> list[NDArray]:
        """The value on each context."""
        if self._stype != "default":
            raise self._wrong_reader("list_row_sparse_data")
        return self._check_and_get(self._data, list)

    def row_sparse_data(self, row_id: NDArray) -> NDArray:
        """A copy of the given rows, on the context of `row_id`. Gradients reach the parameter."""
        if self._stype != "row_sparse":
            raise self._wrong_reader("data")
        return self._rows(self._check_and_get(self._data, row_id.context), row_id)

    def list_row_sparse_data(self, row_id: NDArray) -> list[NDArray]:
        """`row_sparse_data` on each context."""
        if self._stype != "row_sparse":
            raise self._wrong_reader("list_data")
        return [self._rows(array, row_id) for array in self._check_and_get(self._data, list)]

    def _rows(self, array: NDArray, row_id: NDArray) -> NDArray:
        if self._trainer_ref is None:
            raise RuntimeError(f"the rows of Parameter {self.name!r} need a Trainer: make it first")
        # The rows stand for the parameter, also when they are fetched before recording starts.
        with autograd.record(autograd.is_training()):
            return array.retain(row_id.as_in_context(array.context))

    def _wrong_reader(self, right: str) -> RuntimeError:
        return RuntimeError(
            f"Parameter {self.name!r} has the storage type {self._stype!r}: read it with {right}"
        )

    def _gradients(self) -> list[NDArray] | None:
        if self._data is not None and self._grad is None:
            raise RuntimeError(f"Parameter {self.name!r} has no gradient: its grad_req is 'null'")
        return self._grad

    def grad(self, ctx: Context | None = None, device: Context | None = None) -> NDArray:
        """The gradient on `ctx`, which may be left out if there is only one."""
        return self._check_and_get(self._gradients(), one_of(ctx, device))

    def list_grad(self) -> list[NDArray]:
        """The gradient on each context."""
        return self._check_and_get(self._gradients(), list)

    def list_ctx(self) -> list[Context]:
        """The contexts that the parameter is on, or will be once its shape is known."""
        if self._data is not None:
            return self._ctx_list
        if self._deferred_init:
            return self._deferred_init[1]
        raise RuntimeError(self._uninitialized_message())

    def list_device(self) -> list[Context]:
        """`list_ctx`."""
        return self.list_ctx()

    def _reduce(self) -> NDArray:
        """The mean over the contexts, on the CPU. Running statistics differ between them."""
        with autograd.pause():
            first, *others = (
                array.copyto(cpu()) for array in self._check_and_get(self._data, list)
            )
            if not others or np.dtype(first.dtype).kind != "f" or self._stype != "default":
                return first
            return first + sum(other - first for other in others) / (len(others) + 1)

    def zero_grad(self) -> None:
        """Sets the gradient to 0 on every context."""
        with autograd.pause():
            for gradient in self._grad or ():
                gradient[slice(None) if gradient.ndim else ()] = 0

    def _initializer_hint(self) -> Any:
        return self.init if isinstance(self.init, str | initializer.Initializer) else None

    def var(self) -> sym.Symbol:
        """The variable that stands for the parameter in symbolic graphs."""
        if self._var is None:
            self._var = sym.var(
                self._scope_prefix + self.name,
                shape=self.shape,
                dtype=self._dtype,
                lr_mult=self.lr_mult,
                wd_mult=self.wd_mult,
                init=self._initializer_hint(),
                stype=self._stype,
            )
        return in_current_mode(self._var)


class Constant(Parameter):
    """A parameter that always starts as `value` and has no gradient. It needs no name."""

    def __init__(self, name: Any = "const", value: Any = None) -> None:
        if value is None:
            if isinstance(name, str):
                raise TypeError(f"Constant {name!r} needs a value")
            name, value = "const", name
        if not isinstance(value, NDArray):
            keeps_dtype = is_np_array() and isinstance(value, np.ndarray)
            value = in_current_mode(nd.array(value, dtype=value.dtype if keeps_dtype else None))
        self.value = value
        super().__init__(
            name,
            grad_req="null",
            shape=value.shape,
            dtype=value.dtype,
            init=initializer.Constant(value),
            differentiable=False,
        )

    def __repr__(self) -> str:
        return f"Constant {self.name} (shape={self.shape}, dtype={self.dtype})"

    def _initializer_hint(self) -> None:
        """None, since the value belongs in the parameter file and not in the graph's JSON."""
