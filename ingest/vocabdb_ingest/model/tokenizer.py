"""The format-independent `Tokenizer`: ordinary tokens that models share, plus one model's added and special tokens.

Stages that each lengthen the output of the stage before can grow a text exponentially.
"""

import builtins
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import regex

from vocabdb_ingest import limits
from vocabdb_ingest.model.columns import rows_with
from vocabdb_ingest.model.digests import value_key
from vocabdb_ingest.model.parts import Duplicate, Merges, Part, Vocabulary, drop_ids, overlaid, positions_of, with_text
from vocabdb_ingest.model.pipeline import Pipeline, Stage
from vocabdb_ingest.model.spelling import Scheme, to_byte_level

Kind = Literal["normal", "byte", "special", "added", "unknown", "unused"]
ORDINARY_KINDS = ("normal", "byte")
_SEEDS = "a 0é"
_TEXTS_KEPT = 64  # the longest ones
_MATCH_SECONDS = 0.5
_LIBRARIES = {
    "tokenizer.json": "tokenizers",
    "sentencepiece": "sentencepiece",
    "tiktoken": "tiktoken",
    "gguf": "llama.cpp",
}


class LayerToken(msgspec.Struct, frozen=True):
    """An added, special, unknown or unused token: any that is kept outside the shared table of ordinary tokens.

    It overrides an ordinary token that has the same id.
    """

    id: int
    token: str
    bytes: builtins.bytes  # from Python 3.14 on, a bare `bytes` would mean this field
    kind: Kind
    score: float | None = None
    in_model: bool = True  # an entry of the model's own vocabulary, as well as or instead of an added token
    is_appended: bool = False  # a config file put it on an id that the vocabulary file does not have
    is_filler: bool = False  # a [PAD<id>] placeholder that pads a GGUF's vocabulary
    # The rest describes an added token, which is matched whole before the rest of the text is tokenized.
    declared_in: str | None = None
    declared_id: int | None = None
    special: bool = False
    normalized: bool = False
    lstrip: bool = False
    rstrip: bool = False
    single_word: bool = False


class Shadowed(msgspec.Struct, frozen=True):
    """A vocabulary entry that is lost on loading, because a later entry has the same JSON key or the same id."""

    token: str
    id: int
    cause: Literal["repeated-key", "shared-id"]


class Settings(msgspec.Struct, frozen=True):
    """A tokenizer's settings other than tokens and stages, such as which library encodes with it, or why none can."""

    engine: Literal["tokenizers", "sentencepiece", "tiktoken", "rwkv", "marian"] = "tokenizers"
    cannot_encode: str | None = None  # why the files do not hold enough to encode exactly
    family: str | None = None  # the name of a known tiktoken vocabulary, or of a class that shifts the ids
    id_offset: int = 0  # a SentencePiece piece's id less its position
    native: dict[str, Any] = {}  # the format's own settings, by their own names


@dataclass(frozen=True)
class Tokenizer:
    """A tokenizer read from any file format: its tokens, merges and stages.

    `vocabulary` holds the ordinary tokens, which many models share. `layer` holds the added, special, unknown and
    unused tokens, which override ordinary tokens with the same ids.
    """

    format: str
    scheme: Scheme
    vocabulary: Vocabulary
    layer: tuple[LayerToken, ...]
    pipeline: Pipeline
    merges: Merges | None = None
    charsmaps: dict[str, bytes] = field(default_factory=dict)  # by the key that a Precompiled stage names
    shadowed: tuple[Shadowed, ...] = ()
    settings: Settings = field(default_factory=Settings)

    @cached_property
    def key(self) -> str:
        parts = [self.vocabulary.key, self.merges and self.merges.key]
        small = [self.format, self.scheme, self.layer, self.pipeline.stages, self.shadowed, self.settings]
        return value_key(parts + small)

    def settle(self) -> None:
        """Check the tokenizer's limits and fill the cached properties that the database stores.

        The work is thus done, and any fault in the file raised, in the caller rather than later.
        """
        enforce_growth(self.pipeline, self.charsmaps)
        for answer in ("key", "duplicates", "missing_bytes", "unknown_token", "hidden_ids"):
            getattr(self, answer)

    def __getstate__(self) -> dict[str, Any]:
        # These repeat the vocabulary, and are quicker to rebuild than to send.
        return {
            k: v for k, v in vars(self).items() if k not in ("tokens", "used_tokens", "model_entries", "added_tokens")
        }

    @property
    def parts(self) -> list[Part]:
        return [self.vocabulary, *([self.merges] if self.merges else ())]

    @property
    def library(self) -> str | None:
        """The library whose own format this is, such as `llama.cpp`, or None for a format that classes read."""
        return _LIBRARIES.get(self.format)

    @property
    def states_pipeline(self) -> bool:
        """Whether the file states every stage and every added token's flags, so that no class has to supply them."""
        return self.format == "tokenizer.json"

    @property
    def states_bos_and_eos(self) -> bool:
        return self.states_pipeline or bool(self.pipeline.section("post_processor"))

    @property
    def is_self_contained(self) -> bool:
        """Whether the file holds the model's special ids, template and weights too, so that no config counts."""
        return self.format == "gguf"

    @property
    def algorithm(self) -> str:
        return self.pipeline.model.type

    @cached_property
    def tokens(self) -> pa.Table:
        """The table of all tokens, ordinary and added, in id order and with the columns of TOKEN_SCHEMA."""
        return overlaid(self.vocabulary.table, self.layer_table)

    @cached_property
    def hidden_ids(self) -> list[int]:
        """The ids at which an added or special token (in `layer`) overrides an ordinary token (in `vocabulary`)."""
        base = self.vocabulary.table
        hidden = set(base["id"].take(positions_of(base, (token.id for token in self.layer))).to_pylist())
        return [token.id for token in self.layer if token.id in hidden]

    @cached_property
    def layer_table(self) -> pa.Table:
        types = {"id": "int32", "token": "string", "bytes": "binary", "kind": "string", "score": "float64"}
        columns = {
            name: pa.array([getattr(token, name) for token in self.layer], pa.type_for_alias(alias))
            for name, alias in types.items()
        }
        return with_text(pa.table(columns))

    @cached_property
    def used_tokens(self) -> pa.Table:
        """The table of all tokens, except the `[PAD<id>]` placeholders that pad a GGUF's vocabulary."""
        filler = [token.id for token in self.layer if token.is_filler]
        return drop_ids(self.tokens, filler) if filler else self.tokens

    def tokens_from(self, first_id: int) -> pa.Table:
        """Return the table of tokens whose id is `first_id` or higher, without a GGUF's `[PAD<id>]` placeholders."""
        return self.used_tokens.slice(int(np.searchsorted(self.used_tokens["id"].to_numpy(), first_id)))

    @property
    def size(self) -> int:
        return len(self.used_tokens)

    @property
    def highest_id(self) -> int:
        return int(self.used_tokens["id"][-1].as_py()) if self.size else -1

    @cached_property
    def added_tokens(self) -> list[LayerToken]:
        return [token for token in self.layer if token.declared_in is not None]

    @cached_property
    def model_entries(self) -> pa.Table:
        """The table of the tokens in the BPE, Unigram or other model itself, like tokenizer.json's `model.vocab`.

        It leaves out tokens that are only added tokens, and includes the ordinary tokens whose ids those override.
        """
        own = self.layer_table.filter(pa.array([token.in_model for token in self.layer], pa.bool_()))
        return overlaid(self.vocabulary.table, own)

    def is_whole(self, entries: pa.Table) -> bool:
        """Return whether `entries` are all of the model's own tokens, and not an excerpt."""
        return not self.vocabulary.is_excerpt and len(entries) == len(self.model_entries)

    def ids_of(self, names: Iterable[str]) -> dict[str, int]:
        """Map each token string in `names` to its id, leaving out the strings that are not tokens.

        As in a loader, an added token wins over an ordinary token, and a string that occurs twice gets its last id.
        """
        wanted = set(names)
        in_layer = {token.token: token.id for token in self.layer if token.token in wanted}
        if len(in_layer) == len(wanted):
            return in_layer
        column = "text" if self.scheme.raw else "token"
        rows = rows_with(self.vocabulary.table.select([column, "id"]), column, wanted - in_layer.keys())
        found = dict(zip(rows[column].to_pylist(), rows["id"].to_pylist(), strict=True))
        return found | in_layer

    def id_of(self, name: str) -> int | None:
        return self.ids_of([name]).get(name)

    def rows_at(self, ids: Iterable[int]) -> dict[int, dict[str, Any]]:
        """Map each of `ids` that has a token to its row of the `tokens` table, as a dict. The result is in id order."""
        wanted = set(ids)
        base = self.vocabulary.table
        rows = base.take(positions_of(base, wanted)).to_pylist()
        in_layer = np.flatnonzero([token.id in wanted for token in self.layer])
        rows += self.layer_table.take(in_layer).to_pylist()
        return dict(sorted({row["id"]: row for row in rows}.items()))

    def name_at(self, token_id: int) -> str | None:
        row = self.rows_at([token_id]).get(token_id)
        return None if row is None else str((self.scheme.raw and row["text"]) or row["token"])

    @cached_property
    def duplicates(self) -> tuple[Duplicate, ...]:
        """The groups of token ids that decode to the same bytes.

        They are derived from the precomputed groups of the ordinary tokens, corrected for the added and special tokens.
        """
        base = self.vocabulary.table.select(["bytes", "id"])
        twins = rows_with(base, "bytes", (token.bytes for token in self.layer))
        groups = {group.bytes: set(group.ids) for group in self.vocabulary.summary.duplicates}
        for twin in twins.to_pylist():
            groups.setdefault(twin["bytes"], set()).add(twin["id"])
        hidden = {token.id for token in self.layer}
        groups = {value: ids - hidden for value, ids in groups.items()}
        for token in self.layer:
            groups.setdefault(token.bytes, set()).add(token.id)
        shared = (Duplicate(value, tuple(sorted(ids))) for value, ids in groups.items() if len(ids) > 1)
        return tuple(sorted(shared, key=lambda group: group.ids))

    @cached_property
    def missing_bytes(self) -> tuple[int, ...]:
        """The byte values, from 0 to 255, that have no single-byte token."""
        values = self.tokens["bytes"]
        present = values.filter(pc.equal(pc.binary_length(values), 1)).to_pylist()
        return tuple(sorted(set(range(256)) - {value[0] for value in present}))

    @cached_property
    def unknown_token(self) -> str | None:
        """The token, such as `<unk>`, that stands for text outside the vocabulary, or None if the model names none."""
        model = self.pipeline.model.config
        if type(model.get("unk_id")) is int:
            return self.name_at(model["unk_id"])
        name = model.get("unk_token")
        return name if isinstance(name, str) else None


def enforce_growth(pipeline: Pipeline, charsmaps: Mapping[str, bytes]) -> None:
    """Raise InputError if `pipeline` can turn one character into more than `limits.GROWTH`, encoding or decoding."""
    by_maps = 1
    for stage in pipeline.find("Precompiled", "normalizer"):
        by_maps *= _longest_target(charsmaps.get(stage.config.get("charsmap", ""), b""))
        limits.GROWTH.enforce(by_maps)
    for sections in (("normalizer", "pre_tokenizer"), ("decoder",)):
        _push_through([stage for stage in pipeline.stages if stage.stage in sections and _can_lengthen(stage)])


def _longest_target(charsmap: bytes) -> int:
    """Return the length in characters of the longest replacement in a SentencePiece precompiled charsmap, at least 1.

    The replacements are stored after the charsmap's trie, each ended by a NUL.
    """
    targets = charsmap[4 + int.from_bytes(charsmap[:4], "little") :].split(b"\0")
    return max(1, len(max(targets, key=len).decode(errors="replace")))


def _can_lengthen(stage: Stage) -> bool:
    return stage.type in ("Replace", "Prepend") or (stage.type == "ByteLevel" and stage.stage != "decoder")


def _push_through(stages: Sequence[Stage]) -> None:
    """Run `stages` on a few sample texts, and raise InputError if a text grows past `limits.GROWTH` characters.

    The text that one stage inserts is also given to the later stages, since that is how growth multiplies.
    """
    texts = set(_SEEDS)
    for stage in stages:
        written = str(stage.config.get("content") or stage.config.get("prepend") or "")
        limits.GROWTH.enforce(len(written))
        after = {_after(stage, text, written) for text in texts} | {written}
        texts = set(sorted(after, key=lambda text: (-len(text), text))[:_TEXTS_KEPT])


def _after(stage: Stage, text: str, written: str) -> str:
    if stage.type == "Replace":
        matches = _matches(stage, text)
        limits.GROWTH.enforce(len(text) + sum(len(written) - len(match[0]) for match in matches))
        for match in reversed(matches):
            text = text[: match.start()] + written + text[match.end() :]
        return text
    text = written + text if stage.type == "Prepend" else to_byte_level(text.encode())
    limits.GROWTH.enforce(len(text))
    return text


def _matches(stage: Stage, text: str) -> "list[regex.Match[str]]":
    pattern = stage.pattern or ""
    is_regex = isinstance(stage.config.get("pattern"), dict) and "Regex" in stage.config["pattern"]
    if not is_regex and pattern not in text:
        return []
    try:
        return list(regex.finditer(pattern if is_regex else regex.escape(pattern), text, timeout=_MATCH_SECONDS))
    except (regex.error, TimeoutError, RecursionError):  # it may match anywhere
        return list(regex.finditer("(?s).", text))
