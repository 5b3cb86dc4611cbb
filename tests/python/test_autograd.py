import numpy
import pytest

import mxnet as mx
from mxnet import autograd, nd, np


def variable(values, grad_req="write", make=nd.array):
    x = make(values)
    x.attach_grad(grad_req)
    return x


def values(array):
    return array.asnumpy().tolist()


def test_scopes_nest_and_restore():
    def modes():
        return autograd.is_recording(), autograd.is_training()

    with autograd.record():
        assert modes() == (True, True)
        with autograd.predict_mode():
            assert modes() == (True, False)
        with pytest.raises(KeyError), autograd.pause(train_mode=True):
            assert modes() == (False, True)
            raise KeyError
        assert modes() == (True, True)
    assert modes() == (False, False)


@pytest.mark.parametrize(("grad_req", "expected"), [("write", [2, 4]), ("add", [4, 8])])
def test_grad_req(grad_req, expected):
    x = variable([1, 2], grad_req)
    held = x.grad
    for _ in range(2):
        with autograd.record():
            y = x * x
        y.backward()
    assert values(held) == expected and x._fresh_grad
    x._fresh_grad = False
    assert not x._fresh_grad


def test_marked_variables_and_head_gradients():
    x, gradient = nd.array([1, 2]), nd.zeros(2)
    autograd.mark_variables([x], [gradient])
    with autograd.record():
        heads = [x * 2, x.reshape(2, 1).T * x.detach()]
    autograd.backward(heads, [nd.array([10, 100]), None])
    assert values(gradient) == [21, 202]


@pytest.mark.parametrize("make", [nd.array, np.array])
def test_second_derivative(make):
    x = variable([1, 2], make=make)
    with autograd.record():
        (first,) = autograd.grad(x**3, x, create_graph=True)
    assert type(first) is type(x) and values(x.grad) == [0, 0]
    first.backward()
    numpy.testing.assert_allclose([values(first), values(x.grad)], [[3, 12], [6, 12]], rtol=1e-6)


def test_freeing_a_gradients_graph_spares_the_forward_graph():
    x, weight = variable([[1, 2]]), variable([[3, 4]])
    with autograd.record():
        y = nd.FullyConnected(x, weight, num_hidden=1, no_bias=True)
        (of_x,) = autograd.grad(y, x, create_graph=True)
        assert values(autograd.grad(of_x, weight)[0]) == [[1, 1]]
        assert values(autograd.grad(y, weight)[0]) == [[1, 2]]


def test_gradient_flows_through_assignment_into_a_fresh_array():
    x = variable([1, 2])
    with autograd.record():
        y = nd.zeros((2, 2))
        y[1] = x * x
    y.backward()
    assert values(x.grad) == [2, 4]


def test_misuse_raises():
    x = variable([1, 2])
    with pytest.raises(mx.MXNetError):
        (x * 2).backward()
    with autograd.record(), pytest.raises(mx.MXNetError, match="in place"):
        x += 1
    with pytest.raises(ValueError, match="grad_req"):
        x.attach_grad("overwrite")
    with pytest.raises(mx.MXNetError, match="head gradients"):
        autograd.backward([x], [None, None])
    assert values(x) == [1, 2]


class ProductAndSum(autograd.Function):
    def forward(self, a, b):
        assert not autograd.is_recording()
        self.save_for_backward(a, b)
        return a * b, a + b

    def backward(self, of_product, of_sum):
        a, b = self.saved_tensors
        return of_product * b + 10 * of_sum, of_product * a


def test_function_replaces_the_gradient():
    a, b, function = variable([1, 2]), variable([3, 4]), ProductAndSum()
    with autograd.record():
        product, total = function(a, b)
        y = 2 * product + total
    y.backward()
    assert (values(y), values(a.grad), values(b.grad)) == ([10, 22], [16, 18], [2, 4])
    with pytest.raises(mx.MXNetError, match="one call"):
        function(a, b)


@pytest.mark.parametrize(
    ("rule", "error"),
    [
        (lambda g: 1 / 0, ZeroDivisionError),
        (lambda g: (g, g), mx.MXNetError),
        (nd.sum, mx.MXNetError),
    ],
)
def test_a_faulty_backward_raises_and_leaves_the_modes(rule, error):
    class Faulty(autograd.Function):
        forward = staticmethod(nd.negative)
        backward = staticmethod(rule)

    with autograd.record():
        y = Faulty()(variable([1, 2]))
    with pytest.raises(error):
        y.backward()
    assert not autograd.is_training()


def test_the_first_interface_still_differentiates():
    first = mx.contrib.autograd
    x, y = mx.nd.array([1, 2]), mx.nd.array([3, 5])
    (gradient,), product = first.grad_and_loss(lambda a, b: a * b, argnum=1)(x, y)
    assert (gradient.asnumpy().tolist(), product.asnumpy().tolist()) == ([1, 2], [3, 10])
    assert first.grad(mx.nd.square)(y)[0].asnumpy().tolist() == [6, 10]
    with first.train_section():
        assert first.set_is_training(False)
        assert not mx.autograd.is_recording()
