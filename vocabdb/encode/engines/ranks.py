"""An encoder on the tiktoken library, for tiktoken files and Mistral's tekken.json."""

from bisect import bisect_right
from collections.abc import Sequence
from itertools import accumulate, groupby, pairwise

import pyarrow as pa

from vocabdb.encode.engines.base import AddedSplitter, Encoder, Step
from vocabdb.encode.engines.splitting import split_by
from vocabdb.errors import CannotEncodeError
from vocabdb_ingest import Tokenizer


class RankEncoder(Encoder):
    def __init__(self, tokenizer: Tokenizer, entries: pa.Table, is_skeleton: bool = False) -> None:
        import tiktoken

        super().__init__(tokenizer, entries, is_skeleton)
        self._pattern = tokenizer.pipeline.find("Split")[0].pattern or ""
        # Ids rise with ranks, so they serve as ranks, offset or not.
        ranks = dict(zip(entries["bytes"].to_pylist(), entries["id"].to_pylist(), strict=True))
        self._unranked = {byte for byte in range(256) if bytes([byte]) not in ranks}
        self._library = tiktoken.Encoding("", pat_str=self._pattern, mergeable_ranks=ranks, special_tokens={})
        self._splitter = AddedSplitter(tokenizer.added_tokens)

    def _encode_plain(self, text: str, opens_text: bool) -> list[int]:
        if self._unranked and (unranked := self._unranked.intersection(text.encode())):
            raise CannotEncodeError(f"byte {min(unranked):#04x} has no rank, on which tiktoken panics")
        return self._library.encode_ordinary(text)

    def _encode_each(self, texts: Sequence[str]) -> list[list[int]]:
        return [self._splitter.encode(text, self._encode_plain) for text in texts]

    def pre_tokens(self, text: str) -> list[tuple[str, int]]:
        ids = self.encode(text)
        rows = self.tokenizer.rows_at(ids)
        parts = list[tuple[str, int]]()
        for is_added, run in groupby((rows[token_id] for token_id in ids), lambda row: row["kind"] != "normal"):
            values = [row["bytes"] for row in run]
            joined = b"".join(values)
            ends = list(accumulate(map(len, values)))
            words = [value.decode() for value in values] if is_added else split_by([self._pattern], joined.decode())
            cuts = [0, *(bisect_right(ends, end) for end in accumulate(len(word.encode()) for word in words))]
            parts += zip(words, (end - start for start, end in pairwise(cuts)), strict=True)
        return parts

    def _steps(self, text: str) -> list[Step]:
        return [("pre_tokenizer Split", split_by([self._pattern], text))]
