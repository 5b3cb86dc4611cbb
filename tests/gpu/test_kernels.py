"""The paths of the generated kernels that the operator table's small arrays never take.

Sizes that must fill the device are multiples of `FULL`, so each device takes the same paths.
"""

import numpy as np
import pytest
from against_cpu import FLOATS, GPU, assert_same, draw, on, whole_numbers

import mxnet as mx
from mxnet import nd

MULTIPROCESSORS = 2 if "simulated" in mx._core.gpu_status() else 256  # or fewer
FULL = 2048 * MULTIPROCESSORS
INTEGERS = ["uint8", "int8", "int32", "int64"]
SINGLE_AND_HALF = ["float32", "float16"]


def hybridized(function):
    def run(*inputs):
        block = mx.gluon.nn.HybridLambda(function)
        block.hybridize()
        return block(*inputs)

    return run


@pytest.mark.parametrize("dtype", [*FLOATS, "uint8", "int64"])
def test_maps_of_every_layout(dtype):
    def sums(matrix, row, column, long):
        flat = matrix.reshape(-1)
        return [
            matrix + matrix,
            matrix + row,
            matrix + column,
            matrix[:, :6] + matrix[:, 2:8],  # rows that are not aligned
            flat[1 : 9 - FULL // 2] + flat[: 8 - FULL // 2],  # nor is the first element
            matrix[::-1, ::3] + column,
            long + long,  # with a few elements after the last vector
        ]

    rows = FULL // 8
    shapes = [(rows, 56), (1, 56), (rows, 1), (4 * FULL + 3,)]
    assert_same(
        sums, *(draw(*shape, low=0, high=100) for shape in shapes), dtype=dtype, tolerance=0
    )


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float64", "int32", "uint8", "bool"])
def test_casts_round_as_the_cpu_does(dtype):
    special = [
        0,
        np.inf,
        -np.inf,
        np.nan,
        65519,
        65520,
        1e-7,
        2.5,
        -2.5,
        257,
        259,
        2049,
        2051,
        3e19,
    ]
    x = np.concatenate([special, draw(FULL - len(special), low=-300, high=300)])
    assert_same(lambda x: x.astype(dtype).astype("float32"), x, tolerance=0)


@pytest.mark.parametrize("dtype", INTEGERS)
def test_integer_arithmetic_wraps_and_never_traps(dtype):
    limits = np.iinfo(dtype)
    values = np.array([limits.min, limits.max, 0, 1, 7, limits.max // 3, -1, -7]).astype(dtype)
    functions = ["broadcast_mul", "broadcast_div", "broadcast_mod", "broadcast_power"]
    assert_same(
        lambda a, b: [getattr(nd, f)(a, b) for f in functions], values[:, None], values[None]
    )


@pytest.mark.parametrize("dtype", SINGLE_AND_HALF)
def test_fused_maps(dtype):
    def chain(F, x, bias):
        shifted = F.broadcast_add(x, bias)
        return F.tanh(shifted) * x + 1, F.relu(shifted)

    assert_same(hybridized(chain), draw(FULL // 16, 16), draw(1, 16), dtype=dtype, gradients=True)


@pytest.mark.parametrize("dtype", ["float32", "uint8"])
def test_transposed_copies(dtype):
    def copies(x):
        return [x.transpose(axes).reshape(-1) for axes in [(0, 2, 1), (2, 1, 0), (1, 0, 2)]]

    assert_same(copies, draw(MULTIPROCESSORS, 45, 70, low=0, high=100), dtype=dtype, tolerance=0)


def test_more_axes_than_a_kernel_indexes():
    assert_same(lambda x: (x.transpose() + x).reshape(-1), draw(*[2] * 10), tolerance=0)


def test_strides_beyond_32_bits():
    def corners():
        x = nd.empty((3, 2**30 + 8), dtype="uint8")
        x[:, -2:] = nd.array([[1, 2], [3, 4], [5, 6]], dtype="uint8")
        rows = nd.array([2, 0], dtype="int64")
        return x[:, -2:] + 1, nd.sum(x[:, -2:], axis=0), x[rows, rows * 0 - 1]

    plus_one, sums, picked = (y.asnumpy().tolist() for y in on(GPU, corners))
    assert (plus_one, sums, picked) == ([[2, 3], [4, 5], [6, 7]], [9, 12], [6, 2])


def test_concatenation_and_padding():
    def joined(large, *small):
        image = large.reshape((1, 2, -1, 8))
        padded = nd.pad(image, "constant", (0, 0, 0, 0, 1, 2, 3, 1), constant_value=5)
        return nd.concat(large, *small, dim=1), nd.stack(*small, axis=2), padded

    assert_same(joined, draw(4, FULL // 2), *(draw(4, 3) + i for i in range(19)), gradients=True)


@pytest.mark.parametrize("dtype", [*FLOATS, "int32"])
def test_sums_along_and_across_lines(dtype):
    def sums(x, odd):
        cube = x.reshape((4, -1, 8))
        return [
            *(nd.sum(x, axis=axis) for axis in (0, 1, None)),
            nd.sum(x.reshape((2, -1)), axis=1),
            nd.sum(cube, axis=(0, 2)),
            nd.sum(cube, axis=1),
            *(nd.sum(odd, axis=axis) for axis in (0, 1)),
        ]

    inputs = draw(4096, 32, low=-0.9, high=1), draw(3000, 3, low=-0.9, high=1)
    assert_same(sums, *(x * (100 if dtype == "int32" else 1) for x in inputs), dtype=dtype)


@pytest.mark.parametrize("dtype", ["float32", "float16", "int8"])
def test_the_first_extreme_wins_and_so_does_nan(dtype):
    x = whole_numbers((3, 40_000), -50, 50).astype("float64")
    if dtype != "int8":
        x[1, [20_001, 30_000]] = np.nan
        x[2] = -np.inf

    def extremes(x):
        return [f(x, axis=axis) for f in (nd.argmax, nd.max) for axis in (0, 1)] + [
            nd.argmin(x, axis=1)
        ]

    assert_same(extremes, x, dtype=dtype, tolerance=0)


@pytest.mark.parametrize("shape", [(5000,), (3, 100, 5), (70, FULL // 4)])
@pytest.mark.parametrize("dtype", ["float32", "int64"])
def test_running_sums(shape, dtype):
    assert_same(lambda x: nd.cumsum(x, axis=len(shape) // 3), draw(*shape) * 9, dtype=dtype)


def test_nonzero():
    def positions(x):
        return mx.npx.nonzero(x.as_np_ndarray()).as_nd_ndarray()

    assert_same(positions, whole_numbers((7, 11, 13), 0, 2))


@pytest.mark.parametrize("shape", [(300, 5), (3, 1024), (2, 4500)])
@pytest.mark.parametrize("dtype", ["float32", "int64"])
def test_sorting_is_stable(shape, dtype):
    x = whole_numbers(shape, -200, 200).astype("float64")
    if dtype == "float32":
        x[0, :3] = [np.nan, -0.0, np.inf]

    def orders(x):
        return nd.argsort(x), nd.argsort(x, is_ascend=False), nd.topk(x, k=3)

    assert_same(orders, x, dtype=dtype, tolerance=0)


@pytest.mark.parametrize(("dtype", "width"), [("float32", 8), ("float32", 3), ("float16", 16)])
def test_embeddings_with_many_equal_words(dtype, width):
    words = np.maximum(whole_numbers((30, 50), -40, 40), 0).astype("int32")

    def embed(words, weight):
        return nd.Embedding(words, weight, input_dim=50, output_dim=width, dtype=weight.dtype)

    assert_same(embed, words, draw(50, width), dtype=dtype, gradients=True)


def test_taking_and_picking_on_an_inner_axis():
    def select(x, many, one_each):
        return nd.take(x, many, axis=1, mode="wrap"), nd.pick(x, one_each, axis=1)

    positions = whole_numbers((200,), -9, 9), whole_numbers((40, 4), 0, 5)
    assert_same(select, draw(40, 5, 4), *positions, gradients=True)


def test_the_last_of_equal_positions_is_written():
    def write(x, positions, values):
        x[positions] = values
        return x

    assert_same(write, draw(9, 4), whole_numbers((1500,), -8, 8), draw(1500, 4), tolerance=0)


def test_a_position_out_of_range_is_reported_and_writes_nothing():
    x = nd.arange(5, ctx=GPU)
    positions = nd.array([1, 10**9, 2], GPU, "int64")
    message = "index 1000000000 is out of bounds for axis 0 with size 5"
    with pytest.raises(IndexError, match=message):
        x[positions].asnumpy()
    with pytest.raises(IndexError, match=message):
        x[positions] = 7
        nd.waitall()
    assert x.asnumpy().tolist() == [0, 1, 2, 3, 4]


@pytest.mark.parametrize("function", [nd.softmax, nd.log_softmax])
@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_softmax_along_every_axis(function, dtype):
    def softmaxes(cube, long, odd):
        return [
            *(function(cube, axis=i) for i in range(3)),
            function(long, temperature=2),
            function(odd),
        ]

    inputs = draw(5, 70, 24), draw(2, 8200) * 9, draw(9, 301)
    assert_same(softmaxes, *inputs, dtype=dtype, gradients=True)


def test_softmax_of_infinities():
    x = draw(4, 100) * 80
    x[0, :70], x[1], x[2, 5], x[3, 9] = -np.inf, -np.inf, np.nan, 3e38
    assert_same(nd.softmax, x)


@pytest.mark.parametrize(
    ("dtype", "channels"), [("float32", 136), ("float32", 3), ("float16", 16), ("bfloat16", 24)]
)
def test_batch_norm_with_and_without_fusion(dtype, channels):
    def norms(F, x, gamma, beta, mean, variance):
        def norm(y):
            vectors = (F.cast(v, "float32") for v in (gamma, beta))
            return F.BatchNorm(y, *vectors, mean, variance, fix_gamma=False)

        first = norm(x)
        return F.relu(norm(F.relu(norm(first * first))) + first)

    def run(x, gamma, beta):
        return hybridized(norms)(x, gamma, beta, nd.zeros(channels), nd.ones(channels))

    # Rounding to 16 bits flips some masks, so there the ReLUs are kept open.
    beta = draw(channels) + (0 if dtype == "float32" else 6)
    inputs = draw(3, channels, 11, 10), draw(channels, low=0.5), beta
    tolerance = 1e-4 if dtype == "float32" else 0.1
    assert_same(run, *inputs, dtype=dtype, gradients=True, tolerance=tolerance)


def test_batch_moments_far_from_zero():
    def deviations(x):
        vectors = (nd.ones(4) for _ in range(4))
        with mx.autograd.train_mode():
            return nd.BatchNorm(x, *vectors, output_mean_var=True)[1:]

    assert_same(deviations, draw(5000, 4) + 1000)


@pytest.mark.parametrize(
    ("dtype", "shape"), [("float32", (70, 768)), ("float32", (300, 5)), ("float16", (9, 64))]
)
def test_layer_norm(dtype, shape):
    inputs = draw(*shape) + 3, draw(shape[1]), draw(1, shape[1])[0]
    assert_same(nd.LayerNorm, *inputs, dtype=dtype, gradients=True)


@pytest.mark.parametrize("pool_type", ["max", "avg"])
@pytest.mark.parametrize("dtype", SINGLE_AND_HALF)
def test_pooling_of_vectors(pool_type, dtype):
    def pools(x):
        settings = [
            {"kernel": (3, 3), "stride": (2, 2), "pad": (1, 1)},
            {"kernel": (2, 3), "stride": (3, 2), "pooling_convention": "full"},
            {"kernel": (3, 2), "pad": (1, 1), "count_include_pad": False},
            {"global_pool": True},
        ]
        return [nd.Pooling(x, pool_type=pool_type, **own) for own in settings]

    assert_same(pools, draw(2, 8, 17, 18), dtype=dtype, gradients=True)


@pytest.mark.parametrize("mode", ["lstm", "gru", "rnn_tanh", "rnn_relu"])
@pytest.mark.parametrize("units", [6, 12, 136])
def test_recurrent_layers_in_one_launch_and_in_many(mode, units):
    gates = {"lstm": 4, "gru": 3}.get(mode, 1)
    states = [draw(2, 3, units), -draw(2, 3, units)][: 2 if mode == "lstm" else 1]
    weights = draw(2 * gates * units * (5 + units + 2)) / units**0.5

    def layer(*inputs):
        return nd.RNN(
            *inputs,
            mode=mode,
            state_size=units,
            num_layers=1,
            bidirectional=True,
            state_outputs=True,
        )

    assert_same(layer, draw(3, 3, 5), weights, *states, gradients=True)


def test_samplers_give_the_numbers_of_the_cpu():
    def exact(x):
        with mx.autograd.train_mode():
            dropped = nd.Dropout(x, 0.3)
        whole = nd.random.randint(-(2**62), 2**62, 1001, dtype="int64")
        chosen = nd.random.multinomial(nd.relu(x), 5)
        return nd.random.uniform(0, 4, 1001), dropped, whole, chosen, nd.shuffle(x)

    def rounded(rates):
        normals = (nd.random.normal(1, 2, 1001, dtype=dtype) for dtype in ("float32", "float64"))
        return *normals, nd.random.gamma(rates, rates), nd.random.poisson(rates)

    assert_same(exact, draw(11, 101), tolerance=0)
    assert_same(rounded, draw(200, low=0.1, high=30))


def test_bad_parameters_of_samplers_are_reported():
    bad = nd.array([[1, 2], [3, -1]], GPU)
    with pytest.raises(mx.MXNetError, match="row 1"):
        nd.random.multinomial(bad).asnumpy()
    with pytest.raises(mx.MXNetError, match="element 3"):
        nd.random.poisson(bad).asnumpy()


MOMENTUM = {"momentum": 0.9}


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        *((name, MOMENTUM) for name in ("sgd", "nag", "lars", "dcasgd", "signum")),
        *((name, {}) for name in ("sgd", "adam", "adamax", "nadam", "lamb", "sgld")),
        *((name, {}) for name in ("adagrad", "adadelta", "rmsprop", "ftrl", "ftml")),
        ("rmsprop", {"centered": True}),
        ("lbsgd", {"warmup_strategy": "lars"}),
        *((name, {"multi_precision": True}) for name in ("adam", "lamb")),
    ],
)
def test_optimizers_on_many_weights(name, settings):
    dtype = "float16" if "multi_precision" in settings else "float32"

    def train(*values):
        parameters = [
            mx.gluon.Parameter(f"p{i}", shape=x.shape, dtype=dtype) for i, x in enumerate(values)
        ]
        for parameter, x in zip(parameters, values):
            parameter.initialize("zeros")
            parameter.set_data(x.astype(dtype))
        trainer = mx.gluon.Trainer(parameters, name, {"wd": 0.1, "clip_gradient": 0.3, **settings})
        for _ in range(2):
            with mx.autograd.record():
                losses = [nd.sin(parameter.data()) for parameter in parameters]
            mx.autograd.backward(losses)
            trainer.step(2)
        return [parameter.data() for parameter in parameters]

    assert_same(train, draw(5003), *(draw(size) for size in range(1, 70)))
