"""The builder that every format's reader uses to turn a file's list of tokens into a `Tokenizer`."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from vocabdb_ingest import limits
from vocabdb_ingest.errors import InputError, malformed
from vocabdb_ingest.formats.text import ObjectWithRepeats
from vocabdb_ingest.model.columns import rows_with
from vocabdb_ingest.model.parts import Vocabulary, positions_of
from vocabdb_ingest.model.pipeline import Pipeline
from vocabdb_ingest.model.spelling import Scheme, spell_bytes
from vocabdb_ingest.model.tokenizer import Kind, LayerToken, Shadowed, Tokenizer

# Plain vocabulary files cannot mark a token as special, but every class that loads them treats these so.
CONVENTIONAL_SPECIALS = (
    *("[PAD]", "[CLS]", "[SEP]", "[MASK]"),
    *("<s>", "</s>", "<pad>", "<mask>", "<cls>", "<eos>"),
    *("<|endoftext|>", "<|startoftext|>"),
)
CONVENTIONAL_UNKNOWNS = ("[UNK]", "<unk>")


class Entries:
    """A builder of a `Tokenizer` from one file's (id, token) pairs.

    A reader marks the tokens that are special, added, unknown or unused, and then calls `finish`.
    """

    def __init__(
        self,
        tokens: Sequence[str] | pa.Array,
        scheme: Scheme,
        *,
        ids: Sequence[int] | None = None,
        scores: Sequence[float] | None = None,
        values: Sequence[bytes] | None = None,
    ) -> None:
        """Start from a file's `tokens`, whose ids are their positions unless `ids` is given.

        Each token's bytes are derived from its spelling by `scheme`, unless `values` gives them.
        """
        limits.TOKEN_COUNT.enforce(len(tokens))
        spellings = pa.array(tokens, pa.string())
        if spellings.null_count:
            raise malformed("a token is null")
        limits.TOKEN_BYTES.enforce(pc.max(pc.binary_length(spellings)).as_py() or 0)
        token_bytes, is_byte = spell_bytes(spellings, scheme)
        self.scheme = scheme
        self.layer: dict[int, LayerToken] = {}
        self.shadowed: list[Shadowed] = []
        columns = {
            "id": _checked_ids(np.arange(len(tokens)) if ids is None else ids),
            "token": spellings,
            "bytes": token_bytes if values is None else pa.array(values, pa.binary()),
            "kind": pc.if_else(is_byte, "byte", "normal"),
            "score": pa.nulls(len(tokens), pa.float64()) if scores is None else pa.array(scores, pa.float64()),
        }
        table = pa.table(columns)
        is_rising = (np.diff(columns["id"].to_numpy()) > 0).all()
        self.table = table if is_rising else self._one_row_an_id(table.sort_by("id"))
        spare = self.table.filter(pc.starts_with(self.table["token"], "[unused"))
        self._mark_rows(spare.filter(pc.match_substring_regex(spare["token"], r"^\[unused\d+\]$")), "unused")

    @classmethod
    def from_mapping(cls, vocabulary: Mapping[str, Any], scheme: Scheme) -> "Entries":
        entries = cls(list(vocabulary), scheme, ids=list(vocabulary.values()))
        if isinstance(vocabulary, ObjectWithRepeats):
            entries.shadowed += [Shadowed(token, int(i), "repeated-key") for token, i in vocabulary.lost]
        return entries

    def _one_row_an_id(self, table: pa.Table) -> pa.Table:
        is_last = np.diff(table["id"].to_numpy(), append=-1) != 0
        lost = table.filter(~is_last).to_pylist()
        self.shadowed += [Shadowed(row["token"], row["id"], "shared-id") for row in lost]
        return table.filter(is_last) if lost else table

    def mark(self, kinds: Mapping[int, Kind], declared_in: str | None = None) -> None:
        """Mark each token id in `kinds` as special, added, unknown or unused, rather than as an ordinary token.

        With `declared_in`, the name of the file or format that lists them, all but the unused also become added tokens.
        """
        rows = self.table.select(["id", "token", "score"]).take(positions_of(self.table, kinds))
        for row in rows.to_pylist():
            token_id = row["id"]
            token = row["token"]
            kind = kinds[row["id"]]
            value = self.scheme.matched_bytes(token) if kind == "added" else token.encode()
            is_added = declared_in is not None and kind != "unused"
            self.layer[token_id] = LayerToken(
                token_id,
                token,
                value,
                kind,
                row["score"],
                declared_in=declared_in if is_added else None,
                declared_id=token_id if is_added else None,
                special=kind in ("special", "unknown"),
            )

    def mark_names(self, names: Sequence[str], kind: Kind) -> None:
        self._mark_rows(rows_with(self.table, "token", names), kind)

    def mark_conventional(self) -> str | None:
        """Mark tokens with customary names such as `<s>` and `[CLS]` as special. Return the unknown token, or None."""
        self.mark_names(CONVENTIONAL_SPECIALS, "special")
        self.mark_names(CONVENTIONAL_UNKNOWNS, "unknown")
        return next((token.token for token in self.layer.values() if token.kind == "unknown"), None)

    def _mark_rows(self, rows: pa.Table, kind: Kind) -> None:
        self.mark(dict.fromkeys(rows["id"].to_pylist(), kind))

    def finish(self, format: str, pipeline: Pipeline, **rest: Any) -> Tokenizer:
        """Build the `Tokenizer` from the collected tokens and `pipeline`. `rest` sets more `Tokenizer` fields."""
        if len(self.table) == 0 and not self.layer:
            raise InputError("empty", "the vocabulary holds no tokens; download the file again")
        own_ids = [token.id for token in self.layer.values() if token.in_model]
        return Tokenizer(
            format,
            self.scheme,
            Vocabulary.from_entries(self.table, own_ids),
            tuple(sorted(self.layer.values(), key=lambda token: token.id)),
            pipeline,
            shadowed=tuple(self.shadowed),
            **rest,
        )


def _checked_ids(values: Any) -> pa.Array:
    try:
        ids = pa.array(values) if len(values) else pa.array([], pa.int64())
    except OverflowError:
        raise limits.HIGHEST_ID.refusal("more than 64 bits") from None
    except pa.ArrowException:
        ids = pa.nulls(1)
    if ids.type != pa.int64() or ids.null_count or (pc.min(ids).as_py() or 0) < 0:
        raise malformed("a token id is not a whole number of 0 or more")
    limits.HIGHEST_ID.enforce(pc.max(ids).as_py() or 0)
    return ids.cast(pa.int32())
