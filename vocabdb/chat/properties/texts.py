"""The check that each text of a chat appears in the rendered prompt exactly once, and unaltered."""

import json
import re
from collections.abc import Iterator

from vocabdb.chat.matrix import NAMES, Cell, Field
from vocabdb.chat.properties import Violation
from vocabdb.chat.study import Trigger
from vocabdb.text import quoted

_ENTITY = re.compile(r"&(?:#34|#39|#x27|quot|apos|amp|lt|gt);")
_PYTHON = re.compile(r"<built-in method [^>]*>|<generator object [^>]*>|dict_(?:items|keys|values)\(|\{'type': 'text'")
_MAPPING = re.compile(r"\{'\w+': ['{\[\d]")
_REOPENED = re.compile(r"<think>\s*</think>\s*<think>")
_SUBJECTS = {
    "reasoning": "the reasoning",
    "name": "the name of a called tool",
    "argument": "a tool call's argument",
    "result": "a tool's result",
    "tool": "a tool's definition",
    "parameter": "a tool's parameter",
    "key": "a tool call's argument",
}


def subject_of(field: Field) -> str:
    return (
        _SUBJECTS.get(field.kind)
        or {"assistant": "an answer", "user": "a question"}.get(field.role)
        or f"the {field.role} message"
    )


def violations(cell: Cell) -> Iterator[Violation]:
    """Yield a violation for each text of a test chat that the template does not print exactly once and unaltered.

    The kinds are `garbled`, `dropped`, `repeated`, `escaped`, `altered` and `python`. Reasoning may be left out.
    """
    if cell.rendering.fault:
        return
    given = json.dumps(cell.chat, ensure_ascii=False)
    for pattern, words in ((_ENTITY, "escapes text as HTML, with"), (_PYTHON, "prints a value as Python shows it,")):
        if found := next((each for each in pattern.finditer(cell.rendering.text) if each[0] not in given), None):
            shown = re.sub(r" at 0x\w+", "", found[0])
            yield Violation("garbled", f"{words} {quoted(shown)}", cell, found.start())
            return
    yield from filter(None, (_of_field(cell, field) for field in cell.fields))
    if (found := _MAPPING.search(cell.rendering.text)) and found[0] not in given:
        yield Violation("python", "prints a mapping as Python shows it, which is no JSON", cell, found.start())
    if (found := _REOPENED.search(cell.rendering.text)) and not _REOPENED.search(given):
        yield Violation("repeated", "puts an empty reasoning before the one in the content", cell, found.start())


def _of_field(cell: Cell, field: Field) -> Violation | None:
    text, subject = cell.rendering.text, subject_of(field)
    if field.mark not in text:
        if field.kind == "reasoning":
            return None
        before = [span[1] for each in cell.fields[: cell.fields.index(field)] if (span := cell.span_of(each))]
        location = cell.rendering.read_at.get(-1 if field.position is None else field.position)
        return Violation("dropped", f"leaves out {subject}", cell, before[-1] if before else 0, field, location)
    place = text.rfind(field.mark)
    if text.count(field.mark) > 1 and field.kind not in NAMES:
        return Violation("repeated", f"prints {subject} {text.count(field.mark)} times", cell, place, field)
    if field.text in text or field.kind in NAMES:
        return None
    once = escaped_forms(field.text)
    if any(each in text for each in once) and field.kind in ("argument", "tool"):
        return None
    if any(each in text for each in (*once, *(twice for each in once for twice in escaped_forms(each)))):
        how = "twice" if field.kind in ("argument", "tool") else "as a JSON string"
        return Violation("escaped", f"escapes {subject} {how}", cell, place, field)
    return Violation("altered", f"alters {subject}", cell, place, field)


def escaped_forms(text: str) -> set[str]:
    """Return the ways in which `text` may be escaped inside a JSON string or a Python string literal."""
    in_json = {json.dumps(text, ensure_ascii=is_ascii)[1:-1] for is_ascii in (False, True)}
    return {*in_json, repr(text)[1:-1], *(each.replace("'", "\\'") for each in (text, *in_json))}


def triggered(trigger: Trigger) -> Violation:
    effect = f"adds {quoted(trigger.added, 120)}" if trigger.added else "leaves out a message"
    words = f"{effect} when a message holds {' and '.join(map(quoted, trigger.words[:3]))}"
    return Violation("trigger", words, trigger.cell, max(0, trigger.cell.rendering.text.find(trigger.added)))
