"""Blocks made from graphs."""

from __future__ import annotations

import os
from collections.abc import Sequence
from typing import Any

import numpy as np

from ... import _api
from ... import symbol as sym
from ...base import numpy_dtype
from ...context import Context, takes_device
from ...symbol import Symbol
from ..parameter import Parameter, ParameterDict
from ..parameter.dictionary import Path
from ..parameter.parameter import Contexts
from .formats import _flatten, _regroup
from .front_ends import as_classic, as_numpy, is_numpy
from .hybrid import HybridBlock


class SymbolBlock(HybridBlock):
    """A block that computes the symbols `outputs` from the variables `inputs`.

    Every other variable of the graph is a parameter: the one of that name in `params`, or else a
    new one. The block always runs compiled.
    """

    _is_traced = False

    def __init__(self, outputs: Any, inputs: Any, params: ParameterDict | None = None) -> None:
        super().__init__(prefix=None, params=None)
        self._prefix = ""
        self._params = ParameterDict("", params)
        if isinstance(inputs, Symbol):
            inputs = list(inputs) if len(inputs.list_outputs()) > 1 else [inputs]
        if isinstance(outputs, list | tuple) and len(outputs) == 1:
            outputs = outputs[0]
        variables, self._in_format = _flatten(inputs, "input")
        results, self._out_format = _flatten(outputs, "output")
        variables = [as_classic(variable) for variable in variables]
        for variable in variables:
            if not isinstance(variable, Symbol) or variable.list_inputs() != [variable.name]:
                raise AssertionError(f"the inputs of a SymbolBlock are variables, got {variable!r}")
        graph = sym.Group([as_classic(result) for result in results])
        self._cached_graph = variables, graph
        self._make_parameters(variables, graph)
        # Files name these parameters without what their names have in common.
        common = os.path.commonprefix(list(self._params))  # noqa: RUF071 (names, not paths)
        common = "" if _api.NAMES_PARAMETERS_BY_PATH else common
        self._reg_params = {name[len(common) :]: p for name, p in self._params.items()}

    def _make_parameters(self, variables: list[Symbol], graph: Symbol) -> None:
        input_names = {variable.name for variable in variables}
        auxiliary = graph.list_auxiliary_states()
        is_auxiliary = set(auxiliary)
        names = graph.list_arguments() + auxiliary
        attributes = graph.attr_dict()
        dtypes = _infer_dtypes(variables, graph)
        for name in names:
            declared = attributes.get(name, {})
            if name in input_names or self._params._get_impl(name) is not None:
                continue
            if declared.get("__storage_type__", "0") not in ("0", "-1"):
                raise AssertionError(f"a SymbolBlock cannot have the sparse parameter {name!r}")
            parameter = self._params._params[name] = Parameter(
                name,
                grad_req="null" if name in is_auxiliary else "write",
                dtype=dtypes.get(name) or np.float32,
                allow_deferred_init=True,
            )
            hints = {key: value for key, value in declared.items() if key.startswith("__")}
            parameter._var = sym.var(name, attr=hints)

    @staticmethod
    @takes_device
    def imports(
        symbol_file: Path,
        input_names: str | Sequence[str],
        param_file: Path | None = None,
        ctx: Contexts = None,
        allow_missing: bool = False,
        ignore_extra: bool = False,
    ) -> SymbolBlock:
        """Loads what `HybridBlock.export` or a checkpoint wrote, with the types in the file."""
        graph = sym.load(os.fspath(symbol_file))
        names = [input_names] if isinstance(input_names, str) else input_names
        block = SymbolBlock(graph, [sym.var(name) for name in names])
        if param_file is not None:
            block.collect_params().load(
                param_file, ctx, allow_missing, ignore_extra, cast_dtype=True, dtype_source="saved"
            )
        return block

    def __repr__(self) -> str:
        variables, graph = self._cached_graph
        return (
            f"{type(self).__name__}(\n{graph} : {len(variables)} -> {len(graph.list_outputs())}\n)"
        )

    def _clear_cached_op(self) -> None:
        self._cached_op = None

    def _get_graph(self, *args: Any) -> tuple[list[Symbol], Symbol]:
        return self._cached_graph

    def _graph_of(self, inputs: Sequence[Symbol]) -> Symbol:
        """A copy of the graph that reads `inputs` and the parameters' own variables."""
        variables, graph = self._cached_graph
        replacements = {name: parameter.var() for name, parameter in self._params.items()}
        replacements |= {variable.name: value for variable, value in zip(variables, inputs)}
        used = set(graph.list_inputs())
        return graph(**{name: as_classic(s) for name, s in replacements.items() if name in used})

    def _call_on_arrays(self, ctx: Context, x: Any, args: tuple[Any, ...]) -> Any:
        return self._call_compiled(ctx, x, args)

    def _call_on_symbols(self, *args: Any) -> Any:
        inputs, in_format = _flatten(args, "input")
        if in_format != self._in_format:
            raise AssertionError(
                f"this SymbolBlock takes arguments nested as {self._in_format}, got {in_format}"
            )
        outputs = list(self._graph_of(inputs))
        return _regroup(
            map(as_numpy, outputs) if is_numpy(inputs[0]) else outputs, self._out_format
        )

    def cast(self, dtype: Any) -> None:
        super().cast(dtype)
        variables, graph = self._cached_graph
        if numpy_dtype(dtype) == np.float16:
            for name in _batch_norm_parameters(graph):
                self._params[name].cast(np.float32)
        untyped = [sym.var(variable.name) for variable in variables]
        self._cached_graph = untyped, self._graph_of(untyped)


def _infer_dtypes(variables: list[Symbol], graph: Symbol) -> dict[str, Any]:
    """The types of the graph's variables, as far as they are declared or follow from the inputs."""
    used = set(graph.list_inputs())
    declared = {v.name: (v.infer_type_partial()[0] or [None])[0] for v in variables}
    given = {name: dtype for name, dtype in declared.items() if dtype and name in used}
    arguments, _, auxiliary = graph.infer_type_partial(**given)
    names = graph.list_arguments() + graph.list_auxiliary_states()
    return dict(zip(names, [*(arguments or ()), *(auxiliary or ())]))


def _batch_norm_parameters(graph: Symbol) -> list[str]:
    """The variables that stay float32 beside float16 data."""
    norms = (node for node in graph._nodes() if node._has_trait("float32_vectors"))
    inputs = (value for node in norms for value in Symbol(node._children())[1:])
    return [value.name for value in inputs if value._operator_name() == "null"]
