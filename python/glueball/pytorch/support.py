"""What MXNet has and PyTorch lacks. Glueball never imports this: it copies each definition that a
model needs into that model's source.
"""

import math

import torch
import torch.nn.functional as F
from torch import Tensor, nn


class FrozenBatchNorm(nn.BatchNorm1d):
    """Normalizes by its running statistics, in training too. It takes any number of axes."""

    def forward(self, x: Tensor) -> Tensor:
        statistics = self.running_mean, self.running_var
        return F.batch_norm(x, *statistics, self.weight, self.bias, eps=self.eps)


class DeformableConv2d(nn.Conv2d):
    """A convolution whose taps are moved by `offset` and weighted by `mask`."""

    def forward(self, x: Tensor, offset: Tensor, mask: Tensor) -> Tensor:
        batch, size, taps = len(x), offset.shape[2:], math.prod(self.kernel_size)
        shifts = offset.reshape(-1, *self.kernel_size, 2, *size)
        grid = []
        for axis in (1, 0):
            tap = torch.arange(self.kernel_size[axis], device=x.device) * self.dilation[axis]
            pixel = torch.arange(size[axis], device=x.device) * self.stride[axis]
            start = (
                tap[:, None, None] + pixel if axis else tap[:, None, None, None] + pixel[:, None]
            )
            at = shifts[:, :, :, axis] + start - self.padding[axis]
            grid.append((2 * at + 1) / x.shape[2 + axis] - 1)
        images = x.reshape(len(shifts), -1, *x.shape[2:])
        places = torch.stack(grid, -1).reshape(len(images), taps, -1, 2)
        samples = F.grid_sample(images, places, align_corners=False)
        windows = (samples * mask.reshape(len(images), 1, taps, -1)).reshape(batch, -1, *size)
        weight = self.weight.flatten(1)[:, :, None, None]
        return F.conv2d(windows, weight, self.bias, groups=self.groups)


def pool(
    x: Tensor,
    kind: str,
    kernel: tuple[int, ...],
    stride: tuple[int, ...],
    padding: tuple[int, ...],
    convention: str,
    count_include_pad: bool = True,
) -> Tensor:
    """Pooling that keeps every window that MXNet's convention has, even one beyond the image."""
    margins: list[int] = []
    overhangs: list[int] = []
    for n, k, s, p in zip(x.shape[2:], kernel, stride, padding):
        overhang = {"valid": 0, "full": -(n + 2 * p - k) % s, "same": k - 1 - (n - 1) % s}
        margins[:0] = p, p
        overhangs[:0] = 0, max(overhang[convention], 0)
    widths = [margin + more for margin, more in zip(margins, overhangs)]
    if kind == "max":
        padded = F.pad(x, widths, value=torch.finfo(x.dtype).min)
        return getattr(F, f"max_pool{len(kernel)}d")(padded, kernel, stride)
    average = getattr(F, f"avg_pool{len(kernel)}d")
    means = average(F.pad(x, widths), kernel, stride)
    if kind == "sum":
        return means * math.prod(kernel)
    counted = F.pad(torch.ones_like(x[:1, :1]), margins, value=float(count_include_pad))
    return means / average(F.pad(counted, overhangs), kernel, stride).clamp(1 / math.prod(kernel))


def scaled_extent(extent: int, factor: float) -> int:
    """Rounded down in float32, as MXNet does."""
    return int(torch.tensor(factor, dtype=torch.float32) * extent)


def sequence_mask(x: Tensor, lengths: Tensor, axis: int, value: float) -> Tensor:
    """Fills what lies beyond each sequence's length. Time is `axis`, and the batch the other."""
    is_beyond = torch.arange(x.shape[axis], device=x.device)[:, None] >= lengths.long()
    is_beyond = is_beyond.T if axis else is_beyond
    return x.masked_fill(is_beyond.reshape(*x.shape[:2], *[1] * (x.dim() - 2)), value)


def to_corners(boxes: Tensor) -> Tensor:
    center, size = boxes.chunk(2, -1)
    return torch.cat([center - size / 2, center + size / 2], -1)


def to_centers(boxes: Tensor) -> Tensor:
    low, high = boxes.chunk(2, -1)
    return torch.cat([(low + high) / 2, high - low], -1)


@torch.no_grad()
def box_decode(
    offsets: Tensor, anchors: Tensor, deviations: tuple[float, ...], clip: float, format: str
) -> Tensor:
    """The corners of anchors that are shifted and scaled by `offsets`."""
    center, size = (to_centers(anchors) if format == "corner" else anchors).chunk(2, -1)
    shift, growth = (offsets * offsets.new_tensor(deviations)).chunk(2, -1)
    growth = growth.clamp(max=clip) if clip > 0 else growth
    return to_corners(torch.cat([shift * size + center, growth.exp() * size], -1))


@torch.no_grad()
def surviving_boxes(corners: Tensor, classes: Tensor, most_overlap: float) -> list[int]:
    """In order, each box that overlaps no earlier survivor of its class."""
    low, high = corners.cpu().chunk(2, -1)
    areas, classes = (high - low).relu().prod(-1), classes.cpu()
    kept, rest = [], torch.arange(len(corners))
    while len(rest):
        best, rest = int(rest[0]), rest[1:]
        kept.append(best)
        common = (high[rest].minimum(high[best]) - low[rest].maximum(low[best])).relu().prod(-1)
        overlaps = common / (areas[best] + areas[rest] - common) > most_overlap
        rest = rest[~(overlaps & (classes[rest] == classes[best]))]
    return kept


def box_nms(
    x: Tensor,
    overlap_thresh: float,
    valid_thresh: float = 0,
    topk: int = -1,
    coord_start: int = 2,
    score_index: int = 1,
    id_index: int = -1,
    background_id: int = -1,
    force_suppress: bool = False,
    in_format: str = "corner",
    out_format: str = "corner",
) -> Tensor:
    """The rows that survive non-maximum suppression, best first, and then rows of -1."""
    if topk == 0:
        return x
    results = []
    for image in x.reshape(-1, *x.shape[-2:]):
        rows = image[image[:, score_index] > valid_thresh]
        if id_index >= 0:
            rows = rows[rows[:, id_index] != background_id]
        order = rows[:, score_index].argsort(descending=True, stable=True)
        rows = rows[order[:topk] if topk > 0 else order]
        before, boxes, after = rows.tensor_split([coord_start, coord_start + 4], 1)
        corners = to_corners(boxes) if in_format == "center" else boxes
        is_by_class = id_index >= 0 and not force_suppress
        classes = rows[:, id_index].long() if is_by_class else torch.zeros(len(rows))
        if out_format != in_format:
            boxes = to_centers(boxes) if out_format == "center" else corners
            rows = torch.cat([before, boxes, after], 1)
        rows = rows[surviving_boxes(corners, classes, overlap_thresh)]
        results.append(F.pad(rows, (0, 0, 0, len(image) - len(rows)), value=-1))
    return torch.stack(results).reshape_as(x)


def bin_weights(
    start: float, length: float, bins: int, samples: int, extent: int
) -> tuple[Tensor, slice]:
    """How much each pixel along an axis adds to each bin, and which pixels those are."""
    count = samples if samples > 0 else math.ceil(length / bins)
    steps = bins * max(count, 1)
    at = start + (torch.arange(steps) + 0.5) * (length / steps)
    is_inside = (at >= -1) & (at <= extent) & (count > 0)
    at = at.clamp(0, extent - 1)
    first, last = int(at.min()), min(int(at.max()) + 2, extent)
    weights = (1 - (at[:, None] - torch.arange(first, last)).abs()).relu() * is_inside[:, None]
    return weights.unflatten(0, (bins, -1)).mean(1), slice(first, last)


def roi_align(
    images: Tensor,
    regions: Tensor,
    size: tuple[int, int],
    scale: float,
    samples: int,
    aligned: bool = False,
) -> Tensor:
    """Bilinear samples, averaged over bins. A region is (image, left, top, right, bottom)."""
    results = []
    for image, *corners in regions.tolist():
        if not 0 <= image < len(images):
            results.append(images.new_zeros(images.shape[1], *size))
            continue
        left, top, right, bottom = (corner * scale - aligned / 2 for corner in corners)
        height, width = (n if aligned else max(n, 1) for n in (bottom - top, right - left))
        down, rows = bin_weights(top, height, size[0], samples, images.shape[2])
        across, columns = bin_weights(left, width, size[1], samples, images.shape[3])
        results.append(down.to(images) @ images[int(image), :, rows, columns] @ across.to(images).T)
    return torch.stack(results)
