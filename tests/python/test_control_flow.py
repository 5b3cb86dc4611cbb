"""foreach, while_loop and cond, on arrays and in graphs."""

import contextlib
import os
import signal
import subprocess

import numpy as np
import pytest

import mxnet as mx
from mxnet import nd, sym

VALUES = {"x": [[1.0, 2], [3, 4], [5, 6]], "s": [1.0, -1], "w": [0.5, 2]}


def scan(F, x, s, w):
    outside = w * 2

    def step(row, states):
        state = states[0] * outside + row
        return [state, row], [state]

    outputs, states = F.contrib.foreach(step, x, [s])
    return outputs + states


def nested(F, x, s, w):
    def over_row(row, total):
        return F.contrib.foreach(lambda v, t: (v * t, t + v * F.sum(w)), row, total)

    return list(F.contrib.foreach(over_row, x, F.sum(s)))


def doubling(F, x, s, w):
    steps, (count, value) = F.contrib.while_loop(
        lambda i, v: i < 3,
        lambda i, v: (F.broadcast_mul(v, F.sum(x)), (i + 1, v * w)),
        (F.zeros(1), s),
        max_iterations=4,
    )
    return [steps, count, value]


def branches(F, x, s, w):
    return [F.contrib.cond(F.sum(x) * sign > 0, lambda: s * w, lambda: s - w) for sign in (1, -1)]


EXPECTED = {
    scan: [[[2, -2], [5, -4], [10, -10]], VALUES["x"], [10, -10]],
    nested: [[[[0], [5]], [[22.5], [60]], [[125], [225]]], [52.5]],
    doubling: [[[21, -21], [10.5, -42], [5.25, -84], [0, 0]], [3], [0.125, -8]],
    branches: [[0.5, -2], [0.5, -3]],
}


@pytest.mark.parametrize("function", EXPECTED)
def test_graphs_agree_with_arrays_after_saving(function):
    arrays = {name: nd.array(values) for name, values in VALUES.items()}
    for array in arrays.values():
        array.attach_grad()
    with mx.autograd.record():
        eager = function(nd, **arrays)
        sum(nd.sum(output) for output in eager).backward()

    net = sym.load_json(sym.Group(function(sym, *map(sym.var, VALUES))).tojson())
    executor = net.simple_bind(mx.cpu(), x=(3, 2), s=(2,), w=(2,))
    assert [output.shape for output in executor.outputs] == [output.shape for output in eager]
    executor.forward(is_train=True, **arrays)
    executor.backward()
    for outputs in (eager, executor.outputs):
        assert [output.asnumpy().tolist() for output in outputs] == EXPECTED[function]
    for name, array in arrays.items():
        np.testing.assert_allclose(executor.grad_dict[name].asnumpy(), array.grad.asnumpy())


def test_weights_and_states_inside_a_loop_are_inferred():
    def step(row, state):
        hidden = sym.BatchNorm(sym.FullyConnected(row, num_hidden=5, name="fc"), name="bn")
        return hidden, state + hidden

    outputs, _ = sym.contrib.foreach(step, sym.var("x"), sym.zeros((0, 5)))
    assert outputs.list_auxiliary_states() == ["bn_moving_mean", "bn_moving_var"]
    executor = outputs.simple_bind(mx.cpu(), x=(3, 2, 4))
    assert executor.arg_dict["fc_weight"].shape == (5, 4)
    assert executor.forward()[0].shape == (3, 2, 5)


def test_a_loop_that_never_runs_gives_zeros():
    steps, last = sym.contrib.while_loop(lambda i: i < 0, lambda i: (i, i + 1), sym.var("i"), 2)
    results = sym.Group([steps, last]).eval(i=nd.array([7]))
    assert [result.asnumpy().tolist() for result in results] == [[[0], [0]], [7]]


@pytest.mark.parametrize("F, one", [(nd, nd.ones(1)), (sym, sym.var("x"))], ids=["nd", "sym"])
def test_malformed_loops_are_refused(F, one):
    with pytest.raises(ValueError, match="max_iterations"):
        F.contrib.while_loop(lambda i: i, lambda i: (i, i), one)
    with pytest.raises(ValueError, match="gave 2 variables, not 1"):
        F.contrib.while_loop(lambda i: i, lambda i: (i, [i, i]), one, 3)
    with pytest.raises(TypeError, match="data must hold only"):
        F.contrib.foreach(lambda row, state: (row, state), [3], one)


def test_a_graph_too_deep_to_load_is_not_saved(tmp_path):
    x = sym.var("x")

    def nested(depth):
        if depth == 0:
            return x + 1
        return sym.contrib.cond(x > 0, lambda: nested(depth - 1), lambda: x * 2, f"if{depth}")

    path = tmp_path / "graph.json"
    nested(16).save(str(path))
    with pytest.raises(mx.MXNetError, match=r"would not load.*16 deep"):
        nested(17).save(str(path))
    assert sym.load(str(path)).list_arguments() == ["x"]


@contextlib.contextmanager
def interrupted():
    """Expects Ctrl-C to end the scope. Another process sends it, as no thread may get to run."""
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        command = ["sh", "-c", f"sleep 0.1; kill -INT {os.getpid()}"]
        with pytest.raises(KeyboardInterrupt), subprocess.Popen(command):
            yield
    finally:
        signal.signal(signal.SIGINT, previous)


def hybridized(function):
    block = mx.gluon.nn.HybridLambda(function)
    block.hybridize()
    return block


def test_ctrl_c_stops_an_endless_loop_and_spoils_no_later_call():
    def count(F, limit):
        start = [F.zeros(1)]
        return F.contrib.while_loop(lambda n: n < limit, lambda n: ([], [n + 1]), start, 2**62)[1]

    block = hybridized(count)
    with interrupted():
        block(nd.array([np.inf]))
    assert block(nd.array([3]))[0].asscalar() == 3


@pytest.mark.parametrize("is_compiled", [False, True])
def test_ctrl_c_in_an_unrolled_loop_spoils_no_later_call(is_compiled):
    def turn(F, steps, state, matrix):
        return F.contrib.foreach(lambda step, s: ([], F.dot(s, matrix) + step), steps, state)[1]

    block, inputs = hybridized(turn), (nd.ones((5000, 1, 32)), nd.zeros((1, 32)), nd.eye(32))
    if is_compiled:
        block(*inputs)
    with interrupted():
        while True:
            block(*inputs)
    assert (block(*inputs).asnumpy() == 5000).all()
