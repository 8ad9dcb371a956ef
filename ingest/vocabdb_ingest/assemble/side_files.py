"""The reader of "side files": tokenizer_config.json, config.json, chat templates and the like beside a vocabulary.

They are recognised by name, and each setting read from them records which file it came from.
"""

import copy
import json
import re
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property, lru_cache
from threading import Lock
from typing import Any, TypeVar

import msgspec
from cachetools import LRUCache, cached

from vocabdb_data.kinds import Kind, kind_of
from vocabdb_ingest.errors import InputError, lone_surrogate, malformed
from vocabdb_ingest.formats.added import declaration_from
from vocabdb_ingest.formats.text import decode, enforce_nesting, parse_json, refuse_stub, saved_with
from vocabdb_ingest.model.file_names import (
    ADDED_TOKENS,
    GENAI_CONFIG,
    GENERATION_CONFIG,
    MODEL_CONFIG,
    OLLAMA_CONFIG,
    OLLAMA_PARAMS,
    PROCESSOR_CONFIG,
    SENTENCE_MODULES,
    SPECIAL_TOKENS_MAP,
    TOKENIZER_CONFIG,
    is_template_file,
)
from vocabdb_ingest.model.records import (
    ChatTemplate,
    Config,
    Declaration,
    Details,
    ParsedFile,
    Problem,
    SpecialTokenSetting,
)

FORMAT = "config"
TEXT_CONFIG_KEYS = (
    *("text_config", "llm_config", "language_config", "thinker_config"),
    *("decoder", "generator", "text_encoder"),
)
OTHER_MODALITY = re.compile(r"audio|codebook|codec|speech|vq_|image_(vocab|token_size)|vocabulary_map|mel_")
# Old releases saved hf_token and its like by mistake.
_CREDENTIAL = re.compile(r"(^|_)(hf|hub|auth|access|api|secret|bearer|refresh|wandb|github)_token$")
_OF_A_PROCESSOR = (PROCESSOR_CONFIG, "chat_template.json")
_ID_ROLES = ("bos", "eos", "pad", "unk", "sep", "cls", "mask", "decoder_start")
Result = TypeVar("Result")


def read_side_file(content: bytes) -> ParsedFile:
    """Decode a config or chat template file and keep only its text, since its meaning depends on the file's name."""
    refuse_stub(content[:256])
    text = decode(content, json.detect_encoding(content))
    return ParsedFile(FORMAT, details=Details(text=text, saved_with=saved_with(content)))


class SideFiles:
    """The config and chat template files of one model, read with the precedence that transformers gives them."""

    def __init__(self, files: Iterable[ParsedFile]) -> None:
        self.problems: list[Problem] = []
        self.texts = {file.name: file.details.text for file in files if file.details.text}
        self._documents = {
            name: self._guarded(name, _parse_object, text) or {}
            for name, text in self.texts.items()
            if name in (OLLAMA_PARAMS, OLLAMA_CONFIG) or (name.endswith(".json") and name != SENTENCE_MODULES)
        }
        self.tokenizer_config = self.document(TOKENIZER_CONFIG)
        self.text_config = _text_config(self.document(MODEL_CONFIG))

    def document(self, name: str) -> dict[str, Any]:
        return self._documents.get(name, {})

    def with_options(self, tokenizer_config: dict[str, Any]) -> "SideFiles":
        changed = copy.copy(self)
        changed.tokenizer_config = tokenizer_config
        changed._documents = self._documents | {TOKENIZER_CONFIG: tokenizer_config}
        return changed

    def _guarded(self, name: str, read: Callable[[Any], Result], source: Any) -> Result | None:
        """Return `read(source)`, or on an InputError record a problem for the config file `name` and return None.

        A broken config file is thus reported, and the rest of the model is still read.
        """
        try:
            return read(source)
        except InputError as error:
            self.problems.append(Problem(name, error.reason, error.message))
            return None

    @property
    def has_added_tokens_decoder(self) -> bool:
        return "added_tokens_decoder" in self.tokenizer_config

    def declarations(self) -> list[Declaration]:
        """Return the added tokens of tokenizer_config.json's `added_tokens_decoder` and added_tokens.json, by id."""
        listed = self.tokenizer_config.get("added_tokens_decoder") or {}
        decoder = self._guarded(TOKENIZER_CONFIG, _decoder_declarations, listed)
        legacy = self._guarded(ADDED_TOKENS, _legacy_declarations, self.document(ADDED_TOKENS))
        return sorted([*(decoder or ()), *(legacy or ())], key=lambda declaration: declaration.id or 0)

    @property
    def role_files(self) -> list[str]:
        """The names tokenizer_config.json and special_tokens_map.json, with the file whose special tokens win first.

        A loader may ignore the second file.
        """
        names = [TOKENIZER_CONFIG, SPECIAL_TOKENS_MAP]
        return names if self.has_added_tokens_decoder else names[::-1]

    def named_specials(self, file: str) -> list[tuple[str | None, Declaration]]:
        """Return a (role, token) pair for each special token that the config `file` names.

        The role is `bos` for `bos_token` and so on, and None for an entry of a list such as
        `additional_special_tokens`.
        """
        return self._guarded(file, lambda found: list(_named_specials(found, file)), self.document(file)) or []

    def mentions_role(self, role: str) -> bool:
        return any(f"{role}_token" in self.document(file) for file in self.role_files)

    def id_claims(self) -> list[SpecialTokenSetting]:
        sources = {GENERATION_CONFIG: self.document(GENERATION_CONFIG), MODEL_CONFIG: self.text_config}
        if isinstance(exported := self.document(GENAI_CONFIG).get("model"), dict):
            sources[GENAI_CONFIG] = {"eos_token_id": exported.get("eos_token_id")}
        return [
            SpecialTokenSetting(role, None, token_id, file, by_id=True)
            for file, document in sources.items()
            for role in (*_ID_ROLES, *self._further_roles())
            for token_id in _as_list(document.get(f"{role}_token_id"))
            if type(token_id) is int and abs(token_id) < 2**31
        ]

    def _further_roles(self) -> list[str]:
        """Return the non-standard kinds of special token that the configs name, such as `image` for `image_token`."""
        named = (role for file in self.role_files for role, _ in self.named_specials(file))
        return [role for role in dict.fromkeys(named) if role and role not in _ID_ROLES]

    def templates(self) -> list[ChatTemplate]:
        return next(iter(self.template_copies()), [])

    def template_copies(self) -> list[list[ChatTemplate]]:
        """Return one list of chat templates for each place that has any, starting with the list that transformers uses.

        The places are the .jinja files and tokenizer_config.json, and then those that only a processor reads.
        """
        files = [
            ChatTemplate(name.partition("/")[2].removesuffix(".jinja") or "default", _unix_text(text), name)
            for name, text in sorted(self.texts.items())
            if is_template_file(name)
        ]
        embedded = (_embedded_templates(self.document(n), n) for n in (TOKENIZER_CONFIG, *_OF_A_PROCESSOR))
        return [*filter(None, (files, *embedded))]

    @cached_property
    def kind(self) -> Kind:
        return kind_of(self.document(MODEL_CONFIG))

    def configured_rows(self) -> int | None:
        """Return the number of rows that config.json gives the model's embedding tables together, or None."""
        # In speech models, `vocab_size` counts audio codes.
        keys = (self.kind.rows_key, "text_vocab_size", "padded_vocab_size", "vocab_size")
        sizes = (self.text_config.get(key) for key in keys)
        rows = next((size for size in sizes if type(size) is int and 0 < size < 2**30), None)
        return rows and rows + self.kind.unstated_rows + self.additional_rows()

    def additional_rows(self) -> int:
        """Return the number of rows in a second embedding table, or 0.

        Molmo and Idefics keep the rows of their added tokens in a second tensor.
        """
        rows = self.text_config.get("additional_vocab_size")
        return rows if type(rows) is int and 0 <= rows < 2**30 else self.kind.second_table

    def config(self) -> Config:
        own = self.tokenizer_config
        model = self.text_config
        flags = ("clean_up_tokenization_spaces", "add_bos_token", "add_eos_token", "add_prefix_space")
        return Config(
            tokenizer_class=_string(own.get("tokenizer_class")) or _string(model.get("tokenizer_class")),
            model_type=_string(model.get("model_type")),
            has_custom_code="AutoTokenizer" in str(own.get("auto_map")) or isinstance(own.get("auto_map"), list),
            has_other_modalities=any(OTHER_MODALITY.search(key) for key in self.document(MODEL_CONFIG)),
            has_generation_config=GENERATION_CONFIG in self._documents,
            lists_extra_special_tokens=isinstance(own.get("extra_special_tokens"), list),
            **{name: own[name] for name in flags if isinstance(own.get(name), bool)},
        )


@lru_cache(16)
def _parse_object(text: str) -> dict[str, Any]:
    """Parse the `text` of a JSON config file into a dict. The result is cached and shared, so must not be changed."""
    document = parse_json(text)
    if not isinstance(document, dict):
        raise malformed("the file does not hold a JSON object")
    enforce_nesting(document)
    if re.search("[\ud800-\udfff]", json.dumps(document, ensure_ascii=False)):
        raise lone_surrogate()
    return document


def _text_config(config: dict[str, Any]) -> dict[str, Any]:
    """Return config.json with the settings of its nested language model, such as `text_config`, moved to the top level.

    Multimodal and encoder-decoder models nest them. Nested values win, except over a top-level `*_token_id`.
    """
    nested = next((config[key] for key in TEXT_CONFIG_KEYS if isinstance(config.get(key), dict)), None)
    if nested is None:
        return config
    stated = {key: value for key, value in _text_config(nested).items() if value is not None}
    own_ids = {key: value for key, value in config.items() if key.endswith("_token_id") and value is not None}
    return config | stated | own_ids


@cached(LRUCache(4), msgspec.json.encode, Lock())
def _decoder_declarations(decoder: Any) -> list[Declaration]:
    if not isinstance(decoder, dict) or not all(re.fullmatch(r"[0-9]{1,12}", key) for key in decoder):
        raise malformed("`added_tokens_decoder` is not a map from id to token")
    return [declaration_from(entry, int(key), TOKENIZER_CONFIG) for key, entry in decoder.items()]


@cached(LRUCache(4), msgspec.json.encode, Lock())
def _legacy_declarations(document: dict[str, Any]) -> list[Declaration]:
    return [declaration_from(content, token_id, ADDED_TOKENS) for content, token_id in document.items()]


def is_role_key(key: str) -> bool:
    return key.endswith("_token") and not _CREDENTIAL.search(key)


def _named_specials(document: dict[str, Any], file: str) -> Iterator[tuple[str | None, Declaration]]:
    extra = document.get("extra_special_tokens")
    named = document | (extra if isinstance(extra, dict) else {})
    # Loaders append missing special tokens in this order, whatever the order in the file.
    customary = [f"{role}_token" for role in ("bos", "eos", "unk", "sep", "pad", "cls", "mask")]
    for key in customary + sorted(set(named) - set(customary)):
        if is_role_key(key) and isinstance(named.get(key), str | dict):
            yield key.removesuffix("_token"), declaration_from(named[key], None, file, special=True)
    for listed in (document.get("additional_special_tokens"), extra):
        for entry in listed if isinstance(listed, list) else ():
            yield None, declaration_from(entry, None, file, special=True)


def _embedded_templates(document: dict[str, Any], file: str) -> list[ChatTemplate]:
    value = document.get("chat_template")
    if isinstance(value, list):
        value = {str(entry.get("name")): entry.get("template") for entry in value if isinstance(entry, dict)}
    by_name = value if isinstance(value, dict) else {"default": value}
    return [ChatTemplate(name, text, file) for name, text in by_name.items() if text and isinstance(text, str)]


def _unix_text(text: str) -> str:
    """Return a chat template's `text` as Jinja reads it: with LF line ends, and with one trailing newline removed."""
    return text.replace("\r\n", "\n").removesuffix("\n")


def _as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _string(value: Any) -> str | None:
    return value if isinstance(value, str) else None
