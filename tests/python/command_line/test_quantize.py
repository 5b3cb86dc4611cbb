import os
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import mxnet as mx
from seeds import SEED


@pytest.fixture
def samples(digits):
    np.save("samples.npy", np.random.default_rng(SEED).random((40, 1, 28, 28)))


def test_the_result_is_small_close_and_runs(glueball, digits, samples):
    report = glueball.json("quantize models --data samples.npy")
    assert report["examples"] == {"calibrated": 30, "measured": 10, "are_others": True}
    assert (report["int8_layers"], report["float32_layers"]) == (2, [])
    assert report["bytes"]["int8"] < 0.5 * report["bytes"]["float32"]
    assert 0 < report["error"] < 0.05 and report["agreement"] > 0.8
    assert sorted(layer["name"] for layer in report["layers"]) == ["conv", "fc"]
    values = glueball.json("run digits-int8 x.npy")[0]["outputs"][0]["values"]
    np.testing.assert_allclose(values, digits, atol=0.02)
    assert "layers that lose most" in glueball("quantize models --data samples.npy --examples 3")


def test_max_error_leaves_the_layer_that_loses_most(glueball):
    S, rng = mx.sym, np.random.default_rng(SEED)
    x = S.FullyConnected(S.var("data"), num_hidden=8, no_bias=True, name="first")
    net = S.FullyConnected(x, num_hidden=8, no_bias=True, name="second")
    # The second layer's input has one huge feature, which it ignores.
    first, second = rng.normal(size=(2, 8, 8))
    first[0] *= 3000
    second[:, 0] = 0
    weights = {"first_weight": mx.nd.array(first), "second_weight": mx.nd.array(second)}
    mx.model.save_checkpoint("net", 0, net, weights, {})
    np.save("x.npy", rng.uniform(-1, 1, (200, 8)))
    assert glueball.json("quantize net --data x.npy")["error"] > 0.2
    report = glueball.json("quantize net --data x.npy --max-error 3% -o better")
    assert report["float32_layers"] == ["second"] and report["error"] <= 0.03
    assert "arg:second_weight" in mx.nd.load("better-0000.params")
    assert "no layer can be int8" in glueball.error(
        "quantize net --data x.npy --max-error 1e-6 -o no"
    )
    assert not list(Path().glob("no-*"))


def test_data_may_be_a_folder_or_a_record_file(glueball, digits):
    os.makedirs("photos/a")
    with mx.recordio.MXRecordIO("photos.rec", "w") as records:
        for i, pixels in enumerate(np.random.default_rng(SEED).integers(0, 256, (9, 28, 28), "u1")):
            Image.fromarray(pixels).save(path := Path(f"photos/a/{i}.png"))
            records.write(mx.recordio.pack(mx.recordio.IRHeader(0, 0, i, 0), path.read_bytes()))
    Path("photos/notes.txt").write_text("no image")
    folder, packed = (
        glueball.json(f"quantize models --data {name} --scale 1/255 --examples 8 --exclude conv")
        for name in ("photos", "photos.rec")
    )
    assert folder["error"] == packed["error"] > 0 and folder["float32_layers"] == ["conv"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--data models", "no images"),
        ("--data absent.npy", "absent.npy"),
        ("--data x.npy --scale 2", "only images"),
        ("--data x.npy --exclude relu", "not among the layers"),
        ("--data x.npy -o models/digits", "is an input"),
    ],
)
def test_mistakes_are_named(glueball, digits, options, message):
    assert message in glueball.error(f"quantize models {options}")


def test_a_quantized_model_is_not_quantized_again(glueball, digits):
    glueball("quantize models --data x.npy")
    assert "float32 weights" in glueball.error("quantize digits-int8 --data x.npy")
