import numpy
import pytest
from d2l import mxnet as d2l

from mxnet import autograd, gluon, npx
from textbook import ENGLISH, VERSE, fit, lesson
from weights import initialize


@pytest.fixture(autouse=True)
def numpy_mode():
    npx.set_np()
    yield
    npx.reset_np()


@pytest.mark.parametrize("name", ["linear_scratch", "linear"])
def test_regression_finds_the_line(name, as_on_mxnet):
    model, data = lesson(name)
    curves = fit(model, data, epochs=4)
    weight, bias = (model.w, model.b) if name == "linear_scratch" else model.get_w_b()
    assert [*weight.asnumpy().ravel(), float(bias)] == pytest.approx([1.5, -2, 0.5], abs=1e-3)
    as_on_mxnet([curves["train_loss"]])


@pytest.mark.parametrize(("name", "epochs"), [("softmax", 2), ("lenet", 3), ("residual", 1)])
def test_classifiers_learn_clothes(name, epochs, as_on_mxnet):
    curves = fit(*lesson(name), epochs)
    assert curves["val_acc"][-1] > 0.65
    as_on_mxnet([curves["train_loss"]], tolerance=0.02)


@pytest.mark.parametrize("name", ["rnn_scratch", "rnn"])
def test_language_models_recite(name, as_on_mxnet):
    model, data = lesson(name)
    curves = fit(model, data, epochs=10)
    assert curves["val_ppl"][-1] < 1.3
    assert model.predict(VERSE[:8], 50, data.vocab) == VERSE[:58]
    as_on_mxnet([curves["train_ppl"][:2]], tolerance=0.02)


def test_attention_translates(as_on_mxnet):
    model, data = lesson("attention")
    curves = fit(model, data, epochs=12)
    batch = data.build(["eight two five one"], [""])
    words, _ = model.predict_step(batch, d2l.cpu(), num_steps=5)
    assert data.tgt_vocab.to_tokens(words[0]) == ["huit", "deux", "cinq", "un", "<eos>"]
    as_on_mxnet([curves["train_loss"][:4]], tolerance=0.02)


def test_transformer_translates(as_on_mxnet):
    model, data = lesson("transformer")
    curves = fit(model, data, epochs=8)
    *inputs, expected = next(iter(data.val_dataloader()))
    assert float(model.accuracy(model(*inputs), expected)) > 0.98
    as_on_mxnet([curves["train_loss"][:2]], tolerance=0.02)


def test_bert_learns_to_fill_gaps(as_on_mxnet):
    counting = [" ".join((ENGLISH * 2)[start : start + 6]) for start in range(8)]
    dataset = d2l._WikiTextDataset([counting] * 40, max_len=16)
    words = len(dataset.vocab)
    net = initialize(d2l.BERTModel(words, 32, 64, 2, 1, dropout=0, max_len=16), gain=0.5)
    trainer = gluon.Trainer(net.collect_params(), "adam", {"learning_rate": 0.01})
    losses = []
    for batch in list(gluon.data.DataLoader(dataset, 70)) * 25:
        with autograd.record():
            shards = [[array] for array in batch]
            gaps, _, total = d2l._get_batch_loss_bert(
                net, gluon.loss.SoftmaxCELoss(), words, *shards
            )
        total[0].backward()
        trainer.step(1)
        losses.append(float(gaps[0]))
    assert losses[-1] < losses[0] / 3
    as_on_mxnet([numpy.array(losses[:4])], tolerance=1e-3)
