"""Executors: binding, gradients, and the reuse of memory."""

import ctypes
import re

import numpy as np
import pytest

import mxnet as mx
from mxnet import nd, sym

X, Y = sym.var("x"), sym.var("y")


def listed(array):
    return array.asnumpy().tolist()


def product(grad_req="write"):
    args = {"x": nd.array([1, 2]), "y": nd.array([3, 4])}
    return (X * Y).bind(mx.cpu(), args, [nd.ones(2), nd.ones(2)], grad_req)


def test_outputs_exist_at_once_and_are_reused():
    executor = product()
    (output,) = executor.outputs
    assert output.shape == (2,)
    assert executor.forward()[0] is output
    kept = output.copy()
    executor.arg_dict["x"][:] = 2
    executor.forward(y=np.array([5, 6]))
    assert (listed(kept), listed(output)) == ([3, 8], [10, 12])


@pytest.mark.parametrize("is_train", [False, True])
def test_gradient_requests(is_train):
    executor = product({"x": "add", "y": "write"})
    executor.forward(is_train=is_train)
    executor.backward(nd.array([1, 10]))
    executor.backward()
    assert [listed(grad) for grad in executor.grad_arrays] == [[1 + 3 + 3, 1 + 40 + 4], [1, 2]]


def test_unreached_gradients_are_zeroed_and_null_ones_untouched():
    args = [nd.array([1, 2]) for _ in range(3)]
    net = sym.Group([sym.BlockGrad(X), Y * sym.var("z")])
    executor = net.bind(mx.cpu(), args, [nd.ones(2) for _ in args], ["write", "null", "write"])
    executor.forward(is_train=True)
    executor.backward()
    assert [listed(grad) for grad in executor.grad_arrays] == [[0, 0], [1, 1], [1, 2]]


def test_head_gradients_that_are_not_needed_may_be_placeholders():
    net = sym.Group([sym.make_loss(X * 2), X * 3])
    executor = net.simple_bind(mx.cpu(), x=(2,))
    executor.forward(is_train=True)
    executor.backward([nd.zeros(5), nd.array([1, 10]), nd.zeros(7)])
    assert listed(executor.grad_dict["x"]) == [2 + 3, 2 + 30]


def test_variables_of_one_name_share_their_arrays():
    gradient = nd.zeros(1)
    executor = (X * sym.var("x")).bind(mx.cpu(), {"x": nd.array([3])}, {"x": gradient})
    executor.forward(is_train=True)
    executor.backward()
    assert listed(gradient) == [6]


def test_an_output_that_is_an_input_is_a_copy():
    x = nd.ones(2)
    (output,) = X.bind(mx.cpu(), [x]).forward()
    output += 1
    assert listed(x) == [1, 1]


def test_the_callers_autograd_is_left_alone():
    x, y = nd.array([2]), nd.array([5])
    x.attach_grad()
    y.attach_grad()
    executor = (X * Y).bind(mx.cpu(), [x, y], {"x": nd.zeros(1)})
    with mx.autograd.record():
        square = x * x
        executor.forward(is_train=True)
        executor.backward()
    square.backward()
    assert [listed(g) for g in (executor.grad_dict["x"], x.grad, y.grad)] == [[5], [4], [0]]


def test_backward_uses_the_dropout_mask_of_forward():
    executor = sym.Dropout(X, p=0.5).simple_bind(mx.cpu(), x=(64,))
    assert set(listed(executor.forward(x=nd.ones(64))[0])) == {1}
    mask = listed(executor.forward(is_train=True)[0])
    assert set(mask) == {0, 2}
    for _ in range(2):
        executor.backward()
        assert listed(executor.grad_dict["x"]) == mask


@pytest.mark.parametrize("group2ctx", [None, {"far": mx.cpu(1)}])
def test_running_statistics_are_updated_in_place(group2ctx):
    with mx.AttrScope(ctx_group="far"):
        net = sym.BatchNorm(X, name="bn", momentum=0.5)
    executor = net.simple_bind(mx.cpu(), group2ctx=group2ctx, x=(2, 1))
    executor.forward(is_train=True, x=nd.array([[2], [6]]))
    executor.backward()
    assert executor.aux_dict["bn_moving_mean"].context == mx.cpu(1 if group2ctx else 0)
    assert [listed(state) for state in executor.aux_arrays] == [[2], [2]]


def test_simple_bind_infers_dtypes():
    net = sym.FullyConnected(X.astype("float16"), num_hidden=2, no_bias=True)
    executor = net.simple_bind(mx.cpu(), x=(1, 3))
    assert [array.dtype for array in executor.arg_arrays] == [np.float32, np.float16]
    assert executor.outputs[0].dtype == np.float16


def test_reshape_shares_weights_and_plans():
    small = sym.FullyConnected(X, num_hidden=1, name="fc").simple_bind(mx.cpu(), "null", x=(2, 3))
    with pytest.raises(mx.MXNetError, match="allow_up_sizing"):
        small.reshape(x=(4, 3))
    with pytest.raises(mx.MXNetError, match="partial_shaping"):
        small.reshape(x=(2, 2))
    large = small.reshape(allow_up_sizing=True, x=(4, 3))
    for value in (1, 2):
        small.arg_dict["fc_weight"][:] = value
        assert listed(large.forward(x=nd.ones((4, 3)))[0]) == [[3 * value]] * 4
    small.reshape(x=(1, 3)).arg_dict["x"][:] = 7
    assert listed(small.arg_dict["x"]) == [[7] * 3, [0] * 3]
    assert small._binder.statistics().compilations == 1


def test_simple_bind_takes_weights_from_an_executor_and_the_rest_from_buffers():
    net, buffers = sym.FullyConnected(X, num_hidden=1, name="fc"), {}
    first = net.simple_bind(mx.cpu(), x=(2, 3), shared_buffer=buffers)
    shared = {"shared_arg_names": ["fc_weight"], "shared_exec": first, "shared_buffer": buffers}
    second = net.simple_bind(mx.cpu(), x=(1, 3), **shared)
    for array in (*second.arg_arrays, *second.grad_arrays):
        array[:] = 7
    assert listed(buffers["grad of x"]) == listed(first.arg_dict["x"]) == [[7] * 3, [0] * 3]
    assert listed(first.grad_dict["fc_weight"]) == [[7] * 3]
    net.simple_bind(mx.cpu(), x=(5, 3), **shared)
    assert buffers["x"].shape == (5, 3)
    with pytest.raises(mx.MXNetError, match=r"'fc_weight' is shared as .*\(1, 3\).*\(1, 4\)"):
        net.simple_bind(mx.cpu(), x=(1, 4), **shared)


def test_a_failed_copy_changes_nothing():
    executor = product()
    with pytest.raises(mx.MXNetError, match=r"'y' must have the shape \(2,\)"):
        executor.copy_params_from({"x": nd.zeros(2), "y": nd.zeros(1)})
    assert listed(executor.arg_dict["x"]) == [1, 2]


@pytest.mark.parametrize(
    "use, error, message",
    [
        (lambda: (X * Y).bind(mx.cpu(), {"x": nd.ones(2)}), ValueError, "lacks 'y'"),
        (lambda: (X * Y).bind(mx.cpu(), [nd.ones(2), nd.ones(3)]), mx.MXNetError, "shape"),
        (lambda: X.bind(mx.cpu(), [nd.ones(2)], [nd.ones(3)]), mx.MXNetError, "gradient array"),
        (lambda: X.bind(mx.cpu(), [np.ones(2)]), TypeError, "NDArrays"),
        (lambda: sym.dot(X, Y).simple_bind(mx.cpu(), x=(2, 2)), mx.MXNetError, r"'y'.*x=\(2, 2\)"),
        (lambda: product("keep"), ValueError, "grad_req"),
        (lambda: product().forward(x=nd.ones(3)), ValueError, "bound with the shape"),
        (lambda: product().backward(nd.ones(3)), mx.MXNetError, "shape"),
    ],
)
def test_misuse_is_explained(use, error, message):
    with pytest.raises(error, match=message):
        use()


def test_a_monitor_sees_each_operator():
    executor = sym.relu(sym.negative(X, name="a"), name="b").simple_bind(mx.cpu(), x=(1,))
    monitor = mx.monitor.Monitor(2, stat_func=lambda array: array, pattern="a|x")
    monitor.install(executor)
    seen = []
    for value in (3, 4):
        monitor.tic()
        executor.forward(x=nd.array([value]))
        seen.append(monitor.toc())
    assert seen == [[(1, "a_output", "-3.0\t"), (1, "x", "3.0\t")], []]


def test_a_monitor_sees_gradients_and_leaves_them_right():
    executor = sym.elemwise_mul(X, Y, name="m").bind(
        mx.cpu(), [nd.array([2]), nd.array([5])], {"y": nd.zeros(1)}
    )
    seen = {}
    executor.set_monitor_callback(lambda name, array: seen.update({name: array.asscalar()}))
    executor.forward(is_train=True)
    executor.backward()
    assert seen == {b"m_output": 10, b"m_backward_output0": 5, b"m_backward_output1": 2}
    assert listed(executor.grad_dict["y"]) == [2]


def test_a_monitor_gets_mxnets_names_and_handles():
    graph = sym.softmax(sym.Activation(X, "relu", name="a"), name="s")
    executor = graph.bind(mx.cpu(), [nd.array([2])])
    seen = {}

    def callback(name, handle):
        array = nd.NDArray(ctypes.cast(handle, mx.base.NDArrayHandle), writable=False)
        seen[name.decode()] = array.asscalar()

    executor.set_monitor_callback(callback, monitor_all=True)
    executor.forward()
    assert seen == {"x": 2, "a_input0": 2, "a_output": 2, "s_data": 2, "s_output": 1}
    with pytest.raises(TypeError, match="handle"):
        nd.NDArray(ctypes.c_void_p(64))


def test_memory_is_reported_before_anything_runs():
    def megabytes(grad_req):
        graph = sym.tanh(sym.dot(sym.tanh(sym.dot(X, X)), X)).sum()
        listing = graph.simple_bind(mx.cpu(), grad_req, x=(1024, 1024)).debug_str()
        return int(re.search(r"Total (\d+) MB", listing)[1])

    assert 4 <= megabytes("null") < megabytes("write")
