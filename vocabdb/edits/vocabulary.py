"""Edits to the tokens and merges in a model's vocabulary files."""

import json
from collections.abc import Collection, Mapping
from functools import partial
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from vocabdb.edits.added import Listed, change_lists, change_named, require_few, spare_entry
from vocabdb.edits.draft import CannotRepairError, Draft, edit
from vocabdb.edits.writers import gguf, sentencepiece, tokenizer_json
from vocabdb.edits.writers.side_files import listing, placeholder
from vocabdb.loaders.protocol import BosAndEos
from vocabdb_ingest import Tokenizer


@edit
def rename(draft: Draft, file: str, names: Mapping[int, str]) -> None:
    """Rename tokens in the vocabulary file `file` only; `names` maps each id to its new token, as in {2: "</s>"}."""
    tokenizer = draft.vocabularies().get(file)
    if tokenizer is None:
        raise CannotRepairError(f"vocabdb does not edit the format of {file}.")
    if tokenizer.format == "gguf":
        draft.set_keys(file, {"ggml.tokens": _replaced(draft.keys(file)["ggml.tokens"], names)})
    elif tokenizer.format == "sentencepiece":
        with draft.pieces(file) as model:
            for position, piece in enumerate(model.pieces):
                piece.piece = names.get(position + tokenizer.settings.id_offset, piece.piece)
    elif tokenizer.format == "vocab.txt":
        text = draft.text(file)
        end = "\r\n" if "\r\n" in text else "\n"
        draft.set_text(file, end.join(_replaced(text.split(end), names)))
    else:
        with draft.document(file, keeping="model.merges") as document:
            _rename_in(document["model"]["vocab"] if tokenizer.format == "tokenizer.json" else document, names)


def _replaced(values: list[Any], changes: Mapping[int, Any]) -> list[Any]:
    return [changes.get(position, value) for position, value in enumerate(values)]


def _rename_in(vocabulary: dict[str, int] | list[Any], names: Mapping[int, str]) -> None:
    """Apply `names` (id to new token) in place to a JSON `vocab`, which is a token-to-id dict or a Unigram list.

    An id that the dict lacks is added.
    """
    if isinstance(vocabulary, list):
        vocabulary[:] = [[names.get(i, name), score] for i, (name, score) in enumerate(vocabulary)]
        return
    renamed = {names.get(token_id, name): token_id for name, token_id in vocabulary.items()}
    vocabulary.clear()
    vocabulary |= renamed | {name: token_id for token_id, name in names.items()}


@edit
def blank(draft: Draft, file: str, *groups: Collection[int]) -> None:
    """Rename the tokens at the ids in `groups` to placeholders such as `<|placeholder_7|>`, so no text uses them."""
    require_few(sum(map(len, groups)))
    names = {int(token_id): placeholder(token_id) for ids in groups for token_id in ids}
    rename(file, names)(draft)
    if file in draft.vocabularies("gguf"):
        set_types(file, dict.fromkeys(names, gguf.UNUSED))(draft)


@edit
def set_types(draft: Draft, file: str, types: Mapping[int, int]) -> None:
    keys = draft.keys(file)
    old = keys.get("ggml.token_type") or [gguf.NORMAL] * len(keys["ggml.tokens"])
    draft.set_keys(file, {"ggml.token_type": _replaced(old, types)})


@edit
def set_names(draft: Draft, names: Mapping[int, str], keep: str = "") -> None:
    """Give each id in `names` its token, as in {2: "</s>"}, in every file of the model except the file `keep`.

    If a token moves to another id, its old id gets a placeholder token.
    """
    ids = {name: token_id for token_id, name in names.items()}
    before = draft.tokenizer
    rows = draft.model_files.embedding_rows or 0
    respelled: dict[str, str] = {}
    files = draft.vocabularies("tokenizer.json")
    for file, tokenizer in draft.vocabularies().items():
        held = _entries_at(names, tokenizer)
        changes = {i: placeholder(i) for i, name in held.items() if ids.get(name, i) != i}
        changes |= {i: name for i, name in names.items() if held.get(i, name) != name}
        if changes and file != keep:
            rename(file, changes)(draft)
            respelled |= {held[i]: names[i] for i in changes if i in names and held[i] not in ids}
    change_lists(partial(_relisted, names=names, rows=rows), keep)(draft)
    respelled |= {t.token: names[t.id] for t in before.added_tokens if t.id in names and t.token not in ids}
    change_named(draft, lambda entry: entry | {"content": respelled.get(entry["content"], entry["content"])})
    for file, tokenizer in files.items():
        if file != keep and _names_any(tokenizer, respelled):
            _respell_references(draft, file, respelled)


def _entries_at(names: Mapping[int, str], tokenizer: Tokenizer) -> dict[int, str]:
    """Return the entries of the vocabulary that have one of the ids in `names`, or one of its tokens."""
    entries = tokenizer.model_entries.select(["id", "token"])
    is_named = pc.is_in(entries["token"], pa.array(list(names.values()), pa.string()))
    is_numbered = pc.is_in(entries["id"], pa.array(list(names), pa.int64()))
    return {row["id"]: row["token"] for row in entries.filter(pc.or_(is_named, is_numbered)).to_pylist()}


def _respell_references(draft: Draft, file: str, respelled: dict[str, str]) -> None:
    with draft.document(file) as document:
        for holder, key in ((document, "post_processor"), (document["model"], "unk_token")):
            if key in holder:
                holder[key] = _respelled(holder[key], respelled)


def _names_any(tokenizer: Tokenizer, names: Mapping[str, str]) -> bool:
    """Return whether a step of the tokenizer's pipeline, such as the post-processor, mentions a key of `names`."""
    return any(_respelled(stage.config, names) != stage.config for stage in tokenizer.pipeline.stages)


def _relisted(listed: Listed, names: Mapping[int, str], rows: int) -> Listed:
    """Return the added tokens `listed`, renamed or moved to other ids as `names` (id to token) requires.

    A moved token keeps its flags. Its old id gets a placeholder, or is dropped if it lies beyond both the last
    remaining id and the embedding's `rows`.
    """
    ids = {name: token_id for token_id, name in names.items()}
    stayed = {i: e | {"content": names.get(i, e["content"])} for i, e in listed.items() if e["content"] not in ids}
    new = stayed | {ids[entry["content"]]: entry for entry in listed.values() if entry["content"] in ids}
    left = (token_id for token_id in listed if token_id not in new and token_id < max(rows, *new))
    return new | {i: listed[i] | {"content": names[i]} if i in names else spare_entry(i) for i in left}


def _respelled(value: Any, names: Mapping[str, str]) -> Any:
    if isinstance(value, dict):
        return {names.get(key, key): _respelled(each, names) for key, each in value.items()}
    if isinstance(value, list):
        return [_respelled(each, names) for each in value]
    return names.get(value, value) if isinstance(value, str) else value


@edit
def drop_merges(draft: Draft, file: str, ranks: Collection[int]) -> None:
    def kept(merges: list[Any], first: int = 0) -> list[Any]:
        return [merge for rank, merge in enumerate(merges, -first) if rank not in ranks]

    if file in draft.vocabularies("gguf"):
        draft.set_keys(file, {"ggml.merges": kept(draft.keys(file)["ggml.merges"])})
    elif file in draft.vocabularies("tokenizer.json"):
        with draft.document(file) as document:
            document["model"]["merges"] = kept(document["model"]["merges"])
    else:
        lines = draft.text(file).split("\n")
        draft.set_text(file, "\n".join(kept(lines, lines[0].startswith("#version"))))


@edit
def remake(draft: Draft, file: str, source: Tokenizer) -> None:
    """Rebuild the tokens and merges of the vocabulary file `file` from the tokenizer `source`."""
    format = next((each.format for each in draft.model_files.files if each.name == file), "tokenizer.json")
    if format == "sentencepiece":
        draft.contents[file] = next(sentencepiece.models(source, draft.model_files.claims)).SerializeToString()
        return
    # A file that exists has added tokens of its own, so it takes the candidate that adds none.
    made = [*tokenizer_json.documents(source)][-1 if file in draft.contents else 0]
    vocabulary = made["model"]["vocab"]
    merges = made["model"].get("merges")
    if format == "tokenizer.json":
        old = draft.vocabularies().get(file)
        with draft.document(file) as document:
            document |= (
                made if old is None else _over_old_file(made, old, source, _configured_bos_and_eos(draft, source))
            )
    elif format == "vocab.txt" and source.algorithm == "WordPiece":
        draft.set_text(file, "".join(f"{name}\n" for name in vocabulary))
    elif format == "vocab.json" and merges and isinstance(merges[0], str):
        merges_file = next((each.name for each in draft.model_files.files if each.format == "merges"), "merges.txt")
        draft.set_text(file, json.dumps(vocabulary, ensure_ascii=False))
        draft.set_text(merges_file, "\n".join(["#version: 0.2", *merges, ""]))
    else:
        raise CannotRepairError(f"{file} cannot be rebuilt from the trusted file; delete it, or see `vocabdb convert`.")


def _over_old_file(made: dict[str, Any], old: Tokenizer, source: Tokenizer, configured: BosAndEos) -> dict[str, Any]:
    """Return the sections of `made`, a tokenizer.json built from `source`, to write over the existing file `old`.

    The added tokens of `old` are kept, unless `source` has another token at their id.
    """
    ids = source.ids_of(token.token for token in old.added_tokens)
    listed = {entry["id"]: entry for entry in made["added_tokens"]}
    for token in old.added_tokens:
        token_id = ids.get(token.token, token.declared_id or 0)
        if token.token in ids or token_id > source.highest_id:
            listed[token_id] = {"id": token_id, **listing(token)}
    sections = {key: made[key] for key in ("model", "normalizer", "pre_tokenizer", "decoder")}
    sections["added_tokens"] = [listed[token_id] for token_id in sorted(listed)]
    # The tokens around a text are known by their names. Where they are gone, the configured ones take their place.
    names = {entry["content"]: token_id for token_id, entry in listed.items()}
    stated = {token.declared_id: token.token for token in old.added_tokens}
    ends = [[names.get(stated.get(i) or old.name_at(i), -1) for i in end] for end in old.pipeline.bos_and_eos()]
    is_lost = any(i < 0 for end in ends for i in end) or old.scheme.byte_level != source.scheme.byte_level
    bos_and_eos = configured if is_lost else (ends[0], ends[1])
    if bos_and_eos != old.pipeline.bos_and_eos():
        sections["post_processor"] = tokenizer_json.post_processor(source, bos_and_eos)
    return sections


def _configured_bos_and_eos(draft: Draft, source: Tokenizer) -> BosAndEos:
    """Return the (BOS ids, EOS ids) that `source` puts around a text when loaded with the model's class and configs."""
    file = next((name for name, each in draft.vocabularies().items() if each.key == source.key), None)
    return ((file and draft.assemble(file).tokenizer) or source).pipeline.bos_and_eos()
