"""The sandbox process's entry points for Jinja templates: render given chats, or analyse a template on test chats."""

import importlib
import json
import random
from collections.abc import Iterator
from datetime import datetime
from functools import lru_cache

import jinja2
from jinja2 import nodes

from vocabdb.chat.conversation import Conversation, conversation_by
from vocabdb.chat.jinja.outline import Outline, key_of, printable_texts
from vocabdb.chat.jinja.renderer import Renderer, Template, refusal
from vocabdb.chat.jinja.tracing import Conditional, Observer, Tracer
from vocabdb.chat.jinja.triggers import Search
from vocabdb.chat.matrix import Matrix
from vocabdb.chat.rendering import FIXED_DAY, Chat, Rendering
from vocabdb.chat.study import Branch, Study

_SIZE_OF_CELLS = 5_000

# The lexer and the filters import these on first use, when the sandbox can open no file any more.
for _module in ("encodings.ascii", "encodings.unicode_escape", "html", "jinja2.constants", "pprint", "unicodedata"):
    importlib.import_module(_module)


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
