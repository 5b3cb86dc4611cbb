"""The first interface to differentiation, in which training and recording are one switch."""

import functools
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from typing import Any

from .. import autograd
from ..autograd import mark_variables

__all__ = [
    "set_is_training",
    "train_section",
    "test_section",
    "mark_variables",
    "backward",
    "compute_gradient",
    "grad_and_loss",
    "grad",
]

Positions = int | Sequence[int] | None


def set_is_training(is_train: bool) -> bool:
    """Turns both recording and training on or off. Returns whether training was on."""
    autograd.set_recording(is_train)
    return autograd.set_training(is_train)


def train_section() -> AbstractContextManager[None]:
    """A `with` scope that records, in training mode."""
    return autograd.record()


def test_section() -> AbstractContextManager[None]:
    """A `with` scope that does not record, in inference mode."""
    return autograd.pause()


def backward(outputs: Any, out_grads: Any = None, retain_graph: bool = False) -> None:
    """Computes the gradients of the marked variables."""
    autograd.backward(outputs, out_grads, retain_graph)


compute_gradient = backward


def grad_and_loss(func: Callable[..., Any], argnum: Positions = None) -> Callable[..., Any]:
    """Makes `func` give (gradients, result). `argnum` says of which arguments; by default, all."""

    @functools.wraps(func)
    def differentiated(*args: Any) -> tuple[list[Any], Any]:
        positions = [argnum] if isinstance(argnum, int) else argnum
        variables = list(args) if positions is None else [args[i] for i in positions]
        gradients = [variable.zeros_like() for variable in variables]
        mark_variables(variables, gradients)
        with autograd.record():
            result = func(*args)
        autograd.backward(result)
        return gradients, result

    return differentiated


def grad(func: Callable[..., Any], argnum: Positions = None) -> Callable[..., Any]:
    """Like `grad_and_loss`, without the result."""
    with_result = grad_and_loss(func, argnum)
    return functools.wraps(func)(lambda *args: with_result(*args)[0])
