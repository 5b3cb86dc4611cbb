"""Modules: training, prediction, checkpoints, and several contexts."""

import pickle

import numpy as np
import pytest

import mxnet as mx
from mxnet import nd, sym
from mxnet.contrib import amp
from seeds import SEED

RANDOM = np.random.RandomState(SEED)
POINTS = RANDOM.uniform(-1, 1, (60, 4)).astype("float32")
CLASSES = (POINTS[:, 0] > POINTS[:, 1]).astype("float32")
WEIGHTS = {"fc_weight": RANDOM.uniform(-1, 1, (2, 4)), "fc_bias": RANDOM.uniform(-1, 1, 2)}
SGD = {"learning_rate": 0.5, "momentum": 0.9}


def scores(data=None):
    return sym.FullyConnected(sym.var("data") if data is None else data, num_hidden=2, name="fc")


def classifier():
    return sym.SoftmaxOutput(scores(), name="softmax")


def batches(size=20):
    return mx.io.NDArrayIter(POINTS, CLASSES, batch_size=size)


def start():
    return {name: nd.array(values) for name, values in WEIGHTS.items()}


def probabilities(points, weight=WEIGHTS["fc_weight"], bias=WEIGHTS["fc_bias"]):
    powers = np.exp(points @ weight.T + bias)
    return powers / powers.sum(axis=1, keepdims=True)


def reference_parameters(epochs):
    params = list(WEIGHTS.values())
    momenta = [0, 0]
    for rows in [slice(0, 20), slice(20, 40), slice(40, 60)] * epochs:
        errors = (probabilities(POINTS[rows], *params) - np.eye(2)[CLASSES[rows].astype(int)]) / 20
        gradients = errors.T @ POINTS[rows], errors.sum(axis=0)
        momenta = [0.9 * m - 0.5 * g for m, g in zip(momenta, gradients)]
        params = [p + m for p, m in zip(params, momenta)]
    return params


def reference_accuracy(epochs):
    return np.mean(probabilities(POINTS, *reference_parameters(epochs)).argmax(axis=1) == CLASSES)


def check_trained(module, epochs):
    weight = module.get_params()[0]["fc_weight"].asnumpy()
    np.testing.assert_allclose(weight, reference_parameters(epochs)[0], rtol=1e-4, atol=1e-5)


def predictor(**settings):
    module = mx.mod.Module(classifier(), **settings)
    module.bind([("data", (8, 4))], for_training=False)
    module.set_params(start(), {})
    return module


@pytest.mark.parametrize(
    "loads, kvstore", [([1], "local"), ([1, 1], "local"), ([3, 1, 1], "device"), ([1, 2], "off")]
)
def test_fit_is_sgd_on_any_contexts(loads, kvstore, monkeypatch):
    if kvstore == "off":
        monkeypatch.setenv("MXNET_UPDATE_ON_KVSTORE", "0")
        kvstore = "local"
    contexts = [mx.cpu(i) for i in range(len(loads))]
    module = mx.mod.Module(classifier(), context=contexts, work_load_list=loads)
    module.fit(batches(), kvstore=kvstore, optimizer_params=SGD, arg_params=start(), num_epoch=3)
    check_trained(module, 3)
    assert dict(module.score(batches(), "acc"))["accuracy"] == pytest.approx(reference_accuracy(3))


def test_training_resumes_exactly_from_a_checkpoint(tmp_path):
    prefix = str(tmp_path / "model")
    module = mx.mod.Module(classifier())
    module.fit(batches(), optimizer_params=SGD, arg_params=start(), num_epoch=1)
    module.save_checkpoint(prefix, 1, save_optimizer_states=True)
    resumed = mx.mod.Module.load(prefix, 1, load_optimizer_states=True)
    with pytest.warns(UserWarning, match="parameters are kept"):
        resumed.fit(batches(), optimizer_params=SGD, begin_epoch=1, num_epoch=2)
    check_trained(resumed, 2)


@pytest.mark.parametrize("contexts", [[0], [0, 1]])
@pytest.mark.parametrize(
    "name, settings",
    [("adam", {}), ("nadam", {}), ("lars", SGD), ("lbsgd", {"batch_scale": 2}), ("ftml", {})],
)
def test_a_resumed_run_is_an_unbroken_one(tmp_path, name, settings, contexts):
    def fit(module, **epochs):
        schedule = {"lr_scheduler": mx.lr_scheduler.FactorScheduler(3, 0.5, base_lr=0.1)}
        params = None if module.params_initialized else start()
        module.fit(
            batches(), optimizer=name, optimizer_params=settings | schedule, arg_params=params,
            initializer=None, force_init=True, **epochs,
        )  # fmt: skip
        return module

    prefix, context = str(tmp_path / "model"), [*map(mx.cpu, contexts)]
    unbroken = fit(mx.mod.Module(classifier(), context=context), num_epoch=2)
    fit(mx.mod.Module(classifier(), context=context), num_epoch=1).save_checkpoint(prefix, 1, True)
    # The counts of updates follow the states to other devices.
    loaded = mx.mod.Module.load(prefix, 1, True, context=[mx.cpu(i + 2) for i in contexts])
    resumed = fit(loaded, begin_epoch=1, num_epoch=2)
    got, want = (each.get_params()[0]["fc_weight"].asnumpy() for each in (resumed, unbroken))
    np.testing.assert_array_equal(got, want)


def test_parameters_that_the_symbol_has_no_use_for_are_ignored():
    args, aux = start() | {"old_weight": nd.ones(1)}, {"old_moving_mean": nd.ones(1)}
    chain = mx.mod.SequentialModule().add(mx.mod.Module(classifier()), take_labels=True)
    buckets = mx.mod.BucketingModule(lambda _: (classifier(), ["data"], ["softmax_label"]), 1)
    for module in (mx.mod.Module(classifier()), chain, buckets):
        module.fit(batches(), optimizer_params=SGD, arg_params=args, aux_params=aux, num_epoch=1)
        check_trained(module, 1)
        module.set_params(args, aux)
        check_trained(module, 0)
        assert sorted(module.get_params()[0]) == ["fc_bias", "fc_weight"]


@pytest.mark.parametrize("route", ["weight", "given", "loaded"])
def test_a_parameter_may_be_named_like_a_label(tmp_path, route):
    offset = sym.var("per_label", shape=(2,))
    if route == "weight":
        logits = sym.FullyConnected(sym.var("data"), bias=offset, num_hidden=2, name="fc")
    else:
        logits = sym.FullyConnected(sym.var("data"), no_bias=True, num_hidden=2, name="fc")
        logits = sym.broadcast_add(logits, offset)
    net, args = sym.SoftmaxOutput(logits, name="softmax"), start()
    args["per_label"] = args.pop("fc_bias")
    module = mx.mod.Module(net)
    if route == "loaded":
        mx.model.save_checkpoint(str(tmp_path / "model"), 0, net, args, {})
        module, args = mx.mod.Module.load(str(tmp_path / "model"), 0), None
    settings = {"optimizer_params": SGD | {"wd": 0}, "initializer": None, "force_init": True}
    module.fit(batches(), arg_params=args, num_epoch=2, **settings)
    trained = module.get_params()[0]["per_label"].asnumpy()
    np.testing.assert_allclose(trained, reference_parameters(2)[1], rtol=1e-4)


def test_a_label_in_a_checkpoint_is_no_parameter():
    module = predictor(label_names=None)
    module.set_params(start() | {"softmax_label": nd.zeros(8)}, {})
    assert module.predict(POINTS).shape == (60, 2) and len(module.get_params()[0]) == 2


def test_the_first_training_loop_finds_the_gradients_of_a_module():
    data, net, contexts = batches(), classifier(), [mx.cpu(0), mx.cpu(1)]
    manager = mx.executor_manager.DataParallelExecutorManager(
        net, contexts, data, net.list_arguments(), list(WEIGHTS), []
    )
    manager.set_params(start(), {})
    manager.load_data_batch(next(data))
    manager.forward(is_train=True)
    manager.backward()
    errors = probabilities(POINTS[:20]) - np.eye(2)[CLASSES[:20].astype(int)]
    gradients = [part.asnumpy() for part in manager.grad_arrays[1]]
    np.testing.assert_allclose(gradients, errors.reshape(2, 10, 2).sum(axis=1), rtol=1e-4)


def test_buckets_keep_fixed_parameters():
    module = mx.mod.BucketingModule(lambda _: (classifier(), ["data"], ["softmax_label"]), 1)
    module._fixed_param_names.append("fc_bias")  # as libraries do
    module.fit(batches(), arg_params=start(), num_epoch=1)
    np.testing.assert_allclose(module.get_params()[0]["fc_bias"].asnumpy(), WEIGHTS["fc_bias"])


def test_fit_calls_back_in_order():
    calls = []
    mx.mod.Module(classifier()).fit(
        batches(30),
        batches(60),
        batch_end_callback=lambda p: calls.append(f"batch {p.nbatch}"),
        epoch_end_callback=[lambda epoch, symbol, args, aux: calls.append(sorted(args))],
        eval_end_callback=lambda p: calls.append(p.eval_metric.num_inst),
        num_epoch=1,
    )
    assert calls == ["batch 0", "batch 1", ["fc_bias", "fc_weight"], 60]


@pytest.mark.parametrize(
    "settings", [{}, {"label_names": None}, {"context": [mx.cpu(0), mx.cpu(1)]}]
)
def test_prediction_follows_the_batch_size_and_drops_padding(settings):
    module = predictor(**settings)
    first = module.predict(POINTS[:3])
    whole = module.predict(batches(25))
    np.testing.assert_allclose(first.asnumpy(), probabilities(POINTS[:3]), rtol=1e-5)
    np.testing.assert_allclose(whole.asnumpy(), probabilities(POINTS), rtol=1e-5)


def test_set_params_checks_before_it_writes():
    module = predictor()
    zeros = {"fc_weight": nd.zeros((2, 4)), "fc_bias": nd.zeros(2)}
    with pytest.raises(RuntimeError, match="fc_bias"):
        module.set_params({"fc_weight": zeros["fc_weight"]}, {})
    with pytest.raises(ValueError, match="stranger"):
        module.set_params(zeros | {"stranger": nd.zeros(1)}, {}, allow_missing=True)
    with pytest.raises(mx.MXNetError, match="must have the shape"):
        module.set_params(zeros | {"fc_bias": nd.zeros(3)}, {})
    np.testing.assert_allclose(module.predict(POINTS).asnumpy(), probabilities(POINTS), rtol=1e-5)
    module.set_params({"fc_bias": zeros["fc_bias"]}, {}, allow_missing=True)
    want = probabilities(POINTS, bias=0)
    np.testing.assert_allclose(module.predict(POINTS).asnumpy(), want, rtol=1e-5)


def test_parameters_that_are_edited_in_place_can_be_set():
    module = mx.mod.Module(classifier())
    module.fit(batches(), num_epoch=1)
    module.forward_backward(next(batches()))
    module.update()
    args, aux = module.get_params()
    args["fc_weight"][:] = 0
    args["fc_bias"][:] = 0
    module.set_params(args, aux)
    np.testing.assert_array_equal(module.predict(POINTS).asnumpy(), 0.5)


def test_fixed_parameters_stay_and_rebinding_keeps_the_rest():
    module = mx.mod.Module(classifier(), fixed_param_names=["fc_bias"])
    module.fit(batches(), arg_params=start(), num_epoch=1)
    module.forward_backward(next(batches()))
    module.update()
    before = module.predict(POINTS).asnumpy()
    module.bind([("data", (60, 4))], for_training=False, force_rebind=True)
    np.testing.assert_allclose(module.predict(POINTS).asnumpy(), before, rtol=1e-6)
    np.testing.assert_allclose(module.get_params()[0]["fc_bias"].asnumpy(), WEIGHTS["fc_bias"])


def test_stages_must_come_in_order():
    module = mx.mod.Module(classifier())
    with pytest.raises(AssertionError, match="bind"):
        module.init_params()
    with pytest.raises(ValueError, match="data_shapes must describe"):
        module.bind([("image", (1, 4))])
    module.bind([("data", (1, 4))])
    with pytest.raises(AssertionError, match="init_params"):
        module.forward(mx.io.DataBatch([nd.ones((1, 4))]))


def test_layouts_decide_the_axis_that_is_divided():
    net = sym.square(sym.var("data"), __layout__="TN")
    module = mx.mod.Module(net, label_names=None, context=[mx.cpu(0), mx.cpu(1)])
    module.bind([mx.io.DataDesc("data", (3, 4), layout="TN")], inputs_need_grad=True)
    module.init_params()
    module.forward(mx.io.DataBatch([nd.array(POINTS[:3])]))
    module.backward([nd.array(POINTS[3:6])])
    assert [part.shape for part in module.get_outputs(False)[0]] == [(3, 2), (3, 2)]
    np.testing.assert_allclose(module.get_input_grads()[0].asnumpy(), 2 * POINTS[:3] * POINTS[3:6])


def test_states_last_between_batches():
    net = sym.var("data") + sym.var("total")
    module = mx.mod.Module(net, label_names=None, state_names=["total"])
    module.bind([("data", (1,))], for_training=False)
    module.init_params()
    module.set_states(value=10)
    for _ in range(2):
        module.forward(mx.io.DataBatch([nd.ones(1)]))
        module.set_states(module.get_outputs())
    assert module.get_states()[0].asscalar() == 12


def test_buckets_share_parameters_and_optimizer(tmp_path):
    def generate(copies):
        data = sym.mean(sym.var("data").reshape((0, copies, 4)), axis=1)
        return sym.SoftmaxOutput(scores(data), name="softmax"), ["data"], ["softmax_label"]

    module = mx.mod.BucketingModule(generate, default_bucket_key=3)
    module.bind([("data", (20, 12))], [("softmax_label", (20,))])
    module.init_params(arg_params=start())
    module.init_optimizer(optimizer_params=SGD)
    for copies, batch in zip((1, 3, 2), batches()):
        batch.data, batch.bucket_key = [nd.tile(batch.data[0], (1, copies))], copies
        batch.provide_data = [("data", (20, 4 * copies))]
        batch.provide_label = [("softmax_label", (20,))]
        module.forward_backward(batch)
        module.update()
    module.save_checkpoint(str(tmp_path / "model"), 1)
    check_trained(mx.mod.BucketingModule.load(str(tmp_path / "model"), 1, generate, 3), 1)


def test_a_chain_with_a_python_loss_trains_like_one_symbol():
    def gradient(logits, labels):
        return nd.softmax(logits) - nd.one_hot(labels, 2)

    chain = mx.mod.SequentialModule().add(mx.mod.Module(scores(), label_names=None))
    chain.add(mx.mod.PythonLossModule(grad_func=gradient), take_labels=True, auto_wiring=True)
    chain.fit(batches(), optimizer_params=SGD, arg_params=start(), num_epoch=2)
    check_trained(chain, 2)


def test_feed_forward(tmp_path):
    model = mx.model.FeedForward.create(
        classifier(), batches(), num_epoch=2, arg_params=start(), eval_data=(POINTS, CLASSES), **SGD
    )
    weight = model.arg_params["fc_weight"].asnumpy()
    np.testing.assert_allclose(weight, reference_parameters(2)[0], 1e-4)
    model.save(str(tmp_path / "model"))
    loaded = mx.model.FeedForward.load(str(tmp_path / "model"), 2, numpy_batch_size=7)
    params = [model.arg_params[name].asnumpy() for name in WEIGHTS]
    for each in (loaded, pickle.loads(pickle.dumps(model))):
        np.testing.assert_allclose(each.predict(POINTS), probabilities(POINTS, *params), 1e-4)
    assert loaded.score(batches()) == pytest.approx(reference_accuracy(2))


def test_gluon_parameters_are_not_taken_for_a_checkpoint(tmp_path):
    nd.save(tmp_path / "net-0000.params", {"0.weight": nd.ones(1)})
    with pytest.raises(mx.MXNetError, match=r"net-0000\.params.*export"):
        mx.model.load_params(str(tmp_path / "net"), 0)


@pytest.mark.parametrize("cast_params", [False, True])
def test_conversion_to_half_precision_rounds_only_the_heavy_layers(cast_params):
    net, args, _ = amp.convert_model(classifier(), start(), {}, cast_optional_params=cast_params)
    assert args["fc_weight"].dtype == (np.float16 if cast_params else np.float32)
    module = mx.mod.Module(net)
    module.bind([("data", POINTS.shape)], for_training=False)
    module.set_params(args, {})
    got = module.predict(POINTS).asnumpy()
    assert got.dtype == np.float32
    assert 1e-5 < abs(got - probabilities(POINTS)).max() < 2e-3
    assert (
        amp.convert_symbol(classifier(), excluded_sym_names=["fc"]).tojson(False)
        == classifier().tojson()
    )
