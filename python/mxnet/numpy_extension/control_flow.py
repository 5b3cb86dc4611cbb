"""Control flow as MXNet 2.0 calls it."""

from collections.abc import Callable
from typing import Any

from ..ndarray.control_flow import as_arguments, foreach, while_loop
from ..ndarray.control_flow import cond as classic_cond

__all__ = ["cond", "foreach", "while_loop"]


def cond(
    pred: Callable[..., Any],
    then_func: Callable[..., Any],
    else_func: Callable[..., Any],
    inputs: Any,
    name: str = "cond",
) -> Any:
    """Returns `then_func(*inputs)` if `pred(*inputs)` is true, and else `else_func(*inputs)`."""
    arguments = as_arguments(inputs)
    return classic_cond(
        pred(*arguments), lambda: then_func(*arguments), lambda: else_func(*arguments)
    )
