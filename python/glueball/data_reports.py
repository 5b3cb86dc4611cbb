"""What `inspect` says of files of arrays, records and listed images."""

from __future__ import annotations

import io
from collections import Counter
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import numpy as np

import mxnet as mx
from mxnet import recordio
from mxnet.base import MXNetError, printable
from mxnet.io.files import read_image_list

from .output import bytes_text, counted, print_fields, print_table, shape_text, some

Report = dict[str, Any]

_MOST_RECORDS_READ = 1000


def _describe_arrays(path: Path) -> Report:
    with mx.np_shape():
        stored = mx.nd.load(path)
        named = stored.items() if isinstance(stored, dict) else enumerate(stored)
        arrays = [
            {"name": name, "shape": x.shape, "dtype": np.dtype(x.dtype).name, "storage": x.stype}
            for name, x in named
            if x is not None
        ]
    values = sum(int(np.prod(x["shape"])) for x in arrays)
    return {"kind": "arrays", "bytes": path.stat().st_size, "values": values, "arrays": arrays}


def _show_arrays(report: Report) -> None:
    totals = f"{counted(len(report['arrays']), 'array')}, {counted(report['values'], 'value')}"
    print(f"{printable(report['file'])}: {totals}, {bytes_text(report['bytes'])}")
    rows = [
        (x["name"], shape_text(x["shape"]), x["dtype"], x["storage"].removeprefix("default"))
        for x in report["arrays"]
    ]
    print_table(rows, indent=2)


def _span(numbers: Iterable[Any]) -> list[Any] | None:
    listed = list(numbers)
    return [min(listed), max(listed)] if listed else None


def _span_text(span: list[Any]) -> str:
    return " to ".join(f"{end:.7g}" for end in dict.fromkeys(span))


def _describe_labels(labels: list[Any]) -> Report | None:
    if not labels:
        return None
    values = np.concatenate([np.ravel(label) for label in labels])
    return {
        "per_image": _span(map(np.size, labels)),
        "range": [values.min(), values.max()],
        "distinct": len(np.unique(values)),
    }


def _labels_text(labels: Report | None) -> str | list[str]:
    if labels is None:
        return []
    return (
        f"{_span_text(labels['per_image'])} for each image; "
        f"{counted(labels['distinct'], 'distinct value')}, {_span_text(labels['range'])}"
    )


def _index_state(index: Path, offsets: list[int]) -> Report | None:
    if not index.is_file():
        return None
    listed = [offset for _, offset in recordio._read_index(index, str)]
    return {"file": index, "keys": len(listed), "matches": sorted(listed) == offsets}


def _describe_records(path: Path) -> Report:
    from PIL import Image

    with recordio.MXRecordIO(path, "r") as reader:
        offsets = reader._offsets()
        count = min(len(offsets), _MOST_RECORDS_READ)
        labels, pictures = [], []
        for i in range(count):
            record = reader._record_at(offsets[i * len(offsets) // count])
            try:
                header, encoded = recordio.unpack(record)
                with Image.open(io.BytesIO(encoded)) as picture:  # which decodes no pixels
                    pictures.append((f"{picture.format} {picture.mode}", *picture.size))
            except (MXNetError, OSError, Image.DecompressionBombError):
                continue
            labels.append(header.label)
    return {
        "kind": "records",
        "bytes": path.stat().st_size,
        "records": len(offsets),
        "index": _index_state(path.with_suffix(".idx"), offsets),
        "sampled": count,
        "images": dict(Counter(kind for kind, _, _ in pictures).most_common()),
        "width": _span(width for _, width, _ in pictures),
        "height": _span(height for _, _, height in pictures),
        "labels": _describe_labels(labels),
    }


def _show_records(report: Report) -> None:
    kinds = [f"{count} {kind}" for kind, count in report["images"].items()]
    if others := report["sampled"] - sum(report["images"].values()):
        kinds.append(f"{others} without a labelled image")
    sample = f" (of {report['sampled']:,} sampled)" if report["sampled"] < report["records"] else ""
    fields: Report = {
        "Records": f"{report['file']}: {counted(report['records'], 'record')}, "
        + bytes_text(report["bytes"]),
        "Index": "none",
        "Contents": some(kinds) + sample or [],
    }
    if index := report["index"]:
        verdict = "" if index["matches"] else ", which DO NOT match the records"
        fields["Index"] = f"{index['file']}: {counted(index['keys'], 'key')}{verdict}"
    if report["images"]:
        fields["Sizes"] = f"{_span_text(report['width'])} wide, {_span_text(report['height'])} high"
    print_fields(fields | {"Labels": _labels_text(report["labels"])})


def _describe_list(path: Path) -> Report:
    labels = [image.label for _, image in read_image_list(path)]
    return {"kind": "list", "images": len(labels), "labels": _describe_labels(labels)}


def _show_list(report: Report) -> None:
    listed = f"{report['file']}: {counted(report['images'], 'image')}"
    print_fields({"List": listed, "Labels": _labels_text(report["labels"])})


BY_KIND: dict[str, tuple[Callable[[Path], Report], Callable[[Report], None]]] = {
    "arrays": (_describe_arrays, _show_arrays),
    "numpy": (_describe_arrays, _show_arrays),
    "records": (_describe_records, _show_records),
    "list": (_describe_list, _show_list),
}
