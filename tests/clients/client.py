"""A Gluon program for MXNet's own Python package: `train` an MLP, or `infer` with ResNet-50."""

import sys
import time

import mxnet as mx
from mxnet import gluon


def train() -> None:
    mx.random.seed(0)
    files = "data/mnist_data/train-images-idx3-ubyte", "data/mnist_data/train-labels-idx1-ubyte"
    batches = mx.io.MNISTIter(image=files[0], label=files[1], batch_size=100, flat=True)
    net = gluon.nn.HybridSequential()
    net.add(gluon.nn.Dense(128, "relu"), gluon.nn.Dense(64, "relu"), gluon.nn.Dense(10))
    net.initialize(mx.init.Xavier())
    loss = gluon.loss.SoftmaxCELoss()
    net.hybridize(static_alloc=True)
    loss.hybridize(static_alloc=True)
    trainer = gluon.Trainer(net.collect_params(), "sgd", {"learning_rate": 0.1})
    accuracy = mx.metric.Accuracy()
    start = time.perf_counter()
    for step, batch in enumerate(batches):
        with mx.autograd.record():
            scores = net(batch.data[0])
            losses = loss(scores, batch.label[0])
        losses.backward()
        trainer.step(100)
        if step >= 550:
            accuracy.update(batch.label, [scores])
    mx.nd.waitall()
    print(f"rate {60000 / (time.perf_counter() - start):.0f} accuracy {accuracy.get()[1]:.3f}")


def infer() -> None:
    net = gluon.SymbolBlock.imports(
        "data/resnet50-symbol.json", "data", "data/resnet50-0000.params"
    )
    net.hybridize(static_alloc=True, static_shape=True)
    picture = mx.nd.random.normal(shape=(1, 3, 224, 224))
    for count in (3, 10):
        start = time.perf_counter()
        for _ in range(count):
            net(picture).asnumpy()
    print(f"rate {count / (time.perf_counter() - start):.2f}")


{"train": train, "infer": infer}[sys.argv[1]]()
