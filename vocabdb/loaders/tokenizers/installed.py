"""The loader that runs a real release of the tokenizers library in a subprocess, installing it on demand."""

from pathlib import Path

from vocabdb.loaders.environments import in_release
from vocabdb.loaders.file import alone
from vocabdb.loaders.process import JsonLines
from vocabdb.loaders.program import Program
from vocabdb.loaders.protocol import Outcome, Setup, Unknown
from vocabdb_ingest import Model

_OPERATIONS = Path(__file__).with_name("operations.py")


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
