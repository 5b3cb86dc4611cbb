"""What the operator table's rows cannot say: state, randomness and shapes that flow backwards."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import mxnet as mx
from mxnet import autograd, nd, sym
from seeds import SEED


@pytest.fixture(autouse=True)
def seeded():
    mx.random.seed(SEED)


@pytest.mark.parametrize("hybrid", [False, True])
def test_moving_statistics_change_in_the_backward_pass(hybrid):
    layer = mx.gluon.nn.BatchNorm(momentum=0.75, in_channels=3)
    layer.initialize()
    layer.hybridize(hybrid)
    x = nd.random.normal(2, 3, (4, 3, 5))
    with autograd.record():
        y = layer(x)
    assert_array_equal(layer.running_mean.data().asnumpy(), 0)
    y.backward()
    values = x.asnumpy()
    assert_allclose(layer.running_mean.data().asnumpy(), values.mean((0, 2)) / 4, rtol=1e-5)
    assert_allclose(layer.running_var.data().asnumpy(), 0.75 + values.var((0, 2)) / 4, rtol=1e-5)


def test_batch_norm_of_float16_data_has_float32_vectors():
    graph = sym.BatchNorm(sym.var("data"))
    arguments, outputs, states = graph.infer_type(data="float16")
    assert arguments + outputs == [np.float16, np.float32, np.float32, np.float16]
    assert states == [np.float32] * 2
    x = nd.array([[1000], [3000]], dtype="float16")
    with autograd.train_mode():
        y = nd.BatchNorm(x, nd.ones(1), nd.zeros(1), nd.zeros(1), nd.ones(1))
    assert y.dtype == np.float16
    assert_array_equal(y.asnumpy(), [[-1], [1]])


def test_dropout_scales_what_it_keeps_and_sends_the_gradient_there():
    x = nd.ones((100, 100))
    x.attach_grad()
    with autograd.record():
        y = nd.Dropout(x, p=0.75)
    y.backward()
    assert set(np.unique(y.asnumpy())) == {0, 4}
    assert y.asnumpy().mean() == pytest.approx(1, abs=0.1)
    assert_array_equal(x.grad.asnumpy(), y.asnumpy())


def test_backward_after_an_inferring_forward_uses_its_mask():
    executor = sym.Dropout(sym.var("data"), mode="always").simple_bind(mx.cpu(), data=(100,))
    output = executor.forward(is_train=False, data=nd.ones(100))[0]
    executor.backward(nd.ones(100))
    assert_array_equal(executor.grad_arrays[0].asnumpy(), output.asnumpy())


def test_dropout_shares_its_mask_along_axes():
    y = nd.Dropout(nd.ones((5, 40, 3)), mode="always", axes=(0, 2)).asnumpy()
    assert (y == y[:1, :, :1]).all()
    assert set(np.unique(y)) == {0, 2}


def test_dropout_draws_nothing_when_inferring():
    expected = nd.random.uniform(shape=3).asnumpy()
    mx.random.seed(SEED)
    nd.Dropout(nd.ones(3))
    assert_array_equal(nd.random.uniform(shape=3).asnumpy(), expected)


def test_randomised_relu_draws_slopes_in_training():
    with autograd.train_mode():
        y, mask = nd.LeakyReLU(-nd.ones(500), act_type="rrelu", lower_bound=0.2, upper_bound=0.4)
    assert_allclose(mask.asnumpy(), -y.asnumpy())
    assert_allclose(np.percentile(-y.asnumpy(), [0, 50, 100]), [0.2, 0.3, 0.4], atol=0.02)


@pytest.mark.parametrize(("layers", "drops"), [(1, False), (2, True)])
def test_rnn_drops_out_only_between_layers(layers, drops):
    inputs = nd.ones((3, 2, 4)), nd.random.uniform(0, 0.1, 40 * layers), nd.zeros((layers, 2, 4))

    def run():
        return nd.RNN(*inputs, mode="rnn_tanh", state_size=4, num_layers=layers, p=0.5).asnumpy()

    inferred = run()
    with autograd.train_mode():
        assert np.allclose(run(), inferred) != drops


def test_ctc_loss_ignores_what_lies_beyond_a_length():
    scores = nd.array([[[0, 0]], [[np.nan, np.inf]]])
    scores.attach_grad()
    with autograd.record():
        loss = nd.CTCLoss(scores, nd.ones((1, 1)), nd.ones(1), use_data_lengths=True)
    loss.backward()
    assert loss.asscalar() == pytest.approx(np.log(2))
    assert_allclose(scores.grad.asnumpy(), [[[0.5, -0.5]], [[0, 0]]], atol=1e-6)


def test_rnn_states_take_their_batch_size_from_the_data():
    state = sym.zeros((2, 0, 8))
    graph = sym.RNN(
        sym.var("data"), state=state, state_cell=state, mode="lstm", state_size=8, num_layers=2
    )
    executor = graph.simple_bind(mx.cpu(), data=(5, 3, 4))
    assert executor.arg_arrays[1].shape == (32 * (4 + 8 + 2) + 32 * (8 + 8 + 2),)
    assert executor.forward()[0].shape == (5, 3, 8)


@pytest.mark.parametrize(
    ("name", "attributes", "shapes"),
    [
        ("FullyConnected", {"num_hidden": 7}, [(7, 120), (7,)]),
        ("Convolution", {"kernel": (3, 2), "num_filter": 8, "num_group": 2}, [(8, 2, 3, 2), (8,)]),
        (
            "Convolution",
            {"kernel": (3, 2), "num_filter": 8, "layout": "NHWC"},
            [(8, 3, 2, 6), (8,)],
        ),
        ("Deconvolution", {"kernel": (3, 2), "num_filter": 6, "num_group": 2}, [(4, 3, 3, 2)]),
        ("UpSampling", {"scale": 3, "sample_type": "bilinear", "num_filter": 4}, [(4, 1, 5, 5)]),
        ("LeakyReLU", {"act_type": "prelu"}, [(4,)]),
        ("LayerNorm", {"axis": 2}, [(5,), (5,)]),
        ("GroupNorm", {"num_groups": 2}, [(2,), (2,)]),
        ("SoftmaxOutput", {"multi_output": True}, [(2, 30)]),
        ("LinearRegressionOutput", {}, [(2, 4, 5, 6)]),
    ],
)
def test_operands_take_their_shapes_from_the_data(name, attributes, shapes):
    graph = getattr(sym, name)(sym.var("data"), **attributes)
    assert graph.infer_shape(data=(2, 4, 5, 6))[0][1:] == shapes


def test_a_batch_size_flows_back_through_a_dense_layer():
    hidden = sym.FullyConnected(sym.var("state", shape=(0, 4)), num_hidden=3)
    assert (hidden + sym.var("data")).infer_shape(data=(5, 3))[0][0] == (5, 4)


@pytest.mark.parametrize(
    ("layer", "shape"),
    [
        (lambda x: nd.Pooling(x, kernel=(2,)), (0, 3, 3)),
        (lambda x: nd.softmax(x, axis=0), (0, 3, 4)),
        (lambda x: nd.LayerNorm(x, nd.ones(4), nd.ones(4)), (0, 3, 4)),
        (lambda x: nd.BatchNorm(x, *[nd.ones(3)] * 4), (0, 3, 4)),
        (lambda x: nd.FullyConnected(x, nd.ones((2, 12)), nd.ones(2), num_hidden=2), (0, 2)),
    ],
)
def test_an_empty_batch_passes_through(layer, shape):
    with mx.util.np_shape():
        x = nd.zeros((0, 3, 4))
        x.attach_grad()
        with autograd.record():
            y = layer(x)
        y.backward()
    assert (y.shape, x.grad.shape) == (shape, (0, 3, 4))
