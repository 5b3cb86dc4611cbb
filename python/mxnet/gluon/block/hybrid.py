"""Blocks that can be traced and compiled.

Whatever a first call sets up (the graph, deferred parameters, the compiled function) is done under
one lock and published by a single assignment, so later calls take no lock.
"""

from __future__ import annotations

import warnings
from collections.abc import Callable, Sequence
from typing import Any

from ... import _api
from ... import ndarray as nd
from ... import symbol as sym
from ..._core import default_device
from ..._files import saved_together
from ..._forking import fork_safe_lock
from ..._nests import leaves_of
from ...base import MXNetError
from ...context import Context
from ...ndarray import NDArray
from ...symbol import Symbol
from ..parameter import Constant, DeferredInitializationError, Parameter, ParameterDict
from ..parameter.dictionary import write_parameters
from ..parameter.parameter import memory_of
from ..utils import shape_is_known
from .base import Block
from .compiled import CompiledGraph, OpHook
from .formats import Format, _flatten, _regroup, same_arguments
from .front_ends import as_classic, as_numpy, is_numpy

if _api.TRACES_FORWARD:
    from .traces import Traces

_first_call = fork_safe_lock()

# These only fuse operators, which planning does anyway.
_BACKENDS = (None, "default", "MKLDNN", "MKLDNN_QUANTIZE", "ONEDNN")


class HybridBlock(Block):
    """A block that defines `hybrid_forward(F, x, ...)`, where `F` is `mx.nd` or `mx.sym`.

    The parameters among its attributes arrive as keyword arguments. After `hybridize`, the method
    runs once, on symbols, and every call then runs the compiled graph. With the API of 2.0,
    a subclass may define `forward` instead, and a recorder makes the graph: see `traces`.
    """

    _is_traced = _api.TRACES_FORWARD
    _traces: Traces | None = None

    def __init__(self, prefix: str | None = None, params: ParameterDict | None = None) -> None:
        super().__init__(prefix=prefix, params=params)
        self._active = False
        self._cached_graph: Any = ()  # the input variables and the graph
        self._cached_op: CompiledGraph | None = None
        self._in_format: Format = None
        self._out_format: Format = None
        # Whether each output is a NumPy array, unless all are of the first input's kind.
        self._numpy_outputs: list[bool] | None = None
        self._op_hook: OpHook | None = None

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_cached_op": None}

    def _set_member(self, name: str, existing: Any, value: Any) -> None:
        super()._set_member(name, existing, value)
        self._clear_cached_op()

    def register_child(self, block: Block, name: str | None = None) -> None:
        if not isinstance(block, HybridBlock):
            raise ValueError(
                f"the children of a HybridBlock must be HybridBlocks, but {self.name} got a "
                f"{type(block).__name__}; for Sequential, use HybridSequential"
            )
        super().register_child(block, name)
        self._clear_cached_op()

    def _clear_cached_op(self) -> None:
        """Makes the next call trace the block again."""
        self._cached_op = None
        self._cached_graph = ()
        if self._traces is not None:
            self._traces = Traces()

    def _replace_parameters(self, replacements: dict[Parameter, Parameter]) -> None:
        super()._replace_parameters(replacements)
        self._clear_cached_op()

    def _saved_form(self) -> dict[str, Any]:
        if not self._cached_graph:
            return {"hybridized": False}
        variables, graph = self._cached_graph
        return {
            "hybridized": True,
            "in_format": self._in_format,
            "out_format": self._out_format,
            "inputs": [variable.tojson() for variable in variables],
            "symbol": graph.tojson(),
        }

    def hybridize(
        self,
        active: bool = True,
        backend: str | None = None,
        clear: bool = True,
        static_alloc: bool = False,
        static_shape: bool = False,
        inline_limit: int = 2,
        forward_bulk_size: int | None = None,
        backward_bulk_size: int | None = None,
        **kwargs: Any,
    ) -> None:
        """Turns compiling on or off. Unless `clear` is false, the next call traces again.

        A compiled block always fuses its operators and plans its memory for each input shape, so
        the other arguments, which asked MXNet for those things, have nothing left to change.
        """
        # MXNet 2.0 has the flag `partition_if_dynamic` in this place.
        if backend not in _BACKENDS and not isinstance(backend, bool):
            raise MXNetError(f"hybridize: backend must be one of {_BACKENDS}, got {backend!r}")
        if self._is_traced:
            self._traces = (self._traces or Traces()) if active else None
        else:
            self._active = active
        if clear:
            self._clear_cached_op()
        super().hybridize(active, static_alloc=static_alloc, static_shape=static_shape)

    def optimize_for(
        self, x: Any, *args: Any, backend: str | None = None, clear: bool = False, **kwargs: Any
    ) -> None:
        """Hybridizes and traces for these inputs without running, so that `export` can follow."""
        self.hybridize(True, backend, clear, **kwargs)
        if self._is_traced:
            self(x, *args)
        else:
            self._prepare((x, *args))

    def cast(self, dtype: Any) -> None:
        self._clear_cached_op()
        super().cast(dtype)

    def register_op_hook(self, callback: Callable[..., Any], monitor_all: bool = False) -> None:
        self._op_hook = (callback, monitor_all)
        self._cached_op = None
        self._traces = self._traces and Traces()
        super().register_op_hook(callback, monitor_all)

    def hybrid_forward(self, F: Any, *args: Any, **kwargs: Any) -> Any:
        """Computes the block's output with the operators of `F`."""
        raise NotImplementedError(f"{type(self).__name__} must define hybrid_forward{_api.HINT}")

    def forward(self, x: Any, *args: Any) -> Any:
        """Runs `hybrid_forward` on arrays or symbols, or its compiled graph if hybridized."""
        ctx: Context | None
        if isinstance(x, NDArray) and not args:
            ctx = x.context
        else:
            ctx = self._context_of((x, *args))
            if ctx is None:
                return self._call_on_symbols(x, *args)
        if ctx is not default_device():
            with ctx:  # where operators without inputs put their results
                return self._call_on_arrays(ctx, x, args)
        return self._call_on_arrays(ctx, x, args)

    def _call_traced(self, *args: Any) -> Any:
        if not args and self._is_dereferenced():
            return self
        for hook in list(self._forward_pre_hooks.values()):
            hook(self, args)
        if self._reg_params and type(self).hybrid_forward is HybridBlock.hybrid_forward:
            self._finish_deferred(list(self._reg_params.values()), args)
        output = self.forward(*args) if self._traces is None else self._traces.call(self, args)
        for hook in list(self._forward_hooks.values()):
            hook(self, args, output)
        return output

    if _api.TRACES_FORWARD:
        __call__ = _call_traced

    def _context_of(self, args: Sequence[Any]) -> Context | None:
        """The context of the first array among the arguments, or None if they are symbols."""
        ctx, has_symbols = None, False
        for value in args:
            if isinstance(value, NDArray):
                if ctx is None:
                    ctx = value.context
            elif isinstance(value, Symbol):
                has_symbols = True
            elif isinstance(value, list | tuple):
                return self._context_of(list(leaves_of(args)))
        if has_symbols == (ctx is not None):
            raise ValueError(
                f"{self.name} takes either MXNet arrays or symbols, "
                f"got {[type(value).__name__ for value in args]}"
            )
        return ctx

    def _call_on_symbols(self, *args: Any) -> Any:
        variables = {name: parameter.var() for name, parameter in self._reg_params.items()}
        with self.name_scope():
            return self.hybrid_forward(sym, *args, **variables)

    def _call_on_arrays(self, ctx: Context, x: Any, args: tuple[Any, ...]) -> Any:
        if self._active:
            return self._call_compiled(ctx, x, args)
        if not self._reg_params:
            return self.hybrid_forward(nd, x, *args)
        arrays = {}
        try:
            for name, parameter in self._reg_params.items():
                arrays[name] = parameter.data(ctx)
        except DeferredInitializationError:
            self._finish_deferred(list(self._reg_params.values()), (x, *args))
            arrays = {name: parameter.data(ctx) for name, parameter in self._reg_params.items()}
        return self.hybrid_forward(nd, x, *args, **arrays)

    def _call_compiled(self, ctx: Context, x: Any, args: tuple[Any, ...]) -> Any:
        compiled = self._cached_op or self._prepare((x, *args))
        if not args and self._in_format == _ONE_ARRAY and isinstance(x, NDArray):
            inputs = [x]
        else:
            inputs = self._checked_inputs((x, *args))
        arrays = compiled.kept_arrays(ctx)
        if arrays is None:
            self._finish_deferred(compiled.parameters, (x, *args))
            arrays = compiled.fetch_arrays(ctx)
        outputs = compiled.function(inputs + arrays)
        if self._numpy_outputs is not None:
            kinds = zip(outputs, self._numpy_outputs)
            outputs = [as_numpy(each) if wanted else as_classic(each) for each, wanted in kinds]
        return outputs[0] if self._out_format == 0 else _regroup(outputs, self._out_format)

    def _checked_inputs(self, args: tuple[Any, ...]) -> list[Any]:
        """The arrays among the arguments, which must be nested as they were when traced."""
        leaves, in_format = _flatten(args, "input")
        if in_format != self._in_format and not same_arguments(in_format, self._in_format):
            raise ValueError(
                f"{self.name} was traced with arguments nested as {self._in_format}, but got "
                f"{in_format} (0 is an array and -1 is None): call hybridize() to trace it again"
            )
        inputs = [value for value in leaves if value is not None]
        ctx = inputs[0].context
        for value in inputs:
            if value.context is not ctx and memory_of(value.context) != memory_of(ctx):
                raise ValueError(f"{self.name} got arrays on both {ctx} and {value.context}")
        return inputs

    def _get_graph(self, *args: Any) -> tuple[list[Symbol], Symbol]:
        """The input variables and the graph, traced now for arguments like these if need be."""
        leaves, in_format = _flatten(args, "input")
        with _first_call:
            if self._cached_graph and (self._active or same_arguments(in_format, self._in_format)):
                return self._cached_graph
            values = [value for value in leaves if value is not None]
            names = ["data"] if len(values) == 1 else [f"data{i}" for i in range(len(values))]
            variables = [
                as_numpy(sym.var(name)) if is_numpy(value) else sym.var(name)
                for name, value in zip(names, values)
            ]
            output = self._call_on_symbols(*_regroup(variables, in_format))
            outputs, self._out_format = _flatten(output, "output")
            self._in_format = in_format
            outputs = [each for each in outputs if each is not None]
            graph = sym.Group([as_classic(each) for each in outputs])
            kinds = [is_numpy(each) for each in outputs for _ in each.list_outputs()]
            self._numpy_outputs = None if set(kinds) == {is_numpy(values[0])} else kinds
            self._cached_graph = variables, graph
            return self._cached_graph

    def _parameters_by_name(self) -> dict[str, Parameter]:
        assigned = self._collect_params_with_prefix().values()
        return {p._scope_prefix + p.name: p for p in assigned} | self.collect_params()._params

    def _prepare(self, args: tuple[Any, ...]) -> CompiledGraph:
        with _first_call:
            if self._cached_op is not None:
                return self._cached_op
            variables, graph = self._get_graph(*args)
            parameters = self._parameters_by_name()
            input_names = [variable.name for variable in variables]
            compiled = CompiledGraph(graph, input_names, parameters, self._op_hook)
            if unused := parameters.keys() - set(graph.list_inputs()):
                warnings.warn(f"{self.name} does not use {sorted(unused)}", stacklevel=2)
            self._finish_deferred(compiled.parameters, args)
            self._cached_op = compiled
            return compiled

    def _finish_deferred(self, parameters: list[Parameter], args: tuple[Any, ...]) -> None:
        if not any(parameter._deferred_init for parameter in parameters):
            return
        with _first_call:
            if any(p._deferred_init and not shape_is_known(p.shape) for p in parameters):
                try:
                    self.infer_shape(*args)
                except (MXNetError, AssertionError) as error:
                    raise ValueError(
                        f"cannot infer the shapes of the parameters of {self.name}: {error}"
                    ) from error
            for parameter in parameters:
                parameter._finish_deferred_init()

    def _infer(self, attribute: str, method: str, args: tuple[Any, ...]) -> dict[Parameter, Any]:
        """What the graph's `method` concludes for each parameter from the inputs' `attribute`."""
        variables, graph = self._get_graph(*args)
        used = set(graph.list_inputs())
        given = {
            variable.name: getattr(value, attribute)
            for variable, value in zip(variables, self._checked_inputs(args))
            if variable.name in used
        }
        arguments, _, auxiliary = getattr(graph, method)(**given)
        names = graph.list_arguments() + graph.list_auxiliary_states()
        parameters = self._parameters_by_name()
        return {
            parameters[name]: value
            for name, value in zip(names, [*(arguments or ()), *(auxiliary or ())])
            if name in parameters and value is not None
        }

    def infer_shape(self, *args: Any) -> None:
        """Fills in the parameters' unknown extents from the shapes of these inputs."""
        if self._is_traced:
            unknown = [name for name, p in self._reg_params.items() if not shape_is_known(p.shape)]
            if not unknown:
                return
            if type(self).hybrid_forward is HybridBlock.hybrid_forward:
                raise RuntimeError(
                    f"{type(self).__name__} needs shapes for {unknown}, or an infer_shape"
                )
        for parameter, shape in self._infer("shape", "infer_shape_partial", args).items():
            if shape_is_known(shape):
                parameter.shape = shape

    def infer_type(self, *args: Any) -> None:
        """Sets the parameters' types from those of these inputs."""
        for parameter, dtype in self._infer("dtype", "infer_type_partial", args).items():
            parameter.dtype = dtype

    def export(self, path: Any, epoch: int = 0, remove_amp_cast: bool = True) -> Any:
        """Writes the traced graph to `path-symbol.json` and its values to `path-NNNN.params`.

        `SymbolBlock.imports`, `Module` and the C API read them. One input is called "data";
        several are "data0", "data1" and so on. Returns the names of the two files.
        """
        traced = self._as_graph()
        if traced is None:
            raise RuntimeError(
                f"{self.name} has no graph to export: call hybridize() and run it once "
                f"first{_api.HINT}"
            )
        _, graph, parameters = traced
        kinds = dict.fromkeys(graph.list_arguments(), "arg")
        kinds |= dict.fromkeys(graph.list_auxiliary_states(), "aux")
        used = {f"{kinds[name]}:{name}": p for name, p in parameters.items() if name in kinds}
        files = f"{path}-symbol.json", f"{path}-{epoch:04d}.params"
        with saved_together():
            write_parameters(files[1], used)
            graph.save(files[0], remove_amp_cast=remove_amp_cast)
        return files

    def _as_graph(self) -> tuple[list[Symbol], Symbol, dict[str, Parameter]] | None:
        """The input variables, the graph and its parameters by name, once the block has a graph."""
        if not self._is_traced:
            if not self._cached_graph:
                return None
            variables, graph = self._cached_graph
            return variables, graph, self._parameters_by_name()
        recording = None if self._traces is None else self._traces.for_export(self)
        if recording is None:
            return None
        constants = {name: Constant(array) for name, array in recording.constants.items()}
        for constant in constants.values():
            constant.initialize()
        variables = [sym.var(name) for name in recording.input_names]
        return variables, recording.graph, recording.parameters | constants


_ONE_ARRAY = [0]
