"""Initializers: the rules that give parameters their first values."""

from __future__ import annotations

import json
import logging
import math
import os
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from . import ndarray as nd
from . import registry
from ._recurrence import FusedLayers
from .ndarray import NDArray
from .util import is_np_array


class InitDesc(str):
    """A parameter's name, carrying its variable's attributes and the model's initializer."""

    attrs: Mapping[str, Any]
    global_init: Any

    def __new__(
        cls, name: str, attrs: Mapping[str, Any] | None = None, global_init: Any = None
    ) -> InitDesc:
        description = super().__new__(cls, name)
        description.attrs = attrs or {}
        description.global_init = global_init
        return description


def _fill(array: NDArray, value: Any) -> None:
    array[slice(None) if array.ndim else ()] = value


def _sample(array: NDArray, distribution: str, first: float, second: float) -> None:
    """In NumPy mode it draws from `np.random`, whose stream is another."""
    if is_np_array():
        from .numpy import random  # late, since classic programs never need `mx.np`

        sampler = getattr(random, distribution)
        sampler(first, second, array.shape, array.dtype, array.context, out=array.as_np_ndarray())
    else:
        sampler = getattr(nd.random, distribution)
        sampler(first, second, shape=array.shape, dtype=array.dtype, out=array.as_nd_ndarray())


def _root_mean_square(array: NDArray) -> str:
    return str(np.sqrt(np.mean(np.square(array.asnumpy()))))


# Patterns of names, each with the kind of parameter that it stands for; the first to match counts.
_KINDS = (
    ("weight$", "weight"),
    ("bias$", "bias"),
    ("gamma$", "gamma"),
    ("beta$", "beta"),
    ("min$", "zero"),
    ("max$", "one"),
    ("weight_quantize$", "quantized_weight"),
    ("bias_quantize$", "quantized_bias"),
)
# A bare name comes without the hints that operators attach to their variables.
_KINDS_OF_BARE_NAMES = (
    ("^upsampling", "bilinear"),
    ("^stn_loc.*weight$", "zero"),
    ("^stn_loc.*bias$", "loc_bias"),
    ("moving_(mean|inv_var|avg)$", "zero"),
    ("moving_var$", "one"),
    *_KINDS,
)


class Initializer:
    """The base of initializers. A subclass defines `_init_weight(name, array)`.

    Calling an initializer with a name and an array fills the array. The name's ending picks the
    method (`_init_weight`, `_init_bias`, `_init_gamma`...), unless the name is an `InitDesc` whose
    `__init__` attribute asks for a particular initializer. The keyword arguments given here are
    those that `dumps` writes.
    """

    _verbose = False
    _print_func: Callable[[NDArray], str] | None = None

    def __init__(self, **kwargs: Any) -> None:
        self._kwargs = kwargs

    def set_verbosity(
        self, verbose: bool = False, print_func: Callable[[NDArray], str] | None = None
    ) -> Initializer:
        """Logs `print_func` of each array that is filled: by default, its root mean square."""
        self._verbose = verbose
        self._print_func = print_func
        return self

    def dumps(self) -> str:
        """Returns JSON from which `create` makes an equal initializer."""
        return json.dumps([type(self).__name__.lower(), self._kwargs])

    def __eq__(self, other: object) -> bool:
        if type(other) is not type(self):
            return NotImplemented
        return self._kwargs == other._kwargs

    def __hash__(self) -> int:
        return hash(type(self))

    def __call__(self, desc: str, arr: NDArray) -> None:
        if not isinstance(desc, str) or not isinstance(arr, NDArray):
            raise TypeError(
                f"an initializer takes a name and an array, "
                f"got {type(desc).__name__} and {type(arr).__name__}"
            )
        kinds: Sequence[tuple[str, str]] = _KINDS_OF_BARE_NAMES
        rule = None
        if isinstance(desc, InitDesc):
            if desc.global_init is None:
                desc.global_init = self
            kinds, rule = _KINDS, desc.attrs.get("__init__")
        if rule:
            create(rule)._init_weight(desc, arr)
        else:
            rule = next((kind for pattern, kind in kinds if re.search(pattern, desc)), "default")
            getattr(self, f"_init_{rule}")(desc, arr)
        if self._verbose:
            describe = self._print_func or _root_mean_square
            logging.info("Initialized %s as %s: %s", desc, rule, describe(arr))

    def _init_weight(self, name: str, arr: NDArray) -> None:
        raise NotImplementedError(f"{type(self).__name__} must define _init_weight")

    def _init_zero(self, name: str, arr: NDArray) -> None:
        _fill(arr, 0)

    def _init_one(self, name: str, arr: NDArray) -> None:
        _fill(arr, 1)

    _init_bias = _init_beta = _init_quantized_bias = _init_zero
    _init_gamma = _init_one

    def _init_quantized_weight(self, name: str, arr: NDArray) -> None:
        _fill(arr, nd.random.randint(-127, 127, shape=arr.shape).astype(arr.dtype))

    def _init_bilinear(self, name: str, arr: NDArray) -> None:
        if arr.ndim != 4:
            raise ValueError(f"a bilinear kernel has 4 axes, but {name} has shape {arr.shape}")
        factor = math.ceil(arr.shape[3] / 2)
        center = (2 * factor - 1 - factor % 2) / (2 * factor)
        rows, columns = (1 - np.abs(np.arange(n) / factor - center) for n in arr.shape[2:])
        _fill(arr, np.broadcast_to(np.outer(rows, columns), arr.shape))

    def _init_loc_bias(self, name: str, arr: NDArray) -> None:
        _fill(arr, np.eye(2, 3).ravel())

    def _init_default(self, name: str, arr: NDArray) -> None:
        raise ValueError(
            f"cannot tell how to initialize {name}, which does not end in weight, bias, gamma or "
            f"beta: give it an initializer of its own, as in mx.sym.var({name!r}, init=...)"
        )


register = registry.get_register_func(Initializer, "initializer")
alias = registry.get_alias_func(Initializer, "initializer")
create = registry.get_create_func(Initializer, "initializer")


@register
@alias("zeros")
class Zero(Initializer):
    """Fills with 0."""

    def __init__(self) -> None:
        super().__init__()

    _init_weight = Initializer._init_zero


@register
@alias("ones")
class One(Initializer):
    """Fills with 1."""

    def __init__(self) -> None:
        super().__init__()

    _init_weight = Initializer._init_one


@register
class Constant(Initializer):
    """Fills with `value`: a number, or an array that broadcasts to the parameter's shape."""

    def __init__(self, value: Any) -> None:
        plain = value.asnumpy() if isinstance(value, NDArray) else value
        super().__init__(value=plain)
        self.value = value

    def dumps(self) -> str:
        self._kwargs["value"] = np.asarray(self._kwargs["value"]).tolist()
        return super().dumps()

    def __eq__(self, other: object) -> bool:
        if type(other) is not type(self):
            return NotImplemented
        return np.array_equal(self._kwargs["value"], other._kwargs["value"])

    __hash__ = Initializer.__hash__

    def _init_weight(self, name: str, arr: NDArray) -> None:
        _fill(arr, self.value)


@register
class Uniform(Initializer):
    """Draws uniformly between `-scale` and `scale`."""

    def __init__(self, scale: float = 0.07) -> None:
        super().__init__(scale=scale)
        self.scale = scale

    def _init_weight(self, name: str, arr: NDArray) -> None:
        _sample(arr, "uniform", -self.scale, self.scale)


@register
class Normal(Initializer):
    """Draws from a normal distribution with mean 0 and standard deviation `sigma`."""

    def __init__(self, sigma: float = 0.01) -> None:
        super().__init__(sigma=sigma)
        self.sigma = sigma

    def _init_weight(self, name: str, arr: NDArray) -> None:
        _sample(arr, "normal", 0, self.sigma)


@register
class Orthogonal(Initializer):
    """Makes the weight, seen as a matrix of one row per output, `scale` times an orthogonal one.

    It holds the singular vectors of a random matrix, whose `rand_type` is "uniform" or "normal".
    """

    def __init__(self, scale: float = 1.414, rand_type: str = "uniform") -> None:
        if rand_type not in ("uniform", "normal"):
            raise ValueError(f"rand_type must be 'uniform' or 'normal', got {rand_type!r}")
        super().__init__(scale=scale, rand_type=rand_type)
        self.scale = scale
        self.rand_type = rand_type

    def _init_weight(self, name: str, arr: NDArray) -> None:
        shape = (arr.shape[0], math.prod(arr.shape[1:]))
        if self.rand_type == "uniform":
            matrix = nd.random.uniform(-1, 1, shape=shape)
        else:
            matrix = nd.random.normal(0, 1, shape=shape)
        left, _, right = np.linalg.svd(matrix.asnumpy().astype(np.float64), full_matrices=False)
        _fill(arr, self.scale * (left if left.shape == shape else right).reshape(arr.shape))


@register
class Xavier(Initializer):
    """Scales random weights by `sqrt(magnitude / fan)`, to keep signals level across layers.

    That is the bound when `rnd_type` is "uniform", and the standard deviation when it is
    "gaussian". `factor_type` takes the fan "in", the fan "out" or their mean, "avg".
    """

    def __init__(
        self, rnd_type: str = "uniform", factor_type: str = "avg", magnitude: float = 3
    ) -> None:
        super().__init__(rnd_type=rnd_type, factor_type=factor_type, magnitude=magnitude)
        self.rnd_type = rnd_type
        self.factor_type = factor_type
        self.magnitude = float(magnitude)

    def _init_weight(self, name: str, arr: NDArray) -> None:
        if arr.ndim < 2:
            raise ValueError(f"Xavier needs at least 2 axes, but {name} has shape {arr.shape}")
        outputs, inputs, *window = arr.shape
        fans = {"in": inputs, "out": outputs, "avg": (inputs + outputs) / 2}
        if self.factor_type not in fans:
            raise ValueError(f"factor_type must be one of {list(fans)}, got {self.factor_type!r}")
        if arr.size == 0:
            return
        scale = math.sqrt(self.magnitude / (fans[self.factor_type] * math.prod(window)))
        if self.rnd_type == "uniform":
            _sample(arr, "uniform", -scale, scale)
        elif self.rnd_type == "gaussian":
            _sample(arr, "normal", 0, scale)
        else:
            raise ValueError(f"rnd_type must be 'uniform' or 'gaussian', got {self.rnd_type!r}")


@register
class MSRAPrelu(Xavier):
    """He initialization, for layers followed by a rectifier whose negative side has `slope`."""

    def __init__(self, factor_type: str = "avg", slope: float = 0.25) -> None:
        super().__init__("gaussian", factor_type, 2 / (1 + slope**2))
        self._kwargs = {"factor_type": factor_type, "slope": slope}


@register
class Bilinear(Initializer):
    """Makes each kernel of a transposed convolution interpolate bilinearly."""

    def __init__(self) -> None:
        super().__init__()

    _init_weight = Initializer._init_bilinear


@register
class LSTMBias(Initializer):
    """Sets an LSTM's bias to `forget_bias` for the forget gate and to 0 for the other three."""

    def __init__(self, forget_bias: float = 1.0) -> None:
        super().__init__(forget_bias=forget_bias)
        self.forget_bias = forget_bias

    def _init_weight(self, name: str, arr: NDArray) -> None:
        hidden = arr.shape[0] // 4
        arr[:] = 0
        arr[hidden : 2 * hidden] = self.forget_bias


_GATES = {
    "rnn_relu": ("",),
    "rnn_tanh": ("",),
    "lstm": ("_i", "_f", "_c", "_o"),
    "gru": ("_r", "_z", "_o"),
}


@register
class FusedRNN(Initializer):
    """Fills the flat parameter vector of the RNN operator, one gate's matrix or bias at a time.

    `init` fills the pieces; None stands for the model's initializer. An LSTM's forget gates get
    `forget_bias`.
    """

    def __init__(
        self,
        init: Initializer | str | None,
        num_hidden: int,
        num_layers: int,
        mode: str,
        bidirectional: bool = False,
        forget_bias: float = 1.0,
    ) -> None:
        if mode not in _GATES:
            raise ValueError(f"mode must be one of {list(_GATES)}, got {mode!r}")
        self._init = None if init is None else create(init)
        super().__init__(
            init=None if self._init is None else self._init.dumps(),
            num_hidden=num_hidden,
            num_layers=num_layers,
            mode=mode,
            bidirectional=bidirectional,
            forget_bias=forget_bias,
        )

    def _pieces(self, size: int) -> list[tuple[str, tuple[int, ...]]]:
        """The names and shapes of the parts of a vector of `size` numbers, in order."""
        hidden, layers = self._kwargs["num_hidden"], self._kwargs["num_layers"]
        gates = _GATES[self._kwargs["mode"]]
        directions = "lr" if self._kwargs["bidirectional"] else "l"
        between_layers = len(directions) * hidden
        columns = size // (len(gates) * between_layers)
        input_size = columns - layers * (hidden + 2) - (layers - 1) * between_layers
        matrices = [
            (f"{direction}{layer}_{source}{gate}", width)
            for layer in range(layers)
            for direction in directions
            for source, width in (("i2h", between_layers if layer else input_size), ("h2h", hidden))
            for gate in gates
        ]
        return [
            *((f"{name}_weight", (hidden, width)) for name, width in matrices),
            *((f"{name}_bias", (hidden,)) for name, _ in matrices),
        ]

    def _init_weight(self, name: str, arr: NDArray) -> None:
        model_init = getattr(name, "global_init", None)
        init = model_init if self._init is None else self._init
        if init is None or init is self:
            raise ValueError(f"FusedRNN has no initializer for the matrices of {name}")
        pieces = self._pieces(arr.size)
        if pieces[0][1][1] <= 0 or sum(math.prod(shape) for _, shape in pieces) != arr.size:
            raise ValueError(f"{name} has {arr.size} numbers, which fits no RNN of {self._kwargs}")
        start = 0
        for piece_name, shape in pieces:
            piece = nd.zeros(shape, dtype=arr.dtype)
            if piece_name.endswith("_f_bias"):
                piece[:] = self._kwargs["forget_bias"]
            else:
                init(InitDesc(piece_name, global_init=model_init), piece)
            arr[start : start + piece.size] = piece.reshape((-1,))
            start += piece.size


@register
class RNNFused(Initializer):
    """Fills the flat parameter vector of the RNN operator, one matrix or bias at a time.

    Weights without an initializer of their own take the model's, and such biases are zeros.
    """

    def __init__(
        self,
        mode: str,
        num_layers: int,
        state_size: int,
        bidirectional: bool = False,
        projection_size: int | None = None,
        i2h_weight_initializer: Any = None,
        h2h_weight_initializer: Any = None,
        i2h_bias_initializer: Any = None,
        h2h_bias_initializer: Any = None,
        h2r_weight_initializer: Any = None,
    ) -> None:
        self._layers = FusedLayers(mode, num_layers, state_size, bidirectional, projection_size)
        self._rules = {
            "i2h_weight": i2h_weight_initializer,
            "h2h_weight": h2h_weight_initializer,
            "i2h_bias": i2h_bias_initializer or "zeros",
            "h2h_bias": h2h_bias_initializer or "zeros",
            "h2r_weight": h2r_weight_initializer,
        }
        spelled = {
            f"{kind}_initializer": rule.dumps() if isinstance(rule, Initializer) else rule
            for kind, rule in self._rules.items()
        }
        names = ("mode", "num_layers", "state_size", "bidirectional", "projection_size")
        super().__init__(**dict(zip(names, self._layers)), **spelled)

    def _init_weight(self, name: str, arr: NDArray) -> None:
        model_init = getattr(name, "global_init", None)
        overall = Uniform() if model_init is None or model_init is self else model_init
        for part_name, part in self._layers.split(arr.as_nd_ndarray()).items():
            rule = self._rules[part_name.partition("_")[2]] or overall
            values = part if type(arr) is NDArray else part.as_np_ndarray()
            overall(InitDesc(part_name, {"__init__": rule}), values)


class Load:
    """Takes values by name from a parameter file or a dict, and the rest from `default_init`."""

    def __init__(
        self,
        param: str | os.PathLike[str] | Mapping[str, NDArray],
        default_init: Callable[[str, NDArray], None] | None = None,
        verbose: bool = False,
    ) -> None:
        arrays = param if isinstance(param, Mapping) else nd.load(os.fspath(param))
        if not isinstance(arrays, Mapping):
            raise AssertionError(f"{param} holds a list of arrays, but Load needs their names")
        self.param = {re.sub("^(arg|aux):", "", name): value for name, value in arrays.items()}
        self.default_init = default_init
        self.verbose = verbose

    def __call__(self, name: str, arr: NDArray) -> None:
        saved = self.param.get(name)
        if saved is None:
            if self.default_init is None:
                raise AssertionError(f"{name} was not saved, and Load has no default_init")
            self.default_init(name, arr)
        elif saved.shape == arr.shape:
            _fill(arr, saved)
        else:
            raise AssertionError(f"{name} has shape {arr.shape}, but was saved as {saved.shape}")
        if self.verbose:
            logging.info("Initialized %r by %s", name, "default" if saved is None else "loading")


class Mixed:
    """Uses the initializer of the first regular expression that matches the start of the name."""

    def __init__(
        self, patterns: Sequence[str], initializers: Sequence[Callable[[str, NDArray], None]]
    ) -> None:
        if len(patterns) != len(initializers):
            raise AssertionError(
                f"Mixed got {len(patterns)} patterns for {len(initializers)} initializers"
            )
        self.map = list(zip(map(re.compile, patterns), initializers))

    def __call__(self, name: str, arr: NDArray) -> None:
        for pattern, initializer in self.map:
            if pattern.match(name):
                initializer(name, arr)
                return
        raise ValueError(f"{name} matches no pattern of Mixed: end them with '.*' for a default")
