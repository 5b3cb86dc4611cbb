"""Sockeye 2's Transformer with seeded weights, for the tests and the benchmark."""

import dataclasses

import numpy as np
from sockeye import constants, data_io, encoder, inference, model, transformer, vocab

import mxnet as mx

_LONGEST = 96


def _settings(words, size, layers):
    fields = [field.name for field in dataclasses.fields(data_io.DataStatistics)]
    statistics = data_io.DataStatistics(**dict.fromkeys(fields, 0) | {"length_ratio_mean": 1.0})
    data = data_io.DataConfig(statistics, _LONGEST, _LONGEST, 1, 1)
    embedding = encoder.EmbeddingConfig(words, size, dropout=0.0)
    stack = transformer.TransformerConfig(
        model_size=size,
        attention_heads=8,
        feed_forward_num_hidden=4 * size,
        act_type="relu",
        num_layers=layers,
        dropout_attention=0.0,
        dropout_act=0.0,
        dropout_prepost=0.0,
        positional_embedding_type="fixed",
        preprocess_sequence="n",
        postprocess_sequence="dr",
        max_seq_len_source=_LONGEST,
        max_seq_len_target=_LONGEST,
        depth_key_value=size,
    )
    return model.ModelConfig(data, words, words, embedding, embedding, stack, stack)


def save_untrained(folder, words=32000, size=512, layers=6):
    """A model's folder as training leaves it. The sizes are Sockeye's defaults."""
    net = model.SockeyeModel(_settings(words, size, layers))
    net.initialize(mx.init.Xavier())
    tokens, lengths = mx.nd.ones((1, 2, 1)), mx.nd.array([2])
    net(tokens, lengths, tokens, lengths)  # which settles the shapes
    net.save_parameters(f"{folder}/{constants.PARAMS_BEST_NAME}")
    net.save_config(str(folder))
    net.save_version(str(folder))
    symbols = [*constants.VOCAB_SYMBOLS, *map(str, range(len(constants.VOCAB_SYMBOLS), words))]
    vocabulary = {symbol: index for index, symbol in enumerate(symbols)}
    vocab.save_source_vocabs([vocabulary], str(folder))
    vocab.save_target_vocabs([vocabulary], str(folder))


def translator(folder, dtype, batch_size=1):
    """As `sockeye.translate` makes it by default, with a beam of 5."""
    models, sources, targets = model.load_models(
        mx.cpu(), [str(folder)], dtype=dtype, inference_only=True
    )
    scorer = inference.CandidateScorer()
    return inference.Translator(
        mx.cpu(), "linear", scorer, batch_size, "all", models, sources, targets, output_scores=True
    )


def scores(translator, lengths):
    """Translates a sentence of each length. An untrained model gives as many words as it got."""
    generator, words = np.random.RandomState(0), list(translator.source_vocabs[0])[4:1000]
    texts = [" ".join(generator.choice(words, length)) for length in lengths]
    inputs = [inference.make_input_from_plain_string(*each) for each in enumerate(texts)]
    return np.array([output.score for output in translator.translate(inputs)])
