"""Layers in PyTorch. A rule takes the layer and its inputs, and gives the code of its result."""

from __future__ import annotations

from typing import Any

import numpy as np

from mxnet.base import MXNetNotImplementedError

from .graph import Layer, Rule
from .program import Code, Value, call, literal, unless


def _per_axis(setting: tuple[int, ...], default: int, rank: int) -> tuple[int, ...]:
    return setting * rank if len(setting) == 1 else setting or (default,) * rank


def _brief(setting: tuple[int, ...], default: int | None = None) -> Any:
    """One number, if that serves all axes."""
    return setting if len(set(setting)) > 1 else unless(default, setting[0]) if setting else None


def _require_channels_first(layer: Layer) -> None:
    if (layer.settings.get("layout") or "").endswith("C"):
        layer.require("layout")


def _geometry(layer: Layer) -> dict[str, Any]:
    _require_channels_first(layer)
    return {
        "stride": _brief(layer["stride"], 1),
        "padding": _brief(layer["pad"], 0),
        "dilation": _brief(layer["dilate"], 1),
        "groups": unless(1, layer["num_group"]),
    }


def _filters(
    layer: Layer, kind: str, x: Value, weight: Value, bias: Value | None, **settings: Any
) -> Value:
    sizes = x.shape[1], layer["num_filter"], _brief(layer["kernel"])
    constructor = call(kind, *sizes, **settings, bias=None if bias else False)
    return layer.module(constructor, {"weight": weight, "bias": bias})


def _convolution(layer: Layer, x: Value, weight: Value, bias: Value | None = None) -> str:
    rank, geometry = x.rank - 2, _geometry(layer)
    if not layer.has_parameters(weight, bias):
        return call(f"F.conv{rank}d", x, weight, bias, **geometry)
    return call(_filters(layer, f"nn.Conv{rank}d", x, weight, bias, **geometry), x)


def _deconvolution(layer: Layer, x: Value, weight: Value, bias: Value | None = None) -> str:
    if any(layer["target_shape"]):
        layer.require("target_shape")
    rank, geometry = x.rank - 2, _geometry(layer) | {"output_padding": _brief(layer["adj"], 0)}
    if not layer.has_parameters(weight, bias):
        return call(f"F.conv_transpose{rank}d", x, weight, bias, **geometry)
    return call(_filters(layer, f"nn.ConvTranspose{rank}d", x, weight, bias, **geometry), x)


def _deformable_convolution(
    layer: Layer, x: Value, offset: Value, mask: Value, weight: Value, bias: Value | None = None
) -> str:
    module = _filters(layer, "DeformableConv2d", x, weight, bias, **_geometry(layer))
    return call(module, x, offset, mask)


def _dense(layer: Layer, x: Value, weight: Value, bias: Value | None = None) -> str:
    rows: Any = x
    if layer["flatten"] and x.rank != 2:
        rows = Code(f"{x}.flatten(1)" if x.rank > 2 else f"{x}.unsqueeze(1)")
    if not layer.has_parameters(weight, bias) or (bias and bias.rank != 1):
        return call("F.linear", rows, weight, bias and Code(f"{bias}.flatten()"))
    constructor = call("nn.Linear", *weight.shape[::-1], bias=None if bias else False)
    return call(layer.module(constructor, {"weight": weight, "bias": bias}), rows)


def _embedding(layer: Layer, x: Value, weight: Value) -> str:
    rows = Code(f"{x}.long().clamp(0, {layer['input_dim'] - 1})")
    if not layer.has_parameters(weight) or weight.dtype.kind != "f":
        return f"{weight}[{rows}]"
    return call(layer.module(call("nn.Embedding", *weight.shape), {"weight": weight}), rows)


def _along(module: Value, x: Value, axis: int, wanted: int) -> str:
    if axis % x.rank == wanted % x.rank:
        return call(module, x)
    return f"{module}({x}.movedim({axis}, {wanted})).movedim({wanted}, {axis})"


def _image_rank(x: Value) -> int:
    if not 2 <= x.rank <= 5:
        raise MXNetNotImplementedError(f"PyTorch's layer takes 2 to 5 axes, not {x.rank}")
    return max(x.rank - 2, 1)


def _batch_norm(layer: Layer, x: Value, gamma: Value, beta: Value, mean: Value, var: Value) -> str:
    layer.require("output_mean_var")
    kind = "FrozenBatchNorm" if layer["use_global_stats"] else f"nn.BatchNorm{_image_rank(x)}d"
    # MXNet's momentum is the share of the old statistics, and PyTorch's that of the new.
    momentum = unless(0.1, round(1 - layer["momentum"], 7))
    eps = unless(1e-5, float(f"{layer['eps']:.7g}"))
    weight = np.ones(gamma.shape, gamma.dtype) if layer["fix_gamma"] else gamma
    module = layer.module(
        call(kind, gamma.shape[0], eps=eps, momentum=momentum),
        {"weight": weight, "bias": beta, "running_mean": mean, "running_var": var},
        frozen=("weight",) * layer["fix_gamma"],
    )
    return _along(module, x, layer.settings.get("axis", 1), 1)


def _layer_norm(layer: Layer, x: Value, gamma: Value, beta: Value) -> str:
    layer.require("output_mean_var")
    constructor = call("nn.LayerNorm", gamma.shape[0], eps=unless(1e-5, layer["eps"]))
    return _along(layer.module(constructor, {"weight": gamma, "bias": beta}), x, layer["axis"], -1)


def _instance_norm(layer: Layer, x: Value, gamma: Value, beta: Value) -> str:
    kind = f"nn.InstanceNorm{_image_rank(x)}d"
    constructor = call(kind, gamma.shape[0], eps=unless(1e-5, layer["eps"]), affine=True)
    return call(layer.module(constructor, {"weight": gamma, "bias": beta}), x)


def _l2_normalization(layer: Layer, x: Value) -> str:
    first = 2 if layer["mode"] == "spatial" else 1
    axes = (1,) if layer["mode"] == "channel" else tuple(range(first, x.rank))
    return f"{x} / torch.sqrt({x}.square().sum({axes}, keepdim=True) + {literal(layer['eps'])})"


def _local_response_norm(layer: Layer, x: Value) -> str:
    settings = {"alpha": layer["alpha"], "beta": layer["beta"], "k": layer["knorm"]}
    return call(layer.module(call("nn.LocalResponseNorm", layer["nsize"], **settings), {}), x)


_ACTIVATIONS = {
    "relu": "F.relu", "sigmoid": "torch.sigmoid", "tanh": "torch.tanh", "softrelu": "F.softplus",
    "softsign": "F.softsign", "log_sigmoid": "F.logsigmoid", "mish": "F.mish", "selu": "F.selu",
    "gelu": "F.gelu",
}  # fmt: skip


def _activation(layer: Layer, x: Value, gamma: Value | None = None) -> str:
    kind = layer["act_type"]
    if kind in ("leaky", "elu"):
        return call("F.elu" if kind == "elu" else "F.leaky_relu", x, layer["slope"])
    if gamma is None:
        if kind not in _ACTIVATIONS:
            layer.require("act_type")
        return call(_ACTIVATIONS[kind], x)
    if gamma.rank > 1:
        return f"torch.where({x} > 0, {x}, {gamma} * {x})"
    if not layer.has_parameters(gamma):
        return call("F.prelu", x, gamma)
    return call(layer.module(call("nn.PReLU", gamma.shape[0]), {"weight": gamma}), x)


def _dropout(layer: Layer, x: Value) -> str:
    always = layer["mode"] == "always"
    if not always and not layer["axes"]:
        return call(layer.module(call("nn.Dropout", layer["p"]), {}), x)
    shape = [1 if i in layer["axes"] else Code(f"{x}.shape[{i}]") for i in range(x.rank)]
    ones = call(f"{x}.new_ones", shape)
    return f"{x} * {call('F.dropout', ones, layer['p'], always or Code('self.training'))}"


def _pooling(layer: Layer, x: Value) -> str:
    _require_channels_first(layer)
    kind, rank, convention = layer["pool_type"], x.rank - 2, layer["pooling_convention"]
    if kind == "lp":
        layer.require("pool_type")
    if layer["global_pool"]:
        if kind == "sum":
            return call(f"{x}.sum", tuple(range(2, x.rank)), keepdim=True)
        return call(layer.module(f"nn.Adaptive{kind.title()}Pool{rank}d(1)", {}), x)
    kernel = layer["kernel"]
    stride, padding = _per_axis(layer["stride"], 1, rank), _per_axis(layer["pad"], 0, rank)
    counts_padding = unless(True, layer["count_include_pad"]) if kind == "avg" else None
    # PyTorch pads by at most half a window, and drops a window that starts beyond the image.
    is_native = all(
        2 * p <= k and (convention == "valid" or p + s <= k)
        for k, s, p in zip(kernel, stride, padding)
    )
    if not is_native or kind == "sum" or convention == "same":
        settings = kind, kernel, stride, padding, convention
        return call("pool", x, *settings, count_include_pad=counts_padding)
    constructor = call(
        f"nn.{kind.title()}Pool{rank}d",
        _brief(kernel),
        stride=_brief(stride),
        padding=_brief(padding, 0),
        ceil_mode=convention == "full" or None,
        count_include_pad=counts_padding,
    )
    return call(layer.module(constructor, {}), x)


def _bilinear_resize(layer: Layer, x: Value, like: Value | None = None) -> str:
    size: Any = Code(f"{like}.shape[2:]")
    if like is None:
        layer.require(mode="size")
        size = tuple(
            layer[side]
            if layer[f"scale_{side}"] is None
            else call("scaled_extent", Code(f"{x}.shape[{axis}]"), layer[f"scale_{side}"])
            for axis, side in ((2, "height"), (3, "width"))
        )
    return call("F.interpolate", x, size, mode="bilinear", align_corners=layer["align_corners"])


def _upsampling(layer: Layer, x: Value, *others: Value) -> str:
    scale = layer["scale"]
    if layer["sample_type"] == "bilinear":
        geometry = {"stride": scale, "padding": scale // 2, "groups": x.shape[1]}
        return call("F.conv_transpose2d", x, others[0], **geometry)
    size = Code(f"({x}.shape[2] * {scale}, {x}.shape[3] * {scale})")
    if not others:
        return call("F.interpolate", x, scale_factor=scale, mode="nearest-exact")
    parts = [call("F.interpolate", each, size, mode="nearest-exact") for each in (x, *others)]
    return " + ".join(parts) if layer["multi_input_mode"] == "sum" else call("torch.cat", parts, 1)


def _crop(layer: Layer, x: Value, like: Value | None = None) -> str:
    code = str(x)
    for axis, offset, given in zip((2, 3), layer["offset"], layer["h_w"]):
        size = f"{like}.shape[{axis}]" if like else given
        start = f"({x}.shape[{axis}] - {size}) // 2" if layer["center_crop"] else offset
        code += f".narrow({axis}, {start}, {size})"
    return code


def _pad(layer: Layer, x: Value) -> str:
    widths = layer["pad_width"]
    first = 4 if not any(widths[:4]) else 0
    last_first = tuple(n for i in range(len(widths) - 2, first - 1, -2) for n in widths[i : i + 2])
    if layer["mode"] == "constant":
        return call("F.pad", x, last_first, value=unless(0, layer["constant_value"]))
    return call("F.pad", x, last_first, mode=layer["mode"].replace("edge", "replicate"))


def _softmax(layer: Layer, x: Value, *_: Value) -> str:
    layer.require("use_length")
    scaled = Code(f"{x} / {literal(layer['temperature'])}") if layer["temperature"] else x
    function = "F.log_softmax" if layer.node._operator_name() == "log_softmax" else "F.softmax"
    return call(function, scaled, layer["axis"], dtype=unless(x.dtype, layer.result.dtype))


def _class_softmax(layer: Layer, x: Value, *_: Value) -> str:
    if layer.settings.get("multi_output") or layer.settings.get("mode") == "channel":
        return call("F.softmax", x, 1)
    if x.rank == 2 or layer.settings.get("preserve_shape", True):
        return call("F.softmax", x, -1)
    return f"F.softmax({x}.reshape(len({x}), -1), 1).reshape_as({x})"


_CELLS = {"lstm": ("LSTM", 4), "gru": ("GRU", 3), "rnn_tanh": ("RNN", 1), "rnn_relu": ("RNN", 1)}


def _recurrent_weights(layer: Layer, features: int) -> dict[str, np.ndarray]:
    """Cut from the flat parameters: all matrices, and then all biases. The gates' order agrees."""
    units, directions = layer["state_size"], ("", "_reverse")[: 1 + layer["bidirectional"]]
    rows = _CELLS[layer["mode"]][1] * units
    matrices: dict[str, tuple[int, ...]] = {}
    for i in range(layer["num_layers"]):
        for direction in directions:
            matrices[f"weight_ih_l{i}{direction}"] = (
                rows,
                len(directions) * units if i else features,
            )
            matrices[f"weight_hh_l{i}{direction}"] = rows, units
    shapes = matrices | {name.replace("weight", "bias"): (rows,) for name in matrices}
    pieces = np.split(layer.known_input(1), np.cumsum([np.prod(s) for s in shapes.values()]))
    return {name: piece.reshape(shape) for (name, shape), piece in zip(shapes.items(), pieces)}


def _recurrence(layer: Layer, x: Value, _: Value, *states: Value) -> None:
    layer.require("use_sequence_length", "projection_size", lstm_state_clip_min=None)
    kind = _CELLS[layer["mode"]][0]
    constructor = call(
        f"nn.{kind}",
        x.shape[2],
        layer["state_size"],
        num_layers=unless(1, layer["num_layers"]),
        nonlinearity="relu" if layer["mode"] == "rnn_relu" else None,
        dropout=unless(0, layer["p"]) if layer["num_layers"] > 1 else None,
        bidirectional=layer["bidirectional"] or None,
    )
    module = layer.module(constructor, _recurrent_weights(layer, x.shape[2]))
    starts_at_zero = all(state.placeholder in layer.graph.zeros for state in states)
    first = [] if starts_at_zero else [states if kind == "LSTM" else states[0]]
    output, *last = layer.results
    last_states = literal(tuple(last)) if len(last) > 1 else last[0] if last else "_"
    layer.assign(f"{output}, {last_states}", call(module, x, *first))


def _box_nms(layer: Layer, x: Value) -> str:
    layer.graph.sorts = True
    defaults = {
        "valid_thresh": 0, "topk": -1, "coord_start": 2, "score_index": 1, "id_index": -1,
        "background_id": -1, "force_suppress": False, "in_format": "corner", "out_format": "corner",
    }  # fmt: skip
    settings = {name: unless(default, layer[name]) for name, default in defaults.items()}
    return call("box_nms", x, layer["overlap_thresh"], **settings)


def _box_decode(layer: Layer, offsets: Value, anchors: Value) -> str:
    deviations = tuple(layer[f"std{i}"] for i in range(4))
    return call("box_decode", offsets, anchors, deviations, layer["clip"], layer["format"])


def _roi_align(layer: Layer, images: Value, regions: Value) -> str:
    layer.require("position_sensitive")
    settings = layer.result.shape[2:], layer["spatial_scale"], layer["sample_ratio"]
    return call("roi_align", images, regions, *settings, aligned=layer["aligned"] or None)


RULES: dict[str, Rule] = {
    "Convolution": _convolution,
    "Deconvolution": _deconvolution,
    "_contrib_ModulatedDeformableConvolution": _deformable_convolution,
    "FullyConnected": _dense,
    "Embedding": _embedding,
    **dict.fromkeys(("BatchNorm", "BatchNorm_v1", "_contrib_SyncBatchNorm"), _batch_norm),
    "_contrib_BatchNormWithReLU": lambda *operands: f"F.relu({_batch_norm(*operands)})",
    "LayerNorm": _layer_norm,
    "InstanceNorm": _instance_norm,
    "L2Normalization": _l2_normalization,
    "LRN": _local_response_norm,
    "Activation": _activation,
    "LeakyReLU": _activation,
    "Dropout": _dropout,
    "Pooling": _pooling,
    "_contrib_AdaptiveAvgPooling2D": lambda layer, x: call(
        layer.module(call("nn.AdaptiveAvgPool2d", _brief(layer.result.shape[2:])), {}), x
    ),
    "_contrib_BilinearResize2D": _bilinear_resize,
    "UpSampling": _upsampling,
    "Crop": _crop,
    "Pad": _pad,
    "softmax": _softmax,
    "log_softmax": _softmax,
    "SoftmaxActivation": _class_softmax,
    "SoftmaxOutput": _class_softmax,
    "LogisticRegressionOutput": lambda layer, x, _: f"torch.sigmoid({x})",
    **dict.fromkeys(
        ("LinearRegressionOutput", "MAERegressionOutput", "SVMOutput", "MakeLoss", "make_loss"),
        lambda layer, x, *_: x,
    ),
    "RNN": _recurrence,
    "_contrib_box_nms": _box_nms,
    "_contrib_box_decode": _box_decode,
    "_contrib_ROIAlign": _roi_align,
}
