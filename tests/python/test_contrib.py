from collections import Counter

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import mxnet as mx
from mxnet import gluon, nd
from mxnet.contrib import text
from mxnet.contrib.svrg_optimization.svrg_module import SVRGModule
from seeds import SEED


def test_a_loader_serves_as_an_iterator():
    dataset = gluon.data.ArrayDataset(nd.arange(6).reshape(3, 2), np.arange(1, 4))
    batches = mx.contrib.io.DataLoaderIter(gluon.data.DataLoader(dataset, 2))
    assert batches.provide_data == [("data", (2, 2))]
    for _ in range(2):
        seen = [(batch.label[0].asnumpy().tolist(), batch.pad) for batch in batches]
        assert seen == [([1, 2], 0), ([3, 0], 1)]
        batches.reset()


@pytest.mark.parametrize("contexts", [[mx.cpu()], [mx.cpu(0), mx.cpu(1)]])
def test_svrg_reaches_the_least_squares_solution_at_a_fixed_rate(contexts):
    rng = np.random.default_rng(SEED)
    x, y = rng.normal(size=(16, 2)), rng.normal(size=16)
    net = mx.sym.FullyConnected(mx.sym.var("data"), num_hidden=1, no_bias=True, name="fc")
    module = SVRGModule(
        mx.sym.LinearRegressionOutput(net, name="softmax"), context=contexts, update_freq=2
    )
    batches = mx.io.NDArrayIter(x, y, batch_size=4)
    module.fit(batches, eval_metric="mse", optimizer_params={"learning_rate": 0.2}, num_epoch=70)
    found = module.get_params()[0]["fc_weight"].asnumpy()[0]
    assert_allclose(found, np.linalg.lstsq(x, y, rcond=None)[0], atol=1e-5)


def test_a_vocabulary_orders_tokens_by_frequency_and_then_spelling():
    counts = text.utils.count_tokens_from_str("z Z y\nx x  w <pad>", to_lower=True)
    words = text.vocab.Vocabulary(counts, most_freq_count=3, reserved_tokens=["<pad>"])
    assert words.idx_to_token == ["<unk>", "<pad>", "x", "z", "w"]
    assert words.to_indices(["z", "y"]) == [3, 0]
    with pytest.raises(ValueError, match="from 0 to 4"):
        words.to_tokens(-1)


@pytest.mark.parametrize("contents", ["p 1 2\nq 3 4", "\ufeff2 2\r\np 1  2 \r\n\r\nq 3 4\r\nq 5 6"])
def test_word_vectors_are_read_joined_and_updated(tmp_path, contents):
    (tmp_path / "glove").mkdir()
    (tmp_path / "glove/small.txt").write_bytes(contents.encode())
    vectors = text.embedding.create(
        "GloVe", pretrained_file_name="small.txt", embedding_root=tmp_path, init_unknown_vec=nd.ones
    )
    assert_array_equal(vectors.get_vecs_by_tokens(["Q", "r"], True).asnumpy(), [[3, 4], [1, 1]])
    joined = text.embedding.CompositeEmbedding(text.vocab.Vocabulary(Counter("qr")), [vectors] * 2)
    joined.update_token_vectors("r", nd.arange(4))
    assert_array_equal(joined.idx_to_vec.asnumpy(), [[1] * 4, [3, 4, 3, 4], [0, 1, 2, 3]])


@pytest.mark.parametrize(
    ("contents", "line"), [("p 1 2\nq 3", 2), ("word x y\np 1 2", 1), ("p,1,2", 1)]
)
def test_a_bad_line_of_word_vectors_is_named(tmp_path, contents, line):
    (tmp_path / "bad.txt").write_text(contents)
    with pytest.raises(AssertionError, match=f"bad.txt, line {line}"):
        text.embedding.CustomEmbedding(tmp_path / "bad.txt")
