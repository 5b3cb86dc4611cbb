"""Samplers follow their distributions, and depend on nothing but the seed."""

import itertools
from collections import Counter

import numpy as np
import pytest
from scipy import stats

import mxnet as mx
from seeds import SEED

COUNT = 20_000
LEVEL = 1e-4  # of the goodness-of-fit tests

DISTRIBUTIONS = [
    ("uniform", (-1.5, 3), stats.uniform(-1.5, 4.5)),
    ("normal", (2, 0.5), stats.norm(2, 0.5)),
    ("gamma", (0.3, 2), stats.gamma(0.3, scale=2)),
    ("gamma", (9, 0.5), stats.gamma(9, scale=0.5)),
    ("exponential", (0.25,), stats.expon(scale=0.25)),
    ("poisson", (3.5,), stats.poisson(3.5)),
    ("poisson", (12,), stats.poisson(12)),
    ("poisson", (5000,), stats.poisson(5000)),
    ("negative_binomial", (3, 0.4), stats.nbinom(3, 0.4)),
    ("generalized_negative_binomial", (2, 0.5), stats.nbinom(2, 0.5)),
    ("generalized_negative_binomial", (2, 0), stats.poisson(2)),
]


@pytest.fixture(autouse=True)
def seeded():
    mx.random.seed(SEED + 1)


def assert_follows(samples, distribution):
    samples = samples.asnumpy().ravel().astype("float64")
    upper = distribution.cdf(samples)
    # Spreading each count over its step of the distribution function makes the ranks uniform.
    steps = distribution.pmf(samples) if hasattr(distribution, "pmf") else 0
    ranks = upper - steps * np.random.default_rng(SEED).random(samples.size)
    assert stats.kstest(ranks, "uniform", method="asymp").pvalue > LEVEL


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize(("name", "parameters", "distribution"), DISTRIBUTIONS)
def test_samplers_follow_their_distributions(name, parameters, distribution, dtype):
    sampler = getattr(mx.nd.random, name)
    samples = sampler(*parameters, shape=COUNT, dtype=dtype)
    assert (samples.shape, samples.dtype.__name__) == ((COUNT,), dtype)
    assert_follows(samples, distribution)

    arrays = [mx.nd.array([[0.5, value]]) for value in parameters]
    samples = sampler(*arrays, shape=(2, COUNT // 2), dtype=dtype)
    assert (samples.shape, samples.dtype.__name__) == ((1, 2, 2, COUNT // 2), dtype)
    assert_follows(samples[0, 1], distribution)

    numbers = (1 / parameters[0],) if name == "exponential" else parameters
    samples = getattr(mx.nd.random, f"{name}_like")(mx.nd.ones((2, 999), dtype=dtype), *numbers)
    assert (samples.shape, samples.dtype.__name__) == ((2, 999), dtype)
    assert_follows(samples, distribution)


def test_normal_samples_are_independent():
    x = mx.nd.random.normal(shape=(COUNT // 4, 64)).asnumpy()
    for values in (x, x**2):
        assert np.abs(np.corrcoef(values.T) - np.eye(64)).max() < 0.07


def test_uniform_never_reaches_its_upper_bound():
    samples = mx.nd.random.uniform(2**24, 2**24 + 4, shape=1000).asnumpy()
    assert set(samples) == {2**24, 2**24 + 2}
    samples = mx.nd.random.uniform(2048, 2052, shape=1000, dtype="float16").asnumpy()
    assert set(samples) == {2048, 2050}


def test_integers():
    samples = mx.nd.random.randint(-3, 4, shape=COUNT)
    assert samples.dtype == np.int32
    assert_follows(samples, stats.randint(-3, 4))
    wide = mx.nd.random.randint(-(2**63), 2**62, shape=COUNT, dtype="int64")
    assert_follows(wide, stats.uniform(-(2.0**63), 1.5 * 2**63))


def test_multinomial_draws_each_row_with_its_probabilities():
    probabilities = np.array([[0.1, 0, 0.9], [0.5, 0.5, 0]])
    data = mx.nd.array(probabilities)
    data.attach_grad()
    with mx.autograd.record():
        drawn, logs = mx.nd.random.multinomial(data, shape=COUNT, get_prob=True)
    logs.backward()
    drawn = drawn.asnumpy()
    counts = np.array([np.bincount(row, minlength=3) for row in drawn])
    np.testing.assert_allclose(counts / COUNT, probabilities, rtol=0.07)
    np.testing.assert_allclose(np.exp(logs.asnumpy()), probabilities[[[0], [1]], drawn], rtol=1e-6)
    np.testing.assert_allclose(data.grad.asnumpy() * probabilities, counts, rtol=1e-3)
    assert mx.nd.random.multinomial(data).shape == (2,)


def test_shuffle_gives_every_order_equally_often():
    rows = mx.nd.array([[0, 1], [2, 3], [4, 5]])
    seen = Counter(tuple(mx.nd.random.shuffle(rows).asnumpy().ravel()) for _ in range(1200))
    assert set(seen) == {sum(p, ()) for p in itertools.permutations([(0, 1), (2, 3), (4, 5)])}
    assert stats.chisquare(list(seen.values())).pvalue > LEVEL


def test_unique_zipfian():
    classes, draws = mx.nd._internal._sample_unique_zipfian(50, shape=(2000, 10))
    assert all(len(set(row)) == 10 for row in classes.asnumpy())
    assert draws.min().asscalar() >= 10 < draws.max().asscalar()
    chances = np.diff(np.log(np.arange(1, 52))) / np.log(51)
    assert_follows(classes[:, 0], stats.rv_discrete(values=(range(50), chances)))


def test_zipfian_candidates():
    chances = np.diff(np.log(np.arange(1, 22))) / np.log(21)
    drawn, true_counts, drawn_counts = mx.nd.contrib.rand_zipfian(mx.nd.array([3, 0]), COUNT, 20)
    assert_follows(drawn, stats.rv_discrete(values=(range(20), chances)))
    np.testing.assert_allclose(true_counts.asnumpy(), COUNT * chances[[3, 0]])
    np.testing.assert_allclose(drawn_counts.asnumpy(), COUNT * chances[drawn.asnumpy()])


def test_the_seed_decides_all_draws():
    def draw(seed, count):
        mx.random.seed(seed)
        return [mx.nd.random.normal(shape=count).asnumpy() for _ in range(2)]

    first, second = draw(7, 100_001)
    assert np.mean(first == second) < 0.01
    assert np.mean(first == draw(8, 100_001)[0]) < 0.01
    np.testing.assert_array_equal(draw(7, 100_001), [first, second])


def test_a_graph_draws_what_eager_code_would():
    def draws(F, x):
        return [F.random.uniform(shape=3), F.random.gamma(x, x, shape=2), F.random.shuffle(x)]

    x = mx.nd.arange(1, 9)
    expected = draws(mx.nd, x) + draws(mx.nd, x)
    executor = mx.sym.Group(draws(mx.sym, mx.sym.var("x"))).bind(mx.cpu(), {"x": x})
    mx.random.seed(SEED + 1)
    actual = [y.asnumpy() for _ in range(2) for y in executor.forward()]
    for a, e in zip(actual, expected, strict=True):
        np.testing.assert_array_equal(a, e.asnumpy())


@pytest.mark.parametrize("path", ["random.normal", "random_normal"])
def test_out_gives_the_shape_and_dtype(path):
    sampler = mx.nd.random.normal if path == "random.normal" else mx.nd.random_normal
    out = mx.nd.zeros((2, 999), dtype="float64")
    assert sampler(2, 0.5, out=out) is out
    assert_follows(out, stats.norm(2, 0.5))
    assert np.any(out.asnumpy() != out.asnumpy().astype("float32"))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda r: r.uniform(2, 1), "low <= high"),
        (lambda r: r.uniform(0, np.inf), "finite bounds"),
        (lambda r: r.normal(0, -1), "scale >= 0"),
        (lambda r: r.exponential(-1), "positive scale"),
        (lambda r: r.normal(dtype="int32"), "floating dtype"),
        (lambda r: r.negative_binomial(1, 0), "0 < p <= 1"),
        (lambda r: r.poisson(mx.nd.array([1, np.nan])), "finite Poisson rate"),
        (lambda r: r.gamma(mx.nd.array([-1]), mx.nd.array([1])), "finite gamma shape"),
        (lambda r: r.gamma(mx.nd.ones(2), mx.nd.ones(3)), "parameters of one shape"),
        (lambda r: r.randint(1, 1), "low < high"),
        (lambda r: r.randint(0, 2**40), "int32 cannot hold"),
        (lambda r: r.multinomial(mx.nd.zeros(3)), "positive sum"),
        (lambda r: r.multinomial(mx.nd.ones(300), dtype="uint8"), "uint8 cannot hold"),
    ],
)
def test_bad_parameters_are_refused(call, message):
    with pytest.raises(mx.MXNetError, match=message):
        call(mx.nd.random)


def test_randint_takes_its_dtype_before_its_context():
    drawn = mx.nd.random.randint(0, 9, (2, 3), "int64", mx.cpu(1))
    assert (drawn.shape, drawn.dtype, drawn.context) == ((2, 3), np.int64, mx.cpu(1))
