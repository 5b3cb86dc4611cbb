"""A block's traced graph, compiled and joined to its parameters."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from ... import _core
from ...context import Context
from ...ndarray import NDArray
from ...symbol import Symbol
from ..parameter import Parameter
from ..parameter.parameter import revision
from .monitoring import monitored

# A callback, and whether it gets the inputs of operators as well as their results.
OpHook = tuple[Callable[..., Any], bool]


class CompiledGraph:
    """Runs `graph` on the arrays for `input_names` followed by those of its parameters.

    The lists of parameter arrays are kept, one per context, until some parameter's arrays are
    replaced. Their values are never kept: the engine reads them at each call.
    """

    def __init__(
        self,
        graph: Symbol,
        input_names: Sequence[str],
        parameters: Mapping[str, Parameter],
        op_hook: OpHook | None,
    ) -> None:
        used = dict.fromkeys(graph.list_inputs())
        needed = [name for name in used if name not in input_names]
        if unknown := [name for name in needed if name not in parameters]:
            raise AssertionError(
                f"the graph has the variables {unknown}, which are neither inputs nor parameters: "
                "a block that hybrid_forward calls must be a child of the hybridized one"
            )
        self.parameters = [parameters[name] for name in needed]
        self.function: Callable[[list[NDArray]], list[NDArray]]
        if op_hook is None:
            self.function = _core.CompiledSymbol(graph, [*input_names, *needed])
        else:
            self.function = monitored(graph, [*input_names, *needed], *op_hook)
        # A subclass may compute its value anew for each call, as weight dropout does.
        self._can_keep = all(type(p).data is Parameter.data for p in self.parameters)
        self._kept: dict[int, tuple[int, Context, list[NDArray]]] = {}

    def kept_arrays(self, ctx: Context) -> list[NDArray] | None:
        """What `fetch_arrays` last returned for `ctx`, if that still holds."""
        kept = self._kept.get(id(ctx))
        return kept[2] if kept is not None and kept[0] == revision.number else None

    def fetch_arrays(self, ctx: Context) -> list[NDArray]:
        """The parameters' arrays on `ctx`."""
        number = revision.number
        arrays = [parameter.data(ctx) for parameter in self.parameters]
        if self._can_keep:
            current = {key: kept for key, kept in self._kept.items() if kept[0] == number}
            # The entry holds the context, so that its id stays its own.
            self._kept = {**current, id(ctx): (number, ctx, arrays)}
        return arrays
