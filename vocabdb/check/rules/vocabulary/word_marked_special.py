"""Ordinary words are marked as special tokens, so they vanish from the output.

Servers decode with special tokens skipped, and llama.cpp prints nothing for a control token. Words that were added with
`add_special_tokens`, and not with `add_tokens`, then leave holes in each answer.

Healthy look-alike: tokens in brackets, language codes, placeholders, a word that the chat template writes or that a
role names, and the special tokens of a model that writes no text.
"""

from collections.abc import Iterator
from typing import Any

import regex

from vocabdb.check.context import RuleContext, token_evidence, token_list
from vocabdb.check.findings import Finding, finding
from vocabdb.check.rule import rule
from vocabdb.edits.added import declare, set_flags
from vocabdb.edits.draft import Draft, edit
from vocabdb.edits.vocabulary import set_types
from vocabdb.edits.writers.gguf import TYPES
from vocabdb.text import counted
from vocabdb_ingest import MODEL_CONFIG, SPECIAL_TOKENS_MAP, TOKENIZER_CONFIG, LayerToken

_TERM = regex.compile(r"[ ▁]?\p{L}[\p{L}\p{M}\d]*(?:[ ▁'’-][\p{L}\p{M}\d]+)*")
_MARKER = regex.compile(
    r"(?i)([bes]o[a-z]|pad|unk|sep|cls|[gs]?mask|endof[a-z]+|(un)?used|reserved|placeholder|madeupword)\d*"
)


@rule(repairs=("decode", "special-ids"), no_repair="vocabdb does not edit the types of a SentencePiece model.")
def word_marked_special(context: RuleContext) -> Iterator[Finding]:
    if not _writes_text(context):
        return
    roles = {claim.id for claim in context.model_files.claims}
    special = (token for token in context.tokenizer.layer if token.kind == "special" and token.id not in roles)
    words = [token for token in special if _is_term(token.token) and not _is_written(token.token, context)]
    if not any(_is_plain_word(token.token) for token in words):
        return
    file = context.model_files.primary.name
    if context.tokenizer.format == "gguf":
        fix = "Give them the type USER_DEFINED (4) in tokenizer.ggml.token_type."
        repair = set_types(file, {token.id: TYPES["added"] for token in words})
    else:
        fix = 'Set "special" to false for them, and take them out of the lists of special tokens.'
        repair = _make_ordinary(words)
    yield finding(
        "warning",
        f"{counted(len(words), 'ordinary word is', 'ordinary words are')} marked as special, and so left out of "
        f"decoded text: {token_list(words)}.",
        hurts="Everyone who reads the model's output from a server: there are holes where these words should be.",
        fix=fix,
        evidence=token_evidence(words) | {"file": file, "text": words[0].token, "decoded": ""},
        edit=None if any(token.declared_in == "sentencepiece" for token in words) else repair,
    )


def _writes_text(context: RuleContext) -> bool:
    """Return whether the model may write text: its files say so, or they do not say what it is."""
    if context.is_embedder or context.tokenizer.algorithm in ("WordPiece", "WordLevel"):
        return False
    names = str(context.sides.document(MODEL_CONFIG).get("architectures") or "")
    return context.generates or not names or "ConditionalGeneration" in names


def _is_term(name: str) -> bool:
    """Return whether `name` is made of words and numbers, as `COVID-19` is, and is not a marker such as `sop`."""
    return _TERM.fullmatch(name) is not None and _MARKER.fullmatch(name) is None


def _is_plain_word(name: str) -> bool:
    """Return whether the term `name` is surely no marker. One with digits or in capitals counts only beside such."""
    return not name.isupper() and not any(map(str.isdigit, name))


def _is_written(name: str, context: RuleContext) -> bool:
    """Return whether the chat template writes `name` by itself, as it does a role's name."""
    alone = regex.compile(rf"(?<!\p{{L}}){regex.escape(name)}(?!\p{{L}})")
    cells = (cell for cell in context.study.cells if alone.search(cell.rendering.text))
    return any(all(name not in field.text for field in cell.fields) for cell in cells)


@edit
def _make_ordinary(draft: Draft, words: list[LayerToken]) -> None:
    names = {token.token for token in words}

    def is_kept(entry: Any) -> bool:
        return (entry.get("content") if isinstance(entry, dict) else entry) not in names

    declare(words)(draft)  # a word that only those lists name would be lost with its entry there
    set_flags({name: {"special": False} for name in names})(draft)
    for file in (name for name in (TOKENIZER_CONFIG, SPECIAL_TOKENS_MAP) if name in draft.contents):
        with draft.document(file) as document:
            for key in ("additional_special_tokens", "extra_special_tokens"):
                if isinstance(document.get(key), list):
                    document[key] = [*filter(is_kept, document[key])]
