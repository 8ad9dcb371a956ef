"""The interface shared by all loaders (transformers, llama.cpp and so on), whether installed, served or emulated."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import Any, Literal

from packaging.version import Version

from vocabdb.chat.rendering import FIXED_DAY, Chat, Rendering, failed
from vocabdb.chat.templates import Stops
from vocabdb.errors import CannotEncodeError, UsageError
from vocabdb_ingest import TOKENIZER_CONFIG, Model, Tokenizer

BosAndEos = tuple[list[int], list[int]]  # the BOS and EOS ids that go before and after a text
PAIR = ("a cat", "it is")
ROLES = ("bos", "eos", "unk", "pad", "sep", "cls", "mask")


class Loader(ABC):
    """A program that reads a model's tokenizer files, such as transformers or llama.cpp, or an emulation of one.

    `name` is the library's name, as `--for` spells it.
    """

    name: str
    version: Version | None = None
    is_real = False  # it is run, and not emulated
    needs_files = False  # it opens the model's files on disk

    @abstractmethod
    def load(self, model: Model) -> "Outcome": ...

    def reads(self, model: Model) -> bool:
        """Return whether `model` has a file in a format that this loader opens, such as a GGUF for llama.cpp."""
        return True

    def close(self) -> None:  # noqa: B027
        """End any subprocess that this loader keeps running."""

    @property
    def is_server(self) -> bool:
        return self.is_real and not self.needs_files

    @property
    def requirement(self) -> str:
        return f"{self.name}=={self.version}"

    def __str__(self) -> str:
        return f"{self.name} {self.version}" if self.version else self.name


@dataclass(frozen=True, eq=False)
class Outcome:
    """The result of asking a loader to load a model: `Loaded`, `Refused` or `Unknown`."""

    loader: Loader

    @property
    def tokenizer(self) -> Tokenizer | None:
        """The tokenizer that the loader built, or None if it built none or does not expose it."""
        return None

    def require(self, model: Model) -> "Loaded":
        """Return this outcome if the model was loaded, and otherwise raise CannotEncodeError with the reason."""
        raise NotImplementedError


@dataclass(frozen=True, eq=False)
class Unknown(Outcome):
    """The outcome when vocabdb cannot tell whether or how a loader would load a model. `reason` says why."""

    reason: str

    def require(self, model: Model) -> "Loaded":
        raise CannotEncodeError(f"what {self.loader} makes of {model.name} is not known: {self.reason}")


@dataclass(frozen=True)
class Cause:
    """The reason why a loader refuses a model, with its fix.

    `words` are from the loader's own error message, and `rule` is the `check` rule that reports it. `change` has the
    keys to set in the JSON file `changed_file` to cure it, where `...` deletes a key. `kind` is `emptied` if the loader
    goes on with no vocabulary, `unclaimed` if no file says which tokenizer class to use, and `validated` if it refuses
    a value of config.json that other releases take.
    """

    text: str
    words: str
    fix: str
    file: str
    rule: str = "does-not-load"
    change: dict[str, Any] | None = None
    changed_file: str = TOKENIZER_CONFIG
    kind: Literal["refused", "emptied", "unclaimed", "validated"] = "refused"


class RefusalError(Exception):
    """The error that our emulation of a library raises where the real library would refuse to load the model."""

    def __init__(self, *fields: Any, **options: Any) -> None:
        self.cause = Cause(*fields, **options)
        super().__init__(self.cause.text)


class UnknownError(Exception):
    """The error that an emulated loader raises where the real library would run code that vocabdb does not model."""


@dataclass(frozen=True, eq=False)
class Refused(Outcome):
    """The outcome when a loader fails to load a model: a real loader's `error`, and the `cause` that vocabdb found."""

    cause: Cause | None = None
    error: str = ""

    def require(self, model: Model) -> "Loaded":
        reason = self.error or (self.cause.text if self.cause else "")
        if self.cause and self.cause.kind == "unclaimed":
            return Unknown(self.loader, f"{reason}; `--with {self.loader.requirement}` runs the real one").require(
                model
            )
        option = "--with" if self.loader.is_real else "--for"
        raise CannotEncodeError(f"{self.loader} refuses {model.name}: {reason}; `vocabdb check {option}` says more")


@dataclass(frozen=True, eq=False)
class Loaded(Outcome):
    """A model that a loader has loaded, ready to encode, decode and render chats.

    `model` holds the files as far as the loader reads them. `remarks` say how the loader departs from the files,
    `warnings` are those that it printed, and `unexamined` says what vocabdb does not know. `unmatched` are the special
    tokens that it takes for plain text, by design.
    """

    model: Model
    built: Tokenizer | None = None
    class_name: str = ""
    remarks: tuple[str, ...] = field(default=(), kw_only=True)
    warnings: tuple[str, ...] = field(default=(), kw_only=True)
    unexamined: tuple[str, ...] = field(default=(), kw_only=True)
    unmatched: tuple[str, ...] = field(default=(), kw_only=True)

    decodes_as_modelled = True  # `decode` gives the very text of the loader
    is_slow = False  # each text takes a start or a request of its own
    adds_bos_to_chats = False  # before the text that it renders

    @property
    def tokenizer(self) -> Tokenizer | None:
        return self.built

    @property
    def own_template(self) -> str | None:
        """A label for the source of the prompts if the loader renders chats its own way, such as `Modelfile`.

        It is None if vocabdb renders the Jinja template in the model's files.
        """
        return None

    def require(self, model: Model) -> "Loaded":
        return self

    def encode(self, texts: Sequence[str]) -> list[list[int]]:
        """Return the ids of each text, without BOS and EOS. Raise CannotEncodeError if the loader cannot give them."""
        raise NotImplementedError

    def bos_and_eos(self) -> BosAndEos | None:
        return None

    @property
    def ids_key(self) -> str | None:
        """A hash that is equal for loaded models that are sure to give every text the same ids, or None."""
        return None

    def decode(self, ids: Sequence[int], skips_special: bool = False) -> str | None:
        return None

    def pair(self) -> dict[str, Any] | None:
        """Return what is known of the texts `PAIR` as one input: their `ids`, `type_ids` and the names of `inputs`."""
        return None

    def special_ids(self) -> dict[str, int | None] | None:
        """Return the id of each of `ROLES` that is known, as under `eos_token`, and the tokenizer's `length`."""
        return None

    def padding(self) -> dict[str, Any] | None:
        """Return the settings for padding and truncation that are known, such as `padding_side`."""
        return None

    def render(self, chats: Sequence[Chat], now: datetime = FIXED_DAY) -> list[Rendering]:
        return [failed("unrendered", f"{self.loader} renders no chats")] * len(chats)

    def prompt_ids(self, text: str) -> list[int]:
        """Return the ids that the model receives for `text`, a prompt that the chat template has rendered."""
        return self.encode([text])[0]

    def stops(self) -> list[Stops]:
        return []

    def all_warnings(self) -> tuple[str, ...]:
        return self.warnings


def bos_and_eos_from(plain: list[int], wrapped: list[int]) -> BosAndEos | None:
    """Return the ids added before and after a text, given its ids without (`plain`) and with special tokens.

    Return None if `plain` does not occur within `wrapped`.
    """
    starts = (start for start in range(len(wrapped), -1, -1) if wrapped[start : start + len(plain)] == plain)
    start = next(starts, None)
    return None if start is None else (wrapped[:start], wrapped[start + len(plain) :])


def unmeasured(loader: Loader, measured: str, real: str) -> Unknown:
    """Return the `Unknown` outcome for a `--for` release that vocabdb's emulation was never checked against.

    `measured` describes the releases that were checked, and `real` is the `--with` value to suggest.
    """
    return Unknown(
        loader, f"{loader} is not among the releases that were measured ({measured}); `--with {real}` runs the real one"
    )


@dataclass(frozen=True)
class Setup:
    """The settings for installing a real loader: whether `--offline` is set, and a callback for progress notices."""

    offline: bool
    notify: Callable[[str], None]


@dataclass(frozen=True)
class Library:
    """The registry entry of one supported library, such as transformers or Ollama: the functions that make its loaders.

    `emulated` takes a `--for` version, `installed` a `--with` value, and `serving` a server; the last two return None
    for what belongs to another library. `stops` gives a model's stop ids when no loader is named. `chat_loader` gives a
    loader for a model whose chats this library formats.
    """

    name: str
    example: str = ""
    emulated: Callable[[Version], Loader] | None = None
    installed: Callable[[str, Setup], Loader | None] = lambda text, setup: None
    serving: Callable[[Any], Loader | None] = lambda server: None
    stops: Callable[[Model], list[Stops]] = lambda model: []
    chat_loader: Callable[[Model], Loader | None] = lambda model: None


def folder_of(model: Model) -> Path:
    if model.folder is None:
        raise LookupError("a real loader was given a model that `on_disk` has not laid out")
    return model.folder.absolute()


def require_no_loader(loader: Loader | None) -> None:
    """Raise UsageError if the user named a loader for a chat template that comes without a model."""
    if loader:
        raise UsageError(f"{loader} cannot load a template alone; put it into a model's folder as chat_template.jinja")
