"""Classify a photograph with the zoo's ResNet-18, and weights that were trained in PyTorch.

The weights are a safetensors file from Hugging Face (47 MB), so it needs `huggingface_hub`.
"""

import argparse
import json
import re
from pathlib import Path

import mxnet as mx
from mxnet.gluon.data.vision import transforms
from mxnet.gluon.model_zoo import vision

WEIGHTS = "timm/resnet18.a1_in1k", "model.safetensors"
CLASS_NAMES = "microsoft/resnet-50", "config.json"  # ImageNet's, which timm's files lack

# From PyTorch's names to the zoo's attribute paths, in order.
RENAMINGS = [
    (r"(bn\d|downsample\.1)\.weight", r"\1.gamma"),
    (r"(bn\d|downsample\.1)\.bias", r"\1.beta"),
    (r"^conv1", "features.0"),
    (r"^bn1", "features.1"),
    (r"^layer(\d)", lambda stage: f"features.{int(stage[1]) + 3}"),
    (r"conv1", "body.0"),
    (r"bn1", "body.1"),
    (r"conv2", "body.3"),
    (r"bn2", "body.4"),
    (r"^fc", "output"),
]


def zoo_path(name: str) -> str:
    for pattern, replacement in RENAMINGS:
        name = re.sub(pattern, replacement, name)
    return name


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photo", type=Path)
    photo = mx.image.imread(str(parser.parse_args().photo))

    from huggingface_hub import hf_hub_download

    arrays = mx.nd.load(hf_hub_download(*WEIGHTS))
    names = json.loads(Path(hf_hub_download(*CLASS_NAMES)).read_text())["id2label"]
    net = vision.resnet18_v1()
    net.load_dict({zoo_path(name): x for name, x in arrays.items() if "num_batches" not in name})

    prepare = transforms.Compose(
        [
            transforms.Resize(236, keep_ratio=True),
            transforms.CenterCrop(224),
            transforms.ToTensor(),
            transforms.Normalize((0.485, 0.456, 0.406), (0.229, 0.224, 0.225)),
        ]
    )
    chances = net(prepare(photo).expand_dims(0)).softmax()[0].asnumpy()
    for best in chances.argsort()[::-1][:5]:
        print(f"{chances[best]:6.1%}  {names[str(best)]}")


if __name__ == "__main__":
    main()
