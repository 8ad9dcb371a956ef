"""`RuleContext`, the input of every rule of `check`, and helpers that name tokens in a finding."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from packaging.version import Version

from vocabdb.behaviour.diagnose import Diagnosis
from vocabdb.chat.conversation import Conversation
from vocabdb.chat.stops import Stops, turn_ends
from vocabdb.chat.study import Study
from vocabdb.chat.templates import default_template, studied
from vocabdb.check.findings import Use
from vocabdb.encode.behaviour import encode_few
from vocabdb.encode.engines import Encoder, build_encoder, build_skeleton
from vocabdb.loaders.default import chat_loader, default_stops
from vocabdb.loaders.protocol import Loaded, Loader, Outcome
from vocabdb.loaders.transformers.base import Transformers
from vocabdb.text import listed, quoted
from vocabdb.weights.results import RowFacts
from vocabdb_ingest import (
    CLASS_DEFAULT,
    KNOWN_FAMILY,
    MODEL_CONFIG,
    POOLING_CONFIG,
    SENTENCE_MODULES,
    ChatTemplate,
    LayerToken,
    Model,
    ModelFiles,
    ParsedFile,
    Pipeline,
    Problem,
    SideFiles,
    SpecialTokenSetting,
    Tokenizer,
)

EXAMPLES_KEPT = 20  # the most examples in each list of a finding's evidence; lists of ids are kept whole
NOT_FILES = (CLASS_DEFAULT, KNOWN_FAMILY)  # sources of facts that no file of the model states
_CTC_MODELS = ("wav2vec2", "wav2vec2-bert", "wav2vec2-conformer", "hubert", "wavlm", "data2vec-audio")


@dataclass(frozen=True)
class Peers:
    """Facts about other models that rules may use: the checked model's base, and similar models in the database.

    Only `check` gathers them. The findings that `ingest` stores go without, so they depend on the model's files alone.
    """

    fitting: tuple[str, ...] = ()  # stored models whose ids nearly fill the embedding's rows
    base_model: Model | None = None
    base_stops: Stops | None = None  # of an adapter's base model
    adapter_rows: tuple[int | None, str] | None = None  # of the embedding that an adapter saved, and its file
    lacks_base: str = ""  # why an adapter's base is not at hand
    broken_weights: tuple[Problem, ...] = ()  # the checkpoints in the model's folder that are cut off or missing
    patterns: tuple[tuple[str, Pipeline], ...] = ()  # of the stored models that have the same merges


class NotCheckedError(Exception):
    """Raised by a rule that applies to the model but cannot finish. `check` reports the message as the reason."""


@dataclass
class RuleContext:
    """The input of every rule of `check`: one model's files, the user's options, and cached facts derived from them.

    If the files do not hold enough to build an encoder, `encoder` and `skeleton` raise, and the rule counts as not
    checked.
    """

    model_files: ModelFiles
    loaders: Sequence[Loader] = ()  # those that `--for` and `--with` name
    peers: Peers = field(default_factory=Peers)
    base: Model | None = None  # the model that `--against` names
    row_facts: RowFacts | None = None  # of the weights in the folder, or those that `--weights` names
    folder: Path | None = None  # where real loaders find the files
    observes: bool = True  # whether to report what `--with` loaders did, as well as the causes in the files
    uses: Sequence[Use] = ()  # the jobs that `--use` names
    is_deep: bool = False  # `--deep`: try every token for reachability, even where a sample would do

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

    @cached_property
    def model(self) -> Model:
        return Model("the model", self.model_files, "", folder=self.folder)

    @cached_property
    def transformers(self) -> Diagnosis:
        chat = (self.conversation.prompt or self.conversation.text)[-2000:] if self.conversation else ""
        return Diagnosis(self.model, [each for each in self.loaders if isinstance(each, Transformers)], chat)

    @cached_property
    def outcomes(self) -> list[Outcome]:
        """The result of loading the model in each loader that `--for` or `--with` names: loaded, refused or unknown.

        A model that is made for Ollama also gets Ollama's result.
        """
        own = chat_loader(self.model)
        unnamed = [own] if own and all(each.name != own.name for each in self.loaders) else []
        return [
            self.transformers.outcome(each) if isinstance(each, Transformers) else each.load(self.model)
            for each in (*self.loaders, *unnamed)
            if self.observes or not each.is_real
        ]

    @property
    def loaded(self) -> list[Loaded]:
        return [each for each in self.outcomes if isinstance(each, Loaded)]

    def versions_of(self, *libraries: str) -> list[tuple[Loader, Version]]:
        """Return each loader of `libraries` that `--for` or `--with` names, with its version, if that is known."""
        return [(each, each.version) for each in self.loaders if each.name in libraries and each.version]

    def require_known_loaders(self) -> None:
        if self.transformers.unknown:
            raise NotCheckedError(self.transformers.unknown)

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
        runs_own_code = self.model_files.config.has_custom_code and tokenizer.format != "tokenizer.json"
        return is_unknown_ranks or runs_own_code

    @property
    def embeds_tokens(self) -> bool:
        """Whether the model takes token ids as its input.

        A CTC model only scores tokens, so BOS and EOS mean nothing to it, whatever its files say.
        """
        config = self.model_files.config
        return "CTC" not in (config.tokenizer_class or "") and config.model_type not in _CTC_MODELS

    @property
    def pooling(self) -> str | None:
        """Which token's vector an embedding model returns for a text: `first`, `last`, or None, as in mean pooling."""
        config = self.sides.document(POOLING_CONFIG)
        modes = {"cls": "pooling_mode_cls_token", "lasttoken": "pooling_mode_lasttoken"}
        mode = next((mode for mode, key in modes.items() if config.get(key) or config.get("pooling_mode") == mode), "")
        return {"cls": "first", "lasttoken": "last"}.get(mode)

    @property
    def generates(self) -> bool:
        """Whether the model generates text from a prompt.

        An embedding model does not count, even if it has a causal architecture or a chat template.
        """
        names = str(self.sides.document(MODEL_CONFIG).get("architectures") or "")
        is_causal = re.search("CausalLM|LMHeadModel", names) is not None
        is_embedder = SENTENCE_MODULES in self.sides.texts or any(file.details.pools for file in self.model_files.files)
        return not is_embedder and (is_causal or (not names and bool(self.model_files.templates)))

    @cached_property
    def stops(self) -> list[Stops]:
        own = default_stops(self.model)
        return [self.peers.base_stops or own[0], *own[1:]]

    @property
    def stop_ids(self) -> set[int]:
        """The token ids at which at least one of the model's usual loaders, such as transformers, stops generating."""
        return {token_id for stops in self.stops for token_id in stops.ids or ()}

    @cached_property
    def turn_ends(self) -> list[LayerToken]:
        return turn_ends(self.conversation, self.tokenizer)


def source_of(claim: SpecialTokenSetting) -> str:
    return "by default" if claim.claimed_by in NOT_FILES else f"in {claim.claimed_by}"


def token_list(tokens: Sequence[LayerToken]) -> str:
    return listed([f"{quoted(token.token)} ({token.id})" for token in tokens])


def token_evidence(tokens: Sequence[LayerToken]) -> dict[str, Any]:
    return {
        "ids": [token.id for token in tokens],
        "tokens": [token.token for token in tokens[:EXAMPLES_KEPT]],
    }
