"""Gluon's layers, cells and losses, eager and hybridized: parameters, outputs and gradients."""

import zlib
from functools import partial
from operator import attrgetter

import numpy as np

import mxnet as mx
import mxnet.gluon.contrib
from mxnet import gluon, nd
from outcomes import Comparison, draw, spell

ROWS, SEQUENCE, IMAGE, VOLUME = (4, 6), (2, 4, 7), (2, 4, 7, 6), (2, 4, 5, 4, 3)
IMAGES = {"1D": SEQUENCE, "2D": IMAGE, "3D": VOLUME}


def block(path, *arguments, **settings):
    def make():
        return attrgetter(path)(gluon)(*arguments, **settings)

    make.__name__ = spell(path, *arguments, **settings)
    return make


def flatten(results):
    if isinstance(results, list | tuple):
        return [array for each in results for array in flatten(each)]
    return [results]


def fill_parameters(net):
    """By name, since the two packages draw different random numbers."""
    for name, parameter in net.collect_params().items():
        values = draw(parameter.shape, zlib.crc32(name.encode()))
        parameter.set_data(nd.array(abs(values) + 0.5 if name.endswith("var") else values / 2))


def train_and_predict(make, inputs, is_hybrid, call):
    with mx.name.NameManager():
        net = make()
    net.initialize()
    arrays = [nd.array(draw(x, i) if isinstance(x, tuple) else x) for i, x in enumerate(inputs)]
    call(net, *arrays)
    fill_parameters(net)
    net.hybridize(is_hybrid)
    variables = [array for array, given in zip(arrays, inputs) if isinstance(given, tuple)]
    for variable in variables:
        variable.attach_grad()
    with mx.autograd.record():
        outputs = flatten(call(net, *arrays))
    mx.autograd.backward(outputs, [nd.array(draw(y.shape, 9)) for y in outputs])
    parameters = net.collect_params()
    return {
        "outputs": outputs,
        "gradients": [variable.grad for variable in variables],
        "names": [list(parameters), list(net._collect_params_with_prefix())],
        "parameters": {name: each.data() for name, each in parameters.items()},
        "theirs": {k: each.grad() for k, each in parameters.items() if each.grad_req != "null"},
        "predictions": flatten(call(net, *arrays)),
    }


def graph(make, count):
    with mx.name.NameManager():
        outputs = make()(*(mx.sym.var(f"input{i}") for i in range(count)))
    return mx.sym.Group(flatten(outputs)).get_internals().list_outputs()


def called(net, *arrays):
    return net(*arrays)


def runs(make, *inputs, call=called, note=""):
    """An input is a shape, for random values with a gradient, or an array of values."""
    shapes = " ".join(str(list(x if isinstance(x, tuple) else np.shape(x))) for x in inputs)
    name = f"{make.__name__} {shapes} {note}".strip()
    for kind, is_hybrid in (("layer", False), ("hybridized", True)):
        yield Comparison(
            kind, name, partial(train_and_predict, make, inputs, is_hybrid, call), 2e-4
        )
    if call is called:
        yield Comparison("graph", name, partial(graph, make, len(inputs)), is_sweep=True)


def basic_layers():
    for name in ("relu", "sigmoid", "tanh", "softrelu", "softsign"):
        yield from runs(block("nn.Dense", 3, name), SEQUENCE)
    yield from runs(block("nn.Dense", 3, use_bias=False, flatten=False), SEQUENCE)
    for name in ("ELU", "SELU", "GELU", "Swish", "PReLU", "Flatten"):
        yield from runs(block(f"nn.{name}"), SEQUENCE)
    for make in (
        block("nn.LeakyReLU", 0.1),
        block("nn.ELU", 0.3),
        block("nn.Swish", 2.0),
        block("nn.PReLU", in_channels=4),
        block("nn.Dropout", 0),
        block("nn.HybridLambda", "tanh"),
        block("nn.ReflectionPad2D", 2),
        block("contrib.nn.Identity"),
        block("contrib.nn.PixelShuffle2D", 2),
        block("contrib.cnn.DeformableConvolution", 3, 3, padding=1),
        block("contrib.cnn.ModulatedDeformableConvolution", 3, 3, padding=1),
    ):
        yield from runs(make, IMAGE)
    yield from runs(block("contrib.nn.PixelShuffle1D", 2), SEQUENCE)
    yield from runs(block("contrib.nn.PixelShuffle3D", (2, 1, 2)), VOLUME)
    for is_sparse in (False, True):
        yield from runs(block("nn.Embedding", 5, 3, sparse_grad=is_sparse), [[0, 4], [4, 2]])
    for name in ("BatchNorm", "BatchNormReLU", "InstanceNorm", "LayerNorm", "GroupNorm"):
        for settings in ({}, {"epsilon": 0.1}, {"center": False}, {"scale": False}):
            yield from runs(block(f"nn.{name}", **settings), IMAGE)
    for make in (
        block("nn.BatchNorm", axis=-1, momentum=0.5),
        block("nn.BatchNorm", use_global_stats=True),
        block("nn.InstanceNorm", axis=3, scale=True),
        block("nn.LayerNorm", axis=1),
        block("nn.GroupNorm", 2),
        block("contrib.nn.SyncBatchNorm", num_devices=1),
    ):
        yield from runs(make, IMAGE)


def windows():
    for rank, shape in IMAGES.items():
        for settings in (
            {},
            {"strides": 2, "padding": 1, "activation": "tanh"},
            {"groups": 2, "use_bias": False, "padding": 1},
            {"dilation": 2, "padding": 2},
            {"groups": 4},
        ):
            yield from runs(block(f"nn.Conv{rank}", 4, 3, **settings), shape)
            yield from runs(
                block(f"nn.Conv{rank}Transpose", 4, 3, in_channels=4, **settings), shape
            )
        yield from runs(block(f"nn.Conv{rank}Transpose", 2, 3, 2, output_padding=1), shape)
        for name in ("Max", "Avg"):
            yield from runs(block(f"nn.Global{name}Pool{rank}"), shape)
            for settings in ({}, {"padding": 1}, {"strides": 2, "ceil_mode": True}):
                yield from runs(block(f"nn.{name}Pool{rank}", 3, **settings), shape)
        yield from runs(block(f"nn.AvgPool{rank}", 3, 2, 1, count_include_pad=False), shape)
    yield from runs(block("nn.MaxPool2D", layout="NHWC"), IMAGE)
    yield from runs(block("nn.Conv2D", 32, 3, padding=1), (2, 32, 12, 12))


def unrolled(cell, x, lengths=None):
    return cell.unroll(x.shape[1], x, merge_outputs=True, valid_length=lengths)


def wrapped(path, *makers, **settings):
    def make():
        return attrgetter(path)(gluon)(*(each() for each in makers), **settings)

    make.__name__ = spell(path, *(each.__name__ for each in makers), **settings)
    return make


def with_states(net, x):
    return net(x, [state + 0.5 for state in net.begin_state(x.shape[1])])


def recurrent_layers():
    for name in ("RNN", "LSTM", "GRU"):
        for settings in ({}, {"num_layers": 2, "bidirectional": True}, {"layout": "NTC"}):
            yield from runs(block(f"rnn.{name}", 3, **settings), SEQUENCE)
        yield from runs(block(f"rnn.{name}", 3, 2), SEQUENCE, call=with_states, note="with states")
    yield from runs(block("rnn.RNN", 3, activation="tanh"), SEQUENCE)
    lstm, gru = block("rnn.LSTMCell", 7), block("rnn.GRUCell", 7)
    for make in (
        lstm,
        gru,
        block("rnn.RNNCell", 3),
        block("rnn.LSTMCell", 3, activation="relu", recurrent_activation="softsign"),
        block("contrib.rnn.LSTMPCell", 5, 3),
        wrapped("rnn.BidirectionalCell", lstm, gru),
        wrapped("rnn.ResidualCell", gru),
        wrapped("rnn.ZoneoutCell", lstm),
        wrapped("contrib.rnn.VariationalDropoutCell", gru),
    ):
        yield from runs(make, SEQUENCE, call=unrolled)
        yield from runs(make, SEQUENCE, [2, 4], call=unrolled)
    for name in ("RNN", "LSTM", "GRU"):
        for rank, shape in IMAGES.items():
            make = block(f"contrib.rnn.Conv{rank}{name}Cell", shape[1:], 2, 3, 3)
            yield from runs(make, (2, 3, *shape[1:]), call=unrolled)


def losses():
    signs, weights = np.sign(draw(ROWS, 5)), abs(draw((4, 1), 6))
    chances, classes = abs(draw(ROWS, 7)) / 2 + 0.1, [0, 5, 2, 2]
    for name, arguments, inputs in (
        ("L1Loss", {}, (ROWS, ROWS)),
        ("L2Loss", {}, (ROWS, ROWS)),
        ("HuberLoss", {"rho": 0.5}, (ROWS, ROWS)),
        ("HingeLoss", {"margin": 0.5}, (ROWS, signs)),
        ("SquaredHingeLoss", {}, (ROWS, signs)),
        ("LogisticLoss", {}, (ROWS, signs)),
        ("LogisticLoss", {"label_format": "binary"}, (ROWS, signs > 0)),
        ("SigmoidBCELoss", {}, (ROWS, chances)),
        ("SoftmaxCELoss", {}, (ROWS, classes)),
        ("SoftmaxCELoss", {"from_logits": True}, (ROWS, classes)),
        ("SoftmaxCELoss", {"sparse_label": False}, (ROWS, chances)),
        ("KLDivLoss", {}, (ROWS, chances)),
        ("KLDivLoss", {"from_logits": False}, (ROWS, chances)),
        ("PoissonNLLLoss", {}, (ROWS, chances)),
        ("PoissonNLLLoss", {"compute_full": True}, (ROWS, 5 * chances)),
        ("CosineEmbeddingLoss", {"margin": 0.1}, (ROWS, ROWS, signs[:, 0])),
    ):
        yield from runs(block(f"loss.{name}", **arguments), *inputs)
        yield from runs(block(f"loss.{name}", weight=0.3, **arguments), *inputs, weights)
    yield from runs(block("loss.SigmoidBCELoss"), ROWS, chances, weights, chances[:1])
    yield from runs(block("loss.SoftmaxCELoss", axis=1), IMAGE, np.ones((2, 7, 6)))
    yield from runs(block("loss.L2Loss", batch_axis=1), SEQUENCE, SEQUENCE)
    yield from runs(block("loss.TripletLoss", 0.5), ROWS, ROWS, ROWS)
    yield from runs(block("loss.SDMLLoss"), ROWS, ROWS)
    labels = [[1, 1, -1], [0, 2, 3]]
    yield from runs(block("loss.CTCLoss"), SEQUENCE, labels)
    yield from runs(block("loss.CTCLoss"), SEQUENCE, labels, [4, 3], [2, 3])
    yield from runs(block("loss.CTCLoss", "TNC"), (4, 2, 7), labels)


def cases():
    for group in (basic_layers, windows, recurrent_layers, losses):
        yield from group()
