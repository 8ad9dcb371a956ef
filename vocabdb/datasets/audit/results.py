"""The result classes of `audit`. Their fields are the keys of its JSON output."""

from dataclasses import dataclass, field, fields
from typing import TYPE_CHECKING, Any

from vocabdb.check.findings import Scope, Severity

if TYPE_CHECKING:
    import pyarrow as pa


@dataclass(frozen=True)
class DataFinding:
    """One fault that `audit` found in a data set, with the numbers of the `rows` that have it, counted from 1.

    `example` illustrates the first of those rows, and `place` gives its file and line.
    """

    rule: str
    severity: Severity
    message: str
    fix: str
    rows: list[int]
    place: str = ""
    example: str = ""


@dataclass(frozen=True)
class Bucket:
    """One bar of the histogram of lengths: the number of `sequences` that have from `first` to `last` tokens."""

    first: int
    last: int
    sequences: int


@dataclass(frozen=True)
class Audit:
    """The result of `audit`: a data set's token counts, lengths, loss and faults under one model, before truncation.

    A row with a chosen and a rejected answer is two `sequences`, and an unusable row is none. `loss_on` says in words
    which tokens carry loss. `cut_tokens` counts the tokens past `max_length`. `files` has the number of each file's
    first row. `is_lower_bound` means that rows have images or sound, to which a processor gives more tokens.
    """

    model: str
    rows: int
    tokens: int
    longest: int
    is_lower_bound: bool
    findings: list[DataFinding]
    sequences: int
    percentiles: dict[str, int]
    histogram: list[Bucket]
    loss_tokens: int
    loss_share: float | None
    loss_on: str
    max_length: int | None
    cut_tokens: int
    shapes: dict[str, int]
    files: dict[str, int]
    scope: Scope
    per_row: "pa.Table" = field(repr=False)
    token_counts: "pa.Table" = field(repr=False)

    def in_words(self) -> list[str]:
        """Return sentences that summarise the audit: on the lengths, on the loss, and on truncation if there is any."""
        reached = ", ".join(f"{name[1:]}% up to {length:,}" for name, length in self.percentiles.items())
        limit = self.max_length or 0
        share = self.cut_tokens / (self.tokens or 1)
        cut = f"Truncating at {limit:,} drops {self.cut_tokens:,} tokens ({share:.1%})."
        bound = ["These are lower bounds, since an image or a sound may take hundreds."] if self.is_lower_bound else []
        return [
            f"Tokens per row: {reached}; the longest has {self.longest:,}.",
            *bound,
            f"{self.loss_share or 0:.1%} of the tokens carry loss: {self.loss_on}.",
            *([cut] if self.cut_tokens else ()),
        ]

    def summary(self) -> dict[str, Any]:
        """Return the audit's fields as a dict, without the Arrow tables `per_row` and `token_counts`."""
        return {each.name: getattr(self, each.name) for each in fields(self) if each.repr}
