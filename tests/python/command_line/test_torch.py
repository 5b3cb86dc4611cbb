"""What `glueball torch` writes, as far as can be told without PyTorch. tests/pytorch runs it."""

import ast
import re
from pathlib import Path

import numpy as np
import pytest

import mxnet as mx
from exporting.helpers import graph_of, random_parameters
from exporting.networks import LanguageModel
from glueball.pytorch.export import RULES
from mxnet import _core

S = mx.sym
DATA = S.var("data")


@pytest.fixture
def convert(glueball):
    """Gives the source and the weights."""

    def convert(symbol, shape):
        mx.model.save_checkpoint("net", 0, symbol, random_parameters(symbol, {"data": shape}), {})
        glueball(f"torch net --shape {'x'.join(map(str, shape))} --no-check")
        source = Path("net-torch/model.py").read_text()
        assert not re.search(r"\b_\d+\b", source)
        ast.parse(source)
        return source, mx.nd.load("net-torch/model.safetensors")

    return convert


def test_layers_keep_their_names_and_mxnets_conventions(convert):
    x = S.Convolution(DATA, kernel=(3, 3), pad=(1, 1), num_filter=4, no_bias=True, name="conv")
    x = S.Activation(S.BatchNorm(x, momentum=0.99, name="norm"), "relu")
    x = S.Pooling(x, kernel=(3, 3), stride=(2, 2), pooling_convention="full", name="pool")
    source, weights = convert(
        S.SoftmaxOutput(S.FullyConnected(x, num_hidden=5, name="fc")), (1, 3, 8, 8)
    )
    for line in (
        "self.conv = nn.Conv2d(3, 4, 3, padding=1, bias=False)",
        "self.norm = nn.BatchNorm2d(4, eps=0.001, momentum=0.01)",
        "self.norm.weight.requires_grad_(False)",
        "self.pool = nn.MaxPool2d(3, stride=2, ceil_mode=True)",
        "self.fc = nn.Linear(64, 5)",
        "def forward(self, data: Tensor) -> Tensor:",
        "self.pool(F.relu(self.norm(self.conv(data))))",
    ):
        assert line in source
    stored = mx.nd.load("net-0000.params")
    assert (weights["norm.weight"].asnumpy() == 1).all()
    assert mx.test_utils.same(weights["fc.weight"].asnumpy(), stored["arg:fc_weight"].asnumpy())


def test_an_lstm_gets_its_own_matrices(convert):
    net = LanguageModel(20, 4)
    source, weights = convert(graph_of(net), (5, 2))
    assert "nn.LSTM(4, 4, num_layers=2, dropout=0.5)" in source and "zeros" not in source
    (ours,) = (x for name, x in weights.items() if name.endswith("weight_hh_l1"))
    stored = mx.nd.load("net-0000.params")[f"arg:{net.lstm.l1_h2h_weight.name}"]
    np.testing.assert_array_equal(ours.asnumpy(), stored.asnumpy())


def test_a_shared_weight_is_stored_once(convert):
    weight = S.var("embed_weight")
    x = S.Embedding(DATA, weight, input_dim=7, output_dim=3)
    source, weights = convert(S.FullyConnected(x, weight, None, 7, True, False), (2, 4))
    assert list(weights) == ["embed.weight"] and "self.embed_1.weight = self.embed.weight" in source


def test_names_never_become_code(convert):
    x = DATA
    for name in ('a"); exit("', "x\nimport os", "class", "forward", "_1", "0", "名", "a b", "a-b"):
        x = S.FullyConnected(x, num_hidden=2, name=name) + S.var(f"{name}'", shape=(1, 2))
    source, weights = convert(x, (1, 2))
    assert len(weights) == 27 and source.isascii()
    assert not re.search(r"\bimport os|\bexit\(|self.forward =", source)


def test_only_the_support_that_is_needed_is_copied(convert):
    source, _ = convert(S.contrib.box_nms(DATA * S.var("gain")), (1, 9, 6))
    defined = {node.name for node in ast.parse(source).body if hasattr(node, "name")}
    assert defined == {"Model", "box_nms", "surviving_boxes", "to_corners", "to_centers"}


def test_all_missing_operators_are_named_and_nothing_is_written(glueball):
    S.linalg.potrf(S.digamma(DATA)).save("odd-symbol.json")
    assert "_linalg_potrf, digamma" in glueball.error("torch odd --shape 1,2,2")
    S.Pooling(DATA, (2, 2), "lp", p_value=2, name="pool").save("odd-symbol.json")
    assert "(node 'pool')" in glueball.error("torch odd --shape 1,1,2,2")
    assert not Path("odd-torch").exists()


def test_every_rule_is_for_an_operator():
    assert not RULES.keys() - {*_core.operator_names()}
