"""A check that files already in the `--into` folder would not change the tokenizer that is written beside them."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from vocabdb.check.context import RuleContext
from vocabdb.check.running import choose_rules, run_rules
from vocabdb.edits.draft import Draft
from vocabdb.encode.behaviour import behaviour_key
from vocabdb.errors import UsageError
from vocabdb.text import listed
from vocabdb_ingest import (
    ModelFiles,
    find_embedding_rows,
    is_customary,
    is_side_file,
    walk,
    weight_files,
)


def require_harmless(into: Path, draft: Draft) -> None:
    """Raise UsageError if files already in the folder `into` would change or break the new tokenizer, `draft`."""
    alone = draft.model_files
    if not into.is_dir() or alone.tokenizer is None or alone.tokenizer.is_self_contained:
        return
    present = list(walk(into, recursive=False))
    theirs = {file.name: file.read() for file in present if is_side_file(file.name) or is_customary(file.name)}
    weights = find_embedding_rows(weight_files(present), lambda _, measure: measure())
    if not (theirs or weights):
        return
    folder = replace(draft.folder, weights=weights or draft.folder.weights)
    together = replace(draft, contents=theirs | draft.contents, folder=folder).model_files
    if harm := _harm(alone, together):
        names = listed([*theirs, *(weights[1:] if weights else ())], 6)
        raise UsageError(f"{into} holds {names}, which would be loaded too. {harm} Name a new folder with --into")


def _harm(alone: ModelFiles, together: ModelFiles) -> str | None:
    if together.tokenizer is None:
        return "No vocabulary could then be read."
    contexts = RuleContext(alone), RuleContext(together)
    before, after = (run_rules(context, choose_rules()).findings for context in contexts)
    known = {(found.rule, found.severity, found.message) for found in before}
    for found in (f for f in after if f.severity != "note" and (f.rule, f.severity, f.message) not in known):
        return found.message
    first, second = map(_behaviour, contexts)
    return next((f"That would change {what}." for what in first if first[what] != second.get(what, first[what])), None)


def _behaviour(context: RuleContext) -> Mapping[str, object]:
    readers = {"the files": context.tokenizer}
    readers |= {str(loaded.loader): built for loaded, built in context.transformers.built}
    stated: dict[str, object] = {
        "the chat template": [template.template for template in context.model_files.templates],
        "the stop ids": context.stops[0].ids,
    }
    ids = {f"the ids of {name}": (behaviour_key(each), each.pipeline.bos_and_eos()) for name, each in readers.items()}
    return ids | {what: value for what, value in stated.items() if value}
