import numpy
import pytest

import mxnet as mx
from mxnet import autograd, nd, sym


class Scale(mx.operator.CustomOp):
    def __init__(self, factor):
        self.factor = factor

    def forward(self, is_train, req, in_data, out_data, aux):
        self.data = in_data[0].asnumpy()
        self.assign(out_data[0], req[0], self.factor * self.data * in_data[1].asnumpy())
        self.assign(out_data[1], req[1], in_data[0].sum())
        aux[0] += is_train

    def backward(self, req, out_grad, in_data, out_data, in_grad, aux):
        self.assign(in_grad[0], req[0], self.factor * out_grad[0] * in_data[1] + out_grad[1])
        self.assign(in_grad[1], req[1], self.factor * (out_grad[0].asnumpy() * self.data).sum(0))


@mx.operator.register("scale")
class ScaleProp(mx.operator.CustomOpProp):
    def __init__(self, factor):
        super().__init__()
        assert isinstance(factor, str)
        self.factor = float(factor)

    def list_arguments(self):
        return ["data", "weight"]

    def list_outputs(self):
        return ["output", "total"]

    def list_auxiliary_states(self):
        return ["calls"]

    def infer_shape(self, in_shape):
        return [in_shape[0], [in_shape[0][1]]], [in_shape[0], [1]], [[1]]

    def create_operator(self, ctx, in_shapes, in_dtypes):
        return Scale(self.factor)


def values(array):
    return array.asnumpy().tolist()


def graph():
    return sym.Custom(sym.var("x") + 0, factor=2, op_type="scale", name="s")


def test_eager_call_with_state_and_gradients():
    x, weight, calls = nd.array([[1, 2], [3, 4]]), nd.array([1, 10]), nd.zeros(1)
    x.attach_grad()
    weight.attach_grad()
    with autograd.record():
        y, total = nd.Custom(x, calls, weight=weight, factor=2, op_type="scale")
    autograd.backward([y, total])
    assert (values(y), values(total), values(calls)) == ([[2, 40], [6, 80]], [10], [1])
    assert (values(x.grad), values(weight.grad)) == ([[3, 21], [3, 21]], [8, 12])


def test_a_graph_infers_saves_and_differentiates():
    restored = sym.load_json(graph().tojson())
    assert restored.list_outputs() == ["s_output", "s_total"]
    assert restored.infer_shape(x=(3, 2)) == ([(3, 2), (2,)], [(3, 2), (1,)], [(1,)])
    location = [numpy.array([[1, 2], [3, 4]]), numpy.array([0.5, 2])]
    mx.test_utils.check_numeric_gradient(restored, location, [numpy.zeros(1)], 0.1, rtol=1e-3)


def test_each_pending_forward_of_a_block_keeps_its_own_operator():
    inputs = [sym.var(name) for name in ("x", "weight", "calls")]
    block = mx._core.CompiledSymbol(
        sym.Custom(*inputs, factor=1, op_type="scale")[0], ["x", "weight", "calls"]
    )
    weight = nd.ones(1)
    weight.attach_grad()
    with autograd.record():
        first, second = (block([nd.full((1, 1), x), weight, nd.zeros(1)])[0] for x in (2, 30))
    autograd.backward([first, second])
    assert values(weight.grad) == [32]


def test_a_graph_loads_before_its_operator_is_known():
    node = sym.Custom(sym.var("x"), factor=3, op_type="scale")[0]
    restored = sym.load_json(node.tojson().replace('"scale"', '"absent"'))
    assert '"factor": "3"' in restored.tojson()
    with pytest.raises(mx.MXNetError, match="'absent' is not registered"):
        restored.eval(**{name: nd.ones((1, 1)) for name in restored.list_inputs()})


def test_errors_name_the_operator():
    with pytest.raises(TypeError, match="takes the inputs"):
        nd.Custom(nd.ones((1, 1)), factor=1, op_type="scale")
    with pytest.raises(mx.MXNetError, match=r"expects the shape \(2,\) for 'weight'"):
        nd.Custom(nd.ones((1, 2)), nd.ones(3), nd.ones(1), factor=1, op_type="scale")
    with pytest.raises(mx.MXNetError, match=r"'scale' failed in __init__.*twice"):
        sym.Custom(sym.var("x"), factor="twice", op_type="scale")


def test_the_older_interface():
    class Double(mx.operator.NumpyOp):
        def forward(self, in_data, out_data):
            out_data[0][:] = 2 * in_data[0]

        def backward(self, out_grad, in_data, out_data, in_grad):
            in_grad[0][:] = 2 * out_grad[0]

    node, x = Double()(data=sym.var("x")), numpy.array([1.0, 2.0])
    mx.test_utils.check_symbolic_forward(node, [x], [2 * x])
    mx.test_utils.check_symbolic_backward(node, [x], [x], [2 * x], grad_req="add")
