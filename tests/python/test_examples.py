"""Runs the scripts in examples/ as a user would, on small generated data."""

import json
import os
import re
import runpy
import subprocess
import sys
from http.client import HTTPConnection
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import mxnet as mx
from seeds import SEED

EXAMPLES = Path(__file__).parents[2] / "examples"
ENVIRONMENT = {**os.environ, "PYTHONPATH": str(Path(mx.__file__).parents[1])}


def start(example, *arguments):
    command = [sys.executable, EXAMPLES / f"{example}.py", *map(str, arguments)]
    return subprocess.Popen(
        command, env=ENVIRONMENT, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    )


def run(example, *arguments):
    with start(example, *arguments) as process:
        printed = process.stdout.read()
    assert process.returncode == 0, printed
    return printed


def tinted_images(folder, tints):
    generator = np.random.RandomState(SEED)
    for name, tint in tints.items():
        (folder / name).mkdir(parents=True)
        for index in range(80):
            pixels = generator.randint(100, size=(36, 40, 3)) + tint
            Image.fromarray(pixels.astype("uint8")).save(folder / name / f"{index}.png")
    return folder


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    """The folder with a checkpoint and its images, and what its training printed."""
    folder = tmp_path_factory.mktemp("trained")
    images = tinted_images(folder / "images", {"blue": (0, 0, 120), "red": (120, 0, 0)})
    return folder, run("train_from_recordio", images, "--output", folder)


def test_training_from_recordio(trained):
    folder, printed = trained
    assert float(re.findall(r"Validation-accuracy=(\S+)", printed)[-1]) > 0.95
    assert len(mx.gluon.data.RecordFileDataset(str(folder / "train.rec"))) == 128


def test_fine_tuning(trained, tmp_path):
    tints = {"green": (0, 120, 0), "purple": (100, 0, 100), "yellow": (120, 120, 0)}
    images, tuned = tinted_images(tmp_path / "images", tints), tmp_path / "tuned"
    printed = run("fine_tune", trained[0] / "model", 5, images, "--output", tuned)
    assert float(re.findall(r"accuracy (\S+)%", printed)[-1]) > 95
    net = mx.gluon.SymbolBlock.imports(f"{tuned}-symbol.json", "data", f"{tuned}-0000.params")
    yellow = mx.nd.image.to_tensor(mx.image.imread(str(images / "yellow/0.png"))[:32, :32])
    assert net(yellow.expand_dims(0)).argmax(axis=1).asscalar() == 2


def test_classifying_with_weights_from_pytorch():
    """tests/pytorch runs it on the real weights."""
    example = runpy.run_path(str(EXAMPLES / "classify_photo.py"))
    names = ("layer2.1.bn2.weight", "layer4.0.downsample.1.running_var", "conv1.weight", "fc.bias")
    assert [*map(example["zoo_path"], names)] == [
        "features.5.1.body.4.gamma",
        "features.7.0.downsample.1.running_var",
        "features.0.weight",
        "output.bias",
    ]


def test_serving(trained):
    def post(body):
        connection = HTTPConnection("127.0.0.1", port, timeout=60)
        connection.request("POST", "/", body)
        with connection.getresponse() as response:
            return response.status, json.load(response)

    folder, _ = trained
    with start("serve_checkpoint", folder / "model", 5, "--port", 0) as server:
        try:
            port = int(server.stdout.readline().rpartition(":")[2])
            assert post(b"no image")[0] == post(b"")[0] == 400
            for label, name in enumerate(["blue", "red"]):
                status, (best, _) = post((folder / "images" / name / "0.png").read_bytes())
                assert (status, best["class"]) == (200, label)
                assert best["score"] > 0.5
        finally:
            server.terminate()


def test_language_model(tmp_path):
    line = "five boxing wizards jump quickly\n"
    (tmp_path / "text.txt").write_bytes(("\ufeff" + line * 100).replace("\n", "\r\n").encode())
    assert run("language_model", tmp_path / "text.txt", "--length", 34).endswith(line * 2 + "\n")
