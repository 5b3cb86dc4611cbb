"""Random graphs run eagerly, hybridized and in an Executor, against NumPy.

Each lives through several calls in different modes and layouts, with writes in between to its
weights, inputs and results. `GLUEBALL_TEST_CASES` sets how many there are.
"""

import numpy as np
import pytest

import mxnet as mx
from mxnet import autograd, gluon, nd
from seeds import SEED, case_count

from .graphs import MOMENTUM, STEP, Graph, Reference

TOLERANCE = 2e-4


def laid_out(values, layout):
    """An array of these values, whose strides depend on `layout`."""
    if layout == "channels last":
        order = (0, *range(2, values.ndim), 1)[: values.ndim]
        return nd.transpose(nd.array(values.transpose(order)), np.argsort(order).tolist())
    if layout == "reversed":
        return nd.flip(nd.array(np.flip(values, -1)), -1)
    if layout == "spaced":
        return nd.array(np.repeat(values, 2, -1))[..., ::2].copy()
    if layout == "broadcast":
        return nd.broadcast_to(nd.array(values[:1]), values.shape)
    if layout == "alias":
        return nd.array(np.stack([values + 1, values]))[1].reshape(values.shape)
    return nd.array(values)


def write_rows(target, values):
    for row in range(len(values)):
        target[row : row + 1][:] = nd.array(values[row : row + 1])


def write_shared(target, values):
    source = nd.array(values)
    source.copyto(target)
    source += 1


def write_added(target, values):
    target += nd.array(values) - target


LAYOUTS = ["plain", "plain", "channels last", "reversed", "spaced", "broadcast", "alias"]
WRITES = [
    write_rows,
    write_shared,
    write_added,
    lambda target, values: target.reshape(-1).__setitem__(slice(None), values.ravel()),
    lambda target, values: target.__setitem__(np.arange(len(values)), nd.array(values)),
    lambda target, values: nd.sgd_update(target, target - nd.array(values), lr=1, out=target),
]


class GraphBlock(gluon.HybridBlock):
    def __init__(self, graph, requests):
        super().__init__(prefix="")
        self.graph = graph
        self.data_names = [node.name for node in graph.variables if node.role == "data"]
        for node in graph.variables:
            if node.role != "data":
                parameter = self.params.get(
                    node.name, shape=node.shape, grad_req=requests[node.name]
                )
                parameter.initialize(mx.init.Zero(), default_init=None)
                setattr(self, node.name, parameter)

    def hybrid_forward(self, F, _, *data, **parameters):
        return self.graph.evaluate(F, dict(zip(self.data_names, data)) | parameters)


class BlockRunner:
    def __init__(self, graph, requests, hybridize):
        self.name = "hybridized" if hybridize else "eager"
        self.requests = requests
        self.block = GraphBlock(graph, requests)
        self.block.hybridize(hybridize)
        self.arrays = {name: each.data() for name, each in self.block.params.items()}

    def forward(self, data, recording, training):
        self.arrays |= data
        for name, array in data.items():
            if self.requests[name] != "null":
                array.attach_grad(self.requests[name])
        with (autograd.record if recording else autograd.pause)(train_mode=training):
            self.outputs = self.block(nd.zeros(1), *data.values())
        return self.outputs

    def backward(self, heads, training, retain):
        autograd.backward(self.outputs, heads, retain_graph=retain, train_mode=training)

    def gradient(self, name):
        return self.arrays[name].grad


class ExecutorRunner:
    name = "executor"

    def __init__(self, graph, requests):
        symbol = mx.sym.Group(graph.evaluate(mx.sym, {name: mx.sym.var(name) for name in requests}))
        shapes = {node.name: node.shape for node in graph.variables}
        self.executor = symbol.simple_bind(mx.cpu(), grad_req=requests, **shapes)
        self.arrays = self.executor.arg_dict | self.executor.aux_dict

    def forward(self, data, recording, training):
        # Its outputs are written again by the next call.
        return [each.copy() for each in self.executor.forward(is_train=training, **data)]

    def backward(self, heads, training, retain):
        self.executor.backward(heads, is_train=training)

    def gradient(self, name):
        return self.executor.grad_dict[name]


def assert_close(actual, expected, note, floor=1):
    assert actual.shape == expected.shape, note
    error = abs(actual - expected).max()
    assert error <= TOLERANCE * max(abs(expected).max(), floor), f"{note} is off by {error}"


class Trial:
    def __init__(self, rng):
        self.rng = rng
        self.graph = graph = Graph(rng)
        self.requests = {
            node.name: "null"
            if node.role == "statistic"
            else graph.pick(["write", "write", "add", "null"])
            for node in graph.variables
        }
        self.tracked = [name for name, request in self.requests.items() if request != "null"]
        self.runners = [BlockRunner(graph, self.requests, hybridize) for hybridize in (False, True)]
        self.runners.append(ExecutorRunner(graph, self.requests))
        self.values = {}
        self.kept = []  # results, which later calls must leave alone

    def run(self):
        self.change_weights(chance=1)
        for _ in range(2 if self.graph.is_large else 4):
            self.call(
                *self.graph.pick(
                    [
                        (False, False),
                        (False, False),
                        (True, True),
                        (True, True),
                        (True, False),
                        (False, True),
                    ]
                )
            )
            self.change_weights(chance=self.graph.pick([0, 0.2, 0.5]))
        for array, expected, note in self.kept:
            np.testing.assert_array_equal(array.asnumpy(), expected, f"{note} changed later")

    def change_weights(self, chance):
        for node in self.graph.variables:
            if node.role != "data" and self.rng.random() < chance:
                values, write = node.draw(self.rng), self.graph.pick(WRITES)
                for runner in self.runners:
                    write(runner.arrays[node.name], values)
                written = self.runners[0].arrays[node.name].asnumpy()
                assert_close(written, values, node.name)
                self.values[node.name] = written.astype("float64")

    def draw_data(self):
        layouts = {}
        for node in self.graph.variables:
            if node.role == "data":
                layouts[node.name] = layout = self.graph.pick(LAYOUTS)
                values = node.draw(self.rng)
                self.values[node.name] = (
                    values[:1] + 0 * values if layout == "broadcast" else values
                )
        return layouts

    def call(self, recording, training):
        layouts = self.draw_data()
        reference = Reference(training)
        expected = self.graph.evaluate(reference, self.values)
        heads = [self.rng.uniform(-1, 1, each.shape).astype("float32") for each in expected]
        head_layout, passes = self.graph.pick(LAYOUTS[:5]), self.graph.pick([1, 1, 2])
        gradients = {}
        for runner in self.runners:
            note = f"{runner.name}, {recording=}, {training=}, {layouts}:"
            data = {name: laid_out(self.values[name], layouts[name]) for name in layouts}
            outputs = runner.forward(data, recording, training)
            for i, (output, wanted) in enumerate(zip(outputs, expected, strict=True)):
                assert_close(output.asnumpy(), wanted, f"{note} output {i}")
            self.use_results(outputs, note)
            for name, array in data.items():
                np.testing.assert_array_equal(array.asnumpy(), self.values[name], f"{note} {name}")
                array[:] = 7  # which the backward pass must not see
            if recording and self.tracked:
                arrays = [laid_out(head, head_layout) for head in heads]
                gradients[note] = self.backward(runner, arrays, training, passes)
        if gradients:
            self.check_gradients(gradients, heads, training)
        self.check_states(reference.statistics, recording, passes if gradients else 0)

    def use_results(self, outputs, note):
        if self.rng.random() < 0.5:
            self.kept += [(output, output.asnumpy(), note) for output in outputs]
        else:
            for output in outputs:
                output += 100

    def backward(self, runner, heads, training, passes):
        """The gradients of one pass, from what several have written or added."""
        for name in self.tracked:
            runner.gradient(name)[:] = 0.5
        for left in reversed(range(passes)):
            runner.backward(heads, training, retain=left > 0)
        results = {name: runner.gradient(name).asnumpy() for name in self.tracked}
        return {
            name: (result - 0.5) / passes if self.requests[name] == "add" else result
            for name, result in results.items()
        }

    def check_gradients(self, gradients, heads, training):
        eager = next(iter(gradients.values()))
        scale = max(1, *(abs(each).max() for each in eager.values()))
        # A small gradient gets a long direction, so that its errors are not lost among the others'.
        directions = {
            name: self.rng.normal(size=each.shape) / (np.linalg.norm(each) + scale)
            for name, each in eager.items()
        }
        reference = Reference(training)
        moved = {name: self.values[name] + 1j * STEP * each for name, each in directions.items()}
        outputs = self.graph.evaluate(reference, self.values | moved)
        slope = sum((output.imag * head).sum() for output, head in zip(outputs, heads)) / STEP
        if not reference.is_smooth:
            return
        for note, results in gradients.items():
            found = sum((results[name] * each).sum() for name, each in directions.items())
            assert_close(np.array(found), np.array(slope), f"{note} the derivative", len(results))
            for name, result in results.items():
                assert_close(result, eager[name], f"{note} the gradient of {name}", scale)

    def check_states(self, of_batch, recording, passes):
        """A BatchNorm's states change in each backward pass. If it has no gradient to give, its
        statistics move in the recorded forward pass instead."""
        differentiated = self.graph.following(self.tracked)
        for layer in self.graph.nodes:
            for node in (each for each in layer.inputs if each.role in ("statistic", "fixed")):
                name, old = node.name, self.values[node.name]
                for runner in self.runners:
                    # An executor records whenever it trains, if it has any gradients.
                    is_recorded = bool(self.tracked) if runner.name == "executor" else recording
                    kept = MOMENTUM ** (passes if layer in differentiated else is_recorded)
                    expected = kept * old + (1 - kept) * of_batch.get(name, old)
                    if passes and name in self.tracked:
                        expected = np.ones_like(old)
                    assert_close(runner.arrays[name].asnumpy(), expected, f"{runner.name}: {name}")
                eager = self.runners[0].arrays[name].asnumpy()
                for runner in self.runners:
                    if abs(runner.arrays[name].asnumpy() - eager).max() > TOLERANCE / 10:
                        runner.arrays[name][:] = eager
                self.values[name] = eager.astype("float64")


@pytest.mark.parametrize("case", range(case_count(100)))
def test_eager_planned_and_numpy_agree(case):
    trial = Trial(np.random.default_rng([SEED, case]))
    print(trial.graph, trial.requests)
    trial.run()
