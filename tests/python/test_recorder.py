"""Symbols recorded from the calls that a program makes."""

import copy
import threading

import numpy
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import mxnet as mx
from mxnet import autograd, gluon, nd, np, sym

both_kinds = pytest.mark.parametrize("make", [nd.array, np.array], ids=["nd", "np"])


def variable(values):
    x = nd.array(values)
    x.attach_grad()
    return x


def run(graph, arrays):
    """From a plan, after a trip through JSON."""
    loaded = sym.load_json(graph.tojson())
    outputs = nd.CachedOp(loaded)(*(arrays[name].as_nd_ndarray() for name in loaded.list_inputs()))
    return outputs.asnumpy()


def check_on_new_values(function, make, shape=(3, 4, 5), new_shape=None):
    with mx.np_shape(make is np.array):
        graph, arrays = sym.trace_function(
            function, make(numpy.random.randn(*shape), dtype="float32")
        )
        x = make(numpy.random.randn(*(new_shape or shape)), dtype="float32")
        assert_array_equal(run(graph, {**arrays, "data": x}), function(x).asnumpy(), strict=True)


def test_get_symbol_gives_the_graph_behind_a_recorded_array():
    x, w = variable([[1, 2], [3, 4]]), variable([[0.5, -1]])
    offset = nd.ones((1, 1))
    with autograd.record(), sym.Recorder():
        left, right = nd.split(nd.FullyConnected(x.T, w, no_bias=True, num_hidden=1), 2, axis=0)
        y = nd.concat(left * left, 2 * right.copy() + offset, dim=0).reshape(-1)
    y.backward()
    graph = autograd.get_symbol(y)
    assert graph.list_arguments() == ["var0", "var1", "null0"]
    assert graph.eval(var0=x, var1=w, null0=offset)[0].asnumpy().tolist() == [6.25, -5]


def test_get_symbol_says_how_to_keep_the_graph():
    x = variable([1, 2])
    with autograd.record():
        y = x * 2
    with pytest.raises(mx.MXNetError, match="Recorder"):
        autograd.get_symbol(y)


@both_kinds
@pytest.mark.parametrize(
    "key",
    [
        *(1, -1, (), (1, 2, 3), (-1, -2), slice(1, None), (slice(None, None, -2), 0), (..., 1)),
        *(None, (None, ..., None, -1), (0, None, 1, 2), (slice(1, 99), None, slice(-3, -1))),
        *([2, 0], ([0, 1], slice(None), [4, -1]), (slice(1, 3), [[1], [2]], 0), (..., [1], None)),
    ],
    ids=str,
)
class TestIndexing:
    def test_reading(self, key, make):
        check_on_new_values(lambda x: (x * 2)[key] + 1, make)

    @pytest.mark.parametrize("is_number", [False, True])
    def test_writing(self, key, make, is_number):
        def function(x):
            y = x * 2
            y[key] = 7 if is_number else x[key] * 3
            return y

        check_on_new_values(function, make)


def updated_in_place(x):
    y = x + 1
    y *= x
    y -= 2
    return y


def masked(x):
    y = x + 1
    y[x < 0] = 0
    return y[y > 1]


@pytest.mark.parametrize(
    "function, make",
    [
        (lambda x: x.reshape(0, -1).T.copy().astype("float64").detach(), nd.array),
        (lambda x: x.reshape(-1, 5).T.copy().astype("int32") * 2.0, np.array),
        (lambda x: copy.deepcopy(x).as_in_context(mx.cpu(1)), nd.array),
        (lambda x: nd.relu(x, out=nd.zeros_like(x)) + x.copyto(nd.empty(x.shape)), nd.array),
        (lambda x: x * nd.array([1, 2, 3, 4, 5]) + nd.arange(5), nd.array),
        (lambda x: x[-1, ..., 1:] * len(x.shape), nd.array),
        (updated_in_place, nd.array),
        (masked, np.array),
    ],
)
def test_the_graph_serves_other_sizes(function, make):
    check_on_new_values(function, make, new_shape=(6, 4, 5))


class Plain(gluon.Block):
    def __init__(self):
        super().__init__()
        self.first = gluon.nn.HybridSequential()
        self.first.add(gluon.nn.Dense(4), gluon.nn.BatchNorm())
        self.last = gluon.nn.Dense(2)

    def forward(self, x):
        return self.last(self.first(x)[:, 1:] + self.first(x * 2)[:, :1].relu())


@pytest.mark.parametrize("hybridize", [False, True])
def test_a_plain_block_becomes_a_symbol_block(hybridize):
    net = Plain()
    net.initialize()
    net.hybridize(hybridize)
    graph, arrays = sym.trace_function(net, nd.ones((2, 3)))
    assert set(arrays) == set(net.collect_params())
    assert len(graph.list_auxiliary_states()) == 2
    names = graph.get_internals().list_outputs()
    assert len(set(names)) == len(names)
    x = nd.random.normal(shape=(5, 3))
    block = gluon.SymbolBlock(graph, sym.var("data"), net.collect_params())
    assert_allclose(block(x).asnumpy(), net(x).asnumpy(), atol=1e-6)


def test_a_hybridized_loop_stays_a_loop():
    def total(F, x):
        return F.contrib.foreach(lambda row, s: (row + s, row + s), x, F.zeros((4, 5)))[0]

    block = gluon.nn.HybridLambda(total)
    block.hybridize()
    check_on_new_values(lambda x: block(x) * 2, nd.array, new_shape=(7, 4, 5))


def test_a_custom_operator_is_one_node():
    class Sort(mx.operator.CustomOp):
        def forward(self, is_train, req, in_data, out_data, aux):
            self.assign(out_data[0], req[0], numpy.sort(in_data[0].asnumpy()))

    @mx.operator.register("recorded_sort")
    class SortProp(mx.operator.CustomOpProp):
        def create_operator(self, *arguments):
            return Sort()

    check_on_new_values(lambda x: nd.Custom(x * 2, op_type="recorded_sort"), nd.array)


def test_a_pause_stops_the_gradient_in_the_graph_too():
    x = variable([3])
    with autograd.record(), sym.Recorder():
        y = x * 2
        with autograd.pause():
            constant = y * 1
        z = constant * x
    executor = autograd.get_symbol(z).bind(mx.cpu(), [x], [x.grad])
    executor.forward(True)
    executor.backward()
    assert x.grad.asscalar() == 6


def test_what_no_graph_can_express_is_refused():
    class Double(autograd.Function):
        def forward(self, x):
            return x * 2

    def through_a_view(x):
        y = x + 1
        y.reshape(-1)[0] = 0
        return y

    with pytest.raises(NotImplementedError, match="Function"):
        sym.trace_function(lambda x: Double()(x) + 1, nd.ones(2))
    with pytest.raises(NotImplementedError, match="view"):
        sym.trace_function(through_a_view, nd.ones((2, 2)))
    with pytest.raises(TypeError, match="arrays"):
        sym.trace_function(lambda x: 1, nd.ones(2))
    with sym.Recorder(), pytest.raises(mx.MXNetError, match="already"):
        sym.trace_function(abs, nd.ones(2))


def test_one_array_may_be_two_inputs():
    x = nd.ones(2)
    graph, arrays = sym.trace_function(lambda a, b: (a - b, a), x, x)
    assert (graph.list_arguments(), len(graph), arrays) == (["data0", "data1"], 2, {})


def test_other_threads_are_not_recorded():
    x, results = nd.ones(2), []
    with sym.Recorder() as recorder:
        thread = threading.Thread(target=lambda: results.append(x * 2))
        thread.start()
        thread.join()
        y = results[0] + 1
    graph, arrays = recorder.graph(y)
    assert graph.get_internals().list_outputs() == ["null0", "node_0_output"]
    assert arrays["null0"].asnumpy().tolist() == [2, 2]


@pytest.mark.parametrize("key", ["array", "1:2", "one", "None:None:0", "0, 0, 0"])
def test_a_damaged_key_is_refused(key):
    with pytest.raises(mx.MXNetError, match="_subscript"):
        nd._internal._subscript(nd.ones((2, 2)), key=key)
