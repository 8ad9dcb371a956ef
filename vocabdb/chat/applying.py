"""An imitation of the steps that transformers' `apply_chat_template` takes before and after it runs a template.

It normalizes the messages, rejects some invalid chats, and implements `continue_final_message`.
"""

import copy
from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Any

from packaging.version import Version

from vocabdb.chat.matrix import REASONING_KEYS
from vocabdb.chat.rendering import Chat, Rendering, failed, render

COPIES_REASONING, DROPS_NULLS = Version("5.21"), Version("5.24")
_CONTINUED = "continue_final_message"
_END_MARK = "CONTINUE_FINAL_MESSAGE_TAG "


class _RefusalError(Exception):
    """An error that transformers raises for a chat, before or after it renders the template."""


def apply_template(
    template: str, chats: Sequence[Chat], now: datetime, release: Version | None = None, is_cached: bool = True
) -> list[Rendering]:
    """Render each chat as `apply_chat_template` does in this `release` of transformers (by default, the newest)."""
    prepared = [_prepared(template, chat, release or DROPS_NULLS) for chat in chats]
    taken = [each for each in prepared if not isinstance(each, Rendering)]
    found = iter(render(template, taken, now, is_cached=is_cached) if taken else ())
    return [each if isinstance(each, Rendering) else _finished(next(found), each) for each in prepared]


def _prepared(template: str, chat: Chat, release: Version) -> Chat | Rendering:
    messages = [_tidied(message, release) for message in chat["messages"]]
    try:
        _require_objects(chat.get("tools"), "ValueError: Tools should either be a JSON schema, or a callable function")
        _require_objects(chat.get("documents"), "TypeError: Documents should be a list of dicts")
        if chat.get(_CONTINUED):
            messages[-1] = _with_end_mark(template, chat, messages[-1])
    except _RefusalError as error:
        return failed("forbidden", str(error))
    tools = {} if chat.get("tools") is None else {"tools": list(chat["tools"])}
    return {"add_generation_prompt": False, **chat, "messages": messages} | tools


def _tidied(message: Mapping[str, Any], release: Version) -> dict[str, Any]:
    reasoning = next((message[key] for key in REASONING_KEYS if message.get(key) is not None), None)
    kept = {key: value for key, value in message.items() if value is not None or release < DROPS_NULLS}
    if release >= COPIES_REASONING and reasoning is not None:
        return {"thinking": reasoning} | kept | {"reasoning_content": reasoning}
    return kept


def _require_objects(values: Any, words: str) -> None:
    is_listed = isinstance(values, Sequence | Mapping) and all(isinstance(each, Mapping) for each in values)
    if values is not None and not is_listed:
        raise _RefusalError(words)


def _with_end_mark(template: str, chat: Chat, message: dict[str, Any]) -> dict[str, Any]:
    """Return a copy of the chat's last `message` with a sentinel after its text, for `continue_final_message`.

    The rendered prompt is later cut at that sentinel.
    """
    key = chat[_CONTINUED] if isinstance(chat[_CONTINUED], str) else "content"
    last = copy.deepcopy(message)
    if chat.get("add_generation_prompt"):
        raise _RefusalError(f"ValueError: {_CONTINUED} and add_generation_prompt are not compatible")
    keys = [each for each in REASONING_KEYS if last.get(each) == last.get(key)] if key in REASONING_KEYS else [key]
    places = [(last, each) for each in keys]
    if isinstance(last.get(key), list):
        places = [(part, "text") for part in last[key] if isinstance(part, dict) and "text" in part][-1:]
    if not places or not all(isinstance(holder.get(name), str) for holder, name in places):
        raise _RefusalError(f'ValueError: {_CONTINUED} is set but the final message has no "{key}" to continue')
    if not any(each in template for each in keys):
        raise _RefusalError(f'ValueError: {_CONTINUED} is set to "{key}" but this is not an accepted field')
    for holder, name in places:
        holder[name] += _END_MARK
    return last


def _finished(found: Rendering, chat: Chat) -> Rendering:
    """Cut the rendered prompt at the sentinel that `continue_final_message` added, if the chat sets that option.

    If the template trimmed the space after the sentinel, the white space at the end of the message is trimmed too.
    """
    if found.fault or not chat.get(_CONTINUED):
        return found
    before, mark, after = found.text.rpartition(_END_MARK.strip())
    if not mark or not all(text.strip() in before for text in _marked_texts(chat["messages"][-1])):
        return failed("forbidden", f"ValueError: {_CONTINUED} is set but the final message does not appear in the chat")
    return Rendering(before if after.startswith(" ") else before.rstrip(), locations=found.locations)


def _marked_texts(value: Any) -> list[str]:
    if isinstance(value, str):
        return [value.removesuffix(_END_MARK)] if value.endswith(_END_MARK) else []
    parts = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    return [text for part in parts for text in _marked_texts(part)]
