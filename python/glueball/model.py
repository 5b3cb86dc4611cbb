"""A model as the commands need it: loaded, given shapes, and ready to call."""

from __future__ import annotations

import argparse
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

import mxnet as mx
from mxnet import _core
from mxnet._network import ArrayType, Network, load_parameters
from mxnet.base import MXNetError
from mxnet.ndarray import custom
from mxnet.symbol.inference import is_complete
from mxnet.visualization import _WEIGHT_SUFFIXES

from .files import ModelFiles, find_model
from .output import counted, shape_text, some

Types = dict[str, ArrayType]

_MARKS_OF_GLUON_PARAMETERS = {"__shape__", "__lr_mult__"}
# The sides of square images that published networks take, the likeliest first.
_COMMON_SIDES = (224, 299, 227, 112, 128, 256, 416, 512, 28, 32, 24, 48, 64, 96, 100, 12)


class Model:
    """`absent` names the parameters that have no values, and `inputs` all else that is fed."""

    def __init__(self, files: ModelFiles, layers: Sequence[str] = ()) -> None:
        self.files = files
        if files.is_onnx:
            symbol, weights, statistics = mx.onnx.import_model(files.symbol)
            self.stored = weights | statistics
        else:
            symbol = mx.sym.load(files.symbol)
            self.stored = load_parameters(files.params) if files.params else {}
        self.network = Network(symbol, self.stored, layers)
        self.absent = self.network.missing_weights()
        if not files.params:
            marks = symbol.attr_dict()
            self.absent = [
                name
                for name in self.network.fed
                if name in self.absent
                or name.endswith(_WEIGHT_SUFFIXES)
                or marks.get(name, {}).keys() >= _MARKS_OF_GLUON_PARAMETERS
            ]
        self.inputs = [name for name in self.network.inputs if name not in self.absent]

    @classmethod
    def named_by(cls, arguments: argparse.Namespace) -> Model:
        model = cls(find_model(arguments.model, arguments.params), arguments.layer)
        if unregistered := model.custom_operators():
            raise MXNetError(
                f"{model.files.symbol} needs the Custom operators {some(unregistered, 2)}, "
                "which only a Python program can register"
            )
        return model

    def custom_operators(self) -> list[str]:
        nodes = (node for node in self.network.symbol._nodes() if node._operator_name() == "Custom")
        return sorted(
            {node._attributes().get("op_type", "") for node in nodes} - {*custom.registry}
        )

    def require_parameters(self) -> None:
        if self.absent and not self.files.params:
            raise MXNetError(
                f"no params file was found for {self.files.symbol}: name one with --params"
            )
        if self.absent:
            raise MXNetError(
                f"{self.files.params} lacks {counted(len(self.absent), 'parameter')} of "
                f"{self.files.symbol}: {some(self.absent, 3)}. "
                f"It has {some(self.stored, 3) or 'none'}"
            )

    def by_input(self, option: str, pairs: Sequence[tuple[str, Any]]) -> dict[str, Any]:
        """An option's values. One without a name is for the only input."""
        for name, _ in pairs:
            if name not in self.inputs and (name or len(self.inputs) != 1):
                problem = f"there is no input {name!r}" if name else "it needs INPUT= in front"
                raise MXNetError(f"{option}: {problem}; the inputs are {some(self.inputs, 20)}")
        values = {name or self.inputs[0]: value for name, value in pairs}
        if len(values) < len(pairs):
            raise MXNetError(f"{option} is given twice for one input")
        return values

    def fits(self, given: Types) -> bool:
        try:
            self.network.infer(given)
        except MXNetError:
            return False
        return True

    def variable_types(self, given: Types) -> Types:
        """What follows for every variable. All of it is known, or an error says why not."""
        try:
            types = self.network.infer(given)[0]
        except MXNetError as error:
            shapes = ", ".join(f"{name}={shape_text(t.shape)}" for name, t in given.items())
            raise MXNetError(f"the model does not take {shapes}: {error}") from error
        if unknown := [name for name, found in types.items() if not is_complete(found.shape)]:
            if inputs := [name for name in unknown if name in self.inputs]:
                options = " ".join(f"--shape {name}=..." for name in inputs)
                raise MXNetError(f"the shapes of the inputs are not known: give {options}")
            raise MXNetError(f"the shapes of {some(unknown)} do not follow from the inputs'")
        return types

    def common_shape(self, dtype: Any = None) -> tuple[int, ...] | None:
        """A shape that the only input can have. Files seldom say which one a model was made for."""
        if len(self.inputs) != 1:
            return None
        fitting = (
            s for s in self._candidates() if self.fits({self.inputs[0]: ArrayType(s, dtype)})
        )
        return next(fitting, None)

    def _candidates(self) -> Iterator[tuple[int, ...]]:
        variable = self.network.symbol.get_internals()[self.inputs[0]]
        declared = Network(variable, {}).infer({})[1][0].shape
        if declared and is_complete(declared):
            yield from ((1, *declared[1:]), declared)
        operators = {node._operator_name() for node in self.network.symbol._nodes()}
        if "Convolution" in operators:
            yield from ((1, channels, n, n) for n in _COMMON_SIDES for channels in (3, 1))
            yield from ((1, n, n, 3) for n in _COMMON_SIDES)
        elif not operators & {"Embedding", "RNN"}:
            matrices = (x.shape for x in self.network.parameters.values() if x.ndim == 2)
            yield from ((1, features) for features in reversed(next(matrices, ())))

    def given_types(self, arguments: argparse.Namespace) -> tuple[Types, bool]:
        """What --shape and --dtype say of each input, and whether a shape had to be assumed."""
        shapes = self.by_input("--shape", arguments.shape)
        dtypes = self.by_input("--dtype", arguments.dtype)
        assumed = None if shapes else self.common_shape(*dtypes.values())
        if assumed:
            shapes = {self.inputs[0]: assumed}
        given = {name: ArrayType(shapes.get(name), dtypes.get(name)) for name in self.inputs}
        return given, assumed is not None

    def deployed(self, arrays: Mapping[str, Any]) -> _core.Model:
        """A function of the inputs. `arrays` stand in for the parameters that are absent."""
        absent = {name: arrays[name] for name in self.absent}
        return _core.Model(self.network.symbol, self.network.parameters | absent)

    def arguments(self, arrays: Mapping[str, np.ndarray]) -> list[Any]:
        """What `deployed` takes."""
        return [mx.nd.array(arrays[name], dtype=arrays[name].dtype) for name in self.inputs]

    def random_arrays(self, types: Types) -> dict[str, np.ndarray]:
        """For all that is not in the file. Weights are small, so that results stay finite."""
        generator, arrays = np.random.default_rng(0), {}
        for name in (*self.inputs, *self.absent):
            shape, dtype = types[name]
            elements = generator.random(shape, np.float32)
            if name in self.absent and len(shape) > 1:
                elements = (elements - 0.5) * (len(elements) / elements.size) ** 0.5
            arrays[name] = np.asarray(elements, dtype)
        return arrays
