"""`mx.test_utils`: its checks must pass what is right, and catch what is wrong."""

import os

import numpy
import pytest
import scipy.stats

import mxnet as mx
from mxnet import nd, test_utils


def test_tolerances_follow_the_coarser_dtype():
    assert test_utils.almost_equal(nd.array([1]), numpy.array([1.0005]))
    assert not test_utils.almost_equal(numpy.array([1.0]), numpy.array([1.0005]))
    assert test_utils.almost_equal_ignore_nan(nd.array([1, numpy.nan]), [1, 2])
    with pytest.raises(AssertionError, match="shapes"):
        test_utils.assert_almost_equal(nd.ones(2), nd.ones(1), use_broadcast=False)


def test_same_array_tells_aliases_from_copies():
    x = nd.array([0, 3])
    assert test_utils.same_array(x, x.detach()) and not test_utils.same_array(x, x.copy())
    assert test_utils.same(x, [0, 3])


def test_checks_of_graphs_catch_wrong_answers():
    x, data = mx.sym.var("x"), numpy.array([0.5, 2])
    test_utils.check_numeric_gradient(x * x, [data], rtol=1e-2)
    with pytest.raises(AssertionError):
        test_utils.check_numeric_gradient(x * mx.sym.BlockGrad(x), [data], rtol=1e-2)
    with pytest.raises(AssertionError):
        test_utils.check_symbolic_backward(x * x, [data], [numpy.ones(2)], [data])
    assert test_utils.simple_forward(x * x, x=data).tolist() == [0.25, 4]


def test_a_share_of_elements_may_differ():
    wrong = numpy.arange(100) < 3
    test_utils.assert_almost_equal_with_err(wrong * 1.0, numpy.zeros(100), etol=0.03)
    with pytest.raises(AssertionError):
        test_utils.assert_almost_equal_with_err(wrong * 1.0, numpy.zeros(100), etol=0.02)
    assert test_utils.get_tols(nd.ones(1), 1.0, {numpy.dtype("f4"): 0.5}, None) == (0.5, 1e-3)


def test_numeric_grad_and_sparse_gradients():
    x, data = mx.sym.var("x"), numpy.float32([[0.5, 2]])
    found = test_utils.numeric_grad((x * x).simple_bind(mx.cpu(), x=(1, 2)), {"x": data}, eps=0.01)
    numpy.testing.assert_allclose(found["x"], 2 * data, rtol=1e-3)
    kinds = {"x": "row_sparse"}
    gradients = test_utils.check_symbolic_backward(
        x * x, [data], [numpy.ones((1, 2))], [2 * data], grad_stypes=kinds
    )
    assert gradients["x"].stype == "row_sparse"
    assert test_utils.check_speed(x * x, N=2, x=(2, 2)) > 0


def test_consistency_across_dtypes_and_graphs():
    x = mx.sym.var("x")
    runs = [{"ctx": mx.cpu(), "x": (2, 3), "type_dict": {"x": t}} for t in ("float64", "float16")]
    truth = test_utils.check_consistency(mx.sym.tanh(x), runs, arg_params={"x": 0})
    assert truth["x"].dtype == numpy.float64 and not truth["x"].asnumpy().any()
    right, stopped = (mx.sym.elemwise_mul(x, y, name="y") for y in (x, mx.sym.BlockGrad(x)))
    with pytest.raises(AssertionError, match="x of run"):
        test_utils.check_consistency([right, stopped], runs, arg_params={"x": 2})
    assert not test_utils.same_symbol_structure(right, stopped)
    assert test_utils.same_symbol_structure(right, x * x)


@pytest.mark.parametrize("shape, count", [((3, 4), 1), ([(3,), (2, 2)], 2)])
def test_optimizers_are_compared(shape, count):
    def sgd(rate):
        return mx.optimizer.SGD(learning_rate=rate, momentum=0.9)

    test_utils.compare_optimizer(sgd(0.1), sgd(0.1), shape, "float32", ntensors=count)
    with pytest.raises(AssertionError):
        test_utils.compare_optimizer(sgd(0.1), sgd(0.2), shape, "float32", ntensors=count)


def test_a_block_that_differs_when_hybridized_is_caught():
    def builder(function):
        return lambda prefix: mx.gluon.nn.HybridLambda(function, prefix)

    check, data = test_utils.check_gluon_hybridize_consistency, [mx.np.array([1, 2])]
    check(builder(lambda F, x: x * x), data, numpy.square)
    with pytest.raises(AssertionError):
        check(builder(lambda F, x: x * (2 if F is nd else 3)), data)


@pytest.mark.parametrize("count", [2, 5, 40])
def test_the_chi_square_test_is_pearson_s(count):
    buckets, probs = test_utils.gen_buckets_probs_with_ppf(scipy.stats.norm.ppf, count)
    p, observed, expected = test_utils.chi_square_check(numpy.random.randn, buckets, probs, 4000)
    assert p == pytest.approx(scipy.stats.chisquare(observed, expected).pvalue)
    with pytest.raises(AssertionError, match="do not follow"):
        test_utils.verify_generator(lambda n: numpy.random.randn(n) + 0.3, buckets, probs, 4000)


def test_moments_and_discrete_samples_are_checked():
    def alternating(count):
        return numpy.arange(count) % 2

    assert test_utils.mean_check(alternating, 0.5, 0.5, 100)
    assert test_utils.var_check(alternating, 0.5, 100)
    assert not test_utils.mean_check(alternating, 0.7, 0.5, 100)
    assert not test_utils.var_check(alternating, 1, 100)
    assert test_utils.verify_generator(alternating, [0, 1], [0.5, 0.5], 100) == [1] * 5


def test_sparse_inputs_follow_their_settings():
    rows = test_utils.create_sparse_array_zd((4, 2), "row_sparse", 1, 3, [2, 0], modifier_func=abs)
    assert rows.asnumpy().tolist() == [[3, 3], [0, 0], [3, 3], [0, 0]]
    skewed = test_utils.rand_ndarray((4, 16), "csr", 0.25, distribution="powerlaw")
    assert numpy.diff(skewed.indptr.asnumpy()).tolist() == [2, 4, 8, 2]
    full = test_utils.create_sparse_array((2, 20), "csr", 1, density=1, shuffle_csr_indices=True)
    assert full.asnumpy().all() and (numpy.diff(full.indices.asnumpy()[:20]) < 0).any()


def test_matrices_have_real_eigenvalues():
    general = test_utils.new_matrix_with_real_eigvals_nd((2, 5, 5))
    assert numpy.isrealobj(numpy.linalg.eigvals(general))
    symmetric = test_utils.new_sym_matrix_with_real_eigvals_nd((5, 5))
    numpy.testing.assert_allclose(symmetric, symmetric.T, atol=1e-12)
    assert test_utils.collapse_sum_like(numpy.ones((2, 3, 4)), (3, 1)).tolist() == [[8]] * 3


def test_the_standard_error_is_discarded_for_a_while(capfd):
    with test_utils.discard_stderr():
        os.write(2, b"lost")
    os.write(2, b"kept")
    assert capfd.readouterr().err == "kept"


def test_a_model_that_is_in_place_is_not_fetched(tmp_path):
    for ending in ("symbol.json", "0000.params"):
        (tmp_path / f"own-{ending}").write_text("x")
    urls = {"own": {"symbol": "http://127.0.0.1:1/a", "params": "http://127.0.0.1:1/b"}}
    assert test_utils.download_model("own", str(tmp_path), urls) == (str(tmp_path / "own"), 0)
    assert test_utils.download_model("other", str(tmp_path), urls) == (None, 0)
