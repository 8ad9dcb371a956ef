"""Comparison of two models' config files, such as tokenizer_config.json, key by key."""

from collections.abc import Iterator
from typing import Any

from vocabdb.compare.results import Change
from vocabdb.compare.settings import changed
from vocabdb_ingest import ADDED_TOKENS, Model, SideFiles, keys_in_use

_SHOWN_ELSEWHERE = ("chat_template", "added_tokens_decoder")
_DEEPEST = 3


def config_changes(a: Model, b: Model) -> list[Change]:
    """Return the keys that differ between the config files of `a` and `b`, each named `FILE: KEY`.

    A file that only one model has counts as one change. If either model has no config file at all, the result is empty.
    """
    sides = [SideFiles(model.model_files.files) for model in (a, b)]
    is_reduced = any(model.stored and model.stored["origin"].startswith("snapshot:") for model in (a, b))
    changes: list[Change] = []
    for file in sorted({*sides[0].texts, *sides[1].texts}) if all(side.texts for side in sides) else ():
        documents = [keys_in_use(side.document(file)) if is_reduced else side.document(file) for side in sides]
        if not all(file in side.texts for side in sides):
            changes.append(Change(file, *("present" if file in side.texts else None for side in sides)))
        elif any(documents) and file != ADDED_TOKENS:
            changes += changed(*(dict(_keys(f"{file}: ", document)) for document in documents))
        elif not file.endswith((".jinja", ".json")):
            changes += changed(*({file: side.texts[file]} for side in sides))
    return changes


def _keys(path: str, document: dict[str, Any], depth: int = _DEEPEST) -> Iterator[tuple[str, Any]]:
    for key, value in document.items():
        if isinstance(value, dict) and value and depth and key not in _SHOWN_ELSEWHERE:
            yield from _keys(f"{path}{key}.", value, depth - 1)
        elif key not in _SHOWN_ELSEWHERE:
            yield f"{path}{key}", value
