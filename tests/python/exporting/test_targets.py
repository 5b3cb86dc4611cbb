"""Other operator sets, quantized graphs, and detectors at any size."""

import numpy as np
import pytest

import mxnet as mx
from exporting.helpers import Exported, random_parameters, relative_error
from mxnet.contrib.quantization import quantize_model
from seeds import SEED

S = mx.sym
DATA = S.var("data")


@pytest.mark.parametrize("opset", [13, 15, 18, 21])
def test_operators_whose_nodes_have_changed(tmp_path, opset):
    regions = S.arange(5).reshape((1, 5))
    pooled = S.contrib.ROIAlign(DATA, regions, (2, 2), 1.0, 2)
    rows = S.LayerNorm(DATA.transpose((0, 2, 3, 1)).reshape((0, -1, 6)), name="norm")
    net = S.Group([pooled, S.contrib.box_nms(rows, topk=9), rows.max(1), rows.mean(1)])
    dynamic = {"data": (None, 6, None, None)}
    model = Exported(tmp_path, net, {"data": (1, 6, 5, 5)}, dynamic, opset_version=opset)
    model.check(data=(2, 6, 7, 6))


def test_what_an_old_operator_set_lacks_is_refused(tmp_path):
    net = S.contrib.ROIAlign(DATA, S.arange(5).reshape((1, 5)), (2, 2), 1.0, aligned=True)
    with pytest.raises(NotImplementedError, match="operator set 13, so choose 17"):
        Exported(tmp_path, net, {"data": (1, 2, 5, 5)}, opset_version=13)
    assert not list(tmp_path.iterdir())


def test_boxes_after_strided_layers_take_any_image(tmp_path):
    x = S.Pooling(DATA, kernel=(3, 3), stride=(8, 8), pad=(1, 1), pool_type="avg")
    boxes = S.contrib.box_nms(x.transpose((0, 2, 3, 1)).reshape((0, -1, 6)), 0.5, -1, topk=20)
    model = Exported(tmp_path, boxes, {"data": (1, 6, 64, 64)}, {"data": (1, 6, None, None)})
    for size in [(5, 3), (24, 40), (90, 71)]:
        model.check(data=(1, 6, *size))


def test_a_calibrated_model_is_qdq(tmp_path):
    x = S.Convolution(DATA, kernel=(3, 3), num_filter=8, name="first").relu()
    x = S.BatchNorm(S.Convolution(x, kernel=(3, 3), num_filter=8, name="second"), name="norm")
    net, shapes = S.FullyConnected(x.relu(), num_hidden=5, name="fc"), {"data": (4, 3, 8, 8)}
    stored = random_parameters(net, shapes)
    aux = {name: stored.pop(name) for name in net.list_auxiliary_states()}
    images = np.random.default_rng(SEED).uniform(-1, 1, shapes["data"]).astype("float32")
    batches = mx.io.NDArrayIter(images, batch_size=4)
    small, args, aux = quantize_model(
        net, stored, aux, label_names=None, calib_mode="naive", calib_data=batches
    )
    model = Exported(tmp_path, small, shapes, {"data": (None, 3, 8, 8)}, args | aux)
    makers = {node.output[0]: node for node in model.graph.node}
    products = [node for node in model.graph.node if node.op_type in ("Conv", "Gemm")]
    assert len(products) == 3 and not {"Cast", "Round", "Mul"} & {*model.operators}
    assert all(makers[node.input[1]].op_type == "DequantizeLinear" for node in products)
    assert model.operators["QuantizeLinear"] == 3
    assert relative_error(model.session, small, args | aux, {"data": images[:3]}) < 0.02
