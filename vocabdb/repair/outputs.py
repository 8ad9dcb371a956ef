"""The set of files that `convert` writes for each output format.

Each writer may yield several candidate sets; `convert` keeps the first that gives exactly the source's ids.
"""

import json
from collections.abc import Callable, Iterator
from typing import Any

from vocabdb.edits.writers import gguf, ranks, sentencepiece, tokenizer_json
from vocabdb.edits.writers.side_files import cut_out, listing, role_ids, tokenizer_config
from vocabdb.loaders.default import default_stops
from vocabdb.loaders.transformers.emulated.choice import GENERIC, JSON
from vocabdb_ingest import GENERATION_CONFIG, RANK_PATTERN, TOKENIZER_CONFIG, Model, ModelFiles, Tokenizer

Files = dict[str, bytes]  # the vocabulary file last


def _json(document: dict[str, Any]) -> bytes:
    return (json.dumps(document, ensure_ascii=False, indent=2) + "\n").encode()


def _side_files(model_files: ModelFiles, tokenizer: Tokenizer, added: dict[int, Any], **options: Any) -> Files:
    files = {TOKENIZER_CONFIG: _json(options | tokenizer_config(model_files, tokenizer, added))}
    if tokenizer.is_self_contained and model_files.templates:  # no other file of that model has its stop ids
        stops = sorted({i for each in default_stops(Model("", model_files, "")) for i in each.ids or ()})
        files |= {GENERATION_CONFIG: _json({"eos_token_id": stops})} if stops else {}
    return files


def _bos_and_eos_options(tokenizer: Tokenizer) -> dict[str, Any]:
    """Return the tokenizer_config.json keys that reproduce the BOS and EOS which `tokenizer` puts around a text.

    `bos_token` and `eos_token` are set as well as `add_bos_token` and `add_eos_token`, since a post-processor can add a
    token that no config names.
    """
    options: dict[str, Any] = {}
    for role, ids in zip(("bos", "eos"), tokenizer.pipeline.bos_and_eos(), strict=True):
        options |= {f"add_{role}_token": bool(ids)} | {f"{role}_token": tokenizer.name_at(i) for i in ids}
    return options


def _as_json(model_files: ModelFiles, tokenizer: Tokenizer) -> Iterator[Files]:
    for document in tokenizer_json.documents(tokenizer):
        added = {entry["id"]: {k: v for k, v in entry.items() if k != "id"} for entry in document["added_tokens"]}
        options: dict[str, Any] = {"tokenizer_class": GENERIC}
        # Without this key, transformers 4 would switch off the pre-tokenizer's add_prefix_space.
        prefixed = (
            stage.config.get("add_prefix_space") for stage in tokenizer.pipeline.find("ByteLevel", "pre_tokenizer")
        )
        options |= {"add_prefix_space": True} if any(prefixed) else {}
        yield _side_files(model_files, tokenizer, added, **options) | {JSON: _json(document)}


def _class_for_pieces(model_files: ModelFiles, tokenizer: Tokenizer) -> dict[str, Any]:
    """Return the `tokenizer_class` entry for a SentencePiece model's tokenizer_config.json, or {} if no class fits.

    A BPE gets LlamaTokenizer. T5Tokenizer fits only if the model appends EOS and has id 2 for unknown, as that class
    assumes; `extra_ids` is 0 so that it does not append its sentinel tokens a second time.
    """
    if tokenizer.algorithm == "BPE":
        return {"tokenizer_class": "LlamaTokenizer"}
    is_ended = tokenizer.pipeline.bos_and_eos() == ([], [role_ids(model_files, tokenizer).get("eos")])
    is_like_t5 = is_ended and tokenizer.id_of(tokenizer.unknown_token or "") == 2
    return {"tokenizer_class": "T5Tokenizer", "extra_ids": 0} if is_like_t5 else {}


def _as_pieces(model_files: ModelFiles, tokenizer: Tokenizer) -> Iterator[Files]:
    for model in sentencepiece.models(tokenizer, model_files.claims):
        options: dict[str, Any] = _class_for_pieces(model_files, tokenizer)
        options |= {"legacy": not tokenizer.settings.native.get("prefix_first_only")} | _bos_and_eos_options(tokenizer)
        options["add_prefix_space"] = model.normalizer_spec.add_dummy_prefix
        sides = _side_files(model_files, tokenizer, cut_out(tokenizer), **options)
        yield sides | {"tokenizer.model": model.SerializeToString()}


def _as_ranks(model_files: ModelFiles, tokenizer: Tokenizer) -> Iterator[Files]:
    content, pattern = ranks.ranks_and_pattern(tokenizer)
    options = {RANK_PATTERN: pattern} | _bos_and_eos_options(tokenizer)
    added = {token.id: listing(token) for token in tokenizer.layer if not token.is_filler}
    yield _side_files(model_files, tokenizer, added, **options) | {"tokenizer.tiktoken": content}


def _as_gguf(model_files: ModelFiles, tokenizer: Tokenizer) -> Iterator[Files]:
    return ({"tokenizer.gguf": gguf.content_of(keys)} for keys in gguf.key_sets(model_files, tokenizer))


WRITERS: dict[str, Callable[[ModelFiles, Tokenizer], Iterator[Files]]] = {
    "tokenizer.json": _as_json,
    "sentencepiece": _as_pieces,
    "tiktoken": _as_ranks,
    "gguf": _as_gguf,
}
