"""The search of a rendered chat for the assistant's answers, and for messages that the chat template dropped.

A search for a message's own text would find the answer `N` in `[INST]`, or `42` in the reasoning before it. So each
chat is rendered a second time, with a mark at the end of each text, and the marks show where the texts went.
"""

import copy
import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from vocabdb.chat.conversation import Conversation
from vocabdb.chat.matrix import Message
from vocabdb.chat.properties import escaped_forms
from vocabdb.chat.rendering import Chat
from vocabdb.datasets.shapes import calls_of
from vocabdb.encode.alignment import Span

_MARK = re.compile(r"vdbmark([0-9]+)x([0-9]+)x", re.IGNORECASE)  # no filter escapes letters and digits


@dataclass(frozen=True)
class Turns:
    r"""The strings with which a chat template frames an assistant's answer.

    `header` opens the answer, as `<|im_start|>assistant\n` does, and any of the `closers` ends it, as `<|im_end|>`
    does.
    """

    header: str
    closers: Sequence[str]

    @classmethod
    def of(cls, plain: Conversation, closers: Sequence[str]) -> "Turns":
        """Work out the header of an assistant's answer from `plain`, the template's rendering of a simple test chat.

        The header is the generation prompt, without any reasoning block that the prompt goes on to open.
        """
        gap = plain.before_answer
        opening = plain.prompt.removeprefix(plain.unprompted)
        if not opening and closers and closers[-1] in gap:  # an old template always ends with the header
            opening = gap.rpartition(closers[-1])[2].lstrip()
        header = next((opening[:end] for end in range(len(opening), 0, -1) if gap.endswith(opening[:end])), "")
        return cls(header if header.strip() else "", closers)

    @cached_property
    def _closer(self) -> re.Pattern[str]:
        return re.compile("|".join(map(re.escape, self.closers)) or "(?!)")

    def located(self, messages: Sequence[Message], text: str, with_marks: str) -> tuple[dict[int, Span], list[int]]:
        """Find the assistant's answers in the rendered chat `text`, and the `messages` that are missing from it.

        `with_marks` is the rendering of the `marked` chat. Return each answer's character span by message index, and
        the indexes of the missing messages. A span runs from the end of the answer's header to that of its stop token.
        """
        ends = _ends_in(text, with_marks)
        is_alike = _MARK.sub("", with_marks) == text
        answers = {}
        dropped = []
        at = 0
        for position, message in enumerate(messages):
            parts = _parts_of(message)
            spans = []
            for number, part in parts.items():
                if (position, number) in ends:
                    spans.append(_span_until(ends[position, number], part, text))
                elif not is_alike and (span := _span_of(part, text, at) or _span_of(part, text, 0)):
                    spans.append(span)  # the marks have changed what the template does
            if len(spans) < len(parts):
                dropped.append(position)
            if message["role"] == "assistant":
                if (spans or not parts) and (answer := self._answer_around(spans, text, at)):
                    answers[position] = answer
                    at = answer[1]
            elif spans and message["role"] != "system":  # some templates move the system message to the last question
                at = max(at, *(end for _, end in spans))
        return answers, dropped

    def _answer_around(self, spans: list[Span], text: str, at: int) -> Span | None:
        """Return the span of the answer whose texts lie at `spans`. The message before it ends at `at`."""
        header = text.find(self.header, at) if self.header else -1
        starts = [start for start, _ in spans]
        if header >= 0 and header + len(self.header) <= min(starts, default=len(text)):
            starts.append(header + len(self.header))
        if not starts:
            return None
        last = max((end for _, end in spans), default=starts[0])
        closer = self._closer.search(text, last)
        return min(starts), closer.end() if closer else last


def marked(chat: Chat) -> Chat:
    """Return a copy of `chat` in which each text of a message, and each call's name, ends with a mark of its own."""
    return {**chat, "messages": [_marked(message, position) for position, message in enumerate(chat["messages"])]}


def _marked(message: Message, position: int) -> Message:
    copied = copy.deepcopy(message) if len(message) > 2 or isinstance(message.get("content"), list) else dict(message)
    parts = _parts_of(message)
    for number, (holder, key) in enumerate(_places_in(copied)):
        if number in parts:
            kept = holder[key].rstrip()  # templates trim a text
            holder[key] = f"{kept}vdbmark{position}x{number}x{holder[key][len(kept) :]}"
    return copied


def _places_in(message: Message) -> list[tuple[Any, str]]:
    """Return the mapping and the key of each text and each call's name in `message`.

    Reasoning is not among them, since templates leave out the reasoning of earlier turns.
    """
    content = message.get("content")
    places: list[tuple[Any, str]] = [(message, "content")]
    if isinstance(content, list):
        places = [(part, "text") for part in content if isinstance(part, dict)]
    if "tool_calls" in message:
        places += [(call, "name") for call in calls_of(message)]
    return [(holder, key) for holder, key in places if isinstance(holder.get(key), str)]


def _parts_of(message: Message) -> dict[int, str]:
    """Return the texts of `message` that must appear in the rendered chat, by their number among its places."""
    parts = {}
    for number, (holder, key) in enumerate(_places_in(message)):
        text = holder[key].rpartition("</think>")[2] if message["role"] == "assistant" else holder[key]
        if text.strip():
            parts[number] = text.strip()
    return parts


def _ends_in(text: str, with_marks: str) -> dict[tuple[int, int], int]:
    """Return the offset in `text` at which each mark of `with_marks` would stand, by its message and its number.

    Where the two renderings differ in more than the marks, a mark goes after the longest match of what precedes it.
    """
    ends: dict[tuple[int, int], int] = {}
    at = 0
    pieces = _MARK.split(with_marks)
    for before, position, number in zip(pieces[::3], pieces[1::3], pieces[2::3], strict=False):
        while before and (place := text.find(before, at)) < 0:
            before = before[(len(before) + 1) // 2 :]
        if before:
            at = place + len(before)
            ends.setdefault((int(position), int(number)), at)
    return ends


def _span_until(end: int, part: str, text: str) -> Span:
    """Return the span of the message text `part` that ends at `end`, though the template may have escaped it."""
    if text.endswith(part, 0, end):
        return end - len(part), end
    lengths = [len(form) for form in escaped_forms(part) if text.endswith(form, 0, end)]
    return max(0, end - max(lengths, default=len(part))), end


def _span_of(part: str, text: str, start: int) -> Span | None:
    """Return the span of the message text `part` in the rendered chat `text`, from `start` on, or None if absent."""
    for form in (part, *sorted(escaped_forms(part))):
        if (place := text.find(form, start)) >= 0:
            return place, place + len(form)
    return None
