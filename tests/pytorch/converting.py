"""Exports a symbol, and compares PyTorch's results and gradients with the engine's."""

import numpy as np
import torch

import mxnet as mx
from glueball.comparing import largest_error
from glueball.pytorch.export import export
from mxnet import _core
from mxnet._network import ArrayType, Network
from seeds import SEED


class Converted:
    def __init__(self, symbol, parameters, inputs):
        self.network = Network(symbol, parameters)
        self.exported = export(self.network, self._types(inputs, inputs))
        namespace = {"__file__": "model.py"}
        exec(self.exported.source, namespace)
        self.module = namespace["Model"]().eval()
        weights = {path: torch.from_numpy(x) for path, x in self.exported.weights.items()}
        assert not self.module.load_state_dict(weights, strict=False).unexpected_keys

    def _types(self, inputs, names):
        types = self.network.infer({n: ArrayType(x.shape, x.dtype) for n, x in inputs.items()})[0]
        return {name: types[name] for name in names}

    def _operands(self, inputs):
        labels = {n: np.zeros(*t) for n, t in self._types(inputs, self.network.fed).items()}
        fed = labels | inputs
        with mx.np_shape():
            arrays = {name: mx.nd.array(x, dtype=x.dtype) for name, x in fed.items()}
        arrays |= {name: x.copy() for name, x in self.network.parameters.items()}
        return arrays, {name: torch.tensor(fed[name]) for name in self.exported.inputs}

    def _run(self, arrays, tensors):
        ours = _core.CompiledSymbol(self.network.symbol, list(arrays))(list(arrays.values()))
        theirs = self.module(*tensors.values())
        return ours, theirs if isinstance(theirs, tuple) else (theirs,)

    def results(self, inputs):
        """PyTorch's, and then the engine's."""
        self.module.eval()
        with torch.no_grad():
            ours, theirs = self._run(*self._operands(inputs))
        return [x.numpy() for x in theirs], [x.asnumpy() for x in ours]

    def error(self, inputs):
        got, want = self.results(inputs)
        assert [(x.shape, x.dtype) for x in got] == [(x.shape, x.dtype) for x in want]
        assert any(x.std() > 0 for x in want)
        if self.exported.sorts:
            got, want = ([np.sort(x, axis=None) for x in each] for each in (got, want))
        return largest_error(got, [x.astype(float) for x in want])

    def gradients(self, inputs, training=True):
        """PyTorch's and the engine's, by the name of each input and parameter that has them."""
        arrays, tensors = self._operands(inputs)
        for tensor in tensors.values():
            tensor.requires_grad_(tensor.is_floating_point())
        held = self.module.train(training).state_dict(keep_vars=True)
        leaves = tensors | {name: held[path] for name, path in self.exported.paths.items()}
        leaves = {name: x for name, x in leaves.items() if x.requires_grad}
        for name in leaves:
            arrays[name].attach_grad()
        rng = np.random.default_rng(SEED)
        with mx.autograd.record(train_mode=training):
            ours, theirs = self._run(arrays, tensors)
        pairs = [(a, b) for a, b in zip(ours, theirs) if b.requires_grad]
        if not pairs:
            return {}
        heads = [torch.tensor(rng.normal(size=b.shape), dtype=b.dtype) for _, b in pairs]
        with mx.np_shape():
            given = [mx.nd.array(x.numpy(), dtype=x.numpy().dtype) for x in heads]
        mx.autograd.backward([a for a, _ in pairs], given, train_mode=training)
        found = torch.autograd.grad(
            [b for _, b in pairs], list(leaves.values()), heads, materialize_grads=True
        )
        self.trained = arrays
        return {name: (x.numpy(), arrays[name].grad.asnumpy()) for name, x in zip(leaves, found)}
