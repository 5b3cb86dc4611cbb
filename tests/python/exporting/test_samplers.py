"""Exported samplers have the right distributions, and `ROIPooling` the right numbers."""

import numpy as np
import onnxruntime
import pytest
from scipy import stats

import mxnet as mx
from exporting.helpers import Exported
from seeds import SEED

S = mx.sym
DATA = S.var("data")
COUNT = 20_000


@pytest.fixture(autouse=True)
def seeded():
    onnxruntime.set_seed(SEED)


def draw(folder, net, data=None):
    data = np.zeros(COUNT, "float32") if data is None else np.float32(data)
    model = Exported(folder, net, {"data": (2, *data.shape[1:])}, dynamic=True)
    return model.session.run(None, {"data": data})


def assert_follows(samples, distribution):
    """The largest gap between the two cumulative distributions is beyond chance at 1e-9."""
    places, counts = np.unique(samples, return_counts=True)
    gaps = np.cumsum(counts) / samples.size - distribution.cdf(places)
    assert np.abs(gaps).max() < 3.3 / samples.size**0.5


SAMPLERS = {
    "uniform": (lambda: S.random.uniform_like(DATA, low=-1, high=3), stats.uniform(-1, 4)),
    "normal": (lambda: S.random.normal_like(DATA, loc=2, scale=0.5), stats.norm(2, 0.5)),
    "exponential": (lambda: S.random.exponential_like(DATA, lam=4), stats.expon(scale=0.25)),
    "integers": (lambda: S.random.randint(-3, 9, shape=COUNT), stats.randint(-3, 9)),
    "wide integers": (
        lambda: S.random.randint(-(2**62), 2**62, shape=COUNT, dtype="int64"),
        stats.uniform(-(2.0**62), 2.0**63),
    ),
    "negative binomial": (
        lambda: S.random.negative_binomial_like(DATA, k=5, p=0.3),
        stats.nbinom(5, 0.3),
    ),
    "dropout": (lambda: S.Dropout(DATA + 0.75, p=0.25, mode="always"), stats.bernoulli(0.75)),
}


@pytest.mark.parametrize("name", SAMPLERS)
def test_samplers_with_settings(tmp_path, name):
    make, distribution = SAMPLERS[name]
    samples, _ = draw(tmp_path, S.Group([make(), DATA]))
    assert samples.shape == (COUNT,)
    assert_follows(samples, distribution)


def test_gamma_for_each_shape(tmp_path):
    shapes = [0.2, 1, 2.5, 300]
    (samples,) = draw(tmp_path, S.random.gamma(DATA, S.ones_like(DATA) * 2, shape=COUNT), shapes)
    for row, shape in zip(samples, shapes, strict=True):
        assert_follows(row, stats.gamma(shape, scale=2))


def test_poisson_for_each_rate(tmp_path):
    rates = [0, 0.3, 9.9, 10, 37, 1e5]
    (samples,) = draw(tmp_path, S.random.poisson(DATA, shape=COUNT), rates)
    for row, rate in zip(samples, rates, strict=True):
        assert_follows(row, stats.poisson(rate))


def test_categories_follow_each_row_and_come_with_their_chances(tmp_path):
    chances = np.float32([[0.1, 0, 0.9], [0.5, 0.25, 0.25], [0, 1, 0]])
    net = S.sample_multinomial(DATA, shape=COUNT, get_prob=True)
    samples, logarithms = draw(tmp_path, net, chances)
    for row, wanted, found in zip(samples, chances, logarithms, strict=True):
        assert_follows(row, stats.rv_discrete(values=(range(3), wanted)))
        np.testing.assert_allclose(np.exp(found), wanted[row], rtol=1e-5)


def test_shuffling_gives_a_new_order(tmp_path):
    (shuffled,) = draw(tmp_path, S.shuffle(DATA), np.arange(COUNT))
    np.testing.assert_array_equal(np.sort(shuffled), np.arange(COUNT))
    assert abs(np.corrcoef(shuffled, np.arange(COUNT))[0, 1]) < 0.05


def test_equal_samplers_are_independent_and_change_from_call_to_call(tmp_path):
    net = S.Group([S.random.uniform_like(DATA) for _ in range(2)])
    session = Exported(tmp_path, net, {"data": (COUNT,)}).session
    draws = [y for _ in range(2) for y in session.run(None, {"data": np.zeros(COUNT, "float32")})]
    assert np.abs(np.corrcoef(draws) - np.eye(4)).max() < 0.05


@pytest.mark.parametrize("scale", [1, 0.5, 0.3])
def test_roi_pooling_of_any_regions(tmp_path, scale):
    net = S.ROIPooling(DATA, S.var("rois"), pooled_size=(3, 2), spatial_scale=scale)
    model = Exported(tmp_path, net, {"data": (1, 2, 8, 8), "rois": (4, 5)}, dynamic=True)
    rng = np.random.default_rng(SEED)
    regions = rng.integers(-8, 50, (300, 5)).astype("float32") / 2  # some inverted or outside
    regions[:, 0] = rng.choice([-1, -0.5, 0, 1, 1.5, 2, 3], 300)
    assert model.check(data=(3, 2, 11, 14), rois=regions) == 0
