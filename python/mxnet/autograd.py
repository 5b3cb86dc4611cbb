"""Automatic differentiation: record a computation, then run it backward for its gradients.

    x.attach_grad()
    with mx.autograd.record():
        y = (x * x).sum()
    y.backward()  # x.grad is 2 * x

Each thread has its own modes.
"""

import threading
from collections.abc import Callable, Sequence
from typing import Any

from . import _core
from ._core import NDArray, is_recording, is_training, set_recording, set_training
from .base import MXNetError, MXNetTypeError, _as_list

OneOrMany = NDArray | Sequence[NDArray]

# Weak references to what must happen before gradients are next computed.
_on_next_record: list[Callable[[], Any]] = []
# Its `recorder` is the `mx.sym.Recorder` that this thread entered last.
_latest = threading.local()


class _Modes:
    """Sets the modes for the length of a `with` statement. None leaves recording as it is."""

    __slots__ = ("_outer", "_recording", "_training")

    def __init__(self, recording: bool | None, training: bool | None) -> None:
        self._recording = recording
        self._training = training
        self._outer: list[tuple[bool, bool]] = []

    def __enter__(self) -> None:
        self._outer.append((is_recording(), is_training()))
        if self._recording is not None:
            set_recording(self._recording)
        if self._training is not None:
            set_training(self._training)

    def __exit__(self, *exception: object) -> None:
        recording, training = self._outer.pop()
        if self._recording is not None:
            set_recording(recording)
        if self._training is not None:
            set_training(training)


def record(train_mode: bool = True) -> _Modes:
    """A `with` scope whose operations are recorded, so that they can be differentiated."""
    while _on_next_record:
        if prepare := _on_next_record.pop(0)():
            prepare()
    return _Modes(True, train_mode)


def pause(train_mode: bool = False) -> _Modes:
    """A `with` scope whose operations are not recorded."""
    return _Modes(False, train_mode)


def train_mode() -> _Modes:
    """A `with` scope in which Dropout, BatchNorm and their kin behave as in training."""
    return _Modes(None, True)


def predict_mode() -> _Modes:
    """A `with` scope in which Dropout, BatchNorm and their kin behave as in inference."""
    return _Modes(None, False)


def _arrays(what: str, value: Any) -> list[NDArray]:
    arrays = list(_as_list(value))
    for item in arrays:
        if not isinstance(item, NDArray):
            raise MXNetTypeError(f"expected MXNet arrays as {what}, got {type(item).__name__}")
    return arrays


def _heads(heads: Any, head_grads: Any) -> tuple[list[NDArray], list[NDArray | None]]:
    arrays = _arrays("heads", heads)
    gradients = [None] * len(arrays) if head_grads is None else list(_as_list(head_grads))
    if len(gradients) != len(arrays):
        raise MXNetError(f"expected {len(arrays)} head gradients, got {len(gradients)}")
    return arrays, gradients


def mark_variables(
    variables: OneOrMany, gradients: OneOrMany, grad_reqs: str | Sequence[str] = "write"
) -> None:
    """Makes arrays variables: `backward` will write, or "add", their gradients to `gradients`."""
    variables, gradients = _arrays("variables", variables), _arrays("gradients", gradients)
    requests = [grad_reqs] * len(variables) if isinstance(grad_reqs, str) else grad_reqs
    if not len(variables) == len(gradients) == len(requests):
        raise MXNetError(
            f"expected a gradient and a grad_req for each of {len(variables)} variables, "
            f"got {len(gradients)} and {len(requests)}"
        )
    for variable, gradient, request in zip(variables, gradients, requests):
        _core.mark_variable(variable, gradient, request)


def backward(
    heads: OneOrMany, head_grads: Any = None, retain_graph: bool = False, train_mode: bool = True
) -> None:
    """Computes the gradients of the variables, given those of `heads` (by default, ones)."""
    _core.backward(*_heads(heads, head_grads), bool(retain_graph), bool(train_mode))


def grad(
    heads: OneOrMany,
    variables: OneOrMany,
    head_grads: Any = None,
    retain_graph: bool | None = None,
    create_graph: bool = False,
    train_mode: bool = True,
) -> Any:
    """Returns a list of the gradients of `variables`, even of one, and leaves their `grad` alone.

    With `create_graph` the result can be differentiated in turn, and by default the graph is kept.
    """
    arrays, gradients = _heads(heads, head_grads)
    targets = _arrays("variables", variables)
    retain = bool(create_graph if retain_graph is None else retain_graph)
    results = _core.gradients(
        arrays, targets, gradients, retain, bool(create_graph), bool(train_mode)
    )
    return [_like(target, result) for target, result in zip(targets, results)]


def get_symbol(x: NDArray) -> Any:
    """The graph of the operators that made `x` inside this thread's latest `mx.sym.Recorder`."""
    recorder = getattr(_latest, "recorder", None)
    if recorder is None or not recorder.has_made(*_arrays("x", [x])):
        raise MXNetError(
            "get_symbol: the array is not in a computational graph that was kept. Compute it "
            "inside `with autograd.record(), mx.sym.Recorder():`"
        )
    return recorder.graph(x)[0]


def _like(model: NDArray, array: NDArray) -> NDArray:
    """`array` in the class of `model`."""
    return array.as_np_ndarray() if isinstance(model, _core.ndarray) else array.as_nd_ndarray()


class Function:
    """A function with a gradient of your own: subclass it, and define `forward` and `backward`.

    An instance keeps what its `forward` saved, so it serves one call.
    """

    saved_tensors: tuple[Any, ...] = ()
    _is_used = False

    def save_for_backward(self, *args: Any) -> None:
        """Keeps values for `backward`, which finds them in `saved_tensors`."""
        self.saved_tensors = args

    def forward(self, *inputs: Any) -> Any:
        """Returns an array or a sequence of arrays. It is not recorded."""
        raise NotImplementedError(f"{type(self).__name__} must define forward")

    def backward(self, *output_grads: Any) -> Any:
        """Given a gradient for each output, returns one for each input."""
        raise NotImplementedError(f"{type(self).__name__} must define backward")

    def __call__(self, *inputs: NDArray) -> Any:
        if self._is_used:
            raise MXNetError(f"an instance of {type(self).__name__} serves one call: make another")
        self._is_used = True
        with _Modes(False, None):
            returned = self.forward(*inputs)
        if not is_recording():
            _core.note_own_gradient([x for x in _as_list(returned) if isinstance(x, NDArray)])
            return returned

        outputs = _arrays("the results of forward", returned)
        recorded = _core.with_gradient(
            _arrays("inputs", inputs),
            outputs,
            lambda gradients: _as_list(self.backward(*gradients)),
            any(isinstance(output, _core.ndarray) for output in outputs),
        )
        _core.note_own_gradient(recorded)
        return recorded[0] if isinstance(returned, NDArray) else tuple(recorded)
