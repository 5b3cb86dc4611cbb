import os

import numpy as np
import pytest

import mxnet as mx
from mxnet import autograd, gluon
from results import assert_close, to_numpy

os.environ["DGLBACKEND"] = "mxnet"
import dgl
from dgl.nn import mxnet as layers

NODES, FEATURES = 40, 6
CLUBS = np.arange(NODES) % 2


@pytest.fixture
def graph():
    """Two clubs, whose members mostly know each other."""
    chance = np.where(CLUBS[:, None] == CLUBS, 0.3, 0.02)
    edges = (np.random.rand(NODES, NODES) < chance) | np.eye(NODES, dtype=bool)
    return dgl.graph(tuple(mx.nd.array(ends, dtype="int64") for ends in edges.nonzero()))


def normal(*shape):
    return mx.nd.array(np.random.randn(*shape))


def edge_kinds(graph):
    return [mx.nd.array(np.arange(graph.num_edges()) % 3, dtype="int64")]


def edge_features(graph):
    return [normal(graph.num_edges(), 2)]


# Each layer's maker, and that of any further inputs.
LAYERS = {
    "gcn": (lambda: layers.GraphConv(FEATURES, 4), None),
    "gat": (lambda: layers.GATConv(FEATURES, 4, 2, feat_drop=0.2, attn_drop=0.2), None),
    "sage_mean": (lambda: layers.SAGEConv(FEATURES, 4, "mean"), None),
    "sage_pool": (lambda: layers.SAGEConv(FEATURES, 4, "pool"), None),
    "gin": (lambda: layers.GINConv(gluon.nn.Dense(4), "sum", learn_eps=True), None),
    "tag": (lambda: layers.TAGConv(FEATURES, 4), None),
    "sg": (lambda: layers.SGConv(FEATURES, 4, k=2), None),
    "agnn": (layers.AGNNConv, None),
    "appnp": (lambda: layers.APPNPConv(3, 0.1), None),
    "edge": (lambda: layers.EdgeConv(FEATURES, 4), None),
    "chebyshev": (lambda: layers.ChebConv(FEATURES, 4, 3), lambda graph: [[2.0]]),
    "gated": (lambda: layers.GatedGraphConv(FEATURES, 8, 2, 3), edge_kinds),
    "relational": (lambda: layers.RelGraphConv(FEATURES, 4, 3, num_bases=2), edge_kinds),
    "gmm": (lambda: layers.GMMConv(FEATURES, 4, 2, 3), edge_features),
    "nn": (lambda: layers.NNConv(FEATURES, 4, gluon.nn.Dense(24), "mean"), edge_features),
    "max_pooling": (layers.MaxPooling, None),
    "sort_pooling": (lambda: layers.SortPooling(3), None),
    "attention_pooling": (lambda: layers.GlobalAttentionPooling(gluon.nn.Dense(1)), None),
    "set2set": (lambda: layers.Set2Set(FEATURES, 2, 1), None),
}


@pytest.mark.parametrize("name", LAYERS)
def test_layers_and_their_gradients(name, graph, as_on_mxnet):
    make, further = LAYERS[name]
    layer, features = make(), normal(NODES, FEATURES)
    layer.initialize(mx.init.Xavier())
    features.attach_grad()
    with autograd.record():
        output = layer(graph, features, *(further(graph) if further else ()))
    output.backward(normal(*output.shape))
    results = to_numpy([output, features.grad])
    assert all(np.isfinite(result).all() and result.any() for result in results)
    as_on_mxnet(results)


def test_messages_equal_a_product_with_the_adjacency(graph):
    features = graph.ndata["x"] = normal(NODES, FEATURES)
    expected = to_numpy(mx.nd.dot(graph.adj_external(transpose=True), features))
    graph.update_all(dgl.function.copy_u("x", "m"), dgl.function.sum("m", "built_in"))
    graph.update_all(
        lambda edges: {"m": edges.src["x"]}, lambda nodes: {"own": nodes.mailbox["m"].sum(axis=1)}
    )
    assert_close(to_numpy([graph.ndata["built_in"], graph.ndata["own"]]), expected * 2)


def test_two_labels_tell_the_clubs_apart(graph, as_on_mxnet):
    net = layers.Sequential()
    net.add(layers.GraphConv(NODES, 8, activation=mx.nd.relu), layers.GraphConv(8, 2))
    net.initialize(mx.init.Xavier())
    trainer = gluon.Trainer(net.collect_params(), "adam", {"learning_rate": 0.02})
    features, labels, losses = mx.nd.eye(NODES), mx.nd.array(CLUBS[:2]), []
    for _ in range(30):
        with autograd.record():
            scores = net(graph, features)
            loss = gluon.loss.SoftmaxCELoss()(scores[:2], labels).mean()
        loss.backward()
        trainer.step(1)
        losses.append(loss.asnumpy().item())
    assert np.mean(scores.asnumpy().argmax(axis=1) == CLUBS) >= 0.9
    as_on_mxnet([np.array(losses)], tolerance=1e-3)
