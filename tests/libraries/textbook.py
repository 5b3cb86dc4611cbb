"""Models and trainers of d2l on local data, for the tests and the benchmark.

They need `npx.set_np()`. Each lesson gives a model with seeded weights, and its data.
"""

import gzip
import random
from pathlib import Path

import numpy
from d2l import mxnet as d2l

from mxnet import gluon, np
from mxnet.gluon import nn
from mxnet.gluon.data.vision import transforms
from weights import initialize, noise

FASHION_MNIST = Path("/usr/share/datasets/fashion-mnist")
ENGLISH = ("one", "two", "three", "four", "five", "six", "seven", "eight")
FRENCH = ("un", "deux", "trois", "quatre", "cinq", "six", "sept", "huit")
RECURRENT = (d2l.RNNLMScratch, d2l.Seq2Seq)
VERSE = "a heron waits by the weir while the river carries leaves down to the sea "


class Clothes(d2l.FashionMNIST):
    """Part of Debian's Fashion-MNIST. MXNet's own reader rejects those files' checksums."""

    def __init__(self):
        d2l.DataModule.__init__(self, num_workers=0)
        self.batch_size = 32
        self.train, self.val = self._read("train", 6400), self._read("t10k", 1024)

    @staticmethod
    def _read(part, count):
        def values(name, header, size):
            with gzip.open(FASHION_MNIST / f"{part}-{name}-ubyte.gz") as file:
                return numpy.frombuffer(file.read(header + count * size), "uint8", offset=header)

        images = np.array(values("images-idx3", 16, 28 * 28).reshape(-1, 28, 28, 1), dtype="uint8")
        dataset = gluon.data.ArrayDataset(images, values("labels-idx1", 8, 1).astype("int32"))
        return dataset.transform_first(
            transforms.Compose([transforms.Resize((28, 28)), transforms.ToTensor()])
        )


class Verse(d2l.TimeMachine):
    def _download(self):
        return VERSE * 40


class Numbers(d2l.MTFraEng):
    """Runs of English numbers, to be put into French."""

    def _download(self):
        choose = random.Random(0)
        runs = [choose.choices(range(8), k=choose.randint(2, 5)) for _ in range(1200)]
        return "\n".join(
            "\t".join(" ".join(words[i] for i in run) for words in (ENGLISH, FRENCH))
            for run in runs
        )


class GruDecoder(d2l.Decoder):
    """Runs a GRU over the words so far, and then attends to the source from each of its states."""

    def __init__(self, words, width):
        super().__init__()
        self.embed, self.gru = nn.Embedding(words, width), d2l.GRU(width, num_layers=1)
        self.attend = d2l.AdditiveAttention(width, dropout=0)
        self.score = nn.Dense(words, flatten=False)

    def init_state(self, encoded, lengths):
        return encoded[0].swapaxes(0, 1), encoded[1], lengths

    def forward(self, words, state):
        source, hidden, lengths = state
        queries, hidden = self.gru(self.embed(words.T), hidden)
        queries = queries.swapaxes(0, 1)
        attended = self.attend(queries, source, source, lengths)
        return self.score(np.concatenate([queries, attended], -1)), (source, hidden, lengths)


class PositionDecoder(d2l.Decoder):
    """Finds each word by attending to the source from its position alone."""

    def __init__(self, words, width):
        super().__init__()
        self.positions = d2l.PositionalEncoding(width, dropout=0)
        self.attend = d2l.MultiHeadAttention(width, num_heads=4, dropout=0)
        self.norm, self.score = d2l.AddNorm(dropout=0), d2l.PositionWiseFFN(width, words)

    def init_state(self, encoded, lengths):
        return encoded, lengths

    def forward(self, words, state):
        source, lengths = state
        queries = self.positions(np.zeros((*words.shape, source.shape[-1])))
        return self.score(self.norm(queries, self.attend(queries, source, source, lengths))), state


def _regression(model):
    data = d2l.SyntheticRegressionData(w=np.array([1.5, -2.0]), b=0.5)
    data.X = np.array(noise(data.X.shape))
    data.y = np.dot(data.X, data.w.reshape(-1, 1)) + data.b
    return model, data


def _residual():
    model = d2l.LeNet(lr=0.05)
    model.net = nn.Sequential()
    model.net.add(nn.Conv2D(16, 5, strides=2), d2l.Residual(16))
    model.net.add(d2l.ResNeXtBlock(32, groups=8, bot_mul=1, use_1x1conv=True, strides=2))
    model.net.add(nn.AvgPool2D(2), nn.Dense(10))
    return model, Clothes()


def _language(make_model, rnn):
    data = Verse(batch_size=128, num_steps=32, num_train=2048, num_val=256)
    words = len(data.vocab)
    return make_model(rnn(words), words, lr=1), data


def _translation(encoder, decoder):
    data = Numbers(batch_size=64, num_steps=6, num_train=1024, num_val=128)
    parts = encoder(len(data.src_vocab)), decoder(len(data.tgt_vocab), 64)
    return d2l.Seq2Seq(*parts, tgt_pad=data.tgt_vocab["<pad>"], lr=0.005), data


LESSONS = {
    "linear_scratch": lambda: _regression(d2l.LinearRegressionScratch(2, lr=0.3)),
    "linear": lambda: _regression(d2l.LinearRegression(lr=0.3)),
    "softmax": lambda: (d2l.SoftmaxRegression(10, lr=0.05), Clothes()),
    "lenet": lambda: (d2l.LeNet(lr=0.5), Clothes()),
    "residual": _residual,
    "rnn_scratch": lambda: _language(d2l.RNNLMScratch, lambda words: d2l.RNNScratch(words, 64)),
    "rnn": lambda: _language(d2l.RNNLM, lambda _: d2l.RNN(64)),
    "attention": lambda: _translation(lambda n: d2l.Seq2SeqEncoder(n, 64, 64, 1), GruDecoder),
    "transformer": lambda: _translation(
        lambda n: d2l.TransformerEncoder(n, 64, 128, 4, 2, dropout=0), PositionDecoder
    ),
}


def lesson(name):
    model, data = LESSONS[name]()
    # LeNet's sigmoids learn slowly from small weights.
    initialize(model, gain=2 if name == "lenet" else 0.5)
    for seed, array in enumerate(model.get_scratch_params()):
        array[:] = np.array(noise(array.shape, 10_000 * seed) / 10)
    model.board.display = False
    return model, data


def fit(model, data, epochs):
    """Trains, and gives each curve that d2l would plot, such as "val_loss"."""
    d2l.Trainer(epochs, gradient_clip_val=int(isinstance(model, RECURRENT))).fit(model, data)
    curves = model.board.data.items()
    return {name: numpy.array([p.y for p in points], "float32") for name, points in curves}
