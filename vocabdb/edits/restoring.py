"""The edit that makes a model tokenize text like its base model, by copying as few of the base's settings as needed."""

from collections.abc import Iterator, Sequence
from contextlib import suppress

from vocabdb.edits.configs import set_options
from vocabdb.edits.draft import Draft, Edit, edit, set_keys, together
from vocabdb.edits.stages import set_fields
from vocabdb.edits.writers.gguf import cutting_keys
from vocabdb.edits.writers.tokenizer_json import documents
from vocabdb.errors import CannotEncodeError
from vocabdb.loaders.default import DefaultLoader
from vocabdb.loaders.file import File
from vocabdb_data.probes import PROBES
from vocabdb_ingest import Model, SideFiles

CUTTING_OPTIONS = (
    *("tokenizer_class", "legacy", "add_prefix_space", "do_lower_case", "strip_accents"),
    *("tokenize_chinese_chars", "split_special_tokens"),
)


@edit
def restore_cutting(draft: Draft, base: Model, texts: Sequence[str]) -> None:
    """Copy tokenization settings from the model `base`, a group at a time, until `texts` get `base`'s ids."""
    texts, is_gguf = texts or [PROBES["plain"]], draft.tokenizer.format == "gguf"
    wanted = DefaultLoader().load(base).encode(texts)
    for step in _gguf_steps(draft, base) if is_gguf else _folder_steps(draft, base):
        step(draft)
        with suppress(CannotEncodeError):
            if (File() if is_gguf else DefaultLoader()).load(Model("", draft.model_files, "")).encode(texts) == wanted:
                return


def _gguf_steps(draft: Draft, base: Model) -> Iterator[Edit]:
    file = draft.model_files.primary.name
    pieces = (each.tokenizer for each in base.model_files.files if each.format == "sentencepiece")
    keys = next(cutting_keys(base.tokenizer))
    if "ggml.scores" in keys:
        # The real scores are better than those that merges imply, and a converter pads the list to the embedding.
        scores = next(cutting_keys(next(pieces, None) or base.tokenizer))["ggml.scores"]
        count = len(draft.keys(file)["ggml.tokens"])
        keys["ggml.scores"] = (scores + [0.0] * count)[:count]
    yield set_keys(file, {key: value for key, value in keys.items() if not isinstance(value, list | bytes)})
    yield set_keys(file, {key: value for key, value in keys.items() if isinstance(value, list)})


def _folder_steps(draft: Draft, base: Model) -> Iterator[Edit]:
    own, theirs = (SideFiles(each.files).tokenizer_config for each in (draft.model_files, base.model_files))
    change = {key: theirs.get(key, ...) for key in CUTTING_OPTIONS if own.get(key) != theirs.get(key) and theirs}
    if draft.tokenizer.format != "tokenizer.json":
        yield set_options(change)
        return
    file, made = draft.model_files.primary.name, next(documents(base.tokenizer))
    merges = {"merges": made["model"].pop("merges")} if "merges" in made["model"] else {}
    options = {key: value for key, value in made["model"].items() if key != "vocab"}
    sections = {name: made[name] for name in ("normalizer", "pre_tokenizer", "decoder")}
    yield together(set_fields(file, sections), set_fields(file, options, within="model"))
    yield set_options(change)
    yield set_fields(file, merges, within="model")
