"""A tokenizer changes or fails when transformers saves it and loads it again.

Every trainer loads a tokenizer and saves it beside the new weights. The transformers that `--with` names does that too,
and loads the copy. The ids, the BOS and EOS and the chat prompt must then be as before, and generation_config.json must
be one that transformers agrees to save.

Healthy look-alike: a copy whose files differ, and whose ids do not.
"""

from collections.abc import Iterator
from typing import Unpack

from vocabdb.behaviour.compare import compare_ids
from vocabdb.behaviour.examples import contrast
from vocabdb.behaviour.witnesses import texts_of
from vocabdb.chat.conversation import OPEN_CHATS
from vocabdb.check.context import RuleContext
from vocabdb.check.findings import Finding, Severity, finding
from vocabdb.check.rule import rule
from vocabdb.evidence import Evidence
from vocabdb.loaders.protocol import Loaded, Refused
from vocabdb.loaders.transformers.installed import InTransformers
from vocabdb_ingest import GENERATION_CONFIG, TOKENIZER_CONFIG


@rule(
    needs_option="--with LOADER",
    no_repair="It is what a loader did; its cause in the files, if there is one, is another finding.",
)
def changed_by_saving(context: RuleContext) -> Iterator[Finding]:
    for loaded in (each for each in context.loaded if isinstance(each, InTransformers)):
        if error := loaded.generation_unsaved:
            yield _finding("warning", loaded, f"refuses to save {GENERATION_CONFIG}: {error}", file=GENERATION_CONFIG)
        if not context.tokenizer.pipeline.model.config.get("dropout"):  # under which no two calls agree
            yield from _changes(loaded, context)


def _changes(loaded: InTransformers, context: RuleContext) -> Iterator[Finding]:
    chats = list(OPEN_CHATS.values())
    prompts = loaded.render(chats)
    copy = loaded.resaved()
    if isinstance(copy, Refused):
        yield _finding("warning", loaded, f"cannot save the tokenizer and load it again: {copy.error}")
    if not isinstance(copy, Loaded):
        return
    is_prompt_kept = [each.text for each in copy.render(chats)] == [each.text for each in prompts]
    found = compare_ids(loaded, copy, texts_of(context.model_files))
    if example := found.clearest:
        is_ordinary = found.bos_and_eos or any(
            context.transformers.is_ordinary(each.text) for each in found.differences
        )
        words = f"gives other ids once it has saved and loaded it, {found.extent}: "
        words += contrast(example, loaded.tokenizer or context.tokenizer, copy.tokenizer or context.tokenizer)
        evidence: Evidence = {"text": example.text, "file_ids": example.ids, "loader_ids": example.other_ids}
        yield _finding("warning" if is_ordinary else "note", loaded, words, **evidence)
    elif not is_prompt_kept:
        yield _finding("warning", loaded, "renders a chat differently once it has saved and loaded the tokenizer")


def _finding(severity: Severity, loaded: Loaded, what: str, **evidence: Unpack[Evidence]) -> Finding:
    return finding(
        severity,
        f"{loaded.loader} was run, and {what.rstrip('.')}.",
        hurts="Fine-tuners: a checkpoint fails to save, or is served with another tokenizer than it was trained with.",
        fix="Correct the fault that the message names, or copy the original files over those that a trainer saves.",
        evidence={"file": TOKENIZER_CONFIG, "loader": str(loaded.loader), **evidence},
    )
