"""On a CPU, a seed gives the numbers that it gives in MXNet 1.9.1."""

import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import mxnet as mx
from mxnet import autograd, gluon, nd
from seeded import cases

MXNET = json.loads(Path(__file__).with_name("mxnet.json").read_text())


def assert_as_in_mxnet(name, rows):
    is_coarse = "float16" in name or "lenet" in name
    tolerance = 1e-3 if is_coarse else 1e-5
    assert len(rows) == len(MXNET[name])
    for number, (row, expected) in enumerate(zip(rows[:-2], MXNET[name])):
        np.testing.assert_allclose(row, expected, tolerance, 1e-6, err_msg=f"result {number}")
    np.testing.assert_allclose(np.hstack(rows[-2:]), np.hstack(MXNET[name][-2:]), 1e-7)


@pytest.mark.parametrize("name", cases.CASES)
def test_a_seed_gives_the_numbers_of_mxnet(name):
    assert_as_in_mxnet(name, cases.summary(name))


def run_python(code, **settings):
    environment = {**os.environ, **settings}
    return subprocess.check_output(
        [sys.executable, "-c", code], env=environment, cwd=Path(__file__).parent
    )


def test_threads_change_nothing():
    names = ["dropouts", "integers", "normal(2, 0.5) float32", "gamma(9, 0.5) float32"]
    code = f"import cases; print([cases.summary(name) for name in {names}])"
    for name, rows in zip(names, json.loads(run_python(code, OMP_NUM_THREADS="7")), strict=True):
        assert_as_in_mxnet(name, rows)


def test_the_cpu_can_draw_from_philox():
    code = "import mxnet as mx; mx.random.seed(0); print(mx.nd.random.uniform().asscalar())"
    first_word = 0x6627E8D5  # as published, for a key and a counter of 0
    drawn = float(run_python(code, GLUEBALL_CPU_RANDOM="philox"))
    assert drawn == pytest.approx(first_word / 2**32, abs=1e-7)


class Noisy(gluon.HybridBlock):
    def hybrid_forward(self, F, x):
        return F.Dropout(x * x * x, 0.5, "always") * F.random.uniform(1, 2, (3, 50))


def test_higher_derivatives_reuse_the_draws_and_take_no_more():
    def run(hybridize):
        mx.random.seed(3)
        block, x = Noisy(), cases.ramp(3, 50)
        block.hybridize(hybridize)
        x.attach_grad()
        with autograd.record():
            y = block(x)
            between = nd.random.uniform(shape=150)
            (slope,) = autograd.grad(y, [x], create_graph=True)
        slope.backward()
        np.testing.assert_allclose(x.grad.asnumpy(), (6 * y / x / x).asnumpy(), 1e-5)
        return nd.concat(y.reshape(-1), between, nd.random.uniform(shape=150), dim=0).asnumpy()

    np.testing.assert_allclose(run(True), run(False), 1e-6)


def test_an_executor_differentiates_the_pass_that_it_ran():
    x, gradient = cases.ramp(3, 50), nd.zeros((3, 50))
    executor = Noisy()(mx.sym.var("x")).bind(mx.cpu(), [x], [gradient])
    (y,) = executor.forward(is_train=False)
    mx.random.seed(42)
    executor.backward(nd.ones_like(y))
    np.testing.assert_allclose(gradient.asnumpy(), (3 * y / x).asnumpy(), 1e-5)
    assert nd.random.uniform().asscalar() == np.float32(0.82909364)


def test_threads_share_out_the_stream_without_loss():
    block, x = gluon.nn.Dropout(0.5), nd.ones(cases.LONG)
    block.hybridize()

    def draw(_):
        with autograd.train_mode():
            return block(x).asnumpy().tobytes()

    mx.random.seed(5)
    expected = sorted(map(draw, range(24)))
    mx.random.seed(5)
    with ThreadPoolExecutor(4) as pool:
        assert sorted(pool.map(draw, range(24))) == expected


def test_a_selection_of_everything_is_in_a_random_order():
    firsts = {int(mx.np.random.choice(4, 4, replace=False)[0]) for _ in range(60)}
    assert firsts == {0, 1, 2, 3}
