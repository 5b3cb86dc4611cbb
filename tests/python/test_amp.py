import json

import numpy as np
import pytest

import mxnet as mx
from mxnet import autograd, gluon, nd
from mxnet.contrib import amp
from seeds import SEED


@pytest.fixture(autouse=True)
def _turn_off_afterwards():
    yield
    mx._core.set_mixed_precision(None)


@pytest.fixture
def mixed_precision():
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


def run(function, hybridize, *inputs):
    block = gluon.nn.HybridLambda(function)
    block.hybridize(hybridize)
    return block(*inputs)


@pytest.mark.parametrize("hybridize", [False, True])
@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
@pytest.mark.parametrize(
    ("function", "total"),
    [
        (lambda F, a, b: a * b, 11),
        (lambda F, a, b: F.stack(a, b), 10),
        (lambda F, a, b: F.where(b, a, b), 3),
        (lambda F, a, b: F.dot(a, b), 11),
        (lambda F, a, b: F.add_n(a, b, a), 13),
        (lambda F, a, b: F.sum(F.tile(a * 16, 4001)), 192048),
        (lambda F, a, b: F.exp(a * 8), np.exp(8) + np.exp(16)),
        (lambda F, a, b: F.Activation(a, "softrelu"), np.log1p(np.exp([1, 2])).sum()),
    ],
)
def test_16_bit_inputs_are_widened_where_needed(function, total, dtype, hybridize):
    amp.init(dtype)
    result = run(function, hybridize, nd.array([1, 2]).astype(dtype), nd.array([3, 4]))
    assert result.dtype == np.float32
    np.testing.assert_allclose(result.asnumpy().sum(), total, rtol=1e-6)


@pytest.mark.parametrize("hybridize", [False, True])
def test_the_programs_own_dtypes_are_kept(mixed_precision, hybridize):
    half = nd.ones((2, 2), dtype="float16")
    assert run(lambda F, x: F.relu(x + x) * 2, hybridize, half).dtype == np.float16
    assert run(lambda F, x, i: F.take(x, i), hybridize, half, nd.ones(1)).dtype == np.float16

    def layer(F, x):
        return F.FullyConnected(x, x, num_hidden=2, no_bias=True)

    assert run(lambda F, x: F.cast(layer(F, x), "float16"), hybridize, half).dtype == np.float16
    assert run(layer, hybridize, half.astype("float64")).dtype == np.float64


def test_positions_are_not_counted_in_16_bits():
    amp.init("bfloat16")

    def best(F, x, weight):
        return F.argmax(F.FullyConnected(x, weight, num_hidden=1000, no_bias=True), axis=1)

    weight = (nd.arange(1000) == 777).reshape(1000, 1)
    assert run(best, True, nd.ones((1, 1)), weight).asscalar() == 777


def test_optimizers_still_write_to_16_bit_states(mixed_precision):
    weight, gradient = nd.ones(1, dtype="float16"), nd.ones(1, dtype="float16")
    momentum, master = nd.zeros(1), nd.ones(1)
    nd.mp_sgd_mom_update(weight, gradient, momentum, master, lr=0.5, momentum=0.5, out=weight)
    assert [x.asscalar() for x in (weight, momentum, master)] == [0.5, -0.5, 0.5]


def test_a_plan_from_before_init_is_not_used_after_it():
    layer, x = dense(), nd.array([[1.0001]])
    layer.hybridize()
    assert layer(x).asscalar() > 1
    amp.init()
    assert layer(x).asscalar() == 1


def test_inference_of_dtypes_follows_the_casts(mixed_precision):
    total = mx.sym.sum(mx.sym.var("x"))
    assert total.infer_type(x="float16")[1] == [np.float32]
    bound = total.simple_bind(mx.cpu(), x=(2,), type_dict={"x": "float16"})
    assert bound.forward(x=np.full(2, 60000))[0].asscalar() == 120000


@pytest.mark.parametrize(
    ("options", "is_rounded"),
    [
        ({"fp32_ops": ["FullyConnected"]}, False),
        ({"target_precision_ops": ["Convolution"]}, False),
        ({"conditional_fp32_ops": [("FullyConnected", "no_bias", ["true"])]}, False),
        ({"conditional_fp32_ops": [("FullyConnected", "no_bias", [False])]}, True),
    ],
)
def test_init_takes_the_users_lists(options, is_rounded):
    amp.init(**options)
    assert (dense()(nd.array([[1.0001]])).asscalar() == 1) == is_rounded


def test_an_unknown_operator_in_a_list_is_refused():
    with pytest.raises(ValueError, match="Convolutoin"):
        amp.init(fp32_ops=["Convolutoin"])


@pytest.mark.parametrize("dtype", ["float16", np.float16, "bfloat16", amp.bfloat16])
def test_each_operator_is_in_one_list(dtype):
    names = [
        *amp.list_lp16_ops(dtype),
        *amp.list_fp32_ops(dtype),
        *amp.list_lp16_fp32_ops(dtype),
        *amp.list_widest_type_cast(dtype),
        *(row[0] for row in amp.list_conditional_fp32_ops(dtype)),
    ]
    assert len(names) == len(set(names))
    assert amp.lists.operators_named(names) >= amp.lists.operators_named(mx._core.operator_names())
    assert "sum" in amp.list_fp32_ops(dtype)
    assert "SoftmaxOutput" in amp.list_loss_output_functions(dtype)


def test_an_output_layer_takes_the_loss_scale():
    amp.init("bfloat16")
    layer = dense()
    trainer = gluon.Trainer(layer.collect_params(), "sgd", {"learning_rate": 0.25})
    amp.init_trainer(trainer)
    with autograd.record():
        output = nd.LinearRegressionOutput(layer(nd.ones((1, 1))), nd.zeros(1))
        with amp.scale_loss(output, trainer) as scaled:
            scaled.backward()
    trainer.step(1)
    assert layer.weight.data().asscalar() == 0.75


def test_a_file_keeps_the_casts_only_if_asked(mixed_precision):
    def casts(text):
        return sum(node["op"] == "amp_cast" for node in json.loads(text)["nodes"])

    layer = mx.sym.FullyConnected(mx.sym.var("data"), num_hidden=1)
    kept = layer.tojson(remove_amp_cast=False)
    assert (casts(layer.tojson()), casts(kept)) == (0, 4)
    assert mx.sym.load_json(kept).tojson(remove_amp_cast=False) == kept


def test_libraries_can_ask_whether_it_is_on():
    assert not amp.amp._amp_initialized
    amp.init()
    assert amp.amp._amp_initialized


def test_a_file_with_16_bit_weights_keeps_the_casts_that_they_need(tmp_path):
    layer, x = dense(3), nd.array([[1.0001]])
    layer.hybridize()
    layer(x)
    converted = amp.convert_hybrid_block(layer, "bfloat16", cast_optional_params=True)
    converted(x)
    converted.export(tmp_path / "net")
    files = tmp_path / "net-symbol.json", "data", tmp_path / "net-0000.params"
    assert gluon.SymbolBlock.imports(*files)(x).asscalar() == 3
