"""Compiling a plain `forward`, from what a recorder sees of a call that runs as usual.

Python may have read shapes and modes, so a graph serves only calls that have the same. A call that
no graph can stand for runs eagerly, as do later ones like it.
"""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any, NamedTuple

from ... import _core, autograd
from ..._decisions import decisions
from ..._nests import leaves_of, map_leaves
from ...base import MXNetError
from ...ndarray import NDArray
from ...symbol import Symbol
from ...symbol.recorder import Recorder
from ..parameter import Parameter
from ..parameter.parameter import memory_of
from .compiled import CompiledGraph
from .front_ends import as_classic, as_numpy, is_numpy

_MOST_TRACES = 64


class Untraceable(MXNetError):
    """No graph does what a call did."""


class Recording(NamedTuple):
    """A call as a graph, with what each of its variables stands for."""

    graph: Symbol
    input_names: list[str]
    parameters: dict[str, Parameter]
    constants: dict[str, NDArray]
    # The nesting of the outputs, with a function that gives each its class.
    form: Any


def _arrays_among(nest: Any) -> list[NDArray]:
    return [leaf for leaf in leaves_of(nest) if isinstance(leaf, NDArray)]


def _conversion_to(output: Any) -> Any:
    if output is not None and not isinstance(output, NDArray):
        raise Untraceable(f"forward gave a {type(output).__name__}, and not only arrays")
    return None if output is None else as_numpy if is_numpy(output) else as_classic


def _arrays_of(parameters: Mapping[str, Parameter], inputs: list[NDArray]) -> dict[str, NDArray]:
    """The parameters' arrays that lie with the inputs, each under one of its paths."""
    memory, arrays = memory_of(inputs[0].context), {}
    for parameter, path in {each: path for path, each in parameters.items()}.items():
        if type(parameter).data is not Parameter.data or parameter._stype != "default":
            raise Untraceable(f"the parameter {path} is sparse, or computed anew for each call")
        if parameter._data is not None and memory in parameter._ctx_map:
            arrays[path] = parameter._data[parameter._ctx_map[memory]]
    return arrays


def _recording(recorder: Recorder, block: Any, args: Sequence[Any], output: Any) -> Recording:
    inputs, parameters = _arrays_among(args), block._collect_params_with_prefix()
    names = ["data"] if len(inputs) == 1 else [f"data{i}" for i in range(len(inputs))]
    known = dict(zip(names, inputs)) | _arrays_of(parameters, inputs)
    if len(set(map(id, known.values()))) < len(known):
        raise Untraceable("one array is two of the inputs and parameters")
    for name, array in known.items():
        recorder.name(array, name)
    form = map_leaves(_conversion_to, output, keep_tuples=True)
    if not _arrays_among(output):
        raise Untraceable("forward gave no array")
    graph, variables = recorder.graph(_arrays_among(output))
    sources = as_classic(recorder.graph(list(known.values()))[0])
    if sources.list_outputs() != list(known):
        raise Untraceable("forward writes to an input or a parameter, or passes one twice")
    constants = {name: array for name, array in variables.items() if name not in known}
    if any(name.startswith("var") for name in constants):
        raise Untraceable("forward uses an array with a gradient that is no input or parameter")
    used = {path: parameters[path] for path in variables if path in parameters}
    return Recording(as_classic(graph), names, used, constants, form)


def _run_recorded(block: Any, args: Sequence[Any]) -> tuple[Any, Recording | MXNetError | None]:
    """The output, and a recording, the reason for none, or None if a later call may give one."""
    waiting = [p for p in block._collect_params_with_prefix().values() if p._deferred_init]
    recorder, decided = Recorder(), decisions.count
    try:
        recorder._native.start()
    except MXNetError:  # a block further out is being recorded
        return block.forward(*args), None
    try:
        output = block.forward(*args)
    finally:
        recorder._native.stop()
    if not all(parameter._deferred_init for parameter in waiting):
        return output, None  # the graph would have their initializers in it
    if decisions.count != decided:
        return output, Untraceable("forward uses control flow, or a function that runs in NumPy")
    try:
        return output, _recording(recorder, block, args, output)
    except MXNetError as reason:
        return output, reason.with_traceback(None)


def _remembers(block: Any) -> bool:
    """Whether a cell keeps arrays from one call to the next, which a graph would fix."""
    return getattr(block, "_remembers", False) or any(map(_remembers, block._children.values()))


def _replay_of(recording: Recording, op_hook: Any) -> Callable[[list[NDArray]], Any]:
    names = [*recording.input_names, *recording.constants]
    compiled = CompiledGraph(recording.graph, names, recording.parameters, op_hook)
    constants, form = list(recording.constants.values()), recording.form

    def replay(inputs: list[NDArray]) -> Any:
        ctx = inputs[0].context
        arrays = compiled.kept_arrays(ctx) or compiled.fetch_arrays(ctx)
        outputs = iter(compiled.function(inputs + constants + arrays))
        return map_leaves(lambda convert: convert and convert(next(outputs)), form, True)

    return replay


def _describe(value: Any) -> tuple[Any, ...]:
    if isinstance(value, NDArray):
        return type(value), value.shape, value.dtype, value.context
    if isinstance(value, list | tuple):
        return tuple(map(_describe, value))
    if value is None or isinstance(value, int | float | str):
        return type(value), value
    raise Untraceable(f"an argument is a {type(value).__name__}")


class Traces:
    """The graphs of one block, for the kinds of call that it has had."""

    def __init__(self) -> None:
        self._replays: dict[Hashable, Callable[[list[NDArray]], Any] | None] = {}
        self._example: Sequence[Any] | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        return Traces, ()

    def call(self, block: Any, args: Sequence[Any]) -> Any:
        """What `block.forward(*args)` gives."""
        inputs = _arrays_among(args)
        try:
            key = _describe(args), autograd.is_training(), _core.is_recording()
        except Untraceable:
            return block.forward(*args)
        if not inputs:
            return block.forward(*args)
        if replay := self._replays.get(key):
            return replay(inputs)
        with inputs[0].context:  # where operators without inputs put their results
            return block.forward(*args) if key in self._replays else self._learn(block, args, key)

    def _learn(self, block: Any, args: Sequence[Any], key: Hashable) -> Any:
        if self._example is None:
            self._example = map_leaves(_detached, args, keep_tuples=True)
        output, recording = _run_recorded(block, args)
        if recording is not None:
            replay = None
            if isinstance(recording, Recording) and not _remembers(block):
                with contextlib.suppress(MXNetError):
                    replay = _replay_of(recording, block._op_hook)
            self._replays = dict([*self._replays.items(), (key, replay)][-_MOST_TRACES:])
        return output

    def for_export(self, block: Any) -> Recording | None:
        """The block's graph for inference on inputs like its first, or None if it has had none."""
        if self._example is None:
            return None
        with autograd.pause(), _arrays_among(self._example)[0].context:
            recording = _run_recorded(block, self._example)[1]
        if not isinstance(recording, Recording):
            raise MXNetError(f"{block.name} has no graph: {recording or 'it is being recorded'}")
        return recording


def _detached(value: Any) -> Any:
    return value.detach().copy() if isinstance(value, NDArray) else value
