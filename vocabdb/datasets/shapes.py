"""The row formats ("shapes") of training sets, and the conversion of a row into the sequences to train on.

The formats are chosen/rejected, messages, ShareGPT, prompt/completion, Alpaca, plain text and a prompt alone.
"""

import json
from collections.abc import Callable, Iterator, Mapping
from itertools import cycle, takewhile
from typing import Any, NamedTuple

import msgspec

from vocabdb.chat.conversation import shared_start
from vocabdb.chat.matrix import REASONING_KEYS, Message
from vocabdb.errors import UsageError, suggestion
from vocabdb.text import listed, quoted

Fields = Mapping[str, Any]
DEEPEST = 40
_SHAREGPT_ROLES = {"human": "user", "observation": "tool", "function_response": "tool"} | dict.fromkeys(
    ("gpt", "chatgpt", "model", "bard", "bing"), "assistant"
)
_PLAIN_KEYS = {"role", "content"}
_OF_TURNS = ("messages", "conversations", "prompt", "completion", "chosen", "rejected")
_LAYOUTS_KEPT = 1000


class ShapeError(Exception):
    """A data set row is in no form that a trainer takes. The message gives the reason, such as "its prompt is null".

    It is worded to complete the sentence "The row cannot be used: ...".
    """


class Sample(msgspec.Struct):
    """One sequence to train on: a `chat` or a plain `text`. Loss begins at the message or character index `start`.

    A sample that `is_prompt` has no answer: it is what a model is asked in reinforcement learning.
    """

    text: str = ""
    chat: dict[str, Any] | None = None
    start: int = 0
    is_prompt: bool = False

    def texts(self) -> Iterator[str]:
        """Yield the sample's raw texts: its plain text, or its messages, tool-call arguments and tool definitions."""
        if self.chat is None:
            yield self.text
            return
        for message in self.chat["messages"]:
            yield from texts_of(message)
            yield from (_as_text(call.get("arguments") or "") for call in calls_of(message))
        yield from map(_as_text, self.chat.get("tools") or ())


def texts_of(message: Message) -> list[str]:
    """Return the texts of a chat message: its reasoning, if any, and then the text parts of its content."""
    content = message.get("content")
    if len(message) == 2 and isinstance(content, str):
        return [content]
    parts = [part.get("text") for part in content if isinstance(part, dict)] if isinstance(content, list) else [content]
    reasoning = next(filter(None, map(message.get, REASONING_KEYS)), None)
    return [text for text in (reasoning, *parts) if isinstance(text, str)]


def calls_of(message: Message) -> list[dict[str, Any]]:
    calls = message.get("tool_calls")
    inner = (
        (call.get("function") or call for call in calls if isinstance(call, dict)) if isinstance(calls, list) else ()
    )
    return [call for call in inner if isinstance(call, dict)]


def _as_text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _text(row: Fields, name: str) -> str:
    if not isinstance(value := row.get(name), str):
        raise ShapeError(f"its {name} is {'missing' if value is None else 'not text'}")
    return value


def _optional_text(row: Fields, name: str) -> str:
    return "" if row.get(name) is None else _text(row, name)


def _nested(row: Fields, name: str) -> Any:
    """Return the column `name` of `row`, parsed if it is JSON text, which is how a CSV file holds a list."""
    if not isinstance(value := row.get(name), str):
        return value
    try:
        return msgspec.json.decode(value) if value.strip() else None
    except (ValueError, RecursionError):
        form = "Python's repr, as pandas writes a list," if value.startswith("[{'") else "text,"
        raise ShapeError(f"its {name} is {form} and not JSON") from None


def _shallow(value: Any) -> Any:
    level = [value]
    for _ in range(DEEPEST):
        inner = (each.values() if isinstance(each, dict) else each for each in level if isinstance(each, dict | list))
        if not (level := [item for each in inner for item in each]):
            return value
    raise ShapeError(f"it is nested more than {DEEPEST} deep")


def _turns(row: Fields, name: str) -> list[Message]:
    turns = _nested(row, name)
    if not isinstance(turns := [turns] if isinstance(turns, dict) else turns, list) or not turns:
        raise ShapeError(f"its {name} is {'no list of messages' if turns else 'empty'}")
    return [_message(turn, number) for number, turn in enumerate(turns, 1)]


def _message(turn: Any, number: int) -> Message:
    if isinstance(turn, dict) and isinstance(turn.get("role"), str):
        return turn if turn.keys() == _PLAIN_KEYS and isinstance(turn["content"], str) else dict(_shallow(turn))
    if not isinstance(turn, dict) or not isinstance(turn.get("from"), str):
        raise ShapeError(f"message {number} has no role")
    if turn["from"] != "function_call":
        return {"role": _SHAREGPT_ROLES.get(turn["from"], turn["from"]), "content": _shallow(turn.get("value"))}
    calls = _shallow(_nested(turn, "value"))
    wrapped = [{"type": "function", "function": call} for call in (calls if isinstance(calls, list) else [calls])]
    return {"role": "assistant", "content": "", "tool_calls": wrapped}


def _chat(row: Fields, messages: list[Message], start: int = 0) -> Sample:
    switches = _shallow(_nested(row, "chat_template_kwargs")) if "chat_template_kwargs" in row else None
    chat = {k: v for k, v in switches.items() if v is not None} if isinstance(switches, dict) else {}
    if "tools" in row and (tools := _shallow(_nested(row, "tools"))) is not None:
        if not isinstance(tools, list):
            raise ShapeError("its tools are no list")
        if tools:  # trl passes None for an empty list, for which some templates would announce tools
            chat["tools"] = tools
    return Sample(chat=chat | {"messages": messages}, start=start)


def _system(row: Fields) -> list[Message]:
    return [{"role": "system", "content": text}] if (text := _optional_text(row, "system")) else []


def _is_chat(value: Any) -> bool:
    return isinstance(value, list | dict) or (isinstance(value, str) and value.lstrip("[ \r\n").startswith(_OPENINGS))


_OPENINGS = tuple(f"{{{quote}{key}{quote}" for key in ("role", "content", "from") for quote in "'\"")


def _messages(row: Fields) -> list[Sample]:
    return [_chat(row, _turns(row, "messages"))]


def _sharegpt(row: Fields) -> list[Sample]:
    turns = _turns(row, "conversations")
    return [_chat(row, turns if turns[0]["role"] == "system" else _system(row) + turns)]


def _alpaca(row: Fields) -> list[Sample]:
    return [_chat(row, [*_system(row), *_alpaca_prompt(row), {"role": "assistant", "content": _text(row, "output")}])]


def _alpaca_prompt(row: Fields) -> list[Message]:
    """Return the messages that a row's `history`, `instruction` and `input` stand for."""
    try:
        earlier = msgspec.convert(_nested(row, "history") or [], list[tuple[str, str]])
    except msgspec.ValidationError:
        raise ShapeError("its history is no list of pairs of texts") from None
    question = "\n\n".join(filter(None, (_optional_text(row, "instruction"), _optional_text(row, "input"))))
    texts = [*(text for pair in earlier for text in pair), question]
    return [{"role": role, "content": text} for role, text in zip(cycle(("user", "assistant")), texts)]


def _completion(row: Fields, name: str = "completion") -> list[Sample]:
    """Return the training sample of a prompt/completion row, in a list. `name` is the completion's column.

    The sample is a chat if either column holds messages or the row has a `system` value, and otherwise plain text.
    """
    if not (_is_chat(row.get("prompt")) or _is_chat(row.get(name)) or row.get("system") is not None):
        prompt = _optional_text(row, "prompt")
        return [Sample(prompt + _text(row, name), start=len(prompt))]
    answer = _turns(row, name) if _is_chat(row.get(name)) else [{"role": "assistant", "content": _text(row, name)}]
    question = _turns(row, "prompt") if _is_chat(row["prompt"]) else [{"role": "user", "content": _text(row, "prompt")}]
    question = question if question[0]["role"] == "system" else _system(row) + question
    return [_chat(row, question + answer, len(question))]


def _preference(row: Fields) -> list[Sample]:
    """Return the chosen and the rejected training sample of a preference row.

    The two columns may hold only the answers, or each may repeat the prompt.
    """
    names = ("chosen", "rejected")
    if row.get("prompt") is None and row.get("conversations"):
        row = {**row, "prompt": _nested(row, "conversations")}
    elif row.get("prompt") is None and (row.get("instruction") or row.get("input")):
        row = {**row, "prompt": _alpaca_prompt(row)}
    sides = [_turns(row, name) for name in names if _is_chat(row.get(name))]
    if len(sides) == 2 and (row.get("prompt") is None or sides[0][0]["role"] != "assistant"):
        shared = len([*takewhile(lambda pair: pair[0] == pair[1], zip(sides[0][:-1], sides[1], strict=False))])
        return [_chat(row, side, shared) for side in sides]
    if not sides and row.get("prompt") is None:
        texts = [_text(row, name) for name in names]
        return [Sample(text, start=len(shared_start(*texts).removesuffix(" "))) for text in texts]
    return [sample for name in names for sample in _completion({"prompt": None, **row}, name)]


def _plain(row: Fields) -> list[Sample]:
    return [Sample(_text(row, "text"))]


def _prompt_alone(row: Fields) -> list[Sample]:
    if not _is_chat(row["prompt"]):
        return [Sample(text := _text(row, "prompt"), start=len(text), is_prompt=True)]
    messages = _turns(row, "prompt")
    chat = _chat(row, messages).chat or {}
    return [Sample(chat=chat | {"add_generation_prompt": True}, start=len(messages), is_prompt=True)]


class _Shape(NamedTuple):
    """One row format: the fields that it `needs`, the optional ones that it `takes`, and the maker of its samples."""

    needs: tuple[str, ...]
    takes: tuple[str, ...]
    samples: Callable[[Fields], list[Sample]]


_OF_A_CHAT = ("tools", "chat_template_kwargs")
_OF_ALPACA = ("instruction", "input", "history")
_PROMPT_ALONE = _Shape(("prompt",), _OF_A_CHAT, _prompt_alone)
# In the order in which they are tried.
_SHAPES = (
    _Shape(("chosen", "rejected"), ("prompt", "conversations", "system", *_OF_ALPACA, *_OF_A_CHAT), _preference),
    _Shape(("messages",), _OF_A_CHAT, _messages),
    _Shape(("conversations",), ("system", *_OF_A_CHAT), _sharegpt),
    _Shape(("prompt", "completion"), ("system", *_OF_A_CHAT), _completion),
    _Shape(("instruction", "output"), ("input", "system", "history", *_OF_A_CHAT), _alpaca),
    _Shape(("text",), (), _plain),
    _PROMPT_ALONE,
)
FIELDS = tuple(dict.fromkeys(name for shape in _SHAPES for name in (*shape.needs, *shape.takes)))


class Shapes:
    """The parser that recognises a data set row's format (messages, Alpaca, ...) and makes its training sequences.

    `columns` maps a field such as "prompt" to the user's column. Only formats that have all those fields are tried.
    `unread` collects the columns that the rows' formats do not use.
    """

    def __init__(self, columns: Mapping[str, str], takes_chats: bool = True) -> None:
        for name in columns.keys() - {*FIELDS}:
            hint = suggestion(name, FIELDS) or f" The fields are {', '.join(FIELDS)}."
            raise UsageError(f"there is no field named {name}.{hint}")
        self.renamed = columns
        self.columns = {*FIELDS, *columns.values()}
        self.unread: dict[str, None] = {}
        self._layouts: set[tuple[object, ...]] = set()
        fitting = [shape for shape in _SHAPES if columns.keys() <= {*shape.needs, *shape.takes}]
        if not fitting:
            raise UsageError(f"no data format has the fields {listed([*columns], 9)} together; name those of one")
        self._tried = fitting if takes_chats else sorted(fitting, key=lambda shape: shape.needs != ("text",))

    def of(self, value: Any) -> tuple[str, list[Sample], list[str]]:
        """Return the format's name, the training sequences and the quirks of the row `value`, or raise ShapeError."""
        if not isinstance(value, dict | list):
            raise ShapeError("it is no object")
        given = value if isinstance(value, dict) else {"messages": value}
        row = self._renamed(given)
        shape = self._shape_of(row)
        if shape is None:
            raise ShapeError(unknown_columns(given))
        for name in shape.needs:
            if row[name] is None:
                raise ShapeError(f"its {name} is null")
        for name in shape.takes:
            if row.get(name) == "":  # a CSV file has no other way to leave a value out
                del row[name]
        self._note_unread(shape, row, given)
        samples = shape.samples(row)
        return " and ".join(shape.needs), samples, [*_quirks(shape, row, samples)]

    def knows(self, value: Any) -> bool:
        """Return whether the row `value` has the columns of some format."""
        return isinstance(value, dict) and self._shape_of(self._renamed(value)) is not None

    def _renamed(self, given: dict[str, Any]) -> dict[str, Any]:
        return given | {name: given[column] for name, column in self.renamed.items() if column in given}

    def _shape_of(self, row: Fields) -> _Shape | None:
        """Return the first format whose columns `row` has: filled if any is, or else not null, or else at all."""
        unfilled: list[tuple[bool, _Shape]] = []
        for shape in self._tried:
            if not all(name in row for name in shape.needs):
                continue
            if shape is _PROMPT_ALONE and (unfilled or self._may_hold_an_answer(row)):
                continue
            values = [row[name] for name in shape.needs]
            if None not in values and values.count("") < len(values):
                return shape
            unfilled.append((None in values, shape))
        return min(unfilled, key=lambda each: each[0])[1] if unfilled else None

    def _may_hold_an_answer(self, row: Fields) -> bool:
        """Return whether another column of a row with a `prompt` may be its completion, under an unknown name."""
        is_chat = _is_chat(row["prompt"])
        others = (
            value for name, value in row.items() if name not in ("prompt", self.renamed.get("prompt"), *_OF_A_CHAT)
        )
        return any(value is None or _is_chat(value) or (isinstance(value, str) and not is_chat) for value in others)

    def _note_unread(self, shape: _Shape, row: Fields, given: Fields) -> None:
        has_own_prompt = shape.samples is _preference and bool(row.get("prompt") or row.get("conversations"))
        layout = (shape.needs, has_own_prompt, *given)
        if layout in self._layouts:
            return
        if len(self._layouts) < _LAYOUTS_KEPT:
            self._layouts.add(layout)
        fields = {*shape.needs, *shape.takes} - ({*_OF_ALPACA} if has_own_prompt else set())
        used = {self.renamed.get(name, name) for name in fields}
        if len(self.unread) < _LAYOUTS_KEPT:
            self.unread |= dict.fromkeys(name for name in given if name not in used)


def unknown_columns(row: Fields) -> str:
    return f"its columns ({listed([*map(quoted, row)], 8) or 'none'}) match no known data format"


def _quirks(shape: _Shape, row: Fields, samples: list[Sample]) -> Iterator[str]:
    """Yield the name of each rule of `audit` that says where trl's SFTTrainer takes `row` otherwise than it seems."""
    if shape is _PROMPT_ALONE:
        yield "prompt-alone"
    if shape.needs in (("messages",), ("conversations",), ("text",)) and "prompt" in row:
        yield "prompt-beside-messages"
    if "system" in row and row["system"] and shape.samples in (_messages, _sharegpt, _completion):
        yield "system-column"
    if "input_ids" in row or (
        "text" in row and shape.samples in (_alpaca, _completion) and not _is_chat(row.get("prompt"))
    ):
        yield "trl-prefers-column"
    if samples[0].chat is not None:
        yield from _quirks_of_a_chat(shape, row)


def _quirks_of_a_chat(shape: _Shape, row: Fields) -> Iterator[str]:
    if _needs_conversion(shape, row):
        yield "trl-needs-conversion"
    names = (name for name in _OF_TURNS if name in row and name in (*shape.needs, *shape.takes))
    turns = [turn for name in names if _is_chat(row[name]) for turn in _as_list(_nested(row, name))]
    if any(str(turn.get("from")) in _SHAREGPT_ROLES for turn in turns):
        yield "sharegpt-roles"
    if any(turn.get("weight") == 0 for turn in turns):
        yield "weight-ignored"


def _needs_conversion(shape: _Shape, row: Fields) -> bool:
    """Return whether a row that is counted as a chat has columns that trl does not take for one."""
    if shape.samples is _alpaca:
        return "text" not in row
    if shape.samples not in (_messages, _sharegpt, _completion):
        return False
    key = "from" if shape.samples is _sharegpt else "role"
    return not all(isinstance(row[name], list) and key in row[name][0] for name in shape.needs)


def _as_list(turns: Any) -> list[dict[str, Any]]:
    return [turn for turn in (turns if isinstance(turns, list) else [turns]) if isinstance(turn, dict)]
