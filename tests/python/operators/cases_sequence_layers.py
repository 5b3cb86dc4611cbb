"""Recurrent networks and attention."""

import numpy as np
from scipy.special import expit

from operators.case import Case, Refused, op, uniform

GATES = {"rnn_relu": 1, "rnn_tanh": 1, "lstm": 4, "gru": 3}
STEPS, BATCH, FEATURES, UNITS = 4, 3, 2, 5


def take_step(mode, x, h, hidden, cell, clip):
    """`x` and `h` are the input's and the hidden state's shares of the gates."""
    if mode == "lstm":
        i, f, g, o = np.split(x + h, 4)
        cell = np.clip(expit(f) * cell + expit(i) * np.tanh(g), -clip, clip)
        return expit(o) * np.tanh(cell), cell
    if mode == "gru":
        reset, update, _ = np.split(expit(x + h), 3)
        candidate = np.tanh(x[-UNITS:] + reset * h[-UNITS:])
        return (1 - update) * candidate + update * hidden, cell
    return np.maximum(x + h, 0) if mode == "rnn_relu" else np.tanh(x + h), cell


def rnn(mode, layers=1, directions=1, projection=None, clip=np.inf, lengths=None):
    passes, width, outputs = layers * directions, GATES[mode] * UNITS, projection or UNITS
    shapes = []
    for index in range(passes):
        shapes += [(width, FEATURES if index < directions else directions * outputs)]
        shapes += [(width, outputs)] + [(outputs, UNITS)] * bool(projection)
    shapes += [(width,)] * (2 * passes)
    ends = np.cumsum([np.prod(shape) for shape in shapes])

    def reference(sequence, parameters, hiddens, *rest):
        pieces = [p.reshape(shape) for p, shape in zip(np.split(parameters, ends), shapes)]
        weights, biases = iter(pieces), iter(pieces[-2 * passes :])
        hiddens = hiddens.copy()
        cells = (rest[0] if mode == "lstm" else hiddens).copy()
        for layer in range(layers):
            results = np.zeros((STEPS, BATCH, directions, outputs))
            for direction in range(directions):
                w, u, b, c = next(weights), next(weights), next(biases), next(biases)
                project = next(weights) if projection else np.eye(UNITS)
                for n in range(BATCH):
                    at = layer * directions + direction, n
                    for t in range(lengths[n] if lengths else STEPS)[:: 1 - 2 * direction]:
                        shares = w @ sequence[t, n] + b, u @ hiddens[at] + c
                        hidden, cells[at] = take_step(mode, *shares, hiddens[at], cells[at], clip)
                        results[t, n, direction] = hiddens[at] = project @ hidden
            sequence = results.reshape(STEPS, BATCH, -1)
        return (sequence, hiddens, cells)[: 3 if mode == "lstm" else 2]

    inputs = [(STEPS, BATCH, FEATURES), uniform((ends[-1],), -0.6, 0.6), (passes, BATCH, outputs)]
    attributes = {"projection_size": projection, "bidirectional": directions == 2}
    if mode == "lstm":
        inputs.append((passes, BATCH, UNITS))
    if lengths:
        inputs.append(np.array(lengths, "int32"))
        attributes["use_sequence_length"] = True
    if clip < np.inf:
        attributes.update(lstm_state_clip_min=-clip, lstm_state_clip_max=clip)
    attributes.update(mode=mode, state_size=UNITS, num_layers=layers, state_outputs=True)

    def recurrent(F, *arrays):
        if lengths:
            return F.RNN(*arrays[:-1], sequence_length=arrays[-1], **attributes)
        return F.RNN(*arrays, **attributes)

    return Case(recurrent, reference, *inputs, second_order=True)


def head(x, index, count):
    """One of the `count` projections that each of two heads has: (batch * heads, steps, width)."""
    return x.reshape(len(x), x.shape[1] * 2, count, -1)[:, :, index].swapaxes(0, 1)


def scores(queries, keys):
    return queries @ keys.swapaxes(1, 2) / np.sqrt(keys.shape[2])


def attended(attention, values):
    return (attention @ values).swapaxes(0, 1).reshape(attention.shape[1], len(values) // 2, -1)


def interleaved(name, reference, *shapes):
    return Case(op(f"contrib.interleaved_matmul_{name}", heads=2), reference, *shapes)


ONE_UNIT = {"state_size": 1, "num_layers": 1}

CASES = [
    *(rnn(mode) for mode in GATES),
    *(rnn(mode, layers=2, directions=2) for mode in GATES),
    rnn("lstm", layers=2, directions=2, projection=3),
    rnn("lstm", clip=0.4),
    rnn("lstm", directions=2, lengths=[4, 1, 2]),
    rnn("gru", layers=2, directions=2, lengths=[3, 0, 4]),
    Refused(op("RNN", mode="gru", **ONE_UNIT), (2, 1, 1), (11,), (1, 1, 1), match=r"\(12,\)"),
    Refused(op("RNN", mode="lstm", **ONE_UNIT), (2, 1, 1), (16,), (1, 1, 1), match="state_cell"),
    Case(
        op("_internal._rnn_param_concat", dim=0), lambda *parts: np.concatenate(parts), (3,), (2,)
    ),
    Case(op("contrib.div_sqrt_dim"), lambda x: x / 2, (3, 4)),
    interleaved("selfatt_qk", lambda x: scores(head(x, 0, 3), head(x, 1, 3)), (4, 3, 18)),
    interleaved("selfatt_valatt", lambda x, a: attended(a, head(x, 2, 3)), (4, 3, 18), (6, 4, 4)),
    interleaved(
        "encdec_qk", lambda q, x: scores(head(q, 0, 1), head(x, 0, 2)), (5, 3, 6), (4, 3, 12)
    ),
    interleaved("encdec_valatt", lambda x, a: attended(a, head(x, 1, 2)), (4, 3, 12), (6, 5, 4)),
    Refused(op("contrib.interleaved_matmul_selfatt_qk", heads=2), (4, 3, 9), match="multiple"),
]
