import shutil
from argparse import Namespace
from pathlib import Path

import cnocr
import numpy as np
import pytest
from cnocr.data_utils.data_iter import GrayImageIter
from cnocr.fit.ctc_metrics import CtcMetrics
from cnocr.fit.fit import fit
from cnocr.hyperparams.cn_hyperparams import CnHyperparams
from cnocr.symbols.crnn import gen_network
from PIL import Image, ImageDraw

import mxnet as mx

LINES = ["2718", "31415 92"]


def picture(lines, width):
    image = Image.new("RGB", (width // 2, 16 * len(lines)), "white")
    for row, line in enumerate(lines):
        ImageDraw.Draw(image).text((2, 16 * row + 2), line, "black")
    return np.array(image.resize((width, 32 * len(lines))))


def batches(folder, settings):
    records = mx.recordio.MXIndexedRecordIO(f"{folder}/lines.idx", f"{folder}/lines.rec", "w")
    for index, line in enumerate(LINES):
        label = np.zeros(settings.num_label, "float32")
        label[: len(line)] = [ord(letter) for letter in line]
        header = mx.recordio.IRHeader(0, label, index, 0)
        pixels = picture([line], settings.img_width)
        records.write_idx(index, mx.recordio.pack_img(header, pixels, quality=3, img_fmt=".png"))
    records.close()
    files = {"path_imgrec": f"{folder}/lines.rec", "path_imgidx": f"{folder}/lines.idx"}
    shape = (3, settings.img_height, settings.img_width)
    return GrayImageIter(len(LINES), shape, label_width=settings.num_label, aug_list=[], **files)


@pytest.mark.parametrize("name", ["conv-lite-fc", "densenet-lite-gru", "densenet-lite-s-fc"])
def test_a_model_is_trained_and_then_reads_a_page(name, tmp_path, as_on_mxnet):
    settings = CnHyperparams()
    settings._batch_size, settings._num_epoch, settings._img_width = len(LINES), 3, 112
    settings.optimizer, settings._learning_rate = "sgd", 1e-4
    settings._num_label = 10
    network, settings = gen_network(name, settings)
    folder = tmp_path / cnocr.MODEL_VERSION / name
    folder.mkdir(parents=True)
    shutil.copy(Path(cnocr.__file__).with_name("label_cn.txt"), folder)
    losses = []

    class Metrics(CtcMetrics):
        def accuracy(self, label, probabilities):
            mx.nd.waitall()  # or MXNet's fit may undo the last update of BatchNorm's statistics
            losses.append(-np.log(probabilities[:, 0]).mean())  # it learns the blank first
            return super().accuracy(label, probabilities)

    prefix = f"{folder}/{cnocr.CnOcr.MODEL_FILE_PREFIX}-{name}"
    arguments = Namespace(gpu=0, prefix=prefix, load_epoch=None)
    fit(
        network,
        batches(tmp_path, settings),
        None,
        Metrics(settings.seq_length),
        arguments,
        settings,
    )
    assert losses[-1] < losses[0]

    reader = cnocr.CnOcr(name, model_epoch=3, root=str(tmp_path), name="reader_")
    assert len(reader.ocr(picture(LINES, 160))) == len(LINES)
    line = reader._preprocess_img_array(picture(LINES[:1], 96))
    as_on_mxnet([np.array(losses), reader._predict(mx.nd.array([line]))], tolerance=1e-3)
