"""The fine-tuning of GluonNLP's BERT, for the tests and the benchmark."""

import gluonnlp as nlp
import numpy as np

import mxnet as mx
from mxnet import autograd, gluon


def bert(words=30522, size=768, layers=12, heads=12, **options):
    """Without weights. The default sizes are BERT-base's."""
    encoder = nlp.model.BERTEncoder(
        num_layers=layers,
        units=size,
        hidden_size=4 * size,
        max_length=512,
        num_heads=heads,
        dropout=0.1,
    )
    return nlp.model.BERTModel(encoder, words, 2, size, size, **options)


def sentence_pairs(batch_size, length):
    """Words, the sentence that each is in, and the lengths without padding."""
    generator = np.random.RandomState(0)
    words = generator.randint(5, 100, (batch_size, length))
    lengths = generator.randint(length // 2, length + 1, batch_size)
    is_second = np.arange(length) >= lengths[:, None] // 2
    return [mx.nd.array(part, dtype="float32") for part in (words, is_second, lengths)]


class FineTuning:
    """Classifies one batch, with dropout, clipped gradients and BERT's variant of Adam."""

    def __init__(self, batch_size, length, learning_rate=2e-5, **sizes):
        body = bert(use_decoder=False, use_classifier=False, **sizes)
        self.net = nlp.model.BERTClassifier(body, dropout=0.1)
        self.net.initialize(mx.init.Normal(0.02))
        self.net.hybridize(static_alloc=True)
        self.batch = sentence_pairs(batch_size, length)
        self.labels = mx.nd.arange(batch_size) % 2
        self.loss = gluon.loss.SoftmaxCELoss()
        self.loss.hybridize(static_alloc=True)
        settings = {"learning_rate": learning_rate, "wd": 0.01}
        self.parameters = self.net.collect_params()
        self.trainer = gluon.Trainer(self.parameters, "bertadam", settings, update_on_kvstore=False)

    def step(self):
        with autograd.record():
            loss = self.loss(self.net(*self.batch), self.labels).mean()
        loss.backward()
        self.trainer.allreduce_grads()
        nlp.utils.clip_grad_global_norm(self.parameters.values(), 1)
        self.trainer.update(1)
        return loss.asscalar()
