"""The ids at which transformers' `generate()` stops, and those at which engines that go by the tokenizer's EOS stop."""

from vocabdb.chat.stops import Stops
from vocabdb_ingest import ADAPTER_CONFIG, GENERATION_CONFIG, MODEL_CONFIG, Model, ModelFiles, SideFiles

TRANSFORMERS, TOKENIZER = "transformers", "the tokenizer's EOS"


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
    sides = SideFiles(model_files.files)
    if ADAPTER_CONFIG in sides.texts and MODEL_CONFIG not in sides.texts:
        return Stops(TRANSFORMERS, None, "an adapter stops where its base model does, and that is not at hand")
    file = GENERATION_CONFIG if GENERATION_CONFIG in sides.texts else MODEL_CONFIG
    ids = [c.id for c in model_files.claims if c.role == "eos" and c.claimed_by == file and c.id is not None]
    # Where config.json is silent, the model's class has a default.
    is_stated = ids or file == GENERATION_CONFIG or "eos_token_id" in sides.document(file)
    return by_generate(ids if is_stated else None, file)


def by_generate(ids: list[int] | None, file: str) -> Stops:
    return Stops(TRANSFORMERS, ids, file, f"generate() reads {file}, and")
