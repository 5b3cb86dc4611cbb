"""The everyday operators of `./dev bench operators`, as MXNet and PyTorch spell them."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

Draw = Callable[[np.random.Generator], np.ndarray]


@dataclass(frozen=True)
class Input:
    draw: Draw
    has_gradient: bool = True
    is_position: bool = False  # float32 for MXNet, and int64 for PyTorch
    is_sparse: bool = False


def normal(*shape: int, dtype: str = "float32") -> Input:
    return Input(lambda rng: rng.standard_normal(shape, "float32").astype(dtype))


def uniform(low: float, high: float, *shape: int) -> Input:
    return Input(lambda rng: rng.uniform(low, high, shape).astype("float32"))


def positions(low: int, high: int, *shape: int) -> Input:
    return Input(lambda rng: rng.integers(low, high, shape), False, is_position=True)


def mask(*shape: int) -> Input:
    return Input(lambda rng: (rng.random(shape) < 0.5).astype("float32"), False)


def constant(value: float, *shape: int) -> Input:
    return Input(lambda rng: np.full(shape, value, "float32"), False)


def distinct(*shape: int) -> Input:
    """Without ties, which libraries break in different ways."""
    return Input(lambda rng: rng.permutation(np.prod(shape)).reshape(shape).astype("float32"))


def csr(density: float, *shape: int) -> Input:
    def draw(rng: np.random.Generator) -> np.ndarray:
        values = rng.random(shape, "float32") / density
        return np.where(values < 1, values, 0)

    return Input(draw, False, is_sparse=True)


def positive_definite(*shape: int) -> Input:
    def draw(rng: np.random.Generator) -> np.ndarray:
        x = rng.uniform(-1, 1, shape) / shape[-1]
        return (x + x.swapaxes(-1, -2) + 2 * np.eye(shape[-1])).astype("float32")

    return Input(draw)


class Row:
    """`mxnet(mx.nd, *inputs)` and `torch(torch, *inputs)`. A shape stands for normal values."""

    def __init__(
        self,
        mxnet: Callable[..., Any],
        torch: Callable[..., Any],
        *inputs: Input | tuple[int, ...],
        gradient: bool = True,
        numpy: bool = False,  # `mxnet` gets `mx.np` and its arrays
        is_random: bool = False,
    ) -> None:
        self.mxnet, self.torch = mxnet, torch
        self.inputs = [normal(*x) if isinstance(x, tuple) else x for x in inputs]
        self.gradient, self.numpy, self.is_random = gradient, numpy, is_random


MATRIX = (1024, 1024)
IMAGES = (16, 64, 56, 56)
SMALL_IMAGES = (8, 64, 28, 28)
TOKENS = (16, 128, 512)
POSITIVE = uniform(0.5, 8, *MATRIX)


def alike(name: str, torch_name: str, *inputs: Any, **options: bool) -> Row:
    return Row(
        lambda F, *x: getattr(F, name)(*x),
        lambda t, *x: getattr(t, torch_name)(*x),
        *inputs,
        **options,
    )


def layer(
    name: str,
    settings: dict[str, Any],
    torch_name: str,
    torch_settings: dict[str, Any],
    *inputs: Any,
    **options: bool,
) -> Row:
    return Row(
        lambda F, *x: getattr(F.contrib if hasattr(F.contrib, name) else F, name)(*x, **settings),
        lambda t, *x: getattr(t.nn.functional, torch_name)(*x, **torch_settings),
        *inputs,
        **options,
    )


def convolution(
    data: tuple[int, ...], weight: tuple[int, ...], stride: int = 1, dtype: str = "float32"
) -> Row:
    rank, groups, padding = len(data) - 2, data[1] // weight[1], weight[2] // 2
    settings = {"kernel": weight[2:], "stride": (stride,) * rank, "pad": (padding,) * rank}
    return layer(
        "Convolution",
        {**settings, "num_filter": weight[0], "num_group": groups, "no_bias": True},
        f"conv{rank}d",
        {"stride": stride, "padding": padding, "groups": groups},
        normal(*data, dtype=dtype),
        normal(*weight, dtype=dtype),
    )


def padding(mode: str, torch_mode: str) -> Row:
    settings = {"mode": mode, "pad_width": (0, 0, 0, 0, 3, 3, 3, 3)}
    return layer("pad", settings, "pad", {"pad": (3, 3, 3, 3), "mode": torch_mode}, IMAGES)


def adaptive_pooling(data: tuple[int, ...], size: int) -> Row:
    settings = {"output_size": (size, size)}
    return layer("AdaptiveAvgPooling2D", settings, "adaptive_avg_pool2d", settings, data)


def bilinear_resize(data: tuple[int, ...], size: int) -> Row:
    settings = {"size": (size, size), "mode": "bilinear", "align_corners": True}
    return layer("BilinearResize2D", {"height": size, "width": size}, "interpolate", settings, data)


ELEMENTWISE = {
    "add": alike("elemwise_add", "add", MATRIX, MATRIX),
    "add, float16": alike("add", "add", *[normal(*MATRIX, dtype="float16")] * 2, gradient=False),
    "add, int64": Row(
        lambda F, x: x + x,
        lambda t, x: x + x,
        Input(lambda rng: rng.integers(0, 99, MATRIX)),
        gradient=False,
    ),
    "add, broadcast": alike("broadcast_add", "add", IMAGES, (1, 64, 1, 1)),
    "multiply, broadcast": alike("broadcast_mul", "mul", TOKENS, (16, 128, 1)),
    "divide": alike("elemwise_div", "div", MATRIX, POSITIVE),
    "maximum": alike("broadcast_maximum", "maximum", MATRIX, MATRIX),
    "power": alike("broadcast_power", "pow", POSITIVE, MATRIX),
    "cube": Row(lambda F, x: x**3, lambda t, x: x**3, MATRIX),
    "modulo": alike("broadcast_mod", "remainder", MATRIX, POSITIVE, gradient=False),
    **{name: alike(name, name, MATRIX) for name in ("relu", "sigmoid", "tanh", "exp", "erf")},
    **{name: alike(name, name, MATRIX) for name in ("abs", "sin", "arctan", "sinh")},
    **{name: alike(name, name, POSITIVE) for name in ("log", "log2", "sqrt")},
    "exp, float64": alike("exp", "exp", normal(*MATRIX, dtype="float64"), gradient=False),
    "tanh, float64": alike("tanh", "tanh", normal(*MATRIX, dtype="float64")),
    "gammaln": alike("gammaln", "lgamma", POSITIVE),
    "erfinv": alike("erfinv", "erfinv", uniform(-0.99, 0.99, *MATRIX), gradient=False),
    "gelu": layer("LeakyReLU", {"act_type": "gelu"}, "gelu", {}, TOKENS),
    "elu": layer("LeakyReLU", {"act_type": "elu", "slope": 1}, "elu", {}, TOKENS),
    "prelu": layer("LeakyReLU", {"act_type": "prelu"}, "prelu", {}, IMAGES, (64,)),
    "softplus": layer("Activation", {"act_type": "softrelu"}, "softplus", {}, MATRIX),
    "clip": Row(lambda F, x: x.clip(-1, 1), lambda t, x: x.clip(-1, 1), MATRIX),
    "where": Row(
        lambda F, c, a, b: F.where(c, a, b),
        lambda t, c, a, b: t.where(c != 0, a, b),
        mask(*MATRIX),
        MATRIX,
        MATRIX,
    ),
    "cast to float16": Row(
        lambda F, x: x.astype("float16"), lambda t, x: x.half(), MATRIX, gradient=False
    ),
    "dropout": layer("Dropout", {"p": 0.1}, "dropout", {"p": 0.1}, TOKENS, is_random=True),
}

REDUCTIONS = {
    "sum": alike("sum", "sum", IMAGES, gradient=False),
    "sum, first axis": Row(lambda F, x: x.sum(0), lambda t, x: x.sum(0), MATRIX),
    "mean, last axis": Row(lambda F, x: x.mean(-1), lambda t, x: x.mean(-1), TOKENS),
    "max, last axis": Row(lambda F, x: x.max(-1), lambda t, x: x.amax(-1), TOKENS),
    "prod": Row(lambda F, x: x.prod(1), lambda t, x: x.prod(1), uniform(0.99, 1.01, *MATRIX)),
    "argmax": Row(lambda F, x: x.argmax(1), lambda t, x: x.argmax(1), MATRIX, gradient=False),
    "norm": alike("norm", "norm", MATRIX, gradient=False),
    "norm, last axis": Row(lambda F, x: x.norm(axis=-1), lambda t, x: x.norm(dim=-1), TOKENS),
    "variance": Row(lambda F, x: x.var(1), lambda t, x: x.var(1, correction=0), MATRIX, numpy=True),
    "cumsum": Row(lambda F, x: F.cumsum(x, axis=1), lambda t, x: x.cumsum(1), MATRIX),
    "softmax": layer("softmax", {}, "softmax", {"dim": -1}, TOKENS),
    "log_softmax": layer("log_softmax", {}, "log_softmax", {"dim": -1}, (128, 10000)),
    "sort": Row(lambda F, x: x.sort(), lambda t, x: x.sort().values, (256, 1024), gradient=False),
    "argsort, one line": alike("argsort", "argsort", distinct(200_000), gradient=False),
    "topk": Row(
        lambda F, x: x.topk(k=10, ret_typ="value"),
        lambda t, x: x.topk(10).values,
        (128, 10000),
        gradient=False,
    ),
    "unique": alike("unique", "unique", positions(0, 5000, 200_000), gradient=False, numpy=True),
}

MOVES = {
    "transpose": Row(lambda F, x: x.T + 1, lambda t, x: x.T.contiguous() + 1, MATRIX),
    "concat": Row(lambda F, *x: F.concat(*x), lambda t, *x: t.cat(x, 1), *[SMALL_IMAGES] * 4),
    "stack": Row(
        lambda F, *x: F.stack(*x, axis=-1), lambda t, *x: t.stack(x, -1), *[(512, 512)] * 3
    ),
    "tile": Row(lambda F, x: x.tile((4, 4)), lambda t, x: x.tile((4, 4)), (256, 256)),
    "repeat": Row(lambda F, x: x.repeat(4, 1), lambda t, x: x.repeat_interleave(4, 1), (512, 512)),
    "pad, constant": padding("constant", "constant"),
    "pad, reflect": padding("reflect", "reflect"),
    "pad, edge": padding("edge", "replicate"),
    "take": Row(
        lambda F, x, i: x.take(i),
        lambda t, x, i: x.index_select(0, i),
        (10000, 256),
        positions(0, 10000, 4096),
    ),
    "take, last axis": Row(
        lambda F, x, i: x.take(i, axis=1),
        lambda t, x, i: x.index_select(1, i),
        MATRIX,
        positions(0, 1024, 512),
    ),
    "pick": Row(
        lambda F, x, i: x.pick(i),
        lambda t, x, i: x.gather(1, i[:, None]),
        (2048, 1000),
        positions(0, 1000, 2048),
    ),
    "gather_nd": Row(
        lambda F, x, i: F.gather_nd(x, i),
        lambda t, x, i: x[i[0], i[1]],
        MATRIX,
        positions(0, 1024, 2, 200_000),
    ),
    "one_hot": Row(
        lambda F, i: i.one_hot(1000),
        lambda t, i: t.nn.functional.one_hot(i, 1000),
        positions(0, 1000, 2048),
        gradient=False,
    ),
    "boolean mask": Row(
        lambda F, x: x[x > 0], lambda t, x: x[x > 0], MATRIX, gradient=False, numpy=True
    ),
    "boolean mask, rows": Row(
        lambda F, x, m: F.contrib.boolean_mask(x, m),
        lambda t, x, m: x[m != 0],
        (20000, 64),
        mask(20000),
    ),
}

PRODUCTS = {
    "dot": alike("dot", "mm", (512, 512), (512, 512)),
    "dot, float64": alike("dot", "mm", *[normal(384, 384, dtype="float64")] * 2),
    "dot, csr": alike("dot", "mm", csr(0.01, 2000, 4000), (4000, 128), gradient=False),
    "batch_dot": alike("batch_dot", "bmm", (64, 128, 64), (64, 64, 128)),
    "convolution": convolution(SMALL_IMAGES, (64, 64, 3, 3)),
    "convolution, depthwise": convolution(SMALL_IMAGES, (64, 1, 3, 3)),
    "convolution, 1-d": convolution((16, 64, 256), (64, 64, 5)),
    "convolution, 3-d": convolution((2, 16, 12, 24, 24), (16, 16, 3, 3, 3)),
    "convolution, float64": convolution((8, 32, 28, 28), (32, 32, 3, 3), dtype="float64"),
    "deconvolution": layer(
        "Deconvolution",
        {"kernel": (4, 4), "stride": (2, 2), "pad": (1, 1), "num_filter": 32},
        "conv_transpose2d",
        {"stride": 2, "padding": 1},
        SMALL_IMAGES,
        (64, 32, 4, 4),
    ),
    **{
        name: Row(
            lambda F, x: F.linalg.inverse(x),
            lambda t, x: x.inverse(),
            positive_definite(*shape),
            gradient=False,
        )
        for name, shape in {"inverse": (512, 512), "inverse, batch": (256, 32, 32)}.items()
    },
    "cholesky": Row(
        lambda F, x: F.linalg.potrf(x),
        lambda t, x: t.linalg.cholesky(x),
        positive_definite(512, 512),
        gradient=False,
    ),
    "triangular solve": Row(
        lambda F, a, b: F.linalg.trsm(a, b),
        lambda t, a, b: t.linalg.solve_triangular(a, b, upper=False),
        positive_definite(512, 512),
        (512, 512),
        gradient=False,
    ),
}

LAYERS = {
    "batch norm": Row(
        lambda F, *x: F.BatchNorm(*x, fix_gamma=False, eps=1e-5),
        lambda t, x, w, b, m, v: t.nn.functional.batch_norm(x, m, v, w, b, True),
        IMAGES,
        (64,),
        (64,),
        constant(0, 64),
        constant(1, 64),
    ),
    "layer norm": Row(
        lambda F, *x: F.LayerNorm(*x),
        lambda t, x, w, b: t.layer_norm(x, (512,), w, b),
        TOKENS,
        (512,),
        (512,),
    ),
    "group norm": Row(
        lambda F, *x: F.GroupNorm(*x, num_groups=8),
        lambda t, x, w, b: t.group_norm(x, 8, w.repeat_interleave(8), b.repeat_interleave(8)),
        IMAGES,
        (8,),
        (8,),
    ),
    "instance norm": Row(
        lambda F, *x: F.InstanceNorm(*x, eps=1e-5),
        lambda t, x, w, b: t.nn.functional.instance_norm(x, weight=w, bias=b),
        IMAGES,
        (64,),
        (64,),
    ),
    "l2 normalization": layer("L2Normalization", {}, "normalize", {}, MATRIX),
    "lrn": layer("LRN", {"nsize": 5}, "local_response_norm", {"size": 5, "k": 2}, SMALL_IMAGES),
    "max pooling": layer(
        "Pooling",
        {"kernel": (3, 3), "stride": (2, 2), "pad": (1, 1)},
        "max_pool2d",
        {"kernel_size": 3, "stride": 2, "padding": 1},
        IMAGES,
    ),
    "average pooling": layer(
        "Pooling",
        {"kernel": (2, 2), "stride": (2, 2), "pool_type": "avg"},
        "avg_pool2d",
        {"kernel_size": 2},
        IMAGES,
    ),
    "adaptive pooling": adaptive_pooling(IMAGES, 7),
    "adaptive pooling, uneven": adaptive_pooling(IMAGES, 6),
    "bilinear resize": bilinear_resize(SMALL_IMAGES, 56),
    "bilinear resize, pictures": bilinear_resize((8, 3, 300, 300), 224),
    "nearest upsampling": layer(
        "UpSampling",
        {"scale": 2, "sample_type": "nearest"},
        "interpolate",
        {"scale_factor": 2},
        SMALL_IMAGES,
    ),
    "bilinear sampler": Row(
        lambda F, x, grid: F.BilinearSampler(x, grid),
        lambda t, x, grid: t.grid_sampler(x, grid.permute(0, 2, 3, 1), 0, 0, True),
        (8, 16, 64, 64),
        uniform(-1, 1, 8, 2, 64, 64),
    ),
    "ctc loss": Row(
        lambda F, x, labels: F.ctc_loss(x, labels),
        lambda t, x, labels: t.nn.functional.ctc_loss(
            x.log_softmax(2), labels, [100] * 32, [20] * 32, reduction="none"
        ),
        (100, 32, 50),
        positions(1, 50, 32, 20),
    ),
}

ROWS = ELEMENTWISE | REDUCTIONS | MOVES | PRODUCTS | LAYERS

# A step of training, which has code of its own for each library.
EMBEDDING = "embedding with Adam"
