"""A weight that kernels read only packed is in memory once, and is still an ordinary array."""

import gc
import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import mxnet as mx
from mxnet import _core, autograd
from mxnet.contrib import amp, quantization
from mxnet.gluon import nn

ENOUGH_CALLS = 10  # for a weight that did not come from a file

# With the shape of an input, and the most that its packed weight adds, in units of the weight.
LAYERS = {
    "dense": (lambda: nn.Dense(500), (9, 300), 0.3),
    "pointwise": (lambda: nn.Conv2D(330, 1), (1, 410, 5, 5), 0.3),
    "strided_groups": (lambda: nn.Conv2D(256, 3, 2, groups=2), (1, 200, 9, 9), 0.3),
    "transposed": (lambda: nn.Conv2DTranspose(128, 4, 2), (1, 70, 5, 5), 0.3),
    "winograd_few_tiles": (lambda: nn.Conv2D(250, 3, padding=1), (1, 200, 14, 14), 0.3),
    "winograd": (lambda: nn.Conv2D(128, 3, padding=1), (1, 128, 20, 20), 4.8),
}


def multiplies_bfloat16():
    processor = Path("/proc/cpuinfo").read_text()
    allowed = os.environ.get("GLUEBALL_DOT_INSTRUCTIONS") != "0"
    return allowed and "AuthenticAMD" in processor and "avx512_bf16" in processor


def bytes_kept():
    gc.collect()
    mx.cpu().empty_cache()
    return _core.host_bytes_in_use()


def loaded(name, folder):
    """The layer from a file, an input, and the weight's values."""
    make, shape, _ = LAYERS[name]
    x, original, net = mx.nd.random.normal(shape=shape), make(), make()
    original.initialize()
    original(x)
    weight = original.weight.data().asnumpy()
    weight.flat[:2] = -0.0, 1e-42  # which arithmetic would lose
    original.weight.set_data(mx.nd.array(weight))
    original.save_parameters(str(folder / "layer.params"))
    net.load_parameters(str(folder / "layer.params"))
    return net, x, weight


def same_bits(array, expected):
    return array.asnumpy().tobytes() == expected.tobytes()


@pytest.mark.parametrize("hybridize", [False, True])
@pytest.mark.parametrize("name", LAYERS)
def test_a_loaded_weight_gives_way_to_its_packed_copy_and_comes_back(name, hybridize, tmp_path):
    net, x, weight = loaded(name, tmp_path)
    net.hybridize(hybridize)
    before = bytes_kept()
    result = net(x).asnumpy()
    assert bytes_kept() - before < LAYERS[name][2] * weight.nbytes
    assert same_bits(net(x), result)
    assert same_bits(net.weight.data(), weight)
    with autograd.train_mode():  # which keeps no packed copy of a new array
        plain = type(net).hybrid_forward(net, mx.nd, x, mx.nd.array(weight), net.bias.data())
    np.testing.assert_allclose(result, plain.asnumpy(), atol=1e-3)


def saved(weight, folder):
    mx.nd.save(str(folder / "weight"), [weight])
    return mx.nd.load(str(folder / "weight"))[0]


READERS = {
    "save": saved,
    "copy": lambda weight, _: weight.copy(),
    "operator": lambda weight, _: mx.nd.concat(weight[:7], weight[7:], dim=0),
    "dlpack": lambda weight, _: mx.nd.from_dlpack(weight.to_dlpack_for_read()),
    "shared": lambda weight, _: weight.as_in_context(mx.Context("cpu_shared")),
}


@pytest.mark.parametrize("reader", READERS)
def test_every_way_of_reading_sees_the_values(reader, tmp_path):
    net, x, weight = loaded("pointwise", tmp_path)
    net(x)
    assert same_bits(READERS[reader](net.weight.data(), tmp_path), weight)


def test_a_write_to_a_part_keeps_the_rest(tmp_path):
    net, x, weight = loaded("dense", tmp_path)
    net.hybridize()
    net(x)
    net.weight.data()[3] = weight[3] = 2
    assert same_bits(net.weight.data(), weight)
    np.testing.assert_allclose(net(x).asnumpy(), x.asnumpy() @ weight.T, atol=1e-3)


def test_another_shape_and_training_start_from_the_same_values(tmp_path):
    net, x, weight = loaded("winograd_few_tiles", tmp_path)
    net.hybridize()
    result = net(x).asnumpy()
    np.testing.assert_allclose(net(x.tile((3, 1, 1, 1)))[2:].asnumpy(), result, atol=1e-3)
    with autograd.record():
        np.testing.assert_allclose(net(x).asnumpy(), result, atol=1e-3)
    assert same_bits(net.weight.data(), weight)


def test_winograd_still_keeps_zeros_and_nans_to_their_windows(tmp_path):
    net, x, weight = loaded("winograd_few_tiles", tmp_path)
    x = x.asnumpy()
    x[:, :, :6, :6], x[0, 5, 10, 10], x[0, 7, 1, 12] = 0, np.nan, 1e9
    padded = np.pad(x[0].astype("float64"), ((0, 0), (1, 1), (1, 1)))
    windows = np.lib.stride_tricks.sliding_window_view(padded, (3, 3), (1, 2))
    expected = np.tensordot(weight, windows, ((1, 2, 3), (0, 3, 4)))
    result = net(mx.nd.array(x)).asnumpy()[0]
    np.testing.assert_allclose(result, expected, rtol=1e-3, atol=1e-3)
    assert not result[:, :5, :5].any()


def test_a_weight_that_was_read_goes_again_after_more_calls(tmp_path):
    net, x, weight = loaded("dense", tmp_path)
    net.hybridize()
    net(x)
    once = bytes_kept()
    net.weight.data().asnumpy()
    assert bytes_kept() <= once  # since the packed copy has gone
    net(x)
    assert bytes_kept() >= once + weight.nbytes
    for _ in range(4 * ENOUGH_CALLS):
        net(x)
    assert bytes_kept() == once
    assert same_bits(net.weight.data(), weight)


@pytest.mark.parametrize("dtype", ["int8", "bfloat16"])
@pytest.mark.parametrize("name", ["dense", "pointwise", "strided_groups"])
def test_narrow_weights_are_kept_once_too(name, dtype, tmp_path):
    layer, x, weight = loaded(name, tmp_path)
    net = nn.HybridSequential()
    net.add(layer)
    if dtype == "int8":
        data = mx.io.NDArrayIter(x, batch_size=len(x))
        net = quantization.quantize_net(net, calib_data=data, calib_mode="naive")
    else:
        if not multiplies_bfloat16():
            pytest.skip("other processors widen it")
        net.cast(dtype)
        x = x.astype(dtype)
    net.hybridize()
    net.save_parameters(str(tmp_path / "before"))
    before = bytes_kept()
    for _ in range(ENOUGH_CALLS):
        net(x)
    assert bytes_kept() - before < 0.5 * weight.size * (1 if dtype == "int8" else 2)
    net.save_parameters(str(tmp_path / "after"))
    assert (tmp_path / "after").read_bytes() == (tmp_path / "before").read_bytes()


@pytest.mark.parametrize("name", ["dense", "pointwise", "winograd_few_tiles"])
def test_mixed_precision_adds_only_a_packed_copy_to_a_float32_weight(name, tmp_path):
    if not multiplies_bfloat16():
        pytest.skip("other processors widen it")
    net, x, weight = loaded(name, tmp_path)
    net.hybridize()
    expected = net(x).asnumpy()
    before = bytes_kept()
    mixed = amp.convert_hybrid_block(net, "bfloat16")
    mixed.hybridize()
    result = mixed(x).asnumpy()
    assert bytes_kept() - before < (1.1 if "winograd" in name else 0.7) * weight.nbytes
    np.testing.assert_allclose(result, expected, atol=0.03 * abs(expected).max())
    assert same_bits(net(x), expected)
    assert same_bits(net.weight.data(), weight)


def test_mixed_precision_follows_a_write_to_the_float32_weight(tmp_path):
    net, x, _ = loaded("winograd_few_tiles", tmp_path)
    net.hybridize()
    net(x)
    mixed = amp.convert_hybrid_block(net, "bfloat16")
    mixed.hybridize()
    result = mixed(x).asnumpy()
    mixed.collect_params()[net.weight.name].data()[:] *= 2
    assert same_bits(mixed(x), 2 * result)


def test_threads_read_a_weight_while_others_serve(tmp_path):
    net, x, weight = loaded("dense", tmp_path)
    net.hybridize()
    result = net(x).asnumpy()

    def request(index):
        return (
            same_bits(net(x), result) if index % 150 else same_bits(net.weight.data() * 1, weight)
        )

    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(request, range(1, 1000)))


def test_a_forked_child_can_read_the_weight(tmp_path):
    net, x, weight = loaded("dense", tmp_path)
    net(x)
    if (child := os.fork()) == 0:
        os._exit(0 if same_bits(net.weight.data(), weight) else 1)
    assert os.waitpid(child, 0)[1] == 0
