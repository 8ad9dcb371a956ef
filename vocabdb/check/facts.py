"""`ModelFacts`: what the rules of `check` know of one model from its files alone, whatever the options."""

import re
from dataclasses import dataclass
from functools import cached_property

from vocabdb.chat.conversation import Conversation
from vocabdb.chat.study import Study
from vocabdb.chat.templates import default_template, studied, turn_ends
from vocabdb.encode.behaviour import encode_few
from vocabdb.encode.engines import Encoder, build_encoder, build_skeleton
from vocabdb_data.kinds import GGUF_POOLING, Kind
from vocabdb_ingest import (
    MODEL_CONFIG,
    POOLING_CONFIG,
    SENTENCE_MODULES,
    ChatTemplate,
    LayerToken,
    ModelFiles,
    ParsedFile,
    SideFiles,
    Tokenizer,
)

# A pooled token, with the value of `pooling_mode` and the flag that each name it.
_POOLING_MODES = (("first", "cls", "pooling_mode_cls_token"), ("last", "lasttoken", "pooling_mode_lasttoken"))


@dataclass(frozen=True)
class Pooling:
    """The `token` of a text whose vector stands for it, `first` or `last`, and the `file` that says so."""

    token: str
    file: str


class NotCheckedError(Exception):
    """Raised by a rule that applies to the model but cannot finish. `check` reports the message as the reason."""


@dataclass(frozen=True)
class ModelFacts:
    """What one model's files say, with the facts that are derived from them on first use.

    If the files do not hold enough to build an encoder, `encoder` and `skeleton` raise, and a rule counts as not
    checked.
    """

    model_files: ModelFiles

    @property
    def tokenizer(self) -> Tokenizer:
        if self.model_files.tokenizer is None:
            raise LookupError("only stub-file runs on a model with no vocabulary")
        return self.model_files.tokenizer

    @cached_property
    def encoder(self) -> Encoder:
        """An encoder with the model's full vocabulary. It is slow to build, so prefer `skeleton` or `encode`."""
        return build_encoder(self.tokenizer)

    @cached_property
    def skeleton(self) -> Encoder:
        return build_skeleton(self.tokenizer)

    def encode(self, *texts: str) -> list[list[int]]:
        """Return the token ids of each text. For a few texts this is quicker than building the full `encoder`."""
        return encode_few(self.tokenizer, texts)

    @cached_property
    def sides(self) -> SideFiles:
        return SideFiles(self.model_files.files)

    @property
    def kind(self) -> Kind:
        return self.sides.kind

    @cached_property
    def template(self) -> ChatTemplate | None:
        return default_template(self.model_files.templates)

    @cached_property
    def study(self) -> Study:
        """The analysis of the default chat template, with its rendered test chats. It is empty with no template."""
        return studied(self.model_files, self.template) if self.template else Study(None)

    @property
    def conversation(self) -> Conversation | None:
        return self.study.conversation

    def require_conversation(self) -> None:
        if self.study.failure:
            raise NotCheckedError(f"the template renders no plain chat here ({self.study.failure.in_words})")

    def vocabulary_files(self, *formats: str) -> list[tuple[ParsedFile, Tokenizer]]:
        """Return the model's vocabulary files in `formats` (default: all), each with its tokenizer, main file first."""
        files = sorted(self.model_files.files, key=lambda file: not file.is_primary)
        return [(f, f.tokenizer) for f in files if f.tokenizer and (not formats or f.format in formats)]

    def in_template(self, token: str) -> bool:
        return bool(token) and any(token in template.template for template in self.model_files.templates)

    @property
    def has_unlisted_tokens(self) -> bool:
        """Whether code that comes with the model may define tokens that no file lists."""
        tokenizer = self.tokenizer
        is_unknown_ranks = tokenizer.format == "tiktoken" and tokenizer.settings.family is None
        runs_own_code = self.model_files.config.has_custom_code and not tokenizer.states_pipeline
        return is_unknown_ranks or runs_own_code

    @property
    def embeds_tokens(self) -> bool:
        """Whether the model takes token ids as its input.

        A CTC model only scores tokens, so BOS and EOS mean nothing to it, whatever its files say.
        """
        return "CTC" not in (self.model_files.config.tokenizer_class or "") and not self.kind.scores_only

    @property
    def pooling(self) -> Pooling | None:
        """Which token's vector stands for a text, or None if no one token's does, as in mean pooling."""
        if config := self.sides.document(POOLING_CONFIG):
            for token, mode, flag in _POOLING_MODES:
                if config.get(flag) or config.get("pooling_mode") == mode:
                    return Pooling(token, POOLING_CONFIG)
            return None
        primary = self.model_files.primary
        if stated := GGUF_POOLING.get(primary.details.pooling_type or 0):
            return Pooling(stated, primary.name)
        return Pooling(self.kind.pools, MODEL_CONFIG) if self.kind.pools else None

    @property
    def is_embedder(self) -> bool:
        return SENTENCE_MODULES in self.sides.texts or any(file.details.pools for file in self.model_files.files)

    @property
    def generates(self) -> bool:
        """Whether the model generates text from a prompt.

        An embedding model does not count, even if it has a causal architecture or a chat template.
        """
        names = str(self.sides.document(MODEL_CONFIG).get("architectures") or "")
        is_causal = re.search("CausalLM|LMHeadModel", names) is not None
        return not self.is_embedder and (is_causal or (not names and bool(self.model_files.templates)))

    @cached_property
    def turn_ends(self) -> list[LayerToken]:
        return turn_ends(self.conversation, self.tokenizer)
