"""The check that a rendered prompt is a prefix of the chat with its answer, and of the next prompt, in text and ids."""

import re
from collections.abc import Callable, Iterator

from vocabdb.chat.matrix import Cell, unmarked
from vocabdb.chat.properties import Violation
from vocabdb.chat.study import Study
from vocabdb.chat.texts import shared_start
from vocabdb.text import quoted

Encode = Callable[[list[str]], list[list[int]]]
_TAG = re.compile(r"<(/?)([a-z_:]{3,30})>|\[(/?)([A-Z_]{3,30})\]|<\|(START|END)_([A-Z_]+)\|>")


def left_open(cell: Cell) -> Violation | None:
    """Return a violation if the chat's generation prompt ends with a tag like `<think>`, which the model must close."""
    text = cell.rendering.text
    spans = [span for field in cell.fields if (span := cell.span_of(field))]
    last = [*_TAG.finditer(text, max(end for _, end in spans))][-1:] if spans else []
    for tag in last:
        is_opening = not (tag[1] or tag[3]) and tag[5] != "END"
        if is_opening and re.search("(?i)think|thought|reason", tag[0]) and not text[tag.end() :].strip():
            return Violation(
                "open", f"ends its prompt with {quoted(tag[0])}, which the model has to close", cell, tag.start()
            )
    return None


def pairs_of(study: Study) -> Iterator[tuple[Cell, Cell]]:
    """Yield the pairs of test chats (prompt, continuation) in which the first should render as a prefix of the second.

    A prompt that opens a reasoning block is paired only with an answer that has reasoning, since a template may drop
    earlier reasoning.
    """
    reasons = any(cell.shows("reasoning") for cell in study.rendered("reasoning"))
    for cell in study.cells:
        prompt = study.cell(cell.follows or "")
        if prompt is None or prompt.rendering.fault or not cell.shows("text"):
            continue
        has_reasoning = any(field.kind == "reasoning" for field in cell.fields)
        if left_open(prompt):
            is_fit = has_reasoning or (not study.cell("reasoning") and not cell.chat["add_generation_prompt"])
        else:
            is_fit = not has_reasoning or (reasons and "think" not in prompt.rendering.text[-30:].lower())
        yield from [(prompt, cell)] if is_fit else []


def parted(prompt: str, cell: Cell) -> Violation | None:
    text = cell.rendering.text
    if text.startswith(prompt):
        return None
    place = len(shared_start(prompt, text))
    place = opening if (opening := text.rfind("<", max(0, place - 30), place)) > text.rfind(">", 0, place) else place
    later = "the next prompt" if cell.chat["add_generation_prompt"] else "the answered chat"
    old, new = (quoted(unmarked(each[place:]), 40) for each in (prompt, text))
    words = f"writes {old} in a prompt, where {later} has {new}"
    return Violation("text", words, cell, place)


def cut_otherwise(prompt: str, cell: Cell, encode: Encode) -> Violation | None:
    """Return a violation if the end of `prompt` is tokenized differently once the answer in `cell` follows it.

    Only the last line or two are encoded.
    """
    start = max(0, prompt.rstrip().rfind("\n"), len(prompt) - 200)
    alone, whole = encode([prompt[start:], cell.rendering.text[start : len(prompt) + 40]])
    if whole[: len(alone)] == alone:
        return None
    words = f"ends a prompt with {quoted(unmarked(prompt)[-12:])}, which gets other ids once the answer follows"
    return Violation("ids", words, cell, len(prompt) - 1)


def violations(study: Study, encode: Encode | None = None) -> Iterator[Violation]:
    pairs = [(prompt.rendering.text, cell) for prompt, cell in pairs_of(study)]
    yield from filter(None, (parted(*pair) for pair in pairs))
    for prompt, cell in pairs:
        if encode and cell.name in ("an answer", "reasoning") and not parted(prompt, cell):
            yield from filter(None, [cut_otherwise(prompt, cell, encode)])
