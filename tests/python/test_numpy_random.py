"""`np.random` and `npx.random`, against SciPy's distributions."""

import numpy
import pytest
from scipy import stats

import mxnet as mx
from mxnet import np, npx
from seeds import SEED

COUNT = 20_000
DISTRIBUTIONS = [
    ("uniform", (-1, 3), stats.uniform(-1, 4)),
    ("normal", (2, 3), stats.norm(2, 3)),
    ("lognormal", (1, 0.5), stats.lognorm(0.5, scale=numpy.e)),
    ("logistic", (2, 3), stats.logistic(2, 3)),
    ("gumbel", (2, 3), stats.gumbel_r(2, 3)),
    ("gamma", (0.7, 3), stats.gamma(0.7, scale=3)),
    ("beta", (2, 0.8), stats.beta(2, 0.8)),
    ("chisquare", (3,), stats.chi2(3)),
    ("exponential", (3,), stats.expon(scale=3)),
    ("rayleigh", (3,), stats.rayleigh(scale=3)),
    ("weibull", (1.5,), stats.weibull_min(1.5)),
    ("pareto", (3,), stats.lomax(3)),
    ("power", (3,), stats.powerlaw(3)),
]


@pytest.fixture(autouse=True)
def numpy_mode():
    npx.random.seed(SEED + 1)
    with mx.np_shape(), mx.np_array():
        yield


def hybridized(function):
    block = mx.gluon.nn.HybridLambda(function)
    block.hybridize()
    return block


@pytest.mark.parametrize("last_is_array", [False, True])
@pytest.mark.parametrize(("name", "parameters", "expected"), DISTRIBUTIONS)
def test_samples_follow_the_distribution(name, parameters, expected, last_is_array):
    *first, last = parameters
    samples = getattr(np.random, name)(*first, np.array(last) if last_is_array else last, COUNT)
    assert (samples.shape, samples.dtype) == ((COUNT,), numpy.float32)
    assert stats.kstest(samples.asnumpy(), expected.cdf).pvalue > 1e-3


@pytest.mark.parametrize(("name", "parameters"), [row[:2] for row in DISTRIBUTIONS])
def test_a_graph_draws_what_arrays_do(name, parameters):
    def draw(F, first):
        return getattr(F.np.random, name)(first, *parameters[1:], size=(2, 3))

    first = np.full(3, parameters[0])
    eager = draw(mx, first).asnumpy()
    npx.random.seed(SEED + 1)
    numpy.testing.assert_allclose(hybridized(draw)(first).asnumpy(), eager, rtol=1e-5)


@pytest.mark.parametrize("value", [0.05, 0.7, 1, 3, 40, 5000])
def test_a_gamma_sample_moves_with_its_shape_at_a_fixed_quantile(value):
    shape = np.full(200, value, dtype="float64")
    shape.attach_grad()
    with mx.autograd.record():
        sample = np.random.gamma(shape, 2.0, dtype="float64")
    sample.backward()
    quantile, step = stats.gamma.cdf(sample.asnumpy() / 2, value), value * 1e-5
    above, below = (2 * stats.gamma.ppf(quantile, value + move) for move in (step, -step))
    numpy.testing.assert_allclose(shape.grad.asnumpy(), (above - below) / (2 * step), rtol=1e-4)


def test_gradients_reach_location_and_scale():
    loc, scale = np.array([1, 2]), np.array(3)
    loc.attach_grad()
    scale.attach_grad()
    with mx.autograd.record():
        samples = np.random.normal(loc, scale, (5, 2))
    samples.backward()
    assert loc.grad.tolist() == [5, 5]
    assert scale.grad.item() == pytest.approx(((samples - loc) / 3).sum().item(), abs=1e-5)


def test_shapes_and_dtypes():
    assert np.random.uniform().shape == ()
    assert np.random.randn(2, 0, dtype="float16").dtype == numpy.float16
    assert np.random.normal(np.zeros((2, 1)), np.ones(3)).shape == (2, 3)
    assert npx.random.normal_n(np.zeros(3), 1, batch_shape=2).shape == (2, 3)
    assert npx.random.uniform_n(0, np.ones(3), batch_shape=(4, 2)).shape == (4, 2, 3)
    assert np.random.multinomial(3, [], size=2).shape == (2, 0)
    integers = np.random.randint(3, size=100)
    assert (integers.dtype, set(integers.tolist())) == (numpy.int64, {0, 1, 2})


def test_beta_draws_anew_for_each_element():
    ratios = np.random.beta(2, np.full(COUNT, 3)).asnumpy()
    assert stats.kstest(ratios, stats.beta(2, 3).cdf).pvalue > 1e-3


def test_bernoulli():
    assert npx.random.bernoulli(0.2, size=COUNT).mean().item() == pytest.approx(0.2, abs=0.01)
    assert npx.random.bernoulli(logit=np.array([-50, 50]), dtype="bool").tolist() == [False, True]


def test_choice():
    chances = [0.1, 0, 0.6, 0.3]
    counts = np.bincount(np.random.choice(4, COUNT, p=chances)).asnumpy()
    numpy.testing.assert_allclose(counts / COUNT, chances, atol=0.01)
    assert sorted(np.random.choice(np.arange(4) * 2, 3, False, chances).tolist()) == [0, 4, 6]
    assert sorted(np.random.choice(5, 5, replace=False).tolist()) == [0, 1, 2, 3, 4]


def test_multinomial_gives_the_last_outcome_what_is_left():
    counts = np.random.multinomial(COUNT, [0.2, 0.5, 0], size=2).asnumpy()
    assert counts.sum(1).tolist() == [COUNT, COUNT]
    numpy.testing.assert_allclose(counts / COUNT, [[0.2, 0.5, 0.3]] * 2, atol=0.015)


def test_multivariate_normal():
    covariance = [[2, 0.8], [0.8, 1]]
    samples = np.random.multivariate_normal([1, -1], covariance, COUNT).asnumpy()
    numpy.testing.assert_allclose(samples.mean(0), [1, -1], atol=0.05)
    numpy.testing.assert_allclose(numpy.cov(samples.T), covariance, atol=0.07)


def test_shuffle_keeps_rows_whole():
    rows = np.arange(40).reshape(20, 2)
    before = rows.tolist()
    np.random.shuffle(rows)
    assert sorted(rows.tolist()) == before != rows.tolist()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: np.random.normal(0, -1), "scale >= 0"),
        (lambda: np.random.gamma(np.array([1, 0])), "shape > 0"),
        (lambda: np.random.uniform(np.zeros((2, 3)), size=3), "do not fit"),
        (lambda: npx.random.bernoulli(np.array([1.5])), "from 0 to 1"),
        (lambda: np.random.choice(3, 4, replace=False), "without replacement"),
        (lambda: np.random.choice(3, 2, False, [1, 0, 0]), "above 0"),
        (lambda: np.random.multinomial(3, [0.7, 0.7, 0]), "at most 1"),
    ],
)
def test_bad_parameters_are_refused(call, message):
    with pytest.raises(ValueError, match=message):
        call()
