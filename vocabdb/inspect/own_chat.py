"""The warnings that `vocabdb prompt` gives about what a chat template does to the user's own chat."""

from collections.abc import Iterator, Sequence

from vocabdb.chat.matrix import Cell, marked
from vocabdb.chat.properties import Violation, masks, prefixes, shapes, texts
from vocabdb.chat.rendering import Chat, Renderer
from vocabdb.chat.study import Study
from vocabdb.text import listed, quoted

_ANSWERS_TRIED = 4  # only the last few, since each needs a rendering of the chat up to it


def notes_on(chat: Chat, renderer: Renderer, ends: Sequence[str]) -> list[str]:
    """Return a sentence for each fault that the template shows on `chat`, such as a dropped message.

    `ends` are the special tokens that close an answer.
    """
    whole, fields = marked(chat)
    answers = [n for n, message in enumerate(whole["messages"]) if n and message["role"] == "assistant"]
    prompts = [
        whole | {"messages": whole["messages"][:n], "add_generation_prompt": True, "continue_final_message": False}
        for n in answers[-_ANSWERS_TRIED:]
    ]
    rendering, *earlier = renderer([whole, *prompts])
    if rendering.fault:
        return []
    cell = Cell("", "plain", whole, fields, rendering)
    parted = (prefixes.parted(each.text, cell) for each in earlier if not each.fault)
    found = [
        *texts.violations(cell),
        shapes.printed_null(cell),
        next(filter(None, parted), None),
        prefixes.left_open(cell) if chat.get("add_generation_prompt") else None,
        masks.violation_in(cell, ends) if rendering.mask and not chat.get("add_generation_prompt") else None,
    ]
    return list(_sentences([each for each in found if each]))


def _sentences(violations: list[Violation]) -> Iterator[str]:
    for words in dict.fromkeys(each.words for each in violations):
        alike = [each for each in violations if each.words == words]
        positions = [each.field.position for each in alike if each.field and each.field.position is not None]
        numbers = [str(position + 1) for position in dict.fromkeys(positions)]
        place = f" (message {listed(numbers, 5)})" if numbers else ""
        yield f"The template {words}{place}{f', at line {line}' if (line := alike[0].line) else ''}."


def triggered(chat: Chat, study: Study) -> Iterator[str]:
    """Yield a warning for each of the template's triggers (words that make it add or drop text) found in `chat`."""
    written = " ".join(field.text for field in marked(chat)[1]).lower()
    for trigger in (each for each in study.triggers if all(word.lower() in written for word in each.words)):
        effect = f"add {quoted(trigger.added, 120)}" if trigger.added else "leave out a message"
        yield f"A message holds {quoted(trigger.words[0])}, which can make the template {effect}."


def markers_within(chat: Chat, specials: Sequence[str]) -> Iterator[str]:
    """Yield a warning for each message or tool definition in `chat` that contains the text of a special token."""
    for field in marked(chat)[1]:
        if held := [quoted(token) for token in specials if token in field.text]:
            where = "A tool's definition" if field.position is None else f"Message {field.position + 1}"
            yield f"{where} holds {listed(held)}, which the model gets as a special token, and not as text."
