"""The parts of the Python API that move or read values, none of which may touch device memory."""

import numpy as np
import pytest
from against_cpu import GPU, draw

import mxnet as mx
from mxnet import autograd, gluon, nd
from mxnet.gluon import nn

VALUES = np.triu(draw(4, 5, low=0.5)).astype("float32")


def backward(function, x):
    with autograd.record():
        y = function(x)
    y.backward()
    return y


def sparse_product(ctx, folder):
    x, weight = nd.sparse.csr_matrix(VALUES, ctx=ctx), nd.array(draw(5, 3), ctx)
    weight.attach_grad(stype="row_sparse")
    return [backward(lambda w: nd.sparse.dot(x, w), weight), weight.grad, x.indices, x[1:3]]


def sparse_embedding(ctx, folder):
    layer = nn.Embedding(6, 2, sparse_grad=True)
    layer.initialize("ones", ctx)
    backward(layer, nd.array([1, 3, 1], ctx))
    gluon.Trainer(layer.collect_params(), "sgd").step(1)
    return [layer.weight.data()]


def store_and_clipping(ctx, folder):
    store, total = mx.kv.create("device"), nd.zeros(3, ctx)
    store.init(1, nd.ones(3))
    store.push(1, [nd.ones(3, ctx), nd.ones(3, ctx) * 2])
    store.pull(1, total)
    gluon.utils.clip_global_norm([total], 1)
    return [total]


class Double(mx.operator.CustomOp):
    def forward(self, is_train, req, in_data, out_data, aux):
        self.assign(out_data[0], req[0], nd.array(in_data[0].asnumpy() * 2))

    def backward(self, req, out_grad, in_data, out_data, in_grad, aux):
        self.assign(in_grad[0], req[0], out_grad[0] * 2)


@mx.operator.register("double_on_the_host")
class DoubleProperties(mx.operator.CustomOpProp):
    def create_operator(self, ctx, shapes, dtypes):
        return Double()


def custom_operator(ctx, folder):
    x = nd.array(VALUES, ctx)
    x.attach_grad()
    return [backward(lambda x: nd.Custom(x, op_type="double_on_the_host"), x), x.grad]


def gradient_across_devices(ctx, folder):
    x = nd.array(VALUES)
    x.attach_grad()
    return [backward(lambda x: x.as_in_context(ctx) * 3, x), x.grad.copyto(ctx)]


def subscripts(ctx, folder):
    x, y = nd.array(VALUES, ctx), mx.np.array(VALUES, ctx=ctx)
    x[[0, 2]] = np.ones(5)
    x[:, 0] = nd.arange(4)
    y[y == 0] = 2
    return [x[np.array([1, 0])], x[nd.array([3])], y[y > 1], mx.np.zeros((0, 3)).copyto(ctx)]


def loader_with_a_worker(ctx, folder):
    nd.ones(1, ctx).wait_to_read()
    batches = gluon.data.DataLoader(VALUES, 2, num_workers=1, pin_memory=True)
    return [batch.as_in_context(ctx) * 2 for batch in batches]


class Ramp(gluon.HybridBlock):
    def hybrid_forward(self, F, x):
        return F.broadcast_add(x, F.arange(5)), F.zeros((2,))


def arrays_made_inside_a_block(ctx, folder):
    block = Ramp()
    block.hybridize()
    return block(nd.array(VALUES, ctx))


def checkpoints(ctx, folder):
    net, x = nn.Dense(3, in_units=5), nd.array(VALUES, ctx)
    net.initialize("ones", ctx)
    net.hybridize()
    trainer = gluon.Trainer(net.collect_params(), "sgd", {"momentum": 0.9})
    for _ in range(2):
        backward(net, x)
        trainer.step(1)
        trainer.save_states(f"{folder}/states")
        trainer.load_states(f"{folder}/states")
    net.export(f"{folder}/net")
    files = f"{folder}/net-symbol.json", ["data"], f"{folder}/net-0000.params"
    return [gluon.SymbolBlock.imports(*files, ctx=ctx)(x)]


@pytest.mark.filterwarnings("ignore:csr_product has no GPU kernel")
@pytest.mark.parametrize(
    "use",
    [
        sparse_product,
        sparse_embedding,
        store_and_clipping,
        custom_operator,
        gradient_across_devices,
        subscripts,
        loader_with_a_worker,
        arrays_made_inside_a_block,
        checkpoints,
    ],
)
def test_agrees_with_the_cpu(use, tmp_path):
    for got, wanted in zip(use(GPU, tmp_path), use(mx.cpu(), tmp_path), strict=True):
        assert (got.ctx, type(got)) == (GPU, type(wanted))
        np.testing.assert_allclose(got.asnumpy(), wanted.asnumpy(), rtol=1e-5, atol=1e-6)
