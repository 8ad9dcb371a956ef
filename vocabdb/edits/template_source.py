"""Text rewrites of a Jinja chat template. They only propose candidates, likeliest first, for the caller to test."""

import json
import re
from collections.abc import Iterator, Sequence

from vocabdb.chat.rendering import Tag, Word, tag_at, tags_in

Splice = tuple[int, int, str]  # a stretch of the source, and what takes its place
_TURN = "turn_text"
_MARKING = """\
{%- if MESSAGE['role'] == 'assistant' %}
    {%- set header_size = (HEADER) | length %}
    {%- set answer_text = turn_text[header_size:].rstrip() %}
    {{- turn_text[:header_size] }}{% generation %}{{ answer_text }}{% endgeneration %}
    {{- turn_text[header_size + answer_text | length:] }}
{%- else %}
    {{- turn_text }}
{%- endif %}"""


def _spliced(source: str, splices: Sequence[Splice]) -> str:
    for start, end, text in sorted(splices, reverse=True):
        source = source[:start] + text + source[end:]
    return source


def _reads(tag: Tag, key: str) -> Iterator[tuple[int, int]]:
    """Yield (first, last) indexes into `tag.words` for each place where the Jinja tag reads the field `key`.

    The forms found are `message.key`, `messages[0]['key']` and `message.get('key')`.
    """
    texts = [word.text.replace('"', "'") for word in tag.words]
    for ending in ([".", key], ["[", f"'{key}'", "]"], [".", "get", "(", f"'{key}'", ")"]):
        for start in range(1, len(texts)):
            if texts[start : start + len(ending)] == ending:
                yield _start_of_path(tag.words, start), start + len(ending) - 1


def _start_of_path(words: list[Word], end: int) -> int:
    """Return the index in `words` where the access chain before `end` starts: at `messages` in `messages[0].role`."""
    depth = 0
    for position in range(end - 1, 0, -1):
        depth += {"]": 1, ")": 1, "[": -1, "(": -1}.get(words[position].text, 0)
        if not depth and words[position].kind == "name" and words[position - 1].text != ".":
            return position
    return 0


def _wrappings(source: str, tags: Sequence[Tag], key: str, form: str) -> list[Splice]:
    """Return the text replacements that wrap each read of the field `key` in `form`, such as `({} or '')`.

    A field that is only tested with `is`, or is assigned to, is left alone.
    """
    found = []
    for tag in tags:
        for first, last in _reads(tag, key):
            start = tag.words[first].start
            end = tag.words[last].end
            if [word.text for word in tag.words[last + 1 : last + 2]] not in (["is"], ["="]):
                found.append((start, end, form.format(source[start:end])))
    return found


def with_guarded_content(source: str, location: int | None) -> Iterator[str]:
    """Yield rewrites of the chat template `source` that treat a null message content as an empty string.

    Each rewrite guards one tag, starting at the crash `location`: the content may have been read elsewhere, into a
    variable or for a macro.
    """
    tags = tags_in(source)
    place = here.opening.start if (here := tag_at(tags, location)) else 0
    for tag in sorted(tags, key=lambda each: (each.opening.start > place, abs(each.opening.start - place))):
        if splices := _wrappings(source, [tag], "content", "({} or '')"):
            yield _spliced(source, splices)


def with_both_shapes(source: str, location: int | None) -> Iterator[str]:
    tags = tags_in(source)
    if (here := tag_at(tags, location)) is None:
        return
    items = re.fullmatch(r"(?s).*?\bin\s+(.+?)\s*(\|\s*(items|dictsort)|\.items\(\))", _inside(source, here))
    if here.name == "for" and items and (end := _end_of_loop(tags, here)):
        before = f"{here.opening.text} if {items[1]} is string %}}{{{{ {items[1]} }}}}{{% else %}}{{%"
        yield _spliced(source, [_whole(here.opening, before), _whole(end.closing, f"%}}{{% endif {end.closing.text}")])
    earlier = [tag for tag in tags if tag.name == "set" and tag.opening.start < here.opening.start]
    joining = [tag for tag in tags if {"+"} == {"+", "tojson"} & {word.text for word in tag.words}]
    for chosen in (joining, [here], *([tag] for tag in reversed(earlier))):
        if splices := _wrappings(source, chosen, "arguments", "({0} if {0} is string else {0} | tojson)"):
            yield _spliced(source, splices)


def _inside(source: str, tag: Tag) -> str:
    return source[tag.opening.end : tag.closing.start].strip()


def _whole(word: Word, text: str) -> Splice:
    return word.start, word.end, text


def _end_of_loop(tags: list[Tag], loop: Tag) -> Tag | None:
    depth = 0
    for tag in tags[tags.index(loop) :]:
        depth += {"for": 1, "endfor": -1}.get(tag.name, 0)
        if not depth:
            return tag
    return None


def without_generation_blocks(source: str) -> str:
    """Return the chat template `source` with its `{% generation %}` and `{% endgeneration %}` tags removed.

    Each tag becomes an empty comment, which trims the surrounding whitespace in the same way.
    """
    tags = (tag for tag in tags_in(source) if tag.name in ("generation", "endgeneration"))
    comments = [(t.opening.start, t.closing.end, f"{t.opening.text} {t.closing.text}".replace("%", "#")) for t in tags]
    return _spliced(source, comments)


def message_loops(source: str) -> Iterator[tuple[Tag, Tag]]:
    """Yield the (`for`, `endfor`) tags of each loop in the chat template `source` that seems to write the messages.

    Loops with `continue` or `break` are skipped, since the output of a turn that is left early cannot be captured.
    """
    tags = tags_in(source) if _TURN not in source else []
    for tag in reversed(tags):
        if tag.name == "for" and tag.words[2].text == "in" and (end := _end_of_loop(tags, tag)):
            body = tags[tags.index(tag) : tags.index(end)]
            owners = {each.words[first].text for each in body for first, _ in _reads(each, "role")}
            if tag.words[1].text in owners and all(each.name not in ("continue", "break") for each in body):
                yield tag, end


def with_generation_block(source: str, loop: tuple[Tag, Tag], headers: Sequence[str]) -> str:
    """Return the chat template `source` with a `{% generation %}` block around each assistant answer written by `loop`.

    The new loop captures each turn's text, and marks an assistant turn from the end of its header up to its trailing
    whitespace. The header is the first of `headers` that the turn starts with, or else the last one.
    """
    first, last = loop
    *tried, usual = (json.dumps(header, ensure_ascii=False) for header in headers)
    chosen = "".join(f"{each} if {_TURN}.startswith({each}) else " for each in tried) + usual
    marking = _MARKING.replace("HEADER", chosen).replace("MESSAGE", first.words[1].text, 1).split("\n")
    line = source[: last.opening.start].rpartition("\n")[2]
    joint = "" if line.strip() else f"\n{line}    "
    block = "".join(joint + (each if joint else each.lstrip()) for each in marking)
    opening = _whole(first.closing, f"%}}{{% set {_TURN} {first.closing.text}")
    return _spliced(source, [opening, _whole(last.opening, f"{last.opening.text} endset %}}{block}{joint[:-4]}{{%-")])
