"""Describe a model, or a symbol, params, record or list file.

For a model it gives the inputs, outputs, operators, sizes and anything that is unsupported. For a
folder it describes each of these that it holds.
"""

from __future__ import annotations

import argparse
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from mxnet._files import explain
from mxnet.base import MXNetError

from .. import data_reports, model_report, options
from ..files import ModelFiles, contents_of, find_model, kind_of, params_for, start_of
from ..output import print_json

EXAMPLES = """\
glueball inspect models/resnet50
glueball inspect resnet50-symbol.json --shape 1,3,224,224 --layers
glueball inspect resnet50 --picture graph.svg
glueball inspect train.rec --json"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("path", type=Path, help="a file, a folder, or a model's prefix")
    options.add_params(parser)
    options.add_shapes(parser)
    parser.add_argument("--layers", action="store_true", help="list every layer with its shape")
    parser.add_argument(
        "--picture",
        type=Path,
        metavar="FILE",
        help="draw the graph: .svg, .png or .pdf with Graphviz installed, or .dot without",
    )
    options.add_json(parser)


def _subjects_in(folder: Path) -> Iterator[ModelFiles | tuple[Path, str]]:
    contents = contents_of(folder)
    models = [ModelFiles(p, params_for(p)) for p, kind in contents.items() if kind == "symbol"]
    yield from models
    for path, kind in contents.items():
        if kind in ("records", "list") or (kind == "arrays" and not models):
            yield path, kind


def _subjects(path: Path, params: Path | None) -> list[Any]:
    """Each is the files of a model, or another file with its kind."""
    if path.is_dir() and not params and not Path(f"{path}-symbol.json").exists():
        if subjects := list(_subjects_in(path)):
            return subjects
        raise MXNetError(f"{path} has no symbol, params, record or list file")
    if path.is_file() and (kind := kind_of(path)) not in ("symbol", "onnx"):
        if kind is None:
            cause = explain(start_of(path), "it is not a symbol, params, record or list file")
            raise MXNetError(f"cannot inspect {path}: {cause}")
        return [(path, kind)]
    return [find_model(path, params)]


def run(arguments: argparse.Namespace) -> None:
    subjects = _subjects(arguments.path, arguments.params)
    models = sum(isinstance(subject, ModelFiles) for subject in subjects)
    for name in ("params", "shape", "dtype", "picture", "layers"):
        if getattr(arguments, name) and models != 1 and (name != "layers" or not models):
            raise MXNetError(
                f"--{name} is for one symbol, but {arguments.path} has {models or 'none'}"
            )
    reports: list[dict[str, Any]] = []
    show: Callable[[dict[str, Any]], None]
    for subject in subjects:
        if isinstance(subject, ModelFiles):
            report, show = model_report.describe(subject, arguments), model_report.show
        else:
            describe, show = data_reports.BY_KIND[subject[1]]
            report = {"file": subject[0], **describe(subject[0])}
        if not arguments.json:
            print(end="\n" if reports else "")
            show(report)
        reports.append(report)
    if arguments.json:
        print_json(reports)
