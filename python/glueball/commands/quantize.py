"""Make a model whose heavy layers multiply 8-bit integers, and report what that gains and loses.

The data should be like what the model will see, and prepared as for `glueball run`. Three quarters
of it calibrate the ranges of the model's values, and the rest measures the error.
"""

from __future__ import annotations

import argparse
import time
from pathlib import Path
from typing import Any

import mxnet as mx
from mxnet import _core
from mxnet._files import saved_together
from mxnet.base import MXNetError

from .. import feeding, options
from ..examples import read_examples
from ..files import prefix_of
from ..model import Model
from ..output import bytes_text, check_output, counted, print_fields, print_json, print_table, some
from ..quantizer import Inputs, Judge, Quantizer, Version

EXAMPLES = """\
glueball quantize resnet50 --data photos --resize 256 --crop 224 --scale 1/255 \\
    --mean .485,.456,.406 --std .229,.224,.225
glueball quantize lenet --data digits.npy --max-error 1% -o small/lenet
glueball quantize bert --data data0=tokens.npy data1=types.npy data2=lengths.npy"""

_FEWEST_TO_SPLIT = 8
_SECONDS_OF_TIMING = 0.5
_MOST_TIMED_RUNS = 200


def _share(text: str) -> float:
    try:
        share = float(text.removesuffix("%")) / (100 if text.endswith("%") else 1)
    except ValueError:
        share = 0
    if not 0 < share < float("inf"):
        raise argparse.ArgumentTypeError(f"expected an error such as 0.02 or 2%, got {text!r}")
    return share


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_model(parser)
    add = parser.add_argument
    add(
        "--data",
        nargs="+",
        action="extend",
        required=True,
        metavar="[INPUT=]PATH",
        help="images, folders of them, record files, or .npy files of examples",
    )
    add("-o", "--output", metavar="PREFIX", help="default: PREFIX-int8, in this folder")
    add(
        "--max-error",
        type=_share,
        metavar="X",
        help="leave the layers that lose most in float32, until the outputs' relative error is no "
        "more than this, such as 0.02 or 2%%",
    )
    add("--exclude", action="append", default=[], metavar="LAYER", help="leave it in float32")
    add("--calibration", choices=("naive", "entropy"), help="default: the one that is closer")
    add(
        "--examples",
        type=options.positive,
        default=256,
        metavar="N",
        help="the most to use (default: 256)",
    )
    add("--top", type=options.positive, default=5, metavar="N", help="layers to list (default: 5)")
    options.add_json(parser)
    feeding.add_image_options(parser)


def _least_milliseconds(versions: list[Version], inputs: Inputs) -> list[float]:
    """They take turns, so that whatever else the machine does falls on all alike."""
    functions = [version.deployed() for version in versions]
    times: list[list[float]] = [[] for _ in versions]
    while len(times[0]) < 3 or (
        sum(times[0][1:]) < _SECONDS_OF_TIMING and len(times[0]) < _MOST_TIMED_RUNS
    ):
        for function, own in zip(functions, times):
            start = time.perf_counter()
            function(inputs)
            own.append(time.perf_counter() - start)
    return [1e3 * min(own) for own in times]


def _save(version: Version, symbol: Path, params: Path) -> None:
    states = set(version.symbol.list_auxiliary_states())
    arrays = {
        f"{'aux' if name in states else 'arg'}:{name}": x for name, x in version.parameters.items()
    }
    with saved_together():
        version.symbol.save(symbol, remove_amp_cast=False)
        mx.nd.save(params, arrays)


def _choose_layers(model: Model, quantizer: Quantizer, excluded: list[str]) -> list[str]:
    if not quantizer.layers:
        raise MXNetError(
            f"{model.files.symbol} has no Convolution, FullyConnected or Embedding layer with "
            "float32 weights"
        )
    if unknown := [name for name in excluded if name not in quantizer.layers]:
        raise MXNetError(
            f"--exclude: {some(unknown)} is not among the layers, {some(quantizer.layers, 10)}"
        )
    if not (layers := [name for name in quantizer.layers if name not in excluded]):
        raise MXNetError("--exclude leaves no layer to quantize")
    return layers


def run(arguments: argparse.Namespace) -> None:
    model = Model.named_by(arguments)
    model.require_parameters()
    prefix = arguments.output or f"{prefix_of(model.files.symbol) or 'model'}-int8"
    prefix = prefix.removesuffix("-symbol.json")
    symbol, params = Path(f"{prefix}-symbol.json"), Path(f"{prefix}-0000.params")
    runs = feeding.runs_of(model, arguments.data)
    for path in (symbol, params):
        check_output(path, [*model.files.paths, *(p for run in runs for p in run.values())])
    original = Version(model.network.symbol, model.network.parameters)
    quantizer = Quantizer(original)
    layers = _choose_layers(model, quantizer, arguments.exclude)

    examples = [
        model.arguments(each) for each in read_examples(model, runs, arguments.examples, arguments)
    ]
    is_split = len(examples) >= _FEWEST_TO_SPLIT
    seen = [each for i, each in enumerate(examples) if i % 4 != 3 or not is_split]
    unseen = examples[3::4] if is_split else examples
    mode = quantizer.calibrate(model.inputs, seen, arguments.calibration)
    errors = quantizer.errors_alone(layers)
    judge, kept = Judge(original, unseen), list(dict.fromkeys(arguments.exclude))
    if arguments.max_error:
        count = quantizer.count_to_keep([*errors], kept, judge, arguments.max_error)
        if count == len(layers):
            raise MXNetError(
                f"no layer can be int8 within --max-error {arguments.max_error:g}: the least error "
                f"of one alone is {min(errors.values()):.3g}"
            )
        kept += [*errors][:count]
    result = quantizer.version(kept)
    closeness = judge(result)
    _save(result, symbol, params)

    float_ms, int8_ms = _least_milliseconds([original, result], unseen[0])
    report = {
        "symbol": symbol,
        "params": params,
        "calibration": mode,
        "examples": {"calibrated": len(seen), "measured": len(unseen), "are_others": is_split},
        "int8_layers": len(quantizer.layers) - len(kept),
        "float32_layers": kept,
        "bytes": {
            "float32": sum(path.stat().st_size for path in model.files.paths),
            "int8": symbol.stat().st_size + params.stat().st_size,
        },
        "ms": {"float32": float_ms, "int8": int8_ms},
        "threads": _core.thread_count(),
        **closeness._asdict(),
        "layers": [
            {"name": name, "error": error, "dtype": "float32" if name in kept else "int8"}
            for name, error in [*errors.items()][: arguments.top]
        ],
    }
    print_json(report) if arguments.json else _print(report)


def _print(report: dict[str, Any]) -> None:
    size, ms, examples, kept = (
        report[key] for key in ("bytes", "ms", "examples", "float32_layers")
    )
    measured = f"{examples['measured']:,} others" if examples["are_others"] else "the same"
    agreement = report["agreement"]
    print_fields(
        {
            "Wrote": f"{report['symbol']} and {report['params']}",
            "Layers": f"{report['int8_layers']:,} in int8"
            + (f"; in float32, {some(kept)}" if kept else ""),
            "Data": f"{counted(examples['calibrated'], 'example')} for {report['calibration']} "
            f"calibration, and {measured} for measuring",
            "Size": f"{bytes_text(size['int8'])}, from {bytes_text(size['float32'])}",
            "Latency": f"{ms['int8']:.4g} ms, from {ms['float32']:.4g} ms: "
            f"{ms['float32'] / ms['int8']:.2f} times the speed, on "
            + counted(report["threads"], "thread"),
            "Error": f"{report['error']:.2%} of the float32 outputs' size",
            "Agreement": [] if agreement is None else f"{agreement:.1%} have the same best class",
        }
    )
    print()
    rows = [(f"{x['error']:.2%}", x["dtype"], x["name"]) for x in report["layers"]]
    print_table([("error alone", "now", "layers that lose most"), *rows], right=(0,))
