"""The lines that illustrate a finding on a chat template: the chat, what it gives, and the line to blame."""

import json
from typing import Any

from vocabdb.check.findings import Finding


def example_of(found: Finding) -> list[tuple[str, str]]:
    """Return (label, text) lines that illustrate a chat template's fault: the chat, its rendering, the line to blame.

    The list is empty if the finding's evidence has none of them.
    """
    evidence = found.evidence
    chat = found.evidence.get("chat")
    lines = {
        "Chat": chat_text(chat) if isinstance(chat, dict) else None,
        "Gives": evidence.get("rendered"),
        f"Line {evidence.get('line')}": evidence.get("source"),
    }
    return [(label, text) for label, text in lines.items() if text and isinstance(text, str)]


def chat_text(chat: dict[str, Any]) -> str:
    """Summarise a chat on one line, such as `enable_thinking=False; user "Hi"`, with at most six of its messages."""

    def short(message: dict[str, Any]) -> str:
        parts = [str(message.get("role"))]
        if message.get("reasoning_content"):
            parts.append(f"reasons {json.dumps(message['reasoning_content'], ensure_ascii=False)} and says")
        if "content" in message:
            parts.append(json.dumps(message["content"], ensure_ascii=False))
        calls = message.get("tool_calls")
        if calls:
            parts += (f"calls {_call_text(call.get('function') or call)}" for call in calls)
        elif "tool_calls" in message:
            parts.append(f"with tool_calls={json.dumps(calls)}")
        return " ".join(parts)

    switches = [
        f"{key}={value}" for key, value in chat.items() if key not in ("messages", "tools", "add_generation_prompt")
    ]
    return "; ".join([*(["one tool"] if "tools" in chat else []), *switches, *map(short, chat.get("messages", ())[:6])])


def _call_text(function: dict[str, Any]) -> str:
    arguments = function.get("arguments")
    if isinstance(arguments, str):  # it is JSON already
        return f"{function.get('name')} with the string {arguments}"
    return f"{function.get('name')} with {json.dumps(arguments, ensure_ascii=False)}"
