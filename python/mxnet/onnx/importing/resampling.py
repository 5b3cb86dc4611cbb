"""Resizing, and sampling at computed places."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from . import sizes
from .sizes import Number
from .table import Node, converts, supported
from .values import FLOAT64, INT64, Value, integers, numbers

Taps = list[tuple[Value, Value]]  # whole positions, each with its weight


class Axis(NamedTuple):
    extent: Number
    count: Number  # of outputs
    scale: Number
    region: tuple[Number, Number]


def _places(steps: Value, axis: Axis, transform: str) -> Value:
    """Where in the input each output lies."""
    extent, count, scale, (start, end) = axis
    is_single = sizes.equal(count, 1)
    if transform == "asymmetric":
        return steps / scale
    if transform == "tf_half_pixel_for_nn":
        return (steps + 0.5) / scale
    if transform in ("align_corners", "tf_crop_and_resize"):
        places = steps * ((end - start) * (extent - 1)) / sizes.most(count - 1, 1)
        is_centred = is_single if transform == "tf_crop_and_resize" else False
        return places + sizes.choose(is_centred, (start + end) / 2, start) * (extent - 1)
    places = (steps + 0.5) / scale - 0.5
    if transform == "half_pixel_symmetric":
        return places + extent / 2 * (1 - count / (extent * scale))
    supported(transform in ("half_pixel", "pytorch_half_pixel"), f"the transform '{transform}'")
    return places * (1 - is_single) if transform == "pytorch_half_pixel" else places


def _weight(distance: Value, mode: str, a: float) -> Value:
    d = distance.apply("_npi_absolute")
    if mode == "linear":
        return (1 - d).apply("relu")
    near, far = (d * (a + 2) - (a + 3)) * d * d + 1, (((d - 5) * d + 8) * d - 4) * a
    return d.test("less_equal", 1).choose(near, d.test("less", 2).choose(far, 0))


def _taps(places: Value, mode: str, a: float, narrowing: float = 1) -> Taps:
    supported(mode in ("linear", "cubic"), f"the mode '{mode}'")
    reach = math.ceil((1 if mode == "linear" else 2) / narrowing)
    positions = (places.apply("_npi_floor") + offset for offset in range(1 - reach, reach + 1))
    return [(at, _weight((at - places) * narrowing, mode, a)) for at in positions]


def _nearest(places: Value, rule: str) -> Value:
    shift = {"round_prefer_floor": -0.5, "round_prefer_ceil": 0.5, "floor": 0, "ceil": 0}[rule]
    return (places + shift).apply(
        "_npi_ceil" if rule in ("ceil", "round_prefer_floor") else "_npi_floor"
    )


def _is_inside(at: Value, extent: Number) -> Value:
    return at.clip(0, extent - 1).test("equal", at)


def _total(terms: Sequence[Value]) -> Value:
    return sum(terms[1:], terms[0])


def _axes(
    x: Value, chosen: Sequence[int], region: Any, scales: Any, counts: Any, policy: str
) -> dict[int, Axis]:
    extents = [x.shape[axis] for axis in chosen]
    if counts:
        scales = [1 if count == n else count / n for count, n in zip(counts, extents)]
        if policy != "stretch":
            scale = scales[0]
            for other in scales[1:]:
                scale = (sizes.least if policy == "not_larger" else sizes.most)(scale, other)
            scales, counts = [scale] * len(scales), [sizes.floor(n * scale + 0.5) for n in extents]
    else:
        counts = [
            n if scale == 1 else sizes.floor(sizes.as_float32(n * scale))
            for n, scale in zip(extents, scales)
        ]
    regions = list(zip(region, region[len(chosen) :])) or [(0, 1)] * len(chosen)
    axes = dict(zip(chosen, map(Axis, extents, counts, scales, regions), strict=True))
    return {i: axis for i, axis in axes.items() if axis.scale != 1 or axis.region != (0, 1)}


def _by_layer(
    x: Value, axes: dict[int, Axis], mode: str, transform: str, rule: str, is_sized: bool
) -> Value | None:
    """The usual enlargements of images have operators of their own."""
    if x.rank != 4 or axes.keys() != {2, 3} or not x.is_float:
        return None
    scales = [axis.scale for axis in axes.values()]
    are_whole = sizes.are_fixed(scales) and all(scale % 1 == 0 for scale in scales)
    repeats = (transform, rule) == ("asymmetric", "floor") or (
        transform,
        rule[:5],
    ) == ("half_pixel", "round")
    if mode == "nearest" and repeats and are_whole and scales[0] == scales[1]:
        return x.apply("UpSampling", scale=int(scales[0]), sample_type="nearest")
    if (
        mode == "linear"
        and transform in ("half_pixel", "align_corners")
        and (are_whole or is_sized)
    ):
        size = {"height": axes[2].count, "width": axes[3].count}
        return x.apply(
            "_contrib_BilinearResize2D", align_corners=transform == "align_corners", **size
        )
    return None


@converts("Resize")
def _resize(
    node: Node,
    x: Value,
    *inputs: Any,
    mode: str = "nearest",
    coordinate_transformation_mode: str = "half_pixel",
    nearest_mode: str = "round_prefer_floor",
    cubic_coeff_a: float = -0.75,
    exclude_outside: int = 0,
    extrapolation_value: float = 0.0,
    antialias: int = 0,
    axes: Any = None,
    keep_aspect_ratio_policy: str = "stretch",
) -> Value:
    transform, policy = coordinate_transformation_mode, keep_aspect_ratio_policy
    if node.version < 11:
        inputs, transform, nearest_mode = (None, *inputs), "asymmetric", "floor"
    region, scales, counts = (*inputs, None, None)[:3]
    is_cropped = transform == "tf_crop_and_resize"
    region, scales, counts = (
        numbers(region if is_cropped else None),
        numbers(scales),
        numbers(counts),
    )
    chosen = [x.axis(axis) for axis in integers(axes)] or range(x.rank)
    changed = _axes(x, chosen, region, scales, counts, policy)
    shape = [changed[i].count if i in changed else n for i, n in enumerate(x.shape)]
    is_sized = bool(counts) and policy == "stretch"
    if not antialias and (y := _by_layer(x, changed, mode, transform, nearest_mode, is_sized)):
        return y.shaped(shape)

    y = x if x.is_float or mode == "nearest" else x.cast(FLOAT64)
    for i, axis in changed.items():
        places = _places(node.graph.arange(axis.count, FLOAT64), axis, transform)
        if mode == "nearest":
            rule = "ceil" if node.version < 11 and axis.scale < 1 else nearest_mode
            y = y.apply("_npi_take", _nearest(places, rule).cast(INT64), axis=i)
        else:
            taps = _taps(places, mode, cubic_coeff_a, min(float(axis.scale), 1) if antialias else 1)
            if exclude_outside:
                taps = [(at, _is_inside(at, axis.extent).choose(w, 0)) for at, w in taps]
            total = _total([w for _, w in taps])
            weights = [
                (at.cast(INT64), (w / total).cast(y.dtype).along(i, x.rank)) for at, w in taps
            ]
            y = _total([y.apply("_npi_take", at, axis=i) * w for at, w in weights])
        if is_cropped:
            y = _is_inside(places, axis.extent).along(i, x.rank).choose(y, extrapolation_value)
    if y.dtype != x.dtype:
        y = y.apply("_npi_around").clip(np.iinfo(x.dtype).min, np.iinfo(x.dtype).max)
    return y.shaped(shape)


@converts("Upsample")
def _upsample(node: Node, x: Value, scales: Any, *, mode: str = "nearest") -> Value:
    return _resize(node, x, scales, mode=mode)


def _reflected(at: Value, extent: Number, align_corners: int) -> Value:
    low, span = (0, sizes.most(extent - 1, 1)) if align_corners else (-0.5, extent)
    return low + span - ((at - low) % (2 * span) - span).apply("_npi_absolute")


@converts("GridSample")
def _sample_grid(
    node: Node,
    x: Value,
    grid: Value,
    *,
    mode: str = "linear",
    padding_mode: str = "zeros",
    align_corners: int = 0,
) -> Value:
    mode, all_taps = mode.removeprefix("bi"), []
    for axis, extent in enumerate(x.shape[2:]):
        unit = grid.subscript("...", -1 - axis) + 1
        places = unit * ((extent - 1) / 2) if align_corners else (unit * extent - 1) / 2
        if padding_mode == "reflection" and mode != "cubic":
            places = _reflected(places, extent, align_corners)
        if mode == "nearest":
            taps = [(places.apply("_npi_around"), places.apply("ones_like"))]
        else:
            taps = _taps(places, mode, -0.75)
        if padding_mode == "zeros":
            taps = [(at, _is_inside(at, extent).choose(w, 0)) for at, w in taps]
        elif padding_mode == "reflection":
            taps = [(_reflected(at, extent, align_corners), w) for at, w in taps]
        all_taps.append([(at.clip(0, extent - 1).cast(INT64), w) for at, w in taps])
    pixels = x.transpose([0, *range(2, x.rank), 1]).cast(grid.dtype)
    images = node.graph.arange(x.shape[0]).along(0, x.rank - 1)
    terms = []
    for corner in itertools.product(*all_taps):
        positions, weights = zip(*corner)
        weight = math.prod(weights[1:], start=weights[0]).subscript("...", "None")
        terms.append(pixels.subscript(images, *positions) * weight)
    return _total(terms).transpose([0, x.rank - 1, *range(1, x.rank - 1)])


@converts("RoiAlign")
def _align_regions(
    node: Node,
    x: Value,
    regions: Value,
    images: Value,
    *,
    coordinate_transformation_mode: str = "half_pixel",
    output_height: int = 1,
    output_width: int = 1,
    sampling_ratio: int = 0,
    spatial_scale: float = 1.0,
) -> Value:
    return x.apply(
        "_contrib_ROIAlign",
        node.graph.concatenate([images.cast(x.dtype).reshape([-1, 1]), regions], 1),
        pooled_size=(output_height, output_width),
        spatial_scale=spatial_scale,
        sample_ratio=sampling_ratio or -1,
        aligned=node.version >= 16 and coordinate_transformation_mode == "half_pixel",
    )
