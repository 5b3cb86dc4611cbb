import math

import pytest

import mxnet as mx
from mxnet.gluon.model_zoo import vision

from .helpers import array, assert_close


@pytest.mark.parametrize(
    ("name", "count"),
    [
        ("alexnet", 61_100_840),
        ("densenet121", 8_062_504),
        ("inceptionv3", 23_869_000),
        ("mobilenet0.75", 2_601_976),
        ("mobilenetv2_1.0", 3_539_136),
        ("resnet18_v1", 11_699_112),
        ("resnet34_v2", 21_811_380),
        ("resnet50_v1", 25_629_032),
        ("resnet50_v2", 25_595_060),
        ("squeezenet1.0", 1_248_424),
        ("squeezenet1.1", 1_235_496),
        ("vgg11_bn", 132_874_344),
        ("vgg16", 138_357_544),
    ],
)
def test_sizes_are_those_of_the_published_weights(name, count):
    network = vision.get_model(name)
    side = 299 if name == "inceptionv3" else 224
    arguments, outputs, auxiliary = network(mx.sym.var("x")).infer_shape(x=(1, 3, side, side))
    assert outputs == [(1, 1000)]
    assert sum(map(math.prod, arguments + auxiliary)) - 3 * side**2 == count


@pytest.mark.parametrize(
    "make",
    [
        lambda: vision.ResNetV1(vision.BottleneckV1, [1, 2], [8, 16, 32], classes=5),
        lambda: vision.ResNetV2(vision.BasicBlockV2, [1, 2], [8, 8, 16], classes=5, thumbnail=True),
        lambda: vision.mobilenet_v2_0_25(classes=5),
    ],
)
def test_hybridizing_changes_no_result(make):
    network, x = make(), array(2, 3, 32, 32)
    network.initialize(mx.init.MSRAPrelu("in"))
    expected = network(x)
    network.hybridize()
    scale = abs(expected).max()
    assert_close(network(x) / scale, expected / scale)


def test_an_unknown_name_lists_the_known_ones():
    with pytest.raises(ValueError, match="resnet50_v1"):
        vision.get_model("resnet51_v1")
