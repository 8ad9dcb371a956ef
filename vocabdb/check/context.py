"""What a rule looks at, and what it says."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from packaging.version import InvalidVersion, Version

from vocabdb.encode.chat import Conversation, render_conversation
from vocabdb.encode.engines import Encoder, build_encoder, build_skeleton
from vocabdb.errors import UsageError
from vocabdb.output.display import listed, quoted
from vocabdb_ingest import CLASS_DEFAULT, KNOWN_FAMILY, Claim, LayerToken, ModelFiles, ParsedFile, Tokenizer

EXAMPLES_KEPT = 20  # of each list in the evidence, beside the full list of ids
NOT_FILES = (CLASS_DEFAULT, KNOWN_FAMILY)  # sources of facts that no file of the model states
_CTC_MODELS = ("wav2vec2", "wav2vec2-bert", "wav2vec2-conformer", "hubert", "wavlm", "data2vec-audio")


@dataclass(frozen=True)
class Library:
    """The release that is going to read the files."""

    name: str
    version: Version

    @classmethod
    def parse(cls, text: str) -> "Library":
        match = re.fullmatch(r"\s*(tokenizers|transformers)\s*==\s*(\S+)\s*", text)
        try:
            return cls(match[1], Version(match[2])) if match else cls("", Version(""))
        except InvalidVersion:
            raise UsageError(f"cannot read {text!r}; write tokenizers==0.19.1 or transformers==4.44.2") from None

    def __str__(self) -> str:
        return f"{self.name} {self.version}"


@dataclass(frozen=True)
class Peers:
    """What the database adds to `check`. Stored findings go without it, so they depend on the files alone."""

    fitting: tuple[str, ...] = ()  # stored models whose ids nearly fill the embedding's rows
    base_model: tuple[str, Tokenizer] | None = None


@dataclass
class RuleContext:
    """If the tokenizer cannot be rebuilt, `encoder` and `skeleton` raise, and the rule ends quietly."""

    model_files: ModelFiles
    libraries: Sequence[Library] = ()
    peers: Peers = field(default_factory=Peers)

    @property
    def tokenizer(self) -> Tokenizer:
        if self.model_files.tokenizer is None:
            raise LookupError("only stub-file runs on a model with no vocabulary")
        return self.model_files.tokenizer

    @cached_property
    def encoder(self) -> Encoder:
        """Slow to build: ask `skeleton` first."""
        return build_encoder(self.tokenizer)

    @cached_property
    def skeleton(self) -> Encoder:
        return build_skeleton(self.tokenizer)

    @cached_property
    def conversation(self) -> Conversation | None:
        """A short chat, rendered by the default template."""
        templates = sorted(self.model_files.templates, key=lambda template: template.name != "default")
        roles = {claim.role: claim.token for claim in reversed(self.model_files.claims) if claim.token}
        return render_conversation(templates[0], roles) if templates else None

    def vocabulary_files(self, *formats: str) -> list[tuple[ParsedFile, Tokenizer]]:
        """Of these formats or of all, the primary first."""
        files = sorted(self.model_files.files, key=lambda file: not file.is_primary)
        return [(f, f.tokenizer) for f in files if f.tokenizer and (not formats or f.format in formats)]

    def in_template(self, token: str) -> bool:
        return bool(token) and any(token in template.template for template in self.model_files.templates)

    @property
    def has_unlisted_tokens(self) -> bool:
        """Whether code that comes with the model may define tokens that no file lists."""
        tokenizer = self.tokenizer
        is_unknown_ranks = tokenizer.format == "tiktoken" and tokenizer.settings.family is None
        runs_own_code = self.model_files.config.has_custom_code and tokenizer.format != "tokenizer.json"
        return is_unknown_ranks or runs_own_code

    @property
    def embeds_tokens(self) -> bool:
        """A CTC model only scores tokens, so BOS and EOS mean nothing to it, whatever its files say."""
        config = self.model_files.config
        return "CTC" not in (config.tokenizer_class or "") and config.model_type not in _CTC_MODELS

    @property
    def stop_ids(self) -> set[int]:
        """Of the files that name an EOS token, loaders obey only the first."""
        eos = self.model_files.role("eos")
        stops = (claim for claim in self.model_files.claims if claim.role in ("eos", "eot", "eom"))
        obeyed = (claim for claim in stops if claim.by_id or claim is eos or claim.role != "eos")
        return {claim.id for claim in obeyed if claim.id is not None}

    @cached_property
    def turn_ends(self) -> list[LayerToken]:
        """The tokens that the template puts straight after an assistant's answers."""
        ends = []
        for tail in self.conversation.after_answers if self.conversation else ():
            found = [t for t in self.tokenizer.layer if t.token.strip() and tail.lstrip().startswith(t.token)]
            ends += sorted(found, key=lambda token: len(token.token))[-1:]
        return ends


def source_of(claim: Claim) -> str:
    return "by default" if claim.claimed_by in NOT_FILES else f"in {claim.claimed_by}"


def token_list(tokens: Sequence[LayerToken]) -> str:
    return listed([f"{quoted(token.token)} ({token.id})" for token in tokens])


def token_evidence(tokens: Sequence[LayerToken]) -> dict[str, Any]:
    return {
        "ids": [token.id for token in tokens],
        "tokens": [token.token for token in tokens[:EXAMPLES_KEPT]],
    }
