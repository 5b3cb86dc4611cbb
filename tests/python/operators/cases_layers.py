"""Fully connected layers, convolutions, pooling and the layers that resize images."""

from itertools import product

import numpy as np

from operators.case import Case, Refused, constant, op, positive, values


def per_axis(given, rank, default):
    return tuple(given) or (default,) * rank


def window_taps(kernel, counts, stride, dilate):
    """For each tap, its index in the kernel and the slices that pick it from every window."""
    for tap in product(*map(range, kernel)):
        axes = zip(tap, counts, stride, dilate)
        yield tap, tuple(slice(t * d, t * d + (n - 1) * s + 1, s) for t, n, s, d in axes)


def padded(x, pad, after=None, fill=0):
    return np.pad(x, [(0, 0), (0, 0), *zip(pad, after or pad)], constant_values=fill)


def channels_first(function, layout):
    if not layout or layout[1] == "C":
        return function

    def moved(*arrays):
        return np.moveaxis(
            function(*(np.moveaxis(x, -1, min(1, x.ndim - 1)) for x in arrays)), 1, -1
        )

    return moved


def add_bias(y, bias):
    return y + bias[0].reshape(-1, *[1] * (y.ndim - 2)) if bias else y


def windows_of(x, kernel, stride=(), dilate=(), pad=()):
    """(batch, channels, taps, windows...)."""
    rank = len(kernel)
    stride, dilate = per_axis(stride, rank, 1), per_axis(dilate, rank, 1)
    x = padded(x, per_axis(pad, rank, 0))
    counts = [
        (n - (k - 1) * d - 1) // s + 1 for n, k, s, d in zip(x.shape[2:], kernel, stride, dilate)
    ]
    return np.stack([x[(..., *at)] for _, at in window_taps(kernel, counts, stride, dilate)], 2)


def convolution(*shapes, num_group=1, layout=None, second_order=False, **geometry):
    def reference(x, weight, *bias):
        groups = zip(np.split(windows_of(x, **geometry), num_group, 1), np.split(weight, num_group))
        parts = [np.einsum("nct...,fct->nf...", g, w.reshape(*w.shape[:2], -1)) for g, w in groups]
        return add_bias(np.concatenate(parts, 1), bias)

    attributes = {"num_filter": shapes[1][0], "num_group": num_group, "no_bias": len(shapes) == 2}
    call = op("Convolution", layout=layout, **attributes, **geometry)
    return Case(call, channels_first(reference, layout), *shapes, second_order=second_order)


def transposed(x, weight, stride, pad, adj, dilate=(), groups=1):
    kernel = weight.shape[2:]
    dilate = per_axis(dilate, len(kernel), 1)
    axes = zip(x.shape[2:], kernel, stride, dilate, adj)
    size = [(n - 1) * s + (k - 1) * d + 1 + a for n, k, s, d, a in axes]
    parts = []
    for image, filters in zip(np.split(x, groups, 1), np.split(weight, groups)):
        parts.append(np.zeros((len(x), filters.shape[1], *size)))
        for tap, at in window_taps(kernel, x.shape[2:], stride, dilate):
            parts[-1][(..., *at)] += np.einsum("nc...,cf->nf...", image, filters[(..., *tap)])
    return np.concatenate(parts, 1)[(..., *(slice(p, n - p) for p, n in zip(pad, size)))]


def pooling(shape, kernel, pool_type, stride=(), pad=(), layout=None, second_order=False, **more):
    steps, margin = per_axis(stride, len(kernel), 1), per_axis(pad, len(kernel), 0)
    convention = more.get("pooling_convention", "valid")

    def count(n, k, s, p):
        room = n + 2 * p - k
        return {"valid": room // s + 1, "full": -(-room // s) + 1, "same": -(-n // s)}[convention]

    def reference(x):
        counts = list(map(count, x.shape[2:], kernel, steps, margin))
        taps = list(window_taps(kernel, counts, steps, [1] * len(kernel)))

        def stacked(image, padding, overhang):
            image = padded(image, margin, fill=padding)
            image = padded(image, [0] * len(kernel), np.add(kernel, steps).tolist(), overhang)
            return np.stack([image[(..., *at)] for _, at in taps])

        if pool_type == "max":
            return stacked(x, -np.inf, -np.inf).max(0)
        p = more.get("p_value", 1)
        total = stacked(x**p, 0, 0).sum(0)
        if pool_type != "avg":
            return np.sign(total) * np.abs(total) ** (1 / p)
        counted = stacked(np.ones_like(x), more.get("count_include_pad", True), 0).sum(0)
        return total / np.maximum(counted, 1)

    call = op(
        "Pooling", kernel=kernel, pool_type=pool_type, stride=stride, pad=pad, layout=layout, **more
    )
    return Case(call, channels_first(reference, layout), shape, second_order=second_order)


def old_pooling(pool_type, reduce, convention="valid"):
    """A kernel of 3 by 2, with a stride of 2 and a row of zeros above and below."""

    def reference(x):
        overhang = int(convention == "full")
        x = padded(padded(x, (1, 0)), (0, 0), (overhang, 0), -np.inf if pool_type == "max" else 0)
        return reduce(windows_of(x, (3, 2), (2, 2)), 2)

    settings = {"pool_type": pool_type, "pooling_convention": convention}
    call = op("Pooling_v1", kernel=(3, 2), stride=(2, 2), pad=(1, 0), **settings)
    return Case(call, reference, (2, 3, 4, 6))


def adaptive_average(x, size):
    def means(extent, count):
        matrix = np.zeros((count, extent))
        for i in range(count):
            matrix[i, i * extent // count : -(-(i + 1) * extent // count)] = 1
        return matrix / matrix.sum(1, keepdims=True)

    return means(x.shape[2], size[0]) @ x @ means(x.shape[3], size[1]).T


def bilinear(x, height, width, align_corners=True):
    for axis, count in ((2, height), (3, width)):
        extent = x.shape[axis]
        places = (np.arange(count) + 0.5) * extent / count - 0.5
        if align_corners:
            places = np.linspace(0, extent - 1, count)
        weights = np.array([np.interp(places, np.arange(extent), row) for row in np.eye(extent)])
        x = np.moveaxis(np.tensordot(x, weights, (axis, 0)), -1, axis)
    return x


def resize(height, width, **attributes):
    align_corners = attributes.get("align_corners", True)
    call = op("contrib.BilinearResize2D", **(attributes or {"height": height, "width": width}))
    return Case(call, lambda x: bilinear(x, height, width, align_corners), IMAGE)


def enlarged(x, scale):
    return x.repeat(scale, 2).repeat(scale, 3)


def folded(columns):
    identity = np.eye(4).reshape(4, 1, 2, 2)
    return transposed(
        columns.reshape(2, 8, 3, 3),
        np.tile(identity, (2, 1, 1, 1)),
        (1, 2),
        (0, 1),
        (0, 0),
        groups=2,
    )


IMAGE = (2, 3, 5, 6)
ONES = values(np.ones((1, 1, 2, 2)))
PAD_WIDTH = ((0, 0), (0, 0), (1, 2), (3, 0))

CASES = [
    Case(
        op("FullyConnected", num_hidden=5),
        lambda x, w, b: x.reshape(2, 12) @ w.T + b,
        (2, 3, 4),
        (5, 12),
        (5,),
        second_order=True,
    ),
    Case(
        op("npx.fully_connected", num_hidden=5, flatten=False, no_bias=True),
        lambda x, w: x @ w.T,
        (2, 3, 4),
        (5, 4),
    ),
    Refused(op("FullyConnected", num_hidden=5), (2, 3), (5, 4), (5,), match=r"weight .*\(5, 3\)"),
    Refused(op("FullyConnected", num_hidden=5), (2, 3), (5, 3), match="bias"),
    convolution((2, 3, 7), (4, 3, 3), (4,), kernel=(3,), stride=(2,), pad=(1,)),
    convolution(IMAGE, (4, 3, 3, 2), (4,), kernel=(3, 2), pad=(1, 0), second_order=True),
    convolution((1, 4, 7, 6), (6, 2, 2, 3), kernel=(2, 3), dilate=(2, 1), num_group=2),
    convolution((2, 5, 6, 3), (4, 3, 2, 3), (4,), kernel=(3, 2), stride=(1, 2), layout="NHWC"),
    convolution((1, 2, 4, 3, 5), (3, 2, 2, 2, 3), (3,), kernel=(2, 2, 3), pad=(0, 1, 1)),
    Case(
        op("Convolution_v1", kernel=(2, 2), dilate=(2, 1), pad=(1, 0), num_filter=2, no_bias=True),
        lambda x, w: np.einsum(
            "nct...,fct->nf...", windows_of(x, (2, 2), (), (2, 1), (1, 0)), w.reshape(2, 3, 4)
        ),
        IMAGE,
        (2, 3, 2, 2),
    ),
    Refused(
        op("Convolution", kernel=(7, 7), num_filter=1, no_bias=True),
        IMAGE,
        (1, 3, 7, 7),
        match="spans 7",
    ),
    Refused(
        op("Convolution", kernel=(1, 1), num_filter=2, num_group=2, no_bias=True),
        IMAGE,
        (2, 1, 1, 1),
        match="does not divide",
    ),
    Refused(
        op("Convolution", kernel=(1, 1), stride=(0, 1), num_filter=1, no_bias=True),
        IMAGE,
        (1, 3, 1, 1),
        match="stride",
    ),
    Case(
        op(
            "Deconvolution",
            kernel=(3, 2),
            stride=(2, 3),
            pad=(1, 0),
            adj=(1, 2),
            num_filter=6,
            num_group=2,
            no_bias=False,
        ),
        lambda x, w, *b: add_bias(transposed(x, w, (2, 3), (1, 0), (1, 2), groups=2), b),
        (2, 4, 3, 3),
        (4, 3, 3, 2),
        (6,),
        second_order=True,
    ),
    Case(
        op("Deconvolution", kernel=(3,), dilate=(2,), adj=(1,), num_filter=2),
        lambda x, w: transposed(x, w, (1,), (0,), (1,), (2,)),
        (2, 3, 4),
        (3, 2, 3),
    ),
    Case(
        op(
            "Deconvolution",
            kernel=(3, 3),
            stride=(2, 2),
            target_shape=(6, 5),
            num_filter=2,
            layout="NHWC",
        ),
        channels_first(lambda x, w: transposed(x, w, (2, 2), (1, 1), (1, 0)), "NHWC"),
        (1, 3, 3, 4),
        (4, 3, 3, 2),
    ),
    Case(
        op("im2col", kernel=(2, 3), dilate=(2, 1), pad=(0, 1)),
        lambda x: windows_of(x, (2, 3), dilate=(2, 1), pad=(0, 1)).reshape(2, 18, -1),
        IMAGE,
    ),
    Case(
        op("col2im", output_size=(4, 4), kernel=(2, 2), stride=(1, 2), pad=(0, 1)),
        folded,
        (2, 8, 9),
    ),
    pooling(IMAGE, (2, 2), "max", (2, 2), second_order=True),
    pooling((2, 19, 7, 6), (3, 3), "max", (2, 2), (1, 1), pooling_convention="full"),
    pooling((1, 2, 20, 18), (17, 16), "max", (2, 1)),
    pooling((2, 3, 7), (3,), "max", (2,), pooling_convention="same"),
    pooling((1, 4, 5, 4, 3), (2, 3, 2), "max", (1, 2, 2), (1, 1, 0), "NDHWC"),
    pooling(IMAGE, (3, 3), "avg", (2, 2), (1, 1), pooling_convention="full", second_order=True),
    pooling(IMAGE, (3, 2), "avg", (1, 2), (1, 1), count_include_pad=False),
    pooling((1, 2, 5), (2,), "avg", (3,), (1,), pooling_convention="full"),
    pooling((1, 2, 4, 3, 5), (2, 2, 3), "sum", (2, 1, 1), (0, 1, 1)),
    pooling(IMAGE, (2, 3), "lp", p_value=2),
    pooling((2, 5, 3), (2,), "lp", (3,), (1,), "NWC", p_value=3, pooling_convention="full"),
    Case(op("Pooling", global_pool=True), lambda x: x.max((2, 3), keepdims=True), IMAGE),
    Case(
        op("npx.pooling", kernel=(9, 9), global_pool=True, pool_type="avg", layout="NHWC"),
        lambda x: x.mean((1, 2), keepdims=True),
        IMAGE,
    ),
    *(
        Case(
            op("Pooling", **window),
            lambda x: x[..., :1, :1],
            ONES,
            gradient=lambda head, x: head * [[1, 0], [0, 0]],
        )
        for window in ({"kernel": (2, 2)}, {"global_pool": True})
    ),
    Case(
        op("Pooling", kernel=(2,)),
        lambda x: np.array([[[np.nan, np.nan, 3]]]),
        constant([[[1, np.nan, 2, 3]]]),
    ),
    old_pooling("max", np.max),
    old_pooling("max", np.max, "full"),
    old_pooling("avg", np.mean, "full"),
    old_pooling("sum", np.sum),
    *(
        Case(
            op("Pooling_v1", kernel=(2, 2), global_pool=is_global),
            lambda x: x[..., :1, :1],
            ONES,
            gradient=lambda head, x: [head * x],
        )
        for is_global in (False, True)
    ),
    Case(
        op("Pooling_v1", kernel=(1, 1), pool_type="avg", global_pool=True),
        lambda x: x.mean((2, 3), keepdims=True),
        IMAGE,
    ),
    Refused(op("Pooling", kernel=(2,)), IMAGE, match="3 axes"),
    Refused(op("Pooling", kernel=(2, 2), pool_type="lp"), IMAGE, match="p_value"),
    Refused(
        op("Pooling", kernel=(2,), pad=(1,), pooling_convention="same"),
        (1, 1, 4),
        match="no padding",
    ),
    *(
        Case(
            op("contrib.AdaptiveAvgPooling2D", output_size=size),
            lambda x, size=size: adaptive_average(x, size),
            IMAGE,
        )
        for size in ((1, 1), (5, 2), (3, 4), (7, 6))
    ),
    resize(8, 4),
    resize(1, 6),
    resize(10, 3, scale_height=2, scale_width=0.5, align_corners=False),
    resize(9, 12, scale_height=2, scale_width=2, mode="odd_scale"),
    resize(6, 6, mode="to_even_up"),
    resize(5, 5, mode="to_odd_down"),
    Case(
        op("contrib.BilinearResize2D", mode="like"),
        lambda x, like: bilinear(x, 3, 7),
        IMAGE,
        constant((1, 1, 3, 7)),
    ),
    Refused(op("contrib.BilinearResize2D", height=0), IMAGE, match="positive"),
    Case(
        op("UpSampling", scale=2, sample_type="nearest"),
        lambda a, b: np.concatenate([enlarged(a, 2), enlarged(b, 4)], 1),
        (2, 3, 2, 4),
        (2, 1, 1, 2),
    ),
    Case(
        op("UpSampling", scale=3, sample_type="nearest", multi_input_mode="sum"),
        lambda a, b: enlarged(a, 3) + b,
        (1, 2, 1, 2),
        (1, 2, 3, 6),
    ),
    Case(
        op("UpSampling", scale=2, sample_type="bilinear", num_filter=3, num_args=2),
        lambda x, w: transposed(x, w, (2, 2), (1, 1), (0, 0), groups=3),
        IMAGE,
        positive(3, 1, 4, 4),
    ),
    *(
        Case(
            op("Pad", mode=mode, pad_width=sum(PAD_WIDTH, ())),
            lambda x, mode=mode: np.pad(x, PAD_WIDTH, mode),
            IMAGE,
        )
        for mode in ("constant", "edge", "reflect")
    ),
    Refused(
        op("pad", mode="reflect", pad_width=(0, 0, 0, 0, 5, 0, 0, 0)), IMAGE, match="too short"
    ),
    Case(op("Crop", h_w=(2, 3), offset=(1, 2)), lambda x: x[..., 1:3, 2:5], IMAGE),
    Case(
        op("Crop", center_crop=True),
        lambda x, like: x[..., 1:3, 1:5],
        IMAGE,
        constant((1, 1, 2, 4)),
    ),
    Refused(op("Crop", h_w=(5, 5), offset=(1, 0)), IMAGE, match="does not fit"),
]
