"""Exports networks at a batch of 1, and compares them with the engine in ONNX Runtime at 3."""

import argparse
import json
import re
import sys
import tempfile
from collections import defaultdict
from functools import partial
from pathlib import Path

import numpy as np

import mxnet as mx
from exporting.helpers import Exported, graph_of
from exporting.networks import LanguageModel, transformer
from exporting.rows import COMPARABLE_ROWS, check_row, operators_of
from mxnet.gluon.model_zoo import vision
from seeds import SEED

BATCH = 3
ARCHITECTURES = (
    "alexnet densenet121 inceptionv3 mobilenet1.0 mobilenetv2_1.0 resnet50_v1 resnet18_v2 "
    "squeezenet1.1 vgg11_bn"
)
RNG = np.random.default_rng(SEED)


def zoo_model(name, folder):
    image = (3, 299, 299) if name == "inceptionv3" else (3, 224, 224)
    net = graph_of(vision.get_model(name))
    model = Exported(folder, net, {"data": (1, *image)}, {"data": (None, *image)})
    assert "Transpose" not in model.operators
    return model, {"data": (BATCH, *image)}


def published_model(source, folder):
    case = json.loads((source / "case.json").read_text())
    whole, parameters = mx.sym.load(source / case["symbol"]), mx.nd.load(source / case["params"])
    # What comes before an output layer is compared too, since probabilities may saturate.
    inner = [name for name in case["label_free"] if name not in whole.list_outputs()]
    symbol = mx.sym.Group([whole, *(whole.get_internals()[name] for name in inner)])
    sample = case["shape"][1:]
    model = Exported(folder, symbol, {"data": (1, *sample)}, {"data": (None, *sample)}, parameters)
    assert "Transpose" not in model.operators
    return model, {"data": RNG.uniform(case["low"], case["high"], (BATCH, *sample)).astype("f")}


def tokens(*shape):
    return RNG.integers(0, 1000, shape).astype("float32")


def language_model(folder):
    net = graph_of(LanguageModel(1000, 200))
    model = Exported(folder, net, {"data": (35, 1)}, {"data": (None, None)})
    return model, {"data": tokens(50, BATCH)}


def encoder(folder):
    net = transformer(vocabulary=1000, width=256, heads=4, depth=4, longest=512)
    shapes = {"tokens": (1, 32), "lengths": (1,)}
    model = Exported(folder, net, shapes, {"tokens": (None, None), "lengths": (None,)})
    return model, {"tokens": tokens(BATCH, 77), "lengths": np.array([77, 5, 40], "float32")}


def compare_networks(makers, folder):
    failures = 0
    for name, make in makers.items():
        try:
            model, inputs = make(folder)
            print(f"{name}: {len(model.graph.node)} nodes, error {model.check(**inputs):.1e}")
        except Exception as error:
            failures += 1
            print(f"{name}: FAILED: {error!r}")
    print(f"{len(makers) - failures} networks agree, {failures} failed")
    return failures


def compare_rows(folder):
    """Prints how many operators export in all of their rows, in some, and in none."""
    failures = 0
    for dynamic in (False, True):
        outcomes, exported, resized = defaultdict(set), 0, 0
        for name, row in COMPARABLE_ROWS.items():
            try:
                resized += check_row(row, folder / "row.onnx", dynamic)
            except NotImplementedError as error:
                outcomes[re.search(r"the operator (\S+)", str(error))[1]].add(False)
            except Exception as error:
                failures += 1
                print(f"{name}: FAILED: {error!r}")
            else:
                exported += 1
                for operator in operators_of(row):
                    outcomes[operator].add(True)
        counts = [list(outcomes.values()).count(s) for s in ({True}, {True, False}, {False})]
        print(
            f"{'dynamic' if dynamic else 'fixed'} shapes: {exported} of {len(COMPARABLE_ROWS)} "
            f"rows agree, {resized} also at other sizes; of {len(outcomes)} operators, "
            "{} export in every row, {} in some and {} in none".format(*counts)
        )
    return failures


def main():
    parser = argparse.ArgumentParser("./dev test onnx", description=__doc__)
    parser.add_argument("--all", action="store_true", help="the whole zoo, not one of each kind")
    parser.add_argument("--models", type=Path, help="folders of trained models, with a case.json")
    parser.add_argument("-k", default="", metavar="PATTERN", help="only these; 'rows' is operators")
    arguments = parser.parse_args()
    makers = {"lstm": language_model, "transformer": encoder}
    for path in sorted(arguments.models.glob("*/case.json")) if arguments.models else ():
        makers[path.parent.name] = partial(published_model, path.parent)
    for name in vision._BUILDERS if arguments.all else ARCHITECTURES.split():
        makers[name] = partial(zoo_model, name)
    makers = {name: make for name, make in makers.items() if re.search(arguments.k, name)}
    with tempfile.TemporaryDirectory() as folder:
        failures = compare_networks(makers, Path(folder)) if makers else 0
        failures += compare_rows(Path(folder)) if re.search(arguments.k, "rows") else 0
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
