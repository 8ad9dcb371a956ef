"""The base class shared by the loader that runs a real transformers and the loader that emulates one."""

from abc import abstractmethod
from typing import Any

from packaging.version import Version

from vocabdb.loaders.protocol import Loader, Outcome
from vocabdb_data.classes import MAJORS, ReleaseFacts, newest
from vocabdb_ingest import Model, ModelFiles

Options = dict[str, Any]  # keys of tokenizer_config.json


class Transformers(Loader):
    """The base class of loaders for one release of transformers, real or emulated.

    `load_with` loads a model with an edited tokenizer_config.json, which is how the key behind a difference is found.
    """

    version: Version

    def load(self, model: Model) -> Outcome:
        return self.load_with(model, {})

    @abstractmethod
    def load_with(self, model: Model, change: Options) -> Outcome: ...

    def reads(self, model: Model) -> bool:
        files = model.model_files
        return files.tokenizer is None or any(file.tokenizer and file.format != "gguf" for file in files.files)

    @property
    def nearest(self) -> ReleaseFacts:
        """The recorded behaviour of the newest measured transformers with the same (or the closest) major version.

        It gives hints for a release that was never measured.
        """
        return newest(min(max(self.version.major, MAJORS[0]), MAJORS[-1]))

    def has_default_for(self, class_name: str, key: str) -> bool:
        """Return whether the tokenizer class may act on a default for `key` when tokenizer_config.json omits it."""
        known = self.nearest
        if (cls := known.classes.get(class_name)) is None:
            return True
        is_patched = known.major == 4 and (key == "add_prefix_space" or cls.sets_case)
        return is_patched or known.branches_on(key, cls.with_json) or known.branches_on(key, cls.with_sources)


def is_for_transformers(model_files: ModelFiles) -> bool:
    """Return whether AutoTokenizer would read the model's primary vocabulary file.

    It would not read a GGUF, and it prefers tokenizer.json to any other vocabulary file in the folder.
    """
    if model_files.tokenizer is None or model_files.tokenizer.format == "gguf":
        return False
    return model_files.primary.name == "tokenizer.json" or all(f.name != "tokenizer.json" for f in model_files.files)
