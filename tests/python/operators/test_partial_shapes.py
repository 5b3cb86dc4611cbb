"""Rules that pass shapes backwards, or fill in some extents before all are known. 0 is unknown."""

import pytest

import mxnet as mx

S = mx.sym


@pytest.mark.parametrize(
    ("function", "given", "output", "inferred"),
    [
        (lambda x: S.reshape(x, (0, -1)), [(2, 0, 5)], (2, 15), [(2, 3, 5)]),
        (S.flatten, [(2, 0, 5)], (2, 15), [(2, 3, 5)]),
        (lambda x: S.transpose(x, (1, 2, 0)), [()], (3, 4, 2), [(2, 3, 4)]),
        (S.concat, [(0, 3), (0, 0)], (2, 7), [(2, 3), (2, 4)]),
        (lambda *xs: S.stack(*xs, axis=1), [(), ()], (3, 2, 4), [(3, 4), (3, 4)]),
        (lambda x: S.split(x, 3)[1], [()], (4, 2), [(4, 6)]),
        (lambda x: S.split(x, 3, squeeze_axis=True)[0], [(0, 3)], (4,), [(4, 3)]),
        (S.pick, [(2, 5), ()], (2,), [(2, 5), (2,)]),
        (lambda x, w: S.Embedding(x, w, 9, 4), [(2,), ()], (2, 4), [(2,), (9, 4)]),
        (lambda x, n: S.SequenceLast(x, n, True), [(5, 2, 3), ()], (2, 3), [(5, 2, 3), (2,)]),
        (
            lambda *xs: S.contrib.DeformableConvolution(*xs, kernel=(3, 3), num_filter=4),
            [(1, 2, 3, 3), (1, 18, 1, 1), (), ()],
            (1, 4, 1, 1),
            [(1, 2, 3, 3), (1, 18, 1, 1), (4, 2, 3, 3), (4,)],
        ),
        (
            lambda *xs: S.contrib.MultiProposal(*xs),
            [(2, 24, 5, 6), (), ()],
            (600, 5),
            [(2, 24, 5, 6), (2, 48, 5, 6), (2, 3)],
        ),
    ],
)
def test_inputs_follow_from_the_rest(function, given, output, inferred):
    inputs = [S.var(f"x{i}", shape=shape) for i, shape in enumerate(given)]
    graph = function(*inputs) + S.var("like", shape=output)
    assert graph.infer_shape()[0][:-1] == inferred


def test_slicing_keeps_the_known_extents():
    x = S.var("x", shape=(0, 20))
    assert S.slice_axis(x, 1, 3, -2).infer_shape_partial()[1] == [(0, 15)]
    assert S.slice_axis(x, 0, 3, 5).infer_shape_partial()[1] == [(0, 20)]


@pytest.mark.parametrize("product", ["dot", "matmul"])
def test_a_numpy_product_gives_its_weight_the_summed_extent(product):
    with mx.np_shape(True):
        x, weight = S.var("x").as_np_ndarray(), S.var("w", shape=(-1, 4)).as_np_ndarray()
        graph = getattr(S.np, product)(x, weight)
        assert graph.infer_shape(x=(2, 3))[:2] == ([(2, 3), (3, 4)], [(2, 4)])
