"""The records that parsing produces: a `ParsedFile` for each file, and a `ModelFiles` for all files of one model."""

from dataclasses import dataclass, field

import msgspec

from vocabdb_ingest.model.parts import Merges, Part
from vocabdb_ingest.model.tokenizer import Tokenizer

# Raise this when a reader's result changes: files that are stored already are then parsed afresh.
READER_VERSION = 4


class SpecialTokenSetting(msgspec.Struct, frozen=True):
    """One file's statement of which token is the BOS, EOS, PAD or the like, such as `"eos_token": "</s>"`.

    `role` is `bos`, `eos` and so on, and `claimed_by` names the file. A file states the token or the id (`by_id`), and
    the other is looked up in the vocabulary.
    """

    role: str
    token: str | None
    id: int | None
    claimed_by: str
    by_id: bool = False


class ChatTemplate(msgspec.Struct, frozen=True):
    name: str
    template: str
    file: str


class Declaration(msgspec.Struct, frozen=True):
    """An added token as listed in `file`: its text, the id that the file states (if any), and its flags."""

    content: str
    id: int | None
    file: str
    special: bool = False
    normalized: bool = False
    lstrip: bool = False
    rstrip: bool = False
    single_word: bool = False


class Problem(msgspec.Struct, frozen=True):
    """A record of one file of a model that could not be read, with a short `reason` code and a message for the user."""

    file: str
    reason: str
    message: str


class Details(msgspec.Struct, frozen=True):
    """Everything read from a file other than its vocabulary and merges, such as chat templates and special-token ids.

    A special-token setting in `claims` whose `claimed_by` is empty comes from this file itself.
    """

    text: str | None = None  # the whole text of a config or chat template file
    claims: tuple[SpecialTokenSetting, ...] = ()
    templates: tuple[ChatTemplate, ...] = ()
    embedding_rows: int | None = None
    is_read_by_name: bool = False  # the content alone does not show its format
    saved_with: str | None = None  # a quirk that vocabdb tolerates and loaders do not, such as a byte-order mark
    refusal: str | None = None  # why the format's own library refuses the file
    version: str | None = None  # of the format, where that is not the one that every loader reads
    least_size: int | None = None  # the bytes that a GGUF takes, with all the tensors that its header lists
    architecture: str | None = None  # of a GGUF
    adds_bos: bool | None = None  # a GGUF's `add_bos_token`; if it is absent, programs differ in their default
    pools: bool | None = None  # whether a GGUF is an embedding model's
    pooling_type: int | None = None  # of such a GGUF
    has_embedding: bool | None = None  # whether `embedding_rows` are those of a tensor in this GGUF, and not a key's
    states_type: bool | None = None  # whether a tokenizer.json says which type its model has
    unnoted: str | None = None  # why some of the fields above are missing from the stored copy of this record


class FileIdentity(msgspec.Struct, frozen=True):
    """The hashes and the size of a file.

    `content_key` is the SHA-256 of the file, or is derived from its header if only that is read, as with a large GGUF.
    """

    content_key: str
    size: int
    sha256: str | None = None
    git_id: str | None = None


@dataclass(frozen=True, eq=False)
class ParsedFile:
    """The parsed content of one file: a tokenizer, a merge list, or only `details` such as a config's text.

    A file is parsed without regard to its neighbours, so the result can be cached by hash. Within `ModelFiles`,
    `tokenizer` also has its merges and any id offset of its class (as for XLM-R), but no tokens that config files add.
    """

    format: str
    tokenizer: Tokenizer | None = None
    merges: Merges | None = None
    details: Details = field(default_factory=Details)
    name: str = ""
    identity: FileIdentity = field(default_factory=lambda: FileIdentity("", 0))
    is_primary: bool = False

    @property
    def parts(self) -> list[Part]:
        return [*(self.tokenizer.parts if self.tokenizer else ()), *([self.merges] if self.merges else ())]


class Config(msgspec.Struct, frozen=True):
    """The settings of tokenizer_config.json, config.json and the other config files that affect tokenizing."""

    tokenizer_class: str | None = None
    model_type: str | None = None
    has_custom_code: bool = False
    has_other_modalities: bool = False
    has_generation_config: bool = False
    clean_up_tokenization_spaces: bool | None = None
    add_bos_token: bool | None = None
    add_eos_token: bool | None = None
    add_prefix_space: bool | None = None
    lists_extra_special_tokens: bool = False


@dataclass(frozen=True)
class ModelFiles:
    """All tokenizer files of one model, and the tokenizer, special tokens and chat templates that they give together.

    `tokenizer` is None when no vocabulary file could be read.
    """

    key: str
    files: tuple[ParsedFile, ...]
    tokenizer: Tokenizer | None
    config: Config = field(default_factory=Config)
    claims: tuple[SpecialTokenSetting, ...] = ()
    declarations: tuple[Declaration, ...] = ()
    templates: tuple[ChatTemplate, ...] = ()
    problems: tuple[Problem, ...] = ()
    embedding_rows: int | None = None
    rows_source: str | None = None
    suffix: str = ""  # the name of this model's vocabulary file, if it is not the folder's main model

    @property
    def primary(self) -> ParsedFile:
        return next(file for file in self.files if file.is_primary)

    @property
    def is_lone_template(self) -> bool:
        return self.tokenizer is None and bool(self.templates)

    @property
    def parts(self) -> list[Part]:
        return [*(self.tokenizer.parts if self.tokenizer else ()), *(p for file in self.files for p in file.parts)]

    def role(self, role: str) -> SpecialTokenSetting | None:
        """Return the setting that decides which token is the `bos`, `eos` or other `role`, or None if no file sets it.

        Where files disagree, the setting that a loader obeys is the first in `claims`.
        """
        return next((claim for claim in self.claims if claim.role == role), None)
