"""Functions, samplers and updates that MXNet 2.0 added, under the default API."""

import numpy
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import mxnet as mx
from mxnet import _deferred_compute as deferred
from mxnet import autograd, gluon, nd, np, npx


@pytest.mark.parametrize(
    "function, expected",
    [
        (np.positive, [[1, 1, 1]] * 2),
        (lambda x: np.rollaxis(x, 1)[0], [[1, 0, 0]] * 2),
        (lambda x: x.repeat([2, 0, 1], 1), [[2, 0, 1]] * 2),
        (lambda x: x[0].broadcast_to((4, 3)), [[4, 4, 4], [0, 0, 0]]),
        (lambda x: np.matmul(*np.linalg.qr(x)), [[1, 1, 1]] * 2),
        (lambda x: x * numpy.array([1, 2, 3], "float32"), [[1, 2, 3]] * 2),
        (lambda x: np.atleast_3d([x[0], x[0]])[1], [[1, 1, 1], [0, 0, 0]]),
        (lambda x: np.concatenate(row for row in x), [[1, 1, 1]] * 2),
        (lambda x: nd.contrib.dynamic_reshape(x, nd.array([-1, 2]))[0], [[1, 1, 0], [0, 0, 0]]),
    ],
)
def test_gradients(function, expected):
    x = np.array([[1, 2, 4], [3, 1, 1]])
    x.attach_grad()
    with autograd.record():
        y = function(x)
    y.backward()
    assert_allclose(x.grad.asnumpy(), expected, atol=1e-5)


def test_arguments_of_2_0():
    a = np.array([[2, 9], [1, 2]])
    assert_allclose(np.linalg.eigvalsh(a, upper=True).asnumpy(), [-7, 11], 1e-5)
    assert_allclose(np.linalg.eigh(a, False)[0].asnumpy(), [1, 3], 1e-5)
    assert_allclose(
        np.linalg.pinv(np.diag(np.array([4, 1])), rtol=0.5).asnumpy(), [[0.25, 0], [0, 0]]
    )
    assert np.tril_indices(-2)[0].size == 0
    assert np.flatnonzero(a - 2).tolist() == [1, 2]
    assert a.__array_namespace__() is np
    assert numpy.linalg.svd(a, compute_uv=False).shape == (2,)
    with pytest.raises(mx.MXNetError, match="expected an MXNet array"):
        np.tril(3)


def test_memory_that_is_shared_with_numpy():
    values = numpy.zeros(4, "float32")
    shared = npx.from_numpy(values)
    assert numpy.shares_memory(values[2:], shared)
    assert not numpy.shares_memory(values[2:], shared[:2])
    assert not np.may_share_memory(shared.copy(), values)


@pytest.mark.parametrize("stype", ["csr", "row_sparse"])
def test_npz_files_hold_sparse_arrays(stype, tmp_path):
    npx.savez(tmp_path / "file", x=nd.array([[0, 0], [3, 0]]).tostype(stype))
    loaded = nd.load(tmp_path / "file")["x"]
    assert (loaded.stype, loaded.asnumpy().tolist()) == (stype, [[0, 0], [3, 0]])


def test_binomial_and_multinomial_samples():
    mx.random.seed(0)
    samples = nd.random.binomial(nd.array([0, 9, 4000]), 0.25, shape=4000).asnumpy()
    assert_allclose(samples.mean(1), [0, 2.25, 1000], 0.03)
    assert_allclose(samples.var(1), [0, 1.6875, 750], 0.1)
    counts = npx.random.multinomial(np.array([100]), np.array([[0.2, 0, 0.5, 0.3]]), shape=500)
    assert (counts.sum(-1) == 100).all()
    assert_allclose(counts.mean(1).asnumpy(), [[20, 0, 50, 30]], 0.05)
    assert nd.random.categorical(nd.array([0, 0, 1])).asscalar() == 2
    with pytest.raises(mx.MXNetError, match="p from 0 to 1"):
        nd.random.binomial(3, 2)


def test_adabelief_updates():
    weight, master, mean, var = nd.ones(1, dtype="float16"), nd.ones(1), nd.zeros(1), nd.zeros(1)
    settings = {"lr": 0.25, "eta": 0.5, "beta1": 0.5, "beta2": 0, "epsilon": 0, "out": weight}
    for scale, expected in ((float("inf"), 1), (4, 0.875)):
        nd.contrib.mp_adabelief_update(
            weight, weight.ones_like(), mean, var, master, scale, **settings
        )
        assert weight.asscalar() == master.asscalar() == expected
    assert (mean.asscalar(), var.asscalar()) == (2, 4)


def test_a_step_of_lans_is_as_long_as_the_weight():
    weight, zeros = nd.array([3, 4]), [nd.zeros(2), nd.zeros(2)]
    moved = nd.contrib.multi_lans_update(
        [weight], [nd.array([2, 0])], zeros[:1], zeros[1:], [1], [0.1], [0]
    )
    assert_allclose(moved.asnumpy(), [2.5, 4], 1e-5)
    assert weight.asnumpy().tolist() == [3, 4]


def test_group_adagrad_adds_epsilon_to_the_root():
    weight = nd.zeros((1, 2))
    optimizer = mx.optimizer.contrib.GroupAdaGrad(learning_rate=1, epsilon=3)
    mx.optimizer.get_updater(optimizer)(0, nd.array([[1, 7]]), weight)
    assert_allclose(weight.asnumpy(), [[-0.125, -0.875]])


def test_deferred_compute_makes_a_symbol():
    x, stranger = nd.array([1, 2]), nd.ones(2)
    deferred.set_variable(x, mx.sym.var("x"))
    with deferred.context():
        assert deferred.is_deferred_compute()
        y = x * x + nd.arange(2)
        z = y + stranger
    assert not deferred.is_deferred_compute()
    graph = mx.sym.fromjson(deferred.get_symbol(y).tojson())
    assert graph.get_inputs().list_outputs() == ["x"]
    assert_array_equal(graph.eval(x=nd.array([3, 4]))[0].asnumpy(), [9, 17])
    with pytest.raises(mx.MXNetError, match="named no variables"):
        deferred.get_symbol(z)
    with pytest.raises(mx.MXNetError, match="already the variable 'x'"):
        deferred.set_variable(x, mx.sym.var("again"))


def test_group_norm_takes_a_gamma_for_each_channel():
    x, gamma = nd.array([[[0], [2], [5], [9]]]), nd.array([1, 2, 3, 4])
    graph = mx.sym.GroupNorm(*map(mx.sym.var, "xgb"), num_groups=2)
    assert_allclose(
        graph.eval(x=x, g=gamma, b=0 * gamma)[0].asnumpy().ravel(), [-1, 2, -3, 4], 1e-4
    )


def test_gluon():
    x = nd.ones((2, 1))
    assert gluon.loss.TripletLoss()(x, x, x, nd.array([2, 3])).asnumpy().tolist() == [2, 3]
    cell = gluon.rnn.GRUCell(1, activation="relu", recurrent_activation="relu", input_size=1)
    cell.initialize(mx.init.Constant(0.5))
    assert cell(x, [0 * x])[0][0].asscalar() == 0.25
    dataset = gluon.data.SimpleDataset([4, 5])
    assert list(dataset.__mx_handle__()) == [4, 5]


def test_scopes_and_helpers():
    with mx.name.Prefix("a_"), mx.AttrScope(k="v"):
        assert mx.name.current().get("b", "") == "a_b"
        assert mx.attribute.current().get(None) == {"k": "v"}
    made = nd.CachedOp(mx.sym.ones(2))(None, default_device=mx.cpu(1))
    assert made.context == mx.cpu(1)
    assert mx.util.numpy_fallback(numpy.cumprod)(np.array([2, 3])).tolist() == [2, 6]
    assert [mx.util.dtype_from_number(x) for x in (1, 0.5, 1e9)] == [
        np.int64,
        np.float32,
        np.float64,
    ]
    assert "reshape" in mx.operator.get_all_registered_operators_grouped()["Reshape"]
    with pytest.raises(NotImplementedError, match=r"GLUEBALL_API=2\.0"):
        npx.set_np_default_dtype()
