"""Random programs of aliases, lazy copies and writes, against NumPy arrays that really copy.

Values are small whole numbers, so results are exact. `GLUEBALL_TEST_CASES` sets how many run.
"""

import numpy as np
import pytest

import mxnet as mx
from mxnet import autograd, nd
from seeds import SEED, case_count

# Elements inside the Buffer, in small blocks, and enough to be updated in place.
SHAPES = [(2, 2), (3,), (4, 4), (2, 3, 2), (3, 3, 3), (36, 36), (2, 34, 34)]


class Forward(mx.gluon.HybridBlock):
    def hybrid_forward(self, F, x, y):
        return x * y, F.transpose(x), F.identity(y)


class Program:
    """Holds pairs of an array and its model. Models are row-major, and views only for aliases."""

    def __init__(self, rng):
        self.rng = rng
        self.pairs = []
        self.pending = []  # recorded results, and the values that their gradients must come from
        self.shape = self.pick(SHAPES)
        self.dtype = self.pick(["float32", "float32", "float64", "int32"])
        self.block = Forward()
        self.block.hybridize()
        self.create()

    def pick(self, choices):
        return choices[self.rng.integers(len(choices))]

    def keep(self, array, values):
        self.pairs.append((array, np.array(values, self.dtype, order="C")))
        return self.pairs[-1]

    def fresh(self, shape):
        values = self.rng.integers(-3, 4, shape)
        return self.keep(nd.array(values, dtype=self.dtype), values)

    def any_pair(self):
        return self.pick(self.pairs[-3:] if self.rng.random() < 0.5 else self.pairs)

    def of_shape(self, shape):
        matches = [pair for pair in self.pairs if pair[1].shape == shape]
        return self.pick(matches) if matches else self.fresh(shape)

    def any_range(self, extent):
        begin = int(self.rng.integers(extent))
        return slice(begin, int(self.rng.integers(begin, extent)) + 1)

    def create(self):
        if self.rng.random() < 0.4:
            self.keep(nd.full(self.shape, 2, dtype=self.dtype), np.full(self.shape, 2))
        else:
            self.fresh(self.shape)

    def alias(self):
        x, model = self.any_pair()
        rows = self.any_range(len(model))
        aliases = [
            lambda: (x[rows], model[rows]),
            lambda: (x[rows.start], model[rows.start] if model.ndim > 1 else model[rows][:1]),
            lambda: (x.reshape(model.shape[::-1]), model.reshape(model.shape[::-1])),
            lambda: (x.detach(), model),
        ]
        self.pairs.append(self.pick(aliases)())

    def lazy_copy(self):
        x, model = self.any_pair()
        rows = self.any_range(len(model))
        copies = [
            lambda: (x.copy(), model),
            lambda: (nd.transpose(x), model.T),
            lambda: (nd.flip(x, 0), model[::-1]),
            lambda: (nd.slice_axis(x, 0, rows.start, rows.stop), model[rows]),
            lambda: (nd.slice(x, (None,), (None,), (2,)), model[::2]),
            lambda: (nd.reshape(x, model.shape[::-1]), model.reshape(model.shape[::-1])),
            lambda: (nd.broadcast_to(x[:1], model.shape), np.broadcast_to(model[:1], model.shape)),
            lambda: (x.astype(self.dtype), model),
            lambda: (nd.concat(x, dim=0), model),
            lambda: (nd.add_n(x), model),
        ]
        self.keep(*self.pick(copies)())

    def write_whole(self):
        x, model = self.any_pair()
        y, other = self.of_shape(model.shape)
        writes = [
            (lambda: y.copyto(x), other),
            (lambda: x.__setitem__(slice(None), y), other),
            (lambda: x.__setitem__(slice(None), 1), 1),
            (lambda: x.__iadd__(y), model + other),
            (lambda: x.__isub__(y[:1]), model - other[:1]),
            (lambda: x.__imul__(-1), -model),
            (lambda: nd.elemwise_sub(y, x, out=x), other - model),
            (lambda: nd.flip(y, 0, out=x), other[::-1]),
        ]
        if self.dtype != "int32":
            writes.append((lambda: nd.sgd_update(x, y, lr=1, out=x), model - other))
        write, values = self.pick(writes)
        write()
        model[...] = np.copy(values)

    def write_part(self):
        x, model = self.any_pair()
        key = self.pick(
            [
                tuple(self.any_range(extent) for extent in model.shape),
                slice(None, None, -1),
                (..., slice(None, None, 2)),
                self.rng.permutation(len(model))[: self.rng.integers(1, len(model) + 1)],
            ]
        )
        y, other = self.of_shape(model[key].shape)
        x[key] = y
        model[key] = other.copy()

    def expose(self):
        x, model = self.any_pair()
        self.pairs.append((nd.from_dlpack(x.to_dlpack_for_write()), model))

    def record(self):
        x, model = self.any_pair()
        y, other = self.of_shape(model.shape)
        if self.dtype == "int32" or max(abs(model).max(), abs(other).max()) > 30:
            return
        leaf = x.detach()
        leaf.attach_grad()
        with autograd.record():
            results = self.block(leaf, y) if self.rng.random() < 0.5 else [leaf * y]
        self.pending.append((results[0], leaf, other.copy()))
        for result, values in zip(results, [model * other, model.T, other]):
            self.keep(result.detach(), values)

    def backward(self):
        if self.pending:
            result, leaf, other = self.pending.pop(self.rng.integers(len(self.pending)))
            head, values = self.of_shape(other.shape)
            result.backward(head)
            if abs(values).max() < 1000:
                self.keep(leaf.grad, values * other)

    def drop(self):
        """A write takes another path once an array is the last to hold its memory."""
        if len(self.pairs) > 2:
            del self.pairs[self.rng.integers(len(self.pairs))]

    def run(self):
        steps = [self.alias, self.lazy_copy, self.write_whole, self.write_part, self.drop] * 4
        steps += [self.create, self.expose, self.record, self.record, self.backward, self.backward]
        for _ in range(40):
            step = self.pick(steps)
            print(step.__name__)
            step()
            for array, model in self.pairs:
                assert np.array_equal(array.asnumpy(), model)


@pytest.mark.parametrize("case", range(case_count(100)))
def test_writes_reach_aliases_and_nothing_else(case):
    Program(np.random.default_rng([SEED, case])).run()
