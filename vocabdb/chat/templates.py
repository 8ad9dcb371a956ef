"""A model's chat templates: which to pick, the variables that they get, and the tokens with which they end a turn."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from itertools import takewhile

from vocabdb.chat.conversation import MARKER, Conversation
from vocabdb.chat.study import Study, study_of
from vocabdb_ingest import BYTE_ORDER_MARK, ChatTemplate, LayerToken, ModelFiles, Tokenizer, is_template_file

TEMPLATES_TRIED = 8  # of one model, since each takes a process
# Placeholder special tokens, for a template that comes without a tokenizer.
STAND_INS = {f"{role}_token": f"<{role}_token>" for role in ("bos", "eos", "pad", "unk")}


@dataclass(frozen=True)
class Stops:
    """The token ids at which one loader, such as transformers or llama.cpp, stops generating.

    `source` says where the `ids` come from, or why they are None (not known). `subject` opens a finding's sentence
    about the loader. `remedy` says how to add a stop token, with `{id}` and `{token}` to fill in. `doubt` says why
    there may be more ids.
    """

    loader: str
    ids: list[int] | None
    source: str
    subject: str = ""
    remedy: str = "Add {id} to eos_token_id in generation_config.json."
    doubt: str = ""


def markers_in(text: str, tokenizer: Tokenizer | None) -> list[str]:
    """Return the tokenizer's added and control tokens that occur in `text`, in order.

    With no tokenizer, return all that looks like such a token, as `<|im_end|>` and `[INST]` do.
    """
    if tokenizer is None:
        return [found for found in MARKER.findall(text) if found[0] != "/"]
    names = sorted({each.token for each in tokenizer.layer if each.token.strip() and each.token in text}, key=len)
    return re.findall("|".join(map(re.escape, reversed(names))), text) if names else []


def closing_markers(conversation: Conversation | None, tokenizer: Tokenizer | None) -> list[str]:
    """Return the special tokens with which a chat template closes an answer, such as `<|im_end|>`.

    Any of them means that the answer is over, and the last ends the turn. They are the tokens that follow both an
    earlier answer and the final one; failing that, those after the final one, or else the next role's header. Tokens
    that also close the reasoning, or that open the next turn, are left out.
    """
    if conversation is None:
        return []
    earlier, last = (_leading(text, tokenizer) for text in conversation.after_answers)
    shared = [a for a, _ in takewhile(lambda pair: pair[0] == pair[1], zip(earlier, last, strict=False))]
    inner = markers_in(conversation.after_reasoning, tokenizer)
    openers = markers_in(conversation.opening, tokenizer)[:2]
    for markers in (shared, last, earlier[:1]):
        if outer := [marker for marker in markers if marker not in inner]:
            return outer[:1] + list(takewhile(lambda marker: marker not in openers, outer[1:]))
    return []


def _leading(text: str, tokenizer: Tokenizer | None) -> list[str]:
    """Return the special tokens in `text` that come before its first plain word, such as a role's name.

    A tag such as `<foo>` that is not a token is skipped.
    """
    markers = markers_in(text, tokenizer)
    gaps = re.split("|".join(map(re.escape, sorted({*markers}, key=len, reverse=True))), text) if markers else []
    return [
        marker
        for _, marker in takewhile(lambda pair: not MARKER.sub("", pair[0]).strip(), zip(gaps, markers, strict=False))
    ]


def tokens_named(names: Collection[str], tokenizer: Tokenizer) -> list[LayerToken]:
    tokens = {token.token: token for token in reversed(tokenizer.layer) if token.token in names}
    return [tokens[name] for name in names]


def turn_ends(conversation: Conversation | None, tokenizer: Tokenizer) -> list[LayerToken]:
    return tokens_named(closing_markers(conversation, tokenizer), tokenizer)


def default_template(templates: Sequence[ChatTemplate]) -> ChatTemplate | None:
    return min(templates, key=lambda template: template.name != "default", default=None)


def template_named(model_files: ModelFiles, name: str | None) -> ChatTemplate | None:
    """Return the model's chat template called `name`, or else its default template, or None if it has no template."""
    named = (template for template in model_files.templates if template.name == name)
    return next(named, None) or default_template(model_files.templates)


def has_byte_order_mark(model_files: ModelFiles, template: ChatTemplate) -> bool:
    """Return whether the template's file starts with a byte-order mark, which loaders keep as a part of the prompt."""
    saved = {file.name: file.details.saved_with for file in model_files.files}
    return is_template_file(template.file) and saved.get(template.file) == BYTE_ORDER_MARK


def role_tokens(model_files: ModelFiles) -> dict[str, str]:
    """Return the special-token variables that the model's chat template gets, such as `{"bos_token": "<s>"}`.

    They come from the tokenizer's files, and not from config.json.
    """
    if model_files.tokenizer is None:
        return STAND_INS
    claims = (claim for claim in model_files.claims if not claim.by_id or claim.claimed_by == model_files.primary.name)
    return {f"{claim.role}_token": claim.token for claim in reversed([*claims]) if claim.token}


def studied(model_files: ModelFiles, template: ChatTemplate) -> Study:
    return study_of(template.template, role_tokens(model_files))


def conversation_of(model_files: ModelFiles) -> Conversation | None:
    template = default_template(model_files.templates)
    return studied(model_files, template).conversation if template else None
