"""Seeded programs, and a summary of what each draws.

MXNet 1.9.1 wrote `mxnet.json` by running this file. Its oneDNN RNN skips dropout, so:

    MXNET_USE_MKLDNN_RNN=0 python cases.py > mxnet.json
"""

import json
import random
from functools import partial

import numpy as np

import mxnet as mx
from mxnet import autograd, gluon, nd
from mxnet.gluon import nn
from mxnet.gluon.data.vision import transforms

LONG = 70_001  # more than 64 for each lane, in runs that end inside bytes and vectors
CASES = {}


def case(function):
    CASES[function.__name__] = function
    return function


def ramp(*shape):
    return nd.array(np.cos(np.arange(np.prod(shape)) * 0.7).reshape(shape) + 1.5)


def classic(name, parameters, dtype):
    sampler = getattr(nd.random, name)
    arrays = [nd.array([0.75, value]) for value in parameters]
    return [
        sampler(*parameters, shape=size, dtype=dtype)
        for size in (3, 1000, LONG if name in ("uniform", "normal") else 65)
    ] + [sampler(*arrays, shape=99, dtype=dtype)]


for name, *parameters in [
    ("uniform", -1.5, 3),
    ("normal", 2, 0.5),
    ("gamma", 0.25, 2),
    ("gamma", 9, 0.5),
    ("exponential", 0.25),
    ("poisson", 3.5),
    ("poisson", 40),
    ("negative_binomial", 5, 0.25),
    ("generalized_negative_binomial", 20, 0.5),
    ("generalized_negative_binomial", 2, 0),
]:
    for dtype in ("float32", "float64", "float16"):
        CASES[f"{name}{tuple(parameters)} {dtype}"] = partial(classic, name, parameters, dtype)


def numpy_style(name, parameters, options):
    sampler = getattr(mx.np.random, name)
    return [sampler(*parameters, size=size, **options) for size in (3, 777)]


for name, *parameters in [
    ("uniform", -1, 3),
    ("uniform", 3, -1),
    ("normal", 2, 0.5),
    ("lognormal", 0, 0.5),
    ("logistic", 1, 2),
    ("gumbel", 1, 2),
    ("exponential", 2),
    ("rayleigh", 2),
    ("weibull", 2),
    ("pareto", 3),
    ("power", 2),
    ("gamma", 0.5, 2),
    ("gamma", 4, 0.5),
    ("beta", 2, 3),
    ("randint", -5, 1000),
    ("choice", 1000),
    ("multinomial", 20, [0.25, 0.125, 0.625]),
]:
    CASES[f"np.{name}{tuple(parameters)}"] = partial(numpy_style, name, parameters, {})
for name in ("uniform", "normal"):
    for dtype in ("float64", "float16"):
        CASES[f"np.{name} {dtype}"] = partial(numpy_style, name, (1, 2), {"dtype": dtype})


@case
def numpy_with_arrays():
    low, chances = ramp(7).as_np_ndarray(), (ramp(7) / ramp(7).sum()).as_np_ndarray()
    return [
        mx.np.random.uniform(low, 4, (5, 7)),
        mx.np.random.normal(low, low),
        mx.np.random.gamma(low, low),
        mx.npx.random.bernoulli(chances, size=(30, 7)),
        mx.npx.random.normal_n(low, 2, batch_shape=(3,)),
        mx.np.random.choice(7, 200, p=chances),
        mx.np.random.choice(7, 4, replace=False, p=chances),
        mx.np.random.multinomial(9, chances.astype("float64") * 0.999, 4),
    ]


@case
def selections():
    return [np.sort(mx.np.random.choice(50, n, replace=False).asnumpy()) for n in (5, 25, 40)]


@case
def integers():
    return [
        nd.random.randint(-3, 100, LONG),
        nd.random.randint(0, 2**40, 99, "int64") % 1000,
        nd.random.multinomial(ramp(4, 300).softmax(), 500),
    ]


@case
def shuffles():
    shapes = [(1,), (2,), (999,), (LONG,), (300, 2), (5, 1)]
    return [nd.shuffle(nd.arange(np.prod(shape)).reshape(shape)) for shape in shapes]


@case
def contexts():
    first = [nd.random.uniform(shape=5, ctx=mx.cpu(number)) for number in (1, 0, 2)]
    mx.random.seed(-7, mx.cpu(3))
    return [*first, nd.random.uniform(shape=5)]


@case
def dropouts():
    images = ramp(3, 8, 7, 9)
    channels_last = nd.Convolution(
        images, ramp(8, 8, 1, 1), kernel=(1, 1), num_filter=8, no_bias=True
    )
    drop = partial(nd.Dropout, p=0.3, mode="always")
    results = [drop(x) for x in (ramp(5), ramp(LONG), channels_last, ramp(9, 30).T)]
    results += [drop(images.astype(dtype)) for dtype in ("float64", "float16")]
    return [*results, drop(images, axes=(2, 3)), drop(images, p=0)]


def recurrent(kind, hybridize):
    layer = kind(6, 3, dropout=0.4, bidirectional=True, input_size=4)
    layer.initialize(mx.init.Xavier())
    layer.hybridize(hybridize)
    with autograd.record():
        return [layer(ramp(5, 3, 4)) for _ in range(2)]


class Branches(gluon.HybridBlock):
    def hybrid_forward(self, F, x):
        noise = F.random.normal(shape=(4, 50))
        left, right = F.Dropout(x, 0.2), F.Dropout(x * 2, 0.6)
        unread = F.zeros_like(F.random.uniform(shape=(4, 50)))
        return right + left * noise + unread + F.stop_gradient(F.shuffle(F.random.gamma(x, x)))


def branches(hybridize):
    block, x = Branches(), ramp(4, 50)
    block.hybridize(hybridize)
    with autograd.record():
        return [block(x) for _ in range(2)]


def lenet(hybridize):
    """Gives the losses of 50 steps."""
    net = nn.HybridSequential()
    net.add(nn.Conv2D(6, 5, activation="tanh"), nn.AvgPool2D(), nn.Dropout(0.1))
    net.add(nn.Conv2D(16, 5, activation="tanh"), nn.AvgPool2D())
    net.add(nn.Dense(120, "tanh"), nn.Dropout(0.5), nn.Dense(84, "tanh"), nn.Dense(10))
    net.initialize(mx.init.Xavier())
    net.hybridize(hybridize)
    trainer = gluon.Trainer(net.collect_params(), "sgd", {"learning_rate": 0.05})
    patterns, losses = nd.random.normal(shape=(10, 1, 28, 28)), []
    for _ in range(50):
        labels = nd.random.randint(0, 10, 16).astype("float32")
        images = patterns.take(labels) + nd.random.normal(shape=(16, 1, 28, 28))
        with autograd.record():
            losses.append(gluon.loss.SoftmaxCrossEntropyLoss()(net(images), labels).mean())
        losses[-1].backward()
        trainer.step(1)
    return [nd.concat(*losses[start : start + 5], dim=0) for start in range(0, 50, 5)]


for hybridize in (False, True):
    CASES[f"branches {hybridize=}"] = partial(branches, hybridize)
    CASES[f"lenet {hybridize=}"] = partial(lenet, hybridize)
    for kind in (gluon.rnn.RNN, gluon.rnn.GRU, gluon.rnn.LSTM):
        CASES[f"{kind.__name__} {hybridize=}"] = partial(recurrent, kind, hybridize)


@case
def module():
    hidden = mx.sym.Dropout(mx.sym.FullyConnected(mx.sym.var("data"), num_hidden=9, name="a"))
    scores = mx.sym.FullyConnected(hidden, num_hidden=3, name="b")
    model = mx.mod.Module(mx.sym.SoftmaxOutput(scores, name="softmax"))
    batches = mx.io.NDArrayIter(ramp(24, 5), nd.arange(24) % 3, 8, shuffle=True)
    model.fit(batches, num_epoch=2, initializer=mx.init.Xavier(), optimizer="sgld")
    return [value for _, value in sorted(model.get_params()[0].items())]


def initial_weights(is_numpy):
    init, weights = mx.init, []
    for initializer in (init.Uniform(), init.Normal(), init.Xavier(), init.MSRAPrelu()):
        with mx.np_shape(is_numpy), mx.np_array(is_numpy):
            layer = nn.Conv2D(7, 3, in_channels=5)
            layer.initialize(initializer)
            weights.append(layer.weight.data())
    return weights


for is_numpy in (False, True):
    CASES[f"initializers {is_numpy=}"] = partial(initial_weights, is_numpy)


@case
def orthogonal():
    weights = [nd.zeros(shape) for shape in ((3, 8), (8, 3), (4, 4))]
    for weight in weights:
        mx.init.Orthogonal()(mx.init.InitDesc("weight"), weight)
    return [weight.abs() for weight in weights]  # the signs are LAPACK's choice


def picture():
    return ramp(20, 24, 3) * 40 + 20


@case
def vision_transforms():
    changes = [
        transforms.RandomFlipLeftRight(),
        transforms.RandomFlipTopBottom(),
        transforms.RandomBrightness(0.3),
        transforms.RandomContrast(0.3),
        transforms.RandomHue(0.2),
        transforms.RandomLighting(0.1),
        transforms.RandomColorJitter(0.2, 0.2, 0, 0.1),
        transforms.RandomResizedCrop(8, interpolation=0),
    ]
    return [nd.stack(*[change(picture()) for _ in range(6)]) for change in changes]


@case
def image_augmenters():
    chain = mx.image.CreateAugmenter(
        (3, 8, 8), 0, True, True, True, None, None, 0.2, 0.2, 0.2, 0.1, 0.1, 0.3, inter_method=0
    )
    return [nd.stack(*[mx.image.SequentialAug(chain)(picture()) for _ in range(9)])]


@case
def detection_augmenters():
    boxes = np.array([[0, 0.2, 0.3, 0.7, 0.8], [1, 0.5, 0.1, 0.9, 0.5]])
    choices = [mx.image.DetRandomCropAug(), mx.image.DetRandomPadAug()]
    change = mx.image.DetRandomSelectAug(choices, 0.1)
    return [np.concatenate([change(picture(), boxes.copy())[1] for _ in range(100)])]


def summary(name):
    """For each result, a few elements and a weighted mean. Then where each stream has got to."""
    for seed in (random.seed, np.random.seed, mx.random.seed):
        seed(2015)
    results = [*CASES[name](), nd.random.uniform(shape=LONG), mx.np.random.uniform(size=1)]
    rows = []
    for result in results:
        values = np.ravel(result if isinstance(result, np.ndarray) else result.asnumpy())
        weights = np.arange(values.size) * 0.618 % 1 + 0.5
        places = np.unique(np.linspace(0, values.size - 1, 5).astype(int))
        row = [*values[places], np.average(values.astype("float64"), weights=weights)]
        rows.append([float(f"{value:.8g}") for value in map(float, row)])
    return rows


if __name__ == "__main__":
    lines = (f"{json.dumps(name)}: {json.dumps(summary(name))}" for name in CASES)
    print("{\n" + ",\n".join(lines) + "\n}")
