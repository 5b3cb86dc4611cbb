"""Small sequence models, for the tests here and for `tests/onnx`."""

import mxnet as mx
from mxnet.gluon import HybridBlock, nn, rnn


class LanguageModel(HybridBlock):
    """From tokens (steps, batch) to scores (steps, batch, vocabulary)."""

    def __init__(self, vocabulary, width):
        super().__init__()
        with self.name_scope():
            self.embed = nn.Embedding(vocabulary, width)
            self.lstm = rnn.LSTM(width, num_layers=2, input_size=width, dropout=0.5)
            self.scores = nn.Dense(vocabulary, flatten=False)

    def hybrid_forward(self, F, tokens):
        return self.scores(self.lstm(self.embed(tokens)))


def transformer(vocabulary, width, heads, depth, longest):
    """An encoder of `tokens` (batch, steps), of which the first `lengths` (batch,) count."""
    S = mx.sym

    def dense(x, units, name):
        return S.FullyConnected(x, num_hidden=units, flatten=False, name=name)

    x = S.Embedding(S.var("tokens"), input_dim=vocabulary, output_dim=width, name="embed")
    positions = S.slice_like(S.var("position_weight", shape=(1, longest, width)), x, axes=1)
    x = S.broadcast_add(x, positions).swapaxes(0, 1)
    lengths = S.var("lengths").repeat(heads).expand_dims(1)
    for i in range(depth):
        projections = dense(x, 3 * width, f"qkv{i}")
        scores = S.contrib.interleaved_matmul_selfatt_qk(projections, heads=heads)
        each_row = S.broadcast_like(lengths, scores.sum(2)).astype("int32")
        weights = S.Dropout(S.softmax(scores, each_row, use_length=True), p=0.1)
        attended = S.contrib.interleaved_matmul_selfatt_valatt(projections, weights, heads=heads)
        x = S.LayerNorm(x + dense(attended, width, f"out{i}"), name=f"norm{i}a")
        hidden = S.LeakyReLU(dense(x, 4 * width, f"up{i}"), act_type="gelu")
        x = S.LayerNorm(x + dense(hidden, width, f"down{i}"), name=f"norm{i}b")
    x = x.swapaxes(0, 1)
    return S.Group([x, x.mean(1)])
