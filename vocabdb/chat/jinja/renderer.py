"""The renderer that compiles a Jinja chat template once, and then renders any number of chats."""

from collections.abc import Iterator, Sequence
from datetime import datetime
from typing import Any, Generic, TypeVar

import jinja2
from jinja2 import nodes

from vocabdb.chat.jinja.environment import ForbiddenError, UnfollowedError
from vocabdb.chat.jinja.tracing import OutOfStepsError, Tracer
from vocabdb.chat.rendering import OUT_OF_STEPS, PAST_THE_BOUNDS, Chat, Rendering, bounded, failed

STEPS = 400_000  # statements and conditions
STEPS_PER_CHARACTER = 150  # of the chat
_SKIPPED = failed("unrendered", "it was skipped, since it never finished another chat")
AnyTracer = TypeVar("AnyTracer", bound=Tracer)


class Template(Generic[AnyTracer]):
    """A compiled chat template that reports to its `tracer`. `tree` is its syntax tree as it was written.

    The constructor raises TemplateSyntaxError for a template that Jinja2 refuses.
    """

    def __init__(self, source: str, tracer: AnyTracer) -> None:
        self.tracer = tracer
        self.tree = tracer.parse(source)
        try:
            self._compiled = tracer.from_string(tracer.traced(self.tree))
        except SyntaxError as error:  # Python's own, for the code that Jinja2 made
            jump = next(_stray_jumps(self.tree), self.tree)
            raise jinja2.TemplateSyntaxError(error.msg, jump.lineno) from None

    def render(self, variables: dict[str, Any], steps: int) -> Rendering:
        tracer = self.tracer
        tracer.start(variables.get("messages"), steps)
        pieces: list[str] = []
        try:
            for piece in self._compiled.generate(variables):
                tracer.add_output(piece)
                pieces.append(piece)
            text = "".join(pieces)
            text.encode()
        except Exception as error:
            pieces.clear()
            return _failure(error, tracer.location or None)
        return Rendering(text, locations=tracer.locations, mask=tracer.mask, read_at=tracer.read_at)


def _stray_jumps(node: nodes.Node) -> Iterator[nodes.Node]:
    """Yield each `break` and `continue` under `node` that has no loop to leave."""
    if isinstance(node, nodes.Break | nodes.Continue):
        yield node
    elif isinstance(node, nodes.For):
        for function in node.find_all((nodes.Macro, nodes.CallBlock)):
            yield from _stray_jumps(function)
        for statement in node.else_:
            yield from _stray_jumps(statement)
    else:
        for child in node.iter_child_nodes():
            yield from _stray_jumps(child)


class Renderer:
    """A template that renders chats on the day `now`, with a limit on its steps and its output.

    `size`, the length in characters of the largest chat, scales those limits.
    """

    def __init__(self, template: Template[Any], now: datetime, size: int) -> None:
        self._template = template
        self._defaults = {"tools": None, "documents": None, "strftime_now": lambda format: now.strftime(format)}
        self._size = size
        self.endless: Rendering | None = None  # the first chat on which it did not end; no later one is tried

    def __call__(self, chats: Sequence[Chat]) -> list[Rendering]:
        return [self.render(chat) for chat in chats]

    def render(self, chat: Chat) -> Rendering:
        if self.endless:
            return _SKIPPED
        found = self._template.render({**self._defaults, **chat}, STEPS + STEPS_PER_CHARACTER * self._size)
        found = bounded(found, self._size)
        if found.fault == "endless":
            self.endless = found
        return found


def _failure(error: Exception, location: int | None) -> Rendering:
    if isinstance(error, ForbiddenError):
        return Rendering(fault="forbidden", message=_short(error), location=location)
    if isinstance(error, MemoryError):
        return PAST_THE_BOUNDS
    if isinstance(error, OutOfStepsError):
        return Rendering(fault="endless", message=OUT_OF_STEPS, location=location)
    if isinstance(error, UnfollowedError | UnicodeEncodeError | OSError):  # the sandbox can open no file
        message = f"vocabdb's renderer lacks a feature of Jinja2: {_short(error)}"
        return Rendering(fault="unrendered", message=message, location=location)
    message = f"{type(error).__name__}: {_short(error)}"
    if isinstance(error, RecursionError) or "Range too big" in message:
        return Rendering(fault="endless", message=message, location=location)
    return Rendering(fault="crash", message=message, location=location)


def refusal(error: jinja2.TemplateSyntaxError | RecursionError) -> Rendering:
    """Convert an error from compiling a template to the failed `Rendering` that is reported for every chat."""
    if isinstance(error, RecursionError):
        return failed("unrendered", "it is nested too deeply")
    return Rendering(fault="syntax", message=_short(error.message), location=error.lineno)


def _short(words: object) -> str:
    return str(words)[:300].encode(errors="replace").decode()
