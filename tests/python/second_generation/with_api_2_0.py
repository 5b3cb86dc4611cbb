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
    x.attach_grad()
    with autograd.record(), pytest.raises(NotImplementedError, match="recorded result"):
        (x * 2).attach_grad()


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
