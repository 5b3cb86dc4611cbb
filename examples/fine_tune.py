"""Teach a trained image classifier new classes, from a folder with a subfolder for each.

The network is cut after a layer and given a new last one, which learns ten times as fast as the
rest. It gets pixels in [0, 1]: change `prepare` if it was trained on others.
"""

import argparse

import numpy as np

import mxnet as mx
from mxnet import autograd, gluon
from mxnet.gluon.data.vision import ImageFolderDataset, transforms

BATCH_SIZE = 32


def load_features(prefix: str, epoch: int, layer: str) -> gluon.SymbolBlock:
    layers = mx.sym.load(f"{prefix}-symbol.json").get_internals()
    features = gluon.SymbolBlock(layers[f"{layer}_output"], mx.sym.var("data"))
    features.collect_params().load(f"{prefix}-{epoch:04d}.params", ignore_extra=True)
    features.collect_params().setattr("lr_mult", 0.1)
    return features


def prepare(side: int) -> gluon.Block:
    return transforms.Compose(
        [
            transforms.Resize(side, keep_ratio=True),
            transforms.CenterCrop(side),
            transforms.ToTensor(),
        ]
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("prefix", help="of PREFIX-symbol.json and PREFIX-EPOCH.params")
    parser.add_argument("epoch", type=int)
    parser.add_argument("images", help="a folder with a subfolder for each class")
    parser.add_argument("--layer", default="features", help="the name of the last layer to keep")
    parser.add_argument("--side", type=int, default=32, help="of the network's input, in pixels")
    parser.add_argument("--epochs", type=int, default=5)
    parser.add_argument("--output", default="tuned", help="prefix of the exported network")
    arguments = parser.parse_args()
    mx.random.seed(0)
    np.random.seed(0)  # DataLoader shuffles with NumPy's generator

    folder = ImageFolderDataset(arguments.images)
    images = folder.transform_first(prepare(arguments.side))
    order = np.random.permutation(len(images)).tolist()
    held_out, rest = order[: len(order) // 5], order[len(order) // 5 :]
    train = gluon.data.DataLoader([images[i] for i in rest], BATCH_SIZE, shuffle=True)
    validation = gluon.data.DataLoader([images[i] for i in held_out], BATCH_SIZE)

    head = gluon.nn.Dense(len(folder.synsets))
    head.initialize(mx.init.Xavier())
    net = gluon.nn.HybridSequential()
    net.add(load_features(arguments.prefix, arguments.epoch, arguments.layer), head)
    net.hybridize()

    cross_entropy = gluon.loss.SoftmaxCrossEntropyLoss()
    trainer = gluon.Trainer(net.collect_params(), "adam", {"learning_rate": 0.003})
    for epoch in range(1, arguments.epochs + 1):
        for batch, labels in train:
            with autograd.record():
                loss = cross_entropy(net(batch), labels)
            loss.backward()
            trainer.step(len(labels))
        accuracy = mx.metric.Accuracy()
        for batch, labels in validation:
            accuracy.update([labels], [net(batch)])
        print(f"epoch {epoch}: validation accuracy {accuracy.get()[1]:.1%}")

    net.export(arguments.output)
    print(f"wrote {arguments.output}-symbol.json, for the classes:", *folder.synsets)


if __name__ == "__main__":
    main()
