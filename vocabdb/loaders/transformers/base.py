"""What the real and the emulated transformers share: their base class, and the ids at which generation stops."""

from abc import abstractmethod
from typing import Any

from packaging.version import Version

from vocabdb.chat.templates import Stops
from vocabdb.loaders.protocol import Loader, Outcome
from vocabdb_data.classes import MAJORS, ReleaseFacts, newest
from vocabdb_ingest import ADAPTER_CONFIG, GENAI_CONFIG, GENERATION_CONFIG, MODEL_CONFIG, Model, ModelFiles, SideFiles

Options = dict[str, Any]  # keys of tokenizer_config.json
TRANSFORMERS, TOKENIZER = "transformers", "the tokenizer's EOS"
GENAI = "onnxruntime-genai"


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


def stops_of(model: Model) -> list[Stops]:
    files = model.model_files
    if model.tokenizer.format == "gguf":
        return []
    eos = next((claim for claim in files.claims if claim.role == "eos" and not claim.by_id), None)
    others = [claim for claim in files.claims if claim.role in ("eot", "eom") and not claim.by_id]
    own = sorted({claim.id for claim in (eos, *others) if claim and claim.id is not None})
    subject = "no config file sets eos_token_id, and an engine that takes the tokenizer's EOS"
    return [_of_generate(files), Stops(TOKENIZER, own, eos.claimed_by if eos else "no file", subject)]


def _of_generate(model_files: ModelFiles) -> Stops:
    """Return the ids at which `generate()` stops: `eos_token_id` in generation_config.json, or else in config.json.

    `generate()` reads just that one file, and never asks the tokenizer.
    """
    if exported := _of_export(model_files):
        return exported
    sides = SideFiles(model_files.files)
    if ADAPTER_CONFIG in sides.texts and MODEL_CONFIG not in sides.texts:
        return Stops(TRANSFORMERS, None, "an adapter stops where its base model does, and that is not at hand")
    file = GENERATION_CONFIG if GENERATION_CONFIG in sides.texts else MODEL_CONFIG
    ids = [c.id for c in model_files.claims if c.role == "eos" and c.claimed_by == file and c.id is not None]
    # Where config.json is silent, the model's class has a default.
    is_stated = ids or file == GENERATION_CONFIG or "eos_token_id" in sides.document(file)
    return by_generate(ids if is_stated else None, file)


def _of_export(model_files: ModelFiles) -> Stops | None:
    """Return the stop ids of an export for onnxruntime-genai, which has them in a file of its own, or None."""
    if any(problem.file == GENAI_CONFIG for problem in model_files.problems):
        return Stops(GENAI, [], GENAI_CONFIG, doubt=f"{GENAI_CONFIG} cannot be read")
    ids = [claim.id for claim in model_files.claims if claim.claimed_by == GENAI_CONFIG and claim.id is not None]
    remedy = f"Add {{id}} to model.eos_token_id in {GENAI_CONFIG}."
    return Stops(GENAI, ids, GENAI_CONFIG, f"{GENAI} reads {GENAI_CONFIG}, and", remedy) if ids else None


def by_generate(ids: list[int] | None, file: str) -> Stops:
    return Stops(TRANSFORMERS, ids, file, f"generate() reads {file}, and")


def cleaned_up(text: str) -> str:
    """Return `text` without the spaces that `clean_up_tokenization_spaces` takes from before punctuation."""
    for spaced in (" .", " ?", " !", " ,", " ' ", " n't", " 'm", " 's", " 've", " 're"):
        text = text.replace(spaced, spaced.strip())
    return text
