"""Pack a folder of images into RecordIO files, and train a classifier from them with Module.

The folder has a subfolder for each class. Each epoch leaves a checkpoint, which
serve_checkpoint.py and fine_tune.py can read.
"""

import argparse
import logging
import random
from pathlib import Path

import mxnet as mx

SIDE, BATCH_SIZE = 32, 16


def pack(items: list[tuple[str, int]], path: Path) -> None:
    """Stores each image file as it is, with its label."""
    records = mx.recordio.MXIndexedRecordIO(str(path.with_suffix(".idx")), str(path), "w")
    for index, (file, label) in enumerate(items):
        header = mx.recordio.IRHeader(flag=0, label=label, id=index, id2=0)
        records.write_idx(index, mx.recordio.pack(header, Path(file).read_bytes()))
    records.close()


def batches(path: Path, augment: bool) -> mx.io.DataIter:
    return mx.io.ImageRecordIter(
        path_imgrec=str(path),
        path_imgidx=str(path.with_suffix(".idx")),
        data_shape=(3, SIDE, SIDE),
        batch_size=BATCH_SIZE,
        resize=SIDE,
        scale=1 / 255,
        shuffle=augment,
        rand_crop=augment,
        rand_mirror=augment,
    )


def make_network(classes: int) -> mx.sym.Symbol:
    x = mx.sym.var("data")
    for filters in (16, 32, 64):
        x = mx.sym.Convolution(x, num_filter=filters, kernel=(3, 3), pad=(1, 1), no_bias=True)
        x = mx.sym.relu(mx.sym.BatchNorm(x, fix_gamma=False))
        x = mx.sym.Pooling(x, pool_type="max", kernel=(2, 2), stride=(2, 2))
    x = mx.sym.FullyConnected(mx.sym.flatten(x, name="features"), num_hidden=classes)
    return mx.sym.SoftmaxOutput(x, name="softmax")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("images", help="a folder with a subfolder for each class")
    parser.add_argument("--output", type=Path, default=Path(), help="folder for what is written")
    parser.add_argument("--epochs", type=int, default=5)
    arguments = parser.parse_args()
    logging.basicConfig(level=logging.INFO, format="%(message)s")
    mx.random.seed(0)

    folder = mx.gluon.data.vision.ImageFolderDataset(arguments.images)
    items = random.Random(0).sample(folder.items, len(folder))
    arguments.output.mkdir(parents=True, exist_ok=True)
    train, validation = arguments.output / "train.rec", arguments.output / "validation.rec"
    pack(items[: len(items) // 5], validation)
    pack(items[len(items) // 5 :], train)

    print("classes:", *folder.synsets)
    mx.mod.Module(make_network(len(folder.synsets))).fit(
        batches(train, augment=True),
        eval_data=batches(validation, augment=False),
        initializer=mx.init.Xavier(),
        optimizer="adam",
        optimizer_params={"learning_rate": 0.002},
        epoch_end_callback=mx.callback.do_checkpoint(str(arguments.output / "model")),
        num_epoch=arguments.epochs,
    )


if __name__ == "__main__":
    main()
