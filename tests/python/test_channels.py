"""Plans join, split and shuffle channels with few copies, and give what eager runs do."""

import numpy as np
import pytest

import mxnet as mx
from mxnet import nd
from mxnet.contrib import amp, quantization
from mxnet.gluon import nn
from wired import Wired, check_gradients, planned, steps

CHANNELS = 22


def image(batch=2):
    return nd.random.normal(shape=(batch, 5, 13, 14))


LAYERS = [
    lambda: nn.Conv2D(19, 1, activation="relu"),
    lambda: nn.Conv2D(35, 3, padding=1),
    lambda: nn.Conv2D(17, (1, 5), padding=(0, 2)),
    lambda: nn.Conv2D(CHANNELS, 3, padding=1, groups=2),
    lambda: nn.Conv2D(CHANNELS, 3, padding=1, groups=CHANNELS),
    lambda: nn.Conv2D(CHANNELS, 5, padding=2, groups=CHANNELS),
    lambda: nn.Conv2D(CHANNELS, 3, padding=2, dilation=2, groups=CHANNELS),
    lambda: nn.MaxPool2D(3, 1, 1),
    lambda: nn.AvgPool2D(3, 1, 1),
]


@pytest.mark.parametrize("layer", LAYERS)
def test_layers_read_and_write_parts_of_a_concatenation(layer):
    net = Wired(lambda F, x, a, b: F.concat(a(x), x, b(x)), layer(), nn.Conv2D(3, 1))
    assert "assemble" not in planned(net, image())


@pytest.mark.parametrize("layer", LAYERS)
def test_layers_read_a_range_of_channels_where_it_lies(layer):
    def wiring(F, x, widen, last):
        return last(F.slice_axis(widen(x), axis=1, begin=7, end=7 + CHANNELS))

    assert "copy" not in planned(Wired(wiring, nn.Conv2D(40, 1), layer()), image())[1:]


def densely(F, x, *layers):
    for norm, layer in zip(layers[::2], layers[1::2]):
        x = F.concat(x, layer(F.relu(norm(x))))
    return x


def dense_block():
    kinds = (nn.BatchNorm, lambda: nn.Conv2D(17, 3, padding=1))
    return Wired(densely, *(kind() for _ in range(3) for kind in kinds))


def test_nested_concatenations_are_one_array():
    assert "assemble" not in planned(dense_block(), image())


@pytest.mark.parametrize(
    "wiring",
    [
        lambda F, x, a: F.concat(x, x, a(x)),
        lambda F, x, a: F.concat(a(x) + x, x),
        lambda F, x, a: F.concat(F.concat(x, a(x)), x) * 2,
        lambda F, x, a: F.concat(x, a(x)) + F.concat(a(x), x),
        lambda F, x, a: F.concat(F.softmax(x, axis=1), a(x), x.flip(axis=1)),
        lambda F, x, a: F.concat(F.concat(x, a(x), dim=2), F.concat(F.tanh(x), x, dim=2)),
        lambda F, x, a: F.concat(F.concat(x, a(x), dim=0), F.tanh(x), dim=0),
        lambda F, x, a: F.stack(F.exp(x.flatten()), F.tanh(a(x).flatten())),
    ],
)
@pytest.mark.parametrize("batch", [1, 2])
def test_parts_that_are_shared_or_cannot_move(wiring, batch):
    planned(Wired(wiring, nn.Conv2D(CHANNELS, 1)), image(batch))


def shuffle(x, groups=2):
    return x.reshape((0, -4, groups, -1, -2)).swapaxes(1, 2).reshape((0, -3, -2))


def shuffled_units(F, x, *layers):
    *units, last = layers
    for unit in units:
        kept, changed = F.split(x, axis=1, num_outputs=2)
        x = shuffle(F.concat(kept, unit(changed)))
    return last(x)


def shuffle_net(last):
    return Wired(shuffled_units, *(nn.Conv2D(CHANNELS // 2, 1) for _ in range(4)), last)


@pytest.mark.parametrize("last", LAYERS)
def test_shuffles_become_gathers(last):
    found = planned(shuffle_net(last()), image())
    assert "gather_channels" in found and not {"copy", "assemble"} & set(found[1:])


def test_a_folded_shuffle_follows_new_weights():
    net, data = shuffle_net(LAYERS[4]()), image()
    net.hybridize()
    net(data)
    for parameter in net.collect_params().values():
        parameter.set_data(nd.random.normal(scale=0.3, shape=parameter.shape))
    result = net(data).asnumpy()
    net.hybridize(False)
    np.testing.assert_allclose(result, net(data).asnumpy(), rtol=1e-4, atol=1e-4)


def test_a_shuffle_of_pixels_is_no_shuffle_of_channels():
    def wiring(F, x, last):
        return last(x.reshape((0, 0, 0, -4, 2, -1)).swapaxes(3, 4).reshape((0, 0, 0, -3)))

    planned(Wired(wiring, LAYERS[0]()), image())


@pytest.mark.parametrize("make", [dense_block, lambda: shuffle_net(LAYERS[0]())])
def test_gradients(make):
    check_gradients(make(), image())


@pytest.mark.parametrize("dtype", ["bfloat16", "int8"])
def test_narrow_concatenations(dtype):
    sizes = [(19, 1), (35, 3), (24, 1)]
    layers = [nn.Conv2D(filters, side, 1, side // 2, activation="relu") for filters, side in sizes]
    net, data = Wired(lambda F, x, a, b, c: c(F.concat(a(x), b(x))), *layers, channels=64), image()
    net.hybridize()
    expected = net(data).asnumpy()
    if dtype == "int8":
        batches = mx.io.NDArrayIter(data, batch_size=len(data))
        net = quantization.quantize_net(net, calib_data=batches, calib_mode="naive")
    else:
        net = amp.convert_hybrid_block(net, dtype, ctx=mx.cpu())
    net.hybridize()
    np.testing.assert_allclose(net(data).astype("float32").asnumpy(), expected, atol=0.08)
    assert "assemble" not in steps(net)
