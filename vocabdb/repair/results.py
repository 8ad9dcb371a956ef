"""What `fix` and `convert` give. The fields are those of the JSON."""

from dataclasses import dataclass, field

from vocabdb.check.findings import Finding


@dataclass(frozen=True)
class Choice:
    """A finding whose repair waits for `--trust` to name one of `files`."""

    finding: Finding
    files: list[str]


@dataclass(frozen=True)
class Fixed:
    """`left` are the errors and warnings that the copy still has, and `failures` say why it is not verified.

    `changed` names the files that differ from the source's, and `diff` shows how. `skipped` are not copied.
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

    @property
    def is_done(self) -> bool:
        return self.is_verified and not self.choices and all(found.severity != "error" for found in self.left)


@dataclass(frozen=True)
class Converted:
    """`refusal` says what would be lost, and then nothing is written. `texts` counts those that were compared."""

    model: str
    format: str
    into: str
    refusal: str | None = None
    files: list[str] = field(default_factory=list)
    confirmed_by: list[str] = field(default_factory=list)
    texts: int = 0
    notes: list[str] = field(default_factory=list)
