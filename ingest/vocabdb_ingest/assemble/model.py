"""A model as the user named it: its parsed files, and where they came from."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from vocabdb_ingest.assemble.classes import CLASSES_WITHOUT_VOCABULARY
from vocabdb_ingest.assemble.model_files import file_alone
from vocabdb_ingest.errors import InputError
from vocabdb_ingest.model.records import ModelFiles
from vocabdb_ingest.model.tokenizer import Tokenizer
from vocabdb_ingest.sources.base import Folder


@dataclass(frozen=True)
class Model:
    """A model that the user named by a path, a stored name or a Hub id: its parsed files, and where they came from."""

    name: str
    model_files: ModelFiles
    place: str  # equal for two files of one model
    file: str | None = None  # the file that the target named
    stored: dict[str, Any] | None = None  # its row of `revisions`
    base_model: str | None = None
    folder: Path | None = None
    source: Folder | None = None  # its files, unless it is stored

    @property
    def tokenizer(self) -> Tokenizer:
        if self.model_files.tokenizer is None:
            raise self.unreadable()
        return self.model_files.tokenizer

    @property
    def needs_no_vocabulary(self) -> str | None:
        """A sentence saying that the tokenizer class needs no vocabulary file, as for ByT5 or CANINE; else None."""
        name = self.model_files.config.tokenizer_class or ""
        if self.model_files.tokenizer is None and name in CLASSES_WITHOUT_VOCABULARY:
            return f"{name} needs no vocabulary file: its ids are {CLASSES_WITHOUT_VOCABULARY[name]}"
        return None

    def unreadable(self) -> InputError:
        if self.needs_no_vocabulary:
            return InputError("no-tokenizer", f"{self.name}: {self.needs_no_vocabulary}, so there is nothing to read")
        if self.model_files.is_lone_template:
            return InputError("no-tokenizer", f"{self.name} is a chat template, with no vocabulary; name a model")
        problem = self.model_files.problems[0]
        where = self.name if problem.file in ("", self.file) else f"{self.name}/{problem.file}"
        return InputError(problem.reason, f"{where}: {problem.message}")

    def file_alone(self) -> "Model":
        return replace(self, model_files=file_alone(self.model_files, self.file))
