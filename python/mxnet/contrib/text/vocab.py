"""Numbering tokens."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import Any


class Vocabulary:
    """Numbers `unknown_token` 0, then `reserved_tokens`, then those of `counter` by frequency.

    Of the counted ones it takes at most `most_freq_count`, and none rarer than `min_freq`.
    """

    def __init__(
        self,
        counter: Mapping[Any, int] | None = None,
        most_freq_count: int | None = None,
        min_freq: int = 1,
        unknown_token: Any = "<unk>",
        reserved_tokens: Sequence[Any] | None = None,
    ) -> None:
        if min_freq < 1:
            raise AssertionError(f"min_freq must be positive, not {min_freq}")
        special = [unknown_token, *(reserved_tokens or ())]
        if len(set(special)) < len(special):
            raise AssertionError(f"the unknown and reserved tokens must all differ: {special}")
        self.unknown_token = unknown_token
        self.reserved_tokens = None if reserved_tokens is None else list(reserved_tokens)
        counts = counter or {}
        counted = [token for token in counts if counts[token] >= min_freq and token not in special]
        counted.sort(key=lambda token: (-counts[token], token))
        self._number(special + counted[:most_freq_count])

    def _number(self, tokens: Iterable[Any]) -> None:
        self.idx_to_token = list(tokens)
        self.token_to_idx = {token: index for index, token in enumerate(self.idx_to_token)}

    def __len__(self) -> int:
        return len(self.idx_to_token)

    def to_indices(self, tokens: Any) -> Any:
        """The number of a token, or those of a list of them. Strangers get 0."""
        if isinstance(tokens, list):
            return [self.token_to_idx.get(token, 0) for token in tokens]
        return self.token_to_idx.get(tokens, 0)

    def to_tokens(self, indices: Any) -> Any:
        """The token with a number, or those of a list of them."""
        if isinstance(indices, list):
            return [self.to_tokens(index) for index in indices]
        if not 0 <= indices < len(self):
            raise ValueError(f"expected a token's number, from 0 to {len(self) - 1}, got {indices}")
        return self.idx_to_token[indices]
