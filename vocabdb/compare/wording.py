"""The text of a diff as titled sections, for the CLI and the TUI. Each item is formatted only when it is shown."""

import difflib
import json
import re
import textwrap
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import pyarrow as pa

from vocabdb.behaviour.compare import in_words
from vocabdb.compare.results import Change, Diff, Shift, TokenChange
from vocabdb.compare.sides import BOS_AND_EOS
from vocabdb.text import cell_text, counted, quoted, stage_text, visible
from vocabdb_ingest import spell_bytes

_IDS_SHOWN, _VALUE_SHOWN = 8, 100


@dataclass(frozen=True)
class Section:
    """One titled part of a displayed diff, such as "Merges".

    `describe` formats one of `items` as text that is safe for a terminal and may run to several lines.
    """

    name: str
    title: str
    items: Sequence[Any]
    describe: Callable[[Any], str]


def sections_of(diff: Diff) -> list[Section]:
    """Return the non-empty sections of `diff`, in the order in which they are shown."""
    template_lines = diff.template_diff.split("\n") if diff.template_diff else []
    others = [
        _section("merges", "Merges", diff.merges, partial(_merge, diff)),
        _section("pipeline", "Pipeline", diff.pipeline, _stage),
        _section("normalizer_rules", "Normalizer rules", diff.normalizer_rules, _rule),
        _section("roles", "Special-token roles", diff.roles, _role),
        _section("flags", "Token flags", diff.flags, _flags),
        Section("chat_templates", "Chat template", _hunks(template_lines), str),
        Section("behaviour", _behaviour_title(diff), diff.behaviour, partial(_behaviour, diff)),
        _section(
            "inexpressible",
            "Texts that differ because a GGUF cannot record a stage",
            diff.inexpressible,
            partial(_behaviour, diff),
        ),
        _section("witnesses", "Other behaviour", diff.witnesses, lambda each: f"{each.aspect}, {in_words(each)}"),
        Section("configs", _configs_title(diff), diff.tokenizer_configs, _config),
        _section("findings", "Findings gained (+) and lost (-)", diff.findings, _finding),
        Section(
            "not_recorded",
            "Not recorded",
            list(diff.not_recorded.items()),
            lambda pair: visible(": ".join(pair)),
        ),
    ]
    chats = _section("prompts", "Conversations that change", diff.prompts, _prompt)
    return [
        section
        for section in (chats, *_token_sections(diff), *others)
        if section.items or (section.name == "configs" and diff.configs)
    ]


def settings_in_words(diff: Diff) -> Iterator[str]:
    """Yield a few words on each setting that differs, with its old and its new value where those are short."""
    yield from map(_role, diff.roles)
    for change in diff.pipeline:
        a, b = (_stages_in_short(side, other) for side, other in ((change.a, change.b), (change.b, change.a)))
        yield f"{change.name}: {a} → {b}"
    if diff.merges:
        yield f"{counted(len(diff.merges), 'merge')} changed"
    if diff.normalizer_rules:
        yield f"{counted(len(diff.normalizer_rules), 'normalizer rule')}, such as {_rule(diff.normalizer_rules[0])}"
    if diff.flags:
        yield f"token flags of {_flags(diff.flags[0])}" + (
            f", and {len(diff.flags) - 1:,} more" if diff.flags[1:] else ""
        )
    for change in diff.chat_templates:
        a, b = ("none" if text is None else counted(len(text), "character") for text in (change.a, change.b))
        yield f"chat template{'' if change.name == 'default' else ' ' + visible(change.name)}: {a} → {b}"


def _stages_in_short(side: Any, other: Any) -> str:
    """Describe the components of one stage that the `other` model's stage lacks."""
    own = [component for component in side or () if component not in (other or ())]
    return textwrap.shorten(stages_text(own), _VALUE_SHOWN, placeholder="…")


def stages_text(components: Any) -> str:
    return ", ".join(stage_text(component.get("type", ""), component) for component in components or ()) or "none"


def _configs_title(diff: Diff) -> str:
    shown = len(diff.tokenizer_configs)
    others = len(diff.configs) - shown
    return f"Config keys ({shown:,}{f', and {others:,} not about the tokenizer' if others else ''})"


def _behaviour_title(diff: Diff) -> str:
    """Return the title of the section on texts that encode differently; like the headline, it counts BOS/EOS apart."""
    texts = sum(change.name != BOS_AND_EOS for change in diff.behaviour)
    return f"Texts that encode differently ({texts:,}{', and BOS or EOS' if texts < len(diff.behaviour) else ''})"


def _section(name: str, title: str, items: Sequence[Any], describe: Callable[[Any], str]) -> Section:
    return Section(name, f"{title} ({len(items):,})", items, describe)


def _token_sections(diff: Diff) -> Iterator[Section]:
    by_change: dict[str, list[TokenChange]] = {"relabelled": [], "moved": [], "added": [], "removed": [], "merged": []}
    for change in diff.tokens:
        by_change[change.change].append(change)
    yield Section("shifts", "Runs of moved tokens", diff.shifts, _shift)
    for name, changes in by_change.items():
        yield _section(name, f"{name.capitalize()} {'ids' if name == 'relabelled' else 'tokens'}", changes, _token)


def _shift(shift: Shift) -> str:
    return f"{counted(shift.count, 'token')} moved by {shift.offset:+,} (ids {shift.first_id}-{shift.last_id})"


def _token(change: TokenChange) -> str:
    token = quoted(change.bytes)
    if change.change == "relabelled":
        return f"{change.id_a}: {token} → {quoted(change.bytes_b or b'')}"
    if change.change in ("moved", "merged"):
        return f"{token}: {change.id_a} → {change.id_b}"
    if change.change == "added":
        return f"+ {change.id_b} {token} ({change.kind_b})"
    return f"- {change.id_a} {token} ({change.kind_a})"


def _merge(diff: Diff, change: Change) -> str:
    scheme = diff.schemes["b" if change.a is None else "a"]
    parts, _ = spell_bytes(pa.array(change.name.split(" ", 1)), scheme)
    merge = " + ".join(map(quoted, parts.to_pylist()))
    if change.a is None:
        return f"+ {merge} (rank {change.b})"
    if change.b is None:
        return f"- {merge} (rank {change.a})"
    return f"{merge}: rank {change.a} → {change.b}"


def _stage(change: Change) -> str:
    return f"{change.name}\n- {stages_text(change.a)}\n+ {stages_text(change.b)}"


def _rule(change: Change) -> str:
    a, b = ("kept" if side is None else quoted(side) for side in (change.a, change.b))
    return f"{quoted(change.name)}: {a} → {b}"


def role_holder(side: Any) -> str:
    """Describe the token that one model has for a role, from one side of a change in `Diff.roles`."""
    if not isinstance(side, dict):
        return cell_text(side or "none")
    return f"{quoted(side['token'] or '')} ({'no id' if side['id'] is None else side['id']})"


def _role(change: Change) -> str:
    return f"{visible(change.name)}: {role_holder(change.a)} → {role_holder(change.b)}"


def _flags(change: Change) -> str:
    return f"{quoted(change.name)}: {', '.join(change.a) or 'none'} → {', '.join(change.b) or 'none'}"


def _hunks(lines: list[str]) -> list[str]:
    hunks: list[list[str]] = []
    for line in lines:
        if not hunks or (line.startswith("@@") and not hunks[-1][-1].startswith("+++ b/")):
            hunks.append([])
        hunks[-1].append(visible(line))
    return ["\n".join(hunk) for hunk in hunks]


def _prompt(change: Change) -> str:
    old, new = ([visible(line) for line in re.findall(r".*\n|.+", text)] for text in (change.a, change.b))
    lines = list(difflib.unified_diff(old, new, lineterm="", n=2))[2:]
    return "\n".join([f"In {change.name}:", *(f"{line[0]} {line[1:]}" for line in lines if line[0] != "@")])


def _finding(change: Change) -> str:
    return visible(f"{'+' if change.a is None else '-'} {change.name}: {change.a or change.b}")


def _config(change: Change) -> str:
    if ": " not in change.name and {change.a, change.b} == {None, "present"}:
        return visible(f"{'+' if change.a is None else '-'} {change.name} (the whole file)")
    a, b = ("(absent)" if side is None else json.dumps(side, ensure_ascii=False) for side in (change.a, change.b))
    return visible(f"{change.name}: {a[:_VALUE_SHOWN]} → {b[:_VALUE_SHOWN]}")


def _behaviour(diff: Diff, change: Change) -> str:
    """Format a text that two models encode differently: the text, then each model's tokens from where they diverge.

    Ids are shown too if the tokens look the same.
    """
    start = next((i for i, pair in enumerate(zip(change.a, change.b, strict=False)) if pair[0] != pair[1]), 0)
    sides = {"a": change.a, "b": change.b}
    names = {
        key: [diff.spellings[key].get(i, "?") for i in ids[start : start + _IDS_SHOWN]] for key, ids in sides.items()
    }

    def tokens(key: str) -> str:
        ids = sides[key]
        pairs = zip(names[key], sides[key][start:], strict=False)
        shown = " ".join(quoted(name) + (f"({i})" if names["a"] == names["b"] else "") for name, i in pairs)
        lead = "… " if start else ""
        tail = " …" if ids[start + _IDS_SHOWN :] else ""
        return f"{lead}{shown}{tail} ({counted(len(ids), 'token')})"

    return f"{quoted(change.name)}\n- {tokens('a')}\n+ {tokens('b')}"
