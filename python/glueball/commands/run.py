"""Run a model on images or .npy files.

Each file is a run of its own. A model with several inputs takes INPUT=FILE for each. An image is
resized, cropped, and then becomes (pixels * scale - mean) / std. An array is fed as it is.
"""

from __future__ import annotations

import argparse
import io
import itertools
from collections.abc import Iterator
from fractions import Fraction
from pathlib import Path
from typing import Any

import numpy as np

import mxnet as mx
from mxnet import _pictures
from mxnet._files import as_text, read_bytes, write_file
from mxnet._network import ArrayType
from mxnet.base import MXNetError, printable

from .. import options
from ..files import kind_of
from ..model import Model
from ..output import check_output, counted, print_json, print_table, shape_text, some

EXAMPLES = """\
glueball run lenet digit.png
glueball run resnet50 *.jpg --resize 256 --crop 224 --scale 1/255 \\
    --mean .485,.456,.406 --std .229,.224,.225 --labels synset.txt
glueball run faces a.jpg --color bgr --resize 112x112 --mean 127.5 --std 127.5 -o a.npz
glueball run bert data0=tokens.npy data1=types.npy data2=lengths.npy --json"""

_IMAGE_OPTIONS = ("resize", "crop", "color", "layout", "scale", "mean", "std")
_MOST_FORMS_TRIED = 100
_MOST_ROWS_SHOWN = 20
_MOST_VALUES_SHOWN = 8


def _numbers(text: str) -> np.ndarray:
    try:
        return np.array([float(Fraction(word)) for word in text.split(",")], np.float32)
    except (ValueError, ArithmeticError):
        raise argparse.ArgumentTypeError(
            f"expected a number such as 0.5 or 1/255, or one for each channel, got {text!r}"
        ) from None


def _size(text: str) -> tuple[int, ...]:
    if len(size := options.extents(text)) > 2:
        raise argparse.ArgumentTypeError(f"expected N or WIDTHxHEIGHT, got {text!r}")
    return size


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_model(parser)
    parser.add_argument("files", nargs="+", metavar="[INPUT=]FILE", help="an image or a .npy file")
    parser.add_argument(
        "--top", type=options.positive, default=5, metavar="N", help="classes to show (default: 5)"
    )
    parser.add_argument("--labels", type=Path, metavar="FILE", help="class names, one on each line")
    parser.add_argument(
        "-o", "--output", type=Path, metavar="FILE", help="save the outputs as .npz"
    )
    options.add_json(parser)
    add = parser.add_argument_group("images").add_argument
    add("--resize", type=_size, metavar="N|WxH", help="the shorter side, or both sides")
    add("--crop", type=_size, metavar="N|WxH", help="keep the middle")
    add("--color", choices=("rgb", "bgr", "grey"), help="default: rgb, or grey if only that fits")
    add("--layout", choices=("nchw", "nhwc"), help="default: nchw, or nhwc if only that fits")
    add("--scale", type=_numbers, metavar="X", help="multiplies pixels, which run from 0 to 255")
    add("--mean", type=_numbers, metavar="X[,X,X]", help="is then subtracted, in --color's order")
    add("--std", type=_numbers, metavar="X[,X,X]", help="then divides")


def _framed(pixels: np.ndarray, path: Path, arguments: argparse.Namespace) -> np.ndarray:
    if size := arguments.resize:
        image = mx.nd.array(pixels, dtype=np.uint8)
        if len(size) == 1:
            pixels = mx.image.resize_short(image, size[0], interp=1).asnumpy()
        else:
            pixels = mx.image.imresize(image, size[0], size[1], interp=1).asnumpy()
    if arguments.crop:
        width, height = arguments.crop[0], arguments.crop[-1]
        top, left = (pixels.shape[0] - height) // 2, (pixels.shape[1] - width) // 2
        if min(top, left) < 0:
            raise MXNetError(
                f"cannot crop {width}x{height} from {path}, which is "
                f"{pixels.shape[1]}x{pixels.shape[0]}: add --resize {max(width, height)}"
            )
        pixels = pixels[top : top + height, left : left + width]
    return pixels


def _normalized(pixels: np.ndarray, arguments: argparse.Namespace) -> np.ndarray:
    values = pixels.astype(np.float32)
    for name, apply in (("scale", np.multiply), ("mean", np.subtract), ("std", np.divide)):
        if (numbers := getattr(arguments, name)) is None:
            continue
        if len(numbers) not in (1, channels := pixels.shape[2]):
            raise MXNetError(
                f"--{name} has {len(numbers)} numbers, for {counted(channels, 'channel')}"
            )
        if name == "std" and not numbers.all():
            raise MXNetError("--std cannot be 0")
        values = apply(values, numbers)
    return values


def _image_forms(path: Path, arguments: argparse.Namespace) -> Iterator[np.ndarray]:
    encoded = read_bytes(path)
    is_per_channel = any(np.size(getattr(arguments, name)) > 1 for name in ("scale", "mean", "std"))
    colors = [arguments.color] if arguments.color else ["rgb"] + ["grey"] * (not is_per_channel)
    for color in colors:
        decoded = _pictures.decode(encoded, int(color != "grey"), str(path))
        pixels = _framed(decoded.asnumpy(), path, arguments)
        values = _normalized(pixels[..., ::-1] if color == "bgr" else pixels, arguments)
        for layout in [arguments.layout] if arguments.layout else ["nchw", "nhwc"]:
            yield (values.transpose(2, 0, 1) if layout == "nchw" else values)[None]


def _array_forms(path: Path) -> Iterator[np.ndarray]:
    with mx.np_shape():
        arrays = mx.nd.load(path)
        if len(arrays) != 1:
            raise MXNetError(f"{path} holds {len(arrays)} arrays, but an input is one")
        array = next(iter(arrays.values() if isinstance(arrays, dict) else arrays)).asnumpy()
    if not array.size:
        raise MXNetError(f"{path} holds an empty array, of shape {array.shape}")
    yield from (array, array[None], array[None, None])  # it may lack the batch and the channel


def _is_array(path: Path) -> bool:
    return kind_of(path) in ("numpy", "arrays")


def _read(model: Model, paths: dict[str, Path], arguments: argparse.Namespace) -> dict[str, Any]:
    """The first form of the files that the model takes."""
    forms = (
        _array_forms(path) if _is_array(path) else _image_forms(path, arguments)
        for path in paths.values()
    )
    tried = []
    # A lone image is decoded in a second way only if the first does not fit.
    combinations = zip(*forms) if len(paths) == 1 else itertools.product(*forms)
    for combination in itertools.islice(combinations, _MOST_FORMS_TRIED):
        tried.append(arrays := dict(zip(paths, combination)))
        for kept_kinds in ("iub", ""):  # integers stay so, if the model takes them
            given = {
                name: ArrayType(x.shape, x.dtype if x.dtype.kind in kept_kinds else None)
                for name, x in arrays.items()
            }
            if model.fits(given):
                types = model.variable_types(given)
                return {name: x.astype(types[name].dtype) for name, x in arrays.items()}
    raise _misfit(model, paths, tried[0])


def _misfit(model: Model, paths: dict[str, Path], arrays: dict[str, np.ndarray]) -> MXNetError:
    given = some(f"{paths[name]} ({shape_text(x.shape)})" for name, x in arrays.items())
    if shape := model.common_shape():
        is_image = len(shape) == 4 and not any(map(_is_array, paths.values()))
        grey = " --color grey" if shape[1:2] == (1,) else ""
        advice = f": try{grey} --resize {shape[2]}x{shape[2]}" if is_image else ""
        return MXNetError(
            f"the model does not take {given}. One shape that fits is {shape_text(shape)}{advice}"
        )
    try:
        model.network.infer({name: ArrayType(x.shape, None) for name, x in arrays.items()})
    except MXNetError as error:
        given += f": {error}"
    return MXNetError(f"the model does not take {given}")


def _runs(model: Model, words: list[str]) -> list[dict[str, Path]]:
    """The file for each input in each run."""
    pairs = []
    for word in words:
        name, _, path = word.partition("=")
        pairs.append((name, Path(path)) if path and not Path(word).exists() else ("", Path(word)))
    if len(model.inputs) == 1:
        return [model.by_input(str(path), [(name, path)]) for name, path in pairs]
    paths = model.by_input("FILE", pairs)
    if missing := [name for name in model.inputs if name not in paths]:
        raise MXNetError(f"the model also needs {some(f'{name}=FILE' for name in missing)}")
    return [paths]


def _best_classes(scores: np.ndarray, count: int, labels: list[str]) -> list[list[dict[str, Any]]]:
    """For each row, if the output looks like scores of classes."""
    if scores.ndim < 2 or scores.shape[1] < 2 or scores.size != scores.shape[0] * scores.shape[1]:
        return []
    names = labels if len(labels) == scores.shape[1] else None
    return [
        [
            {"class": i, "score": row[i]} | ({"label": names[i]} if names else {})
            for i in np.argsort(-row.astype(float), kind="stable")[:count]
        ]
        for row in scores.reshape(scores.shape[:2])
    ]


def _print(report: dict[str, Any]) -> None:
    inputs = (f"{x['file']} as {shape_text(x['shape'])}" for x in report["inputs"].values())
    print(printable(", ".join(inputs)))
    for output in report["outputs"]:
        values = output["values"]
        heading = f"  {printable(output['name'])} {shape_text(output['shape'])}"
        if output["top"]:
            print(heading)
            rows = [
                (
                    f"row {row}" if len(values) > 1 and not rank else "",
                    best["class"],
                    f"{best['score']:.6g}",
                    best.get("label", ""),
                )
                for row, classes in enumerate(output["top"][:_MOST_ROWS_SHOWN])
                for rank, best in enumerate(classes)
            ]
            print_table(rows, right=(1,), indent=2)
            if len(values) > _MOST_ROWS_SHOWN:
                print("  --json and --output give the other rows")
        elif values.size <= _MOST_VALUES_SHOWN:
            print(f"{heading}: {', '.join(f'{x:.6g}' for x in values.flat)}")
        else:
            span = f"from {values.min():.6g} to {values.max():.6g}"
            print(f"{heading}: {span}, mean {values.mean():.6g}")


def _save(path: Path, reports: list[dict[str, Any]]) -> None:
    arrays = {
        f"{number}/{output['name']}" if len(reports) > 1 else output["name"]: output["values"]
        for number, report in enumerate(reports)
        for output in report["outputs"]
    }
    archive = io.BytesIO()
    np.savez(archive, **arrays)
    write_file(path, archive.getvalue())


def run(arguments: argparse.Namespace) -> None:
    model = Model.named_by(arguments)
    model.require_parameters()
    runs = _runs(model, arguments.files)
    files = [path for paths in runs for path in paths.values()]
    chosen = [f"--{name}" for name in _IMAGE_OPTIONS if getattr(arguments, name) is not None]
    if [path for path in files if _is_array(path)] == files and chosen:
        raise MXNetError(f"arrays are fed as they are, and only images take {some(chosen)}")
    names = as_text(read_bytes(arguments.labels), arguments.labels) if arguments.labels else ""
    labels = [line.strip() for line in names.splitlines() if line.strip()]
    if arguments.output:
        check_output(arguments.output, filter(None, [*model.files, *files, arguments.labels]))
    function = model.deployed({})
    reports = []
    for paths in runs:
        arrays = _read(model, paths, arguments)
        results = [output.asnumpy() for output in function(model.arguments(arrays))]
        if arguments.labels and not any(x.shape[1:2] == (len(labels),) for x in results):
            raise MXNetError(
                f"{arguments.labels} has {counted(len(labels), 'name')}, but the outputs are "
                + some(shape_text(x.shape) for x in results)
            )
        outputs = [
            {
                "name": name,
                "shape": x.shape,
                "top": _best_classes(x, arguments.top, labels),
                "values": x,
            }
            for name, x in zip(model.network.symbol.list_outputs(), results)
        ]
        inputs = {name: {"file": path, "shape": arrays[name].shape} for name, path in paths.items()}
        report = {"inputs": inputs, "outputs": outputs}
        if arguments.json or arguments.output:
            reports.append(report)
        if not arguments.json:
            _print(report)
    if arguments.output:
        _save(arguments.output, reports)
    if arguments.json:
        print_json(reports)
