"""Rounds the weights and inputs of `Convolution` and `FullyConnected` layers to 8 bits.

The weights are stored as int8, in a quarter of the space, and the results are those of 8-bit
inference. The products themselves still run in float32, so a quantized network is no faster.

`calib_mode` decides the range that each layer's input is rounded in:

- "none": that of the input itself, on every call.
- "naive": from the least to the greatest value seen in `calib_data`.
- "entropy": narrower, clipping outliers where that loses less information.
- "customize": the `min_max_dict` of a `LayerOutputCollector`, whose `collect(name, array)` is
  shown each such input.

`quantized_dtype` is that of the inputs' codes: "auto" is "uint8" for those that calibration finds
never negative, and otherwise "int8". `quantize_mode` tells MXNet which other layers to convert;
here only those two kinds are, in either mode.
"""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Any

from ... import ndarray as nd
from ...context import Context, cpu
from ...gluon import HybridBlock, SymbolBlock
from ...gluon.block.front_ends import as_classic
from ...ndarray import NDArray
from ...symbol import Symbol
from . import calibration
from .rewriting import Layers

__all__ = ["quantize_model", "quantize_model_mkldnn", "quantize_net", "quantize_net_v2"]

Names = Sequence[str] | None
Values = dict[str, NDArray]


def _check_choice(argument: str, value: str, choices: Sequence[str]) -> None:
    if value not in choices:
        raise ValueError(f"{argument} must be one of {choices}, got {value!r}")


def quantize_model(
    sym: Symbol,
    arg_params: Values,
    aux_params: Values,
    data_names: Sequence[str] = ("data",),
    label_names: Names = ("softmax_label",),
    ctx: Context | None = None,
    excluded_sym_names: Names = None,
    excluded_op_names: Names = None,
    calib_mode: str = "entropy",
    calib_data: Any = None,
    num_calib_examples: int | None = None,
    quantized_dtype: str = "int8",
    quantize_mode: str = "smart",
    quantize_granularity: str = "tensor-wise",
    logger: Any = None,
    LayerOutputCollector: Any = None,
) -> tuple[Symbol, Values, Values]:
    """The graph and parameters of a model, quantized. Calibration runs on `ctx`, without labels."""
    _check_choice("calib_mode", calib_mode, ("none", "naive", "entropy", "customize"))
    _check_choice("quantize_mode", quantize_mode, ("full", "smart"))
    _check_choice("quantized_dtype", quantized_dtype, ("auto", "int8", "uint8"))
    _check_choice("quantize_granularity", quantize_granularity, ("tensor-wise", "channel-wise"))
    layers = Layers(sym, arg_params, excluded_sym_names, excluded_op_names)
    ranges: calibration.Ranges = {}
    if calib_mode != "none" and layers.inputs:
        batches = calibration.read_batches(calib_data, len(data_names), num_calib_examples)
        probe = calibration.Probe(layers.inputs, data_names, arg_params | aux_params, ctx or cpu())
        ranges = probe.ranges(batches, calib_mode, LayerOutputCollector)
    graph, args = layers.quantized(ranges, quantized_dtype, quantize_granularity == "channel-wise")
    if logger is not None:
        logger.info(f"Quantized {len(layers)} layers, and calibrated {len(ranges)} of their inputs")
    return graph, args, dict(aux_params)


quantize_model_mkldnn = quantize_model


def quantize_net_v2(
    network: HybridBlock,
    quantized_dtype: str = "auto",
    quantize_mode: str = "full",
    quantize_granularity: str = "tensor-wise",
    exclude_layers: Names = None,
    exclude_layers_match: Names = None,
    exclude_operators: Names = None,
    calib_data: Any = None,
    data_shapes: Sequence[Any] | None = None,
    calib_mode: str = "none",
    num_calib_examples: int | None = None,
    ctx: Context | None = None,
    LayerOutputCollector: Any = None,
    logger: Any = None,
    num_calib_batches: int | None = None,
) -> SymbolBlock:
    """A new block that computes `network` quantized.

    Nodes are left alone if they are named in `exclude_layers`, or a pattern of
    `exclude_layers_match` is found in their name. A network that has not yet run hybridized needs
    `calib_data`, or the `DataDesc` of each input in `data_shapes`.
    """
    ctx = ctx or cpu()
    count = len(data_shapes or (network._cached_graph or [()])[0]) or None
    batches = []
    if calib_data is not None:
        batches = calibration.read_batches(calib_data, count, num_calib_examples, num_calib_batches)
    if not network._cached_graph:
        if not batches and not data_shapes:
            raise ValueError(f"{network.name} has no graph yet: give calib_data or data_shapes")
        example = batches[0] if batches else [nd.zeros(desc[1]) for desc in data_shapes or ()]
        network.optimize_for(*(array.as_in_context(ctx) for array in example))
    inputs, graph = network._cached_graph
    values = {name: as_classic(p._reduce()) for name, p in network.collect_params().items()}
    names = [str(node._name()) for node in graph._nodes()]
    matches = [
        name for name in names if any(re.search(p, name) for p in exclude_layers_match or ())
    ]
    graph, values, _ = quantize_model(
        graph,
        values,
        {},
        data_names=[variable.name for variable in inputs],
        ctx=ctx,
        excluded_sym_names=[*(exclude_layers or ()), *matches],
        excluded_op_names=exclude_operators,
        calib_mode=calib_mode,
        calib_data=batches or None,
        quantized_dtype=quantized_dtype,
        quantize_mode=quantize_mode,
        quantize_granularity=quantize_granularity,
        logger=logger,
        LayerOutputCollector=LayerOutputCollector,
    )
    block = SymbolBlock(graph, inputs)
    block.collect_params().setattr("grad_req", "null")
    block.collect_params().load_dict(
        values, ctx, ignore_extra=True, cast_dtype=True, dtype_source="saved"
    )
    return block


def quantize_net(
    network: HybridBlock,
    quantized_dtype: str = "auto",
    quantize_mode: str = "full",
    exclude_layers: Names = None,
    exclude_layers_match: Names = None,
    exclude_operators: Names = None,
    calib_data: Any = None,
    data_shapes: Sequence[Any] | None = None,
    calib_mode: str = "none",
    num_calib_examples: int | None = None,
    ctx: Context | None = None,
    logger: Any = None,
    *,
    quantize_granularity: str = "tensor-wise",
    **kwargs: Any,
) -> SymbolBlock:
    """`quantize_net_v2`, with the arguments in an older order."""
    kinds = quantized_dtype, quantize_mode, quantize_granularity
    exclusions = exclude_layers, exclude_layers_match, exclude_operators
    arguments = *kinds, *exclusions, calib_data, data_shapes, calib_mode, num_calib_examples, ctx
    return quantize_net_v2(network, *arguments, logger=logger, **kwargs)
