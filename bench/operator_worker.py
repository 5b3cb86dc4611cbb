"""Runs one library for `./dev bench operators`. Requests and replies are pickled."""

from __future__ import annotations

import os
import pickle
import statistics
import sys
import time
from collections.abc import Callable
from typing import Any

import numpy as np

from operator_rows import EMBEDDING, ROWS, Input, Row

Call = Callable[[], list[Any]]  # gives the arrays that the libraries must agree on
Samples = list[list[float]]  # some values from all over each of them

_SAMPLED_VALUES = 4093
_EMBEDDING_SHAPE = (200_000, 64)
_EMBEDDING_TOKENS = (64, 64)


def head_for(shape: tuple[int, ...]) -> np.ndarray:
    return np.random.default_rng(1).random(shape, "float32")


def embedding_data() -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The weight, the tokens and the head gradient."""
    tokens = np.random.default_rng(0).integers(0, _EMBEDDING_SHAPE[0], _EMBEDDING_TOKENS)
    return head_for(_EMBEDDING_SHAPE), tokens, head_for((*tokens.shape, _EMBEDDING_SHAPE[1]))


class MXNet:
    """Glueball or Apache MXNet: whichever `import mxnet` finds."""

    def __init__(self) -> None:
        import mxnet

        self.mx = mxnet

    def to_numpy(self, array: Any) -> np.ndarray:
        return array.asnumpy()

    def everyday(self, row: Row, values: list[np.ndarray]) -> Call:
        self.mx.npx.set_np(row.numpy, row.numpy)
        F = self.mx.np if row.numpy else self.mx.nd

        def convert(source: Input, x: np.ndarray) -> Any:
            array = F.array(x, dtype="float32" if source.is_position else x.dtype)
            return array.tostype("csr") if source.is_sparse else array

        inputs = list(map(convert, row.inputs, values))
        variables = [x for x, source in zip(inputs, row.inputs) if source.has_gradient]
        return self.call(F, lambda: [row.mxnet(F, *inputs)], variables if row.gradient else [])

    def call(self, F: Any, forward: Call, variables: list[Any]) -> Call:
        for variable in variables:
            variable.attach_grad()
        heads = [F.array(head_for(y.shape), dtype=y.dtype) for y in forward()] if variables else []

        def run() -> list[Any]:
            if variables:
                with self.mx.autograd.record():
                    outputs = forward()
                self.mx.autograd.backward(outputs, heads)
            else:
                outputs = forward()
            self.mx.nd.waitall()
            return outputs + [variable.grad for variable in variables]

        return run

    def embedding(self) -> Call:
        mx = self.mx
        mx.npx.reset_np()
        weight, tokens, head = map(mx.nd.array, embedding_data())
        layer = mx.gluon.nn.Embedding(*weight.shape)
        layer.initialize("zeros")
        layer.weight.set_data(weight)
        trainer = mx.gluon.Trainer(layer.collect_params(), "adam", {"learning_rate": 0.1})

        def run() -> list[Any]:
            with mx.autograd.record():
                output = layer(tokens)
            output.backward(head)
            trainer.step(1)
            mx.nd.waitall()
            return [layer.weight.data()]

        return run


class Torch:
    def __init__(self) -> None:
        import torch

        self.torch = torch

    def to_numpy(self, array: Any) -> np.ndarray:
        return array.detach().numpy()

    def everyday(self, row: Row, values: list[np.ndarray]) -> Call:
        torch = self.torch
        inputs = [
            torch.tensor(x).to_sparse_csr()
            if source.is_sparse
            else torch.tensor(x, requires_grad=row.gradient and source.has_gradient)
            for source, x in zip(row.inputs, values)
        ]
        variables = [x for x in inputs if x.requires_grad]
        if not variables:
            return lambda: [row.torch(torch, *inputs)]
        first = row.torch(torch, *inputs)
        head = torch.tensor(head_for(first.shape), dtype=first.dtype)

        def run() -> list[Any]:
            output = row.torch(torch, *inputs)
            return [output, *torch.autograd.grad(output, variables, head)]

        return run

    def embedding(self) -> Call:
        weight, tokens, head = map(self.torch.tensor, embedding_data())
        layer = self.torch.nn.Embedding.from_pretrained(weight, freeze=False)
        optimizer = self.torch.optim.Adam(layer.parameters(), 0.1, fused=True)

        def run() -> list[Any]:
            optimizer.zero_grad()
            layer(tokens).backward(head)
            optimizer.step()
            return [layer.weight]

        return run


class Server:
    """Each public method is a request."""

    def __init__(self, library: MXNet | Torch) -> None:
        self._library = library
        self._call: Call = list

    def start_everyday(self, name: str) -> Samples:
        if name == EMBEDDING:
            return self._start(self._library.embedding())
        rng, row = np.random.default_rng(0), ROWS[name]
        samples = self._start(self._library.everyday(row, [x.draw(rng) for x in row.inputs]))
        return [] if row.is_random else samples

    def table_names(self) -> list[str]:
        import operator_table

        return list(operator_table.ROWS)

    def enlarge(self, name: str) -> dict[int, int]:
        import operator_table

        return operator_table.working_extents(name)

    def start_table(self, name: str, extents: dict[int, int]) -> Samples:
        import operator_table

        self._start(self._library.call(*operator_table.prepare(name, extents)))
        return []  # `./dev test mxnet` compares these rows, and knows where MXNet is wrong

    def time(self, seconds: float) -> float:
        """The median of a call, after one that wakes the threads and warms the caches."""
        samples, end = [], time.perf_counter() + seconds
        while len(samples) < 2 or time.perf_counter() < end:
            start = time.perf_counter()
            self._call()
            samples.append(time.perf_counter() - start)
        return statistics.median(samples[1:])

    def _start(self, call: Call) -> Samples:
        self._call = call
        results = [self._library.to_numpy(array).ravel() for array in call()]
        return [x[:: x.size // _SAMPLED_VALUES | 1].astype("float64").tolist() for x in results]


def main(library: str) -> None:
    replies = os.fdopen(os.dup(1), "wb", buffering=0)
    os.dup2(2, 1)  # frameworks print as they please
    server = Server(Torch() if library == "torch" else MXNet())
    while True:
        method, *arguments = pickle.load(sys.stdin.buffer)
        try:
            reply = None, getattr(server, method)(*arguments)
        except Exception as error:
            reply = str(error).strip().rpartition("\n")[2] or repr(error), None
        pickle.dump(reply, replies)


if __name__ == "__main__":
    main(*sys.argv[1:])
