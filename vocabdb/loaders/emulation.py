"""The base of all emulated loaders: a model that vocabdb encodes and renders itself, without running the loader."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from packaging.version import Version

from vocabdb.chat.applying import apply_template
from vocabdb.chat.rendering import FIXED_DAY, Chat, Rendering, failed
from vocabdb.chat.templates import has_byte_order_mark, role_tokens, template_named
from vocabdb.encode.behaviour import behaviour_key
from vocabdb.encode.engines import Encoder, build_decoder, build_encoder, build_excerpt
from vocabdb.encode.engines.merges import require_whole_merges
from vocabdb.encode.normalizers import normalized
from vocabdb.loaders.protocol import PAIR, ROLES, BosAndEos, Loaded
from vocabdb_ingest import ChatTemplate, ModelFiles, Pipeline, Tokenizer

TEMPLATE = "chat_template_name"  # the key of a chat that picks one of several templates


@dataclass(frozen=True, eq=False)
class Emulated(Loaded):
    """A loaded model that vocabdb encodes and renders in its own process, in place of a real loader.

    Each call builds a small encoder with only the tokens that its texts need, until `warm_up` builds the full one.
    """

    built: Tokenizer = field()
    _whole: list[Encoder] = field(default_factory=list, init=False, repr=False)

    @property
    def tokenizer(self) -> Tokenizer:
        return self.built

    def warm_up(self) -> None:
        if not self._whole and not self.built.settings.cannot_encode:
            self._whole.append(build_encoder(self.built))

    def encoder_for(self, texts: Sequence[str]) -> Encoder:
        """Return an encoder that gives the right ids for `texts`. It may lack the tokens that other texts need."""
        if self._whole:
            return self._whole[0]
        if self.built.merges and self.built.format != "gguf" and not self.built.settings.cannot_encode:
            require_whole_merges(self.built)
        encoder = build_excerpt(self.built, texts)
        self._whole.extend([encoder] if encoder.is_whole else [])
        return encoder

    def encode(self, texts: Sequence[str]) -> list[list[int]]:
        return self.encoder_for(texts).encode_each(texts)

    @property
    def decoding_tokenizer(self) -> Tokenizer:
        return self.built

    def decode(self, ids: Sequence[int], skips_special: bool = False) -> str | None:
        """Decode `ids` to text, or return None if the model's files do not hold enough to build a tokenizer."""
        tokenizer = self.decoding_tokenizer
        if skips_special:
            skipped = _skipped(tokenizer, ids)
            ids = [token_id for token_id in ids if token_id not in skipped]
        return None if tokenizer.settings.cannot_encode else build_decoder(tokenizer, ids).decode_words(ids)

    def bos_and_eos(self) -> BosAndEos:
        return self.built.pipeline.bos_and_eos()

    @property
    def ids_key(self) -> str | None:
        return behaviour_key(self.built)

    @property
    def is_by_excerpts(self) -> bool:
        """Whether `built` alone gives the ids, and its whole encoder has not been built."""
        return not self._whole

    def pair(self) -> dict[str, Any] | None:
        return self._pair_by(self.built.pipeline) if self.built.states_pipeline else None

    def _pair_by(self, pipeline: Pipeline) -> dict[str, Any]:
        found = pipeline.paired(*self.encode(PAIR))
        return {"ids": found[0], "type_ids": found[1]} if found else {}

    def special_ids(self) -> dict[str, int | None] | None:
        claims = (each for each in reversed(self.model.model_files.claims) if not each.by_id and each.role in ROLES)
        return {**{f"{claim.role}_token": claim.id for claim in claims}, "length": self.built.size}

    def padding(self) -> dict[str, Any] | None:
        if not self.built.states_pipeline:
            return None
        stages = {name: self.built.pipeline.section(name) for name in ("padding", "truncation")}
        return {f"saved {name}": own[0].config if own else None for name, own in stages.items()}

    def render(self, chats: Sequence[Chat], now: datetime = FIXED_DAY) -> list[Rendering]:
        return render_chats(self.model.model_files, chats, now)

    def prompt_ids(self, text: str) -> list[int]:
        """Encode a rendered chat. For a GGUF, add the BOS as llama.cpp does, unless `text` already starts with it."""
        before = self.bos_and_eos()[0]
        ids = self.encode([text])[0]
        return before + ids if self.built.format == "gguf" and ids[:1] != before[-1:] else ids


def template_for(model_files: ModelFiles, chat: Chat) -> ChatTemplate | None:
    return template_named(model_files, chat.get(TEMPLATE) or (None if chat.get("tools") is None else "tool_use"))


def _skipped(tokenizer: Tokenizer, ids: Sequence[int]) -> set[int]:
    """Return which of `ids` tokenizers skips as special. It does not know one that its normalizer has rewritten."""
    special = [token for token in tokenizer.added_tokens if token.special and token.id in ids]
    exposed = [token for token in special if token.normalized and tokenizer.settings.engine == "tokenizers"]
    forms = normalized(tokenizer, [token.token for token in exposed]) if exposed else []
    rewritten = {token.id for token, form in zip(exposed, forms, strict=True) if form != token.token}
    return {token.id for token in special} - rewritten


def render_chats(
    model_files: ModelFiles,
    chats: Sequence[Chat],
    now: datetime = FIXED_DAY,
    release: Version | None = None,
    is_cached: bool = True,
) -> list[Rendering]:
    """Render chats with the model's chat template, as this `release` of transformers does (by default, the newest).

    If the model has several templates, the first chat decides which is used for all.
    """
    if (template := template_for(model_files, chats[0])) is None:
        return [failed("unrendered", "it has no chat template")] * len(chats)
    mark = "\ufeff" if has_byte_order_mark(model_files, template) else ""
    roles = role_tokens(model_files)
    return apply_template(mark + template.template, [roles | dict(chat) for chat in chats], now, release, is_cached)
