"""The published weights must be downloaded, so small networks with the same outputs stand in."""

import numpy as np
import pytest
from insightface.app import FaceAnalysis
from insightface.model_zoo import face_detection, face_genderage, face_recognition, model_zoo
from matplotlib import cbook

import mxnet as mx
from mxnet import sym


def block(data, stride=2):
    data = sym.Convolution(data, kernel=(3, 3), pad=(1, 1), stride=(stride, stride), num_filter=8)
    return sym.LeakyReLU(sym.BatchNorm(data, fix_gamma=False), act_type="prelu")


def eighth():
    return block(block(block((sym.var("data") - 127.5) / 128)))


def detector():
    """A pyramid with two anchors at each place: their scores, boxes and five landmarks."""
    levels = [eighth()]
    for _ in range(2):
        levels.insert(0, block(levels[0]))
    outputs, above = [], None
    for level in levels:
        if above is not None:
            larger = sym.UpSampling(above, scale=2, sample_type="nearest")
            level = block(level + sym.Crop(larger, level), stride=1)
        above = level
        scores, *places = (sym.Convolution(level, kernel=(1, 1), num_filter=n) for n in (4, 8, 20))
        scores = sym.SoftmaxActivation(scores.reshape((0, 2, -1, 0)), mode="channel")
        outputs += [scores.reshape((0, 4, -1, 0)), *places]
    return sym.Group(outputs)


def describer(size):
    features = sym.FullyConnected(sym.Dropout(block(eighth()), p=0.4), num_hidden=size)
    return sym.BatchNorm(features, name="fc1")


def saved(symbol, prefix):
    module = mx.mod.Module(symbol, label_names=None)
    module.bind([("data", (1, 3, 112, 112))], for_training=False)
    module.init_params(mx.init.Xavier(magnitude=6))
    module.save_checkpoint(str(prefix), 0)
    return f"{prefix}-0000.params"


@pytest.mark.parametrize("scale", [0.25, 0.33])
def test_faces_are_detected_aligned_and_described(scale, tmp_path, monkeypatch, as_on_mxnet):
    models = {
        "boxes": face_detection.FaceDetector(saved(detector(), tmp_path / "boxes"), "net3"),
        "who": face_recognition.FaceRecognition("", True, saved(describer(64), tmp_path / "who")),
        "age": face_genderage.FaceGenderage("", True, saved(describer(202), tmp_path / "age")),
    }
    monkeypatch.setattr(model_zoo, "get_model", models.get)
    analysis = FaceAnalysis(*models)
    analysis.prepare(ctx_id=-1)
    portrait = mx.image.imread(str(cbook.get_sample_data("grace_hopper.jpg", asfileobj=False)))
    faces = analysis.get(portrait.asnumpy(), det_thresh=0.5, det_scale=scale, max_num=5)
    assert len(faces) == 5
    fields = ("bbox", "landmark", "det_score", "embedding", "age")
    results = [np.array([getattr(face, field) for face in faces], float) for field in fields]
    as_on_mxnet(results, tolerance=1e-3)
