"""Each row returns the new weight. `training/test_optimizers.py` follows the states over steps."""

import numpy as np

from operators.case import Case, Refused, constant, op, positive

SHAPE = (3, 7)
X, POSITIVE = constant(SHAPE), constant(positive(*SHAPE))
COMMON = {"lr": 0.1, "wd": 0.2, "rescale_grad": 0.5, "clip_gradient": 0.3}


def clipped(g):
    return np.clip(0.5 * g, -0.3, 0.3)


def sgd(w, g):
    return w - 0.1 * (clipped(g) + 0.2 * w)


def with_momentum(w, g, m):
    return sgd(w, g) + 0.9 * m


def adam(w, g, m, v):
    g = clipped(g + 0.4 * w)
    return w - 0.1 * (0.9 * m + 0.1 * g) / (np.sqrt(0.999 * v + 0.001 * g**2) + 1e-8)


def update(name, reference, *inputs, **attributes):
    return Case(op(name, **attributes), reference, *inputs, gradient=False)


def with_master(name, reference, *inputs, **attributes):
    """A float16 weight that follows a float32 one. The reference gets the other inputs."""
    return Case(
        op(name, **attributes),
        lambda _, g, *rest: reference(g.astype(float), *rest),
        HALF,
        HALF,
        *inputs,
        dtype="float16",
        gradient=False,
        float64=False,
        tolerance=2e-3,
    )


def nag(w, g, m):
    return w + 1.9 * (sgd(w, g) - w) + 0.81 * m


def adamw(w, g, m, v, scale):
    g = g * scale
    return w - 0.5 * (0.1 * (0.9 * m + 0.1 * g) / np.sqrt(0.999 * v + 0.001 * g**2) + 0.2 * w)


def lamb_direction(w, g, m, v):
    """At the second step."""
    return (0.9 * m + 0.1 * g) / 0.19 / np.sqrt((0.999 * v + 0.001 * g**2) / 0.001999) + 0.2 * w


def lamb(w, *rest):
    direction = lamb_direction(w, *rest)
    return w - 0.1 * np.linalg.norm(w) / np.linalg.norm(direction) * direction


HALF, SCALE = constant(SHAPE, "float16"), constant([0.5])
RATES = constant([0.1]), constant([0.2])
CLIPPING = {"rescale_grad": 0.5, "clip_gradient": 0.3}
LISTED = {"lrs": (0.1,), "wds": (0.2,)}

CASES = [
    with_master("mp_sgd_update", lambda g, w: sgd(w, g), X, **COMMON),
    with_master("multi_mp_sgd_update", lambda g, w: sgd(w, g), X, **LISTED, **CLIPPING),
    with_master("preloaded_multi_mp_sgd_update", lambda g, w, *_: sgd(w, g), X, *RATES, **CLIPPING),
    *(
        with_master(
            name,
            lambda g, m, w, *_: with_momentum(w, g, m),
            X,
            X,
            *rates,
            momentum=0.9,
            **attributes,
        )
        for name, rates, attributes in [
            ("mp_sgd_mom_update", (), COMMON),
            ("multi_mp_sgd_mom_update", (), LISTED | CLIPPING),
            ("preloaded_multi_mp_sgd_mom_update", RATES, CLIPPING),
        ]
    ),
    with_master("mp_nag_mom_update", lambda g, m, w: nag(w, g, m), X, X, momentum=0.9, **COMMON),
    *(
        with_master(
            f"_internal._{name}",
            lambda g, m, v, w, scale: adamw(w, g, m, v, scale),
            X,
            POSITIVE,
            X,
            SCALE,
            **attributes,
        )
        for name, attributes in [
            ("mp_adamw_update", {"lr": 0.1, "wd": 0.2, "eta": 0.5}),
            ("multi_mp_adamw_update", LISTED | {"etas": (0.5,)}),
        ]
    ),
    with_master(
        "_internal._multi_mp_lamb_update",
        lambda g, m, v, w: lamb(w, g, m, v),
        X,
        POSITIVE,
        X,
        learning_rates=(0.1,),
        wds=(0.2,),
        step_count=(2,),
    ),
    Case(
        op("mp_lamb_update_phase1", t=2, wd=0.2),
        lambda _, g, m, v, w: lamb_direction(w, g.astype(float), m, v),
        HALF,
        HALF,
        X,
        POSITIVE,
        X,
        gradient=False,
        float64=False,
        tolerance=1e-4,
    ),
    Case(
        op("mp_lamb_update_phase2", lr=0.1),
        lambda _, g, r1, r2, w: w - 0.1 * r1 / r2 * g,
        HALF,
        X,
        *RATES,
        X,
        dtype="float16",
        gradient=False,
        float64=False,
        tolerance=2e-3,
    ),
    Case(
        op("lamb_update_phase1", t=2, wd=0.2),
        lamb_direction,
        X,
        X,
        X,
        POSITIVE,
        gradient=False,
        tolerance=1e-4,
    ),
    update("_internal._multi_adamw_update", adamw, X, X, X, POSITIVE, SCALE, etas=(0.5,), **LISTED),
    update("multi_sgd_mom_update", with_momentum, X, X, X, momentum=0.9, **LISTED, **CLIPPING),
    update("preloaded_multi_sgd_update", lambda w, g, *_: sgd(w, g), X, X, *RATES, **CLIPPING),
    update(
        "contrib.group_adagrad_update",
        lambda w, g, h: w - 0.1 * g / np.sqrt(h + (g**2).mean(1, keepdims=True) + 1e-5),
        X,
        X,
        constant(positive(3, 1)),
        lr=0.1,
    ),
    Case(
        op("multi_all_finite", num_arrays=2),
        lambda *_: np.zeros(1),
        X,
        constant([1, np.inf]),
        dtype="float32",
    ),
    update("sgd_update", sgd, X, X, **COMMON),
    update("sgd_mom_update", with_momentum, X, X, X, momentum=0.9, **COMMON),
    update("nag_mom_update", nag, X, X, X, momentum=0.9, **COMMON),
    update("adam_update", adam, X, X, X, POSITIVE, **COMMON),
    update("signsgd_update", lambda w, g: 0.98 * w - 0.1 * np.sign(g), X, X, **COMMON),
    update(
        "rmsprop_update",
        lambda w, g, n: w - 0.1 * g / np.sqrt(0.95 * n + 0.05 * g**2 + 1e-8),
        X,
        X,
        POSITIVE,
        lr=0.1,
    ),
    update(
        "multi_sgd_update",
        lambda w, g, v, h: [w - 0.1 * g, 0.9 * v - 0.2 * h],
        X,
        X,
        constant((2,)),
        constant((2,)),
        lrs=(0.1, 0.2),
        wds=(0, 0.5),
        num_weights=2,
    ),
    update(
        "preloaded_multi_sgd_mom_update",
        lambda w, g, m, *_: with_momentum(w, g, m),
        X,
        X,
        X,
        constant([0.1]),
        constant([0.2]),
        momentum=0.9,
        rescale_grad=0.5,
        clip_gradient=0.3,
    ),
    update(
        "lamb_update_phase2",
        lambda w, g, *_: w - 0.1 * 3 / 2 * g,
        X,
        X,
        constant([5]),
        constant([2]),
        lr=0.1,
        upper_bound=3,
    ),
    update(
        "multi_lars",
        lambda *_: np.array([0.1 * 2 / 4, 1]),
        constant([1, 1]),
        constant([4, 0]),
        constant([9, 9]),
        constant([0.5, 0]),
        eta=0.1,
        eps=0,
    ),
    Case(
        op("multi_sum_sq", num_arrays=2),
        lambda a, b: np.array([(a**2).sum(), (b**2).sum()]),
        X,
        constant((4,)),
        gradient=False,
        float64=False,
    ),
    *(
        Case(
            op("all_finite"),
            lambda x: np.isfinite(x).all()[None],
            constant([3e38, 3e38, last]),
            gradient=False,
            dtype="float32",
        )
        for last in (1, np.inf, np.nan)
    ),
    Refused(op("sgd_update", lr=0.1), (2, 3), (3, 2), match="like the weight"),
    Refused(
        op("multi_sgd_update", lrs=(1, 1), wds=(0, 0), num_weights=2),
        (2,),
        (2,),
        match="for each of 2",
    ),
]
