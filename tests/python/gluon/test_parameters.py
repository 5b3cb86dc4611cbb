import copy
import pickle

import numpy as np
import pytest

import mxnet as mx
from mxnet import gluon

from .helpers import assert_close


def test_each_state_explains_itself():
    parameter = gluon.Parameter("w", shape=(0, 2), allow_deferred_init=True)
    with pytest.raises(RuntimeError, match="has not been initialized"):
        parameter.data()
    parameter.initialize()
    with pytest.raises(gluon.DeferredInitializationError, match="first forward pass"):
        parameter.data()
    with pytest.raises(AssertionError, match="conflicts"):
        parameter.set_data(mx.nd.ones((3, 3)))
    parameter.set_data(mx.nd.ones((3, 2)))
    assert parameter.shape == (3, 2)
    assert_close(parameter.data(), np.ones((3, 2)))
    with pytest.raises(ValueError, match="unknown shape"):
        gluon.Parameter("w", shape=(0, 2)).initialize()


def test_its_own_initializer_wins_and_values_are_kept():
    parameters = gluon.ParameterDict()
    own, plain = parameters.get("own", shape=1, init="ones"), parameters.get("plain", shape=1)
    parameters.initialize(mx.init.Constant(2))
    with pytest.warns(UserWarning, match="already initialized"):
        parameters.initialize(mx.init.Constant(3))
    assert (own.data().asscalar(), plain.data().asscalar()) == (1, 2)
    parameters.initialize(mx.init.Constant(3), force_reinit=True)
    assert (own.data().asscalar(), plain.data().asscalar()) == (1, 3)


def test_contexts_hold_separate_copies():
    parameter = gluon.Parameter("w", shape=(2,), init="ones")
    parameter.initialize(ctx=[mx.cpu(0), mx.cpu(1)])
    parameter.data(mx.cpu(1))[:] = 3
    assert_close(parameter.data(mx.cpu(0)), [1, 1])
    with pytest.raises(RuntimeError, match=r"cpu\(2\)"):
        parameter.data(mx.cpu(2))
    parameter.reset_ctx(mx.cpu(2))
    assert parameter.data().context == mx.cpu(2)
    assert_close(parameter.data(), [2, 2])


@pytest.mark.parametrize(
    "duplicate", [copy.deepcopy, lambda p: pickle.loads(pickle.dumps(p)), None]
)
def test_gradients_follow_grad_req(duplicate):
    parameter = gluon.Parameter("w", shape=(2,), init="ones", grad_req="add")
    parameter.initialize()
    parameter = duplicate(parameter) if duplicate else parameter

    def gradient_after_two_passes():
        for _ in range(2):
            with mx.autograd.record():
                y = parameter.data() * 3
            y.backward()
        return parameter.grad()

    assert_close(gradient_after_two_passes(), [6, 6])
    parameter.zero_grad()
    assert_close(parameter.grad(), [0, 0])
    parameter.grad_req = "write"
    assert_close(gradient_after_two_passes(), [3, 3])
    parameter.cast("float64")
    assert gradient_after_two_passes().dtype == np.float64
    parameter.grad_req = "null"
    with pytest.raises(RuntimeError, match="no gradient"):
        parameter.grad()


def test_get_merges_what_is_known_and_refuses_conflicts():
    owner = gluon.ParameterDict("net_")
    weight = owner.get("w", shape=(2, 0))
    assert gluon.ParameterDict("net_", owner).get("w", shape=(0, 3), dtype="float32") is weight
    assert weight.shape == (2, 3)
    with pytest.raises(AssertionError, match="lr_mult"):
        owner.get("w", lr_mult=2)
    with pytest.raises(AssertionError, match="two different parameters"):
        owner.update({"net_w": gluon.Parameter("net_w")})


def test_a_constant_ignores_initializers_and_stays_out_of_the_graph():
    constant = gluon.ParameterDict().get_constant("c", [[1, 2]])
    constant.initialize(default_init=mx.init.Zero())
    constant.grad_req = "write"
    assert constant.grad_req == "null"
    assert_close(constant.data(), [[1, 2]])
    assert constant.var().attr("__init__") is None


def test_a_load_that_fails_changes_nothing():
    parameters = gluon.ParameterDict()
    first, _ = (parameters.get(name, shape=(2,)) for name in "ab")
    parameters.initialize(mx.init.Zero())
    for b, complaint in [(mx.nd.ones(3), "shape"), (mx.nd.ones(2, dtype="int32"), "cast_dtype")]:
        with pytest.raises(AssertionError, match=complaint):
            parameters.load_dict({"a": mx.nd.ones(2), "b": b})
    with pytest.raises(AssertionError, match="allow_missing"):
        parameters.load_dict({"a": mx.nd.ones(2)})
    with pytest.raises(AssertionError, match="ignore_extra"):
        parameters.load_dict({name: mx.nd.ones(2) for name in "abc"})
    assert_close(first.data(), [0, 0])


@pytest.mark.parametrize(("source", "dtype"), [("current", np.float32), ("saved", np.float64)])
def test_dtype_source(source, dtype):
    parameters = gluon.ParameterDict()
    weight = parameters.get("w")
    saved = {"w": mx.nd.ones(2, dtype="float64")}
    parameters.load_dict(saved, cast_dtype=True, dtype_source=source)
    assert weight.data().dtype == weight.grad().dtype == dtype


@pytest.mark.parametrize("hybridize", [False, True])
@pytest.mark.parametrize("duplicate", [lambda net: net, copy.deepcopy], ids=["itself", "copy"])
def test_an_array_put_into_a_parameter_s_list_is_read_and_trained(hybridize, duplicate):
    net = gluon.nn.Dense(1, in_units=2, use_bias=False, weight_initializer="ones")
    net.initialize()
    net = duplicate(net)
    net.hybridize(hybridize)
    trainer = gluon.Trainer(net.collect_params(), "sgd", {"learning_rate": 1})
    x = mx.nd.array([[1, 2]])

    def step():
        with mx.autograd.record():
            y = net(x)
        y.backward()
        trainer.step(1)
        return y.asscalar()

    assert step() == 3
    net.weight._data[0] = given = mx.nd.array([[3, 4]])
    assert step() == 11
    assert_close(given, [[2, 2]])
    assert net(x).asscalar() == 6
