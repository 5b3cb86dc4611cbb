"""Rarely used corners of the API that existing programs rely on."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import mxnet as mx
from mxnet import nd, sym


def test_keywords_that_mxnet_never_reads_warn():
    x = nd.array([1, 2])
    with pytest.warns(UserWarning, match="`axis`, so it has no effect"):
        assert_array_equal(nd.broadcast_mul(x, x, axis=0).asnumpy(), [1, 4])
    with pytest.warns(UserWarning, match="`dtype`"):
        assert nd.ones_like(x, dtype="int32").dtype == np.float32
    with pytest.warns(UserWarning, match="`data`"):
        assert sym.random.randn(2, 3, data=sym.var("x")).eval()[0].shape == (2, 3)
    with pytest.raises(TypeError, match="no argument `other`"):
        nd.relu(x, other=x)


def test_an_array_that_is_not_writable_leaves_the_original_alone():
    x = nd.ones(2)
    seen = nd.NDArray(x.handle, writable=False)
    seen += 1
    assert (x.sum().asscalar(), seen.sum().asscalar()) == (2, 4)


def test_symbols_take_inplace():
    x = sym.var("x").expand_dims(0, inplace=False).squeeze(axis=2, inplace=False)
    assert x.flatten(inplace=False).infer_shape(x=(2, 1, 3))[1] == [(1, 6)]


def test_allclose_has_no_axes():
    result = nd.contrib.allclose(nd.ones(2), nd.ones(2) + 0.1, atol=0.2)
    assert (result.shape, bool(result), result.asscalar()) == ((), True, 1)


def test_all_finite_accumulates():
    so_far, good, bad = nd.ones(1), nd.ones(3), nd.array([1, np.inf])
    results = [
        nd.all_finite(x, init_output=False, out=so_far).asscalar() for x in (good, bad, good)
    ]
    assert results == [1, 0, 0]
    with pytest.raises(ValueError, match="needs `out`"):
        nd.all_finite(good, init_output=False)


@pytest.mark.parametrize("scale", [1e-30, 1, 1e30])
def test_norms_hold_where_squares_do_not(scale):
    x = nd.array([[3, -4], [0, 0], [np.inf, 1]]) * scale
    expected = [5 * scale, 0, np.inf]
    assert_allclose(nd.norm(x, axis=1).asnumpy(), expected, rtol=1e-6)
    assert_allclose(sym.var("x").norm(axis=1).eval(x=x)[0].asnumpy(), expected, rtol=1e-6)
    row = x[0].copy()
    row.attach_grad()
    with mx.autograd.record():
        row.norm().backward()
    assert_allclose(row.grad.asnumpy(), [0.6, -0.8], rtol=1e-6)


def test_symbolic_adamw_agrees_with_the_eager_one():
    def arrays():
        return {name: nd.array([1, 2]) * (i + 1) for i, name in enumerate("wgmv")}

    step = sym.contrib.adamw_update(*map(sym.var, "wgmv"), 0.5, lr=0.1, eta=2, wd=0.1)
    expected = nd.contrib.adamw_update(*arrays().values(), 0.5, lr=0.1, eta=2, wd=0.1)
    bound = step.bind(mx.cpu(), [arrays()[name] for name in step.list_arguments()])
    assert_allclose(bound.forward()[0].asnumpy(), expected.asnumpy(), rtol=1e-6)


def test_the_old_image_decoders(tmp_path):
    image = pytest.importorskip("PIL.Image")
    pixels, path = np.arange(60, dtype="uint8").reshape(4, 5, 3), tmp_path / "small.png"
    image.fromarray(pixels).save(path)
    assert_array_equal(nd._internal._cvimread(str(path)).asnumpy(), pixels)
    batch = nd.zeros((2, 3, 2, 3))
    nd.imdecode(path.read_bytes(), (1, 2, 4, 4), batch, index=1, mean=nd.ones((3, 2, 3)))
    assert_array_equal(batch[1].asnumpy(), pixels[2:4, 1:4, ::-1].transpose(2, 0, 1) - 1)
    with pytest.raises(ValueError, match="not inside"):
        nd.imdecode(path.read_bytes(), (0, 0, 9, 9))


def test_a_parameter_knows_its_trainer_without_keeping_it_alive():
    weight = mx.gluon.Parameter("weight", shape=(1,))
    weight.initialize()
    trainer = mx.gluon.Trainer([weight], "sgd")
    assert weight._trainer is trainer
    del trainer
    assert weight._trainer is None


def test_an_optimizer_from_an_old_pickle_updates():
    optimizer, weight = mx.optimizer.SGD(learning_rate=0.5), nd.ones(1)
    del optimizer.allow_np_array
    mx.optimizer.Updater(optimizer)(0, nd.ones(1), weight)
    assert weight.asscalar() == 0.5
