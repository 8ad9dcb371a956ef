"""The summary of what a repair changed: tokens, keys of JSON files and GGUF headers, and Modelfile commands."""

import json
from collections.abc import Iterator, Mapping
from typing import Any

from vocabdb.loaders.ollama.settings import commands_of_store, is_stored, modelfile_for
from vocabdb.loaders.protocol import RefusalError
from vocabdb.repair.results import KeyChange, TokenRename
from vocabdb.text import counted
from vocabdb_ingest import MODELFILE, ModelFiles, Tokenizer, header_in

_LONGEST_VALUE = 60
_MOST_ITEMS = 10
_MOST_KEYS = 100  # an object with more is a vocabulary, and counts as one value


def changed_tokens(old: Tokenizer | None, new: Tokenizer | None) -> list[TokenRename]:
    if old is None or new is None:
        return []
    layers = ({token.id: token.token for token in side.layer} for side in (old, new))
    ids = {token_id for token_id, _ in next(layers).items() ^ next(layers).items()}
    if old.vocabulary.key != new.vocabulary.key:
        before, after = (side.vocabulary.table.select(["id", "token"]).to_pydict().values() for side in (old, new))
        ids |= {token_id for token_id, _ in {*zip(*before, strict=True)} ^ {*zip(*after, strict=True)}}
    was, now = ({i: row["token"] for i, row in side.rows_at(ids).items()} for side in (old, new))
    return [TokenRename(i, was.get(i), now.get(i)) for i in sorted(ids) if was.get(i) != now.get(i)]


def changed_keys(old: Mapping[str, bytes], new: Mapping[str, bytes], ggufs: frozenset[str]) -> list[KeyChange]:
    changed = (name for name in new if old.get(name) != new[name] and (name in ggufs or name.endswith(".json")))
    return [
        KeyChange(name, *change)
        for name in changed
        for change in _changes("", *(_keys_in(side.get(name), name in ggufs) for side in (old, new)))
    ]


def changed_commands(old: ModelFiles, new: ModelFiles) -> list[KeyChange]:
    """Return the commands of an Ollama Modelfile that differ between `old` and `new`.

    A model in Ollama's own store has no Modelfile, so its layers are read as the equivalent commands.
    """
    try:
        return [KeyChange(MODELFILE, *change) for change in _changes("", _commands_of(old), _commands_of(new))]
    except RefusalError:  # no repair edits a Modelfile that Ollama refuses
        return []


def _commands_of(model_files: ModelFiles) -> dict[str, str | list[str]]:
    values: dict[str, list[str]] = {}
    for command in commands_of_store(model_files) if is_stored(model_files) else modelfile_for(model_files) or ():
        values.setdefault(f"{command.name.upper()} {command.key}".strip(), []).append(command.value)
    return {key: each if each[1:] else each[0] for key, each in values.items()}


def _keys_in(content: bytes | None, is_gguf: bool) -> Any:
    if content is None:
        return {}
    return header_in(content).values if is_gguf else json.loads(content)


def _changes(path: str, old: Any, new: Any) -> Iterator[tuple[str, str | None, str | None]]:
    """Yield (dotted key, old value, new value) for each difference between the JSON values `old` and `new` at `path`.

    Values are abbreviated for display. An absent key is passed in as `...` and comes out as None.
    """
    if old == new and type(old) is type(new):
        return
    if isinstance(old, dict) and isinstance(new, dict):
        keys = [key for key in old | new if old.get(key, ...) != new.get(key, ...)]
        if len(keys) <= _MOST_KEYS:
            for key in keys:
                yield from _changes(f"{path}.{key}" if path else key, old.get(key, ...), new.get(key, ...))
            return
    before, after = _in_short(old), _in_short(new)
    if before == after and isinstance(old, list) and isinstance(new, list):  # the short forms hide the change
        places = [place for place, (one, other) in enumerate(zip(old, new, strict=True)) if one != other]
        if 0 < len(places) <= _MOST_ITEMS:
            for place in places:
                yield from _changes(f"{path}.{place}", old[place], new[place])
            return
    yield path or "(all)", before, f"{after}, changed" if before == after else after


def _in_short(value: Any) -> str | None:
    if value is ...:
        return None
    if not isinstance(value, list | dict) or len(value) <= _LONGEST_VALUE:
        text = json.dumps(value, ensure_ascii=False, default=lambda raw: raw.decode(errors="replace"))
        if len(text) <= _LONGEST_VALUE:
            return text
    if isinstance(value, dict) and isinstance(value.get("type"), str):
        return f"a {value['type'][:_LONGEST_VALUE]}"
    return counted(len(value), "entry", "entries") if isinstance(value, list | dict) else f"{text[:_LONGEST_VALUE]}…"
