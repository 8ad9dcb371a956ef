"""The first lines of a file, for recognising the line formats."""

import codecs
import re


def head_lines(head: bytes) -> list[bytes]:
    """Non-blank lines, without a last one that the head may have cut."""
    lines = head.removeprefix(codecs.BOM_UTF8).splitlines()
    return [line for line in lines[:-1] or lines if line.strip()]


def first_lines_match(pattern: bytes, head: bytes, count: int = 20) -> bool:
    lines = head_lines(head)[:count]
    return bool(lines) and all(re.fullmatch(pattern, line.strip()) for line in lines)
