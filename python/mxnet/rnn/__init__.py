"""Recurrent networks built from symbols."""

from . import io, rnn_cell
from .checkpoints import do_rnn_checkpoint, load_rnn_checkpoint, save_rnn_checkpoint
from .io import BucketSentenceIter, encode_sentences
from .rnn_cell import *  # noqa: F403
