"""Tests that `test_setting.py` runs in a process with GLUEBALL_API=2.0."""

import copy

import numpy
import pytest
from numpy.testing import assert_allclose

import mxnet as mx
from mxnet import autograd, gluon, np, npx
from mxnet.gluon import nn


@pytest.fixture(autouse=True)
def seeded():
    mx.random.seed(0)


def close(result, expected):
    values = [x.asnumpy() if isinstance(x, np.ndarray) else x for x in (result, expected)]
    assert_allclose(*values, 1e-4, 1e-5)


class Net(gluon.HybridBlock):
    def __init__(self):
        super().__init__()
        self.body = nn.HybridSequential()
        self.body.add(nn.Conv2D(4, 3), nn.BatchNorm(), nn.GroupNorm(2), nn.HybridLambda(np.tanh))
        self.recurrent = gluon.rnn.GRU(3, layout="NTC")
        self.gain = gluon.Parameter("gain", shape=(-1,), allow_deferred_init=True)
        self.shift = gluon.Constant([1, 2, 3])
        self.calls = 0

    def infer_shape(self, x):
        self.gain.shape = (3,)

    def forward(self, x):
        self.calls += 1
        steps = self.recurrent(self.body(x).reshape(x.shape[0], 4, -1))
        return steps[:, -1] * self.gain.data() + self.shift.data() + np.array([0, 1, 0])


class Function(gluon.HybridBlock):
    def __init__(self, function):
        super().__init__()
        self.function = function
        self.hybridize()

    def forward(self, *args):
        return self.function(*args)


def batch(size=2):
    return np.random.normal(size=(size, 2, 4, 4))


def test_a_traced_network_trains_as_an_eager_one():
    eager = Net()
    eager.initialize()
    eager(batch())
    traced = copy.deepcopy(eager)
    traced.hybridize()
    trainers = {net: gluon.Trainer(net.collect_params(), "sgd") for net in (eager, traced)}
    for size in (2, 2, 3, 2, 3):
        x = batch(size)
        for net, trainer in trainers.items():
            with autograd.record():
                loss = np.square(net(x))
            loss.backward()
            trainer.step(size)
    assert (eager.calls, traced.calls) == (6, 3)
    for path, parameter in eager.collect_params().items():
        close(traced.collect_params()[path].data(), parameter.data())


def test_exports_and_parameters_go_by_paths(tmp_path):
    net, x = Net(), batch()
    net.initialize()
    net.hybridize()
    expected = net(x)
    weights = net.collect_params(r"body\..*(weight|gamma)")
    assert isinstance(weights, dict)
    assert {path: (p.name, p.shape[0]) for path, p in weights.items()} == {
        "body.0.weight": ("weight", 4),
        "body.1.gamma": ("gamma", 4),
        "body.2.gamma": ("gamma", 4),
    }
    graph, values = net.export(tmp_path / "net")
    close(gluon.SymbolBlock.imports(graph, "data", values)(x), expected)
    net.save_parameters(tmp_path / "saved")
    loaded, sharing = Net(), Net().share_parameters(net.collect_params())
    loaded.load_parameters(tmp_path / "saved")
    close(loaded(x), expected)
    close(sharing(x), expected)
    assert sharing.body[0].weight is net.body[0].weight


def test_a_traced_block_can_be_converted():
    net, x = Function(lambda x: net.dense(x) + np.array([1, 2])), np.ones((1, 3))
    net.dense = nn.Dense(2)
    net.initialize()
    expected = net(x).asnumpy()
    for block in (
        mx.amp.convert_hybrid_block(net, "bfloat16"),
        mx.contrib.quantization.quantize_net(net, calib_mode="none"),
    ):
        assert_allclose(block(x).asnumpy(), expected, atol=0.01)


def scale_in_place(x):
    x *= 2
    return x + 1


@pytest.mark.parametrize(
    "function",
    [
        lambda x: npx.cond(lambda y: y.sum() > 0, np.square, np.negative, [x]),
        lambda x: npx.while_loop(lambda y: y.sum() < 9, lambda y: ([], [y + 1]), [x], 20)[1][0],
        lambda x: np.cumprod(x),
        scale_in_place,
    ],
)
def test_what_no_graph_can_do_runs_eagerly(function, tmp_path):
    block = Function(function)
    for values in ([1, 2], [-3, 1], [4, 4]):
        ours, theirs = np.array(values), np.array(values)
        close(block(ours), function(theirs))
        close(ours, theirs)
    with pytest.raises(mx.MXNetError, match="has no graph"):
        block.export(tmp_path / "block")


def test_a_trace_serves_only_calls_like_its_own():
    block = Function(lambda a, b, k: (a - b * k, [None, a * autograd.is_training()]))
    x, y = np.array([1, 2]), np.array([5, 7])
    for a, b, k in [(x, x, 1), (x, y, 1), (y, x, 1), (x, y, 2), (y, x, 2)]:
        difference, (nothing, zeros) = block(a, b, k)
        close(difference, a - b * k)
        assert nothing is None and not zeros.any()
    with autograd.train_mode():
        close(block(x, y, 2)[1][1], x)


@pytest.mark.parametrize("stop", [npx.stop_gradient, np.ndarray.detach])
def test_a_trace_keeps_randomness_and_stopped_gradients(stop):
    block, x = Function(lambda x: x * stop(x) + np.random.uniform(size=3)), np.array([1, 2, 3])
    x.attach_grad()
    outputs = set()
    for _ in range(3):
        with autograd.record():
            y = block(x)
        y.backward()
        close(x.grad, x)
        outputs.add(y[0].item())
    assert len(outputs) == 3


def test_functions(tmp_path):
    x = np.array(numpy.arange(6).reshape(2, 3))
    assert (x.dtype, np.full(2, 1).dtype, np.indices((2,)).dtype) == ("float32", "int64", "int64")
    assert np.sum(x, 0, None, None, True).shape == (1, 3)
    close(np.repeat(x[0], [2, 0, 1]), [0, 0, 2])
    close(np.var(x, correction=1), 3.5)
    close(np.argsort(x, descending=True), [[2, 1, 0]] * 2)
    close(npx.fully_connected(x, x, np.ones(2), 2), x @ x.T)
    close(npx.pooling(x[None], (2,), (1,), (0,), "avg"), [[[0.5, 1.5], [3.5, 4.5]]])
    npx.save(tmp_path / "one", x)
    npx.savez(tmp_path / "many", x)
    close(npx.load(tmp_path / "one"), npx.load(tmp_path / "many")["arr_0"])
    assert list(mx.nd.load(tmp_path / "many")) == ["arr_0"]
    close(
        npx.deconvolution(x[None], np.ones((2, 1, 1)), np.ones(1), (1,), num_filter=1),
        [[[4, 6, 8]]],
    )
    assert np.result_type("int64", x) == "float32"
    with pytest.raises(TypeError, match="uint64"):
        np.result_type("int8", "uint64")
    assert np.interp(0.5, x[0], x[1]).tolist() == 3.5
    assert np.linalg.matrix_rank(x).tolist() == np.linalg.lstsq(x, x[:, 0])[2].tolist() == 2
    assert np.sort(x[0], kind="mergesort").tolist() == [0, 1, 2]
    with pytest.raises(TypeError, match="shape"):
        range(np.ones(1, "int32"))
    alias = x
    x **= 2
    assert alias[1, 2] == 25


def test_a_recorded_result_keeps_its_gradient_and_passes_it_on():
    x = np.array([1, 2])
    x.attach_grad()
    with autograd.record():
        y = 3 * x
        before = y * y
        y.attach_grad("add")
        z = before + y
    z.backward(retain_graph=True)
    z.backward(retain_graph=True)
    close(y.grad, [14, 26])
    close(x.grad, [21, 39])
    y.drop_grad()
    z.backward()
    assert y.grad is None
    close(x.grad, [21, 39])


def test_float64_as_the_default_dtype():
    def dtypes():
        made = [np.zeros(1), np.array([1]), np.random.uniform(size=1), np.arange(2)]
        return [x.dtype for x in (*made, np.divide(np.ones(1, "int32"), 2), np.ones(1, "float16"))]

    with mx.np_default_dtype():
        assert dtypes() == ["float64"] * 3 + ["int64", "float64", "float16"]
    assert dtypes() == ["float32"] * 5 + ["float16"]


def test_a_recurrent_layer_has_one_parameter(tmp_path):
    layer = gluon.rnn.LSTM(3, 2, bidirectional=True, h2h_bias_initializer="ones")
    layer.initialize(mx.init.Constant(0.25))
    x = np.random.normal(size=(4, 1, 5))
    expected = layer(x)
    assert list(layer.collect_params()) == ["rnn_param"] and "5 -> 3" in repr(layer)
    parts = gluon.utils.split_rnn_params(layer.rnn_param.data(), "lstm", 2, 5, 3, True)
    assert parts["r1_i2h_weight"].shape == (12, 6)
    assert [parts[f"l0_{kind}"].mean() for kind in ("h2h_weight", "i2h_bias", "h2h_bias")] == [
        0.25,
        0,
        1,
    ]
    as_in_1_9 = {f"_unfused.{name[1]}.{name[0]}_cell.{name[3:]}": x for name, x in parts.items()}
    loaded = gluon.rnn.LSTM(3, 2, bidirectional=True)
    loaded.load_dict(as_in_1_9)
    close(loaded(x), expected)


def test_cells_take_their_shapes_from_their_place_in_a_stack():
    stack = gluon.rnn.SequentialRNNCell()
    stack.add(gluon.rnn.BidirectionalCell(gluon.rnn.GRUCell(3), gluon.rnn.GRUCell(3)))
    stack.add(gluon.rnn.DropoutCell(0.5))
    stack.add(gluon.rnn.RNNCell(3))
    stack.infer_shape(0, np.ones((2, 7)), False)
    weights = stack.collect_params(".*i2h_weight").values()
    assert [weight.shape for weight in weights] == [(9, 7), (9, 7), (3, 6)]


def test_sequences_spread_results_and_hold_references():
    chain = nn.HybridSequential()
    chain.add(Function(lambda x: (x, 2 * x)), Function(lambda a, b: a + b))
    close(chain(np.ones(1)), [3])
    chain.add(nn.Dense(1), gluon.rnn.GRU(1))
    assert [child() for child in list(chain._children.values())[2:]] == list(chain[2:])


def test_a_traced_block_has_no_summary():
    with pytest.raises(AssertionError, match="hybridiz"):
        Function(np.tanh).summary(np.ones(1))


def test_layers_stay_numpy_outside_numpy_mode():
    with mx.np_array(False):
        layer = nn.Dense(1, in_units=1)
        layer.initialize()
    assert isinstance(layer.weight.grad(), np.ndarray)


def test_hybrid_crops_are_drawn_anew_for_each_call():
    transforms = gluon.data.vision.transforms
    picture = np.arange(64).reshape(8, 8, 1)
    crop = transforms.HybridCompose([transforms.CenterCrop(6), transforms.RandomResizedCrop(2)])
    assert len({crop(picture).sum().item() for _ in range(8)}) > 2
    close(transforms.CenterCrop((2, 4))(picture), picture[2:6, 3:5])


def test_an_executor_lists_no_gradient_that_it_does_not_write():
    arrays = {"x": mx.nd.ones(1)}
    executor = (mx.sym.var("x") + 1)._bind(mx.cpu(), arrays, arrays, "null")
    assert executor.grad_dict == {"x": None}


def test_checkpoints_have_the_traced_graph(tmp_path):
    from mxnet.gluon.contrib import estimator

    net = nn.Dense(2)
    net.initialize()
    net.hybridize()
    data = gluon.data.DataLoader(gluon.data.ArrayDataset(np.ones((2, 3)), np.zeros(2)), 2)
    fitter = estimator.Estimator(
        net, gluon.loss.SoftmaxCELoss(), trainer=gluon.Trainer(net.collect_params(), "sgd")
    )
    fitter.fit(data, epochs=1, event_handlers=[estimator.CheckpointHandler(str(tmp_path), "net")])
    assert mx.sym.load(tmp_path / "net-symbol.json").list_inputs() == ["data", "weight", "bias"]


def test_multinomial_counts_outcomes():
    counts = mx.nd.random.multinomial(mx.nd.array([7]), mx.nd.array([[0, 1]]))
    assert counts.asnumpy().tolist() == [[0, 7]]


def test_losses():
    x = np.ones((2, 4))
    close(gluon.loss.KLDivLoss()(-x, x), [1, 1])
    close(gluon.loss.PoissonNLLLoss()(0 * x, x), [1, 1])
    close(gluon.loss.CosineEmbeddingLoss()(x, -x, np.ones(2)), [2, 2])


# The gradient 3 is clipped to 1, and the decay then adds 0.5.
@pytest.mark.parametrize(
    "name, settings, step",
    [
        ("sgd", {}, 0.15),
        ("nag", {}, 0.15 * 1.9),
        ("adagrad", {"epsilon": 0.5}, 0.01 * 1.5 / 2),
        ("adadelta", {"learning_rate": 2, "epsilon": 0.025}, 2 * 0.1**0.5 * 1.5),
        ("rmsprop", {"rho": 0.75, "epsilon": 0.25}, 0.001 * 1.5),
        ("adam", {"learning_rate": 1, "beta2": 0, "epsilon": 0.5}, 1.5 / 2),
    ],
)
def test_the_first_step_of_an_optimizer(name, settings, step):
    optimizer, weight = mx.optimizer.create(name, wd=0.5, clip_gradient=1, **settings), np.ones(1)
    mx.optimizer.get_updater(optimizer)(0, np.array([3]), weight)
    close(1 - weight, step)


def test_an_optimizer_may_define_step():
    class Halving(mx.optimizer.Optimizer):
        def step(self, indices, weights, grads, states):
            for weight in weights:
                weight[:] /= 2

    weight = np.ones(1)
    mx.optimizer.get_updater(Halving(use_fused_step=False))(0, weight, weight)
    close(weight, 0.5)
