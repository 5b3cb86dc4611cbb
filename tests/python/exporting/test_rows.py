"""Every row of the operator tables agrees in ONNX Runtime, unless its operator is listed here."""

import re

import pytest

from exporting.rows import COMPARABLE_ROWS, check_row, operators_of

# These are refused in some or all of their forms. docs/onnx.md lists them too.
REFUSED = re.compile(
    r"""CTCLoss|_contrib_(MultiBoxTarget|bipartite_matching|boolean_mask)|_histogram
    |_count_magnitudes|_entropy_clip|_contrib_calibrate_entropy
    |_contrib_(PSROIPooling|RROIAlign|ROIAlign)|_image_(resize|random_.*)
    |erfinv|digamma|gamma|gammaln|_random_pdf_(dirichlet|gamma|poisson|.*negative_binomial)
    |_npi_(lcm|bitwise_(and|or|xor))(_scalar)?
    |_npi_(bincount|boolean_mask_assign_.*|delete|unique|interp|tril_indices)|_npx_(constraint_check|nonzero)
    |_linalg_(det|gelqf|inverse|potrf|potri|slogdet|syevd|trsm)
    |_npi_(cholesky|eig.*|norm|pinv.*|qr|solve|svd|tensorinv|tensorsolve)
    |.*_update(_phase\d)?""",
    re.VERBOSE,
)

# These are refused if all their axes are dynamic.
NEED_A_FIXED_AXIS = re.compile(
    r"""BilinearSampler|Deconvolution|GridGenerator|.*(RNN|rnn)|SpatialTransformer|UpSampling|(_np_)?squeeze
    |_contrib_(AdaptiveAvgPooling2D|DeformablePSROIPooling|MultiBoxPrior|div_sqrt_dim|hawkesll)
    |_contrib_(i?fft|interleaved_matmul_.*_qk)|_linalg_(extract|make)trian
    |_npi_(einsum|pad|polyval|resize)""",
    re.VERBOSE,
)


def check(name, folder, dynamic):
    row = COMPARABLE_ROWS[name]
    try:
        check_row(row, folder / "row.onnx", dynamic)
    except NotImplementedError as error:
        operator = re.match(r"cannot export the operator (\S+) ", str(error))[1]
        assert operator in operators_of(row)
        assert REFUSED.fullmatch(operator) or (dynamic and NEED_A_FIXED_AXIS.fullmatch(operator))


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("rows")


@pytest.mark.parametrize("name", COMPARABLE_ROWS)
def test_fixed_shapes(name, folder):
    check(name, folder, dynamic=False)


@pytest.mark.parametrize("name", COMPARABLE_ROWS)
def test_dynamic_shapes(name, folder):
    check(name, folder, dynamic=True)
