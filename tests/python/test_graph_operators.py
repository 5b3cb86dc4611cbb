"""The `dgl_*` operators and `edge_id`."""

import numpy as np
import pytest

import mxnet as mx
from mxnet import nd

EDGES = np.array([[0, 11, 12, 13], [0, 0, 21, 0], [0, 0, 0, 31], [41, 0, 0, 0]])


@pytest.fixture
def graph():
    mx.random.seed(0)
    return nd.array(EDGES, dtype="int64").tostype("csr")


def ids(*values):
    return nd.array(values, dtype="int64")


def rows(array):
    return array.asnumpy().tolist()


def test_edges(graph):
    assert rows(nd.contrib.edge_id(graph, ids(0, 3, 1), ids(2, 0, 0))) == [12, 41, -1]
    ones = nd.contrib.dgl_adjacency(graph)
    assert (ones.stype, ones.dtype, rows(ones)) == ("csr", np.float32, (EDGES > 0).tolist())


def test_subgraphs(graph):
    new, _, old, empty = nd.contrib.dgl_subgraph(graph, ids(0, 2, 3), ids(1), return_mapping=True)
    assert rows(old) == [[0, 12, 13], [0, 0, 31], [41, 0, 0]]
    assert (rows(new.data), rows(empty)) == ([0, 1, 2, 3], [[0]])


def test_sampling_follows_edges_for_so_many_hops(graph):
    vertices, edges, hops = nd.contrib.dgl_csr_neighbor_uniform_sample(
        graph, ids(1), num_hops=2, max_num_vertices=4
    )
    assert (rows(vertices), rows(hops)) == ([1, 2, 3, 0, 3], [0, 1, 2, 0])
    assert rows(edges) == [*EDGES[1:3].tolist(), [0] * 4, [0] * 4]
    _, old = nd.contrib.dgl_graph_compact(edges, vertices, graph_sizes=3, return_mapping=True)
    assert rows(old) == [[0, 21, 0], [0, 0, 31], [0, 0, 0]]


def test_neighbours_are_drawn_by_their_probabilities(graph):
    chances, seeds = nd.array([1, 0, 0.25, 0.75]), [ids(0)] * 400
    results = nd.contrib.dgl_csr_neighbor_non_uniform_sample(
        graph, chances, *seeds, num_neighbor=1, max_num_vertices=2
    )
    drawn = np.array([rows(vertices)[1] for vertices in results[:400]])
    assert set(drawn) == {2, 3} and np.mean(drawn == 3) == pytest.approx(0.75, abs=0.08)
    assert rows(results[800]) == rows(chances[[0, drawn[0]]])


@pytest.mark.parametrize(
    "call, message",
    [
        (lambda g: nd.contrib.dgl_subgraph(g, ids(4)), "vertex below 4"),
        (lambda g: nd.contrib.dgl_subgraph(g, ids(1, 1)), "twice"),
        (lambda g: nd.contrib.dgl_adjacency(g.tostype("default")), "CSR"),
        (
            lambda g: nd.contrib.dgl_csr_neighbor_uniform_sample(g, ids(0, 1), max_num_vertices=1),
            "more seeds",
        ),
    ],
)
def test_bad_input(graph, call, message):
    with pytest.raises(mx.MXNetError, match=message):
        call(graph)
