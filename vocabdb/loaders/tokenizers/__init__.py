"""The loaders for Hugging Face's tokenizers library, emulated or installed. It reads only tokenizer.json."""

from dataclasses import replace
from pathlib import Path

import msgspec
from packaging.version import Version

from vocabdb.loaders.emulation import Emulated
from vocabdb.loaders.environments import in_release
from vocabdb.loaders.file import alone
from vocabdb.loaders.process import JsonLines
from vocabdb.loaders.program import Program
from vocabdb.loaders.protocol import Cause, Library, Loader, Outcome, Refused, Setup, Unknown, unmeasured
from vocabdb.loaders.tokenizers.features import ADDED_AGAIN, entries_added_again, needs_of
from vocabdb_ingest import Model, Tokenizer

_OPERATIONS = Path(__file__).with_name("operations.py")
OLDEST, NEWEST = Version("0.13.2"), Version("1.0.1")  # scripts/measure_releases.py has run each release between


class EmulatedTokenizers(Loader):
    name = "tokenizers"
    version: Version

    def __init__(self, version: Version) -> None:
        self.version = version

    def reads(self, model: Model) -> bool:
        return any(file.format == "tokenizer.json" for file in model.model_files.files)

    def load(self, model: Model) -> Outcome:
        if not OLDEST <= self.version <= NEWEST or self.version.is_prerelease:
            return unmeasured(self, f"{OLDEST} to {NEWEST}", self.requirement)
        if (own := alone(model, "tokenizer.json")) is None:
            return Unknown(self, f"the model has no file that {self} reads")
        file = own.model_files.primary
        tokenizer = own.tokenizer
        if file.details.refusal or file.details.saved_with or tokenizer.settings.native.get("shape_fault"):
            return Unknown(self, f"{file.name} is damaged, and releases differ in what they let pass")
        needs = needs_of(file)
        needs += [ADDED_AGAIN] if entries_added_again(tokenizer) else []
        failing = [need for need in needs if need.fails_under(self.version)]
        if loud := next((need for need in failing if not need.is_silent), None):
            return Refused(self, Cause(f"{file.name} has {loud.feature}", "", "", file.name, "needs-newer-library"))
        if failing:
            tokenizer = _unencodable(
                tokenizer, f"{self} ignores {failing[0].feature}; `--with {self.requirement}` runs the real one"
            )
        return Emulated(self, own, tokenizer)


def _unencodable(tokenizer: Tokenizer, reason: str) -> Tokenizer:
    return replace(tokenizer, settings=msgspec.structs.replace(tokenizer.settings, cannot_encode=reason))


def installed(text: str, setup: Setup) -> "InstalledTokenizers | None":
    lines = in_release(text, "tokenizers", ["numpy"], _OPERATIONS, setup)
    return InstalledTokenizers(lines) if lines else None


class InstalledTokenizers(Program):
    def __init__(self, lines: JsonLines) -> None:
        super().__init__(lines)
        self.name = "tokenizers"

    def reads(self, model: Model) -> bool:
        return any(file.format == "tokenizer.json" for file in model.model_files.files)

    def load(self, model: Model) -> Outcome:
        own = alone(model, "tokenizer.json")
        return super().load(own) if own else Unknown(self, f"the model has no file that {self} reads")


LIBRARY = Library("tokenizers", "tokenizers==0.19.1", EmulatedTokenizers, installed)
