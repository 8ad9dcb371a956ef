"""The rendering of untrusted chat templates, in a subprocess with limits on steps, memory, time and output.

Many templates are saved as one long line. So a "location" is a line number with a tag's number in its upper bits.
"""

import json
from bisect import bisect_right
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import lru_cache
from typing import Any, Literal, TypeVar

import msgspec

from vocabdb.process.sandboxes import EndedError, PastTheBoundsError, Sandboxes, StoppedError

Chat = Mapping[str, Any]  # `messages`, and any other variables of the template
Answer = TypeVar("Answer")

OUTPUT_CHARACTERS = 1_000_000  # the limit on a prompt is this plus twice the size of its chat
TIMED_OUT = "this machine gave the renderer no time to finish"
PRIVATE_NAME = "Chat templates cannot store underscore-prefixed attributes on a namespace"
FIXED_DAY = datetime(2000, 1, 1)  # findings must not change with the date
OUT_OF_STEPS = "it exceeds the limit on steps"
JINJA_SANDBOXES = Sandboxes("vocabdb.chat.jinja.tasks")
_GO_SANDBOXES = Sandboxes("vocabdb.chat.go")
TAG_SHIFT = 24
_SHOWN = 140


@dataclass(frozen=True)
class Word:
    """One token of Jinja2's lexer, with its offset in the source."""

    kind: str
    text: str
    start: int

    @property
    def end(self) -> int:
        return self.start + len(self.text)


@dataclass(frozen=True)
class Tag:
    """One `{% statement %}` or `{{ output }}` in a Jinja template: its two delimiters, and the `words` between them."""

    opening: Word
    words: list[Word]
    closing: Word

    @property
    def name(self) -> str:
        """The keyword of a `{% statement %}`, such as `if` or `for`. It is "" for an `{{ output }}`."""
        return self.words[0].text if self.words and self.opening.kind == "block_begin" else ""


def line_of(location: int | None) -> int | None:
    return location % (1 << TAG_SHIFT) if location else None


def tags_in(source: str) -> list[Tag]:
    """Return the `{% %}` and `{{ }}` tags of a Jinja template, whose `source` must parse and have Unix line ends."""
    import jinja2

    tags = []
    words = []
    position = 0
    for _, kind, text in jinja2.Environment().lex(source):
        word = Word(kind, text.strip(), source.index(text.strip(), position))
        position = word.end
        if kind in ("block_begin", "variable_begin"):
            words = [word]
        elif kind in ("block_end", "variable_end"):
            tags.append(Tag(words[0], words[1:], word))
        elif kind != "whitespace":
            words.append(word)
    return tags


def with_unix_lines(source: str) -> str:
    return source.replace("\r\n", "\n").replace("\r", "\n")


def tag_at(tags: list[Tag], location: int | None) -> Tag | None:
    number = (location or 0) >> TAG_SHIFT
    return tags[number - 1] if 0 < number <= len(tags) else None


def text_at(source: str, location: int | None) -> str:
    """Return the template's source line at `location`, for display. A long line is cut to start at the tag meant."""
    source = with_unix_lines(source)
    lines = source.split("\n")
    line = lines[min(line_of(location) or 1, len(lines)) - 1].strip()
    if len(line) > _SHOWN and (tag := tag_at(tags_in(source), location)):
        line = source[tag.opening.start :].partition("\n")[0]
    return line[:_SHOWN] + ("…" if len(line) > _SHOWN else "")


class Rendering(msgspec.Struct, frozen=True, omit_defaults=True):
    """The result of applying a chat template to one chat: the prompt's `text`, or a `fault` with its `message`.

    - `fault` is `forbidden` if the template or the loader refuses the chat, `crash` if Jinja2 raises an error, and
      `unrendered` if the cause may lie in vocabdb. `location` is where in the template it failed.
    - `ids` are set where a loader renders straight to ids.
    - `mask` has the spans of `{% generation %}` blocks, and `masked` the positions of the ids a loader puts in them.
    - `locations` pairs offsets in `text` with the template location that wrote the text from there on.
    - `read_at` maps a message's index to the last template location that read its role.
    """

    text: str = ""
    fault: Literal["syntax", "endless", "forbidden", "crash", "unrendered"] | None = None
    message: str = ""
    location: int | None = None
    ids: list[int] | None = None
    mask: list[tuple[int, int]] = []
    masked: list[int] | None = None
    locations: list[tuple[int, int]] = []
    read_at: dict[int, int] = {}

    @property
    def line(self) -> int | None:
        return line_of(self.location)

    @property
    def in_words(self) -> str:
        return f"line {self.line}: {self.message}" if self.line else self.message

    def location_at(self, offset: int) -> int | None:
        """Return the location in the template's source that wrote the prompt's character at `offset`."""
        after = bisect_right(self.locations, offset, key=lambda each: each[0])
        return self.locations[after - 1][1] if after else self.location


Renderer = Callable[[Sequence[Chat]], list[Rendering]]
PAST_THE_BOUNDS = Rendering(fault="endless", message="it exceeds the limit on processor time or memory")


def failed(fault: Literal["syntax", "forbidden", "unrendered"], message: str) -> Rendering:
    return Rendering(fault=fault, message=message)


def bounded(rendering: Rendering, size: int) -> Rendering:
    """Return `rendering`, or an `endless` failure if its text is far too long for a chat of `size` characters."""
    is_endless = len(rendering.text) > OUTPUT_CHARACTERS + 2 * size
    return Rendering(fault="endless", message="its output has no end") if is_endless else rendering


def render(
    template: str, chats: Sequence[Chat], now: datetime = FIXED_DAY, *, is_go: bool = False, is_cached: bool = True
) -> list[Rendering]:
    """Render each chat with `template` in a sandbox process: Jinja as transformers does, and Go as Ollama does."""
    variables = [{"tools": None, "documents": None, **chat} for chat in chats]
    request = {"template": template, "chats": variables, "now": now.isoformat()}
    found = in_sandbox(_GO_SANDBOXES if is_go else JINJA_SANDBOXES, "render", request, list[Rendering], is_cached)
    return [found] * len(chats) if isinstance(found, Rendering) else found


def in_sandbox(
    sandboxes: Sandboxes, task: str, arguments: Mapping[str, Any], kind: type[Answer], is_cached: bool = True
) -> Answer | Rendering:
    """Call the function `task` in one of the `sandboxes`, and return its result as a `kind`.

    If the process ends without answering, return a failed `Rendering` that says why.
    """
    try:
        answer = _answer if is_cached else _answer.__wrapped__
        return answer(sandboxes, json.dumps([task, arguments]), kind)  # type: ignore[no-any-return, arg-type]
    except StoppedError:  # this says nothing of the template, so it is not cached
        return failed("unrendered", TIMED_OUT)


@lru_cache(maxsize=512)  # the Hub has a few hundred templates that come again and again
def _answer(sandboxes: Sandboxes, request: str, kind: Any) -> Any:
    try:
        return msgspec.json.decode(sandboxes.ask(request), type=kind)
    except PastTheBoundsError:
        return PAST_THE_BOUNDS
    except EndedError as error:
        return failed("unrendered", str(error)[:300])
