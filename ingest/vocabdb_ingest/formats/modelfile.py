"""The parser and writer of Ollama's Modelfile: one command a line, where a quoted value may span lines."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from vocabdb_ingest.errors import InputError

_NAMES = (
    *("from", "license", "template", "system", "adapter", "draft"),
    *("renderer", "parser", "parameter", "message", "requires"),
)
_ROLES = ("system", "user", "assistant")
_GAP = re.compile(r"(?:[ \t\r\n]|#[^\r\n]*)*")
_HEAD = re.compile(r"(?i)(?:(parameter)[ \t](\w+)|(message)[ \t]([a-z]+)|([a-z]+))[ \t]", re.ASCII)
_LINE = re.compile(r"[^\r\n]*")


@dataclass(frozen=True)
class Command:
    """One command of an Ollama Modelfile, such as `PARAMETER stop "</s>"`.

    `name` is in lower case. `key` is a parameter's name or a message's role.
    """

    name: str
    value: str
    key: str = ""

    def __str__(self) -> str:
        quote = '"""' if re.search(r'["\r\n]', self.value) else '"' if re.search(r"[\s<#]|^$", self.value) else ""
        return " ".join(filter(None, (self.name.upper(), self.key, f"{quote}{self.value}{quote}")))


def commands_in(text: str) -> list[Command]:
    """Parse the `text` of an Ollama Modelfile into commands. Raise InputError if Ollama would refuse the file."""
    commands = list(_commands(text))
    if all(command.name != "from" for command in commands):
        raise InputError("malformed", "it has no FROM line")
    return commands


def modelfile_of(commands: Iterable[Command]) -> str:
    return "".join(f"{command}\n" for command in commands)


def _commands(text: str) -> Iterator[Command]:
    end = 0
    while (start := _end_of(_GAP, text, end)) < len(text):
        head = _HEAD.match(text, start)
        name, key = [*filter(None, head.groups()), ""][:2] if head else ("", "")
        name = name.lower()
        is_keyed = {"parameter": bool(key), "message": key in _ROLES}.get(name, True)
        if head is None or name not in _NAMES or not is_keyed:
            raise InputError("malformed", f"line {text.count(chr(10), 0, start) + 1} is no command that Ollama knows")
        value, end = _value(text, head.end())
        yield Command(name, "".join(c for c in value if c.isprintable() or c in "\t\r\n"), key)


def _end_of(pattern: re.Pattern[str], text: str, start: int) -> int:
    match = pattern.match(text, start)
    return match.end() if match else start


def _value(text: str, start: int) -> tuple[str, int]:
    """Return the Modelfile value that begins at `start`, without its quotes, and the position at which it ends.

    A quoted value runs to the first line that ends with the closing quotes.
    """
    end = _end_of(_LINE, text, start)
    line = text[start:end].strip()
    quote = next((each for each in ('"""', '"') if line.startswith(each)), None)
    if quote is None:
        return line, end
    opened = text.index(quote, start) + len(quote)
    if closing := re.compile(rf"{quote}[ \t]*(?=[\r\n]|\Z)").search(text, opened):
        return text[opened : closing.start()], closing.end()
    raise InputError("malformed", f"the quotes on line {text.count(chr(10), 0, start) + 1} are never closed")
