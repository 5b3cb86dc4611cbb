"""Quantizes a model with any choice of its layers, and measures what that costs in accuracy."""

from __future__ import annotations

import bisect
import functools
from collections.abc import Collection, Iterable, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np
from tqdm import tqdm

import mxnet as mx
from mxnet import _core
from mxnet.contrib.quantization import calibration

T = TypeVar("T")
Inputs = list[Any]  # of one call

_MOST_EXAMPLES_FOR_RANKING = 16


def _progress(items: Iterable[T], title: str) -> Iterable[T]:
    return tqdm(items, title, leave=False, disable=None)


class Version(NamedTuple):
    """A model as it would be saved."""

    symbol: Any
    parameters: dict[str, Any]

    def deployed(self) -> _core.Model:
        return _core.Model(self.symbol, self.parameters)


class Closeness(NamedTuple):
    """`error` is the relative L2 error of the worst output. `agreement` is the share of rows with
    the same best class, if the first output looks like scores of classes."""

    error: float
    agreement: float | None


class Judge:
    """Compares a model's outputs with the original's."""

    def __init__(self, original: Version, examples: Sequence[Inputs]) -> None:
        self._original, self._examples = original, examples

    @functools.cached_property
    def _expected(self) -> list[list[np.ndarray]]:
        return self._outputs(self._original)

    def _outputs(self, version: Version) -> list[list[np.ndarray]]:
        function = version.deployed()
        return [[x.asnumpy().astype(float) for x in function(inputs)] for inputs in self._examples]

    def __call__(self, version: Version) -> Closeness:
        outputs = self._outputs(version)
        errors = [
            _relative_error(got, expected)
            for got, expected in zip(zip(*outputs), zip(*self._expected))
        ]
        pairs = [(got[0], expected[0]) for got, expected in zip(outputs, self._expected)]
        if not all(_are_scores(expected) for _, expected in pairs):
            return Closeness(max(errors), None)
        matches = [(got.argmax(1) == expected.argmax(1)).ravel() for got, expected in pairs]
        return Closeness(max(errors), float(np.concatenate(matches).mean()))


def _are_scores(output: np.ndarray) -> bool:
    return output.ndim > 1 and 1 < output.shape[1] == output.size // max(len(output), 1)


def _relative_error(results: Sequence[np.ndarray], expected: Sequence[np.ndarray]) -> float:
    if any(got.shape != wanted.shape for got, wanted in zip(results, expected)):
        return np.inf
    # Equal infinities, as in masked scores, count as equal.
    with np.errstate(invalid="ignore"):
        gaps = [np.where(a == b, 0, a - b) for a, b in zip(results, expected)]
    difference = sum(np.square(gap).sum() for gap in gaps)
    size = sum(np.square(x[np.isfinite(x)]).sum() for x in expected)
    return float(np.nan_to_num(np.sqrt(difference / (size or 1)), nan=np.inf, posinf=np.inf))


class Quantizer:
    """Calibrates once. `layers` are the names of those that can have int8 weights."""

    def __init__(self, original: Version) -> None:
        self._original = original
        self._calibrator = calibration.Calibrator(*original, _core.RoundingOptions())
        self.layers = list(dict.fromkeys(self._calibrator.layers))
        self._ranges: calibration.Ranges = {}
        self._judge = Judge(original, [])

    def calibrate(self, names: Sequence[str], examples: Sequence[Inputs], mode: str | None) -> str:
        """Returns the mode. Without one, it takes the one that is closer on these examples."""
        collector = calibration.EntropyCollector(self._calibrator.wanted, "auto")
        batches = _progress(examples, "calibrating")
        self._calibrator.run(collector, names, batches, mx.cpu(), may_balance=True)
        choices = {"naive": collector.extremes, "entropy": collector.min_max_dict}
        self._judge = Judge(self._original, examples[:_MOST_EXAMPLES_FOR_RANKING])

        def error_with(choice: str) -> float:
            self._ranges = choices[choice]
            return self._judge(self.version(())).error

        mode = mode or min(choices, key=error_with)
        self._ranges = choices[mode]
        return mode

    def version(self, kept: Collection[str]) -> Version:
        """With every layer in int8 but those that are kept."""
        graph, parameters = self._calibrator.quantized(self._ranges, kept)
        return Version(mx.sym.Symbol(graph), parameters)

    def errors_alone(self, layers: Sequence[str]) -> dict[str, float]:
        """The error when just one layer is in int8, the greatest first."""
        errors = {
            layer: self._judge(self.version({*self.layers} - {layer})).error
            for layer in _progress(layers, "measuring layers")
        }
        return dict(sorted(errors.items(), key=lambda item: -item[1]))

    def count_to_keep(
        self, ranked: Sequence[str], kept: Sequence[str], judge: Judge, most_error: float
    ) -> int:
        """How many of the first layers must be in float32 too, for the error to be that small."""

        @functools.cache
        def is_enough(count: int) -> bool:
            return judge(self.version([*kept, *ranked[:count]])).error <= most_error

        return 0 if is_enough(0) else bisect.bisect_left(range(len(ranked)), True, key=is_enough)
