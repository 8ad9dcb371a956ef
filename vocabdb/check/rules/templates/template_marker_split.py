"""A marker in the chat template, such as `<|im_end|>`, is not a single token.

A template copied from another model brings markers such as `<|im_start|>` that this vocabulary lacks. They
are cut into pieces of plain text, so the model has no one token to stop at, and any user can type them.

A marker may also be in the vocabulary as plain text, as after an export that lost the token types. That needs no
training, only the right type, and in a GGUF it is an error, also if the GGUF has no template.

Healthy look-alike: markers that were meant as plain text, such as Llama 2's `[INST]`. Zephyr's names of roles are a
note, since a real token ends its turns.
"""

import re
from collections.abc import Collection, Iterator

import pyarrow.compute as pc

from vocabdb.chat.templates import default_template
from vocabdb.check.context import RuleContext
from vocabdb.check.findings import Finding, Severity, finding
from vocabdb.check.rule import rule
from vocabdb.edits.added import declare
from vocabdb.edits.vocabulary import set_types
from vocabdb.edits.writers.gguf import CONTROL
from vocabdb.errors import CannotEncodeError
from vocabdb.loaders.ollama.emulated import REMOVE_TEMPLATE, InOllama
from vocabdb.text import counted, listed, quoted
from vocabdb_ingest import LayerToken

_MARKER = re.compile(r"<[|｜][^<>|｜\s'\"{}]{1,40}[|｜]>|<(?:start|end)_of_\w+>|</?s>|<[be]os>")
# Text of this shape is a marker only if the vocabulary has it as one token.
_MAYBE_MARKER = re.compile(r"\[/?[A-Z_]{3,30}\]|<[|/]?[a-z_]{3,30}\|?>")
_OF_CHATS = r"^(<\|(im_(start|end)|(start|end)_header_id|eot_id|user|assistant|system|end)\|>|<(start|end)_of_turn>)$"
_MARKERS_TRIED = 50


@rule(
    no_repair="New special tokens need trained embedding rows.",
    hides={"modelfile": ["prompt-differs"]},
    repairs=("ids", "special-ids", "decode"),
)
def template_marker_split(context: RuleContext) -> Iterator[Finding]:
    file, text = _template_text(context)
    if not text or context.has_unlisted_tokens:
        return
    whole = {token.token for token in context.tokenizer.layer if token.kind != "unused"}
    known = context.tokenizer.ids_of({*_MARKER.findall(text), *_MAYBE_MARKER.findall(text)} - whole)
    suspects = [marker for marker in dict.fromkeys([*_MARKER.findall(text), *known]) if marker not in whole]
    absent = {}
    untyped = {}
    for marker, ids in _encoded(suspects[:_MARKERS_TRIED], context).items():
        if marker not in known:
            absent[marker] = ids
        elif ids and known[marker] not in ids:
            untyped[marker] = ids
    if absent:
        yield _absent(absent, file or context.model_files.primary.name, context)
    if untyped:
        yield _untyped(untyped, known, file, context)


def _absent(pieces: dict[str, list[int]], file: str, context: RuleContext) -> Finding:
    is_go = _with_go_template(context) is not None
    can_stop = context.turn_ends and not is_go and _are_headers(pieces)
    fix = "Use the model's own template, or add the markers as special tokens and train them."
    return finding(
        "note" if can_stop else "warning",
        f"The template in {file} uses markers that are not tokens: {_examples(pieces)}.",
        hurts="Chat users and fine-tuners, unless the model was trained on the pieces.",
        fix=REMOVE_TEMPLATE if is_go else fix,
        evidence={"file": file, "tokens": list(pieces), "encoded_as": pieces},
        kind="modelfile" if is_go else "",
    )


def _untyped(pieces: dict[str, list[int]], known: dict[str, int], file: str, context: RuleContext) -> Finding:
    primary = context.model_files.primary.name
    ids = [known[marker] for marker in pieces]
    subject = f"The template in {file} uses" if file else f"{primary} has"
    severity: Severity = "warning"
    fault = "are not added tokens"
    fix = "List them as special added tokens, under the ids that they have."
    edit = declare([LayerToken(known[marker], marker, b"", "special", special=True) for marker in pieces])
    if context.tokenizer.format == "gguf":
        severity = "error"
        fault = "have the type NORMAL"
        fix = "Set their type to CONTROL (3) in tokenizer.ggml.token_type."
        edit = set_types(primary, dict.fromkeys(ids, CONTROL))
    return finding(
        severity,
        f"{subject} markers that are in the vocabulary, but {fault}, so they are cut up: {_examples(pieces)}.",
        hurts="Everyone who chats: the model never sees the markers that it was trained with.",
        fix=f"{fix} No training is needed.",
        evidence={"file": file or primary, "tokens": list(pieces), "ids": ids, "encoded_as": pieces},
        edit=edit,
    )


def _are_headers(markers: Collection[str]) -> bool:
    """Return whether all `markers` are role headers of Zephyr's kind: `<|system|>`, `<|user|>` or `<|assistant|>`."""
    return all(re.fullmatch(r"<\|(system|user|assistant)\|>", marker) for marker in markers)


def _with_go_template(context: RuleContext) -> InOllama | None:
    return next((each for each in context.loaded if isinstance(each, InOllama) and each.settings.template), None)


def _template_text(context: RuleContext) -> tuple[str, str]:
    """Return the chat template's file name, and the text to search for control tags such as `<|im_start|>`.

    The text is a rendered chat, which shows tags that are built from parts, plus the template's source, which shows
    those of other branches. For a GGUF with no template, it is the well-known chat tags in the vocabulary.
    """
    if ollama := _with_go_template(context):
        return str(ollama.own_template), ollama.settings.template or ""
    template = default_template(context.model_files.templates)
    if template is None:  # a GGUF's markers count all the same
        names = context.tokenizer.vocabulary.table["token"] if context.tokenizer.format == "gguf" else None
        return "", " ".join(names.filter(pc.match_substring_regex(names, _OF_CHATS)).to_pylist()) if names else ""
    source = re.sub(r"(?s)\{#.*?(#\}|$)", "", " ".join(each.template for each in context.model_files.templates))
    return template.file, (context.conversation.text if context.conversation else "") + source


def _examples(pieces: dict[str, list[int]]) -> str:
    return listed(
        [quoted(m) + (f" is tokenised as {counted(len(ids), 'token')}" if ids else "") for m, ids in pieces.items()]
    )


def _encoded(markers: list[str], context: RuleContext) -> dict[str, list[int]]:
    """Return the ids that each of `markers`, such as `<|im_start|>`, encodes to; empty lists if encoding fails."""
    try:
        return dict(zip(markers, context.encode(*markers), strict=True)) if markers else {}
    except CannotEncodeError:
        return {marker: [] for marker in markers}
