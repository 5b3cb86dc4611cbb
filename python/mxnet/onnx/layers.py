"""The few operators that ONNX has a node for, but that the engine composes from many primitives.

A rule takes the layer and its inputs, and gives its outputs. For settings that the ONNX node lacks
it gives None, and the primitives are translated instead.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._core import Formula
from .builder import INT64, Builder, Shape, Size, Value

Outputs = list[Value] | None


@dataclass
class Layer:
    graph: Builder
    settings: Mapping[str, Any]
    shapes: list[Shape]  # of its outputs
    # The elements of an input, by position, if parameters alone decide them.
    known_input: Callable[[int], np.ndarray | None]

    def __getitem__(self, name: str) -> Any:
        return self.settings[name]

    @property
    def has_channels_first(self) -> bool:
        return not (self.settings.get("layout") or "").endswith("C")


def _batch_norm(layer: Layer, x: Value, gamma: Value, *others: Value) -> Outputs:
    rank, axis = len(x.shape), layer.settings.get("axis", 1)
    if len(layer.shapes) > 1 or rank < 2 or axis % rank != 1:
        return None
    if layer["fix_gamma"]:
        if isinstance(gamma.shape[0], Formula):
            return None
        gamma = layer.graph.constant(np.ones(gamma.shape[0], gamma.dtype), role="ones")
    return [x.apply("BatchNormalization", gamma, *others, epsilon=layer["eps"])]


def _batch_norm_with_relu(layer: Layer, *inputs: Value) -> Outputs:
    outputs = _batch_norm(layer, *inputs)
    return outputs and [outputs[0].apply("Relu")]


def _instance_norm(layer: Layer, x: Value, gamma: Value, beta: Value) -> Outputs:
    if gamma.dtype != x.dtype or beta.dtype != x.dtype:
        return None
    return [x.apply("InstanceNormalization", gamma, beta, epsilon=layer["eps"])]


def _local_response_norm(layer: Layer, x: Value) -> Outputs:
    if len(x.shape) != 4:
        return None
    settings = {"alpha": layer["alpha"], "beta": layer["beta"], "bias": layer["knorm"]}
    return [x.apply("LRN", size=layer["nsize"], **settings)]


def _exponential_unit(layer: Layer, x: Value, *_: Value) -> Outputs:
    if layer["act_type"] == "elu":
        return [x.apply("Elu", alpha=layer["slope"])]
    return [x.apply("Selu")] if layer["act_type"] == "selu" else None


def _global_pooling(layer: Layer, x: Value) -> Outputs:
    op = {"max": "GlobalMaxPool", "avg": "GlobalAveragePool"}.get(layer["pool_type"])
    return [x.apply(op)] if op and layer["global_pool"] and layer.has_channels_first else None


def _adaptive_pooling(layer: Layer, x: Value) -> Outputs:
    return [x.apply("GlobalAveragePool")] if layer.shapes[0][2:] == (1, 1) else None


def _upsampling(layer: Layer, x: Value, *others: Value) -> Outputs:
    if others or x.dtype.kind != "f":
        return None
    scales = layer.graph.constant([1, 1, layer["scale"], layer["scale"]], np.float32)
    how: dict[str, Any] = {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
    return [x.apply("Resize", None, scales, mode="nearest", **how)]


def _bilinear_resize(layer: Layer, x: Value, *_: Value) -> Outputs:
    corners = "align_corners" if layer["align_corners"] else "pytorch_half_pixel"
    size = layer.shapes[0]
    return [
        x.apply("Resize", None, None, size, mode="linear", coordinate_transformation_mode=corners)
    ]


def _pad(layer: Layer, x: Value) -> Outputs:
    widths = layer["pad_width"]
    if layer["mode"] == "constant" or not widths or x.dtype.kind != "f":
        return None
    return [x.apply("Pad", [*widths[::2], *widths[1::2]], mode=layer["mode"])]


def _on_existing_images(
    images: Value, regions: Value, pool: Callable[[Value, Value], Value]
) -> list[Value]:
    """Gives `pool` each region's image and corners. A region of no image gets zeros."""
    graph = images.graph
    regions = graph.cast(regions, images.dtype)
    wanted = regions.apply("Gather", graph.scalar(0), axis=1)
    image = graph.cast(wanted, INT64).apply("Clip", 0, images.shape[0] - 1)
    exists = ~(wanted < 0) & (wanted < images.shape[0])
    bins = pool(image, regions.apply("Slice", [1], [5], [1]))
    return [exists.apply("Unsqueeze", [1, 2, 3]).choose(bins, 0)]


def _roi_align(layer: Layer, images: Value, regions: Value) -> Outputs:
    if layer["position_sensitive"]:
        return None
    settings = {
        "coordinate_transformation_mode": "half_pixel" if layer["aligned"] else "output_half_pixel",
        "output_height": layer.shapes[0][2],
        "output_width": layer.shapes[0][3],
        "sampling_ratio": max(layer["sample_ratio"], 0),
        "spatial_scale": layer["spatial_scale"],
    }
    if layer.graph.opset < 16 and not layer["aligned"]:  # which is all that the node then does
        del settings["coordinate_transformation_mode"]
    return _on_existing_images(
        images, regions, lambda image, corners: images.apply("RoiAlign", corners, image, **settings)
    )


def _roi_pooling(layer: Layer, images: Value, regions: Value) -> Outputs:
    if images.dtype not in (np.float16, np.float32):  # runtimes have the node only for float32
        return None
    graph, wide = layer.graph, layer.graph.cast(images, np.float32)
    settings = {"pooled_shape": layer.shapes[0][2:], "spatial_scale": layer["spatial_scale"]}

    def pool(image: Value, corners: Value) -> Value:
        column = graph.cast(image, wide.dtype).apply("Unsqueeze", [1])
        return wide.apply("MaxRoiPool", graph.concatenate([column, corners], 1), **settings)

    return [graph.cast(_on_existing_images(wide, regions, pool)[0], images.dtype)]


# The ONNX operator, and which of MXNet's gates it wants in each place.
_CELLS = {
    "lstm": ("LSTM", [0, 3, 1, 2]),
    "gru": ("GRU", [1, 0, 2]),
    "rnn_tanh": ("RNN", [0]),
    "rnn_relu": ("RNN", [0]),
}


def _recurrent_weights(layer: Layer, parameters: Value, features: Size) -> list[list[Value]]:
    """The input weight, hidden weight and biases of each layer, cut from the flat parameters."""
    graph, known = layer.graph, layer.known_input(1)
    gates, units = _CELLS[layer["mode"]][1], layer["state_size"]
    directions, depth = 1 + layer["bidirectional"], layer["num_layers"]
    assert isinstance(features, int) and isinstance(parameters.shape[0], int)
    source = np.arange(parameters.shape[0]) if known is None else known
    taken = 0

    def take(*columns: int) -> np.ndarray:
        nonlocal taken
        count = len(gates) * units * int(np.prod(columns))
        piece = source[taken : taken + count].reshape(len(gates), -1)
        taken += count
        return piece[gates].reshape(-1, *columns)

    def value(pieces: Any, role: str) -> Value:
        table = graph.constant(np.stack(pieces), role=role)
        return parameters.apply("Gather", table) if known is None else table

    widths = [features] + [directions * units] * (depth - 1)
    weights = [[(take(width), take(units)) for _ in range(directions)] for width in widths]
    biases = [[np.concatenate([take(), take()]) for _ in range(directions)] for _ in widths]
    roles = ("i2h_weight", "h2h_weight", "bias")
    return [
        [value(pieces, f"l{i}_{role}") for pieces, role in zip((*zip(*pairs), bias), roles)]
        for i, (pairs, bias) in enumerate(zip(weights, biases))
    ]


def _recurrence(layer: Layer, x: Value, parameters: Value, *states: Value) -> Outputs:
    is_plain = layer["projection_size"] is None and layer["lstm_state_clip_min"] is None
    if not is_plain or x.dtype == np.float64 or isinstance(x.shape[2], Formula):
        return None
    graph, op, lengths = layer.graph, _CELLS[layer["mode"]][0], None
    if layer["use_sequence_length"]:
        lengths, states = graph.cast(states[-1], np.int32), states[:-1]
    directions = 1 + layer["bidirectional"]
    settings: dict[str, Any] = {"hidden_size": layer["state_size"]}
    settings["direction"] = "bidirectional" if directions == 2 else "forward"
    if op == "GRU":
        settings["linear_before_reset"] = 1
    elif op == "RNN":
        settings["activations"] = [layer["mode"].removeprefix("rnn_").title()] * directions
    last_states = []
    for i, weights in enumerate(_recurrent_weights(layer, parameters, x.shape[2])):
        own = [i * directions], [(i + 1) * directions], [0]
        first = [s.apply("Slice", *own) if layer["num_layers"] > 1 else s for s in states]
        dtypes = [x.dtype] * (1 + len(states))
        x, *last = graph.nodes_of(op, [x, *weights, lengths, *first], dtypes, **settings)
        if lengths is not None:  # ONNX gives an empty sequence zeros for its last states
            has_steps = (lengths > 0).apply("Unsqueeze", [1])
            last = [has_steps.choose(*pair) for pair in zip(last, first)]
        last_states.append(last)
        if directions == 1:
            x = x.apply("Squeeze", [1])
        else:
            x = x.apply("Transpose", perm=[0, 2, 1, 3]).apply("Reshape", [0, 0, -1])
    return [x, *(graph.concatenate(parts, 0) for parts in zip(*last_states))][: len(layer.shapes)]


RULES: dict[str, Callable[..., Outputs]] = {
    "BatchNorm": _batch_norm,
    "BatchNorm_v1": _batch_norm,
    "_contrib_SyncBatchNorm": _batch_norm,
    "_contrib_BatchNormWithReLU": _batch_norm_with_relu,
    "InstanceNorm": _instance_norm,
    "LRN": _local_response_norm,
    "LeakyReLU": _exponential_unit,
    "Pooling": _global_pooling,
    "_contrib_AdaptiveAvgPooling2D": _adaptive_pooling,
    "UpSampling": _upsampling,
    "_contrib_BilinearResize2D": _bilinear_resize,
    "Pad": _pad,
    "_contrib_ROIAlign": _roi_align,
    "ROIPooling": _roi_pooling,
    "RNN": _recurrence,
    "shape_array": lambda layer, x: [layer.graph.vector(x.shape)],
}
