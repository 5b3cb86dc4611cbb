"""Distributions, against SciPy's and against their own samples."""

import numpy
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from scipy.special import logit

import mxnet as mx
from mxnet import np
from mxnet.gluon import probability as mgp

COUNT = 20_000
CHANCES = [0.2, 0.5, 0.3]
COVARIANCE = numpy.array([[2, 0.5], [0.5, 1]], "float32")

# Each has our class and parameters, and SciPy's distribution.
SCALARS = [
    (mgp.Normal, (1, 2), stats.norm(1, 2)),
    (mgp.HalfNormal, (2,), stats.halfnorm(0, 2)),
    (mgp.Laplace, (1, 2), stats.laplace(1, 2)),
    (mgp.Cauchy, (1, 2), stats.cauchy(1, 2)),
    (mgp.HalfCauchy, (2,), stats.halfcauchy(0, 2)),
    (mgp.Gumbel, (1, 2), stats.gumbel_r(1, 2)),
    (mgp.Uniform, (1, 4), stats.uniform(1, 3)),
    (mgp.Exponential, (2,), stats.expon(0, 2)),
    (mgp.Weibull, (1.5, 2), stats.weibull_min(1.5, 0, 2)),
    (mgp.Pareto, (3, 2), stats.pareto(3, 0, 2)),
    (mgp.Gamma, (1.5, 2), stats.gamma(1.5, 0, 2)),
    (mgp.Chi2, (3,), stats.chi2(3)),
    (mgp.Beta, (1.5, 2), stats.beta(1.5, 2)),
    (mgp.FisherSnedecor, (3, 7), stats.f(3, 7)),
    (mgp.StudentT, (3, 1, 2), stats.t(3, 1, 2)),
    (mgp.Bernoulli, (0.3,), stats.bernoulli(0.3)),
    (mgp.Bernoulli, (None, float(logit(0.3))), stats.bernoulli(0.3)),
    (mgp.Geometric, (0.3,), stats.geom(0.3, -1)),
    (mgp.Binomial, (21, 0.3), stats.binom(21, 0.3)),
    (mgp.NegativeBinomial, (4, 0.3), stats.nbinom(4, 0.3)),
    (mgp.Poisson, (3.5,), stats.poisson(3.5)),
]


@pytest.fixture(autouse=True)
def seeded():
    mx.random.seed(0)


def close(result, expected, tolerance=1e-4):
    values = result.asnumpy() if isinstance(result, np.ndarray) else result
    assert_allclose(values, expected, tolerance, tolerance)


@pytest.mark.parametrize("as_arrays", [False, True])
@pytest.mark.parametrize("kind, parameters, known", SCALARS)
def test_a_distribution_agrees_with_scipy(kind, parameters, known, as_arrays):
    given = [np.full(2, p) if as_arrays and p is not None else p for p in parameters]
    ours = kind(*given, validate_args=True)
    levels = numpy.array([[0.1] * 2, [0.5] * 2, [0.8] * 2], "float32")
    points = known.ppf(levels).astype("float32")
    density = known.logpmf if hasattr(known, "pmf") else known.logpdf
    close(ours.log_prob(np.array(points)), density(points))
    close(ours.mean, known.mean())
    close(ours.variance, known.var())
    if kind.entropy is not mgp.Distribution.entropy:
        close(ours.entropy(), known.entropy())
    if kind.cdf is not mgp.Distribution.cdf:
        close(ours.cdf(np.array(points)), levels)
        close(ours.icdf(np.array(levels)), points)
    samples = ours.sample_n(COUNT).asnumpy()
    assert samples.shape == (COUNT, 2)[: 1 + as_arrays]
    close([(samples <= point).mean() for point in points[:, 0]], known.cdf(points[:, 0]), 0.015)
    assert ours.broadcast_to((3, 2)).sample().shape == ours.sample((3, 2)).shape == (3, 2)


@pytest.mark.parametrize(
    "make, density",
    [
        (lambda p: mgp.Dirichlet(p * 9), stats.dirichlet(numpy.array(CHANCES) * 9).logpdf),
        (lambda p: mgp.Multinomial(3, p, total_count=5), stats.multinomial(5, CHANCES).logpmf),
        (lambda p: mgp.OneHotCategorical(3, logit=np.log(p) + 1), lambda x: numpy.log(x @ CHANCES)),
        (
            lambda p: mgp.MultivariateNormal(p[:2], precision=np.linalg.inv(np.array(COVARIANCE))),
            stats.multivariate_normal(CHANCES[:2], COVARIANCE).logpdf,
        ),
    ],
)
def test_a_distribution_of_vectors(make, density):
    ours = make(np.array(CHANCES))
    samples = ours.sample(COUNT)
    close(samples.mean(axis=0), ours.mean.asnumpy(), 0.03)
    close(samples.var(axis=0), ours.variance.asnumpy(), 0.03)
    first = samples[0].asnumpy().astype(float)
    value = first / first.sum() if isinstance(ours, mgp.Dirichlet) else first
    close(ours.log_prob(samples[0]), density(value))


def test_relaxations_agree_with_each_other():
    pair = mgp.RelaxedOneHotCategorical(0.7, 2, np.array([0.3, 0.7]))
    single = mgp.RelaxedBernoulli(0.7, 0.3)
    grid = (np.arange(2000) + 0.5) / 2000
    close(pair.log_prob(np.stack([grid, 1 - grid], 1)), single.log_prob(grid).asnumpy(), 1e-3)
    close(single.pdf(grid).mean(), 1, 0.01)
    for samples in (pair.sample(COUNT)[:, 0], single.sample(COUNT)):
        close((samples > 0.5).astype("float32").mean(), 0.3, 0.015)


def vectors(kind, *front):
    return kind(*front, np.array(CHANCES)), kind(*front, np.array([0.4, 0.3, 0.3]))


@pytest.mark.parametrize(
    "pair",
    [
        *(
            lambda kind=kind: (kind(1.5, 1.2), kind(2.0, 1.0))
            for kind in (
                mgp.Normal,
                mgp.Laplace,
                mgp.Cauchy,
                mgp.Gumbel,
                mgp.Gamma,
                mgp.Beta,
                mgp.Pareto,
            )
        ),
        *(
            lambda kind=kind: (kind(0.4), kind(0.6))
            for kind in (mgp.HalfNormal, mgp.Exponential, mgp.Poisson, mgp.Bernoulli, mgp.Geometric)
        ),
        *(
            lambda first=first, second=second: (first(), second(0.5, 2.0))
            for first in (mgp.Uniform, mgp.Exponential)
            for second in (mgp.Normal, mgp.Gumbel)
        ),
        lambda: (mgp.Exponential(2.0), mgp.Gamma(1.5, 1.0)),
        lambda: (mgp.Uniform(0, 1), mgp.Uniform(-1, 2)),
        lambda: (mgp.Binomial(5, 0.4), mgp.Binomial(5, 0.6)),
        lambda: vectors(mgp.Categorical, 3),
        lambda: (mgp.Dirichlet(np.array([1, 2, 3])), mgp.Dirichlet(np.array([2, 2, 2]))),
        lambda: [mgp.Independent(each, 1) for each in vectors(mgp.Normal, 0.0)],
        lambda: (
            mgp.MultivariateNormal(np.zeros(2), np.array(COVARIANCE)),
            mgp.MultivariateNormal(np.ones(2), scale_tril=np.eye(2) * 2),
        ),
    ],
)
def test_a_divergence_agrees_with_its_estimate(pair):
    p, q = pair()
    close(mgp.kl_divergence(p, q), mgp.empirical_kl(p, q, 5 * COUNT).asnumpy(), 0.015)


def test_transformed_distributions():
    steps = [mgp.ExpTransform(), mgp.AffineTransform(0, -2)]
    ours, known = mgp.TransformedDistribution(mgp.Normal(), steps), stats.lognorm(1, 0, 2)
    close(ours.log_prob(np.array([-3])), known.logpdf(3))
    close(ours.cdf(np.array([-3])), known.sf(3))
    close(ours.icdf(np.array([0.2])), -known.isf(0.2))
    close(mgp.biject_to(mgp.constraint.Interval(2, 6))(np.zeros(1)), 4)


def test_bad_parameters_are_refused():
    with pytest.raises(ValueError, match="bad scale"):
        mgp.Normal(0, np.array([1, -1]), validate_args=True)
    with pytest.raises(ValueError, match="exactly one"):
        mgp.Bernoulli()


def test_gradients_flow_through_samples_and_losses():
    class Latent(mgp.StochasticBlock):
        @mgp.StochasticBlock.collectLoss
        def forward(self, loc):
            self.add_loss(mgp.kl_divergence(mgp.Normal(loc, 1), mgp.Normal()))
            return mgp.Normal(loc, 1).sample()

    net, loc = mgp.StochasticSequential(), np.array([1, -2])
    net.add(Latent())
    net.hybridize()
    loc.attach_grad()
    with mx.autograd.record():
        total = net(loc) + net.losses[0][0]
    total.backward()
    close(loc.grad, [2, -1])
