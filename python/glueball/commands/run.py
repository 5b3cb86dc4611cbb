"""Run a model on images or .npy files.

Each file is a run of its own. A model with several inputs takes INPUT=FILE for each. An image is
resized, cropped, and then becomes (pixels * scale - mean) / std. An array is fed as it is.
"""

from __future__ import annotations

import argparse
import io
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from mxnet._files import as_text, read_bytes, write_file
from mxnet.base import MXNetError, printable

from .. import feeding, findings, options
from ..model import Model
from ..output import check_output, counted, print_json, print_table, shape_text, some

EXAMPLES = """\
glueball run lenet digit.png
glueball run resnet50 *.jpg --resize 256 --crop 224 --scale 1/255 \\
    --mean .485,.456,.406 --std .229,.224,.225 --labels synset.txt
glueball run faces a.jpg --color bgr --resize 112x112 --mean 127.5 --std 127.5 -o a.npz
glueball run yolo street.jpg --resize 416 --scale 1/255 --labels coco.txt --draw boxes.png
glueball run bert data0=tokens.npy data1=types.npy data2=lengths.npy --json"""

_MOST_ROWS_SHOWN = 20
_MOST_VALUES_SHOWN = 8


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
    parser.add_argument(
        "--threshold",
        type=float,
        default=0.5,
        metavar="X",
        help="a box's least score (default: 0.5)",
    )
    parser.add_argument(
        "--draw", type=Path, metavar="FILE", help="save the picture with its boxes or segments"
    )
    options.add_json(parser)
    feeding.add_image_options(parser)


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


def _is_segmentation(scores: np.ndarray, arrays: dict[str, np.ndarray], is_asked: bool) -> bool:
    """Unless classes are asked for, it must have an input's size, and not be an image itself."""
    if scores.ndim != 4 or scores.shape[1] < 2 or scores.shape[2:] == (1, 1):
        return False
    sizes = [size for x in arrays.values() for size in (x.shape[2:], x.shape[1:3])]
    return is_asked or (scores.shape[1] != 3 and scores.shape[2:] in sizes)


def _findings(
    results: list[np.ndarray],
    arrays: dict[str, np.ndarray],
    labels: list[str],
    arguments: argparse.Namespace,
) -> dict[str, list[findings.Finding]]:
    if (detections := findings.detections_in(results)) is not None:
        if labels and (last := int(detections[..., 0].max())) >= len(labels):
            raise MXNetError(
                f"{arguments.labels} has {counted(len(labels), 'name')}, but a box has class {last}"
            )
        return {"boxes": findings.boxes_in(detections, arguments.threshold, labels)}
    if arguments.labels and not any(x.shape[1:2] == (len(labels),) for x in results):
        raise MXNetError(
            f"{arguments.labels} has {counted(len(labels), 'name')}, but the outputs are "
            + some(shape_text(x.shape) for x in results)
        )
    is_named = results[0].shape[1:2] == (len(labels),)
    if _is_segmentation(results[0], arrays, is_named or bool(arguments.draw)):
        return {"segments": findings.segments_in(results[0], labels if is_named else [])}
    return {}


def _drawing_paths(path: Path | None, count: int) -> list[Path]:
    if path is None:
        return []
    if Image.registered_extensions().get(path.suffix.lower()) not in Image.SAVE:
        raise MXNetError(f"--draw needs a name such as boxes.png or boxes.jpg, not {path}")
    return [path.with_stem(f"{path.stem}-{i}") if count > 1 else path for i in range(count)]


def _draw(path: Path, pixels: np.ndarray, report: dict[str, Any]) -> None:
    if "boxes" in report:
        picture = findings.with_boxes(pixels, report["boxes"])
    elif "segments" in report:
        picture = findings.with_segments(pixels, report["outputs"][0]["values"][0])
    else:
        shapes = some(shape_text(output["shape"]) for output in report["outputs"])
        raise MXNetError(f"--draw needs boxes or a class for each pixel, but got {shapes}")
    encoded = io.BytesIO()
    picture.save(encoded, Image.registered_extensions()[path.suffix.lower()])
    write_file(path, encoded.getvalue())


def _print_findings(heading: tuple[str, ...], found: list[findings.Finding], cells: Any) -> None:
    has_batch = any(each["image"] for each in found)
    rows = [
        (
            f"image {each['image']}" if has_batch else "",
            each["class"],
            *cells(each),
            each.get("label", ""),
        )
        for each in found
    ]
    print_table([("", "class", *heading, ""), *rows], right=range(1, len(heading) + 2))


def _print(report: dict[str, Any]) -> None:
    inputs = (f"{x['file']} as {shape_text(x['shape'])}" for x in report["inputs"].values())
    print(printable(", ".join(inputs)))
    if "boxes" in report:
        if not report["boxes"]:
            return print("  no box has a score as high as --threshold")
        return _print_findings(
            ("score", "left", "top", "right", "bottom"),
            report["boxes"],
            lambda box: [f"{box['score']:.3f}", *(f"{x:.4g}" for x in box["corners"])],
        )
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
    if "segments" in report:
        _print_findings(("pixels",), report["segments"], lambda each: [f"{each['share']:.1%}"])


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
    runs = feeding.runs_of(model, arguments.files)
    files = [path for paths in runs for path in paths.values()]
    feeding.check_image_options(runs, arguments)
    names = as_text(read_bytes(arguments.labels), arguments.labels) if arguments.labels else ""
    labels = [line.strip() for line in names.splitlines() if line.strip()]
    drawings = _drawing_paths(arguments.draw, len(runs))
    for written in filter(None, [arguments.output, *drawings]):
        check_output(written, filter(None, [*model.files, *files, arguments.labels]))
    function = model.deployed({})
    reports = []
    for number, paths in enumerate(runs):
        arrays = feeding.read(model, paths, arguments)
        results = [output.asnumpy() for output in function(model.arguments(arrays))]
        found = _findings(results, arrays, labels, arguments)
        outputs = [
            {
                "name": name,
                "shape": x.shape,
                "top": [] if "boxes" in found else _best_classes(x, arguments.top, labels),
                "values": x,
            }
            for name, x in zip(model.network.symbol.list_outputs(), results)
        ]
        inputs = {name: {"file": path, "shape": arrays[name].shape} for name, path in paths.items()}
        report = {"inputs": inputs, "outputs": outputs, **found}
        if drawings:
            _draw(drawings[number], feeding.picture_among(paths, arguments), report)
        if arguments.json or arguments.output:
            reports.append(report)
        if not arguments.json:
            _print(report)
    if arguments.output:
        _save(arguments.output, reports)
    if arguments.json:
        print_json(reports)
