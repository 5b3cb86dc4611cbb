import json
import shlex

import numpy as np
import pytest
from PIL import Image

import mxnet as mx
from glueball.__main__ import main
from seeds import SEED


class CommandLine:
    def __init__(self, capsys):
        self._capsys = capsys

    def __call__(self, line, status=0):
        """Returns what was printed."""
        try:
            outcome = main(shlex.split(line))
        except SystemExit as stop:
            outcome = stop.code
        out, self.errors = self._capsys.readouterr()
        assert outcome == status, self.errors
        return out

    def json(self, line):
        return json.loads(self(f"{line} --json"))

    def error(self, line, status=1):
        self(line, status)
        assert self.errors.startswith("glueball") and self.errors.count("\n") == 1
        return self.errors


@pytest.fixture
def glueball(capsys, tmp_path, monkeypatch):
    """Runs the command in a folder of the test's own."""
    monkeypatch.chdir(tmp_path)
    return CommandLine(capsys)


@pytest.fixture
def pixels(glueball):
    """Those of `photo.png`."""
    values = np.random.default_rng(SEED).integers(0, 256, (12, 16, 3), np.uint8)
    Image.fromarray(values).save("photo.png")
    return values


@pytest.fixture
def digits(glueball, tmp_path):
    """Saves epochs 2 and 10 of `models/digits`, for grey images of 28 by 28. Returns the last."""
    S, rng = mx.sym, np.random.default_rng(SEED)
    x = S.Convolution(S.var("data"), kernel=(3, 3), num_filter=2, name="conv").relu(name="relu")
    net = S.SoftmaxOutput(S.FullyConnected(x, num_hidden=4, name="fc"), name="softmax")
    shapes = dict(zip(net.list_arguments()[1:-1], net.infer_shape(data=(1, 1, 28, 28))[0][1:-1]))
    (tmp_path / "models").mkdir()
    for epoch in (2, 10):
        weights = {name: mx.nd.array(rng.normal(0, 0.1, shape)) for name, shape in shapes.items()}
        mx.model.save_checkpoint("models/digits", epoch, net, weights, {})
    np.save("x.npy", rng.random((3, 1, 28, 28)))
    data = mx.nd.array(np.load("x.npy"))
    return net.eval(data=data, softmax_label=mx.nd.zeros(3), **weights)[0].asnumpy()
