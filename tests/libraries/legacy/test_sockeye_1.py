import os
import sys

import pytest

from translation import assert_same_course, share_copied, train, translate

MODELS = {
    # The signs of an orthogonal matrix, the default, would depend on the release of NumPy.
    "rnn": """--rnn-num-hidden 32 --rnn-attention-type mlp --rnn-dropout-inputs 0.1
        --rnn-h2h-init default""",
    "transformer": """--transformer-model-size 32 --transformer-attention-heads 4
        --transformer-feed-forward-num-hidden 64""",
    "cnn": "--cnn-num-hidden 32 --cnn-kernel-width 3:3",
}


@pytest.mark.parametrize("kind", MODELS)
def test_training_and_decoding(kind, tmp_path, monkeypatch, as_on_mxnet):
    monkeypatch.setenv("PYTHONPATH", f"{sys.prefix}/sockeye-1", prepend=os.pathsep)
    options = f"--encoder {kind} --decoder {kind} --num-layers 1 --num-embed 32 {MODELS[kind]}"
    options += " --initial-learning-rate 0.01 --max-updates 150 --checkpoint-interval 50"
    perplexities = train(tmp_path, options)
    translations, _ = translate(tmp_path, "--batch-size 4")
    assert (tmp_path / "model/version").read_text().startswith("1.18")
    assert share_copied(translations) >= 0.5
    as_on_mxnet([perplexities], assert_same_course)
