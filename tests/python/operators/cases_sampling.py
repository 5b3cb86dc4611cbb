import numpy as np
from scipy.ndimage import map_coordinates

from operators.case import Case, Refused, constant, op, uniform


def read(planes, y, x, mode="grid-constant"):
    """Bilinear samples of each plane."""
    y, x = np.broadcast_arrays(y, x)
    places = [y.ravel(), x.ravel()]
    return np.array(
        [map_coordinates(p, places, order=1, mode=mode).reshape(y.shape) for p in planes]
    )


def read_near(planes, y, x, before, after):
    """Samples a little outside read the edge. Also gives which samples count."""
    height, width = planes.shape[1:]
    counts = (y >= -before) & (y <= height - 1 + after) & (x >= -before) & (x <= width - 1 + after)
    return read(planes, y, x, "nearest") * counts, counts


def sampler(data, grid):
    height, width = np.array(data.shape[2:]) - 1
    return np.array(
        [
            read(image, (y + 1) * height / 2, (x + 1) * width / 2)
            for image, (x, y) in zip(data, grid)
        ]
    )


def affine_grid(transforms):
    points = [*np.meshgrid(np.linspace(-1, 1, 4), np.linspace(-1, 1, 3)), np.ones((3, 4))]
    return np.tensordot(transforms.reshape(-1, 2, 3), points, 1)


def warp_grid(flow):
    return (flow + np.meshgrid(range(4), range(3))) / np.reshape([1.5, 1], (2, 1, 1)) - 1


def correlation(compare, kernel, reach, stride, shift_stride, padding):
    def reference(*images):
        a, b = (np.pad(x, [(0, 0), (0, 0), (padding,) * 2, (padding,) * 2]) for x in images)
        ys, xs = (range(reach, extent - reach - kernel + 1, stride) for extent in a.shape[2:])
        shifts = [d for d in range(-reach, reach + 1) if d % shift_stride == 0]

        def likeness(y, x, dy, dx):
            moved = b[:, :, y + dy : y + dy + kernel, x + dx : x + dx + kernel]
            return compare(a[:, :, y : y + kernel, x : x + kernel], moved).mean((1, 2, 3))

        planes = [
            [[likeness(y, x, dy, dx) for x in xs] for y in ys] for dy in shifts for dx in shifts
        ]
        return np.moveaxis(planes, -1, 0)

    return reference


def deformable_convolution(stride=1, dilation=1, padding=0, groups=1, deformable_groups=1):
    def reference(data, offset, mask, weight, bias=0):
        offset = offset.reshape(
            len(data), deformable_groups, *weight.shape[2:], 2, *offset.shape[2:]
        )
        result = np.zeros((len(data), len(weight), *offset.shape[-2:]))
        for n, i, j in np.ndindex(len(data), *weight.shape[2:]):
            taps = []
            for part, planes in enumerate(np.split(data[n], deformable_groups)):
                start = np.reshape([i, j], (2, 1, 1)) * dilation - padding
                y, x = np.indices(result.shape[2:]) * stride + start + offset[n, part, i, j]
                if mask is None:
                    taps.extend(read_near(planes, y, x, 0, 1)[0])
                else:
                    tap = np.ravel_multi_index((part, i, j), offset.shape[1:4])
                    taps.extend(read(planes, y, x) * mask[n, tap])
            pairs = zip(np.split(weight[:, :, i, j], groups), np.split(np.array(taps), groups))
            result[n] += np.concatenate([np.tensordot(w, t, 1) for w, t in pairs])
        return result + np.reshape(bias, (-1, 1, 1))

    return reference


def unmasked(reference):
    return lambda data, offset, *weights: reference(data, offset, None, *weights)


def for_each_bin(function, bins, maps=(1, 1)):
    """`function(planes, region, bin)` gives a bin's channels. Pairs are (y, x)."""

    def reference(data, regions):
        data = data.reshape(len(data), -1, *maps, *data.shape[2:])
        result = np.zeros((len(regions), data.shape[1], *bins))
        for r, i, j in np.ndindex(len(regions), *bins):
            if regions[r, 0] >= 0:
                planes = data[int(regions[r, 0]), :, i * maps[0] // bins[0], j * maps[1] // bins[1]]
                result[r, :, i, j] = function(planes, regions[r, 1:], np.array([i, j]), bins)
        return result

    return reference


def ends(region):
    return region[1::-1], region[:1:-1]


def pool_pixels(reduce, planes, first, last):
    (top, left), (bottom, right) = np.maximum([np.floor(first), np.ceil(last)], 0).astype(int)
    window = planes[:, top:bottom, left:right]
    return reduce(window, axis=(1, 2)) if window.size else 0


def max_bin(planes, region, index, bins):
    low, high = ends(np.round(region * 0.5))
    size = np.maximum(high - low + 1, 1) / bins
    return pool_pixels(np.max, planes, low + index * size, low + (index + 1) * size)


def mean_bin(planes, region, index, bins):
    low, high = ends((np.round(region) + np.array([0, 0, 1, 1])) * 0.5)
    size = (high - low) / bins
    return pool_pixels(np.mean, planes, low + index * size, low + (index + 1) * size)


def sample_places(size, index, samples):
    """Within a region whose bins have the given size."""
    counts = [samples] * 2 if samples else np.ceil(size).astype(int)
    along = [(i + (np.arange(n) + 0.5) / n) * s for i, n, s in zip(index, counts, size)]
    return np.meshgrid(*along, indexing="ij")


def aligned_bin(samples=None, centered=False):
    def function(planes, region, index, bins):
        low, high = ends(region * 0.5 - centered / 2)
        y, x = sample_places(np.maximum(high - low, 1 - centered) / bins, index, samples)
        return read_near(planes, low[0] + y, low[1] + x, 1, 1)[0].mean((1, 2))

    return function


def rotated_bin(samples=None):
    def function(planes, region, index, bins):
        center, size = ends(region[:4] * 0.5)
        y, x = sample_places(size / bins, index, samples)
        turned = (x - size[1] / 2 + 1j * (y - size[0] / 2)) * np.exp(-1j * np.radians(region[4]))
        return read_near(planes, center[0] + turned.imag, center[1] + turned.real, 1, 1)[0].mean(
            (1, 2)
        )

    return function


def deformable_pooling(data, regions, trans=None):
    """For 4 outputs, 2 by 2 bins, maps and parts, and 3 samples."""
    trans = np.zeros((len(regions), 2, 2, 2)) if trans is None else trans
    result = np.zeros((len(regions), 4, 2, 2))
    for r, c, i, j in np.ndindex(result.shape):
        low, high = ends((np.round(regions[r, 1:]) + np.array([0, 0, 1, 1])) * 0.5 - 0.5)
        shift = trans[r].reshape(-1, 2, 2, 2)[c * trans.shape[1] // 8, ::-1, i, j] * 0.1
        y, x = (low + (high - low) * (shift + ([i, j] + np.arange(3)[:, None] / 3) / 2)).T
        plane = data[int(regions[r, 0]), 4 * c + 2 * i + j]
        samples, counts = read_near(plane[None], y[:, None], x, 0.5, 0.5)
        result[r, c, i, j] = samples.sum() / max(counts.sum(), 1)
    return result


# Inside, over each edge, tiny, and wholly outside.
REGION_ROWS = [[0, 1.3, 2.2, 9.8, 10.1], [1, -4.4, -3.2, 6.1, 5.9], [1, 7.7, 6.3, 19.4, 15.2]]
REGION_ROWS += [[0, 4.1, 4.2, 4.4, 4.3], [0, 40, 40, 44, 46]]
REGIONS = constant(REGION_ROWS)
ROTATED = constant([[0, 6, 5, 9.3, 4.1, 30], [1, 2, 9, 5.2, 11.4, -110], [-1, 4, 4, 3, 3, 0]])
AFFINE = {"target_shape": (3, 4), "transform_type": "affine"}
DEFORMABLE_POOLING = {"spatial_scale": 0.5, "output_dim": 4, "group_size": 2, "pooled_size": 2}
DEFORMABLE_POOLING |= {"sample_per_part": 3, "trans_std": 0.1}
SPREAD = {
    "stride": (2, 2),
    "dilate": (2, 2),
    "pad": (1, 1),
    "num_group": 2,
    "num_deformable_group": 3,
}

CASES = [
    Case(
        op("BilinearSampler"),
        sampler,
        (2, 3, 4, 5),
        uniform((2, 2, 3, 6), -1.5, 1.5),
        second_order=True,
    ),
    Refused(
        op("BilinearSampler"), (2, 3, 4, 5), (1, 2, 3, 6), match=r"grid of shape \(2, 2, 3, 6\)"
    ),
    Case(op("GridGenerator", **AFFINE), affine_grid, (2, 6)),
    Case(op("GridGenerator", "warp"), warp_grid, (2, 2, 3, 4)),
    Refused(op("GridGenerator", "affine"), (2, 6), match="target_shape"),
    Case(
        op("SpatialTransformer", **AFFINE, sampler_type="bilinear"),
        lambda x, t: sampler(x, affine_grid(t)),
        (2, 3, 4, 5),
        (2, 6),
    ),
    Case(
        op("Correlation", 1, 2, 2, 2, 2),
        correlation(np.multiply, 1, 2, 2, 2, 2),
        (2, 3, 5, 6),
        (2, 3, 5, 6),
    ),
    Case(
        op("Correlation", 3, 1, 2, 1, 1, False),
        correlation(lambda a, b: abs(a - b), 3, 1, 2, 1, 1),
        (1, 2, 6, 7),
        (1, 2, 6, 7),
    ),
    Refused(op("Correlation", 3, 2), (1, 2, 6, 7), (1, 2, 6, 7), match="do not fit"),
    Case(
        op("contrib.DeformableConvolution", kernel=(2, 3), num_filter=3, no_bias=True),
        unmasked(deformable_convolution()),
        (2, 2, 4, 5),
        (2, 12, 3, 3),
        (3, 2, 2, 3),
    ),
    Case(
        op("contrib.DeformableConvolution", kernel=(2, 2), num_filter=4, **SPREAD),
        unmasked(deformable_convolution(2, 2, 1, 2, 3)),
        (2, 6, 5, 4),
        (2, 24, 3, 2),
        (4, 3, 2, 2),
        (4,),
    ),
    Case(
        op("contrib.ModulatedDeformableConvolution", kernel=(2, 2), num_filter=4, **SPREAD),
        deformable_convolution(2, 2, 1, 2, 3),
        (2, 6, 5, 4),
        (2, 24, 3, 2),
        (2, 12, 3, 2),
        (4, 3, 2, 2),
        (4,),
    ),
    Refused(
        op("contrib.DeformableConvolution", kernel=(2, 3), num_filter=3, no_bias=True),
        (2, 2, 4, 5),
        (2, 12, 3, 4),
        (3, 2, 2, 3),
        match=r"offsets of shape \(2, 12, 3, 3\)",
    ),
    Case(
        op("ROIPooling", (2, 4), 0.5),
        for_each_bin(max_bin, (2, 4)),
        (2, 3, 6, 7),
        constant([*REGION_ROWS, [-1, 0, 0, 5, 5]]),
    ),
    Refused(op("ROIPooling", (2, 2), 1), (2, 3, 6, 7), (3, 4), match=r"shape \(count, 5\)"),
    Case(
        op("contrib.ROIAlign", (2, 3), 0.5),
        for_each_bin(aligned_bin(), (2, 3)),
        (2, 41, 6, 7),
        REGIONS,
    ),
    Case(
        op("contrib.ROIAlign", (2, 3), 0.5, 2, True, True),
        for_each_bin(aligned_bin(2, True), (2, 3), (2, 3)),
        (2, 12, 6, 7),
        REGIONS,
    ),
    Case(
        lambda F, x, r: F.contrib.ROIAlign(x, r, (2, 2), 0.5) ** 2,
        lambda *x: for_each_bin(aligned_bin(), (2, 2))(*x) ** 2,
        (2, 1, 6, 7),
        REGIONS,
        second_order=True,
    ),
    Case(
        op("contrib.ROIAlign", (1, 1), 1),
        lambda x, _: np.zeros((4, 1, 1, 1)),
        (1, 1, 3, 3),
        constant([[5, 0, 0, 2, 2], [np.nan] * 5, [0, 0, 0, np.inf, 2], [0, -1e30, 0, 1e30, 2]]),
    ),
    Case(
        op("contrib.RROIAlign", (2, 3), 0.5, 2),
        for_each_bin(rotated_bin(2), (2, 3)),
        (2, 3, 6, 7),
        ROTATED,
    ),
    Case(
        op("contrib.RROIAlign", (2, 3), 0.5),
        for_each_bin(rotated_bin(), (2, 3)),
        (2, 3, 6, 7),
        ROTATED,
    ),
    Case(
        op("contrib.PSROIPooling", 0.5, 3, 4, 2),
        for_each_bin(mean_bin, (4, 4), (2, 2)),
        (2, 12, 6, 7),
        REGIONS,
    ),
    Refused(
        op("contrib.PSROIPooling", 0.5, 2, 2), (2, 12, 6, 7), REGIONS, match="2 by 2 by 2 channels"
    ),
    Case(
        op("contrib.DeformablePSROIPooling", **DEFORMABLE_POOLING),
        deformable_pooling,
        (2, 16, 6, 7),
        REGIONS,
        (5, 4, 2, 2),
    ),
    Case(
        op("contrib.DeformablePSROIPooling", **DEFORMABLE_POOLING, no_trans=True),
        deformable_pooling,
        (2, 16, 6, 7),
        REGIONS,
    ),
]
