"""List a folder of images, or pack the listed images into RecordIO files.

With --list, it writes PREFIX.lst. Without, it makes a .rec and an .idx file from every .lst file
whose name starts with PREFIX. The options are those of MXNet's im2rec.py.
"""

from __future__ import annotations

import argparse
import os
import random
import re
import sys
from collections import deque
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Any

from tqdm import tqdm

import mxnet as mx
from mxnet import _core, _pictures, recordio
from mxnet._files import read_bytes, saved_together, write_file
from mxnet.base import MXNetError, printable
from mxnet.io.files import ListedImage, read_image_list

from .. import options
from ..output import bytes_text, check_output, counted, print_table

EXAMPLES = """\
glueball im2rec pets photos/ --list --recursive --train-ratio 0.9
glueball im2rec pets photos/ --resize 256 --num-thread 8
glueball im2rec boxes images/ --pass-through --pack-label"""

Listing = list[tuple[int, ListedImage]]

_SHUFFLE_SEED = 100  # MXNet's, so that a folder gives the same lists and splits
_UNLISTABLE = re.compile(r'[\t\r\n\ud800-\udfff]|^[\s"]')  # a list could not give the name back


def _ratio(text: str) -> float:
    if not 0 <= float(text) <= 1:
        raise argparse.ArgumentTypeError(f"expected a share from 0 to 1, got {text}")
    return float(text)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("prefix", type=Path, help="of the .lst, .rec and .idx files")
    parser.add_argument("root", type=Path, help="the folder that the images' paths start from")
    flag = "store_true"
    add = parser.add_argument_group("listing").add_argument
    add("--list", action=flag, help="write lists, and pack nothing")
    add("--recursive", action=flag, help="look in subfolders, and give each a label of its own")
    add("--exts", nargs="+", default=[".jpeg", ".jpg", ".png"], help="default: .jpeg .jpg .png")
    add("--chunks", type=options.positive, default=1, metavar="N", help="divide into N lists")
    add("--train-ratio", type=_ratio, default=1, metavar="R", help="the share in PREFIX_train.lst")
    add(
        "--test-ratio",
        type=_ratio,
        default=0,
        metavar="R",
        help="in _test.lst; the rest in _val.lst",
    )
    add("--no-shuffle", action=flag, help="keep the order of the files' names")
    add = parser.add_argument_group("packing").add_argument
    add("--pass-through", action=flag, help="store the files as they are")
    add("--resize", type=int, default=0, metavar="N", help="make the shorter side N pixels")
    add("--center-crop", action=flag, help="keep the largest square in the middle")
    add(
        "--color",
        type=int,
        default=1,
        choices=(-1, 0, 1),
        help="as stored, grey, or colour (default)",
    )
    add("--encoding", default=".jpg", choices=(".jpg", ".png"), help="default: .jpg")
    add("--quality", type=int, default=95, metavar="Q", help="1 to 100 (default: 95); PNG's to 9")
    add("--pack-label", action=flag, help="store all of an image's labels, not only the first")
    add("--num-thread", type=options.positive, default=1, metavar="N", help="encode N at once")


def _warn(message: str) -> None:
    tqdm.write(f"glueball: warning: {printable(message)}", sys.stderr)


def _images_by_folder(folder: Path, arguments: argparse.Namespace) -> Iterator[list[Path]]:
    endings = {f".{ending.lower().lstrip('.')}" for ending in arguments.exts}
    entries = sorted(folder.iterdir(), key=lambda path: path.name)
    if images := [path for path in entries if path.suffix.lower() in endings and path.is_file()]:
        yield images
    if arguments.recursive:
        # Links are followed, but not round in a circle.
        ancestors = {path.resolve() for path in (folder, *folder.parents)}
        for path in entries:
            if path.is_dir() and path.resolve() not in ancestors:
                yield from _images_by_folder(path, arguments)


def _splits(lines: list[str], size: int, train: float, test: float) -> dict[str, list[str]]:
    """The shares are of `size`, which a last chunk may fall short of."""
    if train == 1:
        return {"": lines}
    first = int(size * test)
    last = first + int(size * train)
    splits = {"_train": lines[first:last]}
    if train + test < 1:
        splits["_val"] = lines[last:]
    else:
        splits["_train"] = lines[first:]  # what rounding leaves over is not dropped
    return splits | ({"_test": lines[:first]} if test else {})


def _write_lists(arguments: argparse.Namespace) -> None:
    root, train, test = arguments.root, arguments.train_ratio, arguments.test_ratio
    if round(train + test, 9) > 1:
        raise MXNetError(f"--train-ratio {train} and --test-ratio {test} add up to more than 1")
    folders = list(_images_by_folder(root, arguments))
    lines: list[str] = []
    for label, paths in enumerate(folders):
        for name in (os.fspath(path.relative_to(root)) for path in paths):
            if _UNLISTABLE.search(name):
                _warn(f"{name!r} is left out, since a list cannot hold that name")
            else:
                lines.append(f"{len(lines)}\t{label:f}\t{name}\n")
    if not lines:
        advice = "" if arguments.recursive else "; --recursive looks in its subfolders"
        raise MXNetError(f"{root} has no files that end in {', '.join(arguments.exts)}{advice}")
    if not arguments.no_shuffle:
        random.Random(_SHUFFLE_SEED).shuffle(lines)
    size = -(-len(lines) // arguments.chunks)
    lists = {}
    for number in range(arguments.chunks):
        stem = os.path.abspath(arguments.prefix) + (f"_{number}" if arguments.chunks > 1 else "")
        chunk = lines[number * size : (number + 1) * size]
        for ending, part in _splits(chunk, size, train, test).items():
            lists[Path(os.path.relpath(f"{stem}{ending}.lst"))] = part
    with saved_together():
        for path, part in lists.items():
            check_output(path, ())
            write_file(path, "".join(part).encode())
    if arguments.recursive:
        print_table([(paths[0].parent.relative_to(root), i) for i, paths in enumerate(folders)])
    for path, part in lists.items():
        print(f"{printable(path)}: {counted(len(part), 'image')}", file=sys.stderr)


def _encode(path: Path, arguments: argparse.Namespace) -> bytes:
    if arguments.pass_through:
        return read_bytes(path)
    pixels = _pictures.decode(
        read_bytes(path), arguments.color, str(path), keeps_depth=arguments.color < 0
    )
    if arguments.center_crop:
        side = min(pixels.shape[:2])
        top, left = ((extent - side) // 2 for extent in pixels.shape[:2])
        pixels = pixels[top : top + side, left : left + side]
    if arguments.resize:
        pixels = mx.image.resize_short(pixels, arguments.resize, interp=1)
    try:
        return _pictures.encode(pixels.asnumpy(), arguments.encoding, arguments.quality)
    except MXNetError as error:
        raise MXNetError(f"{path}: {error}") from error


def _encoded(
    images: Listing, arguments: argparse.Namespace
) -> Iterator[tuple[int, Any, Future[bytes]]]:
    """In the list's order. Only a few are ahead of the writer, so that memory stays small."""
    with ThreadPoolExecutor(arguments.num_thread) as pool:
        ahead: deque[tuple[int, Any, Future[bytes]]] = deque()
        for key, image in images:
            future = pool.submit(_encode, arguments.root / image.path, arguments)
            ahead.append((key, image.label, future))
            if len(ahead) > 2 * arguments.num_thread:
                yield ahead.popleft()
        yield from ahead


def _pack(listing: Path, images: Listing, arguments: argparse.Namespace) -> None:
    records, index = listing.with_suffix(".rec"), listing.with_suffix(".idx")
    entries: list[str] = []

    def pieces() -> Iterator[bytes]:
        offset = 0
        work = _encoded(images, arguments)
        # The bar is drawn only on a terminal.
        with tqdm(
            work, records.name, len(images), leave=False, unit=" images", disable=None
        ) as bar:
            for key, labels, future in bar:
                try:
                    encoded = future.result()
                except MXNetError as error:
                    _warn(f"{error}; it is left out")
                    continue
                label = labels if arguments.pack_label and len(labels) > 1 else labels[0]
                record = _core.frame_record(recordio.pack((0, label, key, 0), encoded))
                entries.append(f"{key}\t{offset}\n")
                offset += len(record)
                yield record

    with saved_together():
        write_file(records, pieces())
        if not entries:
            raise MXNetError(f"none of the images in {listing} could be read from {arguments.root}")
        write_file(index, "".join(entries).encode())
    left_out = f", {len(images) - len(entries)} left out" if len(entries) < len(images) else ""
    size = bytes_text(records.stat().st_size)
    print(f"{printable(records)}: {counted(len(entries), 'image')}{left_out}, {size}")


def _read_list(listing: Path, arguments: argparse.Namespace) -> Listing:
    """Checks all that can be checked before the long work starts."""
    images = read_image_list(listing)
    if any(key < 0 for key, _ in images):
        raise MXNetError(f"{listing} has an index that is negative")
    sources = [arguments.root / image.path for _, image in images]
    if not any(path.is_file() for path in sources):
        raise MXNetError(
            f"none of the images in {listing} is in {arguments.root}: there is no {sources[0]}"
        )
    for suffix in (".rec", ".idx"):
        check_output(listing.with_suffix(suffix), [listing, *sources])
    if not arguments.pack_label and any(len(image.label) > 1 for _, image in images):
        _warn(f"{listing} has several labels for an image; without --pack-label, one is kept")
    return images


def _pack_all(arguments: argparse.Namespace) -> None:
    if arguments.resize < 0 or not 0 <= arguments.quality <= 100:
        raise MXNetError("--resize cannot be negative, and --quality must be from 0 to 100")
    if arguments.pass_through and (arguments.resize or arguments.center_crop):
        _warn("--pass-through stores the files as they are: they are not resized or cropped")
    prefix = arguments.prefix
    folder, start = (prefix, "") if prefix.is_dir() else (prefix.parent, prefix.name)
    found = sorted(path for path in folder.glob("*.lst") if path.name.startswith(start))
    if prefix.is_dir() and not found:  # as when the lists are named after the images' folder
        found = sorted(p for p in prefix.parent.glob("*.lst") if p.name.startswith(prefix.name))
    lists = {path: _read_list(path, arguments) for path in found if path.stat().st_size}
    if not lists:
        raise MXNetError(f"there is no list of images {prefix}*.lst: --list writes one")
    for listing, images in lists.items():
        _pack(listing, images, arguments)


def run(arguments: argparse.Namespace) -> None:
    if not arguments.root.is_dir():
        raise MXNetError(f"there is no folder {arguments.root}")
    _write_lists(arguments) if arguments.list else _pack_all(arguments)
