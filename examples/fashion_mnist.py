"""Train a small convolutional network on Fashion-MNIST, export it, and predict with the export.

This is an ordinary MXNet 1.9 script: nothing in it is particular to Glueball. To train on several
processes or machines: mpiexec -n 2 python fashion_mnist.py --kvstore dist_sync
"""

import argparse
import time
from pathlib import Path

import numpy as np
from tqdm import tqdm

import mxnet as mx
from mxnet import autograd, gluon
from mxnet.gluon import nn
from mxnet.gluon.data.vision import FashionMNIST, transforms

CLASSES = "t-shirt trouser pullover dress coat sandal shirt sneaker bag boot".split()  # noqa: SIM905
BATCH_SIZE = 64


def make_network() -> nn.HybridSequential:
    net = nn.HybridSequential()
    with net.name_scope():
        for channels in (16, 32):
            net.add(
                nn.Conv2D(channels, kernel_size=3, padding=1, use_bias=False),
                nn.BatchNorm(),
                nn.Activation("relu"),
                nn.MaxPool2D(2),
            )
        net.add(nn.Dense(128, activation="relu"), nn.Dense(len(CLASSES)))
    return net


def load(root: str, train: bool, workers: int = 1, rank: int = 0) -> gluon.data.DataLoader:
    images = FashionMNIST(root, train=train).transform_first(transforms.ToTensor())
    if workers > 1:  # the shards are of one size, so that all workers take as many steps
        images = images.shard(workers, rank).take(len(images) // workers)
    return gluon.data.DataLoader(images, BATCH_SIZE, shuffle=train)


def accuracy(net: gluon.Block, batches: gluon.data.DataLoader, ctx: mx.Context) -> float:
    metric = mx.metric.Accuracy()
    for images, labels in batches:
        metric.update([labels], [net(images.as_in_context(ctx))])
    return metric.get()[1]


def train(net: gluon.Block, root: str, epochs: int, store: mx.kv.KVStore, ctx: mx.Context) -> None:
    train_batches = load(root, train=True, workers=store.num_workers, rank=store.rank)
    test_batches = load(root, train=False)
    # An update sums a batch from every worker, or else each worker's batch is an update.
    workers_per_update = 1 if "async" in store.type else store.num_workers
    updates = epochs * len(train_batches) * store.num_workers // workers_per_update
    cross_entropy = gluon.loss.SoftmaxCrossEntropyLoss()
    schedule = mx.lr_scheduler.CosineScheduler(updates, base_lr=0.002)
    trainer = gluon.Trainer(
        net.collect_params(), "adam", {"learning_rate": 0.002, "lr_scheduler": schedule}, store
    )
    start = time.perf_counter()
    for epoch in range(1, epochs + 1):
        total_loss = 0.0
        is_quiet = store.rank > 0 or None  # None shows the bar only on a terminal
        for images, labels in tqdm(train_batches, f"epoch {epoch}", leave=False, disable=is_quiet):
            with autograd.record():
                loss = cross_entropy(net(images.as_in_context(ctx)), labels.as_in_context(ctx))
            loss.backward()
            trainer.step(images.shape[0] * workers_per_update)
            total_loss += loss.mean().asscalar()
        if store.rank > 0:
            continue
        score = accuracy(net, test_batches, ctx)
        print(
            f"epoch {epoch}: loss {total_loss / len(train_batches):.3f}, "
            f"test accuracy {score:.1%}, {time.perf_counter() - start:.1f} s"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", default="~/.mxnet/datasets/fashion-mnist", help="data folder")
    parser.add_argument("--output", type=Path, default=Path(), help="folder for the exported model")
    parser.add_argument("--epochs", type=int, default=3)
    parser.add_argument("--kvstore", default="local", help="such as dist_sync or dist_async")
    parser.add_argument("--gpu", action="store_true", help="use the first GPU")
    arguments = parser.parse_args()
    ctx = mx.gpu() if arguments.gpu else mx.cpu()
    store = mx.kv.create(arguments.kvstore)
    mx.random.seed(0)
    np.random.seed(0)  # DataLoader shuffles with NumPy's generator

    net = make_network()
    net.initialize(mx.init.Xavier(), ctx)
    net.hybridize(static_alloc=True, static_shape=True)
    train(net, arguments.data, arguments.epochs, store, ctx)
    if store.rank > 0:
        return

    arguments.output.mkdir(parents=True, exist_ok=True)
    prefix = str(arguments.output / "fashion")
    net.export(prefix)
    loaded = nn.SymbolBlock.imports(f"{prefix}-symbol.json", ["data"], f"{prefix}-0000.params", ctx)
    test_batches = load(arguments.data, train=False)
    print(f"loaded {prefix}-symbol.json: test accuracy {accuracy(loaded, test_batches, ctx):.1%}")

    images, labels = next(iter(test_batches))
    guesses = loaded(images[:5].as_in_context(ctx)).argmax(axis=1)
    for guess, label in zip(guesses.asnumpy(), labels.asnumpy()):
        print(f"  predicted {CLASSES[int(guess)]:<9} actual {CLASSES[int(label)]}")


if __name__ == "__main__":
    main()
