"""What MXNet 2.0 added, and is there under either API."""

import importlib

import numpy
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import mxnet as mx
from mxnet import gluon, np, npx
from mxnet.gluon import metric, nn
from mxnet.gluon.data import batchify

OTHER = mx.cpu(1)
A = numpy.random.default_rng(0).normal(size=(2, 4, 3)).astype("float32")


@pytest.mark.parametrize(
    "make",
    [
        lambda **where: np.zeros(2, **where),
        lambda **where: np.array([1], **where),
        lambda **where: np.full(2, 1, **where),
        lambda **where: np.ones_like(np.ones(2), **where),
        lambda **where: np.linspace(0, 1, **where),
        lambda **where: np.random.normal(**where),
        lambda **where: np.random.rand(2, **where),
        lambda **where: mx.nd.ones(2, **where),
    ],
)
def test_device_means_ctx(make):
    assert make(device=OTHER).device == OTHER
    with pytest.raises(TypeError, match="ctx"):
        make(ctx=mx.cpu(), device=OTHER)


def test_blocks_take_devices():
    assert mx.Device is mx.device.Device is mx.Context
    net = nn.Dense(2, in_units=3)
    net.initialize(device=[mx.current_device(), OTHER])
    assert net.weight.data(device=OTHER).device == net.weight.grad(device=OTHER).device == OTHER
    net.reset_device(OTHER)
    net.setattr("grad_req", "add")
    assert (net.weight.list_device(), net.bias.grad_req) == ([OTHER], "add")


def test_modules_and_layers_have_both_homes():
    assert importlib.import_module("mxnet.amp").init is mx.amp.init is mx.contrib.amp.init
    assert gluon.rnn.LSTMPCell is gluon.contrib.rnn.LSTMPCell
    assert nn.PixelShuffle2D is gluon.contrib.nn.PixelShuffle2D
    net = nn.HybridConcatenate(axis=1)
    net.add(nn.Identity(), nn.SiLU())
    expected = numpy.concatenate([A, A / (1 + numpy.exp(-A))], 1)
    assert_allclose(net(np.array(A)).asnumpy(), expected, 1e-5)


@pytest.mark.parametrize(
    "call",
    [
        lambda np, a: np.concat([np.atan(a), np.pow(a, 2)]),
        lambda np, a: np.permute_dims(a, (2, 0, 1)).mT,
        lambda np, a: (a * 9).astype("int32") // 2 << 3 >> 1,
        lambda np, a: np.stack(np.triu_indices(3, 1, 4)),
        lambda np, a: np.unique_all(np.floor(a)).inverse_indices,
        lambda np, a: np.linalg.trace(a, offset=1),
        lambda np, a: np.linalg.vecdot(a, a),
        lambda np, a: np.linalg.svdvals(a),
        lambda np, a: np.linalg.matrix_norm(a),
        lambda np, a: np.linalg.vector_norm(a, ord=1, axis=(2, 0), keepdims=True),
        lambda np, a: np.linalg.cholesky(a.mT @ a, upper=True),
        lambda np, a: np.fill_diagonal(b := a.reshape(8, 3).copy(), [1, 2], wrap=True) or b,
    ],
)
def test_a_function_agrees_with_numpy(call):
    result, expected = call(np, np.array(A)).asnumpy(), call(numpy, A)
    assert result.shape == expected.shape
    assert_allclose(result, expected, 1e-4, 1e-5)


def test_control_flow_and_files(tmp_path):
    x = np.array(A)
    assert_array_equal(npx.cond(lambda y: y.size > 1, abs, np.negative, [x]).asnumpy(), abs(A))
    npx.savez(tmp_path / "saved", x, last=x[1])
    with numpy.load(tmp_path / "saved") as saved:
        assert_array_equal(saved["arr_0"][1], saved["last"])
    assert isinstance(npx.stop_gradient(x), np.ndarray)


def test_new_samplers():
    np.random.seed(1)
    assert abs(np.random.laplace(1, 2, 20_000) - 1).mean().item() == pytest.approx(2, 0.05)
    assert np.random.f(5, 12, 20_000).mean().item() == pytest.approx(1.2, 0.05)
    image = np.array(A)
    for p, expected in ((0, A), (1, A[:, ::-1])):
        assert_array_equal(npx.image.random_flip_left_right(image, p=p).asnumpy(), expected)


def test_batchify():
    batch = batchify.Group(batchify.Pad(-1, round_to=2), batchify.Stack(), batchify.AsList())
    padded, labels, texts = batch([([1, 2, 3], 0, "a"), ([], 1, "b")])
    assert padded.asnumpy().tolist() == [[1, 2, 3, -1], [-1] * 4]
    assert (padded.dtype, labels.asnumpy().tolist(), texts) == (numpy.int64, [0, 1], ["a", "b"])
    assert [x.shape for x in batchify.Append()([[1, 2], [3]])] == [(1, 2), (1, 1)]


SCORES = numpy.array([[0.7, 0.2, 0.1], [0.1, 0.6, 0.3], [0.5, 0.1, 0.4], [0.2, 0.2, 0.6]])
CLASSES = numpy.array([0, 1, 2, 2])
BITS = numpy.array([1, 0, 0, 1])


@pytest.mark.parametrize(
    "name, settings, labels, preds, expected",
    [
        ("f1", {}, BITS, SCORES[:, 0], 2 / 3),
        ("fbeta", {"beta": 2}, BITS, SCORES[:, 0], 5 / 9),
        ("f1", {"class_type": "multiclass"}, CLASSES, SCORES, 3 / 4),
        ("f1", {"class_type": "multiclass", "average": "macro"}, CLASSES, SCORES, 7 / 9),
        (
            "f1",
            {"class_type": "multilabel", "threshold": 0.35},
            numpy.eye(3)[CLASSES],
            SCORES,
            8 / 9,
        ),
        ("binaryaccuracy", {"threshold": 0.15}, BITS, SCORES[:, 0], 3 / 4),
        ("mcc", {}, BITS, SCORES[:, 0], 3**-0.5),
        ("perplexity", {"ignore_label": 2}, CLASSES, SCORES, 0.42**-0.5),
        ("ce", {"from_logits": True}, CLASSES, numpy.log(SCORES) + 5, -numpy.log(0.1008) / 4),
        ("mae", {}, CLASSES, BITS, 5 / 4),
        ("rmse", {}, CLASSES, BITS, (7 / 4) ** 0.5),
        ("meanpairwisedistance", {"p": 1}, SCORES * 0, SCORES, 1),
        ("meancosinesimilarity", {}, -SCORES, SCORES, -1),
        ("pearsonr", {}, CLASSES, BITS, numpy.corrcoef(CLASSES, BITS)[0, 1]),
    ],
)
def test_a_metric_pools_its_batches(name, settings, labels, preds, expected):
    measure = metric.create(metric.create([name], **settings).get_config())
    for part in (slice(1), slice(1, None)):
        measure.update(np.array(labels[part]), np.array(preds[part]))
    assert measure.get()[1] == pytest.approx([expected])


def test_classic_metrics_keep_their_names():
    assert type(mx.metric.create("f1")) is mx.metric.F1 is not metric.F1


def adamw(w, g, m, v, t):
    m[:], v[:] = 0.9 * m + 0.1 * g, 0.999 * v + 0.001 * g**2
    return 0.1 * (1 - 0.999**t) ** 0.5 / (1 - 0.9**t) * (m / (v**0.5 + 1e-6) + 0.2 * w)


def adabelief(w, g, m, v, t):
    g = g + 0.2 * w
    m[:] = 0.9 * m + 0.1 * g
    v[:] = 0.999 * v + 0.001 * (g - m) ** 2 + 1e-6
    return 0.1 * (1 - 0.999**t) ** 0.5 / (1 - 0.9**t) * m / (v**0.5 + 1e-6)


def lans(w, g, m, v, t):
    norm = numpy.linalg.norm
    g = g / norm(g)
    m[:], v[:] = 0.9 * m + 0.1 * g, 0.999 * v + 0.001 * g**2
    a, b = (x / ((v / (1 - 0.999**t)) ** 0.5 + 1e-6) + 0.2 * w for x in (m / (1 - 0.9**t), g))
    return 0.1 * norm(w) * (0.9 * a / norm(a) + 0.1 * b / norm(b))


@pytest.mark.parametrize("step", [adamw, adabelief, lans])
def test_an_optimizer_follows_its_formula(step):
    update = mx.optimizer.get_updater(mx.optimizer.create(step.__name__, learning_rate=0.1, wd=0.2))
    weight, expected, moments = np.array(A[0]), A[0].astype(float), numpy.zeros((2, 4, 3))
    for t in (1, 2, 3):
        gradient = numpy.sin(A[1] * t)
        update(0, np.array(gradient), weight)
        expected -= step(expected, gradient, *moments, t)
    assert_allclose(weight.asnumpy(), expected, 1e-4, 1e-5)
