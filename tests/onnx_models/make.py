"""Downloads models from Hugging Face, and has PyTorch export those that are not ONNX files."""

import argparse
import functools
import shutil
from pathlib import Path

import numpy as np


def export(module, inputs, names, dynamic_axes, path):
    import torch

    is_traced = path.stem.endswith("traced")
    shapes = [dict.fromkeys(axes, torch.export.Dim.DYNAMIC) for axes in dynamic_axes]
    named = {
        name: {axis: f"{name}_{axis}" for axis in axes} for name, axes in zip(names, dynamic_axes)
    }
    options = {"dynamic_axes": named} if is_traced else {"dynamic_shapes": shapes}
    with torch.no_grad():
        torch.onnx.export(
            module.eval(), inputs, path, input_names=names, dynamo=not is_traced, **options
        )


def logits_of(model, **settings):
    import torch

    class Logits(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.model = model

        def forward(self, x):
            return self.model(x, **settings).logits

    return Logits()


def minilm(path):
    from huggingface_hub import hf_hub_download

    shutil.copyfile(hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"), path)


def resnet50(path):
    import timm
    import torch

    model = timm.create_model("resnet50.a1_in1k", pretrained=True)
    export(model, (torch.rand(2, 3, 224, 224),), ["images"], [[0]], path)


def vit(path):
    import torch
    from transformers import AutoModelForImageClassification

    model = AutoModelForImageClassification.from_pretrained("google/vit-base-patch16-224")
    export(logits_of(model), (torch.rand(2, 3, 224, 224),), ["images"], [[0]], path)


def distilgpt2(path):
    import torch
    from transformers import AutoModelForCausalLM

    model = logits_of(
        AutoModelForCausalLM.from_pretrained("distilbert/distilgpt2"), use_cache=False
    )
    export(model, (torch.randint(1000, (2, 8)),), ["input_ids"], [[0, 1]], path)


def resnet50_qdq(path):
    """ONNX Runtime's own quantizer, with uint8 data, which that runs fastest on x86-64."""
    from onnxruntime import quantization

    class Examples(quantization.CalibrationDataReader):
        images = iter(np.random.default_rng(0).standard_normal((2, 1, 3, 224, 224), np.float32))

        def get_next(self):
            return next(({"images": x} for x in self.images), None)

    options = {"per_channel": True, "activation_type": quantization.QuantType.QUInt8}
    quantization.quantize_static(made("resnet50", path.parent), path, Examples(), **options)


MAKERS = {f.__name__: f for f in (minilm, resnet50, vit, distilgpt2, resnet50_qdq)}
MAKERS["vit_traced"] = vit  # by the older exporter, which leaves more shape arithmetic


@functools.cache
def made(name, folder):
    path = folder / f"{name}.onnx"
    if not path.exists():
        MAKERS[name](path)
    return path


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("names", nargs="*")
    arguments = parser.parse_args()
    arguments.folder.mkdir(parents=True, exist_ok=True)
    for wanted in arguments.names or MAKERS:
        made(wanted, arguments.folder)
