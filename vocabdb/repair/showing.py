"""What a repair changed: its tokens, keys and Modelfile commands, and a unified diff in which any file is text."""

import codecs
import difflib
import json
from collections import Counter
from collections.abc import Iterator, Mapping
from itertools import takewhile
from operator import eq
from typing import Any

from vocabdb.compare.settings import template_lines
from vocabdb.loaders.ollama.settings import commands_of_store, is_stored, modelfile_for
from vocabdb.loaders.protocol import RefusalError
from vocabdb.repair.results import KeyChange, TokenRename
from vocabdb.text import counted
from vocabdb_ingest import MODELFILE, ModelFiles, Tokenizer, header_in, is_template_file

_MOST_LINES = 400  # of a file
_LINES_KEPT = 20  # of a shared end, for context
_SLOWEST = 3000  # lines in either version, beyond which difflib can take minutes
_LONGEST_VALUE = 60
_MOST_ITEMS = 10
_MOST_KEYS = 100  # an object with more is a vocabulary, and counts as one value


def changes_as_diff(old: Mapping[str, bytes], new: Mapping[str, bytes], formats: Mapping[str, str]) -> str:
    lines: list[str] = []
    for name in (name for name in new if old.get(name) != new[name]):
        sides = [_lines(side[name], formats.get(name)) if name in side else [] for side in (old, new)]
        hunks = list(_hunks(*sides)) or ["@@ only the encoding or the line ends change @@"]
        rest = [f"@@ and {len(hunks) - _MOST_LINES:,} more lines @@"] if len(hunks) > _MOST_LINES else []
        hunks[:0] = ["@@ shown indented; the file stays on one line @@"] if _is_minified(new[name]) else []
        lines += [f"--- a/{name}" if name in old else "--- /dev/null", f"+++ b/{name}", *hunks[:_MOST_LINES], *rest]
    return "\n".join(lines)


def template_diffs(old: ModelFiles, new: ModelFiles) -> str:
    """Return a line-by-line diff of each changed chat template that is embedded in a JSON config or a GGUF.

    In the diff of the file itself, such a template is a single long line.
    """
    lines = [""]
    before = {each.name: each.template for each in old.templates}
    for each in new.templates:
        if before.get(each.name, each.template) != each.template and not is_template_file(each.file):
            hunks = [*_hunks(*map(template_lines, (before[each.name], each.template)))][:_MOST_LINES]
            lines += [f"@@ the {each.name} template of {each.file}, by its own lines @@", *hunks]
    return "\n".join(lines)


def _is_minified(content: bytes) -> bool:
    return content.removeprefix(codecs.BOM_UTF8).startswith(b'{"') and b"\n" not in content.rstrip()


def _lines(content: bytes, format: str | None) -> list[str]:
    if format == "gguf":
        return list(_gguf_lines(content))
    if format == "sentencepiece":
        return _piece_lines(content)
    text = content.decode(json.detect_encoding(content), errors="replace")
    if _is_minified(content):  # one line would show the whole file twice
        text = json.dumps(json.loads(text), ensure_ascii=False, indent=2)
    return text.replace("\r\n", "\n").removesuffix("\n").split("\n")


def _gguf_lines(content: bytes) -> Iterator[str]:
    for key, value in header_in(content).values.items():
        items = enumerate(value) if isinstance(value, list) else [(None, value)]
        for position, item in items:
            shown = repr(item.decode(errors="replace") if isinstance(item, bytes) else item)
            yield f"{key}{'' if position is None else f'[{position}]'} = {shown}"


def _piece_lines(content: bytes) -> list[str]:
    from sentencepiece.sentencepiece_model_pb2 import ModelProto

    model = ModelProto.FromString(content)
    types = ModelProto.SentencePiece.Type
    pieces = [
        f"piece {i} = {each.piece!r} {types.Name(each.type)} {each.score:g}" for i, each in enumerate(model.pieces)
    ]
    return [f"add_dummy_prefix = {model.normalizer_spec.add_dummy_prefix}", *pieces]


def _hunks(old: list[str], new: list[str]) -> Iterator[str]:
    """Yield the lines of a unified diff from `old` to `new`, quickly even for a file as long as a vocabulary.

    difflib cannot cope with so many lines, so it sees only the stretches between lines that occur once in each version.
    """
    old, new = _without_shared_end(old, new)
    for start, end, new_start, new_end in _stretches(old, new):
        ours, theirs = old[start:end], new[new_start:new_end]
        if max(len(ours), len(theirs)) > _SLOWEST:
            yield f"@@ -{start + 1},{len(ours)} +{new_start + 1},{len(theirs)} @@"
            yield from (*(f"-{line}" for line in ours[:10]), "-…", *(f"+{line}" for line in theirs[:10]), "+…")
            continue
        for group in difflib.SequenceMatcher(None, ours, theirs, autojunk=False).get_grouped_opcodes(2):
            (_, a, _, b, _) = group[0]
            (_, _, a_end, _, b_end) = group[-1]
            yield f"@@ -{start + a + 1},{a_end - a} +{new_start + b + 1},{b_end - b} @@"
            for tag, i, i_end, j, j_end in group:
                yield from (f"{' ' if tag == 'equal' else '-'}{line}" for line in ours[i:i_end])
                yield from (f"+{line}" for line in theirs[j:j_end] if tag != "equal")


def _without_shared_end(old: list[str], new: list[str]) -> tuple[list[str], list[str]]:
    """Return `old` and `new` without their common last lines, except for a few that are kept as context.

    After an edit to the tokens, for example, this drops the unchanged merges.
    """
    shared = sum(takewhile(bool, map(eq, reversed(old), reversed(new))))
    cut = max(0, shared - _LINES_KEPT)
    return old[: len(old) - cut], new[: len(new) - cut]


def _stretches(old: list[str], new: list[str]) -> Iterator[tuple[int, int, int, int]]:
    places = {line: position for position, line in enumerate(new)}
    counts = Counter(old) + Counter(new)
    anchors = [(i, places[line]) for i, line in enumerate(old) if counts[line] == 2 and line in places]
    start = new_start = 0
    for end, new_end in [*anchors, (len(old), len(new))]:
        # An anchor with other lines beside it may be a line that moved.
        is_firm = end == len(old) or old[max(end - 2, 0) : end + 3] == new[max(new_end - 2, 0) : new_end + 3]
        if is_firm and new_end >= new_start:
            if old[start:end] != new[new_start:new_end]:
                yield start, end, new_start, new_end
            start, new_start = end, new_end


def changed_tokens(old: Tokenizer | None, new: Tokenizer | None) -> list[TokenRename]:
    if old is None or new is None:
        return []
    layers = ({token.id: token.token for token in side.layer} for side in (old, new))
    ids = {token_id for token_id, _ in next(layers).items() ^ next(layers).items()}
    if old.vocabulary.key != new.vocabulary.key:
        before, after = (side.vocabulary.table.select(["id", "token"]).to_pydict().values() for side in (old, new))
        ids |= {token_id for token_id, _ in {*zip(*before, strict=True)} ^ {*zip(*after, strict=True)}}
    was, now = ({i: row["token"] for i, row in side.rows_at(ids).items()} for side in (old, new))
    return [TokenRename(i, was.get(i), now.get(i)) for i in sorted(ids) if was.get(i) != now.get(i)]


def changed_keys(old: Mapping[str, bytes], new: Mapping[str, bytes], ggufs: frozenset[str]) -> list[KeyChange]:
    changed = (name for name in new if old.get(name) != new[name] and (name in ggufs or name.endswith(".json")))
    return [
        KeyChange(name, *change)
        for name in changed
        for change in _changes("", *(_keys_in(side.get(name), name in ggufs) for side in (old, new)))
    ]


def changed_commands(old: ModelFiles, new: ModelFiles) -> list[KeyChange]:
    """Return the commands of an Ollama Modelfile that differ between `old` and `new`.

    A model in Ollama's own store has no Modelfile, so its layers are read as the equivalent commands.
    """
    try:
        return [KeyChange(MODELFILE, *change) for change in _changes("", _commands_of(old), _commands_of(new))]
    except RefusalError:  # no repair edits a Modelfile that Ollama refuses
        return []


def _commands_of(model_files: ModelFiles) -> dict[str, str | list[str]]:
    values: dict[str, list[str]] = {}
    for command in commands_of_store(model_files) if is_stored(model_files) else modelfile_for(model_files) or ():
        values.setdefault(f"{command.name.upper()} {command.key}".strip(), []).append(command.value)
    return {key: each if each[1:] else each[0] for key, each in values.items()}


def _keys_in(content: bytes | None, is_gguf: bool) -> Any:
    if content is None:
        return {}
    return header_in(content).values if is_gguf else json.loads(content)


def _changes(path: str, old: Any, new: Any) -> Iterator[tuple[str, str | None, str | None]]:
    """Yield (dotted key, old value, new value) for each difference between the JSON values `old` and `new` at `path`.

    Values are abbreviated for display. An absent key is passed in as `...` and comes out as None.
    """
    if old == new and type(old) is type(new):
        return
    if isinstance(old, dict) and isinstance(new, dict):
        keys = [key for key in old | new if old.get(key, ...) != new.get(key, ...)]
        if len(keys) <= _MOST_KEYS:
            for key in keys:
                yield from _changes(f"{path}.{key}" if path else key, old.get(key, ...), new.get(key, ...))
            return
    before, after = _in_short(old), _in_short(new)
    if before == after and isinstance(old, list) and isinstance(new, list):  # the short forms hide the change
        places = [place for place, (one, other) in enumerate(zip(old, new, strict=True)) if one != other]
        if 0 < len(places) <= _MOST_ITEMS:
            for place in places:
                yield from _changes(f"{path}.{place}", old[place], new[place])
            return
    yield path or "(all)", before, f"{after}, changed" if before == after else after


def _in_short(value: Any) -> str | None:
    if value is ...:
        return None
    if not isinstance(value, list | dict) or len(value) <= _LONGEST_VALUE:
        text = json.dumps(value, ensure_ascii=False, default=lambda raw: raw.decode(errors="replace"))
        if len(text) <= _LONGEST_VALUE:
            return text
    if isinstance(value, dict) and isinstance(value.get("type"), str):
        return f"a {value['type'][:_LONGEST_VALUE]}"
    return counted(len(value), "entry", "entries") if isinstance(value, list | dict) else f"{text[:_LONGEST_VALUE]}…"
