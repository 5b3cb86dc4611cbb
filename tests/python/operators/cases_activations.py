"""Activations, softmax, normalisation, losses and output layers."""

from itertools import groupby, product

import numpy as np
from scipy.special import erf, expit, log_softmax, softmax

from operators.case import Case, Refused, constant, integers, op, positive, uniform, values


def along(vector, axis, rank):
    return np.moveaxis(vector.reshape(-1, *[1] * (rank - 1)), 0, axis)


def standardized(x, axes, eps):
    return (x - x.mean(axes, keepdims=True)) / np.sqrt(x.var(axes, keepdims=True) + eps)


def batch_norm(shape, name="BatchNorm", training=True, after=lambda y: y, **attributes):
    axis = attributes.get("axis", 1) % len(shape)
    axes = tuple(i for i in range(len(shape)) if i != axis)
    gives_statistics = attributes.get("output_mean_var", False)

    def reference(x, gamma, beta, mean, variance):
        if training and not attributes.get("use_global_stats"):
            mean, variance = x.mean(axes), x.var(axes)
        precision = 1 / np.sqrt(variance + 1e-3)
        scale = precision if attributes.get("fix_gamma", True) else precision * gamma
        y = x * along(scale, axis, x.ndim) + along(beta - mean * scale, axis, x.ndim)
        return (
            (y, mean, precision if name == "BatchNorm" else variance)
            if gives_statistics
            else after(y)
        )

    vector = (shape[axis],)
    inputs = shape, vector, vector, constant(vector), constant(positive(*vector))
    gradient = not gives_statistics
    return Case(
        op(name, **attributes),
        reference,
        *inputs,
        training=training,
        gradient=gradient,
        second_order=gradient,
    )


def layer_norm(shape, axis):
    def reference(x, gamma, beta):
        return standardized(x, axis, 1e-5) * along(gamma, axis, x.ndim) + along(beta, axis, x.ndim)

    vector = (shape[axis],)
    return Case(op("LayerNorm", axis=axis), reference, shape, vector, vector, second_order=True)


def group_norm(x, gamma, beta, eps):
    groups = standardized(x.reshape(len(x), len(gamma), -1), 2, eps)
    return (groups * gamma[:, None] + beta[:, None]).reshape(x.shape)


def local_response(x):
    squares = np.pad(x**2, [(0, 0), (1, 1), (0, 0), (0, 0)])
    return x / (2 + 0.5 * (squares[:, :-2] + squares[:, 1:-1] + squares[:, 2:]) / 3) ** 0.75


def softmax_of_prefixes(x, lengths):
    kept = np.arange(x.shape[1])[:, None] < lengths[:, None, :]
    powers = np.exp(x) * kept
    return powers / np.maximum(powers.sum(1, keepdims=True), 1e-30)


def one_hot(labels, classes, axis=-1):
    return np.moveaxis((labels[..., None] == np.arange(classes)) * 1.0, -1, axis)


def softmax_output(shape, labels, gradient, axis=1, **attributes):
    """`gradient` is a function of the probabilities, the one-hot labels and the head gradient."""
    return Case(
        op("SoftmaxOutput", **attributes),
        lambda x, label: softmax(x, axis),
        shape,
        constant(labels),
        gradient=lambda head, x, label: gradient(
            softmax(x, axis), one_hot(label, shape[axis], axis), head
        ),
    )


def regression(name, predict, slope):
    return Case(
        op(name, grad_scale=2),
        lambda x, label: predict(x),
        (4, 3),
        constant((4, 3)),
        gradient=lambda head, x, label: slope(predict(x) - label) * 2 / 3,
    )


def hinge(use_linear):
    def gradient(head, x, label):
        sign = 1 - 2 * one_hot(label, 3)
        shortfall = np.maximum(0.5 + sign * x, 0)
        return 3 * sign * (np.sign(shortfall) if use_linear else 2 * shortfall)

    call = op("SVMOutput", margin=0.5, regularization_coefficient=3, use_linear=use_linear)
    return Case(call, lambda x, label: x, (5, 3), integers((5,), 0, 3), gradient=gradient)


def make_loss(normalization, divisor):
    call = op("MakeLoss", grad_scale=3, valid_thresh=0.2, normalization=normalization)
    return Case(call, lambda x: x, (4, 3), gradient=lambda head, x: np.full_like(x, 3 / divisor(x)))


def ctc(scores, labels, step_counts, blank):
    """Adds up every alignment."""
    losses = []
    for sample, (label, steps) in enumerate(zip(labels, step_counts)):
        chances = softmax(scores[:steps, sample], 1)
        total = sum(
            chances[np.arange(steps), list(path)].prod()
            for path in product(range(scores.shape[2]), repeat=steps)
            if [symbol for symbol, _ in groupby(path) if symbol != blank] == label
        )
        losses.append(-np.log(total) if total else 0.0)
    return np.array(losses)


def sparseness_gradient(head, x, average):
    average = 0.9 * average + 0.1 * x.mean(0)
    return head + 0.5 * (0.9 / (1 - average) - 0.1 / average)


def leaky(x, slope):
    return np.where(x > 0, x, x * slope)


def elu(x, alpha):
    return np.where(x > 0, x, alpha * np.expm1(x))


ACTIVATIONS = {
    "relu": lambda x: np.maximum(x, 0),
    "sigmoid": expit,
    "tanh": np.tanh,
    "softrelu": lambda x: np.logaddexp(x, 0),
    "softsign": lambda x: x / (1 + abs(x)),
}
LEAKY_ACTIVATIONS = {
    "leaky": lambda x: leaky(x, 0.25),
    "rrelu": lambda x: [leaky(x, (0.125 + 0.334) / 2), np.full_like(x, (0.125 + 0.334) / 2)],
    "elu": lambda x: elu(x, 0.25),
    "selu": lambda x: 1.0507009873554805 * elu(x, 1.6732632423543772),
    "gelu": lambda x: x * (1 + erf(x / np.sqrt(2))) / 2,
}
L2_AXES = {"instance": (1, 2, 3), "channel": 1, "spatial": (2, 3)}
IMAGE = (2, 4, 3, 5)
PIXEL_LABELS = [[0, 2, -1, 1], [1, -1, -1, 0]]

CASES = [
    *(Case(op("Activation", act_type=name), f, (3, 5)) for name, f in ACTIVATIONS.items()),
    *(Case(op("LeakyReLU", act_type=name), f, (3, 5)) for name, f in LEAKY_ACTIVATIONS.items()),
    Case(op("LeakyReLU", act_type="prelu"), lambda x, g: leaky(x, g[:, None, None]), IMAGE, (4,)),
    Case(op("npx.leaky_relu", act_type="prelu"), leaky, IMAGE, (1,)),
    Refused(op("LeakyReLU", act_type="prelu"), IMAGE, (5,), match="each channel"),
    Refused(op("Activation", act_type="relu"), np.ones(2, "int32"), match="floating"),
    Case(op("Dropout"), lambda x: x, (3, 4)),
    Refused(op("Dropout", p=1.5), (3,), match="from 0 to 1"),
    *(
        Case(
            op(name, axis=axis, temperature=0.5),
            lambda x, f=f, axis=axis: f(2 * x, axis),
            (3, 19, 2),
            second_order=True,
        )
        for name, f in (("softmax", softmax), ("log_softmax", log_softmax))
        for axis in (0, 1, -1)
    ),
    Case(op("softmin"), lambda x: softmax(-x, -1), (2, 9)),
    Case(op("npx.softmax", dtype="float64"), lambda x: softmax(x, -1), (2, 9), dtype="float64"),
    Case(
        op("log_softmax"),
        lambda x: log_softmax(x, -1),
        constant([[-1e30, 0, 0], [1e4, 0, -np.inf]]),
    ),
    Case(
        op("softmax", axis=1, use_length=True),
        softmax_of_prefixes,
        (2, 4, 2),
        np.array([[0, 2], [4, 9]], "int32"),
    ),
    Refused(op("softmax", axis=2), (2, 3), match="axis"),
    Refused(op("softmax", use_length=True), (2, 3), (3,), match=r"length of shape \(2,\)"),
    Case(op("SoftmaxActivation"), lambda x: softmax(x, -1), IMAGE),
    Case(op("SoftmaxActivation", mode="channel"), lambda x: softmax(x, 1), IMAGE),
    batch_norm(IMAGE, fix_gamma=False),
    batch_norm(IMAGE),
    batch_norm((9, 21), fix_gamma=False),
    batch_norm(IMAGE, axis=-1, fix_gamma=False),
    batch_norm(IMAGE, training=False, fix_gamma=False),
    batch_norm(IMAGE, use_global_stats=True),
    batch_norm(IMAGE, output_mean_var=True),
    batch_norm(IMAGE, "BatchNorm_v1", output_mean_var=True),
    batch_norm(IMAGE, "contrib.SyncBatchNorm", key="norm", fix_gamma=False),
    batch_norm(IMAGE, "contrib.BatchNormWithReLU", after=ACTIVATIONS["relu"], fix_gamma=False),
    Refused(op("BatchNorm"), IMAGE, (4,), (4,), (3,), (4,), match="moving_mean"),
    layer_norm((3, 37), -1),
    layer_norm(IMAGE, 1),
    Case(
        op("LayerNorm", output_mean_var=True),
        lambda x, g, b: (
            standardized(x, 1, 1e-5) * g + b,
            x.mean(1, keepdims=True),
            np.sqrt(x.var(1, keepdims=True) + 1e-5),
        ),
        (3, 5),
        (5,),
        (5,),
        gradient=False,
    ),
    Case(
        op("GroupNorm", num_groups=2),
        lambda *a: group_norm(*a, 1e-5),
        IMAGE,
        (2,),
        (2,),
        second_order=True,
    ),
    Refused(op("GroupNorm", num_groups=3), IMAGE, (3,), (3,), match="does not divide"),
    Case(op("InstanceNorm"), lambda *a: group_norm(*a, 1e-3), IMAGE, (4,), (4,), second_order=True),
    *(
        Case(
            op("L2Normalization", mode=mode, eps=0.1),
            lambda x, axes=axes: x / np.sqrt((x**2).sum(axes, keepdims=True) + 0.1),
            IMAGE,
        )
        for mode, axes in L2_AXES.items()
    ),
    Case(op("LRN", nsize=3, alpha=0.5), local_response, IMAGE),
    Refused(op("LRN", nsize=2), IMAGE, match="odd"),
    Case(
        op("IdentityAttachKLSparseReg", penalty=0.5),
        lambda x, average: x,
        uniform((4, 3), 0.1, 0.9),
        constant([0.2, 0.5, 0.7]),
        gradient=sparseness_gradient,
    ),
    softmax_output((3, 4), [0, 3, 1], lambda p, hot, head: 2 * (p - hot), grad_scale=2),
    softmax_output(
        (3, 4),
        [0, 3, 1],
        lambda p, hot, head: (p - hot) * head / 3,
        normalization="batch",
        out_grad=True,
    ),
    softmax_output(
        (3, 4), [0, 3, 1], lambda p, hot, head: p - 0.7 * hot - 0.1 * (1 - hot), smooth_alpha=0.3
    ),
    softmax_output((2, 3, 4), PIXEL_LABELS, lambda p, hot, head: (p - hot) / 4, multi_output=True),
    softmax_output(
        (2, 3, 4),
        PIXEL_LABELS,
        lambda p, hot, head: (p - hot) * hot.sum(1, keepdims=True) / 5,
        multi_output=True,
        use_ignore=True,
        normalization="valid",
    ),
    softmax_output(
        (2, 4, 3),
        PIXEL_LABELS,
        lambda p, hot, head: (p - hot) / 8,
        axis=2,
        preserve_shape=True,
        normalization="batch",
    ),
    Case(
        op("Softmax"),
        lambda x, label: softmax(x, 1),
        (3, 4),
        constant((3, 4)),
        gradient=lambda head, x, label: softmax(x, 1) - label,
    ),
    Refused(op("SoftmaxOutput"), (3, 4), (4,), match="3 labels"),
    regression("LinearRegressionOutput", np.positive, np.positive),
    regression("MAERegressionOutput", np.positive, np.sign),
    regression("LogisticRegressionOutput", expit, np.positive),
    hinge(use_linear=True),
    hinge(use_linear=False),
    make_loss("null", lambda x: 1),
    make_loss("batch", len),
    make_loss("valid", lambda x: (x > 0.2).sum()),
    Case(
        op("softmax_cross_entropy"),
        lambda x, label: -(log_softmax(x, 1) * one_hot(label, 5)).sum(),
        (4, 5),
        integers((4,), 0, 5),
    ),
    Case(
        op("CTCLoss"),
        lambda x, label: ctc(x, [[1, 1], [2], [], [1, 1, 1]], [4] * 4, 0),
        (4, 4, 3),
        constant([[1, 1, 0], [2, 0, 1], [0, 0, 0], [1, 1, 1]]),
    ),
    Refused(op("CTCLoss"), (2, 1, 4), constant([[1, 2, 3]]), match="no wider than the 2 steps"),
    Case(
        op("contrib.ctc_loss", blank_label="last", use_data_lengths=True),
        lambda x, *_: ctc(x, [[0, 1], [1]], [4, 2], 2),
        (4, 2, 3),
        constant([[0, 1], [1, -1]]),
        constant([4, 2]),
    ),
    Case(
        lambda F, x, label, n: F.ctc_loss(x, label, label_lengths=n, use_label_lengths=True),
        lambda x, *_: ctc(x, [[2], [1, 2]], [3, 3], 0),
        (3, 2, 3),
        constant([[2, 1], [1, 2]]),
        np.array([1, 2], "int32"),
    ),
    Refused(op("CTCLoss"), (4, 1, 3), values([[1, 3]]), match="labels from 0 to 2"),
]
