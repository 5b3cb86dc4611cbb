"""`export_model`: checks the arguments, and takes a model through the steps of an export."""

from __future__ import annotations

import importlib.util
import os
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from .. import symbol
from .._files import write_file
from .._network import ArrayType, Network, load_parameters
from ..base import MXNetError, MXNetTypeError, MXNetValueError, numpy_dtype
from ..symbol.inference import as_shape
from .builder import DEFAULT_OPSET, LEAST_OPSET
from .dimensions import Axis, Prober
from .translator import Translator


def export_model(
    sym: Any,
    params: Any,
    in_shapes: Any = None,
    in_types: Any = np.float32,
    onnx_file_path: Any = "model.onnx",
    verbose: bool = False,
    dynamic: bool = False,
    dynamic_input_shapes: Any = None,
    run_shape_inference: bool = False,
    input_type: Any = None,
    input_shape: Any = None,
    opset_version: int = DEFAULT_OPSET,
) -> Any:
    """Writes a model, as it infers, to an ONNX file, and returns `onnx_file_path`.

    `sym` is a Symbol or its file. `params` is a dict, a pair of dicts or a file. `in_shapes` lists
    a shape for each input, in the order of `sym.list_inputs()`, and `in_types` is one dtype or a
    list. `input_shape` and `input_type` are their older names.

    With `dynamic`, the axes that are None or a name in `dynamic_input_shapes` take any size that
    the graph does. Without those shapes, every axis that can change is dynamic.
    `run_shape_inference` stores the shapes of inner tensors too, and `verbose` logs each operator.
    `opset_version` is ONNX's operator set, from 13 on.
    """
    if dynamic_input_shapes is not None and not dynamic:
        raise MXNetValueError("dynamic_input_shapes is given, so dynamic must be True")
    for source in (sym, params):
        if _is_path(source) and os.path.realpath(source) == os.path.realpath(onnx_file_path):
            raise MXNetValueError(f"{os.fspath(source)} is an input, so it is not written over")
    network = _load(sym, params)
    example = _example_inputs(
        network,
        in_shapes if input_shape is None else input_shape,
        in_types if input_type is None else input_type,
    )
    patterns = dynamic_input_shapes
    if patterns is None:
        patterns = [[None if dynamic and n else n for n in x.shape] for x in example.values()]
    must_vary = dynamic_input_shapes is not None
    model = make_model(network, example, patterns, must_vary, opset_version, verbose)
    if run_shape_inference:
        from onnx import shape_inference

        model = shape_inference.infer_shapes(model)
    write_file(onnx_file_path, model.SerializeToString())
    return onnx_file_path


def make_model(
    network: Network,
    example: Mapping[str, ArrayType],
    patterns: Any,
    must_vary: bool = True,
    opset: int = DEFAULT_OPSET,
    verbose: bool = False,
) -> Any:
    """An `onnx.ModelProto`. Unless `must_vary`, a dynamic axis that cannot change becomes fixed."""
    if importlib.util.find_spec("onnx") is None:
        raise ImportError("exporting needs the onnx package: pip install 'glueball[onnx]'")
    from onnx.defs import onnx_opset_version

    from .writer import to_message

    if opset not in range(LEAST_OPSET, onnx_opset_version() + 1):
        raise MXNetValueError(
            f"the operator set must be from {LEAST_OPSET} to {onnx_opset_version()}, not {opset!r}"
        )
    prober = Prober(network, example)
    if axes := _dynamic_axes(example, patterns):
        prober.vary(axes, must_vary)
    translator = Translator(network, prober, list(example), int(opset), verbose)
    return to_message(network, translator, list(example), prober.dimensions)


def _is_path(source: Any) -> bool:
    return isinstance(source, str | os.PathLike)


def _load(sym: Any, params: Any) -> Network:
    graph = symbol.load(sym) if _is_path(sym) else sym
    if not isinstance(graph, symbol.Symbol):
        raise MXNetTypeError(
            f"sym must be a Symbol or the path of its file, not {type(sym).__name__}. "
            "A HybridBlock's `export` writes both files"
        )
    groups = params if isinstance(params, list | tuple) else [params]
    groups = [load_parameters(group) if _is_path(group) else group for group in groups]
    if not all(isinstance(group, Mapping) for group in groups):
        raise MXNetTypeError(
            f"params must be a dict of arrays, two of them or a path, not {type(params).__name__}"
        )
    return Network(graph, {name: x for group in groups for name, x in group.items()})


def _example_inputs(network: Network, shapes: Any, dtypes: Any) -> dict[str, ArrayType]:
    if not isinstance(shapes, list | tuple) or not all(isinstance(s, Sequence) for s in shapes):
        raise MXNetTypeError(
            f"in_shapes must list a shape for each input, like [(1, 3, 224, 224)], not {shapes!r}"
        )
    names = network.fed if len(shapes) == len(network.fed) else network.inputs
    if len(shapes) != len(names):
        if missing := network.missing_weights():
            raise MXNetError(f"params lacks {len(missing)} weights, such as '{missing[0]}'")
        raise MXNetValueError(f"in_shapes has {len(shapes)} shapes, but the inputs are {names}")
    if not isinstance(dtypes, list | tuple):
        dtypes = [dtypes] * len(names)
    if len(dtypes) != len(names):
        raise MXNetValueError(f"in_types has {len(dtypes)} dtypes, but the inputs are {names}")
    for name, shape in zip(names, shapes):
        if not all(isinstance(extent, int | np.integer) and extent >= 0 for extent in shape):
            raise MXNetValueError(
                f"the shape of '{name}' must be an example with every extent given, not {shape}; "
                "dynamic_input_shapes says which may change"
            )
    return {n: ArrayType(as_shape(s), numpy_dtype(t)) for n, s, t in zip(names, shapes, dtypes)}


def _dynamic_axes(example: Mapping[str, ArrayType], patterns: Any) -> dict[Axis, str | None]:
    """The axes that may change, with their names."""
    if len(patterns) != len(example):
        raise MXNetValueError(
            f"dynamic_input_shapes has {len(patterns)} shapes, but the inputs are {list(example)}"
        )
    axes: dict[Axis, str | None] = {}
    for (name, (shape, _)), pattern in zip(example.items(), patterns):
        is_like = isinstance(pattern, Sequence) and len(pattern) == len(shape)
        if not is_like or not all(
            isinstance(p, str | None) or p == n for p, n in zip(pattern, shape)
        ):
            raise MXNetValueError(
                f"the dynamic shape of '{name}' must be {shape} with None or a name for some "
                f"extents, not {pattern}"
            )
        for axis, mark in enumerate(pattern):
            if isinstance(mark, str | None):
                if shape[axis] == 0:
                    raise MXNetValueError(f"axis {axis} of '{name}' is dynamic, so it cannot be 0")
                axes[name, axis] = mark
    return axes
