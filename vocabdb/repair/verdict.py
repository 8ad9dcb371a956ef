"""The record of verifying repaired or converted files: which programs confirmed them, and what failed."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from vocabdb.behaviour.compare import clearest
from vocabdb.behaviour.examples import contrast
from vocabdb.encode.behaviour import Difference
from vocabdb.errors import UsageError
from vocabdb.loaders.protocol import Loader, Outcome, Refused, Unknown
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
