"""Finds the ranges of a graph's values, by running it in float32 on sample data.

A collector is shown each value as `collect(name, array)`, as an executor's monitor is, and gives
the ranges in `min_max_dict`.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import Any

from ... import _core
from ... import ndarray as nd
from ...base import _as_list
from ...context import Context
from ...gluon.block.front_ends import as_classic
from ...io import DataBatch, DataIter
from ...ndarray import NDArray
from ...ndarray.handles import Handle
from ...symbol import Symbol

Batch = list[NDArray]
Values = dict[str, NDArray]
Ranges = dict[str, tuple[float, float]]
_BINS = 4096


def dense_among(parameters: Values) -> Values:
    return {name: array for name, array in parameters.items() if array.stype == "default"}


def read_batches(
    data: Any, input_count: int | None, most_examples: int | None, most_batches: int | None = None
) -> Iterator[Batch]:
    """The inputs from a `DataIter`, a `DataLoader` or a list of batches, without the labels."""
    if isinstance(data, DataIter):
        data.reset()
    examples = 0
    for batch in itertools.islice(() if data is None else data, most_batches):
        if isinstance(batch, DataBatch):
            arrays = batch.data
        else:
            arrays = _as_list(batch)
            arrays = arrays[: input_count or max(len(arrays) - 1, 1)]
        yield [as_classic(array) for array in arrays]
        examples += len(arrays[0])
        if most_examples is not None and examples >= most_examples:
            return
    if not examples:
        raise ValueError("calibration needs at least one batch in calib_data")


class Balancing:
    """What `calib_graph` needs to balance the channels of a graph that `quantize_graph` rounded."""

    def __init__(
        self,
        plain: _core.SymbolGraph,
        parameters: Values,
        options: _core.RoundingOptions,
        rounded: Symbol,
        codes: Values,
    ) -> None:
        self.balancer = _core.ChannelBalancer(plain, dense_among(parameters), options)
        self._parameters, self._options = dict(parameters), options
        self._rounded, self._known = rounded, parameters | codes

    def applied(
        self, rounded: Symbol, parameters: Values
    ) -> tuple[_core.SymbolGraph, Values, Ranges]:
        """The same, balanced, and the ranges of new values. It spares a model that was edited."""
        graph, balanced, ranges = self.balancer.balanced()
        is_edited = rounded.tojson() != self._rounded.tojson() or any(
            parameters.get(name, array) is not array for name, array in self._known.items()
        )
        if not ranges or is_edited:
            return rounded, parameters, {}
        graph = _core.with_roundings(graph, balanced, self._options)
        return graph, self._parameters | balanced, ranges


class MinMaxCollector:
    """Ranges from the least to the greatest number seen, for the values in `include_layer`."""

    def __init__(self, include_layer: Collection[str]) -> None:
        self.include_layer = include_layer
        self.extremes: Ranges = {}
        self.balancing: Balancing | None = None

    def collect(self, name: str | bytes, array: NDArray) -> None:
        name = name.decode() if isinstance(name, bytes) else name
        if self.balancing is not None:
            self.balancing.balancer.observe(name, as_classic(array))
        if name not in self.include_layer or not array.size:
            return
        array = as_classic(array)
        low, high = float(array.min()), float(array.max())
        if not math.isfinite(low) or not math.isfinite(high):
            raise ValueError(f"{name} has numbers that are not finite, so it cannot be calibrated")
        before = self.extremes.get(name, (0.0, 0.0))
        self.extremes[name] = min(low, before[0]), max(high, before[1])
        self._count(name, array, max(-low, high))

    def _count(self, name: str, array: NDArray, magnitude: float) -> None:
        pass

    @property
    def min_max_dict(self) -> Ranges:
        return dict(self.extremes)


class EntropyCollector(MinMaxCollector):
    """Narrower ranges, which clip outliers where that loses less information."""

    def __init__(self, include_layer: Collection[str], quantized_dtype: str) -> None:
        super().__init__(include_layer)
        self._may_be_unsigned = quantized_dtype != "int8"
        self._histograms: dict[str, tuple[NDArray | None, float]] = {}  # of magnitudes; the width

    def _count(self, name: str, array: NDArray, magnitude: float) -> None:
        if not magnitude:
            return
        counts, width = self._histograms.get(name, (None, magnitude))
        while counts is not None and width < magnitude:
            pairs = counts.reshape(-1, 2).sum(axis=1)
            counts, width = nd.concat(pairs, nd.zeros_like(pairs), dim=0), 2 * width
        news = nd._internal._count_magnitudes(array, bins=_BINS, width=width)
        self._histograms[name] = news if counts is None else counts + news, width

    @property
    def min_max_dict(self) -> Ranges:
        ranges = dict(self.extremes)
        for name, (counts, width) in self._histograms.items():
            assert counts is not None
            low, high = ranges[name]
            used = counts[: math.ceil(_BINS * max(-low, high) / width)]
            levels = 256 if low >= 0 and self._may_be_unsigned else 128
            high = width * int(nd._internal._entropy_clip(used, levels=levels)) / _BINS
            ranges[name] = -high if low < 0 else 0.0, high
        return ranges


def collector_for(mode: str, names: Collection[str], dtype: str, custom: Any) -> Any:
    if mode == "customize":
        if custom is None:
            raise ValueError("calib_mode='customize' needs a LayerOutputCollector")
        return custom
    return MinMaxCollector(names) if mode == "naive" else EntropyCollector(names, dtype)


def ranges_of(collector: Any, names: Collection[str]) -> Ranges:
    chosen = {name: ends for name, ends in collector.min_max_dict.items() if name in names}
    return {name: (float(ends[0]), float(ends[1])) for name, ends in chosen.items()}


class Calibrator:
    """Runs a float32 model on sample data, and then quantizes it with any layers left out."""

    def __init__(
        self, graph: _core.SymbolGraph, parameters: Values, options: _core.RoundingOptions
    ) -> None:
        plain = _core.without_fused_layers(graph, options.excluded_nodes)
        self._graph, stored = _core.with_stored_weights(plain, dense_among(parameters))
        self._parameters, self._options = parameters | stored, options
        self._balanced_ranges: Ranges = {}
        self.layers = _core.quantizable_layers(self._graph, stored, options)
        self.wanted = _core.values_to_calibrate(_core.with_roundings(self._graph, stored, options))

    def run(
        self,
        collector: Any,
        data_names: Sequence[str],
        batches: Iterable[Batch],
        ctx: Context,
        may_balance: bool,
    ) -> None:
        """Shows the collector the `wanted` values. Balancing is in `balancing.h`."""
        balancer = _core.ChannelBalancer(self._graph, dense_among(self._parameters), self._options)

        def show(name: str, array: NDArray) -> None:
            if name in self.wanted:
                collector.collect(name.encode(), Handle(array))
            if may_balance:
                balancer.observe(name, array)

        variables = {name: array.as_in_context(ctx) for name, array in self._parameters.items()}
        for batch in batches:
            if len(batch) < len(data_names):
                raise ValueError(f"a batch has {len(batch)} arrays, for the inputs {[*data_names]}")
            variables |= {name: array.as_in_context(ctx) for name, array in zip(data_names, batch)}
            _core.observe_values(
                self._graph, self.wanted | balancer.wanted_values(), variables, show
            )
        self._graph, balanced, self._balanced_ranges = balancer.balanced()
        self._parameters |= balanced

    def quantized(
        self, ranges: Ranges, kept: Collection[str] = ()
    ) -> tuple[_core.SymbolGraph, Values]:
        """The graph and all its parameters, with the layers in `kept` left in float32 too."""
        options = self._options.excluding({*kept})
        graph = _core.with_roundings(self._graph, dense_among(self._parameters), options)
        graph = _core.with_ranges(graph, ranges | self._balanced_ranges)
        return graph, _core.parameters_for(graph, self._parameters)
