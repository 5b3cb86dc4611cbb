"""CSR and row-sparse arrays. Those with a HUGE axis could not exist if they were ever expanded."""

import copy
import pickle

import numpy as np
import pytest
import scipy.sparse

import mxnet as mx
from mxnet import autograd, gluon, nd
from mxnet.base import MXNetError
from seeds import SEED

HUGE = 2**40
STYPES = ["csr", "row_sparse"]
MATRIX = np.array([[0, 1.5, 0], [0, 0, 0], [-2, 0, 3], [0, 0, 0], [0, 4, 0]], np.float32)


def check(array, expected, stype="default"):
    assert array.stype == stype
    assert array.shape == np.shape(expected)
    np.testing.assert_allclose(array.asnumpy(), expected, rtol=1e-5, atol=1e-6)


def parts(array):
    names = ["data", "indices", "indptr"] if array.stype == "csr" else ["data", "indices"]
    return [getattr(array, name).asnumpy().tolist() for name in names]


def ids(*rows):
    return nd.array(rows, dtype="int64")


def tall():
    return nd.sparse.row_sparse_array(([[3, 0], [0, -4]], [5, HUGE - 1]), shape=(HUGE, 2))


def wide():
    return nd.sparse.csr_matrix(([1, 2, 3], [5, HUGE - 1, 5], [0, 2, 2, 3]), shape=(3, HUGE))


def test_parts():
    assert parts(nd.array(MATRIX).tostype("csr")) == [
        [1.5, -2, 3, 4],
        [1, 0, 2, 1],
        [0, 1, 1, 3, 3, 4],
    ]
    assert parts(nd.array(MATRIX).tostype("row_sparse")) == [MATRIX[::2].tolist(), [0, 2, 4]]


def test_csr_sources():
    sp = scipy.sparse.csr_matrix(MATRIX)
    coo = sp.tocoo()
    for source in (
        MATRIX,
        sp,
        coo,
        (sp.data, sp.indices, sp.indptr),
        (coo.data, (coo.row, coo.col)),
    ):
        check(nd.sparse.csr_matrix(source), MATRIX, "csr")
    check(nd.array(sp), MATRIX, "csr")
    check(nd.sparse.csr_matrix(([1, 2], ([0, 0], [1, 1]))), [[0, 3]], "csr")
    np.testing.assert_array_equal(nd.array(sp).asscipy().toarray(), MATRIX)


@pytest.mark.parametrize("stype", STYPES)
@pytest.mark.parametrize("values", [MATRIX, 0 * MATRIX])
def test_copies_keep_the_storage_type(stype, values, tmp_path):
    x = nd.array(values).tostype(stype)
    nd.save(tmp_path / "x", [x])
    loaded = nd.load(tmp_path / "x")[0]
    moved = x.as_in_context(mx.cpu(1))
    assert moved.context == mx.cpu(1)
    copies = [x.copy(), x.detach(), copy.deepcopy(x), pickle.loads(pickle.dumps(x)), nd.array(x)]
    for other in (*copies, loaded, moved, x.astype("float64")):
        check(other, values, stype)
        other[:] = 1
        check(other, np.ones_like(values), stype)
        check(x, values, stype)


@pytest.mark.parametrize("stype", STYPES)
def test_results_stay_sparse_where_zero_stays(stype):
    x = nd.array(MATRIX).tostype(stype)
    check(x * 2, MATRIX * 2, stype)
    check(x > 1, MATRIX > 1, stype)
    check(x + x, MATRIX * 2, stype)
    check(x * x, MATRIX**2, stype)
    check(x + 1, MATRIX + 1)
    check(x.exp(), np.exp(MATRIX))
    check(x.sum(axis=0), MATRIX.sum(0))
    x += nd.ones(x.shape)
    check(x, MATRIX + 1, stype)


def test_operators_on_stored_values_only():
    x = nd.array(MATRIX).tostype("row_sparse")
    check(nd._internal._scatter_plus_scalar(x.tostype("csr"), 2), MATRIX + 2 * (MATRIX != 0), "csr")
    check(nd._internal._scatter_minus_scalar(x, 1), MATRIX - MATRIX.any(1)[:, None], "row_sparse")
    divisor = nd.array([[2], [0], [2], [0], [2]]).repeat(3, axis=1)
    check(nd._internal._scatter_elemwise_div(x, divisor), MATRIX / 2, "row_sparse")
    squares = nd._internal._square_sum(x, axis=1, keepdims=True)
    check(squares, (MATRIX**2).sum(1, keepdims=True), "row_sparse")


def test_custom_operators_choose_their_storage_types():
    class Double(mx.operator.CustomOp):
        def forward(self, is_train, req, in_data, out_data, aux):
            self.assign(out_data[0], req[0], in_data[0] * 2)

        def backward(self, req, out_grad, in_data, out_data, in_grad, aux):
            assert in_data[0].stype == in_grad[0].stype == "csr"
            self.assign(in_grad[0], req[0], out_grad[0] * 2)

    @mx.operator.register("sparse_double")
    class DoubleProp(mx.operator.CustomOpProp):
        def infer_storage_type(self, in_stype):
            return in_stype, in_stype, []

        def infer_storage_type_backward(self, ograd, inputs, outputs, igrad, aux):
            return ograd, inputs, outputs, inputs, aux

        def create_operator(self, ctx, shapes, dtypes):
            return Double()

    x = nd.array(MATRIX).tostype("csr")
    x.attach_grad()
    with autograd.record():
        y = nd.Custom(x, op_type="sparse_double")
    y.backward(x)
    check(y, MATRIX * 2, "csr")
    check(x.grad, MATRIX * 2, "csr")


@pytest.mark.parametrize("stype", STYPES)
def test_pickles_in_mxnets_layout(stype, tmp_path):
    x = nd.array(MATRIX).tostype(stype)
    nd.save(tmp_path / "x", x)
    restored = type(x)(None)
    restored.__setstate__({"handle": bytearray((tmp_path / "x").read_bytes()[24:-8])})
    assert parts(restored) == parts(x)


def test_csr_rows():
    x = nd.array(MATRIX).tostype("csr")
    for key in (slice(1, 4), slice(-2, None), slice(None, None, -2), slice(3, 3)):
        check(x[key], MATRIX[key], "csr")
    check(x[-1], MATRIX[-1:], "csr")
    check(nd.take(x, nd.array([7, 2, -1, 1]), mode="wrap"), MATRIX[[2, 2, 4, 1]], "csr")
    with pytest.raises(IndexError, match="no row 5"):
        x[5]


def test_cost_follows_the_stored_values(tmp_path):
    rows, csr = tall(), wide()
    assert parts(-rows.abs() * 2) == [[[-6, 0], [0, -8]], [5, HUGE - 1]]
    assert parts(rows + rows.retain(ids(5, 6))) == [[[6, 0], [0, 0], [0, -4]], [5, 6, HUGE - 1]]
    check(rows.norm(), [5])
    check(csr.sum(), [6])
    assert parts(csr[2:]) == [[3], [5], [0, 1]]
    assert parts(nd.take(csr, ids(2, 1, 2))) == [[3, 3], [5, 5], [0, 1, 1, 2]]
    check(nd.dot(csr, rows), [[3, -8], [0, 0], [9, 0]])
    assert parts(nd.dot(csr, nd.ones((3, 1)), transpose_a=True)) == [[[4], [2]], [5, HUGE - 1]]
    check(nd.contrib.getnnz(csr, axis=1), [2, 0, 1])
    nd.save(tmp_path / "huge", [rows, csr])
    for original, loaded in zip((rows, csr), nd.load(tmp_path / "huge")):
        assert parts(loaded) == parts(pickle.loads(pickle.dumps(original))) == parts(original)
        loaded *= 2
        assert (
            loaded.astype("float64").as_in_context(mx.cpu(1)).sum() == 2 * original.sum().asscalar()
        )
        loaded[:] = 0
        assert loaded.data.size == 0


@pytest.mark.parametrize("grad_req", ["write", "add"])
def test_gradients_follow_the_stored_values(grad_req):
    table = tall()
    table.attach_grad(grad_req)
    for _ in range(2):
        with autograd.record():
            found = nd.Embedding(ids(5, 7, 5), table, HUGE, 2, sparse_grad=True)
            loss = found.sum() + nd.dot(wide(), table).sum()
        loss.backward()
    check(found, [[3, 0], [0, 0], [3, 0]])
    sums = np.array([[6, 6], [1, 1], [2, 2]]) * (2 if grad_req == "add" else 1)
    assert parts(table.grad) == [sums.tolist(), [5, 7, HUGE - 1]]


@pytest.mark.parametrize("transpose_a", [False, True])
@pytest.mark.parametrize("transpose_b", [False, True])
@pytest.mark.parametrize("stypes", [("csr", "default"), ("csr", "row_sparse"), ("default", "csr")])
def test_dot_agrees_with_the_dense_one(stypes, transpose_a, transpose_b):
    other = np.random.default_rng(SEED).normal(size=(3, 11)) * [[1], [0], [1]]
    values = [MATRIX.T if transpose_a else MATRIX, other.T if transpose_b else other]

    def run(kinds):
        operands = [nd.array(x).tostype(kind) for x, kind in zip(values, kinds)]
        for operand in operands:
            operand.attach_grad(stype="default")
        with autograd.record():
            product = nd.dot(*operands, transpose_a, transpose_b, forward_stype="default")
        product.backward(nd.arange(55).reshape(5, 11))
        return [product, *(operand.grad for operand in operands)]

    for actual, expected in zip(run(stypes), run(["default"] * 2)):
        np.testing.assert_allclose(actual.asnumpy(), expected.asnumpy(), rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize(
    ("indices", "indptr", "message"),
    [
        ([0, 9], [0, 1, 2], "index 9"),
        ([0, -1], [0, 1, 2], "index -1"),
        ([0, 1], [0, 5, 2], "indptr"),
        ([0, 1], [0, 2], "indptr"),
        ([0], [0, 1, 1], "values of shape"),
    ],
)
def test_bad_parts_are_reported_when_used(indices, indptr, message):
    x = nd.sparse.csr_matrix(([1, 2], indices, indptr), shape=(2, 3))
    for use in (x.check_format, x.asnumpy, lambda: nd.dot(x, nd.ones((3, 2)))):
        with pytest.raises(MXNetError, match=message):
            use()


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("sgd", {"wd": 0.1}),
        ("sgd", {"wd": 0.1, "momentum": 0.9}),
        ("adam", {"wd": 0.1}),
        ("ftrl", {}),
        ("adagrad", {}),
        ("groupadagrad", {}),
    ],
)
def test_lazy_updates_are_dense_updates_of_the_stored_rows(name, settings):
    start = np.arange(1, 16, dtype=np.float32).reshape(5, 3)
    weight, rows = nd.array(start).tostype("row_sparse"), nd.array(start[::2])
    lazy, dense = (mx.optimizer.get_updater(mx.optimizer.create(name, **settings)) for _ in "ab")
    for _ in range(3):
        lazy(0, nd.array(MATRIX).tostype("row_sparse"), weight)
        dense(0, nd.array(MATRIX[::2]), rows)
    start[::2] = rows.asnumpy()
    check(weight, start, "row_sparse")


def test_updates_need_not_be_lazy():
    gradient, weight = nd.array(MATRIX).tostype("row_sparse"), nd.ones((5, 3))
    check(nd.sgd_update(weight, gradient, lr=1, wd=0.5), 1 - MATRIX - 0.5 * MATRIX.any(1)[:, None])
    mx.optimizer.SGD(learning_rate=1, wd=0.5, lazy_update=False).update(0, weight, gradient, None)
    check(weight, 0.5 - MATRIX)


@pytest.mark.parametrize("devices", [1, 2])
@pytest.mark.parametrize("kind", ["eager", "hybrid", "sparse weight"])
def test_training_an_embedding_changes_only_its_used_rows(kind, devices, tmp_path):
    contexts = [mx.cpu(i) for i in range(devices)]
    if kind == "sparse weight":
        net = gluon.contrib.nn.SparseEmbedding(4, 2)
    else:
        net = gluon.nn.Embedding(4, 2, sparse_grad=True)
        net.hybridize(kind == "hybrid")
    net.initialize(mx.init.One(), contexts)
    trainer = gluon.Trainer(net.collect_params(), "sgd", {"learning_rate": 1, "wd": 0.5})
    with autograd.record():
        outputs = [net(x) for x in gluon.utils.split_and_load(nd.array([0, 2, 2, 2]), contexts)]
    autograd.backward(outputs)
    assert net.weight.grad(contexts[0]).indices.asnumpy().tolist() == [0, 2]
    trainer.step(1)
    net.save_parameters(str(tmp_path / "net"))
    net.load_parameters(str(tmp_path / "net"), contexts)
    check(net(nd.arange(4, ctx=contexts[-1])), [[-0.5] * 2, [1] * 2, [-2.5] * 2, [1] * 2])
    net.collect_params().zero_grad()
    assert net.weight.grad(contexts[0]).indices.size == 0


def test_rows_of_a_parameter_pass_their_gradients_on():
    weight = gluon.Parameter("w", shape=(3, 1), stype="row_sparse", grad_stype="row_sparse")
    weight.initialize(mx.init.One())
    with pytest.raises(RuntimeError, match="row_sparse_data"):
        weight.data()
    trainer = gluon.Trainer([weight], "sgd", {"learning_rate": 1})
    rows = weight.row_sparse_data(ids(2, 0))
    check(rows, [[1], [0], [1]], "row_sparse")
    with autograd.record():
        loss = rows * 3
    loss.backward()
    trainer.step(1)
    check(weight.row_sparse_data(ids(0, 1, 2)), [[-2], [1], [-2]], "row_sparse")


def test_store_sums_and_hands_out_rows():
    store, out = mx.kv.create(), nd.zeros((HUGE, 2), stype="row_sparse")
    store.init("w", out)
    store.push("w", [tall(), tall().as_in_context(mx.cpu(1))])
    store.row_sparse_pull("w", out=out, row_ids=ids(5, 9, 5))
    assert parts(out) == [[[6, 0], [0, 0]], [5, 9]]


@pytest.mark.parametrize(("devices", "store"), [(1, None), (1, mx.kv.create), (2, mx.kv.create)])
def test_module_learns_from_csr_batches(devices, store):
    data = scipy.sparse.random(40, 8, 0.5, "csr", np.float32, np.random.default_rng(SEED))
    truth = np.arange(8, dtype=np.float32)[:, None]
    batches = mx.io.NDArrayIter(data, {"y": data @ truth}, 10, last_batch_handle="discard")
    weight = mx.sym.var("w", shape=(8, 1), stype="row_sparse", init=mx.init.Zero())
    product = mx.sym.sparse.dot(mx.sym.var("data", stype="csr"), weight)
    loss = mx.sym.LinearRegressionOutput(product, mx.sym.var("y"))
    module = mx.mod.Module(loss, label_names=["y"], context=[mx.cpu(i) for i in range(devices)])
    settings = {"learning_rate": 1, "momentum": 0.5}
    module.fit(
        batches, None, "mse", kvstore=store and store(), optimizer_params=settings, num_epoch=40
    )
    assert module._exec_group.grad_arrays[0][0].stype == "row_sparse"
    np.testing.assert_allclose(module.get_params()[0]["w"].asnumpy(), truth, atol=1e-2)


def test_executor_outputs_are_sparse():
    executor = (mx.sym.var("x", stype="csr") * 2).simple_bind(mx.cpu(), x=(5, 3))
    check(executor.forward(x=nd.array(MATRIX).tostype("csr"))[0], MATRIX * 2, "csr")


def test_libsvm(tmp_path):
    path = tmp_path / "data"
    path.write_bytes(
        b"\xef\xbb\xbf# made up\r\n+1 2:3\t0:0.5 # note\r\n\r\n-2\r\n 4 qid:7 1:1e1 \r\n"
    )
    first, second = mx.io.LibSVMIter(path, (3,), batch_size=2)
    check(first.data[0], [[0.5, 0, 3], [0, 0, 0]], "csr")
    first.data[0].check_format()
    check(first.label[0], [1, -2])
    check(second.data[0], [[0, 10, 0], [0.5, 0, 3]], "csr")
    assert second.pad == 1
    (part,) = mx.io.LibSVMIter(path, 3, path, 3, num_parts=3, part_index=2, batch_size=1)
    check(part.label[0], [[0, 10, 0]], "csr")


@pytest.mark.parametrize("line", ["label pairs", "1 3:1", "1 -1:1", "1 2", "1 0:1,5", "0,1 1:1"])
def test_libsvm_names_a_bad_line(line, tmp_path):
    (tmp_path / "data").write_text(f"1 0:1\n{line}\n")
    with pytest.raises(MXNetError, match="data, line 2"):
        mx.io.LibSVMIter(tmp_path / "data", (3,), batch_size=1)


def test_csr_sums_and_differences_follow_the_stored_values():
    a = nd.sparse.csr_matrix(([1, 2, 3], [5, HUGE - 1, 0], [0, 2, 2, 3]), shape=(3, HUGE))
    b = nd.sparse.csr_matrix(([10, 20], [5, 7], [0, 1, 2, 2]), shape=(3, HUGE))
    assert parts(a + b) == [[11, 2, 20, 3], [5, HUGE - 1, 7, 0], [0, 2, 3, 4]]
    assert parts(a - b) == [[-9, 2, -20, 3], [5, HUGE - 1, 7, 0], [0, 2, 3, 4]]
    empty = nd.sparse.zeros("csr", (3, HUGE))
    assert parts(empty + empty) == [[], [], [0, 0, 0, 0]]
