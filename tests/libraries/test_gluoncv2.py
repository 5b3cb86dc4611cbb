"""The first network that gluoncv2 lists in each of its families, which is mostly the smallest."""

import pytest
from gluoncv2.model_provider import _models, get_model

import mxnet as mx
from results import assert_close, to_numpy
from weights import initialize, noise

NETWORKS = {make.__module__.rpartition(".")[2]: name for name, make in reversed(_models.items())}
NETWORKS["wrn1bit_cifar"] = "wrn20_10_32bit_cifar10"  # the first cannot be hybridized

# These cannot be built on MXNet either: they call a block of theirs without required arguments.
BROKEN = {"alphapose_coco", "simpleposemobile_coco"}
# These read shapes or values in hybrid_forward, so they cannot be hybridized on MXNet either.
EAGER_ONLY = {
    *("bisenet", "efficientnetedge", "fractalnet_cifar", "irevnet", "isqrtcovresnet", "lednet"),
    *("ntsnet_cub", "visemenet"),
}
OLD_NUMPY = {"ntsnet_cub", "regnet", "regnetv"}

SMALL = {"in_size": (128, 128)}
SPEECH = ("jasper", "jasperdr", "quartznet")
OPTIONS = {
    **dict.fromkeys(("bisenet", "centernet", "danet", "deeplabv3", "fcn8sd", "pspnet"), SMALL),
    **dict.fromkeys(("ibppose_coco", "lffd", "lwopenpose_cmupan", "sinet"), SMALL),
    **{name: {**SMALL, "fixed_size": True} for name in ("cgnet", "dabnet", "fpenet", "lednet")},
    **{name: {"in_size": (256, 256)} for name in ("fastscnn", "icnet")},
    **{name: {"from_audio": False} for name in SPEECH},
    "simplepose_coco": {"return_heatmap": True},
    "superpointnet": {"hybridizable": True, "batch_size": 1, "in_size": (96, 128)},
}


def inputs_for(family, net):
    if family in SPEECH:
        return mx.nd.array(noise((2, 64, 50))), mx.nd.array([50, 40], dtype="int64")
    arrays = {
        "ntsnet_cub": [noise((1, 3, 448, 448))],
        "nvpattexp": [noise((2, 8, 16, 29)), [3, 1]],
        "superpointnet": [noise((1, 1, 96, 128))],
        "visemenet": [noise((34, 8, 195)), noise((34, 76))],
        "voca": [noise((2, 1, 16, 29)), [3, 1]],
    }
    return [mx.nd.array(array) for array in arrays.get(family) or [noise((1, 3, *net.in_size))]]


@pytest.mark.parametrize(
    "family",
    [
        pytest.param(family, marks=[pytest.mark.old_numpy] * (family in OLD_NUMPY))
        for family in sorted(NETWORKS.keys() - BROKEN)
    ],
)
def test_family(family, as_on_mxnet):
    net = initialize(get_model(NETWORKS[family], **OPTIONS.get(family, {})), gain=0.8)
    inputs = inputs_for(family, net)
    # SuperPoint's points pass a threshold, which rounding can tip. Its descriptors come last.
    compared = slice(-1 if family == "superpointnet" else 0, None)
    eager = to_numpy(net(*inputs))[compared]
    assert all(0 < abs(output).max() < float("inf") for output in eager)
    if family not in EAGER_ONLY:
        net.hybridize()
        assert_close(to_numpy(net(*inputs))[compared], eager)
    if not family.startswith("xdensenet"):  # whose connections are drawn at random
        as_on_mxnet(eager)


@pytest.mark.parametrize("family", sorted(BROKEN))
def test_families_that_are_left_out_fail_in_their_own_code(family):
    with pytest.raises(TypeError, match="DucBlock"):
        get_model(NETWORKS[family])
