"""Runs the operators that users define with `mx.operator`, eagerly and as nodes of graphs."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from .. import _core
from .._core import NDArray
from ..base import MXNetError, MXNetTypeError
from ..context import current_context
from .creation import zeros

# The subclasses of `CustomOpProp`, by their `op_type`.
registry: dict[str, Callable[..., Any]] = {}


def require_registered(op_type: str | None) -> None:
    """Raises unless `mx.operator.register` has been given this name."""
    if op_type not in registry:
        raise MXNetError(
            f"the Custom operator {op_type!r} is not registered: import the module that defines "
            f"it. Those that are: {sorted(registry)}"
        )


class _Lease:
    """An instance of the user's operator, which is reused once no backward pass can need it."""

    def __init__(self, operator: Any, idle: list[Any]) -> None:
        self.operator = operator
        self._idle = idle

    def __del__(self) -> None:
        self._idle[:] = [self.operator]


class Node:
    """One use of a registered operator, with its settings."""

    def __init__(self, attributes: dict[str, str]) -> None:
        settings = {key: value for key, value in attributes.items() if not key.startswith("__")}
        self._op_type = settings.pop("op_type", "")
        require_registered(self._op_type)
        with self._user_code("__init__"):
            self._prop = registry[self._op_type](**settings)
            self.arguments = list(self._prop.list_arguments())
            self.auxiliary = list(self._prop.list_auxiliary_states())
            self.outputs = list(self._prop.list_outputs())
        self._layouts: Any = None
        self._idle: list[Any] = []

    @contextlib.contextmanager
    def _user_code(self, method: str) -> Iterator[None]:
        recording = _core.set_recording(False)
        try:
            yield
        except Exception as error:
            raise MXNetError(
                f"the Custom operator {self._op_type!r} failed in {method}: {error!r}"
            ) from error
        finally:
            _core.set_recording(recording)

    def _infer(self, method: str, known: Sequence[Any]) -> list[Any]:
        """What a method such as `infer_shape` says of the arguments, states and outputs."""
        with self._user_code(method):
            arguments, outputs, *rest = getattr(self._prop, method)(list(known))
        groups: list[Any] = [arguments, rest[0] if rest else [], outputs]
        for group, names in zip(groups, (self.arguments, self.auxiliary, self.outputs)):
            if len(group) != len(names):
                raise MXNetError(
                    f"{method} of the Custom operator {self._op_type!r} must give an entry for "
                    f"each of {names}, but gave {list(group)}"
                )
        return [entry for group in groups for entry in group]

    def infer_known_shapes(self, known: list[tuple[int, ...] | None]) -> list[Any]:
        """For a graph: the shapes of all inputs and outputs. None and -1 stand for the unknown."""
        unknown = -1 if _core.is_np_shape() else 0
        given = known[: len(self.arguments)]
        shapes = [[unknown if extent < 0 else extent for extent in shape or ()] for shape in given]
        try:
            inferred = self._infer("infer_shape", shapes)
        except MXNetError:
            if all(shape is not None and -1 not in shape for shape in given):
                raise
            return []  # it may succeed once more is known
        return [_core.partial_shape(shape) for shape in inferred]

    def infer_known_dtypes(self, known: list[Any]) -> list[Any]:
        """For a graph: the dtypes of all inputs and outputs. None stands for the unknown."""
        given = known[: len(self.arguments)]
        return [] if given and given[0] is None else self._infer("infer_type", given)

    def _lease(self, context: Any, shapes: list[list[int]], dtypes: list[Any]) -> _Lease:
        if self._layouts != (context, shapes, dtypes):
            self._layouts, self._idle = (context, shapes, dtypes), []
        idle = self._idle
        with contextlib.suppress(IndexError):
            return _Lease(idle.pop(), idle)
        with self._user_code("create_operator"):
            return _Lease(self._prop.create_operator(context, shapes, dtypes), idle)

    def _timed(self, prefix: str) -> Any:
        from ..profiler import custom_operator_scope

        return custom_operator_scope(prefix + self._op_type)

    def __call__(self, inputs: Sequence[NDArray]) -> list[NDArray]:
        arguments, auxiliary = (
            list(inputs[: len(self.arguments)]),
            list(inputs[len(self.arguments) :]),
        )
        context = inputs[0].context if inputs else current_context()
        shapes = [list(array.shape) for array in arguments]
        dtypes = [array.dtype for array in arguments]
        inferred_shapes = self._infer("infer_shape", shapes)
        for name, array, shape in zip(self.arguments + self.auxiliary, inputs, inferred_shapes):
            if array.shape != tuple(shape):
                raise MXNetError(
                    f"the Custom operator {self._op_type!r} expects the shape {tuple(shape)} for "
                    f"{name!r}, but got {array.shape}"
                )
        stypes = self._infer("infer_storage_type", [array.stype for array in arguments])
        layouts = list(zip(inferred_shapes, self._infer("infer_type", dtypes), stypes))
        outputs = [zeros(shape, context, *types) for shape, *types in layouts[len(inputs) :]]

        lease = self._lease(context, shapes, dtypes)
        with self._user_code("forward"), self._timed(""):
            lease.operator.forward(
                is_train=_core.is_training(),
                req=["write"] * len(outputs),
                in_data=list(arguments),
                out_data=list(outputs),
                aux=list(auxiliary),
            )
        if not _core.is_recording():
            return outputs
        in_data = [_core.snapshot(array) for array in arguments]

        def backward(out_grad: list[NDArray]) -> list[NDArray]:
            if _core.is_recording():
                raise MXNetError(f"the Custom operator {self._op_type!r} has no second derivative")
            groups = (out_grad, in_data, outputs, in_data, auxiliary)
            with self._user_code("infer_storage_type_backward"):
                known = [[array.stype for array in group] for group in groups]
                wanted = self._prop.infer_storage_type_backward(*known)[3]
                in_grad = [
                    _core.zeros_like(x)
                    if stype == "default"
                    else zeros(x.shape, context, x.dtype, stype)
                    for x, stype in zip(in_data, wanted, strict=True)
                ]
            with self._user_code("backward"), self._timed("_backward_"):
                lease.operator.backward(
                    req=["write"] * len(in_grad),
                    out_grad=out_grad,
                    in_data=list(in_data),
                    out_data=list(outputs),
                    in_grad=list(in_grad),
                    aux=list(auxiliary),
                )
            return in_grad

        return _core.with_gradient(arguments, outputs, backward, False)

    def order_inputs(self, positional: Sequence[Any], named: dict[str, Any]) -> list[Any]:
        """The inputs of an eager call, in the operator's order."""
        names = self.arguments + self.auxiliary
        rest = [name for name in names if name not in named]
        if len(positional) != len(rest) or len(rest) + len(named) != len(names):
            raise MXNetTypeError(
                f"the Custom operator {self._op_type!r} takes the inputs {names}, but got "
                f"{len(positional)} by position and {list(named)} by name"
            )
        inputs = named | dict(zip(rest, positional))
        return [inputs[name] for name in names]


def node_for(attributes: dict[str, str]) -> Callable[[Sequence[NDArray]], list[NDArray]]:
    """What a graph's node calls. A graph can be loaded and saved before its operators are known."""
    if attributes.get("op_type") in registry:
        return Node(attributes)

    def run_once_registered(inputs: Sequence[NDArray]) -> list[NDArray]:
        node = Node(attributes)
        return node(node.order_inputs(inputs, {}))

    return run_once_registered


def Custom(*data: NDArray, out: Any = None, name: str | None = None, **kwargs: Any) -> Any:
    """Calls the operator that `mx.operator.register` knows as `op_type`.

    Keywords that are not arrays reach the constructor of its `CustomOpProp`, as strings.
    """
    named = {key: value for key, value in kwargs.items() if isinstance(value, NDArray)}
    settings = {key: str(value) for key, value in kwargs.items() if key not in named}
    node = Node(settings)
    inputs = node.order_inputs(data, named)
    for array in inputs:
        if not isinstance(array, NDArray):
            raise MXNetTypeError(f"nd.Custom: expected MXNet arrays, got {type(array).__name__}")
    arrays = [array.as_nd_ndarray() for array in inputs]
    return deliver(_core.call_as_operator("Custom", arrays, settings, lambda: node(arrays)), out)


def deliver(results: list[NDArray], out: Any) -> Any:
    """Returns results as an operator does: one of them bare, or written to `out`."""
    if out is None:
        return results[0] if len(results) == 1 else results
    for result, target in zip(results, [out] if isinstance(out, NDArray) else out, strict=True):
        result.copyto(target)
    return out
