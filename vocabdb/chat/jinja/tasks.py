"""The sandbox process's entry points for Jinja templates: render given chats, or analyse a template on test chats."""

import importlib
import json
import random
import re
from collections.abc import Iterator, Sequence
from datetime import datetime
from functools import lru_cache
from typing import Any

import jinja2
from jinja2 import nodes

from vocabdb.chat.conversation import Conversation, added_prose, conversation_by, is_marker
from vocabdb.chat.jinja.outline import Outline, key_of, printable_texts
from vocabdb.chat.jinja.renderer import Renderer, Template, refusal
from vocabdb.chat.jinja.tracing import Conditional, Observer, Tracer
from vocabdb.chat.matrix import MARK, Cell, Matrix
from vocabdb.chat.rendering import FIXED_DAY, Chat, Rendering
from vocabdb.chat.study import Branch, Study, Trigger

_SIZE_OF_CELLS = 5_000

# The lexer and the filters import these on first use, when the sandbox can open no file any more.
for _module in ("encodings.ascii", "encodings.unicode_escape", "html", "jinja2.constants", "pprint", "unicodedata"):
    importlib.import_module(_module)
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


@lru_cache(maxsize=4)  # the chats of a data set come in many requests
def _compiled(source: str) -> Template[Tracer]:
    return Template(source, Tracer())


def render(template: str, chats: list[Chat], now: str) -> list[Rendering]:
    size = max(len(json.dumps(chat)) for chat in chats)
    try:
        return Renderer(_compiled(template), datetime.fromisoformat(now), size)(chats)
    except (jinja2.TemplateSyntaxError, RecursionError) as error:
        return [refusal(error)] * len(chats)


def study(template: str, variables: dict[str, str]) -> Study:
    random.seed(0)  # for Jinja's `random` filter, so that findings depend on the files alone
    try:
        return _study(Template(template, Observer()), variables)
    except (jinja2.TemplateSyntaxError, RecursionError) as error:
        return Study(None, refusal(error))


def _study(template: Template[Observer], variables: dict[str, str]) -> Study:
    observer = template.tracer
    outline = Outline(template.tree)
    renderer = Renderer(template, FIXED_DAY, _SIZE_OF_CELLS)
    matrix = Matrix(renderer, outline.mentions, variables)
    plain = conversation_by(renderer, variables | matrix.always)
    cells = matrix.cells()
    if isinstance(plain, Rendering) and plain.fault == "unrendered":
        plain = renderer.endless or plain
    tests = sorted((test for _, test in observer.conditions), key=lambda test: test.lineno)
    written = [word for test in tests for word in outline.words_in(test)]
    triggers = Search(renderer, cells, variables).triggers([*dict.fromkeys(written)], observer.words)
    printed = "\0".join(cell.rendering.text for cell in (*cells, *(each.cell for each in triggers)))
    unseen = {text: location for text, location in printable_texts(template.tree) if text.strip() not in printed}
    return Study(
        conversation=plain if isinstance(plain, Conversation) else None,
        failure=None if isinstance(plain, Conversation) else plain,
        key=outline.key,
        cells=cells,
        triggers=triggers,
        reaches=observer.reaches | dict(outline.reaches()),
        untried=list(_untried(observer, outline)),
        unseen=unseen | dict(outline.large_numbers()),
        has_generation_block=outline.has_generation_block,
    )


def _untried(observer: Observer, outline: Outline) -> Iterator[Branch]:
    for number, (node, test) in sorted(enumerate(observer.conditions), key=lambda each: each[1][1].lineno):
        missed = [outcome for outcome in (True, False) if (number, outcome) not in observer.decisions]
        if missed:
            parts = [part for outcome in missed for part in _side(node, outcome)]
            texts = [text for part in parts for text, _ in printable_texts(part)]
            words = [word for word in outline.words_in(test) if word in observer.words]
            yield Branch(key_of([test, *parts]), test.lineno, texts, words)


def _side(node: Conditional, outcome: bool) -> list[nodes.Node]:
    if isinstance(node, nodes.CondExpr):
        value = node.expr1 if outcome else node.expr2
        return [value] if value else []
    if outcome:
        return node.body
    return [*getattr(node, "elif_", ()), *node.else_]
