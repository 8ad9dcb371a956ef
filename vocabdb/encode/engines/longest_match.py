"""RWKV World's encoder: always take the longest token that fits."""

from collections import defaultdict
from collections.abc import Sequence

import pyarrow as pa

from vocabdb.encode.engines.base import AddedSplitter, Encoder
from vocabdb.errors import CannotEncodeError
from vocabdb_ingest import Tokenizer


class LongestMatchEncoder(Encoder):
    def __init__(self, tokenizer: Tokenizer, entries: pa.Table, is_skeleton: bool = False) -> None:
        super().__init__(tokenizer, entries, is_skeleton)
        self._ids = dict(zip(entries["bytes"].to_pylist(), entries["id"].to_pylist(), strict=True))
        self._longest: dict[bytes, int] = defaultdict(lambda: 1)  # by the first two bytes
        for value in self._ids:
            self._longest[value[:2]] = max(self._longest[value[:2]], len(value))
        self._splitter = AddedSplitter(tokenizer.added_tokens)

    def _encode_plain(self, text: str, opens_text: bool) -> list[int]:
        content = text.encode()
        start = 0
        ids = []
        while start < len(content):
            lengths = range(self._longest.get(content[start : start + 2], 1), 0, -1)
            match = next((part for n in lengths if (part := content[start : start + n]) in self._ids), None)
            if match is None:
                raise CannotEncodeError(f"byte {content[start]:#04x} has no token")
            ids.append(self._ids[match])
            start += len(match)
        return ids

    def _encode_each(self, texts: Sequence[str]) -> list[list[int]]:
        return [self._splitter.encode(text, self._encode_plain) for text in texts]
