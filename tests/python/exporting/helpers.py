"""Runs exported models in ONNX Runtime, and compares them with the engine."""

from collections import Counter

import numpy as np
import onnx
import onnxruntime

import mxnet as mx
from mxnet import _core
from mxnet._network import ArrayType, Network
from seeds import SEED


def session_of(path):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 4
    return onnxruntime.InferenceSession(str(path), options, providers=["CPUExecutionProvider"])


def random_parameters(symbol, shapes):
    """For all variables but the inputs in `shapes`, and labels. Activations keep their scale."""
    rng, network = np.random.default_rng(SEED), Network(symbol, {})
    types = network.infer({name: ArrayType(shape, None) for name, shape in shapes.items()})[0]
    parameters = {}
    for name in network.inputs:
        shape = types[name].shape
        if name in shapes:
            continue
        values = rng.random(shape, np.float32)
        if name.endswith(("gamma", "var")):
            values += 0.5
        else:
            values = (values - 0.5) * (4 / np.prod(shape[1:]) ** 0.5 if shape[1:] else 0.4)
        parameters[name] = mx.nd.array(values)
    return parameters


def run_in_engine(symbol, parameters, inputs):
    network = Network(symbol, parameters)
    types = network.infer({name: ArrayType(x.shape, x.dtype) for name, x in inputs.items()})[0]
    fed = {name: inputs.get(name, np.zeros(*types[name])) for name in network.fed}
    with mx.np_shape():
        arrays = {name: mx.nd.array(x, dtype=x.dtype) for name, x in fed.items()}
    arrays |= network.parameters
    return [y.asnumpy() for y in _core.CompiledSymbol(symbol, list(arrays))(list(arrays.values()))]


def relative_error(session, symbol, parameters, inputs):
    """The largest of any output, as a share of its norm.

    Elements count as at least 0.01, since the tails of ONNX Runtime's sigmoid have few digits.
    """
    errors = []
    expected = run_in_engine(symbol, parameters, inputs)
    assert any(want.any() for want in expected)
    for got, want in zip(session.run(None, inputs), expected, strict=True):
        assert (got.shape, got.dtype) == (want.shape, want.dtype)
        want = want.astype(float)
        errors.append(np.linalg.norm(got - want) / (np.linalg.norm(want) + 0.01 * want.size**0.5))
    return np.max(errors)


class Exported:
    """A symbol with random parameters, exported for inputs of these shapes."""

    def __init__(self, folder, symbol, shapes, dynamic=None, parameters=None, **options):
        self.symbol, self.path = symbol, folder / "model.onnx"
        self.parameters = random_parameters(symbol, shapes) if parameters is None else parameters
        self.names = [name for name in symbol.list_inputs() if name in shapes]
        if dynamic is not None:
            options["dynamic"] = True
        if isinstance(dynamic, dict):
            options["dynamic_input_shapes"] = [dynamic[name] for name in self.names]
        in_shapes = [shapes[name] for name in self.names]
        mx.onnx.export_model(
            symbol, self.parameters, in_shapes, onnx_file_path=self.path, **options
        )
        onnx.checker.check_model(self.path, full_check=True)
        self.graph = onnx.load(self.path).graph
        self.operators = Counter(node.op_type for node in self.graph.node)
        self.session = session_of(self.path)

    def check(self, **inputs):
        """Each input is an array, or the shape of a random one. Returns the error."""
        rng = np.random.default_rng(SEED + 1)
        for name, given in inputs.items():
            if isinstance(given, tuple):
                inputs[name] = rng.uniform(-1, 1, given).astype("float32")
        error = relative_error(self.session, self.symbol, self.parameters, inputs)
        assert error < 1e-4
        return error


def graph_of(block, *names):
    outputs = block(*map(mx.sym.var, names or ["data"]))
    return outputs if isinstance(outputs, mx.sym.Symbol) else mx.sym.Group(list(outputs))
