"""Nothing recurses along a graph: these run on a stack too small for a frame for each node."""

import gc
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

import mxnet as mx

LENGTH = 100_000


@pytest.fixture
def on_a_small_stack():
    usual = threading.stack_size(256 * 1024)
    with ThreadPoolExecutor(1) as thread:
        yield lambda work: thread.submit(work).result()
    threading.stack_size(usual)


def chain(x):
    for _ in range(LENGTH // 2):
        x = x.T + 1 if isinstance(x, mx.nd.NDArray) else x.transpose() + 1
    return x


def check_forward_and_backward(function):
    x = mx.nd.array([[1, 2]])
    x.attach_grad()
    with mx.autograd.record():
        y = function(x)
    y.backward(x)
    assert (y - LENGTH // 2).asnumpy().tolist() == x.grad.asnumpy().tolist() == [[1, 2]]


def test_a_long_graph_is_saved_loaded_run_and_freed(on_a_small_stack, tmp_path):
    def work():
        chain(mx.sym.var("x")).save(tmp_path / "a.json")
        graph = mx.sym.load(tmp_path / "a.json")
        executor = graph.simple_bind(mx.cpu(), x=(1, 2))
        assert executor.forward(is_train=True)[0].sum().asscalar() == LENGTH
        executor.backward()
        assert executor.grad_dict["x"].asnumpy().tolist() == [[1, 1]]
        check_forward_and_backward(mx.gluon.SymbolBlock(graph, mx.sym.var("x")))
        del graph, executor
        gc.collect()

    on_a_small_stack(work)


def test_a_long_tape_is_run_or_just_freed(on_a_small_stack):
    def work():
        check_forward_and_backward(chain)
        x = mx.nd.ones((1, 2))
        x.attach_grad()
        with mx.autograd.record():
            chain(x)

    on_a_small_stack(work)


def test_inference_does_not_unroll_a_loop():
    def doubled(row, states):
        return mx.sym.cast(row * 2, "int32"), states

    def loop_over_columns(row, states):
        return mx.sym.contrib.foreach(doubled, row, [])[0], states

    graph = mx.sym.contrib.foreach(loop_over_columns, mx.sym.var("x"), [])[0]
    assert graph.infer_shape(x=(2**31, 2**20, 3))[1] == [(2**31, 2**20, 3)]
    assert graph.infer_shape_partial(x=(0, 0, 3))[1] == [(0, 0, 3)]
    (result,) = graph.simple_bind(mx.cpu(), x=(1, 2, 3)).outputs
    assert result.shape == (1, 2, 3) and result.dtype.__name__ == "int32"
