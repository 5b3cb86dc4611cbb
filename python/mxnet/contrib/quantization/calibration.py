"""Finds the ranges of layers' inputs, by running the float32 graph on sample data."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from ... import _core, autograd
from ... import ndarray as nd
from ... import symbol as sym
from ...base import _as_list
from ...context import Context
from ...gluon.block.front_ends import as_classic
from ...io import DataBatch, DataIter
from ...ndarray import NDArray
from ...ndarray.handles import Handle

Batches = list[list[NDArray]]
Ranges = dict[str, tuple[float, float]]
_BINS = 2048


def read_batches(
    data: Any, input_count: int | None, most_examples: int | None, most_batches: int | None = None
) -> Batches:
    """The inputs from a `DataIter`, a `DataLoader` or a list of batches, without the labels."""
    if isinstance(data, DataIter):
        data.reset()
    batches: Batches = []
    examples = 0
    for batch in itertools.islice(() if data is None else data, most_batches):
        if isinstance(batch, DataBatch):
            arrays = batch.data
        else:
            arrays = _as_list(batch)
            arrays = arrays[: input_count or max(len(arrays) - 1, 1)]
        # An iterator may write the next batch into the same arrays.
        batches.append([as_classic(array).copy() for array in arrays])
        examples += len(arrays[0])
        if most_examples is not None and examples >= most_examples:
            break
    if not batches:
        raise ValueError("calibration needs at least one batch in calib_data")
    return batches


class Probe:
    """Computes some of the values inside a graph."""

    def __init__(
        self,
        watched: Mapping[str, sym.Symbol],
        data_names: Sequence[str],
        parameters: Mapping[str, NDArray],
        ctx: Context,
    ) -> None:
        self._names = list(watched)
        self._function = _core.CompiledSymbol(
            sym.Group(watched.values()), [*data_names, *parameters]
        )
        self._parameters = [array.as_in_context(ctx) for array in parameters.values()]
        self._ctx = ctx

    def _values(self, batches: Batches) -> Iterator[tuple[str, NDArray]]:
        for batch in batches:
            inputs = [array.as_in_context(self._ctx) for array in batch]
            with autograd.pause():
                values = self._function(inputs + self._parameters)
            yield from zip(self._names, values)

    def ranges(self, batches: Batches, mode: str, collector: Any) -> Ranges:
        """The least and the greatest value to give codes to, by the name of the value."""
        if mode == "customize":
            if collector is None:
                raise ValueError("calib_mode='customize' needs a LayerOutputCollector")
            for name, value in self._values(batches):
                collector.collect(name.encode(), Handle(value))
            chosen = {name: collector.min_max_dict.get(name) for name in self._names}
            return {name: (float(ends[0]), float(ends[1])) for name, ends in chosen.items() if ends}
        extremes: Ranges = dict.fromkeys(self._names, (0.0, 0.0))
        for name, value in self._values(batches):
            low, high = extremes[name]
            extremes[name] = min(low, float(value.min())), max(high, float(value.max()))
        return extremes if mode == "naive" else self._without_outliers(batches, extremes)

    def _without_outliers(self, batches: Batches, extremes: Ranges) -> Ranges:
        widths = {name: max(-low, high) or 1.0 for name, (low, high) in extremes.items()}
        counts: dict[str, Any] = dict.fromkeys(extremes, 0)
        for name, value in self._values(batches):
            # Zeros are left out: they are exact in any range, and ReLU makes very many of them.
            span = widths[name] * 1e-6, widths[name]
            counts[name] = counts[name] + nd.histogram(value.abs(), _BINS, span)[0]
        ranges: Ranges = {}
        for name, (low, _) in extremes.items():
            kept = nd._internal._entropy_clip(counts[name], levels=128 if low < 0 else 256)
            high = widths[name] * int(kept) / _BINS
            ranges[name] = -high if low < 0 else 0.0, high
        return ranges
