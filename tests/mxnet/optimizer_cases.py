"""Optimizers, schedules, metrics and whole training runs, by their numbers after each step."""

from functools import partial
from itertools import product

import numpy as np

import mxnet as mx
from mxnet import gluon, nd
from outcomes import Comparison, draw, plain, spell

OPTIMIZERS = [
    *((name, {}) for name in ("sgd", "nag", "adam", "adamax", "nadam", "adagrad", "adadelta")),
    *((name, {}) for name in ("rmsprop", "ftrl", "ftml", "signum", "dcasgd", "lamb", "lars")),
    *((name, {"momentum": 0.8}) for name in ("sgd", "nag", "dcasgd", "lars", "lbsgd")),
    ("lbsgd", {}),
    ("lbsgd", {"warmup_strategy": "lars"}),
    ("lbsgd", {"batch_scale": 2, "updates_per_epoch": 2, "warmup_strategy": "sqrt"}),
    ("sgd", {"momentum": 0.8, "lazy_update": False}),
    ("adam", {"beta1": 0.7, "beta2": 0.9, "epsilon": 0.01, "lazy_update": False}),
    ("rmsprop", {"centered": True, "clip_weights": 0.6}),
    ("ftrl", {"lamda1": 0.3, "beta": 0.5}),
    ("signum", {"momentum": 0}),
    ("signum", {"wd_lh": 0.1}),
    ("lamb", {"bias_correction": False, "lower_bound": 3.0, "upper_bound": 4.0}),
    ("groupadagrad", {}),
]
COMMON = [{}, {"wd": 0.1}, {"wd": 0.1, "rescale_grad": 0.5, "clip_gradient": 0.3}]
# The weight's storage type and dtype, and the gradient's storage type.
FORMS = [
    ("default", "float32", "default"),
    ("default", "float16", "default"),
    ("default", "float32", "row_sparse"),
    ("row_sparse", "float32", "row_sparse"),
]
SCHEDULES = [
    ("FactorScheduler", {"step": 3, "factor": 0.5, "stop_factor_lr": 0.002}),
    ("MultiFactorScheduler", {"step": [4, 9], "factor": 0.1}),
    ("PolyScheduler", {"max_update": 12, "pwr": 2, "final_lr": 0.001}),
    ("CosineScheduler", {"max_update": 12, "final_lr": 0.001}),
]
WARMUPS = [{}, {"warmup_steps": 3}, {"warmup_steps": 3, "warmup_mode": "constant"}]
CLASSIFYING = ["acc", "f1", "mcc", "pcc", "ce", "nll_loss", "loss"]
REGRESSING = ["mae", "mse", "rmse", "pearsonr"]


def steps(name, settings, form):
    stype, dtype, gradient_stype = form
    optimizer = mx.optimizer.create(
        name, learning_rate=0.1, multi_precision=dtype == "float16", **settings
    )
    update = mx.optimizer.get_updater(optimizer)
    weight, history = nd.array(draw((5, 3)), dtype=dtype).tostype(stype), []
    for step in range(5):
        gradient = draw((5, 3), 1 + step)
        if gradient_stype != "default":
            gradient[step % 3 :: 3] = 0
        update(0, nd.array(gradient, dtype=dtype).tostype(gradient_stype), weight)
        history.append(weight.asnumpy())
    return history


def rates(name, settings):
    schedule = getattr(mx.lr_scheduler, name)(**settings)
    return np.float64([schedule(step) for step in range(16)])


def scores(name, settings):
    metric, history = mx.metric.create(name, **settings), []
    for step in range(3):
        labels, predictions = draw((8,), step), draw((8,), 5 + step)
        if name not in REGRESSING:
            labels, predictions = labels > 0, np.stack([1 + predictions, 1 - predictions], 1) / 2
        metric.update([nd.array(labels)], [nd.array(predictions)])
        history += [(label, np.float64(x)) for label, x in (metric.get(), metric.get_global())]
        if step == 1:
            metric.reset_local()
    return history


def network():
    x = mx.sym.Convolution(mx.sym.var("data"), kernel=(3, 3), num_filter=4, no_bias=True, name="a")
    x = mx.sym.BatchNorm(x, fix_gamma=False, name="b").tanh()
    return mx.sym.FullyConnected(x, num_hidden=3, name="c")


def first_values(symbol):
    shapes = symbol.infer_shape(data=(4, 2, 5, 5))[0]
    named = zip(symbol.list_arguments(), shapes)
    return {name: nd.array(draw(shape, i)) for i, (name, shape) in enumerate(named) if i}


def batches():
    return mx.io.NDArrayIter(draw((14, 2, 5, 5)), np.arange(14) % 3, batch_size=4)


def fit_module(name, settings, devices):
    module = mx.mod.Module(
        mx.sym.SoftmaxOutput(network(), name="softmax"), context=[mx.cpu(i) for i in range(devices)]
    )
    module.fit(
        batches(),
        optimizer=name,
        optimizer_params={"learning_rate": 0.05, "wd": 0.01, **settings},
        arg_params=first_values(network()),
        allow_missing=True,
        num_epoch=2,
    )
    return plain(module.get_params()), module.predict(batches())


def fit_block(name, settings, devices):
    contexts = [mx.cpu(i) for i in range(devices)]
    net = gluon.SymbolBlock(network(), mx.sym.var("data"))
    parameters = net.collect_params()
    for key, values in first_values(network()).items():
        parameters[key].init = mx.init.Constant(values)
    net.initialize(mx.init.One(), contexts)
    trainer = gluon.Trainer(parameters, name, {"learning_rate": 0.05, "wd": 0.01, **settings})
    for batch in batches():
        parts = [gluon.utils.split_and_load(x, contexts) for x in batch.data + batch.label]
        with mx.autograd.record():
            losses = [gluon.loss.SoftmaxCELoss()(net(x), y) for x, y in zip(*parts)]
        mx.autograd.backward(losses)
        trainer.step(4)
    return {key: parameter.list_data() for key, parameter in parameters.items()}


def cases():
    for (name, own), common, form in product(OPTIMIZERS, COMMON, FORMS):
        if name == "groupadagrad" and common:  # it takes no decay
            continue
        run = partial(steps, name, own | common, form)
        label = " ".join([spell(name, **own, **common), *form])
        yield Comparison("optimizer", label, run, 1e-4, is_sweep=form != FORMS[0])
    for (name, own), warmup in product(SCHEDULES, WARMUPS):
        run = partial(rates, name, own | warmup)
        yield Comparison("schedule", spell(name, **own, **warmup), run, 1e-9)
    for name, settings in (
        *((name, {}) for name in CLASSIFYING + REGRESSING),
        *((name, {"average": "micro"}) for name in ("f1", "mcc", "pearsonr")),
        *(("perplexity", {"ignore_label": label}) for label in (None, 0)),
        ("top_k_accuracy", {"top_k": 2}),
    ):
        yield Comparison("metric", spell(name, **settings), partial(scores, name, settings))
    chosen = [("sgd", {"momentum": 0.9}), ("nag", {"momentum": 0.9}), ("adam", {}), ("lars", {})]
    for fit, (name, settings), devices in product((fit_module, fit_block), chosen, (1, 2)):
        label = spell(fit.__name__, name, devices=devices, **settings)
        yield Comparison("training", label, partial(fit, name, settings, devices), 1e-3)
