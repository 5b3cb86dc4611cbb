import pytest

import mxnet as mx


@pytest.fixture(params=[False, True], ids=["eager", "hybridized"])
def hybridized(request):
    return request.param


@pytest.fixture
def numpy_mode():
    mx.npx.set_np()
    yield
    mx.npx.reset_np()
