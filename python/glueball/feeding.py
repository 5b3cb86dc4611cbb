"""Makes a model's inputs from images and arrays, as the commands' options say."""

from __future__ import annotations

import argparse
import itertools
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path
from typing import Any, TypeGuard

import numpy as np

import mxnet as mx
from mxnet import _pictures
from mxnet._files import read_bytes
from mxnet._network import ArrayType
from mxnet.base import MXNetError

from . import options
from .files import kind_of
from .model import Model
from .output import counted, shape_text, some

_IMAGE_OPTIONS = ("resize", "crop", "color", "layout", "scale", "mean", "std")
_MOST_FORMS_TRIED = 100


@dataclass(frozen=True)
class Record:
    """An image from a record file."""

    name: str
    encoded: bytes

    def __str__(self) -> str:
        return self.name


Source = Path | Record
Sources = Mapping[str, Source]  # by input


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


def add_image_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("images").add_argument
    add("--resize", type=_size, metavar="N|WxH", help="the shorter side, or both sides")
    add("--crop", type=_size, metavar="N|WxH", help="keep the middle")
    add("--color", choices=("rgb", "bgr", "grey"), help="default: rgb, or grey if only that fits")
    add("--layout", choices=("nchw", "nhwc"), help="default: nchw, or nhwc if only that fits")
    add("--scale", type=_numbers, metavar="X", help="multiplies pixels, which run from 0 to 255")
    add("--mean", type=_numbers, metavar="X[,X,X]", help="is then subtracted, in --color's order")
    add("--std", type=_numbers, metavar="X[,X,X]", help="then divides")


def check_image_options(runs: Iterable[Sources], arguments: argparse.Namespace) -> None:
    chosen = [f"--{name}" for name in _IMAGE_OPTIONS if getattr(arguments, name) is not None]
    if chosen and all(_is_array(path) for paths in runs for path in paths.values()):
        raise MXNetError(f"arrays are fed as they are, and only images take {some(chosen)}")


def _framed(pixels: np.ndarray, path: Source, arguments: argparse.Namespace) -> np.ndarray:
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


def picture_among(paths: Mapping[str, Path], arguments: argparse.Namespace) -> np.ndarray:
    """The RGB pixels of the first image, resized and cropped as the model sees them."""
    path = next((path for path in paths.values() if not _is_array(path)), None)
    if path is None:
        raise MXNetError(f"there is no picture to draw on among {some(paths.values())}")
    return _framed(_pictures.decode(read_bytes(path), 1, str(path)).asnumpy(), path, arguments)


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


def _image_forms(path: Source, arguments: argparse.Namespace) -> Iterator[np.ndarray]:
    encoded = path.encoded if isinstance(path, Record) else read_bytes(path)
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


def _is_array(path: Source) -> TypeGuard[Path]:
    return isinstance(path, Path) and kind_of(path) in ("numpy", "arrays")


def read(model: Model, paths: Sources, arguments: argparse.Namespace) -> dict[str, Any]:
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


def _misfit(model: Model, paths: Sources, arrays: dict[str, np.ndarray]) -> MXNetError:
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


def runs_of(model: Model, words: list[str]) -> list[dict[str, Path]]:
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
