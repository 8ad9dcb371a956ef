"""The renderer of Ollama's Go chat templates. It runs in the sandbox process, and templates see only plain data.

A template that names `.Messages` gets the whole chat. Any other is run once for each pair of `.Prompt` and `.Response`,
and the last run ends where the response would stand.
"""

import dataclasses
import json
import re
from collections.abc import Iterator
from datetime import datetime, timedelta
from itertools import pairwise
from typing import Any

import gotpl
from gotpl.parse import nodes, parser
from gotpl.runtime.gofmt import sprintf

from vocabdb.chat.rendering import OUT_OF_STEPS, Rendering, bounded, failed

STEPS = 500_000
STEPS_PER_CHARACTER = 200  # of the chat
_PRINTED = "vocabdbPrinted"
_FUNCTIONS = ("json", "currentDate", "yesterdayDate", "toTypeScriptType", _PRINTED)
_ESCAPED_IN_JSON = re.compile("[<>&\u2028\u2029]")


class _CrashError(Exception):
    """The error for a template that is valid Go but makes Ollama crash."""


def _json(value: Any) -> str:
    """Return `value` as JSON in Go's style: with no spaces, with map keys sorted, and with `<`, `>` and `&` escaped."""
    text = json.dumps(_plain(value), ensure_ascii=False, separators=(",", ":"))
    return _ESCAPED_IN_JSON.sub(lambda match: f"\\u{ord(match[0]):04x}", text)


def _plain(value: Any) -> Any:
    if isinstance(value, _Struct):
        return {key: _plain(each) for key, each in value.written.items()}
    if isinstance(value, dict):
        return {key: _plain(value[key]) for key in sorted(value)}
    if isinstance(value, list):
        return None if isinstance(value, _JsonList) and not value else [*map(_plain, value)]
    return int(value) if isinstance(value, float) and value.is_integer() else value


class _Struct(dict[str, Any]):
    """A dict that imitates a Go struct in a template.

    The template reads its `fields`, and printing it gives their values as `{a b}`. The `json` function serializes
    `written` instead.
    """

    def __init__(self, written: dict[str, Any], **fields: Any) -> None:
        super().__init__(fields)
        self.written = written

    def __go_format__(self, _: gotpl.GoFormatSpec) -> str:
        return (
            "{"
            + " ".join("<nil>" if value is None else sprintf("%v", _printed(value)) for value in self.values())
            + "}"
        )


class _JsonMap(dict[str, Any]):
    """A dict that a Go template prints as JSON, as Ollama prints a tool call's arguments."""

    def __go_format__(self, _: gotpl.GoFormatSpec) -> str:
        return _json(self)


class _JsonList(list[Any]):
    """A list that a Go template prints as JSON, as Ollama prints `.Tools`."""

    def __go_format__(self, _: gotpl.GoFormatSpec) -> str:
        return _json(self)


class _Types(list[str]):
    """The JSON Schema types of a tool's parameter, which print as in Ollama: `string`, or `[string null]`."""

    def __go_format__(self, _: gotpl.GoFormatSpec) -> str:
        return self[0] if len(self) == 1 else f"[{' '.join(self)}]" if self else ""


def _property(schema: dict[str, Any]) -> _Struct:
    """Convert the JSON schema of one tool parameter to Ollama's Go struct, which keeps only some of the keys."""
    kinds = schema.get("type") or []
    kinds = [kinds] if isinstance(kinds, str) else kinds
    fields = {
        "AnyOf": [*map(_property, schema.get("anyOf") or ())],
        "Type": _Types(kinds),
        "Items": schema.get("items"),
        "Description": schema.get("description") or "",
        "Enum": schema.get("enum") or [],
    }
    nested = {name: _property(each) for name, each in (schema.get("properties") or {}).items()}
    written = {name[0].lower() + name[1:]: value for name, value in fields.items()}
    written |= {"type": kinds[0] if len(kinds) == 1 else kinds, "properties": nested and _Struct(nested)}
    written |= {"required": schema.get("required")}
    return _Struct({key: value for key, value in written.items() if value or isinstance(value, _Struct)}, **fields)


def _tool(tool: dict[str, Any]) -> _Struct:
    function = tool.get("function") or {}
    schema = function.get("parameters") or {}
    properties = _JsonMap({name: _property(each) for name, each in (schema.get("properties") or {}).items()})
    optional = {key: schema[key] for key in ("$defs", "items", "required") if schema.get(key)}
    kind, name, description = schema.get("type", ""), function.get("name", ""), function.get("description", "")
    parameters = _Struct(
        {"type": kind, **optional, "properties": properties if "properties" in schema else None},
        Type=kind,
        Defs=schema.get("$defs"),
        Items=schema.get("items"),
        Required=schema.get("required") or [],
        Properties=properties,
    )
    written = {"name": name, "description": description, "parameters": parameters}
    inner = _Struct(written, Name=name, Description=description, Parameters=parameters)
    return _Struct(
        {"type": tool.get("type", ""), "function": inner}, Type=tool.get("type", ""), Items=None, Function=inner
    )


def _call(call: dict[str, Any]) -> _Struct:
    function = call.get("function") or {}
    fields = {"Index": 0, "Name": function.get("name", ""), "Arguments": _JsonMap(function.get("arguments") or {})}
    outer = {"ID": call.get("id", ""), "Function": _Struct(fields, **fields)}
    return _Struct(outer, **outer)


def _messages(listed: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """Convert chat messages to Ollama's `.Messages`. Adjacent messages of one role are merged, except tool results."""
    merged: list[dict[str, Any]] = []
    for message in listed:
        role = message["role"].lower()
        content = message.get("content") or ""
        if not isinstance(content, str):
            raise TypeError("Ollama's own API takes only a string as a message's content")
        if merged and merged[-1]["Role"] == role != "tool":
            merged[-1]["Content"] += f"\n\n{content}"
            continue
        texts = {"Thinking": "thinking", "ToolName": "tool_name", "ToolCallID": "tool_call_id"}
        fields = {"Role": role, "Content": content, "ToolCalls": [*map(_call, message.get("tool_calls") or ())]}
        merged.append(fields | {field: message.get(key) or "" for field, key in texts.items()})
    return merged


def _turns(messages: list[dict[str, Any]]) -> list[dict[str, str]]:
    """Group messages into turns of `.System`, `.Prompt` and `.Response`, for a template that has no `.Messages`."""
    empty = {"System": "", "Prompt": "", "Response": ""}
    closers = {"system": ("Prompt", "Response"), "user": ("Response",), "assistant": ()}
    turns = [dict(empty)]
    for message in (each for each in messages if each["Role"] in closers):
        if any(turns[-1][field] for field in closers[message["Role"]]):
            turns.append(dict(empty))
        turns[-1][{"system": "System", "user": "Prompt", "assistant": "Response"}[message["Role"]]] = message["Content"]
    return turns


def _walk(node: Any) -> Iterator[Any]:
    if dataclasses.is_dataclass(node):
        yield node
        node = tuple(getattr(node, field.name) for field in dataclasses.fields(node))
    for child in node if isinstance(node, tuple) else ():
        yield from _walk(child)


def _names_in(tree: Any) -> set[str]:
    return {name.lower() for node in _walk(tree) for name in getattr(node, "fields", ())}


def _parsed(source: str) -> nodes.ParsedTemplate:
    return parser.parse_template(source, functions=_FUNCTIONS)


def _printed(value: Any) -> Any:
    return value.__go_format__(None) if hasattr(value, "__go_format__") else value


def _with_printing(source: str) -> str:
    """Rewrite a Go template so that it prints values as Ollama does.

    The gotpl library prints every map and slice in Go's plain form, so each action's value is piped through `_printed`.
    """
    actions = (node.pipeline for node in _walk(_parsed(source)) if isinstance(node, nodes.ActionNode))
    ends = sorted(pipeline.commands[-1].end for pipeline in actions if not pipeline.declarations)
    return f" | {_PRINTED} ".join(source[start:end] for start, end in pairwise([0, *ends, len(source)]))


def _until_response(source: str, tree: Any) -> str:
    """Return the Go template cut off after its first `.Response`, with an `{{end}}` for each block left open."""
    actions = tuple(node for node in _walk(tree) if isinstance(node, nodes.ActionNode))
    fields = (node for node in _walk(actions) if isinstance(node, nodes.FieldNode) and "Response" in node.fields)
    if (place := min((node.end for node in fields), default=None)) is None:
        return source
    branches = (node for node in _walk(tree) if getattr(node, "else_body", None) and node.start < place)
    if any(inner.start > place for node in branches for inner in node.else_body.nodes[:1]):
        raise _CrashError("Ollama crashes on a .Response that comes before an else of its block")
    head = f"{source[:place]}}}}}"
    for ends in range(20):
        try:
            _parsed(head + "{{end}}" * ends)
        except gotpl.TemplateSyntaxError:
            continue
        return head + "{{end}}" * ends
    raise TypeError("its .Response stands inside an expression")


def _thinks(tree: Any) -> bool:
    """Return whether the Go template prints `.Thinking` between two tags. Ollama then turns thinking on by default."""
    for children in (node.nodes for node in _walk(tree) if isinstance(node, nodes.ListNode)):
        is_printed = any(isinstance(each, nodes.ActionNode) and "thinking" in _names_in(each) for each in children)
        if is_printed and all(
            isinstance(end, nodes.TextNode) and end.text.strip() for end in (children[0], children[-1])
        ):
            return True
    return False


class _Renderer:
    def __init__(self, source: str, now: datetime, size: int) -> None:
        steps = STEPS + STEPS_PER_CHARACTER * size
        self._budget = gotpl.ExecutionBudget(None, steps, 100, steps)
        self._functions: dict[str, Any] = {
            "json": _json,
            "currentDate": lambda *_: f"{now:%Y-%m-%d}",
            "yesterdayDate": lambda *_: f"{now - timedelta(1):%Y-%m-%d}",
            "toTypeScriptType": _typescript_type,
        }
        self._compiled(source)  # only to raise on a syntax error
        self._functions[_PRINTED] = _printed
        self._source = _with_printing(source)
        self._whole, self._tree = self._compiled(self._source), _parsed(self._source)
        self._names = _names_in(self._tree)

    def _compiled(self, source: str) -> gotpl.Template:
        policy = gotpl.SandboxPolicy(allow_functions=self._functions)
        return gotpl.Template(
            source, functions=self._functions, missing_key="zero", sandbox=policy, budget=self._budget
        )

    def text_of(self, chat: dict[str, Any]) -> dict[str, Any]:
        if chat["tools"] and "tools" not in self._names:
            return {"fault": "forbidden", "message": "Ollama says that the model does not support tools"}
        think = chat.get("think", True if _thinks(self._tree) else None)
        values = {
            "Think": bool(think),
            "ThinkLevel": think if isinstance(think, str) else "",
            "IsThinkSet": think is not None,
        }
        messages = _messages(chat["messages"])
        if "messages" in self._names:
            system = "\n\n".join(each["Content"] for each in messages if each["Role"] == "system")
            tools = _JsonList(map(_tool, chat["tools"] or ()))
            return {
                "text": self._whole.render(
                    values | {"System": system, "Messages": messages, "Tools": tools, "Response": ""}
                )
            }
        *earlier, last = (values | turn for turn in _turns(messages))
        tail = "" if "response" in self._names else "Response"  # Ollama appends it to a template that has none
        texts = [self._whole.render(turn) + str(turn.get(tail, "")) for turn in earlier]
        opened = self._compiled(_until_response(self._source, self._tree)).render(last) + str(last.get(tail, ""))
        return {"text": "".join(texts) + opened}


def _typescript_type(schema: dict[str, Any]) -> str:
    names = {"string": "string", "number": "number", "integer": "number", "boolean": "boolean", "null": "null"}
    names |= {"array": "any[]", "object": "Record<string, any>"}
    options = [*map(_typescript_type, schema["AnyOf"])] or [names.get(kind, "any") for kind in schema["Type"]]
    return " | ".join(options) or "any"


def _outcome(renderer: _Renderer, chat: dict[str, Any]) -> dict[str, Any]:
    try:
        return renderer.text_of(chat)
    except _CrashError as error:
        return {"fault": "forbidden", "message": str(error)}
    except gotpl.BudgetExceededError:
        return {"fault": "endless", "message": OUT_OF_STEPS}
    except (gotpl.TemplateError, TypeError, ValueError, AttributeError) as error:
        return {"fault": "unrendered", "message": str(error)[:300]}


def render(template: str, chats: list[dict[str, Any]], now: str) -> list[Rendering]:
    size = max(len(json.dumps(chat)) for chat in chats)
    try:
        renderer = _Renderer(template, datetime.fromisoformat(now), size)
    except gotpl.TemplateSyntaxError as error:
        return [failed("syntax", str(error)[:300])] * len(chats)
    return [bounded(Rendering(**_outcome(renderer, chat)), size) for chat in chats]
