"""Makes models whose `Convolution` and `FullyConnected` layers multiply 8-bit integers.

`calib_mode` decides the range that each value is rounded in:

- "none": that of the value itself, on every call, which is slower.
- "naive": from the least to the greatest number seen in `calib_data`.
- "entropy": narrower, clipping outliers where that loses less information.
- "customize": the `min_max_dict` of a `LayerOutputCollector`, whose `collect(name, array)` is
  shown each such value.

`quantized_dtype` is that of the codes: "auto" is "uint8" for values that are never negative, and
otherwise "int8". Weights are int8, with a step for each output channel. With
`quantize_granularity="tensor-wise"` a matrix has only one. `quantize_mode="full"` also stores the
tables of `Embedding` as int8, and "smart" does not.
"""

from __future__ import annotations

import itertools
import re
from collections.abc import Iterable, Sequence
from typing import Any

from ... import _core
from ... import ndarray as nd
from ...context import Context, cpu
from ...gluon import HybridBlock, SymbolBlock
from ...gluon.block.front_ends import as_classic
from ...symbol import Symbol
from . import calibration

__all__ = [
    "calib_graph",
    "quantize_graph",
    "quantize_model",
    "quantize_model_mkldnn",
    "quantize_net",
    "quantize_net_v2",
]

Names = Sequence[str] | None
Values = calibration.Values


def _check_choice(argument: str, value: str, choices: Sequence[str]) -> None:
    if value not in choices:
        raise ValueError(f"{argument} must be one of {choices}, got {value!r}")


def _names(argument: str, names: Names) -> set[str]:
    if isinstance(names, str):
        raise ValueError(f"{argument} must be a list of names, got the string {names!r}")
    return set(names or ())


def _options(
    excluded_nodes: Names,
    excluded_operators: Names,
    calib_mode: str,
    quantized_dtype: str,
    quantize_mode: str,
    quantize_granularity: str,
) -> _core.RoundingOptions:
    _check_choice("calib_mode", calib_mode, ("none", "naive", "entropy", "customize"))
    _check_choice("quantize_mode", quantize_mode, ("full", "smart"))
    _check_choice("quantized_dtype", quantized_dtype, ("auto", "int8", "uint8"))
    _check_choice("quantize_granularity", quantize_granularity, ("tensor-wise", "channel-wise"))
    options = _core.RoundingOptions()
    options.excluded_nodes = _names("the excluded layers", excluded_nodes)
    options.excluded_operators = _names("the excluded operators", excluded_operators)
    options.codes = quantized_dtype
    options.is_calibrated = calib_mode != "none"
    options.rounds_tables = quantize_mode == "full"
    options.has_row_steps = quantize_granularity == "channel-wise"
    return options


def quantize_graph(
    sym: Symbol,
    arg_params: Values,
    aux_params: Values,
    ctx: Context | None = None,
    excluded_sym_names: Names = None,
    excluded_op_names: Names = None,
    calib_mode: str | None = "entropy",
    quantized_dtype: str = "int8",
    quantize_mode: str = "full",
    quantize_granularity: str = "channel-wise",
    LayerOutputCollector: Any = None,
    logger: Any = None,
) -> tuple[Symbol, Values, Values, Any]:
    """The graph and parameters, quantized but not calibrated, and a collector.

    Run `sym` with `set_monitor_callback(collector.collect, monitor_all=True)`, and then call
    `calib_graph`. The result is the same for any `ctx`.
    """
    calib_mode = calib_mode or "none"
    choices = calib_mode, quantized_dtype, quantize_mode, quantize_granularity
    options = _options(excluded_sym_names, excluded_op_names, *choices)
    plain = _core.without_fused_layers(sym, options.excluded_nodes)
    graph = _core.with_roundings(plain, calibration.dense_among(arg_params), options)
    if logger is not None:
        layers = _core.quantizable_layers(plain, calibration.dense_among(arg_params), options)
        logger.info(f"Quantized {len(layers)} layers")
    rounded, codes = Symbol(graph), _core.parameters_for(graph, arg_params)
    collector = None
    if options.is_calibrated:
        names = _core.values_to_calibrate(graph)
        collector = calibration.collector_for(
            calib_mode, names, quantized_dtype, LayerOutputCollector
        )
        if calib_mode != "customize":
            collector.balancing = calibration.Balancing(plain, arg_params, options, rounded, codes)
    return rounded, codes, dict(aux_params), collector


def calib_graph(
    qsym: Symbol,
    arg_params: Values,
    aux_params: Values,
    collector: Any,
    calib_mode: str = "entropy",
    quantized_dtype: str = "int8",
    logger: Any = None,
) -> tuple[Symbol, Values, Values]:
    """The graph from `quantize_graph` with the collector's ranges, and its parameters.

    `calib_mode` and `quantized_dtype` repeat what that call was given, which is what counts.
    """
    _check_choice("calib_mode", calib_mode, ("naive", "entropy", "customize"))
    names = _core.values_to_calibrate(qsym)
    ranges = calibration.ranges_of(collector, names)
    if calib_mode != "customize" and (unseen := sorted(names - ranges.keys())):
        raise ValueError(
            f"the collector has not seen {unseen[0]}: run the float32 graph with "
            "set_monitor_callback(collector.collect, monitor_all=True) first"
        )
    if logger is not None:
        logger.info(f"Calibrated {len(ranges)} values")
    graph: _core.SymbolGraph = qsym
    if isinstance(collector, calibration.MinMaxCollector) and collector.balancing is not None:
        graph, arg_params, balanced_ranges = collector.balancing.applied(qsym, arg_params)
        ranges |= balanced_ranges
    graph = _core.with_ranges(graph, ranges)
    return Symbol(graph), _core.parameters_for(graph, arg_params), dict(aux_params)


def quantize_model(
    sym: Symbol,
    arg_params: Values,
    aux_params: Values,
    data_names: Sequence[str] = ("data",),
    label_names: Names = ("softmax_label",),
    ctx: Context | None = None,
    excluded_sym_names: Names = None,
    excluded_op_names: Names = None,
    calib_mode: str | None = "entropy",
    calib_data: Any = None,
    num_calib_examples: int | None = None,
    quantized_dtype: str = "int8",
    quantize_mode: str = "smart",
    quantize_granularity: str = "channel-wise",
    logger: Any = None,
    LayerOutputCollector: Any = None,
) -> tuple[Symbol, Values, Values]:
    """The graph and parameters of a model, quantized. Calibration runs on `ctx`, without labels."""
    calib_mode = calib_mode or "none"
    choices = calib_mode, quantized_dtype, quantize_mode, quantize_granularity
    options = _options(excluded_sym_names, excluded_op_names, *choices)
    calibrator = calibration.Calibrator(sym, arg_params | aux_params, options)
    ranges: calibration.Ranges = {}
    if wanted := calibrator.wanted:
        collector = calibration.collector_for(
            calib_mode, wanted, quantized_dtype, LayerOutputCollector
        )
        batches = calibration.read_batches(calib_data, len(data_names), num_calib_examples)
        calibrator.run(collector, data_names, batches, ctx or cpu(), calib_mode != "customize")
        ranges = calibration.ranges_of(collector, wanted)
    graph, values = calibrator.quantized(ranges)
    if logger is not None:
        logger.info(
            f"Quantized {len(calibrator.layers)} layers, and calibrated {len(ranges)} values"
        )
    args = {name: array for name, array in values.items() if name not in aux_params}
    return Symbol(graph), args, dict(aux_params)


quantize_model_mkldnn = quantize_model


def quantize_net_v2(
    network: HybridBlock,
    quantized_dtype: str = "auto",
    quantize_mode: str = "full",
    quantize_granularity: str = "channel-wise",
    exclude_layers: Names = None,
    exclude_layers_match: Names = None,
    exclude_operators: Names = None,
    calib_data: Any = None,
    data_shapes: Sequence[Any] | None = None,
    calib_mode: str | None = "none",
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
    traced = network._as_graph()
    count = len(data_shapes or (traced[0] if traced else ())) or None
    batches: Iterable[calibration.Batch] = calibration.read_batches(
        calib_data, count, num_calib_examples, num_calib_batches
    )
    if traced is None:
        if calib_data is not None:
            example = next(iter(batches))
            batches = itertools.chain([example], batches)
        elif data_shapes:
            example = [
                nd.zeros(desc[1], dtype=getattr(desc, "dtype", None)) for desc in data_shapes
            ]
        else:
            raise ValueError(f"{network.name} has no graph yet: give calib_data or data_shapes")
        network.optimize_for(*(array.as_in_context(ctx) for array in example))
        traced = network._as_graph()
    assert traced is not None
    inputs, graph, parameters = traced
    values = {name: as_classic(p._reduce()) for name, p in parameters.items()}
    patterns = _names("exclude_layers_match", exclude_layers_match)
    names = (str(node._name()) for node in graph._nodes())
    matches = [name for name in names if any(re.search(pattern, name) for pattern in patterns)]
    graph, values, _ = quantize_model(
        graph,
        values,
        {},
        data_names=[variable.name for variable in inputs],
        ctx=ctx,
        excluded_sym_names=[*_names("exclude_layers", exclude_layers), *matches],
        excluded_op_names=exclude_operators,
        calib_mode=calib_mode,
        calib_data=batches,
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
    quantize_granularity: str = "channel-wise",
    **kwargs: Any,
) -> SymbolBlock:
    """`quantize_net_v2`, with the arguments in an older order."""
    kinds = quantized_dtype, quantize_mode, quantize_granularity
    exclusions = exclude_layers, exclude_layers_match, exclude_operators
    arguments = *kinds, *exclusions, calib_data, data_shapes, calib_mode, num_calib_examples, ctx
    return quantize_net_v2(network, *arguments, logger=logger, **kwargs)
