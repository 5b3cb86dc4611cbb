"""Convert a model to PyTorch source.

It writes model.py and model.safetensors, which need only torch and safetensors. If those two are
installed, it compares their results with Glueball's.
"""

from __future__ import annotations

import argparse
import importlib.util
import runpy
from pathlib import Path

import numpy as np

import mxnet as mx
from mxnet._files import saved_together, write_file
from mxnet._network import ArrayType
from mxnet.base import MXNetError

from .. import comparing, options
from ..files import prefix_of
from ..labels import drop_labels
from ..model import Model, Types
from ..output import bytes_text, check_output, counted, print_fields, print_json
from ..pytorch.export import WEIGHTS_FILE, Exported, export

EXAMPLES = """\
glueball torch resnet50 -o resnet50-torch
glueball torch lenet --layer fc2 -o logits
glueball torch bert --shape data0=1,128 --shape data1=1,128 --shape data2=1"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_model(parser)
    parser.add_argument(
        "-o", "--output", type=Path, metavar="FOLDER", help="default: PREFIX-torch, in this folder"
    )
    options.add_shapes(parser)
    parser.add_argument("--no-check", action="store_true", help="do not run the result")
    options.add_json(parser)


def _largest_error(model: Model, types: Types, exported: Exported, source: Path) -> float:
    """On random data, and with a larger batch if the model takes one."""
    import torch

    larger = {
        name: ArrayType(tuple(n + (axis == 0) for axis, n in enumerate(shape)), dtype)
        for name, (shape, dtype) in types.items()
        if name in model.inputs
    }
    types = model.variable_types(larger) if model.fits(larger) else types
    arrays = model.random_arrays(types)
    fed = (arrays[name] if name in arrays else np.zeros(*types[name]) for name in exported.inputs)
    with torch.no_grad():
        outputs = runpy.run_path(str(source))["Model"].pretrained()(*map(torch.from_numpy, fed))
    results = [x.numpy() for x in (outputs if isinstance(outputs, tuple) else [outputs])]
    expected = comparing.results_of(model, arrays)
    error = comparing.largest_error(results, expected)
    if exported.sorts and all(got.shape == want.shape for got, want in zip(results, expected)):
        # Boxes whose scores differ only by rounding may come in either order.
        unordered = ([np.sort(x, axis=None) for x in each] for each in (results, expected))
        error = min(error, comparing.largest_error(*unordered))
    return error


def run(arguments: argparse.Namespace) -> None:
    model = Model.named_by(arguments)
    model.require_parameters()
    drop_labels(model)
    types = model.variable_types(model.given_types(arguments)[0])
    exported = export(model.network, {name: types[name] for name in model.inputs})
    folder = arguments.output or Path(f"{prefix_of(model.files.symbol) or 'model'}-torch")
    folder.mkdir(parents=True, exist_ok=True)
    source, weights = folder / "model.py", folder / WEIGHTS_FILE
    for path in (source, weights):
        check_output(path, model.files.paths)
    with saved_together(), mx.np_shape():
        write_file(source, exported.source.encode())
        arrays = {path: mx.nd.array(x, dtype=x.dtype) for path, x in exported.weights.items()}
        mx.nd.save(weights, arrays)

    can_check = all(importlib.util.find_spec(name) for name in ("torch", "safetensors"))
    error, checked = None, "no" if arguments.no_check else "no: pip install torch safetensors"
    if can_check and not arguments.no_check:
        error = _largest_error(model, types, exported, source)
        if not error <= comparing.tolerance_for(types):
            raise MXNetError(f"{folder} was written, but PyTorch's results differ by {error:.1e}")
        checked = f"PyTorch's relative error is {error:.1e}"
    if arguments.json:
        report = {"source": source, "weights": weights, "inputs": exported.inputs}
        return print_json(report | {"relative_error": error})
    lines, size = exported.source.count("\n"), bytes_text(weights.stat().st_size)
    files = [f"{source}: {counted(lines, 'line')}", f"{weights}: {size}"]
    print_fields({"Wrote": files, "Inputs": exported.inputs, "Checked": checked})
