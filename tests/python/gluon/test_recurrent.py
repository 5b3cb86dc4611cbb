import numpy as np
import pytest

import mxnet as mx
from mxnet import gluon
from mxnet.gluon import contrib, nn, rnn

from .helpers import array, assert_close, random, ready, sigmoid


def lstm_step(i2h, h2h, h, c):
    i, f, g, o = np.split(i2h + h2h, 4, axis=1)
    c = sigmoid(f) * c + sigmoid(i) * np.tanh(g)
    return [sigmoid(o) * np.tanh(c), c]


def gru_step(i2h, h2h, h):
    (r1, z1, n1), (r2, z2, n2) = np.split(i2h, 3, axis=1), np.split(h2h, 3, axis=1)
    z = sigmoid(z1 + z2)
    return [(1 - z) * np.tanh(n1 + sigmoid(r1 + r2) * n2) + z * h]


@pytest.mark.parametrize(
    ("kind", "convolutional", "step"),
    [
        (rnn.RNNCell, contrib.rnn.Conv1DRNNCell, lambda i2h, h2h, h: [np.tanh(i2h + h2h)]),
        (rnn.LSTMCell, contrib.rnn.Conv1DLSTMCell, lstm_step),
        (rnn.GRUCell, contrib.rnn.Conv1DGRUCell, gru_step),
    ],
)
def test_a_step_follows_its_formula(kind, convolutional, step, hybridized):
    biases = {"i2h_bias_initializer": "normal", "h2h_bias_initializer": "ones"}
    x = random(2, 5)
    for cell, width in [(kind(3, **biases), ()), (convolutional((5, 1), 3, 1, 1, **biases), (1,))]:
        states = [random(2, 3, seed=i) for i in range(len(cell.state_info()))]
        inputs, *given = (mx.nd.array(value.reshape(value.shape + width)) for value in (x, *states))
        output, next_states = ready(cell, hybridized)(inputs, given)
        w, u, b, c = (p.data().asnumpy().squeeze() for p in cell.params.values())
        expected = step(x @ w.T + b, states[0] @ u.T + c, *states)
        for actual, wanted in zip([output, *next_states], [expected[0], *expected], strict=True):
            assert_close(actual.reshape((2, 3)), wanted)


@pytest.mark.parametrize("kind", [rnn.RNN, rnn.LSTM, rnn.GRU])
@pytest.mark.parametrize(("layout", "bidirectional"), [("TNC", False), ("NTC", True)])
def test_a_layer_equals_its_cells(kind, layout, bidirectional, hybridized):
    layer = ready(kind(3, 2, layout=layout, bidirectional=bidirectional), hybridized)
    x = array(4, 4, 5)

    def output_and_gradients(run):
        with mx.autograd.record():
            y = run()
        y.backward(array(*y.shape))
        return [y, *(p.grad().copy() for p in layer.params.values())]

    fused = output_and_gradients(lambda: layer(x))
    stepped = output_and_gradients(lambda: layer._unfuse().unroll(4, x, None, layout, True)[0])
    for a, b in zip(fused, stepped, strict=True):
        assert_close(a, b)
    assert (
        layer._collect_params_with_prefix().keys()
        == layer._unfuse()._collect_params_with_prefix("_unfused").keys()
    )


def test_states_carry_a_sequence_on(hybridized):
    layer, x = ready(rnn.LSTM(3, projection_size=2), hybridized), array(4, 2, 5)
    _, states = layer(x[:2], layer.begin_state(2))
    assert_close(layer(x[2:], states)[0], layer(x)[2:])
    with pytest.raises(ValueError, match="shapes"):
        layer(x, layer.begin_state(3))

    cell = contrib.rnn.LSTMPCell(
        3, 2, prefix="l0_", params=gluon.ParameterDict(layer.prefix + "l0_")
    )
    cell.collect_params().load_dict({name: p.data() for name, p in layer.params.items()})
    assert_close(cell.unroll(4, x, layout="TNC", merge_outputs=True)[0], layer(x))


@pytest.mark.parametrize(
    "settings", [{}, {"bidirectional": True}, {"num_layers": 2, "projection_size": 2}]
)
def test_a_layer_inside_a_hybridized_network_finds_its_shapes_and_exports(settings, tmp_path):
    network = nn.HybridSequential()
    network.add(nn.Embedding(6, 5), rnn.LSTM(3, layout="NTC", **settings), nn.Dense(2))
    tokens = mx.nd.array([[0, 5, 2], [1, 1, 4]])
    y = ready(network, hybridized=True)(tokens)
    network.export(tmp_path / "m")
    imported = gluon.SymbolBlock.imports(
        tmp_path / "m-symbol.json", "data", tmp_path / "m-0000.params"
    )
    assert_close(imported(tokens[:1]), y[:1])
    network.hybridize(False)
    assert_close(network(tokens), y)


def test_layers_in_numpy_mode(numpy_mode, hybridized):
    network = nn.HybridSequential()
    network.add(rnn.GRU(3))
    x = mx.np.array(random(4, 2, 5))
    y = ready(network, hybridized)(x)
    stepped, (state,) = network[0]._unfuse().unroll(4, x, layout="TNC", merge_outputs=True)
    assert {type(v) for v in (y, stepped, state, *network[0].begin_state(2))} == {mx.np.ndarray}
    assert_close(y, stepped)


def stack_of(*cells):
    stack = rnn.SequentialRNNCell()
    for cell in cells:
        stack.add(cell)
    return stack


@pytest.mark.parametrize(
    "make",
    [
        lambda: rnn.LSTMCell(3),
        lambda: rnn.BidirectionalCell(rnn.GRUCell(3), rnn.LSTMCell(2)),
        lambda: stack_of(rnn.ResidualCell(rnn.RNNCell(5)), rnn.DropoutCell(0.5), rnn.GRUCell(2)),
        lambda: contrib.rnn.VariationalDropoutCell(rnn.GRUCell(3), drop_inputs=0.5),
    ],
)
def test_valid_length_stops_each_sample(make):
    cell, x, lengths = ready(make()), array(2, 4, 5), [2, 4]
    outputs, states = cell.unroll(4, x, merge_outputs=True, valid_length=mx.nd.array(lengths))
    assert not outputs[0, 2:].asnumpy().any()
    for i, length in enumerate(lengths):
        alone, own_states = cell.unroll(length, x[i : i + 1, :length], merge_outputs=True)
        assert_close(outputs[i : i + 1, :length], alone)
        for state, own in zip(states, own_states, strict=True):
            assert_close(state[i : i + 1], own)


def test_zoneout_repeats_the_previous_output(hybridized):
    cell = ready(rnn.ZoneoutCell(rnn.RNNCell(200), zoneout_outputs=0.5), hybridized)
    with mx.autograd.train_mode():
        first, second = (y.asnumpy() for y in cell.unroll(2, array(2, 2, 3))[0])
    assert 0.35 < (first == second)[first != 0].mean() < 0.65


@pytest.mark.parametrize("drop_states", [0, 0.5])
def test_variational_dropout_keeps_its_mask_for_a_sequence(drop_states, hybridized):
    cell = contrib.rnn.VariationalDropoutCell(rnn.GRUCell(50), 0, drop_states, drop_outputs=0.5)
    ready(cell, hybridized)
    with mx.autograd.train_mode():
        masks = [cell.unroll(3, array(2, 3, 4), merge_outputs=True)[0].asnumpy() == 0 for _ in "ab"]
    assert (masks[0] == masks[0][:, :1]).all()
    assert (masks[0] != masks[1]).any()


def test_dynamic_unroll_equals_unroll(hybridized):
    cell, x, lengths = rnn.GRUCell(3), array(2, 4, 5), mx.nd.array([3, 4])
    loop = nn.HybridLambda(
        lambda F, x, states, n: contrib.rnn.rnn_cell.dynamic_unroll(
            cell, x, states, layout="NTC", valid_length=n
        )
    )
    loop.register_child(cell)
    outputs, (state,) = ready(loop, hybridized)(x, cell.begin_state(2), lengths)
    expected, (last,) = cell.unroll(4, x, valid_length=lengths)
    assert_close(outputs, expected)
    assert_close(state, last)
