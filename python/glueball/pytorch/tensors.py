"""Operators that make, reshape, cut and index arrays, in PyTorch.

Extents are read from tensors at run time, never from the example, so any size works.
"""

from __future__ import annotations

import functools
from typing import Any

from .arithmetic import with_an_axis
from .graph import Layer, Rule
from .program import Code, Value, call, literal, unless


def _extents(x: Value) -> list[str]:
    return [f"{x}.shape[{axis}]" for axis in range(x.rank)]


def _sized(method: str, extents: Any) -> str:
    return f"{method}({', '.join(map(str, extents))})"


def _reshape(layer: Layer, x: Value) -> str:
    layer.require("target_shape")
    step = -1 if layer["reverse"] else 1
    extents, codes = iter(_extents(x)[::step]), iter(layer["shape"][::step])
    shape: list[Any] = []
    for code in codes:
        if code == 0:
            shape.append(next(extents))
        elif code == -2:
            shape += extents
        elif code == -3:
            shape.append(f"{next(extents)} * {next(extents)}")
        elif code == -4:
            whole, pair = next(extents), (next(codes), next(codes))
            rest = whole if max(pair) == 1 else f"{whole} // {max(pair)}"
            shape += [rest if part == -1 else part for part in pair]
        else:
            shape.append(code)
            next(extents, None)
    return _sized(f"{x}.reshape", shape[::step])


def _reshape_like(layer: Layer, x: Value, like: Value) -> str:
    if all(setting is None for setting in layer.settings.values()):
        return f"{x}.reshape_as({like})"
    shape = _extents(x)
    borrowed = _extents(like)[layer["rhs_begin"] : layer["rhs_end"]]
    shape[layer["lhs_begin"] : layer["lhs_end"]] = borrowed
    return _sized(f"{x}.reshape", shape)


def _squeeze(layer: Layer, x: Value) -> str:
    axes = layer["axis"]
    if axes is None:
        return f"torch.atleast_1d({x}.squeeze())"
    return with_an_axis(layer, _sized(f"{x}.squeeze", axes), x.rank - len(axes))


def _subscript(x: Any, ranges: dict[int, str]) -> str:
    """`ranges` are by axes that count from the front."""
    return f"{x}[{', '.join(ranges.get(axis, ':') for axis in range(max(ranges, default=0) + 1))}]"


def _range(begin: Any, end: Any, step: Any = None) -> str:
    return f"{begin or ''}:{'' if end is None else end}" + (f":{step}" if unless(1, step) else "")


def _slice(layer: Layer, x: Value) -> str:
    steps = layer["step"] or (None,) * len(layer["begin"])
    if any(step and step < 0 for step in steps):
        layer.require("step")
    return _subscript(x, dict(enumerate(map(_range, layer["begin"], layer["end"], steps))))


def _slice_axis(layer: Layer, x: Value) -> str:
    axis, taken = layer["axis"] % x.rank, _range(layer["begin"], layer["end"])
    return f"{x}[..., {taken}]" if axis == x.rank - 1 > 1 else _subscript(x, {axis: taken})


def _slice_like(layer: Layer, x: Value, like: Value) -> str:
    axes = layer["axes"] or range(x.rank)
    return _subscript(x, {a % x.rank: f":{like}.shape[{a % x.rank}]" for a in axes})


def _split(layer: Layer, x: Value) -> None:
    count, axis = len(layer.results), layer["axis"]
    squeezes = layer["squeeze_axis"] and x.rank > 1
    code = call(f"{x}.unbind", axis) if squeezes else call(f"{x}.chunk", count, axis)
    layer.assign(", ".join(map(str, layer.results)) + "," * (count == 1), code)


def _expand(x: Value, extents: dict[int, Any]) -> str:
    by_axis = {axis % x.rank: extent for axis, extent in extents.items()}
    return _sized(f"{x}.expand", (by_axis.get(axis) or -1 for axis in range(x.rank)))


def _broadcast_like(layer: Layer, x: Value, like: Value) -> str:
    if layer["lhs_axes"] is None:
        return f"{x}.expand_as({like})"
    pairs = zip(layer["lhs_axes"], layer["rhs_axes"])
    return _expand(x, {own: f"{like}.shape[{other}]" for own, other in pairs})


def _filled(layer: Layer, number: float | None = None) -> str:
    given = layer["shape"]
    shape = tuple(n if n > 0 else layer.open_extent(axis) for axis, n in enumerate(given))
    if not given:
        shape = tuple(map(layer.open_extent, range(layer.result.rank)))
    where = {"dtype": unless("float32", layer.result.dtype), "device": layer.device}
    if number == 0:
        layer.graph.zeros.add(layer.result.placeholder)
        return call("torch.zeros", shape, **where)
    where["dtype"] = layer.result.dtype
    return call("torch.full", shape, number or layer["value"], **where)


def _repeated(code: str, count: int) -> str:
    return code if count == 1 else f"({code}).repeat_interleave({count})"


def _arange(layer: Layer) -> str:
    layer.require("infer_range")
    start, stop = (0, layer["start"]) if layer["stop"] is None else (layer["start"], layer["stop"])
    where = {"dtype": layer.result.dtype, "device": layer.device}
    return _repeated(call("torch.arange", start, stop, layer["step"], **where), layer["repeat"])


def _arange_like(layer: Layer, x: Value) -> str:
    layer.require(repeat=1)
    count = Code(f"{x}.numel()" if layer["axis"] is None else f"{x}.shape[{layer['axis']}]")
    code: str = call("torch.arange", count, dtype=x.dtype, device=Code(f"{x}.device"))
    if (layer["start"], layer["step"]) != (0, 1):
        code = layer.cast(f"{code} * {literal(layer['step'])} + {literal(layer['start'])}")
    return f"{code}.reshape_as({x})" if layer["axis"] is None else code


def _positions(layer: Layer, indices: Value, extent: str) -> str:
    if layer["mode"] == "wrap":
        return f"({indices}.long() % {extent})"
    return f"{indices}.long()" + f".clamp(0, {extent} - 1)" * (layer["mode"] == "clip")


def _take(layer: Layer, x: Value, indices: Value) -> str:
    axis = layer["axis"] % x.rank
    return _subscript(x, {axis: _positions(layer, indices, f"{x}.shape[{axis}]")})


def _pick(layer: Layer, x: Value, indices: Value) -> str:
    if layer["axis"] is None:
        layer.require(axis=-1)
    axis = layer["axis"] % x.rank
    shape = [1 if i == axis else extent for i, extent in enumerate(_extents(x))]
    positions = _positions(layer, indices, f"{x}.shape[{axis}]")
    code = f"{x}.gather({axis}, {_sized(f'{positions}.reshape', shape)})"
    return code if layer["keepdims"] or x.rank == 1 else f"{code}.squeeze({axis})"


def _one_hot(layer: Layer, x: Value) -> str:
    is_hot = Code(f"{x}.long()[..., None] == torch.arange({layer['depth']}, device={x}.device)")
    return layer.cast(call("torch.where", is_hot, layer["on_value"], layer["off_value"]))


def _sorted(layer: Layer, x: Value) -> list[str]:
    """The numbers and their positions. Equal numbers keep their order."""
    if layer["axis"] is None:
        layer.require(axis=-1)
    layer.graph.sorts = True
    numbers, positions = layer.graph.new_value(), layer.graph.new_value()
    order = {"dim": layer["axis"], "descending": not layer["is_ascend"], "stable": True}
    layer.assign(f"{numbers}, {positions}", call(f"{x}.sort", **order))
    return [str(numbers), str(positions)]


def _top(layer: Layer, x: Value) -> list[str]:
    kept = {"value": [0], "indices": [1], "both": [0, 1]}.get(layer["ret_typ"], [])
    if not kept:
        layer.require("ret_typ")
    both = _sorted(layer, x)
    if layer["k"] > 0:
        both = [call(f"{each}.narrow", layer["axis"], 0, layer["k"]) for each in both]
    both[1] = layer.cast(both[1], layer.results[-1].dtype)
    return [both[i] for i in kept]


def _position_of(method: str, layer: Layer, x: Value) -> str:
    layer.graph.sorts = True
    keeps, axis = layer["keepdims"], layer["axis"]
    code = layer.cast(call(f"{x}.{method}", dim=axis, keepdim=keeps or None))
    return with_an_axis(layer, code, x.rank if keeps else 0 if axis is None else x.rank - 1)


def _sequence_mask(layer: Layer, x: Value, lengths: Value | None = None) -> Any:
    if lengths is None:
        return x
    return call("sequence_mask", x, lengths, layer["axis"], layer["value"])


def _concatenate(layer: Layer, *parts: Value) -> str:
    return call("torch.cat", list(parts), layer["dim"])


def _broadcast_axis(layer: Layer, x: Value) -> str:
    return _expand(x, dict(zip(layer["axis"], layer["size"])))


def _depth_to_space(layer: Layer, x: Value) -> str:
    """`pixel_shuffle` wants the channels of a pixel side by side, and MXNet has them apart."""
    size = layer["block_size"]
    channels = f"{x}.unflatten(1, ({size * size}, -1)).transpose(1, 2).flatten(1, 2)"
    return f"F.pixel_shuffle({channels}, {size})"


RULES: dict[str, Rule] = {
    "Reshape": _reshape,
    "reshape_like": _reshape_like,
    "Flatten": lambda layer, x: f"{x}.flatten(1)" if x.rank > 1 else f"{x}.unsqueeze(1)",
    "expand_dims": lambda layer, x: call(f"{x}.unsqueeze", layer["axis"]),
    "squeeze": _squeeze,
    "transpose": lambda layer, x: _sized(f"{x}.permute", layer["axes"] or range(x.rank)[::-1]),
    "SwapAxis": lambda layer, x: call(f"{x}.transpose", layer["dim1"], layer["dim2"]),
    "depth_to_space": _depth_to_space,
    "slice": _slice,
    "slice_axis": _slice_axis,
    "slice_like": _slice_like,
    "SliceChannel": _split,
    "Concat": _concatenate,
    "_rnn_param_concat": _concatenate,
    "stack": lambda layer, *parts: call("torch.stack", list(parts), layer["axis"]),
    "tile": lambda layer, x: call(f"{x}.tile", layer["reps"]),
    "repeat": lambda layer, x: call(f"{x}.repeat_interleave", layer["repeats"], dim=layer["axis"]),
    "reverse": lambda layer, x: call(f"{x}.flip", layer["axis"]),
    "broadcast_to": lambda layer, x: _expand(x, dict(enumerate(layer["shape"]))),
    "broadcast_axis": _broadcast_axis,
    "broadcast_like": _broadcast_like,
    "zeros_like": lambda layer, x: f"torch.zeros_like({x})",
    "ones_like": lambda layer, x: f"torch.ones_like({x})",
    "_zeros": functools.partial(_filled, number=0),
    "_ones": functools.partial(_filled, number=1),
    "_full": _filled,
    "_arange": _arange,
    "_contrib_arange_like": _arange_like,
    "shape_array": lambda layer, x: f"torch.tensor({x}.shape, device={x}.device)",
    "take": _take,
    "pick": _pick,
    "gather_nd": lambda layer, x, indices: f"{x}[{indices}.long().unbind()]",
    "one_hot": _one_hot,
    "sort": lambda layer, x: _sorted(layer, x)[0],
    "argsort": lambda layer, x: layer.cast(_sorted(layer, x)[1]),
    "topk": _top,
    "argmax": functools.partial(_position_of, "argmax"),
    "argmin": functools.partial(_position_of, "argmin"),
    "SequenceMask": _sequence_mask,
}
