"""Writes what the clients read: Fashion-MNIST, and models with what Python computes from them."""

import gzip
import sys
from pathlib import Path

import mxnet as mx

FASHION = Path("/usr/share/datasets/fashion-mnist")
# Published models are too large for the repository, so one is used where it is at hand.
PUBLISHED = Path(__file__).parents[3] / "shared/models/cifar_resnet20_v1/cifar_resnet20_v1"


def export(name: str, prefix: Path, side: int) -> None:
    net = mx.gluon.model_zoo.vision.get_model(name)
    net.initialize(mx.init.Xavier())
    net.hybridize()
    net(mx.nd.zeros((1, 3, side, side)))
    net.export(str(prefix))


def write_example(prefix: Path) -> None:
    """A model for pictures of 32 x 32, with an input and its output as raw float32."""
    if PUBLISHED.parent.is_dir():
        for suffix in ("-symbol.json", "-0000.params"):
            Path(f"{prefix}{suffix}").write_bytes(Path(f"{PUBLISHED}{suffix}").read_bytes())
    else:
        export("mobilenet0.25", prefix, 32)
    net = mx.gluon.SymbolBlock.imports(f"{prefix}-symbol.json", ["data"], f"{prefix}-0000.params")
    picture = mx.nd.random.normal(shape=(1, 3, 32, 32))
    picture.asnumpy().tofile(f"{prefix}.input")
    net(picture).asnumpy().tofile(f"{prefix}.output")


folder = Path(sys.argv[1])
(folder / "mnist_data").mkdir(parents=True, exist_ok=True)
for packed in FASHION.glob("*.gz"):
    (folder / "mnist_data" / packed.stem).write_bytes(gzip.decompress(packed.read_bytes()))
mx.random.seed(0)
export("resnet50_v1", folder / "resnet50", 224)
write_example(folder / "example")
(folder / "complete").touch()
