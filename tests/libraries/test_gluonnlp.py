import gluonnlp as nlp
import numpy as np
import pytest

import mxnet as mx
from language import FineTuning, bert, sentence_pairs
from mxnet import autograd, gluon
from results import assert_close, to_numpy

TINY = {"words": 100, "size": 32, "layers": 2, "heads": 4}
WORDS = 20
COUNTING = mx.nd.array((np.arange(9)[:, None] + 3 * np.arange(6)) % WORDS)  # time by batch


def losses_of_training(net, loss, steps=30):
    trainer = gluon.Trainer(net.collect_params(), "adam", {"learning_rate": 0.03})
    losses = []
    for _ in range(steps):
        with autograd.record():
            value = loss().mean()
        value.backward()
        trainer.step(1)
        losses.append(value.asscalar())
    assert losses[-1] < losses[0] * 0.7
    return np.array(losses)


def test_bert_agrees_eager_hybridized_and_exported(tmp_path, as_on_mxnet):
    net, inputs = bert(**TINY), [*sentence_pairs(3, 12), mx.nd.array([[0, 2], [1, 3], [4, 5]])]
    net.initialize(mx.init.Normal(0.1))
    eager = to_numpy(net(*inputs))
    net.hybridize()
    assert_close(to_numpy(net(*inputs)), eager)
    net.export(str(tmp_path / "bert"))
    files, names = f"{tmp_path}/bert-", [f"data{index}" for index in range(4)]
    imported = gluon.SymbolBlock.imports(files + "symbol.json", names, files + "0000.params")
    assert_close(to_numpy(imported(*inputs)), eager)
    as_on_mxnet(eager)


def test_bert_is_fine_tuned(as_on_mxnet):
    training = FineTuning(batch_size=8, length=12, learning_rate=1e-3, **TINY)
    losses = np.array([training.step() for _ in range(40)])
    assert losses[-1] < losses[0] / 2
    as_on_mxnet([losses], tolerance=1e-3)


@pytest.mark.parametrize("kind", ["StandardRNN", "AWDRNN"])
def test_language_models_learn_to_count(kind, as_on_mxnet):
    rates = [
        "dropout",
        *(["weight_drop", "drop_h", "drop_i", "drop_e"] if kind == "AWDRNN" else []),
    ]
    model = getattr(nlp.model, kind)
    net = model("lstm", WORDS, 16, 16, 1, tie_weights=True, **dict.fromkeys(rates, 0.1))
    net.initialize(mx.init.Xavier())
    loss = gluon.loss.SoftmaxCELoss()
    losses = losses_of_training(net, lambda: loss(net(COUNTING[:-1])[0], COUNTING[1:]), steps=60)
    as_on_mxnet([losses], tolerance=1e-3)


@pytest.mark.parametrize("sampler", ["BeamSearchSampler", "HybridBeamSearchSampler"])
def test_beam_search(sampler, as_on_mxnet):
    class Decoder(gluon.HybridBlock):
        def __init__(self):
            super().__init__()
            self.embedding = gluon.nn.Embedding(WORDS, 8)
            self.cell = gluon.rnn.GRUCell(8, input_size=8)
            self.output = gluon.nn.Dense(WORDS, in_units=8)

        def hybrid_forward(self, F, words, states):
            hidden, states = self.cell(self.embedding(words), states)
            return self.output(hidden).log_softmax(), states

    decoder = Decoder()
    decoder.initialize(mx.init.Normal(1))
    options = {"batch_size": 2, "vocab_size": WORDS} if "Hybrid" in sampler else {}
    search = getattr(nlp.model, sampler)(
        beam_size=3, decoder=decoder, eos_id=0, max_length=6, **options
    )
    words, scores, lengths = to_numpy(search(mx.nd.array([1, 2]), decoder.cell.begin_state(2)))
    assert (words[:, :, 0] == [[1], [2]]).all() and (np.diff(scores) <= 0).all()
    as_on_mxnet([words, scores, lengths])


def test_a_transformer_trains_with_smoothed_labels(as_on_mxnet):
    encoder, decoder, one_step = nlp.model.transformer.get_transformer_encoder_decoder(
        num_layers=1, num_heads=2, units=16, hidden_size=32, dropout=0.1
    )
    vocabulary = nlp.Vocab(nlp.data.count_tokens(map(str, range(WORDS - 4))))
    net = nlp.model.translation.NMTModel(
        vocabulary, vocabulary, encoder, decoder, one_step, embed_size=16
    )
    net.initialize(mx.init.Xavier())
    net.hybridize()
    text, lengths = COUNTING.T, mx.nd.array([8, 8, 7, 6, 5, 4])
    labels = nlp.loss.LabelSmoothing(units=WORDS)(text[:, 1:])
    masked = nlp.loss.MaskedSoftmaxCELoss(sparse_label=False)

    def loss():
        return masked(net(text, text[:, :-1], lengths, lengths)[0], labels, lengths)

    as_on_mxnet([losses_of_training(net, loss, steps=15)], tolerance=1e-3)


def test_elmo(as_on_mxnet):
    net = nlp.model.ELMoBiLM(
        "lstmpc",
        output_size=8,
        filters=[[1, 4], [2, 8]],
        char_embed_size=4,
        char_vocab_size=262,
        num_highway=1,
        conv_layer_activation="relu",
        max_chars_per_token=10,
        input_size=8,
        hidden_size=16,
        proj_size=8,
        num_layers=2,
        cell_clip=3,
        proj_clip=3,
    )
    net.initialize(mx.init.Normal(0.3))
    characters = mx.nd.array(np.random.randint(1, 262, (2, 5, 10)))
    state, mask = (
        net.begin_state(mx.nd.zeros, batch_size=2),
        mx.nd.array([[1] * 5, [1] * 3 + [0] * 2]),
    )
    outputs = to_numpy(net(characters, state, mask)[0])
    assert [output.shape for output in outputs] == [(2, 5, 16)] * 3
    as_on_mxnet(outputs)


def test_text_is_bucketed_and_padded_by_workers():
    texts = [list(range(1, 2 + index % 9)) for index in range(40)]
    sampler = nlp.data.FixedBucketSampler(list(map(len, texts)), batch_size=4, num_buckets=3)
    pad = nlp.data.batchify.Pad(pad_val=0, ret_length=True)
    loader = nlp.data.ShardedDataLoader(
        texts, batch_sampler=sampler, batchify_fn=pad, num_workers=2
    )
    rows = [
        row[:length].tolist() for batch in loader for row, length in zip(*to_numpy(list(batch)))
    ]
    assert sorted(rows) == sorted(texts)
