from collections import Counter

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import mxnet as mx
from mxnet import autograd, gluon, nd
from mxnet.contrib import amp, text
from mxnet.contrib.svrg_optimization.svrg_module import SVRGModule
from seeds import SEED


@pytest.fixture
def mixed_precision(monkeypatch):
    for front_end in (mx.nd, mx.sym):
        for name in amp.amp.HEAVY_OPERATORS:
            monkeypatch.setattr(front_end, name, getattr(front_end, name))
    monkeypatch.setattr(amp.amp, "_amp_initialized", False)
    monkeypatch.setattr(amp.amp.CompiledGraph, "rewrites", [])
    amp.init()


def dense(weight=1.0, ctx=None):
    layer = gluon.nn.Dense(1, use_bias=False)
    layer.initialize(mx.init.Constant(weight), ctx)
    return layer


@pytest.mark.parametrize("hybridize", [False, True])
def test_amp_computes_heavy_layers_in_float16(mixed_precision, hybridize):
    layer, recurrent = dense(), gluon.rnn.LSTM(2)
    recurrent.initialize()
    layer.hybridize(hybridize)
    recurrent.hybridize(hybridize)
    result = layer(nd.array([[1.0001]]))
    assert (result.dtype, layer.weight.data().dtype) == (np.float32, np.float32)
    assert result.asscalar() == 1
    assert recurrent(nd.ones((3, 1, 4))).dtype == np.float32


def residual_symbol():
    def unit(x, name):
        x = mx.sym.Convolution(x, kernel=(1, 1), num_filter=2, no_bias=True, name=f"conv{name}")
        return mx.sym.BatchNorm(x, name=f"norm{name}")

    x = mx.sym.Activation(unit(mx.sym.var("data"), 1), act_type="relu", name="relu")
    pooled = mx.sym.Pooling(unit(x, 2) + x, global_pool=True, pool_type="avg", name="pool")
    return mx.sym.Group([mx.sym.FullyConnected(pooled, num_hidden=3), mx.sym.exp(x, name="exp")])


@pytest.mark.parametrize(
    ("options", "wide"),
    [
        ({}, {"exp"}),
        ({"fp32_ops": ["Pooling"]}, {"exp", "pool"}),
        ({"excluded_sym_names": ["norm2"]}, {"exp", "pool", "norm2"}),
    ],
)
def test_values_between_heavy_layers_stay_in_16_bits(options, wide):
    original = residual_symbol()
    converted = amp.convert_symbol(original, **options)
    inside = converted.get_internals()
    given = dict.fromkeys(original.list_inputs(), np.float32)
    dtypes = dict(zip(inside.list_outputs(), inside.infer_type(**given)[1]))
    layers = {"conv1", "norm1", "relu", "conv2", "norm2", "pool", "exp"}
    assert {name for name in layers if dtypes[f"{name}_output"] == np.float32} == wide

    shapes = dict(zip(original.list_arguments(), original.infer_shape(data=(4, 2, 3, 3))[0]))
    rng = np.random.default_rng(SEED)
    values = {name: rng.uniform(-1, 1, shape) for name, shape in shapes.items()}
    results = [
        symbol.simple_bind(mx.cpu(), type_dict=given, **shapes).forward(True, **values)
        for symbol in (converted, original)
    ]
    for narrow, exact in zip(*results):
        assert narrow.dtype == np.float32
        np.testing.assert_allclose(narrow.asnumpy(), exact.asnumpy(), rtol=0.02, atol=0.01)


def test_a_hybridized_block_is_narrowed_too(mixed_precision):
    net = gluon.nn.HybridSequential()
    net.add(gluon.nn.Conv2D(2, 1), gluon.nn.MaxPool2D(), gluon.nn.Activation("relu"), dense())
    net[0].initialize()
    x = nd.random.uniform(shape=(1, 2, 4, 4))
    expected = net(x).asnumpy()
    net.hybridize()
    np.testing.assert_array_equal(net(x).asnumpy(), expected)
    assert "relu -> float16" in net._cached_op.function.describe()


@pytest.mark.parametrize("contexts", [[mx.cpu()], [mx.cpu(0), mx.cpu(1)]])
@pytest.mark.parametrize("unscale", [False, True])
def test_loss_scaling_skips_the_steps_that_overflow(mixed_precision, contexts, unscale):
    layer = dense(ctx=contexts)
    trainer = gluon.Trainer(layer.collect_params(), "sgd", {"learning_rate": 0.25})
    amp.init_trainer(trainer)
    weights = []
    for _ in range(2):  # the first scale, 65536, is more than float16 holds
        with autograd.record():
            losses = [layer(nd.ones((1, 1), ctx)) for ctx in contexts]
            with amp.scale_loss(losses, trainer) as scaled:
                autograd.backward(scaled)
        if unscale:
            amp.unscale(trainer)
        trainer.step(len(contexts))
        weights.append(layer.weight.data(contexts[-1]).asscalar())
    assert weights == [1, 0.75]


@pytest.mark.parametrize("cast_params", [False, True])
def test_a_block_converts_to_float16(cast_params):
    layer, x = dense(3), nd.array([[1.0001]])
    layer.hybridize()
    exact = layer(x).asscalar()
    assert amp.convert_hybrid_block(layer, cast_optional_params=cast_params)(x).asscalar() == 3
    assert layer(x).asscalar() == exact != 3


def test_a_loader_serves_as_an_iterator():
    dataset = gluon.data.ArrayDataset(nd.arange(6).reshape(3, 2), np.arange(1, 4))
    batches = mx.contrib.io.DataLoaderIter(gluon.data.DataLoader(dataset, 2))
    assert batches.provide_data == [("data", (2, 2))]
    for _ in range(2):
        seen = [(batch.label[0].asnumpy().tolist(), batch.pad) for batch in batches]
        assert seen == [([1, 2], 0), ([3, 0], 1)]
        batches.reset()


@pytest.mark.parametrize("contexts", [[mx.cpu()], [mx.cpu(0), mx.cpu(1)]])
def test_svrg_reaches_the_least_squares_solution_at_a_fixed_rate(contexts):
    rng = np.random.default_rng(SEED)
    x, y = rng.normal(size=(16, 2)), rng.normal(size=16)
    net = mx.sym.FullyConnected(mx.sym.var("data"), num_hidden=1, no_bias=True, name="fc")
    module = SVRGModule(
        mx.sym.LinearRegressionOutput(net, name="softmax"), context=contexts, update_freq=2
    )
    batches = mx.io.NDArrayIter(x, y, batch_size=4)
    module.fit(batches, eval_metric="mse", optimizer_params={"learning_rate": 0.2}, num_epoch=70)
    found = module.get_params()[0]["fc_weight"].asnumpy()[0]
    assert_allclose(found, np.linalg.lstsq(x, y, rcond=None)[0], atol=1e-5)


def test_a_vocabulary_orders_tokens_by_frequency_and_then_spelling():
    counts = text.utils.count_tokens_from_str("z Z y\nx x  w <pad>", to_lower=True)
    words = text.vocab.Vocabulary(counts, most_freq_count=3, reserved_tokens=["<pad>"])
    assert words.idx_to_token == ["<unk>", "<pad>", "x", "z", "w"]
    assert words.to_indices(["z", "y"]) == [3, 0]
    with pytest.raises(ValueError, match="from 0 to 4"):
        words.to_tokens(-1)


@pytest.mark.parametrize("contents", ["p 1 2\nq 3 4", "\ufeff2 2\r\np 1  2 \r\n\r\nq 3 4\r\nq 5 6"])
def test_word_vectors_are_read_joined_and_updated(tmp_path, contents):
    (tmp_path / "glove").mkdir()
    (tmp_path / "glove/small.txt").write_bytes(contents.encode())
    vectors = text.embedding.create(
        "GloVe", pretrained_file_name="small.txt", embedding_root=tmp_path, init_unknown_vec=nd.ones
    )
    assert_array_equal(vectors.get_vecs_by_tokens(["Q", "r"], True).asnumpy(), [[3, 4], [1, 1]])
    joined = text.embedding.CompositeEmbedding(text.vocab.Vocabulary(Counter("qr")), [vectors] * 2)
    joined.update_token_vectors("r", nd.arange(4))
    assert_array_equal(joined.idx_to_vec.asnumpy(), [[1] * 4, [3, 4, 3, 4], [0, 1, 2, 3]])


@pytest.mark.parametrize(
    ("contents", "line"), [("p 1 2\nq 3", 2), ("word x y\np 1 2", 1), ("p,1,2", 1)]
)
def test_a_bad_line_of_word_vectors_is_named(tmp_path, contents, line):
    (tmp_path / "bad.txt").write_text(contents)
    with pytest.raises(AssertionError, match=f"bad.txt, line {line}"):
        text.embedding.CustomEmbedding(tmp_path / "bad.txt")
