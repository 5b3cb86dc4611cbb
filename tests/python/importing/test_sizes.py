"""Models whose axes are dynamic."""

import numpy as np
import pytest

import mxnet as mx

from .helpers import assert_agrees, normal, save, steps_of

ATTENTION = """(float[b, n, 8] x, int64[b, n] mask) => (float[b, n, 8] y)
<int64[1] zero = {0}, int64[1] two = {2}, int64[2] heads = {2, 4}, int64[2] axes = {1, 2},
 float one = {1}, float low = {-10000}, float square = {2}, float epsilon = {1e-5}> {
  shape = Shape(x)
  leading = Slice(shape, zero, two)
  split = Concat<axis = 0>(leading, heads)
  projected = MatMul(x, w)
  rows = Reshape(projected, split)
  q = Transpose<perm = [0, 2, 1, 3]>(rows)
  k = Transpose<perm = [0, 2, 3, 1]>(rows)
  scores = MatMul(q, k)
  wide = Unsqueeze(mask, axes)
  real = Cast<to = 1>(wide)
  hidden = Sub(one, real)
  bias = Mul(hidden, low)
  masked = Add(scores, bias)
  weights = Softmax(masked)
  mixed = MatMul(weights, q)
  joined = Transpose<perm = [0, 2, 1, 3]>(mixed)
  z = Reshape(joined, shape)
  mean = ReduceMean<axes = [-1]>(z)
  centred = Sub(z, mean)
  squares = Pow(centred, square)
  variance = ReduceMean<axes = [-1]>(squares)
  total = Add(variance, epsilon)
  deviation = Sqrt(total)
  standard = Div(centred, deviation)
  scaled = Mul(standard, gamma)
  y = Add(scaled, beta)
}"""


def sentences(batch, length):
    return [normal(batch, length, 8), np.tri(batch, length, length // 2, np.int64)]


@pytest.fixture
def attention(tmp_path):
    return save(tmp_path, ATTENTION, w=normal(8, 8) / 3, gamma=normal(8), beta=normal(8))


def test_shape_arithmetic_leaves_attention_and_a_norm(attention):
    assert_agrees(attention, sentences(1, 1), sentences(2, 5), sentences(3, 40), atol=1e-4)
    steps = steps_of(attention, *sentences(2, 40))
    assert "attention" in steps
    assert "layer_norm" in steps
    assert "softmax" not in steps


def test_attention_that_clears_masked_rows(tmp_path):
    text = """(float[b, n, 8] x, float[b, n, 8] v, float[b, n, n] mask) => (float[b, n, 8] y)
    <float zero = {0}> {
        k = Transpose<perm = [0, 2, 1]>(x) s = MatMul(x, k) m = Add(s, mask)
        w = Softmax<axis = -1>(m) bad = IsNaN(w) c = Where(bad, zero, w) y = MatMul(c, v) }"""
    path, inputs = save(tmp_path, text), [normal(2, 40, 8), normal(2, 40, 8), normal(2, 40, 40)]
    inputs[1][1, 3, 2], inputs[2][:, 5] = np.nan, -np.inf
    y = mx.onnx.import_to_gluon(path)(*map(mx.nd.array, inputs)).asnumpy()
    x, v, mask = inputs
    with np.errstate(invalid="ignore"):
        powers = np.exp((x @ x.swapaxes(1, 2) + mask).astype(float))
        expected = np.nan_to_num(powers / powers.sum(-1, keepdims=True)) @ v
    np.testing.assert_allclose(y, expected, atol=1e-4)
    assert "softmax" not in steps_of(path, x, mask, v)


def test_dynamic_model_is_saved_and_exported(attention, tmp_path):
    block, inputs = mx.onnx.import_to_gluon(attention), sentences(2, 5)
    expected = block(*map(mx.nd.array, inputs)).asnumpy()  # the mask as float32
    files = block.export(str(tmp_path / "net"))
    files = files or (str(tmp_path / "net-symbol.json"), str(tmp_path / "net-0000.params"))
    again = mx.gluon.SymbolBlock.imports(files[0], ["x", "mask"], files[1])
    np.testing.assert_array_equal(again(*map(mx.nd.array, inputs)).asnumpy(), expected)
    shapes, dtypes = [x.shape for x in inputs], [x.dtype for x in inputs]
    path = mx.onnx.export_model(*files, shapes, dtypes, tmp_path / "again.onnx", dynamic=True)
    back = assert_agrees(path, sentences(3, 7), atol=1e-4)
    np.testing.assert_allclose(back(*map(mx.nd.array, inputs)).asnumpy(), expected, atol=1e-4)


BODIES = {
    "same padding": 'y = Conv<auto_pad = "SAME_UPPER", strides = [2, 2]>(x, w)',
    "ceil mode": "y = MaxPool<kernel_shape = [2, 2], strides = [3, 3], ceil_mode = 1>(x)",
    "overhang": "y = AveragePool<kernel_shape = [3, 3], strides = [2, 2], ceil_mode = 1>(x)",
    "deconvolution": "y = ConvTranspose<strides = [2, 2], pads = [0, 1, 1, 0]>(x, w)",
    "nearest": "s = Constant<value_floats = [1.0, 1.0, 2.0, 2.0]>() y = Resize(x, , s)",
    "scales": """s = Constant<value_floats = [1.0, 1.0, 1.5, 0.75]>()
        y = Resize<mode = "linear">(x, , s)""",
    "sizes": """p = MaxPool<kernel_shape = [2, 2], strides = [2, 2]>(x) s = Shape(x)
        y = Resize<mode = "linear">(p, , , s)""",
    "positions": """s = Shape(x) last = Constant<value_int = -1>() n = Gather(s, last)
        zero = Constant<value_int = 0>() r = Range(n, zero, last) f = Cast<to = 1>(r)
        count = Cast<to = 1>(n) root = Sqrt(count) g = Div(f, root) y = Add(x, g)""",
    "expand": """s = Shape(x) k = Constant<value_ints = [-1]>() e = Equal(s, k) a = Abs(k)
        t = Where(e, a, s) m = GlobalMaxPool(x) y = Expand(m, t)""",
    "halves": """s = Shape<start = 2>(x) two = Constant<value_int = 2>() h = Div(s, two)
        axes = Constant<value_ints = [2, 3]>() y = Slice(x, h, s, axes)""",
    "branch": """s = Shape<start = 3>(x) six = Constant<value_ints = [6]>() c = Less(s, six)
        y = If(c) <then_branch = a () => (float[] p) { p = Neg(x) },
                   else_branch = b () => (float[] q) { q = Conv(x, w) }>""",
}


@pytest.mark.parametrize("name", BODIES)
def test_images_of_any_size(tmp_path, name):
    text = f"(float[n, 2, h, w_] x) => (float[] y) {{ {BODIES[name]} }}".replace(
        "[] ", "[?,?,?,?] "
    )
    path = save(tmp_path, text, w=normal(2, 2, 3, 3))
    assert_agrees(path, [normal(1, 2, 4, 4)], [normal(3, 2, 8, 12)], [normal(2, 2, 10, 8)])


@pytest.mark.parametrize(
    ("operator", "gates"), [("LSTM<", 4), ("GRU<linear_before_reset = 1, ", 3), ("RNN<", 1)]
)
def test_sequences_of_any_length(tmp_path, operator, gates):
    text = f"""(float[t, n, 3] x, int32[n] lengths) => (float[t, 2, n, 4] y, float[2, n, 4] h) {{
        y, h = {operator} hidden_size = 4, direction = "bidirectional">(x, w, r, b, lengths) }}"""
    path = save(
        tmp_path, text, w=normal(2, 4 * gates, 3), r=normal(2, 4 * gates, 4), b=normal(2, 8 * gates)
    )
    assert_agrees(path, [normal(5, 2, 3), np.int32([5, 2])], [normal(2, 1, 3), np.int32([2])])


def test_batch_is_free_and_other_extents_are_checked(tmp_path):
    text = "(float[1, 3] x) => (float[1, 3] y) { n = Size(x) f = Cast<to = 1>(n) y = Mul(x, f) }"
    path = save(tmp_path, text)
    block = mx.onnx.import_to_gluon(path)
    np.testing.assert_array_equal(block(mx.nd.ones((2, 3))).asnumpy(), np.full((2, 3), 6))
    with pytest.raises(mx.MXNetError, match=r"made for the shape \(-1, 3\).*got \(2, 4\)"):
        block(mx.nd.ones((2, 4)))
    block = mx.onnx.import_to_gluon(path, input_shapes={"x": (None, None)})
    np.testing.assert_array_equal(block(mx.nd.ones((2, 4))).asnumpy(), np.full((2, 4), 8))


def test_batch_stays_fixed_if_the_graph_needs_that(tmp_path):
    block = mx.onnx.import_to_gluon(
        save(tmp_path, "(float[1, 3] x) => (float[3] y) { y = Squeeze(x) }")
    )
    assert block(mx.nd.ones((1, 3))).shape == (3,)
    with pytest.raises(mx.MXNetError, match="made for the shape"):
        block(mx.nd.ones((2, 3)))


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("{s1.0}", "position below 1"),
        ("{s0.2}", "position below 2"),
        ("{v0.6}", "position below 6"),
        ("{1 +}", "lacks operands"),
        ("{1 2}", "gives 2 numbers"),
        ("{what}", "what"),
        ("{1", "has no end"),
    ],
)
def test_damaged_formula(formula, message):
    settings = {"call": "Reshape", "settings": f"shape=({formula},)", "operands": 1}
    with pytest.raises(mx.MXNetError, match=message):
        mx.nd._internal._sized(mx.nd.ones((2, 3)), **settings)
