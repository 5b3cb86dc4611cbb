"""The files that pass between Glueball and PyTorch."""

import json
import runpy
import sys
from pathlib import Path

import numpy as np
import safetensors.torch
import torch
from matplotlib import cbook

import mxnet as mx
from exporting.helpers import graph_of, random_parameters
from exporting.networks import LanguageModel
from glueball.__main__ import main
from glueball.pytorch.export import _MODULE_ATTRIBUTES

DTYPES = "bool uint8 int8 int16 int32 int64 float16 bfloat16 float32 float64"


def test_the_safetensors_library_reads_and_writes_the_same_files(tmp_path):
    tensors = {name: torch.arange(3).to(getattr(torch, name)) for name in DTYPES.split()}
    tensors |= {"scalar": torch.tensor(2.5), "empty": torch.zeros(0, 2)}
    safetensors.torch.save_file(tensors, tmp_path / "theirs.safetensors", {"format": "pt"})
    arrays = mx.nd.load(tmp_path / "theirs.safetensors")
    np.testing.assert_array_equal(arrays["bfloat16"].astype("float32").asnumpy(), [0, 1, 2])
    mx.nd.save(tmp_path / "ours.safetensors", arrays)
    torch.testing.assert_close(safetensors.torch.load_file(tmp_path / "ours.safetensors"), tensors)


def test_the_command_checks_what_it_wrote(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    weight = mx.sym.var("shared_weight")
    x = mx.sym.BatchNorm(graph_of(LanguageModel(20, 4)), axis=2)
    x = mx.sym.FullyConnected(x, weight, None, 20, True, False)
    net = mx.sym.FullyConnected(x, weight, num_hidden=20, flatten=False)
    mx.model.save_checkpoint("net", 0, net, random_parameters(net, {"data": (5, 2)}), {})
    assert main(["torch", "net", "--shape", "5,2", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["relative_error"] < 1e-5


def test_no_layer_takes_the_name_of_a_modules_attribute():
    assert {name for name in dir(torch.nn.Module()) if name == name.strip("_")} <= {
        *_MODULE_ATTRIBUTES.split()
    }


def test_the_example_recognises_a_photo(monkeypatch, capsys):
    photo = cbook.get_sample_data("grace_hopper.jpg", asfileobj=False)
    monkeypatch.setattr(sys, "argv", ["classify_photo.py", str(photo)])
    runpy.run_path(
        str(Path(__file__).parents[2] / "examples/classify_photo.py"), run_name="__main__"
    )
    assert "military uniform" in capsys.readouterr().out
