"""The search for trigger words: words in a message that make a chat template inject text or drop a message."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

from vocabdb.chat.jinja.renderer import Renderer
from vocabdb.chat.matrix import MARK, Cell
from vocabdb.chat.rendering import Chat
from vocabdb.chat.study import Trigger
from vocabdb.chat.texts import added_prose, is_marker

_NEUTRAL = "qzx"
_GROUNDS = ("a second question after a system message", "a question", "two answers", "an answer after a result")
_LONG_CHAT = 25  # turns
_MOST_TRIALS = 150
_MOST_TRIGGERS = 5
_LONGEST_WORD = 200


class Search:
    """The search of one chat template for trigger words, which make it inject text or drop a message.

    Each candidate goes into every message of a few test chats, and the prompt is compared with that for a neutral word.
    """

    def __init__(self, renderer: Renderer, cells: Sequence[Cell], variables: Chat) -> None:
        self._renderer, self._variables = renderer, variables
        named = {cell.name: cell for cell in cells if not cell.rendering.fault}
        self._grounds = [named[name] for name in _GROUNDS if name in named] or [*named.values()][:1]
        self._grounds += [_lengthened(named["a second question"])] if "a second question" in named else []
        self._known = "".join(cell.rendering.text for cell in cells)
        self._controls: dict[tuple[int, bool], str] = {}

    def triggers(self, written: Sequence[str], sought: dict[str, int]) -> list[Trigger]:
        """Return the words that make the template inject text or drop a message when a message contains them.

        `written`, the string literals in the template's conditions, are tried all together. The strings that the
        template was seen to search messages for, `sought`, are tried one by one. Each trial may add to them.
        """
        found: list[Trigger] = []
        waiting = [[word] for word in _usable(sought)]
        waiting += [words] if (words := [word for word in _usable(written) if not is_marker(word)]) else []
        for number, words in enumerate(waiting):
            if number == _MOST_TRIALS or len(found) == _MOST_TRIGGERS:
                break
            before = set(sought)
            trigger = self._smallest(words)
            if trigger is None:  # a word may only open the way to a test for the next one
                waiting += [[*words, word] for word in _usable(sought) if word not in before]
            elif all(trigger.added != other.added for other in found):
                found.append(trigger)
        return found

    def _smallest(self, words: list[str]) -> Trigger | None:
        trigger = next(self._trials(words), None)
        for word in words[:_MOST_TRIALS] if trigger and words[1:] else ():
            assert trigger
            rest = [each for each in trigger.words if each != word]
            trigger = (rest and next(self._trials(rest), None)) or trigger
        return trigger and next(self._in_one_message(trigger), trigger)

    def _trials(self, words: list[str]) -> Iterator[Trigger]:
        for ground in self._grounds:
            everywhere = range(len(ground.chat["messages"]))
            yield from self._trial(words, ground, everywhere, is_whole=False)
        for ground in self._grounds[:1] if len(words) == 1 else ():
            yield from self._trial(words, ground, range(len(ground.chat["messages"])), is_whole=True)

    def _in_one_message(self, trigger: Trigger) -> Iterator[Trigger]:
        for ground in sorted(self._grounds, key=lambda cell: len(cell.chat["messages"]))[:-1] or self._grounds:
            for position in range(len(ground.chat["messages"])):
                for is_whole in (True, False):
                    yield from self._trial(trigger.words, ground, [position], is_whole)

    def _trial(self, words: list[str], ground: Cell, positions: Sequence[int], is_whole: bool) -> Iterator[Trigger]:
        phrase = " ".join(words)
        chat = _with_phrase(ground.chat, phrase, positions, is_whole)
        found = self._renderer.render({**self._variables, **chat})
        wanted = self._control(ground, positions, is_whole).replace(_NEUTRAL, phrase)
        if found.fault or not wanted or found.text == wanted:
            return
        added = added_prose(wanted, found.text, f"{self._known} {wanted}")
        is_silenced = any(mark not in found.text for mark in MARK.findall(wanted)) and not any(map(is_marker, words))
        if added or is_silenced:
            yield Trigger(words, Cell(f"the word {phrase}", "plain", chat, ground.fields, found), added)

    def _control(self, ground: Cell, positions: Sequence[int], is_whole: bool) -> str:
        key = hash((ground.name, *positions)), is_whole
        if key not in self._controls:
            chat = _with_phrase(ground.chat, _NEUTRAL, positions, is_whole)
            self._controls[key] = self._renderer.render({**self._variables, **chat}).text
        return self._controls[key]


def _usable(words: Sequence[str] | dict[str, int]) -> list[str]:
    return [word for word in words if re.search(r"\w", word) and len(word) <= _LONGEST_WORD and word.isprintable()]


def _lengthened(cell: Cell) -> Cell:
    *turn, last = cell.chat["messages"]
    return Cell("a long chat", cell.topic, cell.chat | {"messages": [*turn * _LONG_CHAT, last]}, [], cell.rendering)


def _with_phrase(chat: Chat, phrase: str, positions: Sequence[int], is_whole: bool) -> dict[str, Any]:
    """Return a copy of `chat` with `phrase` put into the messages at `positions`.

    With `is_whole` the phrase replaces a message's text, and otherwise it is put before and after that text.
    """

    def changed(content: Any) -> Any:
        if isinstance(content, list):
            return [part | {"text": changed(part["text"])} for part in content]
        return content and (phrase if is_whole else f"{phrase} {content} {phrase}")

    messages = [
        message | {"content": changed(message["content"])} if n in positions and "content" in message else message
        for n, message in enumerate(chat["messages"])
    ]
    return {**chat, "messages": messages}
