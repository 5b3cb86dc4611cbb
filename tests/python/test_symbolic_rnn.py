"""The cells and the sentence iterator of `mx.rnn`."""

import numpy as np
import pytest

import mxnet as mx
from mxnet import nd, sym
from seeds import SEED

DATA = np.random.RandomState(SEED).uniform(-1, 1, (2, 3, 4)).astype("float32")


def run(cell, params=None, data=DATA, is_train=False):
    """The outputs for a batch-major sequence, and the weights, which are random by default."""
    outputs, _ = cell.unroll(data.shape[1], sym.var("data"), merge_outputs=True)
    executor = outputs.simple_bind(mx.cpu(), "null", data=data.shape)
    if params is None:
        random = np.random.RandomState(SEED + 1)
        shapes = {name: array.shape for name, array in executor.arg_dict.items() if name != "data"}
        params = {name: nd.array(random.uniform(-1, 1, shape)) for name, shape in shapes.items()}
    executor.copy_params_from(params)
    return executor.forward(is_train, data=data)[0].asnumpy(), params


@pytest.mark.parametrize("mode", ["rnn_relu", "rnn_tanh", "lstm", "gru"])
@pytest.mark.parametrize("bidirectional", [False, True])
def test_stepped_cells_agree_with_the_fused_operator(mode, bidirectional, tmp_path):
    fused = mx.rnn.FusedRNNCell(5, 2, mode, bidirectional, dropout=0.5)
    want, params = run(fused)
    mx.rnn.save_rnn_checkpoint(fused, str(tmp_path / "rnn"), 1, sym.var("unused"), params, {})
    stack = fused.unfuse()
    got, stepped = run(stack, mx.rnn.load_rnn_checkpoint(stack, str(tmp_path / "rnn"), 1)[1])
    np.testing.assert_allclose(got, want, rtol=1e-4, atol=1e-5)
    (vector,) = fused.pack_weights(stack.unpack_weights(stepped)).values()
    np.testing.assert_array_equal(vector.asnumpy(), params[f"{mode}_parameters"].asnumpy())


@pytest.mark.parametrize("kind", ["RNN", "LSTM", "GRU"])
def test_convolutional_cells_on_one_pixel_are_the_plain_ones(kind):
    want, params = run(getattr(mx.rnn, f"{kind}Cell")(5, prefix="c_"))
    windows = {"h2h_kernel": (1, 1), "i2h_kernel": (1, 1), "i2h_pad": (0, 0)}
    cell = getattr(mx.rnn, f"Conv{kind}Cell")(
        (2, 4, 1, 1), 5, **windows, activation="tanh", prefix="c_"
    )
    kernels = {k: v.reshape(0, 0, 1, 1) if v.ndim == 2 else v for k, v in params.items()}
    got, _ = run(cell, kernels, DATA[..., None, None])
    np.testing.assert_allclose(got[..., 0, 0], want, rtol=1e-4, atol=1e-6)


def test_residual_and_zoneout():
    plain, params = run(mx.rnn.GRUCell(4))
    residual, _ = run(mx.rnn.ResidualCell(mx.rnn.GRUCell(4)), params)
    np.testing.assert_allclose(residual, plain + DATA, atol=1e-6)
    mx.random.seed(SEED)
    zoned, _ = run(mx.rnn.ZoneoutCell(mx.rnn.GRUCell(4), 0.5), params, is_train=True)
    is_new = np.isclose(zoned, plain)
    assert 0 < is_new.mean() < 1
    assert (is_new[:, 1:] | (zoned[:, 1:] == zoned[:, :-1])).all()


def test_the_forget_gate_starts_open():
    outputs, _ = mx.rnn.LSTMCell(2, forget_bias=3).unroll(1, sym.var("data"), merge_outputs=True)
    module = mx.mod.Module(outputs, label_names=None)
    module.bind([("data", (1, 1, 4))])
    module.init_params()
    assert module.get_params()[0]["lstm_i2h_bias"].asnumpy().tolist() == [0, 0, 3, 3, 0, 0, 0, 0]


def test_words_get_unused_numbers():
    coded, vocab = mx.rnn.encode_sentences(["ab", "bc"], invalid_label=1)
    assert (coded, vocab) == ([[0, 2], [2, 3]], {"\n": 1, "a": 0, "b": 2, "c": 3})
    assert mx.rnn.encode_sentences(["axy"], vocab, unknown_token="?")[0] == [[0, 4, 4]]
    with pytest.raises(AssertionError, match="'z' is not in the vocabulary"):
        mx.rnn.encode_sentences(["z"], vocab)


def test_sentences_are_padded_to_their_bucket():
    with pytest.warns(UserWarning, match="1 sentences are longer"):
        batches = mx.rnn.BucketSentenceIter([[1], [2, 3, 4], [0] * 9], 1, [2, 4], layout="TN")
    seen = {b.bucket_key: [x[0].asnumpy().T.tolist() for x in (b.data, b.label)] for b in batches}
    assert seen == {2: [[[1, -1]], [[-1, -1]]], 4: [[[2, 3, 4, -1]], [[3, 4, -1, -1]]]}
    assert batches.provide_data[0].shape == (4, 1)
