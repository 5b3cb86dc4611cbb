"""Train an LSTM to predict the next character of a text, and let it write some of its own."""

import argparse
import math
from pathlib import Path
from typing import Any

import mxnet as mx
from mxnet import autograd, gluon, nd

BATCH_SIZE, STEPS, WIDTH = 16, 32, 128


class LanguageModel(gluon.HybridBlock):
    """Takes characters by time and batch, and a state. Gives the next ones' logits, and a state."""

    def __init__(self, alphabet_size: int) -> None:
        super().__init__()
        with self.name_scope():
            self.embed = gluon.nn.Embedding(alphabet_size, 32)
            self.lstm = gluon.rnn.LSTM(WIDTH)
            self.score = gluon.nn.Dense(alphabet_size, flatten=False)

    def hybrid_forward(self, F: Any, characters: Any, state: list[Any]) -> tuple[Any, list[Any]]:
        hidden, state = self.lstm(self.embed(characters), state)
        return self.score(hidden), state


def train(net: LanguageModel, codes: list[int], epochs: int) -> None:
    # Each column is a stretch of the text, so the state carries over from one batch to the next.
    rows = len(codes) // BATCH_SIZE
    columns = nd.array(codes[: rows * BATCH_SIZE]).reshape((BATCH_SIZE, rows)).T
    cross_entropy = gluon.loss.SoftmaxCrossEntropyLoss()
    trainer = gluon.Trainer(net.collect_params(), "adam", {"learning_rate": 0.01})
    for epoch in range(1, epochs + 1):
        state, losses = net.lstm.begin_state(BATCH_SIZE), []
        for start in range(0, rows - STEPS, STEPS):
            window = columns[start : start + STEPS + 1]
            with autograd.record():
                logits, state = net(window[:-1], [part.detach() for part in state])
                loss = cross_entropy(logits, window[1:]).mean()
            loss.backward()
            gluon.utils.clip_global_norm([p.grad() for p in net.collect_params().values()], 1)
            trainer.step(1)
            losses.append(loss.asscalar())
        print(f"epoch {epoch}: perplexity {math.exp(sum(losses) / len(losses)):.2f}")


def continuation(net: LanguageModel, prompt: list[int], length: int) -> list[int]:
    codes, state, written = nd.array(prompt).reshape((-1, 1)), net.lstm.begin_state(1), []
    for _ in range(length):
        logits, state = net(codes, state)
        codes = nd.random.multinomial(nd.softmax(logits[-1:], temperature=0.5)).astype("float32")
        written.append(int(codes.asscalar()))
    return written


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("text", type=Path, help="a file in UTF-8")
    parser.add_argument("--epochs", type=int, default=10)
    parser.add_argument("--length", type=int, default=300, help="how many characters to write")
    arguments = parser.parse_args()
    mx.random.seed(0)

    text = arguments.text.read_text(encoding="utf-8-sig")
    if len(text) < BATCH_SIZE * (STEPS + 1):
        parser.error(f"the text needs {BATCH_SIZE * (STEPS + 1)} characters, and has {len(text)}")
    alphabet = sorted(set(text))
    code_of = {character: code for code, character in enumerate(alphabet)}
    codes = [code_of[character] for character in text]

    net = LanguageModel(len(alphabet))
    net.initialize(mx.init.Xavier())
    net.hybridize()
    train(net, codes, arguments.epochs)
    written = continuation(net, codes[:STEPS], arguments.length)
    print(text[:STEPS] + "".join(alphabet[code] for code in written))


if __name__ == "__main__":
    main()
