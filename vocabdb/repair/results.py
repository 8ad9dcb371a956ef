"""The result types of `fix` and `convert`. Their fields are the keys of those commands' JSON output."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from vocabdb.behaviour.examples import clearest, contrast
from vocabdb.check.findings import Finding
from vocabdb.encode.behaviour import Difference
from vocabdb.errors import UsageError
from vocabdb.loaders.protocol import Loader, Outcome, Refused, Unknown
from vocabdb.text import cell_text, quoted
from vocabdb_ingest import Tokenizer


@dataclass
class Verdict:
    """The outcome of verifying repaired or converted files: who confirmed them, and a message for each failure."""

    confirmed_by: list[str] = field(default_factory=list)
    failures: list[str] = field(default_factory=list)

    def judge(self, who: object, found: Sequence[Difference], tokenizer: Tokenizer) -> None:
        """Record that the program `who` confirmed the new files, or a failure if `found` lists texts with wrong ids."""
        if example := clearest(found):
            self.failures.append(f"In {who}, {contrast(example, tokenizer, tokenizer)}.")
        elif str(who) not in self.confirmed_by:
            self.confirmed_by.append(str(who))


def failure_of(outcome: Outcome, what: str) -> str:
    """Return the message for a loader that refused the new files or could not judge them, calling them `what`."""
    if isinstance(outcome, Refused):
        return f"{outcome.loader} refuses {what}: {outcome.error.rstrip('.')}."
    return f"{outcome.loader} cannot confirm {what}: {outcome.reason if isinstance(outcome, Unknown) else ''}."


def require_readers_of_files(loaders: Sequence[Loader]) -> None:
    for loader in (each for each in loaders if each.is_server):
        raise UsageError(f"{loader} has its own copy of a model, and cannot try a new one; name a program with --with")


@dataclass(frozen=True)
class Choice:
    """A finding that `fix` cannot repair until the user says with `--trust` which of `files` is right.

    `favoured` is the file that the evidence points to, if any, and `why` gives that evidence.
    """

    finding: Finding
    files: list[str]
    favoured: str | None = None
    why: str = ""

    @property
    def advice(self) -> str:
        return f"The evidence favours {self.favoured}: {self.why}." if self.favoured else f"{self.why.capitalize()}."


@dataclass(frozen=True)
class KeyChange:
    """One setting that a repair changed: a key of a JSON file or GGUF (as a dotted path), or a Modelfile command.

    `old` and `new` are abbreviated for display; None means that the key is absent.
    """

    file: str
    key: str
    old: str | None
    new: str | None

    def __str__(self) -> str:
        return f"{self.file}: {cell_text(self.key)}: {self.old or '(absent)'} → {self.new or '(absent)'}"


@dataclass(frozen=True)
class TokenRename:
    """An id whose token a repair changed from `old` to `new`; None means that the id has no token."""

    id: int
    old: str | None
    new: str | None

    def __str__(self) -> str:
        old, new = ("(none)" if name is None else quoted(name, 30) for name in (self.old, self.new))
        return f"{self.id}: {old} → {new}"


@dataclass(frozen=True)
class Fixed:
    """The result of `fix`: what was repaired, what remains, and which files changed.

    `left` are the errors and warnings that remain, and `failures` say why verification failed. `changed` names the
    edited files; `diff`, `changed_keys` and `changed_tokens` show the edits. `skipped` are the source's files that were
    not copied, and `backup` is the folder with the originals that `in_place` replaced.
    """

    model: str
    into: str
    is_written: bool = False
    is_verified: bool = False
    repaired: list[Finding] = field(default_factory=list)
    choices: list[Choice] = field(default_factory=list)
    left: list[Finding] = field(default_factory=list)
    failures: list[str] = field(default_factory=list)
    confirmed_by: list[str] = field(default_factory=list)
    changed: list[str] = field(default_factory=list)
    skipped: list[str] = field(default_factory=list)
    diff: str = ""
    changed_keys: list[KeyChange] = field(default_factory=list)
    backup: str | None = None
    changed_tokens: list[TokenRename] = field(default_factory=list)

    @property
    def is_done(self) -> bool:
        return self.is_verified and not self.choices and all(found.severity != "error" for found in self.left)


@dataclass(frozen=True)
class Loss:
    """A test text that the converted tokenizer encodes differently (`ids`) from its source (`source_ids`)."""

    text: str
    source_ids: list[int]
    ids: list[int]


@dataclass(frozen=True)
class Converted:
    """The result of `convert`: the files written, or in `refusal` what would be lost and why nothing was written.

    `texts` is the number of test texts compared. `ids_of` says whose ids were preserved: a file's, or those of the
    folder as transformers loads it. Under `--allow-loss`, `losses` lists the test texts whose ids differ, shortest
    first.
    """

    model: str
    format: str
    into: str
    refusal: str | None = None
    files: list[str] = field(default_factory=list)
    confirmed_by: list[str] = field(default_factory=list)
    texts: int = 0
    notes: list[str] = field(default_factory=list)
    ids_of: str = ""
    losses: list[Loss] = field(default_factory=list)


@dataclass(frozen=True)
class Undone:
    """The result of `fix --undo`: the files of `folder` that were `restored`, and those that were `removed`."""

    folder: str
    restored: list[str] = field(default_factory=list)
    removed: list[str] = field(default_factory=list)
