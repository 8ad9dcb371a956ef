"""The properties that every sound chat template has, tested on the test chats: texts, shapes, prefixes and masks.

Examples are null content, content as a list of parts, and tool arguments as a JSON string.
"""

import json
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Literal

from vocabdb.chat.conversation import shared_start
from vocabdb.chat.matrix import NAMES, RESULT_IN_PARTS, TOOL_TOPICS, Cell, Field, unmarked
from vocabdb.chat.rendering import line_of
from vocabdb.chat.study import Study, Trigger
from vocabdb.text import quoted

_AROUND = 50  # characters
_ENTITY = re.compile(r"&(?:#34|#39|#x27|quot|apos|amp|lt|gt);")
_PYTHON = re.compile(r"<built-in method [^>]*>|<generator object [^>]*>|dict_(?:items|keys|values)\(|\{'type': 'text'")
_MAPPING = re.compile(r"\{'\w+': ['{\[\d]")
_REOPENED = re.compile(r"<think>\s*</think>\s*<think>")
_QUOTES = {"'": "single quotes", '"': "double quotes"}
_SUBJECTS = {
    "reasoning": "the reasoning",
    "name": "the name of a called tool",
    "argument": "a tool call's argument",
    "result": "a tool's result",
    "tool": "a tool's definition",
    "parameter": "a tool's parameter",
    "key": "a tool call's argument",
}
SHAPES = ("shape", "arguments", "tool shape")
Encode = Callable[[list[str]], list[list[int]]]
_TAG = re.compile(r"<(/?)([a-z_:]{3,30})>|\[(/?)([A-Z_]{3,30})\]|<\|(START|END)_([A-Z_]+)\|>")
FINISHED = (
    "an answer",
    "an answer after a system message",
    "two answers",
    "reasoning",
    "a call",
    "an answer after a result",
)
Property = Literal["renders", "texts", "prefix", "mask"]
PROPERTIES: tuple[Property, ...] = ("renders", "texts", "prefix", "mask")


@dataclass(frozen=True)
class Violation:
    """A fault that a chat template shows on one test chat (`cell`), such as a dropped message.

    `words` complete a sentence that starts with "The template". `place` is an offset in the rendered prompt.
    """

    kind: str
    words: str
    cell: Cell
    place: int | None = None
    field: Field | None = None
    known_location: int | None = None

    @property
    def location(self) -> int | None:
        """The position (line and tag) in the template's source that causes this fault, if it is known."""
        return self.known_location or self.cell.rendering.location_at(self.place or 0)

    @property
    def line(self) -> int | None:
        return line_of(self.location)

    @property
    def excerpt(self) -> str:
        """The part of the rendered prompt around the fault, without the numbers that tag a test chat's texts."""
        text = unmarked(self.cell.rendering.text)
        place = len(unmarked(self.cell.rendering.text[: self.place or 0]))
        start = max(0, place - _AROUND)
        end = place + _AROUND
        return ("…" if start > 0 else "") + text[start:end] + ("…" if end < len(text) else "")


def subject_of(field: Field) -> str:
    return (
        _SUBJECTS.get(field.kind)
        or {"assistant": "an answer", "user": "a question"}.get(field.role)
        or f"the {field.role} message"
    )


def text_violations(cell: Cell) -> Iterator[Violation]:
    """Yield a violation for each text of a test chat that the template does not print exactly once and unaltered.

    The kinds are `garbled`, `dropped`, `repeated`, `escaped`, `altered`, `unquoted` and `python`. Reasoning may be left
    out.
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
    text = cell.rendering.text
    subject = subject_of(field)
    if field.mark not in text:
        if field.kind == "reasoning":
            return None
        before = [span[1] for each in cell.fields[: cell.fields.index(field)] if (span := cell.span_of(each))]
        location = cell.rendering.read_at.get(-1 if field.position is None else field.position)
        return Violation("dropped", f"leaves out {subject}", cell, before[-1] if before else 0, field, location)
    place = text.rfind(field.mark)
    if text.count(field.mark) > 1 and field.kind not in NAMES:
        return Violation("repeated", f"prints {subject} {text.count(field.mark)} times", cell, place, field)
    return _of_its_form(cell, field, place)


def _of_its_form(cell: Cell, field: Field, place: int) -> Violation | None:
    """Return a violation if the prompt has the text `field`, at `place`, in another form than it should."""
    text = cell.rendering.text
    subject = subject_of(field)
    once = escaped_forms(field.text)
    if field.kind == "argument" and (quote := _broken_quote(text, [field.text, *once])):
        words = f"puts {subject} between {_QUOTES[quote]}, and does not escape those within it"
        return Violation("unquoted", words, cell, place, field)
    if field.text in text or field.kind in NAMES:
        return None
    is_structure = field.kind in ("argument", "tool") or cell.name == RESULT_IN_PARTS
    if any(each in text for each in once) and is_structure:
        return None
    if any(each in text for each in (*once, *(twice for each in once for twice in escaped_forms(each)))):
        how = "twice" if field.kind in ("argument", "tool") else "as a JSON string"
        return Violation("escaped", f"escapes {subject} {how}", cell, place, field)
    return Violation("altered", f"alters {subject}", cell, place, field)


def _broken_quote(prompt: str, forms: Sequence[str]) -> str | None:
    """Return the quotation mark that stands around one of a text's `forms` in `prompt`, and bare within it, or None."""
    for form, quote in product(forms, _QUOTES):
        is_enclosed = f"{quote}{form}{quote}" in prompt and f"{quote * 3}{form}" not in prompt
        if is_enclosed and re.search(rf"(?<![\\{quote}]){quote}(?!{quote})", form):
            return quote
    return None


def escaped_forms(text: str) -> set[str]:
    """Return the ways in which `text` may be escaped inside a JSON string or a Python string literal."""
    in_json = {json.dumps(text, ensure_ascii=is_ascii)[1:-1] for is_ascii in (False, True)}
    return {*in_json, repr(text)[1:-1], *(each.replace("'", "\\'") for each in (text, *in_json))}


def triggered(trigger: Trigger) -> Violation:
    effect = f"adds {quoted(trigger.added, 120)}" if trigger.added else "leaves out a message"
    words = f"{effect} when a message holds {' and '.join(map(quoted, trigger.words[:3]))}"
    return Violation("trigger", words, trigger.cell, max(0, trigger.cell.rendering.text.find(trigger.added)))


def crash_of(cell: Cell) -> Violation | None:
    """Return a violation if the template crashed or never finished on the test chat `cell`, and otherwise None.

    A refusal by `raise_exception` does not count: it says that such a chat is not supported.
    """
    found = cell.rendering
    if found.fault not in ("crash", "endless"):
        return None
    return Violation("crash", f"{'crashes' if found.fault == 'crash' else 'does not end'} ({found.message})", cell)


def refused_chats(study: Study) -> list[Cell]:
    """Return the ordinary test chats on which the template calls `raise_exception`, the first for each message.

    A role that it does not know is no ordinary chat. Chats that share an earlier one's cause are left out.
    """
    refused: dict[tuple[str, bool], Cell] = {}
    for cell in study.cells:
        if cell.rendering.fault == "forbidden" and cell.topic != "role":
            refused.setdefault((cell.rendering.message, cell.topic in TOOL_TOPICS), cell)
    plain = {message for message, has_tools in refused if not has_tools}
    return [cell for (message, has_tools), cell in refused.items() if not (has_tools and message in plain)]


def printed_null(cell: Cell) -> Violation | None:
    has_null = any(message.get("content", "") is None for message in cell.chat["messages"])
    given = " ".join(field.text for field in cell.fields)
    found = re.search(r"None(?![A-Za-z])", cell.rendering.text) if has_null and "None" not in given else None
    return Violation("garbled", "prints the word None", cell, found.start()) if found else None


def shape_violations(study: Study) -> Iterator[Violation]:
    """Yield a template's crashes, and the text that it garbles in unusual message forms: at most one fault per chat.

    A fault in an unusual form is left out if ordinary messages have it too.
    """
    usual = [cell for cell in study.cells if cell.topic in ("plain", "tools")]
    known = {_likeness(each) for cell in usual for each in text_violations(cell)}
    locations = {cell.rendering.location for cell in usual if cell.rendering.fault}
    for cell in study.cells:
        if crash := crash_of(cell):
            yield from [crash] if cell in usual or crash.location not in locations else []
        elif cell.topic in SHAPES:
            own = (each for each in text_violations(cell) if _likeness(each) not in known)
            yield from filter(None, [printed_null(cell) or next(own, None)])


def _likeness(violation: Violation) -> tuple[str, ...]:
    return (
        (violation.kind, violation.field.kind, violation.field.role)
        if violation.field
        else (violation.kind, violation.words)
    )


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


def prefix_violations(study: Study, encode: Encode | None = None) -> Iterator[Violation]:
    pairs = [(prompt.rendering.text, cell) for prompt, cell in pairs_of(study)]
    yield from filter(None, (parted(*pair) for pair in pairs))
    for prompt, cell in pairs:
        if encode and cell.name in ("an answer", "reasoning") and not parted(prompt, cell):
            yield from filter(None, [cut_otherwise(prompt, cell, encode)])


def _is_masked(cell: Cell, span: tuple[int, int]) -> bool:
    return any(start < span[1] and span[0] < end for start, end in cell.rendering.mask)


def violation_in(cell: Cell, ends: Sequence[str]) -> Violation | None:
    """Return the fault in the assistant (loss) mask of one rendered test chat, or None if the mask is right.

    `ends` are the special tokens that close an answer. Only the last answer must be in the mask, since an earlier one
    may be left out on purpose.
    """
    spans = [(field, span) for field in cell.fields if (span := cell.span_of(field))]
    answers = [span for field, span in spans if field.role == "assistant" and field.kind in ("text", "argument")]
    if not answers:
        return None
    last = answers[-1]
    text = cell.rendering.text
    if not any(start < end for start, end in cell.rendering.mask):
        return Violation("empty", "marks no answer, so the assistant mask is empty", cell, last[0])
    for field, span in spans:
        if field.role != "assistant" and field.kind not in NAMES and _is_masked(cell, span):
            return Violation("wrong", f"puts {subject_of(field)} into the assistant mask", cell, span[0], field)
    if not all(_is_masked(cell, (place, place + 1)) for place in (last[0], last[1] - 1)):
        return Violation("wrong", "leaves the answer out of the assistant mask", cell, last[0])
    closing = text.find(ends[-1], last[1]) if ends else -1
    if closing >= 0 and not _is_masked(cell, (closing, closing + len(ends[-1]))):
        return Violation("wrong", f"ends the assistant mask before {quoted(ends[-1])}", cell, closing)
    return None


def mask_violations(study: Study, ends: Sequence[str]) -> Iterator[Violation]:
    return filter(None, (violation_in(cell, ends) for cell in study.rendered(*FINISHED)))


def grid_of(study: Study, ends: Sequence[str]) -> dict[str, dict[Property, Violation | None]]:
    """Return `{test chat's name: {property: violation}}` for a chat template, with None where the property holds.

    A property that does not apply to a chat is left out. `ends` are the special tokens that close an answer.
    """
    prompts = {cell.name: prompt.rendering.text for prompt, cell in pairs_of(study)}
    grid: dict[str, dict[Property, Violation | None]] = {
        trigger.cell.name: {"texts": triggered(trigger)} for trigger in study.triggers
    }
    for cell in study.cells:
        row = grid[cell.name] = {}
        if cell.rendering.fault in (None, "crash", "endless"):
            row["renders"] = crash_of(cell)
        if cell.rendering.fault:
            continue
        row["texts"] = printed_null(cell) or next(text_violations(cell), None)
        if cell.name in prompts:
            row["prefix"] = parted(prompts[cell.name], cell)
        if study.has_generation_block and cell.name in FINISHED:
            row["mask"] = violation_in(cell, ends)
    return grid
