import shutil
import sys

import numpy as np
import pytest

import transformer
from results import assert_close
from translation import assert_same_course, share_copied, sockeye, train, translate

MODEL = """--num-layers 1 --transformer-model-size 64 --transformer-attention-heads 4
    --transformer-feed-forward-num-hidden 64 --weight-tying-type none --weight-init-scale 0.5
    --pad-vocab-to-multiple-of 8"""
HAS_INT8 = "mxnet._core" in sys.modules  # MXNet's wheel is built without intgemm


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sockeye")
    schedule = "--initial-learning-rate 0.003 --max-updates 90 --checkpoint-interval 30"
    return folder, train(folder, f"{MODEL} {schedule}")


def test_a_transformer_with_dropout_learns_to_copy(trained, as_on_mxnet):
    _, perplexities = trained
    assert perplexities[1, -1] < 1.1
    as_on_mxnet([perplexities], assert_same_course)


@pytest.mark.parametrize(
    "options",
    ["", "--batch-size 5", "--greedy --beam-size 1", "--no-hybridization"],
    ids=["beam", "batches", "greedy", "eager"],
)
def test_decoding(trained, options):
    translations, _ = translate(trained[0], options)
    assert share_copied(translations) > 0.8


@pytest.mark.skipif(not HAS_INT8, reason="no intgemm")
def test_int8_decoding_with_found_and_with_saved_scales(trained, tmp_path):
    folder = shutil.copytree(trained[0], tmp_path / "copy", symlinks=True)
    _, exact = translate(folder)
    translations, expected = translate(folder, "--dtype int8")
    assert share_copied(translations) > 0.8
    sockeye("quantize", "", model=folder / "model")
    _, scores = translate(folder, "--dtype int8")
    assert_close([scores], [expected])
    assert 0 < abs(scores - exact).mean() < 0.02


@pytest.mark.skipif(not HAS_INT8, reason="no intgemm")
def test_int8_decoding_with_a_lexicon(trained, tmp_path):
    folder, table, lexicon = trained[0], tmp_path / "table", tmp_path / "lexicon"
    table.write_text("".join(f"{digit}\t{digit}\t0\n" for digit in range(10)))
    sockeye("lexicon", "create -k 1", input=table, model=folder / "model", output=lexicon)
    translations, _ = translate(folder, "--dtype int8", restrict_lexicon=lexicon)
    assert share_copied(translations) > 0.8


def test_scoring_agrees_with_decoding(trained):
    folder, _ = trained
    translations, expected = translate(folder)
    (folder / "best").write_text("\n".join(translations) + "\n")
    texts = {"source": folder / "unseen", "target": folder / "best", "output": folder / "scores"}
    sockeye("score", "--use-cpu", model=folder / "model", **texts)
    np.testing.assert_allclose(np.loadtxt(folder / "scores"), expected, atol=1e-3)


@pytest.mark.parametrize(("dtype", "tolerance"), [("float32", 1e-4), ("int8", 0.02)])
def test_scores_with_seeded_weights(dtype, tolerance, tmp_path, as_on_mxnet):
    transformer.save_untrained(tmp_path, words=200, size=64, layers=2)
    translator = transformer.translator(tmp_path, dtype if HAS_INT8 else "float32", batch_size=2)
    scores = transformer.scores(translator, (3, 8, 8))
    assert (scores > 0).all()
    as_on_mxnet([scores], tolerance=tolerance)
