"""Word vectors from text files, in which each line has a token and then its numbers."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ... import ndarray as nd
from ...base import MXNetError, _as_list, data_dir
from ...util import is_np_array
from .vocab import Vocabulary

_KINDS: dict[str, type] = {}


def register(embedding_cls: type) -> type:
    """A class decorator, which lets `create` find an embedding by its name in any case."""
    _KINDS[embedding_cls.__name__.lower()] = embedding_cls
    return embedding_cls


def create(embedding_name: str, **kwargs: Any) -> Any:
    """Makes a registered embedding, such as "glove" or "fasttext"."""
    if embedding_name.lower() not in _KINDS:
        raise KeyError(f"expected an embedding among {sorted(_KINDS)}, got {embedding_name!r}")
    return _KINDS[embedding_name.lower()](**kwargs)


def _read_vectors(path: str, separator: str, encoding: str) -> dict[str, np.ndarray]:
    """A token's first line counts. A first line of two integers, as fastText writes, is skipped."""
    vectors: dict[str, np.ndarray] = {}
    width = None
    with open(path, encoding=encoding) as file:
        for number, line in enumerate(file, 1):
            line = line.removeprefix("\ufeff").rstrip(f"{separator} \t\n")
            token, *cells = line.split(separator)
            if not line or (width is None and len(cells) == 1 and (token + cells[0]).isdecimal()):
                continue
            try:
                vector = np.array([cell for cell in cells if cell], np.float32)
            except ValueError:
                vector = np.empty(0, np.float32)
            if vector.size == 0 or vector.size != (width or vector.size):
                raise AssertionError(
                    f"{path}, line {number}: expected a token and {width or 'its'} numbers, with "
                    f"{separator!r} between them and no header, but got {line[:60]!r}"
                )
            width = vector.size
            vectors.setdefault(token, vector)
    if not vectors:
        raise AssertionError(f"{path} has no vectors")
    return vectors


class _TokenEmbedding(Vocabulary):
    """A vocabulary with a row of `idx_to_vec` for each token."""

    _table: Any = None

    @property
    def idx_to_vec(self) -> Any:
        """The vectors, as a matrix."""
        return self._table.as_np_ndarray() if is_np_array() else self._table

    @property
    def vec_len(self) -> int:
        """How many numbers each vector has."""
        return int(self._table.shape[1])

    def _load_embedding(
        self,
        pretrained_file_path: str,
        elem_delim: str,
        init_unknown_vec: Callable[..., Any],
        encoding: str = "utf8",
    ) -> None:
        path = os.path.expanduser(pretrained_file_path)
        if not os.path.isfile(path):
            raise ValueError(f"there is no file of word vectors at {path}")
        try:
            vectors = _read_vectors(path, elem_delim, encoding)
        except UnicodeDecodeError as error:
            raise MXNetError(f"{path} is not {encoding} text: give its `encoding`") from error
        unknown = vectors.get(self.unknown_token)
        if unknown is None:
            unknown = init_unknown_vec(shape=len(next(iter(vectors.values())))).asnumpy()
        self._number(dict.fromkeys([*self.idx_to_token, *vectors]))
        self._table = nd.array(np.stack([vectors.get(t, unknown) for t in self.idx_to_token]))

    def _adopt(self, vocabulary: Vocabulary, sources: Sequence[_TokenEmbedding]) -> None:
        """Takes the vocabulary's tokens, each with its vectors from all the sources in a row."""
        tokens = vocabulary.idx_to_token
        parts = [source._rows([0, *source.to_indices(tokens[1:])]) for source in sources]
        self._table = nd.concat(*parts, dim=1)
        self.unknown_token = vocabulary.unknown_token
        self.reserved_tokens = vocabulary.reserved_tokens
        self._number(tokens)

    def _rows(self, indices: list[int]) -> Any:
        return self._table.take(nd.array(indices, dtype="int64"))

    def get_vecs_by_tokens(self, tokens: Any, lower_case_backup: bool = False) -> Any:
        """A token's vector, or a matrix for a list. The backup tries strangers in lower case."""
        wanted = tokens if isinstance(tokens, list) else [tokens]
        if lower_case_backup:
            wanted = [token if token in self.token_to_idx else token.lower() for token in wanted]
        rows = self._rows(self.to_indices(wanted))
        rows = rows if isinstance(tokens, list) else rows[0]
        return rows.as_np_ndarray() if is_np_array() else rows

    def update_token_vectors(self, tokens: Any, new_vectors: Any) -> None:
        """Replaces the vector of a token, or those of a list of them."""
        tokens = tokens if isinstance(tokens, list) else [tokens]
        shape = (len(tokens), self.vec_len)
        if new_vectors.shape != shape and (1, *new_vectors.shape) != shape:
            raise AssertionError(f"expected vectors of shape {shape}, got {new_vectors.shape}")
        if strangers := [token for token in tokens if token not in self.token_to_idx]:
            raise ValueError(f"{strangers} have no vectors; {self.unknown_token!r} stands for them")
        rows = nd.array(self.to_indices(tokens), dtype="int64")
        self._table[rows] = new_vectors.as_nd_ndarray().reshape(shape)


class CustomEmbedding(_TokenEmbedding):
    """The vectors in a file: all of them, or those of `vocabulary`.

    Unless the file has one for the unknown token, `init_unknown_vec(shape=...)` makes it.
    """

    def __init__(
        self,
        pretrained_file_path: str,
        elem_delim: str = " ",
        encoding: str = "utf8",
        init_unknown_vec: Callable[..., Any] = nd.zeros,
        vocabulary: Vocabulary | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self._load_embedding(pretrained_file_path, elem_delim, init_unknown_vec, encoding)
        if vocabulary is not None:
            self._adopt(vocabulary, [self])


class CompositeEmbedding(_TokenEmbedding):
    """For each token of `vocabulary`, its vectors in one or several embeddings, joined."""

    def __init__(self, vocabulary: Vocabulary, token_embeddings: Any) -> None:
        super().__init__()
        self._adopt(vocabulary, _as_list(token_embeddings))


class _Published(CustomEmbedding):
    """Reads `embedding_root/KIND/pretrained_file_name`, which is not downloaded."""

    _KIND: str
    _DEFAULT_FILE: str

    def __init__(
        self,
        pretrained_file_name: str | None = None,
        embedding_root: str | None = None,
        init_unknown_vec: Callable[..., Any] = nd.zeros,
        vocabulary: Vocabulary | None = None,
        **kwargs: Any,
    ) -> None:
        root = os.path.expanduser(embedding_root or os.path.join(data_dir(), "embeddings"))
        path = os.path.join(root, self._KIND, pretrained_file_name or self._DEFAULT_FILE)
        if not os.path.isfile(path):
            raise FileNotFoundError(f"word vectors are not downloaded: put the file at {path}")
        super().__init__(path, " ", "utf8", init_unknown_vec, vocabulary, **kwargs)


@register
class GloVe(_Published):
    """GloVe's vectors, from a file in `embedding_root/glove`."""

    _KIND, _DEFAULT_FILE = "glove", "glove.840B.300d.txt"


@register
class FastText(_Published):
    """fastText's vectors, from a file in `embedding_root/fasttext`."""

    _KIND, _DEFAULT_FILE = "fasttext", "wiki.simple.vec"
