"""Convert a model to ONNX.

The first axis of each input is dynamic if it can be, unless --dynamic names others.
"""

from __future__ import annotations

import argparse
import importlib.util
import warnings
from pathlib import Path
from typing import Any

from mxnet._files import write_file
from mxnet._network import ArrayType
from mxnet.base import MXNetError
from mxnet.onnx.builder import DEFAULT_OPSET
from mxnet.onnx.export import make_model

from .. import comparing, options
from ..files import prefix_of
from ..labels import drop_labels
from ..model import Model, Types
from ..output import bytes_text, check_output, counted, print_fields, print_json, shape_text

EXAMPLES = """\
glueball onnx resnet50 -o resnet50.onnx --check
glueball onnx detector --shape 1,3,480,640 --dynamic 0,2,3
glueball onnx bert --shape data0=1,128 --shape data1=1,128 --shape data2=1
glueball onnx lstm --shape 35,1 --dynamic none --opset 13"""


def _axes(text: str) -> tuple[int, ...]:
    numbers = [] if text == "none" else text.split(",")
    if not all(number.isdecimal() for number in numbers):
        raise argparse.ArgumentTypeError(f"expected axes such as 0,2,3, or none, got {text!r}")
    return tuple(map(int, numbers))


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_model(parser)
    parser.add_argument(
        "-o", "--output", type=Path, metavar="FILE", help="default: PREFIX.onnx, in this folder"
    )
    options.add_shapes(parser)
    parser.add_argument(
        "--dynamic",
        type=options.for_input(_axes),
        action="append",
        default=[],
        metavar="[INPUT=]AXES",
        help="the axes that take any size, such as 0,2,3, or none (default: 0)",
    )
    parser.add_argument(
        "--opset",
        type=options.positive,
        default=DEFAULT_OPSET,
        metavar="N",
        help=f"ONNX's operator set, from 13 on (default: {DEFAULT_OPSET})",
    )
    parser.add_argument(
        "--check", action="store_true", help="compare results with ONNX Runtime's, on random data"
    )
    options.add_json(parser)


def _patterns(model: Model, types: Types, pairs: list[tuple[str, Any]]) -> list[list[Any]]:
    """The shapes of the inputs, with None or a name on their dynamic axes."""
    default = next((axes for name, axes in reversed(pairs) if not name), (0,))
    named = model.by_input("--dynamic", [pair for pair in pairs if pair[0]])
    patterns = []
    for name in model.inputs:
        pattern, axes = list(types[name].shape), named.get(name, default)
        for axis in axes:
            if axis >= len(pattern):
                raise MXNetError(
                    f"--dynamic: '{name}' is {shape_text(pattern)}, with no axis {axis}"
                )
            pattern[axis] = "batch" if axis == 0 and name == model.inputs[0] else None
        patterns.append(pattern)
    return patterns


def _largest_error(model: Model, types: Types, path: Path) -> float:
    """Relative to each output's norm, and at another batch size if that is dynamic."""
    import onnxruntime

    session = onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])
    given = {}
    for port in session.get_inputs():
        shape, dtype = types[port.name]
        sizes = (n + 2 if name == "batch" else n for n, name in zip(shape, port.shape))
        given[port.name] = ArrayType(tuple(sizes), dtype)
    arrays = model.random_arrays(model.variable_types(given) if model.fits(given) else types)
    results = session.run(None, {name: arrays[name] for name in model.inputs})
    return comparing.largest_error(results, comparing.results_of(model, arrays))


def _export(model: Model, types: Types, arguments: argparse.Namespace) -> Any:
    example = {name: types[name] for name in model.inputs}
    patterns, is_asked = _patterns(model, types, arguments.dynamic), bool(arguments.dynamic)
    try:
        return make_model(model.network, example, patterns, is_asked, arguments.opset)
    except MXNetError as refusal:
        if is_asked or "dynamic" not in str(refusal):
            raise
        fixed = [found.shape for found in example.values()]
        exported = make_model(model.network, example, fixed, opset=arguments.opset)
        warnings.warn("the batch size is fixed; --dynamic 0 says why", stacklevel=1)
        return exported


def _ports(values: Any) -> dict[str, list[int | str | None]]:
    return {
        value.name: [
            extent.dim_value if extent.HasField("dim_value") else extent.dim_param or None
            for extent in value.type.tensor_type.shape.dim
        ]
        for value in values
    }


def run(arguments: argparse.Namespace) -> None:
    if arguments.check and importlib.util.find_spec("onnxruntime") is None:
        raise ImportError("--check needs ONNX Runtime: pip install onnxruntime")
    model = Model.named_by(arguments)
    model.require_parameters()
    drop_labels(model)
    path = arguments.output or Path(f"{prefix_of(model.files.symbol) or 'model'}.onnx")
    check_output(path, model.files.paths)
    given, is_assumed = model.given_types(arguments)
    types = model.variable_types(given)
    exported = _export(model, types, arguments)
    write_file(path, exported.SerializeToString())
    graph = exported.graph
    error = _largest_error(model, types, path) if arguments.check else None
    if error is not None and not error <= comparing.tolerance_for(types):
        raise MXNetError(f"{path} was written, but ONNX Runtime's results differ by {error:.1e}")
    inputs, outputs = _ports(graph.input), _ports(graph.output)
    if arguments.json:
        report = {"file": path, "nodes": len(graph.node), "inputs": inputs, "outputs": outputs}
        return print_json(report | {"is_shape_assumed": is_assumed, "relative_error": error})

    def lines(ports: dict[str, Any], note: str = "") -> list[str]:
        shapes = (", ".join(str(n or "?") for n in shape) for shape in ports.values())
        return [f"{name} ({shape}){note}" for name, shape in zip(ports, shapes)]

    size = bytes_text(path.stat().st_size)
    print_fields(
        {
            "Wrote": f"{path}: {counted(len(graph.node), 'node')}, {size}",
            "Inputs": lines(inputs, ", assumed: --shape gives another" if is_assumed else ""),
            "Outputs": lines(outputs),
            "Checked": [] if error is None else f"ONNX Runtime's relative error is {error:.1e}",
        }
    )
