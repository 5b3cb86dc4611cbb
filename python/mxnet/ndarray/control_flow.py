"""Control flow on arrays, and the checks that it shares with that on symbols."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any

from .._core import NDArray
from .._decisions import decisions
from .._nests import leaves_of, map_leaves
from . import op


def rebuild(like: Any, leaves: Iterable[Any]) -> Any:
    """Nested lists in the form of `like`, with other leaves. None is an empty list."""
    rest = iter(leaves)
    return map_leaves(lambda leaf: [] if leaf is None else next(rest), like)


def checked_leaves(nest: Any, kind: type, what: str) -> list[Any]:
    """The leaves other than None, which must be of one class."""
    leaves = [leaf for leaf in leaves_of(nest) if leaf is not None]
    for leaf in leaves:
        if not isinstance(leaf, kind):
            raise TypeError(f"{what} must hold only {kind.__name__}s, not {type(leaf).__name__}")
    return leaves


def as_arguments(nest: Any) -> Any:
    """The variables of a `while_loop`, as the arguments of its functions."""
    return nest if isinstance(nest, list | tuple) else [nest]


def check_count(before: list[Any], after: list[Any], what: str) -> None:
    """Checks that a step of a loop gave as many arrays as there were."""
    if len(before) != len(after):
        raise ValueError(f"a step of the loop gave {len(after)} {what}, not {len(before)}")


def check_iterations(max_iterations: Any) -> int:
    """The bound of a `while_loop`, as an integer."""
    if max_iterations is None or int(max_iterations) < 0:
        raise ValueError(f"while_loop needs a count as max_iterations, not {max_iterations}")
    return int(max_iterations)


def _stack_steps(steps: list[Any], length: int) -> Any:
    """Stacks each of the steps' outputs, with zeros for the steps up to `length`."""
    if not steps:
        return []
    rows = [checked_leaves(step, NDArray, "the outputs of a step") for step in steps]
    for row in rows:
        check_count(rows[0], row, "outputs")
    stacks = []
    for column in zip(*rows):
        classic = [array.as_nd_ndarray() for array in column]
        padding = [op.zeros_like(classic[0])] * (length - len(steps))
        stack = op.stack(*classic, *padding, axis=0)
        stacks.append(stack if type(column[0]) is NDArray else stack.as_np_ndarray())
    return rebuild(steps[-1], stacks)


def foreach(body: Callable[[Any, Any], Any], data: Any, init_states: Any, name: str = "") -> Any:
    """Calls `outputs, states = body(rows, states)` for each row of the arrays in `data`.

    Returns the stacked outputs and the last states. Each of these may be nested lists of arrays.
    """
    sequences = checked_leaves(data, NDArray, "data")
    checked_leaves(init_states, NDArray, "init_states")
    lengths = {len(sequence) for sequence in sequences}
    if len(lengths) != 1:
        raise ValueError(f"foreach needs arrays of one length, but got {sorted(lengths)}")
    steps, states = [], init_states
    for step in range(lengths.pop()):
        outputs, states = body(rebuild(data, [sequence[step] for sequence in sequences]), states)
        steps.append(outputs)
    return _stack_steps(steps, len(steps)), states


def while_loop(
    cond: Callable[..., Any],
    func: Callable[..., Any],
    loop_vars: Any,
    max_iterations: int | None = None,
    name: str = "",
) -> Any:
    """Calls `outputs, loop_vars = func(*loop_vars)` while `cond(*loop_vars)` is true.

    Returns the stacked outputs, which have `max_iterations` rows, and the last variables.
    """
    limit = check_iterations(max_iterations)
    first = checked_leaves(loop_vars, NDArray, "loop_vars")
    if not first:
        raise ValueError("while_loop needs at least one variable")
    decisions.count += 1
    steps: list[Any] = []
    while len(steps) < limit and cond(*as_arguments(loop_vars)):
        outputs, updated = func(*as_arguments(loop_vars))
        leaves = checked_leaves(updated, NDArray, "the new loop_vars")
        check_count(first, leaves, "variables")
        loop_vars = rebuild(loop_vars, leaves)
        steps.append(outputs)
    return _stack_steps(steps, limit), loop_vars


def cond(
    pred: Any, then_func: Callable[[], Any], else_func: Callable[[], Any], name: str = ""
) -> Any:
    """Returns `then_func()` if the one element of `pred` is true, and otherwise `else_func()`."""
    decisions.count += 1
    return then_func() if pred else else_func()
