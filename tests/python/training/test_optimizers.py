import numpy as np
import pytest

import mxnet as mx
from mxnet import autograd, gluon, nd
from seeds import SEED

LR, WD = 0.1, 0.05


def scaled(g, w=0):
    return np.clip(0.5 * g + WD * w, -0.6, 0.6)


def sgd(w, g, s, t):
    s[0] = 0.9 * s[0] - LR * (scaled(g) + WD * w)
    return w + s[0]


def nag(w, g, s, t):
    coasting, step = 0.9 * s[0], LR * (scaled(g) + WD * w)
    w = w + 0.9 * (coasting - step) - step
    s[0] = coasting - LR * (scaled(g) + WD * w)  # the decay of the new weight
    return w


def moments(g, s, t):
    s[0], s[1] = 0.9 * s[0] + 0.1 * g, 0.999 * s[1] + 0.001 * g**2
    return s[0] / (1 - 0.9**t), np.sqrt(s[1] / (1 - 0.999**t))


def adam(w, g, s, t):
    mean, root = moments(scaled(g, w), s, t)
    return w - LR * mean / (root + 1e-8 / np.sqrt(1 - 0.999**t))  # it joins the uncorrected root


def lamb(w, g, s, t):
    mean, root = moments(scaled(g), s, t)
    direction = mean / (root + 1e-6) + WD * w
    return w - LR * direction * np.linalg.norm(w) / np.linalg.norm(direction)


def nadam(w, g, s, t):
    g, shares = scaled(g, w), 0.9 * (1 - 0.5 * 0.96 ** (0.004 * np.arange(1, t + 2)))
    root = moments(g, s, t)[1]
    ahead = (1 - shares[-2]) * g / (1 - shares[:-1].prod()) + shares[-1] * s[0] / (
        1 - shares.prod()
    )
    return w - LR * ahead / (root + 1e-8)


def adamax(w, g, s, t):
    s[0], s[1] = 0.9 * s[0] + 0.1 * scaled(g, w), np.maximum(0.999 * s[1], abs(scaled(g, w)))
    return w - LR / (1 - 0.9**t) * s[0] / s[1]


def adagrad(w, g, s, t):
    s[0] += scaled(g) ** 2
    return w - LR * (scaled(g) / np.sqrt(s[0] + 1e-7) + WD * w)


def adadelta(w, g, s, t):
    s[0] = 0.9 * s[0] + 0.1 * scaled(g) ** 2
    step = np.sqrt((s[1] + 1e-5) / (s[0] + 1e-5)) * scaled(g)
    s[1] = 0.9 * s[1] + 0.1 * step**2
    return w - step - WD * w


def centred_rmsprop(w, g, s, t):
    g = scaled(g, w)
    s[0], s[1] = 0.9 * s[0] + 0.1 * g**2, 0.9 * s[1] + 0.1 * g
    s[2] = 0.9 * s[2] - LR * g / np.sqrt(s[0] - s[1] ** 2 + 1e-8)
    return w + s[2]


def ftrl(w, g, s, t):
    g = scaled(g)
    s[0] += g - (np.sqrt(s[1] + g**2) - np.sqrt(s[1])) * w / LR
    s[1] += g**2
    return -np.sign(s[0]) * np.maximum(abs(s[0]) - 0.01, 0) / ((1 + np.sqrt(s[1])) / LR + WD)


def ftml(w, g, s, t):
    g = scaled(g, w)
    s[1] = 0.999 * s[1] + 0.001 * g**2
    d = (1 - 0.6**t) / LR * (np.sqrt(s[1] / (1 - 0.999**t)) + 1e-8)
    s[0], s[2] = d, 0.6 * s[2] + 0.4 * g - (d - 0.6 * s[0]) * w
    return -s[2] / d


def signum(w, g, s, t):
    s[0] = 0.9 * s[0] + 0.1 * (scaled(g) + WD * w)
    return w - LR * np.sign(s[0])


def lars(w, g, s, t):
    trust = 0.001 / (np.linalg.norm(0.5 * g) / np.linalg.norm(w) + WD)
    return w - LR * trust * (scaled(g) + WD * w)


def dcasgd(w, g, s, t):
    previous, s[0] = w if t == 1 else s[0], w
    s[1] = 0.9 * s[1] - LR * (scaled(g) + WD * w + 0.04 * scaled(g) ** 2 * (w - previous))
    return w + s[1]


def lbsgd(w, g, s, t):
    previous, s[0] = s[0], g
    return w if t % 2 else w - LR * (1 + t / 160) * (scaled((g + previous) / 2) + WD * w)


RULES = [
    *((rule.__name__, {"momentum": 0.9}, rule) for rule in (sgd, nag, dcasgd)),
    *(
        (rule.__name__, {}, rule)
        for rule in (adam, lamb, nadam, adamax, adagrad, adadelta, ftrl, ftml, signum, lars)
    ),
    ("rmsprop", {"centered": True}, centred_rmsprop),
    ("lbsgd", {"batch_scale": 2}, lbsgd),
]


def updater(name, **settings):
    settings.update(learning_rate=LR, wd=WD, rescale_grad=0.5, clip_gradient=0.6)
    return mx.optimizer.get_updater(mx.optimizer.create(name, **settings))


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
@pytest.mark.parametrize(("name", "settings", "rule"), RULES, ids=[row[0] for row in RULES])
def test_optimizer_follows_its_formula(name, settings, rule, dtype):
    start, *gradients = np.random.default_rng(SEED).normal(size=(5, 3, 7)).astype(dtype)
    update = updater(name, multi_precision=True, **settings)
    weight, expected, states = nd.array(start, dtype=dtype), start.astype(float), [0, 0, 0]
    for step, gradient in enumerate(gradients, 1):
        given = nd.array(gradient, dtype=dtype)
        update(0, given, weight)
        expected = rule(expected, gradient.astype(float), states, step)
        np.testing.assert_array_equal(given.asnumpy(), gradient)
    assert weight.dtype == np.dtype(dtype)
    np.testing.assert_allclose(
        weight.asnumpy(), expected, rtol=1e-3 if dtype == "float16" else 1e-5, atol=1e-5
    )


# Nadam's weights share a schedule, which the formula here does not know of.
@pytest.mark.parametrize(("name", "settings", "rule"), [row for row in RULES if row[0] != "nadam"])
def test_one_step_takes_weights_of_any_size_layout_and_dtype(name, settings, rule):
    rng = np.random.default_rng(SEED)
    shapes = [(1, 1), (301, 171), (5, 3), (127, 259), (2, 9)]
    expected = [rng.normal(size=shape).astype("float32").astype(float) for shape in shapes]
    weights = [nd.array(x) for x in expected]
    weights[2], weights[4] = nd.array(expected[2].T).T, weights[4].astype("float64")
    snapshot, first = weights[1].copy(), expected[1]
    update, states = updater(name, **settings), [[0, 0, 0] for _ in shapes]
    for step in (1, 2):
        gradients = [rng.uniform(0.5, 2, shape) for shape in shapes]
        update(
            list(range(5)),
            [nd.array(g.T, dtype=w.dtype).T for g, w in zip(gradients, weights)],
            weights,
        )
        expected = [rule(*row, step) for row in zip(expected, gradients, states)]
    for weight, values in zip(weights, expected):
        np.testing.assert_allclose(weight.asnumpy(), values, atol=1e-5)
    np.testing.assert_array_equal(snapshot.asnumpy(), first)


@pytest.mark.parametrize("dtype", ["float16", "float32"])
@pytest.mark.parametrize("name", sorted({row[0] for row in RULES} | {"sgld"}))
def test_weights_together_take_the_steps_of_weights_alone(name, dtype):
    def train(is_together):
        mx.random.seed(SEED)
        rng = np.random.default_rng(SEED)
        update, weights = (
            updater(name, multi_precision=True),
            [nd.ones(n, dtype=dtype) for n in (3, 70)],
        )
        for _ in range(3):
            gradients = [nd.array(rng.normal(size=w.shape), dtype=dtype) for w in weights]
            for row in (
                [([0, 1], gradients, weights)] if is_together else zip((0, 1), gradients, weights)
            ):
                update(*row)
        return nd.concat(*weights, dim=0).asnumpy()

    np.testing.assert_allclose(train(True), train(False), rtol=1e-6)


def test_langevin_noise_has_the_variance_of_the_rate():
    mx.random.seed(SEED)
    weights = nd.zeros((2, 20_000))
    mx.optimizer.get_updater(mx.optimizer.SGLD(learning_rate=0.25))(
        [0, 1], [*weights + 8], [*weights]
    )
    first, second = weights.asnumpy()
    assert (first.mean(), first.std()) == pytest.approx((-1, 0.5), abs=0.02)
    assert abs(np.corrcoef(first, second)[0, 1]) < 0.04


@pytest.mark.parametrize(
    ("name", "settings", "is_lazy"),
    [
        *((name, {}, True) for name in ("sgd", "nag", "lars", "lbsgd", "adam", "adagrad")),
        ("lbsgd", {"batch_scale": 2, "momentum": 0.5}, True),
        ("adam", {"lazy_update": False}, False),
        ("nag", {"momentum": 0.5}, False),
        *((name, {}, False) for name in ("rmsprop", "ftrl", "signum")),
    ],
)
def test_rows_without_a_gradient_decay_only_where_they_do_in_mxnet(name, settings, is_lazy):
    update, weight = updater(name, **settings), nd.ones((2, 3))
    for _ in range(2):
        update(0, nd.array([[1, 2, 3], [0, 0, 0]]).tostype("row_sparse"), weight)
    assert (weight.asnumpy() == 1).all(axis=1).tolist() == [False, is_lazy]


def test_settings_may_be_text_as_in_a_yaml_file():
    weights = nd.ones((2, 1))
    for epsilon, weight in zip(("1e-1", 0.1), weights):
        updater("rmsprop", epsilon=epsilon)(0, nd.ones(1), weight)
    assert weights[0].asscalar() == weights[1].asscalar() < 1
    with pytest.raises(TypeError, match="expected a number"):
        updater("rmsprop", epsilon="small")(0, nd.ones(1), weights[0])


def test_a_bad_gradient_changes_no_weight():
    weights = [nd.ones(3), nd.ones(3)]
    with pytest.raises(mx.MXNetError, match="like the weight"):
        updater("sgd")([0, 1], [nd.ones(3), nd.ones(4)], weights)
    assert weights[0].asnumpy().tolist() == [1, 1, 1]


def test_adamw_skips_a_step_whose_scale_overflowed():
    weight, mean, variance = nd.ones(2), nd.zeros(2), nd.zeros(2)
    for scale, expected in ((np.inf, 1), (1, 1 - 0.5 * (0.1 * 0.1 / 0.001**0.5 + 0.2))):
        nd.contrib.adamw_update(
            weight, nd.ones(2), mean, variance, scale, lr=0.1, eta=0.5, wd=0.2, out=weight
        )
        np.testing.assert_allclose(weight.asnumpy(), expected, rtol=1e-5)


def test_reset_arrays_writes_in_place():
    arrays = [nd.ones(2), nd.ones((1, 2), dtype="float16")]
    nd.reset_arrays(*arrays, num_arrays=2)
    assert not any(array.asnumpy().any() for array in arrays)


def test_schedulers():
    schedulers = mx.lr_scheduler
    expected = {
        schedulers.FactorScheduler(2, 0.5, 0.3, base_lr=1): [1, 1, 1, 0.5, 0.5, 0.3, 0.3],
        schedulers.MultiFactorScheduler([3, 4], 0.1, 1, warmup_steps=2): [
            0,
            0.5,
            1,
            1,
            0.1,
            0.01,
            0.01,
        ],
        schedulers.PolyScheduler(4, 1, final_lr=0.2): [1, 0.65, 0.4, 0.25, 0.2, 0.2, 0.2],
        schedulers.CosineScheduler(4, 1, 0, 2, 0.1, "constant"): [0.1, 0.1, 1, 0.5, 0, 0, 0],
    }
    for scheduler, rates in expected.items():
        assert [scheduler(update) for update in range(7)] == pytest.approx(rates)


def parameters(contexts=1):
    params = [gluon.Parameter(name, shape=(2,), init="zeros") for name in "ab"]
    for param in params:
        param.initialize(ctx=[mx.cpu(i) for i in range(contexts)])
    return params


def backward(params):
    """Gives the gradient 1 on the first context, and 2 on the second."""
    with autograd.record():
        losses = [w * (i + 1) for param in params for i, w in enumerate(param.list_data())]
    autograd.backward(losses)


def values(params):
    return [weight[0].asscalar() for param in params for weight in param.list_data()]


def test_trainer_sees_every_change_between_steps():
    a, b = params = parameters()
    trainer = gluon.Trainer(params, "sgd", {"learning_rate": 1, "wd": 0.5})
    backward(params)
    trainer.step(2)
    assert values(params) == [-0.5, -0.5]
    trainer.set_learning_rate(2)
    a.lr_mult, b.wd_mult = 0.5, 0
    backward(params)
    trainer.step(1)
    assert values(params) == [-1.25, -2.5]
    a.grad_req = "null"
    b.cast("float64")
    backward([b])
    trainer.step(1)
    assert values(params) == [-1.25, -4.5]


def test_a_stale_gradient_stops_the_whole_step():
    params = parameters()
    trainer = gluon.Trainer(params, "sgd", {"learning_rate": 1})
    backward(params[:1])
    with pytest.raises(UserWarning, match="'b'"):
        trainer.step(1)
    assert values(params) == [0, 0]
    for _ in range(2):
        trainer.step(1, ignore_stale_grad=True)
        assert values(params) == [-1, 0]


def test_a_subclass_keeps_its_own_update_and_rate():
    class Doubled(mx.optimizer.SGD):
        def update(self, index, weight, grad, state):
            super().update(index, weight, grad * 2, state)

    class RateByIndex(mx.optimizer.SGD):
        def _get_lr(self, index):
            return index + 1

    for kind, expected in ((Doubled, [-2, -2]), (RateByIndex, [-1, -2])):
        params = parameters()
        backward(params)
        gluon.Trainer(params, kind(learning_rate=1)).step(1)
        assert values(params) == expected


@pytest.mark.parametrize("on_store", [True, False])
def test_contexts_share_the_sum_of_their_gradients(on_store):
    params = parameters(2)
    trainer = gluon.Trainer(
        params, "sgd", {"learning_rate": 1, "momentum": 0.5}, update_on_kvstore=on_store
    )
    backward(params)
    trainer.step(1)
    params[0].set_data(nd.ones(2))
    backward(params)
    trainer.step(1)
    assert values(params) == [-3.5, -3.5, -7.5, -7.5]
    assert trainer.optimizer.num_update == 2


@pytest.mark.parametrize(("contexts", "on_store"), [(1, None), (2, True), (2, False)])
def test_saved_states_resume_training(tmp_path, contexts, on_store):
    def train(params, trainer):
        for divisor in (1, 5):
            backward(params)
            trainer.step(divisor)

    first, second = parameters(contexts), parameters(contexts)
    trainers = [
        gluon.Trainer(params, "adam", update_on_kvstore=on_store) for params in (first, second)
    ]
    train(first, trainers[0])
    trainers[0].save_states(tmp_path / "states")
    trainers[1].load_states(tmp_path / "states")
    for source, target in zip(first, second):
        target.set_data(source.data(mx.cpu()))
    train(first, trainers[0])
    train(second, trainers[1])
    assert values(second) == values(first)
    (tmp_path / "states").write_bytes(b"")
    with pytest.raises(ValueError, match="not saved optimizer states"):
        trainers[1].load_states(tmp_path / "states")


def test_store_sums_compresses_and_refuses():
    store, out = mx.kv.create("device"), nd.zeros(2)
    store.init("w", out)
    store.pushpull("w", [nd.array([1, 2], mx.cpu(i)) for i in range(3)], out)
    assert out.asnumpy().tolist() == [3, 6]
    store.set_gradient_compression({"type": "2bit", "threshold": 1})
    for expected in ([0, -1], [1, -1]):
        store.pushpull("w", nd.array([0.6, -3]), out)
        assert out.asnumpy().tolist() == expected
    with pytest.raises(mx.MXNetError, match="shape"):
        store.push("w", nd.ones(3))
    with pytest.raises(mx.MXNetError, match="unknown"):
        mx.kv.create("remote")
