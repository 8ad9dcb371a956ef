"""The set of test chats (the "matrix") on which every chat template is tried.

Each text in a chat ends with a unique number (its "mark"), so that it can be found in the prompt. Features such as
tools are tested only if the template mentions them, and the smallest chats come first.
"""

import json
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import count, product
from typing import Any, Literal

import msgspec

from vocabdb.chat.rendering import Chat, Renderer, Rendering

Topic = Literal["plain", "role", "shape", "reasoning", "tools", "arguments", "tool shape"]
TOOL_TOPICS = ("tools", "arguments", "tool shape")
FieldKind = Literal["text", "reasoning", "name", "argument", "result", "tool", "parameter", "key"]
NAMES = ("name", "parameter", "key")  # a template may print these more than once, and in its own spelling
Message = dict[str, Any]

MARK = re.compile(r"7391\d\d")  # digits, since no change of case and no escaping touches them
_FIRST_MARK = 739101
_SWITCHES = ("enable_thinking", "thinking")
REASONING_KEYS = ("reasoning_content", "thinking", "reasoning")
_ABSENT: Any = ...
RESULT_IN_PARTS = "a result as a list of parts"

SYSTEM = {"role": "system", "content": "Be brief"}
MESSAGES = (
    {"role": "user", "content": "Name a colour"},
    {"role": "assistant", "content": "Teal, I think"},
    {"role": "user", "content": "And another"},
    {"role": "assistant", "content": "Ochre, then"},
)
QUESTION, ANSWER, SECOND_QUESTION, SECOND_ANSWER = MESSAGES
_AWKWARD = 'Is "é" <&> it\'s'
_PARAMETERS = {
    "type": "object",
    "properties": {
        "thing": {"type": "string", "description": "What to look up"},
        "shades": {"type": "array", "items": {"type": "string"}, "description": "Which to offer"},
    },
    "required": ["thing"],
}
_FUNCTION = {"name": "colour_of", "description": "Look a colour up", "parameters": _PARAMETERS}
_TOOLS: dict[str, Any] = {"tools": [{"type": "function", "function": _FUNCTION}]}
_LONG_CHAT = 12  # turns


class Field(msgspec.Struct, frozen=True):
    """One text of a test chat, such as a message's content or a tool's description, tagged so that it can be traced.

    `text` ends with `mark`, a unique number. `position` is the index of its message, or None in a tool's definition.
    """

    kind: FieldKind
    role: str
    position: int | None
    text: str
    mark: str


class Cell(msgspec.Struct, frozen=True):
    """One named test chat, together with a chat template's rendering of it.

    `follows` names the test chat that a client would have sent just before this one.
    """

    name: str
    topic: Topic
    chat: dict[str, Any]
    fields: list[Field]
    rendering: Rendering
    follows: str | None = None

    def shows(self, *kinds: FieldKind) -> bool:
        """Return whether the test chat renders, and each of its texts of these `kinds` appears in the prompt."""
        marks = (field.mark for field in self.fields if field.kind in kinds)
        return not self.rendering.fault and all(mark in self.rendering.text for mark in marks)

    def span_of(self, field: Field) -> tuple[int, int] | None:
        """Return the start and end of `field`, one text of the chat, in the rendered prompt, or None if it is absent.

        If the template altered the text, the span is that of the unique number that the text was tagged with.
        """
        text = field.text if field.text in self.rendering.text else field.mark
        start = self.rendering.text.find(text)
        return None if start < 0 else (start, start + len(text))


class _Marker:
    """A builder that copies a chat with a unique number appended to each text, and lists those texts in `fields`."""

    def __init__(self, chat: Chat) -> None:
        written = json.dumps(chat)
        self._marks = (mark for mark in map(str, count(_FIRST_MARK)) if mark not in written)
        self.fields: list[Field] = []
        self._role, self._position = "", None
        tools = {"tools": [*map(self._tool, chat["tools"])]} if isinstance(chat.get("tools"), list) else {}
        self.chat = {**chat, **tools, "messages": [self._message(*each) for each in enumerate(chat["messages"])]}

    def _text(self, kind: FieldKind, text: Any) -> Any:
        if not isinstance(text, str) or not text.strip():
            return text
        mark = next(self._marks)
        text = f"{text}_{mark}" if kind in NAMES else f"{text} {mark}"
        self.fields.append(Field(kind, self._role, self._position, text.rpartition("</think>")[2].strip(), mark))
        return text

    def _tool(self, tool: Any) -> Any:
        if isinstance(tool, Mapping) and isinstance(tool.get("function"), Mapping):
            return {**tool, "function": self._tool(tool["function"])}
        if not isinstance(tool, Mapping):
            return tool
        described = {"description": self._text("tool", tool["description"])} if "description" in tool else {}
        schema = tool.get("parameters")
        if isinstance(schema, Mapping) and isinstance(schema.get("properties"), Mapping):
            properties = {self._text("parameter", name): each for name, each in schema["properties"].items()}
            described["parameters"] = {**schema, "properties": properties} | _required(schema, properties)
        return {**tool, **described}

    def _message(self, position: Any, message: Message) -> Message:
        self._role = str(message["role"])
        self._position = position
        message = dict(message)
        if keys := [key for key in REASONING_KEYS if message.get(key)]:
            message |= dict.fromkeys(keys, self._text("reasoning", message[keys[0]]))
        if "content" in message:
            message["content"] = self._content("result" if self._role == "tool" else "text", message["content"])
        if isinstance(message.get("tool_calls"), list):
            message["tool_calls"] = [*map(self._call, message["tool_calls"])]
        return message

    def _content(self, kind: FieldKind, content: Any) -> Any:
        if isinstance(content, list):
            return [self._content(kind, part) for part in content]
        if isinstance(content, Mapping):
            return {**content, "text": self._text(kind, content["text"])} if "text" in content else content
        if isinstance(content, str) and "</think>" in content:
            reasoning, closing, answer = content.rpartition("</think>")
            opening = "<think>" if reasoning.startswith("<think>") else ""
            return (
                opening + self._text("reasoning", reasoning.removeprefix(opening)) + closing + self._text(kind, answer)
            )
        return self._text(kind, content)

    def _call(self, call: Any) -> Any:
        if isinstance(call, Mapping) and isinstance(call.get("function"), Mapping):
            return {**call, "function": self._call(call["function"])}
        if not isinstance(call, Mapping) or "name" not in call:
            return call
        named = {**call, "name": self._text("name", call["name"])}
        return named | {"arguments": self._arguments(call["arguments"])} if "arguments" in call else named

    def _arguments(self, arguments: Any) -> Any:
        if isinstance(arguments, Mapping):
            named = (
                (key if isinstance(value, str) else self._text("key", key), value) for key, value in arguments.items()
            )
            return {key: self._text("argument", value) for key, value in named}
        try:
            parsed = json.loads(arguments)
        except (TypeError, ValueError, RecursionError):
            return arguments
        return json.dumps(self._arguments(parsed), ensure_ascii=False) if isinstance(parsed, dict) else arguments


def _required(schema: Mapping[str, Any], marked_names: Collection[str]) -> dict[str, Any]:
    names = dict(zip(schema["properties"], marked_names, strict=True))
    required = schema.get("required")
    return {"required": [names.get(str(name), name) for name in required]} if isinstance(required, list) else {}


def marked(chat: Chat) -> tuple[dict[str, Any], list[Field]]:
    marker = _Marker(chat)
    return marker.chat, marker.fields


def unmarked(text: str) -> str:
    return re.sub(f"[ _]{MARK.pattern}", "", text)


def in_parts(message: Mapping[str, Any]) -> Message:
    """Return `message` with its content as `[{"type": "text", "text": ...}]`, which some vision templates require."""
    content = message.get("content")
    return {**message, "content": [{"type": "text", "text": content}]} if isinstance(content, str) else dict(message)


def _call(content: Any, as_string: bool, calls: int = 1, arguments: Mapping[str, Any] | None = None) -> Message:
    values = {"thing": _AWKWARD} if arguments is None else dict(arguments)
    function = {"name": "colour_of", "arguments": json.dumps(values) if as_string else values}
    listed = [{"id": f"call0000{n}", "type": "function", "function": function} for n in range(calls)]
    return {"role": "assistant", **({} if content is _ABSENT else {"content": content}), "tool_calls": listed}


def _result(number: int = 0) -> Message:
    return {"role": "tool", "tool_call_id": f"call0000{number}", "name": "colour_of", "content": _AWKWARD}


class Matrix:
    """The builder of the test chats for one chat template, which also renders them.

    `mentions`, the names and strings that occur in the template, decide which features are tested.
    """

    def __init__(self, renderer: Renderer, mentions: Collection[str], variables: Chat) -> None:
        self._renderer, self._mentions, self._variables = renderer, mentions, variables
        self._takes_parts = False
        self.always: dict[str, Any] = {}  # variables, such as `tools`, without which the template fails
        if self._cell("", "plain", [QUESTION]).rendering.fault and self._cell("", "plain", [QUESTION], **_TOOLS).shows(
            "text"
        ):
            self.always = _TOOLS
        if not self._cell("", "plain", [QUESTION]).shows("text"):
            self._takes_parts = self._cell("", "plain", [in_parts(QUESTION)]).shows("text")

    def cells(self) -> list[Cell]:
        return [*self._plain(), *self._roles(), *self._shapes(), *self._reasoning(), *self._tools()]

    def _claims(self, *words: str) -> bool:
        return any(word in self._mentions for word in words)

    def _cell(
        self, name: str, topic: Topic, messages: Sequence[Message], follows: str | None = None, **variables: Any
    ) -> Cell:
        styled = [*map(in_parts, messages)] if self._takes_parts and name != "content as a string" else list(messages)
        is_open = messages[-1]["role"] != "assistant"
        chat, fields = marked({"messages": styled, **self.always, **variables, "add_generation_prompt": is_open})
        return Cell(name, topic, chat, fields, self._renderer([{**self._variables, **chat}])[0], follows)

    def _turns(
        self, topic: Topic, before: Sequence[Message] = (), suffix: str = "", **variables: Any
    ) -> Iterator[Cell]:
        first = f"a question{suffix}"
        yield self._cell(first, topic, [*before, QUESTION], **variables)
        yield self._cell(f"an answer{suffix}", topic, [*before, *MESSAGES[:2]], first, **variables)
        yield self._cell(f"a second question{suffix}", topic, [*before, *MESSAGES[:3]], first, **variables)

    def _plain(self) -> Iterator[Cell]:
        yield from self._turns("plain")
        yield from self._turns("plain", [SYSTEM], " after a system message")
        yield self._cell("two answers", "plain", MESSAGES, "a second question")
        yield self._cell("three answers", "plain", [*MESSAGES, *MESSAGES[:2]])
        before = [SYSTEM] if self._cell("", "plain", [SYSTEM, QUESTION]).shows("text") else []
        yield self._cell("many turns", "plain", [*before, *MESSAGES[:2] * _LONG_CHAT, SECOND_QUESTION])
        yield self._cell("quotes and brackets", "plain", [each | {"content": _AWKWARD} for each in MESSAGES[:2]])

    def _roles(self) -> Iterator[Cell]:
        yield self._cell("a developer message", "role", [SYSTEM | {"role": "developer"}, QUESTION])
        yield self._cell("a late system message", "role", [*MESSAGES[:2], SYSTEM, SECOND_QUESTION])

    def _shapes(self) -> Iterator[Cell]:
        yield self._cell("an empty answer", "shape", [QUESTION, ANSWER | {"content": ""}, SECOND_QUESTION])
        yield self._cell("an empty system message", "shape", [SYSTEM | {"content": ""}, QUESTION])
        yield self._cell("blank lines", "shape", [QUESTION | {"content": "Name a colour\n\n    any\tone"}])
        if self._takes_parts or self._claims("text"):
            parts = [{"type": "text", "text": text} for text in ("Name a colour", "any one")]
            yield self._cell("a question in two parts", "shape", [QUESTION | {"content": parts}])
        if self._takes_parts:
            yield self._cell("content as a string", "shape", [QUESTION])
        elif self._claims("text"):
            yield self._cell("a question as a list of parts", "shape", [in_parts(QUESTION)])
            yield self._cell("an answer as a list of parts", "shape", [QUESTION, in_parts(ANSWER)])
            yield self._cell("a system message as a list of parts", "shape", [in_parts(SYSTEM), QUESTION])

    def _reasoning(self) -> Iterator[Cell]:
        thought = "Blue and green"
        keys = REASONING_KEYS if self._claims(*(f".{key}" for key in REASONING_KEYS)) else ()
        opened = re.search(r"<think>\s*$", self._cell("", "plain", [QUESTION]).rendering.text)
        inline = f"{opened[0] if opened else '<think>'}{thought}</think>{ANSWER['content']}"
        answer = ANSWER | (dict.fromkeys(keys, thought) or {"content": inline})
        if keys or opened or self._claims("</think>"):
            yield self._cell("reasoning", "reasoning", [QUESTION, answer], "a question")
            yield self._cell("earlier reasoning", "reasoning", [QUESTION, answer, SECOND_QUESTION])
        if keys and self._claims("</think>"):
            yield self._cell("reasoning in the content", "shape", [QUESTION, ANSWER | {"content": inline}])
        for switch, value in product([each for each in _SWITCHES if self._claims(f"${each}")], (False, True)):
            yield from self._turns("reasoning", (), f" with {switch}={value}", **{switch: value})

    def _tools(self) -> Iterator[Cell]:
        given: dict[str, Any] = _TOOLS if self._claims("$tools") else {}
        if given:
            bare = _FUNCTION | {"parameters": {"type": "object", "properties": {}}}
            yield self._cell("a tool", "tools", [QUESTION], **given)
            yield self._cell("a tool and a system message", "tools", [SYSTEM, QUESTION], **given)
            other = {"type": "function", "function": _FUNCTION | {"name": "shade_of"}}
            yield self._cell("two tools", "tools", [QUESTION], tools=[*given["tools"], other])
            yield self._cell(
                "a tool with no parameters", "tool shape", [QUESTION], tools=[{"type": "function", "function": bare}]
            )
        if given or self._claims(".tool_calls"):
            yield from self._calls(given)

    def _calls(self, given: Mapping[str, Any]) -> Iterator[Cell]:
        """Yield the test chats that have tool calls, each with its rendering.

        They use the first form of call that the template renders, so that one fault does not fail all of them.
        """

        def cell(name: str, topic: Topic, *messages: Message, follows: str | None = None) -> Cell:
            return self._cell(name, topic, [QUESTION, *messages], follows, **given)

        shapes = list(product(("", _ABSENT, None), (False, True)))
        taken = (each for each in shapes if cell("", "tools", _call(*each), _result()).shows("name", "argument"))
        content, as_string = next(taken, shapes[0])
        call = _call(content, as_string)
        before = "a tool" if given else "a question"
        yield cell("a call", "tools", call, follows=before)
        yield cell("a result", "tools", call, _result(), follows=before)
        yield cell("an answer after a result", "tools", call, _result(), ANSWER, follows="a result")
        yield cell("parallel calls", "tools", _call(content, as_string, 2), _result(), _result(1))
        parts = cell(RESULT_IN_PARTS, "tool shape", call, in_parts(_result()))
        is_left_out = not parts.rendering.fault and not parts.shows("result")
        if is_left_out or self._takes_parts or self._claims("text"):
            yield parts
        other = "tool arguments as a mapping" if as_string else "tool arguments as a string"
        yield cell(other, "arguments", _call(content, not as_string), _result())
        yield cell("a call with no arguments", "tool shape", _call(content, as_string, arguments={}), _result())
        falsy = {"count": 0, "exact": False}
        yield cell(
            "arguments that are 0 and false", "tool shape", _call(content, as_string, arguments=falsy), _result()
        )
        others = {"null content": None, "no content": _ABSENT, "empty content": "", "text beside a call": "Let me look"}
        for name in (name for name, value in others.items() if value != content):
            yield cell(name, "tool shape", _call(others[name], as_string), _result())
        yield cell("null tool_calls", "tool shape", ANSWER | {"tool_calls": None})
        yield cell("an empty list of tool_calls", "tool shape", ANSWER | {"tool_calls": []})
