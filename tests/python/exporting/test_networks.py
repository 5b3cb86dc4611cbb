"""Whole networks agree in ONNX Runtime at other sizes than the example's, in plain nodes."""

import numpy as np
import pytest

import mxnet as mx
from exporting.helpers import Exported, graph_of
from exporting.networks import LanguageModel, transformer
from mxnet.gluon import rnn
from mxnet.gluon.model_zoo import vision
from seeds import SEED

S = mx.sym
DATA = S.var("data")
ANY_IMAGES = {"data": (None, 3, None, None)}


def tokens(*shape):
    return np.random.default_rng(SEED).integers(0, 20, shape).astype("float32")


def test_a_residual_network_is_plain_nodes_with_its_own_names(tmp_path):
    net = vision.ResNetV2(vision.BasicBlockV2, [1, 1], [4, 4, 8], classes=5)
    model = Exported(tmp_path, graph_of(net), {"data": (1, 3, 32, 32)}, ANY_IMAGES)
    assert model.operators == {
        "BatchNormalization": 7, "Conv": 6, "Relu": 6, "Add": 2, "MaxPool": 1,
        "GlobalAveragePool": 1, "Flatten": 1, "Gemm": 1,
    }  # fmt: skip
    stored = {tensor.name for tensor in model.graph.initializer}
    fixed_gamma = f"{net.prefix}batchnorm0_gamma"
    assert stored - set(model.parameters) == {f"{net.prefix}batchnorm0_fwd/ones"}
    assert set(model.parameters) - stored == {fixed_gamma}
    assert [port.name for port in model.graph.output] == [f"{net.prefix}dense0_fwd"]
    for shape in [(1, 3, 32, 32), (4, 3, 32, 32), (3, 3, 41, 19)]:
        model.check(data=shape)


def test_an_output_layer_needs_no_label(tmp_path):
    x = S.Convolution(DATA, kernel=(3, 3), num_filter=4, name="conv")
    x = S.Pooling(S.LRN(S.LeakyReLU(x, act_type="prelu"), nsize=3), kernel=(2, 2), stride=(2, 2))
    net = S.SoftmaxOutput(S.FullyConnected(S.Dropout(x), num_hidden=5), name="prob")
    model = Exported(tmp_path, net, {"data": (1, 1, 6, 6)}, dynamic=True)
    kinds = ["Conv", "Reshape", "PRelu", "LRN", "MaxPool", "Flatten", "Gemm", "Softmax"]
    assert [node.op_type for node in model.graph.node] == kinds
    (port,), (result,) = model.session.get_inputs(), model.session.get_outputs()
    assert (port.shape, result.shape) == (["data_dim0", 1, 6, 6], ["data_dim0", 5])
    model.check(data=(6, 1, 6, 6))


def test_a_segmentation_network_takes_any_image(tmp_path):
    fine = S.Convolution(DATA, kernel=(3, 3), pad=(1, 1), num_filter=4)
    coarse = fine
    for kind in ("max", "avg"):
        window = {"kernel": (3, 3), "stride": (2, 2), "pad": (1, 1), "pooling_convention": "full"}
        coarse = S.Pooling(coarse, pool_type=kind, **window)
    enlarged = S.Deconvolution(coarse, kernel=(4, 4), stride=(2, 2), num_filter=4, no_bias=False)
    enlarged = S.slice_like(S.UpSampling(enlarged, scale=2, sample_type="nearest"), fine)
    resized = S.contrib.BilinearResize2D(coarse, fine, mode="like")
    net = S.softmax(S.concat(fine, enlarged, resized), axis=1)
    model = Exported(tmp_path, net, {"data": (1, 3, 16, 16)}, ANY_IMAGES)
    assert "Transpose" not in model.operators
    for shape in [(2, 3, 13, 22), (1, 3, 31, 9), (3, 3, 20, 23)]:
        model.check(data=shape)


def test_a_detector_suppresses_overlaps_in_any_batch(tmp_path):
    net = S.contrib.box_nms(DATA, overlap_thresh=0.3, valid_thresh=0.2, topk=30, id_index=0)
    model = Exported(tmp_path, net, {"data": (1, 50, 6)}, {"data": (None, None, 6)})
    for count in (80, 12):
        rows = np.random.default_rng(SEED).random((3, count, 6), np.float32)
        rows[..., 0] = np.floor(rows[..., 0] * 3)
        rows[..., 4:] += rows[..., 2:4] - 0.1
        model.check(data=rows)


def test_a_language_model_takes_any_batch_and_length(tmp_path):
    net = graph_of(LanguageModel(20, 8))
    model = Exported(tmp_path, net, {"data": (5, 1)}, {"data": ("steps", "batch")})
    assert (model.operators["LSTM"], model.operators["Transpose"]) == (2, 0)
    assert model.session.get_outputs()[0].shape == ["steps", "batch", 20]
    for shape in [(5, 1), (9, 4), (1, 3)]:
        model.check(data=tokens(*shape))


def test_flattened_labels_need_no_shape(tmp_path):
    scores = graph_of(LanguageModel(20, 8)).reshape((-1, 20))
    net = S.SoftmaxOutput(scores, S.var("softmax_label").reshape((-1,)))
    Exported(tmp_path, net, {"data": (5, 1)}, dynamic=True).check(data=tokens(4, 3))


@pytest.mark.parametrize("layer", [rnn.LSTM, rnn.GRU, rnn.RNN])
def test_states_follow_the_batch_of_a_recurrent_layer(tmp_path, layer):
    names = ["hidden", "cell"][: 2 if layer is rnn.LSTM else 1]
    net = layer(4, 2, layout="NTC", bidirectional=True, input_size=3)
    output, states = net(DATA, [S.var(name) for name in names])
    shapes = {"data": (1, 6, 3)} | dict.fromkeys(names, (4, 1, 4))
    model = Exported(tmp_path, S.Group([output, *states]), shapes, dynamic=True)
    assert model.session.get_inputs()[1].shape == [4, "data_dim0", 4]
    model.check(data=(5, 2, 3), **dict.fromkeys(names, (4, 5, 4)))


def test_a_transformer_takes_any_batch_and_length(tmp_path):
    shapes = {"tokens": (1, 6), "lengths": (1,)}
    net = transformer(vocabulary=20, width=8, heads=2, depth=2, longest=32)
    model = Exported(tmp_path, net, shapes, {"tokens": (None, None), "lengths": (None,)})
    assert (model.operators["LayerNormalization"], model.operators["Softmax"]) == (4, 2)
    model.check(tokens=tokens(3, 11), lengths=np.array([11, 4, 7], "float32"))
    model.check(tokens=tokens(1, 1), lengths=np.array([1], "float32"))


@pytest.mark.parametrize(
    "bounds", [(0, 10, 1), (-7, None, 1), (1, -1, 2), (None, None, -1), (2, 5000, 3), (-2, 0, -2)]
)
def test_a_slice_keeps_its_meaning_on_both_sides_of_its_bounds(tmp_path, bounds):
    begin, end, step = bounds
    net = S.slice(DATA, begin=(begin,), end=(end,), step=(step,))
    model = Exported(tmp_path, net, {"data": (8,)}, dynamic=True)
    for size in (4, 9, 12, 6001):
        model.check(data=(size,))


def test_a_batch_of_one_does_not_hide_that_inputs_share_it(tmp_path):
    net = S.broadcast_add(S.var("a") * S.var("b"), S.var("c")).reshape((-1,)) / 3
    model = Exported(tmp_path, net, dict.fromkeys("abc", (1, 4)), dict.fromkeys("abc", (None, 4)))
    assert {port.shape[0] for port in model.session.get_inputs()} == {"a_dim0"}
    model.check(a=(7, 4), b=(7, 4), c=(7, 4))


def test_half_precision_stays_half(tmp_path):
    net = S.BatchNorm(S.Convolution(DATA, kernel=(1, 1), num_filter=2), fix_gamma=False).relu()
    names = net.list_inputs()[1:]
    shapes, dtypes = [(2, 3, 1, 1)] + [(2,)] * 5, ["float16"] * 2 + ["float32"] * 4
    parameters = {n: mx.nd.ones(s, dtype=t) for n, s, t in zip(names, shapes, dtypes)}
    model = Exported(tmp_path, net, {"data": (1, 3, 2, 2)}, True, parameters, in_types="float16")
    assert "Cast" not in model.operators
    (result,) = model.session.run(None, {"data": np.ones((2, 3, 2, 2), "float16")})
    assert result.dtype == np.float16
    np.testing.assert_allclose(result, np.full((2, 2, 2, 2), 4), rtol=1e-3)
