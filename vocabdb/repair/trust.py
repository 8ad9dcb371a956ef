"""The `--trust` option of `fix`: the file, or the other model, that is taken to be right when files disagree."""

import os
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from vocabdb.edits.draft import Draft
from vocabdb.encode.behaviour import differences
from vocabdb.errors import CannotEncodeError, TargetError
from vocabdb.targets import Resolver, Target
from vocabdb.text import listed
from vocabdb_data.probes import PROBES
from vocabdb_ingest import Model, ModelFiles, ParsedFile, SideFiles


@dataclass(frozen=True)
class Trust:
    """The file or the other model that `fix --trust` names as correct.

    When another `model` is trusted, `files` are the repaired model's files that are identical in both.
    """

    files: tuple[str, ...] = ()
    model: Model | None = None


def trust_in(named: Target | None, model: Model, draft: Draft, resolver: Resolver) -> Trust:
    if named is None:
        return Trust()
    text = os.fspath(named)
    is_own = model.folder is not None and os.path.realpath(Path(text).parent) == os.path.realpath(model.folder)
    name = Path(text).name if is_own else text
    if name in draft.contents:
        is_source = name in draft.vocabularies("tokenizer.json", "sentencepiece") and draft.tokenizer.format == "gguf"
        return Trust((name,), Model(name, draft.assemble(name), name) if is_source else None)
    if "/" not in text and Path(text).suffix and not os.path.lexists(text) and resolver.stored(text) is None:
        raise TargetError(f"--trust {text}: {model.name} has no such file; it has {listed(list(draft.contents), 8)}")
    other = resolver.with_vocabulary_or_template(named)
    theirs = {file.identity.content_key for file in other.model_files.files}
    return Trust(tuple(file.name for file in model.model_files.files if file.identity.content_key in theirs), other)


def contradiction(trust: Trust, before: ModelFiles, after: ModelFiles) -> str | None:
    """Return what an edit changed in a file named by `--trust`, such as "eos_token in tokenizer_config.json", or None.

    `before` and `after` are the model's files around the edit. Adding to a trusted file, or rewriting it with the same
    meaning, does not count as a change.
    """
    for name in trust.files:
        old, new = (next((file for file in side.files if file.name == name), None) for side in (before, after))
        if old is None or new is None or old.identity.content_key == new.identity.content_key:
            continue
        if old.format == "sentencepiece":
            return name
        if trust.model is None and (part := next(_changed_parts(old, new), None)):
            return f"{part} in {name}"
    return None


def _changed_parts(old: ParsedFile, new: ParsedFile) -> Iterator[str]:
    if old.tokenizer and new.tokenizer:
        if old.tokenizer.pipeline.bos_and_eos() != new.tokenizer.pipeline.bos_and_eos():
            yield "the tokens around a text"
        if not old.tokenizer.settings.cannot_encode and not new.tokenizer.settings.cannot_encode:
            with suppress(CannotEncodeError):  # what did not load stated no ids
                yield from ["how text is cut"] if differences(old.tokenizer, new.tokenizer, [*PROBES.values()]) else []
    elif old.name.endswith(".json"):
        stated, now = (SideFiles([file]).document(file.name) for file in (old, new))
        yield from (key for key in stated if not _is_kept(stated[key], now.get(key)))
    elif old.details.text != new.details.text:
        yield "the template"


def _is_kept(old: Any, new: Any) -> bool:
    if isinstance(old, dict) and isinstance(new, dict):
        return all(_is_kept(value, new.get(key)) for key, value in old.items())
    if isinstance(new, list):
        return all(each in new for each in (old if isinstance(old, list) else [old]))
    return old is None or bool(old == new)
