"""Operators written in Python, for `nd.Custom` and `sym.Custom`.

Subclass `CustomOp` to compute, subclass `CustomOpProp` to describe it, and `register` the latter.
A graph that has one runs eagerly, since no plan can see inside it.
"""

import ctypes  # noqa: F401
import itertools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeVar

from . import _api, _core, _operators
from ._core import NDArray

# Monitors in scripts for MXNet get `ctypes` and the handle's type by importing * from here.
from .base import MXNetError, NDArrayHandle  # noqa: F401
from .context import Context
from .ndarray import array, custom
from .symbol import Custom

_Prop = TypeVar("_Prop", bound=type)
Arrays = list[NDArray]


class CustomOp:
    """The computation. It writes its results into the arrays that it is given, with `assign`."""

    def forward(
        self, is_train: bool, req: list[str], in_data: Arrays, out_data: Arrays, aux: Arrays
    ) -> None:
        """Computes `out_data` from `in_data`. It may update the states in `aux`."""

    def backward(
        self,
        req: list[str],
        out_grad: Arrays,
        in_data: Arrays,
        out_data: Arrays,
        in_grad: Arrays,
        aux: Arrays,
    ) -> None:
        """Computes `in_grad` from `out_grad`. A gradient that it leaves alone is zero."""

    def assign(self, dst: NDArray, req: str, src: Any) -> None:
        """Writes or adds `src` to `dst`, or does neither, as `req` asks."""
        if req == "add":
            dst += src if isinstance(src, NDArray) else array(src, dst.context, dst.dtype)
        elif req != "null":
            dst[...] = src


class CustomOpProp:
    """Describes an operator. By default it has one input, and an output of that shape and dtype.

    The constructor receives the keywords of the call, as strings. `need_top_grad` is false for a
    loss, whose backward pass ignores the incoming gradient.
    """

    def __init__(self, need_top_grad: bool = True) -> None:
        self.need_top_grad_ = need_top_grad

    def list_arguments(self) -> Sequence[str]:
        """The names of the inputs."""
        return ["data"]

    def list_outputs(self) -> Sequence[str]:
        """The names of the outputs."""
        return ["output"]

    def list_auxiliary_states(self) -> Sequence[str]:
        """The names of the inputs that hold state, and get no gradient."""
        return []

    def infer_shape(self, in_shape: list[list[int]]) -> Any:
        """The shapes of the inputs, the outputs and the states, given those known of the inputs."""
        return in_shape, [in_shape[0]] * len(self.list_outputs()), []

    def infer_type(self, in_type: list[Any]) -> Any:
        """The dtypes of the inputs, the outputs and the states, given those known of the inputs."""
        first = in_type[0]
        return (
            [first if dtype is None else dtype for dtype in in_type],
            [first] * len(self.list_outputs()),
            [first] * len(self.list_auxiliary_states()),
        )

    def infer_storage_type(self, in_stype: list[str]) -> Any:
        """The storage types of the inputs, the outputs and the states, given the inputs'."""
        outputs, states = self.list_outputs(), self.list_auxiliary_states()
        return in_stype, ["default"] * len(outputs), ["default"] * len(states)

    def infer_storage_type_backward(
        self,
        ograd_stype: list[str],
        in_stype: list[str],
        out_stype: list[str],
        igrad_stype: list[str],
        aux_stype: list[str],
    ) -> Any:
        """The same five lists, of which the fourth decides how `in_grad` is stored."""
        return ograd_stype, in_stype, out_stype, ["default"] * len(igrad_stype), aux_stype

    def declare_backward_dependency(
        self, out_grad: list[int], in_data: list[int], out_data: list[int]
    ) -> list[int]:
        """The arrays that `backward` reads. It is given all of them, whatever this says."""
        return [*(out_grad if self.need_top_grad_ else ()), *in_data, *out_data]

    def create_operator(self, ctx: Context, in_shapes: Any, in_dtypes: Any) -> CustomOp:
        """Makes the `CustomOp` for inputs of these shapes and dtypes."""
        raise NotImplementedError(f"{type(self).__name__} must define create_operator")


def register(reg_name: str) -> Callable[[_Prop], _Prop]:
    """Decorates a subclass of `CustomOpProp`, to be called as `Custom(..., op_type=reg_name)`."""

    def add(prop: _Prop) -> _Prop:
        custom.registry[reg_name] = prop
        return prop

    return add


class NDArrayOp(CustomOpProp):
    """The older interface, in which one object describes and computes. Call it on symbols."""

    _numbers = itertools.count()

    def forward(self, in_data: list[Any], out_data: list[Any]) -> None:
        """Writes `out_data`. By default it copies the first input."""
        out_data[0][:] = in_data[0]

    def backward(
        self, out_grad: list[Any], in_data: list[Any], out_data: list[Any], in_grad: list[Any]
    ) -> None:
        """Writes `in_grad`. By default the first gradient is ones."""
        in_grad[0][:] = 1

    def need_top_grad(self) -> bool:
        """Whether `backward` reads `out_grad`."""
        return self.need_top_grad_

    def get_symbol(self, *args: Any, **kwargs: Any) -> Any:
        """A node of this operator. It cannot be saved for another process."""
        op_type = f"{type(self).__name__}_{next(self._numbers)}"
        custom.registry[op_type] = lambda: self
        return Custom(*args, op_type=op_type, **kwargs)

    __call__ = get_symbol

    def create_operator(self, ctx: Context, in_shapes: Any, in_dtypes: Any) -> CustomOp:
        return _OlderInterface(self)

    def _present(self, arrays: Arrays) -> list[Any]:
        """The arrays as `forward` and `backward` take them."""
        return arrays

    def _collect(self, targets: Arrays, written: list[Any]) -> None:
        for target, values in zip(targets, written):
            target[...] = values


PythonOp = NDArrayOp


class NumpyOp(NDArrayOp):
    """The older interface, on NumPy arrays."""

    def _present(self, arrays: Arrays) -> list[Any]:
        return [item.asnumpy() for item in arrays]


class _OlderInterface(CustomOp):
    def __init__(self, operator: NDArrayOp) -> None:
        self._operator = operator

    def forward(
        self, is_train: bool, req: list[str], in_data: Arrays, out_data: Arrays, aux: Arrays
    ) -> None:
        inputs, outputs = map(self._operator._present, (in_data, out_data))
        self._operator.forward(inputs, outputs)
        self._operator._collect(out_data, outputs)

    def backward(
        self,
        req: list[str],
        out_grad: Arrays,
        in_data: Arrays,
        out_data: Arrays,
        in_grad: Arrays,
        aux: Arrays,
    ) -> None:
        groups = [
            self._operator._present(group) for group in (out_grad, in_data, out_data, in_grad)
        ]
        self._operator.backward(*groups)
        self._operator._collect(in_grad, groups[-1])


class OperatorArguments(NamedTuple):
    """How many arguments an operator has, their names, and descriptions of their types."""

    narg: int
    names: list[str]
    types: list[str]


def get_all_registered_operators() -> list[str]:
    """The names and aliases of the built-in operators."""
    return sorted(_core.operator_names())


def get_all_registered_operators_grouped() -> dict[str, list[str]]:
    """All the names of each built-in operator, by the first of them."""
    functions = _operators.functions("nd", True) | _operators.functions("nd._internal", True)
    groups: dict[str, list[str]] = {}
    for name in get_all_registered_operators():
        described = hasattr(functions.get(name), "_description")
        first = _operators.describe(functions[name]).operator if described else name
        groups.setdefault(first, []).append(name)
    return groups


def get_operator_arguments(op_name: str) -> OperatorArguments:
    """The arguments of a built-in operator."""
    namespace = "nd._internal" if op_name.startswith("_") else "nd"
    function = _operators.functions(namespace, symbolic=True).get(op_name)
    if function is None:
        raise MXNetError(f"there is no operator named {op_name!r}")
    slots = _operators.describe(function).slots
    return OperatorArguments(len(slots), [slot.name for slot in slots], list(map(_type_of, slots)))


def _type_of(slot: _operators.Slot) -> str:
    if slot.type in ("array", "arrays"):
        return "NDArray-or-Symbol" + "[]" * (slot.type == "arrays")
    presence = f"optional, default={slot.default!r}" if slot.has_default else "required"
    listed = [choice for choice in slot.choices if choice not in _api.UNLISTED]
    return f"{slot._replace(choices=listed).kind}, {presence}"
