import itertools

import numpy as np
import pytest
from scipy.special import log_softmax, softmax

import mxnet as mx
from mxnet.gluon import loss

from .helpers import assert_close, random, ready, sigmoid

X, Y, Z = (2 * random(3, 4, seed=seed) for seed in range(3))
SIGNS, BITS, CLASSES = np.sign(Y), (Y > 0) * 1.0, np.array([3, 0, 1])
COUNTS, P = np.floor(abs(2 * Y)), softmax(Y, axis=1)
D = abs(X - Y)


def cross_entropy(p, positive=1):
    return -(positive * BITS * np.log(p) + (1 - BITS) * np.log(1 - p))


def run(block, hybridized, *inputs):
    return ready(block, hybridized)(*(x if x is None else mx.nd.array(x) for x in inputs))


# Each loss with its inputs and its value for each element, before weights and the mean.
ELEMENTWISE = [
    (loss.L2Loss, {}, (X, Y.ravel()), D**2 / 2),
    (loss.L1Loss, {}, (X, Y), D),
    (loss.HuberLoss, {"rho": 1.5}, (X, Y), np.where(D > 1.5, D - 0.75, D**2 / 3)),
    (loss.HingeLoss, {}, (X, SIGNS), np.maximum(0, 1 - X * SIGNS)),
    (loss.SquaredHingeLoss, {"margin": 2}, (X, SIGNS), np.maximum(0, 2 - X * SIGNS) ** 2),
    (loss.LogisticLoss, {}, (X, SIGNS), np.log1p(np.exp(-X * SIGNS))),
    (loss.LogisticLoss, {"label_format": "binary"}, (X, BITS), cross_entropy(sigmoid(X))),
    (loss.SigmoidBCELoss, {}, (X, BITS), cross_entropy(sigmoid(X))),
    (loss.SigmoidBCELoss, {"from_sigmoid": True}, (P, BITS), cross_entropy(P)),
    (loss.SoftmaxCELoss, {}, (X, CLASSES), -log_softmax(X, 1)[range(3), CLASSES, None]),
    (loss.SoftmaxCELoss, {"from_logits": True}, (X, CLASSES[:, None]), -X[range(3), CLASSES, None]),
    (
        loss.SoftmaxCELoss,
        {"sparse_label": False},
        (X, P),
        -(P * log_softmax(X, 1)).sum(1, keepdims=True),
    ),
    (loss.KLDivLoss, {"from_logits": False}, (X, P), 4 * P * (np.log(P) - log_softmax(X, 1))),
]


@pytest.mark.parametrize(("kind", "settings", "inputs", "elements"), ELEMENTWISE)
def test_values_and_weights(kind, settings, inputs, elements, hybridized):
    assert_close(run(kind(**settings, weight=3), hybridized, *inputs), 3 * elements.mean(1))
    sample_weight = np.array([[1], [0], [2]])
    weighted = run(kind(**settings), hybridized, *inputs, sample_weight)
    assert_close(weighted, (sample_weight * elements).mean(1))


@pytest.mark.parametrize("axis", [0, 1, -1])
@pytest.mark.parametrize("batch_axis", [0, 1])
def test_softmax_cross_entropy_takes_any_axes(axis, batch_axis, hybridized):
    labels = np.array([2, 0, 1, 1])[: X.shape[1 - axis % 2]]
    picked = np.take_along_axis(-log_softmax(X, axis), np.expand_dims(labels, axis), axis)
    block = loss.SoftmaxCELoss(axis=axis, batch_axis=batch_axis)
    assert_close(run(block, hybridized, X, labels), picked.mean(1 - batch_axis))


def test_binary_cross_entropy_weights_positives_and_survives_large_logits(hybridized):
    positive = np.array([[1, 2, 3, 4]])
    values = run(loss.SigmoidBCELoss(), hybridized, X, BITS, None, positive)
    assert_close(values, cross_entropy(sigmoid(X), positive).mean(1))
    for extra in [(), (None, [1])]:
        assert_close(run(loss.SigmoidBCELoss(), hybridized, [200, -200], [0, 0], *extra), [200, 0])


def test_poisson_with_targets_of_zero(hybridized):
    counts = np.maximum(COUNTS, 1)
    stirling = (counts * np.log(counts) - counts + np.log(2 * np.pi * counts) / 2) * (COUNTS > 1)
    value = run(loss.PoissonNLLLoss(compute_full=True), hybridized, X, COUNTS)
    assert (COUNTS == 0).any()
    assert_close(value, [(np.exp(X) - COUNTS * X + stirling).mean()])


def test_losses_of_distances(hybridized):
    gap = (D**2 - (X - Z) ** 2).sum(1)
    assert_close(run(loss.TripletLoss(2), hybridized, X, Y, Z), np.maximum(gap + 2, 0))

    cosine = (X * Y).sum(1) / np.linalg.norm(X, axis=1) / np.linalg.norm(Y, axis=1)
    expected = [[1 - cosine[0]], *([max(0, c + 0.9)] for c in cosine[1:])]
    assert_close(
        run(loss.CosineEmbeddingLoss(margin=-0.9), hybridized, X, Y, [1, -1, -1]), expected
    )

    target = np.where(np.eye(3), 0.7, 0.15)
    log_p = log_softmax(-((X[:, None] - Y) ** 2).sum(2), 1)
    assert_close(run(loss.SDMLLoss(), hybridized, X, Y), (target * (np.log(target) - log_p)).sum(1))


def test_ctc_sums_over_alignments(hybridized):
    scores, blank = random(1, 3, 3), 2
    p = softmax(scores[0], 1)
    likelihood = sum(
        p[range(3), path].prod()
        for path in itertools.product(range(3), repeat=3)
        if [symbol for symbol, _ in itertools.groupby(path) if symbol != blank] == [1, 0]
    )
    assert_close(run(loss.CTCLoss(), hybridized, scores, [[1, 0, -1]]), [-np.log(likelihood)])
    by_time = run(
        loss.CTCLoss("TNC", "TN"), hybridized, scores.swapaxes(0, 1), [[1], [0], [1]], None, [2]
    )
    assert_close(by_time, [-np.log(likelihood)])
